"""A diagram's fit without anything that tells of fewer than ten cases, so that its file can be shared."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.conjugate import reads_by_parents
from causalzoo.inference.learning.pooling import LEAST_GROUP, pooled_rows
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.posterior import Draws
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.groups import grouped
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.population import rows_of
from causalzoo.inference.regression.thin_terms import without_thin_terms
from causalzoo.queries.text.support import pooled_note

_WITHHELD = -1.0  # a count that may be anything under ten, which support takes as none


def shareable(fit: Fit) -> Fit:
    posterior, remarks = fit.posterior, list(fit.report.remarks)
    centre, draws, counts = dict(posterior.centre), dict(posterior.draws), {}
    for name, own in posterior.counts.items():
        thin = own < LEAST_GROUP
        counts[name] = np.where(thin, _WITHHELD if (own[thin] > 0).any() else own, LEAST_GROUP)
        if (
            reads_by_parents(fit.mechanisms[name])
            and name in posterior.prior_cases
            and own.ndim
            and (own[thin] > 0).any()
        ):
            (key,) = fit.mechanisms[name].parameters
            if centre[key] is posterior.centre[key]:  # slices share their table
                found = pooled_rows(centre[key].numpy(), draws[key].numpy(), own, generator(0, key))
                centre[key], draws[key] = map(torch.from_numpy, found)
                remarks.append(([name], pooled_note(name)))
    blueprint = {**fit.blueprint, "mechanisms": {}}
    for key, own in fit.blueprint.get("mechanisms", {}).items():
        blueprint["mechanisms"][key] = _without_thin_terms(
            fit, key, Mechanism.from_plain(own), centre, draws
        ).plain()
    if (rows := rows_of(fit)) and rows.population.columns and "groups" not in blueprint["population"]:
        (name,), sizes = (
            rows.parameters,
            {root: len(fit.states(root) or ()) or None for root in rows.population.columns},
        )
        blueprint["population"], shifts = grouped(rows.population, sizes, draws[name].numpy())
        draws[name] = torch.from_numpy(shifts)
        centre[name] = torch.zeros_like(draws[name][0])
    return replace(
        fit,
        blueprint=blueprint,
        parameters={name: replace(own, value=centre[name]) for name, own in fit.parameters.items()},
        posterior=replace(
            posterior, centre=centre, parts=[Draws(draws, posterior.unidentified)], counts=counts
        ),
        report=replace(fit.report, ranges=fit.report.bulks, sums={}, remarks=remarks),
    )


def _without_thin_terms(
    fit: Fit, key: str, mechanism: Mechanism, centre: dict[str, Tensor], draws: dict[str, Tensor]
) -> Mechanism:
    """Changes the mechanism's entries of `centre` and `draws` too."""
    variable = next(own for own in fit.mechanisms.values() if isinstance(own, Regressed) and own.key == key)
    inputs = zip(fit.blueprint["columns"][key]["inputs"], variable.parents, strict=False)
    numbers = {name for name, parent in inputs if fit.states(parent) is None}
    predictors, widths, chosen = dict(mechanism.predictors), dict(mechanism.widths), dict(mechanism.chosen)
    for part, cases in mechanism.cases.items():
        name, terms = f"{part}({key})", predictors[part].terms
        every = torch.cat([centre[name][None], draws[name]]).numpy()
        kept, values = without_thin_terms(terms, np.array(cases), every, numbers, generator(0, name))
        centre[name], draws[name] = torch.tensor(values[0]), torch.tensor(values[1:])
        predictors[part] = replace(predictors[part], terms=tuple(terms[place] for place in kept))
        widths[part] = [float(f"{widths[part][place]:.1g}") for place in kept]
        chosen[part] = np.flatnonzero(np.isin(kept, chosen[part])).tolist()
    return replace(mechanism, predictors=predictors, widths=widths, chosen=chosen, cases={})

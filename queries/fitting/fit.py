"""`fit`: from a model and data to a model whose answers carry the uncertainty of its parameters."""

from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import torch

from causalzoo.formats.paths import in_encoding
from causalzoo.inference.learning.methods import METHODS, learn
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.users_draws import draws_by_name, given_posterior
from causalzoo.inference.learning.vagueness import with_widened_priors
from causalzoo.inference.posterior import CHAINS, Posterior
from causalzoo.inference.settings import Settings
from causalzoo.queries.agents.records import refuse_unrecorded_choices
from causalzoo.queries.fitting.blueprints import Diagram
from causalzoo.queries.fitting.data import prepare
from causalzoo.queries.fitting.fitted import FittedModel, assemble
from causalzoo.queries.fitting.freeing import with_free_tables, written_tables
from causalzoo.queries.fitting.learned import learn_diagram, rows_of_roots, with_shifts
from causalzoo.queries.fitting.programs import points_of, source_of, with_computed_sites
from causalzoo.queries.fitting.reports import report_on
from causalzoo.queries.fitting.row_roots import with_rows
from causalzoo.queries.fitting.unshared import possible_priors, refuse_unshared, remedy
from causalzoo.queries.fitting.version_1 import Version1Diagram
from causalzoo.queries.rungs import Source
from causalzoo.scm.errors import DataError, ModelError, QueryError, TooLargeError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.options import check_whole

MOST_DRAWN = 2**27  # numbers, over all draws of all parameters
_USUAL_DRAWS = 1000


@torch.inference_mode(False)
def fit(
    model: Source,
    data: Any,
    weights: Any = None,
    seed: int | None = None,
    *,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    cluster: str | None = None,
    weighting: str | None = None,
    encoding: str | None = None,
    keep: Collection[str] = (),
    shared: Collection[str] = (),
    posterior: Any = None,
    method: str = "auto",
    draws: int | None = None,
    executor: Executor | None = None,
    device: str | None = None,
    progress: bool = True,
) -> FittedModel:
    """Learn the model's parameters, and its written tables that are not in `keep`, from all of `data`.

    `data` is a DataFrame or a path. `weights` names a column of row counts or, with `weighting="survey"`, of
    sampling weights, and `cluster` one that groups cases which are not independent. With `id` and `time` it
    is long. `absorbing` maps a variable with slices to the state, such as death, after which nothing counts.
    `method` is "auto", "laplace", "nuts" or "svi". A fitted model is fitted afresh, from its priors.

    For a Pyro program with arguments, `data` is a table or a dictionary of arrays, keyed by those. `shared`
    names the sites that all cases share, if it has no plate. `posterior` is your own draws, used as they are.
    """
    source, table = source_of(model, data := in_encoding(data, encoding), shared)
    settings = Settings(seed=seed, executor=executor, device=device, progress=progress).seeded()
    if method not in METHODS:
        raise QueryError(f"fit has no method {method!r}. {choices(method, METHODS)}")
    keep = [source.variable(name).name for name in ([keep] if isinstance(keep, str) else keep)]
    if stuck := [name for name in keep if source.mechanisms[name].parameters]:
        raise QueryError(
            f"keep= holds a written table fixed, but {stuck[0]} has parameters. Write them as numbers."
        )
    roots = _roots(source)
    freed, written = written_tables(source, [*keep, *roots] if posterior is None else source.mechanisms)
    free, written = with_free_tables(source, freed), [name for name in written if name not in roots]
    prepared = prepare(
        source, table, weights, id=id, time=time, absorbing=absorbing, cluster=cluster, weighting=weighting
    )
    cases = prepared.cases
    unshared = possible_priors(source, [name for name in source.mechanisms if name not in cases.columns])
    if not free.parameters:
        raise ModelError(
            f"{source.name} has nothing to fit: it has no parameter and no table. "
            + (remedy(unshared) if unshared else "Declare its unknown numbers with causalzoo.parameter.")
        )
    count = _count_of_draws(draws, sum(parameter.value.numel() for parameter in free.parameters.values()))
    refuse_unrecorded_choices(source, cases)
    cases = cases.counted()
    observed = ObservedData(with_widened_priors(free.without_agents(), cases), cases)
    if not observed.families:
        raise DataError(f"The data has no filled cell that {source.name} can learn from. Check the columns.")
    if isinstance(source, Diagram):
        if posterior is not None:
            raise QueryError("posterior= needs a declared model or a program: a diagram's terms are learned.")
        free, found, remarks = learn_diagram(source.blueprint, cases, method, count, settings)
        report = report_on(source, prepared, observed, freed, written, count)
        return assemble(free, source, found, replace(report, remarks=remarks))
    if posterior is None:
        found = _learned(observed, method, count, settings, unshared)
    else:
        given = with_computed_sites(source, data, draws_by_name(posterior))
        found = given_posterior(observed.model, cases, given, points_of(source))
        count = len(next(iter(found.draws.values())))
    report = report_on(source, prepared, observed, freed, written, count)
    report.remarks.extend(([], own) for own in source.story.remarks)
    report.remarks.extend(([name], remedy({name: name})) for name in unshared if name in observed.hidden)
    if roots := [name for name in roots if observed.seen[name].any()]:
        population, shifts = rows_of_roots(source, roots, cases, count, settings)
        found = with_shifts(free := with_rows(free, population), found, shifts)
    return assemble(free, source, found, report)


def _roots(source: Model) -> list[str]:
    """The variables that follow the rows: a program's arguments, or the roots of a diagram of version 1."""
    if isinstance(source, Version1Diagram):
        return [name for name, own in source.mechanisms.items() if own.parameters and not own.parents]
    return list(getattr(source, "roots", ()))


def _learned(
    observed: ObservedData, method: str, draws: int, settings: Settings, unshared: Mapping[str, str]
) -> Posterior:
    try:
        found = learn(observed, method, draws, settings)
    except (DataError, TooLargeError) as error:
        raise (type(error)(f"{error} {remedy(unshared)}") if unshared else error) from None
    if unshared:
        refuse_unshared(observed.model.with_parameters(found.centre), observed.cases, unshared)
    return found


def _count_of_draws(draws: int | None, numbers: int) -> int:
    if draws is not None:
        check_whole("draws", draws, 100, 100_000)
    count = draws or max(min(_USUAL_DRAWS, MOST_DRAWN // 4 // numbers), 100)
    if count * numbers > MOST_DRAWN:
        raise TooLargeError(
            f"{count:,} draws of {numbers:,} numbers pass the limit of {MOST_DRAWN:,}. Ask for fewer "
            "draws, or give the variable with the largest table a formula."
        )
    return -(-count // CHAINS) * CHAINS

"""A diagram's fit as a model: from its data, and with the rows of another table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from causalzoo.inference.fit_record import Fit, Report
from causalzoo.inference.identification.positivity import by_pairs
from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.numerics.seeds import derived
from causalzoo.inference.posterior import REWEIGHTING, Posterior
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.calibration import binned
from causalzoo.inference.regression.diagram import fit_diagram
from causalzoo.inference.regression.population import Population, rows_of
from causalzoo.inference.regression.two_stage import by_instruments
from causalzoo.inference.settings import Settings
from causalzoo.queries.fitting.blueprints import Diagram, build
from causalzoo.queries.fitting.coefficients import mechanism_of
from causalzoo.queries.fitting.data import prepare
from causalzoo.queries.fitting.row_roots import with_rows
from causalzoo.queries.text.mechanisms import (
    contradiction_note,
    is_population_note,
    noiseless_note,
    population_note,
)
from causalzoo.queries.text.support import two_stage_note
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.model import Model

Remarks = list[tuple[list[str], str]]


def learn_diagram(
    blueprint: Mapping[str, Any], cases: Cases, method: str, draws: int, settings: Settings
) -> tuple[Diagram, Posterior, Remarks]:
    found = fit_diagram(blueprint, cases, method, draws, settings)
    learned = {**blueprint, "mechanisms": {key: own.plain() for key, own in found.mechanisms.items()}}
    learned["imputations"] = found.imputations
    model, posterior = with_population(learned, found.posterior, found.population, found.shifts)
    counts = {
        name: by_pairs(own) if isinstance(model.mechanisms[name], Regressed) else own
        for name, own in posterior.counts.items()
    }
    posterior = replace(posterior, counts=counts)
    remarks: Remarks = []
    if method == "auto":
        solved, unused = by_instruments(model, posterior, cases, cases.units(settings.seed or 0), draws)
        posterior |= solved
        remarks += [([name], two_stage_note(name, count)) for name, count in unused.items() if count]
    last = {plan.get("key"): plan["name"] for plan in blueprint["variables"]}
    for plan in blueprint["variables"]:
        key = plan.get("key", "")
        if missed := found.missed.get(key):
            remarks.append(([plan["name"]], contradiction_note(model, last[key], missed)))
        if key in found.noiseless:
            remarks.append(([plan["name"]], noiseless_note(key)))
    return model, posterior, remarks


def with_population(
    blueprint: Mapping[str, Any],
    posterior: Posterior,
    population: Population | None,
    shifts: np.ndarray | None,
) -> tuple[Diagram, Posterior]:
    model = build({**blueprint, "population": population and population.plain()}, population)
    return model, with_shifts(model, posterior, shifts)


def with_shifts(model: Model, posterior: Posterior, shifts: np.ndarray | None) -> Posterior:
    """The posterior with these draws of the weights of the model's population."""
    if (rows := rows_of(model)) is None or shifts is None:
        return posterior
    (name,), drawn = rows.parameters, torch.from_numpy(shifts)
    return posterior | Posterior.of(REWEIGHTING, {name: torch.zeros_like(drawn[0])}, {name: drawn})


def rows_of_roots(
    model: Model, roots: Sequence[str], cases: Cases, draws: int, settings: Settings
) -> tuple[Population, np.ndarray]:
    """The population of some of any model's variables, and the draws of its shifts. Blanks are imputed."""
    if absent := [name for name in roots if not is_seen(cases.columns.get(name)).any()]:
        raise DataError(
            f"The table has no filled cell of {absent[0]}, and a population needs every root: "
            f"{', '.join(roots)}."
        )
    plans = [{"name": name, "key": name, "parents": [], "states": model.states(name)} for name in roots]
    columns: dict[str, Any] = {name: {"inputs": [], "ordinal": False, "formula": None} for name in roots}
    own = replace(cases, columns={name: cases.columns[name] for name in roots})
    found = fit_diagram({"variables": plans, "columns": columns}, own, "auto", draws, settings)
    assert found.population is not None and found.shifts is not None
    return found.population, found.shifts


def in_population(
    fit: Fit, table: Any, weights: Any, seed: int | None, reading: Mapping[str, Any]
) -> tuple[Model, Posterior, Report]:
    if (rows := rows_of(fit)) is None or not rows.population.columns:
        raise QueryError(
            f"The roots of {fit.name} do not follow a table's rows, as those of a fit of from_edges do. "
            "Ask with given=table, and average the answers with standardize."
        )
    cases = prepare(fit.source, table, weights, **{"weighting": None, **reading}).cases
    # The table is a sample of its own, whatever seed the fit had.
    settings = Settings(seed=derived(seed, "another population"), progress=False)
    roots, ranges = list(rows.population.columns), fit.report.ranges
    population, shifts = rows_of_roots(
        fit, roots, cases.take(np.flatnonzero(cases.weights)), fit.report.draws, settings
    )
    outside = {name: population.share_outside(name, *ranges[name]) for name in roots if name in ranges}
    remarks = [(about, text) for about, text in fit.report.remarks if not is_population_note(text)]
    remarks.append(([], population_note(population.cases.sum(), outside)))
    report = replace(fit.report, remarks=remarks)
    if fit.blueprint:
        return *with_population(fit.blueprint, fit.posterior, population, shifts), report
    return (model := with_rows(fit, population)), with_shifts(model, fit.posterior, shifts), report


def mechanisms_figure(
    fit: Fit, data: Any, variable: str | None, weights: Any, reading: Mapping[str, Any]
) -> Any:
    from causalzoo.gallery.figures.mechanisms import Panel, draw_mechanisms

    if not fit.blueprint:
        raise QueryError(
            f"plot draws the mechanisms of a fit of from_edges. For {fit.name}, use predictive_check."
        )
    cases, keys = prepare(fit.source, data, weights, **reading).cases, dict[str, list[Any]]()
    for plan in fit.blueprint["variables"]:
        keys.setdefault(plan.get("key", ""), []).append(plan)
    wanted, panels = variable and mechanism_of(fit, variable).name, []
    for key, plans in reversed(keys.items()):
        if not (key and plans[0]["parents"] and wanted in (None, *(plan["name"] for plan in plans))):
            continue
        for bins in binned(fit, plans, cases):
            parent = fit.mechanisms[plans[0]["parents"][bins.parent]]
            mean = f"mean {key}" if bins.state is None else f"P({key} = {plans[0]['states'][bins.state]})"
            name = fit.blueprint["columns"][key]["inputs"][bins.parent]
            panels.append(Panel(mean, name, parent.states, getattr(parent, "dated", False), bins))
    if not panels:
        raise QueryError(
            f"There is nothing to draw: no row shows {variable or 'a variable'} together with parents of it."
        )
    return draw_mechanisms(panels, f"The mechanisms of {fit.name} against the data")

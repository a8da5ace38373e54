"""Fit a diagram: its mechanisms by regression, its roots by their rows, and its tables by their counts.

Tables and the mechanisms around a hidden variable go to the learner of declared models, which sums over what
is not seen.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.learning.methods import learn
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.blueprints import Plan, build_variables, causes_of, table_name
from causalzoo.inference.regression.completion import Completion
from causalzoo.inference.regression.fitter import FittedDiagram, Fitter
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.population import Population, population_of
from causalzoo.inference.settings import Settings
from causalzoo.progress import progress_bar
from causalzoo.scm.model import Model

_CASES_A_ROW = 10  # on average, of a table that stays a table
_SMALL_TABLE = 16  # rows
_MOST_COMBINATIONS = 4096  # of discrete roots that are summed over together


@one_thread()
def fit_diagram(
    blueprint: Mapping[str, Any], cases: Cases, method: str, draws: int, settings: Settings
) -> FittedDiagram:
    """Any `method` but "auto" fits the coefficients of the learned terms by their likelihood."""
    units = cases.units(settings.seed or 0)
    if slices := blueprint.get("series"):
        # Stretches of this length allow for errors that are alike from one slice to the next.
        units = Units(np.ones(slices), np.arange(slices) // round(slices ** (1 / 3)), seed=units.seed)
    data = Completion(blueprint, cases, units, generator(settings.seed, "blanks"))
    tables = {key for key in data.keys if _is_table(data, key)}
    chained = not data.open.keys().isdisjoint(data.roots)
    roots = {data.plans[root]["key"] for root in data.roots}
    if tables == data.keys.keys() and not (chained and _combinations(data, data.roots) > _MOST_COMBINATIONS):
        return _all_tables(blueprint, data, cases, method, draws, settings)
    hidden = {
        key
        for key, plans in data.keys.items()
        if any(data.hidden & {p["name"], *p["parents"]} for p in plans)
    }
    whole = {key for key in tables if not data.touched(key)}
    by_likelihood = (hidden | whole if method == "auto" else set(data.keys)) - roots
    with progress_bar(None, "regressions", settings.progress) as advance:
        fitter = Fitter(data, settings, units.shifts(draws), advance)
        fitted = fitter.fit(by_likelihood)
    if fitted.population is None and "times" in blueprint and not data.hidden:
        # One row with no columns, so that the g-formula's own engine answers for a diagram with no roots too.
        fitted.population = Population.of_cells({}, cases.weights.sum(keepdims=True))
        fitted.shifts = np.zeros((draws, 1))
    free = by_likelihood & (tables | {key for key in hidden if not causes_of(data.keys[key][0])})
    learned = {key: fitter.learned[key] for key in by_likelihood - free}
    fitted.mechanisms |= {key: replace(own.mechanism, knots=0) for key, own in learned.items()}
    if by_likelihood:
        starts = {key: own.values for key, own in learned.items()}
        observed = _observed(blueprint, data, cases, by_likelihood, fitted.mechanisms, starts)
        posterior = learn(observed, method, draws, settings)
        gated = (key for key in by_likelihood - hidden if "gate" in data.keys[key][-1])
        counts = {name: own for key in gated for name, own in fitter.counts(key).items()}
        fitted.posterior |= replace(posterior, counts={**posterior.counts, **counts})
    return fitted


def _combinations(data: Completion, names: Any) -> int:
    return math.prod(len(data.plans[name]["states"] or ()) for name in names)


def _is_table(data: Completion, key: str) -> bool:
    plans = data.keys[key]
    rows = _combinations(data, plans[0]["parents"])
    if not rows or plans[0]["states"] is None:
        return False
    if data.series or "gate" in plans[-1]:  # only a regression knows who is at risk, and a series' units
        return len(plans[0]["states"]) == 1
    cases = sum(data.units.weights @ data.needed[plan["name"]] for plan in plans)
    small = data.described[key]["formula"] is None and rows <= max(cases / _CASES_A_ROW, _SMALL_TABLE)
    return small or len(plans[0]["states"]) == 1


def _all_tables(
    blueprint: Mapping[str, Any], data: Completion, cases: Cases, method: str, draws: int, settings: Settings
) -> FittedDiagram:
    """Where roots have blanks, each is a table given those before it, and their product is the population."""
    roots = data.roots
    chain = [] if data.open.keys().isdisjoint(roots) else roots
    plans: list[Plan] = [
        {**data.plans[root], "parents": chain[:place], "key": root} for place, root in enumerate(chain)
    ]
    plans += [plan for name, plan in data.plans.items() if name not in chain]
    described = {**blueprint["columns"], **{root: {"ordinal": False} for root in chain}}
    model = Model("", *build_variables({"variables": plans, "columns": described}, {}))
    fitted = FittedDiagram(posterior=learn(ObservedData(model, cases), method, draws, settings))
    if chain:
        sizes = [len(data.plans[root]["states"]) for root in chain]
        columns = dict(zip(chain, np.indices(sizes).reshape(len(sizes), -1), strict=True))

        def weights(tables: Mapping[str, Any]) -> Any:
            cells = list(columns.values())
            chances = (tables[table_name(root)][(..., *cells[:at])] for at, root in enumerate(chain, 1))
            return math.prod(own.numpy() for own in chances) * cases.weights.sum()

        centre = weights(fitted.posterior.centre)
        fitted.population = Population.of_cells(columns, centre)
        fitted.shifts = weights(fitted.posterior.draws) - centre
    elif roots:
        columns = {root: data.columns[root] for root in roots}
        fitted.population, fitted.shifts = population_of(
            columns, np.arange(len(cases)), data.units, data.units.shifts(draws)
        )
    counts = {name: own for name, own in fitted.posterior.counts.items() if name not in roots}
    fitted.posterior = replace(fitted.posterior, counts=counts)
    return fitted


def _observed(
    blueprint: Mapping[str, Any],
    data: Completion,
    cases: Cases,
    keys: set[str],
    mechanisms: Mapping[str, Mechanism],
    starts: Mapping[str, Mapping[str, np.ndarray]],
) -> ObservedData:
    """The mechanisms of `keys`, given their other parents. Blanks that bear on no other stay blank."""
    inside = {name: plan for name, plan in data.plans.items() if plan.get("key") in keys}
    given = dict.fromkeys(
        cause for plan in inside.values() for cause in causes_of(plan) if cause not in inside
    )
    plans = [
        {"name": name, "states": data.plans[name]["states"], "parents": [], "key": f"\0{name}"}
        for name in given
    ]
    described = {**blueprint["columns"], **{plan["key"]: {"ordinal": False} for plan in plans}}
    variables, parameters = build_variables(
        {"variables": [*plans, *inside.values()], "columns": described}, mechanisms
    )
    parameters |= {own.name: own for key in starts for own in mechanisms[key].parameters(key, starts[key])}
    columns = {name: data.columns[name] for name in given}
    for name in inside.keys() & cases.columns.keys():
        columns[name] = cases.columns[name]
        if name in data.open and any(child["name"] not in inside for child in data.children[name]):
            columns[name] = np.where(data.needed[name], data.columns[name], columns[name])
    return ObservedData(Model("", variables, parameters), replace(cases, columns=columns))

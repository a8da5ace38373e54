"""The cross-fitted doubly robust estimator, for one treatment or for a policy over time with censoring.

Going back from the outcome, each stage regresses the next one's prediction on its own history, and predicts
under the policy (Bang and Robins, 2005). The estimate is the mean of the first prediction, plus each stage's
residuals under its inverse-probability weights. It is right if the regressions are, or if the weights are.
Every case is judged by fits that never saw it, so flexible fits leave the sandwich error valid.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.batches import each
from causalzoo.inference.estimators import nuisance
from causalzoo.inference.estimators.adjusting import effective_size
from causalzoo.inference.estimators.nuisance import Inputs, Learned, learn
from causalzoo.inference.estimators.records import Arm, NoEstimate, Records
from causalzoo.inference.estimators.stages import Stage
from causalzoo.inference.estimators.weighting import Chances, Weights, check_discrete, weights_by_stage
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.worlds import World
from causalzoo.progress import progress_bar

_MOST_FOLDS = 5
_FITS = 50  # folds times stages, beyond which there are fewer folds
_MOST_SEARCHES = 16  # for terms, along the stages. Those between refit the last ones found.


class _Step(NamedTuple):
    """A stage as plain arrays of its cases `at_risk`, so that a fold goes to an executor without the model.

    Each policy has its `weights`, and its chances of the treatment's states if it sets that. It `learns` from
    some of the cases. `treatments` has the treatment's name among the `inputs`.
    """

    stage: Stage
    inputs: Inputs
    treatments: list[str]
    weights: list[np.ndarray]
    wanted: list[np.ndarray | None]
    learns: list[np.ndarray]


def doubly_robust(
    whole: Records,
    stages: Sequence[Stage],
    outcome: np.ndarray,
    limits: tuple[float, float] | None,
    worlds: Sequence[World],
    executor: Executor | None,
) -> list[Arm]:
    check_discrete(whole)
    if whole.among and stages[0].treatment is None:
        raise NoEstimate(f"{stages[0].watched} has blanks, and the effect on the treated needs it for all")
    rows, counts, folds = _dealt(whole, int(np.clip(_FITS // max(len(stages), 1), 2, _MOST_FOLDS)))
    records = whole.take(rows, counts)
    stages = [own._replace(at_risk=own.at_risk[rows], kept=own.kept[rows]) for own in stages]
    fitting = nuisance.CrossFitting(folds, executor)
    chances = Chances(
        nuisance.propensities(records, stages, fitting), nuisance.staying(records, stages, fitting)
    )
    weights = [list(weights_by_stage(records, stages, world, chances)) for world in worlds]
    steps = [_step(records, stage, worlds, own) for stage, *own in zip(stages, *weights, strict=True)]
    pieces = [(steps, outcome[rows], limits, records.units, folds == fold) for fold in np.unique(folds)]
    starts, residuals = found = np.zeros((2, len(worlds), len(rows)))
    with progress_bar(len(pieces), "folds") as advance:
        for (*_, held), own in zip(pieces, each(_fold, pieces, executor), strict=True):
            found[..., held] = own
            advance(1)
    arms, shares = [], counts * records.population / (counts @ records.population)
    for world, start, residual, (*_, last) in zip(worlds, starts, residuals, weights, strict=True):
        value = float(shares @ start + np.average(residual, weights=counts))
        residual = _less_explained(records, stages, world, chances, residual)
        influence = np.bincount(rows, shares * (start - value) + counts * residual / counts.sum())
        size = effective_size(records.units, _truncated(records, last.after))
        arms.append(Arm(value, influence / whole.weights, size, last.unsupported))
    return arms


def _step(records: Records, stage: Stage, worlds: Sequence[World], weights: Sequence[Weights]) -> _Step:
    name, rows = stage.treatment or "", stage.at_risk
    now = records.slices.get(name or stage.watched or "", ("", None))[1]
    inputs = Inputs.of(records, [*stage.history, *filter(None, [name])], rows, now)
    wanted = [records.under(own.settings[name], name) if name in own.settings else None for own in worlds]
    # A prevented event leaves nothing to learn from.
    learns = [
        stage.kept & (own is None or name not in records.ends or records.of_recorded(name, own) > 0)
        for own in wanted
    ]
    return _Step(
        stage,
        Inputs(inputs.take(rows), inputs.sizes),
        list(inputs.columns)[-1:] if name else [],
        [_truncated(records, own.after)[rows] for own in weights],
        [None if own is None else own[rows] for own in wanted],
        [own[rows] for own in learns],
    )


@one_thread()
def _fold(
    steps: Sequence[_Step],
    outcome: np.ndarray,
    limits: tuple[float, float] | None,
    units: Units,
    held: np.ndarray,
) -> np.ndarray:
    """(2, policies, `held` cases): the first prediction and the weighted residuals, by fits to the others."""
    values, targets = np.tile(outcome, (2, len(steps[0].weights), 1))
    residuals, terms = np.zeros_like(values), dict[tuple[int, bool], Learned]()
    for place, step in reversed(list(enumerate(steps))):
        if place % math.ceil(len(steps) / _MOST_SEARCHES) == 0:
            terms.clear()
        cases, fitted = np.flatnonzero(step.stage.at_risk), None
        kept, later = step.stage.kept[cases], targets[:, cases]
        shared = np.array_equal(later[0], later[-1]) and np.array_equal(step.learns[0], step.learns[-1])
        for arm, wanted in enumerate(step.wanted):
            if wanted is None and not step.stage.watched:
                continue
            if fitted is None or not shared:
                kind, rows = (arm, not step.treatments), step.learns[arm] & ~held[cases]
                how: Any = {"cases": cases, "treatments": step.treatments, "like": terms.get(kind)}
                fitted = terms[kind] = learn(step.inputs, later[arm], rows, units, limits, **how)
            recorded, imposed = _predicted(step, fitted, wanted, limits or (-np.inf, np.inf))
            residuals[arm, cases] += kept * step.weights[arm] * (values[arm, cases] - recorded)
            # With its residual the prediction keeps the outcome's noise. Without, the next search for terms
            # would go on to copy every wiggle of this fit.
            values[arm, cases], targets[arm, cases] = imposed, imposed + kept * (later[arm] - recorded)
    return np.stack([values[:, held], residuals[:, held]])


def _predicted(
    step: _Step, fitted: Learned, wanted: np.ndarray | None, ends: tuple[float, float]
) -> tuple[np.ndarray, Any]:
    """At the recorded treatment, and under the policy."""
    columns, count = step.inputs.columns, len(step.weights[0])
    recorded = fitted.mean(columns, count).clip(*ends)
    if wanted is None:
        return recorded, recorded
    return recorded, sum(
        wanted[:, state]
        * fitted.mean(columns | {step.treatments[0]: np.full(count, state)}, count).clip(*ends)
        for state in np.flatnonzero(wanted.any(0))
    )


def _less_explained(
    records: Records, stages: Sequence[Stage], world: World, chances: Chances, residuals: np.ndarray
) -> np.ndarray:
    """The weighted residuals, less the part that fitting one treatment's propensity has already balanced.

    That part is nil if the outcome's regression is right, and otherwise would only widen the interval. Its
    scores are those of the main effects and of the log odds themselves, which every such fit has settled.
    """
    units, (stage, *others) = records.units, (own for own in stages if own.treatment)
    name = str(stage.treatment)
    independent = not units.survey and units.clusters is None
    if others or name not in world.settings or records.size(name) != 2 or records.among or not independent:
        return residuals
    inputs = Inputs.of(records, stage.history, stage.at_risk)
    chance = chances.treatments[name][:, 1].clip(1e-9, 1 - 1e-9)
    terms = [np.ones(len(chance)), np.log(chance / (1 - chance))]
    terms += [
        (own - own.mean()) / (own.std() or 1)
        for key, own in inputs.columns.items()
        if inputs.sizes[key] in (None, 2)
    ]
    scores = np.stack(terms, 1) * (stage.at_risk * (records.columns[name] - chance))[:, None]
    weighed, cases = scores.T * records.weights, records.weights.sum()
    if cases <= 10 * len(terms):
        return residuals
    left = residuals - scores @ np.linalg.lstsq(weighed @ scores, weighed @ residuals)[0]
    return left * math.sqrt(cases / (cases - len(terms)))


def _truncated(records: Records, factors: np.ndarray) -> np.ndarray:
    """Ionides's truncation: of n followers none holds over 1 / √n of the weight, which binds less as n grows.

    Over several stages, ordinary chances multiply to weights that would let one case decide the estimate.
    """
    counts = records.weights
    most = counts.sum() / math.sqrt(max(min(counts @ (factors > 0), counts @ records.population), 1))
    for _ in range(50):
        if factors.max() <= 1.01 * most:
            break
        factors = np.minimum(factors, most)
        factors /= np.average(factors, weights=counts)
    return factors


def _dealt(records: Records, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, their weights and their folds. A cluster stays together, and a count's cases part."""
    units, random = records.units, generator(records.units.seed, "folds")
    if (units.weights.sum() if units.clusters is None else units.count) < 2:
        raise NoEstimate("cross-fitting needs more than one independent case")
    if units.clusters is not None or units.survey or units.weights.max() <= 1:
        folds = (random.permutation(units.count) % count)[units.of_case]
        return np.arange(len(folds)), units.weights, folds
    cases = np.ceil(units.weights).astype(np.int64)
    parts = random.multinomial(cases, [1 / count] * count) * (units.weights / cases)[:, None]
    rows, folds = np.nonzero(parts)
    return rows, parts[rows, folds], folds

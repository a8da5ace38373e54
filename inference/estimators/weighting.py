"""Inverse-probability weighting: a policy's followers stand in for everybody, by how unlikely they were."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causalzoo.inference.estimators import nuisance
from causalzoo.inference.estimators.adjusting import effective_size
from causalzoo.inference.estimators.records import Arm, NoEstimate, Records
from causalzoo.inference.estimators.stages import Stage, causes_of
from causalzoo.inference.learning.conjugate import reads_by_parents
from causalzoo.inference.worlds import World
from causalzoo.scm.model import Model

_NEXT_TO_NEVER = 1e-3  # a chance of a treatment, below which nobody is expected to show it
_LEAST = 1e-12  # chance that is divided by
_MANY = 30  # like cases, among which a treatment that nobody has is not missing by chance


class Chances(NamedTuple):
    """By treatment, (rows, states) of its chances, and by watched cell each row's chance of having it."""

    treatments: Mapping[str, np.ndarray]
    staying: Mapping[str, np.ndarray]


class Weights(NamedTuple):
    """What a policy's followers weigh `before` and `after` a stage, on average 1.

    `unsupported` is the share of the cases that so far are like no follower.
    """

    before: np.ndarray
    after: np.ndarray
    unsupported: float


def check_discrete(records: Records) -> None:
    for name in (name for name in records.treatments if not records.size(name)):
        raise NoEstimate(
            f"{name} is a number, so no case has just the policy's value. Declare it discrete if it has few "
            "levels"
        )


def fitted_chances(records: Records, stages: Sequence[Stage], fitted: Model) -> Chances:
    """Those of treatment are the fitted model's. A root's are learned from the other roots."""
    check_discrete(records)
    roots = [own for own in stages if own.treatment and not records.model.mechanisms[own.treatment].parents]
    found = nuisance.propensities(
        records, [own._replace(history=causes_of(records, str(own.treatment))) for own in roots], None
    )
    for name in (name for name in records.treatments if name not in found):
        variable = fitted.mechanisms[name]
        rows = np.all([~records.is_moot(name), *map(records.known, (name, *variable.parents))], 0)
        found[name] = records.under(variable, name, fitted.parameter_values)
        if reads_by_parents(variable):
            # A table's prior would pull the weights, so it only fills in the rows without cases.
            cells = records.cells(variable.parents)
            counts = _counts(records, name, cells, records.weights * rows)
            found[name] = (counts + 1e-3 * found[name]) / (counts.sum(1, keepdims=True) + 1e-3)
    return Chances(found, nuisance.staying(records, stages, None))


def weights_by_stage(
    records: Records, stages: Sequence[Stage], world: World, chances: Chances
) -> Iterator[Weights]:
    factors, unsupported, counts = np.ones(len(records.weights)), 0.0, records.weights
    for stage in stages:
        before, name = factors, stage.treatment
        if name and name in world.settings:
            usual, wanted = chances.treatments[name], records.under(world.settings[name], name)
            ratios, needed = wanted / np.maximum(usual, _LEAST), wanted
            if records.among:
                # The treated stand for themselves, and another case counts by its odds of being one of them.
                is_theirs = np.arange(usual.shape[1]) == records.among[1]
                ratios, needed = (
                    np.where(is_theirs, wanted, ratios * usual[:, is_theirs]),
                    wanted * ~is_theirs,
                )
            mass = counts * factors * records.population
            unsupported += (1 - unsupported) * _unmatched(records, stage, mass, needed, usual)
            factors = factors * records.of_recorded(name, ratios)
        if stage.watched:
            staying = chances.staying[stage.watched]
            unsupported += (1 - unsupported) * _share(
                counts * factors, stage.at_risk & (staying < _NEXT_TO_NEVER)
            )
            factors = np.where(stage.at_risk, factors * stage.kept / np.maximum(staying, _LEAST), factors)
        if not factors.any():
            raise NoEstimate("no case with the cells that it needs followed the policy")
        factors = factors / factors.max()  # a long horizon would overflow
        factors = factors / np.average(factors, weights=counts)
        yield Weights(before, factors, unsupported)


def weighted(records: Records, outcome: np.ndarray, last: Weights) -> Arm:
    """Hájek's estimate, whose error takes the weights as known."""
    pull = last.after / records.weights.sum()
    value, leverage = (
        float((records.weights * pull) @ outcome),
        pull * (records.weights if records.units.survey else 1),
    )
    influence = pull * (outcome - value) / np.sqrt(np.maximum(1 - leverage, 1e-3))
    return Arm(value, influence, effective_size(records.units, pull), last.unsupported)


def _share(mass: np.ndarray, part: np.ndarray) -> float:
    return float(mass @ part / max(mass.sum(), 1e-300))


def _counts(records: Records, name: str, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, states): how many cases of each row's cell have each state."""
    states = range(records.size(name) or 0)
    return np.stack([np.bincount(cells, weights * (records.columns[name] == own)) for own in states], 1)[
        cells
    ]


def _unmatched(
    records: Records, stage: Stage, mass: np.ndarray, wanted: np.ndarray, usual: np.ndarray
) -> float:
    """Of the cases that have followed the policy so far, the share whose like never does as it now says."""
    name = str(stage.treatment)
    counts = _counts(records, name, records.cells(causes_of(records, name)), records.weights * stage.at_risk)
    absent = (usual < _NEXT_TO_NEVER) | ((counts == 0) & (counts.sum(1, keepdims=True) >= _MANY))
    return _share(mass, stage.at_risk * (wanted * absent).sum(1))

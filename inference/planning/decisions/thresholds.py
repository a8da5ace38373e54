"""Find where the best action changes inside a band of a continuous read.

Equally likely bands place a threshold only roughly, and hide one that lies in a tail. So each row's cases are
sorted along the read, and an end of the row gets another action if that is better beyond doubt. Bands of
a read that tells nothing differ by luck alone, and are treated alike.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalzoo.inference.planning.decisions.axes import Read, rows_of
from causalzoo.scm.policy import MOST_CASES

_SURE = 4.5  # standard errors; many ends are tried, so the usual two would find thresholds in noise
_MOST_ADDED = 16  # cuts along one axis
_FOLDS = 7


class Banded(NamedTuple):
    """A flat table of the actions' places, and the rows that some case has `met`."""

    reads: tuple[Read, ...]
    chosen: np.ndarray
    met: np.ndarray


class Trials(NamedTuple):
    """`columns` hold what some cases read, and the other two are shaped (actions, cases)."""

    columns: Sequence[np.ndarray]
    weights: np.ndarray
    utilities: np.ndarray


class _End(NamedTuple):
    gain: float
    row: int
    cut: float
    above: bool
    action: int


def sharpened(table: Banded, axes: Sequence[int], trials: Trials) -> Banded:
    """Ignore those of the `axes` that do not pay, and add the cuts along them that do."""
    table = _pooled(table, axes, trials)
    for axis in axes:
        if table.chosen.size * (1 + _MOST_ADDED / len(table.reads[axis])) > MOST_CASES:
            break
        rows, worth = _worth(table, trials)
        ends = _better_ends(
            rows, trials.columns[axis], worth - worth[table.chosen[rows], np.arange(len(rows))]
        )
        table = _divided(table, axis, sorted(ends, reverse=True)[:_MOST_ADDED])
    return table


def _pooled(table: Banded, axes: Sequence[int], trials: Trials) -> Banded:
    """One action along an axis, unless its bands gain over a standard error on held-out cases.

    That is judged apart for each setting of the other reads, those that are not among the `axes`.
    """
    (rows, worth), size = _worth(table, trials), table.chosen.size
    cases = np.arange(len(rows))
    folds = cases % _FOLDS

    def held_out(groups: np.ndarray) -> np.ndarray:
        """What each case gets from the action that is best for its group in the other folds."""
        own = np.unique(groups.ravel()[rows], return_inverse=True)[1]
        totals = np.stack([np.bincount(own * _FOLDS + folds, one, (own.max() + 1) * _FOLDS) for one in worth])
        totals = totals.reshape(len(worth), -1, _FOLDS)
        return worth[(totals.sum(-1, keepdims=True) - totals).argmax(0)[own, folds], cases]

    groups = apart = np.arange(size).reshape([len(read) for read in table.reads])
    settings = np.broadcast_to(apart.min(tuple(axes), keepdims=True), apart.shape)
    for axis in axes:
        joined = np.broadcast_to(groups.take([0], axis), apart.shape)
        gains, own = held_out(groups) - held_out(joined), settings.ravel()[rows]
        pays = np.bincount(own, gains, size) > np.sqrt(np.bincount(own, gains**2, size))
        groups = np.where(pays[settings], groups, joined)
    groups = groups.ravel()
    best = np.stack([np.bincount(groups[rows], one, size) for one in worth]).argmax(0)
    met = np.bincount(groups[rows], trials.weights.sum(0), size) > 0
    changes = (np.bincount(groups, minlength=size) > 1) & met
    return table._replace(chosen=np.where(changes[groups], best[groups], table.chosen))


def _worth(table: Banded, trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """Each case's row, and its weighted utility under each action.

    Weights may differ between the actions, so a row's own level must not count as a gain.
    """
    columns, weights, utilities = trials
    rows = rows_of(table.reads, columns, weights.shape[1])
    taken = table.chosen[rows], np.arange(len(rows))
    level = np.bincount(rows, (weights * utilities)[taken]) / np.bincount(rows, weights[taken]).clip(1e-300)
    return rows, weights * (utilities - level[rows])


def _better_ends(rows: np.ndarray, column: np.ndarray, gains: np.ndarray) -> list[_End]:
    order = np.lexsort((column, rows))
    ends = []
    for own in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        if len(own) <= _SURE**2:
            continue
        # An end that a rare loss happens to miss looks safe by itself, so it must also stand out in its row.
        counts, row = np.arange(1, len(own)), gains[:, own]
        spread = row.std(1, keepdims=True) * np.sqrt(counts * (1 - counts / len(own)))
        luck = counts * row.mean(1, keepdims=True).clip(max=0) + _SURE * spread
        for above, cases in enumerate((own, own[::-1])):
            values, steps = column[cases], gains[:, cases[:-1]]
            total = steps.cumsum(1)
            sure = total > np.maximum(_SURE * np.sqrt((steps**2).cumsum(1)), luck)
            total *= sure & (values[1:] != values[:-1]) & np.isfinite(values[1:] + values[:-1])
            action, last = divmod(int(total.argmax()), total.shape[1])
            if total[action, last] > 0:
                cut = _between(*sorted(values[last : last + 2]))
                ends.append(_End(total[action, last], rows[own[0]], cut, bool(above), action))
    return ends


def _between(low: float, high: float) -> float:
    """The number of fewest digits that parts the two."""
    first = -math.floor(math.log10(high - low)) - 3
    rounded = (round(float(low + high) / 2, digits) + 0.0 for digits in range(first, first + 6))
    return next((cut for cut in rounded if low <= cut < high), float(low))


def _divided(table: Banded, axis: int, ends: Sequence[_End]) -> Banded:
    """The table with the ends' cuts. Every other row acts as before on both sides of them."""
    read, shape = table.reads[axis], tuple(map(len, table.reads))
    cuts = np.unique([*(read.cuts or ()), *(end.cut for end in ends)])
    tops = np.append(cuts, np.inf)
    before = np.arange(table.chosen.size).reshape(shape).take(read.rows(tops), axis)
    tops = tops.reshape(-1, *[1] * (len(shape) - axis - 1))
    chosen = table.chosen[before]
    for end in reversed(ends):
        chosen[(before == end.row) & ((tops > end.cut) == end.above)] = end.action
    reads = (*table.reads[:axis], Read(read.name, None, tuple(cuts.tolist())), *table.reads[axis + 1 :])
    return Banded(reads, chosen.ravel(), table.met[before].ravel())

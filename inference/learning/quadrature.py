"""Integrate out blank numbers by adaptive Gaussian quadrature.

A row with blank numbers becomes several weighted copies, each with the blanks filled in. The copies
follow the row's posterior: they are moved to its mean and stretched to its covariance.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from causalzoo.inference.learning.censoring import Ranges, centre_and_spread, onto_support
from causalzoo.inference.sampling.engine import forward
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model

MOST_BLANK_NUMBERS = 16  # in one row
MOST_COPIES = 2**24
_INTO_A_RANGE = 0.0, 1.5  # the first centre and spread of points that are then moved into one
_EVEN = np.linspace(-10, 10, 81)  # standard deviations
_POINTS = {0: 1, 1: 15, 2: 6, 3: 4, 4: 3}  # along each axis, by the number of blanks


@dataclass
class _Group:
    """The rows with one number of blanks. `which` says, for each of them, whose blanks they are."""

    rows: np.ndarray
    which: np.ndarray
    centre: np.ndarray
    stretch: np.ndarray


class Copies:
    """`owner` is each copy's row, and a row's copies stand together."""

    def __init__(self, owner: np.ndarray) -> None:
        self.owner, self.starts = owner, np.flatnonzero(np.diff(owner, prepend=-1))
        self.lengths = np.diff(self.starts, append=len(owner))

    def combine(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the copies' weighted log-likelihoods, each row's, and each copy's share of its row."""
        logs = np.maximum(logs, -1e250)
        top = np.maximum.reduceat(logs, self.starts)
        shares = np.exp(logs - top.repeat(self.lengths))
        totals = np.add.reduceat(shares, self.starts)
        by_row = np.empty(len(top))
        by_row[self.owner[self.starts]] = top + np.log(totals)
        return by_row, shares / totals.repeat(self.lengths)


class Quadrature(Copies):
    """`blanks` says, for each variable, in which rows it is integrated out, and `ranges` over what, if not
    its whole support.
    """

    def __init__(
        self,
        model: Model,
        columns: Mapping[str, np.ndarray],
        blanks: Mapping[str, np.ndarray],
        ranges: Mapping[str, Ranges],
    ) -> None:
        self.names, self.ranges = list(blanks), ranges
        self.rule = functools.partial(_rule, cut=bool(ranges))
        self.transforms = [onto_support(model.mechanisms[name]) for name in self.names]
        starts = np.array(
            [_start(model, n, columns[n], t) for n, t in zip(blanks, self.transforms, strict=True)]
        )
        missing = np.stack(list(blanks.values()), 1)
        counts = missing.sum(1)
        if (
            counts.max() > MOST_BLANK_NUMBERS
            or sum(len(self.rule(d)[0]) for d in counts.tolist()) > MOST_COPIES
        ):
            raise TooLargeError(
                f"Too many continuous values are blank or hidden (up to {counts.max()} in a row, among "
                f"{', '.join(self.names[:4])}). The limits are {MOST_BLANK_NUMBERS} in a row and "
                f"{MOST_COPIES:,} points of integration in all. Group those variables into states, which "
                "are summed out exactly."
            )
        self.groups, self.spreads = [], starts[:, 1]
        for count in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == count)
            which = np.nonzero(missing[rows])[1].reshape(len(rows), count)
            first = starts[which]
            for name, own in ranges.items():
                first[(which == self.names.index(name)) & own.bounded[rows, None]] = _INTO_A_RANGE
            self.groups.append(_Group(rows, which, first[..., 0], first[..., 1, None] * np.eye(count)))
        owners = [group.rows.repeat(len(self.rule(group.which.shape[1])[0])) for group in self.groups]
        super().__init__(np.concatenate(owners))

    def fill(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        """Write the points into the copies' `columns`, and give the copies' log weights."""
        parts, start = [], 0
        for group in self.groups:
            nodes, log_weights = self.rule(group.which.shape[1])
            points = group.centre[:, None] + nodes @ group.stretch.transpose(0, 2, 1)
            logs = log_weights + np.linalg.slogdet(group.stretch)[1][:, None]
            for number, (name, transform) in enumerate(zip(self.names, self.transforms, strict=True)):
                rows, axes = np.nonzero(group.which == number)
                line = points[rows, :, axes]
                if name in self.ranges:
                    line, log_jacobians = (
                        self.ranges[name].take(group.rows[rows]).inside(line, self.spreads[number])
                    )
                    logs[rows] += log_jacobians
                free = torch.from_numpy(line)
                value = transform(free)
                columns[name][start : start + logs.size].reshape(logs.shape)[rows] = value.numpy()
                logs[rows] += transform.log_abs_det_jacobian(free, value).numpy()
            parts.append(logs.ravel())
            start += logs.size
        return np.concatenate(parts)

    def follow(self, shares: np.ndarray) -> float:
        """Move the points to the posterior that `shares` describe. Says how far, in standard deviations."""
        moved, start = 0.0, 0
        for group in self.groups:
            nodes, _ = self.rule(group.which.shape[1])
            own = shares[start : start + len(nodes) * len(group.rows)].reshape(-1, len(nodes))
            start += own.size
            if not nodes.size:
                continue
            mean = own @ nodes
            second = (own @ (nodes[:, :, None] * nodes[:, None]).reshape(len(nodes), -1)).reshape(
                group.stretch.shape
            )
            variances, axes = np.linalg.eigh(second - mean[:, :, None] * mean[:, None])
            # When one outer point takes all the weight, the posterior lies beyond it: travel, and shrink
            # later.
            far = np.abs(mean).max(1, keepdims=True) > 0.9 * np.abs(nodes).max()
            spreads = np.sqrt(np.clip(variances, np.where(far, 2.0, 0.2), 4))
            group.centre = group.centre + (group.stretch @ mean[..., None])[..., 0]
            group.stretch = group.stretch @ (axes * spreads[:, None]) @ axes.transpose(0, 2, 1)
            moved = max(moved, np.quantile(np.maximum(np.abs(mean), np.abs(np.log(spreads))).max(1), 0.99))
        return moved


def points_for(blanks: int) -> int:
    return len(_rule(blanks, False)[0])


@functools.cache
def _rule(count: int, cut: bool) -> tuple[np.ndarray, np.ndarray]:
    """Points, and log weights that integrate a function whose shape is near the standard normal density.

    A law that is `cut` to a range is far from that. Gauss's points then miss the likelihood's slope, which
    even steps do not.
    """
    if cut and count == 1:
        return _EVEN[:, None], np.full(len(_EVEN), math.log(_EVEN[1] - _EVEN[0]))
    if count in _POINTS:
        line, masses = np.polynomial.hermite_e.hermegauss(_POINTS[count])
        picks = np.array(list(itertools.product(range(len(line)), repeat=count)), np.intp)
        nodes, logs = line[picks], np.log(masses / masses.sum())[picks].sum(1)
    else:
        uniform = torch.quasirandom.SobolEngine(count, True, seed=0).draw(128, dtype=torch.float64)
        half = torch.special.ndtri(uniform).numpy()
        nodes = np.concatenate([half, -half]) @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        logs = np.full(len(nodes), -math.log(len(nodes)))
    return nodes, logs + (nodes**2).sum(1) / 2 + count * math.log(2 * math.pi) / 2


def _start(model: Model, name: str, column: np.ndarray, transform: Any) -> tuple[float, float]:
    values = column[~np.isnan(column)]
    if len(values) < 2 or not np.ptp(values):
        (values,) = forward(model, [(UNTOUCHED, name)], 1000, (0,))
    return centre_and_spread(values, transform)

"""A normal approximation at the mode, whose precision is the information that the data really hold.

Terms without blanks bring their exact curvature. The rest of each row brings the outer product of its
score, which one backward sweep gives, and which is zero along every direction that the data cannot see.
A table's cells then get gamma margins, so that a row with few cases is as skewed as a Dirichlet is.
"""

from functools import cached_property

import numpy as np
import torch

from causalzoo.inference.learning.conjugate import log_gammas
from causalzoo.inference.learning.em import Mode
from causalzoo.inference.learning.log_terms import TINY
from causalzoo.inference.learning.newton import Density, curvature, differenced, positive_definite
from causalzoo.inference.learning.normal_blanks import simulated_likelihood
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.learning.reweighting import reweighted_counts, reweighted_scores
from causalzoo.inference.learning.scores import row_scores
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.posterior import Draws

MOST_JOINT = 5000  # coordinates; beyond, only the terms without blanks narrow the posterior
_MOST_DIFFERENCED = 150
_MOST_DIFFERENCED_COPIES = 2**23  # times the coordinates


class Laplace:
    """The mode is that of `problem`, whose tables have the Dirichlet `counts` there."""

    def __init__(self, problem: Problem, mode: Mode, seed: int) -> None:
        self.problem, self.mode, self.seed = problem, mode, seed
        self.split, self.free = problem.split, mode.point[problem.split :]
        self.counts = problem.tables.posterior(mode.expected.counts)
        self.cells, self.anchor = problem.tables.normalised(self.counts), problem.tables.totals(self.counts)

    def _log_density(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return self.problem.value_and_gradient(point, self.anchor)

    def _information(self, density: Density) -> np.ndarray:
        return positive_definite(curvature(density, self.free))

    @cached_property
    def _completed(self) -> np.ndarray:
        return self._information(self.problem.completed(self.mode.expected.counts))

    @cached_property
    def _known(self) -> np.ndarray:
        return self._information(self.problem.known_density)

    @property
    def _incomplete(self) -> bool:
        return bool(self.problem.marginal or self.problem.hidden)

    @property
    def unidentified(self) -> list[str]:
        """The hidden variables, if the prior alone sets some direction of their parameters."""
        hidden = self.problem.hidden
        return hidden if hidden and (self.problem.size > MOST_JOINT or self._analysed[1]) else []

    @cached_property
    def factor(self) -> np.ndarray:
        """Its product with standard normal scores has the posterior's covariance."""
        return _inverse_root(
            self._analysed[0] if self._incomplete else self._joined(self.counts, self._completed)
        )

    @cached_property
    def _analysed(self) -> tuple[np.ndarray, bool]:
        """The information, and whether it is flat along a ridge."""
        import scipy.linalg

        problem, point, size = self.problem, self.mode.point, self.problem.size
        copies = len(problem.marginal.owner) if problem.marginal else 0
        # Outer products stand for the curvature only over many rows that their values did not select, as
        # when a variable is hidden in all. Elsewhere they are the last resort.
        cheap = not problem.hidden and size * copies <= _MOST_DIFFERENCED_COPIES
        if not problem.marginal:
            total = self._joined(self.counts, self._completed)
        elif size <= _MOST_DIFFERENCED and (cheap or problem.censored or problem.cases < 10 * size):
            steps = 1e-3 / np.sqrt(np.append(self.counts, self._completed.diagonal()))
            total = positive_definite(differenced(lambda at: self._log_density(at)[1], point, steps))
        else:
            scores = row_scores(problem, point, self.cells, self._completed.diagonal(), self.seed)
            known = problem.tables.posterior(problem.known.counts)
            total = scores.T @ scores + self._joined(known, self._known)
        if not problem.hidden:
            return total, False
        prior = self._joined(problem.tables.prior, self._information(problem.space.log_prior))
        shares, axes = scipy.linalg.eigh(prior, positive_definite(total))
        completed = self._joined(self.counts, self._completed + self._behind_joints())
        weak, unseen = axes[:, shares > 0.5], axes[:, shares > 0.99]
        flat = weak.size > 0 and np.linalg.eigvalsh(weak.T @ completed @ weak).max() > 5
        # The ridge of equal likelihood is curved, so a straight move along it would blur even what the data
        # do fix. Draws stay across the ridge, and the questions that run along it go to bounds.
        dual = total @ unseen
        stiffness = positive_definite(unseen.T @ completed @ unseen - np.eye(dual.shape[1]))
        return total + dual @ stiffness @ dual.T, bool(flat)

    def _behind_joints(self) -> np.ndarray | float:
        """The information that the numbers which are integrated out exactly would bring, were they seen."""
        problem, joints = self.problem, self.problem.likelihood.joints
        if not joints:
            return 0.0
        density = simulated_likelihood(problem.observed, joints, problem.space.values(self.free), self.seed)
        return self._information(lambda free: density(problem.space.unpack(free)[0]))

    def _joined(self, counts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The information of `counts` cases in the tables' cells, beside that of the other parameters."""
        import scipy.linalg

        blocks = []
        for start, width in zip(self.problem.tables.starts, self.problem.tables.widths, strict=True):
            row = slice(start, start + width)
            scores = np.eye(width) - self.cells[row]
            blocks.append(scores.T * counts[row] @ scores + np.outer(self.counts[row], self.cells[row]))
        return scipy.linalg.block_diag(*blocks, others)

    def misfits(self) -> dict[str, float]:
        """By parameter, how far from normal it is: the log ratio of the real to the expected fall at 2 sd.

        It is not measured where each point needs a sum over blanks, or may lie along a ridge.
        """
        space = self.problem.space
        if not space.size or (self._incomplete and not space.hierarchical):
            return {}
        if self._incomplete or not self.mode.converged:
            return dict.fromkeys(space.spans, np.inf)
        top, spreads, found = self._log_density(self.mode.point)[0], self.factor @ self.factor.T, {}
        for name, span in space.spans.items():
            axes, falls = np.arange(self.split + span.start, self.split + span.stop), [2.0]
            for axis in axes[:: max(len(axes) // 8, 1)]:
                move = 2 * spreads[axis] / np.sqrt(spreads[axis, axis])
                falls += [top - self._log_density(self.mode.point + sign * move)[0] for sign in (1, -1)]
            found[name] = float(np.abs(np.log(np.maximum(falls, 1e-9) / 2)).max())
        return found

    def draws(self, count: int, units: Units | None) -> Draws:
        """`units` are given if the cases are not simply independent."""
        problem, tables, split = self.problem, self.problem.tables, self.split
        random = generator(self.seed)

        def moved(factor: np.ndarray) -> np.ndarray:
            normals = random.standard_normal((count, factor.shape[1]))
            if units and normals.size:
                normals = reweighted_scores(problem, units, self.mode.point, factor, normals)
            return normals @ factor.T

        if not self._incomplete or self.problem.size > MOST_JOINT:
            moves = moved(np.pad(_inverse_root(self._known), [(split, 0), (0, 0)]))[:, split:]
            cells = tables.from_logs(self._dirichlet(count, units, random))
            return Draws(tables.values(cells) | problem.space.values(self.free + moves), self.unidentified)
        moves = moved(self.factor)
        variances = moves[:, :split].var(0) if units else (self.factor[:split] ** 2).sum(1)
        cases = np.minimum(1 / variances, self.counts)
        margins = np.sort(log_gammas(cases, count, random).T, 1) + np.log(self.counts / cases)[:, None]
        points = self.mode.point + moves
        np.put_along_axis(points.T[:split], np.ascontiguousarray(moves.T[:split]).argsort(1), margins, 1)
        return Draws(problem.values(self.under_uncertain_priors(points, random)), self.unidentified)

    def _dirichlet(self, count: int, units: Units | None, random: np.random.Generator) -> np.ndarray:
        """The logs of the cells. The terms without blanks set their spread, and all terms their centre."""
        tables = self.problem.tables
        known, counts = tables.posterior(self.problem.known.counts), np.maximum(self.counts - tables.prior, 0)
        prior = tables.prior_draws(counts, count, random)
        if not units:
            weight = tables.totals(known) / self.anchor
            return log_gammas((counts + prior) * weight, count, random)
        data = np.log(reweighted_counts(self.problem, units, count) + TINY)
        return np.logaddexp(data, log_gammas(prior, count, random)) + np.log(self.counts / known)

    def under_uncertain_priors(self, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draws that took the tables' priors as known, each moved as far as a draw of those would move it."""
        counts = np.maximum(self.counts - self.problem.tables.prior, 0)
        prior = self.problem.tables.prior_draws(counts, len(points), random)
        points[:, : self.split] += np.log((counts + prior) / self.counts)
        return points


def _inverse_root(precision: np.ndarray) -> np.ndarray:
    matrix = torch.from_numpy(precision)
    lower, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        lower = torch.linalg.cholesky(
            torch.from_numpy(positive_definite(precision) + 1e-9 * np.diag(np.abs(precision.diagonal())))
        )
    return torch.linalg.solve_triangular(
        lower.T, torch.eye(len(matrix), dtype=torch.float64), upper=True
    ).numpy()

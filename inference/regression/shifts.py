"""How far each draw of a diagram's posterior shifts an answer of the g-formula.

All draws meet the same particles, so they differ by the parameters alone, and far fewer particles show those
differences than the answer itself needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.regression.hazards import has_events
from causalzoo.inference.regression.neighbours import Roots
from causalzoo.inference.regression.sweeps import STRANDS, Sweep, sweep, systematic

_FEWEST_PARTICLES, _MOST_PARTICLES = 2**7, 2**12
_CLOSE = 0.1  # the particles' error in the variance of the draws, which is about what 400 draws leave anyway
_IN_CACHE = 2**17  # particles × draws
_MOST_AT_ONCE = 2**21  # particles × draws × states
_FEWEST_DRAWS = 256  # at once, which share the work on the terms
_MOST_HELD = 2**24  # particles × draws × targets
_ENOUGH_DRAWS = 100  # to have a median


@dataclass(frozen=True)
class Centre:
    """An answer at the posterior's centre, with what its draws need of the particles that gave it.

    `pulls` (units, rows × (cells + 1)) is how far each unit's weight moves the values and the total weight.
    An exact answer has the population's rows in the `order` of their own answers.
    """

    roots: Roots
    found: Sweep
    status: np.ndarray
    pulls: np.ndarray | None
    order: np.ndarray | None

    @classmethod
    def of(cls, roots: Roots, found: Sweep, picked: np.ndarray | None, status: np.ndarray) -> "Centre":
        population, pulls = roots.population, None
        if not roots.known.all():
            both = np.concatenate([found.influence, found.weights[..., None]], -1).transpose(0, 2, 1)
            if picked is not None:
                rows = zip(picked, both, strict=True)
                both = np.array(
                    [[np.bincount(at, cell, len(population)) for cell in own] for at, own in rows]
                )
            pulls = (
                population.loadings @ (both.reshape(-1, len(population)) / population.weights.clip(1e-300)).T
            )
        gaps = found.influence[..., -1] / (found.weights + 1e-300)
        order = gaps.argsort(1, kind="stable") if picked is None else None
        return cls(roots, replace(found, weights=np.empty(0), influence=np.empty(0)), status, pulls, order)

    def under(self, draws: Mapping[str, Tensor]) -> Estimate:
        """Every row under every draw, the draws fastest."""
        values = self.found.values[0] + self._by_mechanisms(draws)
        if self.pulls is not None:
            moved = (draws[self.roots.shifts].numpy() @ self.pulls).reshape(*values.shape[:2], -1)
            values += moved[..., :-1] / np.maximum(1 + moved[..., -1:], 0.05)
        method, status = "sample" if self.order is None else "exact", self.status.repeat(len(values))
        return self.found.estimate(method, status, values.transpose(1, 0, 2).reshape(-1, values.shape[2]))

    def _by_mechanisms(self, draws: Mapping[str, Tensor]) -> np.ndarray:
        """(draws, rows, cells). One question doubles its particles until they are close enough."""
        model = self.roots.model
        is_one, has_risks = len(self.status) == 1, has_events(model)
        if self.order is not None and not has_risks:
            count = _MOST_PARTICLES if is_one else 4 * _FEWEST_PARTICLES
        else:
            # A kind of case that is rarer than 1 / √cases can do little beside the data's own error.
            enough = 2 * np.sqrt(self.roots.population.cases.sum())
            cheap = (
                _MOST_PARTICLES / 2 / max(sum(bool(own.parameters) for own in model.mechanisms.values()), 1)
            )
            count = 2 ** int(np.ceil(np.log2(max(enough, cheap)))) if is_one else 0
            count = min(max(count, _FEWEST_PARTICLES), _MOST_PARTICLES)
        moved, strands = self._swept(draws, 0, count)
        most = _MOST_PARTICLES if self.order is None else min(self.order.shape[1], _MOST_PARTICLES)
        while is_one and count < most and _error(moved, strands) > _CLOSE:
            more = self._swept(draws, count, count)
            moved, strands, count = (moved + more[0]) / 2, (strands + more[1]) / 2, 2 * count
        if has_risks and len(moved) >= _ENOUGH_DRAWS:
            # A small hazard is convex in its coefficients, so their noise raises it. A refit would make up
            # for that in the intercept, which a draw's one Newton step does not.
            moved -= np.median(moved, 0)
        return moved

    def _swept(self, draws: Mapping[str, Tensor], start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The shifts by `count` particles from `start`, and the `strands` of their error."""
        chances, picked, random = self.roots.chances(), None, generator(0, "rows", start)
        if self.order is None:
            picked = systematic(chances, count, random)
        elif chances.shape[1] > count:  # in that order, an even sample of the rows is a stratified one
            picked = systematic(np.take_along_axis(chances, self.order, 1), count, random)
            picked = np.take_along_axis(self.order, picked, 1)
        cells, moved, strands = (chances if picked is None else picked).size, [], []
        most = min(_MOST_AT_ONCE // self.roots.most_states, _MOST_HELD // len(self.roots.question.targets))
        size = max(min(max(_IN_CACHE // cells, _FEWEST_DRAWS), most // cells), 8)
        for first in range(0, len(next(iter(draws.values()))), size):
            some = {name: own[first : first + size] for name, own in draws.items()}
            found = sweep(self.roots, picked, chances, (0, start) if self.order is None else None, some)
            moved.append(found.values[1:] - found.values[0])
            strands.append(found.strands)
        return np.concatenate(moved), np.concatenate(strands)


@dataclass(slots=True, kw_only=True)
class Centred(Estimate):
    """One row's estimate, from which its interval can go on."""

    centre: Centre


def _error(moved: np.ndarray, strands: np.ndarray) -> float:
    """The particles' relative error in the variance of the draws, on average over the cells.

    It is endless if nothing moved, since the particles may have missed the few cases that would.
    """
    moved, strands = moved - moved.mean(0), (strands - strands.mean(0)) * np.sqrt(STRANDS / (STRANDS - 1))
    variances, bias = (moved**2).sum(0), (strands**2).sum((0, -1))
    chance = 2 * np.linalg.norm(np.einsum("drc,drcs->rcs", moved, strands), axis=-1)
    varied = variances > 0
    return float(np.mean(np.hypot(bias, chance)[varied] / variances[varied])) if varied.any() else np.inf

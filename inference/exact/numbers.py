"""Factors for numbers: computed ones, totals, and continuous ones that are seen or asked about."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.distributions import Normal

from causalzoo.inference.exact.draft import Draft
from causalzoo.inference.grids import DRAWS, Axis, Rows, distinct
from causalzoo.inference.worlds import Allowed, Node
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.sums import weights_of

_MOST_VALUES = 4096  # a numeric target with more gets a mean and no table of probabilities
_MOST_SUMS = 256  # the same for a total, whose every term costs the square of this


def add_number(draft: Draft, node: Node) -> None:
    if (weights := weights_of(node.variable)) is not None:
        _total(draft, node, weights)
    elif isinstance(node.variable.law, Deterministic):
        _number(draft, node, draft.grids.values(node))
    else:
        _continuous(draft, node)


def _number(draft: Draft, node: Node, values: Rows) -> None:
    domain, place = distinct(values.array)
    kept = np.all([allowed.holds(domain) for allowed in draft.limits.get(node, [])], 0)
    if kept.any() and not kept.all():
        # Dropping the values that evidence rules out keeps what is computed from them small.
        draft.define(node, domain[kept])
        draft.function(node, np.where(kept, kept.cumsum() - 1, -1)[place], values.axes)
    elif node is draft.lone_target and (DRAWS in values.axes or len(domain) > _MOST_VALUES):
        _moments(draft, values.array, np.zeros(()), values.axes)
    elif not draft.follows(node, domain, place, values.axes):
        draft.define(node, domain)
        draft.function(node, place, values.axes)


def _total(draft: Draft, node: Node, weights: Sequence[float]) -> None:
    """A chain of partial sums or, where they take too many values, of their moments."""
    terms = [(term, weight * draft.domain(term)) for term, weight in zip(node.parents, weights, strict=True)]
    sums = np.zeros(1)
    for _, values in terms:
        sums = distinct(sums[:, None] + values)[0]
        if node is draft.lone_target and len(sums) > _MOST_SUMS:
            _total_moments(draft, terms)
            return
        if len(sums) > _MOST_VALUES:
            raise NotExactError(f"The total {node.variable.name} takes over {_MOST_VALUES:,} values.")
    before = Node(node.variable, (), node.world)
    draft.define(before, np.zeros(1))
    for count, (term, values) in enumerate(terms, start=1):
        after = node if count == len(terms) else Node(node.variable, (), node.world)
        axes = tuple(axis for axis in (before, term) if len(draft.domain(axis)) > 1)
        _number(draft, after, Rows((draft.domain(before)[:, None] + values).squeeze(), axes))
        before = after


def _total_moments(draft: Draft, terms: Sequence[tuple[Node, np.ndarray]]) -> None:
    """Adding x to S takes (1, S, S²) to (1, S + x, S² + 2Sx + x²), which is linear."""
    label = draft.new_label(3)
    draft.add(np.array([1.0, 0.0, 0.0]), (label,))
    for term, values in terms:
        draft.network.shift += float(values.min())
        x = values - values.min()
        step = np.tile(np.eye(3), (len(x), 1, 1))
        step[:, 0, 1], step[:, 0, 2], step[:, 1, 2] = x, x**2, 2 * x
        draft.add(step, (term, label, label := draft.new_label(3)))
    draft.network.outputs.append(label)


def _continuous(draft: Draft, node: Node) -> None:
    first, *others = draft.copies[node.variable]
    limits = draft.limits.get(node, [])
    if node is not first:
        _replay(draft, node, first)
    elif len(limits) == 1 and (limits[0].point is not None or (not others and len(limits[0].ranges) == 1)):
        _likelihood(draft, node, limits[0])
    elif node is draft.lone_target and not others:
        axes = draft.grids.axes(node)
        law = draft.grids.law(node, axes)
        own = getattr(law, "distribution", None)
        if isinstance(own, Normal) or getattr(own, "has_moments", False):
            loc, scale = own.mean, own.stddev  # type: ignore[union-attr]
            _moments(draft, draft.grids.spread(loc, axes), draft.grids.spread(scale, axes), axes)
            return
        draft.domain(node)


def _likelihood(draft: Draft, node: Node, allowed: Allowed) -> None:
    axes = draft.grids.axes(node)
    if (logs := draft.grids.log_likelihood(node, *allowed.ranges[0])) is None:
        raise NotExactError(
            f"The density of {node.variable.name} is not finite at {float(allowed.ranges[0][0])}."
        )
    draft.add(np.asarray(np.exp(logs)), axes, harmless=bool(logs.min() > -math.inf)).logs = logs
    del draft.limits[node]
    if allowed.point is not None:
        draft.define(node, np.array([allowed.point]))


def _replay(draft: Draft, node: Node, seen: Node) -> None:
    """A further copy of a continuous variable, whose noise the observed copy fixes."""
    if not isinstance(node.variable.law, Continuous):
        raise NotExactError(f"The count {node.variable.name} does not fix its own noise.")
    value, axes = torch.tensor(draft.domain(seen)[0]), draft.grids.axes(seen, node)
    noise = draft.grids.law(seen, axes).abduct(value, value)
    # Where the observation is impossible the noise is no number, and the weight is zero.
    replayed = draft.grids.law(node, axes).push(noise.nan_to_num(0, 0, 0))
    _number(draft, node, Rows(draft.grids.spread(replayed, axes), axes))


def _moments(draft: Draft, mean: np.ndarray, scale: np.ndarray, axes: Sequence[Axis]) -> None:
    draft.network.shift = float(mean.min())
    above = mean - draft.network.shift
    draft.network.outputs.append(label := draft.new_label(3))
    draft.add(np.stack([np.ones_like(above), above, above**2 + scale**2], -1), (*axes, label))

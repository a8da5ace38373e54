"""Where a sample may be blind: thresholds that few draws cross, and peaks of a reading that few draws reach.

Nothing in the weights shows what lies there. But each draw has a margin, which says how close it came.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Normal, TransformedDistribution

from causalzoo.inference.worlds import Allowed, Node, World
from causalzoo.scm.batching import Slot, operation_name
from causalzoo.scm.expressions import Call, Expression, constant, pending
from causalzoo.scm.laws import Discrete
from causalzoo.scm.nesting import leaves, with_leaves

FEW = 32  # draws, which tell little of the region that they lie in
RARE = 0.02  # the probability of a region that a search gives a goal of its own
_MOST_HELD = 16  # margins that wait for the final weights
_NEGLIGIBLE = 1e-14  # a probability, by an extrapolation that errs on the high side

# A step or a kink where the first argument passes another, or else 0. Where they are equal, `_REVERSED`
# give the result of the greater side.
_REVERSED = {"ge", "lt", "greater_equal", "less"}
_KINKS = {"maximum", "minimum", "clamp", "clip", "clamp_min", "clamp_max", "relu", "leaky_relu"}
_AT_ZERO = {"relu", "leaky_relu", "sign", "heaviside"}
_COMPARING = _REVERSED | _KINKS | _AT_ZERO | {"gt", "le", "greater", "less_equal", "bucketize"}
_JOINING = {
    **dict.fromkeys(("and", "logical_and", "bitwise_and", "mul"), torch.minimum),
    **dict.fromkeys(("or", "logical_or", "bitwise_or"), torch.maximum),
}


# A node with a `Threshold`, a range of evidence, one of its states or, for the peak of its density, None.
Key = tuple[Node, Any]


class Threshold(NamedTuple):
    """Where `margin` passes 0, a result `jumps` or else only bends."""

    margin: Expression
    jumps: bool


class Blind(NamedTuple):
    """The region where `sign` × margin > 0 or, for a peak, where the margin is within `width` of 0.

    `draws` is about how many fall there, and `distance` how far from it the usual draw stays. With 0 draws it
    is a region that the sample did reach. That is no reason for a search, but a search starts anew from the
    prior, with fewer particles, and must not lose it.
    """

    key: Key
    sign: float
    width: float | None
    draws: float
    distance: float

    def score(self, margin: Tensor) -> Tensor:
        own = (
            self.sign * margin + (self.sign < 0) * 1e-300 if self.width is None else self.width - margin.abs()
        )
        return own / self.distance


def thresholds(nodes: Sequence[Node]) -> dict[Node, list[Threshold]]:
    """The comparisons, and the conditions made of several, that are first computed for each of `nodes`."""
    found: dict[Node, list[Threshold]] = {}
    done: dict[World, set[Expression]] = {}
    for node in nodes:
        if node.fixed is None:
            calls = pending(leaves(node.variable.law, Expression), done.setdefault(node.world, set()))
            done[node.world].update(calls)
            conditions: dict[Expression, Expression] = {}
            if own := [one for call in calls for one in _thresholds(call, conditions)]:
                found[node] = own
    return found


def _thresholds(call: Call, conditions: dict[Expression, Expression]) -> Iterator[Threshold]:
    """`conditions` gathers the margin of each expression that says yes or no."""
    recorded: Any = getattr(call.function, "call", None)
    name = operation_name(getattr(recorded, "function", len)).strip("_")
    known = [conditions[operand] for operand in call.operands if operand in conditions]
    margins = []
    if name in _COMPARING and not (name == "bucketize" and call.shape):
        first, *others = with_leaves((*recorded.arguments, *recorded.keywords.values()), Slot, call.operands)
        for other in [0.0] if name in _AT_ZERO else others:
            if isinstance(other, Expression) or type(other) in (int, float):
                margins.append(_paired(torch.sub, *((other, first) if name in _REVERSED else (first, other))))
    elif name in _JOINING and len(known) == 2:
        margins = [_paired(_JOINING[name], *known)]
    elif name in ("to", "double", "long", "int") and known:
        conditions[call] = known[0]
    if len(margins) == 1 and name not in _KINKS | _AT_ZERO | {"bucketize"}:
        conditions[call] = margins[0]
    for margin in margins:
        # Of a vector, the entries that come nearest to passing first and last.
        axes = tuple(range(-len(margin.shape), 0))
        ends = [Call((), partial(end, dim=axes), (margin,)) for end in (torch.amax, torch.amin) if axes]
        yield from (Threshold(one, name not in _KINKS) for one in ends or [margin])


def _paired(function: Callable[..., Tensor], *sides: Any) -> Call:
    both = tuple(
        one if isinstance(one, Expression) else constant(torch.tensor(one, dtype=torch.float64))
        for one in sides
    )
    shape = max((one.shape for one in both), key=len)
    return Call(shape, partial(_aligned, function, [len(one.shape) for one in both]), both)


def _aligned(function: Callable[..., Tensor], ranks: Sequence[int], *values: Tensor) -> Tensor:
    spread = [
        value.double()[(..., *[None] * (max(ranks) - rank), *[slice(None)] * rank)]
        for value, rank in zip(values, ranks, strict=True)
    ]
    return function(*spread)


class Margins:
    """Told of a run's margins, of which it keeps those that are `wanted`."""

    def __init__(self, wanted: Collection[Key] = ()) -> None:
        self._wanted, self.margins = wanted, dict[Key, Tensor]()

    def threshold(self, key: Key, margin: Tensor, log_weights: Tensor) -> None:
        if key in self._wanted:
            self.margins[key] = margin

    def range(self, node: Node, value: Tensor, allowed: Allowed, log_weights: Tensor) -> None:
        margins = [torch.minimum(value - low, high - value) for low, high in allowed.ranges]
        self.threshold((node, allowed), torch.stack(margins).amax(0), log_weights)

    def states(self, node: Node, law: Discrete, drawn: Discrete, noise: Tensor, log_weights: Tensor) -> None:
        """A state is a threshold too, which `noise` must pass. `drawn` may have its rare states raised."""
        for state in self._rare_states(node, law):
            if noise.ndim > 2:  # Gumbel-max
                scores = drawn.probs.log() + noise
                margin = scores[..., state] - scores.index_fill(-1, torch.tensor(state), -math.inf).amax(-1)
            else:
                half = drawn.probs[..., state] / 2
                margin = half.log() - (drawn.probs.cumsum(-1)[..., state] - half - noise).abs().log()
            self.threshold((node, state), margin.nan_to_num(-1e3, 1e3, -1e3), log_weights)

    def wanted_states(self, node: Node) -> list[int]:
        return [state for own, state in self._wanted if own is node and type(state) is int]

    def reading(self, node: Node, distribution: Any, seen: Tensor, log_weights: Tensor) -> None:
        while isinstance(distribution, TransformedDistribution):
            for transform in reversed(distribution.transforms):
                seen = transform.inv(seen)
            distribution = distribution.base_dist
        loc, scale = vars(distribution).get("loc"), vars(distribution).get("scale")
        if loc is not None and scale is not None and loc.ndim >= 2 and loc.shape[1] > 1:
            self._peak(node, distribution, seen, log_weights)

    def finish(self, log_weights: Tensor) -> None:
        pass

    def _rare_states(self, node: Node, law: Discrete) -> list[int]:
        return self.wanted_states(node)

    def _peak(self, node: Node, distribution: Any, seen: Tensor, log_weights: Tensor) -> None:
        self.threshold((node, None), seen - distribution.loc, log_weights)


class BlindSpots(Margins):
    """Judges all margins, and notes where each row is `blind`."""

    def __init__(self, shape: tuple[int, int], seen: Collection[Node]) -> None:
        super().__init__()
        self.shape, self.seen, self.blind = shape, seen, dict[int, list[Blind]]()

    def threshold(self, key: Key, margin: Tensor, log_weights: Tensor) -> None:
        if margin.ndim == 2 and margin.shape[1] > 1:
            self.margins[key] = margin
            if len(self.margins) > _MOST_HELD:
                self._judge(next(iter(self.margins)), log_weights)

    def finish(self, log_weights: Tensor) -> None:
        for key in list(self.margins):
            self._judge(key, log_weights)

    def _rare_states(self, node: Node, law: Discrete) -> list[int]:
        chances = law.probs.reshape(-1, law.probs.shape[-1]).mean(0)
        return ((chances > 0) & (chances < FEW / self.shape[1])).nonzero()[:, 0].tolist()

    def _peak(self, node: Node, distribution: Any, seen: Tensor, log_weights: Tensor) -> None:
        """Tempering alone finds a normal's peak. A long tail, or a scale that varies, can hide one."""
        width, widest = distribution.scale.expand(self.shape).aminmax(dim=1, keepdim=True)
        if isinstance(distribution, Normal) and width.equal(widest):
            return
        nearness = -(seen - distribution.loc).abs().expand(self.shape)
        rows = ((nearness > -width).sum(1) < FEW).nonzero()[:, 0]
        blind = False
        if len(rows):
            weights = log_weights.expand(self.shape)[rows].softmax(1)
            likelihood = (weights * distribution.log_prob(seen).expand(self.shape)[rows].exp()).sum(1)
            draws, distance, power = _extrapolated(nearness[rows])
            # The peak would add the density of the margin at 0 to the likelihood.
            adds = draws * power / distance / self.shape[1] / likelihood
            matter = adds > 0.25 * weights.square().sum(1).sqrt()
            self._note((node, None), 1.0, rows, matter, width[rows, 0], adds, distance)
            blind = bool(matter.any())
        if self.shape[0] == 1 and not blind:
            known = Blind((node, None), 1.0, float(width), 0.0, float(width - nearness.mean()))
            self.blind.setdefault(0, []).append(known)

    def _judge(self, key: Key, log_weights: Tensor) -> None:
        margin = self.margins.pop(key).expand(self.shape)
        weights = log_weights.expand(self.shape).softmax(1).nan_to_num(1 / self.shape[1])
        for sign in (1.0,) if isinstance(key[1], Allowed | int) else (1.0, -1.0):
            side = margin > 0 if sign > 0 else margin <= 0
            there = weights * side
            few = ~(there.sum(1).square() > FEW * there.square().sum(1))
            rare = there.sum(1) < RARE
            if key[0] in self.seen:  # its own evidence may rule a side out
                few, rare = few & (side.sum(1) < FEW), rare & (side.sum(1) < RARE * self.shape[1])
            if len(rows := (few | rare).nonzero()[:, 0]):
                draws, distance, _ = _extrapolated(sign * margin[rows])
                possible = draws > _NEGLIGIBLE * self.shape[1]
                self._note(key, sign, rows, possible, None, draws * few[rows], distance)

    def _note(self, key: Any, sign: float, rows: Tensor, chosen: Tensor, *parts: Tensor | None) -> None:
        columns = [[None] * len(rows) if part is None else part.tolist() for part in parts]
        for row, take, *own in zip(rows.tolist(), chosen.tolist(), *columns, strict=True):
            if take:
                self.blind.setdefault(row, []).append(Blind(key, sign, *own))


def _extrapolated(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How many scores would pass 0 if their tail were a power law; how far off the median is; the power."""
    count = max(min(4 * FEW, scores.shape[1] // 8), 1)
    top, middle = scores.topk(count, 1).values, scores.median(1).values
    near, far, distance = top[:, count // 8] - middle, top[:, -1] - middle, middle.abs().clamp(min=1e-300)
    power = (math.log(8) / (near / far).log()).nan_to_num(0, 1e6)
    draws = (count / 8 * (distance / near).clamp(min=1) ** -power).nan_to_num(0)
    return torch.where(scores.amin(1) < top[:, 0], draws, 0.0), distance, power

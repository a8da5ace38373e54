"""Weighted particles: what they hold, how evidence weighs them, and how they are resampled.

Tensors have the batch shape (rows, particles), with 1 along an axis on which they do not vary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from causalzoo.inference.sampling.course import is_point
from causalzoo.inference.sampling.margins import Margins
from causalzoo.inference.sampling.schedule import Step
from causalzoo.inference.sampling.streams import Streams
from causalzoo.inference.worlds import Allowed, Node, World
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import Expression
from causalzoo.scm.laws import same_number
from causalzoo.scm.model import Variable


class Averaged(NamedTuple):
    """A target's probabilities, or its mean and scale, along a last axis.

    With `numbers`, the probabilities are those of a parent, whose states the target scores so.
    """

    values: Tensor
    numbers: Tensor | None = None


@dataclass
class Weighted:
    """What a summary reads of a run. `drew` says whether chance played any part.

    `lineage` is each particle's first ancestor, once there was resampling. `replicates` counts the groups of
    particles that are independent, if not each one is.
    """

    shape: tuple[int, int]
    log_weights: Tensor
    values: dict[Node, Any]
    drew: bool = True
    lineage: Tensor | None = None
    replicates: int | None = None


def systematic(weights: Tensor, offsets: Tensor, count: int) -> Tensor:
    """`count` particles a row, one from each equal share of its weight, at uniform `offsets` into that."""
    running = weights.cumsum(1)
    points = (torch.arange(count, device=weights.device) + offsets) / count * running[:, -1:]
    return torch.searchsorted(running, points, right=True).clamp_(max=weights.shape[1] - 1)


class Population(Weighted):
    def __init__(
        self, columns: Sequence[Tensor], shape: tuple[int, int], streams: Streams, device: torch.device | None
    ) -> None:
        even = torch.zeros((1, 1), dtype=torch.float64, device=device)
        super().__init__(shape, even, {}, drew=False, replicates=streams.replicates)
        self._columns, self._streams, self._device = columns, streams, device
        self._noise: dict[Variable, Any] = {}
        self._known: dict[World, dict[Expression, Tensor]] = {}
        self._watch: Margins | None = None

    def _point(self, source: int | Allowed) -> Tensor:
        if isinstance(source, Allowed):
            return torch.tensor([[source.point]], dtype=torch.float64, device=self._device)
        return self._columns[source]

    def _tested(self, node: Node, value: Tensor, sources: Sequence[int | Allowed]) -> Tensor:
        """Give no weight to the particles whose `value` contradicts the evidence."""
        for source in sources:
            if isinstance(source, Allowed):
                holds = torch.as_tensor(source.holds(value.cpu().numpy()), device=self._device)
                if self._watch and node.variable.states is None and source.point is None:
                    self._watch.range(node, value, source, self.log_weights)
            else:
                seen = self._columns[source]
                blank = seen.isnan() if node.variable.states is None else seen < 0
                holds = blank | same_number(value.double(), seen.double())
            self._weigh(node, holds.double().log())
        return value

    def _refuse_point(self, node: Node, value: Tensor, sources: Sequence[int | Allowed]) -> None:
        """A threshold or a clamp takes some values with positive probability. Other numbers take none."""
        if value.ndim < 2 or value.shape[1] < 100:
            return
        steps = value[:, :1000].sort(1).values.diff(dim=1) != 0
        smooth = (steps[:, 1:] & steps[:, :-1]).double().mean(1) > 0.25  # the share that occur once
        points = [self._point(source) for source in sources if is_point(source)]
        if any((smooth & ~(same_number(value, seen) | seen.isnan()).any(1)).any() for seen in points):
            raise QueryError(
                f"{node.variable.name} is computed from continuous variables that are not all observed, and "
                "cannot be solved for one of them, so no draw hits an exact value of it. Give a range, leave "
                "it out, or declare it with noise of its own, as causalzoo.normal does."
            )

    def _weigh(self, node: Node, log_likelihood: Tensor) -> None:
        if log_likelihood.max() == math.inf:
            raise QueryError(
                f"The density of {node.variable.name} is infinite at the value seen. Give a range."
            )
        self.log_weights = self.log_weights + log_likelihood.nan_to_num(-math.inf, neginf=-math.inf)

    def _forget(self, step: Step) -> None:
        for key in step.forget:
            if isinstance(key, Node):
                del self.values[key]
            elif isinstance(key, Variable):
                self._noise.pop(key, None)
            else:
                self._known.get(key[0], {}).pop(key[1], None)

    def _resample(self) -> None:
        """Systematic resampling of the rows whose weight has gathered on under half the particles."""
        rows, count = self.shape
        weights = self.log_weights.expand(self.shape).softmax(1)
        uneven = weights.square().sum(1, keepdim=True) * count > 2
        if not uneven.any():
            return
        # One offset for all would give the replicates of an even draw an error in common.
        offsets = self._streams.uniform("", self.shape if self.replicates else (rows, 1))
        everyone = torch.arange(count, device=self._device)
        chosen = torch.where(uneven, systematic(weights, offsets, count), everyone)
        flat = (chosen + count * torch.arange(rows, device=self._device)[:, None]).reshape(-1)

        def moved(value: Any, own_axes: int = 0) -> Any:
            if isinstance(value, Averaged):
                return value._replace(values=moved(value.values, 1))
            if not isinstance(value, Tensor) or value.ndim - own_axes < 2 or value.shape[1] == 1:
                return value
            own = value.shape[2:]
            return (
                value.expand(self.shape + own).reshape(-1, *own).index_select(0, flat).view(self.shape + own)
            )

        self.values = {node: moved(value) for node, value in self.values.items()}
        self._noise = {variable: moved(noise) for variable, noise in self._noise.items()}
        if self._watch:
            self._watch.margins = {key: moved(margin) for key, margin in self._watch.margins.items()}
        for known in self._known.values():
            known.update({call: moved(value, len(call.shape)) for call, value in known.items()})
        self.lineage = chosen if self.lineage is None else moved(self.lineage)
        self.log_weights = torch.where(uneven, 0.0, self.log_weights)

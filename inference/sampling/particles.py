"""Abduct, act and predict, for all particles of some rows at once.

An observed variable weights each particle by its likelihood, and its noise is drawn from its exact
conditional. The other worlds' copies are then pushed through that same noise.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.inference.sampling.course import Course, is_point
from causalzoo.inference.sampling.guidance import PROBES, guided, line
from causalzoo.inference.sampling.margins import Margins
from causalzoo.inference.sampling.population import Averaged, Population
from causalzoo.inference.sampling.proposals import PRIOR, Proposal, stretched, with_floor
from causalzoo.inference.sampling.streams import Streams
from causalzoo.inference.sampling.tabled import Tabled, tabled
from causalzoo.inference.worlds import Allowed, Node
from causalzoo.scm.couplings import joint
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.laws import Deterministic, Discrete, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous, Numeric, log_mass, truncated


class _Observation(NamedTuple):
    """An observation whose noise has not had to be drawn yet."""

    law: Law
    value: Tensor


class Particles(Population):
    """One run. Afterwards `values` holds the targets."""

    def __init__(
        self,
        model: Model,
        course: Course,
        columns: Sequence[Tensor],
        shape: tuple[int, int],
        streams: Streams,
        parameters: Mapping[str, Tensor],
        device: torch.device | None = None,
        proposal: Proposal = PRIOR,
        watch: Margins | None = None,
    ) -> None:
        super().__init__(columns, shape, streams, device)
        self._model, self._course, self._parameters, self._proposal = model, course, parameters, proposal
        self._awaited: set[Node] = set()  # readings that have guided a draw, and are yet to be weighed
        self._met: set[Node] = set()  # computed numbers whose equation has been solved
        self._watch, self.log_likelihood = watch, self.log_weights
        remaining = len(course.evidence)
        for step in course.steps:
            self.values[step.node] = self._value(step.node)
            if watch and step.node in course.thresholds and course.leaves.isdisjoint(step.node.parents):
                self._watch_thresholds(step.node, watch)
            self._forget(step)
            if step.node in course.evidence:
                remaining -= 1
                self._awaited.discard(step.node)
                if remaining and streams.resamples and not self._awaited and self.log_weights.shape[1] > 1:
                    self._resample()
                self.log_likelihood = self.log_weights
        if watch:
            watch.finish(self.log_weights)

    def _watch_thresholds(self, node: Node, watch: Margins) -> None:
        known = dict(self._known.get(node.world, {}))
        for threshold in self._course.thresholds[node]:
            margin = evaluate(threshold.margin, self._reader(node), known, self._device)
            watch.threshold((node, threshold), margin, self.log_weights)

    def _value(self, node: Node) -> Any:
        variable, sources = node.variable, self._course.evidence.get(node, [])
        if node.fixed is not None:
            dtype = torch.float64 if variable.states is None else torch.long
            return self._tested(node, torch.tensor(node.fixed, dtype=dtype, device=self._device), sources)
        if node.parents and isinstance(parent := self.values.get(node.parents[0]), Averaged):
            states = torch.arange(parent.values.shape[-1], device=self._device)
            return parent._replace(
                numbers=self._law(node, {node.parents[0]: states}).value.expand(len(states))
            )
        law = self._law(node)
        if node in self._met:
            seen = self._point(sources[0])
            return self._tested(node, torch.where(seen.isnan(), law.value, seen), sources[1:])
        if isinstance(law, Deterministic):
            if node in self._course.smooth and any(map(is_point, sources)):
                self._refuse_point(node, law.value, sources)
            return self._tested(node, law.value, sources)
        if node in self._course.leaves and (averaged := self._averaged(node, _in_full(law))) is not None:
            return averaged
        if variable in self._noise:
            value = self._replayed(node, _in_full(law))
            if node in self._course.smooth and any(map(is_point, sources)):
                raise QueryError(
                    f"{variable.name} is continuous, so it can be seen exactly in one world only."
                )
            return self._tested(node, value, sources)
        if node in self._course.unknowns and (found := self._solved(node, law)) is not None:
            return found
        value = self._observed(node, law, sources[0]) if sources else self._drawn(node, law)
        return self._tested(node, value, sources[1:])

    def _law(self, node: Node, trial: Mapping[Node, Tensor] | None = None) -> Any:
        """`trial` stands in for some parents, and what follows from it is not remembered."""
        variable = node.variable
        if variable in self._course.tabled and self._parameters.keys().isdisjoint(variable.parameters):
            return tabled(self._model, variable, [self.values[p] for p in node.parents], self._device)
        known = None if trial else self._known.setdefault(node.world, {})
        return variable.law_given(self._reader(node, trial), known, self._device)

    def _reader(self, node: Node, trial: Mapping[Node, Tensor] | None = None) -> Callable[[str], Tensor]:
        parents = dict(zip(node.variable.parents, node.parents, strict=True))

        def read(name: str) -> Tensor:
            if name in parents:
                return (trial if trial and parents[name] in trial else self.values)[parents[name]]
            value = self._parameters.get(name, self._model.parameter_values[name])
            return value if self._device is None else value.to(self._device)

        return read

    def _is_shared(self, node: Node) -> bool:
        return len(self._course.copies[node.variable]) > 1

    def _stream(self, variable: Variable) -> str:
        self.drew = True
        return variable.name if self._model.mechanisms[variable.name] is variable else f"\0{variable.name}"

    def _fresh(self, variable: Variable, law: Law) -> Tensor:
        return self._streams.noise(self._stream(variable), law, self.shape)

    def _drawn(self, node: Node, law: Any) -> Tensor:
        variable = node.variable
        if isinstance(law, Discrete | Tabled):
            sought = self._watch is not None and self._watch.wanted_states(node)
            raised = None if sought else with_floor(law, self._proposal.floor)
            if raised or not self._is_shared(node):
                # Alone, a copy needs only the right distribution, which one uniform gives.
                uniform = self._streams.uniform(self._stream(variable), self.shape)
                value = (raised or law).quantile(uniform)
                if raised:
                    self.log_weights = self.log_weights + (law.log_prob(value) - raised.log_prob(value))
                self._watch_states(node, law, raised or law, uniform)
                if self._is_shared(node):
                    law = _in_full(law)
                    self._noise[variable] = _abducted(law, value, self._fresh(variable, law))
                return value
        law = _in_full(law)
        noise = self._fresh(variable, law)
        if variable.states is None and self._proposal.stretch > 1:
            noise, log_weights = stretched(noise, self._proposal.stretch)
            self.log_weights = self.log_weights + log_weights
        if self._proposal.guided and (lines := self._lines(node, law)):
            noise, log_weights = guided(noise, lines)
            self.log_weights = self.log_weights + log_weights
        self._noise[variable] = noise
        self._watch_states(node, law, law, noise)
        return law.push(noise)

    def _watch_states(self, node: Node, law: Any, drawn: Any, noise: Tensor) -> None:
        """A rare state matters to a number, on which it may have any effect. Raising it serves a table."""
        if self._watch and isinstance(law, Discrete) and self._course.has_numbers:
            self._watch.states(node, law, drawn, noise, self.log_weights)

    def _lines(self, node: Node, law: Law) -> list[tuple[Tensor, Tensor]]:
        """How the node's next readings depend on its noise, up to the first that does not do so linearly."""
        lines = []
        for child in self._course.readings.get(node, []):
            ahead = [parent for parent in child.parents if parent is not node and parent not in self.values]
            known = {one: self._point(self._course.evidence[one][0]) for one in (*ahead, child)}
            states = [known[one] for one in ahead if one.variable.states]
            if any(own.is_floating_point() or own.min() < 0 for own in states):
                break

            def miss(noise: Tensor, child: Node = child, known: Any = known) -> Tensor:
                reading = self._law(child, {**known, node: law.push(noise)}).distribution
                return ((known[child] - reading.loc) / reading.scale).nan_to_num(0)

            if (found := line(miss, self.log_weights.new_tensor(PROBES).unbind())) is None:
                break
            lines.append(found)
            self._awaited.add(child)
        return lines

    def _solved(self, node: Node, law: Law) -> Tensor | None:
        """The value that the evidence on a number computed from it leaves, unless that meets a limit."""
        child = self._course.unknowns[node]
        seen = self._point(self._course.evidence[child][0])
        probes = [law.push(score) for score in seen.new_tensor(PROBES)]
        found = line(lambda value: self._law(child, {node: value}).value, probes)
        if found is None or not (found[1].isfinite() & (found[1] != 0)).all():
            return None
        middle, slope = found
        self._met.add(child)
        self._weigh(child, torch.where(seen.isnan(), 0.0, -slope.abs().log()))
        return self._seen_at(node, law, probes[0] + (seen - middle) / slope)

    def _observed(self, node: Node, law: Any, source: int | Allowed) -> Tensor:
        if isinstance(source, Allowed) and (source.point is None or node.variable.states is not None):
            return self._within(node, _in_full(law), source)
        return self._seen_at(node, law, self._point(source))

    def _seen_at(self, node: Node, law: Any, value: Tensor) -> Tensor:
        blank = value.isnan() if node.variable.states is None else value < 0
        if self._watch and isinstance(law, Continuous):
            self._watch.reading(node, law.distribution, value, self.log_weights)
        if not blank.any():
            # Without draws a weight matters only if it is zero, which a normal's never is.
            if self.shape[1] > 1 or not isinstance(getattr(law, "distribution", None), Normal):
                self._weigh(node, law.log_prob(value))
            if self._is_shared(node):
                self._noise[node.variable] = _Observation(_in_full(law), value)
                if self.drew:
                    self._shared_noise(node.variable)
            return value
        before = self.log_weights
        value = torch.where(blank, self._drawn(node, law), value)
        if self.log_weights is not before:
            self.log_weights = torch.where(blank, self.log_weights, before)
        self._weigh(node, torch.where(blank, 0.0, law.log_prob(value)))
        if self._is_shared(node):
            law, drawn = _in_full(law), self._noise[node.variable]
            # What a proposal drew is no draw from the prior.
            plain = isinstance(law, Continuous) or self._proposal == PRIOR
            fresh = drawn if plain else self._fresh(node.variable, law)
            unseen = blank.reshape(blank.shape + (1,) * (drawn.ndim - 2))
            self._noise[node.variable] = torch.where(unseen, drawn, _abducted(law, value, fresh))
        return value

    def _within(self, node: Node, law: Law, allowed: Allowed) -> Tensor:
        variable = node.variable
        if isinstance(law, Discrete):
            kept = torch.as_tensor(allowed.holds(np.arange(law.probs.shape[-1])), device=self._device)
            mass = (law.probs * kept).sum(-1, keepdim=True)
            self._weigh(node, mass[..., 0].log())
            within = Discrete(torch.where(mass > 0, law.probs * kept, kept))
            value = within.quantile(self._streams.uniform(self._stream(variable), self.shape))
            if self._is_shared(node):
                self._noise[variable] = _abducted(law, value, self._fresh(variable, law))
            return value
        if len(allowed.ranges) > 1:
            return self._tested(node, self._drawn(node, law), [allowed])
        assert isinstance(law, Numeric)
        low, high = law.scores(*torch.tensor(allowed.ranges[0], dtype=torch.float64, device=self._device))
        self._weigh(node, log_mass(low, high))
        self._noise[variable] = truncated(self._fresh(variable, law), low, high).nan_to_num(0)
        return law.push(self._noise[variable])

    def _shared_noise(self, variable: Variable) -> Tensor:
        if isinstance(self._noise[variable], _Observation):
            law, value = self._noise[variable]
            fresh = value if isinstance(law, Continuous) else self._fresh(variable, law)
            self._noise[variable] = _abducted(law, value, fresh)
        return self._noise[variable]

    def _averaged(self, node: Node, law: Any) -> Averaged | None:
        if self._course.leaves.issuperset(self._course.copies[node.variable]):
            if isinstance(law, Discrete):
                return Averaged(law.probs)
            if isinstance(law.distribution, Normal):
                return Averaged(
                    torch.stack(torch.broadcast_tensors(law.distribution.loc, law.distribution.scale), -1)
                )
        elif (row := self._given_seen(node.variable, law)) is not None:
            return Averaged(row)
        return None

    def _given_seen(self, variable: Variable, law: Law) -> Tensor | None:
        """A discrete copy's probabilities given the observed copy, while nothing has been drawn."""
        seen = self._noise.get(variable)
        if self.drew or not (isinstance(law, Discrete) and isinstance(seen, _Observation)):
            return None
        assert isinstance(seen.law, Discrete)
        pairs = joint(law.coupling, [seen.law.probs.cpu().numpy(), law.probs.cpu().numpy()])
        chosen = seen.value[..., None] == torch.arange(pairs.shape[-1], device=self._device)
        row = (torch.as_tensor(pairs, device=self._device) * chosen[..., None]).sum(-2)
        return row / row.sum(-1, keepdim=True).clamp(min=1e-300)

    def _replayed(self, node: Node, law: Law) -> Tensor:
        """A further copy. It needs no draw if the observed copy leaves it one state."""
        row = self._given_seen(node.variable, law)
        if row is not None and (row.sum(-1) - row.amax(-1)).max() <= 1e-12:
            return row.argmax(-1)
        noise = self._shared_noise(node.variable)
        self._watch_states(node, law, law, noise)
        return law.push(noise)


def _in_full(law: Any) -> Any:
    return law.in_full() if isinstance(law, Tabled) else law


def _abducted(law: Law, value: Tensor, fresh: Tensor) -> Tensor:
    # A particle under which the value is impossible has no such noise, and no weight either.
    return law.abduct(value, fresh).nan_to_num(0, 0, 0)

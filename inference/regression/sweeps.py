"""Run some rows of the population through the mechanisms, under the fit's centre and any draws at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.hazards import Hazards, has_events, hazards_of, log_odds
from causalzoo.inference.regression.neighbours import Roots
from causalzoo.inference.regression.noise import Shaped
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.particles import Particles
from causalzoo.inference.sampling.population import Averaged
from causalzoo.inference.sampling.streams import NoStreams, Streams
from causalzoo.inference.sampling.summary import MOST_CELLS
from causalzoo.inference.sampling.tabled import Tabled
from causalzoo.inference.worlds import Node, Question
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.laws import Discrete, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import state_numbers

STRANDS = 8
_AT_ONCE = 2**20  # particles × states


class _Common(Streams):
    """One set of random numbers for all draws of the parameters."""

    resamples = False

    def uniform(self, name: str, shape: Sequence[int]) -> Tensor:
        return super().uniform(name, (1, *shape[1:]))

    def noise(self, name: str, law: Law, shape: Sequence[int]) -> Tensor:
        return super().noise(name, law, (1, *shape[1:]))


class _Anchored(Particles):
    """The first axis holds the centre and then the draws. A state is drawn under the centre, and weighed by
    its chance under each draw, so that an answer moves smoothly with the parameters.
    """

    def __init__(self, hazards: Hazards | None, reweighs: bool, *arguments: Any) -> None:
        self._hazards, self._reweighs, self._ahead = hazards, reweighs, dict[Node, Any]()
        self.ratios = torch.ones((1, 1), dtype=torch.float64)  # a factor of the weights, which needs no log
        super().__init__(*arguments)

    def _value(self, node: Node) -> Any:
        course = self._course
        if self._hazards and node in self._hazards:
            if node.variable.states is None and course.targets == [node]:  # which then has its spread too
                scores = torch.tensor(self._hazards.tables[node], dtype=torch.float64)
                return Averaged(self.values[node.parents[0]].chances(), scores)
            size = math.prod(self.shape)
            found = self._hazards.value(node, self.values, self._ahead, self._reader(node), size)
            return Averaged(found.chances()) if node.variable.states and node in course.targets else found
        states = len(node.variable.states or ())
        copies = course.copies[node.variable] if node.has_noise and states else []
        if copies and course.leaves.isdisjoint(copies) and course.evidence.keys().isdisjoint(copies):
            if states == 2:
                return self._tossed(node).long()
            if self.shape[0] == len(copies) == 1 and self._is_learned(node.variable):
                return self._in_runs(node, max(_AT_ONCE // states, 1))
        is_last = node in course.leaves and course.leaves.issuperset(course.copies[node.variable])
        if is_last and self.shape[0] > 1 and (mean := _location(node.variable)) is not None:
            return Averaged(evaluate(mean, self._reader(node)).unsqueeze(-1))  # the draws need no spread
        return super()._value(node)

    def _tossed(self, node: Node) -> Tensor:
        """Of two states, either coupling is one uniform against the chance of the first."""
        variable: Any = node.variable
        if variable not in self._noise:
            self._noise[variable] = self._streams.uniform(self._stream(variable), self.shape)
        uniform, read = self._noise[variable], self._reader(node)
        if (predictor := log_odds(variable)) is None or (variable.gate and variable.gate.after):
            law = self._law(node)
            first, second = (law.in_full() if isinstance(law, Tabled) else law).probs.unbind(-1)
            is_open = self._may_weigh(node, first) and (first[0] * second[0]).any()
            if not (is_open and _is_reached(first) and _is_reached(second)):
                return uniform >= first
            value = uniform >= first[:1]
            chances = torch.where(value, second, first)
        else:
            odds = predictor(read(variable.parameters[0]), *map(read, variable.inputs))
            if not self._may_weigh(node, odds):
                return uniform >= (-odds).sigmoid_()
            value = uniform >= (-odds[:1]).sigmoid_()
            chances = (odds * (2 * value.double() - 1)).sigmoid_()
        self.ratios = chances.mul_(chances[:1].reciprocal()).mul_(self.ratios)
        return value

    def _in_runs(self, node: Node, size: int) -> Tensor:
        """A state for so many particles at a time, since all their chances together may not fit in memory."""
        uniform = self._streams.uniform(self._stream(node.variable), self.shape)
        parents = {parent: torch.atleast_2d(self.values[parent]) for parent in node.parents}
        found = []
        for run in (slice(start, start + size) for start in range(0, self.shape[1], size)):
            some = {parent: own[:, run] if own.shape[1] > 1 else own for parent, own in parents.items()}
            found.append(self._law(node, some).quantile(uniform[:, run]))
        return torch.cat(found, 1)

    def _law(self, node: Node, trial: Mapping[Node, Tensor] | None = None) -> Any:
        variable = node.variable
        # A learned family's chances sum to 1 by their form, and a policy's were checked at the centre.
        is_checked = self.shape[0] > 1 and variable is not self._model.mechanisms[variable.name]
        if (is_checked or self._is_learned(variable)) and isinstance(variable.law, Discrete):
            return evaluate(variable.law, self._reader(node, trial))
        return super()._law(node, trial)

    def _is_learned(self, variable: Variable) -> bool:
        """Whether it is a regression, and no table of it stands in."""
        return isinstance(variable, Regressed) and (self.shape[0] > 1 or variable not in self._course.tabled)

    def _may_weigh(self, node: Node, chance: Tensor) -> bool:
        return self._reweighs and chance.ndim == 2 and len(chance) > 1 and not self._is_shared(node)

    def _resample(self) -> None:
        """Each particle must stay with its row."""

    def _drawn(self, node: Node, law: Any) -> Tensor:
        is_open = isinstance(law, Discrete) and self._may_weigh(node, law.probs[..., 0])
        if not (is_open and _is_reached(law.probs)):
            return super()._drawn(node, law)
        value = super()._drawn(node, type(law)(law.probs[:1]))
        chances = law.log_prob(value)
        self.log_weights = self.log_weights + (chances - chances[:1])
        return value

    def _averaged(self, node: Node, law: Any) -> Averaged | None:
        own: Any = getattr(law, "distribution", None)
        if getattr(own, "has_moments", False) and self._course.leaves.issuperset(
            self._course.copies[node.variable]
        ):
            spread = own.stddev if self.shape[0] == 1 else own.mean.new_zeros(())
            return Averaged(torch.stack(torch.broadcast_tensors(own.mean, spread)).movedim(0, -1))
        return super()._averaged(node, law)


def _location(variable: Variable) -> Any:
    """A learned number's mean, if its noise is added to that."""
    distribution = vars(variable.law).get("distribution")
    return (
        distribution.loc
        if isinstance(variable, Regressed) and isinstance(distribution, Normal | Shaped)
        else None
    )


def _is_reached(chances: Tensor) -> bool:
    """No weight gives a state that only the centre rules out, as a policy's threshold does."""
    return bool(chances[0].min() > 0 or not chances.amax(0)[chances[0] == 0].any())


@dataclass(frozen=True)
class Sweep:
    """`values` are (1 + draws, rows, cells): the chance of each cell of the `domains`, and then each mean.

    Under the centre, `weights` (rows, particles) sum to 1, and `influence` (rows, particles, cells) is each
    particle's part in the error of the values. `strands` (draws, rows, cells, strands) are the parts that
    `STRANDS` interleaved sets of the particles have in the error of each draw's distance from the centre.
    """

    values: np.ndarray
    weights: np.ndarray
    influence: np.ndarray
    strands: np.ndarray
    spreads: np.ndarray | None
    domains: list[np.ndarray] | None
    couplings: Mapping[str, str] = field(default_factory=dict)
    signed: bool = False

    @property
    def effective(self) -> np.ndarray:
        return np.nan_to_num(1 / np.where(self.weights.any(1), (self.weights**2).sum(1), np.inf))

    def of_last(self) -> "Sweep":
        values, influence, strands = self.values[..., -1:], self.influence[..., -1:], self.strands[:, :, -1:]
        return replace(self, values=values, influence=influence, strands=strands, domains=None)

    def estimate(
        self,
        method: str,
        status: np.ndarray,
        values: np.ndarray,
        spreads: bool = False,
        errors: np.ndarray | None = None,
    ) -> Estimate:
        cells = math.prod(map(len, self.domains)) if self.domains else 0
        values = np.where(status[:, None] == 0, values, np.nan)
        found = Estimate(method, status, self.domains, couplings=self.couplings)
        if cells:
            found.probs = values[:, :cells].clip(-1 if self.signed else 0, 1)
            # A state that was never drawn is not known to be impossible.
            found.probs_error = (
                None if errors is None else np.maximum(errors[:, :cells], (self.weights**2).sum(1)[:, None])
            )
        if values.shape[1] > cells:
            found.means, found.means_error = values[:, cells:], None if errors is None else errors[:, cells:]
            found.spreads = self.spreads if spreads else None
        return found


@one_thread()
def sweep(
    roots: Roots,
    picked: np.ndarray | None,
    chances: np.ndarray,
    seed: Sequence[int] | None,
    draws: Mapping[str, Tensor] | None = None,
) -> Sweep:
    """The particles are the `picked` rows, or else all, weighted by their `chances`. Without a `seed` it
    raises NeedsChance at the first draw.
    """
    model, question = roots.model, roots.question
    rows, count = (chances if picked is None else picked).shape
    columns = [torch.tensor(own).reshape(1, -1) for own in roots.values(picked, count)]
    columns = [own if own.is_floating_point() else own.long() for own in columns]
    centre = model.parameter_values
    parameters = {
        name: torch.cat([centre[name][None], own])[:, None]
        for name, own in (draws or {}).items()
        if name != roots.shifts
    }
    layers = 1 + (len(next(iter(draws.values()))) if draws else 0)
    prior = torch.tensor(chances if picked is None else chances.any(1, keepdims=True) * 1.0).log()
    # A particle of one series is as long as all the data, so its weight would vary far too much.
    reweighs = roots.population.cases.sum() > 1
    parts, couplings = [], dict[str, str]()
    for term in question.terms:
        course, hazards = _planned(model, term)
        streams = NoStreams(()) if seed is None else _Common(seed)
        with torch.no_grad():
            run = _Anchored(
                hazards, reweighs, model, course, columns, (layers, rows * count), streams, parameters
            )
        parts.append(_summed(run, course.targets, prior, (layers, rows, count)))
        couplings |= course.couplings
    if question.signs is None:
        return replace(parts[0], couplings=couplings)
    if len({(name, part.values.shape) for (_, name), part in zip(question.targets, parts, strict=True)}) > 1:
        if any(part.spreads is None for part in parts):
            raise NotExactError("The targets have neither one table nor a mean each.")
        parts = [own.of_last() for own in parts]
    sums: dict[str, Any] = {
        name: np.tensordot(question.signs, [getattr(own, name) for own in parts], 1)
        for name in ("values", "influence", "strands")
    }
    return replace(parts[0], **sums, spreads=None, couplings=couplings, signed=True)


def systematic(chances: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` rows for each row of `chances`, as evenly spread as can be."""
    running = chances.cumsum(1)
    points = (np.arange(count) + random.random((len(chances), count))) * (running[:, -1:] / count)
    picked = [np.searchsorted(own, at, "right") for own, at in zip(running, points, strict=True)]
    return np.minimum(picked, chances.shape[1] - 1)


def _planned(model: Model, term: Question) -> tuple[Course, Hazards | None]:
    def plan() -> tuple[Course, Hazards | None]:
        course = model.cache.remember((Course, term, True), lambda: Course(model, term, True))
        return course, hazards_of(model, course)

    return model.cache.remember((Sweep, term), plan)


def left_to_chance(roots: Roots) -> int | None:
    """How many variables are drawn beside the events, or None unless those are summed over."""
    if not has_events(roots.model):
        return None
    counts = []
    for course, hazards in (_planned(roots.model, term) for term in roots.question.terms):
        if hazards is None:
            return None
        unseen = (node for node in course.twin.nodes if node.has_noise and node not in course.evidence)
        counts.append(sum(node not in hazards for node in unseen))
    return max(counts)


def _summed(run: _Anchored, targets: Sequence[Node], prior: Tensor, shape: tuple[int, int, int]) -> Sweep:
    def spread(tensor: Tensor) -> Tensor:
        """As (layers or 1, rows, particles)."""
        return torch.atleast_2d(tensor).expand(-1, shape[1] * shape[2]).unflatten(1, shape[1:])

    def by_strand(tensor: Tensor) -> Tensor:
        return tensor.unflatten(-1, (-1, math.gcd(shape[2], STRANDS))).sum(-2).expand(shape[0], -1, -1)

    sizes = [len(node.variable.states or ()) for node in targets]
    values = [run.values[node] for node in targets]
    cells, moments = _cells(values, sizes), []
    if all(node.variable.states is None or state_numbers(node.variable) for node in targets):
        moments = [_moments(own, node.variable) for own, node in zip(values, targets, strict=True)]
    if not cells and not moments:
        raise NotExactError("The targets have neither a joint table nor a mean each.")
    weights = (spread(run.log_weights) + prior).softmax(-1).nan_to_num_(0)
    if len(run.ratios) > 1:
        weights = weights * spread(run.ratios)
        weights *= weights.sum(-1, keepdim=True).clamp_(min=1e-300).reciprocal_()
    statistics = [
        spread(own.double().nan_to_num(0, 0, 0)) for own in (*cells, *(mean for mean, _ in moments))
    ]
    sums = torch.stack([by_strand(weights * own) for own in statistics], 2)
    totals = sums.sum(-1)
    errors = sums - totals[..., None] * by_strand(weights)[:, :, None]
    gaps = torch.stack([own[0] for own in statistics], -1) - totals[0, :, None]
    variances = [
        (weights[0] * (gaps[..., place] ** 2 + spread(own.nan_to_num(0))[0])).sum(-1)
        for place, (_, own) in enumerate(moments, len(cells))
    ]
    influence, strands = (weights[0, ..., None] * gaps).numpy(), (errors[1:] - errors[0]).numpy()
    spreads = torch.stack(variances, -1).sqrt().numpy() if moments else None
    domains = [np.arange(size) for size in sizes] if cells else None
    return Sweep(totals.numpy(), weights[0].numpy(), influence, strands, spreads, domains)


def _cells(values: Sequence[Any], sizes: Sequence[int]) -> list[Tensor]:
    """Each particle's chance of each combination of the targets' states, if they make a table."""
    if all(sizes) and isinstance(values[0], Averaged):
        return list(values[0].values.unbind(-1))
    if not 0 < math.prod(sizes) <= MOST_CELLS:
        return []
    cell = sum(value * math.prod(sizes[place + 1 :]) for place, value in enumerate(values))
    return [torch.as_tensor(cell) == own for own in range(math.prod(sizes))]


def _moments(value: Tensor | Averaged, variable: Variable) -> tuple[Tensor, Tensor]:
    """A target's mean given each particle, and its variance under the centre."""
    numbers = torch.tensor(state_numbers(variable), dtype=torch.float64) if variable.states else None
    if not isinstance(value, Averaged):
        return value if numbers is None else numbers[value], torch.zeros(())
    centre = value.values[:1] if value.values.ndim == 3 else value.values
    if (numbers := numbers if value.numbers is None else value.numbers) is None:
        return value.values[..., 0], centre[..., -1] ** 2
    variance = centre @ numbers**2 - (centre @ numbers) ** 2
    return torch.tensordot(numbers, value.values.movedim(-1, 0), 1), variance

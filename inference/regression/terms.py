"""The terms of a regression: products of simple functions of the parents, kept as plain numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.errors import ModelError
from causalzoo.scm.laws import pick

_AT_ONCE = 2**20  # terms × rows
_MOST_ROWS = 2**16  # at once, so that each factor stays in the processor's cache
_MANY = 32  # indicators of one parent, from which a lookup is faster than a column for each


class Factor(NamedTuple):
    """One function of one parent, whose value is x.

    | kind | value |
    | --- | --- |
    | line, log, sqrt | ((f(x, held between `low` and `high`) − centre) / scale) ^ power |
    | is, above | whether x equals `centre`, or exceeds it |
    | spline | the natural cubic spline's basis for the knots `low`, `centre` and `high`, the two last knots |
    | chance | σ(x) |
    | scarce | 1 / (1 + (σ(scale × x) / centre)²), which nears 1 where the chance σ(scale × x) nears 0 |

    `numbers` gives what each state counts as, where a formula does arithmetic on a discrete parent.
    """

    parent: str
    kind: str = "line"
    centre: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None
    power: int = 1
    numbers: tuple[float, ...] | None = None

    @property
    def is_hinge(self) -> bool:
        return self.kind == "line" and self.centre in (self.low, self.high)

    @property
    def is_straight(self) -> bool:
        return self == Factor(self.parent, "line", self.centre, self.scale)

    def of(self, x: Any) -> Any:
        """Of an array or a tensor. An indicator is Boolean."""
        if self.kind in ("is", "above"):
            return x == self.centre if self.kind == "is" else x > self.centre
        library: Any = torch if isinstance(x, Tensor) else np
        if self.numbers is not None:
            x = library.asarray(self.numbers, dtype=library.float64, device=x.device)[x]
        if self.kind == "chance":
            return library.tanh(x / 2) / 2 + 0.5
        if self.kind == "scarce":
            root = library.exp((-self.scale * x).clip(max=100)) + 1
            square = root * root
            return square / (square + self.centre**-2)
        if self.kind == "spline":
            assert self.low is not None and self.high is not None
            knots = self.low, self.centre, self.high
            first, second, last = (((x - knot) / self.scale).clip(min=0) ** 3 for knot in knots)
            share = (self.high - self.low) / (self.high - self.centre)
            return first - share * second + (share - 1) * last
        if self.low is not None or self.high is not None:
            x = x.clip(self.low, self.high)
        if self.kind != "line":
            if (outside := x <= 0 if self.kind == "log" else x < 0).any():
                raise ModelError(
                    f"A formula takes {self.kind}({self.parent}), which has no value at "
                    f"{x[outside].min().item():g}. Keep {self.parent} above zero."
                )
            x = getattr(library, self.kind)(x)
        if self.centre or self.scale != 1:
            x = (x - self.centre) * (1 / self.scale)
        return math.prod([x] * (self.power - 1), start=x)


Term = tuple[Factor, ...]  # the intercept has no factor


def product(*factors: Factor) -> Term:
    """A term with its factors in one order, so that equal terms compare equal."""
    return tuple(sorted(factors, key=lambda factor: (*factor[:4], factor.power)))


def parents_in(term: Term) -> set[str]:
    return {factor.parent for factor in term}


def in_own_units(terms: Sequence[Term], coefficients: np.ndarray) -> Iterator[tuple[Term, np.ndarray]]:
    """Each term's coefficient without its factors' scales. The centre of a lone line moves the intercept."""
    for term, own in zip(terms, coefficients, strict=True):
        own = own / math.prod(f.scale ** {"spline": 3, "scarce": 0}.get(f.kind, f.power) for f in term)
        yield term, own
        if len(term) == 1 and term[0].kind in ("line", "log") and term[0].power == 1 and not term[0].is_hinge:
            yield (), -own * term[0].centre


class Lookup(NamedTuple):
    """Indicators of a parent's `values`, which rise, and the `places` of these terms among all."""

    parent: str
    values: list[float]
    places: list[int]

    def place_of(self, x: Any) -> Any:
        """Of the one term that is not zero, or -1, for an array or a tensor."""
        library: Any = torch if isinstance(x, Tensor) else np
        values = library.asarray([*self.values, math.inf], dtype=library.float64, device=x.device)
        at = library.searchsorted(values[:-1], x.reshape(-1)).reshape(x.shape)
        return library.where(values[at] == x, library.asarray([*self.places, -1], device=x.device)[at], -1)


def split(terms: Sequence[Term]) -> tuple[list[int], list[Lookup]]:
    """The places of the terms that are worked out one by one, and the indicators that are looked up."""
    indicators: dict[str, dict[float, int]] = {}
    for place, term in enumerate(terms):
        if len(term) == 1 and term[0].kind == "is":
            indicators.setdefault(term[0].parent, {})[term[0].centre] = place
    many = {name: sorted(own) for name, own in indicators.items() if len(own) >= _MANY}
    lookups = [Lookup(name, own, [indicators[name][value] for value in own]) for name, own in many.items()]
    taken = {place for own in lookups for place in own.places}
    return [place for place in range(len(terms)) if place not in taken], lookups


class Columns:
    """The values of terms on some rows. Each factor is worked out once."""

    def __init__(self, values: Mapping[str, np.ndarray], rows: int) -> None:
        self.values, self.rows = dict(values), rows
        self._factors: dict[Factor, np.ndarray] = {}

    def factor(self, factor: Factor) -> np.ndarray:
        if (found := self._factors.get(factor)) is None:
            found = self._factors[factor] = factor.of(self.values[factor.parent])
        return found

    def design(self, terms: Sequence[Sequence[Factor]], dtype: Any = float) -> np.ndarray:
        """(terms, rows)."""
        design = np.empty((len(terms), self.rows), dtype)
        for row, term in zip(design, terms, strict=True):
            row[:] = self.factor(term[0]) if term else 1
            for factor in term[1:]:
                row *= self.factor(factor)
        return design

    def take(self, rows: Any) -> "Columns":
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Columns({name: own[rows] for name, own in self.values.items()}, count)


Score = tuple[tuple[Term, ...], tuple[float, ...]]  # terms, and their fixed coefficients


@dataclass(frozen=True, eq=False)
class Predictor:
    """Σ coefficient × term, as a function of the coefficients and then the `inputs`, for any batch.

    Each of `scores` is a further input that terms may read: a fixed sum of terms of the others. The
    sum is held below the `ceiling`, if there is one.
    """

    inputs: tuple[str, ...]
    terms: tuple[Term, ...]
    scores: Mapping[str, Score] = field(default_factory=dict)
    ceiling: float | None = None

    def __call__(self, coefficients: Tensor, *parents: Tensor) -> Tensor:
        values = dict(zip(self.inputs, parents, strict=True))
        if not torch.is_grad_enabled() and coefficients.is_cpu and coefficients.shape[-2:-1].numel() == 1:
            with np.errstate(all="ignore"):  # numpy is quicker on the small arrays of a simulation
                arrays = {name: own.numpy() for name, own in values.items()}
                return torch.as_tensor(self.at(coefficients.detach().numpy(), arrays))
        for name, (terms, weights) in self.scores.items():
            values[name] = _total(terms, coefficients.new_tensor(weights), values)
        result = _total(self.terms, coefficients, values)
        return result if self.ceiling is None else result.clamp(max=self.ceiling)

    def at(self, coefficients: np.ndarray, values: Mapping[str, np.ndarray]) -> Any:
        """The same for arrays."""
        result = total(self.terms, coefficients, self.columns(values, 0).values)
        return result if self.ceiling is None else np.minimum(result, self.ceiling)

    def columns(self, values: Mapping[str, np.ndarray], rows: int) -> Columns:
        """`values` and the scores that follow from them."""
        return Columns({**values, **{name: total(*own, values) for name, own in self.scores.items()}}, rows)

    def plain(self) -> dict[str, Any]:
        return {**vars(self), "scores": dict(self.scores)}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Predictor":
        def terms(listed: Sequence[Any]) -> tuple[Term, ...]:
            return tuple(
                tuple(Factor._make([*f[:-1], f[-1] and tuple(f[-1])]) for f in term) for term in listed
            )

        scores = {name: (terms(own), tuple(weights)) for name, (own, weights) in plain["scores"].items()}
        return cls(tuple(plain["inputs"]), terms(plain["terms"]), scores, plain["ceiling"])

    def linear_in(self, positions: frozenset[int]) -> bool:
        """Whether it is affine in those of its arguments, the others held fixed."""
        if 0 in positions or self.ceiling is not None:
            return len(positions) == 1 and self.ceiling is None
        names = {self.inputs[position - 1] for position in positions}
        scores = {
            name for name, (terms, _) in self.scores.items() if any(names & parents_in(t) for t in terms)
        }
        reads = ([factor for factor in term if factor.parent in names | scores] for term in self.terms)
        return all(len(own) < 2 and all(f.is_straight and f.parent in names for f in own) for own in reads)


def total(terms: Sequence[Term], coefficients: Any, values: Mapping[str, np.ndarray]) -> Any:
    """Σ coefficient × term. Coefficients as (terms,) or (draws, 1, terms) meet rows, along a last axis.

    That is a matrix product. A *wide* factor, which varies along another axis, is kept out of it, and
    multiplies the sum of the terms that have it.
    """
    coefficients, (single, lookups) = np.asarray(coefficients), split(terms)
    rows = {name: own.ravel() for name, own in values.items() if own.size == math.prod(own.shape[-1:])}
    shape = np.broadcast_shapes(*{values[name].shape for name in rows})
    if math.prod(shape) > _MOST_ROWS and coefficients.ndim == 1 and len(rows) == len(values):
        whole = np.empty(math.prod(shape))
        for block in (slice(start, start + _MOST_ROWS) for start in range(0, len(whole), _MOST_ROWS)):
            whole[block] = total(
                terms, coefficients, {n: v[block] if len(v) > 1 else v for n, v in rows.items()}
            )
        return whole.reshape(shape)
    groups: dict[Term, list[int]] = {(): []}
    for place in single:
        groups.setdefault(tuple([f for f in terms[place] if f.parent not in rows]), []).append(place)
    step, wide = max(_AT_ONCE // (math.prod(shape) or 1), 1), Columns(values, 0)
    result, sliced = np.zeros(()), []
    for outer, places in groups.items():
        for some in (places[start : start + step] for start in range(0, len(places), step)):
            narrow = [[f for f in terms[place] if f.parent in rows] for place in some]
            varies = any(len(rows[f.parent]) != 1 for term in narrow for f in term)
            design = Columns(rows, math.prod(shape) if varies else 1).design(narrow)
            if outer and not design.any():  # as when a policy rules out the state that these terms are for
                continue
            part = coefficients[..., some].reshape(-1, len(some)) @ design
            part = part.reshape(
                np.broadcast_shapes(coefficients.shape[:-1], shape if varies else (1,) * len(shape))
            )
            by = reduce(np.multiply, map(wide.factor, outer)) if outer else None
            if by is not None and by.shape[1:] == (1, 1) and part.ndim < 3:
                sliced.append((by.ravel(), part))
                continue
            part = part if by is None else _into(np.multiply, part, by)
            result = _into(np.add, part, result) if result.ndim or result else part
    if sliced:  # factors of the slices alone, along a first axis, make a second matrix product
        factors, parts = zip(*sliced, strict=True)
        stacked = np.stack(np.broadcast_arrays(*map(np.atleast_2d, parts)))
        result = _into(np.add, np.tensordot(np.array(factors, float), stacked, (0, 0)), result)
    for own in lookups:
        found = pick(
            _padded(torch.tensor(coefficients)), torch.as_tensor(own.place_of(values[own.parent]) + 1)
        )
        result = result + found.numpy()
    return result


def _into(operation: np.ufunc, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The result takes the place of the `first` operand if it fits."""
    return operation(
        first, second, out=first if first.ndim and np.broadcast(first, second).shape == first.shape else None
    )


def _padded(coefficients: Tensor) -> Tensor:
    return torch.nn.functional.pad(coefficients, (1, 0))


def _total(terms: Sequence[Term], coefficients: Tensor, values: Mapping[str, Tensor]) -> Tensor:
    """The same for a gradient or a device, and for batches of any shape."""
    (single, lookups), one = split(terms), coefficients.new_ones(())
    parts = [pick(_padded(coefficients), own.place_of(values[own.parent]) + 1) for own in lookups]
    step, result = max(_AT_ONCE // max([1, *map(torch.numel, values.values())]), 1), sum(parts, 0 * one)
    for some in (single[start : start + step] for start in range(0, len(single), step)):
        factors = {f: f.of(values[f.parent]) for f in {f for place in some for f in terms[place]}}
        products = (math.prod(map(factors.__getitem__, terms[place]), start=one) for place in some)
        design = torch.stack(torch.broadcast_tensors(*products))
        result = result + torch.einsum("p...,...p->...", design, coefficients[..., some])
    return result

"""Contract a small question at once, where planning it would take longer than the arithmetic.

Nearly all of its time goes to Python, so a label is one character and an operand's labels are a string.
"""

import math
from collections.abc import Mapping, Sequence
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.engine import normalised
from causalzoo.inference.exact.factors import Coupled, Factor
from causalzoo.inference.exact.kernels import NUMPY, product
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.ordering import MOST_FOLDED
from causalzoo.inference.worlds import Question
from causalzoo.scm.model import Model

_AT_ONCE = 2**9  # cells up to which one sum over many operands is quicker than ordering or pairing them
_A_PLAN = 2**15  # cells that take about as long as planning does, for each factor
_MOST_OPERANDS = 30  # or axes: numpy's einsum takes few more
_SAFE = 1e-200  # beside a larger total, whatever underflowed is nothing
_FIRST_LABEL = ord("A")  # past einsum's punctuation
_WHOLE = slice(None)


class Sum(NamedTuple):
    """The product of `arrays`, whose axes are their `terms`, summed over all labels but the `outputs`."""

    arrays: list[np.ndarray]
    terms: list[str]
    sizes: dict[str, int]
    outputs: str


def of_tables(model: Model, question: Question, codes: Sequence[int]) -> Sum | None:
    """The commonest question needs no twin and no network: it has one world, in which states are set and
    the rest are tables. None for any other.
    """
    world = question.targets[0][0]
    known: dict[str, Any] = dict(world.settings)
    if question.allowed or {*map(type, known.values())} - {int}:
        return None
    places = question.targets + question.seen
    names = [name for own, name in places if own is world and name not in known]
    if len(set(names)) < len(places):
        return None
    labels = {name: chr(_FIRST_LABEL + place) for place, (_, name) in enumerate(question.targets)}
    known.update(zip(names[len(labels) :], codes, strict=True))
    arrays, terms, sizes, _ = whole = Sum([], [], {}, "".join(labels.values()))
    for name in names:
        variable = model.mechanisms[name]
        if (table := model.cache.get(variable)) is None:
            return None
        index, term = [], ""
        for member in (*variable.parents, name):
            index.append(code := known.get(member, _WHOLE))
            if code is _WHOLE:
                if member not in labels:
                    labels[member] = chr(_FIRST_LABEL + len(labels))
                    names.append(member)
                term += labels[member]
        if name in labels:
            sizes[labels[name]] = table.shape[-1]
        arrays.append(table if len(term) == len(index) else table[tuple(index)])
        terms.append(term)
    return whole


def from_tables(whole: Sum) -> Estimate | None:
    """None if the question is large, or its evidence too unlikely to go unscaled."""
    domains = [np.arange(whole.sizes[label]) for label in whole.outputs]
    weights = _contracted(*whole)
    if weights is None or not (total := sum(weights.ravel().tolist())) > _SAFE:
        return None
    return Estimate("exact", np.zeros(1, np.int8), domains, weights.reshape(1, -1) / total)


def one_row(network: Network, factors: Sequence[Factor | Coupled], codes: Sequence[int]) -> Estimate | None:
    """The same for any question."""
    weights = _of_network(network, factors, network.codes(codes), network.outputs)
    found = None if weights is None else normalised(network, weights.reshape(1, -1), _SAFE)
    return None if found is None or found.status[0] else found


def every_row(
    network: Network, factors: Sequence[Factor | Coupled], counts: Sequence[int]
) -> Estimate | None:
    """A row for each combination of the seen places' states, of which there are `counts`. None if large.

    A row that is too unlikely to go unscaled is marked as impossible, which it need not be.
    """
    seen, implied, sizes = network.slots[: len(counts)], network.slots[len(counts) :], network.sizes
    more = [Factor(np.ones(sizes[slot]), (slot,)) for slot in seen]  # one that is irrelevant is in no factor
    for slot, (table, sources) in zip(implied, network.implied, strict=True):
        if table.size * sizes[slot] > MOST_FOLDED:
            return None
        more.append(Factor((table[..., None] == np.arange(sizes[slot])).astype(float), (*sources, slot)))
    if (weights := _of_network(network, [*factors, *more], {}, seen + network.outputs)) is None:
        return None
    weights = weights[tuple(map(slice, counts))].reshape(math.prod(counts), -1)  # less any code for a blank
    return normalised(network, weights, _SAFE)


def sliced(
    array: np.ndarray, labels: Sequence[int], known: Mapping[int, int]
) -> tuple[np.ndarray, list[int]]:
    index = tuple([known.get(label, _WHOLE) for label in labels])
    return array[index], [label for label in labels if label not in known]


def _of_network(
    network: Network, factors: Sequence[Factor | Coupled], known: Mapping[int, int], outputs: Sequence[int]
) -> np.ndarray | None:
    arrays, terms, sizes = [], [], dict[str, int]()
    for factor in reversed(factors):
        if isinstance(factor, Coupled):
            if math.prod([network.sizes[label] for label in factor.labels]) > _A_PLAN:
                return None
            factor = factor.joined()
        array, labels = sliced(factor.array, factor.labels, known)
        arrays.append(array)
        terms.append(_term(labels))
        sizes.update(zip(terms[-1], array.shape, strict=True))
    return _contracted(arrays, terms, sizes, _term(outputs))


def _term(labels: Sequence[int]) -> str:
    return "".join([chr(_FIRST_LABEL + label) for label in labels])


def _contracted(arrays: list[np.ndarray], terms: list[str], sizes: dict[str, int], outputs: str) -> Any:
    """Variable elimination in rounds, each of which allows products twice as large as the last did.

    `sizes` lists effects before their causes, and the causes go first. None if the question is large.
    """
    if (cells := math.prod(sizes.values())) <= _AT_ONCE and len(sizes) <= _MOST_OPERANDS:
        return _summed(arrays, terms, "".join(sizes), cells, outputs)
    size, left = sizes.__getitem__, set(range(len(terms)))
    holders: dict[str, set[int]] = {label: {-1} if label in outputs else set() for label in reversed(sizes)}
    for number, term in enumerate(terms):
        for label in term:
            holders[label].add(number)
    waiting = [numbers for label, numbers in holders.items() if label not in outputs]
    limit, budget = _AT_ONCE, _A_PLAN * len(terms)
    while waiting and limit <= MOST_FOLDED:
        for numbers in filter(None, waiting):
            bucket = list(map(terms.__getitem__, numbers))
            scope = "".join(dict.fromkeys("".join(bucket)))
            if (cells := math.prod(map(size, scope))) > limit or len(scope) > _MOST_OPERANDS:
                continue
            if (budget := budget - cells) < 0:
                return None
            used, kept, result = list(numbers), "", len(terms)
            for label in scope:
                (own := holders[label]).difference_update(used)
                if own:
                    own.add(result)
                    kept += label
            left.difference_update(used)
            left.add(result)
            arrays.append(_summed(list(map(arrays.__getitem__, used)), bucket, scope, cells, kept))
            terms.append(kept)
        waiting, limit = list(filter(None, waiting)), 2 * limit
    scope = "".join(filter(holders.get, holders))
    if (cells := math.prod(map(size, scope))) > MOST_FOLDED or len(scope) > _MOST_OPERANDS:
        return None
    return _summed([arrays[one] for one in left], [terms[one] for one in left], scope, cells, outputs)


def _summed(arrays: list[np.ndarray], terms: list[str], scope: str, cells: int, kept: str) -> np.ndarray:
    """The product over `scope`, which has so many `cells`, summed over all labels but those `kept`."""
    if cells > _AT_ONCE and len(arrays) > 1:
        return _in_pairs(arrays, terms, kept)
    while len(arrays) > _MOST_OPERANDS:
        joined = "".join(dict.fromkeys("".join(terms[:_MOST_OPERANDS])))
        first = _summed(arrays[:_MOST_OPERANDS], terms[:_MOST_OPERANDS], joined, cells, joined)
        arrays, terms = [*arrays[_MOST_OPERANDS:], first], [*terms[_MOST_OPERANDS:], joined]
    letters = str.maketrans(scope, ascii_letters[: len(scope)])
    return np.einsum(f"{','.join(terms)}->{kept}".translate(letters), *arrays)


def _in_pairs(arrays: list[np.ndarray], terms: list[str], kept: str) -> np.ndarray:
    """The smallest first, by the planner's kernel, which makes a matrix product where it can."""
    operands = [(array, tuple(map(ord, term))) for array, term in zip(arrays, terms, strict=True)]
    sizes = {label: size for array, own in operands for label, size in zip(own, array.shape, strict=True)}
    (array, labels), *others = sorted(operands, key=lambda one: one[0].size)
    wanted = list(map(ord, kept))
    for place, (other, own) in enumerate(others, start=1):
        kernel, labels = product(labels, own, wanted if place == len(others) else sizes, sizes, NUMPY)
        array = kernel(array, other)
    return array.transpose([labels.index(label) for label in wanted])

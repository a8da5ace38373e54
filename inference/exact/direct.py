"""Contract a small question at once, where planning it would take longer than the arithmetic."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import normalised
from causalzoo.inference.exact.factors import Coupled, Factor
from causalzoo.inference.exact.kernels import NUMPY, product
from causalzoo.inference.exact.network import Network, without_irrelevant
from causalzoo.inference.exact.ordering import MOST_FOLDED
from causalzoo.inference.worlds import Question
from causalzoo.scm.model import Model

_AT_ONCE = 2**9  # cells up to which one sum over many operands is quicker than ordering or pairing them
_A_PLAN = 2**15  # cells that take about as long as planning does, for each factor
_MOST_OPERANDS = 30  # or axes: numpy's einsum takes few more
_SAFE = 1e-200  # beside a larger total, whatever underflowed is nothing
_WHOLE = slice(None)

Operand = tuple[np.ndarray, Any]  # with its labels


def of_tables(model: Model, question: Question) -> Network | None:
    """The commonest question needs no twin: it has one world, in which states are set and the rest are
    tables. Its labels are the variables' names. None for any other.
    """
    world, places = question.targets[0][0], question.targets + question.seen
    fixed, names = world.settings, [name for own, name in places if own is world]
    met = {*names, *fixed}
    if question.allowed or len(met) < len(places) + len(fixed) or {*map(type, fixed.values())} - {int}:
        return None
    count = len(question.targets)
    network: Any = Network(sizes={}, slots=names[count:], outputs=names[:count])  # type: ignore[arg-type]
    for name in names:
        variable = model.mechanisms[name]
        if (table := model.cache.get(variable)) is None:
            return None
        network.sizes[name] = table.shape[-1]
        network.factors.append(Factor(*sliced(table, (*variable.parents, name), fixed)))
        for parent in variable.parents:
            if parent not in met:
                met.add(parent)
                names.append(parent)
    network.domains = [np.arange(network.sizes[name]) for name in network.outputs]
    return network


def one_row(network: Network, factors: Sequence[Factor | Coupled], codes: Sequence[int]) -> Estimate | None:
    """None if the question is large, or its evidence too unlikely to go unscaled."""
    seen, operands = network.codes(codes), _operands(network, factors)
    if operands is None:
        return None
    weights = _contracted([sliced(*one, seen) for one in operands], network.sizes, network.outputs)
    found = None if weights is None else normalised(network, weights.reshape(1, -1), _SAFE)
    return None if found is None or found.status[0] else found


def every_row(model: Model, question: Question, counts: Sequence[int]) -> Estimate | None:
    """A row for each combination of the seen places' states, of which there are `counts`. None if large.

    A row that is too unlikely to go unscaled is marked as impossible, which it need not be.
    """
    if network := of_tables(model, question):
        factors = network.factors
    else:
        factors = without_irrelevant(network := build(model, question, [0] * len(counts)))
    if (operands := _operands(network, factors)) is None:
        return None
    seen, implied, sizes = network.slots[: len(counts)], network.slots[len(counts) :], network.sizes
    operands += [(np.ones(sizes[slot]), (slot,)) for slot in seen]  # one that is irrelevant is in no factor
    for slot, (table, sources) in zip(implied, network.implied, strict=True):
        if table.size * sizes[slot] > MOST_FOLDED:
            return None
        operands.append(((table[..., None] == np.arange(sizes[slot])).astype(float), (*sources, slot)))
    if (weights := _contracted(operands, sizes, seen + network.outputs)) is None:
        return None
    weights = weights[tuple(map(slice, counts))].reshape(math.prod(counts), -1)  # less any code for a blank
    return normalised(network, weights, _SAFE)


def _operands(network: Network, factors: Sequence[Factor | Coupled]) -> list[Operand] | None:
    operands: list[Operand] = []
    for factor in factors:
        if isinstance(factor, Coupled):
            if math.prod([network.sizes[label] for label in factor.labels]) > _A_PLAN:
                return None
            factor = factor.joined()
        operands.append((factor.array, factor.labels))
    return operands


def sliced(array: np.ndarray, labels: Sequence[Any], known: Mapping[Any, Any]) -> Operand:
    if known.keys().isdisjoint(labels):
        return array, labels
    index = tuple([known.get(label, _WHOLE) for label in labels])
    return array[index], [label for label in labels if label not in known]


def _contracted(operands: list[Operand], sizes: Any, outputs: list[Any]) -> np.ndarray | None:
    """Variable elimination in rounds, each of which allows products twice as large as the last did."""
    size, left = sizes.__getitem__, set(range(len(operands)))
    scope = {label: None for _, labels in operands for label in labels}
    if (cells := _cells(scope, size)) <= _AT_ONCE:
        return _summed(operands, scope, cells, size, outputs)
    holders: dict[Any, set[int]] = {label: {-1} if label in outputs else set() for label in reversed(scope)}
    for number, (_, labels) in enumerate(operands):
        for label in labels:
            holders[label].add(number)
    waiting, limit, budget = [one for one in holders if one not in outputs], _AT_ONCE, _A_PLAN * len(operands)
    spent = 0.0
    while waiting and limit <= MOST_FOLDED:
        for numbers in filter(None, map(holders.__getitem__, waiting)):
            bucket = [operands[number] for number in numbers]
            scope = {label: None for _, labels in bucket for label in labels}
            if (cells := _cells(scope, size)) > limit:
                continue
            if (spent := spent + cells) > budget:
                return None
            numbers, kept, result = numbers.copy(), [], len(operands)
            for label in scope:
                (own := holders[label]).difference_update(numbers)
                if own:
                    own.add(result)
                    kept.append(label)
            left -= numbers
            left.add(result)
            operands.append((_summed(bucket, scope, cells, size, kept), kept))
        waiting, limit = [label for label in waiting if holders[label]], 2 * limit
    scope = {label: None for label, own in holders.items() if own}
    if (cells := _cells(scope, size)) > MOST_FOLDED:
        return None
    return _summed([operands[number] for number in left], scope, cells, size, outputs)


def _cells(scope: Collection[Any], size: Callable[[Any], int]) -> float:
    return math.prod(map(size, scope)) if len(scope) <= _MOST_OPERANDS else math.inf


def _summed(
    operands: Sequence[Operand],
    scope: Iterable[Any],
    cells: float,
    size: Callable[[Any], int],
    kept: Sequence[Any],
) -> np.ndarray:
    """The product of the operands over `scope`, summed over all labels but those `kept`."""
    if cells <= _AT_ONCE or len(operands) == 1:
        while len(operands) > _MOST_OPERANDS:
            some, rest = operands[:_MOST_OPERANDS], operands[_MOST_OPERANDS:]
            joined = list({label: None for _, labels in some for label in labels})
            operands = [*rest, (_summed(some, joined, cells, size, joined), joined)]
        letter = dict(zip(scope, ascii_letters, strict=False)).__getitem__
        terms = ",".join(["".join(map(letter, labels)) for _, labels in operands])
        return np.einsum(f"{terms}->{''.join(map(letter, kept))}", *[array for array, _ in operands])
    number = dict(zip(scope, itertools.count())).__getitem__
    sizes, wanted = dict(enumerate(map(size, scope))), list(map(number, kept))
    (array, first), *others = sorted(operands, key=lambda one: one[0].size)
    labels = tuple(map(number, first))
    for place, (other, own) in enumerate(others, start=1):
        lasting = wanted if place == len(others) else sizes
        kernel, labels = product(labels, list(map(number, own)), lasting, sizes, NUMPY)
        array = kernel(array, other)
    return array.transpose([labels.index(label) for label in wanted])

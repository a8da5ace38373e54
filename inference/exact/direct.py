"""Contract a small question at once, where planning it would take longer than the arithmetic."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import normalised
from causalzoo.inference.exact.factors import Coupled, Factor
from causalzoo.inference.exact.kernels import NUMPY, product
from causalzoo.inference.exact.network import Network, without_irrelevant
from causalzoo.inference.exact.ordering import MOST_FOLDED, greedy
from causalzoo.inference.worlds import Question
from causalzoo.scm.model import Model

_AT_ONCE = 2**10  # cells up to which one sum over many operands is quicker than ordering or pairing them
_MOST_OPERANDS = 30  # numpy's einsum takes few more
_SAFE = 1e-200  # beside a larger total, whatever underflowed is nothing
_WHOLE = slice(None)

Operand = tuple[np.ndarray, Sequence[Any]]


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
        network.sizes[name], labels = table.shape[-1], (*variable.parents, name)
        network.factors.append(Factor(*sliced(table, labels, fixed)) if fixed else Factor(table, labels))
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
            if math.prod([network.sizes[label] for label in factor.labels]) > 2**14:
                return None
            factor = factor.joined()
        operands.append((factor.array, factor.labels))
    return operands


def sliced(array: np.ndarray, labels: Sequence[Any], known: Mapping[Any, Any]) -> Operand:
    if known.keys().isdisjoint(labels):
        return array, labels
    index = tuple([known.get(label, _WHOLE) for label in labels])
    return array[index], [label for label in labels if label not in known]


def _contracted(operands: Sequence[Operand], sizes: Any, outputs: list[Any]) -> np.ndarray | None:
    """Bucket elimination."""
    free = [labels for _, labels in operands]
    if len(operands) <= _MOST_OPERANDS and math.prod(map(sizes.__getitem__, set().union(*free))) <= _AT_ONCE:
        return _summed(operands, sizes, outputs)
    order = greedy(free, sizes, frozenset(outputs), by_fill=False)
    turn = dict(zip(order, itertools.count())) | dict.fromkeys(outputs, len(order))
    buckets: list[list[Operand]] = [[] for _ in range(len(order) + 1)]
    for operand in operands:
        buckets[min(map(turn.__getitem__, operand[1])) if operand[1] else -1].append(operand)
    for bucket, label in zip(buckets, order, strict=False):
        kept = list({one: None for _, labels in bucket for one in labels if one != label})
        if (result := _summed(bucket, sizes, kept)) is None:
            return None
        buckets[min(map(turn.__getitem__, kept)) if kept else -1].append((result, kept))
    return _summed(buckets[-1], sizes, outputs)


def _summed(operands: Sequence[Operand], sizes: Any, kept: Sequence[Any]) -> np.ndarray | None:
    """The product of the operands, summed over all labels but those `kept`."""
    letters: dict[Any, int] = {}
    arguments: list[Any] = []
    for array, labels in operands:
        arguments += array, [letters.setdefault(one, len(letters)) for one in labels]
    cells = math.prod(map(sizes.__getitem__, letters))
    if cells > MOST_FOLDED or len(letters) > _MOST_OPERANDS:
        return None
    result = [letters[one] for one in kept]
    if len(operands) <= (_MOST_OPERANDS if cells <= _AT_ONCE else 1):
        return np.einsum(*arguments, result)
    lengths = {letter: sizes[one] for one, letter in letters.items()}
    (array, labels), *rest = sorted(
        zip(arguments[::2], arguments[1::2], strict=True), key=lambda one: one[0].size
    )
    for place, (other, own) in enumerate(rest, start=1):
        kernel, labels = product(labels, own, result if place == len(rest) else lengths, lengths, NUMPY)
        array = kernel(array, other)
    return array.transpose([labels.index(letter) for letter in result])

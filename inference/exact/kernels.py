"""The arithmetic of one merge, on numpy (quickest for small arrays) or torch (gradients, a GPU)."""

import math
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from causalzoo.inference.exact.factors import Label
from causalzoo.scm.errors import TooLargeError

ROWS: Label = -1  # the batch axis; it comes last, so that every inner loop is long

Kernel = Callable[[Any, Any], Any]
SMALL = 512  # products for which a plain einsum beats arranging a matrix product


class Backend(NamedTuple):
    library: Any
    permute: Callable[[Any, Sequence[int]], Any]
    place: Callable[[Any], Any]
    fetch: Callable[[Any], np.ndarray]
    columns: Callable[[Any, Any], Any]


NUMPY = Backend(
    np,
    lambda array, order: array.transpose(order),
    np.asarray,
    np.asarray,
    lambda table, index: table.take(index, -1, mode="clip"),
)


def on_torch(device: torch.device | str) -> Backend:
    def place(array: Any) -> torch.Tensor:
        return (
            array.to(device)
            if isinstance(array, torch.Tensor)
            else torch.tensor(np.array(array), device=device)
        )

    return Backend(
        torch,
        lambda tensor, order: tensor.permute(tuple(order)),
        place,
        lambda tensor: tensor.detach().cpu().numpy(),
        lambda table, index: table.index_select(-1, index),
    )


def product(
    left: Sequence[Label],
    right: Sequence[Label],
    kept: Collection[Label],
    sizes: Mapping[Label, int],
    backend: Backend,
) -> tuple[Kernel, tuple[Label, ...]]:
    """The function that multiplies two arrays and sums over what is not kept, and its result's labels."""
    if ROWS in left and ROWS not in right:
        swapped, labels = product(right, left, kept, sizes, backend)
        return lambda a, b: swapped(b, a), labels
    joined = (*left, *[label for label in right if label not in left])
    if ROWS in joined or math.prod(map(sizes.__getitem__, joined)) > SMALL:
        shared = [label for label in right if label in left and label in kept]
        summed = [label for label in right if label in left and label not in kept]
        own_left, own_right = [label for label in left if label not in right], list(joined[len(left) :])
        groups = shared, own_left, summed, own_right
        batch, tall, deep, wide = (math.prod(map(sizes.__getitem__, group)) for group in groups)
        # Matrices that differ from row to row must be large to repay moving the rows to the front.
        gain = tall * deep * wide / (tall * deep + deep * wide + tall * wide)
        as_matrices = gain >= 4 if ROWS in shared else batch * tall * deep * wide > SMALL and deep > 1
        if as_matrices and all(label in kept for label in own_left + own_right):
            labels = _rows_last((*shared, *own_left, *own_right))
            return _matrix_product(left, right, groups, labels, sizes, backend), labels
        # The result follows the larger operand's layout, which keeps its axes joined in memory.
        joined = _rows_last((*own_right, *left) if tall > wide else (*own_left, *right))
    labels = tuple([label for label in joined if label in kept])
    letter = dict(zip(joined, string.ascii_letters, strict=False)).__getitem__
    a, b, result = "".join(map(letter, left)), "".join(map(letter, right)), "".join(map(letter, labels))
    return partial(backend.library.einsum, f"{a},{b}->{result}"), labels


def _rows_last(labels: Sequence[Label]) -> tuple[Label, ...]:
    return tuple(sorted(labels, key=ROWS.__eq__))


def _matrix_product(
    left: Sequence[Label],
    right: Sequence[Label],
    groups: tuple[list[Label], ...],
    labels: Sequence[Label],
    sizes: Mapping[Label, int],
    backend: Backend,
) -> Kernel:
    shared, own_left, summed, own_right = groups

    def length(labels: Sequence[Label]) -> int:
        return -1 if ROWS in labels else math.prod(sizes[label] for label in labels)

    left_order = [left.index(label) for label in (*shared, *own_left, *summed)]
    right_order = [right.index(label) for label in (*shared, *summed, *own_right)]
    left_shape = length(shared), length(own_left), length(summed)
    right_shape = length(shared), length(summed), length(own_right)
    shape = [length([label]) for label in (*shared, *own_left, *own_right)]
    order = [(*shared, *own_left, *own_right).index(label) for label in labels]
    permute = backend.permute

    def multiply(a: Any, b: Any) -> Any:
        matrices = permute(a, left_order).reshape(left_shape) @ permute(b, right_order).reshape(right_shape)
        return permute(matrices.reshape(shape), order)

    return multiply


def log_product(
    left: Sequence[Label],
    right: Sequence[Label],
    kept: Collection[Label],
    sizes: Mapping[Label, int],
    backend: Backend,
) -> tuple[Kernel, tuple[Label, ...]]:
    """`product` for arrays of logarithms: several times slower, and with no limit on their range."""
    joined = list(dict.fromkeys((*left, *right)))
    summed = [label for label in joined if label not in kept]
    labels = _rows_last([label for label in joined if label in kept])
    if math.prod(sizes[label] for label in joined if label != ROWS) > 2**26:
        raise TooLargeError("The probabilities span too wide a range for a contraction of this size.")

    def arrange(own: Sequence[Label]) -> Callable[[Any], Any]:
        order = [own.index(label) for label in (*summed, *labels) if label in own]
        index = tuple(slice(None) if label in own else None for label in (*summed, *labels))
        return lambda array: backend.permute(array, order)[index]

    first, second, library = arrange(left), arrange(right), backend.library

    def add(a: Any, b: Any) -> Any:
        terms = first(a) + second(b)
        if not summed:
            return terms
        return log_sum(terms.reshape(-1, *terms.shape[len(summed) :]), 0, library)

    return add, labels


def log_sum(terms: Any, axis: int, library: Any) -> Any:
    top = library.clip(library.amax(terms, axis, keepdims=True), -1e300, None)
    with np.errstate(divide="ignore"):
        return library.log(library.exp(terms - top).sum(axis)) + top.squeeze(axis)

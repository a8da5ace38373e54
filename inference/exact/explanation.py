"""The most probable explanation, by variable elimination with maxima in the place of sums, in logarithms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.direct import sliced
from causalzoo.inference.exact.factors import Coupled, Label, aligned
from causalzoo.inference.exact.ordering import MOST_WIDTH, greedy
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model

Table = tuple[np.ndarray, list[Label]]


def most_probable(model: Model, question: Question, codes: Sequence[int]) -> tuple[list[int], float]:
    """The targets' likeliest states together, and the log of their probability: NaN if none is possible."""
    network = build(model, question, [0] * len(codes))
    seen = network.codes(codes)
    tables: list[Table] = []
    for factor in network.factors:
        factor = factor.joined() if isinstance(factor, Coupled) else factor
        with np.errstate(divide="ignore"):
            logs = np.log(factor.array) if factor.logs is None else factor.logs
        tables.append(sliced(logs, factor.labels, seen))
    tables, _ = _eliminated(tables, network.sizes, np.logaddexp.reduce, network.outputs)
    total = sum(float(logs) for logs, _ in _eliminated(tables, network.sizes, np.logaddexp.reduce)[0])
    rest, choices = _eliminated(tables, network.sizes, np.max)
    states: dict[Label, int] = {}
    for label, (best, others) in reversed(choices):
        states[label] = int(best[tuple(states[other] for other in others)])
    return [states[label] for label in network.outputs], sum(float(logs) for logs, _ in rest) - total


def _eliminated(
    tables: list[Table], sizes: Sequence[int], reduce: Callable[..., Any], kept: Sequence[Label] = ()
) -> tuple[list[Table], list[tuple[Label, Table]]]:
    """What is left and, under a maximum, each label's best state for those that outlast it."""
    order = greedy([labels for _, labels in tables], sizes, frozenset(kept), by_fill=True)
    turn = {label: place for place, label in enumerate(order)}
    buckets: list[list[Table]] = [[] for _ in range(len(order) + 1)]

    def place(table: Table) -> None:
        buckets[min((turn[label] for label in table[1] if label in turn), default=-1)].append(table)

    for table in tables:
        place(table)
    choices = []
    for label, bucket in zip(order, buckets, strict=False):
        others = list(dict.fromkeys(own for _, labels in bucket for own in labels if own != label))
        if (cells := math.prod(sizes[own] for own in (label, *others))) > MOST_WIDTH:
            raise TooLargeError(
                f"The most probable explanation needs at least {cells:.2g} cells, and the limit is "
                f"{MOST_WIDTH:.2g}. Give more evidence, or ask observe about a few variables jointly."
            )
        joint: Any = sum(aligned(logs, labels, (label, *others)) for logs, labels in bucket)
        bucket.clear()
        place((reduce(joint, 0), others))
        if reduce is np.max:
            choices.append((label, (joint.argmax(0).astype(np.min_scalar_type(sizes[label])), others)))
    return buckets[-1], choices

"""A decision rule as a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalzoo.inference.planning.decisions.axes import Read
from causalzoo.inference.planning.decisions.ramps import Ramps
from causalzoo.scm.model import Variable
from causalzoo.scm.numeric import Count


@dataclass(frozen=True, eq=False)
class Rule:
    """`probs` has an axis for each read, and one for the `actions`: states, or numbers if it is `numeric`.

    Where known, `reach` is each row's probability, `values` the expected utility of each action in each
    row (NaN in a row that cannot arise), and `cases` how many records stand behind each row. An agent follows
    the `ramps`, where there are any.
    """

    name: str
    reads: tuple[Read, ...]
    actions: tuple[Any, ...]
    probs: np.ndarray
    numeric: bool = False
    reach: np.ndarray | None = None
    values: np.ndarray | None = None
    cases: np.ndarray | None = None
    ramps: Ramps | None = None

    def __repr__(self) -> str:
        return f"Rule({self.name!r}, reads={[read.name for read in self.reads]})"

    def __call__(self, *seen: Any) -> Any:
        """The rule of a `Policy`: an action, or `{action: probability}` where it leaves some to chance."""
        rows = self.probs[tuple(read.row(value) for read, value in zip(self.reads, seen, strict=True))]
        if rows.ndim == 1 and rows.max() == 1:
            return self.actions[rows.argmax()]
        if self.numeric:
            return np.array(self.actions)[rows.argmax(-1)]
        return dict(
            zip(self.actions, rows.tolist() if rows.ndim == 1 else np.moveaxis(rows, -1, 0), strict=True)
        )

    def on(self, reads: Sequence[Read]) -> np.ndarray:
        """`probs` for the rows of a table that reads at least as much. A band counts as its upper end."""
        index = {}
        for axis, read in enumerate(reads):
            for own in self.reads:
                if own.name == read.name:
                    values = (*(read.cuts or ()), math.inf) if read.labels is None else read.labels
                    places = np.array([own.row(value) for value in values])
                    index[read.name] = places.reshape(-1, *[1] * (len(reads) - axis - 1))
        picked = self.probs[tuple(index[read.name] for read in self.reads)]
        return np.broadcast_to(picked, (*map(len, reads), len(self.actions)))

    def departure(self, old: "Rule") -> float:
        """The chance of acting otherwise than an `old` rule, which reads no more."""
        was, now = old.on(self.reads).argmax(-1), self.probs.argmax(-1)
        differs = was != now
        if self.numeric:
            differs = ~np.isclose(np.array(old.actions)[was], np.array(self.actions)[now], rtol=1e-6, atol=0)
        return float((self.reach * differs).sum())


def filled(probs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The choices, where a row that is not `known` takes the commonest of the known rows most like it."""
    votes = probs * known[..., None]
    for axis in range(known.ndim):
        votes = np.where(votes.any(-1, keepdims=True), votes, votes.sum(axis, keepdims=True))
    return np.eye(probs.shape[-1])[votes.argmax(-1)]


def with_fewer_cuts(rule: Rule) -> Rule:
    """The same rule, with neighbouring bands joined where it treats them alike."""
    assert rule.reach is not None
    reads, probs, reach = list(rule.reads), rule.probs, rule.reach
    for axis, read in enumerate(rule.reads):
        if read.labels is None:
            differs: Any = np.moveaxis(np.diff(probs, axis=axis), axis, -1).any(tuple(range(probs.ndim - 1)))
            firsts = np.flatnonzero([True, *differs])
            reads[axis] = Read(read.name, None, tuple(np.array(read.cuts)[differs].tolist()))
            probs, reach = probs.take(firsts, axis), np.add.reduceat(reach, firsts, axis)
    return replace(rule, reads=tuple(reads), probs=probs, reach=reach)


def is_whole(variable: Variable) -> bool:
    """Whether a numeric decision can take only whole numbers."""
    return variable.whole or isinstance(variable.law, Count)


def action_labels(variable: Variable, actions: Sequence[float]) -> tuple[Any, ...]:
    """What users call an engine's actions."""
    return tuple(float(one) if variable.states is None else variable.states[int(one)] for one in actions)

"""Markov chains, from a matrix or fitted to sequences or counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalzoo.inference.planning.processes import chains
from causalzoo.progress import watched
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.results import label_index
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.processes import chain_page
from causalzoo.scm.errors import DataError, ModelError, QueryError, TooLargeError
from causalzoo.scm.labelled import is_labelled
from causalzoo.scm.states import State

MOST_STATES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class MarkovChain(Printed):
    """Make one with `markov_chain`."""

    matrix: np.ndarray  # (S, next S)
    states: arrays.Labels
    start: np.ndarray | None  # (S,), if one was given
    counts: np.ndarray | None  # (S, next S) observed moves, if the chain was fitted

    @property
    def transitions(self) -> pd.DataFrame:
        """P(next state | state), with a row for each state."""
        axes = label_index("state", self.states), label_index("next state", self.states)
        return pd.DataFrame(self.matrix, *axes, copy=True)

    def classes(self) -> dict[arrays.Labels, int]:
        """Each set of states that is never left, and its period. The other states are transient."""
        chain = sparse.csr_array(self.matrix)
        found = chains.closed_classes(chain)
        return {tuple(self.states[i] for i in members): chains.period(chain, members) for members in found}

    @watched
    def stationary(self, start: Any = None) -> pd.Series:
        """The long-run share of time in each state. With a period above 1, `after` cycles around it."""
        chain = sparse.csr_array(self.matrix)
        found = chains.closed_classes(chain)
        if start is None and self.start is None:
            if len(found) > 1:
                raise QueryError(
                    f"The chain has {len(found)} sets of states that are never left, such as those of "
                    f"{self.states[found[0][0]]!r} and {self.states[found[1][0]]!r}, so its stationary law "
                    "is not unique. Pass start= to get the long run from there."
                )
            start = np.full(len(self.states), 1 / len(self.states))
        return self._series(chains.long_run(chain, self._start(start)))

    @watched
    def after(self, steps: int, start: Any = None) -> pd.Series:
        """The law of the state after `steps` moves."""
        law, steps = self._start(start), arrays.whole("steps", steps, 0, QueryError)
        return self._series(chains.law_after(self.matrix, law, steps))

    def _start(self, start: Any) -> np.ndarray:
        if start is not None:
            return arrays.law_over("start", start, "state", self.states, QueryError)
        if self.start is None:
            raise QueryError("The chain has no start distribution. Pass start=, a state or probabilities.")
        return self.start

    def _series(self, law: np.ndarray) -> pd.Series:
        return pd.Series(law, label_index("state", self.states), name="probability", copy=True)

    def page(self) -> Page:
        return chain_page(self.transitions, None if self.counts is None else self.counts.sum())


@watched
def markov_chain(
    transitions: Any = None,
    *,
    sequence: Iterable[State] | None = None,
    sequences: Iterable[Iterable[State]] | None = None,
    counts: Any = None,
    states: Iterable[State] | None = None,
    start: Any = None,
    pseudocount: float = 0.0,
) -> MarkovChain:
    """A chain from (S, next S) `transitions`, or fitted to a `sequence`, several `sequences` or `counts`.

    The fit is by maximum likelihood, after adding `pseudocount` to every count. A missing value in a
    sequence is a gap, across which no move is counted. A DataFrame brings its own labels.
    """
    if sum(source is not None for source in (transitions, sequence, sequences, counts)) != 1:
        raise ModelError("Give exactly one of transitions, sequence=, sequences= and counts=.")
    extra = arrays.numbers("pseudocount", pseudocount)
    if extra.ndim or not 0 <= extra < np.inf or (extra and transitions is not None):
        raise ModelError(f"pseudocount is {pseudocount!r}. It must be at least 0, and applies only to a fit.")
    if transitions is not None:
        table, known = _square("transitions", transitions, states)
    elif counts is not None:
        table, known = _square("counts", counts, states)
    else:
        table, known = _count([sequence] if sequences is None else sequences, states)
    axes = [("state", known), ("next state", known)]
    observed = None
    if transitions is None:
        arrays.check_entries("counts", table, axes, error=DataError)
        observed, table = arrays.frozen(table.copy()), table + extra
        totals = table.sum(axis=1, keepdims=True)
        if not totals.all():
            raise DataError(
                f"No move from state {known[totals.argmin()]!r} was seen, so its row is unknown. "
                "If it is final, record a move from it to itself; otherwise add data or pass pseudocount=."
            )
        table /= totals
    first = None if start is None else arrays.law_over("start", start, "state", known)
    return MarkovChain(arrays.laws("transitions", table, axes), known, first, observed)


def _square(name: str, given: Any, states: Iterable[State] | None) -> tuple[np.ndarray, arrays.Labels]:
    table = arrays.numbers(name, given)
    if isinstance(given, pd.DataFrame) and list(given.columns) == list(range(len(given))):
        # Beside rows that are named, columns that are only numbered follow the rows.
        named_rows = all(isinstance(label, str) and not label.isdigit() for label in given.index)
        given = given.set_axis(given.index, axis=1) if named_rows else given
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        columns = arrays.labels(f"The header of {name}", given.columns, table.shape[1])
        numbered = len(table) == len(columns) and not is_labelled(given, columns)
        rows = columns if numbered else arrays.labels(f"The index of {name}", given.index, len(table))
        # A crosstab lacks the row of a state that is never left and the column of one never entered.
        named = list(dict.fromkeys(rows + columns) if states is None else states)
        known = arrays.labels("states", named, len(named))
        down, across = (
            [arrays.position("state", known, label) for label in side] for side in (rows, columns)
        )
        full = np.zeros((len(known), len(known)))
        np.add.at(full, np.ix_(down, across), table)
        return full, known
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.size:
        raise ModelError(
            f"{name} has shape {table.shape}, but must be square: (state, next state). "
            "To fit a chain to a list of states, pass sequence=."
        )
    known = arrays.labels("states", states, len(table))
    return arrays.by_label(name, given, table, [("state", known), ("next state", known)]), known


def _count(sequences: Any, states: Iterable[State] | None) -> tuple[np.ndarray, arrays.Labels]:
    joined: list[Any] = []
    try:
        for run in sequences.to_numpy() if isinstance(sequences, pd.DataFrame) else sequences:
            if isinstance(run, pd.DataFrame):
                raise TypeError("it is a table")
            joined += [*(run.tolist() if hasattr(run, "tolist") else arrays.plain(run)), None]
        plain = (item.item() if isinstance(item, np.ndarray) else item for item in joined)
        codes, seen = pd.factorize(np.fromiter(plain, dtype=object, count=len(joined)), sort=True)
    except (TypeError, ValueError) as cause:
        raise DataError(
            f"sequence= takes one list of states, and sequences= a list of such lists: {cause}."
        ) from cause
    named = list(seen if states is None else states)
    known = arrays.labels("states", named, len(named))
    if not known:
        raise DataError("The sequence is empty. Give at least two states in a row.")
    if len(known) > MOST_STATES:
        raise TooLargeError(
            f"{len(known):,} states pass the limit of {MOST_STATES:,}. Group the values first."
        )
    if states is not None:
        codes = np.array([*(arrays.position("state", known, label) for label in seen), -1])[codes]
    both = (codes[:-1] >= 0) & (codes[1:] >= 0)
    moves = np.bincount(codes[:-1][both] * len(known) + codes[1:][both], minlength=len(known) ** 2)
    return moves.reshape(len(known), -1).astype(float), known

"""What the network formats share: variables declared in one place and their tables in another."""

import graphlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from causalzoo.scm.errors import DataError, choices
from causalzoo.scm.tables import Table

MOST_PROBABILITIES = 50_000_000
MOST_PARENTS = 30
_KEPT_AS_WRITTEN = 5e-5  # rows that miss 1 by no more are scaled when the model is made
_MASKED = re.compile("\0([0-9]+)\0")


class Network:
    """Collects a file's declarations, then its tables, and refuses whatever does not fit together."""

    def __init__(self) -> None:
        self.states: dict[str, tuple[str, ...]] = {}
        self._tables: dict[str, Table] = {}
        self._size = 0
        self.decisions: dict[str, tuple[str, ...]] = {}  # what each one reads
        self.utilities: dict[str, Table] = {}  # with one "state", whose entries are the payoffs
        self.weights: dict[str, float] = {}  # of the utilities, in the total

    def declare(self, name: str, states: Sequence[str]) -> None:
        if not name:
            raise DataError("a variable has no name")
        if name in self.states:
            raise DataError(f"the variable {name} is declared twice")
        if not states or not all(states):
            raise DataError(f"{name} has no states, or a state with no name")
        if (twice := repeated(states)) is not None:
            raise DataError(f"{name} has the state {twice!r} twice")
        self.states[name] = tuple(states)

    def shape(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of a table that is yet to be defined."""
        for variable in (name, *parents):
            if variable not in self.states:
                hint = choices(variable, self.states).rstrip(".")
                raise DataError(f"the table of {name} names {variable!r}, which is not declared. {hint}")
        if (twice := repeated((name, *parents))) is not None:
            raise DataError(f"the table of {name} names {twice} twice")
        if name in self._tables:
            raise DataError(f"{name} has two tables")
        shape = tuple(len(self.states[variable]) for variable in (*parents, name))
        if self._size + math.prod(shape) > MOST_PROBABILITIES or len(parents) > MOST_PARENTS:
            raise DataError(
                f"with {name} it passes the limit of {MOST_PROBABILITIES:,} probabilities in all "
                f"or {MOST_PARENTS} parents for one variable"
            )
        return shape

    def define(self, name: str, parents: Sequence[str], values: np.ndarray) -> None:
        """`values` run fastest over the variable's own states, then over its last parent's, and so on."""
        shape = self.shape(name, parents)
        check_count(name, values, math.prod(shape))
        self._tables[name] = Table(name, self.states[name], tuple(parents), _unrounded(values.reshape(shape)))
        self._size += values.size

    def decide(self, name: str, parents: Sequence[str]) -> None:
        """A declared variable is a decision. Until a policy sets it, it is taken at random."""
        shape = self.shape(name, parents)
        self.define(name, parents, np.full(shape, 1 / shape[-1]))
        self.decisions[name] = tuple(parents)

    def value(self, name: str, parents: Sequence[str], words: Sequence[str]) -> None:
        """A utility node, which is declared with one state. Its payoffs run fastest over its last parent."""
        shape = self.shape(name, parents)
        payoffs = numbers(name, words)
        check_count(name, payoffs, math.prod(shape))
        if not np.isfinite(payoffs).all():
            raise DataError(f"a payoff of {name} is not finite")
        self.utilities[name] = self._tables[name] = Table(
            name, (), tuple(parents), payoffs.reshape(shape[:-1])
        )
        self.weights[name] = 1.0
        self._size += payoffs.size

    def tables(self) -> list[Table]:
        """Those of the chance nodes and the decisions."""
        if not self.states:
            raise DataError("it declares no variables")
        if lacking := [name for name in self.states if name not in self._tables]:
            raise DataError(f"{lacking[0]} has no table of probabilities")
        for table in self._tables.values():
            if read := [parent for parent in table.parents if parent in self.utilities]:
                raise DataError(f"{table.name} has the utility node {read[0]} as a parent")
        return [self._tables[name] for name in self.states if name not in self.utilities]


def _unrounded(probs: np.ndarray) -> np.ndarray:
    """Scale the rows that miss 1 by less than rounding to their few decimals explains."""
    rows = probs.reshape(-1, probs.shape[-1])
    totals = rows.sum(1)
    if not (off := np.flatnonzero(abs(totals - 1) > _KEPT_AS_WRITTEN)).size:
        return probs
    decimals = sum((abs(rows[off].round(places) - rows[off]) > 1e-12).any(1) for places in range(9))
    room = np.minimum(np.count_nonzero(rows[off], 1) * 0.5 * 10.0**-decimals, 0.05)
    rounded = off[(decimals >= 2) & (abs(totals[off] - 1) < room - 1e-12)]
    rows = rows.copy()
    rows[rounded] /= totals[rounded, None]
    return rows.reshape(probs.shape)


class Quotes:
    """Takes comments out of a text and masks its quoted strings, so that neither can pass for syntax."""

    def __init__(self, text: str, string: str, comment: str) -> None:
        if "\0" in text:
            raise DataError('it is not UTF-8 text. Name its encoding, as in encoding="utf-16"')
        self._strings: list[str] = []
        self.text = re.sub(f"(?P<string>{string})|{comment}", self._mask, text)

    def _mask(self, match: re.Match[str]) -> str:
        lines = "\n" * match[0].count("\n")
        if match["string"] is None:
            return lines or " "
        self._strings.append(match[0][1:-1])
        return f" \0{len(self._strings) - 1}\0 {lines}"

    def unmask(self, word: str) -> str:
        word = word.strip()
        return _MASKED.sub(lambda match: self._strings[int(match[1])], word) if "\0" in word else word

    def blocks(self, pattern: re.Pattern[str]) -> Iterable[re.Match[str]]:
        """Matches that cover the whole text, so that nothing is skipped for not being understood."""
        position, end = 0, len(self.text.rstrip())
        while position < end:
            if not (match := pattern.match(self.text, position)):
                rest = self.text[position:].lstrip()
                line = self.text.count("\n", 0, len(self.text) - len(rest)) + 1
                start = self.unmask(rest.partition("\n")[0])[:60]
                raise DataError(f"the part that starts at line {line} with {start!r} is malformed or cut off")
            yield match
            position = match.end()


def numbers(name: str, words: Sequence[str]) -> np.ndarray:
    """The numbers of the table of `name`."""
    try:
        return np.array(words, dtype=np.float64)
    except ValueError as error:
        raise DataError(f"the table of {name} holds something that is no number ({error})") from None


def probabilities(name: str, words: Sequence[str]) -> np.ndarray:
    values = numbers(name, words)
    if (wrong := values[~(np.isfinite(values) & (values >= 0))]).size:
        raise DataError(f"the table of {name} holds {wrong[0]}, which is no probability")
    return values


def check_count(name: str, values: np.ndarray | Sequence[str], wanted: int) -> None:
    if (found := values.size if isinstance(values, np.ndarray) else len(values)) != wanted:
        raise DataError(f"the table of {name} has {found} entries where its states call for {wanted}")


def unsupported(name: str, kind: str, remedy: str = "Remove it, or make it a chance node") -> DataError:
    return DataError(f"{name} is a {kind} node, which is not read from this format. {remedy}")


def causes_first(tables: Iterable[Table]) -> list[Table]:
    by_name = {table.name: table for table in tables}
    try:
        order = graphlib.TopologicalSorter({name: own.parents for name, own in by_name.items()})
        return [by_name[name] for name in order.static_order()]
    except graphlib.CycleError as error:
        raise DataError(f"it has the cycle {' → '.join(error.args[1])}") from None


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def check_spelling(tables: Sequence[Table], variable: str, state: str) -> None:
    """Refuse names and states that the patterns, which say what a format can spell, do not match."""
    for table in tables:
        if not re.fullmatch(variable, table.name):
            raise DataError(f"the format cannot spell the variable name {table.name!r}")
        for label in table.states:
            if not re.fullmatch(state, str(label)):
                raise DataError(f"the format cannot spell the state {label!r} of {table.name}")


def number_rows(table: Table, separator: str = " ") -> list[str]:
    """Each row of a table as text that reads back to the same floats."""
    return [separator.join(map(repr, row)) for row in table.probs.reshape(-1, len(table.states)).tolist()]

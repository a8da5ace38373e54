"""From a user's decisions, ranges and evidence to a checked problem, which the model remembers."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from causalzoo.inference.planning.decisions.axes import check_rows
from causalzoo.inference.planning.decisions.policy_search import Search
from causalzoo.inference.planning.decisions.relevance import Problem, structure_of
from causalzoo.inference.planning.decisions.rules import is_whole
from causalzoo.inference.planning.decisions.terms import split
from causalzoo.queries.decisions.utility import (
    Utility,
    behind,
    evidence_of,
    finite_number,
    limits_of,
    payoffs_of,
)
from causalzoo.queries.evidence import Evidence, Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.scm.errors import QueryError, UnknownNameError, choices
from causalzoo.scm.expressions import Constant
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import encode

Reads = Mapping[str, Iterable[str]]
Actions = dict[str, tuple[float, ...]]
Ranges = dict[str, tuple[float, float]]

_NONE = Evidence()
_MOST_LISTED = 1025  # whole numbers in a range that are all tried


class Task(NamedTuple):
    """A decision problem as the user put it."""

    model: Model
    utility: Utility
    reads: Mapping[str, tuple[str, ...]]
    ranges: Mapping[str, Any] | None = None
    actions: Mapping[str, Any] | None = None
    cuts: Mapping[str, Any] | None = None
    do: Do = None
    given: Given = None
    minimize: bool = False
    kept: frozenset[tuple[str, str]] = frozenset()

    @property
    def sign(self) -> float:
        return -1.0 if self.minimize else 1.0


class Posed:
    """What a task's calls have in common."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.structure = problem, structure_of(problem)
        for name, reads in self.structure.reads.items():
            check_rows(name, [problem.model.mechanisms[read].states or "1" for read in reads])

    @cached_property
    def search(self) -> Search:
        return Search(self.problem, self.structure)

    @property
    def nbytes(self) -> int:
        return self.search.diagram.nbytes if "search" in vars(self) else 0


def reads_of(model: Model, decisions: Any, keyword: str = "decisions") -> dict[str, tuple[str, ...]]:
    if decisions is None:
        decisions = getattr(model.story, keyword) or None
    if not isinstance(decisions, Mapping) or not decisions:
        raise QueryError(
            f"{keyword} must map each decision to the variables that it reads, as in "
            f"{{'Treatment': ['Test']}}, not {decisions!r}."
        )
    found, known = {}, model.mechanisms
    for name, reads in decisions.items():
        model.variable(name)
        if type(reads) is not list:
            several = isinstance(reads, Iterable) and not isinstance(reads, str)
            reads = [] if reads is None else [reads] if not several else reads
            reads = sorted(reads, key=str) if isinstance(reads, set | frozenset) else list(reads)
        for read in reads:
            if type(read) is not str or read not in known:
                model.variable(read)
        found[name] = tuple(dict.fromkeys(reads))
    return found


def named(keyword: str, entries: Any, valid: Iterable[str], kind: str) -> Mapping[str, Any]:
    """An optional mapping whose keys must be among the `valid` names."""
    if entries is None:
        return {}
    if not isinstance(entries, Mapping):
        raise QueryError(f"{keyword} must be a mapping from names, not {entries!r}.")
    for name in entries:
        if name not in valid:
            raise UnknownNameError(f"{keyword} names {name!r}, which is no {kind}. {choices(name, valid)}")
    return entries


def cuts_of(model: Model, reads: Mapping[str, tuple[str, ...]], cuts: Any) -> dict[str, list[float]]:
    if cuts is None:
        return {}
    numbers = {read: None for own in reads.values() for read in own if model.mechanisms[read].states is None}
    return {
        name: sorted({finite_number(f"A cut of {name}", cut) for cut in several(f"The cuts of {name}", own)})
        for name, own in named("cuts", cuts, numbers, "number that a decision reads").items()
    }


def pose(task: Task) -> tuple[Posed, Any]:
    """The problem, and the key under which the model keeps it."""
    model, world = task.model, world_of(task.model, task.do)
    payoffs = payoffs_of(model, task.utility, task.sign)
    # A small problem that is asked again spends much of its time here, so what is not given is not parsed.
    evidence = _NONE if task.given is None else evidence_of(model, [(world, task.given)])
    seen = () if task.given is None else limits_of(evidence)
    actions, ranges = ({}, {}) if task.actions is None and task.ranges is None else _options(task)
    key = Posed, payoffs, world, seen, task.kept, *task.reads.items(), *actions.items(), *ranges.items()
    found = model.cache.get(key)
    if found is not None:
        return found, None
    if model.society is not None:
        model.society.refuse_unseen(task.reads, task.do)
    for name in task.reads:
        if name in (task.do or ()):
            raise QueryError(f"{name} is both a decision and set by do=. Leave it out of one.")
        variable = model.mechanisms[name]
        if variable.states is not None:
            actions.setdefault(name, tuple(range(len(variable.states))))
        elif name not in actions and name not in ranges:
            _offer(variable, _own_range(variable), actions, ranges)
    terms = split(model, payoffs, {*world.settings, *task.reads}, behind(model, evidence) if seen else ())
    return Posed(Problem(model, terms, world, seen, task.reads, actions, ranges, task.kept)), key


def _options(task: Task) -> tuple[Actions, Ranges]:
    actions: Actions = {}
    ranges: Ranges = {}
    for name, own in named("actions", task.actions, task.reads, "decision").items():
        variable = task.model.mechanisms[name]
        actions[name] = tuple(
            sorted({encode(variable, one) for one in several(f"The actions of {name}", own)})
        )
    for name, ends in named("ranges", task.ranges, task.reads, "decision").items():
        if name in actions:
            raise QueryError(f"{name} has both a range and a list of actions. Give one.")
        _offer(task.model.mechanisms[name], ends, actions, ranges)
    return actions, ranges


def _offer(variable: Variable, ends: Any, actions: Actions, ranges: Ranges) -> None:
    """Note a decision's range or, if that holds few values, each of them."""
    low, high = _range(variable, ends)
    if low == high or (is_whole(variable) and high - low < _MOST_LISTED):
        actions[variable.name] = tuple(low + step for step in range(int(high - low) + 1))
    else:
        ranges[variable.name] = low, high


def _own_range(variable: Variable) -> tuple[float, float]:
    """The range that an agent declares, or the fixed ends of the variable's distribution."""
    if variable.agent is not None:
        return variable.agent.within
    support = getattr(getattr(variable.law, "distribution", None), "support", None)
    ends = [getattr(support, end, None) for end in ("lower_bound", "upper_bound")]
    low, high = (end.value.item() if isinstance(end, Constant) and not end.shape else end for end in ends)
    if isinstance(low, Real) and isinstance(high, Real):
        return float(low), float(high)
    name = variable.name
    raise QueryError(
        f"The decision {name} is a number, so say what it may be: ranges={{{name!r}: (low, high)}} "
        f"or actions={{{name!r}: [...]}}."
    )


def several(what: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (found := list(values)):
        raise QueryError(f"{what} must be a list of one or more values, not {values!r}.")
    return found


def _range(variable: Variable, ends: Any) -> tuple[float, float]:
    name = variable.name
    if variable.states is not None:
        raise QueryError(
            f"{name} has states, so it takes no range. Limit them with actions={{{name!r}: [...]}}."
        )
    numbers = [
        finite_number(f"An end of the range of {name}", end) for end in several(f"The range of {name}", ends)
    ]
    if len(numbers) == 2 and is_whole(variable):
        numbers = [float(math.ceil(numbers[0])), float(math.floor(numbers[1]))]
    if len(numbers) != 2 or numbers[0] > numbers[1]:
        raise QueryError(f"The range of {name} must be (low, high) and hold a value, not {ends!r}.")
    return numbers[0], numbers[1]

"""Sum over the times at which events happen, and do not draw them.

Given a case's covariates, an event's cumulative incidence is a sum of hazards, each times the chance of no
event so far. That holds while nothing is seen of the events, and nothing but the events reads them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.families import MEAN, States
from causalzoo.inference.regression.histories import Gate
from causalzoo.inference.regression.terms import Predictor
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.worlds import Node
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.model import Model, Variable

_AT_ONCE = 2**20  # slices × draws × particles


class Incidence(NamedTuple):
    """The chance of no event so far, and of each absorbing state of one variable, whose other is `rest`."""

    free: Any
    risks: Mapping[int, Any]
    rest: int

    def mean(self, numbers: list[float]) -> Tensor:
        """Of what the states count as."""
        gaps = [(numbers[state] - numbers[self.rest], own) for state, own in self.risks.items()]
        terms = [own if gap == 1 else gap * own for gap, own in gaps if gap]
        terms += [torch.tensor(numbers[self.rest], dtype=torch.float64)] * bool(
            numbers[self.rest] or not terms
        )
        return sum(terms[1:], terms[0])

    def chances(self) -> Tensor:
        every = {**self.risks, self.rest: 1 - sum(self.risks.values())}
        return torch.stack(torch.broadcast_tensors(*(every[state] for state in sorted(every)))).movedim(0, -1)


@dataclass
class Hazards:
    """The nodes of one question that are summed over.

    `events` gives each event's node before it in time, and its own previous slice. `tables` are the nodes
    that read one event alone, to remove some of its states or to score them. Events that are `alike` differ
    only in the constants that they read, and so their hazards are found together.
    """

    events: dict[Node, tuple[Node | None, Node | None]] = field(default_factory=dict)
    tables: dict[Node, list[Any]] = field(default_factory=dict)
    alike: dict[Node, list[Node]] = field(default_factory=dict)

    def __contains__(self, node: Node) -> bool:
        return node in self.events or node in self.tables

    def value(
        self, node: Node, values: Mapping[Node, Any], ahead: dict[Node, Any], read: Any, size: int
    ) -> Any:
        """`ahead` keeps the hazards that are found before their turn, and `read` gives a parameter."""
        if node in self.tables:
            table, own = self.tables[node], values[node.parents[0]]
            if node.variable.states is None:
                return own.mean(table)
            back = [risk for state, risk in own.risks.items() if table[state] != state]
            risks = {state: risk * (table[state] == state) for state, risk in own.risks.items()}
            return Incidence(sum(back, own.free), risks, own.rest)
        if node not in ahead:
            start = self.alike[node].index(node)
            ahead |= _hazards(self.alike[node][start : start + max(_AT_ONCE // size, 1)], values, read)
        (before, held), hazards = self.events[node], ahead.pop(node)
        free = 1.0 if before is None else values[before].free
        new = {state: free * own for state, own in hazards.items()}
        for own in new.values():
            free = free - own
        risks = {
            state: own if held is None else own + values[held].risks[state] for state, own in new.items()
        }
        return Incidence(free, risks, _event(node.variable).rest)  # type: ignore[union-attr]


def _event(variable: Variable) -> Gate | None:
    """The gate of an event that has one state for all who are at risk."""
    gate = variable.gate if isinstance(variable, Regressed) else None
    return gate if gate and gate.event and len(gate.final) + 1 == len(variable.states or ()) else None


def log_odds(variable: Variable) -> Predictor | None:
    """Of the second of a learned variable's two states, in a case that is at risk."""
    if isinstance(variable, Regressed) and variable.mechanism.family == States(2):
        return variable.mechanism.predictors[MEAN]
    return None


def has_events(model: Model) -> bool:
    return model.cache.remember(has_events, lambda: [any(map(_event, model.mechanisms.values()))])[0]


def hazards_of(model: Model, course: Course) -> Hazards | None:
    """None if the question has no events, or if they must be drawn."""
    if not has_events(model):
        return None
    for world in {world for world, _ in course.twin.at}:
        for name, setting in world.settings.items():
            gate = None if isinstance(setting, Variable) else _event(model.mechanisms[name])
            # Removing an event in some later slices only would bring back those who had it before.
            if gate and not setting == gate.rest == world.settings.get(gate.held or name):
                return None
    found, place = Hazards(), {node: at for at, node in enumerate(course.twin.nodes)}
    groups: dict[Any, list[Node]] = {}
    means: set[Node] = set()  # numbers that stand for their own mean, which only sums and gaps may read
    for node in (step.node for step in course.steps if step.node.fixed is None):
        variable, summed = node.variable, [own for own in node.parents if own in found]
        if means.intersection(node.parents):
            if getattr(vars(variable.law).get("value"), "function", None) not in (torch.positive, torch.sub):
                return None
            means.add(node)
        elif gate := _event(variable):
            named, causes = dict(zip(variable.parents, node.parents, strict=True)), _causes(node)
            if any(own in found for own in causes) or any(
                named[name] not in found and named[name].fixed is None for name in gate.after
            ):
                return None
            held = named.get(gate.held or "")
            found.events[node] = (
                max(summed, key=place.__getitem__, default=None),
                held if held in summed else None,
            )
            key = vars(variable)["key"], *(own if _constant(own) is None else None for own in causes)
            found.alike[node] = groups.setdefault(key, [])
            found.alike[node].append(node)
        elif summed:
            if (table := _table(node, found)) is None:
                return None
            found.tables[node] = table
            means |= {node} if variable.states is None else set()
    joint = course.targets[1:] and any(own in found and own not in means for own in course.targets)
    seen = any(own in found or own in means for own in course.evidence)
    return None if joint or seen or not found.events else found


def _table(node: Node, found: Hazards) -> list[Any] | None:
    """What a node makes of each state of one event, if it is a score or removes states from the start."""
    variable, parent = node.variable, node.parents[0]
    if node.parents[1:] or node.has_noise or variable.parameters:
        return None
    states = torch.arange(len(parent.variable.states or ()))
    table = (
        variable.law_given({variable.parents[0]: states}).push(torch.zeros(())).expand(len(states)).tolist()
    )
    if variable.states is None:
        return table
    if parent not in found.events or variable.name != parent.variable.name:
        return None
    held, rest = found.events[parent][1], vars(parent.variable)["gate"].rest
    earlier = table if held is None else found.tables.get(held, states.tolist())
    return (
        table
        if all(own == state or own == rest == earlier[state] for state, own in enumerate(table))
        else None
    )


def _causes(node: Node) -> tuple[Node, ...]:
    """The parents that an event's mechanism reads."""
    return node.parents[: len(vars(node.variable)["inputs"])]


def _constant(node: Node) -> Tensor | None:
    if node.fixed is not None:
        return torch.tensor(node.fixed, dtype=torch.float64 if node.variable.states is None else torch.long)
    return None if node.parents or node.has_noise else vars(node.variable.law)["value"].value


def _hazards(nodes: list[Node], values: Mapping[Node, Any], read: Callable[[str], Tensor]) -> dict[Node, Any]:
    """By absorbing state, for nodes that are alike."""
    variable: Any = nodes[0].variable
    inputs = {}
    for place, same in enumerate(zip(*map(_causes, nodes), strict=True)):
        if _constant(same[0]) is None:
            inputs[f"\0{place}"] = values[same[0]]
        else:
            own = torch.stack([_constant(one) for one in same])  # type: ignore[misc]
            inputs[f"\0{place}"] = own[0] if (own == own[0]).all() else own.reshape(-1, 1, 1)
    parameters = {name: read(name) for name in variable.parameters}
    if predictor := log_odds(variable):
        odds, (state,) = predictor(*parameters.values(), *inputs.values()), variable.gate.final
        found = {state: (odds if state else -odds).sigmoid()}
    else:
        every = evaluate(variable.mechanism.law(variable.key, list(inputs)).probs, inputs | parameters)
        found = {state: every[..., state] for state in variable.gate.final}
    return {
        node: {state: own[at] if own.ndim == 3 else own for state, own in found.items()}
        for at, node in enumerate(nodes)
    }

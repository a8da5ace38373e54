"""The model record: what every engine reads, whether it came from a function, a file or a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.cache import Cache
from causalzoo.scm.errors import QueryError, UnknownNameError, choices
from causalzoo.scm.expressions import Expression, evaluate
from causalzoo.scm.labelled import POSITIONS, aligned
from causalzoo.scm.labels import AS_DRAWN, OFFSET, vectors_among
from causalzoo.scm.laws import Law
from causalzoo.scm.sites import chosen, draw
from causalzoo.scm.states import State

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class Variable:
    """One mechanism. `law` holds expressions of the named `parents` and `parameters`.

    A variable without `states` is a number; `whole` says that the model uses it as an integer. `agent` is
    the declaration of an agent node, whose law the model derives from its other mechanisms. An `internal`
    one serves the engines alone, and is neither listed nor in the diagram.
    """

    name: str
    states: tuple[State, ...] | None
    law: Law
    parents: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    whole: bool = False
    agent: Any = None
    internal: bool = False

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, parents={self.parents})"

    @cached_property
    def codes(self) -> Mapping[State, int]:
        return {state: index for index, state in enumerate(self.states or ())}

    def law_given(
        self,
        read: Callable[[str], Tensor] | Mapping[str, Tensor],
        known: dict[Expression, Tensor] | None = None,
        device: torch.device | None = None,
    ) -> Law:
        """The law for a batch of the parents' and parameters' values."""
        return evaluate(self.law, read, known, device).checked(self.name, self.states)


@dataclass(frozen=True, eq=False)
class Parameter:
    """An unknown. `prior` is a distribution that holds expressions of the named other `parameters`."""

    name: str
    value: Tensor
    prior: Any
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class Story:
    """What a model says of itself: a description, a default question and named policies (`do` mappings).

    `utility`, `decisions` and `reveal` are its default decision problem. `aliases` are other names of its
    variables or vectors, such as the argument `y` that the site "obs" observes.
    """

    description: str = ""
    target: str | None = None
    do: Mapping[str, Any] = field(default_factory=dict)
    given: Mapping[str, Any] = field(default_factory=dict)
    factual: Mapping[str, Any] = field(default_factory=dict)
    policies: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    illustrative: bool = False
    utility: Any = None
    decisions: Mapping[str, Any] = field(default_factory=dict)
    reveal: Mapping[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()  # what a fit must tell its user
    aliases: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable causal model. Calling it runs it as a Pyro model.

    `mechanisms` are in causal order. `zoo_options` is set for a model that was loaded by its zoo name.
    `society` is set for one with agent nodes, and gives their mechanisms in any world. `function` is the
    program from which it was read, if any. That knows nothing of other `parameters` or added mechanisms.
    """

    name: str
    mechanisms: Mapping[str, Variable]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    story: Story = field(default_factory=Story)
    zoo_options: Mapping[str, Any] | None = None
    returns: Any = None
    function: Callable[[], Any] | None = None
    cache: Cache = field(default_factory=Cache, init=False)
    society: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        # Derived here, so that the agents of a fitted or otherwise altered copy reason about that copy.
        agent = next((own.agent for own in self.mechanisms.values() if own.agent is not None), None)
        if agent is not None:
            object.__setattr__(self, "society", agent.society(self))
            object.__setattr__(self, "mechanisms", {**self.mechanisms, **self.society.natural})

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {len(self.mechanisms)} variables)"

    def __call__(self) -> Any:
        """Draw every variable. Returns what the model's function does, or else the values by name."""
        values = {name: chosen(name, own.value) for name, own in self.parameters.items()}
        known: dict[Expression, Tensor] = {}
        for name, variable in self.mechanisms.items():
            if variable.agent is None:
                law = evaluate(variable.law, values, known)
            else:
                law = variable.agent.law(partial(self.society.running_law, name, values))
            value = draw(name, law, variable.states)
            values[name] = value.double() if variable.states is None else value
        if self.returns is None:
            return {name: values[name] for name in self.variables}
        return evaluate(self.returns, values, known)

    @property
    def variables(self) -> list[str]:
        """The variables' names, in causal order."""
        return [
            name for name, own in self.mechanisms.items() if not (own.internal or name.endswith(AS_DRAWN))
        ]

    @cached_property
    def vectors(self) -> Mapping[str, np.ndarray]:
        """The names that stand for other variables, with an array of theirs: `x` for `x[0]` and `x[1]`."""
        aliases = {name: np.array(labels, object) for name, labels in self.story.aliases.items()}
        found = aliases | vectors_among(name for name in self.mechanisms if name[-1:] == "]")
        return {name: labels for name, labels in found.items() if name not in self.mechanisms}

    @cached_property
    def as_drawn(self) -> Mapping[str, str]:
        """For each entry of a joint draw, the variable of which it is a copy unless it is set."""
        entries = (name.removesuffix(AS_DRAWN) for name in self.mechanisms if name.endswith("]" + AS_DRAWN))
        return {name: name + AS_DRAWN for name in entries if name not in self.entangled}

    @cached_property
    def entangled(self) -> frozenset[str]:
        """The entries of flows that can only be seen whole."""
        return frozenset(name.removesuffix(OFFSET) for name in self.mechanisms if name.endswith(OFFSET))

    @property
    def policies(self) -> dict[str, dict[str, Any]]:
        """The model's named policies, each usable as `do=`."""
        return {name: dict(do) for name, do in self.story.policies.items()}

    @cached_property
    def parameter_values(self) -> Mapping[str, Tensor]:
        return {name: parameter.value for name, parameter in self.parameters.items()}

    @cached_property
    def position(self) -> Mapping[str, int]:
        return {name: place for place, name in enumerate(self.mechanisms)}

    @cached_property
    def graph(self) -> "nx.DiGraph":
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        shown = {name: own for name, own in self.mechanisms.items() if not own.internal}
        graph.add_nodes_from((name, {"noise": bool(own.law.noise)}) for name, own in shown.items())
        graph.add_edges_from((p, child.name) for child in shown.values() for p in child.parents if p in shown)
        return nx.freeze(graph)

    def variable(self, name: object) -> Variable:
        # A table's columns may be numbered, and their variables are then named "0", "1" and so on.
        found = self.mechanisms.get(str(name)) if isinstance(name, str | Integral) else None
        if found is None and isinstance(name, str) and name in self.vectors:
            if self.vectors[name].ndim:
                raise QueryError(
                    f"{name} is a vector. Name one entry, such as {self.vectors[name].flat[0]!r}."
                )
            return self.mechanisms[self.vectors[name].item()]
        if found is None:
            raise self.unknown(name)
        return found

    def unknown(self, name: object) -> UnknownNameError:
        """For a name with slices, the nearest match would be one slice, and so another question."""
        stem = str(name).removesuffix("_{t}")
        slices = [
            own for own in self.variables if own.startswith(f"{stem}_") and own[len(stem) + 1 :].isdecimal()
        ]
        remedy = choices(name, self.variables)
        if len(slices) > 1:
            remedy = (
                f"Name one of its slices, {slices[0]!r} to {slices[-1]!r}. To set them all, use "
                f"every_slice('{stem}_{{t}}', ...), or '{stem}_{{t}}=...' on the command line."
            )
        return UnknownNameError(f"{self.name} has no variable {name!r}. {remedy}")

    def states(self, name: str) -> list[State] | None:
        """A variable's state labels, or None for a number."""
        states = self.variable(name).states
        return None if states is None else list(states)

    def caveats(self, answer: Any) -> list[str]:
        """What a reader of this model's `answer` must know about where its numbers come from."""
        numbers = ["The model's numbers are illustrative, not estimates from data."] * self.story.illustrative
        return numbers if self.society is None else self.society.caveats() + numbers

    def without_agents(self) -> "Model":
        """The same model with every agent choosing at random, which takes its recorded choices as given."""
        return self if self.society is None else self.society.flat

    def with_parameters(self, values: Mapping[str, Any]) -> "Model":
        """The same mechanisms with other values of some parameters."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            if name not in parameters:
                raise UnknownNameError(f"{self.name} has no parameter {name!r}. {choices(name, parameters)}")
            ordered = aligned(f"The parameter {name}", value, POSITIONS, QueryError)
            try:
                ordered = value if ordered is value else np.array(ordered, dtype=float)
                tensor = torch.as_tensor(ordered, dtype=torch.float64).clone()
            except (TypeError, ValueError, RuntimeError):
                raise QueryError(f"The parameter {name} takes numbers, not {value!r}.") from None
            shape = parameters[name].value.shape
            if tensor.shape != shape:
                raise QueryError(f"{name} has the shape {tuple(shape)}, not {tuple(tensor.shape)}.")
            parameters[name] = replace(parameters[name], value=tensor)
        return Model(
            self.name, self.mechanisms, parameters, self.story, self.zoo_options, self.returns, self.function
        )

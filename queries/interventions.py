"""From a user's `do` to the world that it makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalzoo.inference.worlds import UNTOUCHED, World, unfold
from causalzoo.queries.by_entry import do_by_entry
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.opaque import Opaque
from causalzoo.scm.policy import Policy, Under, Without, as_mechanism
from causalzoo.scm.values import encode

Do = Mapping[str, Any] | None


@dataclass(frozen=True)
class Hidden:
    """A `do` value of which no agent node is told."""

    value: Any

    def __repr__(self) -> str:
        return f"hidden({self.value!r})"


@dataclass(frozen=True)
class Encoded:
    """A `do` value that is already a world's setting."""

    setting: int | float | Variable | World


def world_of(model: Model, do: Do) -> World:
    if do is None:
        return UNTOUCHED
    if not isinstance(do, Mapping):
        named = f" For a named policy pass model.policies[{do!r}]." if isinstance(do, str) else ""
        raise QueryError(f"do must map names to values, as in {{'Treatment': 'Yes'}}, not {do!r}.{named}")
    if not do:
        return UNTOUCHED
    do = do_by_entry(model, do) if model.vectors else do
    settings = {str(name): _setting(model, model.variable(name), value) for name, value in do.items()}
    if model.society is not None:
        settings = model.society.completed(settings, [name for name in do if isinstance(do[name], Hidden)])
    world = World(settings)
    rules = [(world, name) for name, setting in world.settings.items() if isinstance(setting, Variable)]
    if rules and not isinstance(model, Opaque):
        # A policy that reads its own effects is an error even where the target does not depend on it.
        model.cache.remember((World, world), lambda: len(unfold(model, rules).nodes))
    return world


def _setting(model: Model, variable: Variable, value: Any) -> int | float | Variable | World:
    if type(value) in (str, int, float):
        return encode(variable, value)
    if isinstance(value, Hidden):
        return _setting(model, variable, value.value)
    if isinstance(value, Encoded):
        return value.setting
    if isinstance(value, Policy):
        return as_mechanism(model, variable.name, value)
    if isinstance(value, Without):
        return as_mechanism(model, variable.name, _removing(model, variable, value.states))
    if isinstance(value, Under):
        return world_of(model, value.do)
    if isinstance(value, Mapping):
        return as_mechanism(model, variable.name, Policy([], lambda: value))
    if callable(value):
        raise QueryError(f"A function cannot set {variable.name} as it is. Pass Policy(reads, function).")
    return encode(variable, value)


def _removing(model: Model, variable: Variable, removed: Sequence[Any]) -> Policy:
    """A case that would enter one of the `removed` states keeps that of its previous slice."""
    gate, states = getattr(variable, "gate", None), variable.states or ()
    if gate is None or not {encode(variable, state) for state in removed} <= set(gate.final):
        raise QueryError(
            f"without removes absorbing states from a fit of from_edges, and {variable.name} has no such "
            f"state {' or '.join(map(repr, removed))}."
        )
    gone, rest = [states[int(encode(variable, state))] for state in removed], states[gate.rest]
    held = [gate.held] * bool(gate.held and len(states) > len(gate.final) + 1)
    return Policy([variable.name, *held], lambda own, before=rest: before if own in gone else own)

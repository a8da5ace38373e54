"""Between mechanisms and tables. A variable's table is P(X | do(parents))."""

import graphlib
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.batching import Select
from causalzoo.scm.declarations import checked_states
from causalzoo.scm.errors import ModelError, TooLargeError, choices
from causalzoo.scm.expressions import Call, Expression, Input, constant
from causalzoo.scm.laws import Categorical, Deterministic, Discrete, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.tables import Table

MOST_CELLS = 2**24
_CHECKED_ON_LOADING = 2**16


def refuse_large(name: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise TooLargeError(
            f"The table of {name} would have {float(min(cells, 10**300)):.3g} cells, and the limit is "
            f"{MOST_CELLS:,}. Give it fewer parents, through a running count for example."
        )


def probabilities(law: Law, states: int) -> Tensor:
    """A row of probabilities for each case of a discrete or deterministic law."""
    if isinstance(law, Deterministic):
        return (law.value.unsqueeze(-1) == torch.arange(states, device=law.value.device)).double()
    assert isinstance(law, Discrete)
    return law.probs


def state_counts(model: Model, variable: Variable) -> list[int] | None:
    """The shape of a variable's table, or None if it or a parent is a number."""
    family = [*(model.mechanisms[parent].states for parent in variable.parents), variable.states]
    return None if None in family else [len(states or ()) for states in family]


def table_of(model: Model, variable: Variable, parameters: Mapping[str, Tensor] | None = None) -> Tensor:
    """The table of a variable that is discrete, as all its parents are. Gradients reach `parameters`."""
    shape = state_counts(model, variable)
    if shape is None:
        raise ModelError(f"{variable.name} or one of its parents is a number, so it has no table.")
    refuse_large(variable.name, math.prod(shape))
    inputs = dict(model.parameter_values if parameters is None else parameters)
    for axis, parent in enumerate(variable.parents):
        inputs[parent] = torch.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 2))
    return probabilities(variable.law_given(inputs), shape[-1]).expand(shape)


def table(model: Model, variable: Variable) -> np.ndarray:
    """`table_of` at the model's own parameters, remembered. It must not be written to."""
    return model.cache.remember(variable, lambda: table_of(model, variable).detach().contiguous().numpy())


def has_small_table(model: Model, variable: Variable) -> bool:
    shape = state_counts(model, variable) if len(variable.parents) < 32 else None
    return shape is not None and math.prod(shape) <= _CHECKED_ON_LOADING


def check_tables(model: Model) -> None:
    """Meet a bad row on loading, wherever that is cheap, and not at the first question that needs it."""
    for variable in model.mechanisms.values():
        if has_small_table(model, variable):
            table(model, variable)


def to_tables(model: Model) -> list[Table]:
    return [
        Table(name, variable.states or (), variable.parents, table(model, variable).copy())
        for name, variable in model.mechanisms.items()
    ]


def lookup(rows: Expression, parents: Sequence[str]) -> Expression:
    """rows[parents], for a constant or a parameter whose first axes are the parents' states."""
    if not parents:
        return rows
    own = rows.shape[len(parents) :]
    select = Select(len(rows.shape), (None,) * len(parents) + (slice(None),) * len(own))
    return Call(own, select, (rows, *(Input((), parent) for parent in parents)))


class Network(Model):
    """A model that is nothing but its tables, so that a saved fit can hold all of it."""


def from_tables(tables: Iterable[Table], name: str) -> Network:
    """A model whose variables are drawn from `tables` by Gumbel-max, since a table has no order of states."""
    by_name: dict[str, Table] = {}
    for one in tables:
        if one.name in by_name:
            raise ModelError(f"The name {one.name!r} is a duplicate: it has two tables. Give each its own.")
        by_name[one.name] = one
    mechanisms, checked = {}, {}
    for label in causal_order({label: one.parents for label, one in by_name.items()}):
        _, states, parents, probs = by_name[label]
        shape = (*(len(by_name[parent].states) for parent in parents), len(states))
        if np.shape(probs) != shape or len(set(parents)) < len(parents):
            raise ModelError(f"The table of {label} has the shape {np.shape(probs)}, but {shape} is needed.")
        rows = Categorical(torch.tensor(np.array(probs, dtype=float))).checked(label, states).probs
        law = Categorical(lookup(constant(rows), parents))  # type: ignore[arg-type]
        mechanisms[label] = Variable(label, checked_states(label, states), law, tuple(parents))
        checked[mechanisms[label]] = rows.contiguous().numpy()
    model = Network(name, mechanisms)
    for variable, array in checked.items():
        model.cache.put(variable, array)
    return model


def causal_order(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """The names with parents first, in the given order if that already is so."""
    if not parents:
        raise ModelError("The network has no variable.")
    position = {name: place for place, name in enumerate(parents)}
    for name, own in parents.items():
        for parent in own:
            if parent not in parents:
                raise ModelError(f"{name} has the unknown parent {parent!r}. {choices(parent, parents)}")
    if all(position[parent] < position[name] for name, own in parents.items() for parent in own):
        return list(parents)
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"The graph has a cycle: {' → '.join(error.args[1])}. Remove an edge.") from None

"""What is fitted: a declared model, or an ordinary Pyro program that is read as a model of one case."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.infer import Predictive
from pyro.poutine.util import site_is_subsample

from causalzoo.formats.columns import encode_numbers, encode_states
from causalzoo.formats.kinds import infer_states
from causalzoo.formats.tables import read_table
from causalzoo.inference.fit_record import is_fitted
from causalzoo.scm.arguments import as_array, by_name, parameters_of
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Model
from causalzoo.scm.ordinary import Reading, read_for_fit
from causalzoo.scm.reading import as_model


@dataclass(frozen=True, eq=False, repr=False)
class Program(Model):
    """`roots` and `sites` are as in `Reading`, and `columns` names the variables that have data.

    `example` holds made-up arguments, with which a saved fit can read the program again.
    """

    program: Any = None
    shared: Sequence[str] = ()
    roots: Sequence[str] = ()
    sites: Sequence[str] = ()
    columns: Sequence[str] = ()
    example: Mapping[str, Any] = field(default_factory=dict)

    def table(self, data: Any) -> Any:
        """`data`, keyed by the program's arguments or by its variables, as a table of the variables."""
        data = _in_memory(data, [*self.columns, *parameters_of(self.program)])
        if isinstance(data, pd.DataFrame) and set(self.columns) <= set(data.columns):
            return data
        arguments = {str(name).partition("[")[0] for name in data} & set(parameters_of(self.program))
        if arguments <= {root.partition("[")[0] for root in self.roots}:  # a population, with no outcome
            return _as_table(data)
        return source_of(self.program, data, self.shared)[1]


def source_of(model: Any, data: Any, shared: Collection[str] = ()) -> tuple[Model, Any]:
    """The model before any fit, and the data as a table of its variables or a path."""
    model = model.source if is_fitted(model) else model
    shared = [shared] if isinstance(shared, str) else list(shared)
    if isinstance(model, Program) and data is not None:
        model, shared = model.program, shared or list(model.shared)
    if isinstance(model, Model) or not callable(model):
        if shared and (model := as_model(model).function) is None:
            raise QueryError("shared= names sites of a Pyro program. Pass the function itself.")
        if not shared:
            return as_model(model), _as_table(data)
    wanted = parameters_of(model)
    if not shared and (data is None or (isinstance(data, str | os.PathLike) and not _takes_data(wanted))):
        return as_model(model), data
    data = {} if data is None else _in_memory(data, wanted)
    if not isinstance(data, Mapping | pd.DataFrame):
        raise DataError(f"The data must be a table or a dictionary of arrays, not a {type(data).__name__}.")
    if (reading := read_for_fit(model, data, shared)) is None:
        return as_model(model), _as_table(data)
    table, known = _table(reading, data, wanted), {*wanted, *reading.model.mechanisms, *reading.model.vectors}
    arguments = {name: own for name, own in by_name(data).items() if name in known}
    program = Program(
        **{own.name: getattr(reading.model, own.name) for own in fields(Model) if own.init},
        program=model,
        shared=shared,
        roots=reading.roots,
        sites=reading.sites,
        columns=[name for name in reading.columns if name in reading.model.mechanisms],
        example=_example(arguments, len(table), reading.model),
    )
    for name in (name for name in reading.roots if table[name].isna().any()):
        raise DataError(
            f"{name} has blanks, but the program gives it no distribution by which to fill them in. Draw it "
            "with pyro.sample and obs=, and use what that returns."
        )
    return program, table


def points_of(source: Model) -> Collection[str]:
    """The parameters that have no prior in a Pyro program: its `pyro.param`s and its modules' weights."""
    return source.parameters.keys() - set(source.sites) if isinstance(source, Program) else ()


def with_computed_sites(source: Model, data: Any, draws: Mapping[str, Any]) -> Mapping[str, Any]:
    """Under `poutine.reparam` the draws are of stand-ins, from which the program computes its own sites."""
    if not isinstance(source, Program) or not (missing := [own for own in source.sites if own not in draws]):
        return draws
    named = by_name(_in_memory(data, parameters_of(source.program)))
    arguments = {name: named[name] for name in parameters_of(source.program) if name in named}
    arguments = {
        name: own.tensor if (own := as_array(name, value)) else value for name, value in arguments.items()
    }
    with isolated(0):
        nodes = pyro.poutine.trace(source.program).get_trace(**arguments).nodes
        latent = {
            n: own["value"] for n, own in nodes.items() if own["type"] == "sample" and not own["is_observed"]
        }
        if not all(name in nodes and name not in latent for name in missing):
            return draws
        given = {
            n: torch.as_tensor(draws[n]).reshape(-1, *own.shape) for n, own in latent.items() if n in draws
        }
        if any(name not in given and not site_is_subsample(nodes[name]) for name in latent):
            return draws
        return {**draws, **Predictive(source.program, given, return_sites=missing)(**arguments)}


def _takes_data(wanted: Mapping[str, Any]) -> bool:
    plain = (own for own in wanted.values() if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL))
    return any(own.default is None or own.default is own.empty for own in plain)


def _in_memory(data: Any, expected: Collection[str]) -> Any:
    """A file's cells are text, which a program would get as the codes of labels. Numbers become numbers."""
    if not isinstance(data, str | os.PathLike):
        return data
    frame = read_table(data, expected)
    for name in frame.columns:
        with suppress(*() if str(name).partition("[")[0] in expected else (DataError,)):
            frame[name] = _typed(frame[name], str(name))
    return frame


def _typed(column: pd.Series, name: str) -> Any:
    if (states := infer_states({name: column}, (), True)[name]) is None:
        numbers = encode_numbers(column, name)
    elif any(isinstance(state, str) for state in states):
        return pd.Categorical.from_codes(encode_states(column, name, states), list(states))
    else:
        numbers = np.array([*states, np.nan], float)[encode_states(column, name, states)]
    return numbers.astype(int) if (numbers == numbers.round()).all() else numbers


def _as_table(data: Any) -> Any:
    """A dictionary of arrays, in which a matrix gives the columns `x[0]`, `x[1]` and so on."""
    if not isinstance(data, Mapping):
        return data
    columns = {}
    for name, value in data.items():
        array = value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)
        for entry in np.ndindex(array.shape[1:]):
            columns[f"{name}{list(entry) if entry else ''}".replace(", ", ",")] = array[(..., *entry)]
    if len(lengths := {np.shape(own) for own in columns.values()}) > 1 or () in lengths:
        raise DataError(
            f"The data's arrays need one entry for each case, but their lengths are {sorted(lengths)}."
        )
    return pd.DataFrame(columns)


def _table(reading: Reading, data: Any, arguments: Collection[str]) -> pd.DataFrame:
    """The other columns come along, since they may be the weights or the clusters."""
    table = _as_table(reading.columns)
    table.index = data.index if isinstance(data, pd.DataFrame) and len(data) == len(table) else table.index
    used = {*arguments, *table.columns, *reading.model.vectors}
    for name in (name for name in data if name not in table and str(name).partition("[")[0] not in used):
        if np.shape(data[name]) == (len(table),):
            table[name] = data[name]
    return table


def _example(arguments: Mapping[str, Any], rows: int, model: Model) -> dict[str, Any]:
    """Arguments of the same shapes and states, with no case's own values. Others stay as they were."""
    arrays = {name: own for name, value in arguments.items() if (own := as_array(name, value)) is not None}
    states = {len(own.states or ()) for own in model.mechanisms.values()}
    sizes = {size for own in model.parameters.values() for size in own.value.shape}
    sizes |= {size for own in arrays.values() for size in own.tensor.shape} - {rows}
    count, found = max({2, *states, *sizes}) + 1, dict[str, Any]()
    for name, value in arguments.items():
        if name not in arrays:
            found[name] = count if isinstance(value, int) and value == rows else value
        elif len((array := arrays[name]).tensor) != rows:
            found[name] = array.tensor.numpy()
        elif array.states:
            found[name] = [array.states[row % len(array.states)] for row in range(count)]
        else:
            real = array.tensor.numpy()
            whole, top = (real == real.astype(int)).all(0), real.max(0).astype(int) + 1
            turns = np.arange(count).reshape(-1, *[1] * (real.ndim - 1))
            cycle = np.where(np.isin(top, [1, 2, *states - {0}]), top, 3)
            found[name] = np.where(whole, turns % cycle, (turns + 1) / (count + 1)).astype(real.dtype)
    return found

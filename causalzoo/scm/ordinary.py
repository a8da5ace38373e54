"""Read an ordinary Pyro program, such as `model(x, t, y=None)`, into a model of one case.

Sites outside the plate over the data are parameters, and those inside are variables. An argument with an
entry for each case is the variable that observes it, or else a root. Last, each case's log density under the
model is held to the program's own, run on all the data.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from causalzoo.scm.arguments import Array, as_array, by_name, by_row, parameters_of
from causalzoo.scm.case_checks import hold_to_program
from causalzoo.scm.distributions import unmasked
from causalzoo.scm.errors import DataError, ModelError, UnfollowableError, UnknownNameError, choices
from causalzoo.scm.expressions import Graph
from causalzoo.scm.isolation import isolated
from causalzoo.scm.labels import entry_labels
from causalzoo.scm.lifting import lift
from causalzoo.scm.model import Model, Story
from causalzoo.scm.one_case import OneCase, Plan
from causalzoo.scm.reading import name_of, recorded
from causalzoo.scm.recording import Recorder
from causalzoo.scm.running import Runner
from causalzoo.scm.survey import Met, Survey, case_axes
from causalzoo.scm.tabulation import causal_order


class Reading(NamedTuple):
    """`columns` holds each seen variable's data, with NaN or None for a blank. `roots` follow the rows.

    `sites` are the parameters that the program gives a prior by `pyro.sample`. `remarks` are for its user.
    """

    model: Model
    columns: dict[str, Any]
    roots: list[str]
    remarks: list[str]
    sites: list[str]


def read_for_fit(function: Any, data: Any, shared: Collection[str] = (), seed: int = 0) -> Reading | None:
    """None for a function that is a model of one case as it stands. `seed` is for random first weights."""
    named, shared = by_name(data), [shared] if isinstance(shared, str) else list(shared)
    arguments = _arguments(function, named)
    with isolated(seed):
        plan, survey = _planned(function, named, arguments, shared)
        if plan is None:
            return None
        runner = Runner(function, partial(OneCase, plan))
        if plan.rows > 1:
            _match_columns(plan, runner, named)
        try:
            model = recorded(name_of(function), runner, Story())
        except UnfollowableError as error:
            raise UnfollowableError(f"A fit needs a diagram, and the program has none. {error}") from None
        model = _pruned(model, plan)
        if plan.rows > 1:
            hold_to_program(model, plan, function, survey)
    columns = {name: _shown(plan, name) for name in model.mechanisms if name in plan.columns}
    roots = [
        label for own in plan.labels.values() for label in own if label in columns.keys() - plan.observed
    ]
    sites = [name for name in model.parameters if name in plan.sites]
    return Reading(model, columns if plan.rows > 1 else named, roots, list(model.story.remarks), sites)


def _arguments(function: Any, named: Mapping[str, Any]) -> dict[str, Any]:
    """What the data pass to the program. An option of a one-case model, with its default, takes no column."""
    own = parameters_of(function)
    plain = {name: one for name, one in own.items() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    for name in (name for name, one in plain.items() if one.default is one.empty and name not in named):
        raise DataError(f"The program takes {name}, which the data do not hold. {choices(name, named)}")
    wanted = [name for name in plain if name in named]
    if any(plain[name].default in (None, plain[name].empty) or not np.ndim(named[name]) for name in wanted):
        return {name: named[name] for name in wanted}
    return {}


def _planned(function: Any, named: Mapping[str, Any], arguments: dict[str, Any], shared: list[str]) -> Any:
    arrays = {name: own for name, value in arguments.items() if (own := as_array(name, value)) is not None}
    options = {name: value for name, value in arguments.items() if name not in arrays}
    try:
        survey = _surveyed(function, arrays, options, {})
    except ModelError:
        if arguments or shared:
            raise
        return None, None
    for name in shared:
        if name not in survey.sites:
            raise UnknownNameError(f"shared= names {name!r}, which is no site. {choices(name, survey.sites)}")
    by_site = [name for name, met in survey.sites.items() if name in named and not met.observed]
    plated = any(np.shape(named[n])[:1] == (size,) for n in by_site for _, _, size in survey.sites[n].plates)
    if not (arrays or plated or any(met.observed for met in survey.sites.values()) and arguments):
        axes = dict.fromkeys(name for name in survey.sites if name not in shared)
        return (Plan(survey.sites, axes, options=options), survey) if shared or options else (None, None)
    if seen := {name: own for name in by_site if (own := as_array(name, named[name])) is not None}:
        survey = _surveyed(function, arrays, options, seen)
    rows, plates, found = case_axes(
        survey.sites, {len(own.tensor) for own in (arrays | seen).values()} or _lengths(survey)
    )
    found = {name: axis for name, axis in found.items() if name not in shared}
    options |= {name: own.tensor for name, own in arrays.items() if len(own.tensor) != rows}
    for name, own in options.items():
        if isinstance(own, Mapping) and any(np.shape(part)[:1] == (rows,) for part in own.values()):
            raise DataError(
                f"The argument {name} is a dictionary of columns. Give each an argument of its own, as in "
                f"lambda x, y: model({name}={{'x': x, 'y': y}})."
            )
    scales = {name: torch.as_tensor(met.scale) for name, met in survey.sites.items() if not met.computed}
    for name in (name for name, own in scales.items() if (own != next(iter(scales.values())).max()).any()):
        raise ModelError(f"{name} stands under poutine.scale. Take that away, and pass weights= to fit.")
    per_case = {name: own for name, own in arrays.items() if name not in options}
    return Plan(survey.sites, found, rows, plates, per_case, options), survey


def _lengths(survey: Survey) -> set[int]:
    return {size for met in survey.sites.values() if met.observed for size in met.value.shape}


def _surveyed(function: Any, arrays: dict[str, Array], options: Any, seen: Mapping[str, Array]) -> Survey:
    """Whole numbers become floating ones in `arrays`, unless the program needs them as indices."""

    def tried(changed: Mapping[str, Array]) -> Survey:
        own = {**arrays, **changed}
        survey = Survey(seen, {}).read(function, {**options, **{n: one.tensor for n, one in own.items()}})
        arrays.update(changed)
        return survey

    whole = [name for name, own in arrays.items() if own.tensor.dtype == torch.long and not own.states]
    floating = {name: arrays[name]._replace(tensor=arrays[name].tensor.double()) for name in whole}
    with suppress(ModelError):
        return tried(floating)
    survey = tried({})
    for name in whole:
        with suppress(ModelError):
            survey = tried({name: floating[name]})
    return survey


def _match_columns(plan: Plan, runner: Runner, named: Mapping[str, Any]) -> None:
    """Name each entry of each argument, after the site that observes it if one does."""
    for name, array in plan.arrays.items():
        shape = tuple(size for size in array.tensor.shape[1:] if size > 1)
        plan.labels[name] = list(entry_labels(f"{name} as given" if name in plan.sites else name, shape).flat)
        for label, column in zip(plan.labels[name], array.numbers.T, strict=True):
            binary = np.isin(column[~np.isnan(column)], (0, 1)).all()
            indices = not array.tensor.is_floating_point() and np.nanmin(column) >= 0
            count = 2 if binary else int(np.nanmax(column)) + 1 if indices else 0
            plan.columns[label], plan.states[label] = column, array.states or tuple(range(count)) or None
    runner({}, 0, recorder=Recorder(Graph()))
    for name, met in plan.sites.items():
        if met.observed:
            _observe(
                plan,
                name,
                met,
                as_array(name, named[name]) if name in named and name not in plan.arrays else None,
            )


def _observe(plan: Plan, name: str, met: Met, direct: Array | None) -> None:
    inner = unmasked(met.distribution)[0]
    states = (0, 1) if isinstance(inner, torch.distributions.OneHotCategorical) else lift(name, inner).states
    values, counted = by_row(met.value, plan.axes[name]), by_row(met.counted, plan.axes[name]) > 0
    for position, label in enumerate(plan.entries(name).flat):
        column, sources = values[:, position], plan.sources.get(label, [])
        blank = np.isnan([np.zeros(plan.rows), *(plan.columns[source] for source in sources)]).any(0)
        own = direct.states if direct else None
        blank = blank | np.isnan(direct.numbers[:, position]) if direct and not sources else blank
        if len(sources) == 1 and np.allclose(plan.columns[sources[0]][~blank], column[~blank], 1e-6, 0):
            column, own = plan.columns[sources[0]], plan.states[sources[0]]
            plan.labels = {
                n: [label if one in sources else one for one in old] for n, old in plan.labels.items()
            }
        plan.observed.add(label)
        plan.columns[label] = np.where(blank | ~counted[:, position], np.nan, column)
        plan.states[label] = own if states and own and len(own) == len(states) else states
        if (
            states
            and not np.isin(plan.columns[label][~np.isnan(plan.columns[label])], range(len(states))).all()
        ):
            raise DataError(f"{label} has the states 0 to {len(states) - 1}, but its data hold other values.")


def _pruned(model: Model, plan: Plan) -> Model:
    """In causal order, without the arguments that nothing reads, and with the other arguments' names."""
    read = {parent for own in model.mechanisms.values() for parent in own.parents}
    roots = {label for own in plan.labels.values() for label in own} - plan.observed
    for label, sources in plan.sources.items():
        if sources and label not in sources and read.issuperset(sources):
            raise ModelError(
                f"{label} observes something computed from {', '.join(sources)}, which the program also "
                "reads directly. Read the value that pyro.sample returns, so that setting it has an effect."
            )
    beside = {label for own in plan.labels.values() if read & set(own) for label in own}  # of one matrix
    unread = roots - read - beside.difference(*plan.sources.values())
    kept = {name: own for name, own in model.mechanisms.items() if name not in unread}
    if looped := [name for name, own in kept.items() if name in own.parents]:
        raise ModelError(
            f"The distribution of {looped[0]} reads what it observes. Give its causes arguments of their own."
        )
    aliases = {}
    for name, labels in plan.labels.items():
        shape = [size for size in plan.arrays[name].tensor.shape[1:] if size > 1]
        if (
            name not in kept
            and name not in plan.sites
            and plan.observed & set(labels)
            and kept.keys() >= set(labels)
        ):
            aliases[name] = np.array(labels, object).reshape(shape).tolist()
    order = causal_order({name: own.parents for name, own in kept.items()})
    story = replace(model.story, aliases=aliases)
    return replace(model, mechanisms={name: kept[name] for name in order}, story=story)


def _shown(plan: Plan, name: str) -> Any:
    column, states = plan.columns[name], plan.states[name]
    if not states or states == tuple(range(len(states))):
        return column
    return np.array([*states, None], object)[np.nan_to_num(column, nan=-1).astype(int)]

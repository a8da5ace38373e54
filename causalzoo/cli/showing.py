"""`show`."""

import importlib
import inspect
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from causalzoo.cli.inputs import model_of
from causalzoo.cli.results import paragraphs
from causalzoo.cli.terminal import Output, width
from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.text.display import label_text, wrapped
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.opaque import Opaque
from causalzoo.scm.policy import Policy

_MOST_STATES = 24


def show(arguments: Namespace) -> Output:
    model = model_of(arguments)
    return Output(lambda: _text(model), lambda: _data(model))


def _shown(model: Model) -> list[Variable]:
    """The variables without the internal ones, such as a population."""
    if isinstance(model, Opaque):
        return [
            Variable(name, model.mechanisms[name].states, model.mechanisms[name].law)
            for name in model.variables
        ]
    names = set(model.variables)
    every = (model.mechanisms[name] for name in model.variables)
    return [own if all(map(names.__contains__, own.parents)) else replace(own, parents=()) for own in every]


def _data(model: Model) -> dict[str, Any]:
    story = model.story
    question = {part: _settings(getattr(story, part)) for part in ("do", "given", "factual")}
    return {
        "name": model.name,
        "description": story.description,
        "options": _options(model),
        "variables": {
            one.name: {
                "states": one.states,
                "parents": None if isinstance(model, Opaque) else one.parents,
                "coupling": one.law.coupling,
            }
            for one in _shown(model)
        },
        "parameters": {name: tuple(one.value.shape) for name, one in model.parameters.items()},
        "question": story.target and {"target": story.target, **question},
        "problem": story.utility
        and {part: getattr(story, part) for part in ("utility", "decisions", "reveal")},
        "policies": {name: _settings(do) for name, do in model.policies.items()},
    }


def _text(model: Model) -> str:
    data = _data(model)
    story = [" ".join(paragraph.split()) for paragraph in model.story.description.split("\n\n")]
    parts = [paragraphs([paragraph]) for paragraph in story if paragraph]
    parts += [paragraphs(str(model).split("\n"))] if is_fitted(model) else []
    variables = [_variable(variable) for variable in _shown(model)]
    parts.append(
        _section(f"The {len(variables):,} variables of {model.name}, with states ← parents", variables)
    )
    if isinstance(model, Opaque):
        parts.append(
            paragraphs([f"It has no diagram, so no parents are shown, and Pyro answers it. {model.reason}"])
        )
    if data["options"]:
        parts.append(_section("Options (--option)", [_assignments(data["options"])]))
    if question := data["question"]:
        flags = [
            f"{part}: {_assignments(question[part])}" for part in ("do", "given", "factual") if question[part]
        ]
        parts.append(_section("Default question", [f"target: {question['target']}", *flags]))
    if data["problem"]:
        reads = {name: ",".join(own) for name, own in model.story.decisions.items()}
        problem = [f"utility: {model.story.utility}", f"decisions: {_assignments(reads, 3)}"]
        parts.append(_section("Default decision problem", problem))
    if policies := [f"{name}: {_assignments(do, 3) or 'no change'}" for name, do in data["policies"].items()]:
        parts.append(_section("Policies (--policy)", policies))
    if data["parameters"]:
        parts.append(_section("Parameters", [listed(data["parameters"], 40)]))
    return "\n\n".join(parts)


def _section(heading: str, entries: list[str]) -> str:
    return "\n".join(
        [heading, *(line for entry in entries for line in wrapped(entry, width(), "  ", "    "))]
    )


def _variable(variable: Variable) -> str:
    states = listed(map(label_text, variable.states), _MOST_STATES) if variable.states else "a number"
    parents = f" ← {listed(variable.parents, _MOST_STATES)}" if variable.parents else ""
    return f"{variable.name} [{states}]{parents}"


def _settings(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: f"rule({', '.join(value.reads)})" if isinstance(value, Policy) else value
        for name, value in values.items()
    }


def _assignments(values: Mapping[str, Any], most: int = 12) -> str:
    return listed((f"{name}={value}" for name, value in values.items()), most)


def _options(model: Model) -> dict[str, Any]:
    """A zoo model's options, as they stand."""
    if model.zoo_options is None:
        return {}
    function = getattr(importlib.import_module(f"causalzoo.models.{model.name}"), model.name)
    bound = inspect.signature(function).bind(**model.zoo_options)
    bound.apply_defaults()
    return dict(bound.arguments)

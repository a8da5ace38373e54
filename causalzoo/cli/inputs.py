"""From arguments to a model, a target, interventions and the engine's settings."""

import ast
import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from causalzoo.cli.assignments import evidence, interventions
from causalzoo.inference.fit_record import is_fitted
from causalzoo.loading import function_in, load
from causalzoo.queries.asking import target_names
from causalzoo.scm.errors import CausalZooError, QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model


def model_of(arguments: Namespace) -> Model:
    options = {name: literal(text) for name, text in pairs(arguments.option, "--option").items()}
    if arguments.function is not None:
        if not arguments.model.lower().endswith(".nc"):
            raise QueryError(
                f"--function goes with a saved fit, and {arguments.model} is none. Leave it out."
            )
        options["model"] = arguments.function
    model = load(arguments.model, **options)
    if arguments.interval is not None and not is_fitted(model):
        raise QueryError(
            f"--interval needs a fitted model, and {model.name} is none. Run `causalzoo fit` first."
        )
    return model


def pairs(texts: Iterable[str], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not (name and sign):
            raise QueryError(f"{flag} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name.strip(), value) != value:
            raise QueryError(f"{flag} gives {name} two different values. Keep one.")
    return found


def literal(text: str) -> Any:
    """A Python literal if the text can be one, and otherwise the text."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


def targets_of(model: Model, arguments: Namespace) -> list[str]:
    for name in arguments.target:
        if "=" in name and name not in model.mechanisms:
            raise QueryError(f"{name!r} stands where a target should. Put --given or --do before each X=a.")
    return target_names(model, arguments.target or None)


def picked(source: object, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def options_of(arguments: Namespace, names: str = "method samples seed device") -> dict[str, Any]:
    """The flags that were given, as keywords: by default, those that every query takes."""
    return {name: value for name, value in picked(arguments, names).items() if value not in (None, [])}


def given_of(model: Model, arguments: Namespace) -> dict[str, Any]:
    return evidence(model, arguments.given + arguments.factual)


def do_of(model: Model, arguments: Namespace) -> dict[str, Any] | None:
    return _settings(model, arguments.do, arguments.policy, "--do")


def versus_of(model: Model, arguments: Namespace) -> dict[str, Any] | None:
    return _settings(model, arguments.versus, arguments.versus_policy, "--versus")


def policies_of(model: Model, arguments: Namespace) -> tuple[Any, Any]:
    """`do` and `versus`. A scale without the second compares with the natural course, as `contrast` does."""
    versus = versus_of(model, arguments)
    return do_of(model, arguments), {} if versus is None and arguments.scale else versus


def arms_of(model: Model, arguments: Namespace, treatment: str) -> dict[str, Any]:
    return {
        side: interventions(model, [f"{treatment}={value}"], f"--{side}")[treatment]
        for side, value in options_of(arguments, "treated untreated").items()
    }


def _settings(model: Model, texts: list[str], policies: list[str], flag: str) -> dict[str, Any] | None:
    """The constants and the policies together, or None if there are neither."""
    do = interventions(model, texts, flag)
    for source in policies:
        policy = _policy(model, source)
        if twice := [name for name in policy if name in do]:
            raise QueryError(f"{twice[0]} is set twice, once by the policy {source}. Keep one of the two.")
        do |= policy
    return do if texts or policies else None


def event_of(model: Model, outcome: str, text: str | None) -> Any:
    if text is None:
        return None
    compares = model.states(outcome) is None and text.startswith(("<", ">"))
    return evidence(model, [f"{outcome}{'' if compares else '='}{text}"])[outcome]


def layout_of(arguments: Namespace) -> dict[str, Any]:
    """How long data are laid out. A variable may be named once for each of its absorbing states."""
    ends: dict[str, list[str]] = {}
    for text in arguments.absorbing:
        ((name, state),) = pairs([text], "--absorbing").items()
        ends.setdefault(name, []).append(state)
    return options_of(arguments, "id time") | ({"absorbing": ends} if ends else {})


def default_do(model: Model) -> dict[str, Any]:
    if not model.story.do:
        raise QueryError(
            f"{model.name} has no default question, so say what to do with --do X=a or --policy."
        )
    return dict(model.story.do)


def _policy(model: Model, source: str) -> dict[str, Any]:
    if source in model.policies:
        return model.policies[source]
    file, _, name = source.rpartition(":")
    if file.lower().endswith(".py"):
        function = function_in(Path(file), name)
        try:
            return dict(function())
        except CausalZooError:
            raise
        except Exception as error:
            raise QueryError(
                f"{source} must take no arguments and return a mapping such as "
                f"{{'X': Policy(reads, rule)}}. It raised {type(error).__name__}: {error}"
            ) from error
    if not (Path(source).suffix or os.path.isfile(source)):
        raise UnknownNameError(f"{model.name} has no policy {source!r}. {choices(source, model.policies)}")
    from causalzoo.queries.decisions.tables import load_policy

    return dict(load_policy(source, model))

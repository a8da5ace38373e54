"""A saved fit as a model again. The file says how to find the model, and never names code to run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from causalzoo.formats.fits import POSTERIOR, read_fit
from causalzoo.formats.paths import FilePath
from causalzoo.inference.checking.fingerprints import changed, structure
from causalzoo.inference.fit_record import Report, is_fitted
from causalzoo.inference.posterior import Draws, Posterior
from causalzoo.queries.fitting import version_1
from causalzoo.queries.fitting.blueprints import build
from causalzoo.queries.fitting.fitted import FittedModel, assemble
from causalzoo.queries.fitting.freeing import with_free_tables
from causalzoo.queries.fitting.programs import Program, source_of
from causalzoo.queries.fitting.row_roots import with_rows
from causalzoo.queries.fitting.saving import ARRAY, OF_CODE
from causalzoo.scm.errors import DataError, ModelError
from causalzoo.scm.model import Model
from causalzoo.scm.tables import Table
from causalzoo.scm.tabulation import from_tables


def load_fit(
    path: FilePath,
    program: Any,
    data: Any,
    read: Callable[[], Model],
    from_zoo: Callable[[str, dict[str, Any]], Model | None],
) -> FittedModel:
    """`program` is what the user passed as the model, if anything, and `read` loads it without `data`."""
    description, groups = read_fit(path)
    try:
        origin, name = _with_arrays(description["origin"], groups["tables"]), description["name"]
        given = None
        if program is not None:
            given = _program(path, origin, program, data) if "shared" in origin else read()
        if origin["kind"] in OF_CODE:
            source = given or (from_zoo(name, origin["options"]) if origin["kind"] == "zoo" else None)
        else:
            source = _built(origin, name, groups["tables"])
            if given is not None and set(given.mechanisms) != set(source.mechanisms):
                raise _refusal(path, description, given, "they have different variables")
        if source is None:
            raise ModelError(
                f"{path} is a fit of the function {name!r}, and a saved fit holds no code. Pass that "
                f"function too, as in load({str(path)!r}, model={name})."
            )
        return _rebuilt(path, {**description, "origin": origin}, groups, source)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise DataError(
            f"{path} is damaged: its parts do not fit together ({error!r}). Repeat the fit."
        ) from error


def _program(path: FilePath, origin: Mapping[str, Any], program: Any, data: Any) -> Model:
    if isinstance(source := program.source if is_fitted(program) else program, Program) and data is None:
        return source
    if data is None and origin["example"] is None:
        raise ModelError(
            f"{path} is a fit of a program that takes numbers or objects from its data, which the file "
            "does not hold. Pass those data too, as data=."
        )
    return source_of(program, origin["example"] if data is None else data, origin["shared"])[0]


def _with_arrays(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_with_arrays(one, arrays) for one in value]
    if not isinstance(value, dict):
        return value
    if ARRAY in value:
        return arrays[value[ARRAY]].astype(value["type"])
    return {key: _with_arrays(one, arrays) for key, one in value.items()}


def _built(origin: Mapping[str, Any], name: str, arrays: Mapping[str, np.ndarray]) -> Model:
    if origin["kind"] != "tables":
        return (version_1.build if origin["kind"] == "edges" else build)(origin["blueprint"])
    tables = [
        Table(own, tuple(states), tuple(parents), arrays[own]) for own, states, parents in origin["tables"]
    ]
    return from_tables(tables, name)


def _refusal(path: FilePath, description: Mapping[str, Any], source: Model, cause: str) -> ModelError:
    return ModelError(
        f"{path} does not match the model {source.name}: {cause}. Pass the model that was fitted "
        f"({description['name']}), with the same options, or repeat the fit."
    )


def _rebuilt(path: FilePath, description: Mapping[str, Any], groups: Any, source: Model) -> FittedModel:
    refusal, origin = partial(_refusal, path, description, source), description["origin"]
    report, checked = Report(**description["report"]), origin["kind"] in OF_CODE
    shaped = version_1.with_backgrounds(
        build(origin["fitted"]) if origin.get("fitted") else source, report.backgrounds
    )
    if checked:
        _compare(description["structure"]["variables"], structure(shaped)["variables"], refusal)
    try:
        free = with_free_tables(shaped, report.freed)
    except ModelError as error:
        raise refusal(str(error).rstrip(".")) from None
    if checked:
        _compare(description["structure"]["parameters"], structure(free)["parameters"], refusal)
    draws = {name: torch.tensor(own).flatten(0, 1) for name, own in groups[POSTERIOR].items()}
    posterior = Posterior(
        {name: torch.tensor(own) for name, own in groups["values"].items()},
        description["methods"],
        [Draws(draws, description["unidentified"])],
        description["troubles"],
        groups["counts"],
        groups["prior_cases"],
        groups["checks"]["diverging"] > 0 if "diverging" in groups["checks"] else None,
    )
    if checked:
        bare = free.with_parameters({name: posterior.centre[name] for name in free.parameters})
        if name := changed(bare, source, groups["checks"]["probes"]):
            raise refusal(f"the mechanism of {name} has changed")
    return assemble(
        with_rows(free, origin["population"]) if "population" in origin else free, source, posterior, report
    )


def _compare(saved: Mapping[str, str], found: Mapping[str, str], refusal: Callable[[str], Exception]) -> None:
    for name in {**saved, **found}:
        if saved.get(name) != found.get(name):
            raise refusal(
                f"{name} is {saved.get(name, 'absent')} in the fit, but {found.get(name, 'absent')} in "
                "the model"
            )

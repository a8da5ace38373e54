"""A fit as plain data. The file says how to find the model, and never names code to run."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from causalzoo.formats.fits import POSTERIOR, write_fit
from causalzoo.formats.paths import FilePath
from causalzoo.inference.checking.fingerprints import changed, probes, structure
from causalzoo.inference.fit_record import Fit
from causalzoo.inference.regression.population import rows_of
from causalzoo.queries.fitting.blueprints import Diagram
from causalzoo.queries.fitting.freeing import with_free_tables
from causalzoo.queries.fitting.programs import Program, source_of
from causalzoo.queries.fitting.sharing import shareable
from causalzoo.queries.fitting.version_1 import Version1Diagram
from causalzoo.scm.errors import CausalZooError
from causalzoo.scm.tabulation import Network, to_tables

OF_CODE = ("function", "zoo")  # the kinds of model whose code may have changed since the fit
ARRAY = "saved array"  # the key of what stands for one in a blueprint


def save(model: Fit, path: FilePath, rows: bool) -> None:
    if (own_rows := rows_of(model)) is not None and not model.blueprint:
        model = replace(model, blueprint={"population": own_rows.population.plain()})
    if not rows and model.blueprint:
        model = shareable(model)
    posterior, arrays = model.posterior, dict[str, np.ndarray]()
    origin = _origin(model, arrays)
    description = {
        "origin": origin,
        "name": model.name,
        "report": asdict(model.report),
        "methods": {name: posterior.methods[name] for name in model.parameters},
        "troubles": posterior.troubles,
        "unidentified": list(posterior.unidentified),
    }
    draws = {name: own.numpy() for name, own in model.draws.items()}
    checks = {} if posterior.diverging is None else {"diverging": posterior.diverging}
    if origin["kind"] in OF_CODE:
        bare = with_free_tables(model.source, model.report.freed)
        bare = bare.with_parameters({name: posterior.centre[name] for name in bare.parameters})
        description["structure"], checks["probes"] = structure(bare), probes(bare, model.source)
    groups = {
        POSTERIOR: {name: own.reshape(posterior.chains, -1, *own.shape[1:]) for name, own in draws.items()},
        "values": {name: own.numpy() for name, own in model.parameter_values.items()},
        "counts": posterior.counts,
        "prior_cases": posterior.prior_cases,
        "tables": arrays,
        "checks": checks,
    }
    write_fit(path, description, groups, posterior.attributes)


def _origin(model: Fit, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """How to build the model again. One whose options or states are no plain data must be passed in."""
    source, origin = model.source, dict[str, Any](kind="function")

    def set_aside(value: Any) -> Any:
        if origin["kind"] == "zoo" or not isinstance(value, np.ndarray):
            return value.tolist()
        arrays[name := f"array {len(arrays)}"] = value
        return {ARRAY: name, "type": value.dtype.str}

    if isinstance(source, Version1Diagram):
        origin = {"kind": "edges", "blueprint": source.blueprint}
    elif isinstance(source, Diagram):
        origin = {"kind": "diagram", "blueprint": source.blueprint, "fitted": model.blueprint}
    elif isinstance(source, Network):
        every = to_tables(source)
        origin = {"kind": "tables", "tables": [[own.name, own.states, own.parents] for own in every]}
        arrays.update({own.name: own.probs for own in every})
    elif isinstance(source, Program):
        origin |= {"shared": source.shared, "example": source.example if _reads_alike(source) else None}
    elif source.zoo_options is not None:
        origin = {"kind": "zoo", "options": dict(source.zoo_options)}
    rows = (
        {"population": model.blueprint["population"]}
        if model.blueprint and origin["kind"] != "diagram"
        else {}
    )
    states = [state for own in source.mechanisms.values() for state in own.states or ()]
    with suppress(TypeError, ValueError, AttributeError):
        if origin["kind"] == "zoo" or json.loads(json.dumps(states)) == states:
            return json.loads(json.dumps(origin | rows, default=set_aside))
    arrays.clear()
    return json.loads(json.dumps({"kind": "function"} | rows, default=set_aside))


def _reads_alike(source: Program) -> bool:
    """Not if the program takes numbers from its data, as one does that standardises a column."""
    try:
        json.dumps(source.example, default=np.ndarray.tolist)
        again = source_of(source.program, source.example, source.shared)[0]
        again = again.with_parameters(source.parameter_values)
        return structure(again) == structure(source) and not changed(again, source, probes(source, source))
    except (CausalZooError, TypeError):
        return False

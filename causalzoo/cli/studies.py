"""The verbs of a study: curves, subgroups and sensitivity."""

import re
from argparse import Namespace
from typing import Any

import numpy as np

from causalzoo.cli.assignments import one_value
from causalzoo.cli.inputs import (
    arms_of,
    event_of,
    given_of,
    layout_of,
    model_of,
    options_of,
    picked,
    policies_of,
)
from causalzoo.cli.results import records, reported
from causalzoo.cli.terminal import Output
from causalzoo.queries.asking import target_names
from causalzoo.queries.effects import curves, named
from causalzoo.queries.effects.over_time import over_time as curve_over_time
from causalzoo.queries.effects.sensitivity import sensitivity as sensitivity_of
from causalzoo.queries.fitting.data import sliced_variables
from causalzoo.queries.ranges import LEVEL
from causalzoo.queries.rungs import contrast
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.values import as_number

_STEPS = 11  # of a range of doses


def over_time(arguments: Namespace) -> Output:
    model = model_of(arguments)
    slices = list(sliced_variables(model).get(arguments.stem, {}).values())
    keywords = _keywords(model, slices[-1].name if slices else None, arguments)
    keywords |= options_of(arguments, "data weights") | layout_of(arguments)
    return _curve(
        arguments, curve_over_time(model, arguments.stem, *policies_of(model, arguments), **keywords)
    )


def dose_response(arguments: Namespace) -> Output:
    model = model_of(arguments)
    dose, (outcome,) = model.variable(arguments.treatment), target_names(model, arguments.outcome)
    values = None
    if span := dose.states is None and re.fullmatch(r"(.+)\.\.(.+)", arguments.values or ""):
        values = np.linspace(*(one_value(dose, end) for end in span.groups()), _STEPS).tolist()  # type: ignore[call-overload]
    elif arguments.values is not None:
        values = [one_value(dose, text) for text in arguments.values.split(",")]
    keywords = _keywords(model, outcome, arguments)
    if arguments.versus:
        keywords["versus"] = one_value(dose, _own(arguments.versus, dose.name, "--versus"))
    return _curve(arguments, curves.dose_response(model, dose.name, outcome, values, **keywords))


def subgroup_effects(arguments: Namespace) -> Output:
    model = model_of(arguments)
    treatment, (outcome,), by = arguments.treatment, target_names(model, arguments.outcome), arguments.by
    keywords = _keywords(model, outcome, arguments) | arms_of(model, arguments, treatment)
    if arguments.cuts:
        keywords["cuts"] = [as_number(by, cut) for cut in _own(arguments.cuts, by, "--cuts").split(",")]
    return _curve(arguments, curves.subgroup_effects(model, treatment, outcome, by, **keywords))


def sensitivity(arguments: Namespace) -> Output:
    model, names = model_of(arguments), arguments.variables
    do, versus = policies_of(model, arguments)
    treatments, outcomes = (names[:1], names[1:]) if do is None else ([], names)
    if outcomes[1:] or not (do or treatments):
        raise QueryError("sensitivity takes TREATMENT and OUTCOME, or OUTCOME with --do and --versus.")
    (outcome,) = target_names(model, outcomes or None)
    keywords = _keywords(model, outcome, arguments)
    level = keywords.pop("level")
    if do is not None:
        effect = contrast(model, outcome, do, versus, **keywords)
    else:
        query = named.effect_on_treated if arguments.on_treated else named.average_effect
        effect = query(model, names[0], outcome, **keywords, **arms_of(model, arguments, names[0]))
    found = sensitivity_of(effect, level)
    keys = "e_value limit_e_value robustness limit_robustness difference risk_ratio"
    return reported(arguments, found, lambda: picked(found, keys) | {"benchmarks": records(found.benchmarks)})


def _curve(arguments: Namespace, curve: Any) -> Output:
    def data() -> dict[str, Any]:
        return picked(curve, "scale level") | {"table": records(curve.table.assign(stderr=curve.stderr))}

    return reported(arguments, curve, data)


def _keywords(model: Model, outcome: str | None, arguments: Namespace) -> dict[str, Any]:
    return {
        "scale": arguments.scale,
        "event": outcome and event_of(model, outcome, arguments.event),
        "given": given_of(model, arguments) or None,
        "level": LEVEL if arguments.interval is None else arguments.interval,
        **options_of(arguments),
    }


def _own(texts: list[str], name: str, flag: str) -> str:
    """The value of a flag that can only concern `name`, which it may leave out."""
    if texts[1:]:
        raise QueryError(f"{flag} is given once here, as in {flag} {name}=1.")
    return texts[0].removeprefix(f"{name}=")

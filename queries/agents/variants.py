"""A model as one of its parameters or options varies."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from causalzoo.scm.errors import QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.program import Program
from causalzoo.scm.reading import read


def varied(vary: Any) -> tuple[str, float, float]:
    """The name and the range in `vary`."""
    match list(vary.items()) if isinstance(vary, Mapping) else None:
        case [(name, (Real() as low, Real() as high))] if -math.inf < float(low) < float(high) < math.inf:
            return name, float(low), float(high)
    raise QueryError(f"vary takes one name and its range, as in {{'accuracy': (0, 1)}}, not {vary!r}.")


def variants(source: Any, model: Model, name: str) -> Callable[[float], Model]:
    """The model for each value of `name`."""
    if name in model.parameters:
        if model.parameters[name].value.ndim:
            raise QueryError(f"{name} holds several numbers, but vary takes a parameter that is just one.")
        return lambda value: model.with_parameters({name: value})
    options = list(inspect.signature(source).parameters)
    if name in options:
        return lambda value: read(source, **{name: value})
    if model.zoo_options is not None and isinstance(model.function, Program):
        function = model.function.function
        options, values = list(inspect.signature(function).parameters), model.parameter_values
        own = functools.partial(function, **model.zoo_options)
        if name in options:
            changed = {k: values[k] for k, v in read(own).parameter_values.items() if not v.equal(values[k])}
            return lambda value: read(own, **{name: value}).with_parameters(changed)
    raise UnknownNameError(
        f"{model.name} has no parameter or option {name!r} to vary. To vary an option of your own function, "
        f"pass the function and not the loaded model. "
        f"{choices(name, dict.fromkeys([*model.parameters, *options]))}"
    )

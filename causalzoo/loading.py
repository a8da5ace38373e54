"""`load`: from a zoo name, a function, a file or a pgmpy network to a model; and back out again."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalzoo import models
from causalzoo.formats.paths import in_encoding
from causalzoo.inference.fit_record import is_fitted
from causalzoo.progress import watched
from causalzoo.scm.errors import CausalZooError, DataError, ModelError, UnknownNameError, choices
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model, read
from causalzoo.scm.tabulation import from_tables, to_tables


@watched
def load(source: Any, /, **options: Any) -> Model:
    """An immutable model from a zoo name, a function, "file.py:function", a network or a saved fit.

    `options` are passed to the model's function. A saved fit of your own function needs it as `model=`.
    A network file takes `encoding=`, and pgmpy's dynamic network `slices=`.
    """
    if isinstance(source, str | os.PathLike):
        return _from_text(os.fspath(source), options)
    if isinstance(source, Model):
        _refuse_options(source, options)
        return source
    if hasattr(source, "get_cpds"):
        slices = options.pop("slices", None)
        _refuse_options(source, options)
        return from_pgmpy(source, slices)
    if not callable(source):
        raise ModelError(
            f"A {type(source).__name__} is no model. Pass a zoo name, a function or a file's path."
        )
    return read(source, **options)


def _from_text(source: str, options: dict[str, Any]) -> Model:
    if source in models.names():
        return _from_zoo(source, options)
    if (function := function_named(source)) is not None:
        return read(function, **options)
    if source.lower().endswith(".py"):
        raise ModelError(f"Name the model's function too, as in {source}:model.")
    if not Path(source).suffix:
        raise UnknownNameError(f"The zoo has no model {source!r}. {choices(source, models.names(), most=40)}")
    if source.lower().endswith(".nc"):
        return _from_saved_fit(source, options)
    from causalzoo.formats.networks import read_diagram

    path, name = in_encoding(source, options.pop("encoding", None)), Path(source).name.split(".")[0]
    _refuse_options(source, options)
    network = read_diagram(path)
    if network.decisions or network.utilities:
        from causalzoo.formats.network_models import influence_diagram

        return influence_diagram(network, name)
    return from_tables(network.tables(), name)


def _from_saved_fit(path: str, options: dict[str, Any]) -> Model:
    from causalzoo.queries.fitting.opening import load_fit

    given, data = options.pop("model", None), options.pop("data", None)
    if given is None:
        _refuse_options(path, options)

    def read_given() -> Model:
        model = load(given, **options)
        return model.source if is_fitted(model) else model

    def from_zoo(name: str, own: dict[str, Any]) -> Model | None:
        return _from_zoo(name, own) if name in models.names() else None

    given = function_named(given) or given
    return load_fit(path, given, data, read_given, from_zoo)


def function_named(source: Any) -> Callable[..., Any] | None:
    """The function of a text such as "file.py:function"."""
    file, _, function = source.rpartition(":") if isinstance(source, str) else ("", "", "")
    return function_in(Path(file), function) if file.lower().endswith(".py") else None


def _from_zoo(name: str, options: dict[str, Any]) -> Model:
    module = importlib.import_module(f"causalzoo.models.{name}")
    model = read(getattr(module, name), **options)
    story = replace(module.story(**options), description=module.__doc__ or "")
    return replace(model, story=story, zoo_options=dict(options))


def function_in(file: Path, name: str) -> Callable[..., Any]:
    """Run a user's Python file, which may import its neighbours, and give one of its functions."""
    if not file.is_file():
        raise DataError(f"There is no file {file}. Check the path.")
    specification = importlib.util.spec_from_file_location(f"_causalzoo_user_{file.stem}", file)
    assert specification is not None
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    folder = str(file.resolve().parent)
    sys.path.append(folder)
    try:
        with isolated():
            # Compiled afresh, since cached bytecode misses an edit made within the same second.
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except CausalZooError:
        raise
    except Exception as error:
        raise ModelError(f"{file} raised {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        own = [key for key, value in functions.items() if getattr(value, "__module__", "") == module.__name__]
        raise UnknownNameError(f"{file} has no function {name!r}. {choices(name, own)}")
    return functions[name]


def _refuse_options(source: object, options: dict[str, Any]) -> None:
    if options:
        raise ModelError(f"{source} takes no options, but was given {', '.join(options)}.")


@watched
def from_pgmpy(network: Any, slices: int | None = None) -> Model:
    """A model from pgmpy's discrete, linear Gaussian or dynamic network, the last over `slices` (two)."""
    from pgmpy.models import DynamicBayesianNetwork, LinearGaussianBayesianNetwork

    from causalzoo.formats.network_models import linear_gaussian
    from causalzoo.formats.pgmpy_objects import tables_from_pgmpy, unrolled_tables

    name = getattr(network, "name", "") or "network"
    if isinstance(network, DynamicBayesianNetwork):
        return from_tables(unrolled_tables(network, 2 if slices is None else slices), name)
    _refuse_options(f"A {type(network).__name__}", {} if slices is None else {"slices": slices})
    if isinstance(network, LinearGaussianBayesianNetwork):
        return linear_gaussian(network, name)
    return from_tables(tables_from_pgmpy(network), name)


def _tables(model: Any) -> Any:
    from causalzoo.inference.regression.marginals import with_root_tables

    return to_tables(with_root_tables(as_model(model)))


@watched
def to_pgmpy(model: Any) -> Any:
    """A discrete model as a pgmpy DiscreteBayesianNetwork, which keeps its tables but not its couplings."""
    from causalzoo.formats.networks import tables_to_pgmpy

    return tables_to_pgmpy(_tables(model))


@watched
def export(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a discrete model's tables as BIF, XMLBIF, XDSL or Hugin NET, by the path's extension."""
    from causalzoo.formats.networks import write_network

    write_network(_tables(model), path)

"""The files that flags ask for. They are checked before the work that is to fill them."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from causalzoo.formats.atomic import atomic_path
from causalzoo.formats.paths import checked_extension
from causalzoo.scm.errors import DataError, QueryError

TABLES, FIGURES = ("output", "balance", "case_weights"), ("plot", "plot_overlap", "plot_balance")
_INPUTS = ("model", "cohort", "data", "edges", "function", "posterior")


class _Abandoned(Exception):
    """Leaves a write unfinished."""


def paths_of(arguments: Namespace) -> dict[str, str]:
    paths = {flag: getattr(arguments, flag) for flag in (*TABLES, *FIGURES, "report")}
    return {flag: path for flag, path in paths.items() if path is not None}


def check_outputs(arguments: Namespace) -> None:
    """An output never takes the place of an input, whose other sheets, titles or comments it would lose."""
    paths, sources = paths_of(arguments), [getattr(arguments, name, None) for name in _INPUTS]
    inputs = [source for source in (*sources, *arguments.policy, *arguments.versus_policy) if source]
    inputs += [source.rpartition(":")[0] for source in inputs]
    if len(set(paths.values())) < len(paths):
        raise QueryError("Two outputs have the same name. Give each its own.")
    for flag, path in paths.items():
        for source in inputs:
            files = os.path.expanduser(source), os.path.expanduser(path)
            if all(map(os.path.isfile, files)) and os.path.samefile(*files):
                raise DataError(f"The output {path} would replace the input {source}. Choose another name.")
        if flag in FIGURES:
            checked_extension(path, (".png", ".svg", ".pdf"), "draw a figure in")
        with contextlib.suppress(_Abandoned), atomic_path(path):
            raise _Abandoned


def write_figure(path: str, draw: Callable[..., Any], **keywords: Any) -> None:
    from causalzoo.gallery.figures.style import detached

    with detached(), atomic_path(path) as scratch:
        draw(**keywords).figure.savefig(scratch, dpi=200)

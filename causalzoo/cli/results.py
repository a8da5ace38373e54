"""Any result as the terminal shows it, as an object, and in the files that flags ask for."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

from causalzoo.cli.flags import with_flags
from causalzoo.cli.outputs import FIGURES, paths_of, write_figure
from causalzoo.cli.terminal import Output, width
from causalzoo.queries.text.display import Printed, wrapped


def paragraphs(texts: Iterable[str]) -> str:
    return "\n".join(line for text in texts for line in wrapped(with_flags(text), width()))


def rewrapped(result: Printed) -> str:
    """What a result prints in Python, with its sentences wrapped. The rows of its tables are indented."""
    lines = result.as_text(None).split("\n")
    return "\n".join(line if line[:1] in ("", " ") or "  " in line else paragraphs([line]) for line in lines)


def records(table: Any) -> list[dict[str, Any]]:
    return table.reset_index().to_dict("records")


def reported(
    arguments: Namespace, result: Any, data: Callable[[], dict[str, Any]], **tables: Callable[[], Any]
) -> Output:
    """The result, whose table goes to --output. Further `tables` and its figures go by their flags."""
    paths = paths_of(arguments)
    for flag, path in paths.items():
        if flag in FIGURES:
            write_figure(path, getattr(result, flag), **{"arms": True} if arguments.arms else {})
        else:
            from causalzoo.formats.tables import write_table

            table = (tables[flag]() if flag in tables else result.table).reset_index()
            labels = {name: str for name in table.columns[:1] if table[name].dtype == object}
            write_table(table.astype(labels), path)
    wrote = "".join(f"\nWrote {path}." for path in paths.values())
    return Output(
        lambda: rewrapped(result) + wrote, lambda: {"question": result.title, **data(), "notes": result.notes}
    )

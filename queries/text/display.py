"""The one way in which a result is printed, in a terminal and in a notebook."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any, ClassVar

from causalzoo.progress import watched
from causalzoo.scm.model import Model

MOST_LINES = 24

Page = tuple[str, list[list[str]], list[str]]


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def label_text(state: object) -> str:
    if isinstance(state, tuple):
        return ", ".join(map(label_text, state))
    return f"{state:.10g}" if isinstance(state, float) else str(state)


def columns_text(rows: Sequence[Sequence[str]], indent: str = "  ") -> str:
    """The first column flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(w) if i else cell.ljust(w) for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    return "\n".join(indent + line.rstrip() for line in lines)


def frame_rows(frame: Any, most_columns: int = 10) -> list[list[str]]:
    """The start of a DataFrame as text, with its index as the first column."""
    shown, wider = frame.iloc[:MOST_LINES, :most_columns], ["…"] * (frame.shape[1] > most_columns)
    rows = [[str(frame.index.name or ""), *map(label_text, shown.columns), *wider]]
    for label, *cells in shown.itertuples(name=None):
        texts = (f"{cell:.6g}" if isinstance(cell, float) else label_text(cell) for cell in cells)
        rows.append([label_text(label), *texts, *wider])
    return rows + [["…"] * len(rows[0])] * (len(frame) > MOST_LINES)


def table_html(rows: Sequence[Sequence[str]]) -> str:
    cells = ("".join(f"<td>{escaped(cell)}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def page_text(
    title: str, rows: Sequence[Sequence[str]], sentences: Sequence[str], width: int | None = None
) -> str:
    def filled(text: str) -> str:
        return textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False) if width else text

    return "\n".join(filter(None, [filled(title), columns_text(rows), *map(filled, sentences)]))


def page_html(title: str, rows: Sequence[Sequence[str]], sentences: Sequence[str]) -> str:
    remarks = "".join(f"<p><small>{escaped(sentence)}</small></p>" for sentence in sentences)
    return f"<div><p><b>{escaped(title)}</b></p>{table_html(rows)}{remarks}</div>"


def escaped(text: str) -> str:
    # A notebook would read a pair of dollar signs as a formula, unless they stand in different elements.
    return html.escape(text).replace("$", "<span>$</span>")


class Printed:
    """A result that reads as a title, a table and some sentences, or as several such pages.

    Any of the three may be empty. A result whose sentences are long sets the `width` at which they wrap.
    """

    width: ClassVar[int | None] = None

    def page(self) -> Page:
        raise NotImplementedError

    def pages(self) -> list[Page]:
        return [self.page()]

    def as_text(self, width: int | None) -> str:
        return "\n\n".join(page_text(*page, width) for page in self.pages())

    @watched
    def __repr__(self) -> str:
        return self.as_text(self.width)

    @watched
    def _repr_html_(self) -> str:
        return "".join(page_html(*page) for page in self.pages())


def exact_text(model: Model) -> str:
    """An exact sum over an agent's rule is only as good as that rule."""
    rough = model.society is not None and model.society.caveats()
    return "Only as precise as the agents' choices." if rough else "Exact."


def method_text(model: Model, method: str, stderr: float) -> str:
    """How some figures were computed, of which `stderr` is the largest error."""
    sampled = f"{sampled_how(method)}: standard error at most {stderr:.2g}."
    return exact_text(model) if method == "exact" else sampled


def sampled_how(method: str) -> str:
    return "Sampled through Pyro" if method == "pyro" else "Sampled"


def wrapped(text: str, width: int, indent: str = "", hanging: str = "") -> list[str]:
    """Lines that break inside no name, and not around the sign in `X = a`."""
    glued = text.replace(" = ", "\0=\0")
    lines = textwrap.wrap(
        glued,
        width,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]

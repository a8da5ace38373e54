"""One look for all figures, applied to a figure at a time and never left in matplotlib's settings."""

import functools
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#f0e442")
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = PALETTE[:6]
INK, MUTED, FAINT = "#222222", "#666666", "#f3f3f3"
BASELINE, SEEING, DOING, IMAGINING = "#999999", BLUE, VERMILION, GREEN
FONT = "DejaVu Sans"

# Pass these to whatever shows users' text: `ax.set_title(name, **LITERAL)`. Turning mathtext off in the
# settings would break the labels of logarithmic axes, which matplotlib writes in it.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

Keys = dict[str, Artist]

_DETACHED = ContextVar("detached", default=False)
_SETTINGS: dict[Any, Any] = {
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.prop_cycle": mpl.rcsetup.cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.facecolor": "white",
    "font.family": FONT,
    "font.size": 10,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "text.color": INK,
    "text.usetex": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style to all that is made inside the block, or inside a function decorated with it."""
    with mpl.rc_context(_SETTINGS):
        yield


@contextmanager
def detached() -> Iterator[None]:
    """Keep the figures made inside the block out of pyplot, so that no window or notebook shows them."""
    token = _DETACHED.set(True)
    try:
        yield
    finally:
        _DETACHED.reset(token)


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 3.6)) -> Axes:
    """The caller's axes, untouched, or those of a new styled pyplot figure of `size` inches."""
    if ax is not None:
        return ax
    with styled():
        if _DETACHED.get():
            return Figure(figsize=size).add_subplot()
        from matplotlib import pyplot

        return pyplot.figure(figsize=size).add_subplot()


@contextmanager
def chart(given: Axes | None, size: tuple[float, float], title: str) -> Iterator[tuple[Axes, Keys]]:
    """Styled axes to draw on, and the legend's entries to fill in.

    The title and the legend come last, broken to the room that the labels leave. A figure of our own grows by
    their further lines.
    """
    ax, keys = axes(given, size), Keys()
    with styled():
        yield ax, keys
        ax.set_title(wrapped(ax, title), **LITERAL)
        if keys:
            _legend(ax, keys)
    if given is None:
        lines = sum(text.count("\n") for text in (ax.get_title("left"), ax.get_xlabel()))
        figure: Any = ax.figure
        figure.set_figheight(size[1] + 0.19 * (lines + bool(keys) + len(keys) // 3))


def rows(ax: Axes, labels: Sequence[str], size: float = 10) -> None:
    """Label the lines 0, 1, 2 and so on, from the top."""
    ax.set_yticks(range(len(labels)), labels, color=INK, fontsize=size, **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def xlabel(ax: Axes, text: str) -> None:
    """Set the y axis's labels first."""
    ax.set_xlabel(wrapped(ax, text), **LITERAL)


def beside(ax: Axes, x: float, y: float, text: str, place: Any = "data", **look: Any) -> None:
    """Text just to the right of a point."""
    ax.annotate(text, (x, y), (8, 0), place, "offset points", va="center", **look)


def _legend(ax: Axes, keys: Keys) -> None:
    """Under the x axis's label, where it hides no data."""
    labels = list(map(shortened, keys))
    drop = 26 + 12.5 * len(ax.get_xlabel().splitlines())
    below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
    columns = max(1, int(_letters(ax) * 1.2 // (max(map(len, labels)) + 6)))
    place: Any = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below, "borderaxespad": 0}
    made = ax.legend(keys.values(), [" "] * len(labels), ncols=columns, fontsize=9, borderpad=0, **place)
    # Set afterwards, so that labels with `$` or a leading underscore appear as written.
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def wrapped(ax: Axes, text: str) -> str:
    """The text in lines that fit above or below the axes, four at most for each of its own."""
    width = _letters(ax)
    rows = text.replace(" = ", "\0=\0").splitlines()  # a name stays on one line with its value
    return "\n".join(textwrap.fill(row, width, max_lines=4, placeholder=" …") for row in rows).replace(
        "\0", " "
    )


def _letters(ax: Axes) -> int:
    cell = ax.get_subplotspec()
    share = len(cell.colspan) / cell.get_gridspec().ncols if cell else ax.get_position().width
    ticks = max((len(label.get_text()) for label in ax.get_yticklabels()), default=0)
    return max(20, int(share * ax.figure.bbox.width / ax.figure.dpi * 11.2) - ticks - 5)


def shortened(text: str, most: int = 30) -> str:
    """One line that keeps both ends of a long label, since either may tell it from its neighbours."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


@functools.cache
def has_glyph(letter: str) -> bool:
    return bool(get_font(findfont(FONT)).get_char_index(ord(letter)))


def tint(colour: str, strength: float = 0.15) -> str:
    """An opaque pale version of a colour, to put behind text."""
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return to_hex((red, green, blue))

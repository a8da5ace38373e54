"""What happened over time, against what would have happened."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from causalzoo.formats.long import split_slice
from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.readings import read
from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.evidence import Given, is_cohort
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source, counterfactual
from causalzoo.queries.text.display import label_text
from causalzoo.queries.text.effects import policy_text
from causalzoo.scm.errors import QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model
from causalzoo.scm.values import encode

MOST_TIMES = 100  # each time of a discrete variable takes a query in each world


class _World(NamedTuple):
    name: str
    colour: str
    marker: str
    dashes: str
    side: int


_WORLDS = (
    _World("factual", style.SEEING, "o", "-", -1),
    _World("counterfactual", style.IMAGINING, "s", "--", 1),
)


@watched
def draw_trajectories(
    model: Source,
    stem: str,
    *,
    do: Do,
    given: Given = None,
    state: Hashable = None,
    ax: Axes | None = None,
    **options: Unpack[Options],
) -> Axes:
    """Draw `stem_0`, `stem_1`, ... for a case in which `given` really happened, as they were and under `do`.

    A number is drawn as its mean and spread. States are drawn as marks whose area is their chance or, if
    `state` names one, as a line of its chance.
    """
    model = as_model(model)
    if is_cohort(given):
        raise QueryError("Trajectories are drawn for one case. Pass one row, as in given=cohort.iloc[0].")
    names, change = _names_by_time(model, stem), policy_text(model, do, world_of(model, do))
    variable, times = model.mechanisms[next(iter(names.values()))], np.array(list(names))
    states = variable.states
    if state is not None and states is None:
        raise QueryError(f"{stem} is a number, so it has no state {state!r}. Leave state= out.")
    column = None if state is None else int(encode(variable, state))
    courses = [_course(model, list(names.values()), world, given, options) for world in (None, do)]
    subject = stem if state is None else f"P({stem} = {label_text(state)})"
    with style.chart(ax, (7.2, 3.6), f"{subject} as it was, and under {change}") as (ax, keys):
        if states is None:
            keys |= _bands(ax, times, courses)
        elif column is None:
            keys |= _marks(ax, times, courses, [style.shortened(label_text(own)) for own in states])
        else:
            keys |= _lines(ax, times, [course[:, column] for course in courses])
            ax.set(ylim=(-0.04, 1.04), ylabel="probability")
        if treated := sorted({own[1] for name in do or () if (own := split_slice(str(name)))}):
            look: dict[str, Any] = {"clip_on": False, "zorder": 4, "transform": ax.get_xaxis_transform()}
            (keys["intervention"],) = ax.plot(treated, [0] * len(treated), "^", color=style.DOING, **look)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("t (a mark's area is its probability)" if states and column is None else "t")
    return ax


def _names_by_time(model: Model, stem: str) -> dict[int, str]:
    slices = {name: own for name in model.mechanisms if (own := split_slice(name))}
    found = sorted((time, name) for name, (own, time) in slices.items() if own == stem)
    if not found:
        stems = dict.fromkeys(own for own, _ in slices.values())
        raise UnknownNameError(
            f"{model.name} has no variables {stem}_0, {stem}_1, ... {choices(stem, stems)}"
        )
    kinds = {model.mechanisms[name].states for _, name in found}
    if len(kinds) > 1:
        raise QueryError(f"The states of {stem} change over time, so they share no axis. Plot each answer.")
    if len(found) > MOST_TIMES and kinds != {None}:
        found = [found[index] for index in np.linspace(0, len(found) - 1, MOST_TIMES).round().astype(int)]
    return dict(found)


def _course(model: Model, names: list[str], do: Do, given: Given, options: Options) -> np.ndarray:
    """By time: the chance of each state, or the mean and the standard deviation."""
    if model.mechanisms[names[0]].states is None:
        # One run of the sampler gives every mean, but the exact engine would build their joint table.
        last = counterfactual(model, names[-1], do, given, **options)
        groups = [names] if last.probs is None else [[name] for name in names]
        readings = [read(counterfactual(model, group, do, given, **options), False) for group in groups]
        return np.concatenate([np.concatenate([own.values, own.spreads]).T for own in readings])
    return np.array([counterfactual(model, name, do, given, **options).probs.to_numpy() for name in names])


def _lines(ax: Axes, times: np.ndarray, heights: list[np.ndarray]) -> style.Keys:
    keys = style.Keys()
    for world, height in zip(_WORLDS, heights, strict=True):
        marks: Any = {"marker": world.marker, "markersize": 4.5 - world.side} if len(times) <= 50 else {}
        (keys[world.name],) = ax.plot(times, height, world.dashes, c=world.colour, label=world.name, **marks)
    return keys


def _bands(ax: Axes, times: np.ndarray, courses: list[np.ndarray]) -> style.Keys:
    keys = _lines(ax, times, [course[:, 0] for course in courses])
    for world, (mean, spread) in zip(_WORLDS, (course.T for course in courses), strict=True):
        if spread.max() > 1e-9:
            ax.fill_between(times, mean - spread, mean + spread, color=world.colour, alpha=0.16, linewidth=0)
            keys["± 1 sd"] = Patch(color=style.tint(style.MUTED, 0.3))
    return keys


def _marks(ax: Axes, times: np.ndarray, courses: list[np.ndarray], labels: list[str]) -> style.Keys:
    """A line joins the most probable states. The worlds stand a little apart, so both can be seen."""
    keys = style.Keys()
    size = min(17, 330 / len(times), 48 / len(labels)) ** 2
    for world, chances in zip(_WORLDS, courses, strict=True):
        levels = np.arange(len(labels)) + 0.16 * world.side
        x, y = np.meshgrid(times, levels, indexing="ij")
        ax.scatter(
            x, y, size * chances, world.colour, marker=world.marker, linewidths=0, zorder=3, label=world.name
        )
        look: dict[str, Any] = {"color": world.colour, "linestyle": world.dashes, "linewidth": 1.2}
        ax.plot(times, levels[chances.argmax(1)], **look)
        keys[world.name] = ax.plot([], [], marker=world.marker, **look)[0]
    step = 1 + len(labels) // 16
    ax.set_yticks(range(0, len(labels), step), labels[::step], **style.LITERAL)
    ax.set_ylim(-0.6, len(labels) - 0.4)
    ax.grid(axis="y", color=style.tint(style.MUTED))
    return keys

"""Figures of a causal diagram and of its twin worlds, with a question marked on them."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import networkx as nx
from matplotlib.axes import Axes

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.canvas import SMALL_SIZE, Look, box_size, paint, text_width
from causalzoo.gallery.figures.excerpt import Excerpt, Slot, excerpt
from causalzoo.gallery.figures.layered import Rectangle, lay_out
from causalzoo.inference.identification.walks import reach
from causalzoo.progress import watched
from causalzoo.queries.graphs.diagrams import Names, graph_of, names_in
from causalzoo.scm.errors import ModelError, QueryError

# The most boxes and time slices of a figure. Noise and a second world leave room for fewer.
ROOM, TWIN_ROOM = (80, 5), (48, 4)
_FACTUAL, _SHARED, _ALTERED = range(3)

_PLAIN = Look()
_OBSERVED = Look(style.SEEING, style.tint(style.SEEING, 0.22), rounding=10)
_SET = Look(style.DOING, style.tint(style.DOING), weight=1.6, rounding=0)
_NOISE = Look(dashed=True, rounding=10, font_size=SMALL_SIZE)
_DOTS = Look("none", "none")
_CAUSES = Look()
_SEVERED = Look(style.tint(style.DOING, 0.6), dashed=True, crossed=True)
_READS = Look(style.DOING, weight=1.6)
_DISTURBS = Look(style.tint(style.MUTED, 0.5), weight=0.7)

Scene = tuple[nx.DiGraph, dict[int, str], str]  # the boxes and edges, the bands' titles, and a note


class Blank(NamedTuple):
    """A box that a page paints over, with one of its `labels` for each value that it can show."""

    name: str
    is_set: bool
    at: Rectangle
    look: Look
    labels: list[str]


@dataclass(frozen=True)
class _Question:
    """`seen` and `fixed` give the line under a name. `reads` is what each intervention looks at."""

    graph: nx.DiGraph
    seen: dict[str, str]
    fixed: dict[str, str]
    reads: dict[str, list[str]]
    targets: list[str]

    def is_severed(self, name: str) -> bool:
        """A policy that reads its own variable's natural value leaves the mechanism running."""
        return name in self.fixed and name not in self.reads[name]

    def altered_edges(self) -> dict[tuple[str, str], Look]:
        edges = {(a, b): _SEVERED if self.is_severed(b) else _CAUSES for a, b in self.graph.edges}
        return edges | {(a, b): _READS for b in self.reads for a in self.reads[b] if a != b}

    def part(self, room: tuple[int, int]) -> Excerpt:
        whole = nx.DiGraph(self.graph)
        whole.add_edges_from(self.altered_edges())
        fixed = list(self.fixed)
        marked = dict.fromkeys([*fixed[:1], *self.targets, *fixed, *self.seen])
        return excerpt(graph_of(whole), list(marked), *room)


@watched
def draw_graph(
    graph: Any,
    *,
    evidence: Names = (),
    cut: Names = (),
    targets: Names = (),
    noise: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model's diagram, with the `evidence` shaded, the edges into `cut` severed and `targets` ringed.

    `evidence` and `cut` are names, or mappings to values that are shown. `noise` adds the exogenous noise.
    Long horizons and large graphs are cut down, and the figure says how.
    """
    return _finish(*_one_world(_question(graph, evidence, cut, targets), noise), ax)


def _one_world(question: _Question, noise: bool = False) -> Scene:
    part = question.part(TWIN_ROOM if noise else ROOM)
    scene = nx.DiGraph()
    for name in part.shown:
        _add_box(scene, part, name, _FACTUAL, question.seen, question.fixed, question.targets)
    for (cause, effect), look in question.altered_edges().items():
        _add_edge(scene, part, (cause, _FACTUAL), (effect, _FACTUAL), look)
    for name in part.shown if noise else ():
        look = _SEVERED if question.is_severed(name) else _DISTURBS
        _add_noise(scene, question.graph, part, name, _FACTUAL, {_FACTUAL: look})
    return scene, {}, part.note


@watched
def draw_twin(
    graph: Any, *, evidence: Names = (), cut: Names, targets: Names = (), ax: Axes | None = None
) -> Axes:
    """Draw the factual world and the altered one, joined by the noise that they share.

    Only what descends from `cut` is copied. The evidence is factual and the targets are read as altered.
    """
    question = _question(graph, evidence, cut, targets)
    if not question.fixed:
        raise QueryError("Twin worlds need an intervention. Name a variable in cut=, or use draw_graph.")
    return _finish(*_two_worlds(question), ax)


def _two_worlds(question: _Question) -> Scene:
    part = question.part(TWIN_ROOM)
    copied = reach(question.fixed, question.graph.successors)
    uncopied_targets = [name for name in question.targets if name not in copied]
    scene = nx.DiGraph()
    for name in part.shown:
        _add_box(scene, part, name, _FACTUAL, question.seen, {}, uncopied_targets)
        if name in copied:
            _add_box(scene, part, name, _ALTERED, {}, question.fixed, question.targets)
            if not question.is_severed(name):
                _add_noise(
                    scene, question.graph, part, name, _SHARED, {_FACTUAL: _DISTURBS, _ALTERED: _DISTURBS}
                )
    for cause, effect in question.graph.edges:
        _add_edge(scene, part, (cause, _FACTUAL), (effect, _FACTUAL), _CAUSES)
    for (cause, effect), look in question.altered_edges().items():
        if effect in copied:
            _add_edge(
                scene, part, (cause, _ALTERED if cause in copied else _FACTUAL), (effect, _ALTERED), look
            )
    return scene, {_FACTUAL: "Factual world", _ALTERED: "Altered world"}, part.note


def draw_with_blanks(
    graph: Any,
    evidence: Mapping[str, Any],
    menus: Mapping[str, Sequence[Any]],
    cuts: Sequence[Mapping[str, Any]],
    targets: Names,
    twin: bool,
) -> tuple[Axes, list[Blank]]:
    """One drawing for many questions, which differ in the values seen (`menus`) and in those set (`cuts`).

    All `cuts` set the same variables and read the same. The variables of the menus are drawn as unobserved.
    """
    options = {True: {name: [cut[name] for cut in cuts] for name in cuts[0]}, False: menus}
    widest = {
        is_set: {
            name: max(values, key=lambda one: text_width(_value_text("=", one), 1))
            for name, values in own.items()
        }
        for is_set, own in options.items()
    }
    question = _question(graph, {**evidence, **widest[False]}, widest[True], targets)
    scene, titles, note = _two_worlds(question) if twin else _one_world(question)
    layout, keys, blanks = lay_out(scene), _keys(scene, titles), []
    for (name, band), box in scene.nodes(data=True):
        is_set = name in question.fixed and band == (_ALTERED if twin else _FACTUAL)
        if is_set or (name in menus and band == _FACTUAL):
            title = _wrapped(name) + "′" * (band == _ALTERED)
            texts = (_wrapped(_value_text(":=" if is_set else "=", one)) for one in options[is_set][name])
            labels = [f"{title}\n{text}" for text in texts]
            blanks.append(Blank(name, is_set, layout.boxes[name, band], box["look"], labels))
            ringed = box["look"].ringed
            box.update(label=title, look=Look(style.INK if ringed else _PLAIN.colour, ringed=ringed))
    return paint(scene, layout, titles, keys, note, None), blanks


def _question(model: Any, evidence: Names, cut: Names, targets: Names) -> _Question:
    graph = graph_of(model)
    if not graph:
        raise ModelError("The diagram has no variables, so there is nothing to draw.")
    seen, fixed = (
        {name: names[name] if isinstance(names, Mapping) else None for name in names_in(graph, names)}
        for names in (evidence, cut)
    )
    return _Question(
        graph,
        {name: _value_text("=", value) for name, value in seen.items()},
        {name: _value_text(":=", value) for name, value in fixed.items()},
        {name: names_in(graph, getattr(value, "reads", ())) for name, value in fixed.items()},
        names_in(graph, targets),
    )


def _value_text(sign: str, value: Any) -> str:
    if value is None:
        return ""
    if hasattr(value, "reads"):
        return f"{sign} policy"
    if hasattr(value, "do"):
        return (
            f"{sign} as if {', '.join(f'{name} = {held}' for name, held in value.do.items()) or 'untouched'}"
        )
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | set | frozenset):
        states = map(str, value) if isinstance(value, list) else sorted(map(str, value))
        return f"∈ {{{', '.join(states)}}}"
    return f"{sign} {value:.7g}" if isinstance(value, float) else f"{sign} {value}"


def _wrapped(text: str) -> str:
    """At most four short lines, broken at spaces and underscores where there are any."""
    # textwrap breaks only at whitespace and hyphens, so a tab stands for the break after an underscore.
    breakable = " ".join(text.split()).replace("_", "_\t") if len(text) > 24 else " ".join(text.split())
    rows = textwrap.wrap(
        breakable, 24, expand_tabs=False, replace_whitespace=False, max_lines=4, placeholder="…"
    )
    return "\n".join(rows).replace("\t", "")


def _add_node(scene: nx.DiGraph, node: Hashable, label: str, look: Look, **place: Any) -> None:
    scene.add_node(node, label=label, look=look, size=box_size(label, look), noise=look is _NOISE, **place)


def _add_box(
    scene: nx.DiGraph,
    part: Excerpt,
    name: str,
    band: int,
    seen: dict[str, str],
    fixed: dict[str, str],
    targets: list[str],
) -> None:
    key = part.shown[name]
    look = _SET if name in fixed else _OBSERVED if name in seen else _PLAIN
    if name in targets:
        look = replace(look, ringed=True, colour=style.INK if look is _PLAIN else look.colour)
    rows = [
        _wrapped(str(name)) + "′" * (band == _ALTERED),
        *(_wrapped(text.get(name, "")) for text in (fixed, seen)),
    ]
    label, look = ("· · ·", _DOTS) if isinstance(key, Slot) else ("\n".join(filter(None, rows)), look)
    _add_node(scene, (key, band), label, look, band=band, slot=part.slots.get(key), variable=key)


def _add_noise(
    scene: nx.DiGraph, graph: nx.DiGraph, part: Excerpt, name: str, band: int, into: dict[int, Look]
) -> None:
    if part.shown[name] == name and graph.nodes[name].get("noise", True):
        slot = part.slots.get(name) if band == _FACTUAL else None
        _add_node(scene, (name, _SHARED), _wrapped(f"U_{name}"), _NOISE, band=band, slot=slot, variable=name)
        scene.add_edges_from(((name, _SHARED), (name, world), {"look": look}) for world, look in into.items())


def _add_edge(
    scene: nx.DiGraph, part: Excerpt, cause: tuple[str, int], effect: tuple[str, int], look: Look
) -> None:
    if cause[0] not in part.shown or effect[0] not in part.shown:
        return
    start, end = ((part.shown[name], band) for name, band in (cause, effect))
    if isinstance(start[0], Slot) and isinstance(end[0], Slot) and start[0].first == end[0].first:
        return
    # An edge that stands for several is severed only if they all are.
    if look is not _SEVERED or not scene.has_edge(start, end):
        scene.add_edge(start, end, look=look)


def _finish(scene: nx.DiGraph, titles: dict[int, str], note: str, ax: Axes | None) -> Axes:
    return paint(scene, lay_out(scene), titles, _keys(scene, titles), note, ax)


def _keys(scene: nx.DiGraph, titles: dict[int, str]) -> list[tuple[str, Look, bool]]:
    looks = [look for _, look in scene.nodes(data="look")]
    used = {replace(look, ringed=False) for look in looks}
    boxes = {"observed": _OBSERVED, "set": _SET, "shared noise" if titles else "noise": _NOISE}
    keys = [(text, look, False) for text, look in boxes.items() if look in used]
    if any(look.ringed for look in looks):
        keys.append(("target", Look(style.INK, ringed=True), False))
    edges = {look for _, _, look in scene.edges(data="look")}
    keys += [
        (text, look, True) for text, look in (("cut", _SEVERED), ("policy reads", _READS)) if look in edges
    ]
    return keys

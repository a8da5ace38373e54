"""One self-contained page on a question to any model: the effect, the rungs, the reasons, the assumptions."""

import itertools
from collections.abc import Mapping
from typing import Any

from causalzoo.formats.atomic import atomic_path
from causalzoo.formats.paths import FilePath, checked_extension
from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.graph import draw_with_blanks
from causalzoo.gallery.pages.bars import MOST_OUTCOMES, effect_marks, rung_marks
from causalzoo.gallery.pages.controls import evidence_of
from causalzoo.gallery.pages.pictures import picture
from causalzoo.gallery.pages.rendering import macros, render
from causalzoo.gallery.pages.study import sections
from causalzoo.gallery.pages.views import Explorer, View
from causalzoo.inference.fit_record import as_fitted, is_fitted
from causalzoo.progress import watched
from causalzoo.queries.comparisons.comparing import Comparison
from causalzoo.queries.ranges import LEVEL
from causalzoo.scm.errors import QueryError
from causalzoo.scm.options import check_whole

FEWEST_CASES = 10


@watched
def report(
    comparison: Comparison,
    path: FilePath,
    *,
    level: float | None = None,
    bounds: bool | None = None,
    fewest_cases: int = FEWEST_CASES,
    data: Any = None,
    **reading: Any,
) -> None:
    """Write the result of `compare` as an HTML page that needs no other file and no network.

    Where the model has discrete variables or named policies, the reader can change the evidence and the
    treatment among answers that are computed now. A fit's intervals are at `level`, by default 0.95 where
    they are cheap. `bounds` turns those over all couplings on or off. An answer that is conditional on fewer
    than `fewest_cases` of a fit's cases is withheld.

    With a fit's `data`, and the keywords with which `fit` read them, the page also sets other estimators
    beside the effect and shows the overlap and the balance.
    """
    if not isinstance(comparison, Comparison):
        raise QueryError(f"A report takes the result of compare(...), not a {type(comparison).__name__}.")
    check_whole("fewest_cases", fewest_cases, 0, 10**9)
    if data is None and reading:
        raise QueryError(
            f"A report takes {next(iter(reading))}= only to say how to read data=. Check the name."
        )
    if data is not None:
        as_fitted(comparison.doing.asked.model, "data")
    checked_extension(path, (".html", ".htm"), "write a report to")
    with atomic_path(path) as scratch:
        ranges = LEVEL if level is None else level, bounds, level is not None
        explorer = Explorer(comparison, ranges, fewest_cases)
        study = list(sections(comparison, ranges[0], data, reading)) if explorer.first.summary else []
        scratch.write_bytes(render("report.html", study=study, **_contents(explorer)))


def _contents(explorer: Explorer) -> dict[str, Any]:
    model, known = explorer.model, dict[str, int]()
    # Many views share a part, such as their first three rungs, so each part is written once.
    views = [
        [known.setdefault(part, len(known)) for part in _parts(view).values()] for view in explorer.views()
    ]
    has_diagram = explorer.asked.has_diagram
    return {
        "model": model,
        "explorer": explorer,
        # The study's sections are for the treatment and the cases that were asked about.
        "studied": explorer.chosen[: 1 + sum(not menu.factual for menu in explorer.menus)],
        "title": explorer.first.title,
        "shown": _parts(explorer.first),
        "views": views,
        "fragments": list(known),
        "fit": repr(model).splitlines() if is_fitted(model) else [],
        # A zoo model describes what its own numbers show, which must not pass as a finding from data.
        "description": "" if is_fitted(model) else model.story.description,
        "graphs": _diagrams(explorer, twin=False) if has_diagram else [],
        "twins": _diagrams(explorer, twin=True) if has_diagram and explorer.asked.do else [],
    }


def _parts(view: View) -> dict[str, str]:
    """The markup of each place on the page that follows the question."""
    write, summary = macros("view.html"), view.summary
    rungs = rung_marks(summary) if summary else [None] * 4
    marks = effect_marks(summary.effect) if summary and summary.effect else []
    return {
        "title": write.title(view.title),
        "effect": write.effect(summary and summary.effect, marks, view.missing.get(0)),
        **{f"rung{place}": write.rung(own, view.missing.get(place)) for place, own in enumerate(rungs)},
        "notes": write.notes(summary, MOST_OUTCOMES),
        "reasons": write.reasons(summary.reasons if summary else []),
        "coupling": write.coupling(view.coupling),
    }


def _diagrams(explorer: Explorer, twin: bool) -> list[dict[str, Any]]:
    """One for each set of treatments that cut the same edges, with boxes for the values of the menus."""
    asked, model = explorer.asked, explorer.model
    menus = {
        menu.name: (place, menu) for place, menu in enumerate(explorer.menus, 1) if twin or not menu.factual
    }
    states = {name: menu.states for name, (_, menu) in menus.items()}
    evidence = evidence_of(asked.imagining if twin else asked.baseline)
    targets = [variable.name for variable in asked.doing.variables]
    groups: dict[Any, dict[int, Mapping[str, Any]]] = {}
    for place, do in enumerate(explorer.treatments.values()):
        edges = frozenset((name, tuple(getattr(value, "reads", ()))) for name, value in do.items())
        groups.setdefault(edges, {})[place] = do
    about = "The factual and the altered world" if twin else f"The causal diagram of {model.name}"
    drawings = []
    for cuts in groups.values():
        with style.detached():
            ax, blanks = draw_with_blanks(model, evidence, states, list(cuts.values()), targets, twin)
            drawn: Any = ax.figure
            image = picture(drawn, about)
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        boxes = [
            (blank, label, 0 if blank.is_set else menus[blank.name][0], option)
            for blank in blanks
            for label, option in zip(blank.labels, cuts if blank.is_set else itertools.count(1), strict=False)
        ]
        frame = left, top, right - left, bottom - top
        drawings.append({"picture": image, "frame": frame, "treatments": list(cuts), "boxes": boxes})
    return drawings

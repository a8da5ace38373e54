"""One self-contained page on a named effect that is no plain comparison of two treatments."""

import contextlib
from typing import Any

from causalzoo.formats.atomic import atomic_path
from causalzoo.formats.paths import FilePath, checked_extension
from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.graph import draw_graph
from causalzoo.gallery.pages.outputs import table_of
from causalzoo.gallery.pages.pictures import picture
from causalzoo.gallery.pages.rendering import render
from causalzoo.gallery.pages.report import FEWEST_CASES
from causalzoo.gallery.pages.views import fewest_treated, withheld_text
from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.answers import Answer
from causalzoo.queries.comparisons.small_cells import cases_with, conditions_of
from causalzoo.queries.text.display import Page
from causalzoo.scm.errors import UnfollowableError


def report_effect(effect: Answer, page: Page, treatments: tuple[Any, ...], path: FilePath) -> None:
    """`page` is the effect as it is printed, and `treatments` are the two that it compares."""
    checked_extension(path, (".html", ".htm"), "write a report to")
    model: Any = effect.asked.model
    title, rows, sentences = page
    if fitted := is_fitted(model):
        conditions = conditions_of(effect.asked)
        if min(cases_with(model, conditions), fewest_treated(model, conditions, *treatments)) < FEWEST_CASES:
            rows, sentences = [], [withheld_text(FEWEST_CASES)]
    diagram = None
    with style.detached(), contextlib.suppress(UnfollowableError):  # such a program has no diagram
        drawn: Any = draw_graph(model).figure
        diagram = picture(drawn, f"The causal diagram of {model.name}")
    fit = repr(model).splitlines() if fitted else []
    text = render("effect.html", title=title, page=table_of(("", rows, sentences)), fit=fit, diagram=diagram)
    with atomic_path(path) as scratch:
        scratch.write_bytes(text)

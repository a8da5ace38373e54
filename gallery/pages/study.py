"""What an analyst sends along with an effect: its curve, the other estimators, overlap and sensitivity."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from causalzoo.formats.long import split_slice
from causalzoo.gallery.figures import style
from causalzoo.gallery.pages.outputs import table_of
from causalzoo.gallery.pages.pictures import Picture, picture
from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.comparisons.ladder import Ladder
from causalzoo.queries.effects.curves import dose_response
from causalzoo.queries.effects.over_time import over_time
from causalzoo.queries.effects.sensitivity import sensitivity
from causalzoo.queries.evidence import is_cohort
from causalzoo.queries.fitting.estimators import compare_estimators
from causalzoo.queries.text.display import Page, frame_rows
from causalzoo.scm.errors import NotExactError, QueryError, SamplingError, TooLargeError

_REFUSALS = (NotExactError, QueryError, SamplingError, TooLargeError)
_NEEDS_DATA = (
    "A fit keeps no rows. To see the other estimators, the overlap and the balance, write the report with "
    "the study's table: data=, or --data on the command line."
)

_REFITTED = (
    "The model was fitted afresh for this table, so its g-formula can differ a little from the effect above."
)


class Section(NamedTuple):
    heading: str
    tables: list[dict[str, Any]]
    pictures: list[Picture]


def sections(comparison: Ladder, level: float, data: Any, reading: Mapping[str, Any]) -> Iterator[Section]:
    """For the question that was asked. Where a part cannot be worked out, its section gives the reason."""
    (model, _, _, settings), (target, *others) = comparison.doing.asked, comparison.doing.variables
    if others or not comparison.do or is_cohort(comparison.given) or not comparison.has_diagram:
        return
    do, versus, given = comparison.do, comparison.versus, comparison.given
    shared: Any = {"event": comparison.event, "level": level, "seed": settings.seed}
    shared["progress"] = settings.progress
    (treatment, value), *more = do.items()
    if not more and model.states(treatment) is None and isinstance(value, int | float):
        yield _section(
            "Dose and response",
            lambda: _drawn(dose_response(model, treatment, target.name, given=given, **shared)),
        )
    if not is_fitted(model):
        return
    if sliced := split_slice(target.name):
        stem = sliced[0]

        def curves() -> tuple[list[Page], list[Any]]:
            found = over_time(model, stem, do, versus, scale=comparison.scale, given=given, **shared)
            return found.pages(), [found.plot(arms=True), found.plot()]

        if f"{stem}_{sliced[1] - 1}" in model.mechanisms:
            yield _section("Over time", curves)
    if data is None or comparison.baseline.asked.question.evidence:
        reason = _NEEDS_DATA if data is None else "They are for all cases, and this question is about some."
        yield _section("Other estimators", lambda: ([("", [], [reason])], []))
    else:
        yield from _estimators(compare_estimators(model, data, target.name, do, versus, **shared, **reading))
    effect: Any = comparison.effect
    yield _section("Could a hidden confounder explain it?", lambda: _drawn(sensitivity(effect, level)))


def _estimators(found: Any) -> Iterator[Section]:
    def groups() -> tuple[list[Page], list[Any]]:
        title = "Each covariate's standardised difference between the groups, before and after weighting"
        return [(title, frame_rows(found.balance.round(3)), [])], [found.plot_overlap(), found.plot_balance()]

    yield _section("Other estimators", lambda: ([*found.pages(), ("", [], [_REFITTED])], [found.plot()]))
    yield _section("Overlap and balance", groups)


def _drawn(result: Any) -> tuple[list[Page], list[Any]]:
    drawn = []
    with contextlib.suppress(QueryError):  # the table's notes say why there is no figure
        drawn.append(result.plot())
    return result.pages(), drawn


def _section(heading: str, work: Callable[[], tuple[list[Page], list[Any]]]) -> Section:
    with style.detached():
        try:
            pages, axes = work()
        except _REFUSALS as refusal:
            pages, axes = [("", [], [f"This could not be worked out. {refusal}"])], []
        return Section(heading, list(map(table_of, pages)), [picture(ax.figure) for ax in axes])

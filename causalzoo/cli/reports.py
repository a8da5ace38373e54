"""`--report`: the web page of a comparison, or of an effect."""

from argparse import Namespace
from typing import Any

from causalzoo.cli.answers import answer_page
from causalzoo.cli.flags import with_flags
from causalzoo.cli.inputs import event_of, layout_of, options_of
from causalzoo.gallery.pages.effect import report_effect
from causalzoo.gallery.pages.report import report
from causalzoo.queries.answers import Answer
from causalzoo.queries.comparisons.comparing import Comparison, compare
from causalzoo.queries.text.display import Page
from causalzoo.scm.model import Model


def write_comparison(arguments: Namespace, comparison: Comparison) -> None:
    more = options_of(arguments, "bounds fewest_cases data weights weighting cluster") | layout_of(arguments)
    report(comparison, arguments.report, level=arguments.interval, **more)


def write_effect(
    arguments: Namespace, effect: Answer, model: Model, given: dict[str, Any], outcome: str, *arms: Any
) -> Page | None:
    """A plain contrast of the two `arms` gets their whole comparison. Any other returns its printed page."""
    if arguments.verb in ("contrast", "average_effect"):
        comparison = compare(model, outcome, arms[0], given or None, versus=arms[1], **options_of(arguments))
        event = event_of(model, outcome, arguments.event)
        write_comparison(arguments, comparison.knowing(effect=effect, scale=arguments.scale, event=event))
        return None
    title, rows, notes = page = answer_page(effect, arguments)
    report_effect(effect, (title, rows, list(map(with_flags, notes))), arms, arguments.report)
    return page

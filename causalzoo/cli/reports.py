"""A comparison of the rungs as the flags ask for it, and its web page."""

from argparse import Namespace
from typing import Any

from causalzoo.cli.inputs import event_of, layout_of, options_of
from causalzoo.queries.comparisons.comparing import Comparison, compare
from causalzoo.scm.model import Model


def compared(
    arguments: Namespace, model: Model, targets: list[str], do: Any, versus: Any, *evidence: dict[str, Any]
) -> Comparison:
    """`evidence` is what is given, and then what is factual."""
    event, options = event_of(model, targets[0], arguments.event), options_of(arguments)
    known = [own or None for own in evidence]
    result = compare(model, targets, do, *known, versus=versus, scale=arguments.scale, event=event, **options)
    if arguments.report:
        from causalzoo.gallery.pages.report import report

        more = options_of(arguments, "bounds fewest_cases data weights weighting cluster")
        report(result, arguments.report, level=arguments.interval, **more, **layout_of(arguments))
    return result

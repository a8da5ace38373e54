"""`compare`."""

from argparse import Namespace
from typing import Any

from causalzoo.cli.answers import answer_data, by_state, by_target, range_options
from causalzoo.cli.assignments import evidence
from causalzoo.cli.inputs import (
    default_do,
    do_of,
    event_of,
    given_of,
    model_of,
    options_of,
    targets_of,
    versus_of,
)
from causalzoo.cli.rungs import has_cohort
from causalzoo.cli.terminal import Output, width
from causalzoo.queries.answers import Answer
from causalzoo.queries.comparisons import comparing
from causalzoo.queries.comparisons.ladder import RUNGS
from causalzoo.queries.rungs import counterfactual
from causalzoo.queries.text.comparisons.layout import summary_text
from causalzoo.queries.text.comparisons.summary import summarise
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model


def compare(arguments: Namespace) -> Output:
    model = model_of(arguments)
    targets, do = targets_of(model, arguments), do_of(model, arguments)
    if not arguments.report and (arguments.data or arguments.fewest_cases is not None):
        raise QueryError("--data and --fewest-cases shape the page, so they go with --report FILE.html.")
    settings = default_do(model) if do is None else do
    if has_cohort(arguments, "report versus versus_policy scale event"):
        return _for_cohort(arguments, model, targets, settings)
    given, factual = evidence(model, arguments.given), evidence(model, arguments.factual, "--factual")
    keywords = {"versus": versus_of(model, arguments), "event": event_of(model, targets[0], arguments.event)}
    keywords |= options_of(arguments) | options_of(arguments, "scale")
    result = comparing.compare(model, targets, do, given or None, factual or None, **keywords)
    if arguments.report:
        from causalzoo.cli.reports import write_comparison

        write_comparison(arguments, result)
    written = f"\nWrote {arguments.report}." if arguments.report else ""

    def text() -> str:
        return summary_text(summarise(result, *range_options(arguments)), width()) + written

    return Output(text, lambda: _data(result, arguments))


def _data(result: comparing.Comparison, arguments: Namespace) -> dict[str, Any]:
    summary = summarise(result, *range_options(arguments))
    figures, opening = summary.figures, summary.effect
    effect = result.effect if opening and opening.lines else None
    gap = None if result.seeing is None else figures.values[1:2] - figures.values[2:3]
    return {
        "effect": effect and answer_data(effect, arguments),
        "headline": opening and " ".join(sentence.strip() for sentence in opening.sentences),
        **{
            rung: None if answer is None else answer_data(answer, arguments)
            for rung, answer in zip(RUNGS, result.answers, strict=True)
        },
        "gap": by_state(figures.states, gap) or by_target(result.doing, gap),
        "backdoors": [str(path) for path in result.backdoors],
        "reasons": [" ".join([one.text, "; ".join(one.paths)]).strip() for one in summary.reasons],
        "report": arguments.report,
    }


def _for_cohort(arguments: Namespace, model: Model, targets: list[str], do: dict[str, Any]) -> Output:
    """Imagining knows a row's whole record. Seeing and doing know what the treatment cannot change."""
    from causalzoo.cli.cohorts import answer_cohort
    from causalzoo.formats.columns import match_columns

    facts = evidence(model, arguments.factual, "--factual")
    late = set(do)
    for name, variable in model.mechanisms.items():
        if late.intersection(variable.parents):
            late.add(name)
    hidden = {*late, *targets, *facts}

    def query(rows: Any, options: Any) -> dict[str, Answer]:
        early = [
            column for name, column in match_columns(rows, model.mechanisms).items() if name not in hidden
        ]
        before = comparing.compare(model, targets, do, rows[early], **options)
        seeing = {" seeing": before.seeing} if before.seeing and not before.unseen_treatments else {}
        imagining = counterfactual(model, targets, do, rows, **options)
        return {**seeing, " doing": before.doing, " imagining": imagining}

    note = "Seeing and doing use only the columns that the treatment cannot change. Imagining uses them all."
    return answer_cohort(arguments, model, query, given_of(model, arguments), [note])

"""The verbs that give one answer, or one for each row of a cohort."""

import functools
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from causalzoo.cli.answers import answer_output
from causalzoo.cli.inputs import (
    arms_of,
    default_do,
    do_of,
    event_of,
    given_of,
    model_of,
    options_of,
    picked,
    targets_of,
    versus_of,
)
from causalzoo.cli.outputs import write_figure
from causalzoo.cli.results import rewrapped
from causalzoo.cli.terminal import Output
from causalzoo.queries import explanations, rungs
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import target_names
from causalzoo.queries.text.effects import compared_text, scaled_title, with_given
from causalzoo.queries.text.phrases import evidence_text
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model


def observe(arguments: Namespace) -> Output:
    model = model_of(arguments)
    query = functools.partial(rungs.observe, model, targets_of(model, arguments))
    return respond(arguments, model, query, given_of(model, arguments))


def altered(arguments: Namespace) -> Output:
    """`intervene` and `counterfactual`."""
    model, targets, do, given = _altered(arguments, imagined=arguments.verb == "counterfactual")
    query = functools.partial(getattr(rungs, arguments.verb), model, targets, do)
    return respond(arguments, model, query, given)


def contrast(arguments: Namespace) -> Output:
    model, targets, do, given = _altered(arguments, imagined=False)
    versus, event = versus_of(model, arguments), event_of(model, targets[0], arguments.event)

    def query(**keywords: Any) -> Answer:
        answer = rungs.contrast(model, targets, do, versus, scale=arguments.scale, event=event, **keywords)
        if arguments.policy or arguments.versus_policy:
            # Any two policies on the same variables would read alike.
            first = ", ".join(arguments.policy + arguments.do) or "the default action"
            second = ", ".join(arguments.versus_policy + arguments.versus) or "no change"
            outcome = targets[0] if answer.measure is None else answer.measure.title
            title = scaled_title(compared_text(outcome, [first, second]), answer.scale)
            answer.title = with_given(title, evidence_text(answer.asked))
        return answer

    return respond(arguments, model, query, given, (targets[0], do, versus or {}))


def effect(arguments: Namespace) -> Output:
    """Any of the named effects, by the verb's name."""
    from causalzoo.queries.effects import named, studies

    model = model_of(arguments)
    treatment, (outcome,) = model.variable(arguments.treatment).name, target_names(model, arguments.outcome)
    keywords = arms_of(model, arguments, treatment) | options_of(arguments, "scale")
    keywords["event"] = event_of(model, outcome, arguments.event)
    if arguments.mediator:
        keywords |= {"mediators": arguments.mediator, "total": arguments.total}
    query = functools.partial(getattr(named, arguments.verb), model, treatment, outcome, **keywords)
    sides = keywords.get("treated"), keywords.get("untreated")
    arms = arguments.report and studies.study(model, treatment, outcome, *sides, None, None, {})
    subject = arms and (outcome, arms.treated, arms.untreated)
    return respond(arguments, model, query, given_of(model, arguments), subject)


def most_probable(arguments: Namespace) -> Output:
    model = model_of(arguments)
    found = explanations.most_probable(model, given_of(model, arguments), do_of(model, arguments))
    return Output(lambda: rewrapped(found), lambda: picked(found, "values probability log_probability"))


def _altered(arguments: Namespace, imagined: bool) -> tuple[Model, Any, Any, dict[str, Any]]:
    """Without --do or --policy the model's own question fills in what is left out, as in `compare`."""
    model = model_of(arguments)
    targets, do, given = targets_of(model, arguments), do_of(model, arguments), given_of(model, arguments)
    if do is None and not (given or arguments.cohort):
        given = {**model.story.given, **(model.story.factual if imagined else {})}
    return model, targets, default_do(model) if do is None else do, given


def respond(
    arguments: Namespace,
    model: Model,
    query: Callable[..., Answer],
    given: dict[str, Any],
    subject: Any = None,
) -> Output:
    """Put `query(given=..., **options)` once, or to each row of the cohort.

    The `subject` of a report is an outcome and the two interventions that are compared.
    """
    if has_cohort(arguments, "plot draw report"):
        from causalzoo.cli.cohorts import answer_cohort

        return answer_cohort(arguments, model, lambda rows, more: {"": query(given=rows, **more)}, given)
    answer, page = query(given=given, **options_of(arguments)), None
    if arguments.plot is not None:
        write_figure(arguments.plot, answer.plot, density=bool(arguments.quantile or arguments.cdf) or None)
    if arguments.report:
        from causalzoo.cli.reports import write_effect

        page = write_effect(arguments, answer, model, given, *subject)
    return answer_output(answer, arguments, page)


def has_cohort(arguments: Namespace, only_for_one: str) -> bool:
    if arguments.cohort is None:
        if arguments.output is not None or arguments.ignore:
            raise QueryError("-o and --ignore go with --cohort FILE. To keep one answer, use --json > FILE.")
        return False
    for name in options_of(arguments, only_for_one):
        hint = "" if name in ("plot", "draw", "report") else ", or use contrast for the effect in each row"
        flag = name.replace("_", "-")
        raise QueryError(f"--{flag} is for one question, so it cannot go with --cohort. Leave one out{hint}.")
    if arguments.output is None:
        raise QueryError("--cohort needs -o FILE, the table to write the answers to.")
    return True

"""How an answer reads: its table, and the sentences on what it rests on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from causalzoo.inference.estimates import IMPOSSIBLE, TOO_FEW_DRAWS
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.queries.estimated import Asked, Estimated
from causalzoo.queries.text.display import MOST_LINES, Page, exact_text, label_text, number_text, sampled_how
from causalzoo.queries.text.phrases import assumed_couplings, evidence_text, listed, world_text
from causalzoo.scm.values import yes_and_no

_SLIGHT = 0.1  # of an interval's half width


def answer_rows(answer: Estimated) -> list[list[str]]:
    estimate, index = answer.estimate, answer.asked.evidence.index
    means, spreads = answer.moments(estimate)
    names = [variable.name for variable in answer.variables]
    columns: list[tuple[str, list[str]]] = []
    states = answer.states or []
    if estimate.probs is not None and (len(states) <= MOST_LINES or means is None):
        shown = list(state_labels(answer).items())[:MOST_LINES]
        columns += [(label, [_chance_text(p) for p in estimate.probs[:10, cell]]) for cell, label in shown]
        if len(states) > MOST_LINES:
            columns.append((f"and {len(states) - MOST_LINES:,} more", ["…"] * len(estimate.probs[:10])))
    if not columns or any(variable.states is None for variable in answer.variables):
        for word, array in (("mean", means), ("sd", spreads)):
            for name, column in zip(names, [] if array is None else array[:10].T, strict=False):
                columns.append((f"{word} {name}" if names[1:] else word, list(map(number_text, column))))
    if index is None:
        return [[heading, cells[0]] for heading, cells in columns]
    body = [[str(label), *(cells[row] for _, cells in columns)] for row, label in enumerate(index[:10])]
    more = [["…"] * (len(columns) + 1)] if len(index) > 10 else []
    return [["", *(heading for heading, _ in columns)], *body, *more]


def state_labels(answer: Estimated) -> dict[int, str]:
    """By cell of `probs`. One state of two says it all in a contrast, and for a fitted model's yes or no."""
    (variable, *others), states = answer.variables, answer.states or []
    usual = yes_and_no(variable)
    is_enough = answer.asked.question.signs is not None or (usual and is_fitted(answer.asked.model))
    if others or len(variable.states or ()) != 2 or not is_enough:
        return dict(enumerate(map(label_text, states)))
    cell = variable.codes[usual[0]] if usual else 1
    return {cell: f"{variable.name} = {label_text(states[cell])}"}


def with_ranges(answer: Estimated, rows: list[list[str]], ranges: Mapping[str, Any]) -> list[list[str]]:
    """One case's table, with a column for each labelled pair of ends."""
    names = [variable.name for variable in answer.variables]
    text: Callable[[float], str] = number_text
    if answer.has_states:
        cells, text = {label: cell for cell, label in state_labels(answer).items()}, "{:.4f}".format
    elif names[1:]:
        cells = {f"mean {name}": cell for cell, name in enumerate(names)}
    else:
        cells = {"mean" if rows[1:] else rows[0][0]: 0}

    def spans(label: str) -> list[str]:
        ends = (
            [text(end[0, cells[label]]) for end in own] if label in cells else [] for own in ranges.values()
        )
        return [" to ".join(pair) for pair in ends]

    return [["", "", *ranges], *([*row, *spans(row[0])] for row in rows)] if ranges else rows


def error_matters(stderr: Any, lower: Any, upper: Any) -> bool:
    """Whether the Monte Carlo error would show beside an interval, or there is no interval."""
    return not np.all(stderr <= _SLIGHT * (upper - lower) / 2 + 1e-12)


def beside_interval(answer: Estimated, sentences: Sequence[str], lower: Any, upper: Any) -> list[str]:
    """Less the method, if its error is slight. Beside an interval, "Exact" would only mislead."""
    is_slight = not error_matters(answer.stderr, 0, np.max(upper - lower))
    own = method_note(answer) if is_slight and answer.asked.model.society is None else None
    return [sentence for sentence in sentences if sentence != own]


def _chance_text(chance: float) -> str:
    return f"{chance:.1e}" if 0 < abs(chance) < 5e-5 else f"{chance:.4f}"


def notes(answer: Estimated) -> list[str]:
    sentences = [method_note(answer), *absence_notes(answer), *cohort_notes(answer), *coupling_notes(answer)]
    return sentences + answer.asked.model.caveats(answer)


def method_note(answer: Estimated) -> str:
    estimate = answer.estimate
    answered = estimate.status == 0
    if answer.method == "exact" or estimate.samples is None or not answered.any():
        return exact_text(answer.asked.model) if answer.method == "exact" else "Sampled."
    error, most, how = np.nanmax(answer.stderr), estimate.samples.max(), sampled_how(answer.method)
    if most == 1 and answer.method == "pyro":
        return "Run through Pyro, with nothing left to chance."
    if answer.asked.evidence.index is not None:
        return f"{how}, with up to {most:,} draws a row: standard error at most {error:.2g}."
    return f"{how}, {most:,} draws ({answer.effective_samples:,.0f} effective): standard error {error:.2g}."


def absence_notes(answer: Estimated) -> list[str]:
    absent = answer.estimate.absent
    if absent is None or not (absent > 0).any():
        return []
    names = " or ".join(variable.name for variable in answer.variables)
    share = f"{'up to ' * (len(absent) > 1)}{np.nanmax(absent):.1%}"
    return [f"The model does not declare {names} in {share} of the cases. The answer is about the others."]


def explanation_page(asked: Asked, values: Mapping[str, Any], probability: float) -> Page:
    changes = world_text(asked.model, next((w for w, _ in asked.question.targets), UNTOUCHED))
    seen = evidence_text(asked)
    under, given = f" under do({changes})" * bool(changes), f", given {seen}" * bool(seen)
    rows = [[name, label_text(value)] for name, value in values.items()]
    sentences = [f"All of these together have the probability {probability:.4g}.", exact_text(asked.model)]
    return f"The most probable explanation{under}{given}", rows, sentences


def coupling_notes(answer: Estimated) -> list[str]:
    question = answer.asked.question
    joined = len({world for world, _ in (*question.targets, *answer.asked.evidence.places)}) > 1
    if question.signs is not None:
        # A difference of means is the same under every coupling, unless evidence ties the worlds together.
        joined = bool(question.evidence)
    if answer.coupling and (joined or question.signs is None):
        return assumed_couplings(answer.coupling)
    return ["Coupling: none matters here, since no noise has to be carried between worlds."] if joined else []


def cohort_notes(answer: Estimated) -> list[str]:
    if answer.asked.evidence.index is None:
        return []
    status = answer.estimate.status
    return row_notes(
        len(status), int((status == IMPOSSIBLE).sum()), int((status == TOO_FEW_DRAWS).sum()), answer.ignored
    )


def row_notes(rows: int, impossible: int, unanswered: int, ignored: Sequence[object]) -> list[str]:
    sentences = [f"{rows:,} rows, of which {impossible:,} impossible under the model."]
    if unanswered:
        sentences.append(
            f"Too unlikely to sample, and left without an answer: {unanswered:,}. Pass more samples."
        )
    if ignored:
        sentences.append(f"Columns ignored, as they are no variable: {listed(ignored, 20)}.")
    return sentences

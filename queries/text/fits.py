"""What a fit and its answers say of themselves, in sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from causalzoo.inference.fit_record import Fit, is_fitted
from causalzoo.inference.posterior import ENSEMBLE, HELD, LAST_LAYER, SVI
from causalzoo.inference.regression.hazards import has_events
from causalzoo.queries.fitting.intervals import interval_arrays, worst_case_arrays
from causalzoo.queries.fitting.reliance import requisite
from causalzoo.queries.fitting.support import support
from causalzoo.queries.text.answers import beside_interval, state_labels, with_ranges
from causalzoo.queries.text.display import Page, number_text
from causalzoo.queries.text.events import risk_notes
from causalzoo.queries.text.phrases import listed
from causalzoo.queries.text.ranges import INTERVAL, without_interval
from causalzoo.queries.text.support import origin_notes, share_text, support_notes
from causalzoo.scm.errors import CausalZooError
from causalzoo.scm.model import Model, Variable

_SUPPORT = "Support:"
_MOST_SAMPLED = 40  # mechanisms behind a sampled answer whose interval is worked out just to print it
_MOST_EXACT = 300
_NOTABLY_WIDER = 1.1
_METHODS = {
    "conjugate": "conjugate updates",
    "EM": "EM with a Laplace posterior",
    "Laplace": "a Laplace fit",
    "reweighting": "reweighting the independent units",
    "prior": "the prior alone",
    "given": "your own draws",
    "held": "your own values",
    ENSEMBLE: "an ensemble of networks",
    LAST_LAYER: "an ensemble of networks with last-layer Laplace fits",
}
_OF_METHODS = {
    ENSEMBLE: "The interval carries the uncertainty of the weights of {} by an ensemble of networks.",
    LAST_LAYER: "The interval carries the uncertainty of the weights of {} by an ensemble of networks, "
    "each with a last-layer Laplace fit. Their shared error is left out, so it errs on the narrow side.",
    SVI: "The draws for {} come from SVI, whose normal guide can understate a skewed or curved posterior.",
    HELD: "posterior= has no draws of some parameters of {}, which keep your values. The interval leaves out "
    "their uncertainty.",
}


def is_cheap(answer: Any) -> bool:
    """Whether a fitted answer's interval and support are worth working out just to show it."""
    is_contrast = answer.asked.question.signs is not None  # which says little without its interval
    is_quick = answer.method == "exact" or is_contrast or has_events(answer.asked.model)
    if answer.asked.evidence.index is not None:
        return False
    return sum(own.has_noise for own in requisite(answer.asked)) <= (
        _MOST_EXACT if is_quick else _MOST_SAMPLED
    )


def summary(model: Fit) -> list[str]:
    report, posterior = model.report, model.posterior
    cases = f" ({report.cases:,.10g} cases)" if report.cases != report.rows else ""
    methods: Counter[str] = Counter()
    internal = {name for own in model.mechanisms.values() if own.internal for name in own.parameters}
    for name, parameter in model.parameters.items():
        methods[posterior.methods[name]] += parameter.value.numel() * (name not in internal)
    absent = [
        n
        for n, own in model.mechanisms.items()
        if own.law.noise and not own.internal and n not in {*report.observed, *report.hidden}
    ]
    lists = {
        "Never observed, and summed out": report.hidden,
        "Not in the data, nor is anything that they cause": absent,
        "Kept as written, and not fitted": report.written,
        "Columns ignored, as they are no variable": report.ignored,
    }
    times = model.blueprint.get("imputations")
    filled = f"imputed {times} times, where they bear on a filled cell" if times else "summed out"
    visits = ", counting those of missed visits," if model.blueprint.get("times") else ""
    sentences = [
        f"{model.name}, fitted to {report.rows:,} rows{cases} with {report.cells:,} filled cells",
        "Method: "
        + "; ".join(
            f"{_METHODS.get(one, one)} for {n:,} number{'s' * (n > 1)}" for one, n in methods.items() if n
        )
        + ".",
        f"{report.blanks:,} blank cells{visits} were {filled}, and no row was dropped. They are assumed "
        "missing at random: whether a cell is blank may depend on the cells that are filled, but not on its "
        "own value."
        if report.blanks
        else "No cell is blank.",
        *["The rows carry survey weights, which the intervals allow for."] * report.survey,
        *[f"The intervals allow for the cases falling into {report.clusters or 0:,} clusters."]
        * bool(report.clusters),
        *[f"{report.ended:,} cells that follow an absorbing state were not counted."] * bool(report.ended),
        *(f"{heading}: {listed(names, 12)}." for heading, names in lists.items() if names),
        *dict.fromkeys(sentence for _, sentence in report.remarks),
    ]
    return sentences + _trouble_notes(posterior.troubles, model.parameters)


def caveats(model: Fit, answer: Any, spans: bool = True) -> list[str]:
    """Without `spans` the interval and the worst case are not worked out."""
    report, posterior = model.report, model.posterior
    fitted = (
        f"Fitted to {report.cases:,.10g} cases"
        + ", with blanks assumed missing at random" * bool(report.blanks)
        + "."
    )
    if answer is None:
        untouched = [name for name in model.parameters if posterior.methods[name] == "prior"]
        return [
            fitted,
            *origin_notes(untouched, report.written, report.illustrative),
            *_trouble_notes(posterior.troubles, model.parameters),
        ]
    nodes = requisite(answer.asked)
    names = {node.variable.name for node in nodes}
    try:
        lead = _measured_notes(answer, spans) if is_cheap(answer) else []
    except CausalZooError:  # printing must not fail; `.interval()` gives the reason
        lead = []
    return [
        *(lead or [f"{INTERVAL}s and support are worked out on request: .interval() and .support."]),
        *support_notes(answer.support if lead else support(answer, measured=False)),
        *risk_notes(answer.asked.model, model.blueprint, answer.asked.question),
        *_beyond_the_data(model, answer),
        *dict.fromkeys(sentence for about, sentence in report.remarks if names.issuperset(about)),
        *_method_notes(posterior.methods, [node.variable for node in nodes]),
        *_trouble_notes(posterior.troubles, {name for node in nodes for name in node.variable.parameters}),
        fitted,
    ]


def caveats_without_spans(answer: Any) -> list[str]:
    """For a display that has intervals of its own, as a curve does."""
    model = answer.asked.model
    if not is_fitted(model):
        return model.caveats(answer)
    return without_interval(Model.caveats(model, answer) + caveats(model, answer, spans=False))


def answer_page(answer: Any) -> Page:
    """The interval stands beside the point, if it is cheap enough to be among the notes."""
    rows, notes = answer.rows(), answer.notes
    if any(note.startswith(f"{INTERVAL}:") for note in notes):
        ends = interval_arrays(answer)
        rows = with_ranges(answer, rows, {INTERVAL: ends})
        notes = beside_interval(answer, without_interval(notes), *ends)
    return answer.title, rows, notes


def _measured_notes(answer: Any, spans: bool) -> list[str]:
    if not spans:
        return [share_note({"": answer.support})]
    ends = np.stack(interval_arrays(answer))
    found = [f"{INTERVAL}: {_ends_text(answer, ends)}.", share_note({"": answer.support})]
    worst = ends if _has_withheld_counts(answer.support) else worst_case_arrays(answer)
    if np.ptp(worst, axis=0).sum() > _NOTABLY_WIDER * np.ptp(ends, axis=0).sum():
        found.append(
            f"Worst case, if kinds of case never seen could have any outcome: {_ends_text(answer, worst)}."
        )
    return found


def _ends_text(answer: Any, ends: np.ndarray) -> str:
    lower, upper = ends[:, 0]
    means = dict(enumerate(f"mean {own.name}" for own in answer.variables))
    labels = state_labels(answer) if answer.has_states else means
    text = "{:.4f}".format if answer.has_states else number_text
    spans = {label: f"[{text(lower[cell])}, {text(upper[cell])}]" for cell, label in labels.items()}
    return listed(spans.values() if len(spans) == 1 else map(" ".join, spans.items()), 6)


def _has_withheld_counts(support: Any) -> bool:
    counts = support.answer.asked.model.posterior.counts
    return any(counts[name].min() < 0 for name in support.shares if name in counts)


def share_note(supports: Mapping[str, Any]) -> str:
    """One statement for the supports of one answer or several, by the name that tells them apart."""
    thin = {name: own for name, own in supports.items() if own.totals[0, 1] > 0}
    if not thin:
        return f"{_SUPPORT} every combination of discrete parents that it rests on has data."
    shares = [(variable, own[0]) for support in thin.values() for variable, own in support.shares.items()]
    worst, _ = max(shares, key=lambda item: item[1][1])
    none, little, _ = np.max([own.totals[0] for own in thin.values()], 0)
    posterior = next(iter(thin.values())).answer.asked.model.posterior
    most = "up to " * bool(little >= 0.001) + share_text(little)
    if any(map(_has_withheld_counts, thin.values())):
        return (
            f"{_SUPPORT} {most} rests on kinds of case seen under ten times, mainly in {worst}. The saved "
            "fit withholds their counts."
        )
    where = f", most in {max(thin, key=lambda name: thin[name].totals[0, 1])}" * (len(supports) > 1)
    return (
        f"{_SUPPORT} {most} rests on kinds of case seen under five times "
        f"({share_text(none)} never){where}. They are mainly in {worst}, whose "
        + ("prior" if worst in posterior.prior_cases else "formula")
        + " fills them in."
    )


def with_one_share_note(notes: Mapping[str, list[str]], answers: Mapping[str, Any]) -> dict[str, list[str]]:
    """Several answers' caveats, by name, with the same statement of support in each."""
    stated = [name for name, own in notes.items() if any(note.startswith(_SUPPORT) for note in own)]
    joint = share_note({name: answers[name].support for name in stated})
    return {
        name: [joint if note.startswith(_SUPPORT) else note for note in own] for name, own in notes.items()
    }


def _method_notes(methods: Mapping[str, str], variables: list[Variable]) -> list[str]:
    named = {
        method: dict.fromkeys(own.name for own in variables if method in map(methods.get, own.parameters))
        for method in _OF_METHODS
    }
    return [_OF_METHODS[method].format(listed(names)) for method, names in named.items() if names]


def _trouble_notes(troubles: Mapping[str, str], parameters: Iterable[str]) -> list[str]:
    found = {troubles[name]: name for name in sorted(parameters, reverse=True) if name in troubles}
    return [
        f"The fit has not converged: for {name}, {trouble}. Its numbers and intervals may be wrong. Try "
        "more draws=, another method= or firmer priors."
        for trouble, name in found.items()
    ]


def _beyond_the_data(model: Fit, answer: Any) -> list[str]:
    question, ranges = answer.asked.question, model.report.ranges
    values = [
        item for world, _ in question.targets for item in world.settings.items() if isinstance(item[1], float)
    ]
    values += [(name, allowed.point) for (_, name), allowed in question.allowed if allowed.point is not None]
    return [
        f"{name} = {value:g} lies outside the data, which run from {ranges[name][0]:g} to "
        f"{ranges[name][1]:g}."
        for name, value in dict.fromkeys(values)
        if name in ranges and not ranges[name][0] <= value <= ranges[name][1]
    ]

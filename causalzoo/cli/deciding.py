"""`optimize` and `value_of_information`."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from causalzoo.cli.assignments import evidence, named, one_value, split
from causalzoo.cli.inputs import do_of, given_of, literal, model_of, options_of, picked
from causalzoo.cli.results import rewrapped
from causalzoo.cli.terminal import Output
from causalzoo.queries.decisions import information, optimizing
from causalzoo.queries.decisions.files import entries_of
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.states import match_state
from causalzoo.scm.values import as_number, state_numbers

_WORTH = "value cost net stderr method proven changes"


def optimize(arguments: Namespace) -> Output:
    model = model_of(arguments)
    best = optimizing.optimize(model, **_problem(model, arguments))
    if arguments.output:
        best.policy.save(arguments.output)
    written = f"\nWrote {arguments.output}, which --policy reads." if arguments.output else ""
    return Output(lambda: rewrapped(best) + written, lambda: _optimum(best) | {"output": arguments.output})


def value_of_information(arguments: Namespace) -> Output:
    model = model_of(arguments)
    if not (arguments.reveal or model.story.reveal):
        raise QueryError("Say what a decision could also read, as in --reveal Decision=X.")
    noise = _by_variable(model, arguments.noise, "--noise")
    worth = information.value_of_information(
        model,
        reveal=_reads(model, arguments.reveal) or None,
        cost=_cost(model, arguments.cost),
        noise={name: literal(text) for name, text in noise},
        **_problem(model, arguments),
    )

    def data() -> dict[str, Any]:
        alone = {name: picked(one, _WORTH) for name, one in worth.alone.items()}
        policies = {"before": _optimum(worth.before), "after": _optimum(worth.after)}
        return picked(worth, _WORTH) | {"alone": alone, **policies, "notes": worth.notes}

    return Output(lambda: rewrapped(worth), data)


def _cost(model: Model, texts: list[str]) -> float | dict[str, float]:
    if len(texts) == 1 and "=" not in texts[0]:
        return as_number("--cost", texts[0])
    return {
        name: as_number(f"The cost of {name}", text) for name, text in _by_variable(model, texts, "--cost")
    }


def _optimum(best: optimizing.Optimum) -> dict[str, Any]:
    return picked(best, "value stderr method proven bound notes") | {"policy": list(entries_of(best.policy))}


def _problem(model: Model, arguments: Namespace) -> dict[str, Any]:
    """The keywords that both verbs take."""
    if not ((arguments.utility or model.story.utility) and (arguments.decision or model.story.decisions)):
        raise QueryError(
            f"{model.name} has no default decision problem, so name a utility and a decision, as in "
            "Outcome=Good --decision Treatment=Test."
        )
    return {
        "utility": _utility(model, arguments.utility) or None,
        "decisions": _reads(model, arguments.decision) or None,
        "ranges": {
            name: _limits(name, text) for name, text in _by_variable(model, arguments.range, "--range")
        },
        "actions": {
            name: own if isinstance(own, list | set) else [own]
            for name, own in evidence(model, arguments.actions, "--actions").items()
        },
        "cuts": {
            name: [as_number(name, cut) for cut in text.split(",")]
            for name, text in _by_variable(model, arguments.cuts, "--cuts")
        },
        "do": do_of(model, arguments),
        "given": given_of(model, arguments),
        "minimize": arguments.minimize,
        **options_of(arguments),
    }


def _utility(model: Model, terms: Iterable[str]) -> dict[str, Any]:
    """Each term is X, X:weight, X=state or X=state:payoff, and they are summed."""
    utility: dict[str, Any] = {}
    for term in terms:
        subject, worth = term, 1.0
        if ":" in term and not _is_subject(model, term):
            subject, _, number = term.rpartition(":")
            worth = as_number(f"The worth of {subject}", number)
        whole = list(named(model, subject)) or ([] if "=" in subject else [model.variable(subject)])
        variables, sign, text = (whole, "=", None) if whole else split(model, subject, "A utility")
        for variable in variables:
            entry = utility.setdefault(variable.name, 0.0 if text is None else {})
            if sign != "=" or isinstance(entry, dict) == (text is None):
                raise QueryError(
                    f"Give {variable.name} either a weight (X:2) or payoffs (X=a:2), not {term!r}."
                )
            if text is None and variable.states and not state_numbers(variable):
                example = f"{variable.name}={variable.states[0]}"
                raise QueryError(f"{variable.name} is no number. Name a state to seek, as in {example}.")
            if text is None:
                utility[variable.name] += worth
            else:
                state = one_value(variable, text)
                entry[state] = entry.get(state, 0.0) + worth
    return utility


def _is_subject(model: Model, term: str) -> bool:
    """Whether a colon belongs to a name or a state."""
    if named(model, term) or "=" not in term:
        return bool(named(model, term))
    variables, _, state = split(model, term, "A utility")
    return match_state(variables[0].states or (), state) is not None


def _reads(model: Model, texts: Iterable[str]) -> dict[str, list[str]]:
    """Each text is D or D=X,Y. In the reads, {t} and {t-1} follow the decision's own {t}."""
    reads: dict[str, list[str]] = {}
    for text in texts:
        pattern, _, listed = (text, "", "") if named(model, text) else text.partition("=")
        parts = (
            [listed] if listed in model.mechanisms else [part for part in listed.split(",") if part.strip()]
        )
        for decision, t in (named(model, pattern) or {model.variable(pattern): None}).items():
            own = reads.setdefault(decision.name, [])
            for part in parts:
                name = part if t is None else part.replace("{t}", str(t)).replace("{t-1}", str(t - 1))
                # The first slice has none before it.
                if not (t == 0 and "{t-1}" in part):
                    own += [read.name for read in named(model, name) or [model.variable(name)]]
    return reads


def _by_variable(model: Model, texts: Iterable[str], flag: str) -> list[tuple[str, str]]:
    parts = (split(model, text, flag) for text in texts)
    return [(variable.name, value) for variables, _, value in parts for variable in variables]


def _limits(name: str, text: str) -> tuple[float, float]:
    low, dots, high = text.partition("..")
    if not dots:
        raise QueryError(f"--range takes two ends, as in {name}=0..1, not {text!r}.")
    return as_number(name, low), as_number(name, high)

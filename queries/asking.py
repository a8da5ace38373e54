"""Put any question to the engines. The three rungs and every effect are a few lines on top of `ask`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import Any, TypedDict

from causalzoo.formats.paths import in_encoding
from causalzoo.inference.estimates import IMPOSSIBLE, Estimate
from causalzoo.inference.exact.single import Compiled
from causalzoo.inference.noise_sites import noise_names, with_noise_sites
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import compiled, solve_one, solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Place, Question, World
from causalzoo.progress import progress_bar
from causalzoo.queries.estimated import Asked
from causalzoo.queries.evidence import Evidence, Given
from causalzoo.queries.text.phrases import evidence_text, listed
from causalzoo.scm.checking import check_values
from causalzoo.scm.errors import ImpossibleEvidenceError, QueryError, SamplingError, UnfollowableError
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Model
from causalzoo.scm.opaque import Opaque, opaque

Target = str | Sequence[str] | None

_USUAL = Settings()


class Options(TypedDict, total=False):
    """The keywords that every query takes."""

    method: str
    samples: int | None
    seed: int | None
    executor: Executor | None
    device: str | None
    progress: bool
    encoding: str | None


def target_names(model: Model, target: Target) -> list[str]:
    """The variables asked about: by default, those of the model's own question."""
    if isinstance(target, str):
        if target in model.mechanisms:
            return [target]
        if target in model.vectors:
            return list(model.vectors[target].flat)
        return noise_names(model, target) or [model.variable(target).name]
    if target is None:
        if model.story.target is None:
            raise QueryError(
                f"{model.name} has no default question, so name a target, such as {model.variables[-1]!r}."
            )
        return [model.story.target]
    names: list[str] = []
    for name in target if isinstance(target, list | tuple) else [target]:
        names += target_names(model, name) if isinstance(name, str) else [model.variable(name).name]
    if not names or len(set(names)) < len(names):
        raise QueryError(f"A joint target names one or more variables, each once, not {target!r}.")
    return names


def ask(
    model: Model,
    targets: Sequence[tuple[World, str]],
    givens: Sequence[tuple[World, Given]],
    options: Any,
    signs: Sequence[float] | None = None,
) -> tuple[Asked, Estimate]:
    """The joint distribution of `targets`, or with `signs` their contrast, given what each world shows."""
    settings = Settings.of(options) if options else _USUAL
    form = None  # all of the question but the values seen
    if len(givens) == 1 and type(given := {} if givens[0][1] is None else givens[0][1]) is dict:
        form = settings.method, signs and tuple(signs), *targets, givens[0][0], *given
        prepared = model.cache.get(form)
        if prepared is not None and (found := prepared.ask(model, given, settings)) is not None:
            return found
    asked = pose(model, targets, givens, settings, signs)
    question, evidence = asked.question, asked.evidence
    with progress_bar(None, "", settings.progress, name="query"):
        if evidence.index is not None:
            return asked, solve_rows(asked.model, question, evidence.values, asked.rows, settings)
        estimate = solve_one(asked.model, question, evidence.values, settings)
    if estimate.status[0]:
        raise refusal(asked, estimate)
    if form and settings.method in ("auto", "exact") and (plan := compiled(model, question)):
        states_alone = not question.allowed and question.seen == tuple((givens[0][0], name) for name in given)
        if states_alone and asked.model is model and plan.is_quick:
            model.cache.put(form, _Prepared(model, question, plan))
    return asked, estimate


def pose(
    model: Model,
    targets: Sequence[Place],
    givens: Sequence[tuple[World, Given]],
    settings: Settings,
    signs: Sequence[float] | None = None,
) -> Asked:
    """The question as the engines take it."""
    evidence = Evidence()
    for world, given in givens:
        evidence.add(model, world, in_encoding(given, settings.encoding))
    if any(name not in model.mechanisms for _, name in targets):
        model, targets = with_noise_sites(model, targets, givens[0][0] if givens else UNTOUCHED)
    question = Question(
        tuple(targets), tuple(evidence.seen), tuple(evidence.allowed), tuple(signs) if signs else None
    )
    return Asked(_checked(model, question), question, evidence, settings)


class _Prepared:
    """A question that keeps coming back with a state for each of the same names. Only those need checking."""

    def __init__(self, model: Model, question: Question, plan: Compiled) -> None:
        self.question, self.plan, self.nbytes = question, plan, plan.nbytes
        variables = (model.mechanisms[name] for _, name in question.seen)
        # By type too, since True == 1 and yet they may be different states.
        self.codes = [{(type(own), own): code for own, code in one.codes.items()} for one in variables]

    def ask(self, model: Model, given: dict[str, Any], settings: Settings) -> tuple[Asked, Estimate] | None:
        """None leaves other values, and evidence that may be impossible, to the full route."""
        values = given.values()
        try:
            codes = list(map(getitem, self.codes, zip(map(type, values), values, strict=True)))
        except (KeyError, TypeError):
            return None
        if (estimate := self.plan(codes)) is None or estimate.status[0]:
            return None
        return Asked(model, self.question, Evidence(list(self.question.seen), codes), settings), estimate


def _checked(model: Model, question: Question) -> Model:
    """Where the record is not true to the function at the question's own values, Pyro runs the function."""
    if model.function is None or model.zoo_options is not None or isinstance(model, Opaque):
        return model
    seen = {name: own.point for (_, name), own in question.allowed if own.point is not None}
    try:
        for world in {world for world, _ in question.targets}:
            fixed = {name: value for name, value in world.settings.items() if isinstance(value, int | float)}
            if seen or fixed:
                check_values(model, seen | fixed)
    except UnfollowableError as reason:
        with isolated():
            literal = model.cache.remember(
                Opaque, partial(opaque, model.name, model.function, model.story, reason)
            )
        if literal.mechanisms.keys() != model.mechanisms.keys():
            raise
        return replace(literal, parameters=model.parameters)
    return model


def refusal(asked: Asked, estimate: Estimate) -> Exception:
    seen = evidence_text(asked)
    if estimate.absent is not None and estimate.absent[0] > 0.5:
        return SamplingError(
            f"{listed(name for _, name in asked.question.targets)} is declared in too few of the cases that "
            f"were drawn ({1 - estimate.absent[0]:.2%}). Give evidence, or set a variable, that leads to it."
        )
    if estimate.method == "exact" or estimate.samples is None or estimate.effective_samples is None:
        altered = any(name in world.settings for world, name in asked.evidence.places)
        hint = (
            " Some of it concerns a variable that do= sets: for what really happened, ask a counterfactual."
        )
        own = (asked.model.mechanisms[name] for _, name in asked.question.evidence)
        computed = [variable.name for variable in own if not variable.states and not variable.law.noise]
        rounded = (
            f" {computed[0]} is computed, so a rounded value contradicts its formula." if computed else ""
        )
        return ImpossibleEvidenceError(
            f"The evidence {seen} is impossible: it has probability zero under {asked.model.name}. Check the "
            f"values, or leave one out.{hint if altered else rounded}"
        )
    if estimate.status[0] == IMPOSSIBLE:
        return ImpossibleEvidenceError(
            f"The evidence {seen} is impossible under {asked.model.name}, or too rare to sample: none of "
            f"{estimate.samples[0]:,} draws agrees with it. Check the values, or leave one out."
        )
    return SamplingError(
        f"Of {estimate.samples[0]:,} draws only about {estimate.effective_samples[0]:.0f} are effective "
        f"given {seen}, too few for an honest error. Pass more samples=, give a range in place of a sharp "
        "value, or leave some evidence out."
    )

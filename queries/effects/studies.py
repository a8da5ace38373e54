"""What every named effect starts from: a treatment with two values, and an outcome as one number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalzoo.inference.worlds import UNTOUCHED, World
from causalzoo.queries.asking import ask
from causalzoo.queries.effects.outcomes import Measure, Scored, event_of, measures, scored
from causalzoo.queries.effects.results import Effect, check_scale, given_text
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.effects import with_given
from causalzoo.queries.text.phrases import listed, value_text
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.policy import Policy, Under
from causalzoo.scm.reading import as_model
from causalzoo.scm.values import encode, state_numbers, yes_and_no

_RULES = (Policy, Under, Mapping)


@dataclass(frozen=True)
class Study:
    """`treated` and `untreated` are `do` mappings."""

    model: Model
    treatment: Variable
    outcome: Variable
    treated: dict[str, Any]
    untreated: dict[str, Any]
    event: Any
    given: Given
    options: Any
    scale: str | None = None

    def difference(
        self, name: str, do: Mapping[str, Any], versus: Mapping[str, Any], among: Given = None
    ) -> Effect:
        """The outcome's mean under `do` less that under `versus`, or their ratio."""
        outcome, worlds = self.outcome, [world_of(self.model, own) for own in (do, versus)]
        number = Measure(self.model, outcome.name, outcome, None)
        if self.scale is not None or self.event is not None or state_numbers(outcome):
            (number,) = measures(self.model, [outcome], self.event)
        effect = self._effect(name, number, [(world, number.name) for world in worlds], among, (1.0, -1.0))
        return effect.on(self.scale)

    def chance(self, name: str, do: Mapping[str, Any], target: str, among: Given = None) -> Effect:
        """The mean of one of the `scores` under `do`."""
        number = self.scores().indicator._replace(name=target)
        return self._effect(name, number, [(world_of(number.model, do), target)], among)

    def title(self, name: str, outcome: str) -> str:
        values = " against ".join(map(self._value_text, (self.treated, self.untreated)))
        return f"{name}: {self.treatment.name} = {values}, on {outcome}"

    def scores(self) -> Scored:
        if self.event is None:
            states = self.outcome.states
            example = f"event={states[-1]!r}" if states else "event=(0, None) for 0 or more"
            raise QueryError(f"Say which outcome of {self.outcome.name} counts, as in {example}.")
        return scored(*measures(self.model, [self.outcome], self.event))

    def really(self, do: dict[str, Any]) -> dict[str, Any]:
        """The evidence that the treatment was as `do` has it."""
        if isinstance(do[self.treatment.name], _RULES):
            raise QueryError(
                f"This concerns those who really had a value of {self.treatment.name}, so it needs a "
                "state or a number there, and no policy."
            )
        return do

    def with_event(self) -> dict[str, Any]:
        return {self.outcome.name: self.event}

    def without_event(self) -> dict[str, Any]:
        states = self.outcome.states
        if states is None:
            return {self.scores().absent: 1}
        inside = event_of(self.model, self.outcome, self.event).ranges
        if len(inside) == len(states):
            raise QueryError(
                f"event names every state of {self.outcome.name}, so no case lacks it. Name fewer."
            )
        return {self.outcome.name: [state for code, state in enumerate(states) if (code, code) not in inside]}

    def _effect(
        self,
        name: str,
        number: Measure,
        targets: Sequence[tuple[World, str]],
        among: Given,
        signs: Sequence[float] | None = None,
    ) -> Effect:
        title = with_given(self.title(name, number.text), given_text(self.model, self.given))
        givens = [(UNTOUCHED, self.given), (UNTOUCHED, among)]
        return Effect(*ask(number.model, targets, givens, self.options, signs), title, number)

    def _value_text(self, do: Mapping[str, Any]) -> str:
        value = do[self.treatment.name]
        return (
            "a policy"
            if isinstance(value, _RULES)
            else value_text(self.treatment, encode(self.treatment, value))
        )


def study(
    source: Source,
    treatment: str,
    outcome: str,
    treated: Any,
    untreated: Any,
    event: Any,
    given: Given,
    options: Any,
    scale: str | None = None,
) -> Study:
    check_scale(scale)
    model = as_model(source)
    cause, result = model.variable(treatment), model.variable(outcome)
    if cause is result:
        raise QueryError(f"{treatment} is both the treatment and the outcome. Name two variables.")
    treated, untreated = _two_values(cause, treated, untreated)
    if event is None and (usual := yes_and_no(result)):
        event = usual[0]
    return Study(
        model, cause, result, {cause.name: treated}, {cause.name: untreated}, event, given, options, scale
    )


def _two_values(treatment: Variable, treated: Any, untreated: Any) -> tuple[Any, Any]:
    states, named = treatment.states, [value for value in (treated, untreated) if value is not None]
    if len(named) == 2:
        return treated, untreated
    if not named and (usual := (1, 0) if states is None else yes_and_no(treatment)):
        return usual
    if named and states and len(states) == 2 and not isinstance(named[0], _RULES):
        other = states[1 - int(encode(treatment, named[0]))]
        return (other, untreated) if treated is None else (treated, other)
    held = f" Its states are {listed(map(repr, states))}." if states else ""
    raise QueryError(
        f"Say which two values of {treatment.name} to compare, with treated= and untreated=.{held}"
    )


def mediator_names(study: Study, mediators: str | Sequence[str]) -> list[str]:
    several = isinstance(mediators, list | tuple | set | frozenset)
    names = [study.model.variable(name).name for name in (mediators if several else [mediators])]
    if not names or {study.treatment.name, study.outcome.name}.intersection(names):
        raise QueryError(
            f"Name one or more mediators, other than the treatment and the outcome, not {mediators!r}."
        )
    return sorted(set(names), key=study.model.position.__getitem__)

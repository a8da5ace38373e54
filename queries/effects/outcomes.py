"""An outcome as one number, so that every effect is a mean, with one error, one interval and one range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.worlds import UNTOUCHED, Allowed
from causalzoo.queries.evidence import Evidence
from causalzoo.queries.text.phrases import allowed_text
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import Call, Input, constant
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.tabulation import lookup
from causalzoo.scm.values import is_blank, state_numbers, yes_and_no


def event_of(model: Model, outcome: Variable, event: Any) -> Allowed:
    """`event` is written as evidence is: a state, a list of states, a number or a range."""
    if isinstance(event, Allowed):
        return event
    evidence = Evidence()
    evidence.add(model, UNTOUCHED, {outcome.name: event})
    evidence.refuse_soft()
    found = evidence.allowed[0][1] if evidence.allowed else Allowed(((evidence.values[0],) * 2,))
    if isinstance(outcome.law, Continuous) and found.point is not None:
        raise QueryError(
            f"{outcome.name} is continuous, so it is never exactly {event!r}. Give the event as a range, "
            f"such as ({found.point:g}, None)."
        )
    return found


@dataclass(frozen=True)
class _Holds:
    event: Allowed

    def __call__(self, value: Tensor) -> Tensor:
        holds = self.event.holds(value.detach().cpu().numpy())
        return torch.as_tensor(holds, dtype=torch.float64, device=value.device)


class Measure(NamedTuple):
    """The number `name` of `model`: the `outcome`, or the indicator of its `event`."""

    model: Model
    name: str
    outcome: Variable
    event: Allowed | None

    @property
    def text(self) -> str:
        return self.outcome.name if self.event is None else allowed_text(self.outcome, self.event)

    @property
    def title(self) -> str:
        return f"Mean of {self.text}" if self.event is None else f"P({self.text})"

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and the most that it can be, if it stands for states."""
        numbers = (0, 1) if self.event else state_numbers(self.outcome)
        return (float(min(numbers)), float(max(numbers))) if numbers else None

    def of(self, column: np.ndarray | None, rows: int) -> np.ndarray:
        """The number for a column of the outcome's codes or values, with NaN for a blank."""
        if column is None:
            return np.full(rows, np.nan)
        if self.event is not None:
            values = self.event.holds(column.astype(float))
        else:
            values = np.array(state_numbers(self.outcome))[column] if self.outcome.states else column
        return np.where(is_blank(column), np.nan, values)


def measures(model: Model, outcomes: Sequence[Variable], event: Any) -> list[Measure]:
    """Numbers of one model. Without an `event`, that of words is the affirmative one, or else the last."""

    def counted(outcome: Variable) -> Allowed | None:
        if event is not None:
            return event_of(model, outcome, event)
        usual = yes_and_no(outcome) or (not state_numbers(outcome) and (outcome.states or ())[::-1])
        return event_of(model, outcome, usual[0]) if usual else None

    def build() -> list[Measure]:
        found, numbers = [Measure(model, own.name, own, events[own.name]) for own in outcomes], []
        for place, own in enumerate(found):
            if own.event is not None or own.outcome.states:
                found[place] = own._replace(name=_unused(model, f"[{own.text}]"))
                numbers.append(_as_number(found[place]))
        whole = _extended(model, numbers) if numbers else model
        return [own._replace(model=whole) for own in found]

    events = {own.name: counted(own) for own in outcomes}
    return model.cache.remember((Measure, *events.items()), build)


def _as_number(measure: Measure) -> Variable:
    outcome = measure.outcome
    if measure.event is not None:
        return _number(measure.name, _Holds(measure.event), outcome.name)
    values: Any = lookup(constant(torch.tensor(state_numbers(outcome), dtype=torch.float64)), [outcome.name])
    return Variable(measure.name, None, Deterministic(values), (outcome.name,))


class Scored(NamedTuple):
    """An event's `indicator`, whose model has three more numbers, and their names.

    `absent` is 1 where the event does not hold. `caused` is 1 where it holds and `elsewhere` is 1, which a
    world can borrow from another.
    """

    indicator: Measure
    absent: str
    elsewhere: str
    caused: str


def scored(indicator: Measure) -> Scored:
    def build() -> Scored:
        forms = "[not {}]", "[not {}, in another world]", "[{}, and not in another world]"
        absent, elsewhere, caused = (_unused(model, form.format(indicator.text)) for form in forms)
        numbers = [_number(name, _complement, present) for name in (absent, elsewhere)]
        whole = _extended(model, [*numbers, _number(caused, torch.mul, present, elsewhere)])
        return Scored(indicator._replace(model=whole), absent, elsewhere, caused)

    model, present, *_ = indicator
    return model.cache.remember((Scored, present), build)


def with_gaps(numbers: Sequence[Measure]) -> tuple[Model, list[str], list[str]]:
    """A model with a copy of each number, which a world can borrow from another, and its gap from that."""
    model = numbers[0].model
    copies, gaps = ([_unused(model, f"[{own.text}, {word}]") for own in numbers] for word in ("there", "gap"))
    added = []
    for own, copy, gap in zip(numbers, copies, gaps, strict=True):
        added += [_number(copy, torch.positive, own.name), _number(gap, torch.sub, own.name, copy)]
    return _extended(model, added), copies, gaps


def _complement(indicator: Tensor) -> Tensor:
    return 1 - indicator


def _number(name: str, function: Any, *parents: str) -> Variable:
    value: Any = Call((), function, tuple(Input((), parent) for parent in parents))
    return Variable(name, None, Deterministic(value), parents)


def _unused(model: Model, name: str) -> str:
    while name in model.mechanisms:
        name += "'"
    return name


def _extended(model: Model, numbers: list[Variable]) -> Model:
    return replace(model, mechanisms={**model.mechanisms, **{number.name: number for number in numbers}})

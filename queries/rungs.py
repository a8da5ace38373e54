"""Seeing, doing and imagining.

Each takes a model or a bare function, and the keywords of `Options`: `method` ("auto", "exact",
"sample" or "pyro"), `samples`, `seed`, `executor`, `device`, `progress` and `encoding`.
"""

from collections.abc import Callable
from typing import Any, Unpack

from causalzoo.inference.worlds import UNTOUCHED, World
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import Options, Target, ask, target_names
from causalzoo.queries.effects.outcomes import measures
from causalzoo.queries.effects.results import Effect, compared
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model

Source = Model | Callable[..., Any]


def observe(model: Source, target: Target = None, given: Given = None, **options: Unpack[Options]) -> Answer:
    """Rung 1: P(target | given)."""
    return _answer(as_model(model), target, UNTOUCHED, (UNTOUCHED, given), options)


def intervene(
    model: Source, target: Target = None, do: Do = None, given: Given = None, **options: Unpack[Options]
) -> Answer:
    """Rung 2: P(target | given) in the world that `do` makes. `given` is seen in that world."""
    model = as_model(model)
    world = world_of(model, do)
    return _answer(model, target, world, (world, given), options)


def counterfactual(
    model: Source, target: Target = None, do: Do = None, given: Given = None, **options: Unpack[Options]
) -> Answer:
    """Rung 3: `given` is what really happened, and the target is read in the world that `do` makes."""
    model = as_model(model)
    return _answer(model, target, world_of(model, do), (UNTOUCHED, given), options)


def _answer(model: Model, target: Target, world: World, given: tuple[World, Given], options: Any) -> Answer:
    return Answer(*ask(model, [(world, name) for name in target_names(model, target)], [given], options))


def contrast(
    model: Source,
    target: str | None = None,
    do: Do = None,
    versus: Do = None,
    given: Given = None,
    *,
    scale: str | None = None,
    event: Any = None,
    **options: Unpack[Options],
) -> Effect:
    """The target under `do` less the target under `versus`, among the cases in which `given` really held.

    `probs` and `mean` are differences. Both worlds share their random numbers, so the error is small.
    With a `scale` ("difference", "ratio" or "odds_ratio") or an `event`, as in `average_effect`, it is one
    number: `value`.
    """
    model = as_model(model)
    name, *others = target_names(model, target)
    if others:
        raise QueryError(f"A contrast has one target, not {target!r}. Ask about each in turn.")
    if scale is not None or event is not None:
        (number,) = measures(model, [model.mechanisms[name]], event)
        return compared(model, number, [do, versus], scale, given, options)
    targets = [(world_of(model, do), name), (world_of(model, versus), name)]
    return Effect(*ask(model, targets, [(UNTOUCHED, given)], options, signs=(1.0, -1.0)))

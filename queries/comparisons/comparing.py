"""The three rungs side by side, and why they differ."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Unpack

import numpy as np

from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import World
from causalzoo.progress import watched
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import Options, Target, ask, target_names
from causalzoo.queries.by_entry import do_by_entry
from causalzoo.queries.comparisons.ladder import Ladder, affected
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.comparisons.layout import summary_pages, summary_text
from causalzoo.queries.text.comparisons.summary import summarise
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import ImpossibleEvidenceError, QueryError, UnfollowableError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.policy import table_mechanism
from causalzoo.scm.reading import as_model
from causalzoo.scm.tabulation import has_small_table, table


class Comparison(Ladder, Printed):
    """The `effect`, and the answers `baseline`, `seeing`, `doing` and `imagining`."""

    @watched
    def plot(self, ax: Any = None) -> Any:
        """Draw the three rungs on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.comparisons import draw_comparison

        return draw_comparison(self, ax)

    @property
    def quiet(self) -> bool:
        return self.doing.quiet

    @watched
    def __repr__(self) -> str:
        return summary_text(summarise(self), 80)

    def pages(self) -> list[Page]:
        return summary_pages(summarise(self))


@watched
def compare(
    model: Source,
    target: Target = None,
    do: Do = None,
    given: Given = None,
    factual: Given = None,
    *,
    versus: Do = None,
    scale: str | None = None,
    event: Any = None,
    **options: Unpack[Options],
) -> Comparison:
    """The effect of `do`; and seeing it, doing it, and imagining it where `factual` really happened.

    `given` holds on all three rungs. Without `do`, the model's own question fills in what is left out.
    The effect is set against `versus`: by default the other state of a treatment that has two, and otherwise
    no change, which is `{}`. `scale` and `event` are as in `contrast`.
    """
    model = as_model(model)
    names = target_names(model, target)
    if do is None:
        if not model.story.do:
            raise QueryError(f"{model.name} has no default question, so say what to do, as in do={{'X': 1}}.")
        do = model.story.do
        if given is None and factual is None:
            given, factual = model.story.given, model.story.factual
    real, altered = world_of(model, None), world_of(model, do)
    do = _by_name(model, do)
    if names[1:] and (versus, scale, event) != (None, None, None):
        raise QueryError(f"An effect has one target, not {target!r}. Compare each in turn.")
    versus = usual_alternative(model, do) if versus is None else versus
    world_of(model, versus)
    versus = _by_name(model, versus)

    shared = vars(Settings.of(options).seeded())  # so that sampling error does little to the gaps

    def answer(world: World, *givens: tuple[World, Given]) -> Answer:
        return Answer(*ask(model, [(world, name) for name in names], givens, shared))

    baseline, doing = answer(real, (real, given)), answer(altered, (altered, given))
    imagining = doing if _asks_no_more(factual, doing) else answer(altered, (real, given), (real, factual))
    try:
        seeing = answer(real, (real, given), *_as_seen(model, real, do, altered))
    except ImpossibleEvidenceError:
        seeing = None
    # The effect is worked out later, by when the caller may have changed the evidence.
    asked = do, copy(given), copy(factual), versus, scale, event
    comparison = Comparison(baseline, seeing, doing, imagining, *asked)
    if scale is not None or event is not None:
        _ = comparison.effect  # refuses a scale that does not fit the target
    return comparison


def _asks_no_more(factual: Given, doing: Answer) -> bool:
    """Whether imagining is doing: nothing more is known, and what is given is the same in both worlds."""
    with suppress(UnfollowableError):
        is_empty = factual is None or (isinstance(factual, Mapping) and not factual)
        return is_empty and not affected(doing, doing.asked.question.targets[0][0].settings)
    return False


def _by_name(model: Model, do: Mapping[Any, Any]) -> dict[str, Any]:
    """With a key for each variable that is set, as a world has."""
    return {str(name): value for name, value in (do_by_entry(model, do) if model.vectors else do).items()}


def usual_alternative(model: Model, do: Mapping[str, Any]) -> dict[str, Any]:
    """The other state, if `do` gives one and the same of two states to all that it sets. Else no change."""
    altered = world_of(model, do)
    settings: list[Any] = [(model.states(name), altered.settings[name]) for name in do]
    if not settings or any(own != settings[0] for own in settings):
        return {}
    states, code = settings[0]
    if states is None or len(states) != 2 or isinstance(code, Variable | World):
        return {}
    return dict.fromkeys(do, states[1 - int(code)])


def _as_seen(model: Model, real: World, do: Mapping[str, Any], altered: World) -> list[tuple[World, Given]]:
    """The evidence that the treatments were as `do` has them, of their own accord.

    For a policy that is seen in a world of its own, in which the variable only reports whether its
    natural value agrees with the policy's choice. A borrowed value, or a rule for a number, is not seen.
    """
    seen: list[tuple[World, Given]] = []
    for name in do:
        setting, labels = altered.settings[name], model.states(name)
        if not isinstance(setting, Variable | World):
            seen.append((real, {name: setting if labels is None else labels[int(setting)]}))
        elif isinstance(setting, Variable) and has_small_table(model, setting):
            states = setting.states or ()
            chances = table(model, setting)
            if name in setting.parents:
                chances = np.diagonal(chances, axis1=setting.parents.index(name), axis2=-1)
            agreement = np.zeros((*chances.shape, max(len(states), 2)))
            agreement[..., 0], agreement[..., 1] = chances, 1 - chances
            reads = [*(read for read in setting.parents if read != name), name]
            if len(states) > 1:
                check = table_mechanism(model, name, reads, agreement)
                seen.append((World({**real.settings, name: check}), {name: states[0]}))
    return seen

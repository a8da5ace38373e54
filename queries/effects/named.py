"""The named effects and the probabilities of causation. Y(x) is the outcome had the treatment been x.

Each takes the keywords of `Options`, and these:

- `treated`, `untreated`: the two values of the treatment. They default to 1 and 0, Yes and No, or True and
  False, and of two states one implies the other.
- `event`: the outcome that counts, written as evidence is: a state, a list of states or a range. It defaults
  to 1, Yes or True. Without one, an effect is a difference of means or, failing that, of each state's chance.
- `given`: what really held, or a cohort.
- `scale`, for an effect: "difference", "ratio" or "odds_ratio". With one, the effect is always one number,
  and the event of an outcome whose states are words defaults to the last.
"""

from collections.abc import Sequence
from typing import Any, Unpack

from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.effects.results import Effect
from causalzoo.queries.effects.studies import mediator_names, study
from causalzoo.queries.evidence import Given
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.policy import under


@watched
def average_effect(
    model: Source,
    treatment: str,
    outcome: str,
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    scale: str | None = None,
    **options: Unpack[Options],
) -> Effect:
    """E[Y(treated) − Y(untreated)], which `given` makes conditional. Either value may be a `Policy`."""
    case = study(model, treatment, outcome, treated, untreated, event, given, options, scale)
    return case.difference("Average effect", case.treated, case.untreated)


@watched
def effect_on_treated(
    model: Source,
    treatment: str,
    outcome: str,
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    scale: str | None = None,
    **options: Unpack[Options],
) -> Effect:
    """E[Y(treated) − Y(untreated)] among those who really were treated."""
    case = study(model, treatment, outcome, treated, untreated, event, given, options, scale)
    return case.difference("Effect on the treated", case.treated, case.untreated, case.really(case.treated))


@watched
def natural_direct_effect(
    model: Source,
    treatment: str,
    outcome: str,
    mediators: str | Sequence[str],
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    scale: str | None = None,
    total: bool = False,
    **options: Unpack[Options],
) -> Effect:
    """E[Y(treated, M(untreated)) − Y(untreated)]: the effect along the paths that avoid the mediators M.

    With `total`, M stays as under treatment instead: E[Y(treated) − Y(untreated, M(treated))].
    """
    case = study(model, treatment, outcome, treated, untreated, event, given, options, scale)
    names = mediator_names(case, mediators)
    name = f"{'Total natural' if total else 'Natural'} direct effect, not through {listed(names)}"
    if total:
        return case.difference(name, case.treated, case.untreated | dict.fromkeys(names, under(case.treated)))
    return case.difference(name, case.treated | dict.fromkeys(names, under(case.untreated)), case.untreated)


@watched
def natural_indirect_effect(
    model: Source,
    treatment: str,
    outcome: str,
    mediators: str | Sequence[str],
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    scale: str | None = None,
    total: bool = False,
    **options: Unpack[Options],
) -> Effect:
    """E[Y(untreated, M(treated)) − Y(untreated)]: the effect along the paths through the mediators M.

    With `total` it is E[Y(treated) − Y(treated, M(untreated))], which is what the natural direct effect
    leaves of the average effect. The two differ only where treatment and mediators interact.
    """
    case = study(model, treatment, outcome, treated, untreated, event, given, options, scale)
    names = mediator_names(case, mediators)
    name = f"{'Total natural' if total else 'Natural'} indirect effect, through {listed(names)}"
    if total:
        return case.difference(name, case.treated, case.treated | dict.fromkeys(names, under(case.untreated)))
    return case.difference(name, case.untreated | dict.fromkeys(names, under(case.treated)), case.untreated)


@watched
def necessity(
    model: Source,
    treatment: str,
    outcome: str,
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    **options: Unpack[Options],
) -> Effect:
    """The chance that a treated case with the event would have been without it, if untreated."""
    case = study(model, treatment, outcome, treated, untreated, event, given, options)
    absent, among = case.scores().absent, case.really(case.treated)
    return case.chance("Probability of necessity", case.untreated, absent, among | case.with_event())


@watched
def sufficiency(
    model: Source,
    treatment: str,
    outcome: str,
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    **options: Unpack[Options],
) -> Effect:
    """The chance that an untreated case without the event would have had it, if treated."""
    case = study(model, treatment, outcome, treated, untreated, event, given, options)
    present, among = case.scores().indicator.name, case.really(case.untreated)
    return case.chance("Probability of sufficiency", case.treated, present, among | case.without_event())


@watched
def necessity_and_sufficiency(
    model: Source,
    treatment: str,
    outcome: str,
    *,
    treated: Any = None,
    untreated: Any = None,
    event: Any = None,
    given: Given = None,
    **options: Unpack[Options],
) -> Effect:
    """The chance that a case has the event if treated, and not if untreated."""
    case = study(model, treatment, outcome, treated, untreated, event, given, options)
    scores = case.scores()
    both = case.treated | {scores.elsewhere: under(case.untreated)}
    return case.chance("Probability of necessity and sufficiency", both, scores.caused)

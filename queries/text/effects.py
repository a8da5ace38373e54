"""Effects and policies in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from causalzoo.inference.worlds import World
from causalzoo.queries.text.display import number_text
from causalzoo.queries.text.phrases import world_text
from causalzoo.scm.model import Model

SCALE_WORDS = {"difference": "difference", "ratio": "ratio", "odds_ratio": "odds ratio"}
_SHOWN_ROWS = 10


def policy_text(model: Model, policy: Mapping[str, Any] | None, world: World) -> str:
    if not world.settings:
        return "the natural course"
    names = (name for name, own in model.story.policies.items() if own == policy)
    return next(names, f"do({world_text(model, world, 3)})")


def compared_text(outcome: str, policies: Sequence[str]) -> str:
    """Such as `P(Y = 1) under always, less that under never`."""
    return f"{outcome} under {', less that under '.join(policies)}"


def scaled_title(title: str, scale: str) -> str:
    if scale == "difference":
        return title
    kind = "a ratio" if scale == "ratio" else "an odds ratio"
    return f"{title.replace(', less that under ', ' against ')}, as {kind}"


def with_given(title: str, seen: str) -> str:
    return f"{title}, given {seen}" if seen else title


def undefined_ratio(scale: str, first: float, second: float) -> str:
    need = "between 0 and 1" if scale == "odds_ratio" else "of which the second is above 0, and neither below"
    return (
        f"The {SCALE_WORDS[scale]} needs two means {need}, but they are {number_text(first)} and "
        f"{number_text(second)}. Ask for their difference."
    )


def odds_need_an_event(name: str) -> str:
    return f"Odds are those of an event. Say which outcome of {name} counts, with event=."


def effect_rows(effect: Any) -> list[list[str]]:
    label = "value" if effect.scale == "difference" else SCALE_WORDS[effect.scale]
    if effect.asked.evidence.index is None:
        return [[label, number_text(effect.value)]]
    shown = effect.value.iloc[:_SHOWN_ROWS].items()
    more = [["…", "…"]] * (len(effect.value) > _SHOWN_ROWS)
    return [["", label], *([str(row), number_text(one)] for row, one in shown), *more]

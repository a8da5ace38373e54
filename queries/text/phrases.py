"""Questions and assumptions in words."""

import datetime
import math
from collections.abc import Iterable

from causalzoo.inference.worlds import Allowed, World
from causalzoo.queries.estimated import Asked
from causalzoo.scm.model import Model, Variable

COUPLINGS = {"gumbel-max": "Gumbel-max", "inverse-cdf": "inverse CDF (ordinal, monotone)"}


def listed(items: Iterable[object], most: int = 8) -> str:
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def value_text(variable: Variable, value: float) -> str:
    if getattr(variable, "dated", False):
        return f"{datetime.datetime(1970, 1, 1) + datetime.timedelta(value):%Y-%m-%d %H:%M}".removesuffix(
            " 00:00"
        )
    return f"{value:.10g}" if variable.states is None else str(variable.states[int(value)])


def world_text(model: Model, world: World, most: int = 8) -> str:
    def one(name: str, setting: object) -> str:
        if isinstance(setting, World):
            return f"{name} as under ({world_text(model, setting) or 'no intervention'})"
        if isinstance(setting, Variable):
            return f"{name} responding" if setting.agent else f"{name} by policy"
        return f"{name} = {value_text(model.mechanisms[name], setting)}"  # type: ignore[arg-type]

    def turn(name: str) -> tuple[bool, int]:
        """An agent's response is told after what it responds to."""
        return getattr(world.settings[name], "agent", None) is not None, model.position[name]

    # Many slices that are set alike are told once, by the first and the last.
    texts = {name: one(name, world.settings[name]) for name in sorted(world.settings, key=turn)}
    alike: dict[object, list[str]] = {}
    for name, text in texts.items():
        stem, _, number = name.rpartition("_")
        alike.setdefault((stem, text.removeprefix(name)) if number.isdecimal() else name, []).append(name)
    for first, *others in (own for own in alike.values() if len(own) > 3):
        numbers = [int(name.rpartition("_")[2]) for name in (first, *others)]
        if numbers == list(range(numbers[0], numbers[-1] + 1)):
            texts[first] = f"{first} to {[texts.pop(name) for name in others][-1]}"
    return listed(texts.values(), most)


def allowed_text(variable: Variable, allowed: Allowed) -> str:
    (low, high), *others = allowed.ranges
    if others or low == high:
        return f"{variable.name} = {' or '.join(value_text(variable, value) for value, _ in allowed.ranges)}"
    start, stop = allowed.open_ends
    upper = f"≤ {high:g}" if stop is None else f"< {stop:g}"
    if math.isinf(low) == math.isinf(high):
        return f"{f'{low:g} ≤' if start is None else f'{start:g} <'} {variable.name} {upper}"
    lower = f"≥ {low:g}" if start is None else f"> {start:g}"
    return f"{variable.name} {lower if math.isinf(high) else upper}"


def evidence_text(asked: Asked) -> str:
    mechanisms, evidence = asked.model.mechanisms, asked.evidence
    if evidence.index is None:
        pairs = zip(evidence.seen, evidence.values, strict=True)
        parts = [
            f"{name} = {value_text(mechanisms[name], code)}"
            for (at, name), code in pairs
            if (at, name) not in evidence.soft
        ]
    else:
        parts = ["each row"]
    for (_, name), (_, soft) in evidence.soft.items():
        parts.append(f"a likelihood of {name} ({listed(f'{k}: {v:g}' for k, v in soft.weights.items())})")
    return listed(
        parts + [allowed_text(mechanisms[name], allowed) for (_, name), allowed in evidence.allowed]
    )


def question_text(asked: Asked) -> str:
    """Such as `Cured had Treatment = Open, given Treatment = Needle, Cured = 0`."""
    model, question = asked.model, asked.question
    worlds = dict.fromkeys(world for world, _ in question.targets)
    imagined = any(world not in worlds for world, _ in asked.evidence.places)

    def term(world: World, names: Iterable[str]) -> str:
        changes = world_text(model, world)
        if not changes:
            return listed(names)
        return f"{listed(names)} had {changes}" if imagined else f"{listed(names)} under do({changes})"

    if question.signs is None:
        text = " and ".join(term(w, [n for own, n in question.targets if own == w]) for w in worlds)
    else:
        signs = ["+ " if s == 1 else "− " if s == -1 else f"{s:+g} × " for s in question.signs]
        terms = [f"{sign}[{term(w, [n])}]" for sign, (w, n) in zip(signs, question.targets, strict=True)]
        text = " ".join(terms).removeprefix("+ ")
    seen = evidence_text(asked)
    return f"{text}, given {seen}" if seen else text


def coupling_text(couplings: dict[str, str]) -> str:
    kinds = dict.fromkeys(couplings.values())
    return "; ".join(
        f"{COUPLINGS[kind]} for {listed((name for name, own in couplings.items() if own == kind), 4)}"
        for kind in kinds
    )


def assumed_couplings(couplings: dict[str, str]) -> list[str]:
    return [f"Coupling assumed: {coupling_text(couplings)}."] if couplings else []

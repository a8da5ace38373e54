"""How the best policy, the value of information and a choice under doubt read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.planning.decisions.policy_search import BOUND, EXHAUSTION, INDUCTION
from causalzoo.queries.text.display import Page, exact_text, label_text, method_text, number_text
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.states import State

_FLATTERED = (
    "The records that chose this policy also value it, which flatters it. robust_choice shows the doubt."
)

_PROOFS = {
    INDUCTION: "Proven optimal by backward induction.",
    EXHAUSTION: "Proven optimal by exhaustive search.",
    BOUND: "Proven optimal: it meets an upper bound, the value with more information.",
}


def utility_text(utility: Any) -> str:
    """The utility as a short formula, in which [X = a] is 1 if that holds."""
    if isinstance(utility, str):
        return utility
    terms = []
    for name, worth in (utility if isinstance(utility, Mapping) else Counter(utility)).items():
        pairs = (
            [(f"[{name} = {state}]", pay) for state, pay in worth.items()]
            if isinstance(worth, Mapping)
            else [(name, worth)]
        )
        for text, weight in pairs:
            factor = "" if abs(weight) == 1 else f"{abs(float(weight)):g} × "
            terms += [f"{'-' if weight < 0 else '+'} {factor}{text}"] * bool(weight)
    return " ".join(terms).removeprefix("+ ") if 0 < len(terms) <= 3 else "the utility"


def optimum_title(best: Any) -> str:
    extreme = "Least" if best.task.minimize else "Greatest"
    found = "" if best.proven else " found"
    return f"{extreme} mean of {utility_text(best.task.utility)}{found}: {number_text(best.value)}"


def optimum_notes(best: Any) -> list[str]:
    """What the result rests on, in sentences."""
    if best.proof is not None:
        how = f"{exact_text(best.task.model)} {_PROOFS[best.proof]}"
    elif best.method == "sample":
        value = f"comes from fresh ones: standard error {best.stderr:.2g}" if best.stderr else "is exact"
        how = f"Chosen from simulated cases, so not proven optimal. The value {value}."
    elif best.task.ranges:
        how = "The value is exact. The ranges were searched on ever finer grids, which proves no optimum."
    else:
        limit = "" if best.bound is None else f" No policy does better than {number_text(best.bound)}."
        how = f"The value is exact. The policy comes from a local search: not proven optimal.{limit}"
    fitted = is_fitted(best.task.model)
    return [how, *best.task.model.caveats(None), *[_FLATTERED] * fitted]


def framed(title: str, pages: Sequence[Page], notes: Sequence[str]) -> list[Page]:
    """A policy's tables under one title, with some sentences after the last."""
    return [
        (title * (own is pages[0]), own[1], [*own[2], *notes] if own is pages[-1] else own[2])
        for own in pages
    ]


def information_title(worth: Any) -> str:
    seen = (
        f"{name} (with noise)" if name in worth.offer.readings else name for name in worth.offer.variables
    )
    what = listed(seen) or "nothing more"
    return f"Value of seeing {what} at {listed(worth.offer.reveal)}: {number_text(worth.value)}"


def information_notes(worth: Any) -> list[str]:
    values = f"{number_text(worth.before.value)} without, and {number_text(worth.after.value)} with."
    how = method_text(worth.offer.task.model, worth.method, worth.stderr)
    unproven = "" if worth.proven else " The two policies are not both proven optimal."
    return [f"The best mean is {values} {how}{unproven}", *worth.before.notes[1:]]


def information_rows(worth: Any) -> list[list[str]]:
    results = [*worth.alone.items(), *[("all together", worth)] * (len(worth.alone) > 1)]
    return [["", "value", "cost", "net", "changes"]] + [
        [
            name,
            *map(number_text, (one.value, one.cost, one.net)),
            listed((f"{own} in {chance:.1%}" for own, chance in one.changes.items()), 3) or "nothing",
        ]
        for name, one in results
    ]


def merges_page(merges: Any) -> Page:
    def text(groups: list[list[State]]) -> str:
        return " ".join(f"{{{', '.join(map(label_text, group))}}}" for group in groups)

    rows = [
        ["same value for every action", text(merges.groups)],
        ["same best action", text(merges.same_action)],
    ]
    rows += [["never seen", text([merges.impossible])]] * bool(merges.impossible)
    return f"States of {merges.observation} that can be merged", rows, []


def robust_rows(choice: Any) -> list[list[str]]:
    figures = zip(choice.policies, *choice.columns.values(), strict=True)
    return [["", *choice.columns]] + [
        [str(name), *map(number_text, numbers), f"{chance:.1%}"] for name, *numbers, chance in figures
    ]


def robust_notes(choice: Any) -> list[str]:
    return [
        f"Best on average: {choice.best}. Best worst case: {choice.minimax}. Least worst regret: "
        f"{choice.minimax_regret}.",
        *choice.remarks,
    ]


def scenario_text(place: int, changes: Mapping[str, Any] | None) -> str:
    values = {
        name: one.item() if getattr(one, "ndim", None) == 0 else one for name, one in (changes or {}).items()
    }
    if not all(isinstance(value, str | int | float) for value in values.values()):
        return f"scenario {place}"
    return ", ".join(f"{name} = {label_text(value)}" for name, value in values.items()) or "as it is"


def robust_title(utility: Any, count: int, kind: str, minimize: bool) -> str:
    goal = "lower" if minimize else "higher"
    return f"Mean of {utility_text(utility)} over {count:,} {kind}{'s' * (count > 1)} ({goal} is better)"


def transport_rows(moved: Any) -> list[list[str]]:
    figures = {"at home": moved.before, "at the site": moved.value, "change": moved.change}
    if moved.best is not None:
        figures |= {"the site's own best": moved.best.value, "regret": moved.regret or 0.0}
    scale = max(abs(moved.before), abs(moved.value))
    return [[name, number_text(one if abs(one) > 1e-12 * scale else 0)] for name, one in figures.items()]


def transport_title(utility: Any) -> str:
    return f"Mean of {utility_text(utility)} under the policy"


def transport_notes(model: Any, method: str, stderr: float, best: Any) -> list[str]:
    unproven = best is not None and not best.proven
    return [method_text(model, method, stderr), *["The site's best is not proven optimal."] * unproven]

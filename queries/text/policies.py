"""How a policy's tables read."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.planning.decisions.compression import cell, lines_of
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.queries.text.display import Page, label_text

_MOST_LINES, _MOST_RULES = 40, 12


class Shown(NamedTuple):
    """One rule as text. Each of the `lines` has a cell for each of the `reads`, and then the action."""

    decision: str
    reads: list[str]
    lines: list[list[str]]
    reach: list[float | None]
    thin: list[bool]
    cut_short: bool

    def rows(self) -> list[list[str]]:
        rows = [[*self.reads, f"→ {self.decision}", "share" if any(self.reach) and self.reads else "", ""]]
        for line, reach, thin in zip(self.lines, self.reach, self.thin, strict=True):
            share = "" if not (reach and self.reads) else "<0.1%" if reach < 5e-4 else f"{reach:.1%}"
            rows.append([*line, share, "*" * thin])
        return rows + [["…"] + [""] * (len(rows[0]) - 1)] * self.cut_short


def shown_rules(policy: Any, most_lines: int = _MOST_LINES) -> list[Shown]:
    """The first rules as text, without the rows that the policy never leads to."""
    return [_shown(rule, most_lines) for rule in itertools.islice(policy.rules.values(), _MOST_RULES)]


def policy_notes(policy: Any, shown: list[Shown]) -> list[str]:
    sentences = list(policy.remarks)
    if any(np.any(one.thin) for one in shown):
        sentences.append(f"* The data barely support this row: fewer than {LITTLE:g} records are like it.")
    if len(shown) < len(policy.rules) or any(one.cut_short for one in shown):
        sentences.append(
            f"This is only the start. .table(decision) gives each of the {len(policy)} rules whole."
        )
    return sentences


def policy_pages(policy: Any) -> list[Page]:
    shown = shown_rules(policy)
    pages: list[Page] = [("", one.rows(), policy_notes(policy, shown) * (one is shown[-1])) for one in shown]
    return pages or [("", [], policy_notes(policy, shown))]


def _shown(rule: Rule, most_lines: int) -> Shown:
    found = list(itertools.islice(lines_of(rule, only_met=True), most_lines + 1))
    lines = found[:most_lines]
    axes = [axis for axis in range(len(rule.reads)) if any(line.when[axis] is not None for line in lines)]
    # The reads that decide most come first, as in a tree.
    axes.sort(key=lambda axis: sum(line.when[axis] is None for line in lines))

    def text(axis: int, place: int | None) -> str:
        return "any" if place is None else label_text(cell(rule.reads[axis], place))

    return Shown(
        rule.name,
        [rule.reads[axis].name + " (natural)" * (rule.reads[axis].name == rule.name) for axis in axes],
        [[*(text(axis, line.when[axis]) for axis in axes), action_text(rule, line.probs)] for line in lines],
        [line.reach for line in lines],
        [line.thin for line in lines],
        len(found) > most_lines,
    )


def action_text(rule: Rule, probs: np.ndarray) -> str:
    if probs.max() == 1:
        action = rule.actions[probs.argmax()]
        return f"{action:.6g}" if rule.numeric else label_text(action)
    return ", ".join(f"{label_text(one)} {p:.3g}" for one, p in zip(rule.actions, probs, strict=True) if p)


def cloned_note(records: float) -> str:
    return f"Cloned from {records:,.0f} records."

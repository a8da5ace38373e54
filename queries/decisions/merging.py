"""Which states of an observation a decision maker need not tell apart."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalzoo.inference.planning.decisions.state_aggregation import aggregated
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.decisions.optimizing import best_for
from causalzoo.queries.decisions.problems import Reads, Task, reads_of
from causalzoo.queries.decisions.utility import Utility
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.decisions import merges_page
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import QueryError, TooLargeError
from causalzoo.scm.options import check_between
from causalzoo.scm.reading import as_model
from causalzoo.scm.states import State

_MOST_STATES = 1024


@dataclass(frozen=True, repr=False)
class Merges(Printed):
    """Within each of the `groups` every action has the same value, whatever else is read.

    Within each of the coarser `same_action` groups one action is best throughout, so merging them loses
    nothing at these payoffs. The `impossible` states never arise, and are in no group.
    """

    observation: str
    groups: list[list[State]]
    same_action: list[list[State]]
    impossible: list[State]

    def page(self) -> Page:
        return merges_page(self)


@watched
def mergeable_states(
    model: Source,
    utility: Utility,
    decisions: Reads,
    observation: str,
    *,
    tolerance: float = 0.0,
    actions: Mapping[str, Iterable[Any]] | None = None,
    do: Do = None,
    given: Given = None,
    minimize: bool = False,
) -> Merges:
    """The states of `observation` that no decision which reads it needs to tell apart.

    An action's value is its mean utility when the other decisions are made best. Values that differ by no
    more than `tolerance` count as equal. The rest is as in `optimize`.
    """
    model = as_model(model)
    reads, name = reads_of(model, decisions), model.variable(observation).name
    check_between("tolerance", tolerance, 0, np.inf)
    kept = frozenset((decision, name) for decision, own in reads.items() if name in own)
    if not kept:
        raise QueryError(f"No decision reads {name}. List it among the reads of one, in decisions=.")
    task = Task(model, utility, reads, None, actions, None, do, given, minimize, kept)
    rules, values = best_for(task, Settings("exact")).policy.rules, []
    for decision, _ in kept:
        rule = rules[decision]
        axis = [read.name for read in rule.reads].index(name)
        states = rule.reads[axis].labels or ()
        assert rule.values is not None
        values.append(
            task.sign * np.moveaxis(rule.values, axis, 0).reshape(len(states), -1, len(rule.actions))
        )
    if len(states) > _MOST_STATES:
        raise TooLargeError(
            f"{name} has {len(states):,} values, and the limit is {_MOST_STATES:,}. Round it."
        )
    groups = aggregated(values, tolerance)
    fine, coarse = ([[states[one] for one in group] for group in own] for own in groups)
    possible = {state for group in fine for state in group}
    return Merges(name, fine, coarse, [state for state in states if state not in possible])

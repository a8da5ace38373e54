"""What `solve` and `evaluate` return."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalzoo.inference.planning.processes.records import MDP, Graph
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.policies import STEP
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.processes import bounded_page, controller_page, evaluation_page, optimal_page
from causalzoo.scm.errors import QueryError
from causalzoo.scm.states import State


def label_index(name: str, labels: arrays.Labels) -> pd.Index:
    mixed = len(set(map(type, labels))) > 1
    if not mixed and type(labels[0]) is int and labels == tuple(range(len(labels))):
        return pd.RangeIndex(len(labels), name=name)
    return pd.Index(labels, name=name, dtype=object if mixed else None, tupleize_cols=False)


@dataclass(frozen=True, eq=False, repr=False)
class Controller(Printed):
    """A policy for a POMDP: a graph whose nodes are actions and whose edges are observations."""

    graph: Graph
    actions: arrays.Labels
    observations: arrays.Labels
    horizon: int | None  # the number of steps that it was planned for

    def action(self, seen: Iterable[State] = ()) -> State:
        """What to do next, after following the policy and seeing these observations in order."""
        history = [seen] if isinstance(seen, str) or not isinstance(seen, Iterable) else list(seen)
        if self.horizon is not None and len(history) >= self.horizon:
            raise QueryError(f"The policy ends after {self.horizon} steps. Solve with a longer horizon.")
        node = 0
        for observation in history:
            node = self.graph.successor[node, arrays.position("observation", self.observations, observation)]
        return self.actions[self.graph.action[node]]

    def table(self) -> pd.DataFrame:
        """One row a node: its action, and the next node after each observation. Play begins at node 0."""
        table = pd.DataFrame(self.graph.successor, columns=[f"after {seen}" for seen in self.observations])
        table.insert(0, "action", [self.actions[action] for action in self.graph.action])
        return table.rename_axis("node")

    def page(self) -> Page:
        return controller_page(self.table())


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Printed):
    """A policy's expected total discounted reward: `value` from the start distribution."""

    value: float
    process: MDP  # for a POMDP, its hidden MDP
    state_values: np.ndarray
    # Action indices (S,) or (horizon, S) in a solution, P(action | state) in an evaluation, or a controller.
    rule: np.ndarray | Controller

    @cached_property
    def values(self) -> pd.Series:
        """The value from each state at step 0. A state that play never visits may have ±inf or NaN."""
        return pd.Series(
            self.state_values, label_index("state", self.process.states), name="value", copy=True
        )

    @cached_property
    def policy(self) -> pd.Series | pd.DataFrame | list[pd.DataFrame] | Controller:
        """The policy by label, in a form that `evaluate` takes."""
        if isinstance(self.rule, Controller):
            return self.rule
        states, actions = self.values.index, label_index("action", self.process.actions)
        if self.rule.dtype.kind == "f":
            tables = [pd.DataFrame(step, states, actions) for step in np.array(self.rule, ndmin=3)]
            return tables if self.rule.ndim == 3 else tables[0]
        chosen = actions.to_numpy()[self.rule]
        if chosen.ndim == 1:
            return pd.Series(chosen, states, name="action")
        return pd.DataFrame(chosen, pd.RangeIndex(len(chosen), name=STEP), states)

    def page(self) -> Page:
        return evaluation_page(self.value, self.values.to_frame())


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation):
    """The best policy found. It attains `value`, and no policy exceeds `upper`."""

    upper: float
    converged: bool = True  # whether the gap is within the tolerance

    @property
    def lower(self) -> float:
        return self.value

    @property
    def gap(self) -> float:
        """The most that another policy could add: 0 for an MDP."""
        return self.upper - self.value

    def page(self) -> Page:
        if isinstance(self.rule, Controller):
            return bounded_page(self.value, self.upper, self.converged, self.rule.table())
        first = np.atleast_2d(self.rule)[0]
        table = self.values.to_frame()
        name = "action" if self.rule.ndim == 1 else "first action"
        table.insert(0, name, [self.process.actions[action] for action in first])
        return optimal_page(self.value, table)

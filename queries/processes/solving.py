"""Solve a process, evaluate a policy, and update a belief."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.inference.planning.processes import chains, controllers, mdps, pomdps
from causalzoo.inference.planning.processes.records import MDP, POMDP, Graph
from causalzoo.progress import watched
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.policies import action_index, action_weights
from causalzoo.queries.processes.results import Controller, Evaluation, Solution, label_index
from causalzoo.scm.errors import ImpossibleEvidenceError, QueryError, TooLargeError, choices
from causalzoo.scm.states import State

MOST_POMDP_CELLS = 50_000_000
MOST_POMDP_STEPS = 1000


@watched
def solve(
    process: MDP | POMDP,
    *,
    method: str = "auto",
    horizon: int | None = None,
    tolerance: float = 1e-6,
    beliefs: int = 500,
) -> Solution:
    """The best policy and its value from the start distribution. `horizon` replaces the process's own.

    An MDP is solved to rounding by every `method`: "auto", "value_iteration" or "policy_iteration".
    A POMDP is solved at up to `beliefs` beliefs, until its bounds are within `tolerance` of each other.
    """
    hidden = hidden_mdp(process, horizon)
    methods = ["auto", "point_based"] if isinstance(process, POMDP) else list(mdps.SWEEPS)
    if method not in methods:
        raise QueryError(f"{process} has no method {method!r}. {choices(method, methods)}")
    if isinstance(process, POMDP):
        return _solve_pomdp(replace(process, hidden=hidden), tolerance, beliefs)
    policy, values = mdps.best_plan(hidden, method)
    value = _value(hidden, values, "The optimal value")
    return Solution(value, hidden, values, policy, upper=value)


@watched
def evaluate(process: MDP | POMDP, policy: Any, *, horizon: int | None = None) -> Evaluation:
    """The exact value of a policy from the start distribution. `horizon` replaces the process's own.

    For an MDP, `policy` is an action for each state, (S, A) probabilities, a mapping or a function from
    state to action or to `{action: probability}`, a single action, or a list of these rules by step.
    For a POMDP it is a solution's `.policy`, or a policy that treats all states alike.
    """
    hidden = hidden_mdp(process, horizon)
    if isinstance(process, POMDP) and not _blind(hidden, policy):
        _check_size(process, 1)
        rule: Any = controller_for(process, policy, hidden.horizon)
        values = controllers.graph_values(hidden, controllers.joint_dynamics(process), rule.graph)[0]
    else:
        rule = weights_for(hidden, policy, hidden.horizon)
        values = mdps.policy_values(hidden, rule)
    return Evaluation(_value(hidden, values, "The policy's value"), hidden, values, rule)


def _blind(hidden: MDP, policy: Any) -> bool:
    """Whether this is a policy by state that treats all states alike, and so needs to see nothing."""
    if np.isscalar(policy) or isinstance(getattr(policy, "rule", policy), Controller):
        return False
    weights = weights_for(hidden, policy, hidden.horizon)
    return bool((weights == weights[..., :1, :]).all())


def update_belief(process: POMDP, belief: Any, action: State, observation: State) -> pd.Series:
    """P(next state | belief, action, observation). A `belief` of None is the start distribution."""
    if not isinstance(process, POMDP):
        raise QueryError(f"A belief needs a process made by pomdp(), not {type(process).__name__}.")
    hidden = process.hidden
    law = (
        hidden.start
        if belief is None
        else arrays.law_over("belief", belief, "state", hidden.states, QueryError)
    )
    taken, seen = (
        action_index(hidden, action),
        arrays.position("observation", process.observations, observation),
    )
    joint = (law @ hidden.moves.under(np.full(len(law), taken))) * process.emissions[taken, :, seen]
    if not joint.any():
        raise ImpossibleEvidenceError(
            f"Observation {observation!r} has probability 0 after action {action!r} from this belief. "
            "Check the history, or give the observation some probability in the process."
        )
    return pd.Series(joint / joint.sum(), label_index("state", hidden.states), name="belief")


def hidden_mdp(process: MDP | POMDP, horizon: int | None = None) -> MDP:
    if not isinstance(process, MDP | POMDP):
        raise QueryError(f"Expected a process made by mdp() or pomdp(), not {type(process).__name__}.")
    hidden = process.hidden if isinstance(process, POMDP) else process
    if horizon is None:
        return hidden
    return replace(hidden, horizon=arrays.checked_horizon(horizon, len(hidden.states)))


def _value(process: MDP, values: np.ndarray, subject: str) -> float:
    value = chains.from_start(process.start, values)
    if np.isfinite(value):
        return value
    state = np.flatnonzero((process.start > 0) & ~np.isfinite(values))[0]
    fate = {np.inf: "gaining", -np.inf: "losing"}.get(values[state], "gaining and losing")
    raise QueryError(
        f"{subject} diverges: from state {process.states[state]!r}, play can go on {fate} reward for ever. "
        "Use a discount below 1 or a horizon, or let play end in an absorbing state whose reward is 0."
    )


def _check_size(process: POMDP, beliefs: int) -> None:
    size = len(process.hidden.states)
    cells = process.emissions.size * (size + beliefs)
    if cells > MOST_POMDP_CELLS:
        raise TooLargeError(
            f"{process} needs {cells:,} cells (actions × observations × states × (states + beliefs)), "
            f"past the limit of {MOST_POMDP_CELLS:,}. Merge states or observations, or lower beliefs=."
        )


def _solve_pomdp(process: POMDP, tolerance: float, beliefs: int) -> Solution:
    hidden = process.hidden
    if not isinstance(tolerance, int | float | np.floating) or not tolerance >= 0:
        raise QueryError(f"tolerance is {tolerance!r}, but must be a number of at least 0.")
    _check_size(process, arrays.whole("beliefs", beliefs, 1, QueryError))
    if (hidden.horizon or 0) > MOST_POMDP_STEPS:
        raise TooLargeError(
            f"A horizon of {hidden.horizon:,} passes the limit of {MOST_POMDP_STEPS:,} for solving a POMDP. "
            "Shorten it, or leave it out and use a discount."
        )
    graph, values, upper = pomdps.bracket(process, tolerance, beliefs)
    if not np.isfinite(upper):
        raise QueryError(
            "The optimal value cannot be bounded: it diverges even for an agent that knows more about the "
            "state. Use a discount below 1 or a horizon."
        )
    value = _value(hidden, values, "The value of the best policy found")
    policy = Controller(graph, hidden.actions, process.observations, hidden.horizon)
    converged = pomdps.closed(hidden, value, upper, tolerance)
    return Solution(value, hidden, values, policy, max(upper, value), converged)


def weights_for(process: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    """A policy, or a result that holds one, as P(action | state): (S, A) or (horizon, S, A)."""
    policy = policy.policy if isinstance(policy, Evaluation) else policy
    if isinstance(policy, Controller):
        raise QueryError("This policy reads observations, which an MDP lacks. Use it on a POMDP.")
    return action_weights(replace(process, horizon=horizon), policy)


def controller_for(process: POMDP, policy: Any, horizon: int | None) -> Controller:
    hidden = process.hidden
    policy = policy.policy if isinstance(policy, Evaluation) else policy
    if np.isscalar(policy) or (isinstance(policy, tuple) and policy in hidden.actions):
        graph = Graph(np.array([action_index(hidden, policy)]), np.zeros((1, len(process.observations)), int))
        return Controller(graph, hidden.actions, process.observations, None)
    if not isinstance(policy, Controller):
        raise QueryError(
            "A POMDP's policy cannot read the state. Pass solve(process).policy or a single action, or "
            "evaluate a policy by state on process.hidden."
        )
    if (policy.actions, policy.observations) != (hidden.actions, process.observations):
        raise QueryError(
            f"The policy has actions {policy.actions} and observations {policy.observations}, but the "
            f"process has {hidden.actions} and {process.observations}. Give both the same labels, in order."
        )
    if policy.horizon is not None and (horizon or np.inf) > policy.horizon:
        raise QueryError(f"The policy ends after {policy.horizon} steps. Pass horizon={policy.horizon}.")
    return policy

"""MDPs and POMDPs from arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from causalzoo.inference.planning.processes.records import MDP, POMDP, Rows, pack
from causalzoo.progress import watched
from causalzoo.queries.processes import arrays
from causalzoo.scm.errors import ModelError
from causalzoo.scm.states import State

_SUMMING = 4e-15  # a row's sum can miss 1 by this much through the rounding of the sum itself


@watched
def mdp(
    transitions: Any,
    rewards: Any,
    start: Any,
    discount: float,
    *,
    horizon: int | None = None,
    states: Iterable[State] | None = None,
    actions: Iterable[State] | None = None,
) -> MDP:
    """A Markov decision process, from numpy arrays, tensors or nested lists, which are copied.

    `transitions` is (S, A, next S) and `rewards` is (S, A) or (S, A, next S). `start` is (S,), a state or
    `{state: probability}`. `horizon` is the number of actions taken; without one, play never ends. A Series
    or a DataFrame is read by its labels.
    """
    given = transitions, rewards
    transitions, rewards = arrays.numbers("transitions", transitions), arrays.numbers("rewards", rewards)
    if transitions.ndim != 3 or transitions.shape[0] != transitions.shape[2] or not transitions.size:
        swapped = transitions.ndim == 3 and transitions.size and transitions.shape[1] == transitions.shape[2]
        raise ModelError(
            f"transitions has shape {transitions.shape}, but must be shaped (state, action, next state)."
            + (" If actions come first, swap the first two axes." if swapped else "")
        )
    state_labels = arrays.labels("states", states, transitions.shape[0])
    action_labels = arrays.labels("actions", actions, transitions.shape[1])
    axes = [("state", state_labels), ("action", action_labels), ("next state", state_labels)]
    moves = _moves(arrays.by_label("transitions", given[0], transitions, axes), axes)
    paid_by = axes if rewards.ndim >= 3 else axes[:2]
    rewards = arrays.by_label("rewards", given[1], rewards, paid_by)
    arrays.check_shape("rewards", rewards, paid_by)
    move_rewards = pack(rewards) if rewards.ndim == 3 else None
    if move_rewards is None or not np.isfinite(move_rewards.distinct.data).all():
        arrays.check_entries("rewards", rewards, axes, signed=True)
    return MDP(
        moves=moves,
        mean_rewards=arrays.frozen(rewards.copy() if move_rewards is None else moves.mean(move_rewards)),
        move_rewards=move_rewards,
        start=arrays.law_over("start", start, "state", state_labels),
        discount=_discount(discount),
        horizon=arrays.checked_horizon(horizon, len(state_labels)),
        states=state_labels,
        actions=action_labels,
    )


@watched
def pomdp(
    transitions: Any,
    observations: Any,
    rewards: Any,
    start: Any,
    discount: float,
    *,
    horizon: int | None = None,
    states: Iterable[State] | None = None,
    actions: Iterable[State] | None = None,
    observation_labels: Iterable[State] | None = None,
) -> POMDP:
    """An `mdp` whose state is hidden. `observations` is (A, next S, O): what is seen after each action."""
    hidden = mdp(transitions, rewards, start, discount, horizon=horizon, states=states, actions=actions)
    emissions = arrays.numbers("observations", observations)
    if emissions.ndim != 3:
        raise ModelError(
            f"observations has shape {emissions.shape}, but must be shaped (action, next state, observation)."
        )
    seen = arrays.labels("observation_labels", observation_labels, emissions.shape[2])
    axes = [("action", hidden.actions), ("next state", hidden.states), ("observation", seen)]
    emissions = arrays.by_label("observations", observations, emissions, axes)
    return POMDP(hidden, arrays.laws("observations", emissions, axes), seen)


def _moves(transitions: np.ndarray, axes: arrays.Axes) -> Rows:
    moves = pack(transitions)
    rows = moves.distinct
    sums = rows @ np.ones(rows.shape[1])
    miss = np.abs(sums - 1).max()
    if not (miss <= arrays.SUM_TOLERANCE and rows.data.min() >= 0):
        arrays.laws("transitions", transitions, axes)  # the slow check names the fault
    if miss > _SUMMING:
        rows.data /= np.repeat(sums, np.diff(rows.indptr))
    return moves


def _discount(given: Any) -> float:
    discount = arrays.numbers("discount", given)
    if discount.ndim or not 0 <= discount <= 1:
        raise ModelError(f"discount is {given!r}, but must be one number from 0 to 1. Use 1 for no discount.")
    return float(discount)

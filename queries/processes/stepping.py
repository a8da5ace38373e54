"""Processes from a Pyro function that makes one step. It is read like any model and tabulated exactly.

The function gets the indices of the state and the action, as long tensors, and declares whatever it draws.
`states`, `actions` and `observations` are lists of labels, or counts.
"""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from causalzoo.inference.exact.bounded_counts import EXACT, MOST_COUNT, largest_value, with_counts_listed
from causalzoo.inference.planning.processes.records import MDP, POMDP
from causalzoo.inference.solving import solve_one, solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Question, unfold
from causalzoo.progress import watched
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.build import mdp, pomdp
from causalzoo.queries.processes.markov import MarkovChain, markov_chain
from causalzoo.scm.declarations import categorical, checked_states, deterministic
from causalzoo.scm.errors import ModelError, NotExactError
from causalzoo.scm.expressions import Input
from causalzoo.scm.model import Model
from causalzoo.scm.numeric import Continuous, Count
from causalzoo.scm.reading import read
from causalzoo.scm.states import State
from causalzoo.scm.tabulation import refuse_large

Labels = int | Iterable[State]
Step = Callable[..., Any]

# Names that read well in an error, and that a step function's own variables will not have.
STATE, ACTION, NEXT, REWARD, SEEN = (
    "the state",
    "the action",
    "the next state",
    "the reward",
    "the observation",
)


@watched
def chain_from_step(step: Step, states: Labels, start: Any = None) -> MarkovChain:
    """The chain in which `step(state)` returns the next state's index."""
    known = _labels("states", states)
    model = _read(lambda state: (step(state),), {STATE: known}, {NEXT: known})
    return markov_chain(_conditional(model, [STATE], [NEXT]), states=known, start=start)


@watched
def mdp_from_step(
    step: Step, states: Labels, actions: Labels, start: Any, discount: float, *, horizon: int | None = None
) -> MDP:
    """The MDP in which `step(state, action)` returns (next state's index, reward)."""
    known, choices = _labels("states", states), _labels("actions", actions)
    model = _read(step, {STATE: known, ACTION: choices}, {NEXT: known, REWARD: None})
    moves = _conditional(model, [STATE, ACTION], [NEXT])
    return mdp(moves, _rewards(model, moves), start, discount, horizon=horizon, states=known, actions=choices)


@watched
def pomdp_from_step(
    step: Step,
    states: Labels,
    actions: Labels,
    observations: Labels,
    start: Any,
    discount: float,
    *,
    horizon: int | None = None,
) -> POMDP:
    """The POMDP in which `step(state, action)` returns (next state's index, reward, observation's index)."""
    known, choices = _labels("states", states), _labels("actions", actions)
    seen = _labels("observations", observations)
    model = _read(step, {STATE: known, ACTION: choices}, {NEXT: known, REWARD: None, SEEN: seen})
    joint = _conditional(model, [STATE, ACTION], [NEXT, SEEN])
    moves, pooled = joint.sum(-1), joint.sum(0)
    # Nothing is ever observed in a state that an action never leads to, so any row will do there.
    pooled[pooled.sum(-1) == 0] = 1
    emissions = pooled / pooled.sum(-1, keepdims=True)
    if not np.allclose(joint, moves[..., None] * emissions, rtol=1e-9, atol=0):
        raise ModelError(
            "The observation depends on the state before the step, but a POMDP observes the action and the "
            "next state alone. Compute it from the next state, or make what it reads a part of that state."
        )
    labels: dict[str, Any] = {"states": known, "actions": choices, "observation_labels": seen}
    return pomdp(moves, emissions, _rewards(model, moves), start, discount, horizon=horizon, **labels)


def _labels(name: str, given: Any) -> arrays.Labels:
    count = arrays.whole(name, given, 1) if isinstance(given, Integral) else None
    refuse_large(name, count or 0)
    return checked_states(f"the process's {name}", given if count is None else range(count))


def _read(step: Step, inputs: dict[str, arrays.Labels], outputs: dict[str, arrays.Labels | None]) -> Model:
    """One step from every state and action, all equally likely."""
    refuse_large(
        NEXT, int(np.prod([float(len(own or "1")) for own in (*inputs.values(), *outputs.values())]))
    )

    def one_step() -> None:
        results = step(
            *(categorical(name, np.ones(len(own)) / len(own), own) for name, own in inputs.items())
        )
        if (
            not isinstance(results, tuple | list)
            or len(results) != len(outputs)
            or any(r is None for r in results)
        ):
            raise ModelError(f"The step function must return {', '.join(outputs)}, not {results!r}.")
        for (name, own), value in zip(outputs.items(), results, strict=True):
            deterministic(name, value, own)

    return with_counts_listed(read(one_step))


def _places(names: Iterable[str]) -> Any:
    return tuple((UNTOUCHED, name) for name in names)


def _count_refusal(model: Model, names: list[str], subject: str) -> str | None:
    """Why there is no exact table, if the cause is a count and not a continuous draw."""
    sources = [node.variable for node in unfold(model, _places(names)).nodes]
    if any(isinstance(source.law, Continuous) for source in sources):
        return None
    for source in sources:
        if isinstance(source.law, Count):
            reason = (
                "has no largest value" if largest_value(source.law) is None else f"can pass {MOST_COUNT:,}"
            )
            return (
                f"{subject} depends on {source.name}, a {type(source.law.distribution).__name__} count that "
                f"{reason}, so it has no exact table. Draw it with categorical from the chances of 0, 1, 2 "
                "and so on, with the rest of the tail in the last."
                + " Or return the reward's mean."
                * (REWARD in names)
            )
    return None


def _conditional(model: Model, inputs: list[str], outputs: list[str]) -> np.ndarray:
    names = [*inputs, *outputs]
    try:
        probs = solve_one(model, Question(_places(names)), [], EXACT).probs
    except NotExactError as error:
        raise ModelError(
            _count_refusal(model, outputs, "The step's outcome")
            or "The step's outcome depends on a continuous draw, so it has no exact table. Draw the outcome "
            "with categorical or bernoulli from its probabilities, such as a normal's cdf."
        ) from error
    assert probs is not None
    joint = probs.reshape([len(model.mechanisms[name].states or ()) for name in names])
    return joint / joint.sum(tuple(range(len(inputs), len(names))), keepdims=True)


def _rewards(model: Model, moves: np.ndarray) -> np.ndarray:
    """The mean reward of each move that can happen, or of each action if its result makes no difference."""
    value: Any = vars(model.mechanisms[REWARD].law)["value"]
    drawn = model.mechanisms.get(value.name) if isinstance(value, Input) else None
    # The engine knows the mean of a normal, but not of a copy of one.
    target = drawn.name if drawn and drawn.states is None else REWARD
    possible = np.nonzero(moves)
    question = Question(_places([target]), _places([STATE, ACTION, NEXT]))
    try:
        estimate = solve_rows(model, question, possible, len(possible[0]), EXACT)
    except NotExactError as error:
        raise ModelError(
            _count_refusal(model, [REWARD], "The reward")
            or "The reward depends on a continuous draw, so its mean is not exact. Return the mean itself, "
            "or one normal variable."
        ) from error
    means = estimate.moments(estimate.domains)[0] if estimate.domains else estimate.means
    assert means is not None
    rewards = np.full(moves.shape, np.nan)
    rewards[possible] = means[:, 0]
    lowest, highest = np.nanmin(rewards, -1), np.nanmax(rewards, -1)
    return highest if np.allclose(lowest, highest, rtol=1e-13, atol=0) else np.nan_to_num(rewards)

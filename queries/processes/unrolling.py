"""A process over a number of steps as a causal model, on which every query works."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.distributions import Dirichlet

from causalzoo.inference.planning.processes.records import MDP, POMDP
from causalzoo.progress import watched
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.markov import MarkovChain
from causalzoo.queries.processes.solving import controller_for, hidden_mdp, weights_for
from causalzoo.scm.declarations import checked_states
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import Call, Expression, Input, constant
from causalzoo.scm.laws import Categorical, Deterministic
from causalzoo.scm.model import Model, Parameter, Story, Variable
from causalzoo.scm.options import check_whole
from causalzoo.scm.policy import Policy
from causalzoo.scm.sums import total
from causalzoo.scm.tabulation import lookup, refuse_large

MOST_STEPS = 10_000


@watched
def unroll(process: MarkovChain | MDP | POMDP, policy: Any = None, steps: int | None = None) -> Model:
    """The model of `steps` steps (by default the horizon) under `policy` (by default random actions).

    Its variables are State_t, Action_t, Reward_t and the discounted Return; a POMDP adds Observation_t and
    its controller's node, Memory_t. All steps share the parameters "transitions" and "observations".
    """
    if isinstance(process, MarkovChain):
        if policy is not None:
            raise QueryError(f"A Markov chain has no actions, so no policy={policy!r}. Pass steps= alone.")
        return _chain(process, _steps(steps, None))
    hidden = hidden_mdp(process)
    steps = _steps(steps, hidden.horizon)
    states = checked_states("the process", hidden.states)
    refuse_large("the next state", len(states) * hidden.mean_rewards.size)
    tables = {"start": hidden.start, "transitions": hidden.transitions}
    if isinstance(process, POMDP):
        tables["observations"] = process.emissions
    shared = {name: Input(table.shape, name) for name, table in tables.items()}
    rewards, paid_by = _rewards(hidden)
    variables = [_drawn("State_0", states, shared["start"])]
    for t, choices in enumerate(_choices(process, policy, steps)):
        move = f"State_{t}", f"Action_{t}", f"State_{t + 1}"
        variables += [*choices, _drawn(move[2], states, shared["transitions"], *move[:2])]
        variables.append(_number(f"Reward_{t}", rewards, *(move[axis] for axis in paid_by)))
        if isinstance(process, POMDP):
            seen = _drawn(f"Observation_{t + 1}", process.observations, shared["observations"], *move[1:])
            variables.append(seen)
    variables.append(total("Return", {f"Reward_{t}": hidden.discount**t for t in range(steps)}))
    return _model(type(process).__name__, variables, tables, f"{steps} steps of {process}.")


@watched
def unroll_policy(process: MDP | POMDP, policy: Any, steps: int | None = None) -> dict[str, Any]:
    """The `do` mapping that makes `unroll(process, steps=steps)` follow `policy`, as `evaluate` takes it."""
    hidden = hidden_mdp(process)
    steps = _steps(steps, hidden.horizon)
    if not isinstance(process, POMDP):
        tables = _weights(hidden, policy, steps)
        rules = {id(table): _by_state(hidden, table) for table in {id(one): one for one in tables}.values()}
        return {f"Action_{t}": Policy(f"State_{t}", rules[id(table)]) for t, table in enumerate(tables)}
    controller = controller_for(process, policy, steps)
    graph, codes = controller.graph, {label: code for code, label in enumerate(process.observations)}

    def remember(node: Any, seen: Any) -> Any:
        return graph.successor[np.asarray(node, int), codes[seen]]

    def act(node: Any) -> dict[Any, Any]:
        taken = graph.action[np.asarray(node, int)]
        return {label: taken == code for code, label in enumerate(hidden.actions)}

    do = {f"Memory_{t}": Policy([f"Memory_{t - 1}", f"Observation_{t}"], remember) for t in range(1, steps)}
    return do | {f"Action_{t}": Policy(f"Memory_{t}", act) for t in range(steps)}


def _steps(steps: int | None, horizon: int | None) -> int:
    if steps is None and horizon is None:
        raise QueryError("The process has no horizon. Say how many steps to unroll, as in steps=10.")
    check_whole("steps", horizon if steps is None else steps, 1, MOST_STEPS)
    return int(steps or horizon or 0)


def _rewards(process: MDP) -> tuple[Expression, list[int]]:
    """The rewards by those of (state, action, next state) that make a difference, and which those are."""
    rewards = process.rewards
    used = [axis for axis in range(rewards.ndim) if (rewards != rewards.take([0], axis)).any()]
    return _constant(rewards[tuple(slice(None) if axis in used else 0 for axis in range(rewards.ndim))]), used


def _weights(process: MDP, policy: Any, steps: int) -> list[np.ndarray]:
    """P(action | state) for each step. A stationary policy gives one array again and again."""
    if policy is None:
        return [np.full(process.mean_rewards.shape, 1 / len(process.actions))] * steps
    weights = weights_for(process, policy, steps)
    return list(weights) if weights.ndim == 3 else [weights] * steps


def _by_state(process: MDP, weights: np.ndarray) -> Any:
    rows = ({process.actions[action]: row[action] for action in np.flatnonzero(row)} for row in weights)
    return dict(zip(process.states, rows, strict=True)).__getitem__


def _choices(process: MDP | POMDP, policy: Any, steps: int) -> list[list[Variable]]:
    """The variables by which the action is chosen, for each step."""
    hidden = hidden_mdp(process)
    actions = checked_states("the actions", hidden.actions)
    if not isinstance(process, POMDP):
        tables = _weights(hidden, policy, steps)
        rows = {key: _constant(table) for key, table in {id(one): one for one in tables}.items()}
        return [[_drawn(f"Action_{t}", actions, rows[id(one)], f"State_{t}")] for t, one in enumerate(tables)]
    controller = controller_for(process, hidden.actions[0] if policy is None else policy, steps)
    chances = np.eye(len(actions))[controller.graph.action]
    acts = _constant(np.full_like(chances, 1 / len(actions)) if policy is None else chances)
    successors = _constant(controller.graph.successor.astype(float))
    # The node is a number and no state, so that a controller of any size can take this one's place.
    memories = [_number("Memory_0", _constant(np.zeros(())), whole=True)]
    memories += [
        _number(f"Memory_{t}", successors, f"Memory_{t - 1}", f"Observation_{t}", whole=True)
        for t in range(1, steps)
    ]
    return [[node, _drawn(f"Action_{t}", actions, acts, node.name)] for t, node in enumerate(memories)]


def _chain(chain: MarkovChain, steps: int) -> Model:
    states = checked_states("the chain", chain.states)
    start = chain.stationary().to_numpy() if chain.start is None else chain.start
    moves = Input(chain.matrix.shape, "transitions")
    variables = [_drawn("State_0", states, Input(start.shape, "start"))]
    variables += [_drawn(f"State_{t + 1}", states, moves, f"State_{t}") for t in range(steps)]
    tables = {"start": start, "transitions": chain.matrix}
    return _model("chain", variables, tables, f"{steps} steps of a Markov chain.")


def _constant(array: np.ndarray) -> Expression:
    return constant(torch.tensor(array))


def _row(rows: Expression, parents: tuple[str, ...]) -> Any:
    found: Any = lookup(rows, parents)
    if not parents or not parents[0].startswith("Memory"):
        return found
    # A memory is a number, which must become an index before it selects a row.
    _, node, *others = found.operands
    return replace(found, operands=(rows, Call((), torch.Tensor.long, (node,)), *others))


def _drawn(name: str, states: arrays.Labels, rows: Expression, *parents: str) -> Variable:
    parameters = (rows.name,) if isinstance(rows, Input) else ()
    return Variable(name, states, Categorical(_row(rows, parents)), parents, parameters)


def _number(name: str, values: Expression, *parents: str, whole: bool = False) -> Variable:
    return Variable(name, None, Deterministic(_row(values, parents)), parents, whole=whole)


def _model(name: str, variables: list[Variable], tables: dict[str, np.ndarray], description: str) -> Model:
    flat = torch.ones((), dtype=torch.float64)
    parameters = {
        label: Parameter(label, torch.tensor(table), Dirichlet(flat.expand(table.shape), validate_args=False))
        for label, table in tables.items()
    }
    story = Story(description, target=variables[-1].name)
    return Model(name, {variable.name: variable for variable in variables}, parameters, story)

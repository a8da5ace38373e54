"""Best replies: the best rule for one decision while the others stay as they are."""

from collections.abc import Sequence

import numpy as np

from causalzoo.inference.planning.decisions.influence import Choices, Diagram, trembling
from causalzoo.inference.planning.decisions.messages import STEP, Walk

_MOST_SWEEPS = 100
_PATIENCE = 8  # sweeps without a gain
_SPLITTER = np.array(2.0**10 + 1)

Valued = tuple[float, Choices]


def slack(diagram: Diagram, value: float) -> float:
    """The difference from `value` that rounding alone can make."""
    return 1e-12 * abs(value) + 1e-15 * diagram.unit * STEP


def best_actions(message: np.ndarray, axis: int, current: np.ndarray | None = None) -> np.ndarray:
    """Each row's best action. Of those that differ by rounding alone: the current one, or else the first."""
    worth = message.imag
    if current is not None:
        top = worth.max(axis, keepdims=True)
        return ((worth >= top - 1e-13 * np.abs(top)) * (1 + current.real)).argmax(axis)
    # Veltkamp's splitting rounds the last ten bits away, in less time than finding the top takes.
    scaled = worth * _SPLITTER
    return (scaled - (scaled - worth)).argmax(axis)


def backward(diagram: Diagram, order: Sequence[int], known: Choices | None = None) -> Valued:
    """One reply for each rule in `order`, while those to come act at random. Ties keep what is `known`."""
    walk, choices = diagram.start.copy(), list(diagram.uniform)
    for rule in order:
        identity, message = diagram.identities[rule], walk.look(rule)
        choices[rule] = best_actions(message, -1, None if known is None else identity[known[rule]])
        walk.rules[rule] = identity.take(choices[rule], 0)
    return _mean(diagram, message * walk.rules[rule]), choices


def value_of(diagram: Diagram, choices: Choices) -> float:
    firm = [identity[choice] for identity, choice in zip(diagram.identities, choices, strict=True)]
    return _mean(diagram, diagram.single.walk(firm, 0).look(0) * firm[0])


def _mean(diagram: Diagram, weighted: np.ndarray) -> float:
    total = complex(np.add.reduce(weighted, None))
    return total.imag / total.real * diagram.unit


def as_tables(diagram: Diagram, rule: int, choices: np.ndarray, count: int) -> np.ndarray:
    """A batch of choices as probabilities. The batch is the last axis of both."""
    *rows, actions = diagram.shapes[rule]
    chosen = np.broadcast_to(choices, (*rows, count))[..., None, :] == np.arange(actions)[:, None]
    return chosen.astype(complex)


def improved(diagram: Diagram, starts: Choices, random: np.random.Generator | None = None) -> Valued:
    """From a batch of policies, replace one rule at a time by its best reply, until none gains.

    At first all rules slip now and then. Otherwise a row that the policy avoids would keep a poor action,
    and that action would be the reason to go on avoiding it. With `random`, all but the first two policies
    also wander among tied actions, since a gain may lie on the far side of a plateau.
    """
    count = starts[0].shape[-1]
    firm = [as_tables(diagram, rule, start, count) for rule, start in enumerate(starts)]
    _sweep(diagram, firm, slips=True, random=random)
    return winner(diagram, *_sweep(diagram, firm, slips=False, random=None))


def _sweep(
    diagram: Diagram, firm: list[np.ndarray], slips: bool, random: np.random.Generator | None
) -> tuple[Walk, int]:
    """Improve the rules in `firm`, back and forth. Gives the walk, and the rule at which it ends."""
    walk = diagram.batched.walk([trembling(table, -2) if slips else table for table in firm], len(firm) - 1)
    count, record, idle = firm[0].shape[-1], np.array(-np.inf), 0
    for sweep in range(_MOST_SWEEPS):
        changed = False
        for rule in range(len(firm))[:: 1 if sweep % 2 else -1]:
            message, liking = walk.look(rule), firm[rule].real
            if random is not None:
                liking = np.where(
                    (np.arange(count) < 2) | (message.real == 0), liking, random.random(liking.shape)
                )
            table = as_tables(diagram, rule, best_actions(message, -2, liking), count)
            changed |= not np.array_equal(table, firm[rule])
            firm[rule], walk.rules[rule] = table, trembling(table, -2) if slips else table
        values = _values(diagram, walk, rule)
        idle = 0 if (values > record + slack(diagram, np.abs(values).max())).any() else idle + 1
        record = np.maximum(record, values)
        if not changed or idle == _PATIENCE:
            break
    return walk, rule


def _values(diagram: Diagram, walk: Walk, focus: int) -> np.ndarray:
    weighted = walk.look(focus) * walk.rules[focus]
    totals = weighted.reshape(-1, weighted.shape[-1]).sum(0)
    return totals.imag / totals.real * diagram.unit


def winner(diagram: Diagram, walk: Walk, focus: int) -> Valued:
    """The first of the best policies in a batch."""
    values = _values(diagram, walk, focus)
    best = int((values >= values.max() - slack(diagram, values.max())).argmax())
    return float(values[best]), [np.asarray(table[..., best].real.argmax(-1)) for table in walk.rules]

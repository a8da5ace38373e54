"""The chance of one event as each of many variables alone is seen, or set, at each of its states.

One walk through the messages serves them all, where a question for each would take the square of the time.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.factors import Coupled, Factor
from causalzoo.inference.exact.network import Network
from causalzoo.inference.planning.decisions.messages import STEP, Messages
from causalzoo.inference.planning.decisions.terms import extended
from causalzoo.inference.planning.decisions.trees import MOST_WIDTH, planned
from causalzoo.inference.worlds import UNTOUCHED, Allowed, Place, Question, World
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.expressions import constant
from causalzoo.scm.laws import Categorical
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.policy import table_mechanism

_PASSES = 4
_MOST_HELD = 2**26  # cells of all the messages together: 1 GiB
_A_QUESTION = 5e4  # what a question of its own costs for each factor, in about nanoseconds

Event = tuple[str, int]  # a variable, and the index of one of its states
Seen = Sequence[tuple[Place, Allowed]]


class Split(NamedTuple):
    """For each state of a variable: its probability, alone and jointly with the event."""

    shares: np.ndarray
    joint: np.ndarray


def when_seen(model: Model, names: Sequence[str], event: Event) -> dict[str, Split]:
    """The split of each of some discrete variables."""
    weights = {(UNTOUCHED, name): np.ones(len(model.states(name) or ())) for name in names}
    return dict(zip(names, _splits(model, weights, UNTOUCHED, event, ())[0], strict=True))


def when_set(
    model: Model, names: Sequence[str], event: Event, seen: Seen
) -> tuple[dict[str, np.ndarray], Mapping[str, str]]:
    """The event's counterfactual chance for each state of each variable, and the couplings assumed.

    Each variable gets a switch, whose last position leaves it alone and whose others impose a state.
    """
    sizes = {name: len(model.states(name) or ()) for name in names}
    if (most := max(sizes.values())) ** 3 > MOST_WIDTH:
        raise TooLargeError(f"A switch for {most:,} states is too large.")
    switches = {name: _switch(model, name, size + 1) for name, size in sizes.items()}
    model, settings = extended(model, before=list(switches.values())), {}
    for name, size in sizes.items():
        imposed = np.broadcast_to(np.eye(size)[:, None], (size, size, size))
        table = np.concatenate([imposed, np.eye(size)[None]])
        settings[name] = table_mechanism(model, name, [switches[name].name, name], table)
    world = World(settings)
    weights = {(world, switches[name].name): np.eye(size + 1)[-1] for name, size in sizes.items()}
    splits, couplings = _splits(model, weights, world, event, seen)
    with np.errstate(invalid="ignore"):
        chances = [(joint / shares)[:-1] for shares, joint in splits]
    return dict(zip(names, chances, strict=True)), couplings


def _switch(model: Model, name: str, count: int) -> Variable:
    """A root whose states are equally likely, to be added to `model`, which is told its table."""
    table = np.full(count, 1 / count)
    law = Categorical(constant(torch.from_numpy(table)))  # type: ignore[arg-type]
    model.cache.put(switch := Variable(f"the switch for {name}", tuple(range(count)), law), table)
    return switch


def _splits(
    model: Model, weights: Mapping[Place, np.ndarray], world: World, event: Event, seen: Seen
) -> tuple[list[Split], Mapping[str, str]]:
    """Each place's split, while the states of all the others count with their `weights`."""
    network = build(model, Question((*weights, (world, event[0])), allowed=tuple(seen)), [])
    families = [(label,) for label in network.outputs[:-1]]
    happens = np.arange(network.sizes[network.outputs[-1]]) == event[1]
    factors = [*_sliced(network), Factor(1 + 1j * STEP * happens, (network.outputs[-1],))]
    tree = planned([*families, *(one.labels for one in factors)], len(families), network.sizes, _PASSES)
    held = sum(math.prod(network.sizes[label] for label in kept) for _, _, kept, _ in tree.merges)
    if tree.width > MOST_WIDTH or held > _MOST_HELD or tree.cost > _A_QUESTION * len(factors) * len(weights):
        raise TooLargeError("Asking about each variable in turn takes less time or memory.")
    messages = Messages(families, factors, tree, network.sizes, batched=False, rescaled=True)
    walk, splits = messages.walk([own.astype(complex) for own in weights.values()], 0), []
    for message in map(walk.look, range(len(weights))):
        total = message.real.sum() or np.nan
        splits.append(Split(message.real / total, message.imag / STEP / total))
    return splits, network.couplings


def _sliced(network: Network) -> list[Factor | Coupled]:
    """The factors without the axes that evidence fixes, so that a case that is seen in full costs least."""
    masks = (one for one in network.factors if isinstance(one, Factor) and len(one.labels) == 1)
    fixed = {
        mask.labels[0]: mask.array.argmax()
        for mask in masks
        if np.count_nonzero(mask.array) == 1 and mask.labels[0] not in network.outputs
    }
    factors = []
    for factor in network.factors:
        cells = math.prod(network.sizes[label] for label in factor.labels)
        if cells <= MOST_WIDTH and not fixed.keys().isdisjoint(factor.labels):
            whole = factor.joined() if isinstance(factor, Coupled) else factor
            part = whole.array[tuple(fixed.get(label, slice(None)) for label in whole.labels)]
            factor = Factor(np.array(part), tuple(label for label in whole.labels if label not in fixed))
        factors.append(factor)
    return factors

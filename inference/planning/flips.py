"""Where the best of some choices changes as one number grows."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.numerics.roots import root
from causalzoo.scm.states import State

_STEPS = 32  # a choice that leaves and comes back within one step goes unseen

Chooser = Callable[[float], Any]  # gives the `states`, their `means`, and the `best` of them


class Flip(NamedTuple):
    at: float
    below: State
    above: State


def flips_between(at: Chooser, low: float, high: float) -> tuple[list[State], list[Flip]]:
    """The first choice, or those that tie, and its flips: by root finding between the points of a grid."""
    held, flips = at(low).best, []
    for before, after in itertools.pairwise(np.linspace(low, high, _STEPS + 1).tolist()):
        best = at(after).best
        # A tie changes nobody's mind.
        kept = [state for state in held if state in best]
        if not kept:
            flips += _crossings(at, before, after, held[0], best[0])
        held = kept or best
    return [flips[0].below] if flips else held, flips


def _crossings(at: Chooser, low: float, high: float, below: State, above: State) -> list[Flip]:
    def lead(value: np.ndarray | float) -> float:
        choice = at(float(value))
        means = np.nan_to_num(choice.means, nan=-1e300)
        return means[choice.states.index(above)] - means[choice.states.index(below)]

    place = low if lead(low) >= 0 else root(lead, low, high, 1e-14).item()
    best = at(place).best
    if below in best or above in best or not low < place < high:
        return [Flip(place, below, above)]
    return _crossings(at, low, place, below, best[0]) + _crossings(at, place, high, best[0], above)

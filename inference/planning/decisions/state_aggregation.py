"""Groups of an observation's states that the values of the actions do not tell apart."""

from collections.abc import Callable, Sequence

import numpy as np

from causalzoo.inference.planning.decisions.regret import rounding

Groups = list[list[int]]


def aggregated(values: Sequence[np.ndarray], tolerance: float) -> tuple[Groups, Groups]:
    """The possible states, grouped by equal values of every action, and more coarsely by the best action.

    `values` are those of each decision, as (state, row, action).
    """
    limits = [(own - rounding(own), own + rounding(own) + tolerance) for own in values]
    possible = np.flatnonzero(np.any([np.isfinite(own).any((1, 2)) for own in values], 0)).tolist()

    # NaN marks a row that cannot arise, and so stands in the way of no merge.
    def same_values(group: list[int]) -> bool:
        return not any(
            (np.fmax.reduce(low[group]) > np.fmin.reduce(high[group])).any() for low, high in limits
        )

    def same_action(group: list[int]) -> bool:
        worse = [high[group] < low[group].max(-1, keepdims=True) for low, high in limits]
        return not any(one.any(0).all(-1).any() for one in worse)

    fine = _joined([[state] for state in possible], same_values)
    return fine, _joined(fine, same_action)


def _joined(parts: Sequence[list[int]], alike: Callable[[list[int]], bool]) -> list[list[int]]:
    """Each part goes to the first group with which it is `alike`."""
    groups: list[list[int]] = []
    for part in parts:
        home = next((group for group in groups if alike(group + part)), None)
        if home is None:
            groups.append(list(part))
        else:
            home[:] = sorted(home + part)
    return groups

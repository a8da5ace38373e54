"""Soft evidence is hard evidence on a test of the variable, so no engine need know of it."""

import numpy as np

from causalzoo.inference.worlds import Place, World
from causalzoo.scm.model import Model
from causalzoo.scm.policy import table_mechanism


def place_of_test(model: Model, world: World, name: str, weights: np.ndarray, earlier: int) -> Place:
    """A world in which the variable takes its first state with a chance in proportion to the weight of its
    natural one. `earlier` counts the question's other tests.
    """
    # Scaled so that no row is rounded to a certainty, and so that each test has noise of its own.
    rows = np.zeros((len(weights), len(weights)))
    rows[:, 0] = weights / weights.max() * 0.99 ** (1 + earlier)
    rows[:, 1] = 1 - rows[:, 0]
    return World({**world.settings, name: table_mechanism(model, name, [name], rows)}), name

"""Evidence on the entries of a vector whose noise is joint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalzoo.inference.grids import computed
from causalzoo.inference.worlds import Allowed, Place, Question
from causalzoo.scm.labels import AS_DRAWN
from causalzoo.scm.model import Model
from causalzoo.scm.seen import as_seen


def seen_as_drawn(model: Model, question: Question, values: Sequence[Any]) -> tuple[Question, list[Any]]:
    """An entry that its world does not set is seen through the draw behind it."""
    seen: dict[Place, Any] = {}
    allowed: list[tuple[Place, Allowed]] = []
    for world in dict.fromkeys(world for world, _ in question.evidence):
        columns = {
            name: value for (own, name), value in zip(question.seen, values, strict=True) if own is world
        }
        fixed = {name: columns.pop(name) for name in world.settings if name in columns}
        seen |= {(world, name): value for name, value in (fixed | as_seen(model, columns)).items()}
        points = {}
        for name, limit in ((name, limit) for (own, name), limit in question.allowed if own is world):
            if name in world.settings:
                allowed.append(((world, name), limit))
            elif name in model.entangled and limit.point is not None:
                points[name] = np.array(limit.point)
            else:
                allowed.append(((world, model.as_drawn.get(name, name)), limit))
        allowed += [
            ((world, name), Allowed(((x.item(),) * 2,))) for name, x in as_seen(model, points).items()
        ]
    return question._replace(seen=tuple(seen), allowed=tuple(allowed)), list(seen.values())


def forgive_rounding(model: Model, seen: dict[str, Any], labels: np.ndarray) -> None:
    """The last of some shares is what the others leave, and single precision misses that by a little."""
    last = model.mechanisms[labels.flat[-1]]
    drawn = {name + AS_DRAWN: float(value) for name, value in seen.items() if isinstance(value, float | int)}
    if last.name + AS_DRAWN in drawn and not (last.states or last.parameters):
        left = computed(model, last, drawn)
        if left is not None and abs(left - seen[last.name]) < 1e-5:
            seen[last.name] = left

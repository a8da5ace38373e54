"""Draw a hidden normal from its posterior given its next readings, where those are linear in it.

From its prior few draws would agree with a sharp or surprising reading. The weights correct for any
proposal, so guidance changes the error of an answer and never its expectation.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

import torch
from torch import Tensor

from causalzoo.inference.gaussian.program import is_normal
from causalzoo.inference.sampling.schedule import MOST_KEPT
from causalzoo.inference.worlds import Node
from causalzoo.scm.errors import ModelError

PROBES = (0.0, -6.0, 6.5)  # scores of the noise: the last two give a line, and the first checks it


def readings(
    order: Sequence[Node], evidence: Collection[Node], exact: Collection[Node]
) -> dict[Node, list[Node]]:
    """Each normal's normal children among the `exact` evidence, up to the first evidence that is no child.

    Particles are not resampled until these have all been weighed, which is why they must come next.
    """
    time = {node: position for position, node in enumerate(order)}
    seen = [node for node in order if node in evidence]
    found: dict[Node, list[Node]] = {}
    passed = 0
    for node in order:
        passed += node in evidence
        for position in range(passed, len(seen)) if _is_normal(node) else ():
            child = seen[position]
            known = (time[parent] <= time[node] or parent in exact for parent in child.parents)
            if not (child in exact and node in child.parents and all(known)):
                break
            if _is_normal(child):
                found.setdefault(node, []).append(child)
    return found


def _is_normal(node: Node) -> bool:
    return node.has_noise and is_normal(node.variable) and len(node.parents) <= MOST_KEPT


def line(formula: Callable[[Tensor], Tensor], probes: Sequence[Tensor]) -> tuple[Tensor, Tensor] | None:
    """The value of `formula` at the first of three `probes`, and its slope. None unless they are in line."""
    try:
        middle, low, high = map(formula, probes)
    except ModelError:  # a blank among its inputs, or a formula that fails so far out
        return None
    slope = (high - low) / (probes[2] - probes[1])
    miss = middle - low - slope * (probes[0] - probes[1])
    straight = miss.abs() <= 1e-6 * (high - low).abs() + 1e-13 * (low.abs() + middle.abs())
    return (middle, slope) if straight.all() else None


def guided(noise: Tensor, lines: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Standard normal draws moved to their posterior, and their log weights.

    At the noise z, each reading misses by a + b z of its scales.
    """
    precision, pull = noise.new_ones(()), noise.new_zeros(())
    for a, b in lines:
        precision, pull = torch.addcmul(precision, b, b), torch.addcmul(pull, a, b, value=-1)
    moved = torch.addcmul(pull / precision, noise, precision.rsqrt())
    return moved, (noise.square() - moved.square() - precision.log()) / 2

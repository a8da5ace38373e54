"""Exact evidence on a computed number, as on `Y = deterministic(2 * X + U)` with `U` a variable of its own.

No draw of `U` hits the value seen. But if `Y` is linear in `U`, the equation gives `U`, which then counts as
observed.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from causalzoo.inference.gaussian.linearity import is_linear_in, unclamped
from causalzoo.inference.sampling.schedule import MOST_KEPT, parents_first
from causalzoo.inference.worlds import Node, Twin
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.numeric import Continuous


def is_equation(node: Node) -> bool:
    variable = node.variable
    return isinstance(variable.law, Deterministic) and not variable.states and len(node.parents) <= MOST_KEPT


def has_density(node: Node) -> bool:
    return node.has_noise and isinstance(node.variable.law, Continuous)


def unknowns(twin: Twin, exact: Iterable[Node], evidence: Collection[Node]) -> dict[Node, Node]:
    """For each computed number among `exact`, a hidden parent to solve for: {parent: number}."""
    computed = [node for node in exact if is_equation(node)]
    if not computed:
        return {}
    children = Counter(name for one in {node.variable for node in twin.nodes} for name in one.parents)
    chosen: dict[Node, Node] = {}
    for node in computed:
        free = [
            parent
            for parent in node.parents
            if has_density(parent) and parent not in evidence and parent not in chosen
            if _is_linear(node, parent)
            if parent not in parents_first(_others(node, parent), waits(chosen))
        ]
        if free:
            # A cause of this number alone is its noise, and leaves the shared causes for other equations.
            chosen[min(reversed(free), key=lambda parent: children[parent.variable.name])] = node
    return chosen


def _is_linear(node: Node, parent: Node) -> bool:
    """The operations must show it: a formula may leave its line between any values that are tried."""
    names = [name for name, own in zip(node.variable.parents, node.parents, strict=True) if own is parent]
    return is_linear_in(unclamped(vars(node.variable.law)["value"]), names)


def waits(chosen: dict[Node, Node]) -> dict[Node, list[Node]]:
    """What each unknown must come after, beside its own parents."""
    return {parent: _others(node, parent) for parent, node in chosen.items()}


def _others(node: Node, parent: Node) -> list[Node]:
    return [other for other in node.parents if other is not parent]

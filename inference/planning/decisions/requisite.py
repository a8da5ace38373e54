"""What bears on each of many decisions, by Shachter's Bayes-ball.

Every decision has a ball of its own, and a bit of its own in an integer, so that all of them roll at once.
"""

from collections.abc import Iterable, Mapping, Sequence

from causalzoo.inference.identification.d_connection import Requisite, bayes_ball
from causalzoo.inference.worlds import Node, Twin

EVERYONE = -1


class Graph:
    """The nodes of a twin by `number`, parents first. Noise that several copies share is a node too."""

    def __init__(self, twin: Twin) -> None:
        shared = [copies for copies in twin.copies().values() if len(copies) > 1]
        self.number: dict[Node, int] = {}
        self.parents: list[list[int]] = [[] for _ in shared]
        self.children: list[set[int]] = [set() for _ in shared]
        noise = {node: [number] for number, copies in enumerate(shared) for node in copies}
        for node in twin.nodes:
            self.number[node] = self.add_child(node.parents, noise.get(node, ()))

    def add_child(self, nodes: Iterable[Node], noise: Iterable[int] = ()) -> int:
        """A new last node, which reads `nodes`."""
        child, parents = len(self.parents), [*map(self.number.__getitem__, nodes), *noise]
        for parent in parents:
            self.children[parent].add(child)
        self.parents.append(parents)
        self.children.append(set())
        return child

    def cut(self, parent: int, child: int) -> None:
        self.parents[child].remove(parent)
        self.children[parent].discard(child)

    def descent(self, ancestors: Sequence[int]) -> list[int]:
        """For each node, which of the `ancestors` it is or descends from."""
        found = [0] * len(self.parents)
        for bit, node in enumerate(ancestors):
            found[node] |= 1 << bit
        for node, own in enumerate(found):
            for child in self.children[node] if own else ():
                found[child] |= own
        return found

    def requisite(
        self, decisions: Sequence[int], stakes: Mapping[int, int], seen: Iterable[int]
    ) -> Requisite:
        """`stakes` gives the nodes of utility, each with the decisions that care about it."""
        descent, observed = self.descent(decisions), [0] * len(self.parents)
        for bit, decision in enumerate(decisions):
            for node in (decision, *self.parents[decision]):
                observed[node] |= 1 << bit
        for node in seen:
            observed[node] = EVERYONE
        starts = {node: caring & descent[node] for node, caring in stakes.items()}
        return bayes_ball(self.parents, self.children, observed, starts)

"""What a sampler works out about a question before it draws."""

import math
from functools import cached_property

from causalzoo.inference.identification.walks import reach
from causalzoo.inference.sampling.guidance import readings
from causalzoo.inference.sampling.inversion import has_density, is_equation, unknowns, waits
from causalzoo.inference.sampling.margins import Threshold, thresholds
from causalzoo.inference.sampling.schedule import schedule, width
from causalzoo.inference.worlds import Allowed, Node, Place, Question, couplings, twin_of
from causalzoo.scm.laws import Discrete
from causalzoo.scm.model import Model
from causalzoo.scm.numeric import Count
from causalzoo.scm.tabulation import has_small_table
from causalzoo.scm.values import state_numbers


class Course:
    """What a question's runs have in common.

    An `averaged` target is not drawn: it gives its row of probabilities, or its normal's two parameters.
    """

    def __init__(self, model: Model, question: Question, average: bool) -> None:
        self.twin = twin = twin_of(model, question)
        self.targets = [twin.at[place] for place in question.targets]
        self.has_numbers = (
            not question.cases
            and any(node.variable.states is None for node in self.targets)
            and all(node.variable.states is None or state_numbers(node.variable) for node in self.targets)
        )
        self.evidence: dict[Node, list[int | Allowed]] = {}
        sources: list[tuple[Place, int | Allowed]] = [(place, i) for i, place in enumerate(question.seen)]
        for place, source in (*sources, *question.allowed):
            self.evidence.setdefault(twin.at[place], []).append(source)
        exact = [node for node in twin.nodes if node in self.evidence and is_point(self.evidence[node][0])]
        self.unknowns = unknowns(twin, exact, self.evidence)
        column = {twin.at[place]: i for i, place in enumerate(question.seen)}
        # The columns of a computed number that is not solved for, and of a parent for which it could be.
        self.equations = [
            (i, column[parent])
            for node, i in column.items()
            if is_equation(node) and node not in self.unknowns.values()
            for parent in node.parents
            if parent in column and has_density(parent)
        ]
        self.steps = schedule(twin, self.evidence, self.targets, waits(self.unknowns))
        self.readings = readings([step.node for step in self.steps], self.evidence, set(exact))
        self.copies = twin.copies()
        self.parameters = {name for node in twin.nodes for name in node.variable.parameters}
        # A contrast's worlds share their noise to lower its error, but each term rests on its own twin alone.
        twins = [twin_of(model, term) for term in question.terms] if question.signs else [twin]
        self.couplings = {name: kind for one in twins for name, kind in couplings(one.copies()).items()}
        self.tabled = {v for v in self.copies if isinstance(v.law, Discrete) and has_small_table(model, v)}
        self.smooth: set[Node] = set()  # nodes with a density, or made from one that has
        for node in twin.nodes:
            computed = not node.has_noise and node.variable.states is None
            if has_density(node) or (computed and not self.smooth.isdisjoint(node.parents)):
                self.smooth.add(node)
        self.cases, self.whole = question.cases, question.whole
        # A contrast's whole distribution needs its terms together, in the same case.
        separate = average and (len(self.targets) == 1 or (question.signs is not None and not self.whole))
        needed = {parent for node in twin.nodes for parent in node.parents}.union(self.evidence)
        # A target that only scores one discrete variable, as an event's indicator does, is averaged with it.
        scoring = {node for node in self.targets if not self.whole and node not in needed and _scores(node)}
        needed = {p for node in twin.nodes if node not in scoring for p in node.parents}.union(self.evidence)
        last = [node.parents[0] if node in scoring else node for node in self.targets]
        self.leaves = {node for node in last if separate and node.has_noise and node not in needed}
        settled = {twin.at[place] for place, _ in question.allowed}.union(self.unknowns)
        self.drawn = [
            variable
            for variable, nodes in self.copies.items()
            if settled.isdisjoint(nodes) and not self.leaves.issuperset(nodes)
        ]
        self.width = width(self.steps)
        self.nbytes = 1024 * len(self.steps)

    @cached_property
    def thresholds(self) -> dict[Node, list[Threshold]]:
        """Those of mechanisms with more cases than a sample meets. For the others, rare states are raised."""
        nodes = [step.node for step in self.steps]
        cases = {
            node: math.prod(len(p.variable.states or ()) or 2**12 for p in node.parents) for node in nodes
        }
        return {node: sides for node, sides in thresholds(nodes).items() if cases[node] >= 2**12}

    @cached_property
    def jumps(self) -> bool:
        """Whether some number may jump as the noise moves."""
        counts = any(isinstance(variable.law, Count) for variable in self.drawn)
        return counts or any(one.jumps for sides in self.thresholds.values() for one in sides)

    @cached_property
    def upstream(self) -> set[Node]:
        """The evidence and its ancestors."""
        return reach(self.evidence, lambda node: node.parents)


def _scores(node: Node) -> bool:
    plain = is_equation(node) and node.fixed is None and not node.variable.parameters
    return plain and len(node.parents) == 1 and node.parents[0].variable.states is not None


def is_point(source: int | Allowed) -> bool:
    return not isinstance(source, Allowed) or source.point is not None

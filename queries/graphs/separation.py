"""Which variables the diagram makes independent: d-separation, Markov boundaries and blankets."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causalzoo.inference.identification.d_connection import d_connected
from causalzoo.inference.identification.open_paths import open_path
from causalzoo.inference.identification.walks import in_order, reach
from causalzoo.progress import watched
from causalzoo.queries.graphs.diagrams import Names, check_apart, graph_of, names_in
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.graphs import blanket_page, influence_text, open_path_text

if TYPE_CHECKING:
    import networkx as nx

_BARRED_INFLUENCE = (
    ("external", "internal"),
    ("internal", "external"),
    ("internal", "sensory"),
    ("external", "active"),
)


@watched
def markov_boundary(model: Any, target: Names) -> set[str]:
    """The target's parents, children and children's other parents, which screen it off from all the rest.

    It is the set to predict from. It is no adjustment set: it holds mediators and effects of the target.
    """
    graph = graph_of(model)
    targets = set(names_in(graph, target))
    families = targets.union(*map(graph.successors, targets))
    return families.union(*map(graph.predecessors, families)) - targets


@watched
def d_separated(model: Any, first: Names, second: Names, given: Names = ()) -> bool:
    """Whether `given` blocks every path between the two groups, which makes them independent given it."""
    graph = graph_of(model)
    joined = d_connected(graph.pred, names_in(graph, first), set(names_in(graph, given)))
    return joined.isdisjoint(names_in(graph, second))


@dataclass(frozen=True, repr=False)
class BlanketCheck(Printed):
    """True when nothing violates the blanket. `separated` is its independence condition alone."""

    separated: bool
    violations: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.violations

    def page(self) -> Page:
        return blanket_page(self.violations)


@watched
def is_blanket(model: Any, internal: Names, external: Names, sensory: Names, active: Names) -> BlanketCheck:
    """Whether the sensory and active variables form a Markov blanket between the internal and external ones.

    They must d-separate the two. Influence must also run the right way: none directly between internal and
    external, from internal to sensory, or from external to active. Variables in no group are unobserved,
    and influence through them counts as direct.
    """
    graph = graph_of(model)
    listed = {"internal": internal, "external": external, "sensory": sensory, "active": active}
    groups = {role: names_in(graph, names) for role, names in listed.items()}
    check_apart(**groups)
    grouped = set(itertools.chain(*groups.values()))
    path = open_path(graph, groups["internal"], groups["external"], {*groups["sensory"], *groups["active"]})
    violations = [open_path_text(path)] if path else []
    for cause_role, effect_role in _BARRED_INFLUENCE:
        for cause in groups[cause_role]:
            effects = _direct_effects(graph, cause, grouped).intersection(groups[effect_role])
            for effect in in_order(graph, effects) if effects else ():
                violations.append(influence_text(cause_role, cause, effect_role, effect))
    return BlanketCheck(path is None, tuple(violations))


def _direct_effects(graph: nx.DiGraph, cause: str, grouped: set[str]) -> set[str]:
    return reach(graph.successors(cause), lambda name: () if name in grouped else graph.successors(name))

"""Whether the g-formula identifies a policy, by the sequential back-door criterion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import TYPE_CHECKING, Any

from causalzoo.inference.identification.sequential_backdoor import Plan, Steps, adjustment_sequence
from causalzoo.progress import watched
from causalzoo.queries.graphs.diagrams import Names, check_apart, graph_of, names_in
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.graphs import hidden_read_text, identification_page
from causalzoo.scm.errors import QueryError

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, repr=False)
class Identification(Printed):
    """True when the criterion holds. `covariates` gives, decision by decision, what joins the history."""

    identified: bool
    covariates: Steps
    reason: str = ""

    def __bool__(self) -> bool:
        return self.identified

    def page(self) -> Page:
        return identification_page(self.covariates, self.reason)


def _reads(graph: nx.DiGraph, policy: Any) -> dict[str, list[str]]:
    reads = {}
    for decision in names_in(graph, policy):
        value = policy[decision] if isinstance(policy, Mapping) else ()
        read = getattr(value, "reads", value)
        if hasattr(value, "reads") or isinstance(value, list | tuple | set | frozenset):
            reads[decision] = names_in(graph, read)
        elif isinstance(value, str | Number) or getattr(value, "ndim", None) == 0:
            reads[decision] = []
        else:
            raise QueryError(
                f"The criterion does not cover setting {decision!r} to {value!r}. "
                "Give a state, a number, a Policy or a list of the variables that the decision reads."
            )
    return reads


@watched
def sequential_backdoor(model: Any, policy: Any, target: Names, *, hidden: Names = ()) -> Identification:
    """Whether records without the `hidden` variables identify the target's distribution under a policy.

    `policy` maps each decision to the list of variables that it reads, or is a `do` mapping of states,
    numbers and policies. The criterion is sufficient, not necessary, and it assumes positivity.
    """
    import networkx as nx

    graph = graph_of(model)
    reads, targets, unseen = _reads(graph, policy), names_in(graph, target), names_in(graph, hidden)
    if not reads or not targets:
        raise QueryError("There is nothing to identify. Name at least one decision and one target.")
    check_apart(decisions=reads, targets=targets, hidden=unseen)
    unseen += [name for name, marked in graph.nodes(data="hidden") if marked]
    problem = Plan(graph, reads, targets, set(unseen))
    timeline = nx.DiGraph(graph)
    timeline.add_edges_from((name, decision) for decision in reads for name in reads[decision])
    timeline.remove_edges_from((decision, decision) for decision in reads)
    if not nx.is_directed_acyclic_graph(timeline):
        loop = " → ".join(str(edge[0]) for edge in nx.find_cycle(timeline))
        raise QueryError(f"The policy reads the future, round the loop {loop}. Read only earlier variables.")
    for decision in reads:
        for name in reads[decision]:
            if name in problem.hidden:
                return Identification(False, {}, hidden_read_text(decision, name))
    steps, reason = adjustment_sequence(problem, timeline)
    return Identification(not reason, steps, reason)

"""Which covariates to adjust for."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from causalzoo.inference.identification.adjustment_criterion import Criterion, criterion
from causalzoo.inference.identification.d_connection import d_connected
from causalzoo.inference.identification.separators import minimal_separators
from causalzoo.progress import watched
from causalzoo.queries.graphs.diagrams import Names, check_apart, check_most, graph_of, names_in
from causalzoo.scm.errors import QueryError

if TYPE_CHECKING:
    import networkx as nx


def _criterion(graph: nx.DiGraph, treatments: Names, targets: Names, hidden: Names) -> Criterion:
    treated, ends, unseen = (names_in(graph, names) for names in (treatments, targets, hidden))
    if not treated or not ends:
        raise QueryError("Adjustment needs an effect to adjust. Name at least one treatment and one target.")
    check_apart(treatments=treated, targets=ends, hidden=unseen)
    unseen += [name for name, marked in graph.nodes(data="hidden") if marked]
    return criterion(graph, treated, ends, unseen)


@watched
def is_adjustment_set(
    model: Any, treatments: Names, targets: Names, covariates: Names, *, hidden: Names = ()
) -> bool:
    """Whether P(y | do(x)) = Σ_z P(y | x, z) P(z) in every model with this diagram, for z the covariates."""
    graph = graph_of(model)
    parents, causes, ends, barred = _criterion(graph, treatments, targets, hidden)
    adjusted = set(names_in(graph, covariates))
    return not adjusted & barred and d_connected(parents, causes, adjusted).isdisjoint(ends)


@watched
def adjustment_sets(
    model: Any, treatments: Names, targets: Names, *, hidden: Names = (), most: int = 20
) -> list[set[str]]:
    """Up to `most` minimal adjustment sets without `hidden` variables, the smaller ones first.

    `[]` means that no set is valid, and `[set()]` that none is needed. Fewer than `most` sets are all that
    there are; otherwise a smaller one may be among those not listed.
    """
    graph = graph_of(model)
    check_most(most)
    parents, causes, ends, barred = _criterion(graph, treatments, targets, hidden)
    found = minimal_separators(parents, causes, ends, [name for name in graph if name not in barred], set())
    return sorted(itertools.islice(found, most), key=len)

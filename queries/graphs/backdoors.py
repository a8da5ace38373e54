"""The open back-door paths between treatments and targets."""

from typing import Any

from causalzoo.inference.identification.open_paths import OpenPath, open_backdoors
from causalzoo.inference.identification.walks import Links
from causalzoo.progress import watched
from causalzoo.queries.graphs.diagrams import Names, check_most, graph_of, names_in


@watched
def backdoor_paths(
    model: Any, treatments: Names, targets: Names, given: Names = (), most: int = 5
) -> list[OpenPath]:
    """The `most` shortest open paths that leave a treatment by an arrow into it, shortest first.

    `given` and the other treatments are conditioned on, as they are when the treatments are merely seen.
    A path ends at the first target it meets. A target that is itself treated or given has no paths.
    """
    graph = Links(model, internal=False) if hasattr(model, "mechanisms") else graph_of(model)
    check_most(most)
    treated, seen = names_in(graph, treatments), set(names_in(graph, given))
    return open_backdoors(graph, treated, names_in(graph, targets), seen, most)

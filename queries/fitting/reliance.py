"""Which fitted mechanisms an answer rests on."""

from causalzoo.inference.identification.d_connection import bayes_ball
from causalzoo.inference.learning.cases import is_seen
from causalzoo.inference.planning.decisions.requisite import Graph
from causalzoo.inference.worlds import Node, twin_of
from causalzoo.queries.estimated import Asked


def requisite(asked: Asked) -> list[Node]:
    """The nodes whose mechanisms can change the answer. The evidence cuts the others off from the targets."""
    question = asked.question
    twin = twin_of(asked.model, question)
    graph, whole = Graph(twin), zip(question.seen, asked.columns, strict=True)
    known = {twin.at[place] for place, own in whole if is_seen(own).all()}
    known |= {twin.at[place] for place, allowed in question.allowed if allowed.point is not None}
    seen = {graph.number[node] for node in twin.nodes if node in known or node.fixed is not None}
    # A range, a set of states or a column with blanks tells only what a child of the variable could.
    seen |= {graph.add_child([twin.at[own]]) for own in question.evidence if twin.at[own] not in known}
    observed = [int(number in seen) for number in range(len(graph.parents))]
    starts = {graph.number[twin.at[place]]: 1 for place in question.targets}
    needed = bayes_ball(graph.parents, graph.children, observed, starts).mechanisms
    return [node for node in twin.nodes if node.fixed is None and needed[graph.number[node]]]

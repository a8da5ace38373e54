"""Integrate out, with the Gaussian engine, the blank normals whose children are normal and linear in them."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from causalzoo.inference.gaussian.branches import Branches
from causalzoo.inference.gaussian.program import Column, Program, Writer, is_normal
from causalzoo.inference.gaussian.schedule import Step
from causalzoo.inference.identification.walks import connected, reach
from causalzoo.inference.learning.log_terms import Family, Joint, inputs_of, log_term, where_filled
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.worlds import UNTOUCHED, Node
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.expressions import Expression, evaluate

_POINTS = 15  # of the quadrature for one blank


def with_joints(observed: ObservedData, families: Sequence[Family]) -> list[Family]:
    """The same likelihood, with one term for the families that such blanks tie together."""
    normal = (family.name for family in families if is_normal(family.variable))
    hidden = {name for name in normal if name in observed.open and name not in observed.ranges}
    if not hidden:
        return list(families)
    for family in families:
        if (parents := hidden.intersection(family.parents)) and not _is_linear(observed, family, parents):
            linear = {name for name in parents if _is_linear(observed, family, {name})}
            hidden -= parents - linear if linear and _is_linear(observed, family, linear) else parents
    found: list[Family] = []
    for group in connected(hidden.intersection(family.members) for family in families):
        own = [families[position] for position in group]
        # Blank states are summed over family by family, but all at once for a joint term.
        pays = own[1:] and _cells(observed, own) <= _POINTS * sum(
            _cells(observed, [family]) for family in own
        )
        found += [_joint(observed, own, hidden)] if pays else own
    return found


def _cells(observed: ObservedData, families: Sequence[Family]) -> int:
    names = {name for family in families for name in family.members if name in observed.open}
    return math.prod(len(domain) for name in names if (domain := observed.domain(name)) is not None)


def _is_linear(observed: ObservedData, family: Family, hidden: Collection[str]) -> bool:
    if not is_normal(family.variable):
        return False
    writer, nodes = Writer({}), network(observed, [family])
    for name in family.parents:
        writer.value[nodes[name]] = Step("noise", normal=True) if name in hidden else writer.source(name)
    try:
        writer.add_all(list(nodes.values()))
    except NotExactError:
        return False
    return True


def network(observed: ObservedData, families: Sequence[Family]) -> dict[str, Node]:
    """A node for each member, and for each computed number on the way. Other parents are roots here."""
    mechanisms, inner = observed.model.mechanisms, {family.name for family in families}
    outer = {parent for family in families for parent in family.parents} - inner
    names = reach(inner, lambda name: () if name in outer else mechanisms[name].parents)
    nodes: dict[str, Node] = {}
    for name in sorted(names, key=observed.model.position.__getitem__):
        parents = () if name in outer else tuple(nodes[parent] for parent in mechanisms[name].parents)
        nodes[name] = Node(mechanisms[name], parents, UNTOUCHED)
    return nodes


def written(
    observed: ObservedData,
    families: Sequence[Family],
    hidden: Collection[str],
    kind: Callable[..., Writer] = Writer,
) -> Program:
    """The filter of some families. It is given what `inputs_of` gives, with their own columns as shown ones.

    A variable that is not `hidden` is read from its filled column, since no row needs its blanks.
    """
    nodes, inner = network(observed, families), {family.name for family in families}
    shown = {name for family in families for name in family.shown}
    outer = {parent for family in families for parent in family.parents} - inner
    partial_columns = {name: name in observed.open or not observed.seen[name].all() for name in inner}
    writer = kind({nodes[name]: [Column(f"\0{name}", blanks)] for name, blanks in partial_columns.items()})
    writer.value.update({nodes[name]: writer.source(name) for name in outer})

    def then(node: Node) -> None:
        if (name := node.variable.name) in shown:
            writer.value[node] = writer.call(where_filled, [writer.source(f"\0{name}"), writer.value[node]])
        elif name in inner and name not in hidden:
            writer.value[node] = writer.source(name)

    writer.add_all(list(nodes.values()), then)
    return writer.program()


def _joint(observed: ObservedData, families: Sequence[Family], hidden: Collection[str]) -> Joint:
    inner = [family.name for family in families]
    read = dict.fromkeys(parent for family in families for parent in family.parents if parent not in hidden)
    members = (
        *read,
        *(name for name in inner if name in observed.open and name not in hidden and name not in read),
    )
    parameters = tuple(dict.fromkeys(name for family in families for name in family.parameters))
    shown = (*inner, *dict.fromkeys(name for family in families for name in family.shown))
    columns = (*members, *(f"\0{name}" for name in shown))
    term = partial(_log_likelihood, written(observed, families, hidden), columns)
    return Joint(families[-1].variable, members, parameters, shown, None, tuple(families), term)


def _log_likelihood(program: Program, columns: Sequence[str], inputs: Mapping[str, Tensor]) -> Tensor:
    spread = torch.broadcast_tensors(*(inputs[name] for name in columns))
    given = {**inputs, **{name: own.reshape(-1) for name, own in zip(columns, spread, strict=True)}}
    count = spread[0].numel()
    return Branches(program, given, count).logs.expand(count).reshape(spread[0].shape)


def simulated_likelihood(
    observed: ObservedData, joints: Sequence[Joint], values: Mapping[str, Tensor], seed: int
) -> Callable[[Mapping[str, Tensor]], Tensor]:
    """The log-likelihood of the joints' families in rows that are drawn at `values`, with nothing blank."""
    model, families = observed.model, [family for joint in joints for family in joint.families]
    cells, random = inputs_of(families, observed.columns), generator(seed, "complete rows")
    drawn, known = dict(values) | cells, dict[Expression, Tensor]()
    roots = {parent for family in families for parent in family.parents} - {f.name for f in families}
    for name in network(observed, families):
        if name not in roots:
            noise = torch.from_numpy(random.standard_normal(len(observed.cases)))
            drawn[name] = evaluate(model.mechanisms[name].law, drawn, known).push(noise).detach()
    weights = [torch.from_numpy(observed.cases.weights * observed.needed[family.name]) for family in families]

    def log_likelihood(at: Mapping[str, Tensor]) -> Tensor:
        terms = (log_term(model, family, {**drawn, **at}) for family in families)
        return torch.stack([(own * term).sum() for own, term in zip(weights, terms, strict=True)]).sum()

    return log_likelihood

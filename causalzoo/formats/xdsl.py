"""Reading GeNIe's XDSL: tables, deterministic and noisy-max nodes, decisions and utilities."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from causalzoo.formats.definitions import (
    Network,
    causes_first,
    check_count,
    numbers,
    probabilities,
    unsupported,
)
from causalzoo.scm.errors import DataError

_LAST_AGRUM_CHECKED = (3, 3, 1)


def parse_xdsl(root: Element) -> Network:
    if root.find("dynamic") is not None:
        raise DataError("it is a dynamic network. Unroll it in GeNIe and save the result")
    network, nodes = Network(), [node for node in root.iterfind("nodes/*") if node.tag != "mau"]
    for node in nodes:
        name, states = node.get("id", ""), [state.get("id", "") for state in node.iterfind("state")]
        if node.tag not in ("cpt", "deterministic", "noisymax", "decision", "utility"):
            raise unsupported(name, node.tag, "Change its type to a general chance node in GeNIe")
        network.declare(name, ["payoff"] if node.tag == "utility" else states)
    for node in nodes:
        name, parents = node.get("id", ""), _words(node, "parents")
        if len(parents) > 1 and _runs_backwards(root):
            parents.reverse()
        shape = network.shape(name, parents)
        if node.tag == "cpt":
            network.define(name, parents, probabilities(name, _words(node, "probabilities")))
        elif node.tag == "deterministic":
            network.define(
                name, parents, _certainties(name, network.states[name], _words(node, "resultingstates"))
            )
        elif node.tag == "noisymax":
            network.define(name, parents, _noisy_max(name, node, shape))
        elif node.tag == "decision":
            network.decide(name, parents)
        else:
            network.value(name, parents, _words(node, "utilities"))
    _weigh_utilities(network, root.findall("nodes/mau"))
    _remember(network)
    return network


def _words(node: Element, tag: str) -> list[str]:
    return node.findtext(tag, "").split()


def _noisy_max(name: str, node: Element, shape: tuple[int, ...]) -> np.ndarray:
    """Each parent, and the leak, proposes a state independently, and the earliest one listed wins.

    The parameters have a row for each state of each parent, in the order that `strengths` gives, and last
    the leak's. A parent's last row is that of its absence, which proposes the node's last state.
    """
    *sizes, width = shape
    values, strengths = (
        probabilities(name, _words(node, "parameters")),
        numbers(name, _words(node, "strengths")),
    )
    check_count(name, values, (sum(sizes) + 1) * width)
    check_count(name, strengths, sum(sizes))
    rows, start = values.reshape(-1, width), 0
    if (abs(rows.sum(1) - 1) > 1e-4).any():
        raise DataError(f"a row of the parameters of the noisy-max node {name} does not sum to 1")
    tails = rows[:, ::-1].cumsum(1)[:, ::-1] / rows.sum(1, keepdims=True)
    no_earlier = tails[-1]
    for size in sizes:
        order, own = strengths[start : start + size], tails[start : start + size]
        if sorted(order) != list(range(size)) or own[-1, -1] != 1:
            raise DataError(f"the strengths or the parameters of the noisy-max node {name} are out of order")
        no_earlier, start = no_earlier[..., None, :] * own[order.argsort()], start + size
    return (0.0 - np.diff(no_earlier, append=0)).clip(0)


def _weigh_utilities(network: Network, sums: list[Element]) -> None:
    """A multi-attribute node is a weighted sum of earlier utility nodes. The total adds up the last ones."""
    terms = {name: {name: 1.0} for name in network.utilities}
    used: set[str] = set()
    for node in sums:
        name, parents = node.get("id", ""), _words(node, "parents")
        if node.find("expression") is not None or not all(parent in terms for parent in parents):
            raise DataError(f"{name} is not a weighted sum of utility nodes. Make it one table of utilities")
        weights = numbers(name, _words(node, "weights"))
        check_count(name, weights, len(parents))
        terms[name] = {
            utility: sum(
                w * terms[p].get(utility, 0.0) for w, p in zip(weights.tolist(), parents, strict=True)
            )
            for utility in network.utilities
        }
        used.update(parents)
    last = [own for name, own in terms.items() if name not in used]
    network.weights = {name: sum(own.get(name, 0.0) for own in last) for name in network.utilities}


def _remember(network: Network) -> None:
    """In GeNIe a decision knows, without an arc, every decision upstream and all that those knew."""
    known: dict[str, dict[str, None]] = {}
    for name, _, parents, _ in causes_first(network.tables()) if network.decisions else ():
        known[name] = {one: None for parent in parents for one in known[parent]}
        if name in network.decisions:
            known[name].update(dict.fromkeys(parents))
            network.decisions[name] = tuple(known[name])
            known[name][name] = None


def _runs_backwards(root: Element) -> bool:
    """GeNIe's tables run fastest over the last parent, but those that pyAgrum saves over the first."""
    genie = root.find("extensions/genie")
    program = "" if genie is None else genie.get("app", "")
    if "agrum" not in program.lower():
        return False
    if tuple(map(int, re.findall(r"\d{1,9}", program)[:3])) > _LAST_AGRUM_CHECKED:
        raise DataError(
            f"{program} wrote it, and earlier versions order an XDSL table unlike GeNIe, so its order "
            "is not known. Save the network as .bifxml or .bif instead"
        )
    return True


def _certainties(name: str, states: tuple[str, ...], results: list[str]) -> np.ndarray:
    if unknown := set(results).difference(states):
        raise DataError(f"{name} results in {min(unknown)!r}, which is none of its states")
    return (np.array(results, dtype=str)[:, None] == np.array(states)).astype(np.float64)

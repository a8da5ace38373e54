"""XMLBIF, and the writing of GeNIe's XDSL.

pgmpy's readers are not used: they leave out XDSL's deterministic and noisy nodes without a word, and take
no notice of whether an XMLBIF node is a decision or a utility.
"""

import codecs
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from causalzoo.formats.definitions import (
    Network,
    causes_first,
    check_spelling,
    number_rows,
    probabilities,
    unsupported,
)
from causalzoo.formats.xdsl import parse_xdsl
from causalzoo.scm.errors import DataError
from causalzoo.scm.tables import Table

_PRINTABLE = r"[^\x00-\x1f\ud800-\udfff\ufffe\uffff]+"
_TRIMMED = rf"(?!\s){_PRINTABLE}(?<!\s)"


def parse_xml(data: bytes) -> Network:
    """Either format, as the root element says."""
    # Entities can swell a small file without bound, and no network program writes them.
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise DataError("it declares XML entities, which are not read. Write their text out in place")
    try:
        root = ElementTree.fromstring(data.removeprefix(codecs.BOM_UTF8).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(
            f"it is not well-formed XML ({error}), or it needs an encoding= other than the one it declares"
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "smile":
        return parse_xdsl(root)
    if root.tag != "bif" or len(root.findall("network")) != 1:
        raise DataError("it is neither XMLBIF (one <NETWORK> inside <BIF>) nor XDSL (<smile>)")
    return _parse_xmlbif(root)


def _parse_xmlbif(root: Element) -> Network:
    network, kinds = Network(), {}
    for variable in root.iterfind("network/variable"):
        name = variable.findtext("name", "").strip()
        kinds[name] = variable.get("TYPE", variable.get("type", "nature")).lower()
        if kinds[name] not in ("nature", "chance", "decision", "utility"):
            raise unsupported(name, kinds[name])
        network.declare(name, ["payoff"] if kinds[name] == "utility" else _texts(variable, "outcome"))
    for definition in root.iterfind("network/definition"):
        name, parents = definition.findtext("for", "").strip(), _texts(definition, "given")
        words = " ".join(_texts(definition, "table")).split()
        if kinds.get(name) == "decision":
            network.decide(name, parents)
        elif kinds.get(name) == "utility":
            network.value(name, parents, words)
        else:
            network.define(name, parents, probabilities(name, words))
    for name, kind in kinds.items():
        if kind == "decision" and name not in network.decisions:
            network.decide(name, [])
    return network


def _texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.iterfind(tag)]


def render_xmlbif(tables: Sequence[Table]) -> str:
    check_spelling(tables, _TRIMMED, _TRIMMED)
    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    SubElement(network, "NAME").text = "unknown"
    for table in tables:
        variable = SubElement(network, "VARIABLE", TYPE="nature")
        SubElement(variable, "NAME").text = table.name
        for state in table.states:
            SubElement(variable, "OUTCOME").text = str(state)
    for table in tables:
        definition = SubElement(network, "DEFINITION")
        SubElement(definition, "FOR").text = table.name
        for parent in table.parents:
            SubElement(definition, "GIVEN").text = parent
        SubElement(definition, "TABLE").text = " ".join(number_rows(table))
    return _document(root)


def render_xdsl(tables: Sequence[Table]) -> str:
    check_spelling(tables, rf"(?!.*\s){_PRINTABLE}", _PRINTABLE)
    root = Element("smile", version="1.0", id="unknown")
    nodes = SubElement(root, "nodes")
    tables = causes_first(tables)  # as GeNIe needs them
    for table in tables:
        node = SubElement(nodes, "cpt", id=table.name)
        for state in table.states:
            SubElement(node, "state", id=str(state))
        if table.parents:
            SubElement(node, "parents").text = " ".join(table.parents)
        SubElement(node, "probabilities").text = " ".join(number_rows(table))
    genie = SubElement(
        SubElement(root, "extensions"), "genie", version="1.0", app="causalzoo", name="unknown"
    )
    for place, (name, *_) in enumerate(tables):
        node = SubElement(genie, "node", id=name)
        SubElement(node, "name").text = name
        SubElement(node, "interior", color="e5f6f7")
        SubElement(node, "outline", color="000080")
        SubElement(node, "font", color="000000", name="Arial", size="8")
        left, top = 20 + 160 * (place % 6), 20 + 90 * (place // 6)
        SubElement(node, "position").text = f"{left} {top} {left + 120} {top + 45}"
    return _document(root)


def _document(root: Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'

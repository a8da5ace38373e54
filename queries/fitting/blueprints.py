"""Models that are built from plain data, so that a saved fit can build them again without any code.

`inference/regression/blueprints.py` describes the data. A fit's blueprint also has the `mechanisms` that
were learned, by key, and a `population`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from causalzoo.inference.regression.blueprints import build_variables
from causalzoo.inference.regression.groups import opened
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.population import Population
from causalzoo.queries.text.mechanisms import UNFITTED, unfitted_lines
from causalzoo.scm.model import Model

_MOST_ROWS = 4096  # of a placeholder that is a table


@dataclass(frozen=True, eq=False, repr=False)
class Diagram(Model):
    """A model from `from_edges`."""

    blueprint: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        """A blueprint's states were read from data, so they are shown for checking."""
        return "\n".join([super().__repr__(), *unfitted_lines(self)])

    def caveats(self, answer: Any) -> list[str]:
        return [UNFITTED]


def build(blueprint: Mapping[str, Any], population: Population | None = None) -> Diagram:
    if "mechanisms" in blueprint:
        mechanisms = {key: Mechanism.from_plain(own) for key, own in blueprint["mechanisms"].items()}
    else:
        mechanisms = _placeholders(blueprint)
    if population is None and (plain := blueprint.get("population")):
        population = opened(plain)
    return Diagram(
        blueprint["name"], *build_variables(blueprint, mechanisms, population), blueprint=blueprint
    )


def _placeholders(blueprint: Mapping[str, Any]) -> dict[str, Mechanism]:
    sizes = {plan["name"]: len(plan["states"] or ()) for plan in blueprint["variables"]}
    return {
        plan["key"]: Mechanism.placeholder(blueprint["columns"][plan["key"]]["inputs"], sizes[plan["name"]])
        for plan in blueprint["variables"]
        if "key" in plan and sizes[plan["name"]] != 1
        if not sizes[plan["name"]]
        or not 0 < math.prod(sizes[parent] for parent in plan["parents"]) <= _MOST_ROWS
    }

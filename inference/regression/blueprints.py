"""Build a diagram's mechanisms from plain data, which is all that a saved fit holds.

A blueprint's `variables` each give `name`, `states`, `parents` and `key`. Variables with one key, such as
the slices of a column, share a mechanism, and `columns[key]` says what is known of it before a fit. A `gate`
or a `total` holds the fields of a `Gate` or a `Total`. A total has no mechanism, and nor has a `constant`,
such as a slice's time. The variables in `dates` count days since 1970. A `series` is one case, whose
independent units are stretches of its slices.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.inference.learning.conjugate import FreeTable
from causalzoo.inference.regression.histories import Gate, Total
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.population import Population, Root
from causalzoo.scm.expressions import Call, Input, constant
from causalzoo.scm.laws import Categorical, Deterministic, Law, Ordinal
from causalzoo.scm.model import Parameter, Variable
from causalzoo.scm.nesting import with_leaves
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.tabulation import lookup, refuse_large

Plan = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Regressed(Variable):
    """A variable whose `mechanism` reads its first parents, the `inputs`. `key` names its parameters."""

    mechanism: Mechanism = field(kw_only=True)
    key: str = field(kw_only=True)
    dated: bool = False
    gate: Gate | None = None
    inputs: Sequence[str] = ()


def causes_of(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*plan["parents"], *(plan["gate"]["after"] if "gate" in plan else ())]))


def gate_of(plan: Plan) -> Gate | None:
    return Gate(**plan["gate"]) if "gate" in plan else None


def build_variables(
    blueprint: Mapping[str, Any], mechanisms: Mapping[str, Mechanism], population: Population | None = None
) -> tuple[dict[str, Variable], dict[str, Parameter]]:
    """A key that has none of the `mechanisms` gets a free table or, if it is a number, a standard normal."""
    states = {plan["name"]: plan["states"] and tuple(plan["states"]) for plan in blueprint["variables"]}
    variables: dict[str, Variable] = {}
    parameters: dict[str, Parameter] = {}
    roots: dict[str, Variable] = {}
    if population is not None:
        name = "Population"
        while name in states:
            name += "_"
        roots, shifts = population.variables(name, states)
        variables[name], parameters[shifts.name] = roots[name], shifts
    shared: dict[str, list[Parameter]] = {}
    for plan in blueprint["variables"]:
        name, key = plan["name"], plan.get("key", "")
        if name in roots or "constant" in plan:
            variables[name] = roots.get(name) or _constant(name, states[name], plan["constant"])
            continue
        if "total" in plan:
            total: Any = Call((), Total(**plan["total"]), tuple(Input((), own) for own in plan["parents"]))
            variables[name] = Variable(name, None, Deterministic(total), tuple(plan["parents"]))
            continue
        if key in mechanisms:
            own = shared.get(key) or mechanisms[key].parameters(key)
            law = mechanisms[key].law(key, plan["parents"])
        else:
            law, own = _free(
                plan,
                [len(states[p] or ()) for p in plan["parents"]],
                blueprint["columns"][key]["ordinal"],
                shared.get(key),
            )
        shared[key] = own
        parameters.update({parameter.name: parameter for parameter in own})
        if (gate := gate_of(plan)) and gate.after:
            probs = vars(law)["probs"]
            law = type(law)(Call(probs.shape, gate, (probs, *(Input((), own) for own in gate.after))))  # type: ignore[call-arg]
        fields = name, states[name], law, causes_of(plan), tuple(parameter.name for parameter in own)
        variables[name] = (
            Regressed(*fields, mechanism=mechanisms[key], key=key, gate=gate, inputs=plan["parents"])
            if key in mechanisms
            else Variable(*fields)
        )
    for name in blueprint.get("dates", ()):
        if isinstance(dated := variables[name], Regressed | Root):
            variables[name] = replace(dated, dated=True)
    return variables, parameters


def table_name(name: str) -> str:
    return f"P({name})"


def _constant(name: str, states: Any, value: float) -> Variable:
    own: Any = constant(torch.tensor(value, dtype=torch.float64 if states is None else torch.long))
    return Variable(name, states, Deterministic(own))


def _free(
    plan: Plan, sizes: Sequence[int], ordinal: bool, own: list[Parameter] | None
) -> tuple[Law, list[Parameter]]:
    if plan["states"] is None:
        arguments = [constant(torch.tensor(number, dtype=torch.float64)) for number in (0, 1)]
        return Continuous(with_leaves(Normal(0.0, 1.0, validate_args=False), Tensor, arguments)), []
    shape = (*sizes, len(plan["states"]))
    refuse_large(plan["name"], math.prod(shape))
    own = own or [FreeTable.of(table_name(plan["key"]), shape)]
    rows: Any = lookup(Input(shape, own[0].name), plan["parents"])
    return (Ordinal if ordinal else Categorical)(rows), own

"""The models of saved fits of format version 1, which open for ever. Nothing here may change their numbers.

A blueprint's `variables` each give `name`, `states`, `ordinal`, `parents` and `key`, which variables with
tied parameters share. With `terms` the mechanism is a regression, and otherwise a free table. `gate` is the
variable's previous slice and the index of the absorbing state. A `constant`, such as a slice's time, has no
mechanism. A number may name a `positive` family, have `zeros` beside it, and have several `spreads`.

A background is a hidden cause of some roots. Its plan gives its `name`, its count of `groups`, whether these
are `crossed`, and its `roots`. With one group there is no background, and only the root's law changes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Gamma, InverseGamma, LogNormal, Normal

from causalzoo.inference.learning.conjugate import FreeTable
from causalzoo.inference.regression.histories import Gate
from causalzoo.inference.regression.terms import Factor
from causalzoo.scm.batching import Select
from causalzoo.scm.expressions import Call, Expression, Input, constant
from causalzoo.scm.families import ZeroInflated
from causalzoo.scm.laws import Categorical, Deterministic, Ordinal
from causalzoo.scm.model import Model, Parameter, Variable
from causalzoo.scm.nesting import with_leaves
from causalzoo.scm.numeric import Continuous, Numeric, ZeroOrPositive
from causalzoo.scm.tabulation import lookup, refuse_large

_PICK = Select(2, (None, slice(None)))
LOG_NORMAL, GAMMA = "log-normal", "gamma"


@dataclass(frozen=True, eq=False, repr=False)
class Version1Diagram(Model):
    blueprint: Mapping[str, Any] = field(default_factory=dict)


def build(blueprint: Mapping[str, Any]) -> Version1Diagram:
    mechanisms: dict[str, Variable] = {}
    parameters: dict[str, Parameter] = {}
    for plan in blueprint["variables"]:
        name, parents = plan["name"], tuple(plan["parents"])
        states = None if plan["states"] is None else tuple(plan["states"])
        if "constant" in plan:
            value = torch.tensor(plan["constant"], dtype=torch.float64 if states is None else torch.long)
            mechanisms[name] = Variable(name, states, Deterministic(constant(value)))  # type: ignore[arg-type]
            continue
        if "terms" in plan:
            result, own = _regression(plan, [mechanisms[parent].states for parent in parents])
        else:
            shape = [*(len(mechanisms[parent].states or ()) for parent in parents), len(states or ())]
            refuse_large(name, math.prod(shape))
            key = f"P({plan['key']})"
            own = [parameters.get(key) or FreeTable.of(key, shape)]
            result = lookup(Input(tuple(shape), own[0].name), parents)
        if plan.get("gate"):
            before, state = plan["gate"]
            gate = Gate({before: [state]}, held=before, rest=state, final=[state], event=False)
            result, parents = Call(result.shape, gate, (result, Input((), before))), (*parents, before)
        law = result if states is None else (Ordinal if plan["ordinal"] else Categorical)(result)
        mechanisms[name] = Variable(name, states, law, parents, tuple(parameter.name for parameter in own))
        parameters.update({parameter.name: parameter for parameter in own})
    return Version1Diagram(blueprint["name"], mechanisms, parameters, blueprint=blueprint)


def _term_cells(term: Mapping[str, Any], states: Sequence[Any]) -> int:
    """A term has a coefficient for each combination of its discrete parents, less their reference states."""
    return math.prod(len(states[position]) - first for position, first in term["levels"])


@dataclass(frozen=True, eq=False)
class _Predictor:
    """The sum of the terms, with a last axis for the outcomes. Numbers are centred and scaled first."""

    terms: Sequence[Mapping[str, Any]]
    states: Sequence[Any]
    names: Sequence[str]

    def __call__(self, coefficients: Tensor, *parents: Tensor) -> Tensor:
        total: Any = 0
        sizes = [_term_cells(term, self.states) for term in self.terms]
        for term, own in zip(self.terms, coefficients.split(sizes, -2), strict=True):
            place: Any = 0
            present: Any = True
            for position, first in term["levels"]:
                place = place * (len(self.states[position]) - first) + parents[position] - first
                present = present & (parents[position] >= first)
            if term["levels"]:
                own = _PICK(torch.nn.functional.pad(own, (0, 0, 1, 0)), (place + 1) * present)
            else:
                own = own[..., 0, :]
            if term["powers"]:
                numbers = math.prod(
                    Factor(self.names[at], kind or "line", power=power, numbers=self.states[at]).of(
                        parents[at]
                    )
                    for at, kind, power in term["powers"]
                )
                own = own * ((numbers - term["centre"]) / term["scale"])[..., None]
            total = total + own
        return total


@dataclass(frozen=True, eq=False)
class _Spread:
    """One spread, times a ratio for each factor."""

    factors: Sequence[Mapping[str, Any]]
    states: Sequence[Any]

    def __call__(self, spread: Tensor, ratios: Tensor, *parents: Tensor) -> Tensor:
        ratios = torch.nn.functional.pad(ratios, (1, 0), value=1)
        for factor in self.factors:
            cell: Any = 0
            for position in factor["parents"]:
                cell = cell * len(self.states[position]) + parents[position]
            spread = spread * Select(1, (None,))(ratios, cell.new_tensor(factor["places"])[cell])
        return spread


def _only(predictor: Tensor) -> Tensor:
    return predictor[..., 0]


def _chance_of_zero(predictor: Tensor) -> Tensor:
    return predictor[..., 1].sigmoid()


def _logistic(predictor: Tensor) -> Tensor:
    return torch.nn.functional.pad(predictor, (1, 0)).softmax(-1)


def _proportional_odds(predictor: Tensor, gaps: Tensor) -> Tensor:
    above = (predictor - torch.nn.functional.pad(gaps.cumsum(-1), (1, 0))).sigmoid()
    return torch.nn.functional.pad(above, (1, 0), value=1) - torch.nn.functional.pad(above, (0, 1))


def _regression(plan: Mapping[str, Any], states: Sequence[Any]) -> tuple[Any, list[Parameter]]:
    """Priors are weak on the data's own scale: `centre` and `scale` are a number's mean and spread."""
    key, count = plan["key"], len(plan["states"] or ())
    ordered = plan["ordinal"] and count > 2
    sizes = [_term_cells(term, states) for term in plan["terms"]]
    shape = sum(sizes), 1 if ordered else max(count - 1, 1) + bool(plan.get("zeros"))
    centre = torch.zeros(shape, dtype=torch.float64)
    centre[: sizes[0]] = plan.get("centre", 0.0)
    widths = [5.0 if count else term.get("spread", 50) * plan["scale"] for term in plan["terms"]]
    spread = centre.new_tensor(widths).repeat_interleave(torch.tensor(sizes))[:, None].expand(shape).clone()
    if plan.get("zeros"):
        centre[:, 1], spread[:, 1] = 0.0, 5.0
    own = [Parameter(f"coefficients({key})", centre, Normal(centre, spread, validate_args=False))]
    inputs = Input(shape, own[0].name), *(Input((), parent) for parent in plan["parents"])
    predictor: Expression = Call(shape[1:], _Predictor(plan["terms"], states, plan["parents"]), inputs)
    if ordered:
        ones = torch.ones(count - 2, dtype=torch.float64)
        own.append(Parameter(f"gaps({key})", ones, LogNormal(0 * ones, 2 * ones, validate_args=False)))
        return Call((count,), _proportional_odds, (predictor, Input((count - 2,), own[1].name))), own
    if count:
        return Call((count,), _logistic, (predictor,)), own
    # This prior is flat in the logarithm, yet keeps the spread above zero where the terms fit exactly.
    scale = torch.tensor(plan["scale"], dtype=torch.float64)
    own.append(
        Parameter(f"sd({key})", scale, InverseGamma(scale * 0 + 0.1, 1e-3 * scale, validate_args=False))
    )
    sd: Expression = Input((), own[1].name)
    if factors := plan.get("spreads"):
        ones = torch.ones(max(factors[-1]["places"]), dtype=torch.float64)
        own.append(Parameter(f"sd ratios({key})", ones, LogNormal(0 * ones, 2 * ones, validate_args=False)))
        sd = Call((), _Spread(factors, states), (sd, Input((len(ones),), own[2].name), *inputs[1:]))
    zero = Call((), _chance_of_zero, (predictor,)) if plan.get("zeros") else None
    return _number_law(plan.get("positive"), Call((), _only, (predictor,)), sd, zero), own


def _number_law(
    family: str | None, centre: Expression, spread: Expression, zero: Expression | None = None
) -> Numeric:
    """A positive `family` has its centre on the scale of logs and a relative spread. `zero` is P(0)."""
    if family == GAMMA:
        shape = Call((), _gamma_shape, (spread,))
        template: Any = Gamma(1.0, 1.0, validate_args=False)
        arguments: list[Expression] = [shape, Call((), _gamma_rate, (shape, centre))]
    else:
        template = (LogNormal if family else Normal)(0.0, 1.0, validate_args=False)
        arguments = [centre, spread]
    distribution = with_leaves(template, Tensor, arguments)
    return Continuous(distribution) if zero is None else ZeroOrPositive(ZeroInflated(distribution, gate=zero))


def _gamma_shape(spread: Tensor) -> Tensor:
    return spread**-2


def _gamma_rate(shape: Tensor, log_mean: Tensor) -> Tensor:
    return shape * (-log_mean).exp()


def with_backgrounds(model: Model, plans: Sequence[Mapping[str, Any]]) -> Model:
    if not plans:
        return model
    backgrounds, mechanisms, parameters = {}, dict(model.mechanisms), dict(model.parameters)
    for plan in plans:
        name, groups, key = plan["name"], plan["groups"], f"P({plan['name']})"
        if groups > 1:
            parameters[key] = FreeTable.of(key, [groups])
            law = Categorical(Input((groups,), key))  # type: ignore[arg-type]
            backgrounds[name] = Variable(name, tuple(range(groups)), law, (), (key,))
        for place, (root, *_) in enumerate(plan["roots"]):
            mechanisms[root], own = _member(model.mechanisms[root], place, plan)
            parameters.update({parameter.name: parameter for parameter in own})
    mechanisms = {**backgrounds, **mechanisms}
    used = {key for variable in mechanisms.values() for key in variable.parameters}
    return Model(model.name, mechanisms, {key: own for key, own in parameters.items() if key in used})


def _member(old: Variable, place: int, plan: Mapping[str, Any]) -> tuple[Variable, list[Parameter]]:
    """A root of `size` states or, with none, a number that may be `logged` and have `zeros`."""
    _, size, logged, zeros, *_ = plan["roots"][place]
    parents, ending = (plan["name"],) * (plan["groups"] > 1), f"({old.name} | {plan['name']})"
    shape, kind = (plan["groups"],) * len(parents), type(old.law)
    law: Any
    own: list[Parameter] = []
    if size and plan["crossed"]:
        states = np.unravel_index(np.arange(plan["groups"]), [root[1] for root in plan["roots"]])[place]
        law = Deterministic(lookup(constant(torch.tensor(states)), parents))  # type: ignore[arg-type]
    elif size:
        own = [FreeTable.of("P" + ending, [*shape, size])]
        law = kind(lookup(Input((*shape, size), own[0].name), parents))  # type: ignore[call-arg]
    else:
        half = torch.full(shape, 0.5, dtype=torch.float64)
        own = [
            Parameter(part + ending, half, Normal(half, 1))
            for part in ("centre", "spread", "zero")[: 2 + zeros]
        ]
        law = _number_law(
            LOG_NORMAL if logged else None, *(lookup(Input(shape, one.name), parents) for one in own)
        )
    return replace(old, law=law, parents=parents, parameters=tuple(one.name for one in own)), own

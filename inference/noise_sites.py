"""A noise site as a target. `U_X` becomes one more variable, which reads the noise off X and its parents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.inference.worlds import UNTOUCHED, Place, World
from causalzoo.scm.declarations import numeric_law
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import Call, Expression, Input, constant
from causalzoo.scm.laws import Deterministic, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import leaves, map_leaves, with_leaves
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.sites import NOISE_PREFIX


def noise_names(model: Model, name: str) -> list[str]:
    """The numbers that `name` stands for, if it is a noise site or one state's entry of a Gumbel noise."""
    if (variable := _owner(model, name)) is None:
        return []
    if variable.law.noise is None:
        raise QueryError(f"{variable.name} follows from its parents, so it has no noise {name}.")
    entries = _entries(variable)
    return entries if name == NOISE_PREFIX + variable.name else [name] if name in entries else []


def with_noise_sites(model: Model, targets: Sequence[Place], seen_in: World) -> tuple[Model, list[Place]]:
    """The model with those `targets` that are noise. All worlds share it, so it is read with the evidence."""
    owners = {name: own for _, name in targets if (own := _owner(model, name)) is not None}
    places = []
    for world, name in targets:
        if name in owners:
            world = UNTOUCHED if owners[name].name in seen_in.settings else seen_in
        places.append((world, name))
    loose = [own.name for own in owners.values() if not isinstance(own.law, Continuous)]
    if loose and len({world for world, _ in places}) > 1:
        raise QueryError(f"Ask about the noise of {loose[0]} apart from the variables of another world.")
    variables = tuple(dict.fromkeys(owners.values()))

    def extended() -> Model:
        added = {one.name: one for variable in variables for one in _noise_of(variable)}
        return replace(model, mechanisms={**model.mechanisms, **added})

    return model.cache.remember((NOISE_PREFIX, variables), extended), places


def _owner(model: Model, name: str) -> Variable | None:
    if name in model.mechanisms or not name.startswith(NOISE_PREFIX):
        return None
    rest = name.removeprefix(NOISE_PREFIX)
    return model.mechanisms.get(rest) or model.mechanisms.get(rest.rpartition("[")[0])


def _entries(variable: Variable) -> list[str]:
    site = NOISE_PREFIX + variable.name
    return (
        [f"{site}[{state}]" for state in variable.states or ()] if variable.law.noise == "gumbel" else [site]
    )


def _noise_of(variable: Variable) -> list[Variable]:
    """Where the value leaves the noise open, standard normals of their own choose among what is left."""
    law: Any = variable.law
    names, parents = _entries(variable), (*variable.parents, variable.name)
    standard = map_leaves(numeric_law("", Normal(0.0, 1.0)), Tensor, constant)
    free = [] if isinstance(law, Continuous) else [f"\0{name}" for name in names]
    inputs = [Input((), name) for name in (variable.name, *free)]
    if isinstance(getattr(law, "distribution", None), Normal):
        values = [Call((), _Standardised(), (inputs[0], law.distribution.loc, law.distribution.scale))]
    else:
        operands = (*inputs, *leaves(law, Expression))
        values = [
            Call((), partial(_abducted, law, len(free), entry), operands) for entry in range(len(names))
        ]
    return [Variable(name, None, standard) for name in free] + [
        Variable(name, None, Deterministic(value), (*parents, *free), variable.parameters)  # type: ignore[arg-type]
        for name, value in zip(names, values, strict=True)
    ]


@dataclass(frozen=True)
class _Standardised:
    def __call__(self, value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
        return (value - loc) / scale

    def linear_in(self, positions: frozenset[int]) -> bool:
        return 2 not in positions


def _abducted(law: Law, count: int, entry: int, value: Tensor, *rest: Tensor) -> Tensor:
    scores, law = rest[:count], with_leaves(law, Expression, rest[count:]).checked("", None)
    if law.noise == "gumbel":
        fresh = -(-torch.special.log_ndtr(torch.stack(torch.broadcast_tensors(*scores), -1))).log()
        return law.abduct(value, fresh)[..., entry].nan_to_num(0, 0, 0)
    fresh = torch.special.ndtr(scores[0]) if law.noise == "uniform" else (*scores, value)[0]
    return law.abduct(value, fresh).nan_to_num(0, 0, 0)

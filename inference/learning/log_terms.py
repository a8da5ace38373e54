"""A mechanism's term in the likelihood, log P(variable | parents), as a table or row by row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import as_tensors, filled
from causalzoo.scm.expressions import Call, Expression, Input
from causalzoo.scm.laws import Discrete
from causalzoo.scm.model import Model, Variable

TINY = 1e-300  # stands for a probability of zero, whose logarithm has no gradient


@dataclass(frozen=True, eq=False)
class Family:
    """A mechanism's term in the likelihood. Computed numbers are looked through to reach `parents`.

    `shape` is that of its table, or None if it is scored row by row. `shown` names computed variables on
    the way whose cells, where filled, stand in for the computation.
    """

    variable: Variable
    parents: tuple[str, ...]
    parameters: tuple[str, ...]
    shown: tuple[str, ...]
    shape: tuple[int, ...] | None

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def members(self) -> tuple[str, ...]:
        return (*self.parents, self.name)


@dataclass(frozen=True, eq=False)
class Joint(Family):
    """The one term of several `families`, with the blanks among their numbers integrated out exactly.

    Its members are what else they read, and its `shown` columns keep their blanks.
    """

    families: tuple[Family, ...]
    log_likelihood: Callable[[Mapping[str, Tensor]], Tensor]

    @property
    def name(self) -> str:
        return f"{self.families[0].name} to {self.families[-1].name}"

    @property
    def members(self) -> tuple[str, ...]:
        return self.parents


class RowTerms:
    """The terms of some families in each row of `columns`, as a function of the parameters.

    A member with one of the `domains` takes each of its values, along an axis before that of the rows.
    """

    def __init__(
        self,
        model: Model,
        families: Sequence[Family],
        columns: Mapping[str, np.ndarray],
        domains: Mapping[str, Tensor],
        device: torch.device | None = None,
    ) -> None:
        self.model, self.families, self.device = model, families, device
        self._inputs = self._placed(inputs_of(families, columns))
        self._axes = {
            family.name: _grid({name: domains[name] for name in family.members if name in domains}, 1)
            for family in families
        }
        self._constants: dict[Expression, Tensor] | None = None

    def __call__(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        inputs, known, terms = {**self._inputs, **self._placed(values)}, dict(self._constants or {}), {}
        for family in self.families:
            axes = self._axes[family.name]
            # Where a parent runs along an axis, the same call has another value for each family.
            shared = known if axes.keys() <= {family.name} else None
            own = inputs | axes if axes else inputs
            terms[family.name] = log_term(self.model, family, own, shared, self.device).cpu()
        if self._constants is None:
            self._constants = self._from_data_alone(known)
        return terms

    def _placed(self, values: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        return values if self.device is None else {name: own.to(self.device) for name, own in values.items()}

    def _from_data_alone(self, known: Mapping[Expression, Tensor]) -> dict[Expression, Tensor]:
        """The last results in `known`, which is in the order of evaluation, that no parameter enters."""
        calls, varying = [call for call in known if isinstance(call, Call)], set[Expression]()
        for call in calls:
            names = {own.name for own in call.operands if isinstance(own, Input)}
            if not (names <= self._inputs.keys() and varying.isdisjoint(call.operands)):
                varying.add(call)
        inner = {own for call in calls if call not in varying for own in call.operands}
        inner -= {own for call in calls if call in varying for own in call.operands}
        return {call: known[call] for call in calls if call not in varying and call not in inner}


def inputs_of(families: Iterable[Family], columns: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """The columns that `log_term` reads. A shown column keeps its blanks, under a name of its own."""
    chosen = {}
    for family in families:
        chosen.update({name: filled(columns[name]) for name in family.members if name not in chosen})
        chosen.update({f"\0{name}": columns[name] for name in family.shown})
    return as_tensors(chosen)


def log_term(
    model: Model,
    family: Family,
    inputs: Mapping[str, Tensor],
    known: dict[Expression, Tensor] | None = None,
    device: torch.device | None = None,
) -> Tensor:
    """log P(variable | parents) for `inputs`, which hold the members' values and the parameters."""
    if isinstance(family, Joint):
        return family.log_likelihood(inputs).clamp(min=-1e200)
    values = {name: inputs[name] for name in (*family.members, *family.parameters)}

    def read(name: str) -> Tensor:
        if name not in values:
            value = model.mechanisms[name].law_given(read, known, device).push(torch.zeros(()))
            if name in family.shown:
                value = where_filled(inputs[f"\0{name}"], value)
            values[name] = value
        return values[name]

    law, own = family.variable.law_given(read, known, device), inputs[family.name]
    if isinstance(law, Discrete):
        law = Discrete(law.probs.clamp(min=TINY))
    return law.log_prob(own).clamp(min=-1e200)


def log_table(model: Model, family: Family, values: Mapping[str, Tensor], *draws: int) -> Tensor:
    """With a count of `draws`, the values and the table have a leading axis of that length."""
    assert family.shape is not None
    if draws:
        spread = (slice(None), *[None] * len(family.shape))
        values = {name: values[name][spread] for name in family.parameters}
    axes = _grid(dict(zip(family.members, map(torch.arange, family.shape), strict=True)), 0)
    return log_term(model, family, {**values, **axes}).expand((*draws, *family.shape))


def where_filled(shown: Tensor, computed: Tensor) -> Tensor:
    return torch.where(shown.isnan() if shown.is_floating_point() else shown < 0, computed, shown)


def _grid(domains: Mapping[str, Tensor], spare: int) -> dict[str, Tensor]:
    """Each variable's values along an axis of its own, with `spare` axes after them all."""
    last = len(domains) - 1 + spare
    return {name: own.reshape(-1, *[1] * (last - axis)) for axis, (name, own) in enumerate(domains.items())}

"""Read an ordinary program on one case: its priors become parameters, and its arguments variables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.scm.arguments import Array
from causalzoo.scm.distributions import unmasked
from causalzoo.scm.errors import ModelError
from causalzoo.scm.labels import entry_labels
from causalzoo.scm.laws import Categorical, Law
from causalzoo.scm.lifting import States, lift
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.running import Reader, check_site
from causalzoo.scm.sites import WITHOUT_NOISE
from causalzoo.scm.summaries import Summaries
from causalzoo.scm.survey import Met, plates_of


@dataclass
class Plan:
    """How a program's arguments and sites map to one case.

    `labels` names the variable behind each entry of each per-case argument. Those in `observed` are sites'
    entries, and the others roots. A run notes in `sources` the variables on which each `obs=` rests.
    """

    sites: Mapping[str, Met]
    axes: Mapping[str, int | None]
    rows: int = 1
    plates: set[str] = field(default_factory=set)
    arrays: Mapping[str, Array] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    observed: set[str] = field(default_factory=set)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    states: dict[str, States] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)

    def entries(self, site: str) -> np.ndarray:
        """The names of a site's variables, in its shape for one case less the axes of size one."""
        shape = [size for axis, size in enumerate(self.sites[site].value.shape) if axis != self.axes[site]]
        return entry_labels(site, tuple(size for size in shape if size > 1))


class OneCase(Reader):
    def __init__(self, plan: Plan, *others: Any) -> None:
        super().__init__(*others)
        self.plan = plan

    def call(self, function: Callable[..., Any]) -> None:
        plan, self.summaries = self.plan, Summaries(self.plan.rows)
        self.early: dict[str, Tensor] = {}
        arguments = {name: self._argument(name) for name in plan.labels}
        # A count of the cases must agree with the one that is passed.
        options = {n: 1 if type(own) is int and own == plan.rows else own for n, own in plan.options.items()}
        self.adapt()
        self.summaries.pair(first := torch.zeros(1, dtype=torch.long), torch.arange(plan.rows))
        with plates_of(dict.fromkeys(plan.plates, first)), self.summaries:
            function(**options, **arguments)

    def _argument(self, name: str) -> Tensor:
        """A program may read an observed argument before its site, and means that variable by it."""
        whole, values = self.plan.arrays[name].tensor, []
        for label in self.plan.labels[name]:
            column, states = self.plan.columns[label], self.plan.states[label]
            column = column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1)
            value = self.given.get(label, self.random.choice(column))
            self.early[label] = torch.as_tensor(value, dtype=torch.long if states else torch.float64)
            if label in self.plan.observed:
                value = self.hand_over(label, self.early[label])
                del self.values[label]
            else:
                value = self.declare_variable(label, _root_law(column, states), states)
            values.append(value.to(whole.dtype))
        one = torch.stack(values).reshape(1, *whole.shape[1:])
        self.summaries.pair(one, whole.clone())
        return one

    def example(self, name: str, law: Law, states: States) -> Tensor:
        return self.early[name] if name in self.early else super().example(name, law, states)

    def hand_over(self, name: str, value: Tensor, variable: bool = True) -> Tensor:
        value = super().hand_over(name, value, variable)
        self.summaries.pair(value, None)
        return value

    def _pyro_sample(self, message: Any) -> None:
        self.summaries.watching = False  # or the first entry of a site would pass for the data's first row
        self._read_site(message)
        self.summaries.watching = True
        if message["value"] is not None and message["done"]:
            self.summaries.pair(message["value"], None)

    def _read_site(self, message: Any) -> None:
        name, plan, whole = message["name"], self.plan, message["fn"]
        if name not in plan.sites:
            raise ModelError(f"The site {name} is there for one case, but not for all the data together.")
        met, (inner, _) = plan.sites[name], unmasked(whole)
        shape, axis = list(whole.batch_shape + whole.event_shape), plan.axes.get(name)
        labels = plan.entries(name) if name in plan.axes else None
        if labels is None or (met.computed and np.prod(shape) != labels.size):
            if not met.computed:
                message["value"] = self.declare(name, met.value, whole).to(met.value.dtype)
                message["done"], message["infer"][WITHOUT_NOISE] = True, True
            return
        check_site({**message, "fn": inner, "value": None, "mask": None, "scale": 1})
        if met.observed and message["value"] is not None and self.recorder:
            self._note_sources(message["value"], labels)
        if axis is not None:
            if axis >= met.value.ndim - len(inner.event_shape) and not met.computed:
                raise ModelError(f"{name} draws all the cases together, so they are not independent.")
            shape = [1 if place == axis else size for place, size in enumerate(met.value.shape)]
            batch = shape[: len(shape) - len(inner.event_shape)]
            if not met.computed and len(inner.batch_shape) <= len(batch):
                inner = inner.expand(np.broadcast_shapes(tuple(batch), tuple(inner.batch_shape)))
        lifted = lift(name, inner)._replace(shape=torch.Size(shape))
        if (states := plan.states.get(labels.flat[0])) and len(states) == len(lifted.states or ()):
            lifted = lifted._replace(states=states)
        # Whole numbers in the data do not make a variable whole.
        kept = lifted.states or met.computed or met.value.is_floating_point()
        lifted = lifted._replace(dtype=met.value.dtype if kept else torch.float64)
        self.lift_site(message, lifted, labels.reshape(shape))

    def _note_sources(self, seen: Any, labels: np.ndarray) -> None:
        assert self.recorder is not None
        if isinstance(seen, Tensor) and seen.numel() == labels.size:
            flat = seen.reshape(-1)
            for position, label in enumerate(labels.flat):
                bits = self.recorder.memory.last_seen(flat[position])
                self.plan.sources[label] = self.recorder.graph.named(bits)


def _root_law(column: np.ndarray, states: States) -> Law:
    """It holds the root's place until the fit makes it follow the rows."""
    if states:
        return Categorical(
            torch.from_numpy(np.bincount(column.astype(int), minlength=len(states)) / len(column))
        )
    centre, spread = torch.tensor([column.mean(), column.std() or 1.0])
    return Continuous(Normal(centre, spread, validate_args=False))

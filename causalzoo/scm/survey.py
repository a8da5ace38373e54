"""Run an ordinary program on all its data, to see which sites belong to a case and what they observe."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import pyro.distributions as dist
import torch
from pyro.poutine.subsample_messenger import SubsampleMessenger
from torch import Tensor
from torch.distributions import biject_to

from causalzoo.scm.arguments import Array
from causalzoo.scm.distributions import unmasked
from causalzoo.scm.errors import CausalZooError, ModelError, declared_twice
from causalzoo.scm.isolation import replaced
from causalzoo.scm.nesting import leaves
from causalzoo.scm.running import as_written, refuse_factor
from causalzoo.scm.sites import WITHOUT_NOISE, Site
from causalzoo.scm.unknowns import Unknowns


class Met(NamedTuple):
    """A site of the whole program. `value` and `counted`, its mask, have the site's full shape."""

    distribution: Any
    value: Tensor
    observed: bool
    computed: bool
    counted: Tensor
    plates: list[tuple[str, int | None, int]]  # name, axis of the value (None in a loop), and size
    scale: Any
    log_prob: Tensor | None


def plates_of(single: Mapping[str, Tensor]) -> AbstractContextManager[None]:
    """Plates draw no subsample. They take all their indices, or the `single` one under their name."""

    def subsample(name: str, size: Any = None, count: Any = None, chosen: Any = None, *_: Any) -> Any:
        if size is None:
            return -1, -1, None
        if chosen is not None and len(chosen) < size:
            raise ModelError(f"The plate {name} is given a subsample. Pass all the data: fit makes its own.")
        # At a size of -1 Pyro holds no site to it, so tensors of the data's length may meet one case.
        return (-1, -1, single[name]) if name in single else (size, size, torch.arange(size))

    return replaced(SubsampleMessenger, "_subsample", staticmethod(subsample))


def is_computed(distribution: Any) -> bool:
    return isinstance(distribution, dist.Delta) or (
        isinstance(distribution, Site) and not distribution.law.noise
    )


class Survey(Unknowns):
    """Sites named in `arrays` are seen. With `scoring`, unknowns are random and log densities are kept."""

    def __init__(
        self, arrays: Mapping[str, Array], given: Mapping[str, Tensor], scoring: bool = False
    ) -> None:
        super().__init__(given)
        self.arrays, self.scoring = arrays, scoring
        self.sites: dict[str, Met] = {}

    def read(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> "Survey":
        copies = {name: own.clone() if isinstance(own, Tensor) else own for name, own in arguments.items()}
        try:
            with as_written(), plates_of({}), torch.no_grad(), self:
                self.adapt()
                function(**copies)
        except CausalZooError:
            raise
        except Exception as error:
            last = f" after the site {next(reversed(self.sites))}" if self.sites else ""
            raise ModelError(f"The program raised {type(error).__name__}{last}: {error}") from error
        return self

    def _pyro_sample(self, message: Any) -> None:
        name, whole, value = message["name"], message["fn"], message["value"]
        if name in self.sites:
            raise declared_twice(name)
        (inner, masks), shape = unmasked(whole), whole.batch_shape + whole.event_shape
        refuse_factor(name, inner)
        computed = is_computed(inner)
        if value is None and name in self.arrays and not computed:
            value = self.arrays[name].tensor
            value = value.reshape(shape) if value.numel() == shape.numel() else value
        observed = value is not None and not computed
        value = torch.as_tensor(value) if value is not None else self._drawn(whole, inner)
        message["value"], message["done"], message["infer"][WITHOUT_NOISE] = value.clone(), True, True
        shape = torch.broadcast_shapes(shape, value.shape) if shape != value.shape else shape
        if shape.numel() > value.numel() > 1 and observed:
            raise ModelError(
                f"{name} observes values of the shape {tuple(value.shape)}, but its distribution broadcasts "
                f"them to {tuple(shape)}. Make the two agree, with .squeeze(-1) for example."
            )
        counted = torch.ones(shape, dtype=torch.bool)
        for mask, own in [*masks, (message["mask"], len(whole.event_shape))]:
            if mask is not None and not computed:
                counted = counted & torch.as_tensor(mask)[(..., *[None] * own)]
        rank = len(shape) - len(whole.event_shape)
        plates = [
            (frame.name, None if frame.dim is None else rank + frame.dim, frame.size)
            for frame in message["cond_indep_stack"]
        ]
        value = value.expand(shape)
        score = inner.log_prob(value) if self.scoring and not computed else None
        self.sites[name] = Met(whole, value, observed, computed, counted, plates, message["scale"], score)

    def _drawn(self, whole: Any, inner: Any) -> Tensor:
        """The middle of a continuous unknown's range, since a wide prior's draws may overflow."""
        if is_computed(inner) or inner.support.is_discrete:
            return whole.sample()
        kind = next((one.dtype for one in leaves(inner, Tensor) if one.is_floating_point()), torch.float32)
        shape = whole.batch_shape + whole.event_shape
        if not self.scoring:
            with suppress(NotImplementedError):
                mean = inner.mean.expand(shape)
                if mean.isfinite().all() and inner.support.check(mean).all():
                    return mean.clone()
        try:
            onto = biject_to(inner.support)
        except NotImplementedError:
            return whole.sample()
        free = torch.rand(onto.inverse_shape(shape), dtype=kind) - 0.5
        return onto(free * self.scoring)


def case_axes(sites: Mapping[str, Met], lengths: Collection[int]) -> tuple[int, set[str], dict[str, int]]:
    """The number of cases, the plates over them, and the axis along which they lie in each site."""
    sizes = [
        [size for _, _, size in sorted(met.plates, key=lambda plate: plate[1] or 0)] + list(met.value.shape)
        for met in sites.values()
        if met.observed
    ]
    rows = max((next((size for size in own if size in lengths), 0) for own in sizes), default=0)
    if rows < 2:
        raise ModelError(
            "No site of the program observes two or more cases of the data. Observe each outcome under a "
            "plate over the cases, as in pyro.sample('y', ..., obs=y)."
        )
    plates, axes = set(), {}
    for name, met in sites.items():
        if any(axis is None and size == rows for _, axis, size in met.plates):
            raise ModelError(
                f"{name} is in a loop over the cases. Write `with pyro.plate(...)` in its place."
            )
        own = sorted((axis, plate) for plate, axis, _ in met.plates if axis is not None and axis >= 0)
        own = [(axis, plate) for axis, plate in own if met.value.shape[axis] == rows]
        if own:
            axes[name] = own[0][0]
            plates.add(own[0][1])
        elif rows in (met.value.shape if met.observed else met.value.shape[:1]):
            axes[name] = met.value.shape.index(rows)
        elif met.observed:
            raise ModelError(
                f"{name} observes something that has no entry for each of the {rows:,} cases. Give it a row "
                "for each case under the data's plate, or fit it as a model of its own."
            )
    return rows, plates, axes

"""A model's parameters, however it gets them: `parameter`, `pyro.param`, `pyro.module` or a PyroModule."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints, transform_to
from torch.overrides import TorchFunctionMode

from causalzoo.scm.batching import operation_name
from causalzoo.scm.errors import ModelError, declared_twice
from causalzoo.scm.expressions import widened
from causalzoo.scm.nesting import leaves, map_leaves
from causalzoo.scm.recording import HARMLESS, Recorder


class Vague(dist.Normal):
    """A prior that nobody chose, which a fit widens to suit the units of its data."""


class Constrained(dist.TorchDistribution):
    """A wide normal over the free coordinates of any constraint."""

    arg_constraints: dict[str, Any] = {}

    def __init__(self, constraint: Any, shape: torch.Size) -> None:
        self.constraint, own = constraint, len(shape) - constraint.event_dim
        super().__init__(shape[:own], shape[own:], validate_args=False)

    @property
    def support(self) -> Any:
        return self.constraint

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Constrained":
        return Constrained(self.constraint, torch.Size(batch_shape) + self.event_shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._whole().sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._whole().log_prob(value)

    def _whole(self) -> Any:
        onto = biject_to(self.constraint)
        zero = torch.zeros(onto.inverse_shape(self.shape()), dtype=torch.float64)
        return dist.TransformedDistribution(dist.Normal(zero, 5.0), [onto], validate_args=False)


def weak_prior(constraint: Any, shape: torch.Size) -> Distribution | None:
    """The prior of a `pyro.param`, or None for a constraint with no one-to-one map from free numbers."""
    one = torch.ones(shape, dtype=torch.float64)
    while isinstance(constraint, constraints.independent):
        constraint = constraint.base_constraint
    if isinstance(constraint, type(constraints.real)):
        return Vague(0 * one, 1000.0)
    if isinstance(constraint, constraints.interval | constraints.half_open_interval):
        return dist.Uniform(constraint.lower_bound * one, constraint.upper_bound * one)
    if isinstance(constraint, type(constraints.simplex)):
        return dist.Dirichlet(one)
    if not torch.as_tensor(getattr(constraint, "lower_bound", 1)).any():
        return dist.LogNormal(0 * one, 5.0)
    try:
        biject_to(constraint)
    except NotImplementedError:
        return None
    return Constrained(constraint, shape)


class Unknowns(Messenger):
    """Gives each parameter its value in `given`, or else its own. The store and the modules stay as they are.

    `values` and `priors` hold what the run met. With a `recorder` the priors hold expressions.
    """

    def __init__(self, given: Mapping[str, Tensor] | None = None, recorder: Recorder | None = None) -> None:
        super().__init__()
        self.given, self.recorder = given or {}, recorder

    def paused(self) -> AbstractContextManager[None]:
        return self.recorder.paused() if self.recorder else nullcontext()

    def __enter__(self) -> Any:
        self.values: dict[str, Tensor] = {}
        self.priors: dict[str, Any] = {}
        self.stored: dict[str, Tensor] = {}
        self.stand_ins, self._scope = StandIns(), ExitStack()
        # A PyroModule would take over the stored weights of any other module whose names it shares.
        state: Any = pyro.get_param_store().get_state()
        own = [name for name, value in state["params"].items() if not isinstance(value, torch.nn.Parameter)]
        kept: Any = {part: {name: values[name] for name in own} for part, values in state.items()}
        self._scope.enter_context(pyro.get_param_store().scope(kept))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self._scope.close()
        super().__exit__(*error)

    def adapt(self) -> None:
        """Start `StandIns`, which would only slow a model that has no module."""
        if not self.stand_ins.started:
            self.stand_ins.started = True
            self._scope.enter_context(self.stand_ins)

    def _pyro_parameter(self, message: Any) -> None:
        message["value"], message["done"] = self.declare(message["name"], *message["args"]), True

    def _pyro_param(self, message: Any) -> None:
        name = message["name"]
        if name not in self.stored:
            value, constraint = self._initial(message)
            self.stored[name] = self._constrained(name.replace("$$$", "."), value, constraint)
        first = message["args"][1] if message["args"][1:] else None
        if isinstance(first, torch.nn.Parameter):
            # A module ignores what is returned here, and goes on to use its own tensor.
            self.stand_ins.tensors.setdefault(id(first), (first, self.stored[name]))
            self.adapt()
        message["value"] = first if isinstance(first, torch.nn.Parameter) else self.stored[name]
        message["done"] = True

    def _initial(self, message: Any) -> tuple[Tensor, Any]:
        store, name = pyro.get_param_store(), message["name"]
        constraint = message["kwargs"].get("constraint", constraints.real)
        first = message["args"][1] if message["args"][1:] else None
        if name in store and not isinstance(first, torch.nn.Parameter):
            with torch._C.DisableTorchFunction(), self.paused():
                constraint = store._constraints[name]
                return transform_to(constraint)(store._params[name].detach()), constraint
        if first is None:  # a PyroParam that is local to its module, or else the store's own error
            value = message["fn"](*message["args"], **message["kwargs"])
            if self.recorder and hasattr(value, "unconstrained"):
                self.recorder.unregistered.pop(id(value.unconstrained()), None)
            return value, constraint
        if self.recorder and id(first) in self.recorder.unregistered:
            raise ModelError(f"The model uses {name} before it is registered. Call pyro.module first.")
        return first() if callable(first) else first, constraint

    def _constrained(self, name: str, value: Tensor, constraint: Any) -> Tensor:
        if id(value) in self.stand_ins.tensors:  # one weight under two names
            return self.stand_ins.tensors[id(value)][1]
        if name in self.given and not self.recorder:
            return self.declare(name, value, None).to(value.dtype)
        with self.paused():
            value = self._plain(name, value)
            prior = weak_prior(constraint, value.shape)
        if prior is not None:
            return self.declare(name, value, prior).to(value.dtype)
        with self.paused():
            free = transform_to(constraint).inv(value)
            prior = weak_prior(constraints.real, free.shape)
        return transform_to(constraint)(self.declare(f"{name}_unconstrained", free, prior).to(value.dtype))

    def _plain(self, name: str, value: Tensor) -> Tensor:
        if self.recorder and self.recorder.memory.last_seen(value):
            raise ModelError(f"The value of the parameter {name} must not depend on other unknowns.")
        return value.detach()

    def declare(self, name: str, value: Tensor, prior: Any) -> Tensor:
        self.claim(name)
        self.priors[name] = None if name in self.given and not self.recorder else self.noted(prior)
        with self.paused():
            value = self._plain(name, value)
            return self.hand_over(name, self.given[name] if name in self.given else widened(value), False)

    def claim(self, name: object) -> None:
        if not isinstance(name, str) or not name:
            raise ModelError(f"A variable's name must be text, not {name!r}.")
        if name in self.values:
            raise declared_twice(name)

    def hand_over(self, name: str, value: Tensor, variable: bool = True) -> Tensor:
        """Note a value, and give the model a copy that it may write to."""
        self.values[name] = value.clone()
        value = value.clone()
        if self.recorder:
            self.recorder.hand_over(value, name, variable)
        return value

    def noted(self, holder: Any) -> Any:
        """`holder` as it is now: in expressions with a recorder, and otherwise in copies."""
        holder = self.stand_ins.applied(holder)
        return self.recorder.noted(holder) if self.recorder else map_leaves(holder, Tensor, torch.clone)


class StandIns(TorchFunctionMode):
    """Puts our tensors in the place of modules' weights, and lets single and double precision meet."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[int, tuple[Tensor, Tensor]] = {}
        self.started = False

    def applied(self, holder: Any) -> Any:
        if not self.tensors:
            return holder
        return map_leaves(holder, Tensor, lambda tensor: self.tensors.get(id(tensor), (None, tensor))[1])

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, name = keywords or {}, operation_name(function)
        if name in HARMLESS:
            return function(*arguments, **keywords)
        if name == "batch_norm" and keywords.get("training"):
            raise ModelError("The model's batch normalisation mixes its cases. Call .eval() on the module.")
        arguments, keywords = self.applied((arguments, keywords))
        if name == "__setitem__" and isinstance(arguments[2], Tensor) and arguments[2].is_floating_point():
            arguments = (*arguments[:2], arguments[2].to(arguments[0].dtype))
        try:
            return function(*arguments, **keywords)
        except RuntimeError:
            kinds = {tensor.dtype for tensor in leaves((arguments, keywords), Tensor)}
            if len(kinds) < 2 or name.endswith("_") != name.endswith("__") or name == "__setitem__":
                raise
        # Whole numbers are promoted last, since they may be indices.
        floating = {kind for kind in kinds if kind.is_floating_point}
        promoted = floating if len(floating) > 1 else kinds

        def promote(tensor: Tensor) -> Tensor:
            return tensor.double() if tensor.dtype in promoted else tensor

        return function(*map_leaves(arguments, Tensor, promote), **map_leaves(keywords, Tensor, promote))

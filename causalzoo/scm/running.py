"""Run a model's function once, and note the law of every variable and the prior of every parameter."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyro.distributions as dist
import torch
from pyro.poutine.reparam_messenger import ReparamMessenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from causalzoo.inference.numerics.seeds import generator
from causalzoo.scm.distributions import bare, is_true
from causalzoo.scm.errors import CausalZooError, ModelError
from causalzoo.scm.expressions import widened
from causalzoo.scm.families import Pushed
from causalzoo.scm.isolation import drew_since, random_state, replaced
from causalzoo.scm.laws import Deterministic, Discrete, Law
from causalzoo.scm.lifting import States, lift, unpack
from causalzoo.scm.nesting import leaves
from causalzoo.scm.numeric import Continuous, Numeric
from causalzoo.scm.recording import Recorder
from causalzoo.scm.sites import NOISE_PREFIX, WITHOUT_NOISE
from causalzoo.scm.states import State
from causalzoo.scm.unknowns import Unknowns


class Declared(NamedTuple):
    law: Any
    states: tuple[State, ...] | None
    whole: bool


@dataclass
class Run:
    """With a recorder the laws, priors and result hold expressions; without one they hold tensors.

    `scores` then holds the log probability of each number's value, where its law is more than its tensors.
    """

    variables: dict[str, Declared] = field(default_factory=dict)
    priors: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Tensor] = field(default_factory=dict)
    stored: dict[str, Tensor] = field(default_factory=dict)  # the values that came by `pyro.param`
    scores: dict[str, Tensor] = field(default_factory=dict)
    unregistered: list[tuple[int, ...]] = field(default_factory=list)
    agents: dict[str, Any] = field(default_factory=dict)
    result: Any = None


@dataclass(frozen=True)
class Runner:
    """Runs a function under a `reader`, and refuses it if it draws random numbers of its own."""

    function: Callable[..., Any]
    reader: Callable[..., "Reader"] | None = None

    def __call__(self, forced: Mapping[str, Any], seed: int, reach: float = 0, recorder: Any = None) -> Run:
        """Variables and parameters take their `forced` values, and other variables are drawn with `seed`."""
        reader = (self.reader or Reader)(recorder, forced, seed, reach)
        run = reader.read(self.function)

        def again() -> object:
            reader.recorder = None
            reader.read(self.function)
            return reader.settled

        if drew_since(reader.settled, again):
            raise own_randomness()
        return run


def own_randomness() -> ModelError:
    return ModelError(
        "The model draws random numbers outside its declarations, so a world cannot be replayed. "
        "Declare every draw, with causalzoo.normal or pyro.sample for example."
    )


def as_written() -> AbstractContextManager[None]:
    """Without `poutine.reparam`, which only helps a sampler and would turn causes into computed values."""
    return replaced(ReparamMessenger, "_pyro_sample", lambda self, message: None)


class Reader(Unknowns):
    """With a `reach` above zero it probes: numbers go that far out, and no law is held to be valid there."""

    def __init__(
        self, recorder: Recorder | None, forced: Mapping[str, Any], seed: int, reach: float = 0
    ) -> None:
        super().__init__(forced, recorder)
        self.seed, self.reach = seed, reach

    def read(self, function: Callable[[], Any]) -> Run:
        self.run, self.random, self.settled = Run(), generator(self.seed), random_state()
        try:
            with as_written(), self.recorder.watching() if self.recorder else nullcontext(), self:
                self.run.values, self.run.priors = self.values, self.priors
                self.run.result = self.noted(self.call(function))
        except CausalZooError:
            raise
        except Exception as error:
            last = f" after declaring {next(reversed(self.run.values))}" if self.run.values else ""
            mixed = "double" in str(error).lower() and "float" in str(error).lower()
            hint = ". Declared numbers are doubles, so call .double() on the other tensor or module." * mixed
            raise ModelError(f"The model raised {type(error).__name__}{last}: {error}{hint}") from error
        self.run.unregistered = list(self.recorder.unregistered.values()) if self.recorder else []
        return self.run

    def call(self, function: Callable[..., Any]) -> Any:
        return function()

    def _pyro_param(self, message: Any) -> None:
        known = set(self.priors)
        super()._pyro_param(message)
        for name in self.priors.keys() - known:
            self.run.stored[name] = self.values[name]
            with self.paused():
                self.settled = random_state()  # its first value may be drawn at random

    def _pyro_agent(self, message: Any) -> None:
        agent = message["args"][0]
        self.run.agents[agent.name] = agent
        message["value"] = agent.flat_law

    def _pyro_sample(self, message: Any) -> None:
        if not site_is_subsample(message):
            self.claim(message["name"])
        check_site(message)
        if not site_is_subsample(message):
            self.lift_site(message, lift(message["name"], message["fn"]))

    def lift_site(self, message: Any, lifted: Any, labels: np.ndarray | None = None) -> None:
        whole = not lifted.dtype.is_floating_point
        value = unpack(message["name"], lifted, partial(self.declare_variable, whole=whole), labels)
        message["value"], message["done"] = value.to(lifted.dtype), True
        message["infer"][WITHOUT_NOISE] = True

    def declare_variable(self, name: str, law: Law, states: States, whole: bool = False) -> Tensor:
        self.claim(name)
        self.run.variables[name] = Declared(self.noted(law), states, whole and states is None)
        with self.paused():
            value = self.example(name, law if self.reach else law.checked(name, states), states).detach()
            value = widened(value).double() if states is None else value.long()
            if not self.recorder and is_scored(law):
                self.run.scores[name] = law.log_prob(value)
            return self.hand_over(name, value)

    def example(self, name: str, law: Law, states: States) -> Tensor:
        if name in self.given:
            return torch.as_tensor(self.given[name], dtype=torch.long if states else torch.float64)
        if isinstance(law, Discrete):
            # Rare states are as likely as any, so that a check of the reading meets them.
            possible = np.ones(len(states or ())) if self.reach else law.probs.detach().numpy()
            return torch.tensor(self.random.choice(np.flatnonzero(possible)))
        if isinstance(law, Deterministic):
            return law.value
        noise = torch.tensor(self.random.normal(), dtype=torch.float64)
        if self.reach and isinstance(vars(law)["distribution"], torch.distributions.Normal):
            return (noise * self.reach).float().double()
        try:
            if not self.reach and isinstance(law, Continuous) and leaves(law, Pushed):
                _check_monotone(name, law)
            value = law.push((noise * max(self.reach, 1)).clamp(-8, 8))
            # Farther out, a function in single precision is all rounding.
            return value.clamp(-1e4, 1e4) if self.reach else value
        except NotImplementedError:
            raise ModelError(
                f"{name} is drawn from a {_innermost(law)}, which has no quantile function, so it cannot be "
                "lifted to a noise site. Give it a cdf and an icdf, or build it from other variables."
            ) from None


def is_scored(law: Law) -> bool:
    return isinstance(law, Numeric) and not isinstance(law.distribution, torch.distributions.Normal)


def _innermost(law: Any) -> str:
    distribution = law.distribution
    while inner := leaves(vars(distribution), torch.distributions.Distribution):
        if not hasattr(distribution, "to_score"):
            break
        distribution = inner[0]
    return type(distribution).__name__


def _check_monotone(name: str, law: Continuous) -> None:
    noise = torch.linspace(-3, 3, 7, dtype=torch.float64)
    values = law.push(noise)
    again, slack = law.push(law.abduct(values, noise)), 1e-3 * (values[-1] - values[0]).abs()
    if not ((values.diff() >= -slack).all() and ((again - values).abs() <= slack).all()):
        raise ModelError(
            f"The transforms of {name} cannot be undone over all its values. Declare the base as a variable, "
            "and compute this one from it with causalzoo.deterministic."
        )


def check_site(message: Any) -> None:
    """Refuse a site that is no mechanism, or whose weight in Pyro is not its probability."""
    name, distribution = message["name"], message["fn"]
    if site_is_subsample(message):
        taken = distribution.subsample_size if message["value"] is None else len(message["value"])
        if taken is not None and taken < distribution.size:
            raise ModelError(f"The plate {name} subsamples. Write the model for one case, without it.")
        return
    if message.get("_intervener_id"):
        raise ModelError(f"{name} is set by pyro.do inside the model. Pass it to the query as do= instead.")
    own = bare(name, distribution)
    refuse_factor(name, own)
    computed = own.v if isinstance(own, dist.Delta) else getattr(getattr(own, "law", None), "value", None)
    if message["value"] is not None and not _is_view(message["value"], computed):
        raise ModelError(
            f"{name} is observed inside the model, by obs= or pyro.condition. Leave it unobserved there and "
            "pass the value to the query as given=."
        )
    if computed is None and not (is_true(message["mask"]) and is_true(message["scale"] == 1)):
        raise ModelError(
            f"{name} stands under poutine.{'scale' if is_true(message['mask']) else 'mask'}, so its weight "
            "is not its probability. Take that away, and leave out of given= what should not count."
        )


def refuse_factor(name: str, inner: Any) -> None:
    if isinstance(inner, dist.Unit) or (isinstance(inner, dist.Delta) and inner.log_density.any()):
        raise ModelError(f"{name} is a pyro.factor, which is no mechanism. Declare a variable instead.")


def _is_view(value: Any, computed: Tensor | None) -> bool:
    """A plate expands a computed site's own value."""
    with torch._C.DisableTorchFunction():
        both = isinstance(value, Tensor) and computed is not None
        return both and value.untyped_storage().data_ptr() == computed.untyped_storage().data_ptr()  # type: ignore[union-attr]


def refuse_noise_names(variables: Mapping[str, Declared]) -> None:
    for name, declared in variables.items():
        if declared.law.noise and NOISE_PREFIX + name in variables:
            raise ModelError(
                f"{NOISE_PREFIX}{name} is the name of the noise of {name}. Rename that variable."
            )

"""A model as the program that the Pyro engine runs, with each of its sites turned into variables."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from pyro.poutine import runtime
from pyro.poutine.messenger import Messenger
from torch import Tensor

from causalzoo.inference.worlds import World, unfold
from causalzoo.scm.errors import ModelError
from causalzoo.scm.expressions import Expression, evaluate, widened
from causalzoo.scm.laws import Deterministic, Law
from causalzoo.scm.lifting import lift, unpack
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import leaves
from causalzoo.scm.opaque import Opaque, Unfollowed
from causalzoo.scm.sites import WITHOUT_NOISE, draw


class NoBatch(ModelError):
    """Under a plate the function does not do for each case what it does for one."""


def program_of(model: Model, world: World, values: Mapping[str, Tensor]) -> Callable[[], None]:
    """The model's function, and then the variables that a query has added. `values` fills as it runs."""
    function: Callable[[], Any] | None = model.function or model
    order = list(model.mechanisms.values())
    rules = {name: rule for name, rule in world.settings.items() if isinstance(rule, Variable)}
    late = any(model.position[read] > model.position[name] for name in rules for read in rules[name].parents)
    if late and not isinstance(model, Opaque):
        # A policy may read what the function declares after its variable, so the mechanisms change order.
        places = unfold(model, [(world, name) for name in model.mechanisms]).at
        function, order = None, [model.mechanisms[name] for own, name in places if own is world]

    def program() -> None:
        if function is not None:
            function()
        for variable in order:
            if variable.name not in values and not isinstance(variable, Unfollowed):
                inputs = {**model.parameter_values, **values}
                if inputs.keys() >= set(variable.parents):
                    draw(variable.name, variable.law_given(inputs), variable.states)
                elif function is None:
                    # It is set here, so its own parents were not waited for, and its own law does not count.
                    draw(variable.name, Deterministic(torch.tensor(0)), variable.states)

    return program


@contextmanager
def outside(handler: Messenger) -> Iterator[None]:
    """Only the handlers around `handler` see what is drawn here, and not the program's own plates."""
    stack = runtime._PYRO_STACK
    inner = stack[stack.index(handler) :]
    del stack[-len(inner) :]
    try:
        yield
    finally:
        stack.extend(inner)


def as_variables(message: Any, variable: Callable[[str, Law, Any], Tensor], in_plate: bool) -> None:
    """Give a site the value of its variables: one, or one for each of its entries."""
    name, lifted = message["name"], lift(message["name"], message["fn"])
    if isinstance(lifted.law, Deterministic):
        lifted = lifted._replace(law=Deterministic(widened(lifted.law.value)))
    if in_plate and lifted.law is None:
        raise NoBatch
    value = unpack(name, lifted._replace(shape=torch.Size()) if in_plate else lifted, variable)
    # A copy, since the program may change it in place.
    message.update(value=value.to(lifted.dtype, copy=True), done=True, stop=True)
    message["infer"][WITHOUT_NOISE] = True


def check_batch(
    model: Model, name: str, law: Law, read: Callable[[str], Tensor], known: dict[Expression, Tensor]
) -> None:
    """Hold every case of the plate to the record, which was read from runs of one case."""
    if name not in model.mechanisms:
        raise NoBatch
    if model.function is not None and (variable := model.mechanisms[name]).agent is None:
        ours, theirs = leaves(law, Tensor), leaves(evaluate(variable.law, read, known), Tensor)
        # The function may compute in single precision.
        pairs = zip(ours, theirs, strict=True)
        if len(ours) != len(theirs) or not all(
            torch.allclose(one.double(), other.double(), 1e-4, 1e-6, True) for one, other in pairs
        ):
            raise NoBatch

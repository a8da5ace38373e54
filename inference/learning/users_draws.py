"""A posterior that the user has drawn, with Pyro or anything else."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.learning.centres import centre_of
from causalzoo.inference.learning.likelihood import log_likelihood
from causalzoo.inference.learning.nuts import MOST_R_HAT
from causalzoo.inference.posterior import CHAINS, GIVEN, HELD, Posterior, mixing
from causalzoo.scm.errors import DataError, choices
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.model import Model, Parameter

_FEWEST = 20
_MOST_SCORED = 2000  # rows that choose the centre
_JUDGED = 400  # draws, from which independent ones seldom fail the test of mixing


def given_posterior(
    model: Model, cases: Cases, found: Mapping[str, Any], points: Collection[str]
) -> Posterior:
    """Parameters among `points` need no draws: they keep the values that the user has trained."""
    if missing := [name for name in model.parameters if name not in found and name not in points]:
        raise DataError(
            f"posterior= has no draws of {missing[0]}, which has a prior in {model.name}. Pass draws of "
            f"every such site. {choices(missing[0], found)}"
        )
    draws = {name: _shaped(own, found[name]) for name, own in model.parameters.items() if name in found}
    counts = {len(own) for own in draws.values()}
    if len(counts) != 1 or min(counts) < _FEWEST:
        raise DataError(
            f"posterior= needs the same number of draws of each of {model.name}'s parameters, and at least "
            f"{_FEWEST}. It has { {name: len(own) for name, own in draws.items()} or 'none' }."
        )
    count = min(counts) // CHAINS * CHAINS
    draws = {name: own[:count] for name, own in draws.items()}
    some = cases.thinned(_MOST_SCORED)
    for name, own in draws.items():
        _check_support(model.parameters[name], own)

    def score(values: Mapping[str, Tensor]) -> float:
        return some.weights @ log_likelihood(model.with_parameters(values), some)[0]

    worst = max(mixing(own)[0].max().item() for own in draws.values()) if count >= _JUDGED else 1.0
    trouble = f"R-hat is {worst:.2f}" if worst > 2 * MOST_R_HAT - 1 else None
    held = {name: own for name, own in model.parameter_values.items() if name not in draws}
    still = {name: own.expand(count, *own.shape) for name, own in held.items()}
    return Posterior.of(GIVEN, centre_of(draws, score), draws, trouble) | Posterior.of(HELD, held, still)


def draws_by_name(given: Any) -> Mapping[str, Any]:
    if hasattr(given, "get_samples"):
        return given.get_samples()
    group = getattr(given, "posterior", given)
    if hasattr(group, "data_vars"):
        return {name: own.transpose("chain", "draw", ...).to_numpy() for name, own in group.data_vars.items()}
    if not isinstance(given, Mapping):
        raise DataError(
            "posterior= takes draws by name, as MCMC.get_samples(), Predictive or ArviZ gives them, not a "
            f"{type(given).__name__}. From a guide, pass Predictive(guide, num_samples=1000)(...)."
        )
    return given


def _shaped(parameter: Parameter, given: Any) -> Tensor:
    """One axis of draws. Chains may come first, and plates may have left axes of length 1."""
    shape = parameter.value.shape
    try:
        draws = (
            given.detach().cpu().double()
            if isinstance(given, Tensor)
            else torch.tensor(np.asarray(given, float))
        )
    except (TypeError, ValueError):
        raise DataError(f"The draws of {parameter.name} in posterior= are not numbers.") from None
    long, own = [size for size in draws.shape if size != 1], [size for size in shape if size != 1]
    lead = len(long) - len(own)
    if lead not in (1, 2) or long[lead:] != own:
        raise DataError(
            f"{parameter.name} has the shape {tuple(shape)}, but its draws in posterior= have "
            f"{tuple(draws.shape)}. Put the draws along a first axis."
        )
    return draws.reshape(-1, *shape).clone()


def _check_support(parameter: Parameter, draws: Tensor) -> None:
    # Single precision leaves a simplex or a Cholesky factor further off than torch allows in double.
    support = None if parameter.parameters else evaluate(parameter.prior, {}).support
    if not draws.isfinite().all() or (support and not support.event_dim and not support.check(draws).all()):
        raise DataError(
            f"posterior= has draws of {parameter.name} that its prior rules out. Pass them on the "
            "model's own scale, and not unconstrained."
        )

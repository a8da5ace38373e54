"""From a user's `utility` to payoffs, and their mean in a world."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.planning.decisions.terms import Payoff, Payoffs, scored, split
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import Allowed, World, unfold
from causalzoo.queries.asking import Asked, ask
from causalzoo.queries.evidence import Evidence, Given, is_cohort
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.values import encode, state_numbers

# A variable, several that are summed, or a mapping from each to a weight or to {state: payoff}.
Utility = str | Sequence[str] | Mapping[str, Any]
Givens = Sequence[tuple[World, Given]]


class Mean(NamedTuple):
    value: float
    stderr: float
    method: str


def own_utility(model: Model, utility: Utility | None) -> Utility:
    """The utility asked for: by default, that of the model's own decision problem."""
    if utility is None and model.story.utility is None:
        raise QueryError(
            f"{model.name} has no default utility, so name one, such as {model.variables[-1]!r}."
        )
    return model.story.utility if utility is None else utility


def payoffs_of(model: Model, utility: Utility, sign: float = 1.0) -> Payoffs:
    if isinstance(utility, str | list | tuple) and utility:
        names = (utility,) if isinstance(utility, str) else tuple(utility)
        key = payoffs_of, sign, *map(str, names)
        return model.cache.get(key) or model.cache.put(key, _summed(model, names, sign))
    if not isinstance(utility, Mapping) or not utility:
        raise QueryError(
            "utility must name a numeric variable, or give payoffs as in {'Outcome': {'Alive': 1}}, "
            f"not {utility!r}."
        )
    return tuple([(name, _payoff(model.variable(name), worth, sign)) for name, worth in utility.items()])


def _summed(model: Model, names: Sequence[str], sign: float) -> Payoffs:
    weights: dict[Variable, float] = {}
    for variable in map(model.variable, names):
        weights[variable] = weights.get(variable, 0.0) + sign
    return tuple([(variable.name, _weighted(variable, weight)) for variable, weight in weights.items()])


def _payoff(variable: Variable, worth: Any, sign: float) -> Payoff:
    name = variable.name
    if isinstance(worth, Mapping) and worth:
        if isinstance(variable.law, Continuous):
            raise QueryError(f"{name} is continuous, so give it a weight, as in {{{name!r}: 1}}.")
        pairs = {
            encode(variable, state): sign * finite_number(f"A payoff of {name}", pay)
            for state, pay in worth.items()
        }
        if len(pairs) < len(worth):
            raise QueryError(f"The payoffs of {name} name a state twice: {listed(worth)}. Give each one.")
        return tuple(pairs.items())
    return _weighted(variable, sign * finite_number(f"The weight of {name} in the utility", worth))


def _weighted(variable: Variable, weight: float) -> Payoff:
    if variable.states is None:
        return weight
    name, numbers = variable.name, state_numbers(variable)
    if numbers is None:
        raise QueryError(
            f"{name} is no number: its states are {listed(variable.states)}. Say what each is worth, as in "
            f"{{{name!r}: {{{variable.states[0]!r}: 1}}}}."
        )
    return tuple((code, weight * number) for code, number in enumerate(numbers))


def finite_number(what: str, value: Any) -> float:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if not (type(number) in (float, int) or isinstance(number, Real)) or not math.isfinite(number):
        raise QueryError(f"{what} must be a finite number, not {value!r}.")
    return float(number)


def evidence_of(model: Model, givens: Givens) -> Evidence:
    evidence = Evidence()
    for world, given in givens:
        if given is not None:
            if is_cohort(given):
                raise QueryError(
                    "given= takes one case here, not a cohort. Ask once for each row, or let a decision "
                    "read the columns."
                )
            evidence.add(model, world, given)
    evidence.refuse_soft()
    return evidence


def limits_of(evidence: Evidence) -> tuple[tuple[str, Allowed], ...]:
    """One case's evidence as the values that each variable may have."""
    pairs = zip(evidence.seen, evidence.values, strict=True)
    points = ((name, Allowed(((code, code),))) for (_, name), code in pairs)
    return (*points, *((name, allowed) for (_, name), allowed in evidence.allowed))


def behind(model: Model, evidence: Evidence) -> frozenset[str]:
    """The variables of whose noise the `evidence` tells."""
    places = [*evidence.seen, *(place for place, _ in evidence.allowed)]
    return frozenset(node.variable.name for node in unfold(model, places).nodes)


def ask_utility(
    model: Model, utility: Utility, worlds: Mapping[World, float], givens: Givens, settings: Settings
) -> tuple[Asked, Estimate]:
    """The weighted sum of the utility's means in some worlds, which share their random numbers."""
    closed = frozenset(name for world in worlds for name in world.settings)
    key = payoffs_of(model, utility), closed, behind(model, evidence_of(model, givens))
    extended, terms = model.cache.remember((scored, *key), lambda: scored(model, split(model, *key)))
    targets = [(world, term) for world in worlds for term in terms]
    return ask(extended, targets, givens, vars(settings), [sign for sign in worlds.values() for _ in terms])


def expected(
    model: Model, utility: Utility, worlds: Mapping[World, float], givens: Givens, settings: Settings
) -> Mean:
    estimate = ask_utility(model, utility, worlds, givens, settings)[1]
    assert estimate.means is not None
    error = 0.0 if estimate.means_error is None else float(estimate.means_error[0, 0])
    return Mean(float(estimate.means[0, 0]), error, estimate.method)


def method_of(results: Iterable[Any]) -> str:
    """The method of something that is put together from several results."""
    return "exact" if all(result.method == "exact" for result in results) else "sample"

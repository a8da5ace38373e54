"""The likeliest values of all the other variables together."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalzoo.inference.estimates import IMPOSSIBLE, Estimate
from causalzoo.inference.exact import explanation
from causalzoo.inference.grids import computed
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import pose, refusal
from causalzoo.queries.estimated import Asked
from causalzoo.queries.evidence import Given, is_cohort
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.answers import explanation_page
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import NotExactError, QueryError
from causalzoo.scm.model import Variable
from causalzoo.scm.reading import as_model


@dataclass(frozen=True, repr=False)
class Explanation(Printed):
    """`probability` is that of all the `values` together, given the evidence."""

    values: dict[str, Any]
    log_probability: float
    asked: Asked

    @property
    def probability(self) -> float:
        return min(math.exp(self.log_probability), 1.0)

    def page(self) -> Page:
        return explanation_page(self.asked, self.values, self.probability)


@watched
def most_probable(model: Source, given: Given = None, do: Do = None) -> Explanation:
    """The most probable explanation of `given`, in the world that `do` makes. It is exact.

    It covers every variable with states that is neither seen nor set, and the numbers that follow from them.
    """
    model = as_model(model)
    if is_cohort(given):
        raise QueryError("most_probable takes one case, not a cohort. Ask once for each row.")
    world = world_of(model, do)
    asked = pose(model, [(world, name) for name in model.variables], [(world, given)], Settings())
    model, evidence = asked.model, asked.evidence
    known: dict[str, Any] = {
        name: own for name, own in world.settings.items() if isinstance(own, int | float)
    }
    known |= {name: own.point for (_, name), own in evidence.allowed if own.point is not None}
    known |= {
        name: code for (at, name), code in zip(evidence.seen, evidence.values, strict=True) if at is world
    }
    others = [model.mechanisms[name] for name in model.variables if name not in known]
    targets = tuple((world, one.name) for one in others if one.states)
    question = asked.question._replace(targets=targets)
    asked = asked._replace(question=question)
    if others and not targets:
        raise QueryError(
            "An explanation is of variables with states, and none is left. Ask observe for a mean."
        )
    try:
        codes, log_probability = explanation.most_probable(model, question, evidence.values)
    except NotExactError as error:
        raise NotExactError(
            f"There is no exact explanation. {error} Ask observe about a joint target."
        ) from None
    if math.isnan(log_probability):
        raise refusal(asked, Estimate("exact", np.array([IMPOSSIBLE])))
    known |= {name: code for (_, name), code in zip(targets, codes, strict=True)}
    for one in others:
        own: Any = world.settings.get(one.name, one)
        value = computed(model, own, known) if isinstance(own, Variable) and not one.states else None
        if value is not None:
            known[one.name] = value
    values = {
        one.name: one.states[known[one.name]] if one.states else known[one.name]
        for one in others
        if one.name in known
    }
    return Explanation(values, log_probability, asked)

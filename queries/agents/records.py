"""What data must hold before a model with agents can be fitted to them."""

import functools

import numpy as np

from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.scm.errors import DataError
from causalzoo.scm.model import Model


def refuse_unrecorded_choices(model: Model, cases: Cases) -> None:
    """A fit takes each choice as given, which is sound only where it and all that it read are known."""
    if model.society is None:
        return
    import networkx as nx

    seen = ObservedData(model.without_agents(), cases).seen
    for name, agent in model.society.agents.items():
        later = (is_seen(cases.columns.get(effect)) for effect in nx.descendants(model.graph, name))
        informed = functools.reduce(np.logical_or, later, np.False_) & (cases.weights > 0)
        for needed in (name, *agent.reads):
            lacking = informed & ~seen[needed]
            if lacking.any():
                raise DataError(
                    f"{cases.place(int(lacking.argmax()))} records an effect of the agent {name}, but not "
                    f"{needed}. A fit needs an agent's choice and all that it read. Fill in {needed}, or "
                    f"declare {name} as a plain variable whose mechanism is to be learned."
                )

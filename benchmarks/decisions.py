"""Sequential decisions against pyAgrum's ShaferShenoyLIMIDInference.

"warm" asks again of a model that has been asked before. We then keep the plan and the messages that no choice
affects, and choose every rule afresh; pyAgrum keeps its inference object, and with it its junction tree.
"first" starts from a model or a diagram that was just loaded, with its tables, and includes the planning on
both sides.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

import causalzoo as cz
from benchmarks.networks import just_loaded
from benchmarks.timing import Row, best_time
from causalzoo.scm.tabulation import table

PEER = "pyAgrum"
RESULTS = [[0.1, 0.3, 0.6, 0], [0.3, 0.4, 0.3, 0], [0.5, 0.4, 0.1, 0]]


def oil() -> None:
    found = cz.categorical("Oil", [0.5, 0.3, 0.2])
    test = cz.bernoulli("Test", 0.5)
    cz.categorical("Result", torch.tensor([[[0, 0, 0, 1]] * 3, RESULTS], dtype=torch.float64)[test, found])
    drill = cz.bernoulli("Drill", 0.5)
    cz.deterministic("Cost", -10 * test)
    cz.deterministic("Gain", drill * torch.tensor([-70, 50, 200])[found])


def process(steps: int, states: int, signals: int | None) -> None:
    """A random process whose state is seen, or gives `signals`."""
    random = np.random.default_rng(0)
    moves = torch.tensor(random.dirichlet(np.ones(states), (states, 3)))
    rewards = torch.tensor(random.normal(size=(states, 3)))
    sensor = torch.tensor(random.dirichlet(np.ones(signals or 1), states))
    chances = torch.ones(states, dtype=torch.float64) / states
    for t in range(steps):
        state = cz.categorical(f"State_{t}", chances)
        if signals:
            cz.categorical(f"Signal_{t}", sensor[state])
        action = cz.categorical(f"Action_{t}", [1 / 3] * 3)
        cz.deterministic(f"Reward_{t}", rewards[state, action])
        chances = moves[state, action]


def run() -> list[Row]:
    recall = {
        f"Action_{t}": [*(f"Signal_{s}" for s in range(t + 1)), *(f"Action_{s}" for s in range(t))]
        for t in range(4)
    }
    cases = {
        "oil wildcatter": (cz.load(oil), {"Test": [], "Drill": ["Test", "Result"]}),
        "20 steps, 10 states seen": (
            cz.load(process, steps=20, states=10, signals=None),
            {f"Action_{t}": [f"State_{t}"] for t in range(20)},
        ),
        "4 steps, hidden state, perfect recall": (cz.load(process, steps=4, states=5, signals=3), recall),
    }
    return [row for case, problem in cases.items() for row in _rows(case, *problem)]


def _rows(case: str, model: cz.Model, decisions: Mapping[str, Sequence[str]]) -> list[Row]:
    import pyagrum

    utility = [name for name in model.variables if model.states(name) is None]
    diagram = _diagram(pyagrum, model, decisions)
    kept = pyagrum.ShaferShenoyLIMIDInference(diagram)

    def theirs(inference: Any) -> float:
        inference.makeInference()
        return inference.MEU()["mean"]

    def ours(model: cz.Model) -> float:
        return cz.optimize(model, utility, decisions).value

    error = abs(ours(model) - theirs(kept))
    fresh = [just_loaded(model) for _ in range(5)]
    times = {
        "warm": (best_time(lambda: ours(model)), best_time(lambda: theirs(kept))),
        "first": (
            best_time(lambda: ours(fresh.pop()), len(fresh)),
            best_time(lambda: theirs(pyagrum.ShaferShenoyLIMIDInference(diagram)), 5),
        ),
    }
    return [Row(f"optimize, {kind}", case, PEER, *pair, 2, error) for kind, pair in times.items()]


def _diagram(pyagrum: Any, model: cz.Model, decisions: Mapping[str, Sequence[str]]) -> Any:
    diagram = pyagrum.InfluenceDiagram()
    for name, variable in model.mechanisms.items():
        add = diagram.addChanceNode if variable.states else diagram.addUtilityNode
        add = diagram.addDecisionNode if name in decisions else add
        add(pyagrum.LabelizedVariable(name, "", len(variable.states or "1")))
        # pyAgrum lays a table out with its last parent slowest.
        for parent in reversed(decisions.get(name, variable.parents)):
            diagram.addArc(parent, name)
        if variable.states is None:
            grids = np.indices([len(model.states(parent) or ()) for parent in variable.parents])
            law = variable.law_given(dict(zip(variable.parents, torch.tensor(grids), strict=True)))
            diagram.utility(name).fillWith(law.push(torch.zeros(())).ravel().tolist())
        elif name not in decisions:
            diagram.cpt(name).fillWith(table(model, variable).ravel().tolist())
    return diagram

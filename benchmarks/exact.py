"""Exact queries, cohorts and simulation beside pyAgrum and pgmpy, on random questions.

Each time is a mean over several questions. A peer's loop over a cohort is timed on its first rows and
scaled, since it does the same work for each. Our cohort times include planning.
"""

import gc
import time
from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pyagrum as gum
from pgmpy.inference import VariableElimination

import causalzoo as cz
from benchmarks.networks import agrum_loop, blanked, codes, just_loaded, models, to_agrum, twin_tables
from benchmarks.timing import Row
from causalzoo.scm.tabulation import to_tables

QUESTIONS = 3
FIRST_QUESTIONS = 20  # each is timed once and takes under a millisecond, so three would be mostly noise
ROWS = 10_000
SEEN = 5  # variables in a single query
COLUMNS = 15  # of an observational cohort

Timing = tuple[float, float, float]  # ours, theirs, disagreement


def run() -> Iterator[Row]:
    for model in models():
        network = to_agrum(to_tables(model))
        rows = cz.simulate(model, ROWS, seed=0)
        # Records hold no running counts.
        rows = rows[[name for name in rows if "Doses_" not in name]]
        gc.freeze()  # a full collection of the libraries' objects outlasts a thousand queries of either side
        for work, peer, target, measure in WORKS:
            count = FIRST_QUESTIONS if work == "a first query" else QUESTIONS
            found = [measure(model, network, rows, np.random.default_rng(seed)) for seed in range(count)]
            ours, theirs, gaps = zip(*found, strict=True)
            yield Row(work, model.name, peer, np.mean(ours), np.mean(theirs), target, max(gaps))
        yield _simulation(model, network)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def _question(rows: pd.DataFrame, count: int, random: np.random.Generator) -> tuple[str, pd.DataFrame]:
    target, *seen = random.permutation(list(rows)).tolist()
    return target, rows[seen[:count]]


def _repeated(model: cz.Model, network: gum.BayesNet, rows: pd.DataFrame, random: Any) -> Timing:
    target, seen = _question(rows[:500], SEEN, random)
    givens, numbered = seen.to_dict("records"), codes(model, seen)
    ours, found = _timed(lambda: [cz.observe(model, target, given).probs for given in givens])
    theirs, expected = _timed(lambda: agrum_loop(network, target, list(seen), numbered))
    return ours / len(seen), theirs / len(seen), np.abs(np.array(found) - expected).max()


def _first(peer: str) -> Callable[..., Timing]:
    def measure(model: cz.Model, network: gum.BayesNet, rows: pd.DataFrame, random: Any) -> Timing:
        target, seen = _question(rows[:1], SEEN, random)
        (given,), numbered, fresh = seen.to_dict("records"), codes(model, seen), just_loaded(model)
        ours, found = _timed(lambda: cz.observe(fresh, target, given).probs)
        if peer == "pyAgrum":
            theirs, expected = _timed(lambda: agrum_loop(network, target, list(seen), numbered)[0])
        else:
            engine = VariableElimination(cz.to_pgmpy(model))
            theirs, expected = _timed(lambda: engine.query([target], given, show_progress=False).values)
        return ours, theirs, np.abs(found.to_numpy() - expected).max()

    return measure


def _against_loop(
    ask: Callable[[], Any], network: gum.BayesNet, target: str, names: list, numbered: Any
) -> Timing:
    ours, found = _timed(ask)
    trial, _ = _timed(lambda: agrum_loop(network, target, names, numbered[:10]))
    count = int(np.clip(5 / trial, 20, 1000))
    theirs, expected = _timed(lambda: agrum_loop(network, target, names, numbered[:count]))
    return ours, theirs * ROWS / count, np.abs(found.to_numpy()[:count] - expected).max()


def _cohort(blanks: float) -> Callable[..., Timing]:
    def measure(model: cz.Model, network: gum.BayesNet, rows: pd.DataFrame, random: Any) -> Timing:
        target, seen = _question(rows, COLUMNS, random)
        seen, fresh = blanked(seen, blanks, random), just_loaded(model)
        numbered = codes(model, seen)
        return _against_loop(
            lambda: cz.observe(fresh, target, seen, progress=False).probs,
            network,
            target,
            list(seen),
            numbered,
        )

    return measure


def _counterfactuals(blanks: float) -> Callable[..., Timing]:
    def measure(model: cz.Model, network: gum.BayesNet, rows: pd.DataFrame, random: Any) -> Timing:
        twin = None
        while twin is None:
            treatment = random.choice(list(rows)).item()
            if effects := sorted(nx.descendants(model.graph, treatment).intersection(rows)):
                target = model.story.target or random.choice(effects).item()
                twin = twin_tables(model, treatment, 0, target)
        seen, fresh = blanked(rows, blanks, random), just_loaded(model)
        do = {treatment: model.states(treatment)[0]}
        return _against_loop(
            lambda: cz.counterfactual(fresh, target, do, seen, progress=False).probs,
            to_agrum(twin),
            f"{target}*",
            list(seen),
            codes(model, seen),
        )

    return measure


def _simulation(model: cz.Model, network: gum.BayesNet) -> Row:
    """The peer draws fewer rows, and keeps them in its own form."""
    size, fewer = 10**6, min(10**5, 3 * 10**6 // len(model.variables))
    ours, _ = _timed(lambda: cz.simulate(model, size, seed=1))
    theirs, _ = _timed(lambda: gum.BNDatabaseGenerator(network).drawSamples(fewer))
    return Row("simulate, a million rows", model.name, "pyAgrum", ours, theirs * size / fewer, 4, np.nan)


WORKS = [
    ("a repeated exact query", "pyAgrum", 5, _repeated),
    ("a first query", "pgmpy", 3, _first("pgmpy")),
    ("a first query", "pyAgrum", 0, _first("pyAgrum")),
    ("a 10,000-row cohort", "pyAgrum", 50, _cohort(0)),
    ("a 10,000-row cohort, 20% blanks", "pyAgrum", 50, _cohort(0.2)),
    ("10,000 counterfactuals", "pyAgrum, twin network", 300, _counterfactuals(0)),
    ("10,000 counterfactuals, 20% blanks", "pyAgrum, twin network", 250, _counterfactuals(0.2)),
]

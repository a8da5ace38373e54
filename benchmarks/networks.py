"""The discrete models to time, random questions on them, and the same models in the peers' forms."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyagrum as gum

import causalzoo as cz
from benchmarks.timing import FOLDER
from causalzoo.formats.networks import is_network_file
from causalzoo.scm.couplings import joint
from causalzoo.scm.tables import Table
from causalzoo.scm.tabulation import check_tables, to_tables

_LARGEST_PAIR_TABLE = 2**21  # cells; the peer needs each one in full


def models() -> Iterator[cz.Model]:
    yield cz.load("sepsis")
    if FOLDER in os.environ:
        files = filter(is_network_file, sorted(Path(os.environ[FOLDER]).iterdir()))
        yield from map(cz.load, files)


def codes(model: cz.Model, rows: pd.DataFrame) -> np.ndarray:
    """Each cell as the index of its state, or -1 for a blank."""
    return np.stack([pd.Index(model.states(name)).get_indexer(rows[name]) for name in rows], 1)


def blanked(rows: pd.DataFrame, share: float, random: np.random.Generator) -> pd.DataFrame:
    return rows.mask(random.random(rows.shape) < share)


def to_agrum(tables: list[Table]) -> gum.BayesNet:
    """Built from the arrays, since pyAgrum reads files in single precision."""
    network = gum.BayesNet()
    for table in tables:
        network.add(gum.LabelizedVariable(table.name, "", len(table.states)))
    for table in tables:
        # Its first variable runs fastest, so the last parent is added first.
        for parent in reversed(table.parents):
            network.addArc(parent, table.name)
        network.cpt(table.name).fillWith(table.probs.ravel().tolist())
    return network


def twin_tables(model: cz.Model, treatment: str, state: int, target: str) -> list[Table] | None:
    """A twin network as an expert would build it by hand, or None if one of its tables is too large.

    Only what is between treatment and target is copied. The treatment is sliced out, and no noise is a node.
    """
    tables = {table.name: table for table in to_tables(model)}
    between = nx.descendants(model.graph, treatment) & (nx.ancestors(model.graph, target) | {target})
    twins = []
    for name, states, parents, probs in (table for table in tables.values() if table.name in between):
        imagined = probs[tuple(state if parent == treatment else slice(None) for parent in parents)]
        others = [f"{p}*" if p in between else p for p in parents if p != treatment]
        if probs.max(-1).min() == 1:
            twins.append(Table(f"{name}*", states, tuple(others), imagined))
            continue
        axes = list(dict.fromkeys([*parents, *others]))
        sizes = [len(tables[axis.rstrip("*")].states) for axis in axes]
        if np.prod(sizes, dtype=float) * len(states) ** 2 > _LARGEST_PAIR_TABLE:
            return None
        grid = dict(zip(axes, np.indices(sizes, sparse=True), strict=True))
        p, q = probs[tuple(grid[a] for a in parents)], imagined[tuple(grid[a] for a in others)]
        pairs = joint(model.mechanisms[name].law.coupling, [p, q])
        pairs = np.where(pairs.sum(-1, keepdims=True) > 0, pairs, 1.0)
        twins.append(Table(f"{name}*", states, (*axes, name), pairs / pairs.sum(-1, keepdims=True)))
    return [*tables.values(), *twins]


def agrum_loop(network: gum.BayesNet, target: str, names: list[str], rows: np.ndarray) -> np.ndarray:
    """pyAgrum's best route: one engine, told its target, whose evidence changes in place."""
    engine = gum.LazyPropagation(network)
    engine.setNumberOfThreads(1)
    engine.setTargets({target})
    change = engine.setEvidence if (rows < 0).any() else engine.updateEvidence
    answers = []
    for row in rows.tolist():
        change({name: code for name, code in zip(names, row, strict=True) if code >= 0})
        answers.append(engine.posterior(target).toarray())
    return np.array(answers)


def just_loaded(model: cz.Model) -> cz.Model:
    """The model with its tables and no plan."""
    fresh = replace(model)
    check_tables(fresh)
    return fresh

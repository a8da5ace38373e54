"""A population as groups of ten or more similar cases, which can be shared, and as made-up rows again.

A group holds the mean and spread of each number's rank and the shares of each root's states. The numbers'
own distributions, and how the roots go together within groups, are kept for all groups at once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse, special

from causalzoo.inference.learning.pooling import LEAST_GROUP
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.regression.population import Population, indicators, merged

_MOST_GROUPS = 1024
_MOST_VALUES = 512  # that stand for a number's distribution
_MOST_DIRECTIONS = 12  # of one root's states, along which groups are split
_MADE_UP = 2**14  # rows


def grouped(
    population: Population, sizes: Mapping[str, int | None], shifts: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The groups as plain data, and the draws of their weights' shifts. `sizes` counts each root's states."""
    weights, cases = population.weights, population.cases
    places, features, roots = {}, [], dict[str, dict[str, Any]]()
    for name, column in population.columns.items():
        if (size := sizes[name]) is None:
            values, place = np.unique(column, return_inverse=True)
            totals = np.bincount(place, weights)
            places[name] = ((totals.cumsum() - totals / 2) / totals.sum())[place]
            features.append(places[name][:, None] * 12**0.5)
            roots[name] = _margin(values, totals, np.bincount(place, cases))
        else:
            counts = np.bincount(column, cases, size)
            places[name] = np.where(counts[column] < LEAST_GROUP, size, column)
            commonest = (-counts).argsort()[: min(size - (size == 2), _MOST_DIRECTIONS)]
            features.append(2.0 * (places[name][:, None] == commonest))
            roots[name] = {"rare": counts < LEAST_GROUP}
    least = max(LEAST_GROUP, 2 * cases.sum() / _MOST_GROUPS)
    group = _halved(np.hstack(features).astype(np.float32), cases, least)
    totals = np.bincount(group, weights)
    average = sparse.csr_array((weights / np.maximum(totals, 1e-300)[group], (group, np.arange(len(group)))))
    residuals = []
    for name, own in roots.items():
        means = average @ places[name]
        residuals.append(places[name] - means[group])
        if "rare" in own:
            # States of under ten cases share their cases evenly.
            rare = own.pop("rare")
            shares = (average @ indicators(places[name], len(rare) + 1)).toarray()
            own["shares"] = shares[:, :-1] + shares[:, -1:] * rare / max(rare.sum(), 1)
        else:
            own.update(means=means, spreads=np.sqrt(average @ residuals[-1] ** 2))
    within = np.array(residuals) * np.sqrt(weights)
    within /= np.linalg.norm(within, axis=1, keepdims=True) + 1e-12
    plain = {"groups": totals, "roots": roots, "correlations": (within @ within.T).round(2)}
    return plain, shifts @ (population.loadings @ indicators(group, len(totals)))


def _margin(values: np.ndarray, weights: np.ndarray, cases: np.ndarray) -> dict[str, Any]:
    """Runs of ten or more cases, each at its mean, or at its value if ten cases share that."""
    least, held = max(LEAST_GROUP, cases.sum() / _MOST_VALUES), np.append(0, cases.cumsum())
    block, start = np.zeros(len(values), int), 0
    while (start := int(np.searchsorted(held, held[start] + least - 1e-9))) < len(values):
        block[start] = held[-1] - held[start] >= LEAST_GROUP
    block = block.cumsum()
    totals = np.bincount(block, weights)
    means = np.bincount(block, weights * values) / np.maximum(totals, 1e-300)
    common = (cases >= LEAST_GROUP) & (2 * cases > np.bincount(block, cases)[block])
    means[block[common]] = values[common]
    return {"values": means, "weights": totals}


def _halved(features: np.ndarray, cases: np.ndarray, least: float) -> np.ndarray:
    """Each row's group. Groups are halved along their first principal direction while both halves are
    `least`.
    """
    group, count, stack = np.zeros(len(cases), int), 0, [np.arange(len(cases))]
    while stack:
        rows = stack.pop()
        own = features[rows] - features[rows].mean(0)
        some = own[:: len(rows) // 2000 + 1]
        order = rows[(own @ np.linalg.eigh(some.T @ some)[1][:, -1]).argsort(kind="stable")]
        before = cases[order].cumsum()[:-1]
        smaller = np.minimum(before, cases[rows].sum() - before)
        # Rows of many cases each, as those of a few states are, stay apart however large the data.
        if len(smaller) and smaller.max() >= (LEAST_GROUP if len(cases) <= _MOST_GROUPS else least) - 1e-9:
            stack += np.split(order, [smaller.argmax() + 1])
        else:
            group[rows], count = count, count + 1
    return group


def opened(plain: Mapping[str, Any]) -> Population:
    """The population of a saved fit, which holds its rows or their groups."""
    return _made_up(plain) if "groups" in plain else Population.from_plain(plain)


def _made_up(plain: Mapping[str, Any]) -> Population:
    """Rows that have the groups' summaries. They are the same at every call."""
    totals, random = plain["groups"], generator(0, "rows")
    each = max(_MADE_UP // len(totals), 16)
    spectrum, axes = np.linalg.eigh(plain["correlations"])
    scores = random.standard_normal((len(totals), each, len(axes))) @ (axes * np.sqrt(spectrum.clip(1e-6))).T
    evenly = (scores.argsort(1).argsort(1) + 0.5) / each
    weights, columns = (totals / each).repeat(each), dict[str, np.ndarray]()
    for place, (name, own) in enumerate(plain["roots"].items()):
        if "shares" in own:
            at = evenly[..., place] + (random.random((len(totals), 1)) - 0.5) / each
            states = list(map(np.searchsorted, own["shares"].cumsum(1)[:, :-1], at))
            columns[name] = np.concatenate(states).astype(np.int16)
            continue
        standard = special.ndtri(evenly[..., place])
        ranks = own["means"][:, None] + own["spreads"][:, None] * standard / standard[0].std()
        order = ranks.argsort(axis=None)
        columns[name] = np.empty(len(weights))
        reached = np.searchsorted(own["weights"].cumsum()[:-1], weights[order].cumsum() - weights[order] / 2)
        columns[name][order] = own["values"][reached]
    places = np.arange(len(totals)).repeat(each), np.arange(len(weights))
    return merged(columns, weights, weights, sparse.csr_array((np.full(len(weights), 1 / each), places)))

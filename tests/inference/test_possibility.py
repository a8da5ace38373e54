import numpy as np
import pandas as pd
import pytest
import torch

import causalzoo as cz
from causalzoo.inference.exact import relevance
from causalzoo.inference.exact.possibility import Witnesses, packed, unpacked


def sparse_network(random, count=24):
    """Up to three recent parents each, and zeros in most tables."""
    sizes, parts = random.integers(2, 5, count), []
    for i in range(count):
        parents = random.permutation(np.arange(max(i - 6, 0), i))[: random.integers(1, 4)].tolist()
        table = random.dirichlet(np.ones(sizes[i]), sizes[parents])
        table[
            (random.random(table.shape) < random.choice([0, 0.5, 0.8])) & (table < table.max(-1)[..., None])
        ] = 0
        parts.append((parents, torch.tensor(table / table.sum(-1, keepdims=True))))

    def network():
        values = []
        for i, (parents, table) in enumerate(parts):
            values.append(cz.categorical(f"X{i}", table[tuple(values[p] for p in parents)]))

    return cz.load(network), sizes


@pytest.mark.parametrize("seed", range(6))
def test_a_cohort_with_zeros_blanks_and_typos_equals_its_rows(seed, monkeypatch):
    monkeypatch.setattr(relevance, "_A_PLAN", 5)  # so that few rows make several tiers
    random = np.random.default_rng(seed)
    model, sizes = sparse_network(random)
    rows = cz.simulate(model, 60, seed=seed).astype(int)
    rows = rows.mask(random.random(rows.shape) < 0.02, random.integers(0, sizes, rows.shape))
    rows = rows.mask(random.random(rows.shape) < [0, 0.25, 0.6][seed % 3]).drop(columns=["X3", "X20"])
    found = cz.counterfactual(model, "X12", {"X9": 0}, rows)
    assert 0 < found.impossible.sum() < len(rows)
    for index, row in rows.iterrows():
        given = row.dropna().astype(int).to_dict()
        if found.impossible[index]:
            with pytest.raises(cz.ImpossibleEvidenceError):
                cz.counterfactual(model, "X12", {"X9": 0}, given)
        else:
            alone = cz.counterfactual(model, "X12", {"X9": 0}, given).probs
            np.testing.assert_allclose(found.probs.loc[index], alone, atol=1e-12)


def test_a_row_that_propagation_cannot_settle_is_summed():
    """Three coins cannot all differ, though any two can. With two differences and a blank they can."""

    def coins():
        a, b, c = (cz.bernoulli(name, 0.5) for name in "ABC")
        for name, (one, other) in {"AB": (a, b), "BC": (b, c), "CA": (c, a)}.items():
            cz.bernoulli(name, 0.9 * (one != other))
        cz.bernoulli("T", 0.3)

    rows = pd.DataFrame({"AB": [1, 1, 0], "BC": [1, 1, 0], "CA": [1, None, 1]})
    found = cz.observe(cz.load(coins), "T", rows)
    assert found.impossible.tolist() == [True, False, False]
    assert found.probs[1][1:].tolist() == pytest.approx([0.3, 0.3])


def test_blanks_in_a_column_of_very_many_states():
    chances = torch.linspace(0.1, 0.5, 30_000, dtype=torch.float64)
    model = cz.load(lambda: cz.bernoulli("Y", chances[cz.categorical("X", torch.ones(30_000).softmax(0))]))
    found = cz.observe(model, "Y", pd.DataFrame({"X": [0, None, 29_999]}), method="exact")
    assert found.probs[1].tolist() == pytest.approx([0.1, 0.3, 0.5])


def test_witnesses_satisfy_every_constraint():
    random = np.random.default_rng(0)
    supports = {i: (random.random((3, 3, 3)) < 0.4, (i, i + 1, i + 2)) for i in range(6)}
    codes = {label: random.choice([-1, -1, -1, 0, 1, 2], 500) for label in range(8)}
    found = Witnesses(supports, [3] * 8, codes, 500)
    dead_ends = found.choose(found.undetermined())
    grid = np.indices([3] * 8).reshape(8, -1)
    grid = grid[:, np.all([table[tuple(grid[list(own)])] for table, own in supports.values()], 0)]
    seen = np.array(list(codes.values()))[:, :, None]
    possible = ((seen < 0) | (seen == grid[:, None])).all(0).any(1)
    impossible = unpacked(found.impossible, 500)
    assert impossible.any() and not (impossible & possible).any()
    settled = ~impossible & ~np.any([unpacked(rows, 500) for rows in [0, *dead_ends.values()]], 0)
    filled = [found.filled(label, own, packed(own < 0))[settled] for label, own in codes.items()]
    assert settled.sum() > 0.7 * possible.sum()
    assert all(table[tuple(filled[label] for label in own)].all() for table, own in supports.values())

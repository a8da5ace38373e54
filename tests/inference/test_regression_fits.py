"""A regression's own arithmetic, against plain dense algebra."""

import numpy as np
import pytest
import torch

from causalzoo.inference.learning.units import Units
from causalzoo.inference.regression.design import Design
from causalzoo.inference.regression.glm import Fit, Sample
from causalzoo.inference.regression.terms import Columns, Factor, Predictor

ROWS = 300


@pytest.fixture
def columns():
    random = np.random.default_rng(0)
    values = {"site": random.integers(45, size=ROWS), "age": random.integers(50, size=ROWS) * 1.0}
    return Columns({**values, "x": random.normal(size=ROWS)}, ROWS)


def terms_with_levels():
    levels = [(Factor(name, "is", value),) for value in range(40, 2, -1) for name in ("site", "age")]
    return [(), (Factor("x"),), *levels, (Factor("x", power=2),), (Factor("site", "is", 1), Factor("x"))]


def test_sparse_levels_give_the_products_of_the_dense_design(columns):
    random, terms = np.random.default_rng(1), terms_with_levels()
    design, whole = Design(columns, terms), columns.design(terms)
    block, centred = design.first, whole - design.offsets[:, None]
    matrix, weights, which = random.normal(size=(len(terms),) * 2), random.random(ROWS), np.arange(ROWS) % 7
    assert len(block.dense) == 4
    assert block.combined(matrix) == pytest.approx(matrix @ centred)
    assert block.gram(weights) == pytest.approx(centred * weights @ centred.T)
    assert block.paired(matrix, which) == pytest.approx((matrix[which] * centred.T).sum(1))
    assert block.quadratic(matrix) == pytest.approx((centred.T @ matrix @ centred).diagonal())
    assert design.where_not_zero(weights) == pytest.approx((whole != 0) @ weights)
    predictor = Predictor(tuple(columns.values), tuple(terms))
    assert predictor.at(matrix[0], columns.values) == pytest.approx(matrix[0] @ whole)
    found = predictor(torch.tensor(matrix[:, None]), *map(torch.tensor, columns.values.values()))
    assert found.numpy() == pytest.approx(matrix @ whole)


def test_a_fit_is_the_average_of_its_members(columns):
    terms = [(), *((Factor("x", power=power),) for power in (1, 2, 3)), (Factor("age"),)]
    members = [np.array(own) for own in ([0, 1, 2], [0, 4, 1], [0, 3, 1, 2], [0, 1])]
    response, whole = np.exp(columns.values["x"]), columns.design(terms)
    sample = Sample(columns, response, "identity", np.arange(ROWS), Units(np.ones(ROWS)))
    expected = np.zeros(len(terms))
    for own in members:
        expected[own] += np.linalg.lstsq(whole[own].T, response)[0] / len(members)
    assert Fit(sample, dict.fromkeys(terms, 1e6), members).coefficients == pytest.approx(expected)


def test_a_spread_recovers_from_a_start_that_makes_one_residual_enormous(columns):
    terms, response = [(), (Factor("x"),)], np.random.default_rng(2).chisquare(1, ROWS)
    sample = Sample(columns, response, "variance", np.arange(ROWS), Units(np.ones(ROWS)))
    near, far = (Fit(sample, dict.fromkeys(terms, 10.0), start=own) for own in (None, np.array([0, 5.0])))
    assert far.coefficients == pytest.approx(near.coefficients, abs=0.01)

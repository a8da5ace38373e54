import itertools
from fractions import Fraction

import numpy as np
import pytest

from causalzoo.inference.planning.processes import mdps, records
from causalzoo.inference.planning.processes.records import pack
from causalzoo.queries.processes import evaluate, markov_chain, mdp, solve
from causalzoo.scm.errors import ModelError, QueryError

METHODS = list(mdps.SWEEPS)


def every_policy(transitions, rewards):
    size, actions = rewards.shape
    policies = np.array(list(itertools.product(range(actions), repeat=size)))
    return policies, transitions[np.arange(size), policies], rewards[np.arange(size), policies]


def totals_by_doubling(chains, rewards):
    """The reward of 2**16 steps, or ±inf or NaN where rewards still come after that."""
    total, power = rewards[..., None], chains
    for _ in range(16):
        total, power = total + power @ total, power @ power
    late = sum(np.linalg.matrix_power(chains, k) for k in range(6)) @ power @ np.abs(rewards[..., None])
    endless = np.select([total > 200, total < -200], [np.inf, -np.inf], np.nan)
    return np.where(late > 1e-9, endless, total)[..., 0]


def knotty(seed):
    """Few successors and small whole rewards give many ties, loops and traps."""
    rng = np.random.default_rng(seed)
    transitions = np.eye(5)[rng.integers(5, size=(5, 2, 1 + seed % 2))].mean(axis=2)
    rewards = rng.choice(
        [[-1, 0, 0, 1], [-2, -1, 0, 0], [0, 0, 0, 1], [-3, -2, -1, 1]][seed // 2 % 4], (5, 2)
    )
    transitions[4], rewards[4] = np.eye(5)[4], 0
    return transitions, rewards.astype(float)


@pytest.mark.parametrize("method", METHODS)
def test_discounted_optimum_equals_exhaustive_search(method):
    rng = np.random.default_rng(0)
    for discount in [0, 0.5, 0.9, 0.999] * 5:
        transitions, rewards = rng.dirichlet(np.full(4, 0.3), (4, 3)), rng.normal(size=(4, 3, 4))
        _, chains, paid = every_policy(transitions, (transitions * rewards).sum(axis=2))
        best = np.linalg.solve(np.eye(4) - discount * chains, paid[..., None])[..., 0].max(axis=0)
        process = mdp(transitions, rewards, np.full(4, 0.25), discount)
        solution = solve(process, method=method)
        np.testing.assert_allclose(solution.values, best, rtol=1e-9)
        assert evaluate(process, solution.policy).value == pytest.approx(best.mean(), rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_undiscounted_optimum_equals_exhaustive_search(method):
    kinds = set()
    for seed in range(60 if method == "value_iteration" else 300):
        transitions, rewards = knotty(seed)
        totals = totals_by_doubling(*every_policy(transitions, rewards)[1:])
        best = np.fmax.reduce(totals)
        process = mdp(transitions, rewards, 4, 1)
        solution = solve(process, method=method)
        values = solution.values.to_numpy()
        sure = np.isfinite(values)
        np.testing.assert_allclose(values[sure], best[sure], atol=1e-9, err_msg=str(seed))
        np.testing.assert_allclose(evaluate(process, solution.policy).values[sure], best[sure], atol=1e-9)
        # Only a policy with no total at all excuses a difference.
        plain = ~np.isnan(totals).any(axis=0)
        np.testing.assert_allclose(values[plain], best[plain], atol=1e-9, err_msg=str(seed))
        kinds |= {str(value) for value in values[~sure]}
    assert kinds >= {"inf", "-inf"}


def test_undiscounted_evaluation_equals_a_long_sum():
    for seed in range(80):
        transitions, rewards = knotty(seed)
        policies, chains, paid = every_policy(transitions, rewards)
        expected = totals_by_doubling(chains, paid)[seed % 32]
        values = evaluate(mdp(transitions, rewards, 4, 1), policies[seed % 32]).values.to_numpy()
        known = ~np.isnan(values)
        np.testing.assert_allclose(values[known], expected[known], atol=1e-9)
        assert not np.isfinite(expected[~known]).any()


def test_finite_horizon_equals_exhaustive_search():
    rng = np.random.default_rng(1)
    transitions, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    _, chains, paid = every_policy(transitions, rewards)
    totals = [
        paid[i] + 0.9 * chains[i] @ (paid[j] + 0.9 * chains[j] @ paid[k]) for i, j, k in np.ndindex(8, 8, 8)
    ]
    process = mdp(transitions, rewards, 0, 0.9, horizon=3)
    solution = solve(process)
    np.testing.assert_allclose(solution.values, np.max(totals, axis=0))
    np.testing.assert_allclose(evaluate(process, solution.policy).values, solution.values)


@pytest.mark.parametrize("method", METHODS)
def test_a_tie_with_waiting_does_not_loop(method):
    process = mdp(np.eye(3)[[[1, 0], [0, 2], [2, 2]]], [[0, 0], [0, 1], [0, 0]], 0, 1)
    assert solve(process, method=method).policy.tolist()[:2] == [0, 1]


def test_waiting_for_ever_beats_a_costly_exit():
    assert solve(mdp(np.eye(2)[[[1, 0], [1, 1]]], [[-1, 0], [0, 0]], 0, 1)).value == 0


def test_rewards_that_cancel_round_a_loop():
    moves = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
    assert solve(mdp(moves, [[1, 5], [-1, 5], [0, 0]], 0, 1)).value == 6
    with pytest.raises(QueryError, match="gaining and losing"):
        solve(mdp(moves, [[1, -5], [-1, -5], [0, 0]], 0, 1))


def test_a_rare_exit_is_not_rounded_away():
    assert solve(mdp([[[1 - 1e-18, 1e-18]], [[0, 1]]], [[1], [0]], 0, 1)).value == pytest.approx(1e18)


def test_a_long_random_walk_has_its_closed_form():
    size = 400
    moves = (np.eye(size + 1, k=1) + np.eye(size + 1, k=-1)) / 2
    moves[[0, size]] = np.eye(size + 1)[[0, size]]
    place = np.arange(size + 1)
    values = solve(mdp(moves[:, None], -1.0 * (place % size > 0)[:, None], 1, 1)).values
    np.testing.assert_allclose(values, -place * (size - place), rtol=1e-9)


def test_packing_keeps_rows_that_barely_differ():
    array = np.array([[[1, 0], [1, 1e-30], [1, 0]], [[0, 1], [0, 1], [1, 0]]])
    assert np.array_equal(pack(array).dense(), array)


@pytest.mark.parametrize("fault", [[np.nan, 1], [-0.5, 1.5], [0.5, 0.4], [0, 0]])
def test_blocks_on_several_threads_keep_every_row_and_every_check(fault, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK", 200)
    monkeypatch.setattr(records.torch, "get_num_threads", lambda: 3)
    moves = np.eye(12)[np.random.default_rng(0).integers(12, size=(12, 3)).repeat(2, axis=1)]
    assert np.array_equal(mdp(moves, np.zeros((12, 6)), 0, 0.9).transitions, moves)
    moves[9, 3] = np.pad(fault, (0, 10))
    with pytest.raises(ModelError, match="state 9, action 3"):
        mdp(moves, np.zeros((12, 6)), 0, 0.9)


@pytest.mark.parametrize("discount", [0.95, 1])
def test_large_processes_equal_plain_value_iteration(discount):
    """Past 200 states the solver starts from rough evaluations, which must not close a loop of ties."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        targets = rng.integers(260, size=(260, 3, 1 + seed % 3))
        targets[250:] = np.arange(250, 260)[:, None, None]
        rewards = (
            (np.arange(260) < 250)[:, None]
            * rng.random(260)[targets].mean(axis=2)
            * (targets >= 250).all(axis=2)
        )
        rewards[:250, 2], targets[:250, 2] = rng.random(250), 259
        values = np.zeros(260)
        for _ in range(2000):
            values = (rewards + discount * values[targets].mean(axis=2)).max(axis=1)
        process = mdp(np.eye(260)[targets].mean(axis=2), rewards, 0, discount)
        solution = solve(process)
        np.testing.assert_allclose(solution.values, values, atol=1e-9)
        np.testing.assert_allclose(evaluate(process, solution.policy).values, values, atol=1e-9)


def rational_values(chain, rewards, discount):
    """A policy's values by Gauss-Jordan elimination in fractions."""
    chances = [[Fraction(one) / sum(map(Fraction, row)) for one in row] for row in chain]
    rows = [
        [*((state == to) - Fraction(discount) * one for to, one in enumerate(row)), Fraction(rewards[state])]
        for state, row in enumerate(chances)
    ]
    for state in range(len(rows)):
        pivot = [one / rows[state][state] for one in rows[state]]
        rows = [[one - row[state] * own for one, own in zip(row, pivot, strict=True)] for row in rows]
        rows[state] = pivot
    return [row[-1] for row in rows]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("discount", "offset", "penalty"),
    [(1 - 1e-12, 0, 0), (1 - 1e-6, 1e6, 0), (0.999, -1e9, 0), (0.99, 0, 1e15), (0.99, 0, 1e30)],
)
def test_a_shared_level_or_an_avoided_penalty_hides_no_gain(seed, discount, offset, penalty):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.full(4, 0.5), (4, 2)), rng.normal(size=(4, 2)) + offset
    if penalty:
        moves[..., 1], rewards[1] = 0, -penalty
        moves = 0.1 * moves / moves.sum(-1, keepdims=True) + 0.9 * np.eye(4)[[0, 0, 2, 3], None]
    policies, chains, paid = every_policy(moves, rewards)
    values = [rational_values(*pair, discount) for pair in zip(chains, paid, strict=True)]
    best = max(range(len(values)), key=lambda place: values[place][0])
    found = solve(mdp(moves, rewards, 0, discount))
    assert found.policy[[0, 2, 3]].tolist() == policies[best][[0, 2, 3]].tolist()
    assert found.values.tolist() == pytest.approx(list(map(float, values[best])), rel=1e-11)


def test_a_huge_penalty_stays_out_of_a_large_sparse_process():
    rng, size = np.random.default_rng(0), 300
    good, moves = np.flatnonzero(np.arange(size) % 3 != 1), np.zeros((size, 2, size))
    for state, action in np.ndindex(size, 2):
        moves[state, action, rng.choice(good, 2, replace=False)] = rng.dirichlet([1, 1])
    moves[good] = 0.1 * moves[good] + 0.9 * np.eye(size)[good, None]
    rewards, values = rng.normal(size=(size, 2)), np.zeros(size)
    rewards[1::3] = -1e30
    for _ in range(600):
        values = (rewards + 0.95 * moves @ values).max(1)
    assert solve(mdp(moves, rewards, 0, 0.95)).values.tolist() == pytest.approx(values, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("rare", [1e-9, 1e-15])
def test_a_cycle_that_is_rarely_left(rare):
    chain = np.array([[0.3, 0.7 - rare, rare, 0], [0.6, 0.4 - 3 * rare, 0, 3 * rare], *np.eye(4)[2:]])
    leaving = (0.6 + 0.7 * 3) * rare
    steps = solve(mdp(chain[:, None], [[1], [1], [0], [0]], 0, 1)).value
    assert steps == pytest.approx(1.3 / leaving, rel=1e-8)
    assert markov_chain(chain).stationary(start=0).tolist() == pytest.approx([0, 0, 2 / 9, 7 / 9], rel=1e-8)

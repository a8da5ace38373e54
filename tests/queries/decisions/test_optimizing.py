import math

import numpy as np
import pytest
import torch
from scipy.stats import norm
from torch.distributions import Gamma, Poisson, Uniform

import causalzoo as cz
from causalzoo.inference.planning.decisions import exhaustion, policy_search
from tests.decision_problems import WILDCAT, Puzzle, numbers, oil, random_puzzle
from tests.oracle import Toy, random_toy


def solved(puzzle, **options):
    return cz.optimize(cz.load(puzzle.toy), puzzle.payoffs, puzzle.decisions, given=puzzle.given, **options)


def test_oil_wildcatter():
    model = cz.load(oil)
    best = cz.optimize(model, "Profit", dict(reversed(WILDCAT.items())))
    assert (best.value, best.proof, best.method) == (pytest.approx(22.5), "backward induction", "exact")
    assert cz.intervene(model, "Profit", do=best.policy).mean == pytest.approx(22.5)
    table = best.policy.table("Drill")
    assert list(table.loc["Yes", "action"][:3]) == ["Yes", "Yes", "No"]
    assert table.loc[("Yes", "Closed"), "value(Yes)"] == pytest.approx(77.5)
    # The policy never skips the test, and still knows what to do then.
    assert table.loc[("No", "None"), ["action", "share"]].tolist() == ["Yes", 0]
    assert cz.optimize(model, "Profit", {"Drill": []}, do={"Test": "No"}).value == pytest.approx(20)
    assert cz.optimize(model, "Profit", WILDCAT, actions={"Test": ["No"]}).value == pytest.approx(20)
    assert cz.optimize(model, "Profit", WILDCAT, minimize=True).value == pytest.approx(-22.5)


@pytest.mark.parametrize("seed", range(50))
def test_equals_exhaustive_search(seed):
    puzzle = random_puzzle(seed)
    best = solved(puzzle)
    assert best.proven
    assert best.value == pytest.approx(puzzle.best(), abs=1e-10)
    assert puzzle.value_of(best.policy) == pytest.approx(best.value, abs=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_a_set_of_states_as_evidence_equals_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    toy = random_toy(random, variables=6)
    given = {name: random.permutation(toy.size(name))[:2].tolist() for name in "AB"}
    decisions = {"D": [str(random.choice(list("ABC")))], "E": [str(random.choice(list("ABCD")))]}
    puzzle = Puzzle(toy, {"F": dict(enumerate(random.normal(size=toy.size("F"))))}, decisions, given)
    best = solved(puzzle)
    assert best.proven and best.value == pytest.approx(puzzle.best(), abs=1e-10)


def test_a_range_as_evidence_leaves_its_variable_worth_reading():
    def venture():
        worth = cz.normal("Worth", 0, 1)
        cz.deterministic("Gain", cz.bernoulli("Buy", 0.5) * worth)

    best = cz.optimize(venture, "Gain", {"Buy": ["Worth"]}, given={"Worth": (-1, None)}, seed=0)
    assert best.value == pytest.approx(norm.pdf(0) / norm.sf(-1), abs=4 * best.stderr)


@pytest.mark.parametrize("threshold", [-3.6, 0.3, 2.7])
def test_a_threshold_is_found_inside_a_band_and_in_a_tail(threshold):
    def flood():
        level, coast = cz.normal("Level", 0, 1), cz.bernoulli("Coast", 0.5)
        stay = 1 - cz.bernoulli("Leave", 0.5)
        cz.deterministic("Loss", stay * (2.0 * coast * (level > threshold) - 1))

    rule = (
        cz.optimize(flood, "Loss", {"Leave": ["Level", "Coast"]}, minimize=True, seed=0).policy["Leave"].rule
    )
    near = 0.002 if abs(threshold) < 1 else 0.03
    assert [rule(threshold + step, coast) for coast in (0, 1) for step in (-near, near)] == [0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(8))
def test_a_rare_catastrophe_is_insured_against(seed):
    def house():
        damage = cz.bernoulli("Fire", 1e-6) * cz.normal("Damage", 1e7, 1e6)
        insured = cz.bernoulli("Insure", 0.5)
        cz.deterministic("Loss", 5.0 * insured + (1 - insured) * damage)

    assert cz.optimize(house, "Loss", {"Insure": []}, minimize=True, seed=seed).value == pytest.approx(5)


def team(seed):
    """Three who cannot see each other's moves, and are paid for how they combine."""
    random = np.random.default_rng(seed)
    parents = {"S": [], "X": ["S"], "Y": ["S"], "A": [], "B": [], "C": [], "W": ["S", "A", "B", "C"]}
    tables = {name: random.dirichlet([0.5, 0.5], [2] * len(own)) for name, own in parents.items()}
    toy = Toy(parents, tables, dict.fromkeys(parents, "categorical"))
    return Puzzle(toy, {"W": {0: 0, 1: 1}}, {"A": ["X"], "B": ["Y"], "C": [["A"], ["X", "B"]][seed % 2]}, {})


@pytest.mark.parametrize("seed", range(10))
def test_limited_memory(seed, monkeypatch):
    puzzle = team(seed)
    truth = puzzle.best()
    assert solved(puzzle).value == pytest.approx(truth)
    for limit, size in ((2**22, 16), (0, 256)):
        monkeypatch.setattr(exhaustion, "_MOST_BASIS", limit)
        monkeypatch.setattr(exhaustion, "_AT_ONCE", size)
        monkeypatch.setattr(policy_search, "improved", lambda *arguments: (-math.inf, None))
        alone = solved(puzzle)
        assert (alone.value, alone.proof) == (pytest.approx(truth), "exhaustive search")
        assert puzzle.value_of(alone.policy) == pytest.approx(truth)
    monkeypatch.undo()
    monkeypatch.setattr(policy_search, "_CHEAP", 0)
    monkeypatch.setattr(policy_search, "_AFFORDABLE", 0.5)
    local = solved(puzzle, starts=1)
    assert puzzle.value_of(local.policy) == pytest.approx(local.value)
    assert local.value <= truth + 1e-12
    assert local.bound is None or local.bound >= truth - 1e-12
    assert local.value == pytest.approx(truth) if local.proven else "not proven" in repr(local)


def test_a_message_passed_through_a_decision_meets_the_bound():
    def relay():
        secret = cz.categorical("Secret", [1 / 12] * 12)
        cz.categorical("Note", [1 / 12] * 12)
        cz.deterministic("Right", (cz.categorical("Guess", [1 / 12] * 12) == secret).double())

    best = cz.optimize(relay, "Right", {"Note": ["Secret"], "Guess": ["Note"]})
    assert (best.value, best.proof) == (pytest.approx(1), "upper bound")


MOVES = np.random.default_rng(0).dirichlet(np.ones(4), (4, 3))
REWARDS = np.random.default_rng(1).normal(size=(4, 3))


def chain(steps, running):
    chances, total, rewards = numbers([1, 0, 0, 0]), 0, []
    for t in range(steps):
        state, action = cz.categorical(f"S{t}", chances), cz.categorical(f"A{t}", [1 / 3] * 3)
        chances = numbers(MOVES)[state, action]
        rewards.append(cz.normal(f"R{t}", numbers(REWARDS)[state, action], 1.0) * 0.9**t)
        total = cz.deterministic(f"Sum{t}", total + rewards[-1]) if running else total
    cz.deterministic("Total", total if running else torch.stack(rewards).sum())


@pytest.mark.parametrize("running", [False, True])
def test_a_long_sum_with_perfect_recall_equals_dynamic_programming(running):
    values = np.zeros(4)
    for _ in range(40):
        values = (REWARDS + 0.9 * MOVES @ values).max(1)
    recall = {f"A{t}": [f"S{t}", *(f"{x}{s}" for s in range(t) for x in "SAR")] for t in range(40)}
    best = cz.optimize(cz.load(chain, steps=40, running=running), "Total", recall)
    assert (best.value, best.proof) == (pytest.approx(values[0]), "backward induction")
    assert best.policy["A39"].reads == ("S39",)


def test_reading_the_natural_value():
    def casino():
        drunk, blinking = cz.bernoulli("Drunk", 0.5), cz.bernoulli("Blinking", 0.5)
        machine = cz.deterministic("Machine", drunk ^ blinking, [0, 1])
        cz.bernoulli(
            "Win", numbers([[0.1, 0.5, 0.4, 0.2], [0.5, 0.1, 0.2, 0.4]])[machine, 2 * drunk + blinking]
        )

    assert cz.optimize(casino, "Win", {"Machine": []}).value == pytest.approx(0.3)
    best = cz.optimize(casino, "Win", {"Machine": ["Machine"]})
    assert best.value == pytest.approx(0.45) == cz.intervene(casino, "Win", do=best.policy).mean


def test_reading_a_number_with_few_values():
    def dice():
        first, second = cz.categorical("First", [1 / 6] * 6), cz.categorical("Second", [1 / 6] * 6)
        cz.deterministic("Sum", 0.1 * first + 0.1 * second)
        cz.deterministic("Gain", cz.bernoulli("Bet", 0.5) * (first - 3))

    truth = sum(max(0, sum(a - 3 for a in range(6) if 0 <= s - a < 6)) for s in range(11)) / 36
    best = cz.optimize(dice, "Gain", {"Bet": ["Sum"]})
    assert (
        best.proven and best.value == pytest.approx(truth) == cz.intervene(dice, "Gain", do=best.policy).mean
    )
    assert cz.optimize(dice, {"Sum": {0.3: 36}}, {"Bet": []}).value == pytest.approx(4)


def test_much_evidence_and_a_huge_penalty_lose_no_digits():
    def watched():
        for n in range(400):
            cz.bernoulli(f"E{n}", 0.1)
        cz.categorical("D", [1 / 3] * 3)

    given, utility = {f"E{n}": 1 for n in range(400)}, {"D": {0: -1e18, 1: 1, 2: 1.001}}
    assert cz.optimize(watched, utility, {"D": []}, given=given).value == pytest.approx(1.001, abs=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_huge_penalties_hide_no_gain_from_other_decisions(seed):
    puzzle, random = random_puzzle(seed), np.random.default_rng(seed)
    for name in puzzle.decisions:
        worth = puzzle.payoffs.setdefault(name, dict.fromkeys(range(puzzle.toy.size(name)), 0.0))
        worth[int(random.integers(len(worth)))] = -(10.0 ** random.choice([9, 15, 30, 200]))
    best = solved(puzzle)
    assert best.proven and best.value == pytest.approx(puzzle.best(), abs=1e-9)
    assert puzzle.value_of(best.policy) == pytest.approx(best.value, abs=1e-9)


def test_a_sampled_search_sees_past_another_decisions_penalty():
    def pair():
        cz.bernoulli("A", 0.5)
        cz.normal("Gain", 0.05 * cz.bernoulli("B", 0.5), 1)

    best = cz.optimize(pair, {"A": {1: -1e30}, "Gain": 1}, {"A": [], "B": []}, method="sample", seed=0)
    assert [best.policy[name].rule() for name in "AB"] == [0, 1]


def test_a_rare_catastrophe_keeps_its_whole_weight_beside_a_penalty():
    def plant():
        cz.categorical("Route", [0.5, 0.5])
        cheap = cz.bernoulli("Cheap", 0.5)
        cz.categorical("Blast", numbers([[1 - 1e-9, 1e-9], [1 - 4e-9, 4e-9]])[cheap])

    utility = {"Route": {1: -1e30}, "Cheap": {1: 2}, "Blast": {1: -1e9}}
    assert cz.optimize(plant, utility, {"Route": [], "Cheap": []}).value == pytest.approx(-1)


@pytest.mark.parametrize("actions", [["a", "b"], ["b"]])
def test_an_infinite_utility_goes_with_its_action(actions):
    def choice():
        taken = cz.categorical("D", [0.3, 0.3, 0.4], ["a", "b", "forbidden"])
        cz.deterministic("U", numbers([1, 2, -math.inf])[taken])

    assert cz.optimize(choice, "U", {"D": []}, actions={"D": actions}).value == 2


def firm():
    gain = numbers([0.5, 1.2, 3.0])[cz.categorical("Market", [0.2, 0.5, 0.3])]
    spent = cz.continuous("Spent", Uniform(0.0, 1.0))
    cz.deterministic("Profit", cz.normal("Payout", gain * spent.sqrt(), 0.1) - spent)


def test_a_range_has_a_best_number_for_each_row():
    best = cz.optimize(firm, "Profit", {"Spent": ["Market"]}, ranges={"Spent": (0, 1)})
    assert list(best.policy.table()["action"]) == pytest.approx([0.0625, 0.36, 1], abs=1e-10)
    assert best.value == pytest.approx(0.2 * 0.0625 + 0.5 * 0.36 + 0.3 * 2, abs=1e-12)
    assert best.method == "exact" and not best.proven
    sampled = cz.optimize(
        firm, "Profit", {"Spent": ["Market"]}, ranges={"Spent": (0, 1)}, method="sample", samples=2000, seed=0
    )
    assert list(sampled.policy.table()["action"]) == pytest.approx([0.0625, 0.36, 1], abs=1e-3)
    listed = cz.optimize(firm, "Profit", {"Spent": []}, actions={"Spent": [0, 0.25, 1]})
    assert listed.proven and listed.value == pytest.approx(1.6 - 1)


def test_two_ranges_along_a_ridge_and_a_mean_that_is_not_normal():
    def ridge():
        x, y = cz.normal("X", 0.0, 1.0), cz.normal("Y", 0.0, 1.0)
        cz.continuous("Loss", Gamma(1 + 20 * (x - y) ** 2 + (x + y - 0.77) ** 2, 2.0))

    ranges = dict.fromkeys("XY", (-3, 3))
    best = cz.optimize(ridge, "Loss", {"X": [], "Y": ["X"]}, ranges=ranges, minimize=True)
    assert best.method == "exact" and best.value == pytest.approx(0.5, abs=1e-10)
    assert best.policy["X"].rule() == pytest.approx(0.385, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "ends", "top"),
    [
        (lambda x: x.log() - 2 * x, (0, 1), 0.5),
        (lambda x: 1.6 * x.sqrt() - x, (0, 1e6), 0.64),
        (lambda x: 5 - (x - 1) ** 2, (0, 1), 1),
        (lambda x: -(x - 0.3).abs(), (-1, 1), 0.3),
        (lambda x: x * (x < 0.7), (0, 1), 0.7),
        (lambda x: x / 10 + (20 * x).cos(), (-1, 1), (6 * math.pi + math.asin(1 / 200)) / 20),
    ],
)
def test_awkward_tops(formula, ends, top):
    def curve():
        cz.deterministic("Y", formula(cz.continuous("X", Uniform(0.1, 1.0))))

    assert cz.optimize(curve, "Y", {"X": []}, ranges={"X": ends}).policy["X"].rule() == pytest.approx(
        top, abs=1e-7
    )


def test_a_longer_stay_does_not_trap_the_local_search():
    # Waiting, and then treating as in a short stay, is one of the policies searched.
    short, long = (cz.optimize(cz.load("sepsis", slices=slices)) for slices in (25, 70))
    assert long.value == pytest.approx(short.value, abs=1e-3) and short.value <= short.bound


def test_a_count_takes_whole_numbers():
    def stock():
        cz.deterministic("Loss", (cz.continuous("Order", Poisson(3.0)) - 4.3) ** 2)

    best = cz.optimize(stock, "Loss", {"Order": []}, ranges={"Order": (0.5, 10)}, minimize=True)
    assert best.proven and best.policy["Order"].rule() == 4


def gamble():
    worth = cz.normal("Worth", 0.0, 1.0)
    cz.normal("Signal", worth, 1.0)
    cz.deterministic("Gain", cz.bernoulli("Buy", 0.5) * (worth - 0.3))


def test_a_continuous_read_gets_a_threshold():
    spread = math.sqrt(0.5)
    truth = spread * norm.pdf(0.3 / spread) - 0.3 * norm.sf(0.3 / spread)
    best = cz.optimize(gamble, "Gain", {"Buy": ["Signal"]}, seed=1)
    assert best.method == "sample" and not best.proven and abs(best.value - truth) < 3 * best.stderr < 0.01
    assert [best.policy["Buy"].rule(signal) for signal in (0.4, 0.8)] == [0, 1]
    assert cz.optimize(gamble, "Gain", {"Buy": ["Signal"]}, seed=1).value == best.value
    cut = cz.optimize(gamble, "Gain", {"Buy": ["Signal"]}, cuts={"Signal": [0.6, -1]}, seed=1, samples=5000)
    assert list(cut.policy.table().index) == ["(-inf, 0.6]", "(0.6, inf]"]
    with pytest.raises(cz.NotExactError, match="continuous"):
        cz.optimize(gamble, "Gain", {"Buy": ["Signal"]}, method="exact")


def test_evidence_tells_of_the_noise_in_the_utility():
    best = cz.optimize(
        gamble, {"Gain": 1, "Worth": 1}, {"Buy": []}, given={"Signal": 2.0}, seed=0, samples=20_000
    )
    assert best.value == pytest.approx(1.7) and "The value is exact." in str(best)


def test_a_weight_too_large_to_scale_is_refused():
    with pytest.raises(cz.ModelError, match="infinite"):
        cz.optimize(oil, {"Profit": 1e290}, WILDCAT)
    assert cz.optimize(oil, {"Profit": 1e280}, WILDCAT).value == pytest.approx(22.5e280)


def test_a_weighted_utility_of_normals_has_an_exact_mean():
    found = cz.decide(gamble, "Buy", {"Gain": 2, "Worth": -0.5}, given={"Signal": 2.0})
    assert found.method == "exact" and found.means == pytest.approx([-0.5, 0.9])


def test_sampling_finds_the_wildcatters_policy():
    best = cz.optimize(oil, "Profit", WILDCAT, method="sample", seed=0)
    assert abs(best.value - 22.5) < 3 * best.stderr
    assert cz.intervene(oil, "Profit", do=best.policy).mean == pytest.approx(22.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decisions": {"Test": ["Result"]}}, "Test reads Result, which is one of its own effects"),
        ({"decisions": {"Test": ["Drill"], "Drill": ["Test"]}}, "own effects"),
        ({"decisions": {"Drill": ["Results"]}}, "Did you mean 'Result'"),
        ({"decisions": ["Drill"]}, "must map each decision"),
        ({"decisions": {"Profit": []}}, "say what it may be"),
        ({"decisions": {"Profit": []}, "ranges": {"Profit": (1, 0)}}, r"must be \(low, high\)"),
        ({"decisions": {"Profit": []}, "ranges": {"Profit": (0, math.inf)}}, "finite"),
        ({"ranges": {"Drill": (0, 1)}}, "takes no range"),
        ({"actions": {"Oil": ["Dry"]}}, "no decision"),
        ({"utility": "Oil"}, "Say what each is worth"),
        ({"utility": None}, "no default utility"),
        ({"utility": {"Oil": {"Damp": 1}}}, "no state 'Damp'"),
        ({"utility": {"Oil": {"Dry": math.nan}}}, "finite number"),
        ({"do": {"Test": "No"}}, "both a decision and set"),
        ({"given": {"Result": "Open"}}, "depends on the decision Test"),
        ({"decisions": {"Drill": []}, "given": {"Test": "No", "Result": "Open"}}, "impossible"),
        ({"starts": 0}, "starts must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(cz.CausalZooError, match=message):
        cz.optimize(oil, **{"utility": "Profit", "decisions": WILDCAT, **changes})


def test_a_rule_too_large_is_refused_at_once():
    def wide():
        cause = cz.bernoulli("Cause", 0.5)
        for n in range(40):
            cz.bernoulli(f"Sign{n}", 0.3 + 0.4 * cause)
        cz.deterministic("Right", (cz.bernoulli("Guess", 0.5) == cause).double())

    with pytest.raises(cz.TooLargeError, match="depends on 40 variables"):
        cz.optimize(wide, "Right", {"Guess": [f"Sign{n}" for n in range(40)]})


def test_reads_that_never_vary_are_answered_or_refused_by_name():
    def guess(constants, **options):
        def model():
            cause = cz.bernoulli("Cause", 0.3)
            for n in range(constants):
                cz.deterministic(f"Flag{n}", (cause > 5).double())
            cz.bernoulli("Sign", 0.1 + 0.8 * cause)
            cz.deterministic("Right", (cz.bernoulli("Guess", 0.5) == cause).double())

        reads = ["Sign", *(f"Flag{n}" for n in range(constants))]
        return cz.optimize(model, "Right", {"Guess": reads}, seed=0, **options)

    assert guess(40, method="exact").value == pytest.approx(0.9)
    assert guess(61).value == pytest.approx(0.9, abs=0.01)
    with pytest.raises(cz.TooLargeError, match="never vary"):
        guess(53, method="exact")
    with pytest.raises(cz.TooLargeError, match="depends on 71 variables, and the limit is 62"):
        guess(70)


def test_an_agent_that_would_respond_is_not_held_fixed():
    with pytest.raises(cz.QueryError, match="would respond"):
        cz.optimize(cz.load("investment"), "Investment", {"Payout": []}, ranges={"Payout": (0, 1)})


def test_a_bounded_decision_needs_no_range():
    def firm(law):
        cz.normal("Payout", 1.2 * cz.continuous("Investment", law).sqrt(), 0.1)

    profit, decisions = {"Payout": 1, "Investment": -1}, {"Investment": []}
    for model, value in (
        (cz.load(firm, law=Uniform(0.0, 0.25)), 0.35),
        (cz.load(firm, law=torch.distributions.Beta(2.0, 2.0)), 0.36),
        (cz.load("investment"), 0.36),
    ):
        assert cz.optimize(model, profit, decisions).value == pytest.approx(value)
    with pytest.raises(cz.QueryError, match="say what it may be"):
        cz.optimize(cz.load(firm, law=Gamma(2.0, 2.0)), profit, decisions)


def test_a_read_matters_through_the_noise_that_it_shares_with_another_world():
    def guess():
        lever = cz.bernoulli("Lever", 0.5)
        hint = cz.bernoulli("Hint", 0.5 + 0.1 * lever)
        truth = cz.deterministic("Truth", hint, [0, 1])
        cz.deterministic("Hit", (cz.bernoulli("Guess", 0.5) == truth).double())

    # The truth is the hint as it would be with the lever pulled, which differs in a tenth of the cases.
    do = {"Lever": 0, "Truth": cz.under({"Lever": 1})}
    best = cz.optimize(guess, "Hit", {"Guess": ["Hint"]}, do=do)
    assert best.value == pytest.approx(0.9) and best.proven


def test_a_read_that_is_only_noise_gets_no_threshold():
    def gamble():
        scale, luck, tilt = (cz.normal(name, 0, 1) for name in ("Scale", "Luck", "Tilt"))
        cz.deterministic("Gain", cz.bernoulli("Play", 0.5) * (0.02 + tilt + scale * luck))

    best = cz.optimize(gamble, "Gain", {"Play": ["Scale"]}, seed=0)
    assert best.policy.table()["action"].tolist() == [1]


@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_that_a_rare_loss_happens_to_miss_is_not_taken_for_safe(seed):
    def loan():
        default = cz.bernoulli("Default", torch.sigmoid(2 * cz.normal("Risk", 0, 1) - 11))
        cz.deterministic("Gain", cz.bernoulli("Lend", 0.5) * (1 - 1e4 * default))

    rule = cz.optimize(loan, "Gain", {"Lend": ["Risk"]}, seed=seed).policy["Lend"].rule
    risk = np.linspace(-6, 6, 1201)
    gains = 0.01 * norm.pdf(risk) * (1 - 1e4 / (1 + np.exp(11 - 2 * risk)))
    # A band meets about six defaults, so those next to the threshold can err.
    assert gains @ [rule(one) for one in risk] > 0.95 * gains.clip(0).sum()


def test_a_range_that_is_far_too_wide_still_gives_the_optimum():
    def newsvendor():
        demand = cz.continuous("Demand", torch.distributions.LogNormal(3.0, 0.5))
        order = cz.continuous("Order", Uniform(0.0, 1.0))
        cz.deterministic("Profit", 5 * demand.minimum(order) - 2 * order)
        cz.deterministic("Fit", -((order - 3.3) ** 2))

    def order(utility, most):
        best = cz.optimize(newsvendor, utility, {"Order": []}, ranges={"Order": (0, most)}, seed=0)
        return best.policy["Order"].rule()

    assert order("Profit", 1e7) == pytest.approx(math.exp(3 + 0.5 * norm.ppf(0.6)), abs=0.1)
    assert order("Fit", 1e12) == pytest.approx(3.3)


def test_a_sampled_search_with_limited_memory_leaves_a_poor_convention():
    def hunt():
        first, second = cz.bernoulli("First", 0.5), cz.bernoulli("Second", 0.5)
        cz.deterministic(
            "Catch", torch.tensor([[1, -10], [-20, 5]])[first, second] * cz.normal("Wind", 0, 1) ** 2
        )

    best = cz.optimize(hunt, "Catch", {"First": [], "Second": []}, samples=4000, seed=0)
    assert best.value == pytest.approx(5, abs=0.2)

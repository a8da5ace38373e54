import pandas as pd
import pytest
import torch
from scipy.stats import beta
from torch.distributions import Beta

import causalzoo as cz
from tests.decision_problems import WILDCAT, numbers, oil

BETS = {name: {"Stake": stake} for stake, name in enumerate(["none", "half", "all"])}


def wager(chance=0.5):
    won = cz.bernoulli("Won", cz.parameter("chance", chance, Beta(1.0, 1.0)))
    cz.deterministic("Gain", cz.categorical("Stake", [1 / 3] * 3) * (20 * won - 10) / 2)


def test_the_three_criteria_can_all_disagree():
    rivals = {"bad": cz.load(wager, chance=0.1), "good": cz.load(wager, chance=0.9)}
    for choice in (
        cz.robust_choice(wager, "Gain", BETS, over={"chance": [0.1, 0.9]}, weights=[1, 3]),
        cz.robust_choice(rivals, "Gain", BETS, weights={"good": 0.75, "bad": 0.25}),
    ):
        assert choice.values.to_numpy().ravel() == pytest.approx([0, -4, -8, 0, 4, 8])
        assert choice.table.loc["half"].tolist() == pytest.approx([2, -4, 4, 4, 0])
        assert choice.table["chance best"].tolist() == [0.25, 0, 0.75]
        assert (choice.best, choice.minimax, choice.minimax_regret) == ("all", "none", "half")
    assert [label.get_text() for label in choice.plot().get_yticklabels()][2] == "all\nbest in 75%"


def test_ties_share_the_chance_and_a_scenario_of_no_weight_is_ignored():
    choice = cz.robust_choice(wager, "Gain", BETS, over=[{}, {"Won": 0}], weights=[1, 0])
    assert choice.table["chance best"].tolist() == pytest.approx([1 / 3] * 3)
    assert choice.table["worst case"].tolist() == pytest.approx([0] * 3)


def test_posterior_draws_give_the_beta_tail():
    fitted = cz.fit(cz.load(wager), pd.DataFrame({"Won": [1] * 12 + [0] * 8}), seed=0)
    table = cz.robust_choice(fitted, "Gain", BETS).table
    assert table.loc["all", "chance best"] == pytest.approx(beta(13, 9).sf(0.5), abs=0.04)
    assert table.loc["all", "expected"] == pytest.approx(20 * 13 / 22 - 10, abs=0.25)


def test_a_sampled_choice_reports_its_error():
    def curved():
        x = cz.normal("X", cz.parameter("centre", 0.0, torch.distributions.Normal(0.0, 1.0)), 1.0)
        cz.deterministic("Loss", (x - cz.normal("Guess", 0.0, 1.0)) ** 2)

    choice = cz.robust_choice(
        curved,
        "Loss",
        [{"Guess": 0}, {"Guess": 1}],
        over={"centre": [0, 2]},
        minimize=True,
        seed=0,
        method="sample",
    )
    assert choice.method == "sample" and choice.minimax == 1
    assert choice.means.ravel() == pytest.approx([1, 2, 5, 2], abs=4 * choice.stderr)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"over": None}, "Say what is in doubt"),
        ({"over": {"chances": [0.1]}}, "Did you mean 'chance'"),
        ({"over": {"chance": []}}, "one or more"),
        ({"over": {"chance": ["high"]}}, "chance"),
        ({"over": {"chance": [1.5]}}, "between 0 and 1"),
        ({"over": {"Stake": [0]}}, "set both"),
        ({"over": {"chance": range(1000), "Won": range(1000)}}, "limit"),
        ({"weights": [1, -1]}, "none negative"),
        ({"policies": None}, "must name the policies"),
        ({"policies": ["bold"]}, "no named policy"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(cz.CausalZooError, match=message):
        cz.robust_choice(wager, "Gain", **{"policies": BETS, "over": {"chance": [0.1, 0.9]}, **changes})


def test_transport():
    def dry_land():
        cz.categorical("Oil", numbers([0.1, 0.1, 0.8]), ["Soaking", "Wet", "Dry"])

    best = cz.optimize(oil, "Profit", WILDCAT)
    there = -10 - 0.8 * 0.4 * 70 + 0.1 * 0.7 * 50 + 0.1 * 0.9 * 200
    for source in ({"Dry": 0.8, "Wet": 0.1, "Soaking": 0.1}, cz.load(dry_land)):
        moved = cz.transport(oil, "Profit", best.policy, {"Oil": source}, decisions=WILDCAT)
        assert (moved.before, moved.value, moved.best.value, moved.regret) == pytest.approx(
            (22.5, there, 0, -there)
        )
    for site in ({"chance": 0.2}, cz.load(wager, chance=0.2)):
        assert cz.transport(wager, "Gain", BETS["all"], site).change == pytest.approx(-6)
    with pytest.raises(cz.QueryError, match="set both"):
        cz.transport(oil, "Profit", best, {"Test": "No"})

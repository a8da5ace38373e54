import pytest
from pytest import approx

# At a cost of 0.05, open surgery pays for small stones (0.06 better) and not for large ones (0.04).
UTILITY = "Cured Treatment=Open:-0.05"
INFORMED, BLIND = 0.51 * 0.88 + 0.49 * 0.69, 0.51 * 0.88 + 0.49 * 0.68


@pytest.mark.parametrize("file", ["policy.json", "policy.csv"])
def test_the_best_policy_is_saved_and_read_back(cli, file):
    best = cli.json(f"optimize m.py:kidney {UTILITY} --decision Treatment=Size -o {file}")
    assert (best["value"], best["proven"]) == (approx(INFORMED), True)
    rows = [(row["if"], row["action"]) for row in best["policy"]]
    assert rows == [({"Size": "Small"}, "Open"), ({"Size": "Large"}, "Needle")]
    assert cli.json(f"intervene m.py:kidney Cured --policy {file}")["mean"] == approx(
        0.51 * 0.93 + 0.49 * 0.69
    )


@pytest.mark.parametrize(
    ("flags", "value"),
    [
        (f"{UTILITY} --decision Treatment", BLIND),
        (f"{UTILITY} --decision Treatment --given Size=Large", 0.69),
        ("Cured=0:100 --decision Treatment --minimize", 51 * 0.07 + 49 * 0.27),
        ("Cured:2 --decision Treatment=Size --actions Treatment=Needle", 2 * (0.51 * 0.87 + 0.49 * 0.69)),
    ],
)
def test_the_problem_as_flags(cli, flags, value):
    assert cli.json(f"optimize m.py:kidney {flags}")["value"] == approx(value)
    assert f"{value:.4g}" in cli.text(f"optimize m.py:kidney {flags}")


def test_the_value_of_information(cli):
    problem = f"m.py:kidney {UTILITY} --decision Treatment --reveal Treatment=Size"
    worth = cli.json(f"value-of-information {problem} --cost 0.001")
    assert (worth["value"], worth["net"]) == approx((INFORMED - BLIND, INFORMED - BLIND - 0.001))
    assert worth["changes"] == {"Treatment": approx(0.49)}
    # A reading of "Large" is then right for 0.9 of large stones and wrong for 0.1 of small ones.
    noisy = 0.01 * (0.49 * 0.9 - 0.51 * 0.1)
    assert f"{noisy:.4g}" in cli.text(f"value_of_information {problem} --noise Size=0.9")


def test_a_range(cli):
    line = "optimize investment Payout Investment:-1 --decision Investment --range Investment=0..1"
    assert cli.json(f"{line} --option agent=false")["policy"][0]["action"] == approx(0.36)


def test_reads_follow_the_decisions_slice(cli):
    line = "optimize sepsis Mortality_28d=Alive --option slices=2 --decision"
    spelt = "PressorGiven_0=Hemodynamics_0 --decision PressorGiven_1=Hemodynamics_1,Severity_0"
    by_slice = cli.json(f"{line} PressorGiven_{{t}}=Hemodynamics_{{t}},Severity_{{t-1}}")
    assert by_slice == cli.json(f"{line} {spelt}")
    informed = cli.json(f"{line} PressorGiven_{{t}}=Hemodynamics_{{t}},Severity_{{t}}")
    assert informed["value"] > cli.json(f"{line} PressorGiven_{{t}}")["value"] + 1e-4


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("Cured", "--decision"),
        ("Size --decision Treatment", "Size=Small"),
        ("Cured:x --decision Treatment", "'x'"),
        ("Cured Cured=1 --decision Treatment", "either a weight"),
        ("Cured --decision Treatment=Sise", "Did you mean 'Size'"),
        ("Cured --decision Treatment=Cured", "Cured"),
        ("Cured --decision Treatment -o nowhere/p.json", "no folder"),
    ],
)
def test_refusals(cli, flags, words):
    assert words in cli.refusal(f"optimize m.py:kidney {flags}")

import errno
import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from causalzoo.cli import cohorts
from causalzoo.formats import writers

WARD = "id,size,Treatment,Cured,note\n007,Small,Needle,0,None\n008,,Open,1,1.50\n009,Large,Needle,0,\n"
AUDIT = "counterfactual m.py:kidney Cured --do Treatment=Open --cohort ward.csv"


@pytest.fixture(autouse=True)
def ward(cli, monkeypatch):
    Path("ward.csv").write_text(WARD)
    monkeypatch.setattr(cohorts, "_ROWS", 2)
    monkeypatch.setattr(cohorts, "_ROWS_IF_SAMPLED", 2)


def test_the_input_is_kept_and_each_row_answered(cli):
    summary = cli.json(f"{AUDIT} -o out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rsplit(",", 3)[0] for line in lines] == WARD.splitlines()
    assert lines[0].endswith(",P(Cured=0),P(Cured=1),answer_status")
    chances = [0.06 / 0.13, 1, 0.04 / 0.31]
    assert pd.read_csv("out.csv")["P(Cured=1)"].tolist() == approx(chances)
    assert (summary["rows"], summary["impossible"], summary["ignored"]) == (3, 0, ["id", "note"])
    assert summary["averages"]["P(Cured=1)"] == approx(sum(chances) / 3)


def test_impossible_rows_are_kept_marked_and_counted(cli):
    Path("rows.csv").write_text("Y,Copy\n1,1\n1,0\n0,1\n")
    assert "3 rows, of which 2 impossible" in cli.text(
        "observe m.py:chain X --cohort rows.csv -o out.parquet"
    )
    out = pd.read_parquet("out.parquet")
    assert out["answer_status"].tolist() == ["ok", "impossible", "impossible"]
    assert out["P(X=1)"].tolist() == approx([0.58 / 0.76, float("nan"), float("nan")], nan_ok=True)


def test_earlier_answers_are_not_overwritten(cli):
    cli.text(f"{AUDIT} -o first.csv")
    cli.text("counterfactual m.py:kidney Cured --do Treatment=Needle --cohort first.csv -o second.csv")
    first, second = pd.read_csv("first.csv"), pd.read_csv("second.csv")
    assert second[first.columns].equals(first)
    assert second["P(Cured=1) (2)"][[0, 2]].tolist() == [0, 0]


def test_the_targets_own_column_is_pointed_out_and_can_be_ignored(cli):
    line = "observe m.py:kidney Cured --cohort ward.csv -o out.csv"
    assert "--ignore Cured" in " ".join(cli.json(line)["notes"])
    assert pd.read_csv("out.csv")["P(Cured=1)"].tolist() == [0, 1, 0]
    cli.text(f"{line} --ignore Cured --ignore Treatment --given Treatment=Open")
    assert pd.read_csv("out.csv")["P(Cured=1)"][[0, 2]].tolist() == approx([0.93, 0.73])


def test_an_empty_cohort_gives_the_header(cli):
    Path("ward.csv").write_text("id,Size\n")
    assert cli.json(f"{AUDIT} -o out.csv")["rows"] == 0
    assert Path("out.csv").read_text() == "id,Size,P(Cured=0),P(Cured=1),answer_status\n"


def test_numbers_get_a_mean_and_its_error(cli):
    Path("rows.csv").write_text("X;H;Y\n0,5;1;1,5\n0,5;1;1,5\n;1;\n")
    line = "counterfactual m.py:primer Y --do H=2 --cohort rows.csv -o out.csv --seed 1"
    assert cli.json(line)["method"] == "exact"
    assert cli.json(f"{line} --method sample")["method"] == "sample"
    out = pd.read_csv("out.csv")
    assert out["mean(Y)"].tolist() == approx([1.9, 1.9, 0.7 * 0.4 + 0.8], abs=4 * out["stderr"][2])
    assert out["stderr"][0] == 0 < out["stderr"][2] < 0.05


def test_the_number_of_threads_changes_no_seeded_answer(cli, monkeypatch):
    Path("rows.csv").write_text("H,Y\n" + "".join(f"{n},\n" for n in range(9)))
    written = []
    for threads in (1, 3):
        monkeypatch.setattr(cohorts, "_THREADS", threads)
        cli.text("observe m.py:primer X --cohort rows.csv -o out.csv --seed 1 --method sample --samples 4096")
        written.append(pd.read_csv("out.csv"))
    assert written[0].equals(written[1])
    assert written[0]["mean(X)"][:4].tolist() == approx([0, 0.4, 0.8, 1.2], abs=0.1)


def test_compare_keeps_what_followed_the_treatment_from_the_lower_rungs(cli):
    cli.text("compare m.py:kidney Cured --do Treatment=Open --cohort ward.csv -o out.csv")
    out = pd.read_csv("out.csv")
    first = [out[f"P(Cured=1) {rung}"][0] for rung in ("seeing", "doing", "imagining")]
    assert first == approx([0.93, 0.93, 0.06 / 0.13])
    assert out["P(Cured=1) doing"][1] == approx(0.51 * 0.93 + 0.49 * 0.73)


def test_joint_targets_and_effects_name_their_columns(cli):
    Path("rows.csv").write_text("Size\nSmall\n")
    joint = cli.json("observe m.py:kidney Treatment Cured --cohort rows.csv -o out.csv")
    assert joint["averages"]["P(Treatment=Needle, Cured=0)"] == approx(0.76 * 0.13)
    effect = cli.json(
        "average_effect m.py:kidney Treatment Cured --treated Open --cohort rows.csv -o out.csv"
    )
    assert effect["averages"] == {"average_effect": approx(0.06)}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "needs -o"),
        ("-o ./ward.csv", "would replace the input"),
        ("-o out.docx", "must end in"),
        ("-o out.csv --ignore Cure", "Did you mean 'Cured'"),
        ("-o out.csv --given Size=Small", "also a column"),
        ("-o out.csv --cohort absent.csv", "no file"),
    ],
)
def test_refusals(cli, flags, words):
    assert words in cli.refusal(f"{AUDIT} {flags}")
    assert Path("ward.csv").read_text() == WARD
    assert sorted(os.listdir()) == ["m.py", "ward.csv"]


def _full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (_full_disk, 2),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
        (lambda: signal.default_int_handler(signal.SIGINT, None), 130),
    ],
)
def test_a_run_that_stops_midway_harms_no_file(cli, monkeypatch, mishap, status):
    write = writers.TableWriter.write
    monkeypatch.setattr(writers.TableWriter, "write", lambda *parts: (write(*parts), mishap()))
    Path("out.csv").write_text("earlier")
    assert cli.run(f"{AUDIT} -o out.csv")[:2] == (status, "")
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["m.py", "out.csv", "ward.csv"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_bad_cell_in_a_later_chunk_is_located(cli):
    Path("ward.csv").write_text(WARD + "010,Huge,Open,1,\n")
    assert "Line 5, column 'size': 'Huge'" in cli.refusal(f"{AUDIT} -o out.csv")
    assert not Path("out.csv").exists()

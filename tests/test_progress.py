"""The line on standard error, with the wait before it shortened."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import causalzoo as cz
from causalzoo import progress
from causalzoo.inference.batches import each
from causalzoo.progress import progress_bar, watched


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    monkeypatch.setattr(progress, "_TICK", 0.01)


def until_drawn(capsys, text):
    seen, deadline = "", time.monotonic() + 20
    while text not in seen and time.monotonic() < deadline:
        time.sleep(0.01)
        seen += capsys.readouterr().err
    return seen


@watched
def long_call(work, progress=True):
    return work()


def test_one_long_step_shows_a_clock(capsys):
    assert "long_call: 00:0" in long_call(lambda: until_drawn(capsys, "long_call"))


def test_nested_work_makes_one_line_with_the_outermost_count(capsys):
    def work():
        with progress_bar(4, "folds") as advance, progress_bar(9, "steps"):
            advance(1)
            return until_drawn(capsys, "1/4")

    seen = long_call(work)
    assert "long_call:  25%" in seen and "steps" not in seen and "\n" not in seen


def test_nothing_is_shown_under_quiet_work_or_on_an_executor(capsys):
    def work():
        with progress_bar(4, "folds"):
            time.sleep(0.3)

    long_call(work, progress=False)
    with ThreadPoolExecutor(1) as executor:
        list(each(long_call, [(work,)], executor))
    assert capsys.readouterr().err == ""


def test_short_work_shows_nothing_and_leaves_no_thread(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 60)
    monkeypatch.setattr(progress, "_LINGER", 0)
    with pytest.raises(ZeroDivisionError):
        long_call(lambda: 1 / 0)
    for thread in threading.enumerate():
        if thread.name == "causalzoo progress":
            thread.join(20)
            assert not thread.is_alive()
    assert capsys.readouterr().err == ""


def test_a_public_call_and_its_printing_show_progress_unless_asked_not_to(capsys, monkeypatch):
    seen = []

    def slow():
        seen.append(seen[0] if seen else until_drawn(capsys, "load"))
        cz.bernoulli("A", 0.5)

    model = cz.load(slow)
    assert "load: 00:" in seen[0]
    loud, quiet = (cz.observe(model, "A", progress=shown) for shown in (True, False))
    monkeypatch.setattr(cz.Answer, "page", lambda self: (until_drawn(capsys, "printing"), [], []))
    assert "printing: 00:" in str(loud)
    capsys.readouterr()
    monkeypatch.setattr(cz.Answer, "page", lambda self: time.sleep(0.3) or ("", [], []))
    assert str(quiet) == capsys.readouterr().err == ""

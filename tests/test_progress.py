"""The line on standard error, with the wait before it shortened."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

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
    assert "long call: 00:0" in long_call(lambda: until_drawn(capsys, "long call"))


def test_nested_work_makes_one_line_with_the_outermost_count(capsys):
    def work():
        with progress_bar(4, "folds") as advance, progress_bar(9, "steps"):
            advance(1)
            return until_drawn(capsys, "1/4")

    seen = long_call(work)
    assert "long call:  25%" in seen and "steps" not in seen and "\n" not in seen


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

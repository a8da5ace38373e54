import random
import secrets

import matplotlib
import pyro
import pytest
import torch
from matplotlib import pyplot

matplotlib.use("agg")
# Tests run in parallel processes, whose thread pools would fight over the cores.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def same_chance_in_every_run(monkeypatch):
    """Unseeded calls still differ from each other, but not with the run or the order of the tests."""
    pyro.set_rng_seed(0)
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def no_figure_outlives_its_test():
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def a_busy_machine_shows_no_progress(monkeypatch):
    monkeypatch.setattr("causalzoo.progress.PATIENCE", 600)

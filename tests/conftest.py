import multiprocessing
import random
import secrets
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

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


@pytest.fixture(scope="session", params=["dask", "processes", "threads"])
def executor(request):
    """Workers are slow to start, so all tests share them."""
    if request.param == "dask":
        distributed = pytest.importorskip("distributed")
        local = {"host": "127.0.0.1", "dashboard_address": None}
        with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
            yield client.get_executor()
    else:
        spawn = multiprocessing.get_context("spawn")
        with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(1, spawn) as pool:
            yield pool

import json
import runpy
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro.distributions import HalfNormal, Normal

import causalzoo as cz
from causalzoo.inference.learning.pooling import pooled_rows

ODD = ["None", "NA", "01", "True", "<5", "(1,999, 20]"]
OLD = runpy.run_path(str(Path(__file__).with_name("version_1") / "write.py"))
OLD_ANSWERS = json.loads((OLD["HERE"] / "answers.json").read_text())


def chain(shift=0.0):
    cz.normal("B", cz.bernoulli("A", 0.5) + shift, 1.0)


def test_odd_states_survive_a_file_a_fit_and_a_saved_fit(tmp_path):
    pd.DataFrame({"a/b": ODD * 5, "Y": [0, 1, 1] * 10}).to_csv(table := tmp_path / "data.csv", index=False)
    fitted = cz.fit(cz.from_edges([("a/b", "Y")], table), table, seed=0)
    fitted.save(tmp_path / "fit.nc", rows=True)
    loaded = cz.load(tmp_path / "fit.nc")
    assert sorted(loaded.states("a/b")) == sorted(ODD) and repr(loaded) == repr(fitted)
    assert cz.observe(loaded, "Y", given={"a/b": "NA"}).probs[1] == pytest.approx(5.5 / 6)
    assert cz.observe(loaded, "a/b").interval().equals(cz.observe(fitted, "a/b").interval())


def test_zoo_and_network_fits_load_alone(tmp_path):
    beach = cz.load("beach")
    cz.export(beach, tmp_path / "beach.bif")
    for model in (beach, cz.load(tmp_path / "beach.bif")):
        fitted = cz.fit(model, cz.simulate(beach, 200, seed=0), seed=0, draws=100)
        fitted.save(tmp_path / "fit.nc")
        assert all(map(torch.equal, cz.load(tmp_path / "fit.nc").draws.values(), fitted.draws.values()))


def test_a_fit_of_a_function_needs_that_very_function(tmp_path):
    cz.fit(chain, pd.DataFrame({"A": [0, 1, 1]})).save(path := tmp_path / "fit.nc")
    assert cz.observe(cz.load(path, model=chain), "A").probs[1] == pytest.approx(2.5 / 4)
    for options, message in (
        ({}, "model=chain"),
        ({"model": "beach"}, "does not match"),
        ({"model": chain, "shift": 1.0}, "B has changed"),
    ):
        with pytest.raises(cz.ModelError, match=message):
            cz.load(path, **options)


def test_the_fixture_still_loads_and_damage_is_noticed(tmp_path):
    """It is `fit(from_edges([("X", "Y")], data), data)` for X = a, a, a, b and Y = 1, 1, 0, 0."""
    fixture = Path(__file__).with_name("small_fit.nc")
    assert cz.intervene(cz.load(fixture), "Y", do={"X": "a"}).probs[1] == pytest.approx(2.5 / 4)
    path = tmp_path / "fit.nc"
    for content in (b"", b"text", fixture.read_bytes()[:3000]):
        path.write_bytes(content)
        with pytest.raises(cz.DataError, match="damaged"):
            cz.load(path)
    path.write_bytes(fixture.read_bytes())
    with h5py.File(path, "r+") as file:
        file["values/array-0"][0] = 0.1
    with pytest.raises(cz.DataError, match="checksum"):
        cz.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(cz.DataError, match="version 3"):
        cz.load(path)


@pytest.mark.parametrize("name", OLD_ANSWERS)
def test_a_file_of_version_1_gives_its_old_answers_and_can_be_saved_again(name, tmp_path):
    model = OLD["load"](name)
    model.save(tmp_path / "again.nc")
    again = cz.load(tmp_path / "again.nc", **({"model": OLD["function"]} if name == "function" else {}))
    assert repr(again) == repr(model) and all(map(torch.equal, again.draws.values(), model.draws.values()))
    for *question, (point, lower, upper, error) in OLD_ANSWERS[name]:
        found = OLD["numbers"](again, *question)
        assert found[0] == pytest.approx(point, abs=4 * np.hypot(error, found[3]) + 1e-9)
        # The old ends were no plain quantiles: thin rows stretched them. Sampled ends are noisy too.
        slack = (0.2 if name == "zoo" or error else 0.1) * (upper - lower)
        assert found[1:3] == pytest.approx([lower, upper], abs=slack)


def patients(seed, rows=120):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"zip": random.choice([f"z{i}" for i in range(12)], rows)})
    data["sex"], data["age"] = random.choice(["f", "m"], rows), random.choice(list("abcde"), rows)
    return data.assign(
        ill=1 * (random.random(rows) < 0.15 + 0.3 * (data.sex == "m") + 0.3 * (data.age > "c"))
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_table_hides_its_thin_rows_and_keeps_its_answers(seed, tmp_path):
    data = patients(seed)
    fitted = cz.fit(cz.from_edges([(name, "ill") for name in ("zip", "sex", "age")], data), data, seed=0)
    fitted.save(tmp_path / "fit.nc")
    loaded = cz.load(tmp_path / "fit.nc")
    assert not any(((own > 0) & (own < 10)).any() for own in loaded.posterior.counts.values())
    whole, shared = (
        cz.contrast(one, "ill", do={"sex": "m"}, versus={"sex": "f"}) for one in (fitted, loaded)
    )
    third = np.ptp(whole.interval().loc[1]) / 6
    assert shared.probs[1] == pytest.approx(whole.probs[1], abs=third)
    assert list(shared.interval().loc[1]) == pytest.approx(list(whole.interval().loc[1]), abs=third)


def test_pooled_rows_keep_nothing_of_their_own():
    random = np.random.default_rng(0)
    counts = random.poisson(1.0, (6, 5, 4, 2)).astype(float)
    counts[0, 0, 0] = 30, 10
    draws = random.gamma(counts + 0.5, size=(2000, *counts.shape))
    draws /= draws.sum(-1, keepdims=True)
    centre, pooled = pooled_rows(draws.mean(0), draws, counts.sum(-1), random)
    assert np.array_equal(pooled[:, 0, 0, 0], draws[:, 0, 0, 0])
    # Log odds with main effects alone have no mixed differences.
    for table, tolerance in ((centre, 1e-6), (pooled.mean(0), 0.35)):
        log_odds = np.log(table[1:, ..., 1] / table[1:, ..., 0])
        assert np.abs(np.diff(np.diff(log_odds, axis=0), axis=1)).max() < tolerance
    assert abs(np.corrcoef(pooled[..., 1].std(0).ravel()[1:], counts.sum(-1).ravel()[1:])[0, 1]) < 0.3


def test_a_shared_fit_holds_no_outlier(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": random.integers(2, size=200), "y": np.append(random.normal(size=199), 987.654)})
    cz.fit(cz.from_edges([("a", "y")], data), data, seed=0).save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc") as file:
        text = file["description"][()].tobytes().decode()
    assert not any(f"{value:.5f}"[:-1] in text for value in data.y) and "987.6" not in text


def test_arviz_reads_a_saved_fit_and_an_export_with_counts(tmp_path):
    arviz = pytest.importorskip("arviz")
    table = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0.0, 1.0, 1.0, 2.0], "n": [150, 50, 120, 80]})
    fitted = cz.fit(chain, table, "n", seed=0, draws=400)
    fitted.save(tmp_path / "fit.nc")
    for found in (arviz.from_netcdf(tmp_path / "fit.nc"), export := fitted.to_arviz(table, weights="n")):
        assert found.posterior["P(A)"].shape == (1, 400, 2) and found.posterior.attrs["method"] == "conjugate"
    expected = cz.compare_fits({"one": fitted}, table, "n").table["elpd"]["one"]
    loo = arviz.loo(export)  # whose first entry ArviZ 1 renamed
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(expected, abs=0.3)
    assert export.observed_data["A"].sum() == 200 and export.posterior_predictive["B"].shape == (1, 400, 400)
    assert export.posterior_predictive["B"].mean() == pytest.approx(0.5, abs=0.02)


def test_a_diagram_of_version_1_is_fitted_afresh_with_roots_that_follow_the_rows(tmp_path):
    data = cz.simulate(OLD["load"]("crossed"), 500, seed=0)
    fitted = cz.fit(OLD["load"]("crossed"), data.drop(columns="Background"), seed=0)
    fitted.save(tmp_path / "fit.nc")
    for model in (fitted, cz.load(tmp_path / "fit.nc")):
        assert cz.observe(model, "b", given={"z": 1}).probs[1] == pytest.approx(
            data.b[data.z == 1].mean(), abs=0.01
        )


def regression(x, y=None, shift=0.0):
    slope, noise = pyro.sample("slope", Normal(0.0, 5.0)), pyro.sample("noise", HalfNormal(5.0))
    with pyro.plate("data", len(x)):
        pyro.sample("y", Normal(slope * x + shift, noise), obs=y)


def test_a_programs_file_opens_whether_or_not_its_noise_was_repeated_for_each_case():
    """The file was written by a reader that broadcast a law's parts against each other."""
    path = Path(__file__).with_name("program_fit.nc")
    assert cz.load(path, model=regression).parameter_values["slope"].item() == pytest.approx(2, abs=0.2)
    with pytest.raises(cz.ModelError, match="mechanism of y has changed"):
        cz.load(path, model=lambda x, y=None: regression(x, y, 0.01))

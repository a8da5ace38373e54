"""Errors of the default fit on ACIC 2016 and IHDP, beside stochtree's BART and DoubleML with LightGBM.

`python -m benchmarks.effects FOLDER` reads FOLDER/acic (`x.csv` and `zymu_N.csv`, as in causallib) and
FOLDER/ihdp (`ihdp_npci_N.csv`, as in CEVAE), plain or gzipped. Errors are root mean squares over the
instances, in standard deviations of the outcome, and coverage is of the sample's own average effect.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import causalzoo as cz
from benchmarks.timing import STUDIES, Row


class Study(NamedTuple):
    covariates: pd.DataFrame
    treated: np.ndarray
    outcome: np.ndarray
    effects: np.ndarray


class Found(NamedTuple):
    average: float
    interval: tuple[float, float]
    effects: np.ndarray


def acic(folder: Path) -> Iterator[Study]:
    covariates = pd.read_csv(next(folder.glob("x.csv*")))
    for path in sorted(folder.glob("zymu_*")):
        own = pd.read_csv(path)
        yield Study(
            covariates, own.z.to_numpy(), np.where(own.z, own.y1, own.y0), (own.mu1 - own.mu0).to_numpy()
        )


def ihdp(folder: Path) -> Iterator[Study]:
    for path in sorted(folder.glob("ihdp_npci_*")):
        own = pd.read_csv(path, header=None)
        columns = (own[0], own[1], own[4] - own[3])
        yield Study(own.iloc[:, 5:].add_prefix("x"), *(column.to_numpy() for column in columns))


def ours(study: Study) -> Found:
    data = study.covariates.assign(t=study.treated, y=study.outcome)
    edges = [("t", "y"), *((name, child) for name in study.covariates for child in "ty")]
    fitted = cz.fit(cz.from_edges(edges, data), data, seed=0, progress=False)
    effect = cz.average_effect(fitted, "t", "y", seed=0)
    each = cz.contrast(fitted, "y", {"t": 1}, {"t": 0}, study.covariates, seed=0)
    return Found(effect.value, tuple(effect.interval()), each.mean.to_numpy())


def bart(study: Study) -> Found:
    """One chain of 10 + 100 + 300 sweeps, with the treatment as a covariate."""
    from stochtree import BARTModel

    x = pd.get_dummies(study.covariates).to_numpy(float)
    arms = np.vstack([np.column_stack([x, np.full(len(x), arm)]) for arm in (0.0, 1.0)])
    model = BARTModel()
    model.sample(
        X_train=np.column_stack([x, study.treated]),
        y_train=study.outcome,
        X_test=arms,
        num_gfr=10,
        num_burnin=100,
        num_mcmc=300,
        general_params={"random_seed": 0},
    )
    draws = model.y_hat_test[len(x) :] - model.y_hat_test[: len(x)]
    return Found(draws.mean(), tuple(np.quantile(draws.mean(0), [0.025, 0.975])), draws.mean(1))


def double_ml(study: Study) -> Found:
    """Five folds; 150 trees of 15 leaves for the outcome, and 100 of 7 for the treatment."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(0)
    x = pd.get_dummies(study.covariates).to_numpy(float)
    common = {"learning_rate": 0.05, "verbose": -1, "random_state": 0}
    learners = (
        LGBMRegressor(n_estimators=150, num_leaves=15, **common),
        LGBMClassifier(n_estimators=100, num_leaves=7, **common),
    )
    model = DoubleMLIRM(DoubleMLData.from_arrays(x, study.outcome, study.treated), *learners, n_folds=5).fit()
    effects = (model.predictions["ml_g1"] - model.predictions["ml_g0"]).ravel()
    return Found(model.coef[0], tuple(model.confint().iloc[0]), effects)


METHODS = {"causalzoo": ours, "BART": bart, "DoubleML": double_ml}


def run() -> Iterator[Row]:
    """The main benchmark's rows. Ours is set against both BART's effect and the truth, in the same units."""
    if STUDIES not in os.environ:
        return
    warnings.simplefilter("ignore")
    for number, study in enumerate(acic(Path(os.environ[STUDIES], "acic")), 1):
        averages, times = [], []
        for method in (ours, bart):
            if number == 1:  # imports are not timed
                method(Study(*(own[:200] for own in study)))
            began = time.perf_counter()
            averages.append(method(study).average)
            times.append(time.perf_counter() - began)
        gap = (
            max(abs(averages[0] - other) for other in (averages[1], study.effects.mean()))
            / study.outcome.std()
        )
        yield Row(
            "diagram, fit, effect and interval: ACIC 2016", f"instance {number}", "BART", *times, 5, gap
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| data | method | error of the average effect | intervals that cover | error of each case's "
        "effect | seconds |"
    )
    print("| --- " * 6 + "|")
    for label, studies in (
        ("ACIC 2016", acic(arguments.folder / "acic")),
        ("IHDP", ihdp(arguments.folder / "ihdp")),
    ):
        studies = list(studies)
        for name in arguments.methods:
            rows = []
            for study in studies:
                start, spread, truth = time.perf_counter(), study.outcome.std(), study.effects.mean()
                found = METHODS[name](study)
                errors = (found.average - truth) ** 2, ((found.effects - study.effects) ** 2).mean()
                covers = found.interval[0] <= truth <= found.interval[1]
                rows.append([*np.divide(errors, spread**2), covers, time.perf_counter() - start])
            average, each, share, seconds = np.mean(rows, 0)
            covered = f"{share * len(rows):.0f} of {len(rows)}"
            print(
                f"| {label} | {name} | {average**0.5:.3f} | {covered} | {each**0.5:.3f} | {seconds:.2g} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

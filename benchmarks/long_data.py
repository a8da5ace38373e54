"""The g-formula over time, against the same on statsmodels.

Both sides start from a DataFrame and fit the same formulas. We give intervals, and the peer only its point
estimates, from 10,000 simulated cases where any are needed. The rows "learned terms" give us no formula.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

import causalzoo as cz
from benchmarks.timing import Row, best_time

VISITS, MONTHS, SIMULATED = 7, 120, 10_000
PAST = ["L1[t-1]", "L2[t-1]", "A[t-1]", "L3", "t"]
PARENTS = {"L1": PAST, "L2": [*PAST, "L1"], "A": [*PAST, "L1", "L2"], "Y": ["L1", "L2", "A", "L3", "t"]}
EDGES = [(parent, child) for child, own in PARENTS.items() for parent in own]
RULES: list[Callable[[Any], Any]] = [lambda l2: l2 > np.inf, lambda l2: l2 > -np.inf, lambda l2: l2 > 0]
NUMBERS, GROUPS = (
    ["age", "smokeintensity", "smokeyrs", "wt71"],
    ["sex", "race", "education", "exercise", "active"],
)
HAZARD = " + ".join(
    [*(f"{own} + I({own}**2)" for own in NUMBERS), *(f"C({own})" for own in GROUPS), "qsmk * (t + I(t**2))"]
)


def run() -> Iterator[Row]:
    from causaldata import nhefs

    deaths = nhefs.load_pandas().data
    deaths = deaths.assign(t=np.where(deaths.death == 0, MONTHS, (deaths.yrdth - 83) * 12 + deaths.modth))
    works = [
        ("seven visits of 2,500 cases, three policies", cohort(2500), our_risks, their_risks, 2),
        ("NHEFS over 120 months, both curves", deaths, our_curves, their_curves, 1),
    ]
    for work, data, ours, theirs, target in works:
        expected, taken = theirs(data), best_time(partial(theirs, data), 5, 10)
        for case, formulas in (("the same formulas", True), ("learned terms", False)):
            gap = float(np.abs(ours(data, formulas) - expected).max())
            own = best_time(partial(ours, data, formulas), 5, 10)
            yield Row(f"{work} ({case})", "with intervals", "statsmodels", own, taken, target, gap)


def cohort(count: int, visits: int = VISITS) -> pd.DataFrame:
    """Shaped like pygformula's example: a coin, a number and a treatment at each visit, and one baseline."""
    random = np.random.default_rng(0)
    l3, (l1, l2, a), going, rows = random.normal(size=count), np.zeros((3, count)), np.ones(count, bool), []
    base = -2.4 - np.log(visits / VISITS)  # so that about as many reach the end of any study
    for t in range(visits):
        l1 = 1 * (random.random(count) < expit(l1 + 0.3 * l2 - 0.5 * a - 0.3))
        l2 = 0.5 * l2 + 0.5 * l1 - 0.6 * a + 0.2 * l3 + random.normal(size=count)
        a = 1 * (random.random(count) < expit(a + 0.5 * l1 + 0.6 * l2 - 0.5))
        y = 1 * (random.random(count) < expit(0.4 * l1 + 0.4 * l2 + 0.2 * l3 - 0.6 * a + base))
        rows.append(
            pd.DataFrame({"id": range(count), "t": t, "L1": l1, "L2": l2, "L3": l3, "A": a, "Y": y})[going]
        )
        going &= y == 0
    return pd.concat(rows, ignore_index=True)


def our_risks(data: pd.DataFrame, formulas: bool) -> np.ndarray:
    written = {child: " + ".join(own) for child, own in PARENTS.items() if formulas}
    families = {"L2": "normal"} if formulas else {}
    built = cz.from_edges(
        EDGES, data, formulas=written, families=families, id="id", time="t", absorbing={"Y": 1}
    )
    fitted = cz.fit(built, data, seed=0, progress=False)
    settings = [0, 1, cz.Policy("L2_{t}", RULES[2])]
    answers = [
        cz.intervene(fitted, f"Y_{VISITS - 1}", cz.every_slice("A_{t}", own, VISITS), seed=0)
        for own in settings
    ]
    assert all(own.interval().notna().all(axis=None) for own in answers)
    return np.array([own.mean for own in answers])


def their_risks(data: pd.DataFrame) -> np.ndarray:
    """As pygformula does it: pooled models, then a simulation from resampled baselines, a visit at a time."""

    def lagged(now: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
        return now.assign(**{f"lag_{name}": before[name] for name in ("L1", "L2", "A")})

    data, random, models = lagged(data, data.groupby("id").shift()), np.random.default_rng(0), {}
    for child, parents in PARENTS.items():
        formula = f"{child} ~ " + " + ".join(f"lag_{own[:-5]}" if "[" in own else own for own in parents)
        rows = data if child == "Y" else data[data.t > 0]
        models[child] = (
            smf.ols(formula, rows).fit() if child == "L2" else smf.logit(formula, rows).fit(disp=0)
        )
    risks, start = (
        [],
        data[data.t == 0].sample(SIMULATED, replace=True, random_state=0).reset_index(drop=True),
    )
    for rule in RULES:
        now, surviving = start, 1.0
        for t in range(VISITS):
            if t:
                now = lagged(now, now).assign(t=t)
                now["L1"] = 1 * (random.random(SIMULATED) < models["L1"].predict(now))
                now["L2"] = random.normal(models["L2"].predict(now), np.sqrt(models["L2"].scale))
            now = now.assign(A=1 * rule(now.L2))
            surviving = surviving * (1 - models["Y"].predict(now))
        risks.append(1 - np.mean(surviving))
    return np.array(risks)


def our_curves(data: pd.DataFrame, formulas: bool) -> np.ndarray:
    edges = [(parent, "death") for parent in (*NUMBERS, *GROUPS, "qsmk", "t")]
    written = {"death": HAZARD} if formulas else {}
    built = cz.from_edges(edges, data, formulas=written, time="t", absorbing={"death": 1})
    fitted = cz.fit(built, data, seed=0, progress=False)
    tables = [cz.over_time(fitted, "death", {"qsmk": quit}).table for quit in (0, 1)]
    assert all(own.lower.notna().all() for own in tables)
    return np.array([own.estimate for own in tables])


def their_curves(data: pd.DataFrame) -> np.ndarray:
    def months(counts: Any) -> pd.DataFrame:
        rows = data.loc[data.index.repeat(counts), [*NUMBERS, *GROUPS, "qsmk", "death", "t"]]
        month = rows.groupby(level=0).cumcount() + 1
        return rows.assign(death=rows.death * (month == rows.t), t=month).reset_index(drop=True)

    model, everyone = smf.logit(f"death ~ {HAZARD}", months(data.t.astype(int))).fit(disp=0), months(MONTHS)
    hazards = [model.predict(everyone.assign(qsmk=quit)).to_numpy().reshape(-1, MONTHS) for quit in (0, 1)]
    return 1 - (1 - np.array(hazards)).cumprod(2).mean(1)

"""From a table to a diagram's effect and interval, at a large size and a tenth of it, with default settings.

    python -m benchmarks.diagram_scale [CASE ...] [--times 10]

`rows --times 10` runs ten million rows. Each size has a fresh process, whose peak memory includes the imports
and the table. Every true effect is 1.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import causalzoo as cz

Work = Callable[[], tuple[float, Any]]  # gives the effect and its interval


def confounded(covariates: pd.DataFrame, signal: np.ndarray, random: np.random.Generator) -> Work:
    """Every covariate is taken to cause the treatment and the outcome, which the `signal` does."""
    a = 1 * (random.random(len(signal)) < expit(signal / 2))
    data = covariates.assign(a=a, y=random.normal(a + signal))
    edges = [("a", "y"), *((name, child) for name in covariates for child in "ay")]

    def work() -> tuple[float, Any]:
        fitted = cz.fit(cz.from_edges(edges, data), data, seed=0, progress=False)
        effect = cz.average_effect(fitted, "a", "y", seed=0, progress=False)
        return effect.value, effect.interval()

    return work


def numbers(rows: int, columns: int) -> Work:
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return confounded(x, (x.x0.abs() + x.x1 * x.x2 + x.x3 / 2 - 0.8).to_numpy(), random)


def levels(count: int) -> Work:
    random = np.random.default_rng(0)
    site, x = random.integers(count, size=20_000), random.normal(size=20_000)
    covariates = pd.DataFrame({"site": np.char.add("site ", site.astype(str)), "x": x})
    return confounded(covariates, random.normal(size=count)[site] + np.abs(x) - 0.8, random)


CASES: dict[str, tuple[str, Callable[[int], Work], int]] = {
    "rows": ("rows, of seven columns", lambda rows: numbers(rows, 5), 1_000_000),
    "covariates": ("covariates, of 5,000 rows", lambda count: numbers(5000, count), 200),
    "levels": ("levels of a covariate, of 20,000 rows", levels, 500),
}


def measured(case: str, size: int) -> tuple[float, float, float, Any]:
    numbers(100, 5)()  # imports are not timed
    work, began = CASES[case][1](size), time.perf_counter()
    found = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - began, peak / 1e6, *found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--times", type=int, default=1, help="multiplies the sizes")
    options = parser.parse_args()
    print("| size | time | growth | peak memory | effect |\n| --- | --- | --- | --- | --- |")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in options.cases or CASES:
            (label, _, large), before = CASES[case], None
            for size in (large * options.times // 10, large * options.times):
                seconds, peak, value, (lower, upper) = pool.submit(measured, case, size).result()
                growth, before = f"{seconds / before:.0f}×" if before else "", seconds
                cells = (
                    f"{seconds:.2f} s | {growth} | {peak:,.0f} MB | {value:.3f} [{lower:.3f}, {upper:.3f}]"
                )
                print(f"| {size:,} {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

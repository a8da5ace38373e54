"""How often the 95% intervals of ratios and of the doubly robust estimate cover the truth.

    python -m benchmarks.studies [--repeats 200] [--only DESIGN ...]

Ratios are the fitted diagram's, with default settings. The doubly robust row is worked out alone, without the
five beside it. Where one of its models is "wrong", that one is held to main effects although the truth is
curved. The bias is in standard deviations of the estimates.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import causalzoo as cz
from benchmarks.repeats import designs_and_seeds
from causalzoo.inference.estimators import nuisance
from causalzoo.inference.estimators.analysis import Analysis
from causalzoo.inference.estimators.records import records_of
from causalzoo.inference.regression.regression import regress
from causalzoo.inference.regression.terms import Factor
from causalzoo.queries.fitting.data import prepare, sliced_variables
from causalzoo.queries.fitting.timelines import endings
from causalzoo.queries.interventions import world_of

Found = tuple[float, float, float, float]  # the truth, the estimate and the ends of its interval
POINT = "{x w s} -> {a -> y}"
OVER_TIME = "L[t-1] -> L; A[t-1] -> L; L -> {A D Y}; A -> Y"
_EVERYONE = 2_000_000
_VISITS = 4


def one_treatment(
    random: np.random.Generator, rows: int, binary: bool
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The data, and each case's mean without and with treatment."""
    x, w, s = random.normal(size=rows), random.uniform(-1, 1, rows), random.integers(2, size=rows)
    a = 1 * (random.random(rows) < expit(np.abs(x) + 0.6 * w + 0.4 * s - 1.2))
    sums = [np.sqrt(1 + 2 * x**2) + np.sin(2 * w) + 0.5 * s + arm * (0.4 + 0.3 * w) for arm in (0, 1)]
    means = [expit(own - 3) for own in sums] if binary else sums
    mean = np.where(a, means[1], means[0])
    y = 1 * (random.random(rows) < mean) if binary else random.normal(mean)
    return pd.DataFrame({"x": x, "w": w, "s": s, "a": a, "y": y}), means


@cache
def true_means(binary: bool) -> np.ndarray:
    return np.mean(one_treatment(np.random.default_rng(0), _EVERYONE, binary)[1], 1)[::-1]


def compared(means: np.ndarray, scale: str) -> float:
    first, second = means / (1 - means) if scale == "odds_ratio" else means
    return first - second if scale == "difference" else first / second


def fitted_ratio(scale: str, seed: int) -> Found:
    data = one_treatment(np.random.default_rng(seed), 1500, True)[0]
    fitted = cz.fit(cz.from_edges(POINT, data), data, seed=seed, progress=False)
    effect = cz.average_effect(fitted, "a", "y", scale=scale, seed=seed)
    return compared(true_means(True), scale), effect.value, *effect.interval()


def robust_line(
    model: cz.Model, data: pd.DataFrame, target: str, policies: list, scale: str, seed: int
) -> tuple:
    worlds, cases = [world_of(model, policy) for policy in policies], prepare(model, data).cases
    records = records_of(model, cases, target, worlds, sliced_variables(model), endings(model, None), seed)
    outcome = np.where(records.known(target), records.columns[target], np.nan)
    return Analysis(records, worlds, outcome, model.states(target) and (0, 1), model, scale, 0.95).by_both()[
        :3
    ]


def robust(scale: str, wrong: str, seed: int) -> Found:
    def straightened(sample, guide, random):
        if wrong == ("outcome" if "a" in guide.sizes else "treatment"):
            lines = tuple(
                (Factor(name, "is", 1) if size else Factor(name),) for name, size in guide.sizes.items()
            )
            guide = replace(guide, formula=lines, members=1)
        return regress(sample, guide, random)

    binary = scale != "difference"
    data = one_treatment(np.random.default_rng(seed), 1500, binary)[0]
    with patch.object(nuisance, "regress", straightened):
        found = robust_line(cz.from_edges(POINT, data), data, "y", [{"a": 1}, {"a": 0}], scale, seed)
    return compared(true_means(binary), scale), *found


def follow_up(random: np.random.Generator, rows: int, policy: Callable | None = None) -> pd.DataFrame:
    """Treatment lowers L, which drives treatment, dropout, the event Y and its competitor D."""
    people, parts = pd.DataFrame({"id": np.arange(rows), "L": 0.0, "A": 0}), []
    for t in range(_VISITS):
        level, (first, second, third, fourth) = (
            0.5 * people.L - 0.6 * people.A + random.normal(size=len(people)),
            random.random((4, len(people))),
        )
        treated = 1 * (policy(level) if policy else first < expit(0.8 * level))
        rival = second < expit(0.5 * level - 3)
        event = ~rival & (third < expit(0.8 * level - 1.8 - 0.7 * treated))
        parts.append(people.assign(t=t, L=level, A=treated, D=1 * rival, Y=np.where(rival, np.nan, event)))
        people = parts[-1][~(rival | event | ((fourth < expit(level - 2.5)) & (policy is None)))]
    return pd.concat(parts)


def when_high(level):
    return 1 * (level > 0)


@cache
def true_risks() -> np.ndarray:
    policies = (when_high, np.zeros_like)
    return np.array(
        [follow_up(np.random.default_rng(0), _EVERYONE, own).Y.sum() / _EVERYONE for own in policies]
    )


def robust_over_time(seed: int) -> Found:
    data = follow_up(np.random.default_rng(seed), 2000)
    model = cz.from_edges(OVER_TIME, data, id="id", time="t", absorbing={"D": 1, "Y": 1})
    policies = [cz.every_slice("A_{t}", own, _VISITS) for own in (cz.Policy(["L_{t}"], when_high), 0)]
    return compared(true_risks(), "difference"), *robust_line(
        model, data, f"Y_{_VISITS - 1}", policies, "difference", seed
    )


DESIGNS: dict[str, Callable[[int], Found]] = {
    "risk ratio": partial(fitted_ratio, "ratio"),
    "odds ratio": partial(fitted_ratio, "odds_ratio"),
    "doubly robust": partial(robust, "difference", ""),
    "doubly robust, outcome's model wrong": partial(robust, "difference", "outcome"),
    "doubly robust, treatment's model wrong": partial(robust, "difference", "treatment"),
    "doubly robust risk ratio": partial(robust, "ratio", ""),
    "doubly robust, four visits with censoring and a competing event": robust_over_time,
}


def main() -> None:
    names, seeds = designs_and_seeds(__doc__, DESIGNS, first_seed=1)
    print("| design | covered | bias | width over the ideal | CPU s a repeat |\n" + "| --- " * 5 + "|")
    for name in names:
        start = time.process_time()
        truth, value, lower, upper = np.array([DESIGNS[name](seed) for seed in seeds]).T
        covered, spread = np.mean((lower <= truth) & (truth <= upper)), value.std()
        bias, width = np.mean(value - truth) / spread, np.mean(upper - lower) / spread / 3.92
        cells = f"{covered:.1%} | {bias:+.2f} | {width:.2f}"
        print(f"| {name} | {cells} | {(time.process_time() - start) / len(seeds):.2f} |", flush=True)


if __name__ == "__main__":
    main()

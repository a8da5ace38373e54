"""Simulated studies with a known answer, for the coverage of a fitted diagram's intervals.

Each takes a generator and gives a `Study`. Most have a treatment `a`, an outcome `y` and some covariates
that cause both, and ask for the average effect in the population.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import causalzoo as cz

_EVERYONE = 2_000_000  # cases from which a truth without a closed form is taken


def _average_effect(fitted: cz.Model) -> tuple[float, Any]:
    effect = cz.average_effect(fitted, "a", "y", seed=0)
    return effect.value, effect.interval()


class Study(NamedTuple):
    """`reading` goes to `from_edges`, and `fitting` to `fit`. `ask` gives an estimate and its interval."""

    data: pd.DataFrame
    edges: list[tuple[str, str]]
    truth: float
    fitting: dict[str, Any] = {}
    reading: dict[str, Any] = {}
    ask: Callable[[cz.Model], tuple[float, Any]] = _average_effect


Design = Callable[[np.random.Generator], Study]
DESIGNS: dict[str, Design] = {}


def design(name: str) -> Callable[[Design], Design]:
    return lambda function: DESIGNS.setdefault(name, function)


def confounded(
    rows: int,
    log_odds: Callable[..., Any],
    mean: Callable[..., Any],
    outcome: Callable[..., Any] = lambda random, mean, x, a: random.normal(mean),
    blank: float = 0.0,
) -> Design:
    """Five covariates: two correlated normals, a log-normal, a uniform and a coin."""
    truth: list[float] = []

    def covariates(random: np.random.Generator, count: int) -> list[np.ndarray]:
        first = random.normal(size=count)
        others = random.lognormal(0, 0.6, count), random.uniform(-1, 1, count), random.random(count) < 0.4
        return [first, 0.5 * first + random.normal(0, 0.85, count), *others]

    def study(random: np.random.Generator) -> Study:
        if not truth:
            everyone = covariates(np.random.default_rng(0), _EVERYONE)
            truth.append(float(np.mean(mean(everyone, 1) - mean(everyone, 0))))
        x = covariates(random, rows)
        a = (random.random(rows) < expit(log_odds(x))) * 1
        data = pd.DataFrame({f"x{k}": 1.0 * own for k, own in enumerate(x)})
        edges = [("a", "y"), *((name, child) for name in data for child in "ay")]
        data = data.assign(a=a, y=outcome(random, mean(x, a), x, a))
        return Study(data.mask(random.random(data.shape) < blank), edges, truth[0])

    return study


def _mild(x: list[np.ndarray]) -> np.ndarray:
    return 0.5 * x[0] - 0.3 * x[1] + 0.4 * x[2] + 0.5 * x[4] - 0.8


def _plain(x: list[np.ndarray], a: Any) -> np.ndarray:
    return a + x[0] - 0.5 * x[1] + 0.7 * x[2] + 0.5 * x[3] + x[4]


def _curved_odds(x: list[np.ndarray]) -> np.ndarray:
    return np.abs(x[0]) + np.sin(3 * x[3]) - 0.9


def _curved(x: list[np.ndarray], a: Any) -> np.ndarray:
    return a * (1 + 0.5 * np.tanh(x[1])) + np.sqrt(1 + 3 * x[0] ** 2) + np.sin(3 * x[3]) + np.log(x[2])


def _rate(x: list[np.ndarray], a: Any) -> np.ndarray:
    return np.exp(0.3 * a + 0.3 * x[0] + 0.3 * x[3] ** 2 + 0.3 * x[4]) * np.sqrt(x[2])


DESIGNS |= {
    "linear": confounded(1000, _mild, _plain),
    "linear, 100 rows": confounded(100, _mild, _plain),
    "curved": confounded(1500, _curved_odds, _curved),
    "interacting": confounded(
        1500,
        lambda x: 0.7 * x[0] * x[3] + x[4] * (x[1] > 0) - 0.4,
        lambda x, a: a * (0.5 + x[4]) + 1.5 * x[0] * x[3] + 1.5 * x[4] * (x[1] > 0),
    ),
    "skewed": confounded(
        1000, _mild, _rate, lambda random, mean, x, a: mean * random.lognormal(-0.32, 0.8, len(a))
    ),
    "zeros": confounded(
        1000,
        _mild,
        lambda x, a: _rate(x, a) * expit(x[1] + 0.5 * a),
        lambda random, mean, x, a: (
            random.gamma(2, _rate(x, a) / 2) * (random.random(len(a)) < expit(x[1] + 0.5 * a))
        ),
    ),
    "counts": confounded(
        1000, _mild, _rate, lambda random, mean, x, a: random.poisson(random.gamma(2, mean / 2))
    ),
    "binary": confounded(
        1500,
        _curved_odds,
        lambda x, a: expit(0.6 * a + 0.8 * np.abs(x[0]) + 0.5 * x[1] - x[4] - 1),
        lambda random, mean, x, a: random.random(len(a)) < mean,
    ),
    "unequal noise": confounded(
        1000,
        lambda x: _mild(x) - 1,
        _plain,
        lambda random, mean, x, a: mean + (0.5 + 2 * a + np.abs(x[0])) * random.standard_t(5, len(a)),
    ),
    "20% blanks": confounded(1000, _curved_odds, _curved, blank=0.2),
    "poor overlap": confounded(
        1000, lambda x: 2.5 * x[0] + 1.5 * x[3] - 1, lambda x, a: _plain(x, a) + a * np.minimum(x[0] + 1, 0)
    ),
    "curved, 100,000 rows": confounded(100_000, _curved_odds, _curved),
}


def clusters(count: int, random: np.random.Generator) -> Study:
    """Clinics of unequal size, each of which treats all its patients or none. At least two do each."""
    clinic = np.arange(count).repeat(random.integers(10, 50, count))
    size = random.normal(size=count)
    treats = np.append([0, 0, 1, 1], random.random(count - 4) < expit(size[4:] / 2))
    a, x = treats[clinic], random.normal(size=len(clinic))
    y = a + x + 0.5 * size[clinic] + random.normal(0, 0.6, count)[clinic] + random.normal(size=len(clinic))
    data = pd.DataFrame({"clinic": clinic, "size": size[clinic], "x": x, "a": a, "y": y})
    return Study(data, [("size", "a"), ("size", "y"), ("x", "y"), ("a", "y")], 1.0, {"cluster": "clinic"})


DESIGNS |= {"clusters": partial(clusters, 50), "ten clusters": partial(clusters, 10)}


@design("survey weights")
def survey(random: np.random.Generator) -> Study:
    """A stratum that is in no edge, and responds more, is sampled at a quarter of the others' rate."""
    hidden = random.random(1200) < 0.2
    x = random.normal(size=1200)
    a = (random.random(1200) < expit(0.6 * x)) * 1
    data = pd.DataFrame({"x": x, "a": a, "y": x + a * (1 + hidden) + random.normal(size=1200)})
    fitting = {"weights": "w", "weighting": "survey"}
    return Study(
        data.assign(w=np.where(hidden, 812.0, 203.0)), [("x", "a"), ("x", "y"), ("a", "y")], 1.5, fitting
    )


@design("a skewed mediator")
def mediator(random: np.random.Generator) -> Study:
    def outcome(a: Any, x: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        m = np.exp(0.6 * a + 0.3 * x) * noise
        return m, expit(np.sqrt(m) * 1.5 + 0.4 * x - 2)

    fixed = np.random.default_rng(0)
    x, noise = fixed.normal(size=_EVERYONE // 4), fixed.gamma(2, 0.5, _EVERYONE // 4)
    truth = float(np.mean(outcome(1, x, noise)[1] - outcome(0, x, noise)[1]))
    x = random.normal(size=1500)
    a = (random.random(1500) < expit(0.5 * x)) * 1
    m, chance = outcome(a, x, random.gamma(2, 0.5, 1500))
    data = pd.DataFrame({"x": x, "a": a, "m": m, "y": random.random(1500) < chance})
    return Study(data, [("x", "a"), ("x", "m"), ("x", "y"), ("a", "m"), ("m", "y")], truth)


@design("a dose, and firms as codes")
def firms(random: np.random.Generator) -> Study:
    firm, level = random.integers(0, 40, 1200), random.normal(size=40)
    dose = level[firm] + random.normal(0, 0.7, 1200)
    y = 2 * level[firm] + random.normal(0, 0.5, 40)[firm] - 1.5 * dose + random.normal(size=1200)

    def ask(fitted: cz.Model) -> tuple[float, Any]:
        effect = cz.contrast(fitted, "y", {"a": 0.5}, {"a": -0.5}, seed=0)
        return effect.mean, effect.interval()

    data = pd.DataFrame({"firm": 1001 + firm, "a": dose, "y": y})
    return Study(data, [("firm", "a"), ("firm", "y"), ("a", "y")], -1.5, ask=ask)


_VISITS = 4


def visits(random: np.random.Generator, count: int, other: float | None, rule: Any = None) -> pd.DataFrame:
    """Treatment follows a marker, and lowers its next value and the hazard of `y`, which the marker raises.

    The marker and treatment also raise the hazard of `d`, whose intercept is `other`. `rule` sets treatment.
    """
    x, marker, a, rows = random.normal(size=count), np.zeros(count), np.zeros(count), []
    going = np.ones(count, bool)
    for t in range(_VISITS):
        marker = 0.6 * marker - 0.8 * a + 0.3 * x + random.normal(size=count)
        a = 1 * (random.random(count) < expit(marker + a - 0.5) if rule is None else rule(marker))
        d = random.random(count) < (0 if other is None else expit(other + 0.7 * marker + 0.5 * a))
        y = ~d & (random.random(count) < expit(-2 + 0.6 * marker + 0.3 * x - 0.5 * a + 0.1 * t))
        own = {"id": np.arange(count), "t": t, "x": x, "marker": marker, "a": a, "d": 1 * d, "y": 1 * y}
        rows.append(pd.DataFrame(own)[going])
        going &= ~d & ~y
    return pd.concat(rows, ignore_index=True)


def over_visits(other: float | None, censoring: bool = False) -> Design:
    """The risk at the last visit if all are treated while the marker is above 0, less that if nobody is."""
    truth: list[float] = []
    rules = (lambda marker: marker > 0), (lambda marker: marker > np.inf)
    events = ["y"] if other is None else ["d", "y"]

    def ask(fitted: cz.Model) -> tuple[float, Any]:
        kept = cz.every_slice("d_{t}", 0, _VISITS) if censoring else {}
        treated = cz.every_slice("a_{t}", cz.Policy("marker_{t}", rules[0]), _VISITS) | kept
        effect = cz.contrast(
            fitted, f"y_{_VISITS - 1}", treated, cz.every_slice("a_{t}", 0, _VISITS) | kept, seed=0
        )
        return effect.mean, tuple(effect.interval().loc[1])

    def study(random: np.random.Generator) -> Study:
        if not truth:
            worlds = (
                visits(np.random.default_rng(0), _EVERYONE, None if censoring else other, own)
                for own in rules
            )
            truth.append(float(np.subtract(*(own["y"].sum() / _EVERYONE for own in worlds))))
        data = visits(random, 1000, other)
        data["y"] = data["y"].mask(data["d"] == 1)
        edges = [
            ("x", "marker"),
            ("marker[t-1]", "marker"),
            ("a[t-1]", "marker"),
            ("marker", "a"),
            ("a[t-1]", "a"),
        ]
        edges += [(parent, event) for parent in ("x", "marker", "a") for event in events]
        reading = {"id": "id", "time": "t", "absorbing": dict.fromkeys(events, 1)}
        return Study(data, edges, truth[0], reading=reading, ask=ask)

    return study


DESIGNS |= {
    "time-varying confounding": over_visits(None),
    "dependent censoring": over_visits(-2.5, censoring=True),
    "competing events": over_visits(-2.0),
}


@design("a survival table")
def survival(random: np.random.Generator) -> Study:
    """Rare deaths over twelve years, twelve covariates of which three matter, and the risk if treated."""

    def hazard(x: np.ndarray, a: Any) -> np.ndarray:
        return expit(-4.6 + 0.7 * x[:, 0] + 0.4 * x[:, 1] - 0.3 * x[:, 2] - 0.3 * a)

    def ask(fitted: cz.Model) -> tuple[float, Any]:
        risk = cz.intervene(fitted, "y_11", {"a": 1}, seed=0)
        return risk.mean, tuple(risk.interval().loc[1])

    truth = 1 - np.mean((1 - hazard(np.random.default_rng(0).normal(size=(_EVERYONE // 8, 3)), 1)) ** 12)
    x = random.normal(size=(1000, 12))
    a = 1 * (random.random(1000) < expit(0.5 * x[:, 0]))
    death, end = random.geometric(hazard(x, a)), random.integers(1, 40, 1000).clip(max=12)
    data = pd.DataFrame(x).add_prefix("x").assign(a=a, t=np.minimum(death, end), y=1 * (death <= end))
    edges = [("x0", "a"), ("a", "y"), *((f"x{k}", "y") for k in range(12))]
    return Study(data, edges, float(truth), reading={"time": "t", "absorbing": {"y": 1}}, ask=ask)

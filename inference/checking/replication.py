"""Tables drawn from a posterior, with blanks as the data have them, and how far the data lie from them."""

from collections.abc import Iterator, Mapping

import numpy as np

from causalzoo.inference.batches import each
from causalzoo.inference.checking.blank_rules import BlankRule, blank_rule
from causalzoo.inference.checking.discrepancies import Summaries
from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.sampling.engine import forward
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

FALSE_ALARMS = 0.05  # the chance that a right model has any summary flagged, at most
_MOST_CASES = 5000  # in one replicate
_MOST_KEPT = 2**26  # summaries, over all replicates


def blank_rules(model: Model, cases: Cases) -> dict[str, BlankRule]:
    """A blank may depend on the columns that have none, and on earlier ones, their blanks included."""
    shown, weights = cases.columns, cases.weights
    rules: dict[str, BlankRule] = {}
    full = [name for name, column in shown.items() if is_seen(column).all()]
    for name in (name for name in shown if name not in full):
        rules[name] = blank_rule(model, name, is_blank(shown[name]), weights, shown, [*full, *rules])
    return rules


def at_draws(fit: Fit, count: int) -> Iterator[Model]:
    """The model under `count` of its posterior's draws, which are evenly spaced."""
    draws = fit.draws
    for number in np.arange(count) * fit.report.draws // count:
        yield fit.with_parameters({name: own[number] for name, own in draws.items()})


def simulated(model: Model, names: list[str], size: int, seed: tuple[int, int]) -> dict[str, np.ndarray]:
    return dict(zip(names, forward(model, [(UNTOUCHED, name) for name in names], size, seed), strict=True))


def against_replicates(
    fit: Fit,
    cases: Cases,
    rules: Mapping[str, BlankRule],
    summaries: Summaries,
    count: int,
    settings: Settings,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The cases against `count` replicates: columns by summary, and which summaries are defined."""
    observed, total = summaries.of(cases.columns, cases.weights)[0], cases.weights.sum()
    if count * len(observed) > _MOST_KEPT:
        raise TooLargeError(
            f"{count:,} replicates of {len(observed):,} summaries pass the limit of {_MOST_KEPT:,}. Ask "
            "for fewer replicates=, or name some variables=."
        )
    size, seed = int(np.clip(round(total), 1, _MOST_CASES)), int(settings.seed or 0)
    names = list(cases.columns)
    pieces = ((own, names, rules, summaries, size, (seed, i)) for i, own in enumerate(at_draws(fit, count)))
    replicated, steps = np.empty((count, len(observed)), np.float32), np.full(len(observed), np.inf)
    with progress_bar(count, "replicates", settings.progress) as advance:
        for number, (values, step) in enumerate(each(_replicate, pieces, settings.executor)):
            replicated[number], steps = values, np.fmin(steps, step)
            advance(1)
    return _compared(summaries, observed, replicated, steps, size / total)


def _replicate(
    model: Model,
    names: list[str],
    rules: Mapping[str, BlankRule],
    summaries: Summaries,
    size: int,
    seed: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    columns, random = simulated(model, names, size, seed), generator(*seed, 1)
    for name, rule in rules.items():
        blank = random.random(size) < rule.chance(columns)
        columns[name][blank] = np.nan if columns[name].dtype.kind == "f" else -1
    return summaries.of(columns, np.ones(size))


def z_limit(summaries: int, replicates: int) -> float:
    """Bonferroni's, from Student's t because the spread comes from the replicates."""
    from scipy.special import stdtrit

    return float(-stdtrit(replicates - 1, FALSE_ALARMS / 2 / max(summaries, 1)))


def _compared(
    summaries: Summaries, observed: np.ndarray, replicated: np.ndarray, steps: np.ndarray, share: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """`share` is a replicate's size over the data's."""
    defined = ~np.isnan(replicated)
    counts = np.maximum(defined.sum(0), 1)
    centre = np.nansum(replicated, 0, dtype=float) / counts
    # Smaller replicates scatter more. The posterior's part of the scatter is at most the sampling's part, and
    # their mean keeps its own error.
    shrink = min(np.sqrt(2 * share / (1 + share) + 1 / len(replicated)), 1.0)
    deviations = np.where(defined, replicated - centre.astype(np.float32), 0) * np.float32(shrink)
    spread, gap = np.sqrt(np.square(deviations).sum(0) / np.maximum(counts - 1, 1)), observed - centre
    # Allowing for one case keeps a rare state, whose counts are far from normal, from raising alarms.
    with np.errstate(invalid="ignore"):
        z = np.sign(gap) * np.maximum(np.abs(gap) - steps, 0) / np.hypot(spread, steps)
    beyond = ((deviations * np.sign(gap) >= np.abs(gap) - 1e-6) & defined).sum(0)
    lower, upper = centre + np.quantile(deviations, [0.025, 0.975], 0)
    numbers = summaries.in_units(np.stack([observed, centre, lower, upper]))
    columns = dict(zip(("observed", "replicated", "lower", "upper"), numbers, strict=True))
    columns |= {"tail": np.minimum(2 * (beyond + 1) / (counts + 1), 1), "z": z}
    return columns, ~np.isnan(observed) & ~np.isnan(z) & (2 * counts >= len(replicated))

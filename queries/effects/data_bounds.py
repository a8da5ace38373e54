"""What data alone say about a binary treatment and outcome, whatever hidden causes they share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.bounding.response_types import IF_TREATED, IF_UNTREATED, TAKEN, mean_range
from causalzoo.progress import watched
from causalzoo.queries.effects.counts import count_table
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.graphs import causation_page
from causalzoo.scm.errors import DataError, QueryError

_GROUPS = ("untreated", "treated")
_OUTCOMES = ("without the outcome", "with the outcome")


class DataBounds(NamedTuple):
    """The least and greatest values that fit the observed proportions. Sampling error is not included."""

    lower: float
    upper: float

    def __repr__(self) -> str:
        return f"[{self.lower:.4g}, {self.upper:.4g}]"


@dataclass(frozen=True, repr=False)
class CausationBounds(Printed):
    """Bounds on the probabilities of causation. One is None if nobody in `population` meets its condition.

    necessity: that a treated unit with the outcome would have been without it if untreated.
    sufficiency: that an untreated unit without the outcome would have had it if treated.
    both: that a unit has the outcome if treated and not otherwise.
    """

    necessity: DataBounds | None
    sufficiency: DataBounds | None
    both: DataBounds
    population: str

    def page(self) -> Page:
        return causation_page(self.population, self.necessity, self.sufficiency, self.both)


@watched
def causation_bounds(
    *,
    trial: Any = None,
    survey: Any = None,
    treatment: str | None = None,
    outcome: str | None = None,
    weights: str | None = None,
    treated: Any = None,
    event: Any = None,
) -> CausationBounds:
    """Sharp bounds on necessity, sufficiency and both, from a randomised trial, a survey, or the two.

    Each source is counts indexed [treatment][outcome], with 1 for treated and for the outcome, or a
    DataFrame with the columns `treatment`, `outcome` and optionally `weights`. For columns that are not 0
    and 1, `treated` and `event` name the values. The two sources must sample one population. Necessity and
    sufficiency concern those who chose their treatment in the survey or, without one, those in the trial.
    """
    if trial is None and survey is None:
        raise QueryError("There are no data to bound from. Pass trial=, survey= or both.")
    columns = {"treatment": treatment, "outcome": outcome}
    tables = {
        what: count_table(data, what, columns, weights, treated, event)
        for what, data in (("survey", survey), ("trial", trial))
        if data is not None
    }
    population = next(iter(tables))
    seen = tables[population] / tables[population].sum()
    arms = np.array([seen, *(_trial_arms(tables["trial"]) if "trial" in tables else ())])
    caused = (IF_TREATED > IF_UNTREATED).astype(float)

    def share(score: np.ndarray, among: float) -> DataBounds:
        ends = mean_range(arms, score)
        if ends is None:
            raise DataError(_disagreement(seen, arms[1:].sum(axis=0)))
        return DataBounds(*(min(1.0, max(0.0, end / float(among))) for end in ends))

    return CausationBounds(
        share(caused * TAKEN, seen[1, 1]) if seen[1, 1] else None,
        share(caused * (1 - TAKEN), seen[0, 0]) if seen[0, 0] else None,
        share(caused, 1),
        population,
    )


def _trial_arms(table: np.ndarray) -> np.ndarray:
    for group, row in zip(_GROUPS, table, strict=True):
        if not row.any():
            raise DataError(f"The trial has no {group} units. Pass counts for both of its arms.")
    return np.eye(2)[:, :, None] * (table / table.sum(axis=1, keepdims=True))


def _disagreement(survey: np.ndarray, trial: np.ndarray) -> str:
    x, y = divmod(int(np.argmax(survey - trial)), 2)
    return (
        f"The trial and the survey cannot describe one population: {survey[x, y]:.6g} of the survey were "
        f"{_GROUPS[x]} and {_OUTCOMES[y]}, yet by the trial only {trial[x, y]:.6g} would be {_OUTCOMES[y]} "
        f"if all were {_GROUPS[x]}. Check the coding of both. A small gap may be sampling error; "
        "either source can be used alone."
    )


@watched
def instrument_bounds(
    data: Any,
    *,
    instrument: str | None = None,
    treatment: str | None = None,
    outcome: str | None = None,
    weights: str | None = None,
    treated: Any = None,
    event: Any = None,
) -> DataBounds:
    """Sharp bounds on P(outcome | do(treated)) − P(outcome | do(untreated)), given an instrument.

    `data` is counts indexed [instrument][treatment][outcome], or a DataFrame read as in `causation_bounds`.
    The instrument, which may have more than two values, must be as good as random and reach the outcome only
    through the treatment. Defiers are allowed.
    """
    columns = {"instrument": instrument, "treatment": treatment, "outcome": outcome}
    table = count_table(data, "table", columns, weights, treated, event)
    table = table[table.any(axis=(1, 2))]
    if len(table) < 2:
        raise DataError("The instrument takes only one value in these data. It needs at least two.")
    arms = table / table.sum(axis=(1, 2), keepdims=True)
    ends = mean_range(arms, IF_TREATED - IF_UNTREATED)
    if ends is None:
        raise DataError(_broken_instrument(arms))
    return DataBounds(*ends)


def _broken_instrument(arms: np.ndarray) -> str:
    sums = arms.max(axis=0).sum(axis=1)
    # Pearl's inequality is the whole test only for an instrument with two values.
    detail = (
        f"for the {_GROUPS[int(sums.argmax())]}, Σ_y max_z P(x, y | z) is {sums.max():.6g}, above 1"
        if sums.max() > 1
        else "no one mix of response types fits all values of the instrument"
    )
    return (
        f"The data break the instrumental inequality: {detail}. Unless that is sampling error, the "
        "instrument is confounded or reaches the outcome by another path. Check the coding, or use another."
    )

"""`compare_fits`: which fit best predicts a case that it has not seen, by PSIS leave-one-out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.formats.arviz_data import leave_one_out
from causalzoo.inference.checking.leave_one_out import ranked, scored_model
from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.fitting.checks import checked_fit
from causalzoo.queries.fitting.data import cases_for
from causalzoo.queries.fitting.fitted import FittedModel
from causalzoo.queries.fitting.reports import column_sums
from causalzoo.queries.fitting.results import Tabled
from causalzoo.queries.text import checks as text
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.options import check_whole
from causalzoo.scm.values import is_blank


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Tabled):
    """`table` is by fit, the best first. `pareto_k` is a DataFrame by distinct row and by fit."""

    title: str
    table: Any
    pareto_k: Any
    remarks: list[str]

    @property
    def best(self) -> str:
        return self.table.index[0]

    def plot(self, ax: Any = None) -> Any:
        """Draw each fit's distance from the best on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.fitting import draw_ranking

        return draw_ranking(self, ax)

    def rows(self) -> list[list[str]]:
        return text.ranking_rows(self)

    @property
    def notes(self) -> list[str]:
        return text.ranking_notes(self)


@watched
def compare_fits(
    fits: Mapping[str, FittedModel],
    data: Any,
    weights: Any = None,
    seed: int | None = None,
    *,
    draws: int = 1000,
    most_rows: int = 4000,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Ranking:
    """Rank fits to the same `data` by the expected log predictive density of a case that is left out.

    `data`, `weights`, `id`, `time` and `absorbing` are as they were in `fit`. Up to `draws` of each
    posterior are used. Every row is scored. Beyond `most_rows` distinct ones, the loss from leaving a case
    out is estimated on a sample, which `seed` draws and which favours the influential rows.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise QueryError("compare_fits takes fits by name, as in {'with the edge': one, 'without': other}.")
    check_whole("draws", draws, 100, 100_000)
    check_whole("most_rows", most_rows, 100, 10**10)
    settings = Settings(seed=seed, progress=progress)
    reading = {"id": id, "time": time, "absorbing": absorbing}
    every = {
        name: _own_cases(name, checked_fit(fitted, "compare_fits"), data, weights, reading)
        for name, fitted in fits.items()
    }
    _check_alike(fits, every)
    found, rows, distinct = ranked(fits, every, draws, most_rows, leave_one_out, settings)
    cases, remarks = next(iter(every.values())), []
    for name, own in found.items():
        if own.doubtful_cases:
            worst = cases.place(rows[own.pareto_k.argmax()])
            remarks.append(text.influence_note(name, own.doubtful_cases, own.k_limit, worst))
        if not fits[name].converged:
            remarks.append(text.unconverged_note(name))
    if len(rows) < distinct:
        remarks.append(text.subsample_note(distinct, len(rows)))
    table = pd.DataFrame(found.values(), pd.Index(list(found), name="fit", tupleize_cols=False))
    pareto_k = pd.DataFrame({name: own.pareto_k for name, own in found.items()}, cases.index[rows])
    title = text.ranking_title(cases.weights.sum())
    return Ranking(title, table.drop(columns=["pareto_k", "k_limit"]), pareto_k, remarks)


def _own_cases(name: str, fitted: FittedModel, data: Any, weights: Any, reading: Any) -> Cases:
    """Leaving a case out of a posterior is right only if the posterior has it in."""
    cases, report = cases_for(fitted, data, weights, **reading), fitted.report
    columns = cases.shown(cases.columns).columns
    cells, total = sum(np.count_nonzero(~is_blank(own)) for own in columns.values()), cases.weights.sum()
    sums = column_sums(cases)
    same = all(math.isclose(sums[n], own, abs_tol=1e-6) for n, own in report.sums.items() if n in columns)
    if not same or cells != report.cells or not math.isclose(total, report.cases):
        raise DataError(
            f"{name!r} was fitted to other data ({report.cases:,.10g} cases with {report.cells:,} filled "
            f"cells) than these ({total:,.10g} with {cells:,}), or to other values. Pass the data, "
            "weights= and absorbing= that fit was given."
        )
    return Cases(columns, cases.weights, cases.index)


def _check_alike(fits: Mapping[str, FittedModel], every: Mapping[str, Cases]) -> None:
    def kind(name: str, key: str) -> str:
        if key not in every[name].columns or key not in fits[name].report.scored:
            return "does not score it"
        # Over many whole numbers, a density is about the probability of rounding to each.
        column = every[name].columns[key]
        rounded = not (column % 1 > 0).any() and np.nanstd(column) > 2
        smooth = isinstance(scored_model(fits[name]).mechanisms[key].law, Continuous) and not rounded
        return "gives it a density" if smooth else "gives it a probability"

    first, *others = fits
    for other in others:
        if len(every[first]) != len(every[other]):
            raise DataError(f"{first!r} and {other!r} read different cases. Fit both to the same layout.")
        for key in {**every[first].columns, **every[other].columns}:
            kinds = kind(first, key), kind(other, key)
            if kinds[0] != kinds[1]:
                raise QueryError(
                    f"The fits differ on the column {key}: {first!r} {kinds[0]}, and {other!r} {kinds[1]}. "
                    "Their scores cannot be compared. Give both the same variables; in from_edges, a "
                    "networkx graph can hold one that has no edge."
                )
            shown = [
                ~is_blank(own.columns[key]) for own in (every[first], every[other]) if key in own.columns
            ]
            if not np.array_equal(shown[0], shown[-1]):
                raise QueryError(
                    f"{first!r} and {other!r} use different cells of {key}. Give both one absorbing=."
                )

"""`predictive_check`: do data that the fitted model makes up look like the data that it was given?"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalzoo.inference.checking.blank_rules import BlankRule
from causalzoo.inference.checking.discrepancies import Summaries
from causalzoo.inference.checking.replication import against_replicates, blank_rules, z_limit
from causalzoo.inference.fit_record import as_fitted
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.fitting.data import cases_for
from causalzoo.queries.fitting.fitted import FittedModel
from causalzoo.queries.fitting.results import Tabled
from causalzoo.queries.text.checks import check_notes, check_rows, check_title, summary_labels
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.options import check_whole


@watched
def predictive_check(
    fitted: FittedModel,
    data: Any,
    weights: Any = None,
    seed: int | None = None,
    *,
    variables: Iterable[str] | None = None,
    replicates: int = 200,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> "PredictiveCheck":
    """Set the margins and pairwise associations of `data` against those of tables drawn from the posterior.

    `data`, `weights`, `id`, `time` and `absorbing` are as in `fit`. The replicates get blanks as the data do.
    """
    source = checked_fit(fitted, "predictive_check").source
    check_whole("replicates", replicates, 20, 10_000)
    settings = Settings(seed=seed, executor=executor, progress=progress).seeded()
    cases = cases_for(fitted, data, weights, id=id, time=time, absorbing=absorbing).shown(source.mechanisms)
    summaries = Summaries(source, cases.shown(_chosen(source, cases.columns, variables)))
    rules = blank_rules(source, cases)
    columns, defined = against_replicates(fitted, cases, rules, summaries, replicates, settings)
    texts, first, second = zip(*summary_labels(source, summaries), strict=True)
    table = pd.DataFrame({"variable": first, "other": second, **columns}, pd.Index(texts, name="summary"))
    limit = z_limit(defined.sum(), replicates)
    table = table[defined].sort_values("z", key=abs, ascending=False, kind="stable")
    title = check_title(source.name, cases.weights.sum(), replicates)
    return PredictiveCheck(title, table.assign(flagged=table["z"].abs() > limit), limit, fitted, rules)


def checked_fit(fitted: Any, verb: str) -> FittedModel:
    if not isinstance(fitted, Model):
        raise QueryError(f"{verb} takes what fit(model, data) returns, not a {type(fitted).__name__}.")
    as_fitted(fitted, "posterior to check")
    assert isinstance(fitted, FittedModel)
    return fitted


def _chosen(model: Model, shown: Mapping[str, Any], variables: Iterable[str] | None) -> list[str]:
    names = shown if variables is None else [variables] if isinstance(variables, str) else list(variables)
    for name in names:
        if model.variable(name).name not in shown:
            raise DataError(f"The data never show {name}, so it cannot be checked. Leave it out.")
    if not names:
        raise DataError("There is no filled column to check. Pass data with one, or name it in variables=.")
    return [name for name in shown if name in names]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Tabled):
    """`table` has a row for each summary, the worst first. One is flagged if its `z` passes `limit`."""

    title: str
    table: Any
    limit: float
    fitted: FittedModel
    blank_rules: Mapping[str, BlankRule]

    @property
    def passed(self) -> bool:
        return not self.table["flagged"].any()

    @property
    def worst(self) -> Any:
        """The worst summary of each variable and of each pair."""
        return self.table.drop_duplicates(["variable", "other"])

    @property
    def misfits(self) -> list[tuple[str, ...]]:
        """The variables and the pairs of them that have a flagged summary, the worst first."""
        flagged = self.worst[self.worst["flagged"]]
        pairs = zip(flagged["variable"], flagged["other"], strict=True)
        return [tuple(name for name in pair if isinstance(name, str)) for pair in pairs]

    def plot(self, ax: Any = None) -> Any:
        """Draw the worst summaries on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.fitting import draw_check

        return draw_check(self, ax)

    def rows(self) -> list[list[str]]:
        return check_rows(self)

    @property
    def notes(self) -> list[str]:
        return check_notes(self)

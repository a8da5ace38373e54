"""A fitted model: the same mechanisms at the posterior's centre, with the posterior beside them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from causalzoo.inference.checking.leave_one_out import scored_model
from causalzoo.inference.fit_record import Fit, Report
from causalzoo.inference.learning.likelihood import log_likelihood
from causalzoo.inference.posterior import GIVEN, NUTS, Posterior, mixing
from causalzoo.progress import watched
from causalzoo.queries.fitting.coefficients import coefficients
from causalzoo.queries.fitting.intervals import interval, interval_arrays, standardize
from causalzoo.queries.fitting.learned import in_population, mechanisms_figure
from causalzoo.queries.fitting.support import support
from causalzoo.queries.text import fits as notes
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.mechanisms import learned_lines
from causalzoo.scm.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Printed, Fit):
    """Its answers are those at the posterior's mean or mode, and have `.interval()` and `.support`."""

    @cached_property
    def graph(self) -> Any:
        """A background is marked as hidden, since no data hold it."""
        graph = super().graph
        for name in (plan["name"] for plan in self.report.backgrounds if plan["groups"] > 1):
            graph.nodes[name]["hidden"] = True
        return graph

    @property
    def methods(self) -> dict[str, str]:
        """By parameter: "conjugate", "EM", "Laplace", "NUTS", "reweighting", or "prior" without data."""
        return {name: self.posterior.methods[name] for name in self.parameters}

    @property
    def converged(self) -> bool:
        return self.posterior.troubles.keys().isdisjoint(self.parameters)

    @watched
    def diagnostics(self) -> Any:
        """A DataFrame by parameter: its method, its largest R-hat and its smallest effective sample size.

        Only NUTS makes chains. The other methods' draws are independent, and have no R-hat.
        """
        import pandas as pd

        independent = np.array(np.nan), np.array(float(self.report.draws))
        found = {
            n: mixing(own) if self.methods[n] in (NUTS, GIVEN) else independent
            for n, own in self.draws.items()
        }
        troubles = self.posterior.troubles
        rows = [
            (self.methods[n], r.max().item(), e.min().item(), n not in troubles)
            for n, (r, e) in found.items()
        ]
        return pd.DataFrame(rows, pd.Index(found, name="parameter"), ["method", "r_hat", "ess", "converged"])

    @watched
    def log_likelihood(
        self, data: Any, draws: Mapping[str, Tensor] | None = None, **reading: Any
    ) -> np.ndarray:
        """log P(a case's filled cells) as (draws, cases), by default under the posterior's draws.

        `reading` takes `id`, `time` and `absorbing` as `fit` does. Counts play no part.
        """
        from causalzoo.queries.fitting.data import prepare

        cases = prepare(self.source, data, **reading).cases
        return log_likelihood(scored_model(self), cases, self.draws if draws is None else draws)

    @watched
    def standardize(self, answer: Any, weights: Any = None, level: float = 0.95) -> Any:
        """A cohort's answer averaged over its rows, with an interval that covers their sampling too."""
        return standardize(answer, weights, level)

    @watched
    def coefficients(self, variable: str, level: float = 0.95) -> Any:
        """A DataFrame by term of a mechanism, in the data's units: `estimate`, `lower`, `upper`."""
        return coefficients(self, variable, level)

    @watched
    def over(self, table: Any, weights: Any = None, seed: int | None = None, **reading: Any) -> "FittedModel":
        """The same mechanisms in the population of another table, which needs a column for each root.

        `weights`, and `weighting`, `cluster`, `id` and `time`, describe that table as they do in `fit`.
        """
        free, posterior, report = in_population(self, table, weights, seed, reading)
        return assemble(free, self.source, posterior, report)

    @watched
    def plot(self, data: Any, variable: str | None = None, weights: Any = None, **reading: Any) -> Any:
        """A figure of each of a diagram's mechanisms, or of one variable's, against `data`."""
        return mechanisms_figure(self, data, variable, weights, reading)

    @watched
    def to_arviz(self, data: Any = None, weights: Any = None, **reading: Any) -> Any:
        """The draws for ArviZ and, given `data`, each case's log-likelihood and predictive draws."""
        from causalzoo.queries.fitting.data import cases_for
        from causalzoo.queries.fitting.to_arviz import to_arviz

        return to_arviz(self, None if data is None else cases_for(self, data, weights, **reading))

    @watched
    def save(self, path: str | os.PathLike[str], rows: bool = False) -> None:
        """Write the fit as netCDF, for `load`.

        A diagram's file tells nothing of fewer than ten cases. With `rows` it holds the whole fit, from which
        single cases can be read.
        """
        from causalzoo.queries.fitting.saving import save

        save(self, path, rows)

    def caveats(self, answer: Any) -> list[str]:
        return super().caveats(answer) + notes.caveats(self, answer)

    def interval_of(self, answer: Any, level: float) -> Any:
        """What `answer.interval(level)` gives."""
        return interval(answer, level)

    def interval_ends(self, answer: Any, level: float) -> Any:
        return interval_arrays(answer, level)

    def support_of(self, answer: Any, measured: bool = True) -> Any:
        """What `answer.support` gives."""
        return support(answer, measured)

    def page_of(self, answer: Any) -> Page:
        return notes.answer_page(answer)

    def page(self) -> Page:
        title, *sentences = notes.summary(self)
        return title, [], [*learned_lines(self, self.blueprint), *sentences]


def assemble(free: Model, source: Model, posterior: Posterior, report: Report) -> FittedModel:
    """`free` is `source` with all that the posterior holds as its parameters."""
    values = posterior.centre
    parameters = {name: replace(own, value=values[name]) for name, own in free.parameters.items()}
    story = replace(free.story, illustrative=False)
    kept = {own.name: getattr(free, own.name) for own in fields(Model) if own.init}
    kept.update(parameters=parameters, story=story, function=None)
    blueprint = {} if free is source else getattr(free, "blueprint", {})
    return FittedModel(**kept, source=source, posterior=posterior, report=report, blueprint=blueprint)

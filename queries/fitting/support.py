"""How far the data support an answer: the share of it that rests on thin parent combinations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalzoo.inference.fit_record import as_fitted
from causalzoo.inference.identification.hidden import is_natural, verdict
from causalzoo.inference.identification.overlap import unmatched_shares
from causalzoo.inference.identification.positivity import Inquiry, thin_shares
from causalzoo.progress import watched
from causalzoo.queries.answers import Answer
from causalzoo.queries.fitting.intervals import shaped, worst_case_arrays
from causalzoo.queries.fitting.reliance import requisite
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.support import share_text, support_notes


@dataclass(frozen=True, repr=False)
class Support(Printed):
    """`shares` gives, by variable, (rows, 3): the chance of a combination with no data, with little or none,
    and of one that the data do not identify. Summed over variables, they are upper limits.

    `untouched` variables have parameters that no data bear on; `written` ones were not fitted. For want of
    the `unidentified` hidden variables the data are not shown to fix the answer; it leans on the form of
    `assumed` ones. `measurements` gives the hidden variables that are known through others, and those others.
    `instruments` gives those of each confounded cause whose effect is identified by linearity.
    `unmatched` gives, for a variable that is set, the share of cases whose like hardly ever has that state.
    """

    answer: Answer
    shares: dict[str, np.ndarray]
    untouched: list[str]
    written: list[str]
    unidentified: list[str]
    assumed: list[str]
    measurements: dict[str, list[str]]
    instruments: dict[str, list[str]]
    unmatched: dict[str, np.ndarray]

    @property
    def totals(self) -> np.ndarray:
        return np.minimum(sum(self.shares.values(), np.zeros((self.answer.asked.rows, 3))), 1)

    @property
    def none(self) -> Any:
        """The share of the answer that rests on parent combinations with no data."""
        return self.answer.by_row(self.totals[:, 0], "none")

    @property
    def little(self) -> Any:
        """The share that rests on combinations with fewer than five cases, or none."""
        return self.answer.by_row(self.totals[:, 1], "little")

    @property
    def identified(self) -> bool:
        return not self.unidentified

    @watched
    def worst_case(self, level: float = 0.95) -> Any:
        """The answer's interval if the share that no data reach could have any outcome, in the same form."""
        return shaped(self.answer, worst_case_arrays(self.answer, level))

    @property
    def table(self) -> Any:
        """The two shares by variable, averaged over a cohort's rows."""
        import pandas as pd

        rows = [np.nanmean(own[:, :2], 0) for own in self.shares.values()]
        return pd.DataFrame(rows, pd.Index(self.shares, name="variable"), ["none", "little"])

    def _rows(self) -> list[list[str]]:
        means = {name: np.nanmean(own[:, :2], 0) for name, own in self.shares.items()}
        worst = sorted(means.items(), key=lambda item: -item[1][1])[:12]
        every = [*worst, ("in all, at most", np.nanmean(self.totals[:, :2], 0))]
        return [["", "no data", "little or none"], *([name, *map(share_text, own)] for name, own in every)]

    def page(self) -> Page:
        return f"Support for {self.answer.title}", self._rows(), support_notes(self)


def support(answer: Answer, measured: bool = True) -> Support:
    """Without `measured`, the shares of thin combinations are left out, which cost further questions."""
    asked, model = answer.asked, answer.asked.model
    fit = as_fitted(model, "support")
    report, methods = fit.report, fit.posterior.methods
    nodes = [node for node in requisite(asked) if is_natural(model, node) or node.variable.agent is not None]
    names = list(dict.fromkeys(node.variable.name for node in nodes))
    untouched = [n for n in names if any(methods[own] == "prior" for own in model.mechanisms[n].parameters)]
    shares = {name: np.ones((asked.rows, 3)) for name in untouched}
    found, unlikely = verdict(fit, asked.question, names), dict[str, np.ndarray]()
    if measured:
        inquiry = Inquiry(fit, asked.question, asked.columns, asked.rows, asked.settings)
        informed = [node for node in nodes if node.variable.name not in untouched]
        thin, unlikely = thin_shares(inquiry, informed, answer.method == "sample")
        shares |= {name: np.pad(own, ((0, 0), (0, 1))) for name, own in thin.items()}
        for name, own in ({} if found.unidentified else unmatched_shares(inquiry, found, nodes)).items():
            shares[name] = np.maximum(shares.get(name, 0), own)
    written = [name for name in names if name in report.written]
    hidden = found.unidentified, found.assumed, found.measurements, found.instruments
    return Support(answer, shares, untouched, written, *hidden, unlikely)

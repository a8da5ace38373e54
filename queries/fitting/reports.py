"""What a fit used and assumed, as plain data that is printed and saved with it."""

import numpy as np

from causalzoo.inference.fit_record import Report
from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.pooling import rough_range
from causalzoo.queries.fitting.data import Prepared
from causalzoo.queries.text.support import computed_remarks
from causalzoo.scm.model import Model


def column_sums(cases: Cases) -> dict[str, float]:
    """They tell one table from another of its size, whatever the order of its rows."""
    weighted = (cases.weights != 1).any()
    return {n: float(np.nansum(own * cases.weights if weighted else own)) for n, own in cases.columns.items()}


def report_on(
    source: Model,
    prepared: Prepared,
    observed: ObservedData,
    freed: list[str],
    written: list[str],
    draws: int,
) -> Report:
    cases = observed.cases
    # Only cells that the learner derived itself make its columns differ from the table's.
    seen = {
        n: observed.seen[n] if observed.columns[n] is own else is_seen(own)
        for n, own in cases.columns.items()
    }
    filled = {name: int(own.sum()) if own.ndim else len(cases) * bool(own) for name, own in seen.items()}
    numbers = {name: own for name, own in cases.columns.items() if own.dtype.kind == "f" and filled[name]}
    return Report(
        rows=prepared.rows,
        cases=float(cases.weights.sum()),
        cells=sum(filled.values()),
        blanks=sum(len(cases) - count for count in filled.values() if count) - prepared.moot,
        ended=prepared.ended,
        draws=draws,
        ignored=prepared.ignored,
        observed=[name for name, own in observed.seen.items() if own.any()],
        hidden=observed.hidden,
        scored=list(observed.families),
        freed=freed,
        written=written,
        illustrative=source.story.illustrative,
        ranges={name: [float(np.nanmin(own)), float(np.nanmax(own))] for name, own in numbers.items()},
        remarks=list(computed_remarks(source, observed)),
        sums=column_sums(cases),
        clusters=None if cases.clusters is None else len(np.unique(cases.clusters)),
        survey=cases.survey,
        bulks={name: ends for name, own in numbers.items() if (ends := rough_range(own))},
    )

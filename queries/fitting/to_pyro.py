"""`to_pyro`: any model as a program for Pyro's own NUTS, SVI and `Predictive`."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.vagueness import with_widened_priors
from causalzoo.inference.pyro.exporting import Observer, Simulator
from causalzoo.inference.regression.population import rows_of, without_population
from causalzoo.progress import watched
from causalzoo.queries.fitting.data import prepare
from causalzoo.queries.fitting.freeing import with_free_tables, written_tables
from causalzoo.queries.fitting.programs import source_of
from causalzoo.queries.rungs import Source

_MOST_REPEATED = 10**6  # cases, beyond which a count scales its row, which Pyro cannot do if it enumerates


@watched
def to_pyro(
    model: Source, data: Any = None, weights: Any = None, *, shared: Collection[str] = (), **reading: Any
) -> Callable[[], Any]:
    """A Pyro program with no arguments, whose priors are sites under the parameters' names.

    With `data` it observes them in the plate "cases", and written tables get priors, as in `fit`, which also
    describes `weights`, `shared` and the `reading` of long data. Without, it draws one case.
    """
    source, table = source_of(model, data, shared)
    free: Any = (
        model
        if is_fitted(model)
        else with_free_tables(source, written_tables(source, getattr(source, "roots", ()))[0])
    )
    if data is None:
        rows = rows_of(free)
        written = set() if is_fitted(model) else free.parameters.keys() - source.parameters.keys()
        return Simulator(free, {*written, *(rows.parameters if rows else ())})
    cases = prepare(source, table, weights, **reading).cases
    if (cases.weights == cases.weights.round()).all() and cases.weights.sum() <= _MOST_REPEATED:
        cases = cases.take(np.arange(len(cases)).repeat(cases.weights.astype(int)))
        cases = replace(cases, weights=np.ones(len(cases)))
    if rows := rows_of(free):
        kept = {name: own for name, own in free.parameters.items() if name not in rows.parameters}
        free = replace(without_population(free), parameters=kept)
    cases = cases.counted()
    return Observer(ObservedData(with_widened_priors(free.without_agents(), cases), cases))

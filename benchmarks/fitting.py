"""Fitting tables, against pgmpy and pyAgrum.

Everyone starts from a DataFrame of labels and ends with the tables. A complete fit is timed against the
faster peer. pgmpy's EM drops every row with a blank, so EM is timed against pyAgrum alone. Its passes cost
the same for every row, so one is timed on a part of the rows, as two passes less one, and scaled.

"whole fit" runs to convergence. Our posterior draws are made when first needed, and the peers make none, so
they have a row of their own.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyagrum as gum

import causalzoo as cz
from benchmarks.networks import blanked, codes, models, to_agrum
from benchmarks.timing import Row, best_time
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.settings import Settings
from causalzoo.queries.fitting.data import prepare
from causalzoo.queries.fitting.freeing import with_free_tables, written_tables
from causalzoo.scm.tabulation import from_tables, to_tables

COMPLETE_ROWS, BLANK_ROWS, PEER_ROWS = 100_000, 5_000, 200
MOST_VARIABLES = 100


def run() -> Iterator[Row]:
    for model in models():
        if len(model.variables) <= MOST_VARIABLES:
            network = from_tables(to_tables(model), model.name)
            yield complete(network)
            yield from with_blanks(network)


def _numbered(model: cz.Model, rows: pd.DataFrame) -> pd.DataFrame:
    """The labels that `to_agrum` gives the states."""
    return pd.DataFrame(codes(model, rows), columns=rows.columns).astype(str).replace("-1", "?")


def _learner(rows: pd.DataFrame, network: gum.BayesNet) -> gum.BNLearner:
    learner = gum.BNLearner(rows, network, ["?"])
    learner.useSmoothingPrior(1e-6)
    return learner


def _gap(truth: cz.Model, ours: cz.Model, theirs: gum.BayesNet, rows: pd.DataFrame) -> float:
    """Our prior pulls a row towards its like and the peer's does not. So, in rows with 1,000 cases or more,
    our counts must give the peer's shares, and our tables must be no further from the truth than its are.
    """
    problem, point = _our_pass(truth, rows)
    counts, true = problem.expect(point).counts, {table.name: table.probs for table in to_tables(truth)}
    found = []
    for table in to_tables(ours):
        if table.name in counts:
            peer = theirs.cpt(table.name).reorganize([table.name, *reversed(table.parents)]).toarray()
            own = counts[table.name].reshape(peer.shape)
            cases = own.sum(-1, keepdims=True)
            cells = np.array([own / cases.clip(1), peer, table.probs, true[table.name]])
            found.append(cells[:, cases[..., 0] >= 1000].reshape(4, -1))
    shares, peer, fitted, right = np.hstack(found)
    return max(np.abs(shares - peer).max(), (fitted - right).std() - (peer - right).std())


def complete(model: cz.Model, size: int = COMPLETE_ROWS) -> Row:
    from pgmpy.models import DiscreteBayesianNetwork

    rows, network = cz.simulate(model, size, seed=0), to_agrum(to_tables(model))
    numbered = _numbered(model, rows)
    peers = {
        "pyAgrum": lambda: _learner(numbered, network).learnParameters(network.dag()),
        "pgmpy": lambda: DiscreteBayesianNetwork(model.graph).fit(rows),
    }
    times = {name: best_time(call, 5) for name, call in peers.items()}
    peer, fitted = min(times, key=times.__getitem__), cz.fit(model, rows)
    gap = _gap(model, fitted, peers["pyAgrum"](), rows)
    ours = best_time(lambda: cz.fit(model, rows))
    return Row("table fit", f"{model.name}, {size:,} rows", peer, ours, times[peer], 2, gap)


def _peer_em(rows: pd.DataFrame, network: gum.BayesNet, passes: int) -> gum.BayesNet:
    learner = _learner(rows, network)
    learner.useEM(1e-12, 0.0)
    learner.EMsetMaxIter(passes)
    return learner.learnParameters(network)


def _our_pass(model: cz.Model, rows: pd.DataFrame) -> tuple[Problem, np.ndarray]:
    """The whole network as one problem, and the point that holds its own tables."""
    free = with_free_tables(model, written_tables(model, ())[0])
    observed = ObservedData(free, prepare(model, rows).cases)
    problem = Problem(observed, list(observed.families.values()), free.parameters, Settings())
    return problem, np.log(problem.tables.cells(free.parameter_values) + 1e-300)


def _pass_gap(model: cz.Model, rows: pd.DataFrame, network: gum.BayesNet) -> float:
    """Between our expected counts and the sums of the peer's posteriors, for each variable's states."""
    problem, point = _our_pass(model, rows)
    counts = problem.expect(point).counts
    roots = [name for name in problem.tables.reads if not model.mechanisms[name].parents]
    engine, totals = gum.LazyPropagation(network), dict.fromkeys(roots, 0.0)
    for row in codes(model, rows):
        engine.setEvidence({name: int(code) for name, code in zip(rows, row, strict=True) if code >= 0})
        totals = {name: totals[name] + engine.posterior(name).toarray() for name in roots}
    # We leave out a row that says nothing of a variable, where the peer adds that variable's own table.
    priors = {table.name: table.probs for table in to_tables(model)}
    whole = {name: counts[name] + (len(rows) - counts[name].sum()) * priors[name] for name in roots}
    return max(np.abs(whole[name] - totals[name]).max() / len(rows) for name in roots)


def with_blanks(model: cz.Model, size: int = BLANK_ROWS, part: int = PEER_ROWS) -> Iterator[Row]:
    rows = blanked(cz.simulate(model, size, seed=0), 0.2, np.random.default_rng(0))
    network, some = to_agrum(to_tables(model)), _numbered(model, rows.iloc[:part])
    one, two = (best_time(partial(_peer_em, some, network, passes), 3) for passes in (1, 2))
    theirs, gap = (two - one) * size / part, _pass_gap(model, rows.iloc[:part], network)
    problem, point = _our_pass(model, rows)
    case, whole = f"{model.name}, {size:,} rows, 20% blank", partial(cz.fit, model, rows, progress=False)
    yield Row("EM pass", case, "pyAgrum", best_time(lambda: problem.expect(point)), theirs, 100, gap)
    yield Row("whole fit", case, "ten pyAgrum passes", best_time(whole), 10 * theirs, 50, gap)
    yield Row(
        "fit and draws", case, "ten pyAgrum passes", best_time(lambda: whole().draws), 10 * theirs, 1, gap
    )


if __name__ == "__main__":
    for row in run():
        print(f"{row.work}: {row.case}: {row.ratio:.1f} times {row.peer}, within {row.disagreement:.1e}")

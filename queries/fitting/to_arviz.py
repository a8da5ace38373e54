"""A fit's draws as ArviZ takes them."""

from typing import Any

import numpy as np

from causalzoo.formats.arviz_data import inference_data
from causalzoo.inference.checking.leave_one_out import scored_model
from causalzoo.inference.checking.replication import at_draws, simulated
from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.learning.conjugate import reads_by_parents
from causalzoo.inference.learning.likelihood import log_likelihood
from causalzoo.scm.errors import TooLargeError

_MOST_CELLS = 2**27  # draws × cases × arrays


def to_arviz(fit: Fit, cases: Cases | None) -> Any:
    posterior = fit.posterior
    groups = {"posterior": {name: own.numpy() for name, own in fit.draws.items()}}
    if posterior.diverging is not None:
        groups["sample_stats"] = {"diverging": posterior.diverging}
    observed = {}
    if cases is not None:
        observed, groups["log_likelihood"], groups["posterior_predictive"] = _by_case(fit, cases)
    chained = {
        group: {
            _plain(n): own.reshape(posterior.chains, -1, *own.shape[1:]).copy() for n, own in arrays.items()
        }
        for group, arrays in groups.items()
    }
    chained["observed_data"] = {_plain(name): own for name, own in observed.items()}
    coords, dims = _table_axes(fit)
    dims |= {_plain(name): ["case"] for name in ("cases", *observed)}
    found = inference_data(chained, coords, dims)
    found["posterior"].attrs.update(posterior.attributes)
    return found


def _by_case(fit: Fit, cases: Cases) -> tuple[dict[str, np.ndarray], ...]:
    """The data, their log-likelihood and replicates of them. A row with a count is that many cases."""
    names = list(cases.shown(cases.columns).columns)
    whole = not cases.survey and (cases.weights == cases.weights.round()).all()
    size, count = int(cases.weights.sum()) if whole else len(cases), fit.report.draws
    if count * size * (len(names) + 1) > _MOST_CELLS:
        raise TooLargeError(
            f"{count:,} draws of {size:,} cases and {len(names)} variables pass the limit of {_MOST_CELLS:,} "
            "numbers. Pass fewer rows, or none. compare_fits scores any number of them."
        )
    rows = np.arange(len(cases)).repeat(cases.weights.astype(int) if whole else 1)
    logs = log_likelihood(scored_model(fit), cases, fit.draws)[:, rows] * (1 if whole else cases.weights)
    replicates = [simulated(own, names, size, (0, i)) for i, own in enumerate(at_draws(fit, count))]
    columns = {name: cases.columns[name][rows] for name in names}
    observed = {
        n: own if own.dtype.kind == "f" or own.min() >= 0 else np.where(own < 0, np.nan, own)
        for n, own in columns.items()
    }
    return observed, {"cases": logs}, {name: np.stack([own[name] for own in replicates]) for name in names}


def _plain(name: str) -> str:
    return name.replace("/", "_")


def _table_axes(fit: Fit) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The states along each axis of the parameters that are one variable's table."""
    coords, dims = {}, {}
    for variable in reversed(list(fit.mechanisms.values())):
        members = [fit.mechanisms[name] for name in (*variable.parents, variable.name)]
        shape = tuple(len(own.states or ()) for own in members)
        if reads_by_parents(variable) and fit.parameters[variable.parameters[0]].value.shape == shape:
            axes = {_plain(own.name) + "_state": list(map(str, own.states or ())) for own in members}
            coords.update(axes)
            dims[_plain(variable.parameters[0])] = list(axes)
    return coords, dims

"""A mechanism beside the data: both of their means, in bins of each parent."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from causalzoo.inference.learning.cases import Cases, as_tensors
from causalzoo.inference.regression.blueprints import Plan, causes_of
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

_BINS = 20
_CASES_A_BIN = 15


class Binned(NamedTuple):
    """`at` holds each bin's mean of the parent, or the index of its state. A discrete variable's mean is the
    share of one `state`.
    """

    parent: int
    state: int | None
    at: np.ndarray
    observed: np.ndarray
    errors: np.ndarray
    fitted: np.ndarray


def binned(model: Model, plans: Sequence[Plan], cases: Cases) -> Iterator[Binned]:
    """For each parent of the variables that share a mechanism, from the cases that show them all."""
    parts = [own for plan in plans if (own := _rows(model, plan, cases)) is not None]
    if not parts:
        return
    weights, observed, fitted, *parents = map(np.concatenate, zip(*parts, strict=True))
    state = None
    if plans[0]["states"] is not None:
        state = 1 if fitted.shape[1] == 2 else int(np.bincount(observed).argmax())
        observed, fitted = observed == state, fitted[:, state]
    for place, values in enumerate(parents):
        count = int(np.clip(weights.sum() // _CASES_A_BIN, 2, _BINS))
        few = values.dtype.kind != "f" or len(np.unique(values)) <= count
        edges = np.unique(values)[1:] if few else np.quantile(values, np.linspace(0, 1, count + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, values, "right"), return_inverse=True)[1]
        totals = np.bincount(bins, weights)
        at, seen, made, squares = (
            np.bincount(bins, weights * own) / totals
            for own in (values, observed, fitted, (observed - fitted) ** 2)
        )
        yield Binned(place, state, at, seen, np.sqrt(squares / totals), made)


def _rows(model: Model, plan: Plan, cases: Cases) -> list[np.ndarray] | None:
    columns = {}
    for name in (plan["name"], *causes_of(plan)):
        own = model.mechanisms[name]
        if not own.parents and not own.law.noise:
            columns[name] = np.full(len(cases), own.law_given({}).push(torch.zeros(())).item())
        elif name in cases.columns:
            columns[name] = cases.columns[name]
        else:
            return None
    rows = ~np.any([is_blank(own) for own in columns.values()], 0) & (cases.weights > 0)
    if not rows.any():
        return None
    columns = {name: own[rows] for name, own in columns.items()}
    law = model.mechanisms[plan["name"]].law_given({**model.parameter_values, **as_tensors(columns)})
    mean = (
        vars(law)["probs"].expand(rows.sum(), -1)
        if plan["states"]
        else vars(law)["distribution"].mean.expand(rows.sum())
    )
    return [
        cases.weights[rows],
        columns[plan["name"]],
        mean.numpy(),
        *(columns[name] for name in plan["parents"]),
    ]

"""Both tails of the families for which torch lacks a quantile function or loses the upper tail.

They rest on `scipy.special`, since `scipy.stats` takes a second to import and is slow for counts.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch import distributions as families

from causalzoo.inference.numerics.roots import root

Pair = tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]


class Tails(NamedTuple):
    """P(X ≤ x) and P(X > x), as functions of the `parameters` and then x. A count has no `inverses`."""

    parameters: Callable[[Any], tuple[Tensor, ...]]
    chances: Pair
    inverses: Pair | None = None


TAILED = (
    *(families.Beta, families.Gamma, families.StudentT, families.FisherSnedecor, families.Gumbel),
    *(families.HalfNormal, families.Poisson, families.Binomial, families.Geometric),
    *(families.NegativeBinomial, dist.GammaPoisson),
)


@cache
def _tails(kind: type) -> Tails:
    from scipy import special as s

    failures = (lambda n, p, k: s.betainc(n, k + 1, p), lambda n, p, k: s.betainc(k + 1, n, 1 - p))
    table = {
        families.Beta: Tails(
            lambda d: (d.concentration1, d.concentration0),
            (s.betainc, s.betaincc),
            (s.betaincinv, s.betainccinv),
        ),
        families.Gamma: Tails(
            lambda d: (d.concentration, d.rate),
            (lambda a, rate, x: s.gammainc(a, rate * x), lambda a, rate, x: s.gammaincc(a, rate * x)),
            (lambda a, rate, p: s.gammaincinv(a, p) / rate, lambda a, rate, p: s.gammainccinv(a, p) / rate),
        ),
        families.StudentT: Tails(
            lambda d: (d.df, d.loc, d.scale),
            (lambda n, m, w, x: s.stdtr(n, (x - m) / w), lambda n, m, w, x: s.stdtr(n, (m - x) / w)),
            (
                lambda n, m, w, p: m - w * abs(s.stdtrit(n, p)),
                lambda n, m, w, p: m + w * abs(s.stdtrit(n, p)),
            ),
        ),
        families.FisherSnedecor: Tails(
            lambda d: (d.df1, d.df2), (s.fdtr, s.fdtrc), (s.fdtri, lambda a, b, p: 1 / s.fdtri(b, a, p))
        ),
        families.Gumbel: Tails(
            lambda d: (d.loc, d.scale),
            (lambda m, w, x: np.exp(-np.exp((m - x) / w)), lambda m, w, x: -np.expm1(-np.exp((m - x) / w))),
            (lambda m, w, p: m - w * np.log(-np.log(p)), lambda m, w, p: m - w * np.log(-np.log1p(-p))),
        ),
        families.HalfNormal: Tails(
            lambda d: (d.scale * 2**0.5,),
            (lambda w, x: s.erf(x / w), lambda w, x: s.erfc(x / w)),
            (lambda w, p: w * s.erfinv(p), lambda w, p: w * s.erfcinv(p)),
        ),
        # As the limit of a binomial, since `pdtrc` is 4% off in the upper tail of a mean of ten million.
        families.Poisson: Tails(
            lambda d: (d.rate,),
            (lambda mean, k: s.pdtr(k, mean), lambda mean, k: s.betainc(k + 1, 1e30, mean / 1e30)),
        ),
        families.Binomial: Tails(
            lambda d: (d.total_count, d.probs),
            (
                lambda n, p, k: np.where(k >= n, 1.0, s.betainc(n - k, k + 1, 1 - p)),
                lambda n, p, k: np.where(k >= n, 0.0, s.betainc(k + 1, n - k, p)),
            ),
        ),
        families.Geometric: Tails(
            lambda d: ((-d.probs).log1p(),),
            (lambda log, k: -np.expm1((k + 1) * log), lambda log, k: np.exp((k + 1) * log)),
        ),
        families.NegativeBinomial: Tails(lambda d: (d.total_count, 1 - d.probs), failures),
        dist.GammaPoisson: Tails(lambda d: (d.concentration, d.rate / (1 + d.rate)), failures),
    }
    return next(table[own] for own in kind.__mro__ if own in table)


def chances(distribution: Any, value: Tensor) -> tuple[Tensor, Tensor]:
    """P(X ≤ value) and P(X > value), each with all its digits."""
    tails = _tails(distribution.__class__)
    at, *given = _arrays(value.floor() if tails.inverses is None else value, *tails.parameters(distribution))
    with np.errstate(all="ignore"):
        below = np.asarray(tails.chances[0](*given, at))
        above, upper = np.array(1 - below), below > 0.5
        above[upper] = tails.chances[1](*(own[upper] for own in given), at[upper])
    return torch.as_tensor(below, device=value.device), torch.as_tensor(above, device=value.device)


def quantile(distribution: Any, tail: Tensor, z: Tensor) -> Tensor:
    """The value that leaves the probability `tail` beyond it, on the side of the normal score `z`."""
    tails = _tails(distribution.__class__)
    guess = distribution.mean + distribution.stddev * z if tails.inverses is None else z
    tail, upper, start, *given = _arrays(tail, z > 0, guess, *tails.parameters(distribution))
    found = np.empty(tail.shape)
    with np.errstate(all="ignore"):
        for side, rows in enumerate((~upper, upper)):
            own, chance, sign = [one[rows] for one in given], tails.chances[side], 1 - 2 * side
            if tails.inverses is None:
                found[rows] = _least_count(chance, sign, own, tail[rows], start[rows])
                continue
            found[rows] = tails.inverses[side](*own, tail[rows])
            if (lost := rows & np.isnan(found)).any():  # SciPy gives up on some of a beta's far tails
                found[lost] = _solved(chance, sign, [one[lost] for one in given], tail[lost])
    return torch.as_tensor(found, device=z.device)


def _arrays(*tensors: Tensor) -> Any:
    return np.broadcast_arrays(*(tensor.detach().cpu().numpy() for tensor in tensors))


def _solved(chance: Any, sign: int, given: list[Any], tail: Any) -> np.ndarray:
    ends = np.full(len(tail), -745.0), np.full(len(tail), 709.0)
    return np.exp(root(lambda log: sign * (chance(*given, np.exp(log)) - tail), *ends))


def _least_count(chance: Any, sign: int, given: list[Any], tail: Any, guess: Any) -> np.ndarray:
    """The least count whose `chance` has risen (or, with the `sign` -1, fallen) to `tail`.

    Steps double away from the `guess`, and then the range is halved, so most take two or three tries.
    """
    low, high = np.full(len(tail), -1.0), np.full(len(tail), np.inf)
    rows, count = np.arange(len(tail)), np.floor(guess).clip(0)
    step = np.ceil(np.spacing(count))
    alike = all(len(own) and own.min() == own.max() for own in given)
    while len(rows):
        tried, back = np.unique(count, return_inverse=True) if alike else (count, slice(None))
        found = chance(*(own[0 if alike else rows] for own in given), tried)[back]
        reached = sign * found >= sign * tail[rows]
        high[rows[reached]], low[rows[~reached]] = count[reached], count[~reached]
        least, most = low[rows], high[rows]
        middle = np.floor((least + most) / 2)
        count = np.where(reached, np.maximum(most - step, middle), np.minimum(least + step, middle))
        going = (least < count) & (count < most)
        rows, count, step = rows[going], count[going], 2 * step[going]
    return high

"""A smooth, costly function on many points, from its values on a few."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor


def interpolated(function: Callable[[Tensor], Tensor], points: Tensor, nodes: int, error: float) -> Tensor:
    """`function(points)`, for one that is the same all along their last axis.

    It is called on them all if they are few, or if Chebyshev's series has not fallen to the `error`.
    """
    if points.shape[-1:].numel() <= 2 * nodes or torch.is_grad_enabled():
        return function(points)
    places, to_series = map(points.new_tensor, _basis(nodes))
    low, high = points.aminmax(dim=-1, keepdim=True)
    middle, half = (low + high) / 2, ((high - low) / 2).clamp(min=1e-300)
    series = function(middle + half * places) @ to_series
    if not series[..., -2:].abs().max() < error:
        return function(points)
    first, *others = series.unsqueeze(-2).unbind(-1)
    twice, now, last = 2 * (points - middle) / half, 0 * first, 0 * first
    for coefficient in reversed(others):  # Clenshaw's recurrence
        now, last = torch.addcmul(coefficient - last, twice, now), now
    return torch.addcmul(first - last, twice, now, value=0.5)


@cache
def _basis(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    places = chebyshev.chebpts1(nodes)
    return places, np.linalg.inv(chebyshev.chebvander(places, nodes - 1)).T

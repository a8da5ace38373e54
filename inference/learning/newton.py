"""Find the maximum of a smooth log density by Newton steps, with the curvature reused between them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.errors import ModelError

Density = Callable[[Tensor], Tensor]


class Maximum(NamedTuple):
    """`inverse` approximates the inverse of the curvature there."""

    point: np.ndarray
    inverse: np.ndarray
    converged: bool


def value_and_gradient(density: Density, point: np.ndarray) -> tuple[float, np.ndarray]:
    """The log density is -inf where the parameters make no valid law."""
    with torch.enable_grad():
        free = torch.tensor(point, requires_grad=True)
        try:
            log_density = density(free)
        except (ModelError, ValueError):
            return -math.inf, np.zeros_like(point)
        return differentiated(log_density, free)


def differentiated(log_density: Tensor, free: Tensor) -> tuple[float, np.ndarray]:
    gradient = torch.autograd.grad(log_density, free)[0].numpy() if len(free) else np.zeros(0)
    sound = math.isfinite(log_density.item()) and np.isfinite(gradient).all()
    return (log_density.item(), gradient) if sound else (-math.inf, np.zeros_like(gradient))


def curvature(density: Density, point: np.ndarray) -> np.ndarray:
    """Minus the Hessian."""
    if not len(point):
        return np.zeros((0, 0))
    with torch.enable_grad():
        try:
            matrix = -torch.autograd.functional.hessian(density, torch.tensor(point)).numpy()
        except (RuntimeError, NotImplementedError):  # an operation with no second derivative
            matrix = np.array(math.nan)
    if not np.isfinite(matrix).all():
        steps = 1e-5 * np.maximum(np.abs(point), 1)
        matrix = differenced(lambda at: value_and_gradient(density, at)[1], point, steps)
    return (matrix + matrix.T) / 2


def differenced(
    gradient: Callable[[np.ndarray], np.ndarray], point: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Minus the Hessian, from differences of the gradient."""
    changes = [gradient(point - move) - gradient(point + move) for move in np.diag(steps)]
    matrix = np.array(changes) / (2 * steps[:, None])
    return (matrix + matrix.T) / 2


def positive_definite(matrix: np.ndarray, power: float = 1) -> np.ndarray:
    """The matrix, or for -1 its inverse, with the eigenvalues made positive in any units of the axes."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors = vectors * scale[:, None] ** power
    return (vectors * np.maximum(np.abs(values), 1e-13) ** power) @ vectors.T


def maximize(
    density: Density, point: np.ndarray, inverse: np.ndarray | None, close: float, most: int
) -> Maximum:
    """Stops when the maximum is within `close`, a squared distance in standard deviations."""
    log_density, gradient = value_and_gradient(density, point)
    age = 1
    for _ in range(most):
        if inverse is None:
            inverse, age = positive_definite(curvature(density, point), -1), 0
        step = inverse @ gradient
        decrement = gradient @ step
        if decrement < max(close, 1e-14 * abs(log_density)):
            return Maximum(point + step, inverse, True)
        for length in 0.3 ** np.arange(30 if age == 0 else 4):
            new_log_density, new_gradient = value_and_gradient(density, point + length * step)
            if new_log_density > log_density + 1e-4 * length * decrement:
                break
        else:
            if age == 0:
                return Maximum(point, inverse, decrement < 1e-2)
            inverse = None
            continue
        moved, change = length * step, gradient - new_gradient
        point, log_density, gradient, age = point + moved, new_log_density, new_gradient, age + 1
        secant = moved @ change
        if secant <= 0 or (age > 3 + len(point) // 4 and decrement > 1):
            inverse = None
        else:  # the update of Broyden, Fletcher, Goldfarb and Shanno
            pulled = inverse @ change
            cross = np.outer(moved, pulled)
            inverse = (
                inverse + ((1 + change @ pulled / secant) * np.outer(moved, moved) - cross - cross.T) / secant
            )
    return Maximum(
        point, positive_definite(curvature(density, point), -1) if inverse is None else inverse, False
    )

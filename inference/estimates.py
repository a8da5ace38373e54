"""What an engine gives back: arrays with a row for each row of evidence, or draw of the parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

ANSWERED, IMPOSSIBLE, TOO_FEW_DRAWS = 0, 1, 2
_WHEN_EXACT = {"probs_error": 0, "means_error": 0, "samples": 1, "effective_samples": 1}


@dataclass(slots=True)
class Estimate:
    """Rows whose `status` is not ANSWERED hold NaN.

    `probs` is (rows, cells), over the product of `domains`, if every target has finitely many values. A
    domain holds indices for a discrete target and otherwise numbers. `means` and `spreads` (standard
    deviations) are (rows, targets), if the engine found them directly. Errors are None when exact.
    `mixture` answers a `whole` question: (rows, components, 3), as `distributions.packed` makes it.
    `absent` is the share of cases that are left out because they never draw a target.
    """

    method: str
    status: np.ndarray
    domains: Sequence[np.ndarray] | None = None
    probs: np.ndarray | None = None
    means: np.ndarray | None = None
    spreads: np.ndarray | None = None
    probs_error: np.ndarray | None = None
    means_error: np.ndarray | None = None
    samples: np.ndarray | None = None
    effective_samples: np.ndarray | None = None
    couplings: Mapping[str, str] = field(default_factory=dict)
    mixture: np.ndarray | None = None
    cases: np.ndarray | None = None
    absent: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, rows: np.ndarray) -> "Estimate":
        return replace(self, **{name: array[rows] for name, array in self.arrays().items()})

    def row(self, row: int) -> "Estimate":
        """One row of an exact table or of its moments: what `take` gives, several times sooner."""
        at, probs, means, spreads = slice(row, row + 1), self.probs, self.means, self.spreads
        return Estimate(
            self.method,
            self.status[at].copy(),
            self.domains,
            None if probs is None else probs[at].copy(),
            None if means is None else means[at].copy(),
            None if spreads is None else spreads[at].copy(),
            couplings=self.couplings,
        )

    def put(self, rows: np.ndarray, better: "Estimate") -> None:
        """Let `better` answer some `rows` instead."""
        order = np.arange(len(self.status))
        order[rows] = len(order) + np.arange(len(rows))
        for name, array in concatenated([self, better]).take(order).arrays().items():
            setattr(self, name, array)

    def moments(self, numbers: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Means and spreads, where `numbers` gives what each value of each domain counts as."""
        assert self.probs is not None
        grid = np.stack([axis.ravel() for axis in np.meshgrid(*numbers, indexing="ij")], -1)
        means = self.probs @ grid
        variances = np.einsum("rc,rct->rt", self.probs, (grid - means[:, None]) ** 2)
        return means, np.sqrt(np.maximum(variances, 0))


def concatenated(parts: Sequence[Estimate]) -> Estimate:
    """One estimate from those of several blocks of rows, which different engines may have answered."""
    if len(parts) == 1:
        return parts[0]
    arrays: dict[str, Any] = {}
    for name, example in {name: own for part in parts for name, own in part.arrays().items()}.items():
        blocks = [getattr(part, name) for part in parts]
        if name in _WHEN_EXACT:
            fillers = [np.full(part.status.shape + example.shape[1:], _WHEN_EXACT[name]) for part in parts]
            blocks = [filler if own is None else own for own, filler in zip(blocks, fillers, strict=True)]
        if name == "mixture":
            most = max(own.shape[1] for own in blocks)
            blocks = [np.pad(own, ((0, 0), (0, most - own.shape[1]), (0, 0))) for own in blocks]
        arrays[name] = None if any(own is None for own in blocks) else np.concatenate(blocks)
    if arrays.get("probs") is None:
        arrays.update(domains=None, probs_error=None)
    method = next((part.method for part in parts if part.method != "exact"), "exact")
    return replace(parts[0], method=method, **arrays)

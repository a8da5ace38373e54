"""Data as the learner takes them: a column of codes or numbers a variable, and a weight a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.units import Units
from causalzoo.scm.values import is_blank


@dataclass(frozen=True)
class Cases:
    """A column holds indices of states (-1 for a blank) or numbers (NaN). `index` names the rows.

    `weights`, `clusters` and `survey` are as in `Units`.
    """

    columns: Mapping[str, np.ndarray]
    weights: np.ndarray
    index: Any
    clusters: np.ndarray | None = None
    survey: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> "Cases":
        columns = {name: column[rows] for name, column in self.columns.items()}
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(
            self, columns=columns, weights=self.weights[rows], index=self.index[rows], clusters=clusters
        )

    def thinned(self, most: int) -> "Cases":
        return self.take(np.arange(0, len(self), len(self) // most + 1))

    def counted(self) -> "Cases":
        """Without the rows of weight zero."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def shown(self, names: Iterable[str]) -> "Cases":
        """With the columns of those of `names` that have a filled cell."""
        columns = {name: self.columns[name] for name in names if is_seen(self.columns.get(name)).any()}
        return replace(self, columns=columns)

    def units(self, seed: int = 0) -> Units:
        return Units(self.weights, self.clusters, self.survey, seed)

    def place(self, row: int) -> str:
        """Such as "Line 7" or "patient 12"."""
        unit = {None: "Row", "line": "Line", "row": "Row"}.get(self.index.name, self.index.name)
        return f"{unit} {self.index[row]}"


def is_seen(column: np.ndarray | None) -> Any:
    """Which cells are filled: an array, or one truth value if all rows agree."""
    if column is None:
        return np.False_
    seen = ~is_blank(column)
    return np.True_ if seen.all() else seen if seen.any() else np.False_


def filled(column: np.ndarray) -> np.ndarray:
    """The column with a harmless value in each blank, for rows whose result is not used."""
    if column.dtype.kind != "f":
        return np.maximum(column, 0)
    blank = np.isnan(column)
    return np.where(blank, 1.0 if blank.all() else column[blank.argmin()], column) if blank.any() else column


def as_tensors(columns: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {
        name: torch.tensor(column, dtype=torch.float64 if column.dtype.kind == "f" else torch.long)
        for name, column in columns.items()
    }

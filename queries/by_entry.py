"""From the name of a whole vector, or of a program's argument, to the variables that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from causalzoo.inference.as_drawn import forgive_rounding
from causalzoo.scm.errors import QueryError
from causalzoo.scm.expressions import widened
from causalzoo.scm.model import Model
from causalzoo.scm.policy import Policy, Under


def given_by_entry(model: Model, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """A vector's entry that is None or NaN is not seen."""
    found: dict[str, Any] = {}
    for name, value in given.items():
        labels = _labels(model, name)
        if labels.ndim:
            own = {label: v for label, v in _paired(name, labels, value) if v is not None and v == v}
            forgive_rounding(model, own, labels)
        _add(found, own if labels.ndim else {labels.item(): value})
    return found


def do_by_entry(model: Model, do: Mapping[str, Any]) -> Mapping[str, Any]:
    found: dict[str, Any] = {}
    for name, value in do.items():
        labels = _labels(model, name)
        if isinstance(value, Policy):
            reads = [_labels(model, read) for read in value.reads]
            if labels.ndim and name in value.reads:
                raise QueryError(
                    f"A policy for the whole of {name} cannot read {name}. Give each entry a policy that "
                    f"reads that entry, as for {labels.flat[0]!r}."
                )
            if labels.ndim or any(read.ndim or read.item() not in value.reads for read in reads):
                names, shapes = [n for read in reads for n in read.flat], tuple(read.shape for read in reads)
                rules = {i: Policy(names, _Entry(value.rule, shapes, i)) for i in np.ndindex(labels.shape)}
                _add(found, {labels.item(i): rule for i, rule in rules.items()})
                continue
        whole = not labels.ndim or isinstance(value, Under)
        _add(found, dict.fromkeys(labels.flat, value) if whole else dict(_paired(name, labels, value)))
    return found


def table_by_entry(model: Model, frame: Any) -> Any:
    """A column whose cells are whole vectors becomes a column for each entry."""
    for name in [name for name in model.vectors if name in frame.columns]:
        labels = model.vectors[name]
        if not any(label in frame.columns for label in labels.flat):
            blank = np.full(labels.shape, np.nan)
            rows = [
                blank if labels.ndim and np.ndim(cell) == 0 and cell != cell else cell for cell in frame[name]
            ]
            cells = [[v for _, v in _paired(name, labels, row)] for row in rows] if labels.ndim else None
            columns = [frame[name]] if cells is None else np.array(cells, float).reshape(-1, labels.size).T
            frame = frame.drop(columns=name).assign(**dict(zip(labels.flat, columns, strict=True)))
    return frame


def _labels(model: Model, name: str) -> np.ndarray:
    return model.vectors[name] if name in model.vectors else np.array(model.variable(name).name, object)


def _paired(name: str, labels: np.ndarray, value: Any) -> list[tuple[str, Any]]:
    value = widened(value.detach().cpu()) if isinstance(value, torch.Tensor) else value
    if hasattr(value, "iloc") and set(value.index) == set(labels.flat):
        return list(value.items())
    value = value.tolist() if hasattr(value, "tolist") else value
    if not labels.ndim:
        return [(labels.item(), value)]
    if not isinstance(value, list | tuple) or len(value) != len(labels):
        raise QueryError(
            f"{name} has the shape {labels.shape}, but it was given {value!r}. Give a value for each entry, "
            f"or name some entries, as in {labels.flat[0]!r}."
        )
    return [pair for i, part in enumerate(value) for pair in _paired(name, labels[i, ...], part)]


def _add(found: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name in found.keys() & more.keys():
        raise QueryError(f"{name} is given twice, under two names. Give it once.")
    found.update(more)


@dataclass(frozen=True)
class _Entry:
    """One entry of the result of a rule that reads whole vectors, of the `shapes`."""

    rule: Any
    shapes: tuple[tuple[int, ...], ...]
    index: tuple[int, ...]

    def __call__(self, *values: Any) -> Any:
        rest, arguments = list(values), []
        for shape in self.shapes:
            own = [rest.pop(0) for _ in np.ndindex(shape)]
            arguments.append(
                torch.stack([torch.as_tensor(one) for one in own]).reshape(shape) if shape else own[0]
            )
        result = self.rule(*arguments)
        for position in self.index:
            result = result[position]
        return result

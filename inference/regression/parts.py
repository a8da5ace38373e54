"""The parts of which a family builds a mechanism: regressions on its parents, and the shape of its noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from causalzoo.inference.learning.units import Units
from causalzoo.inference.regression.glm import Fit, Sample
from causalzoo.inference.regression.regression import Guide, Regression, regress
from causalzoo.inference.regression.shapes import NORMAL_SHAPE, Shape
from causalzoo.inference.regression.terms import Columns, Factor, Predictor
from causalzoo.scm.expressions import Call, Constant, Expression, Input, constant

MEAN, SPREAD, SHAPE, ZEROS, TOPS = "coefficients", "spread", "shape", "zeros", "tops"
THRESHOLD = "\0threshold"  # the input that says which of an ordinal variable's cuts is meant


@dataclass(frozen=True)
class Observations:
    """The rows of one mechanism: its parents' `values`, its own, and the case that each row belongs to."""

    values: Mapping[str, np.ndarray]
    response: np.ndarray
    cases: np.ndarray
    units: Units

    @property
    def weights(self) -> np.ndarray:
        return self.units.weights[self.cases]

    def take(self, rows: np.ndarray) -> "Observations":
        values = {name: own[rows] for name, own in self.values.items()}
        return Observations(values, self.response[rows], self.cases[rows], self.units)


@dataclass(frozen=True)
class PartFitter:
    """Fits the `parts` that a family asks for. One that is there already keeps its terms."""

    rows: Observations
    guide: Guide
    random: np.random.Generator
    parts: dict[str, Regression | Shape] = field(default_factory=dict)

    @property
    def response(self) -> np.ndarray:
        return self.rows.response

    def where(self, kept: np.ndarray) -> "PartFitter":
        return self if kept.all() else replace(self, rows=self.rows.take(np.flatnonzero(kept)))

    def regress(
        self, part: str, response: np.ndarray, link: str, states: tuple[int, int] | None = None
    ) -> Fit:
        """A mean. With `states` it is the log odds of the second of them against the first."""
        rows, before = self.rows, self.parts.get(part)
        sample = Sample(Columns(rows.values, len(response)), response, link, rows.cases, rows.units)
        if isinstance(before, Regression):
            found = before.refitted(sample)
        else:
            found = replace(regress(sample, self.guide, self.random), states=states)
        self.parts[part] = found
        return found.fit

    def cumulative(self, levels: np.ndarray, count: int) -> None:
        """The log odds of passing each of the cuts between `count` ordered levels.

        Each row stands once for each cut, and so the cuts' effects are those of one more parent.
        """
        if count == 2:
            self.regress(MEAN, levels * 1.0, "logit", (0, 1))
            return
        every, cuts = np.divmod(np.arange(len(levels) * (count - 1)), count - 1)
        rows, guide = self.rows.take(every), self.guide
        own = tuple((Factor(THRESHOLD, "is", cut),) for cut in range(1, count - 1))
        guide = replace(
            guide,
            sizes={**guide.sizes, THRESHOLD: count - 1},
            formula=None if guide.formula is None else (*own, *guide.formula),
            causes={**guide.causes, THRESHOLD: []},
        )
        rows = replace(rows, values={**rows.values, THRESHOLD: cuts.astype(np.int16)})
        replace(self, rows=rows, guide=guide).regress(MEAN, (levels[every] > cuts) * 1.0, "logit")

    def spread(self, squares: np.ndarray, learned: bool = True) -> np.ndarray:
        """The log of the mean of `squares`, which follows the parents if it is `learned`."""
        guide = replace(self.guide, formula=None if learned else (), causes={}, members=1, main=False)
        floor = 1e-6 * squares.mean() if learned and len(squares) else 0
        return replace(self, guide=guide).regress(SPREAD, np.maximum(squares, floor), "variance").eta

    def shape(self, residuals: np.ndarray) -> None:
        knots = len(self.parts[SHAPE].value) if SHAPE in self.parts else None
        self.parts[SHAPE] = Shape(residuals, self.rows.cases, self.rows.units, knots)


@dataclass(frozen=True)
class Parts:
    """A mechanism's parts as expressions of its `parents` and of parameters such as "spread(`key`)"."""

    predictors: Mapping[str, Predictor]
    knots: int
    key: str
    parents: Sequence[str]

    def predictor(self, part: str, cut: int = 0) -> Expression:
        predictor = self.predictors[part]
        coefficients = Input((len(predictor.terms),), f"{part}({self.key})")
        if not any(predictor.terms):
            return Call((), Predictor((), predictor.terms), (coefficients,))
        inputs = *(Input((), parent) for parent in self.parents), constant(torch.tensor(cut))
        return Call((), predictor, (coefficients, *inputs[: len(predictor.inputs)]))

    def shape(self) -> Expression:
        if self.knots:
            return Input((self.knots,), f"{SHAPE}({self.key})")
        return constant(torch.from_numpy(NORMAL_SHAPE))


@dataclass(frozen=True)
class KnownParts:
    """The same as constants, for one value of each part and some arrays of the `parents`."""

    predictors: Mapping[str, Predictor]
    values: Mapping[str, np.ndarray]
    parents: Sequence[np.ndarray]

    def predictor(self, part: str, cut: int = 0) -> Expression:
        predictor = self.predictors[part]
        inputs = dict(zip(predictor.inputs, (*self.parents, np.array(cut)), strict=False))
        return Constant((), torch.as_tensor(predictor.at(self.values[part], inputs)))

    def shape(self) -> Expression:
        return constant(torch.from_numpy(self.values[SHAPE]))


AnyParts = Parts | KnownParts

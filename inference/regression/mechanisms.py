"""A learned mechanism as plain data, from which its law and its parameters are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.distributions import Normal as NormalPrior

from causalzoo.inference.regression import families
from causalzoo.inference.regression.families import FAMILIES, Family
from causalzoo.inference.regression.parts import MEAN, SHAPE, SPREAD, KnownParts, Parts
from causalzoo.inference.regression.terms import Predictor
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.laws import Law
from causalzoo.scm.model import Parameter


@dataclass(frozen=True)
class Mechanism:
    """A family, and the terms of each of its regressions. `knots` is the size of its noise's shape, if any.

    For each regression, `widths` are its coefficients' prior spreads, `chosen` the places of the likeliest
    learned terms, and `cases` how many each term applies to. `levels` are the parents with a shrunken effect.
    `overlap` tells the cases for which a parent's state is unlikely.
    """

    family: Family
    predictors: Mapping[str, Predictor]
    widths: Mapping[str, Sequence[float]]
    knots: int = 0
    chosen: Mapping[str, Sequence[int]] = field(default_factory=dict)
    levels: Sequence[str] = ()
    cases: Mapping[str, Sequence[float]] = field(default_factory=dict)
    overlap: Predictor | None = None

    @classmethod
    def placeholder(cls, inputs: Sequence[str], states: int) -> "Mechanism":
        family = families.States(states) if states else families.Normal()
        parts = family.others if isinstance(family, families.States) else (MEAN, SPREAD)
        return cls(
            family, dict.fromkeys(parts, Predictor(tuple(inputs), ((),))), dict.fromkeys(parts, (1.0,))
        )

    def plain(self) -> dict[str, Any]:
        predictors = {part: own.plain() for part, own in self.predictors.items()}
        family = {"family": self.family.name, "settings": vars(self.family)}
        return {
            **vars(self),
            **family,
            "predictors": predictors,
            "overlap": self.overlap and self.overlap.plain(),
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Mechanism":
        predictors = {part: Predictor.from_plain(own) for part, own in plain["predictors"].items()}
        rest = {part: plain[part] for part in ("widths", "knots", "chosen", "levels", "cases")}
        return cls(
            FAMILIES[plain["family"]](**plain["settings"]),
            predictors,
            overlap=plain["overlap"] and Predictor.from_plain(plain["overlap"]),
            **rest,
        )

    def law(self, key: str, parents: Sequence[str]) -> Law:
        """Its parameters are named after their parts and the `key`, as in "spread(weight)"."""
        return self.family.law(Parts(self.predictors, self.knots, key, parents))

    def law_at(self, values: Mapping[str, np.ndarray], parents: Sequence[np.ndarray]) -> Any:
        """The law at the `values` of its parts, for a batch of the parents."""
        return evaluate(self.family.law(KnownParts(self.predictors, values, parents)), {})

    def parameters(self, key: str, values: Mapping[str, np.ndarray] | None = None) -> list[Parameter]:
        """At the given values of its parts, or else at placeholders."""
        found = []
        for part, own in {**self.widths, **({SHAPE: [1.0] * self.knots} if self.knots else {})}.items():
            widths = torch.tensor(own, dtype=torch.float64)
            value = torch.tensor(values[part]) if values else widths * 0
            centre = value * (torch.arange(len(widths)) == 0)
            found.append(Parameter(f"{part}({key})", value, NormalPrior(centre, widths, validate_args=False)))
        return found

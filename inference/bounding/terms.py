"""One conditional mean to be bounded, and the sums that every method needs of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalzoo.inference.bounding.copies import Copy, ancestors, shared_noise
from causalzoo.inference.exact.engine import Contraction
from causalzoo.inference.exact.factors import Factor, Label
from causalzoo.inference.exact.network import Network
from causalzoo.inference.identification.walks import reach
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Variable


class Effort(NamedTuple):
    """The limits of the work. Times are for one row, in about nanoseconds."""

    width: int  # cells of one array
    sum_time: float
    sweep_time: float
    unknowns: int  # of a linear program
    rows: int  # distinct ones


FULL = Effort(2**24, 1e11, 1e10, 100_000, 10**7)
CHEAP = Effort(2**20, 3e8, 2e8, 2_000, 16)


class Range(NamedTuple):
    """`lower` and `upper` have an entry for each column of the payoff. If `sharp`, couplings attain them."""

    lower: np.ndarray
    upper: np.ndarray
    sharp: bool


class Scaled(NamedTuple):
    """array × exp(log_scale)."""

    array: np.ndarray
    log_scale: float

    def over(self, other: "Scaled") -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.exp(np.log(self.array) - np.log(other.array) + self.log_scale - other.log_scale)


@dataclass(frozen=True)
class Term:
    """E[payoff | evidence]. The payoff lies in [0, 1]. Its last label, the last of `sizes`, is a batch."""

    copies: list[Copy]
    evidence: list[Copy]
    targets: list[Copy]
    payoff: Factor
    sizes: list[int]
    effort: Effort

    @property
    def column(self) -> Label:
        return self.payoff.labels[-1]

    @cached_property
    def groups(self) -> dict[Variable, list[Copy]]:
        return shared_noise(self.copies)

    @cached_property
    def steady(self) -> bool:
        """Whether the evidence is equally likely under every coupling, as it is if it lies in one world."""
        return not shared_noise(ancestors(self.evidence))

    @cached_property
    def likelihood(self) -> Scaled:
        """The probability of steady evidence."""
        return self.total([copy.factor() for copy in ancestors(self.evidence)], ())

    def both_ways(self) -> Factor:
        """The payoff's columns and then their complements, whose upper bounds are the payoff's lower ones."""
        return Factor(np.concatenate([self.payoff.array, 1 - self.payoff.array], -1), self.payoff.labels)

    def cells(self, labels: Iterable[Label]) -> int:
        return math.prod(map(self.sizes.__getitem__, labels))

    def total(self, factors: Sequence[Factor], outputs: Sequence[Label]) -> Scaled:
        """The product of `factors`, summed over all labels but `outputs`."""
        sizes = list(self.sizes)
        held: set[Label] = set()
        for factor in factors:
            held.update(factor.labels)
            if self.column in factor.labels:
                sizes[self.column] = factor.array.shape[factor.labels.index(self.column)]
        factors = [*factors, *(Factor(np.ones(sizes[x]), (x,)) for x in outputs if x not in held)]
        plan = Contraction(Network(sizes=sizes, outputs=list(outputs)), factors)
        if plan.width > self.effort.width or plan.cost > self.effort.sum_time:
            raise TooLargeError(
                f"Even outer bounds need a table of {plan.width:.2g} cells (the limit is "
                f"{self.effort.width:.2g}) and {plan.cost:.2g} operations (the limit is "
                f"{self.effort.sum_time:.2g}). Give evidence on more variables, or ask about fewer."
            )
        array, scale = plan.run((), rounding=False)  # these weights are divided by one another
        return Scaled(array.reshape([sizes[label] for label in outputs]), float(np.squeeze(scale.log)))


def relevant(evidence: Sequence[Copy], targets: Sequence[Copy]) -> list[Copy]:
    """The ancestors of both, less those that neither an edge nor a shared noise ties to the targets."""
    copies = ancestors([*evidence, *targets])
    ties: dict[Copy, list[Copy]] = {copy: list(copy.axes) for copy in copies}
    for copy in copies:
        for parent in copy.axes:
            ties[parent].append(copy)
    for group in shared_noise(copies).values():
        for copy in group:
            ties[copy] += group
    # A target that the evidence fixes depends on nothing.
    tied = reach([copy for copy in targets if copy.values is None or copy.size > 1], ties.__getitem__)
    return [copy for copy in copies if copy in tied]

"""Draw each row's blanks from their posterior, where so many act together that no grid can cover them.

A particle filter makes a few complete copies of the row at some parameters. Weighted by how much more likely
they have become, they stand for the row at parameters nearby (Geyer's Monte Carlo likelihood).
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.gaussian.branches import Branches, log_totals, taken
from causalzoo.inference.gaussian.program import Column, Program, Writer, law_of
from causalzoo.inference.gaussian.schedule import Step
from causalzoo.inference.learning.cases import as_tensors, filled
from causalzoo.inference.learning.log_terms import Family
from causalzoo.inference.learning.normal_blanks import written
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.quadrature import MOST_BLANK_NUMBERS, Copies, points_for
from causalzoo.inference.worlds import Node
from causalzoo.scm.laws import pick

_MOST_GRID = 2**12  # cells of a row's average family, over its blank states and the points of quadrature
_COPIES = 32  # of a row, at even odds of a blank. Fewer blanks hide less information, and need fewer.
_LEAST_COPIES, _MOST_COPIES = 8, 256
_STRATA = 4  # values that each particle tries for a blank number
_STRETCH = 2.0  # of its noise, so that a rare event which later cells reveal is among them
_FLATTENING = 0.4  # the power of its weight by which a particle is kept, which spares the unlikely ones
_AT_ONCE = 2**13  # particles that are kept, over a block of rows


def copies_to_impute(observed: ObservedData, families: Sequence[Family]) -> int:
    """How many copies a row needs, or 0 if its blanks are better summed and integrated, or too many."""
    opened = {name for family in families for name in family.members if name in observed.open}
    sizes = {name: len(domain) for name in opened if (domain := observed.domain(name)) is not None}
    blanks = np.atleast_1d(sum(observed.open[name].astype(int) for name in opened - sizes.keys()))
    if not blanks.any() or not opened.isdisjoint(observed.ranges):
        return 0
    if blanks.max() <= MOST_BLANK_NUMBERS:
        points = np.array([points_for(count) for count in range(blanks.max() + 1)])[blanks].mean()
        cells = [math.prod(sizes.get(name, 1) for name in own.members) for own in families if not own.shape]
        if sum(cells) <= _MOST_GRID * len(cells) / points:
            return 0
    noisy = (name for name in opened if observed.model.mechanisms[name].law.noise)
    share = max(float(observed.open[name].mean()) for name in noisy)
    enough = _COPIES * share <= _MOST_COPIES * (1 - share)
    return max(round(_COPIES * share / (1 - share)), _LEAST_COPIES) if enough else 0


class Imputation(Copies):
    """`count` copies of each of the `rows`. They hold nothing until `draw` has run."""

    def __init__(
        self, observed: ObservedData, families: Sequence[Family], rows: np.ndarray, count: int
    ) -> None:
        super().__init__(np.arange(len(rows)).repeat(count))
        self.count, self.drawn = count, dict[str, np.ndarray]()
        by_name = {family.name: family for family in families}
        self._program = written(observed, families, by_name, partial(_Imputing, by_name))
        names = {name for family in families for name in (*family.members, *family.shown)}
        columns = {name: observed.columns[name][rows] for name in names}
        self._columns = {f"\0{name}": own for name, own in columns.items()}
        self._columns.update({name: filled(own) for name, own in columns.items()})

    def fill(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        columns.update(self.drawn)
        return np.zeros(len(self.owner))

    def follow(self, shares: np.ndarray) -> float:
        """The largest share of a row's copies that their uneven weights have wasted."""
        squares = (shares.reshape(-1, self.count) ** 2).sum(1)
        return float(1 - 1 / (self.count * squares.max())) if self.drawn else math.inf

    def draw(self, tables: Mapping[str, np.ndarray], values: Mapping[str, Tensor]) -> np.ndarray:
        """New copies, with no weights yet. Gives each row's log-likelihood."""
        given: dict[Any, Tensor] = {(Family, name): torch.tensor(own) for name, own in tables.items()} | dict(
            values
        )
        rows = np.arange(len(self.owner) // self.count)
        logs, drawn = np.full(len(rows), -np.inf), dict[str, np.ndarray]()
        # A row that few particles could explain is run again with many more.
        for particles in (4 * self.count, 64 * self.count):
            doubtful = []
            for block in np.array_split(rows, -(-len(rows) * particles // _AT_ONCE)) if len(rows) else ():
                columns = as_tensors({name: own[block] for name, own in self._columns.items()})
                with torch.no_grad():
                    run = _Particles(self._program, given | columns, len(block), particles)
                doubtful.append(block[run.effective.numpy() < self.count / 2])
                if len(run.owner):
                    alive = block[run.owner.unique().numpy()]
                    logs[alive] = run.log_likelihoods().numpy()
                    for name, own in run.copies(self.count).items():
                        start = self._columns[name][:, None]
                        column = drawn[name] if name in drawn else start.repeat(self.count, 1)
                        column[alive], drawn[name] = own.numpy().reshape(-1, self.count), column
            rows = np.concatenate([rows[:0], *doubtful])
        self.drawn = {name: own.ravel() for name, own in drawn.items()}
        return logs


class _Imputing(Writer):
    """Nothing stays normal: a blank number is drawn. A family with a table is read from that."""

    def __init__(self, families: Mapping[str, Family], columns: Mapping[Node, Sequence[Column]]) -> None:
        super().__init__(columns)
        self.families = families

    def _add(self, node: Node) -> None:
        family = self.families.get(node.variable.name)
        if family is None or not family.shape:
            super()._add(node)
        else:
            named = {own.variable.name: step for own, step in self.value.items()}
            reads = [
                self.source((Family, family.name), family.shape),
                *map(named.__getitem__, family.parents),
            ]
            probs = self.call(_row_of, reads, family.shape[-1:])
            self.value[node] = self.effect("choose", [probs, self.source(self.columns[node][0].key)])
        if family is not None and (node.variable.states or node.has_noise):
            self.effect("record", [self.value[node]], family.name)

    def _number(self, node: Node, columns: list[Column]) -> None:
        seen = self.source(columns.pop().key)
        self.value[node] = self.effect("impute", [*self._known(node), seen], node.variable)


def _row_of(table: Tensor, *states: Tensor) -> Tensor:
    return table[states]


class _Particles(Branches):
    """Branches that are thinned to `particles` a row. `effective` is the least that a row's were worth."""

    def __init__(self, program: Program, given: Mapping[Any, Tensor], rows: int, particles: int) -> None:
        self.particles, self.effective = particles, torch.full((rows,), math.inf, dtype=torch.float64)
        self._random = torch.Generator().manual_seed(rows)
        self._history: list[tuple[str | None, Tensor]] = []
        self._drew = torch.zeros(rows, dtype=torch.bool)
        super().__init__(program, given, rows)
        if len(self.owner):
            self._judge(self.shares())
        self.effective[torch.bincount(self.owner, minlength=rows) == 0] = 0

    def record(self, step: Step, value: Tensor) -> None:
        self._history.append((step.detail, value.expand(len(self.owner))))

    def take(self, chosen: Tensor) -> None:
        self._history.append((None, chosen))
        super().take(chosen)

    def choose(self, step: Step, probs: Tensor, seen: Tensor) -> Tensor | None:
        self._expect(probs, seen)
        states = super().choose(step, probs, seen)
        # Thinning waits as long as it can, since the next cell may need a particle that is unlikely so far.
        crowded = torch.bincount(self.owner)[self.owner] > _STRATA**3 * self.particles
        if states is None or not crowded.any():
            return states
        kept = self._thinned(crowded).nonzero()[:, 0]
        self.take(kept)
        return states[kept]

    def weigh_state(self, step: Step, probs: Tensor, seen: Tensor) -> None:
        self._expect(probs, seen)
        super().weigh_state(step, probs, seen)

    def impute(self, step: Step, *operands: Tensor) -> Tensor:
        parts, seen = operands[:-1], operands[-1].expand(len(self.owner))
        blank = seen.isnan()
        self.logs = self.logs + law_of(step.detail, parts).log_prob(seen.nan_to_num(0)).where(~blank, 0.0)
        self.logs = self.logs.clamp(min=-1e200)
        crowded = torch.bincount(self.owner)[self.owner] > self.particles
        counts = self._thinned(blank | crowded)
        counts = torch.where(blank, counts * _STRATA, counts.clamp(max=1))
        self._drew[self.owner[blank]] = True
        before = torch.repeat_interleave(counts)
        self.take(before)
        place = torch.arange(len(before)) - (counts.cumsum(0) - counts)[before]
        blank, counts = blank[before], counts[before]
        score = torch.special.ndtri(((place + self._uniform(len(before))) / counts).clamp(1e-9, 1 - 1e-9))
        log_weights = math.log(_STRETCH) - (_STRETCH**2 - 1) * score**2 / 2 - counts.double().log()
        self.logs = self.logs + log_weights * blank
        law = law_of(step.detail, map(taken, parts, step.operands, [before] * len(parts)))
        return law.push(_STRETCH * score * blank).where(blank, seen[before])

    def log_likelihoods(self) -> Tensor:
        return log_totals(self.logs.expand(len(self.owner)), self.owner)[self.owner.unique()]

    def copies(self, count: int) -> dict[str, Tensor]:
        """`count` draws for each row that is possible, traced back through their ancestors."""
        chosen, found = self._systematic(self.shares(), count), {}
        for name, values in reversed(self._history):
            if name is None:
                chosen = values[chosen]
            else:
                found[name] = values[chosen]
        return found

    def _merge(self) -> None:
        """Particles with equal futures have different pasts, which the copies need. So none is merged."""

    def _thinned(self, which: Tensor) -> Tensor:
        """How often each of the particles `which` is drawn again."""
        shares = self.shares()
        self._judge(shares)
        chances = shares**_FLATTENING
        chances = chances / torch.bincount(self.owner, chances)[self.owner]
        counts = torch.bincount(self._systematic(chances, self.particles), minlength=len(chances))
        self.logs = self.logs - (self.particles * chances).clamp(1e-300, 1).log() * which
        return counts.where(which, 1)

    def _judge(self, shares: Tensor) -> None:
        effective = 1 / torch.bincount(self.owner, shares**2, self.rows)
        self.effective = self.effective.minimum(effective.where(self._drew, math.inf))

    def _expect(self, probs: Tensor, seen: Tensor) -> None:
        """A state that surprises all the particles alike may have a cause that none of them holds."""
        chances = pick(probs, seen.clamp(min=0)).where(seen >= 0, 1.0)
        hits = _STRATA * self.particles * torch.bincount(self.owner, self.shares() * chances, self.rows)
        self.effective = self.effective.minimum(hits.where(self._drew, math.inf))

    def _systematic(self, chances: Tensor, count: int) -> Tensor:
        sizes = self.owner.unique_consecutive(return_counts=True)[1][:, None]
        ends = sizes.cumsum(0)
        points = (torch.arange(count) + self._uniform(len(ends))[:, None]) / count
        chosen = torch.searchsorted(chances.cumsum(0), torch.arange(len(ends))[:, None] + points)
        return chosen.clamp(ends - sizes, ends - 1).ravel()

    def _uniform(self, count: int) -> Tensor:
        return torch.rand(count, dtype=torch.float64, generator=self._random)

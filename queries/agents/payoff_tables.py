"""A game in normal form, and its equilibria."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.planning.games.branch_and_bound import Pair, Payoffs, expected_payoffs
from causalzoo.inference.planning.games.equilibria import (
    MOST_ENUMERATED,
    best_equilibrium,
    extreme_equilibria,
    normal_form,
    tidied,
)
from causalzoo.progress import watched
from causalzoo.queries.text.agents import equilibrium_text, payoff_page, strategy_text
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.states import State

MOST_CELLS = 100_000


class Player(NamedTuple):
    """With no `layer` the moves are themselves the strategies."""

    name: str
    moves: tuple[State, ...]
    layer: str | None


class Equilibrium(NamedTuple):
    """For each player, the chance of each strategy that is played, and the expected payoff."""

    strategies: tuple[dict[str, float], ...]
    payoffs: tuple[float, ...]

    def __repr__(self) -> str:
        return equilibrium_text(self)


@dataclass(frozen=True, eq=False, repr=False)
class PayoffTable(Printed):
    title: str
    players: tuple[Player, ...]
    shares: np.ndarray
    tolerances: np.ndarray
    stderr: float
    note: str

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        return [self.shares.shape[1:3], self.shares.shape[3:]]

    @property
    def counts(self) -> list[int]:
        return [moves**types for types, moves in self._shapes]

    @cached_property
    def array(self) -> np.ndarray:
        """By player, the first's strategy and the second's. A lone player has an opponent with one."""
        if math.prod(self.counts) > MOST_CELLS:
            raise TooLargeError(
                f"The table would have over {MOST_CELLS:,} cells. Ask for its equilibrium alone."
            )
        return tidied(normal_form(self.shares), normal_form(self.tolerances))

    @cached_property
    def strategies(self) -> list[list[str]]:
        """Each player's pure strategies."""
        assert self.array.size
        return [
            [strategy_text(player, plan) for plan in itertools.product(range(moves), repeat=types)]
            for player, (types, moves) in zip(self.players, self._shapes, strict=False)
        ]

    @property
    def payoffs(self) -> Any:
        """A DataFrame with a row for each combination of strategies and a column for each player."""
        import pandas as pd

        names = [player.name for player in self.players]
        index = pd.MultiIndex.from_product(self.strategies, names=names)
        rows = self.array[: len(names)].reshape(len(names), -1).T
        return pd.DataFrame(rows, index if names[1:] else index.get_level_values(0), names, copy=True)

    @property
    def listable(self) -> bool:
        return sum(self.counts) <= (MOST_ENUMERATED if min(self.counts) > 1 else 256)

    @cached_property
    def _extremes(self) -> list[tuple[Pair, Payoffs]]:
        tolerances = normal_form(self.tolerances)
        return [
            ((x, y), Payoffs(x @ self.array @ y, x @ tolerances @ y))
            for x, y in extreme_equilibria(self.array, tolerances)
        ]

    @cached_property
    def _best(self) -> tuple[Pair, Payoffs]:
        pair = best_equilibrium(self.shares, self.tolerances)
        return pair, expected_payoffs(self.shares, self.tolerances, pair)

    @cached_property
    @watched
    def equilibria(self) -> list[Equilibrium]:
        """All extreme Nash equilibria, in the order of the rule that picks `equilibrium`."""
        if not self.listable:
            raise TooLargeError(
                f"The players have too many strategies to list every equilibrium: the limit is "
                f"{MOST_ENUMERATED} between two. Ask for the best one, as .equilibrium."
            )
        return [
            self._equilibrium(
                [
                    {labels[s]: weights[s].item() for s in np.flatnonzero(weights)}
                    for labels, weights in zip(self.strategies, pair, strict=False)
                ],
                paid,
            )
            for pair, paid in self._extremes
        ]

    @cached_property
    @watched
    def equilibrium(self) -> Equilibrium:
        """The equilibrium with the largest total payoff and, among those, the first player's best."""
        if self.listable:
            return self.equilibria[0]
        pair, paid = self._best
        mixtures = [
            {
                strategy_text(player, plan): math.prod(chances[range(len(plan)), plan].tolist())
                for plan in itertools.product(*(np.flatnonzero(row).tolist() for row in chances))
            }
            for player, chances in zip(self.players, pair, strict=False)
        ]
        return self._equilibrium(mixtures, paid)

    @property
    def equilibrium_tolerances(self) -> np.ndarray:
        """How far rounding could have moved the payoffs of `equilibrium`, also through its mixtures."""
        return 10 * (self._extremes[0] if self.listable else self._best)[1].tolerances

    def _equilibrium(self, mixtures: list[dict[str, float]], paid: Payoffs) -> Equilibrium:
        return Equilibrium(tuple(mixtures), tuple(tidied(*paid)[: len(self.players)].tolist()))

    def plot(self, ax: Any = None) -> Any:
        """Draw the table, with the equilibrium marked."""
        from causalzoo.gallery.figures.agents import draw_payoffs

        return draw_payoffs(self, ax)

    def page(self) -> Page:
        return payoff_page(self)

"""Causal games: a player keeps the natural move (L1), imposes one (L2), or maps one to the other (L3)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from causalzoo.inference.planning.games.equilibria import in_layer, rounded
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.agents.payoff_tables import PayoffTable, Player
from causalzoo.queries.asking import Options, ask
from causalzoo.queries.decisions.utility import evidence_of, expected, method_of
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, Hidden, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.agents import SELECTION_TITLE, layers_title, no_selection_note
from causalzoo.queries.text.display import Page, Printed, method_text
from causalzoo.scm.errors import NotExactError, QueryError, TooLargeError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model

LAYERS = ("L1", "L2", "L3")
MOST_CASES = 10_000  # of natural and chosen moves, each a question to the model


@dataclass(frozen=True, eq=False, repr=False)
class CausalGame(Printed):
    """`shares` is laid out as in `equilibria`, with a player's natural move as the type."""

    players: tuple[Player, ...]
    shares: np.ndarray
    stderr: float
    note: str  # how the payoffs were computed
    _tables: dict[tuple[str, ...], PayoffTable] = field(default_factory=dict, init=False)

    @watched
    def table(self, *layers: str) -> PayoffTable:
        """The game in which each player keeps to a layer. One layer stands for both players'."""
        layers = layers * len(self.players) if len(layers) == 1 else layers
        for layer in layers:
            if layer not in LAYERS:
                raise QueryError(f"There is no layer {layer!r}. {choices(layer, LAYERS)}")
        if len(layers) != len(self.players):
            raise QueryError(f"Name one layer, or one for each player, as in table('L2'), not {layers}.")
        if layers not in self._tables:
            shares, tolerances = rounded(self.shares)
            for axis, layer in zip((1, 3), layers, strict=False):
                shares, tolerances = in_layer(shares, axis, layer), in_layer(tolerances, axis, layer)
            players = tuple(
                own._replace(layer=layer) for own, layer in zip(self.players, layers, strict=True)
            )
            self._tables[layers] = PayoffTable(
                layers_title(layers), players, shares, tolerances, self.stderr, self.note
            )
        return self._tables[layers]

    @cached_property
    @watched
    def selection(self) -> PayoffTable:
        """The layer-selection game: each player picks a layer, and gets the `equilibrium` of that table."""
        count = len(self.players)
        shares, tolerances = np.zeros((2, 2, 1, len(LAYERS), 1, len(LAYERS) if count == 2 else 1))
        for first, second in np.ndindex(shares.shape[2::2]):
            layers = (LAYERS[first], LAYERS[second])[:count]
            table, cell = self.table(*layers), np.s_[:count, 0, first, 0, second]
            shares[cell], tolerances[cell] = table.equilibrium.payoffs, table.equilibrium_tolerances[:count]
        players = tuple(Player(player.name, LAYERS, None) for player in self.players)
        return PayoffTable(SELECTION_TITLE, players, shares, tolerances, self.stderr, self.note)

    def plot(self, ax: Any = None) -> Any:
        """Draw the layer-selection game."""
        return self.selection.plot(ax)

    def page(self) -> Page:
        try:
            return self.selection.page()
        except (TooLargeError, NotExactError) as refusal:
            title, rows, sentences = self.table("L2").page()
            return title, rows, [*sentences, no_selection_note(refusal)]


@watched
def causal_game(
    model: Source,
    actions: str | Sequence[str],
    payoffs: Any,
    *,
    given: Given = None,
    do: Do = None,
    **options: Unpack[Options],
) -> CausalGame:
    """The game of one or two players, each with a variable of `actions` and a utility of `payoffs`.

    `do` changes the model first, and `given` says which cases, as they would naturally run, are played.
    """
    model = as_model(model)
    names = list(actions) if isinstance(actions, list | tuple) else [actions]
    utilities = list(payoffs) if isinstance(payoffs, list | tuple) else [payoffs]
    players = tuple(_player(model, name) for name in names)
    if len(set(names)) != len(names) or len(names) not in (1, 2) or len(utilities) != len(names):
        raise QueryError(
            f"A game has one or two players, each with an action of its own and a payoff, not the actions "
            f"{actions!r} and the payoffs {payoffs!r}."
        )
    evidence_of(model, [(world_of(model, do), given)])
    if fixed := [name for name in names if name in (do or {})]:
        raise QueryError(
            f"{fixed[0]} is a player's action, so do= cannot set it as well. Leave it out of do=."
        )
    if (cases := math.prod(len(player.moves) ** 2 for player in players)) > MOST_CASES:
        raise TooLargeError(
            f"The game has {cases:,} cases of natural and chosen moves, and the limit is {MOST_CASES:,}. "
            "Give the players fewer moves."
        )
    shares, stderr, method = _shares(model, players, utilities, given, do, Settings.of(options).seeded())
    if not np.isfinite(shares).all():
        raise QueryError("A payoff is not finite. Give a forbidden move a large penalty, such as -1e9.")
    return CausalGame(players, shares, stderr, method_text(model, method, stderr))


def _player(model: Model, name: Any) -> Player:
    states = model.variable(name).states
    if states is None:
        raise QueryError(f"{name} is a number, but a player's action needs states. Declare it with some.")
    return Player(name, states, "L3")


def _shares(
    model: Model,
    players: Sequence[Player],
    utilities: Sequence[Any],
    given: Given,
    do: Do,
    settings: Settings,
) -> tuple[np.ndarray, float, str]:
    """Every strategy's payoff is a sum of these, so the questions are far fewer than the strategies."""
    sizes = [len(player.moves) for player in players]
    first, second = (*sizes, 1)[:2]
    shares, errors = np.zeros((2, 2, first, second, first, second))
    real = world_of(model, do), given
    results: list[Any] = []
    for moves in np.ndindex(*sizes):
        # An agent node elsewhere in the model is not told the players' moves.
        played = {own.name: Hidden(own.moves[move]) for own, move in zip(players, moves, strict=True)}
        world = world_of(model, {**(do or {}), **played})
        # A player's natural move follows what the other really plays, if that comes first.
        natural = [
            (world_of(model, {**(do or {}), **{k: v for k, v in played.items() if k != name}}), name)
            for name in played
        ]
        joint = ask(model, natural, [real], vars(settings))[1]
        results.append(joint)
        assert joint.probs is not None
        tolerances = np.zeros_like(joint.probs) if joint.probs_error is None else joint.probs_error
        for urges, chance, doubt in zip(np.ndindex(*sizes), joint.probs[0], tolerances[0], strict=True):
            seen = [
                (w, {name: own.moves[urge]})
                for (w, name), own, urge in zip(natural, players, urges, strict=True)
            ]
            for p, utility in enumerate(utilities if chance > 0 else ()):
                results.append(expected(model, utility, {world: 1.0}, [real, *seen], settings))
                mean, stderr, _ = results[-1]
                cell = p, *(*urges, 0)[:2], *(*moves, 0)[:2]
                shares[cell], errors[cell] = chance * mean, chance * stderr + doubt * abs(mean)
    # No strategy's error passes the sum, over the natural moves, of the largest for any chosen move.
    return shares.transpose(0, 1, 3, 2, 4), float(errors.max((3, 4)).sum((1, 2)).max()), method_of(results)

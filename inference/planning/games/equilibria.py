"""Nash equilibria of a two-player game in which each player first learns a type.

`shares[p, i, a, j, b]` is what player p gains, on average over all cases, from those in which the first
player has type i and plays a while the second has type j and plays b. An ordinary game has one type each.

`tolerances`, laid out alike, says how far rounding could have moved each share. The arithmetic is
exact, so a huge payoff blurs a comparison only as far as it is played.
"""

import functools
import itertools

import numpy as np

from causalzoo.inference.planning.games.branch_and_bound import (
    Pair,
    Payoffs,
    by_player,
    expected_payoffs,
    max_welfare_equilibrium,
)
from causalzoo.inference.planning.games.tableau import UnsettledError
from causalzoo.inference.planning.games.vertices import vertices
from causalzoo.scm.errors import NotExactError, TooLargeError

MOST_ENUMERATED = 14  # pure strategies of both players together
MOST_SWITCHES = 32  # types × moves of both players together: L3 against L3 with four moves each
_ROUNDING = 1e-14


def rounded(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares with 0 for what is left of gains and losses that cancel, and their tolerances."""
    axes, sizes = tuple(range(1, shares.ndim)), np.abs(shares)
    largest = sizes.max(axes, keepdims=True)
    # The cap keeps ordinary payoffs beside a penalty such as -1e30.
    real = sizes > np.minimum(1e-14 * largest, 1e-6)
    # A small share may be the difference of larger numbers, and carry their rounding.
    floor = 10 * np.minimum(largest, 100 * np.where(real, sizes, np.inf).min(axes, keepdims=True))
    return np.where(real, shares, 0.0), _ROUNDING * (sizes + floor)


def tidied(payoffs: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Gains and losses that cancel leave 0, and no trace of rounding."""
    return np.where(np.abs(payoffs) < tolerances / 10, 0.0, payoffs)


def in_layer(shares: np.ndarray, axis: int, layer: str) -> np.ndarray:
    """The shares of a player who keeps to a layer. Its natural move is at `axis`, and its move after that."""
    if layer == "L1":
        return np.expand_dims(np.trace(shares, axis1=axis, axis2=axis + 1), (axis, axis + 1))
    return shares.sum(axis, keepdims=True) if layer == "L2" else shares


def normal_form(shares: np.ndarray) -> np.ndarray:
    """Each player's payoff, by the pure strategies of both. Each has a move for every type."""
    first, second = (
        np.array(list(itertools.product(np.eye(moves), repeat=types)))
        for types, moves in (shares.shape[1:3], shares.shape[3:])
    )
    return np.einsum("piajb,sia,tjb->pst", shares, first, second, optimize=True)


def extreme_equilibria(payoffs: np.ndarray, tolerances: np.ndarray | None = None) -> list[Pair]:
    """The vertices of the set of equilibria, best first. A degenerate game has others between them."""
    payoffs, tolerances = rounded(payoffs) if tolerances is None else (payoffs, tolerances)
    shares, slack = payoffs[:, None, :, None], tolerances[:, None, :, None]
    found = [(x[None], y[None]) for x, y in _vertex_enumeration(payoffs, tolerances)]
    if not found or not all(_is_equilibrium(shares, slack, pair) for pair in found):
        raise _unsettled()
    # Of those that pay alike the purest comes first, and then the one with the earliest strategies.
    found.sort(key=lambda pair: (np.count_nonzero(both := np.hstack(pair)[0]), *-both.round(9)))
    ranked = [(expected_payoffs(shares, slack, pair), pair) for pair in found]
    by_payoffs = functools.cmp_to_key(Payoffs.lead)
    ranked.sort(key=lambda one: by_payoffs(one[0]), reverse=True)
    return [(x[0], y[0]) for _, (x, y) in ranked]


def _vertex_enumeration(payoffs: np.ndarray, tolerances: np.ndarray) -> list[Pair]:
    pairs = itertools.product(vertices(payoffs[1].T, tolerances[1].T), vertices(payoffs[0], tolerances[0]))
    return [(x.chances, y.chances) for x, y in pairs if x.played <= y.replies and y.played <= x.replies]


def solvable(shares: np.ndarray) -> bool:
    cells = shares.shape[1] * shares.shape[2], shares.shape[3] * shares.shape[4]
    return 1 in cells or sum(cells) <= MOST_SWITCHES


def best_equilibrium(shares: np.ndarray, tolerances: np.ndarray | None = None) -> Pair:
    """The equilibrium with the largest total, then the first player's payoff, by type and move."""
    shares, tolerances = rounded(shares) if tolerances is None else (shares, tolerances)
    shapes = shares.shape[1:3], shares.shape[3:]
    if shapes[1] == (1, 1):
        return _best_reply(shares[:, :, :, 0, 0], tolerances[0, :, :, 0, 0]), np.ones((1, 1))
    if shapes[0] == (1, 1):
        return np.ones((1, 1)), _best_reply(shares[::-1, 0, 0], tolerances[1, 0, 0])
    if not solvable(shares):
        switched = sum(types * moves for types, moves in shapes)
        raise TooLargeError(
            f"The players have {switched} pairs of a natural and a chosen move between them, and equilibria "
            f"are found for up to {MOST_SWITCHES}. Give them fewer moves, or leave L3 out."
        )
    try:
        pair = max_welfare_equilibrium(shares, tolerances)
    except (UnsettledError, OverflowError):
        raise _unsettled() from None
    if not _is_equilibrium(shares, tolerances, pair):
        raise _unsettled()
    return pair


def _best_reply(shares: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """For each type, the best move against a player who has no choice. A tie goes in that player's favour."""
    own, others = shares
    best = own + tolerances >= (own - tolerances).max(1, keepdims=True)
    return np.eye(own.shape[1])[np.where(best, others, -np.inf).argmax(1)]


def _is_equilibrium(shares: np.ndarray, tolerances: np.ndarray, pair: Pair) -> bool:
    """Whether every move that the pair plays is a best reply."""
    for own, others, pays, slack in zip(
        pair, pair[::-1], by_player(shares), by_player(tolerances), strict=True
    ):
        leads = pays[:, :, None] - pays[:, None]  # by type, the other move and the played one
        # Rounding moves the mixture too, which shifts a lead by a share of the differences that make it up.
        room = 1000 * (slack[:, :, None] + slack[:, None]) + 1e-8 * np.abs(leads)
        if ((np.tensordot(leads - room, others) > 0).any(1) & (own > 0)).any():
            return False
    return True


def _unsettled() -> NotExactError:
    return NotExactError(
        "The equilibria cannot be settled, because they turn on differences as small as the rounding of the "
        "largest payoffs. Bring the payoffs closer in size: shrink a huge penalty or prize, or subtract what "
        "a player gets whatever is played."
    )

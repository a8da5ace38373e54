"""What the solvers read. States, actions and observations are indices here; the labels only ride along.

At step t the process is in state s, the agent takes action a, the process moves to s', the agent collects
discount**t times the reward, and in a POMDP then sees an observation drawn given (a, s').
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from causalzoo.inference.planning.processes.chains import snap
from causalzoo.scm.states import State

_BLOCK = 2**21  # cells that stay in the cache between the passes over them


@dataclass(frozen=True, eq=False)
class Rows:
    """An (S, A, S) array whose row [s, a] is row `index[s, a]` of the sparse matrix `distinct`.

    Processes estimated from records give all the rarely tried actions of a state one fallback row, so
    storing each run of them once saves more than sparsity does.
    """

    distinct: sparse.csr_array
    index: np.ndarray

    def dense(self) -> np.ndarray:
        return self.distinct.toarray()[self.index]

    def expect(self, values: np.ndarray) -> np.ndarray:
        """Σ_s' self[s, a, s'] values[s'], shaped (S, A)."""
        if not values.any():
            return np.zeros(self.index.shape)
        return (self.distinct @ values).take(self.index)

    def mean(self, rewards: "Rows") -> np.ndarray:
        """Σ_s' self[s, a, s'] rewards[s, a, s'], shaped (S, A)."""
        count = rewards.distinct.shape[0]
        pairs, which = np.unique((self.index * count + rewards.index).ravel(), return_inverse=True)
        paid = self.distinct[pairs // count].multiply(rewards.distinct[pairs % count])
        return snap(paid.sum(axis=1), abs(paid).sum(axis=1))[which].reshape(self.index.shape)

    def under(self, actions: np.ndarray) -> sparse.csr_array:
        """The (S, S) matrix of rows [s, actions[s]]."""
        return self.distinct[self.index[np.arange(len(actions)), actions]]

    def mixed(self, weights: np.ndarray) -> sparse.csr_array:
        """The (S, S) matrix Σ_a weights[s, a] self[s, a]."""
        state, action = np.nonzero(weights)
        entries = weights[state, action].astype(float), (state, self.index[state, action])
        return sparse.csr_array(entries, shape=(len(weights), self.distinct.shape[0])) @ self.distinct


def pack(array: np.ndarray) -> Rows:
    """A copy of an (S, A, S) array as `Rows`, with one row for each run of exactly equal ones."""
    size, actions, width = array.shape
    step = max(_BLOCK // (actions * width), 1)
    blocks = [array[first : first + step] for first in range(0, size, step)]
    # One core reads more slowly than memory delivers, and numpy lets other threads run meanwhile.
    with ThreadPoolExecutor(threads := min(torch.get_num_threads(), len(blocks))) as pool:
        parts = list(pool.map(_runs, blocks) if threads > 1 else map(_runs, blocks))
    new, entries, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
    edges = np.append(0, lengths.cumsum()).astype(np.int32)
    matrix = sparse.csr_array((entries, columns, edges), shape=(len(lengths), width))
    return Rows(matrix, new.cumsum().reshape(size, actions) - 1)


def _runs(block: np.ndarray) -> tuple[np.ndarray, ...]:
    """Which rows differ from the one before; and those rows' entries, their columns and their number."""
    rows = block.reshape(-1, block.shape[-1])
    new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    runs = rows[new]
    where, starts = np.flatnonzero(runs != 0), np.arange(0, runs.size + 1, rows.shape[1], dtype=np.int32)
    lengths = np.diff(where.searchsorted(starts))
    return new, runs.take(where), where.astype(np.int32) - starts[:-1].repeat(lengths), lengths


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A Markov decision process. Make one with `mdp`, which checks the arrays."""

    moves: Rows  # P(s' | s, a)
    mean_rewards: np.ndarray  # (S, A), averaged over the next state
    move_rewards: Rows | None  # the reward of (s, a, s'), if it was given by next state
    start: np.ndarray  # (S,)
    discount: float
    horizon: int | None  # the number of actions taken; None for no end
    states: tuple[State, ...]
    actions: tuple[State, ...]

    @property
    def transitions(self) -> np.ndarray:
        """A new dense (S, A, S) array."""
        return self.moves.dense()

    @property
    def rewards(self) -> np.ndarray:
        """A new dense array, shaped as it was given: (S, A) or (S, A, S)."""
        return self.mean_rewards.copy() if self.move_rewards is None else self.move_rewards.dense()

    def __repr__(self) -> str:
        return f"MDP({self.outline()})"

    def outline(self) -> str:
        end = "" if self.horizon is None else f", horizon {self.horizon}"
        return f"{len(self.states)} states, {len(self.actions)} actions, discount {self.discount:.12g}{end}"


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """An MDP whose state is seen only through observations. Make one with `pomdp`."""

    hidden: MDP
    emissions: np.ndarray  # (A, next S, O)
    observations: tuple[State, ...]

    def __repr__(self) -> str:
        return f"POMDP({len(self.observations)} observations, {self.hidden.outline()})"


@dataclass(frozen=True, eq=False)
class Graph:
    """A POMDP policy. Begin at node 0; take `action[node]`, see o, and go to `successor[node, o]`."""

    action: np.ndarray  # (N,)
    successor: np.ndarray  # (N, O)

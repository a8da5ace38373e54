"""Logs of an MDP's episodes: simulating them, and replaying them under another policy."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.formats.columns import encode_numbers, encode_states, match_columns
from causalzoo.formats.tables import read_table
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.planning.processes import chains
from causalzoo.inference.planning.processes.records import MDP, POMDP
from causalzoo.inference.planning.processes.replays import Moves, Replayer, absorbing, play, rewards_of
from causalzoo.inference.settings import Settings
from causalzoo.progress import progress_bar, watched
from causalzoo.queries.processes import arrays
from causalzoo.queries.processes.icu import ICUSepsis
from causalzoo.queries.processes.results import label_index
from causalzoo.queries.processes.solving import hidden_mdp, weights_for
from causalzoo.scm.errors import DataError, ImpossibleEvidenceError, QueryError, TooLargeError
from causalzoo.scm.options import check_whole

MOST_MOVES = 20_000_000  # in one simulated log
_COLUMNS = ("episode", "step", "state", "action", "next_state")


@watched
def episodes(
    process: MDP, policy: Any, n: int, *, horizon: int | None = None, seed: int | None = None
) -> pd.DataFrame:
    """`n` episodes with a row for each move: episode, step, state, action, next_state and reward.

    An episode ends at the horizon, or in an absorbing state that pays nothing.
    """
    process = _observed(process, horizon)
    check_whole("n", n, 1, MOST_MOVES)
    weights = weights_for(process, policy, process.horizon)
    random, over = generator(Settings(seed=seed).seed), absorbing(process)
    if isinstance(process, ICUSepsis):
        over[[process.DIED, process.SURVIVED]] = True
    if process.horizon is None:
        chain = process.moves.mixed(weights)
        endless = chains.reached(chain, process.start > 0) & ~chains.reached(chain.T, over)
        if endless.any():
            raise QueryError(
                f"From state {process.states[endless.argmax()]!r} play never ends. Pass horizon=."
            )
    parts, count = [], 0
    for step, (alive, moves) in enumerate(play(process, weights, over, n, random)):
        parts.append((alive, np.full(len(alive), step), *moves))
        count += len(alive)
        if count > MOST_MOVES or step >= arrays.MOST_STEPS:
            raise TooLargeError(
                f"The episodes pass the limit of {MOST_MOVES:,} moves in all, or {arrays.MOST_STEPS:,} each. "
                "Ask for fewer, or pass a shorter horizon=."
            )
    table = np.concatenate(parts, axis=1)
    episode, steps, *indices = table[:, table[0].argsort(kind="stable")]
    labels = process.states, process.actions, process.states
    named = (label_index("", own).to_numpy()[codes] for own, codes in zip(labels, indices, strict=True))
    columns = dict(zip(_COLUMNS, (episode, steps, *named), strict=True))
    return pd.DataFrame({**columns, "reward": rewards_of(process, Moves(*indices))})


@watched
def replay(
    process: MDP,
    log: Any,
    policy: Any,
    *,
    failure: Any = None,
    horizon: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """What each logged episode would have come to under `policy`, exactly, by the Gumbel-max coupling.

    `log` is a DataFrame or a path, laid out as by `episodes`. Where an episode's log ends, the other world
    goes on with fresh noise. The result has `steps`, the logged `return`, the expected
    `counterfactual_return` and their difference `gain`. With `failure`, one or more states, it holds the
    episodes that entered one, ranked by `prevented`: the chance that `policy` never would have.
    """
    process = _observed(process, horizon)
    failing = np.zeros(len(process.states), bool)
    if failure is not None:
        several = isinstance(failure, Iterable) and not isinstance(failure, str | tuple)
        for state in failure if several else [failure]:
            failing[arrays.position("state", process.states, state)] = True
    replayer = Replayer(process, weights_for(process, policy, process.horizon), failing)
    logged = _read(process, log)
    if failure is not None:
        logged = {key: one for key, one in logged.items() if failing[[one.state[0], *one.next_state]].any()}
    tails = replayer.tails({len(one.state) for one in logged.values()}) if logged else {}
    rows, known = [], {}
    with progress_bar(len(logged), "episodes", progress) as advance:
        for one in logged.values():
            steps, key = len(one.state), np.stack(one).tobytes()
            if key not in known:
                real = rewards_of(process, one) @ process.discount ** np.arange(steps)
                known[key] = real, *replayer.follow(one, tails[steps])
            real, value, prevented = known[key]
            rows.append((steps, real, value, value - real, prevented))
            advance(1)
    names = ["steps", "return", "counterfactual_return", "gain", "prevented"]
    table = pd.DataFrame(rows, pd.Index(list(logged), name="episode"), names)
    if failure is None:
        return table.drop(columns="prevented")
    return table.sort_values("prevented", ascending=False, kind="stable")


def _observed(process: MDP, horizon: int | None) -> MDP:
    if isinstance(process, POMDP):
        raise QueryError(
            "A POMDP's episodes hide its state. Use simulate and counterfactual on unroll(process)."
        )
    return hidden_mdp(process, horizon)


def _read(process: MDP, log: Any) -> dict[Any, Moves]:
    """Each episode's moves in order. Without an `episode` column the log is one episode."""
    frame = read_table(log, _COLUMNS) if isinstance(log, str | os.PathLike) else log
    found = match_columns(frame.columns, _COLUMNS) if isinstance(frame, pd.DataFrame) else {}
    if missing := [name for name in _COLUMNS[2:] if name not in found]:
        raise DataError(f"The log has no column {missing[0]!r}. It is a table with {', '.join(_COLUMNS)}.")
    labels = zip(_COLUMNS[2:], (process.states, process.actions, process.states), strict=True)
    codes = np.array([encode_states(frame[found[name]], name, own) for name, own in labels], np.intp)
    episode, names = pd.factorize(
        frame[found["episode"]] if "episode" in found else np.zeros(len(frame), int)
    )
    steps = encode_numbers(frame[found["step"]], "step") if "step" in found else np.zeros(len(frame))

    def refuse(wrong: np.ndarray, fault: str, error: type[Exception] = DataError) -> None:
        if wrong.any():
            raise error(f"Row {frame.index[wrong.argmax()]} of the log {fault}")

    blank = (codes < 0).any(axis=0) | (episode < 0) | np.isnan(steps)
    refuse(blank, "has a blank. Fill it in, or ask counterfactual on unroll(process), which allows blanks.")
    if not len(frame):
        return {}
    chance = process.moves.distinct[process.moves.index[codes[0], codes[1]], codes[2]]
    refuse(chance == 0, "is a move of probability 0 in the process. Check it.", ImpossibleEvidenceError)
    order = np.lexsort((steps, episode))
    joined, broken = np.diff(episode[order]) == 0, np.zeros(len(frame), bool)
    skips = np.diff(steps[order]) != ("step" in found)
    broken[order[1:]] = joined & (skips | (codes[0, order[1:]] != codes[2, order[:-1]]))
    refuse(broken, "does not begin where its episode's previous move ended. Give every move once, in order.")
    parts = np.split(codes[:, order], np.flatnonzero(~joined) + 1, axis=1)
    if (longest := max(part.shape[1] for part in parts)) > (process.horizon or longest):
        raise DataError(
            f"An episode has {longest} moves, but the horizon is {process.horizon}. Pass horizon=."
        )
    return {name: Moves(*part) for name, part in zip(names.tolist(), parts, strict=True)}

"""A Series on labels that many answers share. Each is its owner's to change, its index's name too."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np


class Labels:
    """The `index` of one variable's states or, where they are tuples for several, the MultiIndex."""

    def __init__(self, states: Sequence[Hashable], names: Sequence[str]) -> None:
        self.nbytes = 64 * len(states) * len(names)  # roughly: asking pandas takes longer than building it
        if len(names) == 1 and {*map(type, states)} == {str}:
            self.index = _of_words(tuple(states)).view()
            self.index.name = names[0]
            return
        import pandas as pd

        if len(names) > 1:
            self.index = pd.MultiIndex.from_tuples(states, names=names)
        else:
            self.index = pd.Index(states, name=names[0], tupleize_cols=False)


@lru_cache(maxsize=256)
def _of_words(states: tuple[Hashable, ...]) -> Any:
    """It takes as long to build as a small query, and most of a network's variables share their states."""
    import pandas as pd

    return pd.Index(_words()(states), copy=False)


@cache
def _words() -> Callable[[Sequence[Hashable]], Any]:
    """Makes the array in which pandas would hold some words, in half the time that it takes to find that."""
    import pandas as pd
    import pyarrow as pa

    usual, text = pd.Index([""]), pa.large_string()
    if int(pd.__version__.partition(".")[0]) < 3 or type(usual.array) is not pd.arrays.ArrowStringArray:
        return list
    kind = usual.dtype
    return lambda states: pd.arrays.ArrowStringArray(pa.array(states, text), dtype=kind)


@cache
def series_constructor() -> Callable[[np.ndarray, Any], Any]:
    """From an array of floats, which the Series then owns, and an Index as long.

    pandas' public constructor takes longer than all the rest of a repeated query, in finding out what it was
    given. Its own operations go round it, and so do we, as long as that is seen to give the same object.
    """
    import pandas as pd

    def public(values: np.ndarray, labels: Any) -> Any:
        return pd.Series(values, labels.view(), copy=False)

    def internal(values: np.ndarray, labels: Any) -> Any:
        manager = manager_of(block_of(values, places_of(slice(0, len(values))), 1), labels.view())
        series = from_manager(manager, manager.axes)
        object.__setattr__(series, "_name", None)
        return series

    with suppress(AttributeError, TypeError, ValueError):
        values, labels = np.zeros(1), pd.RangeIndex(1)
        usual = public(values, labels)
        (block,), from_manager = usual._mgr.blocks, pd.Series._from_mgr
        manager_of, block_of, places_of = type(usual._mgr), type(block), type(block.mgr_locs)
        if vars(quick := internal(values, labels)).keys() == vars(usual).keys() and quick.equals(usual):
            return internal
    return public

"""A Series on labels that many answers share. Each is its owner's to change, its index's name too."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np


def labels_of(states: Sequence[Hashable], names: Sequence[str]) -> Any:
    """The Index of one variable's `states` or, where they are tuples for several, the MultiIndex."""
    import pandas as pd

    if len(names) > 1:
        return pd.MultiIndex.from_tuples(states, names=names)
    # Told that they are words, pandas takes half as long.
    kind = _type_of_words() if {*map(type, states)} == {str} else None
    return pd.Index(states, kind, name=names[0], tupleize_cols=False)


@cache
def _type_of_words() -> Any:
    import pandas as pd

    return pd.Index([""]).dtype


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

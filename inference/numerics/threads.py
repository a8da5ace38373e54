"""Linear algebra whose last digits do not depend on the process that runs it.

BLAS divides a sum among its threads, and an executor's workers have other counts of them than their caller.
numpy and SciPy also bring a pool each, which slow each other down where small products alternate.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limit, _inside = threading.Lock(), ExitStack(), list[None]()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (only a library that is loaded is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the last thread to leave lifts it."""
    with _lock:
        if not _inside:
            _limit.enter_context(_libraries().limit(limits=1))
        _inside.append(None)
    try:
        yield
    finally:
        with _lock:
            _inside.pop()
            if not _inside:
                _limit.close()

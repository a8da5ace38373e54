"""Independent pieces of work, run here or on an executor."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from causalzoo.progress import progress_bar

Result = TypeVar("Result")


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(
    work: Callable[..., Result], pieces: Iterable[tuple[Any, ...]], executor: Executor | None, ahead: int = 32
) -> Iterator[Result]:
    """`work(*piece)` for each piece, in order. Only `ahead` are handed out at once, to bound the memory."""
    if executor is None:
        yield from (work(*piece) for piece in pieces)
        return
    waiting: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            waiting.append(executor.submit(_quietly, work, *piece))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _quietly(work: Callable[..., Result], *piece: Any) -> Result:
    """Whoever waits for the pieces shows their progress."""
    with progress_bar(None, "", shown=False):
        return work(*piece)

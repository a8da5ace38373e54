"""Whatever runs for over two seconds shows one line on standard error, however its work is nested.

Work only notes that it is open and counts what it has done, which costs a microsecond. A thread draws the
line, so the clock moves during a single long step too.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

PATIENCE = 2.0  # seconds
_TICK = 0.2
_LINGER = 60.0  # seconds, since starting the thread takes as long as a small query


class progress_bar:  # named like the function that it is used as
    """Gives a function to call with each amount done. Work without a `unit` counts nothing.

    The outermost work in a thread decides whether anything is shown, and names the line. The outermost that
    counts supplies the numbers.
    """

    def __init__(self, total: int | None, unit: str, shown: bool = True, name: str = "") -> None:
        self.total, self.unit, self.shown, self.name = total, unit, shown, name
        self.done, self.began, self.drawn = 0, time.monotonic(), 0.0
        self.line: Any = None
        self.context = copy_context()  # by which a notebook knows the cell that is running

    def __enter__(self) -> Callable[[int], None]:
        self.thread = threading.get_ident()
        with _watcher.lock:
            self.stack = _watcher.stacks.setdefault(self.thread, [])
            self.stack.append(self)
            if self.shown and not _watcher.running:
                _watcher.start()
        return self.advance

    def __exit__(self, *error: object) -> None:
        with _watcher.lock:
            self.stack.remove(self)
            if not self.stack:
                _watcher.stacks.pop(self.thread, None)
        if self.line is not None:
            self.line.close()

    def advance(self, amount: int) -> None:
        self.done += amount

    def draw(self, now: float) -> None:
        from tqdm import tqdm

        if self.line is None:
            self.line = tqdm(bar_format="{desc}", leave=False)
        elif now - self.drawn < PATIENCE and not sys.stderr.isatty():  # a log needs fewer lines
            return
        text = f"{self.name}: {tqdm.format_interval(now - self.began)}"
        if own := next((one for one in self.stack if one.shown and one.unit), None):
            scaled = (own.total or 0) >= 1000
            text = tqdm.format_meter(
                own.done, own.total, now - own.began, None, self.name, True, f" {own.unit}", scaled
            )
        self.drawn = now
        self.line.set_description_str(text)


def watched(function: Function) -> Function:
    """Show that a long call is at work, unless it has `progress=False` or is a method of a `quiet` result."""
    name = "printing" if "repr" in function.__name__.split("_") else function.__name__

    @wraps(function)
    def watching(*arguments: Any, **keywords: Any) -> Any:
        quiet = arguments and getattr(arguments[0], "quiet", False) is True
        with progress_bar(None, "", keywords.get("progress", not quiet), name):
            return function(*arguments, **keywords)

    return cast(Function, watching)


class _Watcher:
    """Each thread's open work, and the thread that draws it, which ends a while after the last."""

    def __init__(self) -> None:
        self.stacks: dict[int, list[progress_bar]] = {}
        self.lock, self.running = threading.RLock(), False

    def start(self) -> None:
        with suppress(RuntimeError):  # the interpreter is shutting down
            threading.Thread(target=self._watch, name="causalzoo progress", daemon=True).start()
            self.running = True

    def _watch(self) -> None:
        busy = time.monotonic()
        while True:
            time.sleep(_TICK)
            with self.lock:
                now = time.monotonic()
                busy = now if self.stacks else busy
                if now - busy > _LINGER:
                    self.running = False
                    return
                for outermost, *_ in list(self.stacks.values()):
                    if outermost.shown and now - outermost.began >= PATIENCE:
                        with suppress(OSError, ValueError, AttributeError):  # standard error is closed
                            outermost.context.run(outermost.draw, now)


_watcher = _Watcher()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watcher.__init__)  # type: ignore[misc]

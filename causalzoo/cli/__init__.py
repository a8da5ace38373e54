"""The command line. A verb's module is imported only when it runs, so `--help` and `list` load no torch."""

import contextlib
import gc
import importlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from causalzoo.cli.flags import with_flags
from causalzoo.cli.grammar import parse
from causalzoo.cli.terminal import Output, complain, emit
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import CausalZooError

BAD_INPUT = 2
_BY_SIGNAL = 128  # plus the signal's number, as shells report it
_SIGPIPE = 13


class _Stopped(KeyboardInterrupt):
    """A signal to end, raised so that scratch files are removed on the way out."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `argv` it is the process's own command."""
    try:
        with _stopping_cleanly():
            arguments = parse(sys.argv[1:] if argv is None else argv)
            if arguments.verb not in ("list", "gallery"):  # which write no file, and a folder
                from causalzoo.cli.outputs import check_outputs

                check_outputs(arguments)
            verb = _imported(arguments.handler, whole_process=argv is None)
            # What a user's model prints must not get into the one JSON object.
            with (
                contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout),
                progress_bar(None, "", name=arguments.verb),
            ):
                output = verb(arguments)
                text = output.rendered(arguments.json)
            emit(text)
    except SystemExit as finished:  # argparse, after --help
        return int(finished.code or 0)
    except CausalZooError as error:
        complain(with_flags(str(error)))
        return BAD_INPUT
    except MemoryError:
        complain("There is not enough memory for this. Ask about fewer variables, or close other programs.")
        return BAD_INPUT
    except BrokenPipeError:
        return _BY_SIGNAL + _SIGPIPE
    except KeyboardInterrupt as stop:
        complain("Stopped. No unfinished file was kept.")
        return _BY_SIGNAL + (stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
    return 0


def _imported(handler: str, whole_process: bool) -> Callable[[Any], Output]:
    module, function = handler.split(".")
    # Importing torch makes a million objects that never die. Collecting among them, then and again at
    # exit, takes longer than a query.
    if whole_process:
        gc.disable()
    found = getattr(importlib.import_module(f"causalzoo.cli.{module}"), function)
    if whole_process:
        gc.freeze()
        gc.enable()
    return found


@contextlib.contextmanager
def _stopping_cleanly() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise _Stopped(number)

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_charge = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    taken = [number for number in known if in_charge and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)

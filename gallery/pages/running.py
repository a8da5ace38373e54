"""Running walk-throughs in other processes, where they touch no figure or setting of the caller's."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from causalzoo.gallery.pages.walkthroughs import Walkthrough
from causalzoo.inference.batches import cores
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import ModelError

MOST_WORKERS = 4  # each pays for importing torch


def run_all(walkthroughs: Sequence[Walkthrough], progress: bool = True) -> dict[str, dict[str, Any]]:
    """Each walk-through's outcome by name. The first failure stops them all."""
    outcomes: dict[str, dict[str, Any]] = {}
    with (
        tempfile.TemporaryDirectory(prefix="causalzoo-") as scratch,
        _workers(Path(scratch), [own.path for own in walkthroughs]) as workers,
        progress_bar(len(walkthroughs), "pages", progress) as advance,
    ):
        while waiting := [own for own in walkthroughs if own.name not in outcomes]:
            working = any(worker.poll() is None for worker in workers)
            done = {own: file for own in waiting if (file := Path(scratch, f"{own.name}.json")).exists()}
            for own, file in done.items():
                outcomes[own.name] = json.loads(file.read_text())
                if failure := outcomes[own.name].get("failure"):
                    raise _failed(own, failure)
            advance(len(done))
            if not done and not working:
                last_words = Path(scratch, ".log").read_text(errors="replace").strip().splitlines()[-1:]
                raise _failed(waiting[0], " ".join(["its process ended early.", *last_words]))
            time.sleep(0.05)
    return outcomes


def _failed(walkthrough: Walkthrough, reason: str) -> ModelError:
    return ModelError(
        f"The walk-through {walkthrough.name} failed, so nothing was written: {reason}\n"
        f"Run `python {walkthrough.path}` to see more."
    )


@contextlib.contextmanager
def _workers(folder: Path, scripts: list[Path]) -> Iterator[list[subprocess.Popen]]:
    command = [sys.executable, "-m", "causalzoo.gallery.pages.worker", str(folder), *map(str, scripts)]
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    environment = {**os.environ, "MPLBACKEND": "agg", "OMP_NUM_THREADS": "1", "PYTHONPATH": search_path}
    workers: list[subprocess.Popen] = []
    with (folder / ".log").open("ab") as log:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            for _ in range(min(cores(), MOST_WORKERS, len(scripts))):
                workers.append(subprocess.Popen(command, cwd=folder, env=environment, **streams))
            yield workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()

"""The command line, from start to exit, against a process that only imports Pyro and against our release.

python -m benchmarks.command_line    prints the time and the peak memory of commands on large tables
"""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import causalzoo as cz
from benchmarks.timing import Row, best_time
from causalzoo.formats.tables import read_chunks, table_writer

ROOT, RELEASE = Path(__file__).parents[1], "da28c47"
AUDIT = ["counterfactual", "sepsis", "--do", "PressorGiven_1=Yes", "--cohort"]
PEER = 'python -c "import pyro"'
QUERIES = [
    "compare sepsis",
    "observe beach Season --given Sunny=Yes",
    "counterfactual sepsis --given PressorGiven_1=No --given Mortality_28d=Deceased --do PressorGiven_1=Yes",
]


def run() -> list[Row]:
    # pip compiled Pyro when it installed it, and does the same for us. A checkout may have no bytecode.
    for folder in ("causalzoo", "inference", "queries", "models", "gallery"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    theirs = _seconds("-c", "import pyro")
    rows = [
        Row(
            "command line, help and list", command, PEER, _seconds("-m", "causalzoo", command), theirs, 5, 0.0
        )
        for command in ("--help", "list")
    ]
    printed = json.loads(_output("-m", "causalzoo", "compare", "sepsis", "--json"))["imagining"]["probs"]
    called = cz.compare(cz.load("sepsis")).imagining.probs
    error = max(abs(printed[state] - chance) for state, chance in called.items())
    for command in QUERIES:
        ours = _seconds("-m", "causalzoo", *command.split())
        rows.append(
            Row(
                "command line, a zoo query", " ".join(command.split()[:2]), PEER, ours, theirs, 1 / 1.4, error
            )
        )
    return rows + _beside_the_release(1_000_000)


def _beside_the_release(rows: int) -> list[Row]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        print(f"The cohort is left out, since this checkout lacks the commit {RELEASE}.", file=sys.stderr)
        return []
    with tempfile.TemporaryDirectory() as name, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        folder = Path(name)
        files.extractall(folder / RELEASE, filter="data")
        small, large, seconds, tables = _cohort(folder, 100), _cohort(folder, rows), [], []
        for tree in (ROOT, folder / RELEASE):
            _measured(*AUDIT, small, "-o", folder / "out.csv", tree=tree)  # compiles the modules
            runs = (_measured(*AUDIT, large, "-o", folder / "out.csv", tree=tree) for _ in range(2))
            seconds.append(min(runs)[0])
            tables.append(pd.read_csv(folder / "out.csv", keep_default_na=False))
    chances = tables[0].columns[tables[0].columns.str.startswith("P(")]
    error = (tables[0][chances] - tables[1][chances]).abs().to_numpy().max()
    alike = len(tables[0]) == rows and tables[0].drop(columns=chances).equals(tables[1].drop(columns=chances))
    case, peer = f"{rows:,} counterfactuals, 20% blanks", f"the same command at {RELEASE}"
    return [Row("command line, a cohort", case, peer, *seconds, 3, error if alike else np.inf)]


def _cohort(folder: Path, rows: int) -> Path:
    """A CSV file of simulated patients, with a fifth of the cells blank."""
    whole, path, random = folder / "whole.parquet", folder / f"{rows}.csv", np.random.default_rng(0)
    _measured("simulate", "sepsis", "-n", rows, "--seed", 0, "-o", whole)
    with table_writer(path) as writer:
        for chunk in read_chunks(whole):
            writer.write(chunk.mask(random.random(chunk.shape) < 0.2))
    return path


def _measured(*arguments: object, tree: Path = ROOT) -> tuple[float, float]:
    """The seconds and the peak megabytes of one command, with the code in `tree`."""
    command, began = [sys.executable, "-m", "causalzoo", *map(str, arguments)], time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(tree)}
    with subprocess.Popen(command, cwd=tree, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    """A child's peak memory starts at its parent's, so nothing large is held or imported here."""

    def show(command: str, rows: str, *arguments: object) -> None:
        seconds, megabytes = _measured(*arguments)
        print(f"| {command} | {rows} | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True)

    print("| command | rows | time | peak memory |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table, fit = folder / "out.csv", folder / "fit.nc"
        for rows in (10**5, 10**6, 10**7):
            show("`counterfactual --cohort`", f"{rows:,}", *AUDIT, _cohort(folder, rows), "-o", table)
        for rows in (10**6, 10**7):
            show("`simulate`", f"{rows:,}", "simulate", "sepsis", "-n", rows, "-o", table)
        show("`fit`", "100,000", "fit", "sepsis", _cohort(folder, 10**5), "--seed", 0, "-o", fit)
        show("`compare` on that fit", "", "compare", fit)


def _output(*arguments: str) -> bytes:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def _seconds(*arguments: str) -> float:
    return best_time(lambda: _output(*arguments), repeats=5, budget=10.0)


if __name__ == "__main__":
    main()

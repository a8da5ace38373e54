"""Time us beside the peers in one run, check that the answers agree, and print the table.

python -m benchmarks [AREA]... [--networks FOLDER] [--studies FOLDER] [--peer-python PYTHON]
"""

import argparse
import dataclasses
import importlib
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict

from benchmarks.timing import FOLDER, STUDIES, Row

# The largest difference from the peer's answer that rounding, sampling or a prior of one case explains.
AREAS = {
    "exact": 1e-9,
    "gaussian": 1e-6,
    "continuous": 5e-3,
    "fitting": 1e-3,
    "long_data": 2e-2,
    "tables": 0.25,
    "effects": 0.1,
    "decisions": 1e-6,
    "planning": 2e-6,
    "active_inference": 1e-4,
    "command_line": 1e-9,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.partition("\n")[0])
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"some of: {', '.join(AREAS)}")
    parser.add_argument("--networks", help="a folder of network files to time beside the sepsis model")
    parser.add_argument("--studies", help="a folder that holds acic/, as benchmarks/effects.py describes it")
    parser.add_argument("--peer-python", help="an interpreter that has DoWhy too, for the continuous area")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")
    if options.worker:
        for row in importlib.import_module(f"benchmarks.{options.areas[0]}").run():
            print(json.dumps(dataclasses.asdict(row), default=float), flush=True)
        return
    if options.networks:
        os.environ[FOLDER] = options.networks
    if options.studies:
        os.environ[STUDIES] = options.studies
    rows, wrong = [], []
    for area in options.areas or AREAS:
        found = _measured(area, (area == "continuous" and options.peer_python) or sys.executable)
        rows += found
        wrong += [row for row in found if row.disagreement > AREAS[area]]
    print(_table(rows))
    if wrong:
        sys.exit("The answers disagree:\n" + "\n".join(map(str, wrong)))


def _measured(area: str, python: str) -> list[Row]:
    """Each area has a process of its own, so that no peer's threads or memory weigh on the next."""
    rows = []
    with subprocess.Popen([python, "-m", "benchmarks", "--worker", area], stdout=subprocess.PIPE) as worker:
        for line in worker.stdout or ():
            if line.startswith(b'{"work"'):
                rows.append(row := Row(**json.loads(line)))
                print(f"{row.work}, {row.case}, {row.peer}: {_times(row.ratio)}", file=sys.stderr)
    if worker.returncode:
        sys.exit(f"The {area} benchmark failed.")
    return rows


def _table(rows: list[Row]) -> str:
    groups = defaultdict(list)
    for row in rows:
        groups[row.work, row.peer, row.target].append(row)
    lines = [
        "| work | peer | our time | speed-up | worst case | target | largest difference |",
        "| --- | --- | --- | --- | --- | --- | --- |",
    ]
    for (work, peer, target), group in groups.items():
        ratio = statistics.geometric_mean(row.ratio for row in group)
        worst, gap = min(group, key=lambda row: row.ratio), max(row.disagreement for row in group)
        cells = [
            work if group[1:] else f"{work}: {worst.case}",
            peer,
            _duration(statistics.geometric_mean(row.ours for row in group)),
            _times(ratio),
            f"{_times(worst.ratio)} ({worst.case})" if group[1:] else "",
            _times(target) + " **missed**" * (ratio < target) if target else "",
            f"{gap:.0e}" if gap > 0 else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):,.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def _duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("µs", 1e-6))
    return f"{seconds / size:.3g} {unit}"


if __name__ == "__main__":
    main()

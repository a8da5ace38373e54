"""What every benchmark reports, and how it times."""

import time
from collections.abc import Callable
from dataclasses import dataclass

FOLDER = "CAUSALZOO_NETWORKS"  # the environment variable that names a folder of network files
STUDIES = "CAUSALZOO_STUDIES"  # and the one that names a folder of public studies


@dataclass(frozen=True)
class Row:
    work: str
    case: str
    peer: str
    ours: float  # seconds
    theirs: float  # seconds
    target: float  # the least speed-up that we aim for
    disagreement: float  # the largest difference between the two answers

    @property
    def ratio(self) -> float:
        """How many times faster we are."""
        return self.theirs / self.ours


def best_time(call: Callable[[], object], repeats: int = 20, budget: float = 2.0) -> float:
    """The shortest wall-clock time of up to `repeats` calls, which stop once `budget` seconds are spent.

    The first call may import or compile, so it never uses up the budget alone.
    """
    times: list[float] = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)

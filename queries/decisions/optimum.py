"""What `optimize` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from causalzoo.inference.planning.decisions.row_counts import with_cases
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.queries.decisions.problems import Posed, Task
from causalzoo.queries.decisions.tables import PolicyTable
from causalzoo.queries.text.decisions import framed, optimum_notes, optimum_title
from causalzoo.queries.text.display import Page, Printed


class Optimum(Printed):
    """`value` is the mean utility under `policy`, with the Monte Carlo error `stderr`.

    `proof` says how the policy is known to be best, or is None. No policy does better than `bound`, if known.
    """

    def __init__(
        self,
        task: Task,
        posed: Posed,
        value: float,
        rules: Callable[[], Sequence[Rule]],
        proof: str | None = None,
        bound: float | None = None,
        stderr: float | None = None,
    ) -> None:
        self.task, self._posed, self._rules, self.proof = task, posed, rules, proof
        self.value = task.sign * value + 0.0
        self.bound = None if bound is None else task.sign * bound + 0.0
        self.method, self.stderr = "exact" if stderr is None else "sample", stderr or 0.0

    @property
    def proven(self) -> bool:
        """Whether no policy with the same reads does better."""
        return self.proof is not None

    @cached_property
    def policy(self) -> PolicyTable:
        """A `do` mapping from each decision to its `Policy`."""
        evidence = self._posed.problem.evidence
        return PolicyTable(with_cases(self.task.model, rule, evidence) for rule in self._rules())

    def plot(self, ax: Any = None) -> Any:
        """Draw the policy's table on `ax`, or on new axes, and return the axes."""
        return self.policy.plot(ax)

    @property
    def title(self) -> str:
        return optimum_title(self)

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        return optimum_notes(self)

    def pages(self) -> list[Page]:
        return framed(self.title, self.policy.pages(), self.notes)

"""One question's answers on the three rungs. `Comparison` adds wording and a figure to this record."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from causalzoo.inference.identification.open_paths import OpenPath
from causalzoo.inference.identification.walks import reach
from causalzoo.queries.answers import Answer
from causalzoo.queries.effects.results import Effect
from causalzoo.queries.evidence import Given
from causalzoo.queries.graphs.backdoors import backdoor_paths
from causalzoo.queries.rungs import contrast
from causalzoo.scm.errors import UnfollowableError

RUNGS = ("baseline", "seeing", "doing", "imagining")


@dataclass(frozen=True, repr=False)
class Ladder:
    """`baseline` is the target given `given` alone.

    `seeing` is None if the treatment is never seen there, which leaves the records nothing to say.
    """

    baseline: Answer
    seeing: Answer | None
    doing: Answer
    imagining: Answer
    do: Mapping[str, Any]
    given: Given
    factual: Given
    versus: Mapping[str, Any]
    scale: str | None
    event: Any

    def knowing(self, **parts: Any) -> Self:
        """A copy with some fields replaced, or with the `effect` supplied. What is worked out stays."""
        vars(copied := copy(self)).update(parts)
        return copied

    @property
    def answers(self) -> list[Answer | None]:
        """By rung, with the baseline first."""
        return [self.baseline, self.seeing, self.doing, self.imagining]

    @property
    def treatments(self) -> tuple[str, ...]:
        return tuple(self.do)

    @cached_property
    def effect(self) -> Effect | None:
        """The `contrast` of `do` with `versus`, among the cases with `given`. A joint target has none."""
        (model, _, _, settings), (target, *others) = self.doing.asked, self.doing.variables
        options: Any = {"scale": self.scale, "event": self.event, **vars(settings)}
        return None if others else contrast(model, target.name, self.do, self.versus, self.given, **options)

    @property
    def gap(self) -> Any:
        """Rung 1 less rung 2: by state, or for a number the difference of the means."""
        if self.seeing is None:
            return None
        if self.doing.has_states:
            return self.seeing.probs - self.doing.probs
        return self.seeing.mean - self.doing.mean

    @property
    def backdoors(self) -> list[OpenPath]:
        """The shortest back-door paths from the treatments to the target that `given` leaves open."""
        return [path for path in self._open_paths or () if "→" in path.arrows]

    @property
    def reverse_paths(self) -> list[OpenPath]:
        """The shortest open paths along which the target itself causes a treatment."""
        return [path for path in self._open_paths or () if "→" not in path.arrows]

    @property
    def has_diagram(self) -> bool:
        return self._open_paths is not None

    @property
    def unseen_treatments(self) -> list[str]:
        """The treatments of which rung 1 has no evidence, such as a value borrowed from another world."""
        before, after = (
            Counter(name for _, name in answer.asked.question.evidence)
            for answer in (self.baseline, self.seeing or self.baseline)
        )
        return [name for name in self.treatments if after[name] == before[name]]

    @cached_property
    def _open_paths(self) -> list[OpenPath] | None:
        model, question, evidence, _ = self.baseline.asked
        # A set of states or a range still leaves a variable some freedom, so it blocks no path.
        known = [place[1] for place in question.seen if place not in evidence.soft]
        known += [name for (_, name), allowed in question.allowed if allowed.point is not None]
        try:
            return backdoor_paths(model, self.treatments, [name for _, name in question.targets], known)
        except UnfollowableError:
            return None


def affected(answer: Answer, causes: Iterable[str]) -> list[str]:
    """The variables of the answer's evidence that the causes can change. It takes a diagram to tell."""
    (model, question, _, _), causes = answer.asked, set(causes)
    names = dict.fromkeys(name for _, name in question.evidence)
    return [name for name in names if causes & reach([name], lambda child: model.mechanisms[child].parents)]

"""What it is worth to see more before deciding."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from causalzoo.inference.planning.decisions.regret import TIE
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.decisions.optimizing import STARTS, best_for
from causalzoo.queries.decisions.optimum import Optimum
from causalzoo.queries.decisions.problems import Reads, Task, cuts_of, named, reads_of
from causalzoo.queries.decisions.readings import with_readings
from causalzoo.queries.decisions.tables import PolicyTable
from causalzoo.queries.decisions.utility import Utility, expected, finite_number, method_of, own_utility
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.decisions import information_notes, information_rows, information_title
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.reading import as_model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Offer:
    """Variables that decisions could read, under their `readings`' names where they are seen with noise."""

    task: Task
    reveal: Mapping[str, tuple[str, ...]]
    readings: Mapping[str, str]
    costs: Mapping[str, float] | float
    settings: Settings
    starts: int

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.reveal.values() for name in own))

    @property
    def reads(self) -> dict[str, tuple[str, ...]]:
        """What each decision reads if the offer is taken."""
        return {
            name: tuple(
                dict.fromkeys((*own, *(self.readings.get(one, one) for one in self.reveal.get(name, ()))))
            )
            for name, own in self.task.reads.items()
        }

    def of(self, variable: str) -> "Offer":
        return replace(
            self, reveal={name: (variable,) for name, own in self.reveal.items() if variable in own}
        )


class InformationValue(Printed):
    """`value` is the gain from `before` to `after`, never negative, and `net` is that less `cost`."""

    def __init__(self, offer: Offer, before: Optimum) -> None:
        self.offer, self.before, self.after = offer, before, _best(offer, offer.reads, before.policy)
        self.method = method_of([before, self.after])
        self.proven = before.proven and self.after.proven
        self.value, self.stderr = _gain(offer, before, self.after)
        if self.value <= TIE * abs(before.value):
            # Whoever sees more can still act as before.
            self.value, self.after = 0.0, before
        costs = offer.costs
        self.cost = (
            costs if isinstance(costs, float) else sum(costs.get(name, 0.0) for name in offer.variables)
        )
        self.net = self.value - self.cost

    @cached_property
    def changes(self) -> dict[str, float]:
        """The decisions that change, each with the chance that it departs from its old rule."""
        old = self.before.policy.rules
        chances = {name: new.departure(old[name]) for name, new in self.after.policy.rules.items()}
        return {name: chance for name, chance in chances.items() if chance}

    @cached_property
    @watched
    def alone(self) -> dict[str, "InformationValue"]:
        """Each revealed variable without the others, by falling net value."""
        names = self.offer.variables
        each = {
            name: InformationValue(self.offer.of(name), self.before) if names[1:] else self for name in names
        }
        return dict(sorted(each.items(), key=lambda pair: -pair[1].net))

    @property
    def ranking(self) -> "pd.DataFrame":
        """`alone` as a table."""
        import pandas as pd

        rows = [(one.value, one.cost, one.net, one.stderr, list(one.changes)) for one in self.alone.values()]
        return pd.DataFrame(rows, list(self.alone), ["value", "cost", "net", "stderr", "changes"])

    def plot(self, ax: Any = None) -> Any:
        """Draw each variable's value against its cost on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.decisions import draw_information

        return draw_information(self, ax)

    def page(self) -> Page:
        return self.title, information_rows(self), self.notes

    @property
    def title(self) -> str:
        return information_title(self)

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        return information_notes(self)


def _best(offer: Offer, reads: Mapping[str, tuple[str, ...]], known: PolicyTable | None = None) -> Optimum:
    kept = frozenset((name, read) for name, policy in (known or {}).items() for read in policy.reads)
    seen = {read for own in reads.values() for read in own}
    cuts = {name: own for name, own in (offer.task.cuts or {}).items() if name in seen}
    task = offer.task._replace(reads=reads, cuts=cuts, kept=kept)
    return best_for(task, offer.settings, offer.starts, known)


def _gain(offer: Offer, before: Optimum, after: Optimum) -> tuple[float, float]:
    task = offer.task
    if before.method == after.method == "exact":
        return task.sign * (after.value - before.value), 0.0
    worlds = [world_of(task.model, {**(task.do or {}), **one.policy}) for one in (after, before)]
    if worlds[0] == worlds[1]:
        return 0.0, 0.0
    signs = dict(zip(worlds, (task.sign, -task.sign), strict=True))
    return expected(task.model, task.utility, signs, [(worlds[0], task.given)], offer.settings)[:2]


@watched
def value_of_information(
    model: Source,
    utility: Utility | None = None,
    decisions: Reads | None = None,
    reveal: Reads | None = None,
    *,
    cost: float | Mapping[str, float] = 0.0,
    noise: Mapping[str, Any] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    actions: Mapping[str, Iterable[Any]] | None = None,
    cuts: Mapping[str, Iterable[float]] | None = None,
    do: Do = None,
    given: Given = None,
    minimize: bool = False,
    starts: int = STARTS,
    **options: Unpack[Options],
) -> InformationValue:
    """How much better the best policy does if each decision in `reveal` also reads the variables listed.

    `cost` is the price of looking, in units of utility: one number, or one for each variable. `noise` makes
    a variable's observation imperfect. For states it is an accuracy, a table with a row for each true state,
    or `{state: {reading: probability}}`; for a number, a standard deviation. The rest is as in `optimize`.
    """
    model = as_model(model)
    reads = reads_of(model, decisions)
    nothing = isinstance(reveal, Mapping) and not reveal
    more = dict.fromkeys(reads, ()) if nothing else reads_of(model, reveal, "reveal")
    named("reveal", more, reads, "decision")
    variables = dict.fromkeys(name for own in more.values() for name in own)
    model, readings = with_readings(model, named("noise", noise, variables, "revealed variable"))
    costs = (
        {
            name: finite_number(f"The cost of {name}", price)
            for name, price in named("cost", cost, variables, "revealed variable").items()
        }
        if isinstance(cost, Mapping)
        else finite_number("cost", cost)
    )
    cuts = {
        readings.get(name, name): own
        for name, own in named("cuts", cuts, model.mechanisms, "variable").items()
    }
    # The ranking is worked out later, by when the caller may have changed these.
    do, given, ranges, actions = map(copy, (do, given, ranges, actions))  # type: ignore[assignment]
    task = Task(model, own_utility(model, utility), reads, ranges, actions, cuts, do, given, minimize)
    offer = Offer(task, more, readings, costs, Settings.of(options), starts)
    offer = replace(offer, task=task._replace(cuts=cuts_of(model, offer.reads, cuts)))
    return InformationValue(offer, _best(offer, reads))

"""The questions behind a report's menus. Each is put to `compare`, so it reads as the library's own does."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from causalzoo.gallery.pages.controls import MOST_MENUS, Menu, menus_for, treatments_for
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.worlds import UNTOUCHED, Allowed
from causalzoo.progress import progress_bar
from causalzoo.queries.comparisons.comparing import compare, usual_alternative
from causalzoo.queries.comparisons.ladder import Ladder
from causalzoo.queries.comparisons.small_cells import cases_with, conditions_of
from causalzoo.queries.evidence import Evidence, is_cohort
from causalzoo.queries.interventions import world_of
from causalzoo.queries.rungs import counterfactual
from causalzoo.queries.text.comparisons.summary import Summary, summarise
from causalzoo.queries.text.comparisons.words import title_text
from causalzoo.queries.text.phrases import coupling_text, evidence_text
from causalzoo.scm.errors import (
    CausalZooError,
    ImpossibleEvidenceError,
    NotExactError,
    SamplingError,
    TooLargeError,
)

MOST_VIEWS, SECONDS = 1000, 8
_REFUSALS = (ImpossibleEvidenceError, NotExactError, SamplingError, TooLargeError)

Key = tuple[int, frozenset[tuple[Menu, int]]]  # a treatment, and the menus that differ from the question


@dataclass(frozen=True)
class View:
    """One question. `missing` says, by rung, why an answer is not shown. Without a `summary` none is."""

    title: str
    summary: Summary | None
    missing: Mapping[int, str] = field(default_factory=dict)
    coupling: str = ""


class Explorer:
    """A view for each treatment and each combination of the `menus`, of which the last varies fastest.

    `ranges` holds the options of `summarise`. An answer conditional on under `fewest` cases is withheld.
    """

    def __init__(self, comparison: Ladder, ranges: tuple[float, bool | None, bool], fewest: int) -> None:
        self.asked, self.ranges, self.model = comparison, ranges, comparison.doing.asked.model
        self.fewest = fewest if is_fitted(self.model) else 0
        self._targets = [variable.name for variable in comparison.doing.variables]
        self._withheld, settings = withheld_text(self.fewest), comparison.doing.asked.settings
        self._options: Any = vars(settings) | {"seed": settings.seed or 0, "progress": False}
        self.treatments, self.menus = {"": comparison.do}, list[Menu]()
        self._fronts: dict[Key, Ladder | View] = {}
        self._baselines: dict[frozenset[Any], Any] = {frozenset(): comparison.baseline}
        self.first = self._view(comparison, {})
        self._views: dict[Key, View] = {(0, frozenset()): self.first}
        if comparison.has_diagram and not (is_cohort(comparison.given) or is_cohort(comparison.factual)):
            with progress_bar(None, "questions", settings.progress) as advance:
                self._grow(advance)

    @property
    def chosen(self) -> tuple[int, ...]:
        """The places in the menus of the question that was asked."""
        return 0, *(menu.chosen for menu in self.menus)

    def views(self) -> Iterator[View]:
        return (self._views[key] for key in self._questions(len(self.treatments), self.menus))

    def _questions(self, treatments: int, menus: list[Menu]) -> Iterator[Key]:
        for do, *places in itertools.product(range(treatments), *(range(len(menu.labels)) for menu in menus)):
            yield (
                do,
                frozenset((menu, at) for menu, at in zip(menus, places, strict=True) if at != menu.chosen),
            )

    def _grow(self, advance: Callable[[int], Any]) -> None:
        """Add treatments and then menus while there is time.

        The end is forecast anew at each view, since rare evidence can take a sampler a hundred times as
        long as none.
        """
        start, offered = time.process_time(), treatments_for(self.asked)
        self._dos = list(offered.values())

        def spent() -> float:
            return time.process_time() - start

        def answered(treatments: int, menus: list[Menu], seconds: float) -> bool:
            keys = [key for key in self._questions(treatments, menus) if key not in self._views]
            for done, key in enumerate(keys):
                if spent() * (1 + (len(keys) - done) / len(self._views)) > seconds:
                    return False
                self._views[key] = self._changed_view(key)
                advance(1)
            return True

        count = 1
        # Each treatment multiplies the cost of every menu, so only the first alternative may take long.
        while count < len(offered) and answered(count + 1, [], SECONDS / (16 if count > 1 else 1)):
            count += 1
        self.treatments = dict(list(offered.items())[:count])
        for menu in menus_for(self.asked, self.treatments.values()):
            menus = [*self.menus, menu]
            size = count * math.prod(len(own.labels) for own in menus)
            if size <= MOST_VIEWS and len(menus) <= MOST_MENUS and answered(count, menus, SECONDS):
                self.menus = menus
        self.menus.sort(key=lambda menu: (menu.factual, self.model.position[menu.name]))

    def _changed_view(self, key: Key) -> View:
        place, changes = key
        do, given, factual = self._dos[place], _as_mapping(self.asked.given), _as_mapping(self.asked.factual)
        for menu, at in sorted(changes, key=lambda change: self.model.position[change[0].name]):
            known = factual if menu.factual else given
            if at:
                known[menu.name] = menu.states[at - 1]
            else:
                known.pop(menu.name, None)
        cases = frozenset(change for change in changes if not change[0].factual)
        if (place, cases) not in self._fronts:
            self._fronts[place, cases] = self._front(do, given)
        if isinstance(front := self._fronts[place, cases], View):
            return front
        # Each answer keeps its interval, so the treatments share one baseline.
        parts, missing = (
            {"factual": factual, "baseline": self._baselines.setdefault(cases, front.baseline)},
            {},
        )
        try:
            if factual:
                parts["imagining"] = counterfactual(
                    self.model, self._targets, do, given | factual, **self._options
                )
        except _REFUSALS as refusal:
            missing[3] = self._excuse(refusal)
        view = self._view(comparison := front.knowing(**parts), missing)
        # What really happened changes neither the effect nor the paths, which are now worked out.
        self._fronts[place, cases] = comparison.knowing(imagining=front.imagining)
        return view

    def _front(self, do: Mapping[str, Any], given: dict[str, Any]) -> Ladder | View:
        """The comparison in which nothing is known of what really happened, or the reason for having none."""
        asked, effect = self.asked, dict[str, Any]()
        if len(self._targets) == 1:
            # An alternative that the question named stays, unless the reader chooses that very one.
            is_named = asked.versus != usual_alternative(self.model, asked.do)
            keeps = is_named and world_of(self.model, asked.versus) != world_of(self.model, do)
            effect = {"versus": asked.versus if keeps else None, "scale": asked.scale, "event": asked.event}
        try:
            return compare(self.model, self._targets, do, given, **effect, **self._options)
        except CausalZooError as refusal:
            (evidence := Evidence()).add(self.model, UNTOUCHED, given)
            seen = evidence_text(asked.baseline.asked._replace(evidence=evidence))
            return View(title_text(self.model, self._targets, do, seen), None, {0: self._excuse(refusal)})

    def _view(self, comparison: Ladder, missing: dict[int, str]) -> View:
        few = self._about_few(comparison) if self.fewest else set()
        if few - {1, 3}:
            seen = evidence_text(comparison.baseline.asked)
            return View(title_text(self.model, self._targets, comparison.do, seen), None, {0: self._withheld})
        missing = missing | dict.fromkeys(few, self._withheld)
        summary = summarise(comparison, *self.ranges, without=missing)
        if comparison.seeing is None:
            missing.setdefault(1, "Impossible to see: no such case has this treatment of its own accord.")
        coupling = "" if 3 in missing else coupling_text(comparison.imagining.coupling)
        return View(summary.title, summary, missing, coupling)

    def _about_few(self, comparison: Ladder) -> set[int]:
        """The rungs whose answers would tell the outcomes of a few cases."""
        fit: Any = self.model
        conditions = {
            rung: conditions_of(answer.asked)
            for rung, answer in enumerate(comparison.answers)
            if answer is not None and answer.asked.evidence.index is None
        }
        few = {
            rung
            for rung, own in conditions.items()
            if rung != 2 and own and cases_with(fit, own) < self.fewest
        }
        if (
            0 in conditions
            and fewest_treated(fit, conditions[0], comparison.do, comparison.versus) < self.fewest
        ):
            few.add(2)
        return few

    def _excuse(self, refusal: Exception) -> str:
        if isinstance(refusal, ImpossibleEvidenceError):
            return self._withheld if self.fewest else f"Impossible. {str(refusal).partition(' Check the')[0]}"
        return f"No answer. {refusal}"


def fewest_treated(fit: Any, conditions: Sequence[Any], *treatments: Any) -> float:
    """One treatment's effect in a group is read off the cases of that group that had each value."""
    counts = [math.inf]
    for do in treatments:
        settings = [(name, world_of(fit, do).settings[name]) for name in do]
        if len(settings) == 1 and fit.states(settings[0][0]) and isinstance(code := settings[0][1], int):
            treated = (UNTOUCHED, settings[0][0]), Allowed(((code, code),))
            counts.append(cases_with(fit, [*(own for own in conditions if own[0] != treated[0]), treated]))
    return min(counts)


def withheld_text(fewest: int) -> str:
    return f"Withheld: this answer would rest on fewer than {fewest} cases in the data."


def _as_mapping(given: Any) -> dict[str, Any]:
    return dict(given.dropna() if hasattr(given, "dropna") else given or {})

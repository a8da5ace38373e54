"""A comparison in words: what each rung asks, and why the answers differ."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.worlds import UNTOUCHED, Allowed, World
from causalzoo.queries.comparisons.ladder import Ladder, affected
from causalzoo.queries.evidence import Evidence, is_cohort
from causalzoo.queries.interventions import Hidden, world_of
from causalzoo.queries.text.answers import coupling_notes
from causalzoo.queries.text.comparisons.numbers import Figures
from causalzoo.queries.text.display import number_text
from causalzoo.queries.text.phrases import evidence_text, listed, world_text
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import is_blank

_MOST_PATHS = 3
_LONGEST_ASIDE = 100  # characters


@dataclass(frozen=True)
class Reason:
    """A paragraph, and the back-door paths that it introduces."""

    text: str
    paths: tuple[str, ...] = ()


class Wording:
    def __init__(self, comparison: Ladder, figures: Figures, without: Collection[int] = ()) -> None:
        """Nothing is said of the rungs `without`."""
        self.comparison, self.figures, self.without = comparison, figures, without
        self.model: Model = comparison.doing.asked.model
        self.altered: World = comparison.doing.asked.question.targets[0][0]
        # The altered world also holds the agents that respond to the treatment.
        self.world = World({name: self.altered.settings[name] for name in comparison.treatments})
        names = [variable.name for variable in comparison.doing.variables]
        self.target = f"({listed(names)})" if names[1:] else names[0]
        self.given = evidence_text(comparison.baseline.asked)
        self.has_rules = any(isinstance(setting, Variable) for setting in self.world.settings.values())

    @cached_property
    def policy(self) -> str | None:
        """The model's own name for the intervention, if that is more than one constant."""
        return policy_name(self.model, self.comparison.do)

    @cached_property
    def facts(self) -> str:
        """What rung 3 knows beyond `given`."""
        if is_cohort(self.comparison.factual):
            return "each row's record"
        (facts := Evidence()).add(self.model, UNTOUCHED, self.comparison.factual)
        return evidence_text(self.comparison.imagining.asked._replace(evidence=facts))

    @cached_property
    def affected(self) -> list[str]:
        """The given variables that the treatment can change."""
        ladder = self.comparison
        return affected(ladder.baseline, ladder.treatments) if ladder.has_diagram else []

    def action(self, ending: str = "") -> str:
        """What follows "if we" or, with the ending "ed", "had we"."""
        return action_text(self.model, self.comparison.do, ending)

    def title(self) -> str:
        names = [variable.name for variable in self.comparison.doing.variables]
        return title_text(
            self.model, names, self.comparison.do, "" if is_cohort(self.comparison.given) else self.given
        )

    def acting(self) -> str:
        """The intervention as the subject of a sentence."""
        if self.policy:
            return f"following the policy “{self.policy}”"
        return f"setting {world_text(self.model, self.world)}" if self.world.settings else "letting things be"

    def contrasted(self) -> str:
        first, second = (
            intervention_text(self.model, do) for do in (self.comparison.do, self.comparison.versus)
        )
        among = (
            " in the average row"
            if is_cohort(self.comparison.given)
            else " in these cases" * bool(self.given)
        )
        return f"Effect of {first} against {second}{among}"

    def questions(self) -> list[str]:
        given = self.given.replace("each row", "each row's values", 1)
        who = f"cases with {given}" if given else "all cases"
        known = " and ".join(text for text in (given, self.facts) if text)
        seen = f"happened to have {world_text(self.model, self.world)}"
        if self.has_rules or self.policy or not self.world.settings:
            seen = "happened to be treated as the policy says" if self.world.settings else "were left alone"
        doing = f"What is {self.target} in {who} if we {self.action()}?"
        if self.affected:
            doing = f"If we {self.action()}, what is {self.target} in the cases that then have {given}?"
        return [
            f"What is {self.target} in {who}, with nothing changed?",
            f"What is {self.target} in those of them that {seen}?",
            doing,
            f"In {f'cases that really had {known}' if known else 'any case'}, what would {self.target} have "
            f"been had we {self.action('ed')}?",
        ]

    def reasons(self, is_in_doubt: bool) -> list[Reason]:
        """If the effect's direction `is_in_doubt`, none of them claims one."""
        if not self.figures.shared.any():
            return [Reason("No row has an answer on every rung, so there is nothing to compare.")]
        selection = (
            f"The treatment can change {listed(self.affected)}, which is given. Rung 2 picks its cases after "
            "the intervention and rung 3 before it, so rung 2 does not show the treatment's effect. "
            "The effect above picks its cases before it."
        )
        return [
            *([] if 1 in self.without else [self._gap(is_in_doubt)]),
            *[Reason(selection)] * bool(self.affected),
            *([] if 3 in self.without else [Reason(self._imagining())]),
        ]

    def _gap(self, is_in_doubt: bool) -> Reason:
        if self.comparison.seeing is None:
            return Reason(
                "Seeing has no answer: this treatment is never seen in such cases, so records cannot say "
                "what it does. Doing and imagining rest on the model's mechanisms alone."
            )
        if unseen := self.comparison.unseen_treatments:
            return Reason(
                f"Records cannot show whether {listed(unseen)} took the value that the intervention would "
                "give, so seeing leaves that out and cannot be set against doing."
            )
        gap, paths = self.figures.difference(1, 2), tuple(map(str, self.comparison.backdoors[:_MOST_PATHS]))
        if gap.any() and not paths and not self._responding():
            paths = tuple(map(str, self.comparison.reverse_paths[:_MOST_PATHS]))
        if gap.any():
            reversal = "" if is_in_doubt else self._reversal(gap)
            return Reason(f"{self._size('Seeing', 'doing', gap)}{reversal} {self._cause()}", paths)
        agree = f"Seeing and doing agree{self._how_closely(1, 2)}"
        if paths:
            return Reason(f"{agree}, although the diagram leaves a back door open, as in:", paths)
        sure = self.comparison.has_diagram and not (
            self.has_rules or self._loose() or self.comparison.reverse_paths
        )
        return Reason(f"{agree}: no back-door path is open." if sure else f"{agree}.")

    def _responding(self) -> list[str]:
        return [name for name in self.altered.settings if name not in self.world.settings]

    def _cause(self) -> str:
        paths, sentences = self.comparison.backdoors, []
        if not self.comparison.has_diagram:
            return "The model has no diagram that could show why."
        if agents := self._responding():
            sentences.append(
                f"The agent who chooses {listed(agents)} knows of the intervention and responds."
            )
            return " ".join(sentences + ["A back door is open too:"] * bool(paths))
        if self.has_rules:
            sentences.append("The cases that happen to follow a policy are a selection of all cases.")
        if loose := self._loose():
            sentences.append(
                f"{listed(loose)} is known only in part (a set, a range or blanks), which closes no path "
                "and can open one between its causes."
            )
        if self.comparison.reverse_paths:
            causes = (
                f"{self.target} is a cause of the treatment, so seeing the treatment is evidence about it."
            )
            sentences.append(causes if paths else f"{causes} Doing cuts that link:")
        if not paths and not sentences and any(own.internal for own in self.model.mechanisms.values()):
            return "No back-door path is drawn, but causes that no arrow joins may go together in the data."
        if not paths:
            return " ".join(sentences) or "No back-door path is open, so the gap is probably sampling error."
        colliders = dict.fromkeys(
            node
            for path in paths[:_MOST_PATHS]
            for node, before, after in zip(path.nodes[1:], path.arrows, path.arrows[1:], strict=False)
            if (before, after) == ("→", "←")
        )
        if colliders:
            sentences.append(
                f"Picking cases by {listed(colliders)}, or by what follows from it, ties its causes together."
            )
        which = "this open back-door path" if len(paths) == 1 else "open back-door paths such as these"
        sentences.append(
            f"The cases seen with the treatment differ in other ways too, which reach {self.target} along "
            f"{which}. Doing cuts that link:"
        )
        return " ".join(sentences)

    def _reversal(self, gap: np.ndarray) -> str:
        place = self.figures.widest(gap)
        seen, done = (self.figures.difference(rung, 0)[place] for rung in (1, 2))
        untested = is_fitted(self.model) and not self.figures.is_tested(0, 1, 2)
        if self.affected or untested or seen * done >= 0:
            return ""
        looks, does = ("higher", "lowers") if seen > 0 else ("lower", "raises")
        treatment = intervention_text(self.model, self.comparison.do)
        return f" In the records it is {looks} with {treatment} than overall, yet {self.acting()} {does} it."

    def _imagining(self) -> str:
        gap = self.figures.difference(3, 2)
        if not (self.facts or self.affected):
            return (
                "Imagining asks the same as doing here, since nothing more is known of what really happened."
            )
        if not gap.any():
            text = f"Imagining and doing agree{self._how_closely(3, 2)}, in spite of what really happened."
        else:
            known = self.facts or self.given
            text = (
                f"{self._size('Imagining', 'doing', gap)} What really happened"
                f"{f' ({known})' if len(known) <= _LONGEST_ASIDE else ''} tells what kind of case this is "
                "and what luck it had, and imagining keeps both while it changes the treatment."
            )
        if self.comparison.imagining.coupling:
            text += " How luck carries over (the coupling) is an assumption that no data can check."
        return " ".join([text, *coupling_notes(self.comparison.imagining)])

    def _size(self, first: str, second: str, gap: np.ndarray) -> str:
        place = self.figures.widest(gap)
        heading, size = self.figures.headings[place], abs(gap[place])
        what, amount = f"the {heading}", number_text(size)
        if self.figures.states is not None:
            state = f"({heading})" if self.comparison.doing.variables[1:] else heading
            what = f"the chance of {self.target} = {state}"
            amount = f"{size * 100:{'.1f' if size >= 5e-4 else '.1g'}} percentage points"
        return f"{first} puts {what} {'higher' if gap[place] > 0 else 'lower'} than {second}, by {amount}."

    def _how_closely(self, first: int, second: int) -> str:
        on = " on the mean" if self.figures.states is None else " on average" * (len(self.figures.shared) > 1)
        if self.figures.is_tested(first, second) and not np.allclose(
            self.figures.values[first], self.figures.values[second], 1e-9, 0
        ):
            return f"{on} within the uncertainty of the fit"
        return on + " within the sampling error" * bool(self.figures.errors[[first, second]].any())

    def _loose(self) -> list[str]:
        """The given variables that are not pinned to one value in every case."""
        evidence = self.comparison.baseline.asked.evidence
        ranges: list[tuple[str, Allowed]] = [(name, allowed) for (_, name), allowed in evidence.allowed]
        columns = zip(evidence.seen, self.comparison.baseline.asked.columns, strict=True)
        blank = [name for (_, name), column in columns if is_blank(column).any()]
        return (
            [name for name, allowed in ranges if allowed.point is None]
            + blank
            + [n for _, n in evidence.soft]
        )


def policy_name(model: Model, do: Mapping[str, Any]) -> str | None:
    """The model's own name for an intervention, if that is more than one constant."""
    world = world_of(model, do)
    if len(do) == 1 and not isinstance(world.settings[next(iter(do))], Variable):
        return None
    alike = {name: own for name, own in model.policies.items() if set(own) == set(do)}
    return next((name for name, own in alike.items() if world_of(model, own) == world), None)


def intervention_text(model: Model, do: Mapping[str, Any]) -> str:
    if not do:
        return "things as they stand"
    if name := policy_name(model, do):
        return f"the policy “{name}”"
    # The whole world also holds the agents that respond.
    settings = world_of(model, do).settings
    text = world_text(model, World({name: settings[name] for name in do}))
    return text + " in secret" * any(isinstance(value, Hidden) for value in do.values())


def action_text(model: Model, do: Mapping[str, Any], ending: str = "") -> str:
    if name := policy_name(model, do):
        return f"follow{ending} the policy “{name}”"
    return f"set {intervention_text(model, do)}" if do else "let things be"


def title_text(model: Model, targets: list[str], do: Mapping[str, Any], given: str) -> str:
    target = f"({listed(targets)})" if targets[1:] else targets[0]
    among = f", in cases with {given}" * (0 < len(given) <= _LONGEST_ASIDE)
    return f"{model.name}: what becomes of {target} if we {action_text(model, do)}{among}?"

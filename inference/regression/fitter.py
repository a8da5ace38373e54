"""Learn all of a diagram's regressions, and fit them again on each imputation of its blanks.

A mechanism takes terms from those of its parents, so they are learned one generation at a time.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from causalzoo.inference.batches import each
from causalzoo.inference.numerics.seeds import derived, generator
from causalzoo.inference.posterior import PRIOR, REWEIGHTING, Posterior
from causalzoo.inference.regression import families
from causalzoo.inference.regression.blueprints import Plan, causes_of
from causalzoo.inference.regression.completion import Completion
from causalzoo.inference.regression.learner import Learned, Task, learn_mechanisms
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.parts import MEAN
from causalzoo.inference.regression.population import Population, population_of
from causalzoo.inference.regression.regression import MEMBERS, Cause, Guide
from causalzoo.inference.regression.terms import Predictor, Term
from causalzoo.inference.settings import Settings
from causalzoo.scm.errors import DataError

_MOST_COUNTED = 4096  # combinations of a mechanism's discrete parents
_MOST_COINS = 8
_IMPUTATIONS, _WARM_UP = 20, 5
_MOST_IMPUTED = 2**22  # cases over all imputations, of which there are then fewer
_RELEARNING = -3  # the turn at which terms, first chosen on the complete rows, are chosen on all

Estimate = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]  # each part's value, and its draws


@dataclass
class FittedDiagram:
    """`missed` holds, by key, the terms that a formula lacks, if the data plainly call for them."""

    mechanisms: dict[str, Mechanism] = field(default_factory=dict)
    population: Population | None = None
    shifts: np.ndarray | None = None
    posterior: Posterior = field(default_factory=Posterior)
    noiseless: set[str] = field(default_factory=set)
    missed: dict[str, list[Term]] = field(default_factory=dict)
    imputations: int = 0


class Fitter:
    """`learned` holds the mechanisms by key, and by name any root that is regressed on the other roots."""

    def __init__(
        self, data: Completion, settings: Settings, shifts: np.ndarray, advance: Callable[[int], Any]
    ) -> None:
        self.data, self.shifts, self.advance = data, shifts, advance
        self.seed, self.executor = settings.seed, settings.executor
        roots = {data.plans[root]["key"] for root in data.roots}
        last = {plan["key"]: place for place, plan in enumerate(data.plans.values()) if "key" in plan}
        self.keys = [key for key in sorted(last, key=last.__getitem__) if key not in roots]
        self.learned: dict[str, Learned] = {}
        self.confounded = set(data.hidden)
        for name, plan in data.plans.items():
            self.confounded |= {name} if self.confounded.intersection(plan["parents"]) else set()

    def fit(self, left: set[str]) -> FittedDiagram:
        """All mechanisms are learned, since they guide each other. Those that are `left` get no draws."""
        data, fitted, random = self.data, FittedDiagram(), generator(self.seed, "draws")
        touched = [key for key in self.keys if data.touched(key)]
        wanted = {*data.open, *(root for key in self.keys for root in self._coins(data.keys[key][-1]))}
        self._learn({root: self._root_task(root) for root in data.roots if root in wanted})
        self._learn_in_order(self.keys, complete=touched)
        estimates = {
            key: [(self.learned[key].values, self.learned[key].draws(self.shifts, random))]
            for key in self.keys
            if key not in {*touched, *left}
        }
        cases, imputation = np.arange(len(data.units.weights)), None
        columns = {root: data.columns[root] for root in data.roots}
        if data.open:
            fitted.imputations = int(np.clip(_MOST_IMPUTED // len(cases), 4, _IMPUTATIONS))
            imputed, (cases, columns, imputation) = self._imputed(touched, fitted.imputations, random)
            estimates |= {key: own for key, own in imputed.items() if key not in left}
        if columns:
            fitted.population, fitted.shifts = population_of(
                columns, cases, data.units, self.shifts, imputation
            )
        fitted.posterior = Posterior.joined([self._posterior(*own) for own in estimates.items()])
        fitted.mechanisms = {key: self.learned[key].mechanism for key in estimates}
        for key in self.keys:
            regressions = self.learned[key].regressions
            if MEAN in regressions and regressions[MEAN].fit.is_exact:
                fitted.noiseless.add(key)
            fitted.missed[key] = [term for own in regressions.values() for term in own.missed]
        return fitted

    def _posterior(self, key: str, estimates: Sequence[Estimate]) -> Posterior:
        """The draws take the imputations in turn."""
        centre, draws = {}, {}
        for part in self.learned[key].parts:
            name, mean = f"{part}({key})", np.mean([values[part] for values, _ in estimates], 0)
            drawn = np.empty((len(self.shifts), len(mean)))
            for turn, (_, own) in enumerate(estimates):
                drawn[turn :: len(estimates)] = own[part]
            centre[name], draws[name] = torch.from_numpy(mean), torch.from_numpy(drawn)
        seen = any(self.data.needed[plan["name"]].any() for plan in self.data.keys[key])
        return replace(Posterior.of(REWEIGHTING if seen else PRIOR, centre, draws), counts=self.counts(key))

    def _imputed(
        self, touched: list[str], count: int, random: np.random.Generator
    ) -> tuple[dict[str, list[Estimate]], Any]:
        """Data augmentation: draw the blanks given the mechanisms, and the mechanisms given the completed
        rows.

        Returns each imputation's estimates, and the population's rows.
        """
        data, learned = self.data, self.learned
        roots = [root for root in data.roots if root in data.open]
        blank = np.unique(np.concatenate([np.zeros(0, int), *(data.open[root] for root in roots)]))
        whole = np.setdiff1d(np.arange(len(data.units.weights)), blank, assume_unique=True)
        rows = [{root: data.columns[root][whole] for root in data.roots}]
        estimates: dict[str, list[Estimate]] = {key: [] for key in touched}
        drawn = {name: (learned[name].mechanism, learned[name].values) for name in (*touched, *roots)}
        for turn in range(-_WARM_UP, count):
            for _ in range(1 + (turn < 0)):
                data.impute(drawn)
            if turn == _RELEARNING:
                self._learn_in_order(touched)
            pieces = (
                (learned[name], data.among_roots(name) if name in roots else data.observations(name))
                for name in drawn
            )
            for name, own in zip(drawn, each(Learned.refitted, pieces, self.executor), strict=True):
                shifts, kept = self.shifts[turn % count :: count], turn >= 0 and name in estimates
                learned[name], draws = own, own.draws(shifts if kept else shifts[:1], random)
                values = {part: one[0] for part, one in draws.items()} if turn > _RELEARNING else own.values
                drawn[name] = own.mechanism, values
                if kept:
                    estimates[name].append((own.values, draws))
                self.advance(1)
            rows += [{root: data.columns[root][blank] for root in data.roots}] * (turn >= 0)
        columns = {root: np.concatenate([own[root] for own in rows]) for root in data.roots}
        imputation = np.repeat(np.arange(-1, count), [len(whole), *[len(blank)] * count])
        return estimates, (np.concatenate([whole, np.tile(blank, count)]), columns, imputation)

    def _learn(self, tasks: Mapping[str, Task]) -> None:
        for name, own in zip(tasks, learn_mechanisms(list(tasks.values()), self.executor), strict=True):
            self.learned[name] = own
            self.advance(1)

    def _learn_in_order(self, keys: Sequence[str], complete: Sequence[str] = ()) -> None:
        """Those that are `complete` take only the rows with nothing imputed, if there are enough."""
        generation: dict[str, int] = {}
        for key in keys:
            parents = (
                self.data.plans[parent].get("key", "") for parent in self.data.keys[key][-1]["parents"]
            )
            generation[key] = 1 + max((generation.get(own, 0) for own in parents), default=0)
        for number in sorted(set(generation.values())):
            self._learn({key: self._task(key, key in complete) for key in keys if generation[key] == number})

    def _sizes(self, inputs: Iterable[str], parents: Iterable[str]) -> dict[str, int | None]:
        states = (self.data.plans[parent]["states"] for parent in parents)
        return {name: own and len(own) for name, own in zip(inputs, states, strict=True)}

    def _root_task(self, root: str) -> Task:
        rows, states = self.data.among_roots(root, complete=True), self.data.plans[root]["states"]
        family = families.Real() if states is None else families.of_states(rows.response, len(states), False)
        guide = Guide(self._sizes(rows.values, rows.values), members=1)
        return Task(rows, guide, [family], derived(self.seed, root))

    def _task(self, key: str, complete: bool) -> Task:
        data, plan, described = self.data, self.data.keys[key][-1], self.data.described[key]
        rows = data.observations(key, complete)
        if complete and len(rows.response) < 20 + 2 * len(rows.values):
            rows = data.observations(key)
        inputs = dict(zip(plan["parents"], described["inputs"], strict=True))
        confounded = not data.hidden.isdisjoint({plan["name"], *inputs})
        guide = Guide(
            self._sizes(rows.values, plan["parents"]),
            None if described["formula"] is None else Predictor.from_plain(described["formula"]).terms,
            {} if confounded else self._causes(plan, inputs),
            1 if complete or confounded else MEMBERS,
            # Without its hidden parent a mechanism's curves in what that parent moves would mislead.
            unsearched=frozenset(inputs[own] for own in inputs if confounded and own in self.confounded),
        )
        return Task(rows, guide, self._families(key, plan, confounded), derived(self.seed, key))

    def _coins(self, plan: Plan) -> list[str]:
        """If an outcome's parents are all roots, any with two states may be the treatment."""
        data = self.data
        varied = [parent for parent in plan["parents"] if "constant" not in data.plans[parent]]
        if data.children[plan["name"]] or not varied[1:] or not set(varied) <= set(data.roots):
            return []
        coins = [root for root in varied if len(data.plans[root]["states"] or ()) == 2]
        return coins if len(coins) <= _MOST_COINS else []

    def _causes(self, plan: Plan, inputs: Mapping[str, str]) -> dict[str, list[Cause]]:
        """What the parents' own mechanisms hand on."""
        found = {inputs[root]: self.learned[root].causes(inputs) for root in self._coins(plan)}
        for parent, name in inputs.items():
            own = self.data.plans[parent]
            if own["parents"]:
                found[name] = []
            if own["parents"] and own.get("key") in self.learned:
                theirs = zip(own["parents"], self.data.described[own["key"]]["inputs"], strict=True)
                if names := {called: inputs[variable] for variable, called in theirs if variable in inputs}:
                    found[name] = self.learned[own["key"]].causes(names)
        return found

    def _families(self, key: str, plan: Plan, confounded: bool) -> list[families.Family]:
        values, described = self.data.filled(key), self.data.described[key]
        if plan["states"] is not None:
            return [families.of_states(values, len(plan["states"]), described["ordinal"])]
        kind = described["family"] or (
            "normal" if (confounded or not len(values)) and not described["nonnegative"] else None
        )
        if kind is None:
            return families.candidates(values, described["formula"] is None, described["nonnegative"])
        if (family := families.of_kind(kind, values)) is None:
            raise DataError(
                f"{key} was given the family {kind!r}, but its values, from {values.min():g} to "
                f"{values.max():g}, lie outside it{' or are not whole' * (kind == 'count')}. "
                "Leave it out of families=."
            )
        return [family]

    def counts(self, key: str) -> dict[str, np.ndarray]:
        """The cases behind each combination of a mechanism's discrete parents."""
        plans, rows = self.data.keys[key], self.data.observations(key)
        sizes = {name: size for name, size in self._sizes(rows.values, plans[0]["parents"]).items() if size}
        if not sizes or math.prod(sizes.values()) > _MOST_COUNTED:
            return {}
        cells = np.ravel_multi_index([rows.values[name] for name in sizes], list(sizes.values()))
        counts = np.bincount(cells, rows.weights, math.prod(sizes.values())).reshape(list(sizes.values()))
        return {plan["name"]: _with_gate(self.data, plan, counts) for plan in plans}


def _with_gate(data: Completion, plan: Plan, counts: np.ndarray) -> np.ndarray:
    """Counts by the states of the gate's variables too. Those who are not at risk need no data."""
    if (gate := data.gates[plan["name"]]) is None or not gate.after:
        return counts
    sizes = {name: len(own) for name in causes_of(plan) if (own := data.plans[name]["states"])}
    states = dict(zip(sizes, np.indices(list(sizes.values()), sparse=True), strict=True))
    counts = counts[(..., *[None] * (len(sizes) - counts.ndim))]
    return np.where(gate.closed(states), counts.sum(), counts)

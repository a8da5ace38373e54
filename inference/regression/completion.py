"""A diagram's data with its blanks filled in, as each mechanism and the population need them.

Only *open* blanks are imputed: those in roots, and those with a filled cell downstream. Any other tells of
nothing. Each is drawn given its parents and weighed by its children, so that it follows the learned
mechanisms, curves and products included. A root is drawn given the other roots.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import Cases, as_tensors
from causalzoo.inference.learning.units import Units
from causalzoo.inference.regression.blueprints import Plan, causes_of, gate_of
from causalzoo.inference.regression.histories import Total, held
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.parts import Observations
from causalzoo.scm.laws import Discrete
from causalzoo.scm.values import is_blank

_CANDIDATES = 12  # values that are tried for a blank number at each step
_AT_ONCE = 2**15  # blanks

Drawn = Mapping[str, tuple[Mechanism, Mapping[str, np.ndarray]]]  # by key, with the values of its parts


class Completion:
    """`columns` have a harmless value in every blank. `needed` marks the cells that are `seen` or open.

    A `hidden` variable is filled with noise and taken as seen, so that nothing is learned from it. A cell is
    `moot` where the case is known not to be at risk. In a `series` each slice is a case of the `units`.
    """

    def __init__(
        self, blueprint: Mapping[str, Any], cases: Cases, units: Units, random: np.random.Generator
    ) -> None:
        self.plans: dict[str, Plan] = {plan["name"]: plan for plan in blueprint["variables"]}
        self.described, self.units, self._random, count = blueprint["columns"], units, random, len(cases)
        self.series, self.gates = blueprint.get("series"), {n: gate_of(p) for n, p in self.plans.items()}
        self.keys: dict[str, list[Plan]] = {}
        self.children: dict[str, list[Plan]] = {name: [] for name in self.plans}
        self.columns: dict[str, np.ndarray] = {}
        self.seen: dict[str, np.ndarray] = {}
        for name, plan in self.plans.items():
            blank = np.nan if plan["states"] is None else np.int16(-1)
            own = cases.columns.get(name) if "key" in plan else None
            self.columns[name] = (
                np.full(count, plan.get("constant", blank), type(blank)) if own is None else own
            )
            self.seen[name] = ~is_blank(self.columns[name])
            if "total" in plan:
                self.seen[name] = np.all([self.seen[parent] for parent in plan["parents"]], 0)
            if "key" in plan:
                self.keys.setdefault(plan["key"], []).append(plan)
            for cause in causes_of(plan):
                self.children[cause].append(plan)
        self.hidden = {p["name"] for own in self.keys.values() if not self._filled(own).size for p in own}
        self.roots = [plan["name"] for own in self.keys.values() if self._are_roots(own) for plan in own]
        self.moot = self._moot(count)
        self.needed = {n: own & ("key" in self.plans[n]) | (n in self.roots) for n, own in self.seen.items()}
        for name, plan in reversed(self.plans.items()):
            if name in self.moot:
                self.needed[name] = self.needed[name] & ~self.moot[name]
            for cause in causes_of(plan):
                self.needed[cause] = self.needed[cause] | self.needed[name]
        blanks = {name: np.flatnonzero(self.needed[name] & ~self.seen[name]) for name in self.plans}
        self.open = {name: rows for name, rows in blanks.items() if len(rows) and name not in self.hidden}
        for plans in self.keys.values():
            self._fill(plans)
        for name, plan in self.plans.items():
            if gate := self.gates[name]:
                kept = gate.rest if gate.held is None else self.columns[gate.held]
                own = np.where(self.moot[name] & ~self.seen[name], kept, self.columns[name])
                self.columns[name] = own.astype(self.columns[name].dtype)
            elif "total" in plan:
                self.columns[name] = self._total(plan, slice(None), {}).numpy()

    def _moot(self, count: int) -> dict[str, np.ndarray]:
        """After an event, and before a case's first record, since it had to survive to have one."""
        first, over = np.full(count, np.inf), dict[str, np.ndarray]()
        for name, plan in self.plans.items():
            if "slice" in plan and "key" in plan:
                first = np.where(self.seen[name], np.minimum(first, plan["slice"]), first)
            if gate := self.gates[name]:
                earlier = np.any([np.zeros(count, bool), *(over[own] for own in gate.after)], 0)
                over[name] = earlier | gate.closed(self.columns)
        events = {name for name, gate in self.gates.items() if gate and gate.event}
        return {n: own | (first > self.plans[n]["slice"]) if n in events else own for n, own in over.items()}

    def _total(self, plan: Plan, rows: Any, trial: Mapping[str, Tensor]) -> Tensor:
        values = as_tensors({own: self.columns[own][rows] for own in plan["parents"]})
        return Total(**plan["total"])(*(trial.get(own, values[own]) for own in plan["parents"]))

    def _filled(self, plans: Sequence[Plan]) -> np.ndarray:
        return np.concatenate([self.columns[plan["name"]][self.seen[plan["name"]]] for plan in plans])

    def filled(self, key: str) -> np.ndarray:
        """The values that the data hold."""
        return self._filled(self.keys[key])

    def _are_roots(self, plans: Sequence[Plan]) -> bool:
        """Slices without parents follow the rows too, unless cases drop out."""
        whole = len(plans) == 1 or all(self.seen[plan["name"]].all() for plan in plans)
        free = not any(causes_of(plan) or plan["name"] in self.hidden for plan in plans)
        return whole and free and not self.series

    def _fill(self, plans: Sequence[Plan]) -> None:
        blanks = {plan["name"]: ~self.seen[plan["name"]] for plan in plans}
        if not any(own.any() for own in blanks.values()):
            return
        values, states = self._filled(plans), plans[0]["states"]
        if not len(values):
            values = self._random.normal(size=10_000) if states is None else np.arange(len(states))
        if (gate := self.gates[plans[0]["name"]]) is not None:
            values = np.setdiff1d(np.arange(len(states)), gate.final)
        for name, blank in blanks.items():
            self.columns[name] = self.columns[name].copy()
            self.columns[name][blank] = self._random.choice(values, blank.sum())

    def touched(self, key: str) -> bool:
        """Whether an imputed cell is among the rows of a mechanism."""
        if any(plan["name"] in self.open for plan in self.keys[key]):
            return True
        causes = ((plan["name"], cause) for plan in self.keys[key] for cause in causes_of(plan))
        return any(self.needed[name][self.open[cause]].any() for name, cause in causes if cause in self.open)

    def observations(self, key: str, complete: bool = False) -> Observations:
        """The rows of all of a key's variables, one after another. With `complete`, none that is imputed."""
        parts = []
        for plan in self.keys[key]:
            rows = self._at_risk(plan, self.needed[plan["name"]])
            for name in {plan["name"], *causes_of(plan)} & self.open.keys() if complete else ():
                rows = rows & self.seen[name]
            cases = np.flatnonzero(rows)
            own = [self.columns[name] for name in (plan["name"], *plan["parents"])]
            own = own if rows.all() else [column[cases] for column in own]
            parts.append([cases + plan["slice"] if self.series else cases, *own])
        cases, response, *values = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return Observations(
            dict(zip(self.described[key]["inputs"], values, strict=True)), response, cases, self.units
        )

    def among_roots(self, root: str, complete: bool = False) -> Observations:
        """The rows of a root given the others."""
        values = {name: self.columns[name] for name in self.roots if name != root}
        rows = Observations(values, self.columns[root], np.arange(len(self.columns[root])), self.units)
        return rows.take(np.flatnonzero(self.seen[root])) if complete else rows

    def _at_risk(self, plan: Plan, rows: np.ndarray) -> np.ndarray:
        gate = self.gates[plan["name"]]
        return rows & ~gate.closed(self.columns) if gate and gate.after else rows

    def impute(self, drawn: Drawn) -> None:
        """One sweep of a Markov chain over the open blanks."""
        for block in (part for names in self._apart for part in _parts(names, self.open, self.plans)):
            law = self._law(block, drawn)
            values = (self._state if isinstance(law, Discrete) else self._number)(block, law, drawn)
            for cells, own in zip(block, values.split([len(cells.rows) for cells in block]), strict=True):
                for name, value in self._with_totals(cells.plan["name"], cells.rows, own).items():
                    self.columns[name][cells.rows] = value.numpy()

    @cached_property
    def _apart(self) -> list[list[str]]:
        """Slices of one mechanism that have no child in common, and so can be drawn together."""
        groups: dict[str, list[tuple[list[str], set[str]]]] = {}
        for name in (name for name in self.open if "key" in self.plans[name]):
            reach = {name, *(child["name"] for child in self._readers(name))}
            own = groups.setdefault(name if name in self.roots else self.plans[name]["key"], [])
            if (free := next((group for group in own if reach.isdisjoint(group[1])), None)) is None:
                own.append(free := ([], set()))
            free[0].append(name)
            free[1].update(reach)
        return [names for own in groups.values() for names, _ in own]

    def _totals(self, name: str) -> list[str]:
        """A variable, and then the running totals that follow from it."""
        names = [name]
        for own in names:
            names += [child["name"] for child in self.children[own] if "total" in child]
        return names

    def _readers(self, name: str) -> list[Plan]:
        every = (child for own in self._totals(name) for child in self.children[own])
        return list({child["name"]: child for child in every if "key" in child}.values())

    def _with_totals(self, name: str, rows: np.ndarray, values: Tensor) -> dict[str, Tensor]:
        found = {name: values}
        for own in self._totals(name)[1:]:
            found[own] = self._total(self.plans[own], rows, found)
        return found

    def _read(self, cells: "_Cells", name: str) -> np.ndarray:
        return cells.trials[name] if name in cells.trials else self.columns[name][cells.rows]

    def _present(self, block: Sequence["_Cells"]) -> Tensor:
        return _tensor(self._read(cells, cells.plan["name"]) for cells in block)

    def _law(self, block: Sequence["_Cells"], drawn: Drawn) -> Any:
        """Of cells that share a mechanism, one after another along the last axis."""
        name, parents = block[0].plan["name"], [cells.plan["parents"] for cells in block]
        parents = [[root for root in self.roots if root != name]] if name in self.roots else parents
        mechanism, values = drawn[name if name in self.roots else block[0].plan["key"]]
        inputs = [_joined(map(self._read, block, names)) for names in zip(*parents, strict=True)]
        law = mechanism.law_at(values, inputs)
        if self.gates[name] is None:
            return law
        closed, kept = [], []
        for cells in block:
            gate: Any = self.gates[cells.plan["name"]]
            read, nobody = {own: self._read(cells, own) for own in gate.after}, np.zeros(len(cells.rows), int)
            closed.append(nobody + gate.closed(read))
            kept.append(nobody + read.get(gate.held, gate.rest))
        return Discrete(held(vars(law)["probs"], _tensor(closed) > 0, _tensor(kept).unsqueeze(-1)))

    def _pick(self, block: Sequence["_Cells"], trials: Tensor, log_weights: Tensor, drawn: Drawn) -> Tensor:
        """One of each cell's `trials`, which are (trials, cells), by how well it explains the children."""
        children: dict[str, list[_Cells]] = {}
        start = 0
        for plan, rows, *_ in block:
            tried = self._with_totals(plan["name"], rows, trials[:, start : start + len(rows)])
            for child in self._readers(plan["name"]):
                if len(at := np.flatnonzero(self.needed[child["name"]][rows])):
                    read = {own: tried[own].numpy()[:, at] for own in causes_of(child) if own in tried}
                    children.setdefault(child["key"], []).append(_Cells(child, rows[at], read, start + at))
            start += len(rows)
        for part in (part for own in children.values() for part in _batches(own)):
            scores = self._law(part, drawn).log_prob(self._present(part)).nan_to_num(-1e100, 1e100, -1e100)
            log_weights.index_add_(1, _tensor(cells.places for cells in part), scores.expand(len(trials), -1))
        noise = torch.from_numpy(self._random.gumbel(size=tuple(trials.shape)))
        return trials.gather(0, (log_weights + noise).argmax(0, keepdim=True))[0]

    def _state(self, block: Sequence["_Cells"], law: Discrete, drawn: Drawn) -> Tensor:
        chances = law.probs.expand(sum(len(cells.rows) for cells in block), -1).T
        return self._pick(
            block, torch.arange(len(chances))[:, None].expand(chances.shape), chances.log(), drawn
        )

    def _number(self, block: Sequence["_Cells"], law: Any, drawn: Drawn) -> Tensor:
        """Trials lie around the present value's noise, at a distance that varies from row to row, so that a
        child that leaves little room is met too. Each such step keeps the noise's prior as it is.
        """
        name, present = block[0].plan["name"], self._present(block)
        fresh = torch.from_numpy(self._random.standard_normal((_CANDIDATES + 1, len(present))))
        reach = torch.from_numpy(np.minimum(10 ** self._random.uniform(-2, 4, len(present)), 1))
        kept = (1 - reach**2).sqrt()
        centre = kept * law.abduct(present, fresh[0]).nan_to_num(0).clamp(-8, 8) + reach * fresh[1]
        trials = law.push(kept * centre + reach * fresh[2:])
        if name in self.roots:
            # A root takes only values that the data hold.
            known = np.unique(self.columns[name][self.seen[name]])
            trials = torch.from_numpy(known[np.searchsorted((known[1:] + known[:-1]) / 2, trials.numpy())])
        trials = torch.cat([present[None], trials])
        return self._pick(block, trials, torch.zeros_like(trials), drawn)


class _Cells(NamedTuple):
    """Some rows of a variable. `trials` stand in for some of its causes, whose cells are at the `places`."""

    plan: Plan
    rows: np.ndarray
    trials: Mapping[str, np.ndarray] = {}
    places: Any = None


def _parts(
    names: list[str], rows: Mapping[str, np.ndarray], plans: Mapping[str, Plan]
) -> Iterator[list[_Cells]]:
    starts = ((name, start) for name in names for start in range(0, len(rows[name]), _AT_ONCE))
    return _batches(_Cells(plans[name], rows[name][start : start + _AT_ONCE]) for name, start in starts)


def _batches(every: Iterable[_Cells]) -> Iterator[list[_Cells]]:
    batch, size = list[_Cells](), 0
    for cells in every:
        if batch and size + len(cells.rows) > _AT_ONCE:
            yield batch
            batch, size = [], 0
        batch.append(cells)
        size += len(cells.rows)
    yield batch


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Along the last axis. If one has trials before that, all do."""
    first, *others = arrays = list(arrays)
    if not others:
        return first
    lead = max(own.shape[:-1] for own in arrays)
    return np.concatenate([np.broadcast_to(own, (*lead, own.shape[-1])) for own in arrays], -1)


def _tensor(arrays: Iterable[np.ndarray]) -> Tensor:
    found = torch.from_numpy(_joined(arrays))
    return found if found.is_floating_point() else found.long()

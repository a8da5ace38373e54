"""Answer a question from many weighted cases: under a plate if the function allows, and else one by one."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.engines import Job, Offer
from causalzoo.inference.estimates import Estimate, concatenated
from causalzoo.inference.pyro.case import Case, Seen
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.population import Weighted
from causalzoo.inference.sampling.streams import Streams
from causalzoo.inference.sampling.summary import (
    LEAST_EFFECTIVE,
    Estimand,
    layout,
    layout_of,
    statistics,
    summarise,
)
from causalzoo.inference.worlds import Node, Place, World
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import CausalZooError, ModelError, QueryError
from causalzoo.scm.isolation import drew_since, isolated, random_state
from causalzoo.scm.laws import Law
from causalzoo.scm.opaque import Opaque, needs_diagram
from causalzoo.scm.running import as_written, own_randomness
from causalzoo.scm.values import is_blank

# Draws for one question, for a row of a cohort, and the most to which either grows unasked.
_IN_A_PLATE = 2**16, 2000, 2**20
_ONE_BY_ONE = 2**12, 500, 2**15
_AT_ONCE = 2**23  # cases × variables under one plate


class Literal:
    """It answers when it is asked for by name, and whatever is asked of a model without a diagram."""

    methods: tuple[str, ...] = ("auto", "exact", "sample", "pyro")
    exact = False

    def offer(self, job: Job) -> Offer | None:
        if job.settings.method != "pyro" and not isinstance(job.model, Opaque):
            return None
        if job.settings.method == "exact":
            raise needs_diagram(job.model, "An exact answer", exact=True)
        in_plate = not isinstance(job.model, Opaque)
        cost = (1e3 if in_plate else 3e5) * _counts(job, in_plate)[0] * len(job.model.mechanisms)
        return Offer(partial(in_a_plate_or_not, _answer), cost)


def in_a_plate_or_not(work: Callable[[Job, bool], Any], job: Job) -> Any:
    """Only a record can show that a function treats each case of a plate as it would treat it alone."""
    if not isinstance(job.model, Opaque):
        with suppress(ModelError, QueryError):  # a fault of the model's own comes again, in plainer words
            return work(job, True)
    return work(job, False)


def _answer(job: Job, in_plate: bool) -> Estimate:
    (count, most), plan = _counts(job, in_plate), _layout(job)
    parts = []
    block = max(_AT_ONCE // (count * len(job.model.mechanisms)), 1) if in_plate else 1
    for start in range(0, job.rows, block):
        some = job if job.single else job.take(slice(start, start + block))
        parts.append(_estimate(some, in_plate, plan, count, most))
    return replace(concatenated(parts), method="pyro", couplings=_couplings(job))


def _estimate(job: Job, in_plate: bool, plan: Estimand, count: int, most: int) -> Estimate:
    """Rows with too few effective draws get more."""
    cases = _weighted(job, in_plate, plan.targets, 1)
    cases = _weighted(job, in_plate, plan.targets, count) if cases.drew else cases
    weights = cases.log_weights.softmax(1)
    absent = torch.stack([value.isnan() for value in cases.values.values()]).any(0)
    if not job.question.cases:  # in which such a target is blank
        cases.log_weights = cases.log_weights.masked_fill(absent, -math.inf)
        cases.values = {
            n: v.nan_to_num(0).long() if n.variable.states else v for n, v in cases.values.items()
        }
    result: Any = summarise(cases, plan)
    result.absent = (weights * absent).sum(1).numpy()
    if job.single and cases.drew and plan.numeric and not result.status[0]:
        with suppress(CausalZooError):  # so far out, the model's own formulas may fail
            result.means_error = np.hypot(result.means_error, _leaps(job, in_plate, plan, cases, result))
    for row in np.flatnonzero((result.effective_samples < LEAST_EFFECTIVE) & cases.drew & (count < most)):
        more = count * np.clip(1.5 * LEAST_EFFECTIVE / max(result.effective_samples[row], 1), 2, 16)
        alone = job if job.single else job.take(slice(row, row + 1))
        result.put(np.array([row]), _estimate(alone, in_plate, plan, min(int(more), most), most))
    return result


def _leaps(job: Job, in_plate: bool, plan: Estimand, cases: Weighted, result: Any) -> np.ndarray:
    """What one draw would add to each mean behind a threshold that none has crossed.

    Noise twice as wide crosses it, and shows it by a value far beyond all the others.
    """
    if all(node.variable.states for node in plan.targets):
        return np.zeros(1)
    wide = _weighted(job, in_plate, plan.targets, max(cases.shape[1] // 8, 256), stretch=2.0)
    wide.values = {node: own.nan_to_num(0).to(cases.values[node].dtype) for node, own in wide.values.items()}
    usual, far = (statistics(one, plan, torch.ones(())) for one in (cases, wide))
    leaps = []
    for ours, theirs, mean in zip(usual, far, result.means[0], strict=True):
        misses = (theirs - mean).abs()[wide.log_weights > -math.inf]
        beyond = misses[misses > 1000 * (ours - mean).abs().max() + 1e-9 * abs(mean)]
        leaps.append(float(beyond.median()) if len(beyond) else 0.0)
    return np.array(leaps) / result.effective_samples[0]


def _weighted(
    job: Job, in_plate: bool, targets: Sequence[Node], count: int, stretch: float = 1.0
) -> Weighted:
    """`count` cases for each row. A target that a case never draws is NaN there."""
    size = job.rows * count
    at_once = max(_AT_ONCE // len(job.model.mechanisms), 1) if in_plate else 1
    shown = job.settings.progress and size > at_once
    with progress_bar(size, "runs", shown) as advance:
        table, drew = _table(job, count, at_once if in_plate else None, advance, stretch)
    logs, densities, *values = table.reshape(-1, job.rows, count)
    # Beside a probability, a density weighs nothing: a value that one branch gives exactly came from there.
    fewest = densities.masked_fill(~(logs > -math.inf), math.inf).amin(1, keepdim=True)
    logs = logs.masked_fill((densities > fewest) | logs.isnan(), -math.inf)
    return Weighted((job.rows, count), logs, dict(zip(targets, values, strict=True)), drew)


def _table(job: Job, count: int, at_once: int | None, advance: Any, stretch: float) -> tuple[Tensor, bool]:
    """A column for each case, holding its log weight, its number of densities and its targets."""
    size, streams, wanted = job.rows * count, Streams((*job.seed, count)), _wanted(job)
    table = torch.empty(2 + len(job.question.targets), size, dtype=torch.float64)
    evidence, drew = _evidence(job, count), False
    with isolated(), as_written(), torch.no_grad():
        before = random_state()
        for start in range(0, size, at_once or 1):
            shape = () if at_once is None else (min(at_once, size - start),)
            at = slice(start, start + shape[0]) if shape else start
            seen = {p: [s[at] if isinstance(s, Tensor) else s for s in own] for p, own in evidence.items()}

            def fresh(name: str, law: Law, shape: tuple[int, ...] = shape) -> Tensor:
                noise = streams.noise(name, law, shape or (1,)).reshape(shape + law.noise_shape)
                return noise * stretch if law.noise == "normal" else noise

            try:
                case = Case(job.model, wanted, seen, fresh, *shape)
            except CausalZooError:
                raise
            except Exception as error:
                raise ModelError(f"The model raised {type(error).__name__}: {error}") from error
            found = [case.values[world].get(name, math.nan) for world, name in job.question.targets]
            for row, value in zip(table, (case.log_weight, case.densities, *found), strict=True):
                row[at] = value
            drew |= case.by_chance
            advance(math.prod(shape))
        # The first value of a `pyro.param` may be drawn at random.
        if isinstance(job.model, Opaque) and not job.model.parameters and drew_since(before, random_state):
            raise own_randomness()
    return table, drew


def _evidence(job: Job, count: int) -> dict[Place, list[Seen]]:
    found: dict[Place, list[Seen]] = {}
    for place, column in zip(job.question.seen, job.columns, strict=True):
        values = torch.from_numpy(np.where(is_blank(column), np.nan, column).astype(float))
        found.setdefault(place, []).append(values.repeat_interleave(count))
    for place, allowed in job.question.allowed:
        point = torch.tensor(allowed.point or 0.0, dtype=torch.float64).expand(job.rows * count)
        found.setdefault(place, []).append(allowed if allowed.point is None else point)
    return found


def _wanted(job: Job) -> dict[World, set[str]]:
    """The variables to read in each world. A world comes after those from which it borrows."""
    wanted: dict[World, set[str]] = {}

    def add(world: World, name: str) -> None:
        for borrowed, lender in world.settings.items() if world not in wanted else ():
            if isinstance(lender, World):
                add(lender, borrowed)
        wanted.setdefault(world, set()).add(name)

    # A number can be seen exactly only in the first world that meets it.
    evidence = sorted(job.question.evidence, key=lambda place: bool(job.model.mechanisms[place[1]].states))
    for place in (*evidence, *job.question.targets):
        add(*place)
    return wanted


def _counts(job: Job, in_plate: bool) -> tuple[int, int]:
    one, a_row, most = _IN_A_PLATE if in_plate else _ONE_BY_ONE
    return max(job.settings.samples or (one if job.single else a_row), 2), most if job.single else most // 4


def _layout(job: Job) -> Estimand:
    model, question = job.model, job.question
    if isinstance(model, Opaque):
        targets = [Node(model.mechanisms[name], (), world) for world, name in question.targets]
        if question.cases:
            return Estimand(targets, None, None, False, question.whole)
        return layout_of(targets, question.signs, question.whole)
    return layout(model, Course(model, question, False), question.signs, True)


def _couplings(job: Job) -> dict[str, str]:
    model, question = job.model, job.question
    if not isinstance(model, Opaque):
        return Course(model, question, False).couplings
    # A world that only tests a variable, as for soft evidence, carries no noise to another.
    tests = {world for world, name in question.evidence if name in world.settings}
    worlds = _wanted(job).keys() - (tests - {world for world, _ in question.targets})
    if len(worlds) < 2 or (question.signs is not None and not question.evidence and len(worlds) == 2):
        return {}
    free = (own for name, own in model.mechanisms.items() if all(name not in w.settings for w in worlds))
    return {own.name: own.law.coupling for own in free if own.law.coupling}

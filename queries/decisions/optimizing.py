"""The best policy for decisions that each read only what is declared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from causalzoo.inference.planning.decisions.influence import InfiniteUtility
from causalzoo.inference.planning.decisions.ranges import over_ranges
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.inference.planning.decisions.sampled_search import by_sampling
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.decisions.optimum import Optimum
from causalzoo.queries.decisions.problems import Posed, Reads, Task, cuts_of, pose, reads_of
from causalzoo.queries.decisions.tables import PolicyTable
from causalzoo.queries.decisions.utility import Utility, expected, own_utility
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.options import check_whole
from causalzoo.scm.reading import as_model

STARTS = 16
_USUAL = Settings()


@watched
def optimize(
    model: Source,
    utility: Utility | None = None,
    decisions: Reads | None = None,
    *,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    actions: Mapping[str, Iterable[Any]] | None = None,
    cuts: Mapping[str, Iterable[float]] | None = None,
    do: Do = None,
    given: Given = None,
    minimize: bool = False,
    starts: int = STARTS,
    **options: Unpack[Options],
) -> Optimum:
    """The policy with the greatest mean `utility` in the world that `do` makes, among cases like `given`.

    `utility` is a numeric variable, or a sum: `{variable: weight}` or `{variable: {state: payoff}}`, where
    a state that is left out pays 0. `decisions` maps each decision to what it reads; its own name is its
    natural value. Both default to the model's own. A numeric decision needs `ranges`, unless its own
    distribution has fixed ends, or a list of `actions`, which can also limit a discrete one. `cuts` gives the
    bands in which a continuous variable is read. `starts` is for the local search of limited memory.
    """
    model = as_model(model)
    task = Task(
        model,
        own_utility(model, utility),
        reads_of(model, decisions),
        ranges,
        actions,
        cuts,
        do,
        given,
        minimize,
    )
    return best_for(task, Settings.of(options) if options else _USUAL, starts)


def best_for(
    task: Task, settings: Settings, starts: int = STARTS, known: PolicyTable | None = None
) -> Optimum:
    """`known` is a policy that reads only what the task keeps. It stays wherever nothing is better."""
    if starts is not STARTS:
        check_whole("starts", starts, 1, 10_000)
    try:
        return _searched(task, settings, starts, known)
    except InfiniteUtility:
        if not (ranges := pose(task)[0].problem.ranges):
            raise
    # A utility such as log(x) is infinite only at the very end of a range.
    inside = {
        name: (low + 1e-9 * (high - low), high - 1e-9 * (high - low)) for name, (low, high) in ranges.items()
    }
    return _searched(task._replace(ranges={**(task.ranges or {}), **inside}), settings, starts, known)


def _searched(task: Task, settings: Settings, starts: int, known: PolicyTable | None) -> Optimum:
    (posed, key), cuts = pose(task), cuts_of(task.model, task.reads, task.cuts)
    try:
        if settings.method != "sample":
            if cuts:
                raise NotExactError("Rules that read bands are chosen from simulated cases.")
            return _exact(task, posed, starts, settings.seed or 0, known)
    except NotExactError as refusal:
        if settings.method == "exact":
            raise NotExactError(
                f'There is no exact search. {refusal} Use method="auto" or "sample".'
            ) from None
    except TooLargeError:
        if settings.method == "exact":
            raise
    finally:
        if key is not None:
            task.model.cache.put(key, posed)
    settings = settings.seeded()
    seed, before = int(settings.seed or 0), None if known is None else known.rules
    rules = by_sampling(posed.problem, posed.structure, cuts, settings.samples, seed, starts, before)
    # The search drew from other streams, so this value does not flatter the policy that they favoured.
    world = world_of(task.model, {**(task.do or {}), **PolicyTable(rules)})
    value, error, _ = expected(task.model, task.utility, {world: task.sign}, [(world, task.given)], settings)
    return Optimum(task, posed, value, lambda: rules, stderr=error)


def _exact(task: Task, posed: Posed, starts: int, seed: int, known: PolicyTable | None) -> Optimum:
    if posed.problem.ranges:
        value, found = over_ranges(posed.problem, posed.structure, starts, seed)
        # The values of the other rows' numbers say nothing of the range.
        rules = [
            replace(rule, values=None) if name in posed.problem.ranges else rule
            for name, rule in found.items()
        ]
        return Optimum(task, posed, value, partial(_signed, rules, task.sign))
    diagram, choices = posed.search.diagram, None
    if known is not None:
        pairs = zip(diagram.names, diagram.axes, strict=True)
        choices = [known.rules[name].on(axes).argmax(-1) for name, axes in pairs]
    value, chosen, proof, bound = posed.search.solve(starts, seed, choices)
    return Optimum(task, posed, value, lambda: _signed(diagram.rules(chosen), task.sign), proof, bound)


def _signed(rules: Sequence[Rule], sign: float) -> list[Rule]:
    return [rule if rule.values is None else replace(rule, values=sign * rule.values) for rule in rules]

"""Rank what lies upstream of a failure by the chance that repairing it would have prevented the failure."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import UNTOUCHED, unfold
from causalzoo.progress import progress_bar, watched
from causalzoo.queries.asking import Options
from causalzoo.queries.attribution.correlation import all_in_model, in_log, in_model
from causalzoo.queries.attribution.repairs import all_at_once, best_repair, values_to_try
from causalzoo.queries.attribution.results import Attribution
from causalzoo.queries.attribution.runs import Failure, Log, Run, failure_of
from causalzoo.queries.evidence import Given, is_cohort
from causalzoo.queries.interventions import world_of
from causalzoo.queries.rungs import Source
from causalzoo.scm.errors import QueryError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model

_MOST_WORK = 150_000


@watched
def attribute(
    model: Source,
    failure: Mapping[str, Any] | None = None,
    given: Given = None,
    *,
    repairs: Mapping[str, Any] | None = None,
    candidates: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Attribution:
    """For each candidate, P(no failure had it been repaired | the run, which failed), beside its correlation.

    `failure` is written like evidence: a state, a list of states or a range (low, high) for each variable.
    `given` is the rest of the run, or a log (a DataFrame or a path) whose failed runs are averaged over.
    `repairs` gives a variable its `do` value, a list of them to try, or a range (low, high) of numbers to
    search. Otherwise its best state is found. `candidates` defaults to every ancestor of the failure.
    """
    model = as_model(model)
    fault = failure_of(model, failure)
    # All repairs share their random numbers, so that sampling error does little to the ranking.
    seeded = {**options, "seed": Settings.of(options).seeded().seed}
    if repairs is not None and not isinstance(repairs, Mapping):
        raise QueryError(f"repairs must map names to values, as in {{'Stage': 'Working'}}, not {repairs!r}.")
    names = _candidates(model, fault, candidates, repairs or {})
    trials = {
        name: [(value, world_of(fault.model, {name: value})) for value in values]
        for name, values in values_to_try(model, names, repairs or {}).items()
    }
    runs = Log(fault, given, seeded) if is_cohort(given) else Run(fault, given, seeded)
    # A log of failures alone holds no contrast, so the model has to supply the correlations.
    log = runs if isinstance(runs, Log) and (runs.failed == 0).any() else None
    exact = [
        name for name in names if model.states(name) and options.get("method", "auto") in ("auto", "exact")
    ]
    searched = [name for name in exact if name not in (repairs or {})]
    known = all_at_once(runs, searched) if isinstance(runs, Run) else {}
    singly = sum(len(own) for name, own in trials.items() if name not in known)
    if singly * len(names) > _MOST_WORK:
        raise TooLargeError(
            f"{singly:,} repairs of {len(names):,} variables would each need a question of their own, and "
            f"the limit on their product is {_MOST_WORK:,}. Name fewer candidates."
        )
    found, correlations = {}, {} if log else all_in_model(fault, exact)
    with progress_bar(len(names), "variables", options.get("progress", True)) as advance:
        for name in names:
            found[name] = best_repair(runs, trials[name], known.get(name))
            if name not in correlations:
                correlations[name] = in_log(log, name) if log else in_model(fault, name, seeded)
            advance(1)
    ranking = sorted(names, key=lambda name: found[name].rank)
    return Attribution(
        fault.text,
        {name: found[name] for name in ranking},
        {name: correlations[name] for name in names},
        "log" if log else "model",
        len(runs.failed) if isinstance(runs, Log) else None,
        tuple(name for name in names if len(trials[name]) == 1 and name not in (repairs or {})),
    )


def _candidates(model: Model, failure: Failure, named: Any, repairs: Mapping[str, Any]) -> list[str]:
    """In causal order, so that of two equal repairs the earlier ranks first."""
    if named is None:
        ancestors = unfold(model, [(UNTOUCHED, name) for name in failure.conditions]).nodes
        causes = (node.variable for node in ancestors if not node.variable.internal)
        named = [own.name for own in causes if own.name not in failure.conditions]
    elif isinstance(named, str) or not isinstance(named, Iterable):
        named = [named]
    names = {model.variable(name).name for name in (*named, *repairs)}
    if own := names & failure.conditions.keys():
        raise QueryError(f"{min(own)} is the failure itself, not a cause of it. Name what lies upstream.")
    if not names:
        raise QueryError(f"There is no variable to repair upstream of {failure.text}. Name a later failure.")
    return sorted(names, key=model.position.__getitem__)

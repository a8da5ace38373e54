"""The policy that records show: how often each action was taken, by what the decision reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.planning.decisions.axes import check_rows, reads_from_cases
from causalzoo.inference.planning.decisions.row_counts import recorded_rule
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.progress import watched
from causalzoo.queries.decisions.problems import Reads, cuts_of, reads_of
from causalzoo.queries.decisions.tables import PolicyTable
from causalzoo.queries.fitting.data import prepare
from causalzoo.queries.interventions import world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.policies import cloned_note
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model


@watched
def clone_policy(
    model: Source,
    data: Any,
    decisions: Reads | Iterable[str],
    *,
    weights: str | None = None,
    id: str | None = None,
    time: str | None = None,
    cuts: Mapping[str, Iterable[float]] | None = None,
) -> PolicyTable:
    """The policy that acts as the records in `data` do, given what each decision reads.

    `data`, `weights`, `id` and `time` are as in `fit`. Decisions given as a list read their parents in the
    model. Blank cells are taken as missing at random. A row of a rule that no record shows takes the
    frequencies of all records. `cuts` gives the bands in which a number is read.
    """
    model = as_model(model)
    if not isinstance(decisions, Mapping) and isinstance(decisions, Iterable):
        names = [decisions] if isinstance(decisions, str) else decisions
        decisions = {name: model.variable(name).parents for name in names}
    reads = reads_of(model, decisions)
    bands, records = cuts_of(model, reads, cuts), prepare(model, data, weights, id=id, time=time).cases
    policy = PolicyTable(
        [_cloned(model, name, own, records, bands) for name, own in reads.items()],
        [cloned_note(records.weights.sum())],
    )
    world_of(model, policy)  # refuses a rule that reads its own effects
    return policy


def _cloned(
    model: Model, name: str, reads: Sequence[str], records: Cases, cuts: Mapping[str, Sequence[float]]
) -> Rule:
    variable = model.mechanisms[name]
    if variable.states is None:
        raise QueryError(f"{name} is a number, and only a choice among states can be cloned. Use fit for it.")
    if name in reads:
        raise QueryError(
            f"Records show what {name} was, not its natural value. Leave it out of its own reads."
        )
    for needed in (*reads, name):
        if not is_seen(records.columns.get(needed)).any():
            raise DataError(
                f"The records have no values of {needed}, which the rule for {name} needs. Add the "
                "column, or leave it out of decisions=."
            )
    axes = reads_from_cases([model.mechanisms[r] for r in reads], [records.columns[r] for r in reads], cuts)
    check_rows(name, axes)
    return recorded_rule(records, variable, axes)

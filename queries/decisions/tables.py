"""A policy as tables: it works as `do=`, prints for people, and goes to a file and back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from causalzoo.formats.paths import FilePath
from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.planning.decisions.compression import cell
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.progress import watched
from causalzoo.queries.decisions.files import read_rules, write_rules
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.display import Page, Printed, label_text
from causalzoo.queries.text.policies import policy_pages
from causalzoo.scm.errors import UnknownNameError, choices
from causalzoo.scm.policy import Policy
from causalzoo.scm.reading import as_model

if TYPE_CHECKING:
    import pandas as pd


class PolicyTable(Printed, dict[str, Policy]):
    """A `do` mapping from each decision to a `Policy` that looks its action up in one of the `rules`."""

    def __init__(self, rules: Iterable[Rule] = (), remarks: Iterable[str] = ()) -> None:
        self.rules, self.remarks = {rule.name: rule for rule in rules}, list(remarks)
        super().__init__(
            (name, Policy([read.name for read in rule.reads], rule)) for name, rule in self.rules.items()
        )

    def table(self, decision: str | None = None) -> "pd.DataFrame":
        """Every row of one decision's rule, indexed by what it reads.

        The columns are `action` (or `P(action)` for each, if it is left to chance) and, where known, the
        row's `share` of all cases, the `value(action)` of each action, and the data's `cases` and `thin`.
        """
        import pandas as pd

        name = next(iter(self.rules)) if decision is None and len(self.rules) == 1 else decision
        if name not in self.rules:
            raise UnknownNameError(f"The policy has no decision {name!r}. {choices(name, self.rules)}")
        rule = self.rules[name]
        probs, labels = rule.probs.reshape(-1, len(rule.actions)), list(map(label_text, rule.actions))
        columns: dict[str, Any] = {f"P({label})": own for label, own in zip(labels, probs.T, strict=True)}
        if (probs.max(1) == 1).all():
            columns = {"action": [rule.actions[place] for place in probs.argmax(1)]}
        if rule.reach is not None:
            columns["share"] = rule.reach.reshape(-1)
        if rule.values is not None:
            values = rule.values.reshape(probs.shape).T
            columns.update((f"value({label})", own) for label, own in zip(labels, values, strict=True))
        if rule.cases is not None:
            columns.update(cases=rule.cases.reshape(-1), thin=rule.cases.reshape(-1) < LITTLE)
        axes = [
            pd.Index([cell(read, place) for place in range(len(read))], name=read.name, tupleize_cols=False)
            for read in rule.reads
        ]
        return pd.DataFrame(
            columns, pd.MultiIndex.from_product(axes) if axes[1:] else axes[0] if axes else None
        )

    def save(self, path: FilePath) -> None:
        """Write the policy for `load_policy`, as JSON or as a table (.csv, .xlsx and so on)."""
        write_rules(self, path)

    def plot(self, ax: Any = None) -> Any:
        """Draw the tables on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.decisions import draw_policy

        return draw_policy(self, ax)

    def pages(self) -> list[Page]:
        return policy_pages(self)


@watched
def load_policy(path: FilePath, model: Source) -> PolicyTable:
    """The policy in a file that `PolicyTable.save` or a person wrote, checked against `model`."""
    return PolicyTable(read_rules(path, as_model(model)))

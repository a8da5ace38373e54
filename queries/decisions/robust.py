"""Choose among policies when the model itself is in doubt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from causalzoo.inference.planning.decisions.regret import criteria, least
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.decisions.scenarios import Scenarios, scenarios_of
from causalzoo.queries.decisions.sites import named_policy
from causalzoo.queries.decisions.utility import Utility, finite_number, method_of, own_utility
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.decisions import robust_notes, robust_rows, robust_title
from causalzoo.queries.text.display import Page, Printed, method_text
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.errors import QueryError
from causalzoo.scm.labelled import aligned, is_pandas
from causalzoo.scm.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class RobustChoice(Printed):
    """`means` holds the mean utility of each of the `policies` (columns) in each of the `scenarios` (rows).

    A policy's regret in a scenario is what it loses to the best of these policies there. `stderr` is the
    largest Monte Carlo error of a mean.
    """

    title: str
    policies: list[Any]
    scenarios: list[Any]
    means: np.ndarray
    weights: np.ndarray
    minimize: bool
    method: str
    stderr: float
    remarks: list[str]

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`. A scenario of weight zero counts in none of them."""
        return criteria(self.means, self.weights, -1 if self.minimize else 1)

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each policy. Policies that tie in a scenario share its chance."""
        import pandas as pd

        return pd.DataFrame(self.columns, pd.Index(self.policies, name="policy", tupleize_cols=False))

    @property
    def values(self) -> "pd.DataFrame":
        """`means` with its labels."""
        import pandas as pd

        return pd.DataFrame(
            self.means, pd.Index(self.scenarios, name="scenario", tupleize_cols=False), self.table.index
        )

    def _least(self, losses: np.ndarray) -> Any:
        """Of the policies that tie, the one with the best expected value."""
        return self.policies[least(losses, self.columns["expected regret"])]

    @property
    def best(self) -> Any:
        """The policy with the best expected value."""
        return self._least(self.columns["expected regret"])

    @property
    def minimax(self) -> Any:
        """The policy with the best worst case."""
        return self._least(self.columns["worst case"] * (1 if self.minimize else -1))

    @property
    def minimax_regret(self) -> Any:
        """The policy with the smallest worst regret."""
        return self._least(self.columns["worst regret"])

    def plot(self, ax: Any = None) -> Any:
        """Draw each policy's values on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.decisions import draw_robust_choice

        return draw_robust_choice(self, ax)

    def page(self) -> Page:
        return self.title, robust_rows(self), self.notes

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        return robust_notes(self)


@watched
def robust_choice(
    model: Source | Mapping[Any, Source] | Sequence[Source],
    utility: Utility | None = None,
    policies: Mapping[Any, Any] | Iterable[Any] | None = None,
    *,
    over: Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]] | None = None,
    weights: Iterable[float] | Mapping[Any, float] | None = None,
    given: Given = None,
    minimize: bool = False,
    **options: Unpack[Options],
) -> RobustChoice:
    """The expected value, worst case, regret and chance of being best of each policy, over some scenarios.

    The scenarios are rival models, given as a list or by name in place of `model`; or the values in `over`,
    `{parameter or variable: values}` for all combinations or a list of mappings for some; or else a fitted
    model's posterior draws. They are equally likely unless they have `weights`. `policies` are `do` mappings,
    results of `optimize` or names; by default, the model's own.
    """
    scenarios, settings = scenarios_of(model, over), Settings.of(options).seeded()
    first = scenarios.groups[0].site.model
    utility, candidates = own_utility(first, utility), _candidates(first, policies)
    chances = _weights(scenarios, weights)
    found = [scenarios.means(utility, policy, given, settings) for policy in candidates.values()]
    method, stderr = method_of(found), max(one.stderr for one in found)
    return RobustChoice(
        robust_title(utility, len(scenarios.labels), scenarios.kind, minimize),
        list(candidates),
        scenarios.labels,
        np.stack([one.means for one in found], -1),
        chances,
        minimize,
        method,
        stderr,
        [method_text(first, method, stderr), *first.caveats(None)],
    )


def _candidates(model: Model, policies: Any) -> dict[Any, Do]:
    if policies is None:
        policies = model.policies
    elif is_pandas(policies) and policies.ndim == 1 and list(policies.index) != list(range(len(policies))):
        policies = policies.to_dict() if policies.index.is_unique else policies
    elif isinstance(policies, Iterable) and not isinstance(policies, Mapping | str):
        policies = {one if isinstance(one, str) else place: one for place, one in enumerate(policies)}
    if not isinstance(policies, Mapping) or not policies:
        raise QueryError(
            "policies must name the policies to compare, as in "
            "{'treat': {'Treatment': 'Yes'}, 'as now': {}}, "
            f"not {policies!r}."
        )
    return {label: named_policy(model, policy) for label, policy in policies.items()}


def _weights(scenarios: Scenarios, weights: Any) -> np.ndarray:
    labels = scenarios.labels
    if weights is None:
        return np.full(len(labels), 1 / len(labels))
    weights = aligned("weights", weights, [("scenario", labels)], QueryError)
    if isinstance(weights, Mapping):
        weights = [weights[label] for label in labels] if set(weights) == set(labels) else []
    numbers = np.array(
        [finite_number("A weight", one) for one in weights] if isinstance(weights, Iterable) else []
    )
    if len(numbers) != len(labels) or numbers.min() < 0 or not numbers.any():
        raise QueryError(
            f"weights must give each of the {len(labels):,} scenarios ({listed(labels, 4)}) a number, "
            "with none negative and not all zero."
        )
    return numbers / numbers.sum()

"""A policy at a new site, where some mechanisms differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import Options
from causalzoo.queries.decisions.optimizing import optimize
from causalzoo.queries.decisions.optimum import Optimum
from causalzoo.queries.decisions.problems import Reads, named
from causalzoo.queries.decisions.utility import Mean, Utility, expected, method_of
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.decisions import transport_notes, transport_rows, transport_title
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.policy import Policy
from causalzoo.scm.reading import as_model
from causalzoo.scm.tabulation import table
from causalzoo.scm.values import encode


@dataclass(frozen=True, repr=False)
class Site:
    """A model, and the mechanisms that are replaced in it."""

    model: Model
    do: Mapping[str, Any]

    def under(self, policy: Do) -> dict[str, Any]:
        if policy is not None and not isinstance(policy, Mapping):
            raise QueryError(
                f"A policy is a do mapping, such as optimize(...).policy, not {type(policy).__name__}."
            )
        for name in policy or ():
            if name in self.do:
                raise QueryError(
                    f"{name} is set both by the policy and by the setting it is tried in. Drop one."
                )
        return {**self.do, **(policy or {})}

    def mean(self, utility: Utility, policy: Do, given: Given, settings: Settings) -> Mean:
        world = world_of(self.model, self.under(policy))
        return expected(self.model, utility, {world: 1.0}, [(world, given)], settings)


def changed(model: Model, changes: Any, keyword: str) -> Site:
    """The model with other values of some parameters, and other mechanisms for some variables."""
    changes = named(keyword, changes, {**model.parameters, **model.mechanisms}, "parameter or variable")
    values = {name: value for name, value in changes.items() if name not in model.mechanisms}
    do = {name: _mechanism(model, name, value) for name, value in changes.items() if name not in values}
    return Site(model.with_parameters(values) if values else model, do)


def _mechanism(model: Model, name: str, value: Any) -> Any:
    if not isinstance(value, Model):
        return value
    variable = value.variable(name)
    rows, parents = table(value, variable), [value.mechanisms[parent] for parent in variable.parents]

    # By label, since the other model may order its states and parents differently.
    def rule(*seen: Any) -> dict[Any, float]:
        row = rows[tuple(int(encode(parent, state)) for parent, state in zip(parents, seen, strict=True))]
        return dict(zip(variable.states or (), row.tolist(), strict=True))

    return Policy(variable.parents, rule)


def named_policy(model: Model, policy: Any) -> Do:
    """A policy given as a `do` mapping, as the result of `optimize`, or by its name in the model's story."""
    if isinstance(policy, str):
        return model.policies[next(iter(named("policy", {policy: None}, model.policies, "named policy")))]
    return policy.policy if isinstance(policy, Optimum) else policy


@dataclass(frozen=True, repr=False)
class Transport(Printed):
    """The policy's mean utility at home (`before`) and at the site (`value`), with their Monte Carlo errors.

    If `decisions` were given, `best` is the site's own optimum and `regret` is what the policy loses to it.
    """

    title: str
    before: float
    value: float
    before_stderr: float
    stderr: float
    method: str
    best: Optimum | None
    notes: list[str]

    @property
    def change(self) -> float:
        return self.value - self.before

    @property
    def regret(self) -> float | None:
        return None if self.best is None else self.best.task.sign * (self.best.value - self.value) + 0.0

    def page(self) -> Page:
        return self.title, transport_rows(self), self.notes


@watched
def transport(
    model: Source,
    utility: Utility,
    policy: Do | str | Optimum,
    site: Source | Mapping[str, Any],
    *,
    decisions: Reads | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    given: Given = None,
    minimize: bool = False,
    **options: Unpack[Options],
) -> Transport:
    """How `policy` does at another site, beside how it does at home.

    `site` is the site's own model, or says what differs there: a value for a parameter, and for a variable
    any `do` value (`{state: probability}`, a `Policy`) or a model from which to take its table. With
    `decisions` the site's own best policy is found too.
    """
    model = as_model(model)
    there = changed(model, site, "site") if isinstance(site, Mapping) else Site(as_model(site), {})
    settings, do = Settings.of(options).seeded(), named_policy(model, policy)
    home, away = (one.mean(utility, do, given, settings) for one in (Site(model, {}), there))
    best = None
    if decisions is not None:
        others = {
            name: one for name, one in there.under(do).items() if name in there.do or name not in decisions
        }
        best = optimize(
            there.model,
            utility,
            decisions,
            ranges=ranges,
            do=others,
            given=given,
            minimize=minimize,
            **options,
        )
    method = method_of([home, away])
    title = transport_title(utility)
    notes = transport_notes(there.model, method, max(home.stderr, away.stderr), best)
    return Transport(title, home.value, away.value, home.stderr, away.stderr, method, best, notes)

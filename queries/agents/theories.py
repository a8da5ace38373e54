"""Decision theories as a choice of where to cut the graph."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from causalzoo.inference.planning.decisions.regret import rounding
from causalzoo.inference.planning.flips import Flip, flips_between
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.agents.variants import variants, varied
from causalzoo.queries.asking import Options
from causalzoo.queries.decisions.utility import expected, method_of, own_utility
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.agents import choice_page, theories_page
from causalzoo.queries.text.display import Page, Printed
from causalzoo.scm.errors import ImpossibleEvidenceError, QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model
from causalzoo.scm.states import State

USUAL_CUTS = {"action": "Action", "innards": "Innards", "timeless": "Algorithm"}


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Printed):
    """What one agent expects of each state of its node: NaN for a state that the evidence rules out."""

    node: str
    evidential: bool
    states: tuple[State, ...]
    means: np.ndarray
    stderr: float  # the largest Monte Carlo error of a value
    method: str
    model: Model

    @property
    def values(self) -> Any:
        """The expected utility, as a Series by state."""
        import pandas as pd

        return pd.Series(self.means.copy(), pd.Index(self.states, name=self.node, tupleize_cols=False))

    @property
    def value(self) -> float:
        return float(np.nanmax(self.means))

    @property
    def best(self) -> list[State]:
        """Every state that ties for the most."""
        least = self.value - rounding(self.means)[np.nanargmax(self.means)]
        return [state for state, mean in zip(self.states, self.means, strict=True) if mean >= least]

    @property
    def choice(self) -> State:
        """The best state, or the first of them."""
        return self.best[0]

    def page(self) -> Page:
        return choice_page(self)


@watched
def decide(
    model: Source,
    node: str,
    utility: Any = None,
    *,
    evidential: bool = False,
    given: Given = None,
    do: Do = None,
    **options: Unpack[Options],
) -> Choice:
    """The state of `node` with the highest expected utility, when it is set or, if `evidential`, seen.

    `given` is what the agent knows, and `do` what else is done. `utility` is as for `optimize`, and by
    default the model's own.
    """
    model = as_model(model)
    utility = _or_default(model, utility)
    states = model.variable(node).states
    if states is None:
        raise QueryError(f"{node} is a number, with no states to choose among. Use optimize with ranges=.")
    if node in world_of(model, do).settings and node in (do or {}):
        raise QueryError(
            f"{node} is the node to decide on, so do= cannot set it as well. Leave it out of do=."
        )
    # The alternatives meet the same random numbers.
    settings, found, refusals = Settings.of(options).seeded(), {}, []
    for state in states:
        world = world_of(model, do if evidential else {**(do or {}), node: state})
        seen = [(world, given), (world, {node: state} if evidential else None)]
        try:
            found[state] = expected(model, utility, {world: 1.0}, seen, settings)
        except ImpossibleEvidenceError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    means = np.array([found[state].value if state in found else math.nan for state in states])
    stderr = max(mean.stderr for mean in found.values())
    return Choice(node, bool(evidential), states, means, stderr, method_of(found.values()), model)


class Sweep(NamedTuple):
    """`first` is each agent's choice at the start of the range, or its tied choices."""

    name: str
    low: float
    high: float
    first: dict[str, list[State]]
    flips: dict[str, list[Flip]]


@dataclass(frozen=True, eq=False, repr=False)
class Theories(Printed):
    """Each agent's `Choice`, by its name: `theories["timeless"]`."""

    agents: Mapping[str, Choice]
    sweep: Sweep | None

    def __getitem__(self, name: str) -> Choice:
        return self.agents[name]

    @property
    def choices(self) -> dict[str, State]:
        return {name: agent.choice for name, agent in self.agents.items()}

    @property
    def flips(self) -> dict[str, list[Flip]]:
        """For each agent, where its choice changes as the quantity in `vary` grows."""
        if self.sweep is None:
            raise QueryError("Nothing was varied. Pass vary=, as in vary={'accuracy': (0, 1)}.")
        return self.sweep.flips

    @property
    def table(self) -> Any:
        """A DataFrame with a row an agent: the expected utility of each state, and the choice."""
        import pandas as pd

        frame = pd.DataFrame([agent.values.to_dict() for agent in self.agents.values()], list(self.agents))
        frame.insert(frame.shape[1], "choice", list(self.choices.values()), allow_duplicates=True)
        return frame.rename_axis("agent")

    def plot(self, ax: Any = None) -> Any:
        """Draw where the choices flip or, if nothing was varied, what each agent expects."""
        from causalzoo.gallery.figures.agents import draw_flips, draw_theories

        return (draw_flips if self.sweep else draw_theories)(self, ax)

    @property
    def states(self) -> list[State]:
        return list(dict.fromkeys(state for agent in self.agents.values() for state in agent.states))

    def page(self) -> Page:
        return theories_page(self)


@watched
def decision_theories(
    model: Source,
    utility: Any = None,
    *,
    cuts: Mapping[str, str] | Sequence[str] | None = None,
    vary: Mapping[str, tuple[float, float]] | None = None,
    given: Given = None,
    do: Do = None,
    **options: Unpack[Options],
) -> Theories:
    """One agent for each of `cuts`, and the evidential agent, which conditions on the first of them.

    `cuts` maps an agent's name to its node; by default these are Action, Innards and Algorithm. With
    `vary={name: (low, high)}`, for a parameter or an option, it also finds where each choice flips.
    """
    loaded, shared = as_model(model), vars(Settings.of(options).seeded())
    nodes, utility = _named_cuts(loaded, cuts), _or_default(loaded, utility)
    nodes["evidential"] = next(iter(nodes.values()))

    def choose(variant: Model, name: str) -> Choice:
        return decide(
            variant, nodes[name], utility, evidential=name == "evidential", given=given, do=do, **shared
        )

    agents = {name: choose(loaded, name) for name in nodes}
    if vary is None:
        return Theories(agents, None)
    sweep = Sweep(*varied(vary), {}, {})
    model_at = functools.cache(variants(model, loaded, sweep.name))
    for name in nodes:
        at = functools.partial(lambda name, value: choose(model_at(value), name), name)
        sweep.first[name], sweep.flips[name] = flips_between(at, sweep.low, sweep.high)
    return Theories(agents, sweep)


def _or_default(model: Model, utility: Any) -> Any:
    return own_utility(model, (model.story.utility or model.story.target) if utility is None else utility)


def _named_cuts(model: Model, cuts: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    if cuts is None:
        cuts = {name: node for name, node in USUAL_CUTS.items() if node in model.mechanisms}
    cuts = [cuts] if isinstance(cuts, str) else cuts
    named = dict(cuts) if isinstance(cuts, Mapping) else {node: node for node in cuts}
    if not named:
        raise QueryError(
            f"Say where to cut {model.name}, with the action first, as in cuts={model.variables[:1]}."
        )
    if "evidential" in named:
        raise QueryError("The evidential agent cuts nothing and is always shown. Give that cut another name.")
    return named

"""The agents of one model, and the mechanism that each has in each world.

An agent's mechanism is an ordinary expression of what it reads and of the parameters, so engines and
posterior draws need know nothing of agents. Evaluating it optimises over the model with the agents left open.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from causalzoo.inference.learning.observed_data import Choice
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.inference.planning.games.best_response import BestResponse
from causalzoo.inference.planning.games.strategic_relevance import turns
from causalzoo.inference.worlds import UNTOUCHED, World, unfold
from causalzoo.queries.agents.handlers import pyro_settings
from causalzoo.queries.decisions.optimizing import optimize
from causalzoo.queries.decisions.utility import payoffs_of
from causalzoo.queries.interventions import Encoded, world_of
from causalzoo.queries.text.agents import rough_choice_note
from causalzoo.scm.errors import ModelError, QueryError, choices
from causalzoo.scm.expressions import Call, Expression, Input, constant
from causalzoo.scm.isolation import isolated
from causalzoo.scm.laws import Deterministic, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import map_leaves
from causalzoo.scm.policy import Policy, table_mechanism


class Society:
    """`flat` is the model with every agent choosing at random, and `natural` their mechanisms if left alone.

    `stakes` names the variables of each one's utility, and `matters` all that can bear on some choice.
    """

    def __init__(self, model: Model) -> None:
        self.agents = {name: own.agent for name, own in model.mechanisms.items() if own.agent is not None}
        opened = {name: _opened(model, agent) for name, agent in self.agents.items()}
        self.flat = Model(model.name, {**model.mechanisms, **opened}, model.parameters)
        self.stakes = {name: dict(payoffs_of(self.flat, own.utility)) for name, own in self.agents.items()}
        self.matters = {variable.name for variable in self._ancestors(UNTOUCHED)}
        self.natural = self._mechanisms(UNTOUCHED)
        self._approximate: dict[str, str] = {}

    def completed(self, settings: Mapping[str, Any], unseen: Collection[str]) -> dict[str, Any]:
        """`settings`, with each agent's response to those that are not `unseen`."""
        told = {name: setting for name, setting in settings.items() if name not in unseen}
        overruled = [name for name in self.agents if name in getattr(settings.get(name), "parents", ())]
        # An agent's natural value is what it would choose but for the rules that read such values.
        plans = self._responses({name: setting for name, setting in told.items() if name not in overruled})
        settings = dict(settings)
        for name in overruled:
            pair = settings[name], plans.get(name, self.natural[name])
            settings[name] = self.flat.cache.remember(pair, partial(_fed, *pair))
        responses = self._responses({name: settings[name] for name in told})
        return settings | {name: own for name, own in responses.items() if name not in settings}

    def running_law(self, name: str, values: Mapping[str, Tensor]) -> Law:
        """An agent's law in a plain Pyro run, in which it is told of every `pyro.do` around it."""
        told = pyro_settings(self.flat, self.matters - {name})
        return self._responses(told).get(name, self.natural[name]).law_given(values)

    def best(
        self, known: World, imposed: Mapping[str, float | None], values: Mapping[str, Tensor]
    ) -> dict[str, Rule]:
        """The best rule for each agent that `known` leaves free, as `BestResponse` asks for it."""
        if imposed:
            known = World(
                known.settings | {k: self._at_random(k) if v is None else v for k, v in imposed.items()}
            )
        key = BestResponse, known, *(value.numpy().tobytes() for value in values.values())
        return self.flat.cache.remember(key, lambda: self._solved(known, values))

    def check(self) -> None:
        """Meet an agent that cannot choose on loading, and not at the first question that needs it."""
        first = next(iter(self.natural.values()))
        self.best(UNTOUCHED, {}, {name: self.flat.parameter_values[name] for name in first.parameters})

    def caveats(self) -> list[str]:
        return [rough_choice_note(name, method) for name, method in self._approximate.items()]

    def refuse_unseen(self, decisions: Collection[str], do: Mapping[str, Any] | None) -> None:
        """For a search over `decisions` that would hold the agents' rules fixed."""
        free = [name for name in self.agents if name not in decisions and name not in (do or ())]
        watched = [name for name in decisions if name in self.matters]
        if free and watched:
            raise QueryError(
                f"The agent {free[0]} would respond to each policy for {watched[0]}, which this search "
                f"cannot follow. Compare the candidates with decide or intervene, or set {free[0]} with do=."
            )

    def _ancestors(self, world: World) -> list[Variable]:
        places = [(world, name) for own, stakes in self.stakes.items() for name in (own, *stakes)]
        return [node.variable for node in unfold(self.flat, places).nodes if node.fixed is None]

    def _mechanisms(self, known: World) -> dict[str, Variable]:
        used = {name for variable in self._ancestors(known) for name in variable.parameters}
        shapes = {name: tuple(own.value.shape) for name, own in self.flat.parameters.items() if name in used}
        mechanisms = {}
        for name, agent in self.agents.items():
            if name not in known.settings:
                inputs = tuple(Input(shapes.get(source, ()), source) for source in (*agent.reads, *shapes))
                choice: Any = Call((), BestResponse(agent, shapes, partial(self.best, known)), inputs)
                law = Deterministic(choice)
                mechanisms[name] = Variable(name, agent.states, law, agent.reads, tuple(shapes), agent=agent)
        return mechanisms

    def _responses(self, told: Mapping[str, Any]) -> Mapping[str, Variable]:
        """The free agents' mechanisms once they are `told` some settings, or nothing if none matters."""
        if self.matters.isdisjoint(told):
            return {}
        known = World({name: self._spelt_out(setting) for name, setting in told.items()})
        return self.flat.cache.remember((Society, known), lambda: self._mechanisms(known))

    def _spelt_out(self, setting: Any) -> Any:
        """A setting that means in the flat model what it means in ours."""
        if not isinstance(setting, World):
            return setting
        return World(self.natural | {name: self._spelt_out(own) for name, own in setting.settings.items()})

    def _at_random(self, name: str) -> Variable:
        count = len(self.flat.mechanisms[name].states or ())
        return table_mechanism(self.flat, name, (), np.full(count, 1 / count))

    def _solved(self, known: World, values: Mapping[str, Tensor]) -> dict[str, Rule]:
        model, settings, rules = self.flat.with_parameters(values), dict(known.settings), {}
        order = self.flat.cache.remember(
            (turns, known), partial(turns, self.flat, known, self.agents, self.stakes)
        )
        for team in order:
            with isolated():
                best = optimize(
                    model,
                    team[0].utility,
                    decisions={agent.name: list(agent.reads) for agent in team},
                    ranges={agent.name: agent.within for agent in team if agent.within},
                    do={name: Encoded(setting) for name, setting in settings.items()},
                    seed=0,
                )
            if best.method == "sample" or not (best.proven or best.task.ranges):
                self._approximate.update((agent.name, best.method) for agent in team)
            rules.update(best.policy.rules)
            if team is not order[-1]:
                followed = {
                    k: Policy(own.reads, rules[k].ramps or rules[k]) for k, own in best.policy.items()
                }
                settings |= world_of(model, followed).settings
        return rules


def _opened(model: Model, agent: Any) -> Variable:
    for seen in agent.reads:
        if model.position.get(seen, len(model.mechanisms)) >= model.position[agent.name]:
            earlier = model.variables[: model.position[agent.name]]
            raise ModelError(
                f"The agent {agent.name} reads {seen!r}, which is not declared before it. "
                f"{choices(seen, earlier)}"
            )
    return Choice(agent.name, agent.states, map_leaves(agent.flat_law(), Tensor, constant), agent.reads)


def _fed(rule: Variable, plan: Variable) -> Variable:
    """`rule`, reading the value of `plan` where it would read the natural value."""

    def rewired(expression: Expression) -> Any:
        if isinstance(expression, Call):
            return replace(expression, operands=tuple(map(rewired, expression.operands)))
        own = isinstance(expression, Input) and expression.name == rule.name
        return vars(plan.law)["value"] if own else expression

    parents = dict.fromkeys(name for name in (*rule.parents, *plan.parents) if name != rule.name)
    law = map_leaves(rule.law, Expression, rewired)
    return replace(rule, law=law, parents=tuple(parents), parameters=(*rule.parameters, *plan.parameters))

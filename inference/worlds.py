"""The one description that every question reduces to: worlds, evidence on some of them, and targets."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable

_WORLDS: "WeakValueDictionary[frozenset, World]" = WeakValueDictionary()
_ONE_AT_A_TIME = threading.Lock()


class World:
    """A set of interventions. All worlds share the noise.

    A setting is a constant (a state's index or a number), another mechanism, or the world whose value
    the variable borrows. A mechanism with the variable itself as a parent reads its natural value.
    """

    __slots__ = ("__weakref__", "settings")
    settings: dict[str, "int | float | Variable | World"]

    def __new__(cls, settings: Mapping[str, "int | float | Variable | World"]) -> "World":
        """Equal worlds are one object, since engines hash them for every node of every question."""
        world = super().__new__(cls)
        world.settings = dict(settings)
        key = frozenset((name, setting, type(setting)) for name, setting in settings.items())
        with _ONE_AT_A_TIME:
            return _WORLDS.setdefault(key, world)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return World, (self.settings,)


UNTOUCHED = World({})

Place = tuple[World, str]


class Allowed(NamedTuple):
    """Evidence that a value (for a discrete variable, its index) lies in one of some closed ranges.

    `open_ends` holds, for the wording alone, each end of a single range that was written as left out.
    """

    ranges: tuple[tuple[float, float], ...]
    open_ends: tuple[float | None, float | None] = (None, None)

    @property
    def point(self) -> float | None:
        (low, high), *others = self.ranges
        return low if low == high and not others else None

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Where `values` are allowed, up to the rounding of a computed number."""
        slack = 1e-12 + 1e-9 * np.abs(values)
        return np.any([(values + slack >= low) & (values - slack <= high) for low, high in self.ranges], 0)


class Question(NamedTuple):
    """The shape of a question, which keys its plan.

    Each `seen` place comes with one value a row: an index (-1 for a blank) or a number (NaN). `allowed`
    holds for every row. With `signs` the answer is the signed sum of the targets' distributions, which is
    a contrast; otherwise it is their joint distribution. `whole` asks for the whole distribution of one
    number, as `Estimate.mixture`: of the one target, or of the signed sum of the targets in the same case.
    A sampler keeps at most that many draws. With `cases` it gives so many joint draws of the targets instead.
    """

    targets: tuple[Place, ...]
    seen: tuple[Place, ...] = ()
    allowed: tuple[tuple[Place, Allowed], ...] = ()
    signs: tuple[float, ...] | None = None
    whole: int = 0
    cases: bool = False

    @property
    def evidence(self) -> tuple[Place, ...]:
        return (*self.seen, *(place for place, _ in self.allowed))

    @property
    def terms(self) -> list["Question"]:
        """A contrast is linear in its targets, so they can be asked about one at a time."""
        if self.signs is None:
            return [self]
        return [self._replace(targets=(target,), signs=None) for target in self.targets]


@dataclass(eq=False, slots=True)
class Node:
    """One copy of a variable. Copies with the same `variable` share its noise, unless they are `fixed`."""

    variable: Variable
    parents: tuple["Node", ...]
    world: World
    fixed: int | float | None = None

    @property
    def has_noise(self) -> bool:
        return self.fixed is None and self.variable.law.noise is not None


class Twin(NamedTuple):
    """The network across worlds: parents first, and first of all the ancestors of the evidence."""

    nodes: list[Node]
    at: dict[Place, Node]

    def copies(self) -> dict[Variable, list[Node]]:
        """The nodes that share each variable's noise."""
        groups: dict[Variable, list[Node]] = {}
        for node in self.nodes:
            if node.has_noise:
                groups.setdefault(node.variable, []).append(node)
        return groups


def couplings(copies: Mapping[Variable, list[Node]]) -> dict[str, str]:
    """The coupling of each variable that stands in several worlds, on which the answer may rest."""
    return {
        variable.name: variable.law.coupling or "" for variable, nodes in copies.items() if len(nodes) > 1
    }


def twin_of(model: Model, question: Question) -> Twin:
    in_time = sorted(question.evidence, key=lambda place: model.position[place[1]])
    return unfold(model, (*in_time, *question.targets))


def unfold(model: Model, places: Iterable[Place]) -> Twin:
    """The ancestors of `places`. A variable is copied only where its parents differ between worlds."""
    unique: dict[object, Node] = {}
    at: dict[Place, Node] = {}
    waiting: dict[Place, None] = {}  # the places that have had to wait for others, in that order

    def node(variable: Variable, parents: tuple[Node, ...], world: World, fixed: float | None = None) -> Node:
        key = variable, parents, fixed
        return unique.get(key) or unique.setdefault(key, Node(variable, parents, world, fixed))

    stack = list(places)[::-1]
    while stack:
        if (place := stack.pop()) in at:
            continue
        world, name = place
        natural = model.mechanisms[name]
        setting = world.settings.get(name, natural)
        needs = _needs(place, natural, setting)
        found: Any = tuple(map(at.get, needs))
        if None in found:
            if place in waiting:
                raise _reads_its_effects([one for one in waiting if one not in at], place)
            waiting[place] = None
            stack.append(place)
            stack += needs[::-1]
        elif isinstance(setting, World):
            at[place] = at[setting, name]
        elif not isinstance(setting, Variable):
            at[place] = node(natural, (), world, setting)
        elif setting is natural or name not in setting.parents:
            at[place] = node(setting, found, world)
        else:
            before = node(natural, tuple(at[world, own] for own in natural.parents), world)
            parents = tuple(before if parent == name else at[world, parent] for parent in setting.parents)
            at[place] = node(setting, parents, world)
    return Twin(list(unique.values()), at)


def _needs(place: Place, natural: Variable, setting: object) -> list[Place]:
    world, name = place
    if not isinstance(setting, Variable):
        return [(setting, name)] if isinstance(setting, World) else []
    names = setting.parents
    if name in names:
        names = (*(parent for parent in names if parent != name), *natural.parents)
    return [(world, parent) for parent in names]


def _reads_its_effects(path: list[Place], again: Place) -> QueryError:
    loop = path[path.index(again) :]
    start = next(i for i, (world, name) in enumerate(loop) if name in world.settings)
    names = [name for _, name in loop[start:] + loop[:start]]
    return QueryError(
        f"The policy for {names[0]} reads {names[1]}, which is one of its own effects "
        f"({' → '.join([names[0], *reversed(names[1:])])}). A policy may read only what does not descend "
        "from the variable that it sets."
    )

"""The factors from which a mechanism's terms are chosen: lines, curves, hinges, steps and indicators.

No number in them is a case's own value: knots lie between values, and ranges are rounded.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from causalzoo.inference.regression.terms import Factor, Term, product

_KNOTS, _SEARCHED = 64, 9  # places to which a knot may be moved, and those at which it is first tried
_FEWEST = 5  # cases beyond a knot
_MOST_INDICATORS = 24  # of one parent's states or values that may enter products
_MOST_VALUES = 1000  # of a whole number that may each get an effect


def rounded(value: float, scale: float) -> float:
    """To about a hundredth of `scale`."""
    return round(float(value), 2 - math.floor(math.log10(scale)))


def _median(numbers: np.ndarray) -> float:
    """numpy's sort is vectorised, and so is faster than its own median."""
    return float(np.sort(numbers)[(len(numbers) - 1) // 2 : len(numbers) // 2 + 1].mean())


def location_and_scale(numbers: np.ndarray) -> tuple[float, float]:
    """The median, and the spread that the usual distance from it implies, which no outlier moves."""
    middle = _median(numbers) if len(numbers) else 0.0
    away = np.abs(numbers[numbers != middle] - middle)
    scale = min(float(numbers.std()), 1.48 * _median(away)) if len(away) else abs(middle) or 1.0
    return rounded(middle, scale), rounded(scale, scale)


class Dictionary:
    """`searched` factors are tried in every product. `costs` holds −log of each factor's prior chance.

    `main` terms are always kept. `levels` gives, for a parent with many states or for a whole number with
    repeated values, one term for each: together they are one shrunken effect.
    """

    def __init__(
        self,
        values: Mapping[str, np.ndarray],
        sizes: Mapping[str, int | None],
        favoured: Collection[str],
        unsearched: Collection[str],
    ) -> None:
        """`sizes` counts each parent's states. Products with a `favoured` parent, a treatment, cost less."""
        self.costs: dict[Factor, float] = {}
        self.searched: list[Factor] = []
        self.plain: list[Factor] = []  # lines and indicators
        self.main: list[Term] = []
        self.levels: dict[str, list[Term]] = {}
        self._alternatives: dict[Factor, list[Factor]] = {}
        self._knots: dict[str, _Knots] = {}
        for name, size in sizes.items():
            cost = math.log(len(favoured) if name in favoured else len(sizes))
            if name in unsearched:
                self.main += (
                    _indicators(name, range(1, size))
                    if size
                    else [(Factor(name, "line", *location_and_scale(values[name])),)]
                )
            elif size is None:
                self.add_number(name, values[name], cost)
            else:
                self._add_states(name, np.bincount(values[name], minlength=size), cost)

    def cost(self, term: Term) -> float:
        return sum(self.costs.get(factor, 0.0) for factor in term)

    def width(self, term: Term) -> float:
        """The prior spread of a term's coefficient. No case, however far out, is likely to move by much."""
        reach = 1.0
        for factor in term:
            if factor.kind == "line" and factor.low is not None and factor.high is not None:
                ends = factor.centre - factor.low, factor.high - factor.centre
                reach *= (max(ends) / abs(factor.scale)) ** factor.power
        return min(0.5, 5 / reach)

    def neighbours(self, term: Term) -> list[Term]:
        """The term with one factor left out, or moved to a nearby knot or to another shape."""
        found = []
        for place, factor in enumerate(term):
            rest = term[:place] + term[place + 1 :]
            found += [rest, *(product(*rest, other) for other in self._beside(factor))]
        return found

    def _beside(self, factor: Factor) -> list[Factor]:
        """Few of the knots are ever reached, so their factors are made only then."""
        knots = self._knots.get(factor.parent)
        if factor not in self._alternatives and knots and factor.kind != "is":
            place = knots.places.index(factor.centre)
            here = knots.factors(place)
            steps = (at for at in (place - 3, place - 1, place + 1, place + 3) if 0 <= at < len(knots.places))
            near = [knots.factors(at)[here.index(factor)] for at in steps]
            self.costs.update(dict.fromkeys([*near, *here], self.costs[factor]))
            self._alternatives[factor] = [*near, knots.line, *(own for own in here if own != factor)]
        return self._alternatives.get(factor, [])

    def _add(self, factors: list[Factor], cost: float, plain: bool = False) -> None:
        self.costs.update(dict.fromkeys(factors, cost))
        self.searched += factors
        self.plain += factors * plain

    def _add_states(self, name: str, counts: np.ndarray, cost: float) -> None:
        order = [Factor(name, "is", state) for state in (-counts).argsort(kind="stable").tolist()]
        seen = [factor for factor in order[:_MOST_INDICATORS] if counts[int(factor.centre)] >= _FEWEST]
        self._add(seen, cost + math.log(len(counts)), plain=True)
        if len(counts) > _MOST_INDICATORS // 2:
            self.levels[name] = _indicators(name, range(len(counts)))
        else:
            # The first state is the reference, as in a formula.
            self.main += _indicators(name, range(1, len(counts)))
        if len(counts) == 2:
            self._alternatives.update({order[0]: order[1:], order[1]: order[:1]})

    def add_number(self, name: str, numbers: np.ndarray, cost: float, main: bool = True) -> None:
        values, counts = np.unique(numbers, return_counts=True)
        centre, scale = location_and_scale(numbers)
        self.main += [(Factor(name, "line", centre, scale),)] * main
        if len(values) < 2:
            return
        # Outside the data a curve is held at its last value, a little way out.
        bottom, top = (centre + scale * _outwards((end - centre) / scale) for end in values[[0, -1]])
        line = Factor(name, "line", centre, scale, bottom, top)
        self._add([line], cost, plain=True)
        if len(values) < 3:
            return
        self._add_curves(line, numbers, values, counts, cost)
        if len(values) <= min(len(numbers) / 2, _MOST_VALUES) and (values == values.round()).all():
            self.levels[name] = _indicators(name, values[counts > 1].tolist())
            if len(values) <= _MOST_INDICATORS // 2:
                own = [Factor(name, "is", value) for value in values[counts >= _FEWEST].tolist()]
                self._add(own, cost + math.log(4 * len(values)))

    def _add_curves(
        self, line: Factor, numbers: np.ndarray, values: np.ndarray, counts: np.ndarray, cost: float
    ) -> None:
        below = counts.cumsum()[:-1]
        gaps = np.flatnonzero((below >= _FEWEST) & (counts.sum() - below >= _FEWEST))
        if not len(gaps):
            return
        wanted = np.searchsorted(below[gaps], np.linspace(0, counts.sum(), _KNOTS + 1))
        gaps = gaps[np.unique(wanted.clip(max=len(gaps) - 1))]
        knots = ((values[gaps] + values[gaps + 1]) / 2).tolist()
        # Curves stop short of the few most extreme cases, on which a product of them would run away.
        low, high = (rounded(end, line.scale) for end in (knots[0] - line.scale, knots[-1] + line.scale))
        curves = [Factor(line.parent, "line", line.centre, 1.5 * line.scale, low, high, k) for k in (2, 3)]
        if 0 < 1.5 * values[0] < values[-1]:  # over less, a log is a line
            least = max(2.0 ** math.floor(math.log2(values[0])), knots[0] / 16)
            curves.append(Factor(line.parent, "log", *location_and_scale(np.log(numbers)), least, line.high))
        self._add(curves, cost + math.log(4))
        self._alternatives.update({one: [f for f in (line, *curves) if f != one] for one in (line, *curves)})
        self._knots[line.parent] = own = _Knots(line, knots, low, high)
        step = -(-len(knots) // _SEARCHED)
        searched = [factor for place in range(step // 2, len(knots), step) for factor in own.factors(place)]
        self._add(searched, cost + math.log(6 * min(len(knots), _SEARCHED)))


class _Knots(NamedTuple):
    """The `places` at which a number's `line` may step or bend. Hinges end at `low` and `high`."""

    line: Factor
    places: list[float]
    low: float
    high: float

    def factors(self, place: int) -> list[Factor]:
        name, knot, scale = self.line.parent, self.places[place], self.line.scale
        hinges = (scale, knot, self.high), (-scale, self.low, knot)
        return [Factor(name, "above", knot), *(Factor(name, "line", knot, *own) for own in hinges)]


def _indicators(name: str, values: Iterable[float]) -> list[Term]:
    return [(Factor(name, "is", value),) for value in values]


def _outwards(distance: float) -> float:
    """The next power of two, away from zero."""
    return math.copysign(2.0 ** math.ceil(math.log2(max(abs(distance), 0.5))), distance)

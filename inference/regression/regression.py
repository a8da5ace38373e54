"""One regression: its terms, given by a formula or learned, and its coefficients with their draws."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from causalzoo.inference.learning.pooling import LEAST_GROUP
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.dictionary import Dictionary, location_and_scale
from causalzoo.inference.regression.glm import Fit, Sample
from causalzoo.inference.regression.search import Levels, Search
from causalzoo.inference.regression.terms import (
    Factor,
    Lookup,
    Predictor,
    Score,
    Term,
    parents_in,
    product,
    total,
)

MEMBERS = 24
INDEX = "\0"  # the name of a score that sums the main effects. A parent's log odds are "NAME\0STATE".
_WELL_FILLED = 10  # cases in each cell of a table that stays a table
_MOST_CELLS = 1024
_MOST_SEARCHED = 2**19  # rows × parents, of which the terms are chosen
_PLAINLY = 7.0  # log odds, from which the data are said to contradict a formula
# Prior spreads, as multiples of a large effect.
_FLAT, _MAIN, _SCARCE = 100.0, 2.5, 0.7


@dataclass(frozen=True)
class Guide:
    """What is known before the search. `sizes` counts each parent's states, and is None for a number.

    `causes` holds, for each parent that has a mechanism of its own, that mechanism's regressions in this
    one's names, with the state whose log odds each gives. Without `main`, no parent is sure to have a term.
    `unsearched` parents get a main effect and no more. The search has at most so many `rounds`, and
    gives so many sets of terms, the `members`.
    """

    sizes: Mapping[str, int | None]
    formula: tuple[Term, ...] | None = None
    causes: Mapping[str, list["Cause"]] = field(default_factory=dict)
    members: int = MEMBERS
    rounds: int = 16
    main: bool = True
    unsearched: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Cause:
    """What a parent's regression hands on: terms, shrunken effects and, for two `states`, log odds."""

    terms: list[Term]
    levels: set[str]
    states: tuple[int, int] | None
    score: Score


@dataclass
class Regression:
    """`chosen` are the best set's learned terms. `missed` are those that a formula plainly lacks.

    With `states` it gives the log odds of the second of them against the first.
    """

    predictor: Predictor
    fit: Fit
    chosen: list[Term] = field(default_factory=list)
    levels: dict[str, Levels] = field(default_factory=dict)
    missed: list[Term] = field(default_factory=list)
    states: tuple[int, int] | None = None

    @property
    def value(self) -> np.ndarray:
        return self.fit.coefficients

    @property
    def size(self) -> float:
        return self.fit.size

    def draws(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.fit.draws(shifts, random)

    def predict(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """The linear predictor."""
        return np.zeros(rows) + self.predictor.at(self.value, values)

    @one_thread()
    def refitted(self, sample: Sample) -> "Regression":
        """The same terms on other rows."""
        widths = dict(zip(self.predictor.terms, self.fit.widths, strict=True))
        return replace(
            self, fit=Fit(_with_scores(sample, self.predictor), widths, self.fit.members, self.value)
        )

    def cause(self, names: Mapping[str, str]) -> Cause:
        """For a child that reads some of this one's parents, and calls them by `names`."""

        def renamed(term: Term) -> Term:
            return product(*(factor._replace(parent=names[factor.parent]) for factor in term))

        terms, value = self.predictor.terms, self.value
        # What the child cannot read stands at its mean, and so does what would tell of a few cases.
        read = np.array([parents_in(term) <= names.keys() for term in terms])
        read &= self.fit.cases >= LEAST_GROUP
        read[0] = True
        value[0] += value[~read] @ self.fit.means[~read]
        return Cause(
            [renamed(term) for term in self.chosen if parents_in(term) <= names.keys() and len(term) < 4],
            {names[name] for name, own in self.levels.items() if name in names and own.evidence > 2},
            self.states,
            (tuple(map(renamed, itertools.compress(terms, read))), tuple(value[read].tolist())),
        )


@one_thread()
def regress(sample: Sample, guide: Guide, random: np.random.Generator) -> Regression:
    inputs, given = tuple(guide.sizes), _saturated(sample, guide) if guide.formula is None else guide.formula
    if given is not None and (not guide.formula or guide.members == 1 or guide.unsearched):
        return _of_terms(sample, inputs, given)
    searched, offset = _searched(sample, int(np.clip(_MOST_SEARCHED // len(inputs), 10_000, 40_000)), random)
    dictionary = Dictionary(searched.columns.values, guide.sizes, guide.causes, guide.unsearched)
    if given is not None:
        found = _of_terms(sample, inputs, given)
        widths, coefficients = (
            dict(zip(found.predictor.terms, own, strict=True)) for own in (found.fit.widths, found.value)
        )
        search = Search(searched, dictionary, widths, coefficients=coefficients, handicap=_PLAINLY)
        return replace(found, missed=search.run({}, guide.rounds, 1, random)[0])

    overlap = overlap_of(guide, sample.weights.sum())
    search = Search(_with_scores(searched, overlap), dictionary, *_kept(searched, guide, dictionary))
    # An unmatched case may differ by what main effects cannot tell: curves, interactions and noise.
    unexplained = search.fit.dispersion**0.5 if sample.link == "identity" else _SCARCE * searched.scale
    search.offered = dict.fromkeys(overlap.terms, unexplained)
    # Beside its propensity, a treatment is not confounded by a curve that the other terms miss.
    search.offered |= {(Factor(name, "chance"),): 2 * unexplained for name in overlap.scores}
    scores = {**overlap.scores, **_add_index(search, guide)}
    members = search.run(_shrunken_effects(searched, guide, dictionary), guide.rounds, guide.members, random)
    kept = search.widths
    widths = kept | search.slabs([term for member in members for term in member])
    places = {term: place for place, term in enumerate(widths)}
    sets = [np.array([*range(len(kept)), *(places[term] for term in member)]) for member in members]
    used = {name for term in widths for name in parents_in(term)}
    scores = {name: own for name, own in scores.items() if name in used}
    predictor = Predictor(inputs, tuple(widths), scores, _ceiling(sample))
    start = np.array([search.coefficients.get(term, 0.0) for term in widths])
    start[0] -= offset
    fit = Fit(_with_scores(sample, predictor), widths, sets, start)
    inherited = dict.fromkeys(term for own in guide.causes.values() for cause in own for term in cause.terms)
    borne_out = fit.point**2 > 9 * fit.dispersion * fit.inverse.diagonal()
    chosen = [term for term in inherited if borne_out[places[term]]]
    chosen += [term for term in search.chosen if term not in search.offered]
    return Regression(predictor, fit, chosen, search.levels)


def _with_scores(sample: Sample, predictor: Predictor) -> Sample:
    return replace(sample, columns=predictor.columns(sample.columns.values, sample.columns.rows))


def _ceiling(sample: Sample) -> float | None:
    """On the scale of logs, one far case could swamp a mean. None may pass a few times the greatest value."""
    if sample.link not in ("count", "positive", "variance"):
        return None
    return float(math.ceil(math.log(2 * max(sample.response.max(), 1e-300))))


def _searched(sample: Sample, count: int, random: np.random.Generator) -> tuple[Sample, float]:
    """The rows on which terms are chosen, and by how much they raise the log odds.

    As in a case-control study, a rare outcome keeps its cases, which moves the intercept alone.
    """
    if sample.columns.rows <= count:
        return sample, 0.0
    if sample.link != "logit":
        return sample.take(np.sort(random.choice(sample.columns.rows, count, replace=False))), 0.0
    arms = [np.flatnonzero(sample.response == outcome) for outcome in (0, 1)]
    sizes = [
        min(max(count // 2, count - len(other)), len(own))
        for own, other in zip(arms, arms[::-1], strict=True)
    ]
    kept = [random.choice(own, size, replace=False) for own, size in zip(arms, sizes, strict=True)]
    shares = [max(size, 1) / max(len(own), 1) for own, size in zip(arms, sizes, strict=True)]
    return sample.take(np.sort(np.concatenate(kept))), math.log(shares[1] / shares[0])


def _of_terms(sample: Sample, inputs: tuple[str, ...], terms: tuple[Term, ...]) -> Regression:
    widths = _flat_widths(sample, terms)
    beyond_main = [term for term in terms if term[1:] or not (term[0].kind == "is" or term[0].is_straight)]
    return Regression(Predictor(inputs, tuple(widths)), Fit(sample, widths), beyond_main)


def _flat_widths(sample: Sample, terms: tuple[Term, ...]) -> dict[Term, float]:
    """Next to no prior, except that the log odds of a group with one outcome stay finite."""
    widths = {}
    some = sample.columns.take(slice(None, None, max(sample.columns.rows // 4096, 1)))
    for term in ((), *terms):
        if numeric := tuple(factor for factor in term if factor.kind != "is"):
            # Far from zero, as a year is, a number's powers are much alike, and need large coefficients.
            centre, spread = location_and_scale(some.design([numeric])[0])
            widths[term] = _FLAT * sample.scale / spread * min(1 + (centre / spread) ** 2, 1e8)
        else:
            widths[term] = (_FLAT if sample.link == "identity" or not term else 2 * _MAIN) * sample.scale
    return widths


def _cells(sample: Sample, sizes: Mapping[str, int | None]) -> tuple[list[Term], np.ndarray] | None:
    """A term for each combination of the discrete parents, and each row's, unless there are too many."""
    discrete = {name: size for name, size in sizes.items() if size is not None}
    if not discrete or math.prod(discrete.values()) > _MOST_CELLS:
        return None
    each = ([Factor(name, "is", state) for state in range(size)] for name, size in discrete.items())
    cell = np.ravel_multi_index([sample.columns.values[name] for name in discrete], list(discrete.values()))
    return list(itertools.product(*each)), cell


def _saturated(sample: Sample, guide: Guide) -> tuple[Term, ...] | None:
    """Every interaction, if the parents are discrete and each combination is well filled."""
    if not guide.sizes or not sample.columns.rows:
        return ()
    if not guide.main or None in guide.sizes.values() or (cells := _cells(sample, guide.sizes)) is None:
        return None
    if np.bincount(cells[1], sample.weights, len(cells[0])).min() < _WELL_FILLED:
        return None
    # First states are the reference.
    return tuple(sorted((tuple(own for own in term if own.centre) for term in cells[0][1:]), key=len))


def overlap_of(guide: Guide, cases: float) -> Predictor:
    """A term for each state of a parent that has a mechanism, which nears 1 where that state is unlikely.

    Few cases show what the state does there. The term lets its effect differ, so the interval grows as the
    overlap fails.
    """
    scores, terms, rare = {}, [], 1 / math.sqrt(max(cases, 100))
    for name, causes in guide.causes.items():
        for cause in causes:
            if cause.states and cause.score[0][1:]:
                scores[score := f"{name}\0{cause.states[1]}"] = cause.score
                sides = zip(cause.states, (-1.0, 1.0), strict=True)
                terms += [
                    (Factor(name, "is", state), Factor(score, "scarce", rare, sign)) for state, sign in sides
                ]
    return Predictor(tuple(guide.sizes), tuple(terms), scores)


def _add_index(search: Search, guide: Guide) -> dict[str, Score]:
    """Let terms read the sum of the covariates' main effects, since effects often multiply or level off."""
    cases = dict(zip(search.fit.design.terms, search.fit.cases, strict=True))
    terms = [
        term
        for term in search.dictionary.main
        if term[0].parent not in {*guide.causes, *guide.unsearched} and cases.get(term, 0) >= LEAST_GROUP
    ]
    if len({term[0].parent for term in terms}) < 3:
        return {}
    weights = np.array([search.coefficients[term] for term in terms])
    values = total(terms, weights, search.sample.columns.values)
    centre, scale = location_and_scale(values)
    search.sample.columns.values[INDEX] = (values - centre) / scale
    search.dictionary.add_number(INDEX, search.sample.columns.values[INDEX], 1.0, main=False)
    return {INDEX: (((), *terms), tuple((np.append(-centre, weights) / scale).tolist()))}


def _kept(
    sample: Sample, guide: Guide, dictionary: Dictionary
) -> tuple[dict[Term, float], dict[str, Levels]]:
    """Main effects, and what a parent's own mechanism found, since leaving that out would confound it."""
    scale = sample.scale
    kept = {(): _FLAT * scale} | dict.fromkeys(dictionary.main * guide.main, _MAIN * scale)
    many = {name: own for name, own in dictionary.levels.items() if guide.main and guide.sizes[name]}
    levels = {name: Levels(terms, scale) for name, terms in many.items()}
    for causes in guide.causes.values():
        for cause in causes:
            kept |= {term: scale for term in cause.terms if term not in kept}
            shared = cause.levels & dictionary.levels.keys()
            levels |= {
                own: Levels(dictionary.levels[own], _MAIN * scale, True, True, math.inf) for own in shared
            }
    return kept, levels


def _shrunken_effects(
    sample: Sample, guide: Guide, dictionary: Dictionary
) -> dict[str, tuple[list[Term], np.ndarray]]:
    """The terms of each, and each row's place among them or -1."""
    found = {}
    for name, terms in dictionary.levels.items():
        lookup = Lookup(name, [term[0].centre for term in terms], list(range(len(terms))))
        found[name] = terms, lookup.place_of(sample.columns.values[name])
    if guide.main and not guide.unsearched and (cells := _cells(sample, guide.sizes)) and cells[0][0][1:]:
        found[""] = cells
    return found

"""Choose terms by their evidence: greedily first, then by drawing sets of them from their posterior."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg, special

from causalzoo.inference.regression.dictionary import Dictionary
from causalzoo.inference.regression.glm import LINKS, Fit, Sample, solved
from causalzoo.inference.regression.terms import Term, product

_MOST_FACTORS = 3
_MOST_TERMS = 120
_SHORTLIST = 48


@dataclass
class Levels:
    """One shrunken effect. `width` is the spread of its terms' coefficients, learned unless `fixed`.

    One that is not `sure` to be there stays only while the data call for it.
    """

    terms: list[Term]
    width: float
    sure: bool = True
    fixed: bool = False
    evidence: float = 0.0


@dataclass
class Search:
    """`kept` gives the prior width of each term that is always there, the intercept first.

    `offered` does so for terms that are as likely there as not before the data are seen. Any other term
    is chosen only if its log odds pass the `handicap`.
    """

    sample: Sample
    dictionary: Dictionary
    kept: dict[Term, float]
    levels: dict[str, Levels] = field(default_factory=dict)
    offered: dict[Term, float] = field(default_factory=dict)
    chosen: list[Term] = field(default_factory=list)
    coefficients: dict[Term, float] = field(default_factory=dict)
    handicap: float = 0.0

    def __post_init__(self) -> None:
        self._met: dict[Term, None] = {}
        self.refit()

    @property
    def widths(self) -> dict[Term, float]:
        """Of all terms that are always there."""
        shrunken = {term: own.width for own in self.levels.values() for term in own.terms}
        return self.kept | {term: width for term, width in shrunken.items() if term not in self.kept}

    def slabs(self, terms: Sequence[Term]) -> dict[Term, float]:
        """The prior widths of terms that may be chosen."""
        return {
            term: self.offered.get(term, self.sample.scale * self.dictionary.width(term)) for term in terms
        }

    def refit(self) -> None:
        widths = self.widths
        self.chosen = [term for term in self.chosen if term not in widths]
        widths |= self.slabs(self.chosen)
        start = np.array([self.coefficients.get(term, 0.0) for term in widths]) if self.coefficients else None
        self.fit = Fit(self.sample, widths, start=start, whole=True)
        self.coefficients = dict(zip(widths, self.fit.coefficients.tolist(), strict=True))

    def run(
        self,
        cells: Mapping[str, tuple[list[Term], np.ndarray]],
        rounds: int,
        count: int,
        random: np.random.Generator,
    ) -> list[list[Term]]:
        """The best set of terms, and then sets drawn from the posterior, `count` in all.

        `cells` are the shrunken effects that may enter, each with its rows' levels.
        """
        # Unlikely candidates matter only to the sets that are drawn.
        screen = _Screen(self.fit, self.dictionary, self.handicap if count == 1 else -np.inf)
        tried = set()
        for turn in range(rounds):
            # Curves come first, since a level for each value would fit them too.
            if turn and self._weigh_levels(cells):
                self.refit()
            tried.add(frozenset(self.chosen))
            pool = _Pool(self, self._candidates(screen))
            gained = pool.climb()
            self.chosen = pool.chosen()
            self._met.update(dict.fromkeys(self.chosen))
            settled = gained < 1 or frozenset(self.chosen) in tried
            if settled and (turn or not self._weigh_levels(cells)):
                break
            self.refit()
        # An offered term is in its due share of the sets, since an interval's width may rest on it.
        bars = special.logit(np.linspace(0, 1, 2 * count - 1)[1::2]) * np.ones((pool.offered.sum(), 1))
        return [self.chosen, *(pool.wander(random, own) for own in random.permuted(bars, axis=1).T)]

    def _candidates(self, screen: "_Screen") -> list[Term]:
        chosen = [term for term in self.chosen if term not in self.offered]
        near = [other for term in chosen for other in self.dictionary.neighbours(term)]
        parts = [term[:i] + term[i + 1 :] for term in chosen for i in range(len(term))]
        bases = [(), *((factor,) for factor in self.dictionary.plain), *chosen, *parts]
        found = screen.best(self.fit, [base for base in dict.fromkeys(bases) if len(base) < _MOST_FACTORS])
        every, widths = dict.fromkeys([*self.chosen, *self.offered, *self._met, *near, *found]), self.widths
        # Where there are main effects, a line or an indicator alone adds nothing to them.
        spanned = {(factor,) for factor in self.dictionary.plain} if len(widths) > 1 else set()
        return [term for term in every if term not in widths and term not in spanned]

    def _weigh_levels(self, cells: Mapping[str, tuple[list[Term], np.ndarray]]) -> bool:
        """Give each shrunken effect the spread that its levels' residuals show. Did any change?"""
        fit, sample, changed = self.fit, self.sample, False
        for name, (terms, level) in cells.items():
            own = self.levels.get(name)
            if own is not None and own.fixed:
                continue
            sums = (
                np.bincount(level + 1, sample.weights * v, len(terms) + 1)[1:]
                for v in (fit.scores, fit.curvatures)
            )
            scores, information = (one / fit.dispersion for one in sums)
            if own is not None:
                scores = scores + information * np.array([self.coefficients[term] for term in terms])
            variances = (sample.scale * 2.0 ** np.arange(-8, 1.5, 0.5)[:, None]) ** 2
            grown = 1 + variances * information
            evidence = (scores**2 * variances / grown - np.log(grown)).sum(1) / 2
            chances = np.exp(evidence - evidence.max())
            width, most = float(np.sqrt(chances @ variances[:, 0] / chances.sum())), float(evidence.max())
            if (own is not None and own.sure) or most > np.log(len(cells)) + 2:
                changed |= own is None or abs(np.log(width / own.width)) > 0.3
                self.levels[name] = Levels(terms, width, bool(own and own.sure), evidence=most)
            elif own is not None:
                changed = bool(self.levels.pop(name))
        return changed


class _Screen:
    """Scores every product of a base and a searched factor at once, roughly, in single precision.

    The rows keep the information that they have in the first fit, so each product's variance is found once.
    A product is proposed only if its log odds may reach the `least`.
    """

    def __init__(self, fit: Fit, dictionary: Dictionary, least: float) -> None:
        self.sample, self.dictionary, self.least = (sample := fit.sample), dictionary, least
        self.information = (sample.weights * fit.curvatures).astype(np.float32)
        self.factors = np.empty((len(dictionary.searched), sample.columns.rows), np.float32)
        for row, factor in zip(self.factors, dictionary.searched, strict=True):
            row[:] = factor.of(sample.columns.values[factor.parent])
        self.squares = self.factors.clip(-1e6, 1e6, out=self.factors) ** 2
        self.sizes = self.squares @ self.information
        self.costs = np.array([dictionary.costs[factor] for factor in dictionary.searched])
        self._of_parent: dict[str, list[int]] = {}
        for place, factor in enumerate(dictionary.searched):
            self._of_parent.setdefault(factor.parent, []).append(place)
        self._moments: dict[Term, tuple[np.ndarray, np.ndarray]] = {}
        self._shared: dict[Term, np.ndarray] = {}

    def best(self, fit: Fit, bases: Sequence[Term]) -> list[Term]:
        """The first base is the intercept."""
        if not len(self.costs):
            return []
        columns = self.sample.columns.design(bases, np.float32)
        columns.clip(-1e6, 1e6, out=columns)
        if new := [place for place, base in enumerate(bases) if base not in self._moments]:
            self._measure([bases[place] for place in new], columns[new] ** 2 * self.information)
        means, variances = map(np.array, zip(*(self._moments[base] for base in bases), strict=True))
        variances[0] = np.maximum(self._unexplained(fit), 1e-3 * variances[0])
        columns *= (self.sample.weights * fit.scores / np.sqrt(fit.dispersion)).astype(np.float32)
        gains = (columns @ self.factors.T - means * columns.sum(1, keepdims=True)) ** 2 / (2 * variances)
        # What a product shares with the terms that are there may hide two thirds of its gain.
        odds = (
            3 * gains - self.costs - np.array([self.dictionary.cost(base) for base in bases])[:, None]
        ).ravel()
        order = np.argpartition(-odds, min(8 * _SHORTLIST, len(odds) - 1))[: 8 * _SHORTLIST]
        order = order[odds[order] > self.least]
        found: dict[Term, None] = {}
        alike = Counter[frozenset[str]]()
        for place in order[np.argsort(-odds[order])].tolist():
            base, factor = divmod(place, len(self.costs))
            factors = *bases[base], self.dictionary.searched[factor]
            parents = frozenset(own.parent for own in factors)
            if len(parents) == len(factors) and alike[parents] < 8 and len(found) < _SHORTLIST:
                alike[parents] += (term := product(*factors)) not in found
                found[term] = None
        return list(found)

    def _unexplained(self, fit: Fit) -> np.ndarray:
        """A factor alone is much like the terms that are there already, so its variance is found exactly."""
        block = fit.design.first
        terms = [fit.design.terms[place] for place in block.places]
        new = [place for place, term in enumerate(terms) if term not in self._shared]
        found = (block.dense[new].astype(np.float32) * self.information) @ self.factors.T
        self._shared.update(zip((terms[place] for place in new), found, strict=True))
        shared = np.array([self._shared[term] for term in terms], float)
        gram = fit.gram if LINKS[self.sample.link].steady else block.gram(self.information)
        curvature = gram[np.ix_(block.places, block.places)] + np.diag(fit.penalty[block.places])
        return self.sizes - np.einsum("pf,pf->f", solved(curvature, np.eye(len(terms))) @ shared, shared)

    def _measure(self, bases: Sequence[Term], weights: np.ndarray) -> None:
        totals = weights.sum(1, keepdims=True) + 1e-20
        means, squares = weights @ self.factors.T / totals, weights @ self.squares.T
        variances = np.maximum(squares - totals * means**2, 1e-4 * squares)
        variances += 1e-3 * totals.max() / weights.shape[1]
        for base, mean, variance in zip(bases, means, variances, strict=True):
            for factor in base:
                variance[self._of_parent.get(factor.parent, [])] = np.inf
            self._moments[base] = mean, variance


class _Pool:
    """Some candidate terms, whose Gram matrix is swept on those that are in.

    A term's evidence is discounted by its design effect: how much more its score varies between independent
    units than equal, independent noise would make it. That allows for unequal noise, clusters and weights.
    """

    def __init__(self, search: Search, terms: list[Term]) -> None:
        fit, sample, kept = search.fit, search.sample, len(search.widths)
        self.terms, self.dispersion, self.freedom = terms, fit.dispersion, sample.units.freedom
        self.offered = np.array([term in search.offered for term in terms], bool)
        self.costs = np.array([search.dictionary.cost(term) + search.handicap for term in terms])
        self.costs[self.offered] = 0
        information, columns = sample.weights * fit.curvatures, sample.columns.design([*terms, ()])
        columns[-1] = fit.eta - fit.point[0] + fit.scores / fit.curvatures
        # The terms that are always there are taken out of the candidates, and out of the response.
        weighted, slopes = columns * information, np.zeros((len(columns), len(fit.point)))
        sizes, shared = np.einsum("pr,pr->p", columns, weighted)[:-1], fit.design.first.sums(weighted)
        slopes[:, :kept] = solved(fit.gram[:kept, :kept] + np.diag(fit.penalty[:kept]), shared[:, :kept].T).T
        columns -= fit.design.first.combined(slopes)
        columns *= (root := np.sqrt(information))
        self.matrix = np.asfortranarray(columns @ columns.T + (slopes * fit.penalty) @ slopes.T)
        self.penalty = np.maximum(
            fit.dispersion / np.array([*search.slabs(terms).values()]) ** 2, 1e-10 * sizes
        )
        self.matrix[np.diag_indices(len(terms))] += self.penalty
        self.inside = np.zeros(len(terms), bool)
        for place in range(len(search.chosen)):
            self._sweep(place)
        own = columns[:-1].astype(np.float32)
        self.effects = _design_effects(fit, own, root, self.inside) if terms else np.ones(0)

    def _sweep(self, place: int) -> None:
        column = self.matrix[:, place].copy()
        self.matrix = linalg.blas.dger(-1 / column[place], column, column, a=self.matrix, overwrite_a=True)
        self.matrix[:, place] = self.matrix[place] = column / abs(column[place])
        self.matrix[place, place] = -1 / column[place]
        self.inside[place] ^= True

    def _odds(self) -> np.ndarray:
        """The log posterior odds of each term, given which of the others are in."""
        diagonal = np.abs(self.matrix.diagonal()[:-1]) + 1e-300
        information = np.maximum(np.where(self.inside, 1 / diagonal, diagonal) / self.penalty - 1, 0)
        fitted = self.matrix[:-1, -1] ** 2 / (diagonal * self.dispersion)
        shrunk = (1 + information) / (self.effects + information)
        # The design effect is itself an estimate, so the ratio is Student's.
        gain = (self.freedom + 1) * np.log1p(fitted * shrunk / (self.effects * self.freedom))
        return (gain - np.log1p(information / self.effects)) / 2 - self.costs

    def _redraw(self, place: int | None, noise: np.ndarray | float) -> float:
        """Take a term out, and put in the best or none. With Gumbel noise that is a Gibbs step."""
        if place is not None:
            self._sweep(place)
        odds = np.append(np.where(self.inside, -np.inf, self._odds()), 0)
        best = int((odds + noise).argmax()) if self.inside.sum() < _MOST_TERMS else len(odds) - 1
        if best < len(self.terms):
            self._sweep(best)
        return float(odds[best] - (0 if place is None else odds[place]))

    def climb(self) -> float:
        """Returns the log odds gained."""
        total = 0.0
        for _ in range(3):
            before = total
            while (gained := self._redraw(None, 0.0)) > 0:
                total += gained
            total += sum(self._redraw(place, 0.0) for place in np.flatnonzero(self.inside).tolist())
            if total - before < 0.1:
                break
        return total

    def wander(self, random: np.random.Generator, bars: np.ndarray) -> list[Term]:
        """A sweep of Gibbs steps. Each offered term is then in if its log odds pass its bar."""
        for place in [*np.flatnonzero(self.inside).tolist(), None]:
            self._redraw(place, random.gumbel(size=len(self.terms) + 1))
        for place, bar in zip(np.flatnonzero(self.offered).tolist(), bars, strict=True):
            if (self._odds()[place] > bar) != self.inside[place]:
                self._sweep(place)
        return self.chosen()

    def chosen(self) -> list[Term]:
        return [self.terms[place] for place in np.flatnonzero(self.inside)]


def _design_effects(fit: Fit, columns: np.ndarray, root: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """From the residuals that each term would leave, each as if its own unit had not been fitted."""
    sample = fit.sample
    residuals = (root * fit.scores / fit.curvatures / np.sqrt(fit.dispersion)).astype(np.float32)
    columns /= np.sqrt(np.einsum("pr,pr->p", columns, columns))[:, None] + np.float32(1e-30)
    # A count stands for so many cases, each with its share of the leverage.
    shares = (sample.units.loadings[sample.cases] / np.maximum(sample.weights, 1e-300)).astype(np.float32)
    scores = columns * -(columns @ residuals * ~inside)[:, None]
    scores += residuals
    columns *= shares
    scores *= columns
    leverages = np.square(columns, out=columns)
    if sample.nested:
        fold = sample.units.fold(sample.cases).sign().astype(np.float32)
        scores, leverages = scores @ fold.T, leverages @ fold.T
        scores /= np.sqrt(1 - fit.unit_scores()[1])
    scores /= np.subtract(1, leverages, out=leverages).clip(0.01, 1, out=leverages)
    return np.maximum(np.einsum("pr,pr->p", scores, scores), 1).astype(float)

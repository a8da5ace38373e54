"""Formulas such as `a * b + I(x**2) + C(g) + log(w)`, parsed and never evaluated as code."""

import re
from typing import NamedTuple

from causalzoo.scm.errors import ModelError

MOST_TERMS = 1024
_WHEN = r"(?:\[(?:t ?- ?\d+|first|last)\])?"
_TOKEN = re.compile(rf"\s*(`[^`]+`|cum(?:sum|mean)\([^()]+\){_WHEN}|[\w.]+{_WHEN}|\*\*|\S)")
_GRAMMAR = (
    "A formula joins names with +, : and *, and may use C(x), log(x), sqrt(x), I(x**2), spline(x, 4), "
    "cumsum(x), cummean(x) and brackets."
)
SPLINES = "spline", "ns", "cr", "rcs", "bs"  # natural cubic ones by their usual names, and then a plain one


class Factor(NamedTuple):
    """`function` is "", "C", "log", "sqrt" or one of the `SPLINES`, which has `size` terms."""

    name: str
    function: str = ""
    power: int = 1
    size: int = 0


Term = frozenset[Factor]


def parse(name: str, formula: object) -> list[Term]:
    """The terms of variable `name`'s formula, other than the intercept, which is always there."""
    if not isinstance(formula, str) or len(formula) > 10_000 or formula.count("(") > 200:
        raise ModelError(f"The formula of {name} must be a short text, not {formula!r:.80}. {_GRAMMAR}")
    left, tilde, right = formula.rpartition("~")
    if tilde and left.strip().strip("`") not in ("", name):
        raise ModelError(
            f"The formula of {name} has {left.strip()!r} before its ~. Write {name} there, or nothing."
        )
    parser = _Parser(name, _TOKEN.findall(right))
    terms = parser.sum()
    parser.expect("")
    return sorted(filter(None, terms), key=len)


class _Parser:
    def __init__(self, name: str, tokens: list[str]) -> None:
        self.name, self.tokens = name, ["", *reversed(tokens)]

    def accept(self, *wanted: str) -> bool:
        return self.tokens[-1] in wanted and self.tokens.pop() is not None

    def expect(self, wanted: str) -> None:
        if not self.accept(wanted):
            raise self.unexpected()

    def unexpected(self) -> ModelError:
        place = f"at {self.tokens[-1]!r}" if self.tokens[-1] else "as it ends too soon"
        return ModelError(
            f"The formula of {self.name} cannot be read {place}. {_GRAMMAR} Put an odd name in backticks."
        )

    def sum(self) -> list[Term]:
        terms = self.product()
        while self.accept("+"):
            terms += self.product()
        return list(dict.fromkeys(terms))

    def product(self) -> list[Term]:
        terms = self.interaction()
        while self.accept("*"):
            others = self.interaction()
            terms += others + self.crossed(terms, others)
        return terms

    def interaction(self) -> list[Term]:
        terms = self.atom()
        while self.accept(":"):
            terms = self.crossed(terms, self.atom())
        return terms

    def crossed(self, terms: list[Term], others: list[Term]) -> list[Term]:
        if len(terms) * len(others) > MOST_TERMS:
            raise ModelError(
                f"The formula of {self.name} has more than {MOST_TERMS:,} terms. Use fewer interactions."
            )
        return [one | other for one in terms for other in others]

    def atom(self) -> list[Term]:
        if self.accept("1"):
            return [frozenset()]
        if self.accept("("):
            terms = self.sum()
            self.expect(")")
            return terms
        return [self.powered()]

    def powered(self) -> Term:
        word = self.word()
        if not self.accept("("):
            term = frozenset([Factor(word)])
        elif word == "I":  # inside which * multiplies
            factors = [*self.powered()]
            while self.accept("*"):
                factors += self.powered()
            term = frozenset(
                f._replace(power=sum(g.power for g in factors if g[:2] == f[:2])) for f in factors
            )
            self.expect(")")
        elif (function := word.removeprefix("np.")) in ("C", "log", "sqrt"):
            term = frozenset([Factor(self.word(), function)])
            self.expect(")")
        elif word in SPLINES:
            term = frozenset([Factor(self.word(), word, size=self.size(word))])
            self.expect(")")
        else:
            raise ModelError(f"The formula of {self.name} calls {word!r}, which is not known. {_GRAMMAR}")
        if self.accept("**", "^"):
            if self.tokens[-1] not in list("123456"):
                raise self.unexpected()
            power = int(self.tokens.pop())
            term = frozenset(factor._replace(power=factor.power * power) for factor in term)
        return term

    def size(self, spline: str) -> int:
        """A restricted cubic spline is given by its knots, of which it has one more than terms."""
        if not self.accept(","):
            return 4
        if self.accept("df"):
            self.expect("=")
        if not re.fullmatch(r"[0-9]{1,2}", self.tokens[-1]):
            raise self.unexpected()
        return int(self.tokens.pop()) - (spline == "rcs")

    def word(self) -> str:
        if not re.match(r"`.|[\w.]", self.tokens[-1]):
            raise self.unexpected()
        return self.tokens.pop().replace("`", "")

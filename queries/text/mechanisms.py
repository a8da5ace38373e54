"""What was learned of a diagram's variables, and its terms' names, in words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causalzoo.inference.regression import families
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.parts import MEAN, SHAPE, SPREAD, THRESHOLD, TOPS, ZEROS
from causalzoo.inference.regression.population import rows_of
from causalzoo.inference.regression.regression import INDEX
from causalzoo.inference.regression.shapes import skewness_and_kurtosis
from causalzoo.inference.regression.terms import Factor, Term
from causalzoo.queries.text.events import timeline_lines
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.model import Model

UNFITTED = "The model has not been fitted, so its numbers are placeholders. Call fit."
_MOST_DESCRIBED = 30
_KINDS = {
    "normal": ("a number with normal noise", "its mean"),
    "real": ("a real number", "its mean"),
    "positive": ("a positive number", "the log of its mean"),
    "count": ("a count", "the log of its mean"),
    "zero_inflated": ("zero or positive", "the log of its mean where it is not zero"),
    "bounded": ("a number from {low:g} to {high:g}", "the log odds of its share of that range"),
    "ordinal": ("ordinal", "its cumulative log odds"),
    "states": ("discrete", "its log odds"),
}


def unfitted_lines(model: Model) -> list[str]:
    kinds = (
        ("a date" if getattr(own, "dated", False) else "a number")
        if own.states is None
        else listed(map(repr, own.states))
        for own in model.mechanisms.values()
    )
    return [f"  {name}: {kind}" for name, kind in list(zip(model.mechanisms, kinds, strict=True))[:40]]


def scale_text(variable: Regressed) -> str:
    """What the sum of the terms gives."""
    return _KINDS[variable.mechanism.family.name][1]


def input_states(model: Model, variable: Regressed) -> dict[str, Any]:
    """The states of a variable, under "", and of each of its inputs."""
    inputs = next(iter(variable.mechanism.predictors.values())).inputs
    parents = (model.mechanisms[parent].states for parent in variable.parents)
    return {
        "": variable.states or getattr(variable.mechanism.family, "values", None),
        **dict(zip(inputs, parents, strict=False)),
    }


def part_text(part: str, states: Mapping[str, Any]) -> str:
    """What goes before the names of a regression's terms, if the mechanism has several."""
    if part in (MEAN, ZEROS, TOPS):
        return {MEAN: "", ZEROS: "lowest: ", TOPS: "highest: "}[part]
    return f"{states[''][int(part.removeprefix(MEAN))]}: "


def term_text(term: Term, states: Mapping[str, Any]) -> str:
    """The term without its factors' scales, as a formula would have it."""
    centred = len(term) > 1
    return ":".join(_factor_text(factor, states, centred) for factor in term) or "Intercept"


def _factor_text(factor: Factor, states: Mapping[str, Any], centred: bool) -> str:
    name, centre = "index" if factor.parent == INDEX else factor.parent, factor.centre
    if name == THRESHOLD:
        return f"cut[above {states[''][int(centre)]}]"
    if factor.kind == "scarce":
        return "unmatched"
    if factor.kind == "chance":
        name, _, state = name.rpartition("\0")
        return f"propensity({name}[{states[name][int(state)]}])"
    if factor.kind == "is":
        own = states.get(name)
        return (
            name
            if own and tuple(own) == (0, 1) and centre
            else f"{name}[{own[int(centre)] if own else f'{centre:g}'}]"
        )
    if factor.kind in ("above", "spline"):
        return (
            f"({name} > {centre:.6g})" if factor.kind == "above" else f"spline({name}, from {factor.low:.6g})"
        )
    value = name if factor.kind == "line" else f"{factor.kind}({name})"
    gap = f"{value} {'-' if centre > 0 else '+'} {abs(centre):.6g}" if centre else value
    if factor.is_hinge:
        value = f"{'max' if factor.scale > 0 else 'min'}({gap}, 0)"
    elif centre and (centred or factor.power > 1):
        value = f"({gap})"
    return value if factor.power == 1 else f"I({value}**{factor.power})"


def _features(terms: Sequence[Term]) -> list[str]:
    """Such as "curves in age" and "an interaction of age and sex"."""
    curves, products = dict[str, None](), dict[str, None]()
    for term in terms:
        names = list(
            dict.fromkeys(
                {INDEX: "the sum of the main effects", THRESHOLD: "the cut"}.get(f.parent, f.parent)
                for f in term
            )
        )
        if len(names) > 1:
            products[" with ".join(names)] = None
        elif term:
            curves[names[0]] = None
    found = [f"curves or steps in {listed(curves, 6)}"] * bool(curves)
    return found + [f"interactions of {listed(products, 6)}"] * bool(products)


def learned_lines(model: Model, blueprint: Mapping[str, Any]) -> Iterator[str]:
    """A sentence or two for each of a fitted diagram's mechanisms."""
    yield from timeline_lines(blueprint)
    if (rows := rows_of(model)) and (roots := list(rows.population.columns)):
        kept = (
            "groups of ten or more of the data's cases"
            if "groups" in blueprint.get("population", ())
            else "the data's own rows"
            if blueprint
            else "the data's rows, or groups of them once saved"
        )
        yield f"{listed(roots, 12)}: the root{'s follow' if roots[1:] else ' follows'} {kept}."
    last = {plan["key"]: plan["name"] for plan in blueprint.get("variables", ()) if "key" in plan}
    described = [
        (key, model.mechanisms[name]) for key, name in last.items() if model.mechanisms[name].parameters
    ]
    for key, variable in described[:_MOST_DESCRIBED]:
        if isinstance(variable, Regressed):
            yield f"{key}: {_learned_text(model, variable, blueprint['columns'][key])}"
        else:
            yield (
                f"{key}: a table of chances"
                + f", by {listed(blueprint['columns'][key]['inputs'])}" * bool(variable.parents)
                + "."
            )
    if more := described[_MOST_DESCRIBED:]:
        yield f"And {len(more):,} more mechanisms: see coefficients()."


def _learned_text(model: Model, variable: Regressed, column: Mapping[str, Any]) -> str:
    mechanism = variable.mechanism
    kind, scale = _KINDS[mechanism.family.name]
    chosen = [
        mechanism.predictors[part].terms[place]
        for part, own in mechanism.chosen.items()
        if part != SPREAD
        for place in own
    ]
    if column["formula"] is not None:
        terms = "the terms of its formula"
    else:
        main = [f"main effects of {listed(column['inputs'], 6)}"] * bool(column["inputs"])
        levels = [
            f"an effect for each value of {name}" if name else "an effect for each combination of states"
            for name in mechanism.levels
        ]
        terms = "; ".join([*main, *levels, *_features(chosen)]) or "no term"
    sentences = [f"{kind.format(**vars(mechanism.family))}. For {scale}: {terms}."]
    if SPREAD in mechanism.predictors and not isinstance(mechanism.family, families.Normal):
        moving = dict.fromkeys(
            factor.parent for term in mechanism.predictors[SPREAD].terms for factor in term
        )
        sentences.append(f"Its spread follows {listed(moving, 6)}." if moving else "Its spread is steady.")
    if mechanism.knots:
        skewness, kurtosis = skewness_and_kurtosis(model.parameter_values[f"{SHAPE}({variable.key})"].numpy())
        shapes = [f"skewed to the {'right' if skewness > 0 else 'left'}"] * (abs(skewness) > 0.5)
        shapes += ["heavy-tailed" if kurtosis > 3 else "light-tailed"] * (
            abs(math.log(kurtosis / 3)) > 0.35 and not shapes
        )
        logs = "" if isinstance(mechanism.family, families.Real) else "the log of "
        sentences.append(f"The shape of {logs}its noise is {shapes[0] if shapes else 'near normal'}.")
    return " ".join(sentences)


def contradiction_note(model: Model, name: str, terms: Sequence[Term]) -> str:
    variable: Any = model.mechanisms[name]
    return (
        f"The data plainly contradict the formula of {variable.key}: they call for "
        f"{' and '.join(_features(terms))}. "
        "What rests on it may be off by more than its interval. Add such terms, or leave the formula out."
    )


def noiseless_note(name: str) -> str:
    return (
        f"{name} has no spread about its formula in the data. If its cells are means of groups, the interval "
        "leaves out their sampling error."
    )


_ANOTHER = "The population is that of another table"


def population_note(cases: float, outside: Mapping[str, float]) -> str:
    """`outside` gives, by root, the share of the table that lies outside the range of the fit's data."""
    far = [f"{name} ({share:.0%} of its cases)" for name, share in outside.items() if share >= 0.01]
    beyond = (
        f" It passes the range that the fit records for {listed(far, 4)}, where the mechanisms are "
        "extrapolated." * bool(far)
    )
    return f"{_ANOTHER}, of {cases:,.10g} cases, in which the same mechanisms are assumed to hold.{beyond}"


def is_population_note(sentence: str) -> bool:
    return sentence.startswith(_ANOTHER)

"""How the verdicts on a diagram, and the bounds from data alone, read."""

from collections.abc import Mapping, Sequence

from causalzoo.queries.text.display import Page


def blanket_page(violations: Sequence[str]) -> Page:
    return (
        "Not a Markov blanket:" if violations else "A Markov blanket.",
        [],
        [f"  {one}" for one in violations],
    )


def open_path_text(path: object) -> str:
    return f"the path {path} is open given the sensory and active variables"


def influence_text(cause_role: str, cause: str, effect_role: str, effect: str) -> str:
    return f"{cause_role} {cause} acts directly on {effect_role} {effect}"


def hidden_read_text(decision: str, name: str) -> str:
    return f"{decision} reads {name}, which is hidden"


def identification_page(covariates: Mapping[str, Sequence[str]], reason: str) -> Page:
    if reason:
        return f"Not identified by the sequential back-door criterion: {reason}.", [], []
    steps = [f"  {name}: {', '.join(map(str, new)) or 'nothing'}" for name, new in covariates.items()]
    return "Identified. At each decision, adjust for the history so far and:", [], steps


def causation_page(population: str, necessity: object, sufficiency: object, both: object) -> Page:
    rows = [
        ["necessity", str(necessity or "undefined: no treated unit had the outcome")],
        ["sufficiency", str(sufficiency or "undefined: every untreated unit had the outcome")],
        ["both", str(both)],
    ]
    return f"Probabilities of causation in the {population}", rows, []

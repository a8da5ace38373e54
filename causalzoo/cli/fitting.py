"""`fit`, of a model or of a diagram, and the verbs that look into a fit or move it."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from causalzoo.cli.flags import OF_A_DIAGRAM
from causalzoo.cli.inputs import layout_of, literal, model_of, options_of, pairs, picked
from causalzoo.cli.results import paragraphs, records, reported
from causalzoo.cli.terminal import Output
from causalzoo.formats import dagitty
from causalzoo.formats.arviz_data import read_draws
from causalzoo.formats.columns import match_columns
from causalzoo.formats.paths import checked_extension
from causalzoo.formats.tables import read_table
from causalzoo.loading import function_named
from causalzoo.queries.fitting import fit as fitting
from causalzoo.queries.fitting.edges import from_edges
from causalzoo.queries.fitting.fitted import FittedModel
from causalzoo.queries.fitting.formulas import parse
from causalzoo.queries.text.display import Page, Printed, number_text
from causalzoo.scm.errors import DataError, QueryError


def fit(arguments: Namespace) -> Output:
    checked_extension(arguments.output, (".nc",), "save a fit to")
    keywords = picked(arguments, "weights cluster weighting shared keep draws") | layout_of(arguments)
    keywords["posterior"] = arguments.posterior and read_draws(arguments.posterior)
    fitted = fitting.fit(unfitted(arguments), arguments.data, **keywords, **options_of(arguments))
    fitted.save(arguments.output, arguments.rows)
    notes = str(fitted).split("\n")
    own = arguments.function or (arguments.model if ".py:" in (arguments.model or "").lower() else None)
    ending = f"Wrote {arguments.output}. Use it as MODEL{f', with --function {own}' if own else ''}."
    data = {"output": arguments.output, **picked(fitted, "converged methods"), "notes": notes}
    return Output(lambda: paragraphs([*notes, ending]), lambda: asdict(fitted.report) | data)


def over(arguments: Namespace) -> Output:
    checked_extension(arguments.output, (".nc",), "save a fit to")
    moved = _fitted(arguments).over(
        arguments.data, **picked(arguments, "weights seed weighting cluster id time")
    )
    moved.save(arguments.output, arguments.rows)
    notes = [*str(moved).split("\n"), f"Wrote {arguments.output}. Use it as MODEL."]
    return Output(lambda: paragraphs(notes), lambda: {"output": arguments.output, "notes": notes})


class _Coefficients(Printed):
    def __init__(self, arguments: Namespace) -> None:
        self.fitted, self.arguments, self.notes = _fitted(arguments), arguments, list[str]()
        self.table = self.fitted.coefficients(arguments.variable, arguments.level)
        scale = f", for {self.table.attrs['scale']}" if self.table.attrs else ""
        self.title = (
            f"The coefficients of {arguments.variable}{scale}, with {100 * arguments.level:g}% intervals"
        )

    def page(self) -> Page:
        rows = ([term, *map(number_text, own)] for term, *own in self.table.itertuples())
        return self.title, [["term", *self.table], *rows], []

    def plot(self) -> Any:
        return self.fitted.plot(self.arguments.data, self.arguments.variable, self.arguments.weights)


def coefficients(arguments: Namespace) -> Output:
    if (arguments.plot is None) != (arguments.data is None):
        raise QueryError("--plot draws the mechanism against the table in --data. Pass both, or neither.")
    found = _Coefficients(arguments)
    return reported(arguments, found, lambda: {"terms": records(found.table)})


def _fitted(arguments: Namespace) -> FittedModel:
    if not isinstance(model := model_of(arguments), FittedModel):
        raise QueryError(
            f"{arguments.verb} needs a saved fit, and {model.name} is none. Run `causalzoo fit` first."
        )
    return model


def unfitted(arguments: Namespace) -> Any:
    used = [f"--{flag}" for flag in OF_A_DIAGRAM if getattr(arguments, flag)]
    if arguments.model is not None:
        if used:
            raise QueryError(f"{used[0]} describes a new model, so leave out {arguments.model}, or the flag.")
        if arguments.option or arguments.function or (function := function_named(arguments.model)) is None:
            return model_of(arguments)
        return function  # which may need the data to be read
    if not used or arguments.option:
        raise QueryError(
            f"{arguments.verb} takes MODEL and DATA, or DATA and a diagram from --parents Y=X,Z, --formula "
            "or --edges."
        )
    formulas = pairs((text.replace("~", "=", 1) for text in arguments.formula), "--formula")
    is_drawn = arguments.edges is not None and dagitty.holds_diagram(arguments.edges)
    drawn = dagitty.parse(arguments.edges) if is_drawn else dagitty.Dag()
    drawn.edges = dict.fromkeys(_edges(arguments, formulas, drawn))
    states = {name: _states(text) for name, text in pairs(arguments.states, "--states").items()}
    return from_edges(
        drawn,
        arguments.data,
        formulas=formulas,
        families=pairs(arguments.family, "--family"),
        states=dict.fromkeys(drawn.hidden) | states,
        discrete=arguments.discrete,
        ordinal=arguments.ordinal,
        **layout_of(arguments),
    )


def _edges(arguments: Namespace, formulas: dict[str, str], drawn: dagitty.Dag) -> list[tuple[str, str]]:
    edges = (
        _edges_in(arguments.edges) if arguments.edges is not None and not drawn.nodes else list(drawn.edges)
    )
    for text in arguments.parents:
        ((child, parents),) = pairs([text], "--parents").items()
        edges += [(parent.strip(), child) for parent in parents.split(",")]
    for child, formula in formulas.items():
        if all(child != own for _, own in edges):
            names = (sorted(factor.name for factor in term) for term in parse(child, formula))
            edges += [(parent, child) for term in names for parent in term]
    return edges


def _edges_in(path: str) -> list[tuple[str, str]]:
    table = read_table(path, ("parent", "child"))
    columns = match_columns(table.columns, ("parent", "child"))
    if len(columns) < 2 or table[list(columns.values())].isna().any(axis=None):
        raise DataError(f"{path} needs the columns parent and child, with both filled in for each edge.")
    return [
        (str(parent).strip(), str(child).strip()) for parent, child in table[list(columns.values())].values
    ]


def _states(text: str) -> list[Any] | None:
    """a,b or a list in brackets. Nothing at all declares a number."""
    if text.startswith("[") and isinstance(listed := literal(text), list):
        return listed
    labels = [label.strip() for label in text.split(",")]
    whole = all(label.removeprefix("-").isdecimal() and str(int(label)) == label for label in labels)
    return None if not text else list(map(int, labels)) if whole else labels

"""The verbs and their arguments."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

import causalzoo
from causalzoo.cli.flags import FLAGS, OF_A_DIAGRAM
from causalzoo.scm.errors import QueryError, UnknownNameError, choices

_ENGINE = "--method --samples --seed --device"
_ROWS = "--cohort --ignore --output"
_QUERY = f"{_ROWS} --bounds --interval {_ENGINE}"
_WHOLE = f"{_QUERY} --quantile --cdf --draw --plot"
_EFFECT = f"model treatment outcome --treated --untreated --event --given {_QUERY} --report"
_SCALED = f"{_EFFECT} --scale"
_MEDIATED = f"{_SCALED} --mediator! --total"
_FITTING = (
    "--weights --weighting --cluster --id --time --absorbing --keep --parents "
    "--edges --formula --family --states --discrete --ordinal --draws --method:fit --seed --device"
)
_POLICIES = "--do --policy --versus --versus-policy"
_STUDY = f"--scale --event --given --interval --plot {_ENGINE}"
_PROBLEM = f"model utility --decision --minimize --range --actions --cuts --do --policy --given {_ENGINE}"

# A verb's handler in this package, its summary and its arguments, which are keys of FLAGS. A `!` marks
# a flag as required, and `:fit` picks the form that the verb gives it.
VERBS = {
    "list": ("listing.list_models", "the models of the zoo", ""),
    "show": ("showing.show", "a model's story, variables, question and policies", "model"),
    "observe": (
        "rungs.observe",
        "rung 1: what is likely, given what is seen",
        f"model target --given {_WHOLE}",
    ),
    "intervene": (
        "rungs.altered",
        "rung 2: what happens if we act",
        f"model target --do --policy --given {_WHOLE}",
    ),
    "counterfactual": (
        "rungs.altered",
        "rung 3: what would have happened instead",
        f"model target --do --policy --given --factual {_WHOLE}",
    ),
    "compare": (
        "comparing.compare",
        "the effect, the three rungs side by side, and why they differ",
        f"model target {_POLICIES} --scale --event --given --factual {_QUERY} --report --fewest-cases "
        "--data --weights --weighting --cluster --id --time --absorbing",
    ),
    "contrast": (
        "rungs.contrast",
        "one intervention or policy less another",
        f"model target {_POLICIES} --scale --event --given {_WHOLE} --report",
    ),
    "most_probable": (
        "rungs.most_probable",
        "the likeliest values of all the rest",
        "model --given --do --policy",
    ),
    "average_effect": ("rungs.effect", "treated less untreated, on average", _SCALED),
    "effect_on_treated": ("rungs.effect", "the same, among those who were treated", _SCALED),
    "natural_direct_effect": ("rungs.effect", "the effect that avoids the mediators", _MEDIATED),
    "natural_indirect_effect": ("rungs.effect", "the effect through the mediators", _MEDIATED),
    "necessity": ("rungs.effect", "the chance that the treatment was needed", _EFFECT),
    "sufficiency": ("rungs.effect", "the chance that it would have been enough", _EFFECT),
    "necessity_and_sufficiency": ("rungs.effect", "the chance that it decides the outcome", _EFFECT),
    "over_time": (
        "studies.over_time",
        "a risk or a mean in each time slice, or its contrast",
        f"model stem {_POLICIES} {_STUDY} --arms --output --data --weights --id --time --absorbing",
    ),
    "dose_response": (
        "studies.dose_response",
        "the outcome at each value of a treatment",
        f"model treatment outcome --values --versus {_STUDY} --output",
    ),
    "subgroup_effects": (
        "studies.subgroup_effects",
        "the average effect in each subgroup",
        f"model treatment outcome --by! --cuts --treated --untreated {_STUDY} --output",
    ),
    "sensitivity": (
        "studies.sensitivity",
        "how strong a hidden confounder must be to remove an effect",
        f"model variables --treated --untreated --on-treated {_POLICIES} {_STUDY}",
    ),
    "attribute": (
        "attributing.attribute",
        "rank what would have prevented a failure",
        f"model --failure --given --log --repair --candidate {_ENGINE}",
    ),
    "optimize": ("deciding.optimize", "the best policy", f"{_PROBLEM} --output"),
    "value_of_information": (
        "deciding.value_of_information",
        "what it is worth to see more before deciding",
        f"{_PROBLEM} --reveal --cost --noise",
    ),
    "fit": (
        "fitting.fit",
        "learn a model's numbers, or a diagram's, from data",
        f"model:fit data --output! {_FITTING} --rows --shared --posterior",
    ),
    "coefficients": (
        "fitting.coefficients",
        "the terms of a fitted mechanism, and its figure",
        "model variable --level --output --data --weights --plot",
    ),
    "over": (
        "fitting.over",
        "a diagram's fit in the population of another table",
        "model data --output! --weights --weighting --cluster --id --time --rows --seed",
    ),
    "compare_estimators": (
        "estimators.compare_estimators",
        "the naive, adjusted, weighted, g-formula and doubly robust estimates",
        f"inputs {_POLICIES} --scale --event --on-treated --level {_FITTING} "
        "--output --plot --balance --case-weights --plot-overlap --plot-balance",
    ),
    "simulate": (
        "writing.simulate",
        "draw cases, or cases like one that really happened",
        "model -n --do --policy --given --factual --seed --device --output",
    ),
    "export": ("writing.export", "write a discrete model as a network file", "model --output!"),
    "gallery": ("site.gallery", "write the walk-throughs as a web site", "names --output!"),
}

_EXAMPLES = """examples:
  causalzoo compare sepsis
  causalzoo observe beach Season --given Sunny=Yes
  causalzoo counterfactual sepsis --do PressorGiven_1=Yes --cohort a.csv -o b.csv

`causalzoo VERB --help` gives a verb's arguments."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise QueryError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Every flag is in the result, with its default where the verb has no such flag."""
    if not argv or argv[0] in ("-h", "--help", "help", "--version"):
        if argv[1:] and argv[0] == "help":
            return parse([argv[1], "--help"])
        _overview().parse_args(["--version" if "--version" in argv else "--help"])
    verb = argv[0].replace("-", "_")
    if verb not in VERBS:
        raise UnknownNameError(f"There is no verb {argv[0]!r}. {choices(argv[0], VERBS, most=len(VERBS))}")
    handler, summary, names = VERBS[verb]
    parser = _Parser(
        f"causalzoo {verb}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    options = (name for name in FLAGS if name.startswith("-") and ":" not in name)
    defaults = {name.lstrip("-").replace("-", "_"): FLAGS[name].default for name in options}
    parser.set_defaults(verb=verb, handler=handler, **defaults)
    of_the_model = ["--option", "--function", "--encoding"] * names.startswith(("model", "inputs"))
    for key in [*names.split(), *of_the_model, "--json"]:
        FLAGS[key.rstrip("!")].add_to(parser, key.partition(":")[0].rstrip("!"), required=key.endswith("!"))
    # This lets a target follow the flags, which subparsers do not.
    arguments = parser.parse_intermixed_args(argv[1:])
    if inputs := getattr(arguments, "inputs", None):
        has_model = inputs[1:] and not any(getattr(arguments, flag) for flag in OF_A_DIAGRAM)
        arguments.model, arguments.data, *arguments.target = inputs if has_model else [None, *inputs]
    _mark_encoding(arguments)
    return arguments


def _mark_encoding(arguments: argparse.Namespace) -> None:
    """`--encoding` is that of the command's tables or, if it has none, of its network file."""
    if arguments.encoding is not None:
        from causalzoo.formats.paths import in_encoding

        tables = [name for name in ("data", "cohort", "log", "edges") if getattr(arguments, name, None)]
        for name in tables:
            setattr(arguments, name, in_encoding(getattr(arguments, name), arguments.encoding))
        if not tables:
            arguments.option = [*arguments.option, f"encoding={arguments.encoding!r}"]


def _overview() -> argparse.ArgumentParser:
    widest = max(map(len, VERBS))
    verbs = "\n".join(f"  {verb:{widest}}  {summary}" for verb, (_, summary, _) in VERBS.items())
    parser = _Parser(
        "causalzoo",
        usage="causalzoo VERB [MODEL] [TARGET]... [options]",
        description=f"Ask a causal model about seeing, doing and imagining.\n\nverbs:\n{verbs}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"causalzoo {causalzoo.__version__}")
    return parser

"""Each argument, described once for all the verbs that take it."""

import argparse
import re
from typing import Any

OF_A_DIAGRAM = ("parents", "edges", "formula", "family", "states", "discrete", "ordinal")


class Flag:
    """The help and the keywords of `add_argument`. `also` holds other spellings."""

    def __init__(self, help: str, *also: str, **keywords: Any) -> None:
        self.help, self.also, self.keywords = help, also, keywords

    @property
    def default(self) -> Any:
        return [] if self.keywords.get("action") == "append" else self.keywords.get("default")

    def add_to(self, parser: argparse.ArgumentParser, name: str, required: bool) -> None:
        keywords: dict[str, Any] = self.keywords | ({"required": True} if required else {})
        parser.add_argument(name, *self.also, help=self.help, **keywords)


def whole_number(text: str) -> int:
    """Also as 1e6, 1_000_000 or 1,000,000."""
    try:
        return int(text.replace(",", "_") if all(len(part) == 3 for part in text.split(",")[1:]) else text)
    except ValueError:
        digits, _, zeros = text.lower().partition("e")
        if digits.isdecimal() and zeros.isdecimal() and len(zeros) < 3:
            return int(digits + "0" * int(zeros))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def _several(help: str, metavar: str, *also: str) -> Flag:
    return Flag(f"{help}; may be repeated", *also, action="append", metavar=metavar)


FLAGS = {
    "model": Flag("a zoo name, file.py:function, a network file or a saved fit", metavar="MODEL"),
    "model:fit": Flag("the model to fit; left out if the flags give a diagram", nargs="?", metavar="MODEL"),
    "data": Flag("a CSV, Excel, Parquet, Stata, SAS or SPSS file", metavar="DATA"),
    "target": Flag(
        "the variable to ask about, or several for a joint answer (default: the model's own)",
        nargs="*",
        metavar="TARGET",
        default=[],
    ),
    "variable": Flag("the variable whose mechanism is shown", metavar="VARIABLE"),
    "treatment": Flag("the variable that is set", metavar="TREATMENT"),
    "outcome": Flag("the variable that responds (default: the model's own)", nargs="?", metavar="OUTCOME"),
    "stem": Flag("a variable with time slices, without its number: Y for Y_0, Y_1, ...", metavar="STEM"),
    "inputs": Flag(
        "MODEL, DATA and TARGET, or with a diagram in the flags DATA and TARGET", nargs="+", metavar="INPUT"
    ),
    "variables": Flag(
        "TREATMENT and OUTCOME or, with --do, the OUTCOME alone", nargs="*", metavar="NAME", default=[]
    ),
    "utility": Flag(
        "terms to sum: X, X:weight, X=state or X=state:payoff (default: the model's own)",
        nargs="*",
        metavar="UTILITY",
        default=[],
    ),
    "names": Flag("the walk-throughs to write (default: all)", nargs="*", metavar="NAME", default=[]),
    "--option": _several("an argument of the model's function, such as slices=48", "NAME=VALUE"),
    "--function": Flag("the function of which MODEL is a saved fit", "--model", metavar="file.py:function"),
    "--given": _several(
        'evidence: X=a, X=a,b (either), X!=a, X=1.5, X=1..2, X>1, or a likelihood X={"a":0.9,"b":0.2}', "X=a"
    ),
    "--factual": _several("what really happened, written as for --given", "X=a"),
    "--do": _several("an intervention: X=a, or X_{t}=a for every time slice", "X=a"),
    "--policy": _several(
        "a policy: a name from `show`, a file from `optimize`, or file.py:function", "POLICY"
    ),
    "--versus": _several("the intervention to set against it", "X=a"),
    "--versus-policy": _several("the policy to subtract", "POLICY"),
    "--treated": Flag("the treatment's value (default: 1, Yes or True)", metavar="VALUE"),
    "--untreated": Flag("the value to set against it (default: 0, No or False)", metavar="VALUE"),
    "--event": Flag("the outcome that counts: a, a,b or 1..2 (default: 1, Yes or True)", metavar="VALUE"),
    "--scale": Flag(
        "how two means are compared",
        type=lambda text: text.replace("-", "_"),
        metavar="difference|ratio|odds_ratio",
    ),
    "--on-treated": Flag("the effect on those who were treated", action="store_true"),
    "--values": Flag("the treatment's values: a,b,c, or 0..10 for eleven even steps", metavar="VALUES"),
    "--by": Flag("the variable whose values make the subgroups", metavar="NAME"),
    "--data": Flag("the study's table, which is set beside the model", metavar="FILE"),
    "--plot": Flag("also draw the figure, as PNG, SVG or PDF", metavar="FILE"),
    "--plot-overlap": Flag("draw the propensity scores of both groups", metavar="FILE"),
    "--plot-balance": Flag("draw the covariates' differences before and after weighting", metavar="FILE"),
    "--balance": Flag("write the balance table", metavar="FILE"),
    "--case-weights": Flag("write each case's weight and propensity score", metavar="FILE"),
    "--level": Flag(
        "the level of the intervals (default: 0.95)", "--interval", type=float, default=0.95, metavar="LEVEL"
    ),
    "--arms": Flag("draw the two curves that are compared, and not their contrast", action="store_true"),
    "--mediator": _several("a variable between treatment and outcome", "NAME", "--mediators"),
    "--total": Flag("the total natural effect in place of the pure one", action="store_true"),
    "--failure": _several("what went wrong, written as for --given", "X=a"),
    "--log": Flag("a table of runs, whose failures are averaged over", "--cohort", metavar="FILE"),
    "--repair": _several("a variable's repair (default: its best value is found)", "X=a"),
    "--candidate": _several("a variable to try (default: all upstream of the failure)", "NAME"),
    "--decision": _several("a decision and what it reads: D, D=X,Y or D_{t}=X_{t}", "D=X,Y", "--decisions"),
    "--reveal": _several("what a decision could also read, written as for --decision", "D=X,Y"),
    "--cost": _several("the price of looking, in units of utility: 5, or X=5 for one variable", "[X=]PRICE"),
    "--noise": _several("a revealed variable's accuracy or, for a number, standard deviation", "X=0.9"),
    "--minimize": Flag("seek the least mean utility", action="store_true"),
    "--range": _several("the range of a numeric decision", "D=0..1"),
    "--actions": _several("the values that a decision may take", "D=a,b"),
    "--cuts": _several("where a continuous variable that is read is cut into bands", "X=1,2"),
    "--weights": Flag("a column of row counts, or of survey weights", metavar="COLUMN"),
    "--weighting": Flag("what --weights are; needed unless they are plainly counts", metavar="counts|survey"),
    "--rows": Flag("save the whole fit, from which single cases can be read", action="store_true"),
    "--shared": _several("a site that all cases share, in a Pyro program with no plate", "SITE"),
    "--posterior": Flag("your own draws, as ArviZ saves them, in place of ours", metavar="FILE.nc"),
    "--cluster": Flag("a column that groups cases which are not independent", metavar="COLUMN"),
    "--id": Flag("in long data, the column that names the case", metavar="COLUMN"),
    "--time": Flag("the column of the time: of a visit, or of a case's follow-up", metavar="COLUMN"),
    "--absorbing": _several("the states of an event, such as death, that end a case", "X=a[,b]"),
    "--keep": _several("a variable whose written table is not to be fitted", "NAME"),
    "--parents": _several("a variable of a diagram, and its causes", "Y=X,Z"),
    "--edges": Flag(
        "a diagram: dagitty text, a file of it, or a table with the columns parent and child",
        "--dag",
        metavar="FILE",
    ),
    "--formula": _several("a variable's mechanism, which also gives its parents", "'Y ~ X * Z'"),
    "--family": _several(
        "a number's family: normal, real, positive, zero_inflated, bounded or count", "Y=KIND"
    ),
    "--states": _several("a variable's states; needed for one that has no column", "X=a,b"),
    "--discrete": _several("a column of numbers that are labels", "NAME"),
    "--ordinal": _several("a column whose states have an order; list words in order with --states", "NAME"),
    "--draws": Flag("the number of posterior draws", type=whole_number, metavar="N"),
    "--method:fit": Flag("how to fit what has no conjugate update", metavar="auto|laplace|nuts|svi"),
    "--cohort": Flag(
        "answer each row of a CSV, Excel, Parquet, Stata, SAS or SPSS file; needs -o", metavar="FILE"
    ),
    "--encoding": Flag("the encoding of the files that are read (default: utf-8)", metavar="NAME"),
    "--ignore": _several("keep this column of the cohort, but take no evidence from it", "COLUMN"),
    "--output": Flag("where to write; a file's extension names its format", "-o", metavar="PATH"),
    "--report": Flag("also write a self-contained web page", metavar="FILE.html"),
    "--fewest-cases": Flag(
        "the page withholds an answer about fewer of a fit's cases (default: 10)",
        type=whole_number,
        metavar="N",
    ),
    "--bounds": Flag(
        "give the range over all couplings (default: where it is cheap, and not for a cohort)",
        action=argparse.BooleanOptionalAction,
    ),
    "--interval": Flag(
        "give a fitted model's interval at this level (default: 0.95, and none for a cohort)",
        nargs="?",
        const=0.95,
        type=float,
        metavar="LEVEL",
    ),
    "--method": Flag(
        "the engine (default: exact wherever that is affordable)", metavar="auto|exact|sample|pyro"
    ),
    "--quantile": _several("also give a number's quantile, such as 0.95, or 0.05,0.5,0.95", "Q"),
    "--cdf": _several("also give the chance that a number is at most this", "X"),
    "--draw": Flag("also give so many draws of a number", type=whole_number, metavar="N"),
    "--samples": Flag("the number of draws, when sampling", type=whole_number, metavar="N"),
    "--seed": Flag("makes a random result repeatable", type=whole_number, metavar="S"),
    "--device": Flag("a torch device for the batched work, such as cuda", metavar="NAME"),
    "-n": Flag("the number of cases (default: 10)", type=whole_number, default=10, metavar="N"),
    "--json": Flag("print one JSON object and nothing else", action="store_true"),
}


_KEYWORDS = (
    "samples|seed|method|do|given|weights|cluster|posterior|draws|treated|untreated|id|time|keep|absorbing|encoding|"
    "versus|event|cuts|values|data"
)
_IN_PYTHON: list[tuple[str, Any]] = [
    (rf"(?<![-\w])({_KEYWORDS})=(?=[ ,.]|$)", r"--\1"),
    (r'method="(\w+)"', r"--method \1"),
    (r"shared=\[(.*?)\]", lambda found: "--shared " + re.sub("[',]", "", found[1])),
    (r'weighting="(\w+)"', r"--weighting \1"),
    (r"\.table\(decision\)|(?<= in )\.table\b", "--json"),
    (
        r"intervals and support are worked out on request.*",
        "intervals are worked out on request: --interval.",
    ),
    (r'encoding="([\w-]+)"', r"--encoding \1"),
    (r"as in event=\(0, None\)", "as in --event 0.."),
    (r"as in event=", "as in --event "),
    (r"as in load\(.*, model=(\w+)\)", r"as in --function FILE.py:\1"),
    (r"as in states=\{'(.+)': \[.*\]\}", r"as in --states \1=a,b"),
]


def with_flags(message: str) -> str:
    """Where a remedy names a Python keyword, the flag that stands for it."""
    for pattern, flag in _IN_PYTHON:
        message = re.sub(pattern, flag, message)
    return message

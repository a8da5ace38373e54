"""The estimators' table, why each can fail on this diagram, and what the data say of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from causalzoo.inference.estimators.lines import Line
from causalzoo.inference.estimators.records import Records
from causalzoo.inference.estimators.stages import causes_of
from causalzoo.inference.identification.walks import reach
from causalzoo.inference.worlds import World
from causalzoo.queries.graphs.sequential import sequential_backdoor
from causalzoo.queries.text.answers import beside_interval, method_note
from causalzoo.queries.text.curves import rounding
from causalzoo.queries.text.display import label_text
from causalzoo.queries.text.phrases import listed
from causalzoo.queries.text.ranges import without_interval
from causalzoo.queries.text.support import share_text
from causalzoo.scm.model import Variable

NAMES = ("naive", "baseline-adjusted", "all-state-adjusted", "IPW", "g-formula", "doubly robust")
BALANCED = 0.1  # the standardised difference up to which groups are usually taken as alike
_FEW = 30  # effective cases


def estimator_rows(lines: Mapping[str, Line], level: float) -> list[list[str]]:
    text = rounding(line.upper - line.lower for line in lines.values())
    rows = [["", "estimate", f"{100 * level:g}% interval", "cases used", "effective"]]
    for name, line in lines.items():
        cells = [text(line.estimate), f"[{text(line.lower)}, {text(line.upper)}]", f"{line.cases:,.0f}"]
        sizes = " and ".join(f"{size:,.0f}" for size in line.effective)
        rows.append([name, *(["none", "", "", ""] if math.isnan(line.estimate) else [*cells, sizes])])
    return rows


def estimator_notes(found: Any) -> list[str]:
    remarks: dict[str, list[str]] = {}
    for name, line in found.lines.items():
        for remark in _remarks(line):
            remarks.setdefault(remark, []).append(name)
    effect, own = found.effect, found.lines["g-formula"]
    model = beside_interval(
        effect, [method_note(effect), *without_interval(found.fitted.caveats(effect))], *own[1:3]
    )
    disagreement = (
        "The g-formula and the doubly robust estimate disagree beyond chance: each lies outside the other's "
        "interval. So some mechanism's form is wrong, or the groups overlap too little. Check the formulas, "
        "predictive_check and the overlap. The doubly robust estimate assumes less."
    )
    return [
        *[disagreement] * found.disagree,
        *found.explanation,
        *(f"For {', '.join(names)}: {remark}." for remark, names in remarks.items()),
        *_blank_notes(found.lines),
        *_balance_notes(found),
        "IPW trusts the model of the treatments, and the g-formula that of everything else. The doubly "
        f"robust estimate learns both afresh, and needs only one to be right. {' '.join(model)}",
    ]


def covariate_label(records: Records, found: Any) -> str:
    states = records.model.mechanisms[found.covariate].states or ()
    label = found.covariate + ("" if found.state is None else f" = {label_text(states[found.state])}")
    return f"{label}, at {found.treatment}" if records.treatments[1:] else label


def _balance_notes(found: Any) -> list[str]:
    if found.weighting is None or found.balance.empty:
        return []
    sizes = found.balance[["before", "after"]].abs()
    before, after = sizes.max()
    return [
        f"Balance: the groups differ by up to {before:.2f} standard deviations of a covariate, and after "
        f"weighting by {after:.2f}" + f" ({sizes['after'].idxmax()})" * bool(after > BALANCED) + "."
    ]


def _blank_notes(lines: Mapping[str, Line]) -> list[str]:
    total = lines["g-formula"].cases
    short = [
        (name, total - line.cases) for name, line in lines.items() if 0 < line.cases < total * (1 - 1e-12)
    ]
    counts = ", ".join(f"{name} {count:,.0f}" for name, count in short)
    return [
        f"Cases with a blank that matters, of {total:,.0f}: {counts}. The first three take the rest as they "
        "are, which needs blanks that fall completely at random. IPW and the doubly robust estimate weight "
        "the rest up, by their chance of being complete given earlier cells. The g-formula uses every filled "
        "cell."
    ] * bool(short)


def _remarks(line: Line) -> list[str]:
    unsupported = (
        f"no follower is like {share_text(line.unsupported)} of the cases, and the interval lets those have "
        "any outcome"
    )
    return (
        [f"no estimate, since {line.obstacle}"] * bool(line.obstacle)
        + ["a learned regression stands in for strata"] * line.is_learned
        + [unsupported] * (line.unsupported >= 0.001)
        + [f"it rests on under {_FEW} effective cases, so its interval is rough"]
        * (min(line.effective, default=_FEW) < _FEW)
    )


def diagram_notes(records: Records, worlds: Sequence[World]) -> list[str]:
    confounders, target = _confounders(records), records.target
    late = [name for name in confounders if name in records.varying]
    sentences = [
        f"Naive: open to bias, since following the policy depends on {listed(confounders, 4)}, and so does "
        f"{target}."
        if confounders
        else f"Naive: by the diagram nothing confounds the treatment and {target}.",
        "Baseline-adjusted: "
        + (f"holds {listed(records.baseline, 4)} fixed" if records.baseline else "has nothing to adjust for")
        + (f", and leaves the confounding by {listed(late, 4)}, which comes later." if late else "."),
        f"All-state-adjusted: also holds {listed(records.varying, 4)} fixed, which treatment itself changes. "
        "That blocks the part of the effect that passes that way, and can open paths through colliders."
        if records.varying
        else "All-state-adjusted: the same, since treatment changes no covariate.",
    ]
    if records.hidden and not all(_identified(records, world) for world in worlds):
        sentences.append(
            f"All six are open to bias: adjusting for the recorded past does not make up for "
            f"{listed(records.hidden, 4)}, which the data never show. The g-formula's notes say whether the "
            "model identifies the answer some other way."
        )
    return sentences


def _confounders(records: Records) -> list[str]:
    """What a treatment or its policy reads, and that reaches the outcome past the treatments too."""
    mechanisms, treatments = records.model.mechanisms, set(records.treatments)
    fixed = treatments | {name for name, own in mechanisms.items() if not (own.parents or own.law.noise)}

    def causes(name: str) -> list[str]:
        return [parent for parent in mechanisms[name].parents if parent not in fixed]

    of_outcome = reach([records.target], causes)
    related: set[str] = set()
    for name in mechanisms:
        if name in of_outcome or related.intersection(causes(name)):
            related.add(name)
    read = {*records.reads, *(parent for name in treatments for parent in causes(name))}
    roots = (name for name in treatments if not mechanisms[name].parents)
    read.update(own for name in roots for own in causes_of(records, name))
    return [name for name in mechanisms if name in read & related and name not in treatments]


def _identified(records: Records, world: World) -> bool:
    settings = {name: world.settings[name] for name in records.treatments if name in world.settings}
    reads = {name: own.parents if isinstance(own, Variable) else () for name, own in settings.items()}
    return not reads or bool(sequential_backdoor(records.model, reads, records.target, hidden=records.hidden))

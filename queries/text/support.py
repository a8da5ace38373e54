"""What an answer's support says, in sentences."""

from collections.abc import Iterator
from typing import Any

from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.model import Model

_NOTABLE = 0.02  # a share of cases


def share_text(share: float) -> str:
    return "0%" if share == 0 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def support_notes(support: Any) -> list[str]:
    report = support.answer.asked.model.report
    sentences = origin_notes(support.untouched, support.written, report.illustrative)
    shares = {name: float(own.mean()) for name, own in support.unmatched.items() if own.size}
    if (most := max(shares.values(), default=0)) >= _NOTABLE:
        name = max(shares, key=shares.__getitem__)
        sentences.append(
            f"Poor overlap: for {share_text(most)} of the cases, hardly anyone like them in the data has the "
            f"state of {name} that they are given. Their outcomes are extrapolated. A learned mechanism's "
            "interval grows to allow for that, and a formula's does not."
        )
    if support.unidentified:
        sentences.append(
            f"Not identified, as far as can be shown: it depends on {listed(support.unidentified)}, which is "
            "never observed, so very different answers may fit the data as well. Do not use the point. The "
            "interval holds whatever that variable does."
        )
    if support.instruments:
        tools = dict.fromkeys(name for own in support.instruments.values() for name in own)
        sentences.append(
            f"It rests on linearity, as two-stage least squares does: {listed(support.assumed)} is never "
            f"observed, and {listed(tools)} stands in for an experiment on {listed(support.instruments)}. "
            "That needs a linear effect that is the same for all cases, and an instrument that acts only as "
            "the diagram says."
        )
    elif support.assumed:
        sentences.append(
            f"The diagram alone is not shown to identify this, since {listed(support.assumed)} is never "
            "observed. The answer leans on the form that the model gives that variable and its effects."
        )
    if support.measurements:
        readings = dict.fromkeys(name for own in support.measurements.values() for name in own)
        sentences.append(
            f"It depends on {listed(support.measurements)}, which is never observed but is measured by "
            f"{listed(readings)}. The interval takes the accuracy written in the model as exact."
        )
    return sentences


def origin_notes(untouched: list[str], written: list[str], illustrative: bool) -> list[str]:
    kind = "illustrative numbers" if illustrative else "numbers written in the model"
    return [
        *[f"No data bear on {listed(untouched)}: that part of the answer is the prior, and no finding."]
        * bool(untouched),
        *[f"It rests on the {kind} for {listed(written)}, which were not fitted."] * bool(written),
    ]


def pooled_note(name: str) -> str:
    return (
        f"In this saved fit, the rows of {name}'s table with under ten cases are pooled, and support takes "
        "them as having none. An answer about a few of those rows may differ from the whole fit's."
    )


def two_stage_note(name: str, cases: float) -> str:
    return (
        f"The instruments' equation for {name} cannot use {cases:,.0f} cases with a blank. That is right if "
        f"those blanks do not depend on what confounds {name}."
    )


def computed_remarks(source: Model, observed: ObservedData) -> Iterator[tuple[list[str], str]]:
    for name in observed.computed.intersection(observed.cases.columns).difference(observed.families):
        if source.mechanisms[name].parameters:
            yield (
                [name],
                f"{name} has no noise, so its column was taken as given and says nothing of its parameters.",
            )
    for name in observed.unsolved:
        yield (
            [],
            f"In some rows {name} is filled but cannot be solved for the blank numbers behind it. Those "
            "cells were not used, which biases the fit if they explain the blanks.",
        )

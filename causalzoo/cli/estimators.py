"""`compare_estimators`, of a model or of a diagram."""

from argparse import Namespace
from typing import Any

import pandas as pd

from causalzoo.cli.fitting import unfitted
from causalzoo.cli.inputs import event_of, layout_of, options_of, picked, policies_of
from causalzoo.cli.results import records, reported
from causalzoo.cli.terminal import Output
from causalzoo.queries.asking import target_names
from causalzoo.queries.fitting import estimators
from causalzoo.queries.fitting.programs import source_of
from causalzoo.scm.model import Model


def compare_estimators(arguments: Namespace) -> Output:
    model = unfitted(arguments)
    if not isinstance(model, Model):  # a function, which may need the data to be read
        model, _ = source_of(model, arguments.data)
    targets: Any = arguments.target or None
    keywords = picked(arguments, "scale on_treated weights cluster weighting draws level") | layout_of(
        arguments
    )
    keywords["event"] = event_of(model, target_names(model, targets)[0], arguments.event)
    keywords |= options_of(arguments, "keep method seed device")
    found = estimators.compare_estimators(
        model, arguments.data, targets, *policies_of(model, arguments), **keywords
    )

    def data() -> dict[str, Any]:
        balance = None if found.weighting is None else records(found.balance)
        return {"table": records(found.table), "disagree": found.disagree, "balance": balance}

    def cases() -> Any:
        return pd.concat([found.weights, pd.DataFrame(found.propensity).add_prefix("propensity ")], axis=1)

    return reported(arguments, found, data, balance=lambda: found.balance, case_weights=cases)

"""`attribute`."""

from argparse import Namespace
from typing import Any

from causalzoo.cli.assignments import evidence, interventions
from causalzoo.cli.inputs import given_of, model_of, options_of
from causalzoo.cli.results import records, reported
from causalzoo.cli.terminal import Output
from causalzoo.queries.attribution import ranking
from causalzoo.queries.text.attribution import repair_text
from causalzoo.scm.errors import QueryError


def attribute(arguments: Namespace) -> Output:
    model = model_of(arguments)
    if arguments.log and arguments.given:
        raise QueryError("--given describes one run and --log holds many. Use one of the two.")
    result = ranking.attribute(
        model,
        evidence(model, arguments.failure, "--failure") or None,
        arguments.log or given_of(model, arguments),
        repairs=interventions(model, arguments.repair, "--repair"),
        candidates=arguments.candidate or None,
        **options_of(arguments),
    )

    def data() -> dict[str, Any]:
        repairs = list(map(repair_text, result.found.values()))
        return {"ranking": records(result.table.assign(repair=repairs)), "method": result.method}

    return reported(arguments, result, data)

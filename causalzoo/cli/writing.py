"""The verbs whose result is a file."""

import secrets
from argparse import Namespace

from causalzoo import loading
from causalzoo.cli.inputs import do_of, given_of, model_of
from causalzoo.cli.terminal import Output
from causalzoo.progress import progress_bar
from causalzoo.queries import simulation
from causalzoo.scm.errors import QueryError

_MOST_PRINTED = 1000


def simulate(arguments: Namespace) -> Output:
    from causalzoo.formats.tables import table_writer

    model, count = model_of(arguments), arguments.n
    do, given = do_of(model, arguments), given_of(model, arguments)
    seed = secrets.randbits(32) if arguments.seed is None else arguments.seed
    data = {"output": arguments.output, "rows": count, "columns": model.variables, "seed": seed}
    if arguments.output is None:
        if count > _MOST_PRINTED:
            raise QueryError(f"{count:,} cases are too many to print. Add -o FILE.csv, .parquet or .xlsx.")
        cases = simulation.simulate(model, count, do, seed, arguments.device, given)
        return Output(
            lambda: cases.to_string(index=False), lambda: data | {"cases": cases.to_dict("records")}
        )
    with table_writer(arguments.output, count) as writer, progress_bar(count, "rows") as advance:
        for chunk in simulation.simulate_chunks(model, count, do, seed, arguments.device, given):
            writer.write(chunk)
            advance(len(chunk))
    return Output(
        lambda: f"Wrote {count:,} cases of {model.name} to {arguments.output} (seed {seed}).", lambda: data
    )


def export(arguments: Namespace) -> Output:
    model = model_of(arguments)
    loading.export(model, arguments.output)
    text = f"Wrote the tables of {model.name} to {arguments.output}. A network file keeps no couplings."
    return Output(lambda: text, lambda: {"output": arguments.output, "variables": model.variables})

"""Answer a table of any length, a chunk at a time."""

import contextlib
import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.cli.answers import range_options, whole_parts
from causalzoo.cli.cohort_columns import Tally, answer_columns, free_names
from causalzoo.cli.inputs import options_of, picked
from causalzoo.cli.results import paragraphs
from causalzoo.cli.terminal import Output
from causalzoo.formats.columns import match_columns
from causalzoo.formats.tables import read_chunks, table_writer
from causalzoo.inference.batches import cores, each
from causalzoo.inference.numerics.seeds import derived
from causalzoo.inference.worlds import Question
from causalzoo.progress import progress_bar
from causalzoo.queries.answers import Answer
from causalzoo.queries.evidence import Likelihood
from causalzoo.queries.ranges import ranges_of
from causalzoo.queries.text.answers import row_notes
from causalzoo.queries.text.display import columns_text, method_text, number_text
from causalzoo.queries.text.phrases import assumed_couplings, listed
from causalzoo.queries.text.ranges import beside
from causalzoo.scm.errors import DataError, QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.numeric import Numeric

# From a chunk's evidence and the engine's options to answers, each under the ending of its columns' names.
Query = Callable[[pd.DataFrame, Any], dict[str, Answer]]

_ROWS, _ROWS_IF_SAMPLED = 100_000, 10_000
_MOST_AVERAGES = 24
_THREADS = min(cores(), 4)  # each holds a chunk, and more of them would wait for the interpreter's lock


def answer_cohort(
    arguments: Namespace, model: Model, query: Query, given: dict[str, Any], remarks: Sequence[str] = ()
) -> Output:
    """`given` holds for every row."""
    may_sample = arguments.method in ("sample", "pyro") or any(
        isinstance(variable.law, Numeric) for variable in model.mechanisms.values()
    )
    tally, options = Tally(arguments.verb), options_of(arguments)
    blocks = read_chunks(arguments.cohort, model.mechanisms, _ROWS)

    def answered(number: int, chunk: pd.DataFrame) -> tuple[Any, ...]:
        seeded = arguments.seed is not None and number
        seed = {"seed": derived(arguments.seed, "chunk", number)} if seeded else {}
        answers = query(_evidence(chunk, used, given), options | seed | {"executor": for_pieces})
        ranges = {ending: ranges_of(own, *range_options(arguments)) for ending, own in answers.items()}
        return chunk, answers, ranges, whole_parts(next(iter(answers.values())), arguments)

    # This thread reads and writes while others answer. They hand their long work on in short pieces, which
    # an interrupt or an error cancels.
    with (
        table_writer(arguments.output) as writer,
        contextlib.closing(blocks),
        _threads() as for_chunks,
        _threads() as for_pieces,
    ):
        block = next(blocks)
        used, share = _evidence_columns(arguments, model, block, given), block.attrs["progress"]
        size = _ROWS_IF_SAMPLED if may_sample else _ROWS
        is_alone = share == 1 and len(block) <= size  # and then the engine counts its own rows
        with progress_bar(round(len(block) / share), "" if is_alone else "rows") as advance:
            # The first chunk goes alone. It shows the method, and leaves its plans and draws for the others.
            _, answers, _, parts = first = answered(0, block.iloc[:size])
            sampled = any(answer.method != "exact" for answer in answers.values())
            with_errors, step = may_sample or sampled, _ROWS_IF_SAMPLED if sampled or parts else _ROWS
            rest = itertools.chain([block.iloc[size:]], blocks)
            chunks = (own.iloc[start : start + step] for own in rest for start in range(0, len(own), step))
            others = each(answered, enumerate(chunks, 1), for_chunks, _THREADS)
            for chunk, answers, ranges, parts in itertools.chain([first], others):
                added = answer_columns(answers, ranges, arguments.verb, with_errors)
                added |= {name: cells.to_numpy() for name, cells in parts.items()}
                names = free_names(added, chunk.columns)
                new = pd.DataFrame({names[name]: cells for name, cells in added.items()}, chunk.index)
                writer.write(pd.concat([chunk, new], axis=1))
                tally.add(answers, ranges)
                advance(len(chunk))
    ending, last = answers.popitem()
    ignored = [name for name in chunk.columns if name not in {*used.values(), *arguments.ignore}]
    notes = [
        *row_notes(tally.rows, tally.impossible, tally.unanswered, ignored),
        *remarks,
        method_text(last.asked.model, tally.method, tally.stderr),
        *assumed_couplings(tally.couplings),
        *tally.meanings,
        *beside(last.asked.model.caveats(last), ranges[ending]),
        *_pitfalls(last.asked.question, used),
    ]
    if renamed := [new for name, new in names.items() if new != name]:
        notes.append(f"The cohort already had such columns, so the new ones are {listed(renamed)}.")
    return _summary(arguments, last.title, tally, names, ignored, notes)


@contextlib.contextmanager
def _threads() -> Iterator[Executor]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _evidence_columns(
    arguments: Namespace, model: Model, chunk: pd.DataFrame, given: dict[str, Any]
) -> dict[str, str]:
    """The column of each variable that has one and is not ignored."""
    columns = match_columns(chunk.columns, model.mechanisms)
    if not columns:
        raise DataError(
            f"No column of {arguments.cohort} ({listed(map(repr, chunk.columns))}) is a variable of "
            f"{model.name}, which has {listed(model.mechanisms)}. Rename the columns."
        )
    for name in arguments.ignore:
        if name not in chunk.columns and name not in columns:
            raise UnknownNameError(
                f"{arguments.cohort} has no column {name!r}. {choices(name, chunk.columns)}"
            )
    used = {name: column for name, column in columns.items() if not {name, column} & set(arguments.ignore)}
    for name, value in given.items():
        if name in used:
            raise QueryError(f"{name} is given, but it is also a column. Drop it, or add --ignore {name}.")
        if isinstance(value, list | set | tuple | pd.Interval | Likelihood):
            raise QueryError(
                f"With --cohort, {name} takes one value for all rows, not a set, a range or a likelihood."
            )
    return used


def _evidence(chunk: pd.DataFrame, used: dict[str, str], given: dict[str, Any]) -> pd.DataFrame:
    rows = chunk[list(used.values())].copy(deep=False)
    for name, value in given.items():
        rows[name] = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), [value])
    return rows


def _pitfalls(question: Question, used: dict[str, str]) -> list[str]:
    """Columns that are read in the very world that is asked about, and so settle the answer or refute it."""
    notes = []
    seen = [(world, name) for world, name in question.seen if name in used]
    if own := [used[name] for world, name in seen if (world, name) in question.targets]:
        notes.append(
            "The cohort holds the target, so a row that has it is answered with its own value. To predict it "
            f"from the other columns, add --ignore {own[0]}."
        )
    if fixed := [used[name] for world, name in seen if name in world.settings]:
        notes.append(
            f"The cohort holds {listed(fixed)}, which the intervention sets, so a row with another value is "
            "impossible. If the rows are records of what really happened, use `counterfactual`."
        )
    return notes


def _summary(
    arguments: Namespace,
    title: str,
    tally: Tally,
    names: dict[str, str],
    ignored: list[str],
    notes: list[str],
) -> Output:
    averages = {names[name]: value for name, value in tally.averages().items()}
    shown = [
        [f"average {name}", number_text(value)] for name, value in averages.items() if not np.isnan(value)
    ]
    parts = [paragraphs([title]), columns_text(shown[:_MOST_AVERAGES]), paragraphs(notes)]
    data = {
        "question": title,
        "output": arguments.output,
        **picked(tally, "rows impossible unanswered"),
        "columns": list(names.values()),
        "averages": averages,
        "ignored": ignored,
        **picked(tally, "method stderr"),
        "notes": notes,
    }
    return Output(lambda: "\n".join([*filter(None, parts), f"Wrote {arguments.output}."]), lambda: data)

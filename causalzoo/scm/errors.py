"""Every error that causalzoo raises. Each message names the offending value and the remedy."""

import difflib
from collections.abc import Iterable


class CausalZooError(Exception):
    """The base of all causalzoo errors."""


class ModelError(CausalZooError):
    """A model is malformed or cannot be read faithfully."""


class UnfollowableError(ModelError):
    """A model is a valid program, but its code cannot be followed, so it has no diagram. Pyro can run it."""


class QueryError(CausalZooError):
    """A question is malformed."""


class UnknownNameError(QueryError):
    """A variable, state, model or policy does not exist."""


class ImpossibleEvidenceError(QueryError):
    """The evidence has probability zero under the model."""


class NotExactError(CausalZooError):
    """No exact algorithm covers the question."""


class TooLargeError(CausalZooError):
    """The work would pass a stated limit of memory or time."""


class SamplingError(CausalZooError):
    """Too few draws carry weight for an honest answer."""


class DataError(CausalZooError):
    """A table or a file cannot be read or written as it stands."""


def declared_twice(name: str) -> ModelError:
    return ModelError(f"The name {name!r} is a duplicate: it is declared twice. Give each its own.")


def choices(wrong: object, valid: Iterable[object], most: int = 12) -> str:
    """The end of a message about an unknown name: the nearest valid one, then the list."""
    options = list(valid)
    by_text = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1, cutoff=0.5)
    hint = f"Did you mean {by_text[nearest[0]]!r}? " if nearest else ""
    more = f" and {len(options) - most} more" if len(options) > most else ""
    return f"{hint}The choices are {', '.join(map(repr, options[:most])) or 'none'}{more}."

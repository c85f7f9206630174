"""The errors that a user can meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that ermopt cannot use. The message names the place and the cure."""


class TooLargeError(InputError):
    """A model past a stated size limit, refused before it is built."""


class SolverCrashed(RuntimeError):
    """A solver's process ended before its work did: it crashed, or was killed."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, for a message."""
    shown = [repr(value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """End a message with the nearest known name, or with all of them if none is near."""
    by_folded = {option.casefold(): option for option in known}
    if near := get_close_matches(name.casefold(), by_folded, n=1):
        return f"did you mean {by_folded[near[0]]!r}?"
    return f"choose from {listing(by_folded.values(), 20)}."

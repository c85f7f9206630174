"""The errors that a user can meet."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that ermopt cannot use. The message names the place and the cure.

    Examples
    --------
    >>> ermopt.Sample([1, 2], [0, 2])
    Traceback (most recent call last):
    ermopt.instances.errors.InputError: Column 'y', row 1: 2 is not 0 or 1; use ...
    """


class TooLargeError(InputError):
    """A model past a stated size limit, refused before it is built.

    Examples
    --------
    >>> ermopt.Graph.from_predicate(range(10**6), max)
    Traceback (most recent call last):
    ermopt.instances.errors.TooLargeError: The space has 1,000,000 points, over ...
    """


class SolverCrashed(RuntimeError):
    """A solver's process ended before its work did: it crashed, or was killed.

    Examples
    --------
    >>> import os
    >>> _ = ermopt.register_backend("doomed", lambda program, time_limit: os._exit(3))
    >>> ermopt.holdout(ermopt.examples.savings(), solver="doomed")
    Traceback (most recent call last):
    ermopt.instances.errors.SolverCrashed: The solver's process ended with status ...
    """


def out_of_room(error: OSError) -> bool:
    """Whether a write failed on a full disk, a quota or a limit on a file's size."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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

"""The row numbers that a spreadsheet shows, although DuckDB passes over empty lines."""

import re
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from ermopt.instances.arrays import Array


def empty_rows(path: Path, delimiter: str) -> Array:
    """For each wholly empty row of a text file, count the filled rows above it."""
    text = path.read_bytes().removeprefix(BOM_UTF8)
    if not text.startswith(b"\n") and b"\n\n" not in text.rstrip(b"\n"):
        return np.empty(0, np.intp)
    # A line end inside a quoted cell ends no row.
    quoted = rb'(?<![^\n%b]) ?"(?:[^"]++|"")*+"' % re.escape(delimiter.encode())
    if b'"' in text:
        text = re.sub(quoted, b"-", text)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    empty = np.flatnonzero(np.diff(ends, prepend=-1) == 1)
    return empty - np.arange(len(empty))

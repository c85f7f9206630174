"""Writing paths and CSV so that users' text stays text."""

import csv
import io
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from ermopt.formulations.describe import printable
from ermopt.io.writing import as_cell

# Looking at each cell is slow, and needless in text without these.
_SUSPECT = re.compile(r"\r|[=@+-](?<![0-9A-Za-z].)(?:(?<![-+])|(?![0-9.]+[,\n]))")


def as_argument(path: Path) -> str:
    """Write a path so that it can be pasted into a command."""
    text = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write rows so that text stays text, in a spreadsheet and on a terminal."""
    safe = (lambda text: printable(as_cell(text))) if file.isatty() else as_cell
    # The writer quotes a carriage return only if its own lines end in one.
    lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
    writer = csv.writer(lines, lineterminator="\r\n")
    writer.writerow(map(safe, header))
    remaining = iter(rows)
    while batch := list(islice(remaining, 1000)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(batch)
        if file.isatty() or _SUSPECT.search(text.getvalue()):
            writer.writerows([safe(c) if isinstance(c, str) else c for c in row] for row in batch)
        else:
            file.write(text.getvalue())

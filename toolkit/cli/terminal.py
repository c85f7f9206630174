"""What the commands print."""

import csv
import io
import logging
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Event, Thread
from time import monotonic
from types import SimpleNamespace
from typing import IO, Any

from ermopt.formulations.describe import printable
from ermopt.io.writing import as_cell

# Looking at each cell is slow, and needless in text without these.
_SUSPECT = re.compile(r"\r|[=@+-](?<![0-9A-Za-z].)(?:(?<![-+])|(?![0-9.]+[,\n]))")


class _Latest(logging.Handler):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def emit(self, record: logging.LogRecord) -> None:
        self.text = printable(record.getMessage())


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show on standard error what long work is doing: in place on a terminal, else now and then."""
    latest = _Latest(doing)
    done = Event()
    start = monotonic()
    live = sys.stderr.isatty()

    def report() -> None:
        while not done.wait(0.5 if live else 10):
            line = f"{latest.text} ({monotonic() - start:.0f} s)"
            print(
                f"\r\033[K{line[-78:]}" if live else line,
                end="" if live else "\n",
                file=sys.stderr,
                flush=True,
            )

    logger = logging.getLogger("ermopt")
    reporter = Thread(target=report, daemon=True)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(latest)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
        logger.removeHandler(latest)
        logger.setLevel(level)
        print("\r\033[K" if live else "", end="", file=sys.stderr, flush=True)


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

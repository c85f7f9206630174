"""Whole commands, start-up included, against a process that only reads the table with pandas."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed

_READ = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def compare_commands(shelf: Shelf) -> Iterator[Row]:
    """Yield a row for each command, timed after one run that fills the caches."""
    for name, path in shelf.files("credit-ic"):
        reading = timed(partial(_python, "-c", _READ, shelf.table(name)))[0]
        with TemporaryDirectory() as folder:
            saved = Path(folder, "solution.json")
            commands: dict[str, list[str | Path]] = {
                "solve": ["solve", path],
                "solve --out": ["solve", path, "--out", saved],
                "verify": ["verify", path, saved],
                "inspect": ["inspect", path],
            }
            for title, words in commands.items():
                seconds = timed(partial(_python, "-m", "ermopt", *words))[0]
                yield side_by_side(f"{name}, {title}", "pandas.read_csv", reading, seconds)


def _python(*words: str | Path) -> None:
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{done.args} ended with status {done.returncode}: {done.stderr}")

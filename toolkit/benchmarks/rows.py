"""Benchmark rows, and the file that holds them."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ermopt.benchmarks.progress import Point
from ermopt.formulations.describe import printable
from ermopt.instances.errors import InputError
from ermopt.io.writing import as_cell, replacing

type Row = dict[str, Any]
FORMAT = 2


def _columns(*groups: tuple[Callable[[str], Any], str]) -> dict[str, Callable[[str], Any]]:
    return {name: kind for kind, names in groups for name in names.split()}


def _points(text: str) -> list[Point]:
    return [Point(*values) for values in json.loads(text)]


_FORMAT_1 = _columns(
    (str, "key instance family fingerprint solver formulation options"),
    (str, "outcome status proof claim agreed message versions"),
    (float, "build_s solve_s check_s peak_mb objective bound checked_bound"),
    (float, "gap known_optimum time_limit memory_limit"),
    (int, "format repeat rows"),
)
COLUMNS = _FORMAT_1 | _columns(
    (str, "entry"),
    (int, "seed"),
    (float, "target_gap to_gap_s integral_s root_bound"),
    (int, "variables constraints iterations nodes"),
    (str, "log_file"),
    (_points, "progress"),
)


class ResultFile:
    """results.csv, to which whole lines are only ever added.

    A file of format 1 gains the newer columns, empty, when a row is first added to it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        content = path.read_bytes() if path.exists() else b""
        header = _lines([COLUMNS])
        whole = content[: content.rfind(b"\n") + 1]
        # A killed run can leave half a line, which was never a row.
        try:
            reader = csv.DictReader(io.StringIO(whole.decode("utf-8-sig"), newline=""))
            known = reader.fieldnames in (list(COLUMNS), list(_FORMAT_1))
            if not (known if whole else header.startswith(content)):
                raise ValueError
            texts = [dict.fromkeys(COLUMNS, "") | text for text in reader]
            if any(None in text or None in text.values() for text in texts):  # a ragged line
                raise ValueError
            self.rows = {text["key"]: _parse(text) for text in texts}
        except ValueError, TypeError, csv.Error:
            raise InputError(
                f"{path} is not a results file of format 1 or {FORMAT}; choose another folder."
            ) from None
        self._to_widen = texts if reader.fieldnames == list(_FORMAT_1) else None
        if whole != content:
            os.truncate(path, len(whole))
        if not whole:
            self._append(header)

    def add(self, row: Row) -> None:
        """Save a row at once."""
        if self._to_widen is not None:
            with replacing(self._path) as draft:
                draft.write_bytes(_lines([COLUMNS, *(old.values() for old in self._to_widen)]))
            self._to_widen = None
        cells = {name: row.get(name) for name in COLUMNS} | {"format": FORMAT}
        text = {name: _cell(value, COLUMNS[name]) for name, value in cells.items()}
        self._append(_lines([text.values()]))
        self.rows[row["key"]] = _parse(text)

    def _append(self, line: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())


def _cell(value: Any, kind: Callable[[str], Any]) -> str:
    if value is None:
        return ""
    if kind is not str:
        return json.dumps(value, separators=(",", ":")) if kind is _points else str(value)
    text = printable(str(value))
    return f"'{text}" if text.startswith("'") else as_cell(text)


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _parse(text: dict[str, str]) -> Row:
    return {
        n: text[n].removeprefix("'") if kind is str else kind(text[n]) if text[n] else None
        for n, kind in COLUMNS.items()
    }

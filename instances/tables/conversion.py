"""Text files and workbooks, copied to the one kind of text that DuckDB reads strictly."""

import csv
import re
import shutil
from contextlib import ExitStack, closing
from datetime import date, timedelta
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

from ermopt.instances.errors import InputError, out_of_room
from ermopt.instances.tables.dialect import Dialect
from ermopt.instances.tables.times import spelled

_OTHER_FORMATS = {
    ".arff": "an ARFF file",
    ".xls": "an old Excel workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".sav": "an SPSS file",
    ".dta": "a Stata file",
    ".sas7bdat": "a SAS file",
    **dict.fromkeys((".json", ".jsonl"), "a JSON file"),
    **dict.fromkeys((".feather", ".arrow"), "an Arrow file"),
    **dict.fromkeys((".pkl", ".pickle"), "a pickle"),
    **dict.fromkeys((".zip", ".gz", ".bz2", ".xz", ".zst"), "compressed"),
}
_COMMENT = re.compile(r"\ufeff?[#%]+(\s|$)")


def refuse_other_format(path: Path, suffix: str | None = None) -> None:
    """Name a format that is not read."""
    if kind := _OTHER_FORMATS.get(suffix or path.suffix.lower()):
        raise InputError(f"{path.name} is {kind}, which is not read; save it as CSV or Parquet.")


def as_plain_text(path: Path, dialect: Dialect, folder: str, comments: bool) -> Path:
    """Copy a file as UTF-8 with one kind of line end, and with `comments`, without those."""
    target = Path(folder, "table.csv")
    encoding = dialect.encoding
    try:
        with path.open(encoding=encoding) as text, _writing(target) as copy:
            lines = _uncommented(path, text.readlines()) if comments else text
            if dialect.delimiter == " ":
                spaced = (line.replace("\t", " ").strip(" \n\ufeff") for line in lines)
                rows = csv.reader(spaced, delimiter=" ", skipinitialspace=True)
                csv.writer(copy, delimiter=" ", lineterminator="\n").writerows(rows)
            elif comments:
                copy.writelines(lines)
            else:
                shutil.copyfileobj(text, copy)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding} text; save it as CSV UTF-8, or set its encoding, "
            'such as "cp1252" or "utf-16".'
        ) from None
    except LookupError, ValueError:
        raise InputError(
            f'The encoding {encoding!r} is unknown; try "utf-8" or "cp1252".'
        ) from None
    except OSError as error:
        if out_of_room(error):  # it is the copy that failed
            raise
        raise InputError(f"{path} cannot be read ({error.strerror}); check the file.") from None
    return target


def _writing(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def _uncommented(path: Path, lines: list[str]) -> list[str]:
    """Empty an edge list's comments, which still count as rows. Under a header, #name is a node."""
    headers = (
        k
        for k, line in enumerate(lines[:50])
        if {"from", "to"} <= set(re.findall(r"[#%\w]+", line.lower())) and not _COMMENT.match(line)
    )
    header = next(headers, len(lines))
    above = lines[:header]
    kept = ["\n" if line.lstrip("\ufeff").startswith(("#", "%")) else line for line in above]
    if kept != above and any("#" in line for line in kept):
        raise InputError(
            f"{path.name} has # in comments or in nodes; add a header, from and to, above "
            "the edges."
        )
    return kept + ["\n" if _COMMENT.match(line) else line for line in lines[header:]]


def sheet_as_csv(path: Path, dialect: Dialect, folder: str) -> Path:
    """Copy a sheet's values. An error or a formula never calculated stays text, and no blank."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise InputError(
            f"{path.name} is a workbook; install ermopt's excel extra, or save it as CSV."
        ) from None
    target = Path(folder, "sheet.csv")
    with ExitStack() as stack:
        try:
            values, formulas = (
                stack.enter_context(closing(load_workbook(path, read_only=True, data_only=only)))
                for only in (True, False)
            )
        except BadZipFile, KeyError, OSError, ValueError:
            raise InputError(f"{path.name} is not a workbook; save it again as .xlsx.") from None
        filled = (
            s.title
            for s in values.worksheets
            if any(c is not None for row in s.values for c in row)
        )
        names = [dialect.sheet] if dialect.sheet else list(filled)
        if len(names) != 1 or names[0] not in values.sheetnames:
            raise InputError(
                f"{path.name} has the sheets {values.sheetnames}; set sheet to one with a table."
            )
        sheets = values[names[0]], formulas[names[0]]
        for each in sheets:
            each.reset_dimensions()  # some writers store a size that would cut rows off
        rows = [
            [
                f if c.value is None and c.data_type == "n" else c.value
                for c, f in zip(*pair, strict=True)
            ]
            for pair in zip(sheets[0].rows, sheets[1].values, strict=True)
        ]
    width = max(map(len, rows), default=0)
    with _writing(target) as file:
        for row in rows:
            cells = [_as_written(cell, dialect) for cell in row]
            csv.writer(file).writerow(cells + [None] * (width - len(row)))
    return target


def _as_written(cell: object, dialect: Dialect) -> object:
    """Spell a typed cell so that the settings for the sheet's text do not change its value."""
    if isinstance(cell, date | timedelta):
        return spelled(cell)
    if isinstance(cell, float):
        return str(cell).replace(".", dialect.decimal_mark or ".")
    return cell

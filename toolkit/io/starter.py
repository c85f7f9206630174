"""A commented problem file to start from."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ermopt.formulations.problems.directions import evident_direction
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample, favoured, spellings
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.dialect import Dialect
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.reading import open_table
from ermopt.io.hints import is_identifier, leak, likely_codes

_TEMPLATE = """\
# "ic": a rule that no misreport can beat. "ia": the best rule once people respond to it.
problem = "ic"

[data]
path = {path}
label = {label}
# The outcome that people want{guess}. The labels are {labels}.
favourable = {favourable}
{dialect}# weight = "a column of row weights"
# count = "a column of how many people each row stands for"
# group = "a column to report rates by"

# Say how each column can be misreported. A column that is not listed is not used.
#   "understate"            the value, anything lower, or a blank
#   "overstate"             the value, anything higher, or a blank
#   "withhold"              the value or a blank
#   "fixed"                 only the value
#   {{ down = 1, up = 5 }}    anything within these limits, or a blank
#   {{ up = "20%" }}          limits may be in percent, or each person's: {{ column = "name" }}
# Add better = "higher" or "lower" to allow only rules that point that way, required = true to
# refuse a blank, order = ["low", "high"] for ordered text, and special = [-7] for codes such as
# "no record".
#
# The directions below are the data's. The moves are guesses: that people can look worse than they
# are, and never better. If a column can be inflated, set problem = "ia" and say by how much:
#   income = {{ up = "20%", down = inf, better = "higher" }}
# Check each line, and remove any column that must not affect a decision.
[features]
{features}
"""


def starter(
    table: Path, target: Path, dialect: Dialect, label: str | None, favourable: str | None
) -> tuple[str, list[str]]:
    """Draft a problem file, to be saved at `target`; and say which choices most need checking."""
    with open_table(table, [label] if label else [], dialect) as source:
        counts = Counter(name for name in source.header if name)
        names = [name for name, count in counts.items() if count == 1 or name == label]
        data = source.table(names or list(counts))
    repeated = [
        f"# {_toml(name)} heads {n} columns; rename them to use one."
        for name, n in counts.items()
        if n > 1
    ]
    binary = [c for c in data if len(set(spellings(c))) == 2 and not c.blank.any()]
    if label is None and not binary:
        raise InputError(
            f"{table.name} has no column with exactly two values; name the label with --label."
        )
    outcome = data[label] if label else binary[-1]
    levels = Levels.of(outcome)
    wanted = Column.from_cells("", [favourable])[0] if favourable else levels[len(levels) - 1]
    y = favoured(outcome, wanted)
    settings = {
        {"names": "columns"}.get(key, key): value
        for key, value in vars(dialect).items()
        if value != getattr(Dialect, key)
    }
    features = [column for column in data if column is not outcome]
    lines = _features(features, y)
    guess = (
        f"It takes {_toml(wanted)} in {_toml(outcome.name)} ({y.mean():.1%} of rows) as the "
        "outcome that people want. If they do not, draft it again with --favourable."
    )
    texts = sum(bool(column.words) for column in features)
    left_out = f"Columns of text are left out ({texts}); remove the # from those that may count."
    text = _TEMPLATE.format(
        path=_toml(Path(os.path.relpath(table.resolve(), target.resolve().parent)).as_posix()),
        label=_toml(outcome.name)
        + ("" if label else "  # a guess: the last column with two values"),
        guess="" if favourable else " (a guess, and the moves below depend on it: check it)",
        labels=" and ".join(_toml(levels[k]) for k in range(min(len(levels), 4))),
        favourable=_toml(wanted),
        dialect="".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()),
        features="\n".join([line.text for line in lines] + repeated),
    )
    choices = [] if favourable else [guess]
    if texts:
        choices.append(left_out)
    return text, choices + [line.hint for line in lines if line.hint]


class _Line(NamedTuple):
    """A column's line in [features], and what to tell the user about it."""

    text: str
    hint: str = ""
    leaks: bool = False

    @property
    def used(self) -> bool:
        return not self.text.startswith("#")


def _features(columns: list[Column], y: Array) -> list[_Line]:
    sample = Sample(y, y)
    lines = [_feature(column, sample) for column in columns]
    if not any(line.used and not line.leaks for line in lines):
        return lines  # without its leaks, the draft would have no column
    return [
        line._replace(text=f"# {line.text}", hint=f"{line.hint} It is left out.")
        if line.used and line.leaks
        else line
        for line in lines
    ]


def _feature(column: Column, sample: Sample) -> _Line:
    key = _toml(column.name)
    if is_identifier(column, sample):
        hint = f"{key} looks like an identifier, so it is left out."
        return _Line(f'# {key} = "fixed"  # an identifier', hint)
    codes = likely_codes(column)
    text = _move(column, sample, codes)
    hints = []
    if codes:
        hints.append(
            f"{key} holds {_toml(codes)}, which look like special codes and get points of their "
            "own. If they are amounts, remove its special."
        )
    if (auc := leak(column, sample)) is not None:
        text += "  # all but gives away the label"
        hints.append(
            f"{key} all but gives away the label (AUC {auc:.3f}); use it only if it is known "
            "before the decision."
        )
    return _Line(text, " ".join(hints), leaks=auc is not None)


def _move(column: Column, sample: Sample, codes: list[int]) -> str:
    key = _toml(column.name)
    levels = Levels.of(column)
    if column.words:
        shown = ", ".join(_toml(levels[k]) for k in range(min(len(levels), 6)))
        if len(levels.numbers) > len(levels.words):
            shown = "numbers, and text such as " + _toml(levels.words[0])
        return f'# {key} = "withhold"  # {len(levels):,} values: {shown}'
    if len(levels) < 2:
        return f'# {key} = "fixed"  # a constant'
    if len(set(sample.y[~column.blank])) < 2:
        return f'# {key} = "fixed"  # filled in for one label only'
    amounts = np.where(np.isin(column.numbers, codes), np.nan, column.numbers)
    direction, evident = evident_direction(amounts, sample)
    move, better = ("understate", "higher") if direction > 0 else ("overstate", "lower")
    special = f", special = {_toml(codes)}" if codes else ""
    doubt = "" if evident else "  # the data barely say so"
    return f'{key} = {{ move = "{move}", better = "{better}"{special} }}{doubt}'


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too, once the delete character is escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

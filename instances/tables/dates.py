"""Reading a column's dates by the setting `date_format`."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from ermopt.instances.arrays import frozen
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.times import spelled


def with_dates(column: Column, date_format: str) -> Column:
    """Respell as 2024-02-01 the cells that fit a format.

    A number such as 20240201 could be an amount, so it is a date only if every cell is one.
    """
    levels = Levels.of(column)
    dates: list[str | None] = [None] * len(levels.numbers)
    if all(_fills(str(level), date_format) for level in levels):
        dates = [_respelled(str(level), date_format) for level in levels]
    else:
        dates += [None if w.isdecimal() else _respelled(w, date_format) for w in levels.words]
    if not any(dates):
        return column
    # Every level that is text from here on; None for one that stays a number.
    texts = [
        date or (level if isinstance(level, str) else None)
        for date, level in zip(dates, levels, strict=True)
    ]
    words = sorted(set(filter(None, texts)))
    code = {word: k for k, word in enumerate(words)}
    by_level = [code[text] if text else -1 for text in texts]
    codes = np.array([*by_level, -1], np.int32)[levels.find(column)]
    return Column(
        column.name,
        frozen(np.where(codes < 0, column.numbers, np.nan)),
        codes,
        tuple(words),
        replace(column.origin, converted="dates or durations"),
    )


def _parsed(text: str, date_format: str) -> datetime | None:
    try:
        return datetime.strptime(text, date_format)
    except ValueError:
        return None


def _fills(text: str, date_format: str) -> bool:
    """Whether text is a date with every digit written; strptime also takes 202411 for %Y%m%d."""
    moment = _parsed(text, date_format)
    return moment is not None and moment.strftime(date_format) == text


def _respelled(text: str, date_format: str) -> str | None:
    moment = _parsed(text, date_format)
    return None if moment is None else spelled(moment)

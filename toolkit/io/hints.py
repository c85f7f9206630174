"""What a model reviewer would ask about a column: is it an identifier, a leak, or coded?"""

import re

import numpy as np

from ermopt.analysis.ranking import Ranking
from ermopt.formulations.classifiers.baseline import Bins
from ermopt.formulations.problems.directions import evident_direction
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.levels import Levels

_FEW_ROWS = 20  # among which distinct values are no surprise
_NAMES_AN_ID = re.compile(r"(?i:(^|[^a-z])(id|key|uuid|ref))$|[a-z](Id|ID)$|^(?i:id)[^a-zA-Z]")
_LEAST_ID = 100_000

_LEAK_AUC = 0.97  # good credit scores, on all their columns, reach 0.85 or 0.9
_LEAST_OF_EACH_LABEL = 20
_ROWS_IN_A_LEVEL = 10  # on average; with fewer, levels would match the labels by chance

_MOST_CODES = 5
_LEAST_ORDINARY_VALUES = 5
_HIGH_CODE = re.compile(r"9+[5-9]")
_LOW_CODE = re.compile(r"-9*[1-9]")


def is_identifier(column: Column, sample: Sample) -> bool:
    """Whether a column seems to name each row, and say nothing of it."""
    if len(column) <= _FEW_ROWS or column.blank.any():
        return False
    distinct = len(Levels.of(column))
    if distinct < len(column):  # a customer may have several loans
        return 2 * distinct > len(column) and bool(_NAMES_AN_ID.search(column.name))
    if column.words or _NAMES_AN_ID.search(column.name):
        return True
    numbers = column.numbers
    if (numbers % 1).any():
        return False
    if np.ptp(numbers) == len(numbers) - 1:
        return True
    in_order = (np.diff(numbers) > 0).all()
    widths = {len(f"{end:.0f}") for end in (numbers.min(), numbers.max())}
    one_width = numbers.min() >= _LEAST_ID and len(widths) == 1
    return bool(in_order or one_width) and not evident_direction(numbers, sample)[1]


def leak(column: Column, sample: Sample) -> float | None:
    """Return the AUC of a column alone, if that is too good to be true."""
    if min(sample.y.sum(), (~sample.y).sum()) < _LEAST_OF_EACH_LABEL:
        return None
    levels = Levels.of(column)
    if len(levels) * _ROWS_IN_A_LEVEL <= len(column):
        bins = levels.find(column) + 1
    elif column.words:
        bins = column.blank.astype(np.intp)  # such as a date of default, which only some have
    else:
        edges = Bins.of(column.numbers, sample).edges
        bins = np.where(column.blank, 0, 1 + np.searchsorted(edges, column.numbers))
    rates = np.bincount(bins, sample.y) / np.maximum(np.bincount(bins), 1)
    by_rate = np.argsort(np.argsort(rates, kind="stable"))
    orders = [by_rate[bins].astype(float)]
    if not column.words and not column.blank.any():  # a sharp cut may lie within a bin
        orders.append(column.numbers)
    found = [Ranking.of(sample, order).auc() for order in orders]
    best = max(max(auc.value, 1 - auc.value) for auc in found if auc is not None)
    return best if best >= _LEAK_AUC else None


def likely_codes(column: Column) -> list[int]:
    """Return the values that look like codes: a few such as -7 or 999, apart from all the rest."""
    if column.words:
        return []
    distinct, rows = np.unique(column.numbers[~column.blank], return_counts=True)
    low = distinct[distinct < 0]
    if len(low) > _MOST_CODES or not all(_spelled(_LOW_CODE, value) for value in low):
        low = low[:0]
    high = _high_codes(distinct)
    ordinary = distinct[len(low) : len(distinct) - len(high)]
    if len(ordinary) < _LEAST_ORDINARY_VALUES:
        return []
    # The tail of a signed quantity, such as -2, -1, 0, ..., thins out as it goes.
    adjoining = len(low) > 1 and (np.diff(distinct[: len(low) + 1]) == 1).all()
    if adjoining and (np.diff(rows[: len(low) + 1]) >= 0).all():
        low = low[:0]
    if rows[len(distinct) - len(high) :].sum() < 2:  # one large value is an outlier
        high = high[:0]
    return [int(code) for code in (*low, *high)]


def _high_codes(distinct: Array) -> Array:
    """Return the greatest values, if they are all nines or nearly, and well above the others."""
    for count in range(min(_MOST_CODES, len(distinct) - 1), 0, -1):
        top = distinct[-count:]
        gap = top[0] - distinct[-count - 1]
        if all(_spelled(_HIGH_CODE, value) for value in top) and gap > top[0] / 10:
            return top
    return distinct[:0]


def _spelled(pattern: re.Pattern[str], value: float) -> bool:
    return value % 1 == 0 and bool(pattern.fullmatch(f"{value:.0f}"))

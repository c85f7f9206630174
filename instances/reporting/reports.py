"""The reports worth telling apart, when people make one bounded move on a table."""

from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array, runs
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.tables.times import add_days

MAX_REPORT_CELLS = 100_000_000
SHRINK = 'round the columns, narrow the moves, or set reports = "observed"'
UNLISTABLE = (
    "Under a budget, the reports that a rule could accept cannot be listed; use fit for a linear "
    'rule, or solve over Scorecards, Finite or Free("observed").'
)


class Options(NamedTuple):
    """A column's reports: each person has `span` of `values` from `first` on, and maybe a blank."""

    values: Array
    first: Array
    span: Array
    blank: Array


def column_options(feature: Feature, people: Array, low: Array, high: Array) -> Options:
    """Choose one value in each cell that people's limits cut out of a column."""
    move = feature.move
    present = ~np.isnan(people)
    ends = np.concatenate([low[present], high[present], people[present][:1]])
    ends = np.unique(ends[np.isfinite(ends)])
    opens = low[np.isfinite(low)]
    closes = np.unique(high[np.isfinite(high)])
    whole = not (ends % 1).any() and not (people[present] % 1).any() and not any(move.percent)
    if whole:
        after = closes + 1
    else:
        following = np.append(ends, ends[-1:] + 2)[np.searchsorted(ends, closes, "right")]
        after = closes / 2 + following / 2
    after = np.maximum(after, np.nextafter(closes, np.inf))  # where floats are far apart
    values = np.concatenate([ends[:1], opens, add_days(after, 0) if feature.time else after])
    special = np.array(move.special or ())
    for code in sorted([*feature.blank_codes, *special]):  # no amount, so the next value stands in
        values[values == code] = code + 1 if whole else np.nextafter(code, np.inf)
    values = np.unique(values)
    first = np.searchsorted(values, low)
    count = np.where(present, np.searchsorted(values, high, "right") - first, 0)
    holders = np.isin(people, special)  # each has its own code, which comes after the amounts
    first = np.where(holders, len(values) + np.searchsorted(special, people), first)
    count = np.where(holders, 1, count)
    values = np.append(values, special)
    # A blank is open to all, so it tells people apart only if someone has nothing else.
    blank = ~present | (move.blank and (not present.all() or not (move.down or move.up)))
    blank &= not move.required
    return Options(values, first, count, blank)


def open_reports(encoding: Encoding, people: Array, hopeful: Array) -> Array:
    """List one report for each cell of the space that one of the `hopeful` people can reach."""
    if encoding.budget is not None:
        raise InputError(UNLISTABLE)
    given = zip(encoding.features, people.T, encoding.limits(people.T), strict=False)
    columns = [column_options(feature, values, *limits) for feature, values, limits in given]
    choices = [(column.span + column.blank)[hopeful] for column in columns]
    size = np.prod(np.array(choices, float), axis=0).sum()
    if size * len(columns) > MAX_REPORT_CELLS:
        raise TooLargeError(
            f"People can make {size:,.0f} different reports, over the limit of "
            f"{MAX_REPORT_CELLS // len(columns):,} for {len(columns)} columns; {SHRINK}."
        )
    owners, rest = runs(np.prod(choices, axis=0))
    reports = np.empty((len(owners), len(columns)))
    who = hopeful[owners]
    for k, column in enumerate(columns):
        rest, step = np.divmod(rest, choices[k][owners])
        at = np.where(step < column.span[who], column.first[who] + step, -1)
        reports[:, k] = np.append(column.values, np.nan)[at]
    return reports.take(distinct_rows(reports)[0], 0)

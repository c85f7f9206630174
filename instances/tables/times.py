"""Dates and durations. A column holds them as text in one spelling; a move counts them in days."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from math import nan
from typing import Literal

import numpy as np

from ermopt.instances.arrays import Array

type Time = Literal["date", "duration"]
TIMES: tuple[Time, ...] = ("date", "duration")

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_MICROSECONDS = 86_400e6
_DURATION = re.compile(r"(-?\d{1,8}) days?,?(?: \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?))?")


def spelled(value: date | timedelta) -> str:
    """Write a date as 2024-02-01, with its time in UTC if it has one; a duration as 3 days."""
    if isinstance(value, timedelta):
        clock = (_EPOCH + timedelta(0, value.seconds, value.microseconds)).time()
        text = f"{value.days} days {clock}"
    else:
        text = str(_in_utc(value) if isinstance(value, datetime) else value)
    return text.removesuffix(" 00:00:00")


def in_days(text: str, kind: Time) -> float:
    """Read a date as days since 1970, or a duration as days; NaN if the text is no such thing."""
    if kind == "duration" and (found := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return timedelta(days, seconds, minutes=minutes, hours=hours) / _DAY
    if kind == "date" and text[4:5] == "-":
        with suppress(ValueError, OverflowError):
            return (_in_utc(datetime.fromisoformat(text)) - _EPOCH) / _DAY
    return nan


def from_days(days: float, kind: Time) -> str:
    """Undo `in_days`. A date beyond the calendar becomes its first or last day."""
    if kind == "duration":
        return spelled(timedelta(min(max(days, -99_999_999), 99_999_999)))
    return spelled(_EPOCH + timedelta(min(max(days, -719_162), 2_932_896)))


def add_days(values: Array, by: float | Array) -> Array:
    """Add on the grid of microseconds, since an hour is no decimal of a day."""
    microseconds: Array = np.rint(values * _MICROSECONDS) + np.rint(by * _MICROSECONDS)
    return microseconds / _MICROSECONDS


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

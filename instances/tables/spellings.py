"""What a word means, where files and libraries spell one value in several ways."""

import re
from math import isnan

from ermopt.instances.tables.times import TIMES, in_days

type Meaning = float | tuple[str | float, ...]

TRUTHS = {"false": 0.0, "true": 1.0}
DIGITS = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")
_END = r"(-?(?:inf|[0-9]+(?:\.[0-9]+)?))"
_BAND = re.compile(rf"([(\[]){_END}, {_END}([)\]])")


def meaning(word: str) -> Meaning | None:
    """Return what all spellings of a value share; None for a word that is only itself.

    A boolean, or a code such as 021, means the number that a data frame would hold for it.
    """
    if (truth := TRUTHS.get(word.casefold())) is not None:
        return truth
    if DIGITS.fullmatch(word):
        return float(word)
    if band := _BAND.fullmatch(word):  # pandas.cut's (0, 10] is (0.0, 10.0] beside a blank
        opening, low, high, closing = band.groups()
        return opening, float(low), float(high), closing
    for kind in TIMES:
        if not isnan(days := in_days(word, kind)):
            return kind, days
    return None

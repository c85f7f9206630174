"""Local ways to write numbers and dates, and the settings that read them."""

import json
import re

# Each value of the setting `thousands`, and the characters that it stands for.
THOUSANDS = {",": ",", ".": ".", " ": " \u00a0\u202f\u2009", "'": "'\u2019"}
DATE_FORMAT = 'date_format, such as "%d/%m/%Y" or "%m/%d/%Y"'  # for messages

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|(\d\d?[-/. ]+)?{_MONTH}[-/., ]+\d", re.IGNORECASE
)


def grouped_number(thousands: str) -> str:
    """Return a pattern for digits in groups, as in 1,234,567.5 or India's 12,34,567."""
    mark = f"[{THOUSANDS[thousands]}]"
    point = "[" + ".,".replace(thousands, "") + "]"
    return f"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}({point}[0-9]*)?( ?%)?"


def looks_like_date(text: str) -> bool:
    """Whether text starts like a date, in any order of day, month and year."""
    return bool(_DATE.match(text))


def setting_for(text: str) -> str | None:
    """Name the setting that would read a file's text as a number or a date, if one would."""
    settings = [
        f"thousands = {json.dumps(mark)}"
        for mark in THOUSANDS
        if re.fullmatch(grouped_number(mark), text)
    ]
    if re.fullmatch(r"[+-]?[0-9]*,[0-9]+( ?%)?", text):
        settings.append('decimal = ","')
    if not settings and looks_like_date(text):
        settings.append(DATE_FORMAT)
    return " or ".join(settings) or None

"""Judged limits, written for a reader."""

from collections.abc import Sequence

from ermopt.analysis.estimates import Estimate
from ermopt.analysis.rates import JudgedLimit
from ermopt.formulations.describe import Line, table_lines


def limit_value(limit: JudgedLimit) -> str:
    """Write what a limit's quantity came to."""
    if limit.value is None:
        return "undefined"
    if limit.low == limit.high:
        return f"{limit.value:,.10g}"
    return format(Estimate(limit.value, limit.low, limit.high))


def limit_lines(limits: Sequence[JudgedLimit]) -> list[Line]:
    """Describe every limit, with its verdict first."""
    records = [
        {"verdict": limit.verdict, "limit": limit.name, "value": limit_value(limit)}
        for limit in limits
    ]
    return table_lines("limits", records, len(records))

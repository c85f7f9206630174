"""Pieces of SQL that mean the same in SQLite and DuckDB. Numbers are compared as doubles."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.encoding import BLANK, Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.columns import Cell, plain

MAX_SQL = 1_000_000
SMALLEST = 5e-324


def refuse_long_sql(characters: float) -> None:
    """Refuse an expression that a database would."""
    if characters > MAX_SQL:
        raise TooLargeError(
            f"This rule's SQL would have over {MAX_SQL:,} characters; use fit, whose rules "
            "are short."
        )


def quoted(name: str) -> str:
    """Write a column's name."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: float) -> str:
    """Write a double so that it is read back exactly."""
    value = float(value)
    if float(f"{value:.15g}") == value:
        text = f"{value:.15g}"
        text += "" if "e" in text else "e0"  # or DuckDB takes it for a decimal
        return f"({text})" if value < 0 else text
    # SQLite can round 17 digits wrongly, so this is a whole number times powers of two.
    fraction, power = math.frexp(value)
    steps, rest = divmod(abs(power - 53), 60)
    factors = [int(fraction * 2**53), *[2**60] * steps, 2**rest]
    return f"(1e0 * {(' * ' if power > 53 else ' / ').join(map(str, factors))})"


def joined(operator: str, parts: Sequence[str], empty: str) -> str:
    """Join many parts in groups, since a database limits how deep an expression may be."""
    while len(parts) > 50:
        parts = [f"({operator.join(parts[k : k + 50])})" for k in range(0, len(parts), 50)]
    return f"({operator.join(parts)})" if parts else empty


def text_of(name: str) -> str:
    """Read a column as text, with NULL for a blank."""
    return f"NULLIF(TRIM(CAST({quoted(name)} AS VARCHAR)), '')"


def spellings_of(cell: Cell) -> str:
    """List how a database may print a cell."""
    texts = [str(cell), *[f"{cell}.0"] * isinstance(cell, int)]
    return ", ".join("'" + text.replace("'", "''") + "'" for text in texts)


def number_of(name: str, blank_codes: tuple[float, ...] = ()) -> str:
    """Read a column as a number, with NULL for NaN and for the codes of a blank."""
    number = f"CAST({quoted(name)} AS DOUBLE)"
    codes = f" AND {number} NOT IN ({', '.join(map(literal, blank_codes))})" * bool(blank_codes)
    return (
        f"CASE WHEN {text_of(name)} IS NULL THEN NULL WHEN ABS({number}) <= 1e201{codes} THEN "
        f"{number} END"
    )


def value_of(feature: Feature) -> str:
    """Read a column as `Feature.values` does. A level that is in no order counts as a blank."""
    text, levels = text_of(feature.name), feature.move.order or feature.levels
    if feature.time == "date":
        return _days(text)
    if levels is None:
        return number_of(feature.name, feature.blank_codes)
    refuse_long_sql(len(levels) * len(text))
    codes = [
        f"WHEN {text} IN ({spellings_of(plain(code))}) THEN NULL" for code in feature.blank_codes
    ]
    folded = f"LOWER({text})" if feature.move.order else text
    cases = []
    for k, level in enumerate(levels):
        lowered = feature.move.order and isinstance(level, str) and level.isascii()
        spelt = spellings_of(str(level).lower() if lowered else level)
        cases.append(f"WHEN {folded if lowered else text} IN ({spelt}) THEN {k}")
    other = "NULL" if feature.move.order and not feature.categorical else len(levels)
    return f"CASE WHEN {text} IS NULL THEN NULL {' '.join(codes + cases)} ELSE {other} END"


def over_values(encoding: Encoding, bound: Callable[[list[str]], list[str]], condition: str) -> str:
    """Test a condition on names v0, v1, ... that are `bound` from a row's values.

    For an unseen value in a fixed column, it must hold with every value that was seen.
    """
    values, tables, filters = [], [], []
    for k, feature in enumerate(encoding.features):
        value, seen = value_of(feature), feature.seen
        if seen is not None and (feature.categorical or not np.isnan(seen[-1])):
            refuse_long_sql(20 * len(seen))
            known = [literal(v) for v in np.fmax(seen, BLANK)]
            unseen = (
                f"COALESCE({value}, {literal(BLANK)}) NOT IN ({', '.join(known)})"
                if feature.categorical
                else f"({value}) IS NULL"
            )
            rest = f" UNION ALL VALUES ({'), ('.join(known[1:])})" * (len(known) > 1)
            tables.append(f"(SELECT {known[0]} AS ermopt_seen{rest}) AS s{k}")
            filters.append(f"(s{k}.ermopt_seen = {known[0]} OR {unseen})")
            value = (
                f"CASE WHEN {unseen} THEN NULLIF(s{k}.ermopt_seen, {literal(BLANK)}) ELSE "
                f"{value} END"
            )
        values.append(value)
    names = ",\n".join(f"{expression} AS v{k}" for k, expression in enumerate(bound(values)))
    source = f"\nFROM {', '.join(tables)} WHERE {' AND '.join(filters)}" * bool(tables)
    return (
        f"(SELECT MIN(CASE WHEN {condition} THEN 1 ELSE 0 END)\nFROM (SELECT {names}{source}) "
        "AS ermopt_row) = 1"
    )


def with_required(encoding: Encoding, condition: str) -> str:
    """Add that no required column is blank."""
    present = [f"({value_of(f)}) IS NOT NULL" for f in encoding.features if f.move.required]
    return " AND ".join([*present, condition])


def _days(text: str) -> str:
    """Count the days from 1970 to a date in ISO form, with arithmetic alone."""

    def part(start: int, length: int) -> str:
        return f"COALESCE(CAST(NULLIF(SUBSTR({text}, {start}, {length}), '') AS INTEGER), 0)"

    def divided(whole: str, by: int) -> str:
        return f"({whole} - {whole} % {by}) / {by}"

    month = part(6, 2)
    year = f"({part(1, 4)} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    leaps = f"{divided(year, 4)} - {divided(year, 100)} + {divided(year, 400)}"
    days = (
        f"365 * {year} + {leaps} + {divided(f'(153 * (({month} + 9) % 12) + 2)', 5)} + "
        f"{part(9, 2)} - 719469"
    )
    seconds = f"3600 * {part(12, 2)} + 60 * {part(15, 2)} + {part(18, 2)}"
    return f"CASE WHEN {text} IS NOT NULL THEN (86400e0 * ({days}) + {seconds}) / 86400e0 END"

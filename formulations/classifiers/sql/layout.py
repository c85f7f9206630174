"""Joining pieces of SQL, and laying them out for a person to read.

A condition here is true where it holds, and false or NULL elsewhere.
"""

from collections.abc import Iterable, Sequence

from ermopt.instances.errors import TooLargeError

MAX_SQL = 1_000_000
TRUE, FALSE = "1 = 1", "1 = 0"  # SQLite would take the word TRUE for a column of that name
# It stands for our own line ends, so that indenting never touches one in a name or a category.
BREAK = "\0"
_MOST_JOINED = 25  # engines limit how deep an expression is, and a chain is as deep as it is long


def refuse_long_sql(characters: float) -> None:
    """Refuse an expression that a database would."""
    if characters > MAX_SQL:
        raise TooLargeError(
            f"This rule's SQL would have over {MAX_SQL:,} characters; use fit, or fit again if the "
            'rule was stored by ermopt 0.2. With model="additive" the SQL is shortest.'
        )


def collected(parts: Iterable[str]) -> list[str]:
    """List some parts, and give up as soon as they are too long."""
    kept = []
    length = 0
    for part in parts:
        length += len(part)
        refuse_long_sql(length)
        kept.append(part)
    return kept


def finished(text: str) -> str:
    """Return the text to hand over."""
    refuse_long_sql(len(text))
    return text.replace(BREAK, "\n")


def indented(text: str) -> str:
    """Put text on lines of its own, one step in."""
    return (BREAK + text).replace(BREAK, BREAK + "  ")


def bracketed(text: str) -> str:
    """Put text in brackets."""
    return f"({indented(text)}{BREAK})" if BREAK in text else f"({text})"


def case(arms: Sequence[tuple[str, str]], otherwise: str, subject: str = "") -> str:
    """Write a CASE with one arm a line."""
    if not arms:
        return otherwise
    lines = [f"WHEN{_set_off(test)}{_gap(test)}THEN{_set_off(result)}" for test, result in arms]
    lines.append(f"ELSE{_set_off(otherwise)}")
    opening = f"CASE {subject}" if subject else "CASE"
    return f"{opening}{indented(BREAK.join(collected(lines)))}{BREAK}END"


def _set_off(text: str) -> str:
    return indented(text) if BREAK in text else f" {text}"


def _gap(after: str) -> str:
    return BREAK if BREAK in after else " "


def decision(condition: str) -> str:
    """Write 1 where a condition holds, and 0 elsewhere."""
    return f"CASE WHEN{_set_off(condition)}{_gap(condition)}THEN 1 ELSE 0 END"


def total(parts: Iterable[str], whole: bool) -> str:
    """Add from left to right, as `predict` does. Only `whole` numbers may be regrouped."""
    terms = collected(parts) or ["0"]
    plus = f"{BREAK}+ "
    return _in_groups(plus, terms) if whole else plus.join(terms)


def compared(value: str, comparison: str) -> str:
    """Compare a sum with a cut-off."""
    return f"{value}{BREAK}{comparison}"


def all_of(conditions: Iterable[str], apart: bool = False) -> str:
    """Join with AND; if `apart`, on a line each."""
    parts = collected(each for each in conditions if each != TRUE)
    if FALSE in parts:
        return FALSE
    return _in_groups(f"{BREAK if apart else ' '}AND ", parts) or TRUE


def any_of(conditions: Iterable[str], apart: bool = False) -> str:
    """Join with OR; if `apart`, on a line each."""
    parts = collected(each for each in conditions if each != FALSE)
    if TRUE in parts:
        return TRUE
    if len(parts) > 1:
        return bracketed(_in_groups(f"{BREAK if apart else ' '}OR ", parts))
    return parts[0] if parts else FALSE


def negated(condition: str) -> str:
    """Hold where a condition is false or NULL."""
    if condition in (TRUE, FALSE):
        return FALSE if condition == TRUE else TRUE
    return f"NOT COALESCE({condition}, {FALSE})"


def one_of(value: str, literals: Sequence[str]) -> str:
    """Test for any of some literals."""
    if len(literals) > 1:
        return f"{value} IN ({', '.join(collected(literals))})"
    return f"{value} = {literals[0]}" if literals else FALSE


def none_of(value: str, literals: Sequence[str]) -> str:
    """Test that a value is none of some literals."""
    if len(literals) > 1:
        return f"{value} NOT IN ({', '.join(literals)})"
    return f"{value} <> {literals[0]}" if literals else TRUE


def _in_groups(operator: str, parts: list[str]) -> str:
    while len(parts) > _MOST_JOINED:
        starts = range(0, len(parts), _MOST_JOINED)
        parts = [bracketed(operator.join(parts[k : k + _MOST_JOINED])) for k in starts]
    return operator.join(parts)

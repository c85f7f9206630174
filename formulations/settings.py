"""Checks of numeric settings."""

from numbers import Real
from typing import Any

from ermopt.instances.errors import InputError


def number(value: Any, name: str, least: float = 0.0, strict: bool = False) -> float:
    """Check a finite setting that is at least `least`, or with `strict`, above it."""
    real = isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e200  # type: ignore[operator]
    if not real or value < least or (strict and value == least):
        wanted = f"above {least:g}" if strict else f"of {least:g} or more"
        raise InputError(f"{name} is {value!r}; give a finite number {wanted}.")
    return float(value)


def probability(delta: float) -> float:
    """Check a chance of failure."""
    if number(delta, "delta", strict=True) >= 1:
        raise InputError(f"delta is {delta!r}; give a number between 0 and 1.")
    return delta

"""Floats, treated as the decimals that people wrote."""

from decimal import Context, Decimal
from math import inf, nextafter

import numpy as np

from ermopt.instances.arrays import Array

_POWERS = np.array([float(10**k) for k in range(23)])  # all that a float holds exactly
_UNROUNDED = Context(prec=700)


def decimal_scale(values: Array, largest: float) -> float | None:
    """Return the least power of ten, up to `largest`, that makes every value whole."""
    for scale in _POWERS[:16].tolist():
        if scale > largest:
            break
        parts = (values[:64], values)  # a few values rule out most scales
        if all(np.array_equal(np.rint(part * scale) / scale, part) for part in parts):
            return float(scale)
    return None


def add_as_decimals(values: Array, by: float | Array) -> Array:
    """Add so that 0.7 + 0.1 is 0.8: exactly, wherever 15 digits hold both terms."""
    moved: Array = values + by
    if np.ndim(by) == 0 and abs(by) in (0, inf):
        return moved
    scale, ordinary = _scale(np.maximum(np.abs(values), np.abs(by)), 15)
    units = np.rint(values * scale)
    step = np.rint(by * scale)
    moved = np.where(
        (units / scale == values) & (step / scale == by), (units + step) / scale, moved
    )
    if (extreme := ~ordinary & np.isfinite(values)).any():
        distinct, which = np.unique((values + 1j * by)[extreme], return_inverse=True)
        moved[extreme] = np.array([_exact_sum(z.real, z.imag) for z in distinct.tolist()])[which]
    return moved


def add_percent(values: Array, percent: float) -> Array:
    """Add a percentage of each value's size, so that 0.35 + 20% is 0.42."""
    moved: Array = values + np.abs(values) * (percent / 100)
    scale, ordinary = _scale(np.maximum(np.abs(values), np.abs(moved)), 14)
    coarser = scale / 1000
    short = ordinary & (np.rint(values * coarser) / coarser == values) & (scale >= 1000)
    return np.where(short & (round(percent, 1) == percent), np.rint(moved * scale) / scale, moved)


def widened(narrow: Array) -> Array:
    """Turn single or half precision into the doubles that spell the same shortest decimals."""
    wide = narrow.astype(np.float64)
    rest = np.flatnonzero(np.isfinite(wide) & (wide != 0))
    for digits in range(np.finfo(narrow.dtype).precision, 10):
        scale, ordinary = _scale(np.abs(wide[rest]), digits)
        rounded = np.rint(wide[rest] * scale) / scale
        with np.errstate(over="ignore"):
            found = ordinary & (rounded.astype(narrow.dtype) == narrow[rest])
        wide[rest[found]], extreme = rounded[found], rest[~ordinary]
        wide[extreme] = narrow[extreme].astype(str).astype(np.float64)
        rest = rest[ordinary & ~found]
    return wide


def _scale(sizes: Array, digits: int) -> tuple[Array, Array]:
    """Return the power of ten that gives each size so many whole digits, and if it is exact."""
    places = digits - 1 - np.floor(np.log10(np.where(sizes > 0, sizes, 1.0)))
    places += sizes * _POWERS.take(places.astype(np.intp), mode="clip") < 10.0 ** (digits - 1)
    exact = (places >= 0) & (places < len(_POWERS))
    return _POWERS.take(places.astype(np.intp), mode="clip"), exact


def _exact_sum(value: float, by: float) -> float:
    total = _UNROUNDED.add(_as_written(value), _as_written(by))
    overshoots = (_as_written(nearest := float(total)) - total) * Decimal(by) > 0
    return nextafter(nearest, value) if overshoots else nearest


def _as_written(value: float) -> Decimal:
    """Past 15 digits, a whole number's shortest spelling need not be the number."""
    short = Decimal(repr(value))
    return Decimal(value) if value % 1 == 0 and len(short.normalize().as_tuple()[1]) > 15 else short

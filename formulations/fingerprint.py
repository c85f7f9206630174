"""A digest of a problem's content."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np


def fingerprint(value: Any) -> str:
    """Hash nested dataclasses, tuples and arrays, the same way on every machine.

    A field at its default is left out, so that a new option leaves old fingerprints valid.
    """
    digest = hashlib.sha256()
    for chunk in _chunks(value):
        digest.update(chunk)
    return digest.hexdigest()


def _chunks(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | Real):
        numbers = np.asarray(value, "<f8")
        yield repr(numbers.shape).encode()
        yield np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes()
    elif is_dataclass(value):
        yield type(value).__name__.encode()
        for field in fields(value):
            content = getattr(value, field.name)
            simple = content is None or isinstance(content, str | Real | tuple)
            if field.compare and not (simple and content == field.default):
                yield f".{field.name}".encode()
                yield from _chunks(content)
    elif isinstance(value, tuple):
        yield f"({len(value)}".encode()
        for item in value:
            yield from _chunks(item)
    else:
        yield ascii(value).encode()

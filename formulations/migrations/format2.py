"""Migration of a solution from format 2 to format 3."""

from typing import Any


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Return the same solution in format 3, still to be checked as any other is.

    Format 3 only adds types, and keys that may be left out. Where one is, a rule decides as it did
    in format 2. So there is nothing to change, and a key must never be filled in here.
    """
    return document

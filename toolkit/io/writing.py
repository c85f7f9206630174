"""Writing files safely."""

import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ermopt.instances.errors import InputError, out_of_room

_SIGNED_NUMBER = re.compile(r"[+-]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")


@contextmanager
def replacing(path: str | Path, private: bool = False) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only once it is whole.

    A `private` file, such as one that holds rows of the sample, is readable by its owner alone.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not an ordinary file; choose another path.")
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".ermopt-") as folder:
            draft = Path(folder, target.name)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if private:
                draft.chmod(0o600)
            elif target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        cure = "free some room, or choose" if out_of_room(error) else "choose"
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}); {cure} another path."
        ) from None


def as_cell(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(
        text.strip()
    )
    return f"'{text}" if formula else text


def as_json(value: Any) -> str:
    """Write figures as strict JSON, which has no infinity: that becomes null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [finite(inner) for inner in item]
        item = item.item() if hasattr(item, "item") else item
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), allow_nan=False)

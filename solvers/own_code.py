"""The user's own code, as against a library's: it can change while Python runs."""

import os
import sys
from functools import cache
from pathlib import PurePath
from types import ModuleType

_INSTALLED = {"site-packages", "dist-packages"}


@cache
def is_own_file(module: str, file: str | None) -> bool:
    """Whether a module in this file is neither ermopt's, nor Python's, nor an installed one."""
    package = module.partition(".")[0]
    if file is None or package == "ermopt" or package in sys.stdlib_module_names:
        return False
    return _INSTALLED.isdisjoint(PurePath(file).parts)


def is_own(module: str | None) -> bool:
    """Whether the module of this name is the user's. So is one that cannot be imported."""
    if module is None or module == "__main__" or module not in sys.modules:
        return True
    return is_own_file(module, _file_of(sys.modules[module]))


def own_versions() -> dict[str, tuple[object, int, int]]:
    """Return, for each of the user's modules, what changes when it is reloaded or edited."""
    versions = {}
    for name, module in sys.modules.copy().items():
        file = _file_of(module)
        if file is not None and name != "__main__" and is_own_file(name, file):
            # A reload makes a new spec that equals the old. Holding it keeps its id its own.
            spec = vars(module).get("__spec__")
            versions[name] = spec, id(spec), _modified(file)
    return versions


def _file_of(module: object) -> str | None:
    # Asking a lazy module for an attribute would load it.
    if not issubclass(type(module), ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) else None


def _modified(file: str) -> int:
    try:
        return os.stat(file).st_mtime_ns
    except OSError:
        return 0

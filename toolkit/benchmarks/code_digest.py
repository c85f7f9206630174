"""A digest of a user's solver, so that rows from its earlier code are not taken for its own."""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from importlib.util import find_spec
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from ermopt.solvers.own_code import is_own, is_own_file

_PLAIN = str, bytes, Number, PurePath, Enum, type(None)


def code_digest(*functions: object) -> str:
    """Digest some functions, with the user's code and data that they refer to.

    It is the same in every process, whatever the comments and the line numbers. It is empty if
    the functions are all ermopt's, since a row names ermopt's version.
    """
    walk = _Walk()
    text = "\n".join(walk.words(functions))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest() if walk.packages else ""


class _Walk:
    """Spells out values. Of a library's functions and classes, it gives only the names."""

    def __init__(self) -> None:
        self.packages: set[str] = set()  # whose code has been read
        self._seen: dict[int, object] = {}
        self._depth = 0  # of functions being read

    def words(self, value: object) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, tuple):
            yield f"tuple of {len(value)}"
            for item in value:
                yield from self.words(item)
        elif isinstance(value, Set):  # its order differs from one process to the next
            yield from sorted(repr(item) for item in value if isinstance(item, (*_PLAIN, tuple)))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if isinstance(value, FunctionType) and self._reads(value.__module__):
                self._depth += 1
                yield from self.words(_function_parts(value))
                self._depth -= 1
            else:
                yield from self.words(self._parts(value))

    def _reads(self, module: str | None) -> bool:
        """Whether to read a module's code. A solver's own package is read even if installed."""
        package = (module or "").partition(".")[0]
        is_solver = not self._depth and package not in {"ermopt", *sys.stdlib_module_names}
        if is_solver or is_own(module):
            self.packages.add(package)
        return package in self.packages

    def _parts(self, value: object) -> object:
        match value:
            case list():
                return tuple(value)
            case Mapping():
                return tuple(value.items())
            case np.ndarray():
                if value.dtype == object:
                    return value.tolist()
                return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__func__, value.__self__
            case property():
                return value.fget
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case ModuleType():
                return value.__name__
            case type() if self._reads(value.__module__):
                members = vars(value).items()
                kept = {k: v for k, v in members if callable(v) or not k.startswith("__")}
                return value.__bases__, kept
            case type() | FunctionType():
                return value.__qualname__, vars(value).get("__wrapped__")
        if hasattr(type(value), "__get__") or hasattr(type(value), "cache_info"):
            return getattr(value, "__wrapped__", None)  # a decorated function
        if is_dataclass(value):  # without what it has cached
            return type(value), [getattr(value, each.name, None) for each in fields(value)]
        if self._reads(type(value).__module__):
            return type(value), getattr(value, "__dict__", None)
        return type(value)


def _function_parts(function: FunctionType) -> tuple[object, ...]:
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            used.append(cell.cell_contents)
    modules = [value for value in used if isinstance(value, ModuleType)]
    for module in modules:  # which grows, for package.module.function
        if is_own(module.__name__):
            members = [vars(module)[name] for name in names if name in vars(module)]
            used += members
            modules += [m for m in members if isinstance(m, ModuleType) and m not in modules]
    sources = [source for code in codes for source in _imported_sources(code)]
    return function.__code__, function.__defaults__, function.__kwdefaults__, used, sources


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported_sources(code: CodeType) -> Iterator[bytes]:
    """Yield the text of the user's modules that a function imports as it runs."""
    for step in dis.get_instructions(code):
        if step.opname != "IMPORT_NAME":
            continue
        with suppress(ImportError, ValueError, OSError):
            package = find_spec(step.argval.partition(".")[0])
            if package is not None and is_own_file(package.name, package.origin):
                spec = find_spec(step.argval)
                if spec is not None and spec.origin is not None:
                    yield Path(spec.origin).read_bytes()

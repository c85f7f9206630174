"""Loops that run in the interpreter on small input and are compiled by numba on large input."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from math import inf
from threading import Lock, current_thread
from time import monotonic
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
LEAST_FOR_THREADS = 32_768

_unregistered: list[Callable[..., Any]] = []
_lock = Lock()
_THREAD_NAME = "ermopt-core"
_MOST_INTERPRETED = 600_000  # steps over all calls, since many small ones add up to a large one


class Stopwatch:
    """The time that this process has spent in numba's compiler.

    Attributes
    ----------
    on_change : callable
        Told True when compiling starts, and False when it stops.
    """

    def __init__(self) -> None:
        self.on_change: Callable[[bool], None] = lambda running: None
        self._depth = 0
        self._since = 0.0
        self._earlier = 0.0

    @property
    def seconds(self) -> float:
        """The total so far."""
        return self._earlier + (monotonic() - self._since if self._depth else 0.0)

    def mark(self, starts: bool) -> None:
        """Note a start or a stop. They may nest."""
        self._earlier = self.seconds
        self._since = monotonic()
        self._depth += 1 if starts else -1
        if self._depth == starts:
            self.on_change(starts)


compiling = Stopwatch()


class Kernel[**P, R]:
    """Decorate a loop. ``kernel.sized(work)`` is the form to call for `work` steps."""

    # Interpreting this many steps takes about as long as importing numba.
    small_work = 300_000

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None
        self._interpreted = 0.0

    @property
    def loaded(self) -> bool:
        """Whether the compiled form is at hand."""
        return self._compiled is not None or self.small_work < 0

    def sized(self, work: float) -> Callable[P, R]:
        """Return the compiled form if it is at hand or worth waiting for."""
        if self._compiled is None:
            self._interpreted += work
            if work <= self.small_work and self._interpreted <= _MOST_INTERPRETED:
                return np.errstate(over="ignore")(self._function)
            with _lock:
                self._compiled = self._compiled or _compile(self._function)
            Kernel.small_work = min(Kernel.small_work, 5_000)  # the import is now paid for
        return self._compiled


def always_compile() -> None:
    """Compile every kernel when it is next called, however small its input."""
    Kernel.small_work = -1


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that kernels call. It must not allocate arrays."""
    _unregistered.append(function)
    return function


@cache
def _numba() -> Any:
    import numba
    from numba.core import event

    import_module(f"{__package__}.simd")  # teaches numba the functions in lanes.py

    class Timer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            compiling.mark(True)

        def on_end(self, _: Any) -> None:
            compiling.mark(False)

    event.register("numba:compile", Timer())  # not fired by loading from the cache
    return numba


def _compile[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    numba = _numba()
    while _unregistered:
        numba.extending.register_jitable(_nrt=False, forceinline=True)(_unregistered.pop())
    try:
        compiled: Callable[P, R] = numba.njit(function, nogil=True, cache=True, error_model="numpy")
    except RuntimeError:  # numba found no folder that it may write its cache to
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    return compiled


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix=_THREAD_NAME)


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_threads.cache_clear)


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T], size: float = inf) -> list[R]:
    """Map over every core. The function must release the GIL.

    `size` is how many points the work covers, if they may be too few to repay waking threads.
    """
    in_pool = current_thread().name.startswith(_THREAD_NAME)  # waiting for it from there can hang
    if in_pool or size < LEAST_FOR_THREADS:
        return [function(item) for item in items]
    return list(_threads().map(function, items))


def in_slices[R](function: Callable[[slice], R], count: int, least: int = 2048) -> list[R]:
    """Cut ``range(count)`` into slices short enough for Ctrl-C, and map over them."""
    if count < 2 * least:
        return [function(slice(0, count))]
    step = min(max(least, -(-count // (2 * CORES))), 16 * least)
    return in_parallel(function, [slice(k, min(k + step, count)) for k in range(0, count, step)])

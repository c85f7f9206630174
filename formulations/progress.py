"""Showing on standard error what long work is doing, from the messages that it logs."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import Event, Lock, Thread
from time import monotonic

from ermopt.formulations.describe import printable
from ermopt.instances.compiled.kernels import compiling

# Seconds before the first line, and between lines.
_IN_PLACE = 1.0, 0.25
_IN_A_LOG = 2.0, 10.0

_shown = Lock()  # held by the outermost step, so that those within it add no second line


class _Latest(logging.Handler):
    """Keeps the last message."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def emit(self, record: logging.LogRecord) -> None:
        self.text = printable(record.getMessage())


def _in_a_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _report(latest: _Latest, done: Event) -> None:
    """Write the latest message until the work is done, and then rub out a line shown in place."""
    in_place = sys.stderr.isatty() or _in_a_notebook()
    wait, interval = _IN_PLACE if in_place else _IN_A_LOG
    start = monotonic()
    compiled = compiling.seconds
    width = 0
    while not done.wait(wait):
        wait = interval
        now_compiled = compiling.seconds
        aside = "; compiling, which is done once" if now_compiled > compiled else ""
        compiled = now_compiled
        line = f"{latest.text} ({monotonic() - start:.0f} s{aside})"
        if in_place:
            line = line[1 - shutil.get_terminal_size().columns :]  # a longer one would wrap
            width = max(width, len(line))
            print(f"\r{line:<{width}}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)
    if width:
        print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def _listening(latest: _Latest) -> Iterator[None]:
    """Pass ermopt's messages to `latest`, and to the user's log only if it asked for them."""
    logger = logging.getLogger("ermopt")
    level = logger.level
    propagate = logger.propagate
    if not logger.isEnabledFor(logging.INFO):
        logger.setLevel(logging.INFO)
        logger.propagate = False
    logger.addHandler(latest)
    try:
        yield
    finally:
        logger.removeHandler(latest)
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show what a long step is doing: in place on a terminal or notebook, else now and then."""
    if not _shown.acquire(blocking=False):
        yield
        return
    latest = _Latest(doing)
    done = Event()
    reporter = Thread(target=_report, args=(latest, done), daemon=True)
    reporter.start()
    try:
        with _listening(latest):
            yield
    finally:
        done.set()
        _shown.release()
        reporter.join()


def shows_progress[**P, R](doing: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function show its `progress` at a prompt or in a notebook. A script stays silent."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def watched(*args: P.args, **kwargs: P.kwargs) -> R:
            if not hasattr(sys, "ps1"):  # Python and IPython define it only when interactive
                return function(*args, **kwargs)
            with progress(doing):
                return function(*args, **kwargs)

        return watched

    return decorate

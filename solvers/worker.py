"""A process that runs solvers, so that any of them can be stopped and none can print.

The process is kept between solves, because importing a modelling library takes a second.
"""

import atexit
import io
import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from math import inf
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import mkdtemp
from threading import Lock, Thread
from time import monotonic, sleep
from typing import IO, Any, NoReturn

from ermopt.formulations.classifiers.fill import PendingTrees
from ermopt.instances.compiled.kernels import Stopwatch, compiling
from ermopt.instances.errors import SolverCrashed
from ermopt.solvers.interruption import interruption
from ermopt.solvers.own_code import own_versions
from ermopt.solvers.parcel import Parcel, Task, import_path

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from ermopt.solvers.worker import serve; serve()"
)
_GROUPS = hasattr(os, "killpg")
_END_SEARCH = "end-search"  # a file in a worker's folder: a signal would wait for a library's call
_POLL_SECONDS = 0.1
_idle: list[Worker] = []
_outboxes: list[_Outbox] = []  # in a worker, its own


class Worker:
    """One process, which runs one generator at a time.

    Parameters
    ----------
    output : file, optional
        For what it prints, which is otherwise dropped.

    Attributes
    ----------
    compiling : Stopwatch
        The time that it has spent compiling.
    """

    def __init__(self, output: IO[bytes] | None = None) -> None:
        self._folder = mkdtemp(prefix="ermopt-")
        self.compiling = Stopwatch()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output or subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), self._folder),
            process_group=0 if _GROUPS else None,  # so that what it starts can be found after it
        )
        self._messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._owner = os.getpid()
        self._stopped = False
        self._versions = own_versions()
        Thread(target=_listen, args=(self.process.stdout, self._messages), daemon=True).start()
        self._send(import_path())

    @property
    def usable(self) -> bool:
        """Whether it is alive, and not inherited through a fork."""
        return self._owner == os.getpid() and self.process.poll() is None

    def is_current(self) -> bool:
        """Whether none of the user's modules that it may hold has been reloaded or edited since."""
        now = own_versions()
        if any(now.get(name) != version for name, version in self._versions.items()):
            return False
        self._versions = now
        return True

    def run(self, task: Task, watch: Callable[[], None]) -> Iterator[Any]:
        """Yield what `task` yields. `watch` is called while waiting, and may raise to stop it."""
        finished = interrupted = False
        try:
            Thread(target=self._send, args=(Parcel.of(task),), daemon=True).start()
            while not finished:
                if interruption.requested and not interrupted:
                    interrupted = True
                    Path(self._folder, _END_SEARCH).touch()
                try:
                    kind, content = self._messages.get(timeout=0.02)
                except Empty:
                    watch()
                    continue
                finished = kind in ("done", "error")
                if kind == "item":
                    yield pickle.loads(content)
                elif kind == "compiling":
                    self.compiling.mark(content)
                elif kind == "heeded":
                    interruption.heed()
                elif kind == "log":
                    logging.getLogger(content.name).log(content.levelno, content.message)
                elif kind == "error":
                    raise content
                elif kind == "closed":
                    raise SolverCrashed(
                        f"The solver's process ended with status {self.process.wait()}."
                    )
        finally:
            if interrupted or not finished:
                self.stop()

    def stop(self) -> None:
        """End the process, and whatever it started."""
        if self._owner != os.getpid() or self._stopped:
            return
        self._stopped = True
        _kill_all(self.process.pid)
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()  # type: ignore[union-attr]
        shutil.rmtree(self._folder, ignore_errors=True)

    def _send(self, message: Any) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # the listener reports a process that has ended
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()


def grace(limit: float) -> float:
    """Return how long past its limit a solver has to hand over what it found."""
    return max(0.6, 0.05 * limit)


def in_worker(task: Task, seconds: float = inf) -> Iterator[Any]:
    """Yield what `task` yields in a worker; after `seconds`, kill it and raise TimeoutError.

    Compiling is not counted, or a short limit would stop it before it is cached, every time.
    """
    try:
        while not ((worker := _idle.pop()).usable and worker.is_current()):
            worker.stop()
    except IndexError:
        worker = Worker()
    deadline = monotonic() + seconds - worker.compiling.seconds

    def watch() -> None:
        if monotonic() > deadline + worker.compiling.seconds:
            raise TimeoutError

    try:
        yield from worker.run(task, watch)
    finally:
        _idle.append(worker)


@atexit.register
def stop_workers() -> None:
    """End the workers that wait for work."""
    while _idle:
        _idle.pop().stop()


def post(item: Any) -> None:
    """In a worker, hand over an item as if the task had yielded it, from any depth or thread."""
    _outboxes[0].send("item", _dumps(item))


def serve() -> None:
    """Run the tasks that arrive on standard input, until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    folder = os.environ["TMPDIR"]
    outbox = _Outbox(os.fdopen(os.dup(1), "wb"))
    _outboxes.append(outbox)
    compiling.on_change = partial(outbox.send, "compiling")
    interruption.on_heed = partial(outbox.send, "heeded", None)
    os.dup2(2, 1)
    logger = logging.getLogger("ermopt")
    logger.addHandler(QueueHandler(outbox))  # type: ignore[arg-type]
    logger.setLevel(logging.INFO)
    Thread(target=_watch_parent, args=(os.getppid(), folder), daemon=True).start()
    os.chdir(os.path.dirname(folder))  # an idle worker should hold no folder open
    while True:
        try:
            parcel = pickle.load(sys.stdin.buffer)
        except EOFError, pickle.UnpicklingError:
            _leave(folder)
        try:
            for item in parcel.run():
                post(item)
            outbox.send("done", None)
        except Exception as error:
            error.add_note("In the worker:\n" + traceback.format_exc())
            try:
                outbox.send("error", pickle.loads(pickle.dumps(error)))
            except Exception:
                outbox.send("error", RuntimeError(traceback.format_exc()))
        del parcel


def _dumps(item: Any) -> bytes:
    """Pickle an item without first fitting its trees, as any other pickle of a rule does."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, PendingTrees):
                return PendingTrees, (value.points, value.weights, value.fixed)
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(item)
    return file.getvalue()


class _Outbox:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._lock = Lock()

    def send(self, kind: str, content: Any) -> None:
        with self._lock, suppress(BrokenPipeError):  # once the parent has gone, `_leave` follows
            pickle.dump((kind, content), self._pipe)
            self._pipe.flush()

    def put_nowait(self, record: logging.LogRecord) -> None:
        self.send("log", record)


def _listen(pipe: IO[bytes], messages: SimpleQueue[tuple[str, Any]]) -> None:
    try:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
    finally:
        messages.put(("closed", None))


def _watch_parent(parent: int, folder: str) -> None:
    """Pass on its request to end the search, and die with it."""
    import psutil

    while os.getppid() == parent and psutil.pid_exists(parent):
        interruption.requested = Path(folder, _END_SEARCH).exists()
        sleep(_POLL_SECONDS)
    _leave(folder)


def _leave(folder: str) -> NoReturn:
    """End a worker whose parent has gone without stopping it."""
    shutil.rmtree(folder, ignore_errors=True)
    _kill_all(os.getpid())
    os._exit(1)


def _kill_all(pid: int) -> None:
    """Kill a worker and whatever it started."""
    if _GROUPS:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        return
    import psutil

    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

"""Ctrl-C as a request to end a search, which then hands over its best rule."""

import signal
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread

# Seconds that a search has to notice the request. Searches read their clock far more often, so
# one that takes longer is inside a library's call.
PATIENCE = 3.0


class Interruption:
    """Whether the searches of this process have been asked to end.

    Attributes
    ----------
    requested : bool
    on_heed : callable
        Called when a search first notices the request.
    """

    def __init__(self) -> None:
        self.requested = False
        self.on_heed: Callable[[], None] = lambda: None
        self._heeded = False
        self._overdue = False
        self._timer: Timer | None = None

    def heed(self) -> bool:
        """Return whether to end. A search that is told so gets the time to prove its bound."""
        if self.requested and not self._heeded:
            self._heeded = True
            self.on_heed()
        return self.requested

    @contextmanager
    def on_ctrl_c(self) -> Iterator[None]:
        """Make the first Ctrl-C a request, unless the program has a handler of its own.

        A request that goes unheeded raises TimeoutError, and a second raises KeyboardInterrupt.
        """
        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not is_default or current_thread() is not main_thread():
            yield
            return
        self._heeded = False
        signal.signal(signal.SIGINT, self._handle)
        try:
            yield
        finally:
            self._heeded = True  # so that the timer raises nothing from here on
            if self._timer is not None:
                self._timer.cancel()
                self._timer.join()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.requested = False
            self._timer = None

    def _handle(self, number: int, frame: object) -> None:
        if self._overdue:
            self._overdue = False
            if not self._heeded:
                raise TimeoutError
        elif self.requested:
            raise KeyboardInterrupt
        else:
            self.requested = True
            self._timer = Timer(PATIENCE, self._lose_patience)
            self._timer.start()

    def _lose_patience(self) -> None:
        self._overdue = True
        main = main_thread().ident
        if main is not None and hasattr(signal, "pthread_kill"):
            signal.pthread_kill(main, signal.SIGINT)  # a real signal also ends a wait
        else:
            interrupt_main()


interruption = Interruption()

"""What a solver has done so far, for a benchmark to record."""

from collections.abc import Callable
from threading import Lock
from time import monotonic

SIZES = "variables", "constraints"
WORK = "iterations", "nodes"
_PAUSE = 0.1  # seconds between reports, so that counting every node costs little

type Sighting = tuple[float, float | None, float | None]  # when, the error and the bound
type Listener = Callable[[dict[str, int], list[Sighting]], None]


class Tally:
    """The counts of one process. It does nothing until a benchmark listens.

    A benchmark run has a process to itself, so whatever is counted there is that run's, on any
    thread and under any clock.

    Attributes
    ----------
    counts : dict
        Only what some solver has reported.
    verbose : bool
        Whether libraries should print their logs.
    """

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.verbose = False
        self._lock = Lock()
        self._told = 0.0
        self._listener: Listener | None = None
        self._sightings: list[Sighting] = []

    @property
    def active(self) -> bool:
        """Whether anything listens."""
        return self._listener is not None

    def listen(self, listener: Listener, verbose: bool = False) -> None:
        """Pass on the counts and the new sightings as they come, since the run may be killed."""
        self._listener, self.verbose = listener, verbose

    def count(self, **counts: int | None) -> None:
        """Add to the `WORK` done, and keep the `SIZES` of the largest program."""
        if not self.active:
            return
        known = {name: int(value) for name, value in counts.items() if value is not None}
        size = {name: known[name] for name in SIZES if name in known}
        with self._lock:
            for name in known.keys() & WORK:
                self.counts[name] = self.counts.get(name, 0) + known[name]
            if larger := sum(size.values()) > sum(self.counts.get(name, 0) for name in size):
                self.counts |= size
        self.tell(at_once=larger)

    def sight(self, error: float | None, bound: float | None) -> None:
        """Note an error and a bound that nobody has checked."""
        if self.active:
            with self._lock:
                self._sightings.append((monotonic(), error, bound))
            self.tell(at_once=False)

    def tell(self, at_once: bool = True) -> None:
        """Bring the listener up to date: now, or only if it has not heard for a while."""
        with self._lock:
            if self._listener and (at_once or monotonic() > self._told + _PAUSE):
                self._listener(dict(self.counts), self._sightings)
                self._sightings = []
                self._told = monotonic()


tally = Tally()

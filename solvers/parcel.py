"""A task packed for a worker, with the code and settings that the caller has now."""

import io
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from ermopt.formulations.classes.learner.definition import Learner
from ermopt.solvers.own_code import is_own

type Task = Callable[[], Iterator[Any]]


@dataclass(frozen=True)
class Parcel:
    """A pickled task, and what it needs to run as it would in the caller's process.

    Attributes
    ----------
    folder : str
        Where relative paths in a solver's options point.
    sklearn_settings : dict
        Empty if the caller has not imported scikit-learn.
    wants_sklearn : bool
        Whether to import it for those settings, since the user's code may do so later.
    """

    pickled: bytes
    import_path: list[str]
    folder: str
    sklearn_settings: dict[str, Any]
    wants_sklearn: bool

    @classmethod
    def of(cls, task: Task) -> Parcel:
        """Pack a task."""
        import cloudpickle

        try:
            pickled, has_own_code = _with_own_functions(task)
        except Exception:  # one uses a global that cannot be pickled, so the worker imports it
            pickled = cloudpickle.dumps(task)
            has_own_code = True
        settings: dict[str, Any] = {}
        wants_sklearn = False
        if "sklearn" in sys.modules:
            from sklearn._config import _global_config as defaults
            from sklearn._config import get_config

            settings = get_config()
            # Importing it takes seconds, which only a task that may need it should pay.
            wants_sklearn = has_own_code and settings != defaults
        return cls(pickled, import_path(), os.getcwd(), settings, wants_sklearn)

    def run(self) -> Iterator[Any]:
        """Yield what the task yields."""
        sys.path[:] = self.import_path
        with ExitStack() as stack:
            stack.enter_context(chdir(self.folder))
            task = pickle.loads(self.pickled)
            if self.wants_sklearn or "sklearn" in sys.modules:
                from sklearn import config_context

                stack.enter_context(config_context(**self.sklearn_settings))
            yield from task()


def import_path() -> list[str]:
    """Return ``sys.path`` in a form that holds from any folder."""
    return [os.path.abspath(entry) for entry in sys.path]


def _with_own_functions(task: Task) -> tuple[bytes, bool]:
    """Pickle the user's functions by value: their files may no longer say what they do."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        has_own_code = False

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Learner):
                # Its functions come back in the rule, and a copy of one could not be pickled.
                return pickle.loads, (cloudpickle.dumps(value),)
            if isinstance(value, FunctionType) and is_own(value.__module__):
                self.has_own_code = True
                return self._dynamic_function_reduce(value)
            return super().reducer_override(value)

    file = io.BytesIO()
    pickler = Pickler(file)
    pickler.dump(task)
    return file.getvalue(), pickler.has_own_code

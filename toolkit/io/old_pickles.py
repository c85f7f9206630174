"""Conversion of a learner's solution that release 0.1 kept with joblib."""

from dataclasses import replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ermopt.formulations.certificates.lagrangian import LagrangianCertificate, Multipliers, Produced
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classes.learner.definition import Learner
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.erm import FairERM
from ermopt.formulations.problems.solution import Answer, Seconds, Solution
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.frames import Schema
from ermopt.instances.tables.table import Table

# Settings of LogisticRegression that now warn even at what was their default.
_DEPRECATED_DEFAULTS = {"dual": False, "intercept_scaling": 1}


class _Old:
    """Stands in for any class of that release, and keeps what the pickle gives it."""

    values: tuple[Any, ...]

    def __new__(cls, *values: Any) -> _Old:
        old = super().__new__(cls)
        old.values = values  # a named tuple's
        return old


def convert_pickle(path: str | Path) -> Solution:
    """Read a learner's solution that ermopt 0.1 saved with joblib or pickle.

    A pickle can run any code, so convert only your own. Its estimators are given the
    settings that scikit-learn has added since.

    Examples
    --------
    >>> ermopt.convert_pickle("solution.joblib").classifier.estimator  # doctest: +SKIP
    LogisticRegression(random_state=0)
    """
    import joblib
    from joblib.numpy_pickle import NumpyUnpickler
    from sklearn.base import BaseEstimator

    find_class = NumpyUnpickler.find_class
    set_state = BaseEstimator.__setstate__

    def find(unpickler: Any, module: str, name: str) -> Any:
        ours = module.partition(".")[0] == "ermopt"
        return type(name, (_Old,), {}) if ours else find_class(unpickler, module, name)

    def restore(estimator: Any, state: dict[str, Any]) -> None:
        set_state(estimator, state)
        _bring_up_to_date(estimator)

    try:
        with (  # joblib has no other way in
            patch.object(NumpyUnpickler, "find_class", find),
            patch.object(BaseEstimator, "__setstate__", restore),
        ):
            old = joblib.load(path)
    except Exception as error:  # unpickling can raise anything
        raise InputError(
            f"{path} cannot be read as a pickle ({error!r}); check the file."
        ) from None
    try:
        return _solution(getattr(old, "solution_", old))
    except AttributeError, KeyError:
        raise InputError(f"{path} is not a learner's solution from ermopt 0.1; give one.") from None


def _bring_up_to_date(estimator: Any) -> None:
    """Restate an estimator's settings as today's scikit-learn has them; its fit is left alone."""
    from sklearn.linear_model import LogisticRegression

    state = vars(estimator)
    parameters = signature(type(estimator)).parameters
    if type(estimator) is LogisticRegression and "alpha" not in state:
        state["alpha"] = 1 / state.pop("C")
        for name, default in _DEPRECATED_DEFAULTS.items():
            if state.get(name) == default:
                del state[name]
    for name, parameter in parameters.items():
        if parameter.default is not Parameter.empty and not hasattr(estimator, name):
            state[name] = parameter.default


def _solution(old: Any) -> Solution:
    source = old.source
    sample = old.source.sample
    keys = "gamma", "alpha", "a", "c", "randomized", "seed"
    problem = FairERM(
        Sample(_table(sample.X), sample.y, sample.weights, sample.groups and _table(sample.groups)),
        Learner(source.hypotheses.estimator, source.hypotheses.costs),
        **{key: getattr(source, key) for key in keys},
    )
    # That release gave a frame to a pipeline alone, and to any other estimator an array.
    names = problem.sample.X.names
    framed = hasattr(source.hypotheses.estimator, "steps") and names != [
        f"x{k}" for k in range(len(names))
    ]
    schema = Schema(tuple(names), framed)

    def rule(old: Any) -> Any:
        if type(old).__name__ == "Mixture":
            return Mixture(tuple(map(rule, old.members)), old.weights, old.drawn, by_draw=True)
        if type(old).__name__ == "Fitted":
            return Fitted(old.estimator, schema, old.tilt)
        return old and Constant(old.accept)

    proof = old.certificate and LagrangianCertificate(
        Multipliers(*old.certificate.multipliers.values),
        Produced(tuple(map(rule, old.certificate.evidence.classifiers))),
        rule(old.certificate.fairest),
    )
    proof = None if old.reason != "finished" else proof  # a search cut short proves nothing
    answer = Answer(rule(old.classifier), proof, None, old.claim, old.figures, old.trace)
    kept = {"solver": old.solver, "reason": old.reason, "seconds": Seconds(*old.seconds.values)}
    return replace(conclude(problem.for_checker(), answer), source=problem, **kept)


def _table(old: Any) -> Table:
    return Table(tuple(Column(c.name, c.numbers, c.codes, c.words) for c in old.columns))

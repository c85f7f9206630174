"""The class of what a scikit-learn classifier produces."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, override

import numpy as np

from ermopt.formulations.classes.learner.weighted_fit import fit_weighted
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.problems.hypothesis_class import HypothesisClass, refuse_cost_columns
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.tables.frames import Schema
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class Learner(HypothesisClass):
    """Whatever a scikit-learn classifier produces when its two kinds of error are reweighted.

    Parameters
    ----------
    estimator : scikit-learn classifier
        It must take ``sample_weight``, as must the classifiers inside a search or an ensemble.
    costs : {"search", "paper"}
        Search over every ratio of the two costs, or use those of Jin and Lee's Theorem 4.3,
        corrected.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.2.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> problem = ermopt.FairERM(sample, ermopt.Learner(LogisticRegression()), gamma=0.1)
    >>> ermopt.solve(problem).classifier.estimator
    LogisticRegression(random_state=0)
    """

    estimator: Any
    costs: str = "search"
    # scikit-learn's setting does not reach a worker process unless it is carried there.
    routed: bool = field(init=False, default=False)

    # Set for one table, since a worker is not sent the user's frame.
    table: Table | None = field(init=False, repr=False, default=None)
    schema: Schema = field(init=False, repr=False, default=Schema((), False))
    inputs: Any = field(init=False, repr=False, default=None)

    exact: ClassVar[bool] = False

    def __post_init__(self) -> None:
        from sklearn import get_config
        from sklearn.base import is_classifier

        instance = hasattr(self.estimator, "get_params") and not isinstance(self.estimator, type)
        if not instance or not is_classifier(self.estimator):
            raise InputError(f"{self.estimator!r} is not a scikit-learn classifier; give one.")
        if self.costs not in ("search", "paper"):
            raise InputError(f'costs is {self.costs!r}; use "search" or "paper".')
        object.__setattr__(self, "routed", get_config()["enable_metadata_routing"])

    @override
    def statement(self) -> list[object]:
        return ["learner", self.costs]

    @property
    def composite(self) -> bool:
        """Whether a pipeline is inside it, which may pick columns by name or fill in blanks."""
        return any(key.endswith("steps") for key in self.estimator.get_params())

    @override
    def fitted_to(self, problem: Problem) -> Learner:
        if problem.reporting is not None:
            raise InputError(
                "Nobody can tell every report that a learner accepts; use the IC or monotone class."
            )
        refuse_cost_columns(problem)
        if (table := problem.sample.X) is self.table:
            return self
        bound = copy(self)
        schema = Schema.of(table, self.composite)
        vars(bound).update(table=table, schema=schema, inputs=schema.input(table))
        return bound

    @override
    def best(self, problem: Problem) -> Classifier:
        """Fit to whether approving each row pays, weighted by how much."""
        gains = problem.objective.gains
        pays = gains > 0
        if pays[gains != 0].all() or not pays.any():
            return Constant(bool(pays.any()))
        weights = np.abs(gains) * np.count_nonzero(gains) / np.abs(gains).sum()
        return self.fitted(pays, weights, problem.seed)

    def fitted(self, y: Array, weights: Array, seed: int, tilt: float = 0.0) -> Fitted:
        """Fit a copy of the estimator to some labels and weights."""
        from sklearn.base import clone
        from sklearn.utils import get_tags

        estimator = clone(self.estimator)
        if not get_tags(estimator).input_tags.allow_nan and not self.composite:
            for column in self.table or ():
                fault = "is NaN to this estimator, which takes none; fill it in."
                column.refuse(column.blank, fault)
        settings = estimator.get_params().items()
        unseeded = [k for k, value in settings if k.endswith("random_state") and value is None]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        fit_weighted(estimator, self.inputs, y, weights, self.routed, self.composite)
        return Fitted(estimator, self.schema, tilt)

    @override
    def contains(self, problem: Problem, rule: Classifier) -> bool:
        return type(rule) in (Fitted, Constant)

    @override
    def outcomes(self, problem: Problem, rule: Classifier, truthful: bool) -> Array:
        if isinstance(rule, Fitted) and rule.schema is self.schema:
            return rule.decide(self.inputs)
        return super().outcomes(problem, rule, truthful)

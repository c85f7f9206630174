"""scikit-learn estimators."""

import warnings
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import (
    check_random_state,
    column_or_1d,
)

from ermopt.estimator_base import RuleEstimator, reporting_for
from ermopt.formulations.classes.free.definition import (
    AllRules,
    Free,
    IncentiveCompatible,
    Monotone,
)
from ermopt.formulations.classes.learner.definition import Learner
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.erm import IAERM, ICERM, FairERM
from ermopt.formulations.problems.constraints import Linear
from ermopt.formulations.problems.notes import lowered_confidence
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table, refuse_misaligned
from ermopt.solvers.learning.fit import DEFAULT_CONFIDENCE, fit
from ermopt.solvers.learning.search import NoCutoff
from ermopt.solvers.solve import solve_or_stop, solved_rule

_STRATEGIC_SETTINGS = "false_positive", "false_negative", "constraints"


class _Estimator(ClassifierMixin, RuleEstimator, ABC):  # type: ignore[misc]
    """States a problem, solves it, and predicts with the solution's rule."""

    favourable: Any
    solver: str
    time_limit: float | None
    moves: Any
    smoothing: float
    model: str
    group: Any
    confidence: float | str | None = "auto"  # as in a pickle from before it was a parameter

    @abstractmethod
    def _problem(self, sample: Sample) -> Problem: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Solve the problem on these rows, and set `problem_` and `solution_`.

        `counts` says how many people each row stands for, as in `Sample`.
        """
        table = self._table(X, reset=True)
        self._names = table.names
        refuse_misaligned({"X": table, "y": y, "sample_weight": sample_weight, "counts": counts})
        named = [self.group] if isinstance(self.group, str) else self.group or []
        groups = tuple(table[name] for name in named)
        features = Table(tuple(column for column in table if column not in groups))
        self._features = features.names
        sample = Sample(
            features,
            self._labels(y),
            sample_weight,
            Table(groups) if groups else None,
            counts=counts,
        )
        self.problem_ = self._problem(sample)
        for each in self.problem_.constraints:
            # An array would not follow the rows into folds, and a pickle would hold it.
            if isinstance(each, Linear) and not isinstance(each.amounts, str):
                raise InputError('Put the amounts in a column of X, and name it: Linear("amount").')
        solution = self._solution(self.problem_)
        least = solution.figures.get("least_gamma")
        if solution.status == "approximate" and self.problem_.constraints:
            raise InputError("No rule was found that meets the limits; ease them, or wait longer.")
        solved_rule(
            solution,
            "loosen the problem" if least is None else f"raise gamma to {least:.10g} or more",
        )
        for _, caution in lowered_confidence(solution.figures):
            warnings.warn(caution, stacklevel=2)
        self.solution_ = solution
        return self

    def _solution(self, problem: Problem) -> Solution:
        if number(self.smoothing, "smoothing") > 1:
            raise InputError(f"smoothing is {self.smoothing!r}; give a number from 0 to 1.")
        can_fit = problem.is_cut or (problem.costly and isinstance(problem.hypotheses, AllRules))
        if self._may_score() and can_fit and not problem.responding.observed:
            return self._fitted(problem)
        if self.confidence not in ("auto", None) and not problem.is_plain:
            raise InputError(
                "confidence is for fit's rule, and these settings give the exact one, whose limits "
                "hold on the sample only; leave it out, or give moves and keep the default class."
            )
        return solve_or_stop(problem, self.solver, self.time_limit)

    def _fitted(self, problem: Problem) -> Solution:
        confidence = DEFAULT_CONFIDENCE if self.confidence == "auto" else self.confidence
        if isinstance(confidence, str):
            raise InputError(f'confidence is {confidence!r}; give "auto", None or a chance.')
        try:
            return fit(
                problem,
                self.model,
                confidence=confidence,
                solver=self.solver,
                time_limit=self.time_limit,
            )
        except NoCutoff as refusal:
            raise NoCutoff(f"{refusal} Here, smoothing=0 uses solve.") from None

    def _may_score(self) -> bool:
        on_a_table = self.moves is not None and not isinstance(self.moves, Graph)
        return bool(self.smoothing) and on_a_table and getattr(self, "score_column", None) is None

    def _has_score(self) -> bool:
        fitted = hasattr(self, "solution_")
        return isinstance(self.solution_.classifier, ScoreRule) if fitted else self._may_score()

    @available_if(_has_score)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, from reports. `predict` has its own cut-off."""
        chances = self._score_rule.probability(self._table(X))
        both = np.column_stack([1 - chances, chances])[:, :: self._side]
        return both if len(self.classes_) > 1 else np.ones((len(both), 1))

    @available_if(_has_score)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """Return the score less the cut-off, turned so that above 0 predicts the second class."""
        return self._score_rule.margin(self._table(X)) * self._side

    @property
    def _side(self) -> int:
        return 1 if self.classes_[-1] == self.favourable_ else -1

    @property
    def _score_rule(self) -> ScoreRule:
        rule = self._rule
        assert isinstance(rule, ScoreRule)
        return rule

    def predict(self, X: Any) -> Array:
        """Apply the published rule to what people report."""
        return self._as_labels(self._rule.predict(self._table(X)).astype(bool))

    def outcome(self, X: Any) -> Array:
        """Return what people with these true features get once they respond."""
        return self._as_labels(self._rule.outcome(self._table(X)).astype(bool))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the outcomes."""
        refuse_misaligned({"X": X, "y": y, "sample_weight": sample_weight})
        return float(accuracy_score(y, self.outcome(X), sample_weight=sample_weight))

    def _labels(self, y: Any) -> Array:
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if y.dtype == object:
            labels = Column.of(y, "y")
            labels.refuse(labels.blank, "is not a label; fill it in or remove the row.")
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise InputError(
                f"Only binary classification is supported. The type of the target is {kind}."
            )
        self.classes_ = np.unique(y)
        known = self.classes_.tolist()
        wanted = self.favourable
        if wanted is None:
            wanted = known[-1]
            if len(known) == 1 and wanted in (0, -1):
                wanted = 1
            elif not set(known) <= {-1, 0, 1}:
                warnings.warn(
                    f"Taking {wanted!r} as the outcome people want; set favourable.", stacklevel=3
                )
        elif wanted not in known and len(known) > 1:
            raise InputError(
                f"y never holds {wanted!r}; set favourable to one of {listing(known)}."
            )
        self.favourable_ = wanted
        return np.asarray(y == wanted)

    def _as_labels(self, accepted: Array) -> Array:
        second = accepted == (self.classes_[-1] == self.favourable_)
        return np.asarray(self.classes_.take(second.astype(np.intp), mode="clip"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # the constraints can rule out every accurate rule
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class ICClassifier(_Estimator):
    """A classifier that no misreport can beat: by default, the rule that `fit` gives.

    Parameters
    ----------
    moves : Moves, Graph, list, dict or str
        How features can be misreported. One move by name applies to every column.
    smoothing : float
        0 gives the exact optimum, which fits noise and has no probabilities; so does a graph. Any
        other value, up to 1, selects `fit`.
    model : {"auto", "linear", "additive", "trees"}
        As in `fit`.
    confidence : "auto", float or None
        As in `fit`. ``auto`` is its default: 0.95, or with a warning the greatest that can be kept.
    false_positive, false_negative : float or str
        The cost of each kind of error: one for all rows, or the name of a column of X.
    constraints : list of ApprovalRate, BadRate, Parity, GroupError or Linear
        Limits that `fit`'s rule holds on new rows, and the exact rule on the sample only.
    group : str or list of str, optional
        Columns of X that hold groups. They are not features, and `predict` does not need them.
    favourable : label, optional
        The outcome that people want; by default the greater label.
    solver, time_limit
        As in `solve`.

    Attributes
    ----------
    problem_, solution_, certificate_
        The problem stated, which a pickle leaves out, and its checked solution.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 4.1.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    >>> ermopt.ICClassifier("understate").fit(X, y).predict([[0], [5]])
    array([0, 1])
    """

    def __init__(
        self,
        moves: Any = "understate",
        *,
        smoothing: float = 0.95,
        model: str = "auto",
        confidence: float | str | None = "auto",
        false_positive: float = 1.0,
        false_negative: float = 1.0,
        constraints: Any = (),
        group: Any = None,
        favourable: Any = None,
        solver: str = "auto",
        time_limit: float | None = None,
    ) -> None:
        self.moves = moves
        self.smoothing = smoothing
        self.model = model
        self.false_positive, self.false_negative = false_positive, false_negative
        self.constraints, self.group = constraints, group
        self.confidence = confidence
        self.favourable = favourable
        self.solver = solver
        self.time_limit = time_limit

    def _problem(self, sample: Sample) -> Problem:
        settings = {name: getattr(self, name) for name in _STRATEGIC_SETTINGS}
        return ICERM(sample, reporting_for(self.moves, sample.X), Free(), **settings)


class IAClassifier(_Estimator):
    """The classifier with the fewest errors once people respond to it.

    `predict` applies the published rule; `outcome` and `score` let people respond first.

    Parameters
    ----------
    moves, smoothing, model, confidence, false_positive, false_negative, constraints, group
        As in `ICClassifier`. `fit` is used for the free class, if every bounded move has a
        direction, or the moves have a `Budget`.
    max_weight : int, optional
        Choose among scorecards with weights up to this, rather than among all rules.
    reports : {"all", "observed"}
        Which reports a free rule may accept.
    favourable, solver, time_limit
        As in `ICClassifier`.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    >>> model = ermopt.IAClassifier([{"up": 1}], max_weight=1).fit(X, y)
    >>> model.predict(X), model.outcome(X)
    (array([0, 0, 0, 1]), array([0, 0, 1, 1]))
    """

    def __init__(
        self,
        moves: Any = "understate",
        *,
        smoothing: float = 0.95,
        model: str = "auto",
        confidence: float | str | None = "auto",
        max_weight: int | None = None,
        reports: str = "all",
        false_positive: float = 1.0,
        false_negative: float = 1.0,
        constraints: Any = (),
        group: Any = None,
        favourable: Any = None,
        solver: str = "auto",
        time_limit: float | None = None,
    ) -> None:
        self.moves = moves
        self.max_weight = max_weight
        self.reports = reports
        self.smoothing, self.model = smoothing, model
        self.false_positive, self.false_negative = false_positive, false_negative
        self.constraints, self.group = constraints, group
        self.confidence = confidence
        self.favourable = favourable
        self.solver = solver
        self.time_limit = time_limit

    def _problem(self, sample: Sample) -> Problem:
        hypotheses = Free(self.reports) if self.max_weight is None else Scorecards(self.max_weight)
        settings = {name: getattr(self, name) for name in _STRATEGIC_SETTINGS}
        return IAERM(sample, reporting_for(self.moves, sample.X), hypotheses, **settings)


def _inflates(reporting: Reporting) -> bool:
    """Whether people can move some column toward its better side, but only so far."""
    if isinstance(reporting, Graph):
        return False
    directed = [move.directed() for move in reporting.moves if move.better]
    if reporting.budget is not None:
        return any(move.costly for move in directed)
    return any(move.inflates for move in directed)


class FairClassifier(_Estimator):
    """The most accurate classifier whose generalized entropy index is at most gamma.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        Reweighted to produce the candidates. It is logistic regression if no class is given.
    moves : Moves, Graph, list, dict or str, optional
        Instead, choose an incentive-compatible rule; or if a column can be inflated toward its
        ``better`` side, a monotone one judged on outcomes.
    smoothing, model, confidence
        With moves, as in `ICClassifier`. Any other rule meets its limits on the sample only.
    score_column : str, optional
        Instead, choose among the thresholds of this column; with moves, once people respond.
    gamma, alpha, a, c, between_gamma, false_positive, false_negative, constraints
        As in `FairERM`.
    randomized : bool
        Solve for the best mixture. `predict` still uses one rule that meets the limits itself.
    random_state : int, RandomState or None
        Seeds the estimator and the draw.
    group, favourable, solver, time_limit
        As in `ICClassifier`.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    >>> ermopt.FairClassifier(gamma=0.1).fit(X, y).predict([[0], [5]])
    array([0, 1])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        moves: Any = None,
        smoothing: float = 0.95,
        model: str = "auto",
        confidence: float | str | None = "auto",
        score_column: str | None = None,
        gamma: float = 0.1,
        alpha: float = 2.0,
        a: float = 1.0,
        c: float = 1.0,
        between_gamma: float | None = None,
        false_positive: float = 1.0,
        false_negative: float = 1.0,
        constraints: Any = (),
        randomized: bool = False,
        group: Any = None,
        random_state: Any = 0,
        favourable: Any = None,
        solver: str = "auto",
        time_limit: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.moves = moves
        self.score_column = score_column
        self.smoothing, self.model = smoothing, model
        self.gamma = gamma
        self.alpha = alpha
        self.a = a
        self.c = c
        self.between_gamma = between_gamma
        self.false_positive, self.false_negative = false_positive, false_negative
        self.constraints = constraints
        self.confidence = confidence
        self.randomized = randomized
        self.group = group
        self.random_state = random_state
        self.favourable = favourable
        self.solver = solver
        self.time_limit = time_limit

    def _problem(self, sample: Sample) -> Problem:
        if self.estimator is not None and (self.moves is not None or self.score_column is not None):
            raise InputError(
                "estimator sets the class, as moves or score_column do; give only one."
            )
        hypotheses: Any = Thresholds(self.score_column)
        reporting = None if self.moves is None else reporting_for(self.moves, sample.X)
        if reporting is not None and self.score_column is None:
            hypotheses = Monotone() if _inflates(reporting) else IncentiveCompatible()
        elif reporting is None and self.score_column is None:
            hypotheses = Learner(
                LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
            )
        names = "gamma", "alpha", "a", "c", "between_gamma", "randomized", *_STRATEGIC_SETTINGS
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return FairERM(
            sample,
            hypotheses,
            seed=seed,
            reporting=reporting,
            **{n: getattr(self, n) for n in names},
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.moves is not None
        return tags

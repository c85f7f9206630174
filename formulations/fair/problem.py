"""Fair ERM by generalized entropy: the problem of Jin and Lee."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.column import ColumnRule
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.constraints import Constraint
from ermopt.formulations.fair.candidates import Candidates, Limits
from ermopt.formulations.fair.entropy import Entropy
from ermopt.formulations.hypotheses import (
    Finite,
    IncentiveCompatible,
    Learner,
    Monotone,
    Scorecards,
    Thresholds,
)
from ermopt.formulations.kinds import Kind
from ermopt.formulations.problem import Problem
from ermopt.formulations.settings import number
from ermopt.formulations.stored.fingerprint import of_relation, of_sample
from ermopt.formulations.strategic.problems import IAERM, ICERM, StrategicERM
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import as_reporting
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.reporting.order import unusable_columns
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.frames import Schema


@dataclass(frozen=True, eq=False)
class FairERM(Problem):
    r"""Least error with a generalized entropy index of at most gamma.

    .. math:: \min_{D \in \Delta H} \sum_h D_h R(h) \quad \text{with} \quad
              \sum_h D_h I_\alpha(h) \le \gamma

    Parameters
    ----------
    sample : Sample
    hypotheses : Thresholds, Finite, Scorecards, Learner, Monotone, or Moves or Graph
        A reporting structure stands for all of its incentive-compatible classifiers.
    gamma : float
    alpha, a, c : float
        As in `generalized_entropy`.
    randomized : bool
        Whether a mixture of classifiers is allowed.
    between_gamma : float, optional
        A limit on the between-group term too.
    false_positive, false_negative : float
        The cost of each kind of error in R. The index does not depend on them.
    constraints : list of ApprovalRate, BadRate, Parity or Linear
        More conditions on the outcomes, which a mixture meets on average.
    reporting : Moves or Graph, optional
        With any class but a learner, judge each rule by people's outcomes once they respond.
    seed : int
        Seeds a learner, and a mixture's `draw`.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Sections 2.2 and
    4.1.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> problem = ermopt.FairERM(sample, ermopt.Thresholds(), gamma=0.1)
    >>> ermopt.solve(problem).objective
    0.25
    """

    sample: Sample
    hypotheses: Any = Thresholds()  # noqa: RUF009  (it is immutable)
    _: KW_ONLY
    gamma: float
    alpha: float = 2.0
    a: float = 1.0
    c: float = 1.0
    randomized: bool = True
    between_gamma: float | None = None
    false_positive: float = 1.0
    false_negative: float = 1.0
    constraints: Sequence[Constraint] = ()
    reporting: Any = None
    seed: int = 0
    entropy: Entropy = field(init=False, repr=False)
    strategic: StrategicERM | None = field(init=False, repr=False)
    schema: Schema = field(init=False, repr=False, default=Schema((), False))
    inputs: Any = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.hypotheses, Moves | Graph):
            self._set(hypotheses=IncentiveCompatible(), reporting=self.hypotheses)
        self._set(entropy=Entropy(self.alpha, self.a, self.c), gamma=number(self.gamma, "gamma"))
        self._check_shared_settings()
        self._check_settings()
        if self.learned:  # now, since a worker is not sent the user's frame
            schema = Schema.of(self.sample.X, self.hypotheses.composite)
            self._set(schema=schema, inputs=schema.input(self.sample.X))
        elif isinstance(self.hypotheses, Finite) and self.hypotheses.reports is None:
            self.sample.refuse_misaligned(predictions=self.hypotheses.predictions)
        strategic = self._strategic()
        self._set(strategic=strategic, reporting=strategic and strategic.reporting)

    def _strategic(self) -> StrategicERM | None:
        """Return the problem that has the same class, without costs or limits."""
        sample, hypotheses, reporting = self.sample, self.hypotheses, self.reporting
        if reporting is None and isinstance(hypotheses, Scorecards):
            reporting = [Move(blank=False, categorical=False)] * len(sample.X.columns)
        if reporting is None:
            return None
        if isinstance(hypotheses, Thresholds):  # a scorecard on one column
            name, moves = self.scores.name, as_reporting(reporting)
            bound = moves.bind(sample.X) if isinstance(moves, Moves) else []
            if not (reporting := {c.name: move for c, move in bound if c.name == name}):
                raise InputError(f"The score {name!r} has no move; give it one.")
            hypotheses = Scorecards(1, bounds={name: (0, 1)})
        if isinstance(hypotheses, Monotone):
            (strategic := IAERM(sample, reporting)).refuse_undirected()
            return strategic
        return IAERM(sample, reporting, hypotheses) if self.listed else ICERM(sample, reporting)

    def _check_settings(self) -> None:
        kind, gamed = type(self.hypotheses), self.reporting is not None
        between = self.between_gamma is not None
        for wrong, message in (
            (
                kind
                not in (Thresholds, Finite, Scorecards, Learner, IncentiveCompatible, Monotone),
                f"The class is {self.hypotheses!r}; give Thresholds, Finite, Scorecards, Learner "
                "or Moves.",
            ),
            (
                self.a == self.c and not self.alpha,
                "With alpha = 0 and a = c, one false negative makes the index infinite; raise c.",
            ),
            (
                not isinstance(self.seed, Integral) or self.seed < 0,
                "seed is not a whole number of 0 or more; make it one.",
            ),
            (
                kind in (IncentiveCompatible, Monotone) and not gamed,
                "This class needs a reporting structure; give moves or a graph.",
            ),
            (
                kind is Learner and gamed,
                "Nobody can tell every report that a learner accepts; use the IC or "
                "monotone class.",
            ),
            (
                between and self.sample.groups is None,
                "between_gamma needs groups; give the sample some.",
            ),
        ):
            if wrong:
                raise InputError(message)
        if between:
            number(self.between_gamma, "between_gamma")
        if kind is Thresholds:
            self.scores.refuse(
                np.isnan(self.scores.numeric()), "is not a score; fill it in or remove the row."
            )
        elif kind is Finite and not gamed and len(self.hypotheses.predictions) != len(self.sample):
            raise InputError(
                "The candidates do not have one row for each of the sample's; match them."
            )

    def at(self, gamma: float) -> FairERM:
        """Return the same problem with another gamma."""
        other = copy(self)
        other._set(gamma=number(gamma, "gamma"))
        other.__dict__.pop("fingerprint", None)
        return other

    @property
    def kind(self) -> Kind:
        if self.between_gamma is not None and not self.listed:
            return Kind.TWO_LIMIT_MIXTURE if self.randomized else Kind.TWO_LIMIT_RULE
        if self.learned:
            return Kind.LEARNER_MIXTURE if self.randomized else Kind.LEARNER_RULE
        if not self.listed:
            return Kind.IC_MIXTURE if self.randomized else Kind.IC_RULE
        if not self.randomized:
            return Kind.LISTED_RULE
        return Kind.LISTED_MIXTURE if self.between_gamma is None else Kind.TWO_LIMIT_MIXTURE

    def statement(self) -> dict[str, Any]:
        stated = [constraint.statement() for constraint in self.constraints]
        more = {"costs": self.costs != (1, 1) and self.costs, "constraints": stated}
        return (
            of_sample(self.sample)
            | {key: value for key, value in more.items() if value}
            | {
                "problem": "fair",
                "reporting": self.strategic and of_relation(self.strategic.relation),
                "class": self.hypotheses.statement(),
                "index": np.array([self.alpha, self.a, self.c], float),
                "limits": np.array(self.gammas, float),
                "randomized": bool(self.randomized),
                "seed": str(self.seed),
            }
        )

    @property
    def gammas(self) -> Limits:
        """gamma and `between_gamma`."""
        return Limits(self.gamma, inf if self.between_gamma is None else self.between_gamma)

    @property
    def listed(self) -> bool:
        """Whether the class is a list: thresholds, a finite class or scorecards."""
        return isinstance(self.hypotheses, Thresholds | Finite | Scorecards)

    @property
    def learned(self) -> bool:
        """Whether the class is what a scikit-learn classifier produces."""
        return isinstance(self.hypotheses, Learner)

    @property
    def scores(self) -> Column:
        """The column that thresholds cut."""
        X, name = self.sample.X, self.hypotheses.score
        if name is None and len(X.columns) > 1:
            raise InputError(f"X has {len(X.columns)} columns; name the score in Thresholds.")
        return X.columns[0] if name is None else X[name]

    def mixture(self, candidates: Candidates, members: Array, weights: Array) -> Classifier:
        """Return a mixture of some candidates; if not randomized, its one member."""
        rules = {k: candidates.member(k) for k in members.tolist()}
        if not self.randomized and len(rules) == 1:
            return rules[members[0]]
        best = candidates.best_single(self.gammas)
        single = None if best is None else rules.get(best) or candidates.member(best)
        return Mixture.of(tuple(rules.values()), weights, self.seed, single)

    def outcomes(self, classifier: Classifier, truthful: bool = False) -> Array:
        if self.strategic is not None:
            return self.strategic.outcomes(classifier, truthful)
        if isinstance(classifier, Fitted) and classifier.schema is self.schema:
            return classifier.decide(self.inputs)
        own_table = isinstance(classifier, ColumnRule)
        return classifier.predict(self.hypotheses.predictions if own_table else self.sample.X) > 0

    def measured(self, p: Any, q: Any) -> tuple[Array, Array]:
        """Return the error and the index, from shares of false positives and false negatives."""
        return self.false_positive * p + self.false_negative * q, self.entropy.of_shares(p, q)

    def cautions(self) -> list[tuple[str, str]]:
        lines = self.strategic.cautions() if self.strategic else []
        return [
            (label, text.replace('problem = "ia"', 'class = "monotone"')) for label, text in lines
        ]

    def without_index(self) -> StrategicERM | None:
        """Return the same class, costs and constraints as IC or IA ERM, if people can respond."""
        return self.strategic and replace(self.strategic, **self.settings)

    def if_nobody_lies(self, rule: Classifier) -> dict[str, float] | None:
        return None if (same := self.without_index()) is None else same.if_nobody_lies(rule)

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        notes = (
            unusable_columns(self.strategic.relation) if isinstance(self.strategic, ICERM) else []
        )
        if self.learned:
            notes.append("The bound covers only the classifiers that the learner produced.")
        if figures.get("constant"):
            notes.append("The result is a constant rule: it decides the same for everyone.")
        return notes + self._constraint_notes(figures)

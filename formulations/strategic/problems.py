"""Learning when people misreport: the two problems of Zhang and Conitzer."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.constraints import Constraint
from ermopt.formulations.hypotheses import Finite, Free, Scorecards
from ermopt.formulations.kinds import Kind
from ermopt.formulations.problem import Problem
from ermopt.formulations.stored.fingerprint import of_relation, of_sample
from ermopt.formulations.strategic.directions import against_the_data, evident_direction
from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation, as_reporting, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import unusable_columns
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.types import Types
from ermopt.instances.weights import whole_units


@dataclass(frozen=True, eq=False)
class StrategicERM(Problem):
    """What `ICERM` and `IAERM` share."""

    sample: Sample
    reporting: Any
    hypotheses: Free | Finite | Scorecards = Free()  # noqa: RUF009  (it is immutable)
    _: KW_ONLY
    false_positive: float = 1.0
    false_negative: float = 1.0
    constraints: Sequence[Constraint] = ()
    randomized: bool = False
    relation: Relation = field(init=False, repr=False)

    compatible_only: ClassVar[bool]

    def __post_init__(self) -> None:
        self._check_shared_settings()
        if not isinstance(self.hypotheses, Free | Finite | Scorecards):
            raise InputError(f"The class is {self.hypotheses!r}; give Free, Finite or Scorecards.")
        self._set(reporting=as_reporting(self.reporting))
        self._set(relation=self._bound())

    @property
    def allows_mixtures(self) -> bool:
        """Whether the answer may be a mixture. Without constraints, none beats its best member."""
        return self.randomized and bool(self.constraints)

    def _bound(self) -> Relation:
        moves = getattr(self.reporting, "moves", ())
        if self.observed and any(move.better for move in moves):
            raise InputError(
                'A monotone rule accepts more than the sample; leave out reports = "observed".'
            )
        if isinstance(self.hypotheses, Finite) and any(
            m.better or m.required or any(m.per_person) for m in moves
        ):
            raise InputError(
                "A finite class is taken as it is given, on reports; leave out better, required "
                "and limits from a column."
            )
        if not isinstance(self.hypotheses, Finite):
            return bind(self.reporting, self.sample.X, self.counted)
        # Candidates are known on rows without weight too, and on any list of reports.
        X, reports = self.sample.X, self.hypotheses.reports
        if reports is None:
            self.sample.refuse_misaligned(predictions=self.hypotheses.predictions)
        relation = bind(self.reporting, X)
        return (
            relation
            if reports is None or isinstance(relation, Network)
            else relation.covering(reports)
        )

    @property
    def counted(self) -> Array | None:
        """The rows that have weight; None if all do."""
        counted = self.sample.weights > 0
        return None if counted.all() else counted

    @property
    def eligible(self) -> Array:
        """The rows that count, and that lack no required value."""
        eligible = np.ones(len(self.sample), bool) if self.counted is None else self.counted
        if isinstance(self.relation, Encoding) and self.relation.requires:
            eligible &= ~self.relation.lacking(self.relation.columns(self.sample.X))
        return eligible

    def types(self) -> Types:
        """Merge the sample's equal rows."""
        return Types.of(self.sample, self.relation, self.costs)

    @property
    def kind(self) -> Kind:
        if not isinstance(self.hypotheses, Free):
            return Kind.FINITE if isinstance(self.hypotheses, Finite) else Kind.SCORECARD
        # Their Proposition 3, which holds of best reports too if the rule may accept those.
        one_cut = self.relation.transitive if self.observed else self.relation.has_best_reports
        if not (self.compatible_only or one_cut):
            return Kind.FREE_IA
        return Kind.GRAPH_CUT if isinstance(self.relation, Network) else Kind.TABLE_CUT

    def statement(self) -> dict[str, Any]:
        stated = [constraint.statement() for constraint in self.constraints]
        side = {"constraints": stated, "randomized": self.randomized} if stated else {}
        return (
            of_sample(self.sample)
            | side
            | {
                "problem": "ic" if self.compatible_only else "ia",
                "reporting": of_relation(self.relation),
                "class": self.hypotheses.statement(),
                "costs": self.costs,
                "forced": self.forced,
            }
        )

    @property
    def observed(self) -> bool:
        """Whether the rule may accept only rows of the sample."""
        return self.hypotheses == Free("observed")

    @property
    def forced(self) -> tuple[Array, Array]:
        """The rows that must be accepted, and refused."""
        return np.empty(0, np.intp), np.empty(0, np.intp)

    @property
    def unit(self) -> float:
        _, scale, exact = whole_units(self.sample, self.costs)
        return 1 / scale / self.sample.total if exact and not self.allows_mixtures else 0.0

    def refuse_undirected(self) -> None:
        """Refuse moves that leave people no one best report, and say what the data suggest."""
        if self.compatible_only or self.relation.has_best_reports:
            return
        if isinstance(self.relation, Network):
            raise InputError(
                "This needs each person to have a best report; give a transitive graph."
            )
        pairs = zip(self.relation.features, self.relation.columns(self.sample.X), strict=True)
        cures = (
            "better = "
            f'"{"higher" if evident_direction(values, self.sample)[0] > 0 else "lower"}" '
            f"for {feature.name!r}"
            for feature, values in pairs
            if not feature.move.has_best_report
        )
        raise InputError(
            f"A bounded move needs a direction here; the data suggest {' and '.join(cures)}."
        )

    def if_nobody_lies(self, rule: Classifier) -> dict[str, float] | None:
        if (
            not any(f.move.inflates for f in getattr(self.relation, "features", ()))
            or self.compatible_only
        ):
            return None
        if isinstance(rule, Mixture) and not (rule.single or rule.by_draw):
            return None
        accepted, sample = self.outcomes(rule, truthful=True), self.sample
        return {
            "error": self.errors(accepted) / sample.total,
            "approved": float(sample.weights @ accepted) / sample.total,
        }

    def outcomes(self, classifier: Classifier, truthful: bool = False) -> Array:
        X, counted = self.sample.X, self.counted
        run = classifier.predict if truthful else classifier.outcome
        if counted is None:
            return run(X) > 0
        accepted = np.zeros(len(X), bool)
        accepted[counted] = run(X.take(counted))
        return accepted

    @property
    def on_listed_space(self) -> bool:
        """Whether a finite class's list of reports is taken to be all that there are."""
        listed = isinstance(self.hypotheses, Finite) and self.hypotheses.reports is not None
        extended = isinstance(self.relation, Network) or self.relation.transitive
        return listed and not (self.compatible_only and extended)

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        notes = unusable_columns(self.relation) if self.compatible_only else []
        notes += self._constraint_notes(figures)
        if self.observed:
            notes.append("Only rows of the sample may be accepted; other reports might do better.")
        if isinstance(self.hypotheses, Finite) and self.hypotheses.reports is None:
            notes.append("The candidates are known only on the rows of the sample.")
        if self.compatible_only and self.on_listed_space:
            notes.append("The rule is incentive compatible only if no report is off the list.")
        if isinstance(self.relation, Network) and isinstance(self.reporting, Graph):
            added = len(self.relation.graph) - len(self.reporting)
            notes += [f"{added:,} of the sample's nodes are in no edge."] * bool(added)
        return notes


@dataclass(frozen=True, eq=False)
class IAERM(StrategicERM):
    r"""Incentive-aware ERM: least error once everyone makes their best report.

    .. math:: \min_{f \in H} \sum_i w_i \, \big|\max_{x_i \to x'} f(x') - y_i\big|

    Parameters
    ----------
    sample : Sample
    reporting : Moves or Graph
    hypotheses : Free, Finite or Scorecards
    false_positive, false_negative : float
        The cost of each kind of error.
    constraints : list of ApprovalRate, BadRate, Parity or Linear
        Conditions on the outcomes, which the rule must meet.
    randomized : bool
        Find the best mixture that meets the constraints on average.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2]}, [0, 1])
    >>> rule = ermopt.solve(ermopt.IAERM(sample, [{"up": 1}])).classifier
    >>> rule.report(sample.X).to_dict()
    {'x': [1, 3]}
    """

    compatible_only = False


@dataclass(frozen=True, eq=False)
class ICERM(StrategicERM):
    r"""Incentive-compatible ERM: least error among rules that no misreport can beat.

    .. math:: \min_{f \in H} \sum_i w_i \, |f(x_i) - y_i|
              \quad \text{with} \quad x \to x' \Rightarrow f(x) \ge f(x')

    Parameters
    ----------
    sample : Sample
    reporting : Moves or Graph
    hypotheses : Free, Finite or Scorecards
    false_positive, false_negative : float
        The cost of each kind of error.
    must_accept, must_reject : array of bool, optional
        For the free class, the rows to accept or refuse whatever the data say.
    constraints : list of ApprovalRate, BadRate, Parity or Linear
        Conditions on the outcomes, which the rule must meet.
    randomized : bool
        Find the best mixture that meets the constraints on average.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Sections 4.1 and 4.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"])).objective
    0.25
    """

    _: KW_ONLY
    must_accept: Any = None
    must_reject: Any = None

    compatible_only = True

    def cautions(self) -> list[tuple[str, str]]:
        return against_the_data(self.sample, self.reporting, self.relation)

    def _bound(self) -> Relation:
        if self.observed:
            raise InputError('An IC rule covers every report; leave out reports = "observed".')
        for name in ("must_accept", "must_reject"):
            if (given := getattr(self, name)) is None:
                continue
            column = given if isinstance(given, Column) else Column.of(given, name)
            if len(column) != len(self.sample) or not isinstance(self.hypotheses, Free):
                raise InputError(f"{name} needs the free class, and a 0 or 1 for every row.")
            self.sample.refuse_misaligned(**{name: given})
            marks = replace(column, numbers=np.where(column.blank, 0, column.numbers))
            self._set(**{name: frozen(marks.binary("mark a row with 1, and the others with 0"))})
        relation, required = super()._bound(), self.forced[0]
        if isinstance(relation, Encoding) and len(required) and relation.requires:
            lacking = required[relation.lacking(relation.columns(self.sample.X))[required]]
            for row in lacking[:1]:
                raise InputError(
                    f"Row {self.sample.X.row_number(row)} must be accepted, but lacks a "
                    "required value; fill it in."
                )
        return relation

    @property
    def forced(self) -> tuple[Array, Array]:
        required, barred = (() if m is None else m for m in (self.must_accept, self.must_reject))
        weights, marked = self.sample.weights, map(np.flatnonzero, (required, barred))
        accepted, refused = (rows[weights[rows] > 0] for rows in marked)
        return accepted, refused

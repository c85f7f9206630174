"""Learning when people misreport: the two problems of Zhang and Conitzer."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ermopt.formulations.classifier import Classifier, Constant
from ermopt.formulations.closure import Closure
from ermopt.formulations.contradictions import NoCandidate, forced_pair
from ermopt.formulations.cover import Cover
from ermopt.formulations.fingerprint import fingerprint
from ermopt.formulations.hypotheses import Finite, Free, Scorecards
from ermopt.formulations.listed import ListedRule
from ermopt.formulations.menu import Menu
from ermopt.formulations.order import order_of, unusable_columns
from ermopt.formulations.people import People
from ermopt.formulations.problem import (
    TOLERANCE,
    Answer,
    Certificate,
    Check,
    Finding,
    Problem,
    number,
)
from ermopt.formulations.program import Program
from ermopt.formulations.scorecard import Cards
from ermopt.formulations.stakes import Stakes, whole_units
from ermopt.instances.arrays import Array, frozen, mask_of
from ermopt.instances.columns import Column
from ermopt.instances.errors import InputError
from ermopt.instances.graph import Graph
from ermopt.instances.network import Network
from ermopt.instances.reporting import Relation, as_reporting, bind
from ermopt.instances.rows import find_rows
from ermopt.instances.sample import Sample


@dataclass(frozen=True, eq=False)
class StrategicERM(Problem):
    """What `ICERM` and `IAERM` share."""

    sample: Sample
    reporting: Any
    hypotheses: Free | Finite | Scorecards = Free()  # noqa: RUF009  (it is immutable)
    _: KW_ONLY
    false_positive: float = 1.0
    false_negative: float = 1.0
    relation: Relation = field(init=False, compare=False, repr=False)

    compatible_only: ClassVar[bool]

    def __post_init__(self) -> None:
        if not isinstance(self.sample, Sample):
            raise InputError("The first argument is not a sample; give ermopt.Sample(X, y).")
        if not isinstance(self.hypotheses, Free | Finite | Scorecards):
            raise InputError(f"The class is {self.hypotheses!r}; give Free, Finite or Scorecards.")
        self._set(
            reporting=as_reporting(self.reporting),
            false_positive=number(self.false_positive, "false_positive", strict=True),
            false_negative=number(self.false_negative, "false_negative", strict=True),
        )
        self._set(relation=self._bound())

    def _bound(self) -> Relation:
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

    @cached_property
    def counted(self) -> Array | None:
        """The rows that have weight or are forced; None if all do."""
        counted = self.sample.weights > 0
        counted[np.concatenate(self.forced)] = True
        return None if counted.all() else counted

    @property
    def costs(self) -> tuple[float, float]:
        """The cost of a false positive, and of a false negative."""
        return self.false_positive, self.false_negative

    @cached_property
    def people(self) -> People:
        """The sample, with equal rows merged."""
        return People.of(self.sample, self.relation, self.costs)

    @property
    def is_closure(self) -> bool:
        """Whether a minimum cut solves it: free IC ERM, or free IA ERM with transitive moves."""
        return isinstance(self.hypotheses, Free) and (
            self.compatible_only or self.relation.transitive
        )

    @property
    def observed(self) -> bool:
        """Whether the rule may accept only rows of the sample."""
        return self.hypotheses == Free("observed")

    @property
    def forced(self) -> tuple[Array, Array]:
        """The rows that must be accepted, and refused."""
        return np.empty(0, np.intp), np.empty(0, np.intp)

    @cached_property
    def closure(self) -> Closure:
        """The problem over all incentive-compatible rules."""
        order = order_of(self.relation, self.sample.X)
        stakes = Stakes.of(self.sample, order.point, len(order), self.costs)
        required, barred = (order.point[rows] for rows in self.forced)
        publish = self._observed_rule if self.observed else None
        return Closure(order, stakes, required, barred, self.sample.total, publish)

    def _observed_rule(self, accepted: Array) -> ListedRule:
        chosen = accepted[self.closure.order.point[self.people.ids]]
        return ListedRule(self.relation, self.people.values[chosen])

    @cached_property
    def cover(self) -> Cover:
        """The problem over all rules."""
        return Cover(self.people, self.observed)

    @cached_property
    def model(self) -> Closure | Cover | Menu | Cards:
        """The formulation for this problem's class."""
        if isinstance(self.hypotheses, Finite):
            return Menu.of(self.hypotheses, self.people, self.sample.X, self.compatible_only)
        if isinstance(self.hypotheses, Scorecards):
            return Cards.of(self.people, self.hypotheses.max_weight, self.compatible_only)
        return self.closure if self.compatible_only else self.cover

    @property
    def _menu(self) -> Menu | None:
        model = self.model if isinstance(self.hypotheses, Finite) else None
        return model if isinstance(model, Menu) else None

    def program(self, formulation: str = "auto") -> Program:
        """State the problem as an LP or a MILP.

        Parameters
        ----------
        formulation : {"auto", "strong", "textbook"}
            For free IA ERM. The default is the closure LP if the moves are transitive, else strong.
        """
        if formulation == "auto":
            return (self.closure if self.is_closure else self.model).program()
        if not isinstance(self.model, Cover):
            raise InputError("Only free IA ERM has a choice of formulation; leave that option out.")
        return self.model.program(formulation)

    @cached_property
    def unit(self) -> float:
        _, scale, exact = whole_units(self.sample, self.costs)
        return 1 / scale / self.sample.total if exact else 0.0

    @property
    def tolerance(self) -> float:
        # In step with the costs; under one unit where there are units; and above rounding.
        loosest = TOLERANCE * min(*self.costs, 10.0)
        return max(min(loosest, self.unit / 2 or loosest), 1e-14 * min(max(self.costs), 1e8))

    def errors(self, accepted: Array) -> float:
        """Return the weighted errors of one outcome a row."""
        return float(np.dot(self.costs, self.sample.mistakes(accepted)))

    def outcomes(self, classifier: Classifier) -> Array:
        """Run a classifier on the rows that count, as people respond to it."""
        X, counted = self.sample.X, self.counted
        if counted is None:
            return classifier.admits(X)
        accepted = np.zeros(len(X), bool)
        accepted[counted] = classifier.admits(X.take(counted))
        return accepted

    def class_checks(self, classifier: Classifier) -> Iterator[Check]:
        """Check that a classifier is allowed, and that `outcomes` is right about it."""
        expected = getattr(classifier, "relation", None)
        listed = self._menu is not None and self._menu.complete
        if expected is None or (self.compatible_only and not listed):
            yield Check("the rule is incentive compatible", classifier.loopholes(self.relation))
        else:
            pair = (getattr(each, "published", each) for each in (expected, self.relation))
            same = expected is self.relation or len(set(map(fingerprint, pair))) == 1
            yield Check("the rule expects these moves", float(not same))
        if self.hypotheses != Free():
            yield Check("the rule is in the class", float(not self._contains(classifier)))

    def evaluate(self, classifier: Classifier) -> Finding:
        checks, accepted = list(self.class_checks(classifier)), self.outcomes(classifier)
        required, barred = self.forced
        if len(required) or len(barred):
            disobeyed = (~accepted[required]).sum() + accepted[barred].sum()
            checks.append(Check("the forced rows are obeyed", float(disobeyed)))
        errors, total = self.errors(accepted), self.sample.total
        figures: dict[str, Any] = {"errors": errors, "rows": len(accepted), "total_weight": total}
        if self._menu is not None:
            figures["candidate"] = self._menu.identify(classifier)
        return Finding(errors / total, tuple(checks), figures)

    def _contains(self, classifier: Classifier) -> bool:
        if isinstance(self.model, Menu):
            return self.model.identify(classifier) is not None
        if isinstance(self.model, Cards):
            return self.model.contains(classifier)
        return isinstance(classifier, ListedRule) and bool(
            (find_rows(self.people.values, classifier.reports) >= 0).all()
        )

    def fallback(self) -> Answer:
        if (contradiction := self.contradiction()) is not None:
            return Answer(None, contradiction)
        if any(map(len, self.forced)):
            order = self.closure.order
            return Answer(
                self.closure.rule(order.above(mask_of(self.closure.required, len(order))))
            )
        model = None if isinstance(self.hypotheses, Free) else self.model
        if isinstance(model, Menu):
            return Answer(model.rule(model.allowed[0]))
        if isinstance(model, Cards):
            return Answer(model.rule(0 * model.most))
        if self.observed:
            return Answer(ListedRule(self.relation, np.empty((0, len(self.relation.names)))))
        everyone = np.ones(len(self.sample), bool)
        return Answer(Constant(self.errors(everyone) < self.errors(~everyone)))

    def contradiction(self) -> Certificate | None:
        return NoCandidate() if self._menu is not None and not len(self._menu.allowed) else None

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        notes = unusable_columns(self.relation) if self.compatible_only else []
        if self.observed:
            notes.append("Only rows of the sample may be accepted; other reports might do better.")
        if isinstance(self.hypotheses, Finite) and self.hypotheses.reports is None:
            notes.append("The candidates are known only on the rows of the sample.")
        if self.compatible_only and self._menu is not None and self._menu.complete:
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
    """

    _: KW_ONLY
    must_accept: Any = None
    must_reject: Any = None

    compatible_only = True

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
        return super()._bound()

    @property
    def forced(self) -> tuple[Array, Array]:
        required, barred = (() if m is None else m for m in (self.must_accept, self.must_reject))
        return np.flatnonzero(required), np.flatnonzero(barred)

    def contradiction(self) -> Certificate | None:
        required, barred = self.forced
        if not len(required) or not len(barred):
            return super().contradiction()
        return forced_pair(self.closure.order, required, barred)

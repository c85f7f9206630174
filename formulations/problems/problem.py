"""The one learning problem: a class, a response, an objective and limits."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.problems.constraints import Constraint, Limit
from ermopt.formulations.problems.cutoff_table import cutoff_columns
from ermopt.formulations.problems.fairness import Fairness
from ermopt.formulations.problems.formulation import formulation_for
from ermopt.formulations.problems.hypothesis_class import HypothesisClass
from ermopt.formulations.problems.kinds import AMOUNTS, CUTS, HULLS, LISTS, Kind
from ermopt.formulations.problems.losses import Loss
from ermopt.formulations.problems.objective import Cost, Objective
from ermopt.formulations.problems.response import Incentives, Response, as_marks
from ermopt.formulations.problems.tier_share import TierShare
from ermopt.formulations.programs.program import Program
from ermopt.formulations.stored.fingerprint import of_relation, of_sample
from ermopt.formulations.stored.schema import digest
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import GivenReporting, Relation, as_reporting
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.types import Types

# The gap, as a share of the total weight, that counts as closed where the data are not whole.
TOLERANCE = 1e-7
_MOST_TOLERANCE = 1e-6
_ROUNDING = 1e-14  # of the objective, for each unit of cost


@dataclass(frozen=True, eq=False)
class Problem:
    """Least cost on a sample, within a class of rules and some limits, once people respond.

    `ICERM`, `IAERM`, `FairERM`, `TierERM` and `AmountERM` are the ways to write one. It holds only
    what was given: each solver, and the checker, builds its own model of it.

    Attributes
    ----------
    hypotheses : HypothesisClass
        Which rules there are.
    response : Response or None
        What people do about a rule; None if they do nothing.
    objective : Objective
        What refusing and approving each row costs.
    loss : Loss or None
        In its place, if the outcomes are tiers or amounts, what each of those costs each row.
    constraints, fairness
        The limits: rows on the outcomes, and any on the index.
    randomized : bool
        Whether a mixture of rules is allowed.

    Examples
    --------
    >>> ermopt.examples.savings().objective.gains
    array([-1.,  1., -1., -1.,  1.,  1., -1.,  1.])
    """

    sample: Sample
    _: KW_ONLY
    reporting: GivenReporting | None = None
    hypotheses: HypothesisClass
    incentives: Incentives = Incentives.AWARE
    false_positive: Cost = 1.0
    false_negative: Cost = 1.0
    loss: Loss | None = field(default=None, repr=False)
    constraints: Sequence[Constraint] = ()
    fairness: Fairness | None = None
    randomized: bool = False
    must_accept: ArrayLike | Column | None = None
    must_reject: ArrayLike | Column | None = None
    seed: int = 0
    response: Response | None = field(init=False, repr=False)
    _objective: Objective | None = field(init=False, repr=False, default=None)
    _memo: dict[object, object] | None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        self._check_settings()
        self._set(constraints=tuple(self.constraints), randomized=bool(self.randomized))
        if self.loss is None:
            costs = self.false_positive, self.false_negative
            self._set(_objective=Objective.of(self.sample, *costs))
        self._set(hypotheses=self.hypotheses.fitted_to(self))
        reporting = None if self.reporting is None else as_reporting(self.reporting)
        self._set(response=self.hypotheses.response(self.sample, reporting, self.incentives))
        if self.response is not None:
            self._set(reporting=self.response.reporting, incentives=self.response.incentives)
        if self.costly and not self.hypotheses.takes_budget:
            raise InputError(
                f"{type(self.hypotheses).__name__} does not say that its rules expect a budget; "
                "leave the budget out, or make them do so and set takes_budget = True."
            )
        if self.must_accept is not None or self.must_reject is not None:
            self._force_rows()
        _ = self.limits  # so that one that does not fit the sample is refused now

    def _check_settings(self) -> None:
        if not isinstance(self.sample, Sample):
            raise InputError("The first argument is not a sample; give ermopt.Sample(X, y).")
        if not isinstance(self.hypotheses, HypothesisClass):
            raise InputError(
                f"The class is {self.hypotheses!r}; give Free, Finite, Scorecards, Thresholds, "
                "Learner or another HypothesisClass."
            )
        given = self.constraints
        is_list = isinstance(given, list | tuple)
        if self.loss is not None and not (is_list and len(self.tier_shares) == len(given)):
            raise InputError("For tiers, constraints must be a list of TierShare.")
        if is_list and self.loss is None and self.tier_shares:
            raise InputError("TierShare is for TierERM; here, use ApprovalRate.")
        if not is_list or not all(isinstance(c, Constraint) for c in given):
            raise InputError(
                "constraints must be a list of ApprovalRate, BadRate, Parity, GroupError or Linear."
            )
        if not isinstance(self.randomized, bool | np.bool_):
            raise InputError("randomized is not true or false; make it one.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError("seed is not a whole number of 0 or more; make it one.")
        if self.limits_between_groups and self.sample.groups is None:
            raise InputError("between_gamma needs groups; give the sample some.")

    def _force_rows(self) -> None:
        if self.response is None or not self.is_cut:
            raise InputError("Forcing rows needs the free class, and a 0 or 1 for every row.")
        accept = as_marks(self.must_accept, "must_accept", self.sample)
        reject = as_marks(self.must_reject, "must_reject", self.sample)
        response = self.response.forcing(self.sample, accept, reject)
        self._set(must_accept=accept, must_reject=reject, response=response)

    def _set(self, **values: object) -> None:
        """Normalise fields of a frozen problem as it is made."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    # The class

    @cached_property
    def plain_kind(self) -> Kind:
        """The kind of the same problem without its limits."""
        return self.hypotheses.kind(self)

    @property
    def kind(self) -> Kind:
        """Its kind, by which solvers say what they can do. Gamma changes it; constraints do not."""
        if self.fairness is None:
            return self.plain_kind
        mixture, one_rule = self._fair_kinds
        return mixture if self.randomized else one_rule

    @property
    def _fair_kinds(self) -> tuple[Kind, Kind]:
        if self.limits_between_groups:
            return Kind.TWO_LIMIT_MIXTURE, Kind.LISTED_RULE if self.listed else Kind.TWO_LIMIT_RULE
        if self.listed:
            return Kind.LISTED_MIXTURE, Kind.LISTED_RULE
        if self.is_cut and not self.objective.by_row:
            return Kind.IC_MIXTURE, Kind.IC_RULE
        if not self.hypotheses.exact and not self.objective.by_row:
            return Kind.LEARNER_MIXTURE, Kind.LEARNER_RULE
        return Kind.PRICED_MIXTURE, Kind.PRICED_RULE

    @property
    def is_cut(self) -> bool:
        """Whether, without its limits, it is a minimum cut."""
        return self.plain_kind in CUTS

    @property
    def listed(self) -> bool:
        """Whether the class is a list, however long."""
        return self.plain_kind in LISTS

    # The response

    @property
    def responding(self) -> Response:
        """The `response`, for code that needs one."""
        if self.response is None:
            raise InputError("This needs moves or a graph, and the problem has neither; give some.")
        return self.response

    @property
    def relation(self) -> Relation:
        """Who can report what."""
        return self.responding.relation

    @property
    def encoding(self) -> Encoding:
        """The `relation`, for code that needs columns."""
        if not isinstance(self.relation, Encoding):
            raise InputError("This needs moves on a table's columns, and not a graph.")
        return self.relation

    @property
    def budget(self) -> Budget | None:
        """What people can spend on their moves; None if those are free."""
        return None if self.response is None else self.response.budget

    @property
    def costly(self) -> bool:
        """Whether there is a `budget`, and it makes a difference to which rule is best."""
        return self.response is not None and self.relation.budget is not None

    @property
    def compatible_only(self) -> bool:
        """Whether no lie may pay."""
        return self.response is not None and self.response.compatible

    @property
    def forced(self) -> tuple[Array, Array]:
        """The rows that must be approved, and refused."""
        if self.response is None:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        return self.response.required, self.response.barred

    @property
    def eligible(self) -> Array:
        """The rows that have weight, and that lack no required value."""
        counted = self.sample.weights > 0
        return counted if self.response is None else counted & ~self.response.lacking(self.sample)

    def types(self) -> Types:
        """Merge the sample's equal rows."""
        return Types.of(self.sample, self.relation, self.objective.units)

    def outcomes(self, classifier: Classifier, truthful: bool = False) -> Array:
        """Run one rule on the sample, as people respond to it or are `truthful`."""
        return self.hypotheses.outcomes(self, classifier, truthful)

    def if_nobody_lies(self, rule: Classifier) -> dict[str, float] | None:
        """If a rule expects inflated reports, return its error and approval rate on honest ones."""
        if self.response is None or self.compatible_only or isinstance(self.relation, Network):
            return None
        if not self.costly and not any(feature.move.inflates for feature in self.relation.features):
            return None
        if isinstance(rule, Mixture) and not (rule.single or rule.by_draw):
            return None
        approved = self.outcomes(rule, truthful=True)
        sample = self.sample
        if self.loss is not None:
            return {"loss": self.errors(approved) / sample.total}
        return {
            "error": self.errors(approved) / sample.total,
            "approved": float(sample.weights @ approved) / sample.total,
        }

    # The objective

    @property
    def objective(self) -> Objective:
        """What refusing and approving each row costs, for code that needs yes or no."""
        if self._objective is None:
            raise InputError(
                f"This needs yes-or-no decisions, and the problem has {self.graded.scale.noun}; "
                "give an ICERM, IAERM or FairERM."
            )
        return self._objective

    @property
    def graded(self) -> Loss:
        """The `loss`, for code that needs one."""
        if self.loss is None:
            raise InputError("This needs tiers or amounts; give a TierERM or an AmountERM.")
        return self.loss

    def errors(self, approved: Array) -> float:
        """Return the cost of one outcome a row, before it is divided by the total weight."""
        if self.loss is not None:
            return self.loss.total(approved)
        return self.objective.of_outcomes(approved)

    @property
    def least_objective(self) -> float:
        """A bound that needs no proof: the objective if each row had its own best outcome."""
        return 0.0 if self.loss is None else self.loss.floor / self.sample.total

    def error_and_index(self, p: Array, q: Array) -> tuple[Array, Array]:
        """Measure rules that have shares p of false positives and q of false negatives."""
        false_positive, false_negative = self.objective.by_kind
        return false_positive * p + false_negative * q, self.fair.entropy.of_shares(p, q)

    @property
    def unit(self) -> float:
        """The step between possible objectives; 0 if there is none."""
        if self.loss is not None or self.fairness is not None or self.allows_mixtures:
            return 0.0
        if not self.objective.units.exact:
            return 0.0
        return 1 / self.objective.units.scale / self.sample.total

    @property
    def tolerance(self) -> float:
        """The largest gap that counts as closed."""
        if self.loss is not None:
            return (TOLERANCE * self.loss.at_stake + _ROUNDING * self.loss.size) / self.sample.total
        least, greatest = self.objective.extremes
        tolerance = TOLERANCE * least
        if self.unit:
            tolerance = min(tolerance, self.unit / 2)
        return min(max(tolerance, _ROUNDING * greatest), _MOST_TOLERANCE)

    # The limits

    @cached_property
    def limits(self) -> list[Limit]:
        """Each side of each constraint, on the sample."""
        return [limit for each in self.constraints for limit in each.limits(self.sample)]

    @property
    def tier_shares(self) -> list[TierShare]:
        """The constraints on tiers."""
        return [each for each in self.constraints if isinstance(each, TierShare)]

    @property
    def fair(self) -> Fairness:
        """The `fairness`, for code that needs one."""
        if self.fairness is None:
            raise InputError("This needs a limit on the index; give a FairERM.")
        return self.fairness

    @property
    def limits_between_groups(self) -> bool:
        """Whether it has a between_gamma."""
        return self.fairness is not None and self.fairness.between_gamma is not None

    @property
    def is_plain(self) -> bool:
        """Whether it has no limit of any kind."""
        return not self.constraints and self.fairness is None

    @property
    def needs_columns(self) -> bool:
        """Whether its limits are more than a hull, or a list of indices, can keep to."""
        if self.constraints:
            return True
        return self.fairness is not None and not self.listed and self.kind not in HULLS

    @property
    def allows_mixtures(self) -> bool:
        """Whether the answer may be a mixture. Without limits, none beats its best member."""
        return self.randomized and not self.is_plain

    def refuse_idle_limits(self) -> None:
        """Refuse a limit that no rule could break, since it would pass for a guarantee."""
        for limit in self.limits:
            if not len(limit.rows.limits):
                raise InputError(
                    f"The limit on the {limit.quantity} compares no two groups, since fewer than "
                    "two have rows of the label that it needs; check the groups, or leave it out."
                )

    def cutoff_columns(self, rule: ScoreRule, most: int) -> dict[str, Array]:
        """Return the columns of `ScoreRule.cutoffs`."""
        self.refuse_idle_limits()
        return cutoff_columns(self, rule, most)

    # Related problems

    def restated(self, **changes: object) -> Problem:
        """Return the problem with any of `Problem`'s own fields changed."""
        given: dict[str, Any] = dict(zip(_GIVEN, attrgetter(*_GIVEN)(self), strict=True))
        given.update(changes)
        return Problem(**given)

    def without_limits(self, **changes: object) -> Problem:
        """Return the same class, response and objective, with no limit."""
        return self.restated(constraints=(), fairness=None, randomized=False, **changes)

    def with_gains(self, gains: Array) -> Problem:
        """Return the plain problem in which approving each row gains so much; 0 leaves it out."""
        relabelled = Sample(self.sample.X, gains > 0, np.abs(gains))
        return self.without_limits(sample=relabelled, false_positive=1.0, false_negative=1.0)

    def with_limit(self, place: int, value: float) -> Self:
        """Return the same with one limit changed; gamma and between_gamma come after `limits`."""
        if place == len(self.limits):
            return self.with_fairness(replace(self.fair, gamma=value))
        if place > len(self.limits):
            return self.with_fairness(replace(self.fair, between_gamma=value))
        constraints = list(self.constraints)
        owners = [k for k, each in enumerate(constraints) for _ in each.limits(self.sample)]
        constraints[owners[place]] = constraints[owners[place]].at(self.limits[place].key, value)
        return replace(self, constraints=constraints)

    def with_fairness(self, fairness: Fairness) -> Self:
        """Return the same with other limits on the index, without binding its moves again."""
        other = copy(self)
        other._set(fairness=fairness)
        vars(other).pop("fingerprint", None)
        return other

    def at(self, gamma: float) -> Self:
        """Return the same problem with another gamma."""
        return self.with_limit(len(self.limits), gamma)

    # For solvers and the checker

    def program(self, formulation: str = "plain", integer: bool = False) -> Program:
        """State the problem as a linear or mixed-integer program.

        Parameters
        ----------
        formulation : str
            In ``plain``, every point is an allowed decision, so rows may be added to it. ``auto``
            is the smaller form that solvers are given, which only has the same optimum.
        integer : bool
            Make an LP's variables whole, so that it gives one rule whatever is added.
        """
        self.refuse_idle_limits()
        program = formulation_for(self, formulation).build(self)
        if integer and self.kind in AMOUNTS:
            raise InputError("Amounts need not be whole; leave out integer, or use TierERM.")
        if integer and not program.integer.any():
            return replace(program, integer=~program.integer, integral=True)
        return program

    def for_checker(self) -> Self:
        """Return a copy without cached values, which no solver is ever handed."""
        fresh = _as_given(self)
        fresh._set(_memo={})
        return fresh

    def once[T](self, compute: Callable[[Self], T]) -> T:
        """Return ``compute(self)``. The checker's copy computes each such thing only once."""
        if self._memo is None:
            return compute(self)
        if compute not in self._memo:
            self._memo[compute] = compute(self)
        return cast(T, self._memo[compute])

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the data and the settings."""
        return digest(self.statement())

    def statement(self) -> dict[str, object]:
        """Return everything that defines it. The keys are part of the stored format."""
        stated: dict[str, object] = of_sample(self.sample)
        stated["class"] = self.hypotheses.statement()
        stated["reporting"] = None if self.response is None else of_relation(self.relation)
        if isinstance(self.reporting, Moves) and self.reporting.budget is not None:
            stated["budget"] = self.reporting.budget.statement()
        if self.constraints:
            stated["constraints"] = [constraint.statement() for constraint in self.constraints]
        if self.loss is not None:
            del stated["y"]  # it follows from the loss
            return stated | {"problem": self.incentives.value, "loss": self.loss.statement()}
        if not self.is_plain:
            stated["randomized"] = self.randomized
        if self.fairness is None or not self.objective.counts_errors:
            stated["costs"] = self.objective.costs
        if self.fairness is None:
            return stated | {
                "problem": "ic" if self.compatible_only else "ia",
                "forced": self.forced,
            }
        entropy = self.fairness.entropy
        return stated | {
            "problem": "fair",
            "index": np.array([entropy.alpha, entropy.a, entropy.c], float),
            "limits": np.array(self.fairness.gammas, float),
            "seed": str(self.seed),
        }


_GIVEN = [each.name for each in fields(Problem) if each.init]


def _as_given[T](value: T) -> T:
    """Copy the fields that were given, and none of the values cached beside them."""
    parts = Response | Objective | Loss | Sample | Network | Graph | Encoding
    if not isinstance(value, Problem | parts):
        return value
    fresh = object.__new__(type(value))
    names = {each.name for each in fields(value)}
    vars(fresh).update({k: _as_given(v) for k, v in vars(value).items() if k in names})
    return cast(T, fresh)

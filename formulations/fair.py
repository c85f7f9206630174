"""Fair ERM by generalized entropy: the problem of Jin and Lee."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from ermopt.formulations.classifier import Classifier, Constant
from ermopt.formulations.closure import Closure
from ermopt.formulations.entropy import Entropy
from ermopt.formulations.groups import Groups
from ermopt.formulations.hypotheses import Finite, IncentiveCompatible, Learner, Thresholds
from ermopt.formulations.members import ColumnRule, Fitted, Mixture, Threshold
from ermopt.formulations.menu import Menu
from ermopt.formulations.order import unusable_columns
from ermopt.formulations.pool import Limits, Pool, slack, threshold_pool
from ermopt.formulations.problem import Answer, Check, Finding, Problem, number
from ermopt.formulations.program import Program
from ermopt.formulations.strategic import IAERM, ICERM, StrategicERM
from ermopt.instances.arrays import Array
from ermopt.instances.columns import Column
from ermopt.instances.errors import InputError
from ermopt.instances.frames import Schema
from ermopt.instances.graph import Graph
from ermopt.instances.moves import Moves
from ermopt.instances.sample import Sample


@dataclass(frozen=True, eq=False)
class FairERM(Problem):
    r"""Least error with a generalized entropy index of at most gamma.

    .. math:: \min_{D \in \Delta H} \sum_h D_h R(h) \quad \text{with} \quad
              \sum_h D_h I_\alpha(h) \le \gamma

    Parameters
    ----------
    sample : Sample
    hypotheses : Thresholds, Finite, Learner, or Moves or Graph
        A reporting structure stands for all of its incentive-compatible classifiers.
    gamma : float
    alpha, a, c : float
        As in `generalized_entropy`.
    randomized : bool
        Whether a mixture of classifiers is allowed.
    between_gamma : float, optional
        For thresholds and finite classes, a limit on the between-group term too.
    reporting : Moves or Graph, optional
        With a finite class, judge each candidate by people's outcomes once they respond.
    seed : int
        Seeds a learner, and a mixture's `draw`.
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
    reporting: Any = None
    seed: int = 0
    entropy: Entropy = field(init=False, compare=False, repr=False)
    strategic: StrategicERM | None = field(init=False, compare=False, repr=False)
    schema: Schema = field(init=False, compare=False, repr=False, default=Schema((), False))
    inputs: Any = field(init=False, compare=False, repr=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.hypotheses, Moves | Graph):
            self._set(hypotheses=IncentiveCompatible(), reporting=self.hypotheses)
        self._set(entropy=Entropy(self.alpha, self.a, self.c), gamma=number(self.gamma, "gamma"))
        self._check_settings()
        if self.learned:  # now, since a worker is not sent the user's frame
            schema = Schema.of(self.sample.X, self.hypotheses.composite)
            self._set(schema=schema, inputs=schema.input(self.sample.X))
        elif isinstance(self.hypotheses, Finite) and self.hypotheses.reports is None:
            self.sample.refuse_misaligned(predictions=self.hypotheses.predictions)
        strategic: StrategicERM | None = None
        if self.reporting is not None and self.listed:
            strategic = IAERM(self.sample, self.reporting, self.hypotheses)
        elif self.reporting is not None:
            strategic = ICERM(self.sample, self.reporting)
        self._set(strategic=strategic, reporting=strategic and strategic.reporting)

    def _check_settings(self) -> None:
        kind, gamed = type(self.hypotheses), self.reporting is not None
        between = self.between_gamma is not None
        for wrong, message in (
            (
                not isinstance(self.sample, Sample),
                "The first argument is not a sample; give Sample(X, y).",
            ),
            (
                kind not in (Thresholds, Finite, Learner, IncentiveCompatible),
                f"The class is {self.hypotheses!r}; give Thresholds, Finite, Learner or Moves.",
            ),
            (
                self.a == self.c and not self.alpha,
                "With alpha = 0 and a = c, one false negative makes the index infinite; raise c.",
            ),
            (
                not isinstance(self.randomized, bool | np.bool_),
                "randomized is not true or false; make it one.",
            ),
            (
                not isinstance(self.seed, Integral) or self.seed < 0,
                "seed is not a whole number of 0 or more; make it one.",
            ),
            (
                kind is IncentiveCompatible and not gamed,
                "The IC class needs a reporting structure; give moves or a graph.",
            ),
            (
                kind in (Thresholds, Learner) and gamed,
                "This class takes no account of misreports; use the IC class or a finite one.",
            ),
            (
                between and not self.listed,
                "between_gamma needs thresholds or a finite class; leave it out.",
            ),
            (
                between and getattr(self.sample, "groups", None) is None,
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

    def at(self, gamma: float) -> "FairERM":
        """Return the same problem with another gamma, keeping what has been computed."""
        other = object.__new__(FairERM)
        other.__dict__.update(self.__dict__)
        other._set(gamma=number(gamma, "gamma"))
        other.__dict__.pop("fingerprint", None)
        return other

    def __getstate__(self) -> dict[str, Any]:
        # The pool holds closures, and is quick to make again.
        return {name: value for name, value in self.__dict__.items() if name != "pool"}

    @property
    def limits(self) -> Limits:
        """gamma and `between_gamma`."""
        return Limits(self.gamma, inf if self.between_gamma is None else self.between_gamma)

    @property
    def listed(self) -> bool:
        """Whether the class is a list: thresholds or a finite class."""
        return isinstance(self.hypotheses, Thresholds | Finite)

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

    @property
    def closure(self) -> Closure:
        """The order and weights of the IC class."""
        if not isinstance(self.strategic, ICERM):
            raise InputError("This needs the IC class; give moves or a graph as the class.")
        return self.strategic.closure

    @cached_property
    def groups(self) -> Groups | None:
        """The sample's groups, if it has any."""
        return None if self.sample.groups is None else Groups.of(self.sample)

    @cached_property
    def pool(self) -> Pool:
        """Every classifier in the class. The IC class can be listed only if it is tiny."""
        sample, groups = self.sample, None if self.between_gamma is None else self.groups
        if isinstance(self.hypotheses, Thresholds):
            return threshold_pool(self.scores, sample, self.entropy, groups)
        if self.learned:
            raise InputError("A learner's classifiers cannot be listed; use the hull solver.")
        if not self.listed:
            p, q, member = self.closure.every_rule()
            return Pool.of_shares(p, q, self.entropy, member)
        if self.strategic is None:
            rules = [ColumnRule(name) for name in self.hypotheses.predictions.names]
            return Pool.of_outcomes(
                map(self.outcomes, rules), sample, self.entropy, rules.__getitem__, groups
            )
        menu = self.strategic.model
        assert isinstance(menu, Menu)
        outcomes = (by_person[menu.people.person] for by_person in menu.outcomes)
        return Pool.of_outcomes(outcomes, sample, self.entropy, menu.rule, groups)

    def program(self, formulation: str = "auto") -> Program:
        """State the LP over mixtures, or if not randomized, the MILP that picks one classifier."""
        if formulation != "auto":
            raise InputError("Fair ERM has one formulation; leave that option out.")
        if not self.listed:
            raise InputError(
                "This class is generated as it is solved, so it has no one program; use solve."
            )

        def decode(x: Array) -> Classifier:
            support = np.flatnonzero(x > (1e-9 if self.randomized else 0.5))
            return self.mixture(self.pool, support, x[support] / x[support].sum())

        return self.pool.program(self.limits, whole=not self.randomized, decode=decode)

    def mixture(self, pool: Pool, members: Array, weights: Array) -> Classifier:
        """Return a mixture of a pool's members; if not randomized, its one member."""
        rules = {k: pool.member(k) for k in members.tolist()}
        if not self.randomized and len(rules) == 1:
            return rules[members[0]]
        best = pool.best_single(self.limits)
        single = None if best is None else rules.get(best) or pool.member(best)
        return Mixture.of(tuple(rules.values()), weights, self.seed, single)

    def outcomes(self, member: Classifier) -> Array:
        """Run one classifier on the sample."""
        if self.strategic is not None:
            return self.strategic.outcomes(member)
        if isinstance(member, Fitted) and member.schema.names == self.schema.names:
            return member.decide(self.inputs)
        return member.accepts(
            self.hypotheses.predictions if isinstance(member, ColumnRule) else self.sample.X
        )

    def _class_checks(self, member: Classifier) -> Iterator[Check]:
        if self.strategic is not None:
            yield from self.strategic.class_checks(member)
            return
        kinds = {
            Thresholds: (Threshold, Constant),
            Finite: (ColumnRule,),
            Learner: (Fitted, Constant),
        }
        inside = isinstance(member, kinds[type(self.hypotheses)])
        inside = inside and (not isinstance(member, Threshold) or member.score == self.scores.name)
        yield Check("the rule is in the class", float(not inside))

    def evaluate(self, classifier: Classifier) -> Finding:
        mixture = (
            classifier if isinstance(classifier, Mixture) else Mixture((classifier,), np.ones(1), 0)
        )
        weights, outcomes = mixture.weights, [self.outcomes(member) for member in mixture.members]
        pool = Pool.of_outcomes(
            outcomes, self.sample, self.entropy, mixture.members.__getitem__, self.groups
        )
        improper = max(
            abs(weights.sum() - 1), -weights.min(), float(not weights[mixture.drawn] > 0)
        )
        improper += not self.randomized and len(weights) > 1
        rules = {id(rule): rule for rule in (*mixture.members, mixture.single) if rule}
        by_name = {
            c.name: c for c in sorted(c for r in rules.values() for c in self._class_checks(r))
        }
        index = float(weights @ pool.indices)
        checks = [
            *by_name.values(),
            Check("the weights are a distribution", float(improper), 1e-12),
        ]
        checks.append(Check("the index is at most gamma", index - self.gamma, slack(self.gamma)))
        figures: dict[str, Any] = {"gamma": self.gamma, "index": index}
        if len(weights) > 1:
            columns = mixture.members, weights.tolist(), pool.errors.tolist(), pool.indices.tolist()
            figures["members"] = [
                {
                    "rule": str(rule),
                    "weight": weight,
                    "error": error,
                    "index": own,
                    "drawn": k == mixture.drawn,
                }
                for k, (rule, weight, error, own) in enumerate(zip(*columns, strict=True))
            ]
        if self.groups is not None and pool.between is not None:
            between, chance = float(weights @ pool.between), np.average(outcomes, 0, weights)
            rates = self.groups.rates(self.groups.approvals(chance))
            figures |= {"within": index - between, "between": between, "groups": rates}
            if (limit := self.between_gamma) is not None:
                checks.append(
                    Check(
                        "the between term is at most between_gamma", between - limit, slack(limit)
                    )
                )
        if (single := mixture.single) is not None:
            own = [
                o for o, member in zip(outcomes, mixture.members, strict=True) if member is single
            ]
            alone = Pool.of_outcomes(
                own[:1] or [self.outcomes(single)],
                self.sample,
                self.entropy,
                pool.member,
                self.groups,
            )
            broken = float(not alone.meeting(self.limits)[0])
            checks.append(Check("the single rule meets gamma and any between_gamma", broken))
            figures["best_single_found"] = float(alone.errors[0])
        counted = self.sample.weights > 0
        figures["constant"] = all(not (o & counted).any() or (o | ~counted).all() for o in outcomes)
        return Finding(float(weights @ pool.errors), tuple(checks), figures)

    def fallback(self) -> Answer:
        if not isinstance(self.hypotheses, Finite):
            rules = [Constant(False), Constant(True)]
            found = [(f.value, k) for k, f in enumerate(map(self.evaluate, rules)) if f.holds]
            return Answer(rules[min(found)[1]] if found else None)
        return Answer(None)

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        notes = (
            unusable_columns(self.strategic.relation) if isinstance(self.strategic, ICERM) else []
        )
        if self.learned:
            notes.append("The bound covers only the classifiers that the learner produced.")
        if figures.get("constant"):
            notes.append("The result is a constant rule: it decides the same for everyone.")
        return notes

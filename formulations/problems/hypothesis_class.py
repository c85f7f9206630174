"""What a class of rules must answer. Everything else is built on that, once, for every class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.graded import yes_or_no
from ermopt.formulations.evidence import Certificate, Check
from ermopt.formulations.problems.exhaustive import Exhaustive
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.listing import Listing, refuse_if_many
from ermopt.formulations.problems.response import Incentives, Response, counted_rows
from ermopt.formulations.stored.fingerprint import of_settings
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.sample import Sample

if TYPE_CHECKING:  # a problem holds its class, and a class is asked about a problem
    from ermopt.formulations.problems.candidates import Candidates
    from ermopt.formulations.problems.formulation import Formulation
    from ermopt.formulations.problems.problem import Problem


class HypothesisClass(ABC):
    r"""The rules that a problem can choose from.

    A class answers one main question. With g what approving each row gains, and z(f) each row's
    outcome under a rule f once people respond, `best` returns

    .. math:: \operatorname{argmax}_{f \in H} \sum_i g_i z_i(f)

    Constraints, gamma, mixtures and frontiers ask that question again with other gains. A subclass
    defines `best` and `contains`. It may also define `rules`, if it is small enough to list, and
    `proof`, if an optimum can be checked more quickly than it is found. Its attributes define it,
    so they go into a problem's fingerprint.

    Examples
    --------
    >>> class OneOf(ermopt.HypothesisClass):
    ...     def __init__(self, choices):
    ...         self.choices = choices
    ...     def best(self, problem):
    ...         gains = problem.objective.gains
    ...         return max(self.choices, key=lambda rule: gains @ problem.outcomes(rule))
    ...     def contains(self, problem, rule):
    ...         return rule in self.choices
    >>> choices = [ermopt.Constant(False), ermopt.Constant(True)]
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 1, 1])
    >>> solution = ermopt.solve(ermopt.ICERM(sample, ["understate"], OneOf(choices)))
    >>> solution.status, solution.objective
    ('optimal', 0.25)
    """

    # If not, `best` is only a good rule, so a bound covers just the rules that were produced.
    exact: ClassVar[bool] = True
    # Whether its rules' outcomes keep to ``problem.budget``. If not, such a problem is refused.
    takes_budget: ClassVar[bool] = False

    @abstractmethod
    def best(self, problem: Problem) -> Classifier:
        """Return the rule that gains most, by ``problem.objective.gains``. Ignore any limits."""

    @abstractmethod
    def contains(self, problem: Problem, rule: Classifier) -> bool:
        """Return whether a rule is one of its own, and responds to the problem's moves."""

    def rules(self, problem: Problem) -> Sequence[Classifier] | None:
        """List every rule, or return None. With a list, one rule under limits is exact too."""
        return None

    def proof(self, problem: Problem, rule: Classifier) -> Certificate:
        """Prove that no rule beats one from `best`. By default the checker asks `best` again."""
        return Exhaustive()

    def formulations(self, problem: Problem) -> list[Formulation]:
        """Return the programs that state a problem without its limits."""
        return []

    # What follows has defaults that need nothing but the above. Built-in classes do it faster.

    def statement(self) -> list[object]:
        """Return what a fingerprint covers."""
        return ["own", type(self).__name__, of_settings(vars(self))]

    def fitted_to(self, problem: Problem) -> HypothesisClass:
        """Check that it suits a problem's sample, and return the class to use on that."""
        return self

    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response | None:
        """Bind the moves or the graph that were given; None if nobody responds."""
        return None if reporting is None else Response.of(sample, reporting, incentives)

    def kind(self, problem: Problem) -> Kind:
        """Return the kind of the problem without its limits."""
        return Kind.OWN_CLASS if self.rules(problem) is None else Kind.FINITE

    def model(self, problem: Problem) -> object:
        """Return its rules on one sample, in the form that its solvers and certificates use."""
        return None

    def outcomes(self, problem: Problem, rule: Classifier, truthful: bool) -> Array:
        """Run a rule on the sample, as people respond to it or are `truthful`."""
        rule = yes_or_no(rule)
        X = problem.sample.X
        counted = counted_rows(problem.sample)
        if problem.response is None:
            return rule.predict(X) > 0
        run = rule.predict if truthful else rule.outcome
        if counted is None:
            return run(X) > 0
        approved = np.zeros(len(X), bool)
        approved[counted] = run(X.take(counted))
        return approved

    def checked_outcomes(self, problem: Problem, rule: Classifier) -> tuple[Array, list[Check]]:
        """Return a rule's outcomes, and the checks that it is in the class and gives those."""
        outcomes = problem.outcomes(rule, truthful=problem.compatible_only)
        checks = [in_class(self.contains(problem, rule))]
        if problem.response is not None:
            checks.append(_no_lie_is_missed(problem, rule, outcomes))
        return outcomes, checks

    def why_unsolvable(self, problem: Problem) -> str | None:
        """Say why a problem can be stated, fitted and evaluated, but not solved; None if it can."""
        return None

    def least_errors(self, problem: Problem) -> float:
        """Return the least cost of any rule, before it is divided by the total weight."""
        return problem.errors(problem.outcomes(self.best(problem)))

    def listing(self, problem: Problem, amounts: Sparse) -> Listing:
        """Add up, for each rule, the columns of `amounts` of the rows that it approves."""
        if (rules := self.rules(problem)) is None:
            raise TooLargeError("This class cannot be listed; use the auto solver.")
        refuse_if_many(len(rules) * len(problem.sample), "use fewer rules")
        return Listing.of(rules, problem.outcomes, amounts)

    def list_size(self, problem: Problem) -> int:
        """Return how many terms a list adds up for each row of amounts; 0 if that is never many."""
        return 0

    def candidates(self, problem: Problem) -> Candidates | None:
        """Measure every rule's error and index, if it has a quicker way than `listing`."""
        return None

    def priced(self, problem: Problem, proof: Certificate, prices: Array) -> Certificate:
        """Join its program's certificate to the side constraints' prices."""
        return proof  # a bound without the constraints holds with them too

    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        """Return rules to fall back on, which take no time to find. Each is checked before use."""
        return Constant(False), Constant(True)

    def contradiction(self, problem: Problem) -> Certificate | None:
        """Return a proof that no rule is allowed, if one is quick to find."""
        return None

    def notes(self, problem: Problem) -> list[str]:
        """Return what a reader of any result should know about the class."""
        return []

    def figures(self, problem: Problem, rule: Classifier) -> dict[str, object]:
        """Return what it can say of one of its rules."""
        return {}


def refuse_cost_columns(problem: Problem) -> None:
    """For a class that reads every column: refuse costs that are among them."""
    for cost in (problem.false_positive, problem.false_negative):
        if isinstance(cost, str):
            raise InputError(
                f"This class reads every column, so it would read the costs in {cost!r}; give "
                "them as an array, and leave them out of X."
            )


def in_class(inside: bool) -> Check:
    """Return the check that a rule is in its problem's class."""
    return Check("rule.class", "the rule is in the class", float(not inside))


def _no_lie_is_missed(problem: Problem, rule: Classifier, outcomes: Array) -> Check:
    """Check that nobody who is refused could report the features of an approved row."""
    X = problem.sample.X
    relation = problem.relation
    eligible = problem.eligible
    refused = relation.people(X)[eligible & ~outcomes]
    approved = relation.values(X)[eligible & problem.outcomes(rule, truthful=True)]
    missed = np.count_nonzero(relation.reaches(refused, approved))
    return Check("rule.lies", "nobody refused can report an approved row", float(missed))

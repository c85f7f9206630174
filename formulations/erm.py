"""The three ways to write a problem down."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Self, override

from ermopt.formulations.classes.free.definition import Free, IncentiveCompatible
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.problems.entropy import Entropy
from ermopt.formulations.problems.fairness import Fairness
from ermopt.formulations.problems.hypothesis_class import HypothesisClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives
from ermopt.instances.reporting.binding import GivenReporting, as_reporting
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves


@dataclass(frozen=True, eq=False)
class IAERM(Problem):
    r"""Incentive-aware ERM: least error once everyone makes their best report.

    .. math:: \min_{f \in H} \sum_i w_i \, \big|\max_{x_i \to x'} f(x') - y_i\big|

    Parameters
    ----------
    sample : Sample
    reporting : Moves or Graph
    hypotheses : HypothesisClass
        By default `Free`.
    false_positive, false_negative : float, array or str
        The cost of each kind of error: one for all rows, one for each, or a column of X.
    constraints : list of ApprovalRate, BadRate, Parity, GroupError or Linear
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

    reporting: GivenReporting
    hypotheses: HypothesisClass = field(default_factory=Free)
    incentives: Incentives = field(init=False, repr=False, default=Incentives.AWARE)
    loss: None = field(init=False, repr=False, default=None)
    fairness: None = field(init=False, repr=False, default=None)
    must_accept: None = field(init=False, repr=False, default=None)
    must_reject: None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        self._set(reporting=as_reporting(self.reporting))
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class ICERM(Problem):
    r"""Incentive-compatible ERM: least error among rules that no misreport can beat.

    .. math:: \min_{f \in H} \sum_i w_i \, |f(x_i) - y_i|
              \quad \text{with} \quad x \to x' \Rightarrow f(x) \ge f(x')

    Parameters
    ----------
    sample : Sample
    reporting : Moves or Graph
    hypotheses : HypothesisClass
        By default `Free`.
    false_positive, false_negative : float, array or str
        The cost of each kind of error: one for all rows, one for each, or a column of X.
    must_accept, must_reject : array of bool, optional
        For the free class, the rows to accept or refuse whatever the data say.
    constraints : list of ApprovalRate, BadRate, Parity, GroupError or Linear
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

    reporting: GivenReporting
    hypotheses: HypothesisClass = field(default_factory=Free)
    incentives: Incentives = field(init=False, repr=False, default=Incentives.COMPATIBLE)
    loss: None = field(init=False, repr=False, default=None)
    fairness: None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        self._set(reporting=as_reporting(self.reporting))
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class FairERM(Problem):
    r"""Least error with a generalized entropy index of at most gamma.

    .. math:: \min_{D \in \Delta H} \sum_h D_h R(h) \quad \text{with} \quad
              \sum_h D_h I_\alpha(h) \le \gamma

    Parameters
    ----------
    sample : Sample
    hypotheses : HypothesisClass, or Moves or Graph
        A reporting structure stands for all of its incentive-compatible classifiers.
    gamma : float
    alpha, a, c : float
        As in `generalized_entropy`.
    randomized : bool
        Whether a mixture of classifiers is allowed.
    between_gamma : float, optional
        A limit on the between-group term too.
    false_positive, false_negative : float, array or str
        The costs in R, as in `ICERM`. The index does not depend on them.
    constraints : list of ApprovalRate, BadRate, Parity, GroupError or Linear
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

    hypotheses: HypothesisClass = field(default_factory=Thresholds)
    _: KW_ONLY
    gamma: float
    alpha: float = 2.0
    a: float = 1.0
    c: float = 1.0
    randomized: bool = True
    between_gamma: float | None = None
    incentives: Incentives = field(init=False, repr=False, default=Incentives.AWARE)
    loss: None = field(init=False, repr=False, default=None)
    fairness: Fairness = field(init=False, repr=False)
    must_accept: None = field(init=False, repr=False, default=None)
    must_reject: None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        given: object = self.hypotheses
        if isinstance(given, Moves | Graph):
            self._set(hypotheses=IncentiveCompatible(), reporting=given)
        fairness = Fairness(Entropy(self.alpha, self.a, self.c), self.gamma, self.between_gamma)
        self._set(fairness=fairness, gamma=fairness.gamma)
        super().__post_init__()

    @property
    def entropy(self) -> Entropy:
        """The index."""
        return self.fairness.entropy

    @override
    def with_fairness(self, fairness: Fairness) -> Self:
        other = super().with_fairness(fairness)
        other._set(gamma=fairness.gamma, between_gamma=fairness.between_gamma)
        return other

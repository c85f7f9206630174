"""Zhang and Conitzer's definitions and propositions, as tools."""

from collections.abc import Callable
from dataclasses import dataclass
from math import e, inf, log, sqrt
from typing import Any

import numpy as np

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.graded import yes_or_no
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.nodes import NodeRule
from ermopt.formulations.erm import IAERM
from ermopt.formulations.models.finite_class import FiniteClass
from ermopt.formulations.settings import number, probability
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import as_reporting, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample, as_labels
from ermopt.instances.tables.rows import find_rows
from ermopt.instances.tables.table import Table


@dataclass(frozen=True)
class Verdict:
    """Truthy if a property holds. If not, `counterexample` is a chain of reports that breaks it."""

    counterexample: tuple[Any, ...] | None = None

    def __bool__(self) -> bool:
        return self.counterexample is None


def is_transitive(reporting: Any) -> Verdict:
    """Test that x -> y and y -> z give x -> z, on the whole space; or return such x, y and z.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 5.

    Examples
    --------
    >>> ermopt.is_transitive({"age": {"up": 1}})
    Verdict(counterexample=({'age': 0.0}, {'age': 1.0}, {'age': 2.0}))
    """
    given = as_reporting(reporting)
    if isinstance(given, Graph):
        found = given.shortcut()
        return Verdict(found and tuple(given.nodes[node] for node in found))
    for k, move in enumerate(given.moves):
        name = given.names[k] if given.names else f"x{k}"
        if given.budget is not None:
            move = _within(move, float(given.budget.reach([name])[0]))
        if not move.transitive:
            step = move.up if 0 < move.up < inf else -move.down
            values: list[Any] = [0.0, step, 2 * step]
            if percent := move.percent[step > 0]:
                values = [np.sign(step) * (1 + percent / 100) ** k for k in range(3)]
            if move.order:
                levels = move.order if step > 0 else move.order[::-1]
                values = [levels[0], levels[int(abs(step))], levels[int(abs(step)) + 1]]
            return Verdict(tuple({name: value} for value in values))
    return Verdict()


def _within(move: Move, reach: float) -> Move:
    """Return the move that a budget leaves to a person who changes no other column."""
    if move.order:
        return Move()
    if any(move.percent):  # it is not transitive as it is
        return move
    return Move(min(move.down, reach), min(move.up, reach))


def is_incentive_compatible(rule: Any, reporting: Any, space: Any = None) -> Verdict:
    """Test that no refused point can report an accepted one; or return such a pair.

    Parameters
    ----------
    rule : Classifier, or array of 0 and 1
        An array has one decision for each point of `space`.
    reporting : Moves or Graph
    space : table, optional
        The points to test; by default a graph's nodes.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 3.

    Examples
    --------
    >>> ermopt.is_incentive_compatible([0, 1], ermopt.Graph([("a", "b")]))
    Verdict(counterexample=('a', 'b'))
    """
    space = _space(reporting, space)
    given = reporting if isinstance(reporting, Encoding | Network) else as_reporting(reporting)
    relation = bind(given.undirected() if isinstance(given, Moves) else given, space)
    accepted = (
        yes_or_no(rule).predict(space).astype(bool)
        if isinstance(rule, Classifier)
        else as_labels(rule, "rule")
    )
    if len(accepted) != len(space):
        raise InputError(
            f"There are {len(accepted)} decisions for {len(space)} points; match them."
        )
    truths = relation.people(space)[~accepted]
    lies = relation.values(space)[accepted]
    if isinstance(rule, Classifier) and len((response := rule.respond(space.take(~accepted)))[0]):
        lies = np.concatenate([lies, relation.values(response[1])])  # it knows of reports elsewhere
    found = relation.witness(truths, lies)
    if found.max(initial=-1) < 0:
        return Verdict()
    liar = int(np.argmax(found >= 0))
    pair = relation.table(np.array([truths[liar, : lies.shape[1]], lies[found[liar]]]))
    return Verdict(
        tuple(pair.columns[0][k] if isinstance(relation, Network) else pair.row(k) for k in (0, 1))
    )


def effective_classifier(classifier: Classifier) -> Callable[[Any], Array]:
    r"""Return the function :math:`\hat f(x) = \max_{x \to x'} f(x')`.

    It describes outcomes. Unless moves are transitive, publishing it would let people move twice.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 2.

    Examples
    --------
    >>> rule = ermopt.solve(ermopt.examples.three_points()).classifier
    >>> ermopt.effective_classifier(rule)({"node": ["x1", "x2"]})
    array([0, 1])
    """
    return classifier.outcome


def effective_class(hypotheses: Finite, reporting: Any) -> Finite:
    """Return the effective classifier of each candidate, on the same reports.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 2.

    Examples
    --------
    >>> problem = ermopt.examples.singletons(3)
    >>> ermopt.vc_dimension(ermopt.effective_class(problem.hypotheses, problem.reporting))
    3
    """
    finite, space = _finite_class(hypotheses, reporting)
    rows = find_rows(finite.reports, finite.types.relation.values(space))
    return Finite(dict(zip(finite.names, finite.effective[:, rows], strict=True)), space)


def compatible_subclass(hypotheses: Finite, reporting: Any) -> list[str]:
    """Name the candidates that are incentive compatible.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 3.

    Examples
    --------
    >>> problem = ermopt.examples.singletons(3)
    >>> ermopt.compatible_subclass(problem.hypotheses, problem.reporting)
    ['x0', 'x1', 'x2', 's000']
    """
    finite, _ = _finite_class(hypotheses, reporting)
    return [name for name, kept in zip(finite.names, finite.compatible, strict=True) if kept]


def revelation(classifier: Classifier) -> Classifier:
    """Return the IC rule that gives everyone the same outcome. The moves must be transitive.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Proposition 3.

    Examples
    --------
    >>> rule = ermopt.plain_erm(ermopt.examples.savings()).classifier
    >>> ermopt.revelation(rule).predict({"savings": [100, 300]})
    array([0, 1])
    """
    relation = classifier.expects
    if relation is not None and not relation.transitive:
        raise InputError(
            "The moves are not transitive, so no IC rule need be equivalent; keep this one."
        )
    if not isinstance(classifier, ListedRule):
        if relation is not None and classifier.ic_violations(relation):
            raise InputError("This scorecard rewards an unbounded move; solve IA ERM for another.")
        return classifier
    if isinstance(classifier.relation, Network):
        network = classifier.relation
        accepted = classifier.outcome(network.table(network.everyone)).astype(bool)
        return NodeRule(network.bare(), accepted, np.zeros_like(accepted))
    points = classifier.relation.place(classifier.reports)
    return DominanceRule(classifier.relation, points, points[:0], None)


def generalization_bound(rows: int, dimension: int, delta: float = 0.05) -> float:
    r"""Bound true less empirical error, for a whole class at once, with probability 1 - delta.

    .. math:: \sqrt{\big(8 d \ln(2 e n / d) + 8 \ln(4 / \delta)\big) / n}

    This is Jin and Lee's Theorem 2.2. For IA ERM, d is the effective class's VC dimension; for IC
    ERM, the IC subclass's, which is at most the intrinsic dimension of the whole space.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Theorem 2.2.

    Examples
    --------
    >>> round(ermopt.generalization_bound(100_000, dimension=5), 4)
    0.0706
    """
    d = min(number(dimension, "dimension"), number(rows, "rows", 1))
    growth = d * log(2 * e * rows / d) if d else 0.0
    return sqrt(8 * (growth + log(4 / probability(delta))) / rows)


def sample_size(dimension: int, epsilon: float, delta: float = 0.05) -> int:
    """Return enough rows for ERM to be within epsilon of its class's best, with chance 1 - delta.

    These are the fewest for which twice `generalization_bound` is at most epsilon.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Theorem 2.2.

    Examples
    --------
    >>> ermopt.sample_size(dimension=1, epsilon=0.1)
    54330
    """
    low, high = 0, 1
    while 2 * generalization_bound(high, dimension, delta) > number(epsilon, "epsilon", 1e-9):
        low = high
        high = 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high)
            if 2 * generalization_bound(middle, dimension, delta) > epsilon
            else (low, middle)
        )
    return high


def _space(reporting: Any, space: Any) -> Table:
    if space is not None:
        return Table.of(space)
    if not isinstance(reporting, Graph):
        raise InputError("Moves have no list of points; give the space as a table.")
    return Table.of(reporting.nodes.column("node", np.arange(len(reporting))))


def _finite_class(hypotheses: Finite, reporting: Any) -> tuple[FiniteClass, Table]:
    space = _space(reporting, hypotheses.reports)
    return FiniteClass.of(
        IAERM(Sample(space, np.zeros(len(space))), reporting, Finite(hypotheses.predictions, space))
    ), space

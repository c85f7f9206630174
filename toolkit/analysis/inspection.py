"""What can be said about a problem before solving it."""

from typing import Any

import numpy as np

from ermopt.formulations import theory
from ermopt.formulations.models.finite_class import FiniteClass
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.candidates import all_candidates
from ermopt.formulations.problems.entropy import deviation_bound
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.network import Network
from ermopt.solvers.mincut.dimensions import intrinsic_dimension, vc_dimension

# The dimension takes more than linear time, and on a table it is only a lower bound anyway.
MOST_MEASURED = 25_000


@shows_progress("inspecting")
def inspect(problem: Problem, epsilon: float = 0.05, delta: float = 0.05) -> dict[str, Any]:
    """Report a problem's sizes, transitivity, dimensions and generalisation bounds.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    epsilon, delta : float
        The excess error and the chance of failure that the bounds are for.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Sections 4.2 and 4.3.

    Examples
    --------
    >>> ermopt.inspect(ermopt.examples.three_points())["transitive"]
    False
    """
    require_problem(problem, "inspect")
    sample = problem.sample
    rows = int(np.count_nonzero(problem.sample.weights))
    facts: dict[str, Any] = {
        "problem": type(problem).__name__,
        "rows": len(sample),
        "favourable_share": float(sample.weights @ sample.y / sample.total),
    }
    dimension = None
    if problem.response is not None:
        dimension = _strategic_facts(problem, facts)
    elif problem.listed:
        facts["classifiers"] = len(candidates := all_candidates(problem))
        nested = candidates.ranks is not None
        dimension = 1 if nested else len(candidates).bit_length() - 1
    if dimension is None:
        facts["bounds"] = "none, since the dimension on the whole space is not known"
    else:
        facts["dimension_for_bounds"] = dimension
        facts["generalization_bound"] = theory.generalization_bound(rows, dimension, delta)
        facts["rows_for_epsilon"] = theory.sample_size(dimension, epsilon, delta)
        facts["bounds"] = (
            f"for epsilon {epsilon:g} and delta {delta:g}, if rows are unweighted independent draws"
        )
    if problem.fairness is not None:
        entropy = problem.fairness.entropy
        facts["largest_index"] = entropy.maximum
        if not entropy.alpha % 1 and entropy.c - entropy.a >= 1:
            facts["index_deviation_of_one_fixed_rule"] = deviation_bound(
                rows, entropy.alpha, entropy.a, entropy.c, delta
            )
    return facts


def _strategic_facts(problem: Problem, facts: dict[str, Any]) -> int | None:
    """Add the facts of a reporting structure; return a dimension that bounds the class's."""
    relation = problem.relation
    transitive = theory.is_transitive(problem.responding.undirected)
    facts["distinct_rows"] = len((types := problem.types()).values)
    if isinstance(relation, Network):
        facts |= {"nodes": len(relation.graph), "edges": len(relation.graph.sources)}
    if problem.budget is not None:
        facts["budget"] = problem.budget.in_words()
    facts["transitive"] = bool(transitive)
    facts["revelation_principle"] = (
        "holds: each rule has an IC equivalent" if facts["transitive"] else "fails"
    )
    if transitive.counterexample:
        facts["counterexample"] = (
            " -> ".join(map(str, transitive.counterexample)) + " has no direct report"
        )
    X = problem.sample.X
    where = "the sample"
    if not isinstance(relation, Network) and len(types.ids) > MOST_MEASURED:
        rows = np.sort(np.random.default_rng(0).choice(types.ids, MOST_MEASURED, replace=False))
        X = X.take(rows)
        where = f"{MOST_MEASURED:,} of the sample's distinct rows"
    intrinsic = intrinsic_dimension(problem.reporting, X)
    whole = intrinsic.scope == "space"
    facts["intrinsic_dimension"] = intrinsic.dimension
    facts["measured_on"] = (
        "the whole space" if whole else f"{where}: a lower bound on the space's, and no guarantee"
    )
    facts["antichain_starts"] = [k if whole else X.row_number(k) for k in intrinsic.antichain[:5]]
    model = problem.hypotheses.model(problem) if problem.listed else None
    if isinstance(model, FiniteClass):
        return _finite_facts(model, facts)
    if isinstance(model, ScorecardClass):
        # With the weights fixed, outcomes are thresholds: at most n + 1 labellings of n points.
        vectors = model.size // len(model.low)
        return next(n for n in range(1, 10**6) if 2 ** (n + 1) > vectors * (n + 2))
    if whole:
        return intrinsic.dimension if problem.is_cut else facts["nodes"]
    axes = relation.axes if isinstance(relation, Encoding) else ()
    return 1 if problem.is_cut and len(axes) == 1 else None


def _finite_facts(finite: FiniteClass, facts: dict[str, Any]) -> int:
    facts["candidates"] = len(finite.names)
    facts["effective_classifiers"] = len(np.unique(finite.effective, axis=0))
    facts["incentive_compatible"] = [
        n for n, kept in zip(finite.names, finite.compatible, strict=True) if kept
    ]
    for k in np.flatnonzero(~finite.compatible)[:1]:
        space = finite.types.relation.table(finite.reports)
        verdict = theory.is_incentive_compatible(finite.choices[k], finite.types.relation, space)
        how = " -> ".join(map(str, verdict.counterexample or ())) or "a chain of reports"
        facts["gameable"] = f"{finite.names[k]} by {how}"
    classes = {
        "class": finite.choices,
        "effective_class": finite.effective,
        "ic_subclass": finite.choices[finite.compatible],
    }
    for name, choices in classes.items():
        try:
            facts[f"vc_dimension_of_{name}"] = vc_dimension(choices.T) if len(choices) else 0
        except TooLargeError as error:
            facts[f"vc_dimension_of_{name}"] = str(error)
    exact = facts[
        f"vc_dimension_of_{'ic_subclass' if finite.compatible_only else 'effective_class'}"
    ]
    return (
        exact if finite.complete and isinstance(exact, int) else len(finite.names).bit_length() - 1
    )

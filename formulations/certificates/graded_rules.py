"""Running a rule of tiers or amounts on the sample, and checking that the problem allows it."""

from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Check, Finding
from ermopt.formulations.problems.problem import Problem


def evaluate_graded(problem: Problem, rule: Classifier) -> Finding:
    """Return a rule's objective, the checks that it is allowed, and its figures."""
    loss = problem.graded
    sample = problem.sample
    levels, checks = problem.hypotheses.checked_outcomes(problem, rule)
    figures: dict[str, Any] = {
        "rows": len(sample),
        "best_constant_loss": loss.total(loss.best_constant) / sample.total,
    }
    if loss.scale.tiered:
        shares = (
            np.bincount(levels.astype(np.intp), sample.weights, loss.scale.count) / sample.total
        )
        figures["tier_shares"] = shares.tolist()
    for share in problem.tier_shares:
        at_or_above = levels >= share.position(loss.scale)
        for limit in share.limits(sample):
            measured = figures.setdefault("constraints", [])
            name = f"the rule keeps the {limit.name}"
            checks.append(
                Check(f"constraint.{len(measured)}", name, limit.rows.breach(at_or_above))
            )
            measured.append(limit.measured(at_or_above))
    return Finding(loss.total(levels) / sample.total, tuple(checks), figures)

"""An answer that needs no solver."""

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.rules import evaluate
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer


def fallback(problem: Problem) -> Answer:
    """Return the best allowed rule that takes no time to find, if there is one."""
    if (proof := problem.hypotheses.contradiction(problem)) is not None:
        return Answer(None, proof)
    fresh = problem.for_checker()
    found = [(evaluate(fresh, rule), rule) for rule in problem.hypotheses.quick_rules(problem)]
    allowed = [(finding.value, rule) for finding, rule in found if finding.holds]
    rule = min(allowed, key=lambda pair: pair[0])[1] if allowed else None
    return Answer(rule, quick_proof(problem))


def quick_proof(problem: Problem) -> Certificate | None:
    """Return a certificate that takes no time to find, if there is one."""
    return EqualRows() if problem.loss is None and EqualRows().suits(problem) else None

"""Every check can fail. These forge solutions in memory, where no file's seal gives them away."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import ermopt
from ermopt import IAERM, Sample, examples, generators, solve, verify
from ermopt.formulations.certificates.lagrangian import Multipliers
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.fill import PendingTrees
from ermopt.formulations.classifiers.trees import Trees
from ermopt.formulations.models.free_class import FreeClass
from ermopt.solvers.fallback import fallback
from ermopt.solvers.interface import Clock
from ermopt.solvers.registry import choose
from ermopt.solvers.solve import checked_answers


def fails(problem, solution, check, **changes):
    assert verify(problem, solution)
    failed = verify(problem, replace(solution, **changes)).failed
    assert check in [found.id for found in failed], failed


def test_a_forged_ic_solution():
    problem = examples.loans(300)
    solution = solve(problem)
    certificate, rule = solution.certificate, solution.classifier.for_storage()
    flow = certificate.flow
    for forged, check in (
        (flow._replace(tails=flow.heads, heads=flow.tails), "flow.valid"),
        (flow._replace(amounts=-flow.amounts), "flow.valid"),
        (flow._replace(amounts=flow.amounts << 62), "flow.valid"),
        (flow._replace(amounts=2 * flow.amounts), "stated.checked_bound"),
        (flow._replace(tails=flow.tails + 300), "answer.fits"),
    ):
        fails(problem, solution, check, certificate=replace(certificate, flow=forged))
    fails(problem, solution, "stated.objective", classifier=Constant(True))
    fails(problem, solution, "stated.objective", objective=0.01)
    fails(problem, solution, "stated.figures", figures={**solution.figures, "errors": 0})
    falling = np.where(rule.fill.axes < 0, -1, 1) * rule.fill.values
    with pytest.raises(ValueError, match="not monotone"):
        replace(rule, fill=replace(rule.fill, values=falling))
    with pytest.raises(ValueError, match="not finite"):
        replace(rule.fill, values=falling * np.nan)
    fails(problem, solution, "stated.notes", notes=("Approved by the regulator.",))
    word = {"classifier": Constant(True), "certificate": None, "checked_bound": 0.0}
    fails(problem, solution, "stated.proof", objective=1 / 3, bound=1 / 3, proof="solver", **word)
    fails(problem, solution, "rule.ic", classifier=ermopt.plain_erm(problem).classifier)
    other = replace(problem, sample=Sample(problem.sample.X, problem.sample.y, np.full(300, 2)))
    assert verify(other, solution).failed[0].id == "problem.same"


def test_a_cut_proves_nothing_about_moves_that_are_not_transitive():
    problem = examples.three_points()
    cut = solve(ermopt.ICERM(problem.sample, problem.reporting))
    fails(problem, solve(problem), "certificate.kind", certificate=cut.certificate)


@pytest.mark.parametrize("formulation", ["strong", "textbook"])
def test_no_duals_prove_more_than_the_optimum(formulation):
    problem, random = IAERM(*generators.geometric(150, noise=2.0)), np.random.default_rng(0)
    solution = solve(problem, formulation=formulation)
    certificate = solution.certificate
    for _ in range(50):
        duals = (certificate.duals * random.uniform(0.8, 1.5, len(certificate.duals))).astype(int)
        assert (
            replace(certificate, duals=duals).check(problem.for_checker()).value
            <= solution.objective
        )
    fails(
        problem, solution, "duals.valid", certificate=replace(certificate, duals=-certificate.duals)
    )
    unaware = replace(solution.classifier, relation=solution.classifier.relation.bare())
    fails(problem, solution, "rule.moves", classifier=unaware)


def test_a_forged_fair_solution():
    problem = examples.fair_loans(500)
    solution = solve(problem)
    certificate, layers = solution.certificate, solution.certificate.evidence
    fails(
        problem,
        solution,
        "stated.checked_bound",
        certificate=replace(certificate, multipliers=Multipliers(1.0, 0.1)),
    )
    fails(
        problem,
        solution,
        "multipliers.signs",
        certificate=replace(certificate, multipliers=Multipliers(2.0, 1.0)),
    )
    for forged, check in (
        (replace(layers, steep=layers.shallow), "flow.complete"),
        (replace(layers, blocks=np.roll(layers.blocks, 1)), "flow.valid"),
    ):
        fails(problem, solution, check, certificate=replace(certificate, evidence=forged))
    worse = replace(solution.classifier, weights=np.array([0, 1]), drawn=1)
    fails(problem, solution, "fair.gamma", classifier=worse)
    assert "the mean index is at most gamma" in repr(verify(problem, solution).table())
    fails(
        problem,
        solution,
        "fair.single",
        classifier=replace(solution.classifier, single=worse.members[1]),
    )
    with pytest.raises(ValueError, match="no distribution"):
        replace(worse, weights=np.array([0.1, 0.1]))


def test_small_costs_do_not_hide_a_gap():
    sample = Sample([0, 1], [0, 1], [1 / 3, 1 / 7])
    problem = ermopt.ICERM(sample, ["understate"], false_positive=1e-13, false_negative=1e-13)
    assert conclude(problem.for_checker(), fallback(problem)).status == "feasible"


@pytest.mark.parametrize("formulation", ["strong", "textbook"])
def test_a_solver_that_overlooks_a_report_proves_nothing_false(formulation, monkeypatch):
    problem = examples.three_points()
    monkeypatch.setattr(FreeClass, "reports", property(lambda free: free.types.values))
    solver, options = choose("highs", problem, {"formulation": formulation})
    (solution,) = checked_answers(solver, problem, Clock(), options)
    assert (solution.objective, solution.checked_bound) == (0.5, 0)


def test_the_checker_reads_nothing_that_is_cached_on_the_problem():
    problem = examples.three_points()
    cut = solve(ermopt.ICERM(problem.sample, problem.reporting))
    vars(problem.relation)["transitive"], vars(problem)["fingerprint"] = True, cut.fingerprint
    assert {check.id for check in verify(problem, cut).failed} >= {
        "problem.same",
        "certificate.kind",
    }


def test_what_cannot_be_recomputed_is_shown_as_unchecked():
    problem = IAERM(*generators.random_graph(150))
    solution = solve(problem, "highs")
    assert (solution.status, solution.proof) == ("optimal", "solver")
    assert "optimal, verified" not in repr(solution) + solution._repr_html_()
    shown = repr(verify(problem, replace(solution, figures={**solution.figures, "praise": 1})))
    for unchecked in ("the solver's word", "relaxation", "praise"):
        assert any(
            line.startswith("unchecked") and unchecked in line for line in shown.splitlines()
        )


def test_a_pickled_rule_trains_nothing(monkeypatch):
    rule = solve(examples.loans(300), "highs").classifier
    assert isinstance(rule.fill, PendingTrees)
    kept, X = pickle.dumps(rule), examples.loans(300, seed=1).sample.X
    monkeypatch.setattr("ermopt.formulations.classifiers.fill._boost", None)
    assert (pickle.loads(kept).predict(X) == rule.predict(X)).all()


def test_trees_are_checked_before_they_decide(monkeypatch):
    falling = Trees(*map(np.array, ([0], [0, -1, -1], [40.0, 1, -1], [1, 0, 0], [2, 0, 0])))
    monkeypatch.setattr("ermopt.formulations.classifiers.fill._boost", lambda *_: falling)
    with pytest.raises(RuntimeError, match="not monotone"):
        solve(examples.loans(100)).classifier.predict(examples.loans(300, seed=1).sample.X)

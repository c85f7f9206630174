"""Running a rule on the sample, and checking that the problem allows it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.evidence import Check, Finding
from ermopt.formulations.problems.candidates import Candidates
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature


@dataclass(frozen=True, eq=False)
class _Run:
    """A rule as a mixture, with the outcomes of each of its `rules` in turn."""

    problem: Problem
    mixture: Mixture
    outcomes: list[Array]

    def place(self, rule: Classifier) -> int:
        return [id(each) for each in self.mixture.rules].index(id(rule))

    @property
    def members(self) -> list[int]:
        return [self.place(member) for member in self.mixture.members]

    @cached_property
    def mean(self) -> Array:
        """Each row's chance of approval."""
        return np.asarray(self.mixture.weights @ np.array([self.outcomes[k] for k in self.members]))

    @cached_property
    def errors(self) -> float:
        errors = [self.problem.errors(self.outcomes[k]) for k in self.members]
        return float(self.mixture.weights @ errors)

    @property
    def on_average(self) -> str:
        """The word to put before a figure that is a mean over the draw."""
        return "mean " if len(self.mixture.members) > 1 else ""


def evaluate(problem: Problem, rule: Classifier) -> Finding:
    """Return a rule's objective, the checks that it is allowed, and its figures."""
    mixture = rule if isinstance(rule, Mixture) else Mixture((rule,), np.ones(1), 0)
    outcomes, worst = [], dict[str, Check]()
    for each in mixture.rules:
        approved, own_checks = problem.hypotheses.checked_outcomes(problem, each)
        outcomes.append(approved)
        for check in own_checks:
            worst[check.id] = max(check, worst.get(check.id, check))
    run, checks, figures = _Run(problem, mixture, outcomes), list(worst.values()), dict[str, Any]()
    if isinstance(rule, Mixture) and not problem.allows_mixtures:
        checks.append(Check("rule.single", "it is one rule, and no mixture", 1.0))
    if any(map(len, problem.forced)):
        checks.append(_forced_rows(run))
    if problem.fairness is None:
        figures |= _counts(run) | problem.hypotheses.figures(problem, rule)
    else:
        _add_fairness(run, checks, figures)
    if problem.constraints:
        _add_constraints(run, checks, figures)
    counted = problem.sample.weights > 0
    decisions = [outcomes[k][counted] for k in run.members]
    figures["approves_everyone"] = all(each.all() for each in decisions)
    if problem.fairness is not None:
        figures["constant"] = all(each.all() or not each.any() for each in decisions)
    return Finding(run.errors / problem.sample.total, tuple(checks), figures)


def _forced_rows(run: _Run) -> Check:
    required, barred = run.problem.forced
    disobeyed = sum((~each[required]).sum() + each[barred].sum() for each in run.outcomes)
    return Check("rule.forced", "the forced rows are obeyed", float(disobeyed))


def _counts(run: _Run) -> dict[str, Any]:
    sample = run.problem.sample
    return {
        "errors": run.errors,
        "rows": len(sample),
        "total_weight": sample.total,
        "unweighted": sample.unweighted,
        "unit_costs": run.problem.objective.counts_errors,
    }


def _add_constraints(run: _Run, checks: list[Check], figures: dict[str, Any]) -> None:
    problem, single, sample = run.problem, run.mixture.single, run.problem.sample
    for k, limit in enumerate(problem.limits):
        name = limit.name.replace(" at ", " is at ")
        name = f"the mean {name}" if run.on_average else name
        checks.append(Check(f"constraint.{k}", name, limit.rows.breach(run.mean)))
    figures["approved"] = float(sample.weights @ run.mean) / sample.total
    figures["constraints"] = [limit.measured(run.mean) for limit in problem.limits]
    if single is not None:
        outcomes = run.outcomes[run.place(single)]
        breach = max(limit.rows.breach(outcomes) for limit in problem.limits)
        name = "the rule that decides meets every constraint itself"
        checks.append(Check("constraint.single", name, breach))
        figures["best_single_found"] = problem.errors(outcomes) / sample.total
    checks.append(Check("rule.deciding", "no drawn member decides", float(run.mixture.by_draw)))


def _add_fairness(run: _Run, checks: list[Check], figures: dict[str, Any]) -> None:
    problem, mixture, fairness = run.problem, run.mixture, run.problem.fair
    groups = None if problem.sample.groups is None else problem.once(_groups)
    measured = Candidates.of_outcomes(run.outcomes, problem, mixture.rules.__getitem__, groups)
    index = float(mixture.weights @ measured.indices[run.members])
    name = f"the {run.on_average}index is at most gamma"
    checks.append(Check("fair.gamma", name, index - fairness.gamma, slack(fairness.gamma)))
    figures |= {"gamma": fairness.gamma, "index": index}
    if len(mixture.members) > 1:
        figures["members"] = [
            {
                "rule": str(mixture.rules[k]),
                "weight": mixture.weights[place].item(),
                "error": measured.errors[k].item(),
                "index": measured.indices[k].item(),
                "drawn": place == mixture.drawn,
            }
            for place, k in enumerate(run.members)
        ]
    if groups is not None and measured.between is not None:
        between = float(mixture.weights @ measured.between[run.members])
        rates = groups.rates(groups.approvals(run.mean))
        figures |= {"within": index - between, "between": between, "groups": rates}
        if (limit := fairness.between_gamma) is not None:
            name = f"the {run.on_average}between term is at most between_gamma"
            checks.append(Check("fair.between_gamma", name, between - limit, slack(limit)))
    if mixture.single is not None:
        single = run.place(mixture.single)
        broken = float(not measured.meeting(fairness.gammas)[single])
        checks.append(
            Check("fair.single", "the rule that decides meets every limit itself", broken)
        )
        figures["best_single_found"] = measured.errors[single].item()


def _groups(problem: Problem) -> Groups:
    return Groups.of(problem.sample)


def seen_values(problem: Problem, rule: Classifier) -> Check:
    """Check that a rule takes as unseen, in fixed columns, just what the sample did not have."""

    def summary(feature: Feature) -> Any:
        if (seen := feature.seen) is None:
            return None
        cells = feature.column(seen)
        return (
            {cells[k] for k in range(len(seen))}
            if feature.categorical
            else bool(np.isnan(seen[-1]))
        )

    expected, wrong = list(map(summary, problem.encoding.features)), 0
    for each in getattr(rule, "rules", [rule]):
        if isinstance(encoding := getattr(each, "encoding", each.expects), Encoding):
            wrong += list(map(summary, encoding.features)) != expected
    return Check("rule.seen", "the rule knows which values the sample had", wrong)

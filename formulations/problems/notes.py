"""What a reader of a result should know about its problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ermopt.formulations.describe import shown
from ermopt.formulations.problems.directions import against_the_data
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import unusable_columns


def cautions_for(problem: Problem) -> list[tuple[str, str]]:
    """Return lines to read before any result."""
    if not problem.compatible_only:
        return []
    setting = 'problem = "ia" (in Python, IAERM)'
    if problem.fairness is not None:
        setting = 'class = "monotone"'
    if problem.loss is not None:
        setting = 'incentives = "aware"'
    return against_the_data(problem.sample, problem.responding, setting)


def lowered_confidence(figures: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return a line if `fit` could not keep its default margin."""
    kept = figures.get("confidence")
    sought = figures.get("confidence_sought")
    if not isinstance(kept, float) or not isinstance(sought, float):
        return []
    text = (
        f"The limits should hold on new rows, but with a confidence of only {kept:g}, "
        f"not {sought:g}; ease them, or fit more rows."
    )
    return [("caution", text)]


def worse_than_refusing(problem: Problem, objective: float) -> list[tuple[str, str]]:
    """Return a line if keeping the limits costs more than having no rule at all."""
    if problem.loss is not None:  # among tiers, none is a refusal
        return []
    refusing = problem.objective.refusing.sum() / problem.sample.total
    if objective <= refusing + problem.tolerance:
        return []
    return [
        ("caution", f"These limits cost more than approving nobody, which costs {refusing:.4g}.")
    ]


def promise_for(figures: Mapping[str, Any]) -> str | None:
    """Say where the limits of a result with these figures hold; None if it has none."""
    if not figures.keys() & {"constraints", "gamma"}:
        return None
    if not isinstance(confidence := figures.get("confidence"), float):
        return "hold on this sample only, and may not on new rows"
    promise = f"should hold on new rows, each with a confidence of {confidence:g}"
    if budgets := figures.get("on_sample_only"):
        promise += f"; but {shown(budgets)} holds on this sample only"
    return promise


def notes_for(problem: Problem, figures: Mapping[str, object]) -> list[str]:
    """Return the notes on a result that has these figures. They are stored, in this order."""
    notes = unusable_columns(problem.relation) if problem.compatible_only else []
    notes += _on_the_budget(problem)
    if not problem.hypotheses.exact:
        notes.append("The bound covers only the classifiers that the learner produced.")
    if figures.get("constant"):
        notes.append("The result is a constant rule: it decides the same for everyone.")
    notes += _on_constraints(problem, figures)
    if problem.fairness is None:
        notes += problem.hypotheses.notes(problem) + _on_idle_nodes(problem)
    return notes


def _on_the_budget(problem: Problem) -> list[str]:
    """Stored solutions have no note on a scorecard's own budget, so this is of the moves' alone."""
    if not isinstance(problem.reporting, Moves) or problem.reporting.budget is None:
        return []
    if not problem.costly:
        return [
            "The budget makes no difference to an IC rule: no small lie may pay, and a chain of "
            "small lies reaches anywhere."
        ]
    notes = []
    for feature in problem.encoding.features:
        if replace(feature.move, order=()).costly and not feature.move.costly:
            notes.append(f"{feature.name!r} has ordered levels, which do not move under a budget.")
    return notes


def _on_constraints(problem: Problem, figures: Mapping[str, object]) -> list[str]:
    if figures.get("approved") == 0:
        return ["The result approves nobody."]
    if not problem.constraints or figures.keys() & {"constraints", "conflict"}:
        return []
    if problem.is_cut and problem.fairness is None and not problem.randomized:
        return ["No rule was found that meets the constraints; with randomized, a mixture may."]
    return ["No rule was found that meets the constraints."]


def _on_idle_nodes(problem: Problem) -> list[str]:
    if not isinstance(problem.reporting, Graph) or not isinstance(problem.relation, Network):
        return []
    added = len(problem.relation.graph) - len(problem.reporting)
    return [f"{added:,} of the sample's nodes are in no edge."] if added else []

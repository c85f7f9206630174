"""Programs through HiGHS's own interface, which loads and builds fastest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_highs
from ermopt.instances.errors import InputError
from ermopt.solvers.interface import Result
from ermopt.solvers.interruption import interruption
from ermopt.solvers.tally import tally

# Left alone, HiGHS stops at a relative gap of 1e-4 and calls that optimal.
EXACT_HIGHS = {"mip_rel_gap": 0.0, "mip_abs_gap": 1e-9}
# On programs that are nearly integral, its heuristics and restarts take most of the time.
PROVING_HIGHS = {
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


@contextmanager
def own_threads(options: Mapping[str, Any]) -> Iterator[None]:
    """Let one solve set HiGHS's thread count, which is otherwise fixed by a thread's first."""
    from highspy import Highs

    if "threads" not in options:
        yield
        return
    Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        Highs.resetGlobalScheduler(True)


def highs_work(info: Any) -> dict[str, Any]:
    """Read the counts of a `Result` from HiGHS's ``getInfo()``, where -1 means none."""
    kinds = "simplex", "ipm", "crossover", "pdlp", "qp"
    iterations = sum(max(getattr(info, f"{kind}_iteration_count"), 0) for kind in kinds)
    nodes = info.mip_node_count
    return {"iterations": iterations, "nodes": nodes if nodes >= 0 else None}


def heed_ctrl_c(event: Any) -> None:
    """End a run of HiGHS on request; subscribe it to one of the interrupt callbacks."""
    if interruption.heed():
        event.interrupt()


def run_highs(program: Program, time_limit: float | None, **options: Any) -> Result:
    """Solve with HiGHS; `options` are its own."""
    import highspy

    highs = to_highs(program)
    limit = {} if time_limit is None else {"time_limit": float(time_limit)}
    for name, value in (EXACT_HIGHS | {"output_flag": tally.verbose} | limit | options).items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise InputError(f"HiGHS has no option {name} = {value!r}; see its list of options.")
    if program.integer.any():
        highs.cbMipInterrupt.subscribe(heed_ctrl_c)
    with own_threads(options):
        highs.run()
    solution = highs.getSolution()
    return Result(
        highs.modelStatusToString(highs.getModelStatus()).lower(),
        np.array(solution.col_value) if solution.value_valid else None,
        np.array(solution.row_dual) if solution.dual_valid else None,
        highs.getInfo().mip_dual_bound if program.integer.any() else None,
        **highs_work(highs.getInfo()),
    )

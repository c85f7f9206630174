"""What a solver is: an algorithm for some problems, or a back end for any program."""

import logging
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from inspect import signature
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from ermopt.formulations.problems.formulation import formulations_of
from ermopt.formulations.problems.kinds import Kind, in_words
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.formulations.programs.program import LOOSEST, Program, without_dust
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import compiling
from ermopt.instances.errors import InputError, suggestion
from ermopt.solvers.interruption import interruption
from ermopt.solvers.tally import tally

_log = logging.getLogger(__name__)
QP_CURE = "use highs, cvxpy-clarabel or ortools-pdlp, with no integer variable"


def check_options(name: str, function: Callable[..., object], options: Mapping[str, Any]) -> None:
    """Raise an error for an option that a solver's function, past two arguments, does not take."""
    parameters = list(signature(function).parameters.values()) if options else []
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters[2:]]
    for option in options:
        if option not in known:
            cure = suggestion(option, known) if known else "it takes none."
            raise InputError(f"{name} has no option {option!r}; {cure}")


class Clock:
    """The time a solver has, and where it reports what it has done."""

    def __init__(self, limit: float | None = None) -> None:
        self.start = self.built_at = monotonic()
        self.limit = inf if limit is None else limit
        self._compiled_before = compiling.seconds

    def resume(self) -> None:
        """Go on in the process that will do the work."""
        self._compiled_before = compiling.seconds

    @property
    def limited(self) -> bool:
        """Whether the solver may be stopped, so that early answers are worth yielding."""
        return self.limit < inf

    @property
    def left(self) -> float:
        """Seconds until the limit, and none after Ctrl-C. Compiling, done once, does not count."""
        if interruption.heed():
            return 0.0
        return self.start + self.limit + compiling.seconds - self._compiled_before - monotonic()

    def share(self, share: float) -> Clock:
        """Return a clock for a share of the time that is left."""
        return Clock(max(self.left, 0) * share if self.limited else None)

    def built(self) -> None:
        """Mark the end of building and the start of solving."""
        self.built_at = monotonic()

    def count(
        self,
        *,
        iterations: int | None = None,
        nodes: int | None = None,
        variables: int | None = None,
        constraints: int | None = None,
    ) -> None:
        """Report work to a benchmark; outside one, do nothing. A `Backend` reports its own.

        Parameters
        ----------
        iterations, nodes : int, optional
            Those since the last call. They add up.
        variables, constraints : int, optional
            The size of a program. The largest is kept.
        """
        tally.count(
            iterations=iterations, nodes=nodes, variables=variables, constraints=constraints
        )

    def progress(self, error: float | None = None, bound: float | None = None) -> None:
        """Report how things stand between answers, as shares of the total weight.

        These are not checked. The command line shows them, and a benchmark plots them.
        """
        known = {"error": error, "bound": bound}.items()
        _log.info(
            "%s", ", ".join(f"{name} {value:.6g}" for name, value in known if value is not None)
        )
        tally.sight(error, bound)


@dataclass(frozen=True)
class Solver:
    """A named way to solve problems.

    Attributes
    ----------
    run : callable
        ``run(problem, clock, **options)`` yields ever better `Answer` objects.
    takes : callable, optional
        Whether it can solve a given problem; by default, whether that is of one of its `kinds`,
        and has no side constraint unless this is a back end.
    solves : str, optional
        The same in words; by default, those of its `kinds`.
    isolated : callable
        Whether to run a given problem in a process of its own, which can be killed and whose
        output is dropped. Any solver runs so under a time limit.
    installed : callable
        Whether what it needs is on this machine.
    kinds : set of Kind
        The kinds of problem that it solves; by default, all.
    backend : Backend, optional
        The library behind it, if it solves any formulation's program.

    Examples
    --------
    >>> cuts = ermopt.Solver("mine", lambda problem, clock: iter([]), kinds={ermopt.Kind.GRAPH_CUT})
    >>> cuts.solves, cuts.takes(ermopt.examples.savings())
    ('minimum cuts on graphs', False)
    """

    name: str
    run: Callable[..., Iterator[Answer]]
    takes: Callable[[Problem], bool] = None  # type: ignore[assignment]
    solves: str = ""
    isolated: Callable[[Problem], bool] = lambda problem: True
    installed: Callable[[], bool] = lambda: True
    kinds: Set[Kind] = frozenset(Kind)
    backend: Backend | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "takes", vars(self)["takes"] or self._of_its_kinds)
        object.__setattr__(self, "solves", self.solves or in_words(self.kinds))

    def _of_its_kinds(self, problem: Problem) -> bool:
        if self.backend is not None and problem.is_plain and not formulations_of(problem):
            return False
        if not problem.constraints:
            return problem.kind in self.kinds
        if self.backend is None or not problem.randomized:
            return self.backend is not None and self.backend.integer and problem.kind in self.kinds
        return problem.kind in self.kinds or not self.backend.integer  # a mixture needs only an LP


@dataclass(frozen=True, eq=False)
class Result:
    """What a back end made of a program.

    Attributes
    ----------
    claim : str
        ``"optimal"``, ``"infeasible"``, or the library's word for anything else.
    duals : ndarray, optional
        For an LP, d(objective)/d(limit) by row.
    bound : float, optional
        For a MILP, the lower bound that the library states. Without one, "optimal" may mean only
        "within its gap", and proves nothing.
    iterations, nodes : int, optional
        The work that the library says it did, for benchmarks.

    Examples
    --------
    >>> ermopt.Result("time limit").x is None
    True
    """

    claim: str
    x: Array | None = None
    duals: Array | None = None
    bound: float | None = None
    iterations: int | None = None
    nodes: int | None = None


@dataclass(frozen=True)
class Backend:
    """A library that solves programs.

    Attributes
    ----------
    function : callable
        ``function(program, time_limit, **options)`` returns a `Result`. The limit may be None.
    integer : bool
        Whether it takes integer variables.
    relaxer : Backend, optional
        Where to get duals, for a library that gives none.
    concurrent : bool
        Whether two calls may run at once, in threads.
    proving : dict
        Options for programs whose optimum is easy to find, and only has to be proved.
    quadratic : bool
        Whether it takes a program that has `squares`.
    continuous : bool
        Whether it takes variables that need not be integer.
    """

    function: Callable[..., Result]
    integer: bool = False
    relaxer: Backend | None = None
    concurrent: bool = False
    proving: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    quadratic: bool = False
    continuous: bool = True

    def __post_init__(self) -> None:
        check_options("This back end", self.function, self.options)

    def solve(self, program: Program, seconds: float = inf) -> Result:
        """Solve a program. A point that breaks it is dropped, whatever the library claims."""
        if not len(program.costs):
            return Result("optimal", np.empty(0), np.zeros(len(program.limits)), program.offset)
        if seconds <= 0:
            return Result("time limit")
        # Tolerances are absolute, so very small or very large costs are brought near 1.
        squares = program.squares
        largest = max(np.abs(program.costs).max(), 0 if squares is None else squares.max())
        factor = 1.0 if not largest or 0.1 <= largest <= 1e7 else 2.0 ** -np.frexp(largest)[1]
        # The point is checked, and the duals are priced, with the dust still in.
        matrix = without_dust(program.matrix)
        scaled = replace(program, costs=program.costs * factor, matrix=matrix, offset=0.0)
        if squares is not None:
            scaled = replace(scaled, squares=squares * factor)
        tally.count(variables=len(program.costs), constraints=len(program.limits))
        result = self.function(scaled, None if seconds == inf else seconds, **self.options)
        tally.count(iterations=result.iterations, nodes=result.nodes)
        x = result.x
        bound = result.bound
        if x is not None and not program.violation(x) <= LOOSEST:
            x = None
        claim = result.claim
        if bound is not None and not abs(bound) < 1e19:
            bound = None
        if x is not None and claim == "optimal" and program.integer.any():
            value = scaled.costs @ x
            if bound is None or value - bound > 1e-6 + 1e-9 * abs(value):
                claim = "within a gap"
        bound = None if bound is None else bound / factor + program.offset
        duals = None if result.duals is None else np.nan_to_num(result.duals) / factor
        return Result(claim, x, duals, bound, result.iterations, result.nodes)

    def relax(self, program: Program, seconds: float = inf) -> Result:
        """Solve a program's relaxation, with duals."""
        return (self.relaxer or self).solve(program.relaxed(), seconds)

    def solve_linear(self, program: Program, clock: Clock) -> Result:
        """Solve an LP here, and get its duals from the relaxer if there is one."""
        result = self.solve(program, clock.left)
        return (
            replace(result, duals=self.relax(program, clock.left).duals) if self.relaxer else result
        )

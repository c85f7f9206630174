"""The solver-neutral form in which every formulation is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.programs import translations
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError

# A point that breaks a program by more than this is not a solver's rounding.
LOOSEST = 1e-3
# Against an infinite bound, a reduced cost this small beside the costs counts as 0.
_NO_COST = 1e-7
# Beside a row's largest coefficient, one this small is what rounding left of a sum that is 0.
_DUST = 1e-14


class Residuals(NamedTuple):
    """By how much a point and its duals miss each condition of optimality."""

    primal: float
    dual: float | None = None
    complementarity: float | None = None


def without_dust(matrix: Any) -> Any:
    """Drop the coefficients that are only rounding, on which GLOP gives up or errs."""
    sizes = np.abs(matrix.data)
    if sizes.min(initial=inf) > _DUST * sizes.max(initial=0):
        return matrix
    counts = np.diff(matrix.indptr)
    filled = counts > 0
    largest = np.maximum.reduceat(sizes, matrix.indptr[:-1][filled])
    swept = matrix.copy()
    swept.data[sizes <= _DUST * np.repeat(largest, counts[filled])] = 0
    swept.eliminate_zeros()
    return swept


def row_scales(matrix: Any) -> Array:
    """Return what brings each row's coefficients near 1, since solvers' tolerances are absolute."""
    sizes = abs(without_dust(matrix))
    filled = np.flatnonzero(counts := np.diff(sizes.indptr))
    scales = np.ones(len(counts))
    if len(filled):
        least, most = (
            f.reduceat(sizes.data, sizes.indptr[filled]) for f in (np.minimum, np.maximum)
        )
        # Where they span too much for the largest to be 1, the smallest is kept in sight.
        scales[filled] = 2.0 ** -np.frexp(np.clip(least * 1e4, most * 1e-9, most))[1] * 2
    return scales


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``costs @ x + offset`` subject to ``matrix @ x <= limits`` and bounds on x.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array
    equal : ndarray of bool
        The rows that must hold with equality.
    lower, upper : ndarray
        Bounds on each variable, which are finite in a formulation's program.
    integer : ndarray of bool
        The variables that must be whole.
    blocks : dict of slices
        The variables, by name.
    total : float
        Divide the objective by this to get a solution's `objective`.
    integral : bool
        Whether some optimum is whole in every variable.
    outcomes : scipy.sparse.csr_array, optional
        In a plain program, ``outcomes @ x`` is each sample row's outcome; 0 if its weight is 0.
    decode : callable
        The way back from a vector to a classifier. In a plain program it has those outcomes.
    rounded : callable, optional
        From an optimum that may be fractional to a whole one, if no row has been added.
    certify : callable
        The way from the relaxation's duals, d(objective)/d(limit), to a certificate.
    squares : ndarray, optional
        In a QP, the objective also has ``squares @ x**2``. None of them is negative.

    Examples
    --------
    >>> program = ermopt.examples.savings().program()
    >>> round(float(program.to_cvxpy().solve()) / program.total, 6)
    0.25
    """

    costs: Array
    matrix: Any
    limits: Array
    equal: Array
    lower: Array
    upper: Array
    integer: Array
    blocks: Mapping[str, slice] = field(default_factory=dict)
    offset: float = 0.0
    total: float = 1.0
    integral: bool = False
    decode: Callable[[Array], Classifier] | None = None
    certify: Callable[[Array], Certificate] | None = None
    outcomes: Any = None
    rounded: Callable[[Array], Array] | None = None
    squares: Array | None = None

    def __repr__(self) -> str:
        rows, variables = self.matrix.shape
        return f"Program({variables:,} variables, {self.integer.sum():,} integer, {rows:,} rows)"

    def value(self, x: Array) -> float:
        """Return the objective at a point."""
        quadratic = 0.0 if self.squares is None else self.squares @ x**2
        return float(self.costs @ x + quadratic + self.offset)

    def relaxed(self) -> Program:
        """Drop integrality."""
        return replace(self, integer=np.zeros_like(self.integer))

    def with_rows(self, matrix: Any, limits: Any, equal: bool = False) -> Program:
        """Append the rows ``matrix @ x <= limits``, or ``==``. A vector is one row."""
        from scipy import sparse

        if self.decode is not None and self.outcomes is None:
            raise InputError(
                "This form's decode would not keep to an added row; add it to problem.program()."
            )
        dense = not sparse.issparse(matrix)
        rows = np.atleast_2d(np.asarray(matrix, float)) if dense else matrix
        limits = np.asarray(limits, float).ravel()
        width = len(self.costs)
        rows = rows.reshape(1, -1) if rows.ndim == 1 else rows
        if rows.shape[1:] != (width,) or len(limits) not in (1, rows.shape[0]):
            raise InputError(
                f"Give each row {width:,} coefficients and one limit, as in "
                "with_rows(amounts @ program.outcomes, budget)."
            )
        rows, limits = sparse.csr_array(rows), np.broadcast_to(limits, rows.shape[:1])
        if not (np.isfinite(rows.data).all() and np.isfinite(limits).all()):
            raise InputError("A row has a blank or infinite number; make each finite.")
        return replace(
            self,
            matrix=sparse.csr_array(sparse.vstack([self.matrix, rows])),
            limits=np.append(self.limits, limits),
            equal=np.append(self.equal, np.full(len(limits), equal)),
            integral=bool(self.integral and self.integer.any()),
            rounded=None,
            certify=None,
        )

    def dual(self) -> Program:
        r"""Return the relaxation's dual. It too minimises, so its optimum is minus this one's.

        .. math:: \max\ \text{offset} + b^T y + l^T \alpha - u^T \beta \quad \text{with} \quad
                  A^T y + \alpha - \beta = c,\ \alpha, \beta \ge 0,\ y_i \le 0 \text{ unless equal}

        Its blocks are ``row`` (y), ``lower`` and ``upper``; an infinite bound has no variable.
        """
        from scipy import sparse

        if self.squares is not None:
            raise InputError("A QP's dual is no program of this form; use dual_bound.")
        low = np.isfinite(self.lower)
        high = np.isfinite(self.upper)
        eye = sparse.identity(len(low), format="csc")
        height = len(self.limits)
        costs = np.concatenate([-self.limits, -self.lower[low], self.upper[high]])
        middle = height + int(low.sum())
        is_row = np.arange(len(costs)) < height
        return Program(
            costs,
            sparse.csr_array(sparse.hstack([self.matrix.T, eye[:, low], -eye[:, high]])),
            self.costs,
            equal=np.ones(len(self.costs), bool),
            lower=np.where(is_row, -inf, 0.0),
            upper=np.append(np.where(self.equal, inf, 0.0), np.full(len(costs) - height, inf)),
            integer=np.zeros(len(costs), bool),
            blocks={
                "row": slice(0, height),
                "lower": slice(height, middle),
                "upper": slice(middle, len(costs)),
            },
            offset=-self.offset,
            total=self.total,
        )

    def part(self, rows: Array, variables: Array) -> Program:
        """Keep some rows and variables, and nothing else."""
        return Program(
            self.costs[variables],
            self.matrix[rows][:, variables],
            self.limits[rows],
            self.equal[rows],
            self.lower[variables],
            self.upper[variables],
            self.integer[variables],
            integral=self.integral,
            squares=None if self.squares is None else self.squares[variables],
        )

    def violation(self, x: Array) -> float:
        """Return the most by which x breaks a row, a bound or integrality."""
        excess = self.matrix @ x - self.limits
        rows = np.where(self.equal, np.abs(excess), excess)
        whole = np.abs(x - np.rint(x))
        worst = (rows, self.lower - x, x - self.upper, whole[self.integer])
        return float(max(part.max(initial=0) for part in worst))

    def dual_bound(self, duals: Array) -> float:
        r"""Return the lower bound that any duals prove, once given the right sign.

        .. math:: \text{offset} + y^T b + \sum_j \min_{l_j \le x_j \le u_j} (c - A^T y)_j x_j

        In a QP, each minimum takes in its variable's square too.
        """
        duals, reduced, corner = self._priced(duals)
        finite = np.isfinite(corner)
        if np.abs(reduced[~finite]).max(initial=0) > _NO_COST * np.abs(self.costs).max(initial=0):
            return -inf
        bound = self.offset + duals @ self.limits + reduced[finite] @ corner[finite]
        if self.squares is not None:
            bound += self.squares[finite] @ corner[finite] ** 2
        return float(bound)

    def residuals(self, x: Array, duals: Array | None = None) -> Residuals:
        """Return the worst breach of primal and dual feasibility, and of complementarity."""
        if duals is None:
            return Residuals(self.violation(x))
        if self.squares is not None:  # its conditions are those of its tangent LP
            tangent = replace(self, costs=self.costs + 2 * self.squares * x, squares=None)
            return tangent.residuals(x, duals)
        signed, reduced, corner = self._priced(duals)
        finite = np.isfinite(corner)
        unmet = np.append(duals - signed, reduced[~finite])
        products = np.append(
            signed * (self.limits - self.matrix @ x), reduced[finite] * (x - corner)[finite]
        )
        worst = (float(np.abs(part).max(initial=0)) for part in (unmet, products))
        return Residuals(self.violation(x), *worst)

    def _priced(self, duals: Array) -> tuple[Array, Array, Array]:
        """Return the duals with the right sign, the reduced costs, and each variable's best."""
        duals = np.where(self.equal, duals, np.minimum(duals, 0))
        reduced = self.costs - self.matrix.T @ duals
        best = np.where(reduced > 0, self.lower, self.upper).astype(float)
        if self.squares is not None:
            np.divide(-reduced, 2 * self.squares, out=best, where=self.squares > 0)
        return duals, reduced, np.clip(best, self.lower, self.upper)

    def names(self) -> list[str]:
        """Name the variables by block and position. No user's text gets into a name."""
        names = [f"x_{k}" for k in range(len(self.costs))]
        for block, where in self.blocks.items():
            names[where] = [f"{block}_{k}" for k in range(where.stop - where.start)]
        return names

    def to_cvxpy(self) -> Any:
        """Return a ``cvxpy.Problem`` in one vector variable, named x."""
        return translations.to_cvxpy(self)

    def to_pulp(self) -> Any:
        """Return a ``pulp.LpProblem`` whose variables have the `names`."""
        return translations.to_pulp(self)[0]

    def to_ortools(self) -> Any:
        """Return an OR-Tools ``mathopt.Model`` whose variable ids are positions in x."""
        return translations.to_ortools(self)

    def to_highs(self) -> Any:
        """Return a silent ``highspy.Highs`` that holds the model."""
        return translations.to_highs(self, named=True)

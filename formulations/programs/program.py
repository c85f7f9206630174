"""The solver-neutral form in which every formulation is written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.programs import translations
from ermopt.formulations.stored.schema import digest
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, TooLargeError

# A point that breaks a program by more than this is not a solver's rounding.
LOOSEST = 1e-3
# Against an infinite bound, a reduced cost this small beside the costs counts as 0.
_NO_COST = 1e-7
# Beside a row's largest coefficient, one this small is what rounding left of a sum that is 0.
_DUST = 1e-14
MAX_NEW_VARIABLES = 20_000_000
_HUGE = 1e20  # solvers take a number of this size for infinite
# A block's name goes into other libraries' files, whose readers take some beginnings for numbers.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_LIKE_A_NUMBER = re.compile(r"inf|nan|e[0-9]", re.IGNORECASE)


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
        Divide the objective by this to get a solution's `objective`; 1 after `with_objective`.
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
    own_objective : bool
        Whether `with_objective` has replaced the problem's, so that a bound says nothing of that.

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
    own_objective: bool = False

    def __repr__(self) -> str:
        rows, variables = self.matrix.shape
        return f"Program({variables:,} variables, {self.integer.sum():,} integer, {rows:,} rows)"

    @property
    def fingerprint(self) -> str:
        """A digest of its numbers. The keys here are part of the stored format."""
        matrix = self.matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return digest(
            {
                "objective": [self.costs, self.squares, float(self.offset) + 0.0],
                "matrix": [matrix.indptr, matrix.indices, matrix.data],
                "rows": [self.limits, self.equal],
                "variables": [self.lower, self.upper, self.integer],
            }
        )

    def refuse_malformed(self) -> None:
        """Raise an `InputError` unless its arrays fit together, as those made by hand may not."""
        from scipy import sparse

        if not sparse.issparse(self.matrix) or self.matrix.format != "csr":
            raise InputError("The program's matrix is not a scipy.sparse.csr_array; make it one.")
        height, width = self.matrix.shape
        squares = np.zeros(width) if self.squares is None else self.squares
        by_variable = self.costs, squares, self.lower, self.upper, self.integer
        for arrays, size in ((by_variable, width), ((self.limits, self.equal), height)):
            if not all(isinstance(each, np.ndarray) and each.shape == (size,) for each in arrays):
                raise InputError(
                    f"The program's arrays do not fit its {height:,} rows and {width:,} "
                    "variables; make it with ermopt.Builder."
                )
        if self.equal.dtype != bool or self.integer.dtype != bool:
            raise InputError("The program's equal and integer must be arrays of bool.")
        numbers = self.costs, squares, self.matrix.data, self.limits, self.offset
        if not all(np.isfinite(each).all() for each in numbers):
            raise InputError("The program has a blank or infinite number; make each finite.")
        _refuse_negative(squares)
        _refuse_empty(self.lower, self.upper)

    def bare(self) -> Program:
        """Return its numbers alone, without the way back to a problem."""
        return replace(self, outcomes=None, decode=None, rounded=None, certify=None)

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

        self._require_plain("an added row")
        dense = not sparse.issparse(matrix)
        width = len(self.costs)
        cure = (
            f"Give each row {width:,} coefficients and one limit, as in "
            "with_rows(amounts @ program.outcomes, budget)."
        )
        try:
            rows = np.atleast_2d(np.asarray(matrix, float)) if dense else matrix
            limits = np.asarray(limits, float).ravel()
        except TypeError, ValueError, OverflowError:
            raise InputError(cure) from None
        rows = rows.reshape(1, -1) if rows.ndim == 1 else rows
        if rows.shape[1:] != (width,) or len(limits) not in (1, rows.shape[0]):
            raise InputError(cure)
        if np.asarray(equal).dtype != bool or np.shape(equal) not in ((), (1,), rows.shape[:1]):
            raise InputError(f"equal is {equal!r:.80}; give true or false.")
        rows, limits = sparse.csr_array(rows), np.broadcast_to(limits, rows.shape[:1])
        if not (np.isfinite(rows.data).all() and np.isfinite(limits).all()):
            raise InputError("A row has a blank or infinite number; make each finite.")
        return replace(
            self,
            matrix=sparse.csr_array(sparse.vstack([self.matrix, rows])),
            limits=np.append(self.limits, limits),
            equal=np.append(self.equal, np.full(len(limits), equal)),
            integral=self._stays_integral(rows.indices[rows.data != 0]),
            rounded=None,
            certify=None,
        )

    def with_variables(
        self, name: str, count: int = 1, lower: Any = 0.0, upper: Any = inf, integer: bool = False
    ) -> tuple[Program, Array]:
        """Append a block of variables, which cost nothing and are in no row yet.

        Parameters
        ----------
        name : str
            Its key in `blocks`, of letters, digits and underscores.
        count : int
        lower, upper : float or array
            One for all, or one for each. They may be infinite.
        integer : bool

        Returns
        -------
        program : Program
            Its `outcomes` and `decode` take the longer x.
        positions : ndarray
            Where the new variables are in x.

        Examples
        --------
        >>> ermopt.examples.savings().program().with_variables("worst", 1, lower=0, upper=1)
        (Program(9 variables, 0 integer, 7 rows), array([8]))
        """
        self._require_plain("a new variable")
        self._refuse_name(name)
        if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
            raise InputError(f"count is {count!r}; give a whole number of 1 or more.")
        if count > MAX_NEW_VARIABLES:
            raise TooLargeError(f"count is over the limit of {MAX_NEW_VARIABLES:,}; add fewer.")
        if not isinstance(integer, bool | np.bool_):
            raise InputError(f"integer is {integer!r}; give true or false.")
        lower = _numbers(lower, "lower", count, may_repeat=True)
        upper = _numbers(upper, "upper", count, may_repeat=True)
        _refuse_empty(lower, upper)
        if integer:  # some libraries refuse an integer variable with a fractional bound
            lower = np.ceil(lower)
            upper = np.floor(upper)
            _refuse_empty(lower, upper)
        start = len(self.costs)
        width = start + int(count)
        zeros = np.zeros(count)
        program = replace(
            self,
            costs=np.append(self.costs, zeros),
            squares=None if self.squares is None else np.append(self.squares, zeros),
            matrix=_widened(self.matrix, width),
            outcomes=None if self.outcomes is None else _widened(self.outcomes, width),
            lower=np.append(self.lower, np.where(lower > -_HUGE, lower, -inf)),
            upper=np.append(self.upper, np.where(upper < _HUGE, upper, inf)),
            integer=np.append(self.integer, np.full(count, integer)),
            blocks={**self.blocks, name: slice(start, width)},
            integral=bool(self.integral and self.integer.any() and integer),
            decode=self.decode and partial(_decode_first, self.decode, start, width),
            rounded=None,
            certify=None,
        )
        return program, np.arange(start, width)

    def with_objective(self, costs: Any, offset: float = 0.0, squares: Any = None) -> Program:
        """Minimise ``costs @ x + squares @ x**2 + offset`` instead. To maximise, negate the costs.

        Nothing of the earlier objective is left, and `total` becomes 1.

        Parameters
        ----------
        costs : array
            One for each variable, such as ``amounts @ program.outcomes``.
        offset : float
        squares : array, optional
            One for each variable, and none negative.

        Examples
        --------
        >>> program = ermopt.examples.savings().program()
        >>> ermopt.solve(program.with_objective(-program.outcomes.sum(axis=0))).objective
        -8.0
        """
        self._require_plain("another objective")
        width = len(self.costs)
        costs = _numbers(costs, "costs", width)
        squares = np.zeros(width) if squares is None else _numbers(squares, "squares", width)
        (offset,) = _numbers(offset, "offset", 1, may_repeat=True)
        if not all((np.abs(each) < _HUGE).all() for each in (costs, squares, offset)):
            raise InputError(f"The objective has a number of {_HUGE:g} or more; scale it down.")
        _refuse_negative(squares)
        return replace(
            self,
            costs=costs,
            offset=float(offset),
            squares=squares if squares.any() else None,
            total=1.0,
            own_objective=True,
            integral=self._stays_integral(np.flatnonzero(np.abs(costs) + squares)),
            rounded=None,
            certify=None,
        )

    def _require_plain(self, change: str) -> None:
        if self.decode is not None and self.outcomes is None:
            raise InputError(
                f"This form's decode would not keep to {change}; start from problem.program()."
            )

    def _refuse_name(self, name: str) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"The name {name!r:.80} cannot go into a solver's file; use up to 64 letters, "
                "digits and underscores, with a letter first."
            )
        if name in self.blocks or f"{_written(name)}_0" in self.names():
            raise InputError(f"The program has variables called {name!r}; choose another name.")

    def _stays_integral(self, involved: Array) -> bool:
        """Whether it is `integral` still, once a new row or objective involves these variables."""
        whole = self.integer.copy()
        if self.outcomes is not None:  # a MILP's outcomes follow from its integer variables
            whole[self.outcomes.tocsr().indices] = True
        return bool(self.integral and self.integer.any() and whole[involved].all())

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
            own_objective=self.own_objective,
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

        In a QP, each minimum takes in its variable's square too. This is quick, and right only
        up to rounding. A result's ``checked_bound`` is the same sum in exact arithmetic.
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
        """Name the variables by block and position. No text of the data gets into a name."""
        names = [f"x_{k}" for k in range(len(self.costs))]
        for block, where in self.blocks.items():
            names[where] = [f"{_written(block)}_{k}" for k in range(where.stop - where.start)]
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


def _numbers(given: Any, name: str, count: int, may_repeat: bool = False) -> Array:
    """Return a copy of `count` numbers. If it `may_repeat`, one number stands for them all."""
    from scipy import sparse

    wanted = f"one for each of the {count:,} variables" if count > 1 else "one number"
    try:
        numbers = np.array(given.toarray() if sparse.issparse(given) else given, float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} is not made of numbers; give {wanted}.") from None
    if may_repeat and numbers.ndim == 0:
        numbers = np.full(count, numbers)
    if numbers.shape not in ((count,), (1, count)):
        raise InputError(f"{name} has the shape {numbers.shape}; give {wanted}.")
    if np.isnan(numbers).any():
        raise InputError(f"{name} has a blank; give a number, or for no bound, an infinite one.")
    return numbers.ravel()


def _refuse_empty(lower: Array, upper: Array) -> None:
    if not ((lower <= upper) & (lower < _HUGE) & (upper > -_HUGE)).all():
        raise InputError("A variable has no value from its lower bound to its upper; widen them.")


def _refuse_negative(squares: Array) -> None:
    if (squares < 0).any():
        raise InputError("A square's cost is negative, which is not convex; make each 0 or more.")


def _widened(matrix: Any, width: int) -> Any:
    wider = matrix.tocsr(copy=True)
    wider.resize(matrix.shape[0], width)
    return wider


def _written(block: str) -> str:
    return f"x_{block}" if _LIKE_A_NUMBER.match(block) else block


def _decode_first(
    decode: Callable[[Array], Classifier], count: int, width: int, point: Any
) -> Classifier:
    """Decode the first `count` variables of a longer point."""
    return decode(as_point(point, width)[:count])


def as_point(point: Any, width: int) -> Array:
    """Check that what is to be decoded is one number for each variable."""
    if point is None:
        raise InputError("There is no point to decode; see whether the model was solved.")
    try:
        x = np.asarray(point, float)
    except TypeError, ValueError, OverflowError:
        raise InputError("The point is not made of numbers; give one such as result.x.") from None
    if x.shape != (width,) or not np.isfinite(x).all():
        raise InputError(f"Give one number for each of the {width:,} variables.")
    return x

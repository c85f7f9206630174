"""The classes of classifiers that a problem can choose from."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, astuple, dataclass, field
from numbers import Integral
from typing import Any

from ermopt.formulations.stored.fingerprint import of_table
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.tables.table import Table, are_positions


@dataclass(frozen=True)
class Free:
    """Every classifier there is.

    Parameters
    ----------
    reports : {"all", "observed"}
        For IA ERM, whether the rule may accept any report, or only rows of the sample.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 4.2.

    Examples
    --------
    >>> problem = ermopt.examples.three_points()
    >>> observed = ermopt.IAERM(problem.sample, problem.reporting, ermopt.Free("observed"))
    >>> ermopt.solve(problem).objective, ermopt.solve(observed).objective
    (0.0, 0.5)
    """

    reports: str = "all"

    def __post_init__(self) -> None:
        if self.reports not in ("all", "observed"):
            raise InputError(f'reports is {self.reports!r}; use "all" or "observed".')

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["free", self.reports]


@dataclass(frozen=True)
class IncentiveCompatible:
    """Every incentive-compatible classifier, for fair ERM.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 3.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ic = ermopt.IncentiveCompatible()
    >>> ermopt.solve(ermopt.FairERM(sample, ic, reporting=["understate"], gamma=0.1)).status
    'optimal'
    """

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["ic"]


@dataclass(frozen=True)
class Monotone:
    """For fair ERM, every rule that is monotone as the moves' ``better`` says, judged on outcomes.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> moves = {"x": {"up": "20%", "better": "higher"}}
    >>> problem = ermopt.FairERM(sample, ermopt.Monotone(), reporting=moves, gamma=0.1)
    >>> ermopt.solve(problem).objective
    0.25
    """

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["monotone"]


@dataclass(frozen=True, eq=False, init=False)
class Finite:
    """A table of candidate classifiers.

    Parameters
    ----------
    predictions : table of 0 and 1
        One column a candidate; one row for each row of `reports`, or else of the sample. The
        columns of an array are called h0, h1, ...
    reports : table, optional
        Every possible report, in the sample's columns.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> candidates = ermopt.Finite({"strict": [0, 0, 0, 1], "lax": [1, 1, 1, 1]})
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"], candidates)).figures["candidate"]
    'strict'
    """

    predictions: Table
    reports: Table | None

    def __init__(self, predictions: Any, reports: Any = None) -> None:
        table = Table.of(predictions)
        if are_positions(
            table.names
        ):  # or a candidate could be mistaken for a feature of the same name
            table = Table.of({f"h{k}": column for k, column in enumerate(table)})
        object.__setattr__(self, "predictions", table)
        object.__setattr__(self, "reports", None if reports is None else Table.of(reports))

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["finite", of_table(self.predictions), of_table(self.reports)]


@dataclass(frozen=True)
class Scorecards:
    r"""Linear rules :math:`w \cdot x \ge t`, with whole :math:`|w_k| \le` `max_weight`.

    Parameters
    ----------
    max_weight : int
    max_columns : int, optional
        The most weights that may be other than 0.
    bounds : dict, optional
        By column, the least and the greatest weight, within `max_weight`.
    budget : Budget, optional
        A joint limit on people's changes, besides each move's own.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.solve(ermopt.IAERM(sample, [{"up": 1}], ermopt.Scorecards(2))).classifier
    accept if 1 x >= 2.5
    """

    max_weight: int
    _: KW_ONLY
    max_columns: int | None = None
    bounds: Mapping[Any, Any] | None = field(default=None, hash=False)
    budget: Budget | None = None

    def __post_init__(self) -> None:
        most = self.max_weight
        if not _is_whole(most, 1, 10_000):
            raise InputError(f"max_weight is {most!r}; give a whole number, 1 to 10,000.")
        if self.max_columns is not None and not _is_whole(self.max_columns, 1, 10**9):
            raise InputError(f"max_columns is {self.max_columns!r}; give a whole number above 0.")
        if not isinstance(self.budget, Budget | None):
            raise InputError(f"budget is {self.budget!r}; give ermopt.Budget(amount, norm).")
        if not isinstance(given := {} if self.bounds is None else self.bounds, Mapping):
            raise InputError(f"bounds is {given!r}; give [least, greatest] by column name.")
        for name, ends in given.items():
            pair = isinstance(ends, list | tuple) and len(ends) == 2
            if not (pair and _is_whole(ends[0], -most, most) and _is_whole(ends[1], ends[0], most)):
                raise InputError(
                    f"The bounds of {name!r} are {ends!r}; give [least, greatest], as whole "
                    f"numbers from {-most} to {most}."
                )
        bounds = {str(name): tuple(map(int, ends)) for name, ends in given.items()}
        object.__setattr__(self, "bounds", bounds or None)

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        more = {
            "max_columns": self.max_columns and int(self.max_columns),
            "bounds": self.bounds,
            "budget": self.budget and astuple(self.budget),
        }
        return ["scorecard", int(self.max_weight), *[more] * any(more.values())]


def _is_whole(value: Any, least: int, most: int) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


@dataclass(frozen=True)
class Thresholds:
    """Every rule ``score >= t``, and both constant rules.

    Parameters
    ----------
    score : str, optional
        The column of scores; by default the only one.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.solve(ermopt.FairERM(sample, ermopt.Thresholds("x"), gamma=0.1)).classifier
    x >= 1.5
    """

    score: str | None = None

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["thresholds", self.score]


@dataclass(frozen=True, eq=False)
class Learner:
    """Whatever a scikit-learn classifier produces when its two kinds of error are reweighted.

    Parameters
    ----------
    estimator : scikit-learn classifier
        It must take ``sample_weight``, as must the classifiers inside a search or an ensemble.
    costs : {"search", "paper"}
        Search over every ratio of the two costs, or use those of Jin and Lee's Theorem 4.3,
        corrected.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.2.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> problem = ermopt.FairERM(sample, ermopt.Learner(LogisticRegression()), gamma=0.1)
    >>> ermopt.solve(problem).classifier.estimator
    LogisticRegression(random_state=0)
    """

    estimator: Any
    costs: str = "search"
    # scikit-learn's setting does not reach a worker process unless it is carried there.
    routed: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        from sklearn import get_config
        from sklearn.base import is_classifier

        instance = hasattr(self.estimator, "get_params") and not isinstance(self.estimator, type)
        if not instance or not is_classifier(self.estimator):
            raise InputError(f"{self.estimator!r} is not a scikit-learn classifier; give one.")
        if self.costs not in ("search", "paper"):
            raise InputError(f'costs is {self.costs!r}; use "search" or "paper".')
        object.__setattr__(self, "routed", get_config()["enable_metadata_routing"])

    def statement(self) -> list[Any]:
        """Return what a fingerprint covers."""
        return ["learner", self.costs]

    @property
    def composite(self) -> bool:
        """Whether a pipeline is inside it, which may pick columns by name or fill in blanks."""
        return any(key.endswith("steps") for key in self.estimator.get_params())

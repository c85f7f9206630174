"""Problem files."""

import tomllib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classes.free.definition import Free, IncentiveCompatible, Monotone
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.erm import IAERM, ICERM, FairERM
from ermopt.formulations.problems.constraints import (
    ApprovalRate,
    BadRate,
    Constraint,
    GroupError,
    Linear,
    Parity,
)
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.tier_share import TierShare
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample, approvals, favoured, spelling, spellings
from ermopt.instances.tables.columns import Column, folded
from ermopt.instances.tables.dialect import Dialect
from ermopt.instances.tables.reading import EDGES, open_table
from ermopt.instances.tables.rows import loading_ahead
from ermopt.instances.tables.table import Table
from ermopt.io.graded_file import GRADED_KEYS, GRADED_PROBLEMS, check_graded_keys, graded_problem

_LARGE_FILE = 2_000_000  # bytes
_TEXT = (str,)
_NUMBER = (int, float)
_TEXTS = (str, list)
_TABLE = (dict,)
_COST = (int, float, str)
_LOSS = (str, float)
_KINDS: dict[Any, str] = {
    _LOSS: '"squared", "absolute", or a quantile between 0 and 1',
    _COST: "a number, or the name of a column",
    _TEXT: "text in quotes",
    _NUMBER: "a number",
    _TEXTS: "text or a list of text",
    _TABLE: "a table",
    (bool,): "true or false",
    (int,): "a whole number",
    (list,): "[[constraints]] tables",
}
_DIALECT: dict[str, Any] = dict.fromkeys(
    ("decimal", "thousands", "date_format", "encoding"), _TEXT
) | {"blanks": _TEXTS}
_LAYOUT: dict[str, Any] = {"delimiter": _TEXT, "columns": _TEXTS}
_ROLES = ("weight", "count", "must_accept", "must_reject")
_SCHEMA: dict[str, Any] = {
    "": {"problem": _TEXT, "seed": (int,), "randomized": (bool,), "constraints": (list,)}
    | {"incentives": _TEXT, "loss": _LOSS, "tiers": _TABLE, "budget": _TABLE}
    | dict.fromkeys(("costs", "data", "features", "graph", "hypotheses", "fairness"), _TABLE),
    "costs": {"false_positive": _COST, "false_negative": _COST},
    "data": dict.fromkeys(("path", "label", *_ROLES), _TEXT)
    | {"favourable": (str, int, float, bool), "group": _TEXTS, "sheet": _TEXT}
    | _DIALECT
    | _LAYOUT,
    "graph": {"node": _TEXT, "edges": _TEXT} | _LAYOUT,
    "hypotheses": dict.fromkeys(("class", "reports", "score", "path"), _TEXT)
    | {"max_weight": (int,), "max_columns": (int,), "columns": _TEXTS}
    | {"bounds": _TABLE, "budget": _TABLE},
    "fairness": dict.fromkeys(("alpha", "a", "c", "gamma", "between_gamma"), _NUMBER)
    | {"randomized": (bool,)},
}
_CONSTRAINTS: dict[str, tuple[Any, list[str]]] = {
    "approval_rate": (ApprovalRate, ["at_least", "at_most"]),
    "bad_rate": (lambda at_most=None: BadRate(at_most=at_most), ["at_most"]),
    "group_error": (lambda at_most=None: GroupError(at_most=at_most), ["at_most"]),
    "parity": (Parity, ["of", "difference", "ratio"]),
    "tier_share": (
        lambda tier="", **ends: TierShare(tier, **ends),
        ["tier", "at_least", "at_most"],
    ),
    "linear": (Linear, ["column", "at_least", "at_most"]),
}
_CLASS_KEYS = {
    "free": ["reports"],
    "ic": [],
    "monotone": [],
    "scorecard": ["max_weight", "max_columns", "bounds", "budget"],
    "thresholds": ["score"],
    "finite": ["columns", "path"],
}


def load(path: str | Path) -> Problem:
    """Read a problem file and the tables it names.

    Returns
    -------
    ICERM, IAERM, FairERM, TierERM or AmountERM

    Examples
    --------
    >>> ermopt.load("loans.toml").sample  # in docs/example
    Sample(300 rows, 66.7% favourable)
    """
    return ProblemFile(path).problem()


class ProblemFile:
    """A problem file whose keys have been checked.

    Attributes
    ----------
    read : list of Path
        The file, and the tables read for it so far.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.read = [Path(path)]
        try:
            self._top = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is not UTF-8 text; give a problem file saved as UTF-8."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}; correct that line.") from None
        for name, kinds in _SCHEMA.items():
            for key, value in self._section(name).items():
                place = f"{key} in [{name}]" if name else key
                if key not in kinds:
                    raise self._error(f"the key {place} is unknown; {suggestion(key, kinds)}")
                items = {"blanks": (str, int, float), "constraints": (dict,)}.get(key, (str,))
                listed = isinstance(value, list) and any(type(v) not in items for v in value)
                if type(value) not in kinds[key] or listed:
                    raise self._error(
                        f"{place} is {value!r}; give {_KINDS.get(kinds[key], 'a label')}."
                    )

    @property
    def seed(self) -> int:
        """The seed of whatever is drawn."""
        return int(number(self._top.get("seed", 0), "seed"))

    def use_table(self, path: str | Path) -> None:
        """Read other rows, laid out as the file's own. Rows were forced only in those."""
        forcing = ("must_accept", "must_reject")
        data = {key: value for key, value in self._section("data").items() if key not in forcing}
        if "path" in data:
            self.read.append(self.path.parent / data["path"])
        self._top["data"] = data | {"path": str(Path(path).absolute())}

    def problem(self) -> Problem:
        """Read the tables, and make the problem."""
        kind = self._need("", "problem")
        data = self._section("data")
        name = self._class()
        if kind not in (kinds := ("ic", "ia", "fair", *GRADED_PROBLEMS)):
            raise self._error(f"problem is {kind!r}; {suggestion(kind, kinds)}")
        if "budget" in self._top and not self._section("features"):
            raise self._error("[budget] is for the moves in [features]; add those, or remove it.")
        if kind in GRADED_PROBLEMS:
            return self._graded_problem()
        for key in self._top.keys() & GRADED_KEYS:
            raise self._error(f"{key} does not go with problem = {kind!r}; remove it.")
        self._check_sections(kind, name)
        features = list(self._section("features"))
        if "graph" in self._top:
            features = [self._need("graph", "node")]
        own_columns = name == "finite" and "path" not in self._section("hypotheses")
        candidates = _as_list(self._need("hypotheses", "columns")) if own_columns else []
        if name == "thresholds" and features not in ([], [self._need("hypotheses", "score")]):
            raise self._error(
                "with thresholds, [features] is for the score's move; remove the rest."
            )
        features = features or candidates or [self._need("hypotheses", "score")]
        label = self._need("data", "label")
        groups = _as_list(data.get("group", []))
        if folded(label) in map(folded, features) and features != candidates:
            raise self._error(
                f"the label {label!r} is also a feature; remove it from the features."
            )
        roles = {key: data[key] for key in _ROLES if key in data}
        uncoded = [label, *roles.values(), *candidates, *features * ("graph" in self._top)]
        used = list(dict.fromkeys([*features, *self._limit_columns()]))
        table = self.data([*used, label, *groups, *roles.values(), *candidates], uncoded)
        columns: dict[str, Any] = {role: table[column] for role, column in roles.items()}
        y = favoured(table[label], self._need("data", "favourable"))
        sample = Sample(
            _part(table, used),
            y,
            columns.pop("weight", None),
            _part(table, groups) if groups else None,
            counts=columns.pop("count", None),
        )
        hypotheses = (
            Finite(_part(table, candidates)) if candidates else self._hypotheses(name, features)
        )
        settings: Any = {key: self._cost(cost) for key, cost in self._section("costs").items()}
        settings["constraints"] = list(map(self._constraint, self._top.get("constraints", [])))
        if kind == "fair":
            for key in ("alpha", "a", "c", "gamma"):
                self._need("fairness", key)
            settings |= self._section("fairness") | {"seed": self._top.get("seed", 0)}
            return FairERM(sample, hypotheses, reporting=self._reporting(), **settings)
        settings["randomized"] = self._top.get("randomized", False)
        reporting = self._reporting()
        assert reporting is not None
        if kind == "ia" and name != "ic":
            return IAERM(sample, reporting, hypotheses, **settings)
        return ICERM(
            sample,
            reporting,
            Free() if name == "ic" else hypotheses,
            **settings,
            **columns,
        )

    def _graded_problem(self) -> Problem:
        check_graded_keys(self._top, self._error)
        reporting = self._reporting()
        assert reporting is not None
        constraints = list(map(self._constraint, self._top.get("constraints", [])))
        return graded_problem(self._top, self.data, reporting, constraints)

    def _cost(self, given: float | str) -> float | Column:
        return self.data([given], [])[given] if isinstance(given, str) else given

    def _constraint(self, table: dict[str, Any]) -> Constraint:
        keys = dict(table)
        if (kind := str(keys.pop("kind", ""))) not in _CONSTRAINTS:
            raise self._error(f"a constraint's kind is {kind!r}; {suggestion(kind, _CONSTRAINTS)}")
        make, known = _CONSTRAINTS[kind]
        self._refuse_unknown(keys, known, kind)
        if kind == "linear":
            if not isinstance(column := keys.pop("column", None), str):
                raise self._error("a linear constraint has no column; name the one of amounts.")
            keys["amounts"] = self.data([column], [])[column]
        constraint: Constraint = make(**keys)
        return constraint

    def data(self, columns: Sequence[str], uncoded: Sequence[str]) -> Table:
        """Read columns of the data table. In `uncoded` ones, no number stands for a blank."""
        return self._table(self._need("data", "path"), columns, uncoded, self._section("data"))

    def decisions(self, column: str, approves: str | None = None) -> Array:
        """Read decisions: labels, or 1 to accept and 0 to refuse, or as `approves` says."""
        label = self._need("data", "label")
        favourable = self._need("data", "favourable")
        table = self.data([column, label], [column, label])
        if approves is not None:
            return approvals(table[column], approves)
        labels = spellings(table[label])
        found = set(spellings(table[column]))
        if found <= {"0", "1"} and found & set(labels) and spelling(favourable) != "1":
            raise InputError(
                f"{table[column].where()} could approve with 1, "
                f"or with {favourable!r} as the label does; "
                "say which with --approves."
            )
        if found <= set(labels):
            return approvals(table[column], favourable)
        return table[column].binary("name the decision that approves with --approves")

    def _table(
        self, relative: str, columns: Sequence[str], uncoded: Sequence[str], layout: dict[str, Any]
    ) -> Table:
        given = {key: value for key, value in self._section("data").items() if key in _DIALECT}
        given |= {key: layout.get(key) for key in ("sheet", "delimiter")}
        self.read.append(self.path.parent / relative)
        large = False
        with suppress(OSError, ValueError):  # the reader says what is wrong with a path
            large = self.read[-1].stat().st_size > _LARGE_FILE and "features" in self._top
        ahead = loading_ahead() if large else nullcontext()
        dialect = Dialect(**given, names=layout.get("columns", ()))
        with ahead, open_table(self.read[-1], columns, dialect) as source:
            return source.table(columns, tuple(columns) == EDGES, uncoded)

    def _class(self) -> str:
        section = self._section("hypotheses")
        name: str = section.get("class", "free")
        if name not in _CLASS_KEYS:
            raise self._error(f"class is {name!r}; {suggestion(name, _CLASS_KEYS)}")
        for key in section.keys() - {"class", *_CLASS_KEYS[name]}:
            raise self._error(f"{key} does not go with class = {name!r}; remove it.")
        return name

    def _check_sections(self, kind: str, name: str) -> None:
        classes = (
            ("thresholds", "finite", "scorecard", "ic", "monotone")
            if kind == "fair"
            else ("free", "scorecard", "finite", "ic")
        )
        if kind == "fair" and "class" not in self._section("hypotheses"):
            raise self._error(f"class is missing; in [hypotheses], {suggestion('', classes)}")
        if name not in classes:
            raise self._error(
                f"problem = {kind!r} cannot have class = {name!r}; "
                f"in [hypotheses], {suggestion('', classes)}"
            )
        if kind == "fair" and "randomized" in self._top:
            raise self._error(
                'randomized at the top is for problem = "ic" or "ia"; put it in [fairness].'
            )
        misplaced = ["fairness"] * (kind != "fair") + ["graph"] * (name == "thresholds")
        for section in self._top.keys() & misplaced:
            raise self._error(f"[{section}] does not go with this problem and class; remove it.")
        for key in self._section("data").keys() & (
            {"must_accept", "must_reject"} if kind != "ic" else set()
        ):
            raise self._error(f'{key} is for problem = "ic"; remove it.')
        given = bool(self._section("features")) + ("graph" in self._top)
        optional = (
            kind == "fair"
            and name not in ("ic", "monotone", "scorecard")
            and "path" not in self._section("hypotheses")
        )
        if given > 1 or not (given or optional):
            raise self._error("it needs either [features] or [graph]; give one of the two.")

    def _reporting(self) -> Moves | Graph | None:
        if "graph" in self._top:
            return Graph(
                self._table(self._need("graph", "edges"), EDGES, EDGES, self._top["graph"])
            )
        return self._moves(self._top) if self._section("features") else None

    def _moves(self, section: dict[str, Any]) -> Moves:
        """Return the moves, with any budget that a section has."""
        budget = self._budget(section["budget"]) if "budget" in section else None
        return Moves(self._top["features"], budget)

    def _limit_columns(self) -> list[str]:
        if not self._section("features"):
            return []
        owners = self._top, self._section("hypotheses")
        return [name for section in owners for name in self._moves(section).limit_columns]

    def _hypotheses(self, name: str, features: list[str]) -> Any:
        if name == "finite":
            candidates = _as_list(self._need("hypotheses", "columns"))
            columns = [*features, *candidates]
            path = self._need("hypotheses", "path")
            table = self._table(path, columns, columns if "graph" in self._top else candidates, {})
            return Finite(_part(table, candidates), _part(table, features))
        if name == "scorecard":
            section = self._section("hypotheses")
            return Scorecards(
                self._need("hypotheses", "max_weight"),
                max_columns=section.get("max_columns"),
                bounds=section.get("bounds"),
                budget=self._budget(section["budget"]) if "budget" in section else None,
            )
        if name == "free":
            return Free(self._section("hypotheses").get("reports", "all"))
        if name == "monotone":
            return Monotone()
        return (
            IncentiveCompatible() if name == "ic" else Thresholds(self._need("hypotheses", "score"))
        )

    def _refuse_unknown(self, keys: dict[str, Any], known: list[str], owner: str) -> None:
        for key in keys:
            if key not in known:
                raise self._error(f"the key {key} of {owner} is unknown; {suggestion(key, known)}")

    def _budget(self, keys: dict[str, Any]) -> Budget:
        self._refuse_unknown(keys, ["amount", "norm", "prices"], "budget")
        if "amount" not in keys:
            raise self._error("the budget has no amount; add one.")
        return Budget(**keys)

    def _section(self, name: str) -> dict[str, Any]:
        return dict(self._top.get(name, {}) if name else self._top)

    def _need(self, section: str, key: str) -> Any:
        if self._section(section).get(key, []) == []:
            raise self._error(
                f"{key} is missing; add it {f'to [{section}]' if section else 'at the top'}."
            )
        return self._section(section)[key]

    def _error(self, message: str) -> InputError:
        return InputError(f"{self.path.name}: {message}")


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _part(table: Table, names: Sequence[str]) -> Table:
    return Table(tuple(table[name] for name in names))

"""Which way the sample says that each column points, and where the moves overrule it."""

import json
from dataclasses import replace
from math import inf

import numpy as np

from ermopt.formulations.problems.response import Response
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import plain

_EVIDENT = 4.0  # standard errors
_ENOUGH_ROWS = 50_000


def evident_direction(values: Array, sample: Sample) -> tuple[int, bool]:
    """Return 1 if favourable rows rank higher in a column, else -1; and if that is evident."""
    rows = np.flatnonzero(~np.isnan(values) & (sample.weights > 0))
    rows = rows[:: 1 + len(rows) // _ENOUGH_ROWS]
    weights = sample.weights[rows]
    y = sample.y[rows]
    if y.all() or not y.any():
        return 1, False
    which = np.unique(values[rows], return_inverse=True)[1]
    mass = np.bincount(which, weights)
    ranks = ((np.cumsum(mass) - mass / 2) / mass.sum() - 0.5)[which]
    terms = weights * ranks * (y - np.average(y, weights=weights))
    return (1 if terms.sum() >= 0 else -1), bool(
        abs(terms.sum()) > _EVIDENT * np.sqrt(terms @ (terms / sample.people[rows]))
    )


def against_the_data(sample: Sample, response: Response, setting: str) -> list[tuple[str, str]]:
    """Name the columns that an IC rule must invert or ignore, with the lines of the IA problem."""
    reporting = response.reporting
    relation = response.relation
    if not isinstance(reporting, Moves) or not isinstance(relation, Encoding):
        return []
    cautions = []
    lines = []
    overruled = False
    bound = zip(reporting.bind(sample.X), relation.features, strict=True)
    moving = [(column, move, feature) for (column, move), feature in bound if move.down or move.up]
    amounts = (feature.ordinary(feature.values(column)) for column, _, feature in moving)
    found = in_parallel(lambda values: evident_direction(values, sample), amounts)
    for (column, move, feature), (direction, evident) in zip(moving, found, strict=True):
        direction = move.better or direction
        word, toward = ("higher", move.up) if direction > 0 else ("lower", move.down)
        if toward and (evident or move.better):
            overruled = True
            ignored = feature.move.down and feature.move.up
            effect = "ignore its size" if ignored else f"count a {word} value against a person"
            cautions.append(
                (
                    "caution",
                    f"{column.name!r} looks better {word}, but people can report it "
                    f"{word}, so an IC rule must {effect}.",
                )
            )
            if toward == inf:
                cautions.append(("", "No rule can reward it until that move has a limit."))
        if (toward and (evident or move.better)) or not feature.move.has_best_report:
            lines.append(
                (
                    "",
                    f"{json.dumps(column.name, ensure_ascii=False)} = "
                    f"{as_toml(replace(move, better=direction))}",
                )
            )
    intro = [("instead", f"to expect the lies, set {setting}, with these moves:")]
    return cautions + intro + lines if overruled else []


def refuse_undirected(sample: Sample, response: Response) -> None:
    """Refuse moves that leave people no one best report, and say what the data suggest."""
    relation = response.relation
    if response.compatible or relation.has_best_reports:
        return
    if isinstance(relation, Network):
        raise InputError("This needs each person to have a best report; give a transitive graph.")
    cures = []
    for feature, values in zip(relation.features, relation.columns(sample.X), strict=True):
        if not feature.move.has_best_report:
            direction, _ = evident_direction(feature.ordinary(values), sample)
            better = "higher" if direction > 0 else "lower"
            cures.append(f'better = "{better}" for {feature.name!r}')
    raise InputError(
        f"A bounded move needs a direction here; the data suggest {' and '.join(cures)}."
    )


def as_toml(move: Move) -> str:
    """Write a move as in a problem file."""
    parts = []
    for key, limit, percent, own in zip(
        ("down", "up"), (move.down, move.up), move.percent, move.per_person, strict=True
    ):
        if own:
            parts.append(f"{key} = {{ column = {json.dumps(own, ensure_ascii=False)} }}")
        elif limit:
            parts.append(
                f'{key} = "{plain(percent)}%"'
                if percent
                else f"{key} = {'inf' if limit == inf else plain(limit)}"
            )
    parts = parts or [f'move = "{"withhold" if move.blank else "fixed"}"']
    keys = {
        "order": list(move.order) or None,
        "better": [None, "higher", "lower"][move.better],
        "categorical": move.categorical,
        "required": move.required or None,
        "special": move.special and list(map(plain, move.special)),
    }
    parts += [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in keys.items()
        if value is not None
    ]
    return f"{{ {', '.join(parts)} }}"

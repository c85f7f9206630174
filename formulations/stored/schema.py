"""Format 3: the kinds of value that a file can hold, and how each is checked when it is read.

A stored type names its own tag and keys with `stored`. They are the format, so Python's names for
the same things are free to change.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import isabstract
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

import msgspec
import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Move
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import Flow
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.times import TIMES

FORMAT = 3
_OWN = "own:"  # starts the tag of a user's type
_MOST_EMPTY = 10**6  # rows or columns of an array with no values, which a file gets for nothing
_NOT_FINITE = ("inf", "-inf", "nan")
_FLOAT = {"$ref": "#/$defs/float"}  # the schema of one of those
_Whole = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Real = Annotated[float, msgspec.Meta(ge=-1e301, le=1e301)]

type JsonSchema = dict[str, Any]


class Malformed(ValueError):
    """A stored value that breaks the format. The message starts with the keys that lead to it."""


class Codec(NamedTuple):
    """The way from a Python value to JSON's types, and the checked way back.

    Its JSON Schema is made on request, since stored types are still being registered before that.
    """

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    schema: Callable[[], JsonSchema] = dict


class _Added(Codec):
    """The codec of a key that earlier files lack. None is stored by leaving the key out."""


class _Form(NamedTuple):
    tag: str
    kind: type
    keys: dict[str, Codec]
    make: Callable[..., Any]


_forms: dict[str | type, _Form] = {}


def stored[T](
    tag: str, make: Callable[..., Any] | None = None, /, **keys: Codec
) -> Callable[[type[T]], type[T]]:
    """Give a dataclass or named tuple a stored form: a tag, and a key for each field in turn."""

    def register(kind: type[T]) -> type[T]:
        _forms[tag] = _forms[kind] = _Form(tag, kind, keys, make or kind)
        return kind

    return register


def record(*kinds: type) -> Codec:
    """Hold any stored type that is one of these, or derives from one."""

    def write(value: Any) -> dict[str, Any]:
        if type(value) not in _forms and _is_plain_data(type(value)):
            return {"type": _OWN + type(value).__name__} | _plain_fields(value)
        if (form := _forms.get(type(value))) is None:
            raise InputError(
                f"A solution file holds no code, so it cannot hold {value}; for a learner, keep "
                "the rule's estimator as you keep any of scikit-learn's."
            )
        values = [getattr(value, f.name) for f in fields(value)] if is_dataclass(value) else value
        pairs = zip(form.keys.items(), values, strict=False)
        return {"type": form.tag} | {
            key: codec.write(item)
            for (key, codec), item in pairs
            if item is not None or not isinstance(codec, _Added)
        }

    def read(tree: Any) -> Any:
        tag = msgspec.convert(tree, dict[str, Any]).get("type")
        if isinstance(tag, str) and tag.startswith(_OWN):
            return _read_own(tag.removeprefix(_OWN), kinds, tree)
        if not isinstance(tag, str) or tag not in _forms or not issubclass(_forms[tag].kind, kinds):
            raise Malformed(f"the type {tag!r:.40} does not belong here")
        form = _forms[tag]
        absent = {k for k, codec in form.keys.items() if isinstance(codec, _Added)} - tree.keys()
        if odd := tree.keys() ^ ({"type", *form.keys} - absent):
            raise Malformed(
                f"the key {min(odd)!r:.40} is {'unknown' if min(odd) in tree else 'missing'}"
            )
        return form.make(
            *(None if k in absent else _at(k, codec, tree[k]) for k, codec in form.keys.items())
        )

    def schema() -> JsonSchema:
        tags = [form.tag for form in _every_form() if issubclass(form.kind, kinds)]
        if any(map(isabstract, kinds)):
            tags.append("own")
        return _any_of(*({"$ref": f"#/$defs/{tag}"} for tag in tags))

    return Codec(write, read, schema)


def _every_form() -> list[_Form]:
    return [_forms[tag] for tag in sorted(tag for tag in _forms if isinstance(tag, str))]


def _any_of(*options: JsonSchema) -> JsonSchema:
    return options[0] if len(options) == 1 else {"anyOf": list(options)}


def _object(keys: JsonSchema, required: list[str]) -> JsonSchema:
    return {
        "type": "object",
        "properties": keys,
        "required": required,
        "additionalProperties": False,
    }


def definitions() -> dict[str, JsonSchema]:
    """Return the JSON Schema of each stored type, by its tag."""
    found = {}
    for form in _every_form():
        keys = {key: codec.schema() for key, codec in form.keys.items()}
        required = [key for key, codec in form.keys.items() if not isinstance(codec, _Added)]
        found[form.tag] = _object({"type": {"const": form.tag}} | keys, ["type", *required])
    not_finite = {"type": {"const": "float"}, "value": {"enum": list(_NOT_FINITE)}}
    found["float"] = _object(not_finite, ["type", "value"])
    own = {"type": {"type": "string", "pattern": f"^{_OWN}"}}
    field = _any_of({"type": ["boolean", "number", "string"]}, _FLOAT)
    found["own"] = _object(own, ["type"]) | {"additionalProperties": field}
    return found


def _is_plain_data(kind: type) -> bool:
    """Whether a user's type is a dataclass of numbers, text and flags, and so needs no code."""
    if not is_dataclass(kind) or kind.__module__.startswith("ermopt."):
        return False
    hints = get_type_hints(kind)
    return all(hints[each.name] in (bool, int, float, str) for each in fields(kind))


def _plain_fields(value: Any) -> dict[str, Any]:
    hints = get_type_hints(type(value))
    written = {f.name: hints[f.name](getattr(value, f.name)) for f in fields(value)}
    return {name: _write_figure(item) for name, item in written.items()}


def _read_own(name: str, bases: tuple[type, ...], tree: dict[str, Any]) -> Any:
    """Read a user's type. It must be defined already, as a file never causes an import."""
    waiting = list(bases)
    known = {}
    while waiting:
        kind = waiting.pop(0)
        waiting += kind.__subclasses__()
        if kind.__name__ == name and _is_plain_data(kind):
            known[name] = kind  # the latest definition, if a notebook has run it twice
    if name not in known:
        raise Malformed(f"it holds a {name!r:.40}, which is not defined; import its module first")
    # Field by field, since msgspec would leave a cache on the type that no worker can be sent.
    kind = known[name]
    hints = get_type_hints(known[name])
    names = [each.name for each in fields(kind)]
    require(tree.keys() == {"type", *names}, f"its keys are not those of a {name}")
    return kind(**{key: msgspec.convert(_read_figure(tree[key]), hints[key]) for key in names})


def _at(key: object, codec: Codec, tree: Any) -> Any:
    try:
        return codec.read(tree)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise Malformed(f"{key}: {error}") from None


def scalar(kind: Any, cast: Callable[[Any], Any] = lambda value: value) -> Codec:
    """Hold one value of a type that msgspec can check."""
    return Codec(cast, lambda tree: msgspec.convert(tree, kind), lambda: msgspec.json.schema(kind))


def one_of(*words: str) -> Codec:
    """Hold one of a few words."""
    return scalar(Literal[words])


def optional(codec: Codec) -> Codec:
    """Hold that, or None."""
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda tree: None if tree is None else codec.read(tree),
        lambda: _any_of({"type": "null"}, codec.schema()),
    )


def added(codec: Codec) -> Codec:
    """Hold that under a key that a file may lack, which is then read as None."""
    return _Added(*codec)


def many(codec: Codec) -> Codec:
    """Hold a tuple of those."""
    return Codec(
        lambda values: [codec.write(value) for value in values],
        lambda tree: tuple(_at(k, codec, t) for k, t in enumerate(msgspec.convert(tree, list))),
        lambda: {"type": "array", "items": codec.schema()},
    )


def by_name(codec: Codec) -> Codec:
    """Hold a dict of those."""
    return Codec(
        lambda values: {name: codec.write(value) for name, value in values.items()},
        lambda tree: {
            n: _at(n, codec, t) for n, t in msgspec.convert(tree, dict[str, Any]).items()
        },
        lambda: {"type": "object", "additionalProperties": codec.schema()},
    )


def array(item: Any, dtype: type, dimensions: int = 1) -> Codec:
    """Hold an array as its shape and its values. A blank, where `item` allows one, is null."""

    def read(tree: Any) -> Array:
        given = msgspec.convert(tree, dict[Literal["shape", "values"], Any])
        shape = msgspec.convert(given.get("shape"), list[_Whole])
        values = msgspec.convert(given.get("values"), list[item])
        require(all(shape) or max(shape) <= _MOST_EMPTY, "it is empty, but has a vast shape")
        if len(shape) != dimensions or math.prod(shape) != len(values):
            raise Malformed(f"{len(values)} values do not have the shape {shape[:3]}")
        return frozen(np.array(values, dtype).reshape(shape))

    def schema() -> JsonSchema:
        shape = many(WHOLE).schema() | {"minItems": dimensions, "maxItems": dimensions}
        keys = {"shape": shape, "values": many(scalar(item)).schema()}
        return _object(keys, list(keys))

    return Codec(lambda value: {"shape": list(value.shape), "values": _listed(value)}, read, schema)


def _listed(values: Array) -> Any:
    flat = values.ravel()
    blank = np.isnan(flat) if flat.dtype.kind == "f" else np.False_
    return (np.where(blank, np.array(None), flat) if blank.any() else flat).tolist()


def _write_figure(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return (by_name if isinstance(value, dict) else many)(FIGURE).write(value)
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    infinite = isinstance(value, float) and not math.isfinite(value)
    return {"type": "float", "value": str(value)} if infinite else value


def _read_figure(tree: Any) -> Any:
    if isinstance(tree, dict):
        if tree.get("type") == "float":
            return float(one_of(*_NOT_FINITE).read(tree.get("value")))
        return by_name(FIGURE).read(tree)
    return list(many(FIGURE).read(tree)) if isinstance(tree, list) else tree


def _read_unbounded(tree: Any) -> float:
    return float(
        _read_figure(tree)
        if isinstance(tree, dict) and tree.get("type") == "float"
        else REAL.read(tree)
    )


TEXT = scalar(str)
FLAG = scalar(bool, bool)
WHOLE = scalar(_Whole, int)
REAL = scalar(_Real, float)
CELL = scalar(Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)] | _Real | str)
FIGURE = Codec(_write_figure, _read_figure)
UNBOUNDED = Codec(
    lambda value: _write_figure(float(value)),
    _read_unbounded,
    lambda: _any_of(REAL.schema(), _FLOAT),
)
FLAGS = array(bool, bool)
WHOLES = array(_Whole, np.int64)
REALS = array(_Real, float)
INTEGERS = array(Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)], np.int64)
POINTS = array(_Real, float, 2)
VALUES = array(_Real | None, float, 2)


def digest(tree: Any) -> str:
    """Hash JSON's types and arrays, the same way on every machine and in every release."""

    def as_bytes(values: Array) -> tuple[tuple[int, ...], bytes]:
        numbers = np.asarray(values, "<f8") + 0.0
        numbers[np.isnan(numbers)] = np.nan
        return values.shape, hashlib.sha256(numbers.tobytes()).digest()

    return hashlib.sha256(
        msgspec.msgpack.encode(tree, enc_hook=as_bytes, order="sorted")
    ).hexdigest()


def require(holds: Any, problem: str) -> None:
    """Refuse fields that do not fit together."""
    if not holds:
        raise Malformed(problem)


# The forms of what is given. Rules and certificates have theirs in their own files.


def _levels(numbers: Array, words: tuple[str, ...]) -> Levels:
    require(
        (np.diff(numbers) > 0).all() and words == tuple(sorted(set(words))), "they are not in order"
    )
    return Levels(numbers, words)


def _graph(nodes: Levels, sources: Array, targets: Array) -> Graph:
    require(len(sources) == len(targets), "its edges have more starts than ends, or fewer")
    require(np.append(sources, targets).max(initial=-1) < len(nodes), "an edge leads to no node")
    return Graph.numbered(nodes, sources, targets)


def _budget(amount: float, norm: float, columns: Any, prices: Any, own: str | None) -> Budget:
    require(own is None or amount == 1, "it has both an amount and a column of amounts")
    require(len(set(columns)) == len(columns), "it prices a column twice")
    given = amount if own is None else {"column": own}
    return Budget(given, norm, dict(zip(columns, prices, strict=True)))


def _flow(tails: Array, heads: Array, amounts: Array) -> Flow:
    require(len(tails) == len(heads) == len(amounts), "its three arrays differ in length")
    return Flow(tails, heads, amounts)


stored(
    "move",
    down=UNBOUNDED,
    up=UNBOUNDED,
    blank=FLAG,
    order=many(CELL),
    categorical=optional(FLAG),
    better=scalar(Literal[-1, 0, 1], int),
    required=FLAG,
    percent=many(REAL),
    per_person=many(TEXT),
    verified=FLAG,
    special=added(many(REAL)),
)(Move)
stored(
    "feature",
    name=TEXT,
    move=record(Move),
    levels=optional(many(CELL)),
    time=optional(one_of(*TIMES)),
    blank_codes=many(REAL),
    seen=optional(array(_Real | None, float)),
    categorical=FLAG,
    blank_words=added(many(TEXT)),
    categories=added(many(REAL)),
)(Feature)
stored("columns", features=many(record(Feature)), budget=added(record(Budget)))(Encoding)
stored("nodes", _levels, numbers=REALS, words=many(TEXT))(Levels)
stored("graph", _graph, nodes=record(Levels), sources=WHOLES, targets=WHOLES)(Graph)
stored(
    "budget",
    _budget,
    amount=REAL,
    norm=UNBOUNDED,
    columns=many(TEXT),
    prices=many(REAL),
    per_person=added(TEXT),
)(Budget)
stored("network", graph=record(Graph), column=TEXT)(Network)
stored("flow", _flow, tails=WHOLES, heads=WHOLES, amounts=WHOLES)(Flow)

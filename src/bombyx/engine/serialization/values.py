"""The one codec for `meta`, `cb_kwargs` and the rest of a request. It keeps types, and uses no pickle."""

import dataclasses
import decimal
import enum
import pathlib
import uuid
from collections.abc import Callable, MutableMapping
from datetime import date, datetime, time, timedelta
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.msgpack import Ext

from bombyx.base.errors import SpiderError
from bombyx.engine.serialization.names import LOST, Names

_UTF8 = {"encoding": "utf-8", "errors": "surrogatepass"}
_AS_TEXT: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    int: ("int", hex, partial(int, base=16)),
    str: ("str", partial(bytes, **_UTF8), partial(str, **_UTF8)),
    decimal.Decimal: ("decimal", str, decimal.Decimal),
    uuid.UUID: ("uuid", str, uuid.UUID),
    type(pathlib.Path()): ("path", pathlib.Path.as_posix, pathlib.Path),
    timedelta: ("timedelta", attrgetter("days", "seconds", "microseconds"), lambda parts: timedelta(*parts)),
    **{kind: (kind.__name__, kind.isoformat, kind.fromisoformat) for kind in (datetime, date, time)},
}
_REBUILD: dict[str, Callable[[Any], Any]] = {
    **{tag: rebuild for tag, _, rebuild in _AS_TEXT.values()},
    **{kind.__name__: kind for kind in (tuple, set, frozenset, dict)},
}


def _tagged(tag: str, payload: Any) -> Ext:
    return Ext(0, msgspec.msgpack.encode([tag, payload]))


def _is_text(value: Any) -> bool:
    return type(value) is str and (value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value))


def _field_names(kind: type) -> list[str] | None:
    """The fields of a record class: a dataclass, attrs class, Struct, named tuple or pydantic model."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    for attribute in ("__struct_fields__", "_fields", "__pydantic_fields__"):
        if hasattr(kind, attribute):
            return list(getattr(kind, attribute))
    return None


def _is_made_from_a_dict(mapping: Any) -> bool:
    """Whether its class makes it again from its contents, as with OrderedDict and Counter but not defaultdict."""
    try:
        return dict(type(mapping)(contents := dict(mapping))) == contents
    except Exception:
        return False


def encode(value: Any, names: Names, keep_live: Callable[[Any], int]) -> bytes:
    """`keep_live` takes what cannot be stored, and returns the number under which it holds it."""

    def pack(value: Any) -> Any:
        kind = type(value)
        if (
            kind in (type(None), bool, float, bytes)
            or _is_text(value)
            or (kind is int and abs(value) < 2**63)
        ):
            return value
        if kind is dict and all(map(_is_text, value)):
            return {key: pack(child) for key, child in value.items()}
        if kind is list or (isinstance(value, list) and kind.__module__.startswith("bombyx.html")):
            return [pack(child) for child in value]
        if kind is dict:
            return _tagged("dict", [[pack(key), pack(child)] for key, child in value.items()])
        if kind in (tuple, set, frozenset):
            return _tagged(kind.__name__, [pack(child) for child in value])
        if isinstance(value, str) and kind.__module__.startswith(("lxml.", "bs4.")):
            return pack(str(value))  # these parsers' text is a subclass that points into its tree
        if kind is datetime and (zone := getattr(value.tzinfo, "key", None)):
            return _tagged("zoned", [value.isoformat(), zone])
        if kind in _AS_TEXT:
            tag, as_text, _ = _AS_TEXT[kind]
            return _tagged(tag, as_text(value))
        if name := names.of_global(kind):
            if isinstance(value, enum.Enum):
                return _tagged("enum", [name, pack(value.value)])
            if (fields := _field_names(kind)) is not None:
                state = {field: getattr(value, field) for field in fields}
                return _tagged("record", [name, pack(state | (getattr(value, "model_extra", None) or {}))])
            if isinstance(value, MutableMapping) and _is_made_from_a_dict(value):
                return _tagged("mapping", [name, pack(dict(value))])
        return _tagged("live", keep_live(value))

    return msgspec.msgpack.encode(pack(value))


def decode(data: bytes, names: Names, live: list[Any] | None) -> Any:
    """The value that `encode` was given. `live` holds what `keep_live` took."""

    def unpack(_: int, packed: memoryview) -> Any:
        tag, payload = msgspec.msgpack.decode(packed, ext_hook=unpack)
        if tag == "live":
            if live is None:
                raise SpiderError(f"this request held an object, {LOST}")
            return live[payload]
        if tag == "zoned":
            from zoneinfo import ZoneInfo  # slow to load, and seldom needed

            return datetime.fromisoformat(payload[0]).astimezone(ZoneInfo(payload[1]))
        if tag == "mapping":
            return names.find(payload[0])(payload[1])
        if tag in ("enum", "record"):
            return _instance(names.find(payload[0]), payload[1])
        return _REBUILD[tag](payload)

    return msgspec.msgpack.decode(data, ext_hook=unpack)


def _instance(kind: Any, state: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(state)
    if _field_names(kind) is None:
        raise TypeError(f"{kind.__name__} is no longer a record class")
    if hasattr(kind, "model_construct"):
        return kind.model_construct(**state)
    if issubclass(kind, tuple | msgspec.Struct):
        return kind(**state)
    # As `copy` does, this leaves out __init__, whose converters and hooks have already run once.
    instance = kind.__new__(kind)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance

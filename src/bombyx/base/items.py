"""Items are JSON values. This turns whatever a callback yields into one."""

import dataclasses
import datetime
import os
from collections.abc import Collection, Container, Mapping
from typing import Any

import msgspec

from bombyx.base.errors import PipelineError

MAX_ITEM_DEPTH = 100

Item = Any


def table_rows(value: Any) -> list[dict[str, Any]] | None:
    """The rows of a pandas or Polars DataFrame or an Arrow table, or None for any other value."""
    kind = type(value)
    if hasattr(kind, "itertuples"):
        if any(value.index.names) or value.index.inferred_type != "integer":  # then the index is data
            value = value.reset_index(allow_duplicates=True)
        names: dict[str, None] = {}
        for column in value.columns:
            parts = dict.fromkeys(map(str, column if type(column) is tuple else [column]))
            names[unique_name("_".join(filter(None, parts)), names)] = None
        return [dict(zip(names, row, strict=True)) for row in value.itertuples(index=False, name=None)]
    if hasattr(kind, "to_dicts"):
        return list(value.to_dicts())
    return list(value.to_pylist()) if hasattr(kind, "column_names") and hasattr(kind, "to_pylist") else None


def _convert(value: Any) -> Any:
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ in ("NaTType", "NAType"):  # what pandas has for a missing value
        return None
    if isinstance(value, datetime.datetime):  # a subclass, such as pandas' Timestamp
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if (rows := table_rows(value)) is not None:
        return rows
    if hasattr(type(value), "iloc") and value.index.inferred_type == "string":  # one row of a DataFrame
        return value.to_dict()
    if str(getattr(value, "dtype", "")) in ("datetime64[ns]", "timedelta64[ns]") and hasattr(
        value, "tobytes"
    ):
        return value.astype(str(value.dtype).replace("ns", "us")).tolist()  # NumPy would give a bare count
    if hasattr(type(value), "tolist"):  # NumPy's scalars and arrays
        return value.tolist()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, Collection):  # not an iterator, which a second try at encoding would find used up
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


_encoder = msgspec.json.Encoder(enc_hook=_convert)
_encode = _encoder.encode
decode_lines = msgspec.json.Decoder().decode_lines


def encode_item(value: Any) -> bytes:
    """The item as one line of strict JSON, with no newline."""
    try:
        try:
            line = _encode(value)
        except (UnicodeEncodeError, TypeError, RecursionError):
            return _encode(_mended(value))
        if len(line) > 2 * MAX_ITEM_DEPTH and _may_be_deep(line):
            _check_depth(line)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise PipelineError(f"this item cannot be written as JSON: {error}") from None
    return line


def encode_all(values: list[dict[Any, Any]]) -> bytes | None:
    """Many items in one go, a line each; None if any of them needs the care of `encode_item`."""
    try:
        rows = _encoder.encode_lines(values)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError):
        return None
    if _openings(rows) - len(values) >= MAX_ITEM_DEPTH and any(map(_may_be_deep, rows.splitlines())):
        return None
    return rows[:-1]


def _openings(text: bytes) -> int:
    # `count` looks at every byte, where `replace` leaps from one match to the next.
    return len(text) - len(text.replace(b"[", b"").replace(b"{", b""))


def _may_be_deep(line: bytes) -> bool:
    return _openings(line) > MAX_ITEM_DEPTH


def item_from(value: Any) -> Item:
    """A plain JSON value made from a dict, dataclass, attrs class, msgspec Struct or pydantic model."""
    return msgspec.json.decode(encode_item(value))


def unique_name(name: str, taken: Container[str]) -> str:
    """A column name that is not taken: `name`, else `name_2`, `name_3` and so on."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _too_deep() -> ValueError:
    return ValueError(f"it nests more than {MAX_ITEM_DEPTH} levels deep, or contains itself")


def _check_depth(line: bytes) -> None:
    level = [msgspec.json.decode(line)]
    for _ in range(MAX_ITEM_DEPTH):
        children = (value.values() if type(value) is dict else value for value in level)
        level = [child for some in children for child in some if type(child) in (dict, list)]
        if not level:
            return
    raise _too_deep()


def _mended(value: Any, depth: int = 1) -> Any:
    """A copy without what the encoder refuses: lone surrogates, and keys that are not text."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, msgspec.Struct) or hasattr(value, "__attrs_attrs__"):
        value = msgspec.to_builtins(value, enc_hook=_convert)
    elif hasattr(type(value), "model_dump"):
        value = value.model_dump()
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return value
    if depth > MAX_ITEM_DEPTH:
        raise _too_deep()
    if isinstance(value, Mapping):
        return {_mended(_key(key)): _mended(child, depth + 1) for key, child in value.items()}
    return [_mended(child, depth + 1) for child in value]


def _key(key: Any) -> Any:
    return _encode(key).decode() if key is None or isinstance(key, bool | tuple) else key

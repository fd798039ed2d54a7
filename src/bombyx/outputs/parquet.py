"""Parquet, with the narrowest type that holds each column whole."""

import importlib.util
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from bombyx.outputs.document import Document
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled, kind_of

_MAX_CELLS = 2**23
"""In one row group. Arrow takes up to eight bytes for a cell, even an empty one."""
_WIDE = 500


class ParquetPipeline(FilePipeline):
    """Writes Parquet. A column with objects or mixed types holds each value as JSON text."""

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Parquet(path)


class Parquet(Spooled):
    """Reads the spool twice: for the columns' types, and for the rows."""

    format = "parquet"

    def check(self) -> None:
        super().check()
        if importlib.util.find_spec("pyarrow") is None:
            raise ValueError("Parquet needs pyarrow. Install Bombyx with its 'parquet' extra")

    def _types(self) -> dict[str, Any]:
        """Each column's Arrow type, or None where no one type holds all its values."""
        import pyarrow as pa

        kinds: defaultdict[str, set[str]] = defaultdict(set)
        members: defaultdict[str, set[str]] = defaultdict(set)
        for records in self.chunks():
            for record in records:
                for key, value in record.items():
                    kinds[key].add(kind_of(value))
                    if type(value) is list:
                        members[key].update(map(kind_of, value))
        scalars = (
            ({"str"}, pa.string()),
            ({"bool"}, pa.bool_()),
            ({"int", "long"}, pa.int64()),
            ({"int", "float"}, pa.float64()),
        )

        def scalar(found: set[str]) -> Any:
            return next((arrow for holds, arrow in scalars if found - {"NoneType"} <= holds), None)

        types = {}
        for key, found in kinds.items():
            member = scalar(members[key]) if found - {"NoneType"} == {"list"} else None
            types[key] = scalar(found) if member is None else pa.list_(member)
        return types or {"value": pa.string()}

    def build(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = self._types()
        schema = pa.schema([(key, pa.string() if arrow is None else arrow) for key, arrow in types.items()])
        most = max(_MAX_CELLS // len(types), 1)
        # The footer is held in memory, and has an entry for each column of each row group.
        with pq.ParquetWriter(path, schema, write_statistics=len(types) <= _WIDE) as writer:
            for records in self.chunks():
                for start in range(0, len(records), most):
                    writer.write_table(
                        pa.table(_columns(records[start : start + most], types), schema=schema)
                    )


def _columns(records: list[dict[str, Any]], types: dict[str, Any]) -> list[Any]:
    """An Arrow array for each column. Python touches only the values that are there, however sparse they are."""
    import pyarrow as pa

    found: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for row, record in enumerate(records):
        for key, value in record.items():
            if value is not None:
                found[key][row] = value
    columns, count = [], len(records)
    for key, arrow in types.items():
        values = found.pop(key, {})
        if arrow is None:
            column = pa.array(map(msgspec.json.encode, values.values()), pa.string())
        else:
            column = pa.array(values.values(), arrow)
        if len(values) < count:
            places, is_there = array("i", [0]) * count, bytearray(count // 8 + 1)
            for place, row in enumerate(values):
                places[row] = place
                is_there[row >> 3] |= 1 << (row & 7)
            column = column.take(
                pa.Array.from_buffers(pa.int32(), count, list(map(pa.py_buffer, (is_there, places))))
            )
        columns.append(column)
    return columns

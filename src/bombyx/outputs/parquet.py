"""Parquet, with the narrowest type that holds each column whole."""

import importlib.util
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from bombyx.outputs.document import Document
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled, fits


class ParquetPipeline(FilePipeline):
    """Writes Parquet. A column with objects or mixed types holds each value as JSON text."""

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Parquet(path)


def _kind(value: Any) -> str:
    if type(value) is int and not fits(value, 53):
        return "long" if fits(value, 63) else "huge"  # a float cannot hold the first, nor an int64 the second
    return type(value).__name__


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
                    kinds[key].add(_kind(value))
                    if type(value) is list:
                        members[key].update(map(_kind, value))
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
        with pq.ParquetWriter(path, schema) as writer:
            for records in self.chunks():
                columns = {key: [record.get(key) for record in records] for key in types}
                for key in (key for key, arrow in types.items() if arrow is None):
                    columns[key] = [
                        None if v is None else msgspec.json.encode(v).decode() for v in columns[key]
                    ]
                writer.write_table(pa.table(columns, schema))

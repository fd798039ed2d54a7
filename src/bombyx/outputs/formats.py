"""Which pipeline an output's suffix stands for."""

import importlib.util
import os
import pkgutil
import re
from collections.abc import Callable, Sequence

from bombyx.base import bucket
from bombyx.base.errors import ConfigError
from bombyx.job.files import with_name
from bombyx.outputs.json import JsonLinesPipeline
from bombyx.outputs.output import Output
from bombyx.outputs.pipeline import FilePipeline

# Named, not imported, so that a crawl loads only the formats that it writes.
_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".jl", ".ndjson", ".jsonl.gz", ".jl.gz"), "json:JsonLinesPipeline"),
    ".json": "json:JsonPipeline",
    ".csv": "csv:CsvPipeline",
    ".xml": "xml:XmlPipeline",
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite:SqlitePipeline"),
    ".parquet": "parquet:ParquetPipeline",
    ".xlsx": "xlsx:XlsxPipeline",
}


def _database(scheme: str, url: str, key: Sequence[str]) -> Output:
    if scheme not in ("postgresql", "postgres"):
        raise ConfigError(f"an output is a path, or a postgresql, s3, gs or az URL, not a {scheme}:// URL.")
    if importlib.util.find_spec("psycopg") is None:
        raise ConfigError("PostgreSQL needs psycopg. Install Bombyx with its 'postgres' extra.")
    from bombyx.outputs.postgres.address import address_from
    from bombyx.outputs.postgres.output import PostgresOutput

    return PostgresOutput(address_from(url), key)


def output_for(
    output: str | os.PathLike[str] | Output, spider: str, key: Sequence[str], escape_formulas: bool
) -> FilePipeline | Output:
    """What writes one member of the `output` setting."""
    if isinstance(output, Output):
        return output
    path = os.fspath(output)
    if bucket.is_url(path):
        bucket.check_url(path)  # before any message can repeat a secret in it
    elif scheme := re.match(r"[\w+]{2,}(?=://)", path):
        return _database(scheme[0], with_name(path, spider), key)
    if path in ("-", os.devnull):
        return JsonLinesPipeline(path)
    if path.endswith(("/", os.sep)):
        from bombyx.outputs.folders import BucketFolder, DiskFolder
        from bombyx.outputs.markdown_folder import MarkdownFolder, MarkdownUpload

        if bucket.is_url(path):
            return MarkdownUpload(path, BucketFolder(path))
        return MarkdownFolder(path, DiskFolder(path))
    for suffix, name in _BY_SUFFIX.items():
        if path.lower().endswith(suffix):
            pipeline: Callable[..., FilePipeline] = pkgutil.resolve_name(f"bombyx.outputs.{name}")
            return pipeline(path, escape_formulas=escape_formulas) if suffix == ".csv" else pipeline(path)
    raise ConfigError(
        f"cannot tell the format of the output {path!r}. End it in one of {', '.join(_BY_SUFFIX)}, "
        "or in / for a folder of Markdown."
    )

"""Which pipeline an output's suffix stands for."""

from __future__ import annotations

import os

from bombyx.base.errors import ConfigError
from bombyx.pipelines.csv import CsvPipeline
from bombyx.pipelines.file import FilePipeline
from bombyx.pipelines.json import JsonLinesPipeline, JsonPipeline
from bombyx.pipelines.parquet import ParquetPipeline
from bombyx.pipelines.sqlite import SqlitePipeline
from bombyx.pipelines.xml import XmlPipeline

_BY_SUFFIX: dict[str, type[FilePipeline]] = {
    **dict.fromkeys((".jsonl", ".jl", ".ndjson", ".jsonl.gz", ".jl.gz"), JsonLinesPipeline),
    ".json": JsonPipeline,
    ".csv": CsvPipeline,
    ".xml": XmlPipeline,
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), SqlitePipeline),
    ".parquet": ParquetPipeline,
}


def pipeline_for(output: str | os.PathLike[str]) -> FilePipeline:
    path = os.fspath(output)
    if path in ("-", os.devnull):
        return JsonLinesPipeline(path)
    for suffix, pipeline in _BY_SUFFIX.items():
        if path.lower().endswith(suffix):
            return pipeline(path)
    raise ConfigError(
        f"cannot tell the format of the output {path!r}. End it in one of {', '.join(_BY_SUFFIX)}."
    )

"""FEEDS as Bombyx's outputs."""

import codecs
import re
import warnings
from pathlib import Path
from typing import Any

import scrapy
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.conf import feed_complete_default_values_from_settings
from w3lib.url import file_uri_to_path

from bombyx.base.errors import ConfigError
from bombyx.outputs.csv import CsvPipeline
from bombyx.outputs.document import Document
from bombyx.outputs.json import JsonLinesPipeline, JsonPipeline, Lines
from bombyx.outputs.xml import XmlPipeline

Fields = list[str] | dict[str, str] | None
"""The fields to export, in order; as a dict, with the names to export them under."""

_KNOWN_OPTIONS = {"format", "fields", "mode", "overwrite", "encoding", "indent", "store_empty"}
_GZIP = ["scrapy.extensions.postprocessing.GzipPlugin"]


class _OwnLines(Lines):
    appends = False


class _ReplacedLines(JsonLinesPipeline):
    """JSON Lines that replace an existing file, as the other formats do."""

    def document(self, path: Path) -> Document:
        return _OwnLines(path)


def _refusal(uri: str, what: str) -> ConfigError:
    shown = re.sub(r"//[^/]*@", "//", uri)
    return ConfigError(
        f"Bombyx cannot write the feed {shown}: {what}. Change FEEDS, or give an output with -o."
    )


def _path(uri: str, spider: scrapy.Spider) -> str:
    if uri in ("stdout:", "-"):
        return "-"
    if re.match(r"(?!file:)\w\w+://", uri):
        raise _refusal(uri, "it is not a local file")

    def value(found: re.Match[str]) -> str:
        if found[1] == "time":
            return "{time}"  # which stays the same on resume
        if not hasattr(spider, found[1]):
            raise _refusal(uri, f"the spider has no attribute {found[1]!r}")
        return found[0] % {found[1]: getattr(spider, found[1])}

    path = re.sub(r"%\((\w+)\)\d*[sd]", value, uri)
    return file_uri_to_path(path) if path.startswith("file:") else path


def _output(uri: str, path: str, options: dict[str, Any], settings: BaseSettings, resumes: bool) -> Any:
    kind = options.get("format") or Path(path.removesuffix(".gz")).suffix[1:] or "jsonl"
    is_lines = kind in ("jsonl", "jsonlines", "jl")
    if is_lines and path.endswith(".gz"):
        if options.pop("postprocessing", None) != _GZIP:
            raise _refusal(uri, "its name ends in .gz, but it has no GzipPlugin")
        options.pop("gzip_compresslevel", None)
    if unknown := [name for name, value in options.items() if value and name not in _KNOWN_OPTIONS]:
        raise _refusal(uri, f"it has the option {unknown[0]}")
    if codecs.lookup(options["encoding"] or "utf-8").name != "utf-8":
        raise _refusal(uri, f"outputs are UTF-8, not {options['encoding']}")
    if kind in settings.getdict("FEED_EXPORTERS") or not (is_lines or kind in ("json", "csv", "xml")):
        raise _refusal(uri, f"the format {kind} needs an exporter of Scrapy's")
    mode = options["mode"] or "append"
    # Scrapy adds to a CSV file where Bombyx would replace it. JSON and XML cannot be added to at all.
    must_be_new = mode == "create" or (mode == "append" and kind == "csv")
    if must_be_new and not resumes and Path(path).is_file():
        raise _refusal(uri, 'the file exists, and the feed does not say "overwrite": True')
    if is_lines:
        if mode == "overwrite" and path.endswith(".gz"):
            raise _refusal(uri, "it adds to a .gz file, and cannot overwrite one")
        return (_ReplacedLines if mode == "overwrite" else JsonLinesPipeline)(path)
    if kind == "csv":
        fields = options["fields"]
        return CsvPipeline(path, list(fields.values()) if isinstance(fields, dict) else fields)
    return JsonPipeline(path) if kind == "json" else XmlPipeline(path)


def declared(settings: BaseSettings) -> dict[str, dict[str, Any]]:
    """Each feed's URI and options."""
    feeds = {str(uri): options for uri, options in settings.getdict("FEEDS").items()}
    if settings["FEED_URI"]:
        feeds[str(settings["FEED_URI"])] = {"format": settings["FEED_FORMAT"] or default_settings.FEED_FORMAT}
    return feeds


def outputs(settings: BaseSettings, spider: scrapy.Spider, resumes: bool) -> tuple[list[Any], Fields]:
    """The outputs for the project's feeds, and their fields. With `resumes`, their files may exist."""
    made: list[Any] = []
    fields: Fields = settings.getdictorlist("FEED_EXPORT_FIELDS") or None
    for uri, given in declared(settings).items():
        with warnings.catch_warnings(action="ignore"):  # that `overwrite` is now spelled `mode`
            options = feed_complete_default_values_from_settings(given, settings)
        if made and options["fields"] != fields:
            raise _refusal(uri, "its fields differ from another feed's")
        fields = options["fields"]
        made.append(_output(uri, _path(uri, spider), options, settings, resumes))
    return made, fields

"""From FILE.py[:Class] and -a name=value to a spider."""

import difflib
import importlib.util
import inspect
import sys
import typing
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any

import msgspec

from bombyx.base.errors import ConfigError, SpiderError
from bombyx.cli import scrapy_flags, scrapy_projects
from bombyx.engine.main_guard import importing_spider
from bombyx.scrapy_adapter import is_scrapy_spider
from bombyx.spiders.spider import Spider

_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load_spider(
    target: str,
    arguments: Sequence[str],
    options: dict[str, Any] | None = None,
    outputs: list[str] | None = None,
) -> Spider:
    """`options` are those of `scrapy crawl`. A Scrapy spider takes its feeds out of `outputs`."""
    file, colon, name = target.rpartition(":")
    if not colon or not name.isidentifier():
        file, name = target, ""
    if scrapy_projects.names_spider(target):
        return _scrapy_spider(target, arguments, options, outputs)
    spider_class = _pick(_import(Path(file)), file, name)
    if is_scrapy_spider(spider_class):
        return _scrapy_spider(spider_class, arguments, options, outputs)
    scrapy_flags.refuse(options)
    values = _converted(spider_class, arguments)
    if spider_class.__init__ is object.__init__:
        vars(spider := spider_class()).update(values)
        return spider
    try:
        inspect.signature(spider_class).bind(**values)
    except TypeError as error:
        raise ConfigError(f"{spider_class.__name__}: {error}. Give it with -a name=value.") from None
    try:
        return spider_class(**values)
    except Exception as error:
        raise SpiderError(f"{spider_class.__name__}() failed") from error


def spiders_in(path: Path) -> list[type[Spider]]:
    """The spiders that a file defines, but for base classes that have nowhere to start."""
    module = _import(path)
    own: list[Any] = [
        each
        for each in dict.fromkeys(filter(inspect.isclass, vars(module).values()))
        if (issubclass(each, Spider) or is_scrapy_spider(each))
        and each.__module__ == module.__name__
        and each.__name__[0] != "_"
    ]

    def can_start(spider: type[Spider]) -> bool:
        if is_scrapy_spider(spider):
            return bool(getattr(spider, "name", None))
        if spider.start_urls or getattr(spider, "sitemap_urls", None):
            return True
        has_code = (
            spider.__init__ is not object.__init__ or spider.start_requests is not Spider.start_requests
        )
        return has_code and not spider.__subclasses__()

    return list(filter(can_start, own))


def _scrapy_spider(
    spider: Any, arguments: Sequence[str], options: dict[str, Any] | None, outputs: list[str] | None
) -> Spider:
    """`spider` is a class, or a name in the project. Its arguments stay text, as in Scrapy."""
    given = scrapy_projects.settings(options, outputs)
    from bombyx.scrapy_adapter import project
    from bombyx.scrapy_adapter.spider import ScrapySpider

    project.start_log(given, "INFO")
    with importing_spider():
        spider_class = project.spider_named(spider, given) if isinstance(spider, str) else spider
    made = ScrapySpider(spider_class, given, **dict(map(_pair, arguments)))
    made.keeps_feeds = options is not None
    return made


def _pair(argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not equals:
        raise ConfigError(f"-a takes name=value, not {argument!r}.")
    return name, text


def _import(path: Path) -> ModuleType:
    """Import it under its own name, by which worker processes will find it too."""
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. To start one: bombyx new NAME")
    name = path.stem
    spec = importlib.util.spec_from_file_location(name, path.absolute())
    if spec is None or spec.loader is None:
        raise ConfigError(f"{path} is not a Python file.")
    if (loaded := getattr(sys.modules.get(name), "__file__", None)) and path.samefile(loaded):
        return sys.modules[name]
    if name in sys.modules or name in sys.stdlib_module_names:
        raise ConfigError(
            f"{path} has the name of a module that Python needs. Rename it, say to {name}_spider.py."
        )
    scrapy_projects.prepare_import(path)
    sys.path.insert(0, str(path.absolute().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with importing_spider():
            spec.loader.exec_module(module)
    except ConfigError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "scrapy":
            raise ConfigError(scrapy_projects.NO_SCRAPY) from None
        raise SpiderError(f"{path} cannot be imported") from error
    return module


def _pick(module: ModuleType, file: str, name: str) -> type[Spider]:
    classes = {
        k: v
        for k, v in vars(module).items()
        if isinstance(v, type) and (issubclass(v, Spider) or is_scrapy_spider(v))
    }
    own = {k: v for k, v in classes.items() if v.__module__ == module.__name__}
    if name:
        found = classes.get(name) or next(
            (spider for spider in own.values() if getattr(spider, "name", None) == name), None
        )
        if found is None:
            raise ConfigError(f"{file} has no spider {name}. It has: {', '.join(own) or 'none'}.")
        return found
    leaves = [k for k, v in own.items() if not any(v in other.__mro__[1:] for other in own.values())]
    if not leaves:
        raise ConfigError(f"{file} defines no subclass of bombyx.Spider or scrapy.Spider.")
    if len(leaves) > 1:
        raise ConfigError(
            f"{file} has several spiders: {', '.join(leaves)}. Pick one, as in {file}:{leaves[0]}"
        )
    return own[leaves[0]]


def _parameters(spider_class: type[Spider]) -> tuple[dict[str, Any], bool]:
    """Each argument's type, and whether others are taken too. With no __init__, they are the class's attributes."""
    if spider_class.__init__ is object.__init__:
        defaults = {k: v for k, v in inspect.getmembers(spider_class) if k[0] != "_" and not callable(v)}
        hints = _hints(spider_class) | dict.fromkeys(
            ("start_urls", "allowed_domains", "sitemap_urls"), list[str]
        )
        del defaults["log"], defaults["config"]
        takes_any = False
    else:
        parameters = inspect.signature(spider_class).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        hints, takes_any = _hints(spider_class.__init__), any(p.kind is p.VAR_KEYWORD for p in parameters)
    plain = (bool, int, float, list)
    return {k: hints.get(k, type(v) if type(v) in plain else str) for k, v in defaults.items()}, takes_any


def _hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except NameError as error:
        raise ConfigError(f"cannot read the annotations of {owner.__qualname__}: {error}.") from None


def _converted(spider_class: type[Spider], arguments: Sequence[str]) -> dict[str, Any]:
    texts: dict[str, list[str]] = {}
    for name, text in map(_pair, arguments):
        texts.setdefault(name.replace("-", "_"), []).append(text)
    types, takes_any = _parameters(spider_class) if texts else ({}, False)
    for name in texts:
        if name not in types and not takes_any:
            close = difflib.get_close_matches(name, types, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(types) or 'none'}."
            raise ConfigError(f"{spider_class.__name__} has no argument {name!r}. {advice}")
    return {name: _value(name, given, types.get(name, str)) for name, given in texts.items()}


def _value(name: str, texts: list[str], wanted: Any) -> Any:
    """As one value if the type takes that, else as a list, else as JSON."""
    text = texts[-1]
    members = text.split(",") if len(texts) == 1 and "://" not in text else texts
    readings: list[Any] = [members, text] if texts[1:] else [text, _BOOLEANS.get(text.lower(), text), members]
    if text.startswith(("[", "{")):
        with suppress(msgspec.DecodeError):
            readings.insert(1, msgspec.json.decode(text))
    is_union = typing.get_origin(wanted) in (typing.Union, UnionType)
    for option, reading in product(typing.get_args(wanted) if is_union else [wanted], readings):
        with suppress(ValueError, TypeError):
            return msgspec.convert(reading, option, strict=False, dec_hook=lambda kind, value: kind(value))
    raise ConfigError(f"-a {name} must be {getattr(wanted, '__name__', wanted)}, not {text!r}.")

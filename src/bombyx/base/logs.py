"""Structured logging on the standard library. Nothing here configures a handler or a level."""

from __future__ import annotations

import json
import logging
import re
from typing import Any

from bombyx.base.secrets import redact

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BARE = re.compile(r'[^\s"=]+')
_LOGGING_KEYWORDS = ("exc_info", "stack_info", "stacklevel", "extra")


def printable(text: str, *, lines: bool = False) -> str:
    """The text made safe for a terminal or a log: no control codes and no passwords."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], redact(text))
    return text if lines else text.replace("\n", "\\n")


def _field(name: str, value: object) -> str:
    text = str(value)
    return f"{name}={printable(text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False))}"


class Logger:
    """A logger whose keywords are fields: `log.info("saved", rows=3)` logs `saved rows=3`.

    Handlers find the bare message in `record.event` and the fields in `record.fields`. Control codes
    and secrets in URLs are masked. `exc_info`, `stack_info`, `stacklevel` and `extra` mean what they mean
    in `logging`.

    Args:
        name: The name of the standard logger to write to, which is kept as `logger`.
        **fields: Fields to add to every line.
    """

    def __init__(self, name: str, /, **fields: object) -> None:
        self.logger = logging.getLogger(name)
        self._fields = fields

    def bind(self, **fields: object) -> Logger:
        """A logger that adds these fields to every line."""
        return Logger(self.logger.name, **{**self._fields, **fields})

    def debug(self, message: object, /, *args: object, **fields: Any) -> None:
        """Log `message % args` at the DEBUG level, with each of `fields` as `name=value`."""
        self._log(logging.DEBUG, message, args, fields)

    def info(self, message: object, /, *args: object, **fields: Any) -> None:
        """Log `message % args` at the INFO level, with each of `fields` as `name=value`."""
        self._log(logging.INFO, message, args, fields)

    def warning(self, message: object, /, *args: object, **fields: Any) -> None:
        """Log `message % args` at the WARNING level, with each of `fields` as `name=value`."""
        self._log(logging.WARNING, message, args, fields)

    def error(self, message: object, /, *args: object, **fields: Any) -> None:
        """Log `message % args` at the ERROR level, with each of `fields` as `name=value`."""
        self._log(logging.ERROR, message, args, fields)

    def exception(self, message: object, /, *args: object, **fields: Any) -> None:
        """Log as `error` does, and add the traceback of the exception that is being handled."""
        self._log(logging.ERROR, message, args, {"exc_info": True, **fields})

    def _log(self, level: int, message: object, args: tuple[object, ...], fields: dict[str, Any]) -> None:
        if not self.logger.isEnabledFor(level):
            return
        options = {k: fields.pop(k) for k in _LOGGING_KEYWORDS if k in fields}
        fields = {**self._fields, **fields}
        event = printable(str(message) % args if args else str(message))
        options["extra"] = {**options.get("extra", {}), "event": event, "fields": fields}
        options["stacklevel"] = options.get("stacklevel", 1) + 2
        self.logger.log(level, " ".join([event, *(_field(*pair) for pair in fields.items())]), **options)


log = Logger("bombyx")

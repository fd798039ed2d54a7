"""Settings that come from a project's pyproject.toml, and from the environment."""

import dataclasses
import difflib
import os
from pathlib import Path
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.cli.flags import settings_from
from bombyx.config import RunConfig

_SETTINGS = {field.name: field.metadata["kind"] for field in dataclasses.fields(RunConfig)}
_SWITCHES = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def from_project(folder: Path) -> dict[str, Any]:
    """The `[tool.bombyx]` table of the nearest pyproject.toml at or above the folder.

    A relative path in it starts at that file's folder, so that it means the same from any other.
    """
    folder = folder.absolute()
    file = next(filter(Path.is_file, (each / "pyproject.toml" for each in (folder, *folder.parents))), None)
    if file is None or b"bombyx" not in (data := file.read_bytes()):
        return {}
    import tomllib

    try:
        table = tomllib.loads(data.decode("utf-8-sig")).get("tool", {}).get("bombyx", {})
        settings = {name.replace("-", "_"): value for name, value in table.items()}
        for name in settings.keys() & _SETTINGS.keys():
            settings[name] = _as_setting(name, settings[name], file.parent)
        RunConfig(**settings)
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"in {file}: {error}") from None
    return settings


def _as_setting(name: str, value: Any, folder: Path) -> Any:
    kind = _SETTINGS[name]
    if isinstance(value, list):
        return [_as_setting(name, each, folder) if isinstance(each, str) else each for each in value]
    if isinstance(value, str) and kind.metavar == "MODULE:CLASS":
        return kind.parse(value)
    is_path = isinstance(value, str) and "PATH" in kind.metavar and value != "-" and "://" not in value
    return os.path.join(folder, os.path.expanduser(value)) if is_path and not value.isdecimal() else value


def from_environment() -> dict[str, Any]:
    """The setting of each BOMBYX_* variable, read as its flag would be. A list has a member on each line."""
    flags: dict[str, Any] = {}
    for variable, text in os.environ.items():
        name = variable.removeprefix("BOMBYX_").lower()
        if not variable.startswith("BOMBYX_") or not text:
            continue
        if (kind := _SETTINGS.get(name)) is None:
            for close in difflib.get_close_matches(name, _SETTINGS, n=1, cutoff=0.85):
                raise ConfigError(f"{variable} is no setting. Did you mean BOMBYX_{close.upper()}?")
            continue
        value = _SWITCHES.get(text.lower(), text) if kind.parse is None else text
        flags[name] = text.splitlines() if kind.repeats else value
    try:
        return RunConfig(**settings_from(flags)).given()
    except ConfigError as error:
        raise ConfigError(f"in the BOMBYX_* variables: {error}") from None

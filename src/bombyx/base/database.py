"""Opening Bombyx's own SQLite files: private to their owner, and marked with kind and format version."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bombyx.base.errors import ConfigError


@dataclass(frozen=True)
class Kind:
    name: str
    application_id: int
    version: int
    schema: str


def connect(path: Path, kind: Kind, *, create: bool) -> sqlite3.Connection:
    """A connection in autocommit mode. A file of any other kind is refused untouched."""
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        elif not path.exists():
            raise ConfigError(f"there is no {kind.name} at {path}.")
        db = sqlite3.connect(path, isolation_level=None, timeout=30)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(
            f"cannot open the {kind.name} {path}: {getattr(error, 'strerror', error)}"
        ) from None
    try:
        _prepare(db, path, kind, create)
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise ConfigError(f"cannot use {path} as a Bombyx {kind.name}: {error}.") from None
        raise
    return db


def _prepare(db: sqlite3.Connection, path: Path, kind: Kind, create: bool) -> None:
    application_id, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    # SQLite takes a file of one byte for an empty database.
    if create and (application_id, version, tables) == (0, 0, 0) and path.stat().st_size != 1:
        path.chmod(0o600)
        db.executescript(
            f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {kind.schema.replace('TABLE', 'TABLE IF NOT EXISTS')};"
            f"PRAGMA application_id = {kind.application_id}; PRAGMA user_version = {kind.version}; COMMIT"
        )
    elif application_id != kind.application_id:
        raise ConfigError(f"{path} is not a Bombyx {kind.name}. Choose another path.")
    elif version > kind.version:
        raise ConfigError(
            f"the {kind.name} {path} has format {version}, and this Bombyx reads up to {kind.version}. "
            "Upgrade Bombyx."
        )

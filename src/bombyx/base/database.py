"""Opening Bombyx's own SQLite files: private to their owner, and marked with kind and format version."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bombyx.base import system
from bombyx.base.errors import ConfigError


@dataclass(frozen=True)
class Kind:
    """A kind of file, in its newest format. `migrations[0]` takes format 1 to format 2, and so on."""

    name: str
    application_id: int
    version: int
    schema: str
    migrations: tuple[Callable[[sqlite3.Connection], None], ...] = ()


def connect(path: Path, kind: Kind, *, create: bool, upgrade: bool = True) -> sqlite3.Connection:
    """A connection in autocommit mode. A file of any other kind is refused untouched.

    With `upgrade`, a file in an older format is brought to the newest.
    """
    try:
        if create:
            system.check_name(path)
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
        if upgrade and _version(db) < kind.version:
            db.execute("BEGIN IMMEDIATE")
            migrate(db, kind)
            db.execute("COMMIT")
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise ConfigError(f"cannot use {path} as a Bombyx {kind.name}: {error}.") from None
        raise
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, kind: Kind) -> None:
    """Bring the file to the newest format, within the caller's transaction."""
    for step in kind.migrations[_version(db) - 1 :]:
        step(db)
        db.execute(f"PRAGMA user_version = {_version(db) + 1}")


def _prepare(db: sqlite3.Connection, path: Path, kind: Kind, create: bool) -> None:
    application_id, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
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

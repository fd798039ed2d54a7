"""The job's tables, in the newest format."""

from bombyx.base import database
from bombyx.job import migrations

FORMAT_VERSION = 3

JOB = database.Kind(
    "job",
    application_id=0x42584A31,
    version=FORMAT_VERSION,
    schema=f"""
    CREATE TABLE state (id INTEGER PRIMARY KEY CHECK (id = 1), value BLOB);
    CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE landed (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE row_key (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE seed (key TEXT PRIMARY KEY, met INTEGER, queued INTEGER) WITHOUT ROWID;
    CREATE TABLE queue (host TEXT, rank INTEGER, id INTEGER, entry BLOB, PRIMARY KEY (host, rank, id)) WITHOUT ROWID;
    CREATE TABLE delayed (due REAL, id INTEGER, entry BLOB, PRIMARY KEY (due, id)) WITHOUT ROWID;
    CREATE TABLE deep (key TEXT PRIMARY KEY, depth INTEGER, entry BLOB) WITHOUT ROWID;
    CREATE TABLE shelf (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key));
    CREATE TABLE batch (id INTEGER PRIMARY KEY AUTOINCREMENT, outputs INTEGER, lines BLOB);
    CREATE TABLE held (id INTEGER PRIMARY KEY, url TEXT, written INTEGER, lines BLOB);
    CREATE TABLE failure (
        id INTEGER PRIMARY KEY, kind TEXT, url TEXT, reason TEXT, cause TEXT, message TEXT, traceback TEXT,
        entry BLOB, item BLOB, written INTEGER
    );
    {";".join(migrations.BLANK_TABLES)}""",
    migrations=(migrations.to_format_2, migrations.to_format_3),
)

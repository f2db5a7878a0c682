"""The SQL that creates `class.db`, or upgrades one of an earlier format."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

TABLES_BY_VERSION = {
    1: ("runs", "attempts", "results", "actions", "views", "tallies", "links"),
    2: ("withdrawals", "imports"),
    3: ("erasures",),
}
"""The names of the JSON tables that each format version adds, keyed by version."""
FORMAT_VERSION = max(TABLES_BY_VERSION)


def list_migrations(version: int) -> Iterator[str]:
    """Yield the SQL statements that upgrade a database from `version` (0 for an empty one)."""
    tables = [
        name for added, names in TABLES_BY_VERSION.items() if added > version for name in names
    ]
    for table in tables:
        yield f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, json TEXT NOT NULL)"
    if version == 0:
        tables.append("files")
        yield "CREATE TABLE files (digest TEXT PRIMARY KEY, data BLOB NOT NULL)"
        # Markers' claims on answers. This is the only mutable table, and no grade depends on it.
        yield "CREATE TABLE claims (marker, task, student, until, PRIMARY KEY (marker, task))"
    for table in tables:
        for operation in ("UPDATE", "DELETE"):
            yield (
                f"CREATE TRIGGER no_{operation}_{table} BEFORE {operation} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'nothing in a class is overwritten'); END"
            )
    yield f"PRAGMA user_version = {FORMAT_VERSION}"


def parse_copied_answers(data: bytes) -> list[dict[str, Any]]:
    """Parse the file in which formats 1 and 2 stored the submissions of the `--earlier` classes."""
    submissions: list[dict[str, Any]] = json.loads(data)
    return submissions

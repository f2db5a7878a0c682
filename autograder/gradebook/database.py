"""`class.db`, the append-only SQLite database of a class.

Each table holds the rows of one model, as JSON. Each file is stored once, under its SHA-256.
Only `Database.allow_erasure` lets a row be changed.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import Field

from autograder.migrations.database import FORMAT_VERSION, list_migrations
from autograder.storage.digests import hash_content
from autograder.storage.models import StoredModel
from common.errors import KitError
from common.formats import require_supported_format

LOCK_TIMEOUT_SECONDS = 60
RowT = TypeVar("RowT", bound="Row")


def _get_utc_now() -> datetime:
    return datetime.now(timezone.utc)


class Row(StoredModel):
    """The base class of the models that are stored as rows of the database table `table`."""

    table: ClassVar[str]
    id: int = Field(default=0, exclude=True)
    """The primary key, which increases in insertion order within `table`."""
    time: datetime = Field(default_factory=_get_utc_now)

    def copy_as_new(self: RowT, **changes: object) -> RowT:
        """Return a copy with the current `time`, and with the field values in `changes`."""
        return self.model_copy(update={"time": _get_utc_now(), **changes})


class Database:
    """An SQLite connection to a class's database, for use by one thread at a time.

    It uses SQLite's rollback journal, because write-ahead logging fails on network file systems.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translate_errors():
            self.connection = sqlite3.connect(
                path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
        with self.transaction():
            (version,) = self.connection.execute("PRAGMA user_version").fetchone()
            require_supported_format(path, version, FORMAT_VERSION)
            if version < FORMAT_VERSION:
                for statement in list_migrations(version):
                    self.connection.execute(statement)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise KitError(f"Cannot use {self.path}: {error}.") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a write transaction, which commits on exit and rolls back on an exception.

        A nested call is part of the outer transaction.
        """
        if self.connection.in_transaction:
            yield
            return
        with self._translate_errors(), self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield

    def append_row(self, row: Row) -> None:
        statement = f"INSERT INTO {row.table} (json) VALUES (?)"
        with self.transaction():
            self.connection.execute(statement, [row.model_dump_json()])

    @contextmanager
    def allow_erasure(self) -> Iterator[None]:
        """Open a transaction in which rows and files can be changed, and then compact the database.

        Afterwards, neither the file's pages nor its free space contain the erased data.
        """
        self.connection.execute("PRAGMA secure_delete = ON")
        with self.transaction():
            query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
            triggers = self.connection.execute(query).fetchall()
            for name, _ in triggers:
                self.connection.execute(f"DROP TRIGGER {name}")
            yield
            for _, definition in triggers:
                self.connection.execute(definition)
        with self._translate_errors():
            self.connection.execute("VACUUM")

    def rewrite_rows(self, model: type[RowT], rewrite: Callable[[RowT], RowT | None]) -> None:
        """Replace each row of `model` with the result of `rewrite`. Requires `allow_erasure`.

        A result of `None` leaves an empty record, so that SQLite never reuses the row's id.
        """
        statement = f"UPDATE {model.table} SET json = ?1 WHERE id = ?2 AND json != ?1"
        for row in self.read_rows(model, after=0):
            new_row = rewrite(row)
            self.connection.execute(
                statement, [new_row.model_dump_json() if new_row else "", row.id]
            )

    def delete_files_except(self, kept_digests: Collection[str]) -> None:
        """Delete the stored files other than `kept_digests`. Requires `allow_erasure`."""
        for (digest,) in self.connection.execute("SELECT digest FROM files").fetchall():
            if digest not in kept_digests:
                self.connection.execute("DELETE FROM files WHERE digest = ?", [digest])

    def has_row(self, table: str, row_id: int) -> bool:
        query = f"SELECT 1 FROM {table} WHERE id = ?"
        with self._translate_errors():
            return bool(self.connection.execute(query, [row_id]).fetchall())

    def read_rows(self, model: type[RowT], after: int) -> list[RowT]:
        """Return the rows of `model` whose id is greater than `after`, in insertion order."""
        query = f"SELECT id, json FROM {model.table} WHERE id > ? AND json != '' ORDER BY id"
        with self._translate_errors():
            records = self.connection.execute(query, [after]).fetchall()
        rows = []
        for row_id, json_text in records:
            row = model.model_validate_json(json_text)
            row.id = row_id
            rows.append(row)
        return rows

    def store_files(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Store the contents of `files`, and return their digests, keyed by file name."""
        digests = {name: hash_content(data) for name, data in files.items()}
        statement = "INSERT OR IGNORE INTO files VALUES (?, ?)"
        with self.transaction():
            for name, data in files.items():
                self.connection.execute(statement, [digests[name], data])
        return digests

    def has_file(self, digest: str) -> bool:
        query = "SELECT 1 FROM files WHERE digest = ?"
        return bool(self.connection.execute(query, [digest]).fetchall())

    def read_file(self, digest: str, max_bytes: int = 2**30) -> bytes:
        """Return the first `max_bytes` bytes of the stored file with `digest`."""
        query = "SELECT substr(data, 1, ?) FROM files WHERE digest = ?"
        with self._translate_errors():
            ((data,),) = self.connection.execute(query, [max_bytes, digest]).fetchall()
        return data or b""

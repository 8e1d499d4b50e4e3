"""The database that workflows write to. A write carries a version, which makes it safe to repeat."""

import sqlite3
from typing import Protocol

Write = tuple[str, str, str | None]  # table, key, and JSON text or `None` to delete


class Database(Protocol):
    def read(self, book: str, table: str, key: str) -> str | None: ...

    def write(self, book: str, writes: list[Write], version: int) -> None:
        """Durably, and all or none. A row whose version is as high already is left as it is."""


class Sqlite:
    """The rows are in `items`. A deleted one stays, with no value, so no late write can bring it back."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        connection.execute(
            'CREATE TABLE IF NOT EXISTS items (book TEXT, "table" TEXT, key TEXT, value TEXT, '
            'version INTEGER NOT NULL, PRIMARY KEY (book, "table", key)) WITHOUT ROWID'
        )

    def read(self, book: str, table: str, key: str) -> str | None:
        query = 'SELECT value FROM items WHERE book = ? AND "table" = ? AND key = ?'
        rows = self.connection.execute(query, (book, table, key)).fetchall()
        return rows[0][0] if rows else None

    def newest_version(self) -> int:
        return self.connection.execute("SELECT max(version) FROM items").fetchone()[0] or 0

    def claim(self, log: str) -> bool:
        """Return whether it is now that log's. Another's is taken over only if nothing was written to it."""
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            self.connection.execute("CREATE TABLE IF NOT EXISTS owner (log TEXT NOT NULL)")
            (owner,) = self.connection.execute("SELECT max(log) FROM owner").fetchone()
            if owner not in (None, log) and self.newest_version():
                return False
            self.connection.execute("DELETE FROM owner")
            self.connection.execute("INSERT INTO owner VALUES (?)", (log,))
        return True

    def write(self, book: str, writes: list[Write], version: int) -> None:
        with self.connection:
            self.connection.executemany(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET value = excluded.value, version = excluded.version WHERE version < excluded.version",
                [(book, *write, version) for write in writes],
            )

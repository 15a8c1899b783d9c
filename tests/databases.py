"""Real databases behind one small interface, for the SQL tests."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def store(self, frame, table="t", types=None):
        """Make a table of a frame. `table` is written as SQL, and `types` overrides columns'."""
        kinds = {name: TYPES[frame[name].dtype.kind] for name in frame} | (types or {})
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in kinds.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({columns})")
        rows = [list(map(self._cell, row)) for row in frame.astype(object).to_numpy().tolist()]
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "duckdb":
            lists = ", ".join(["UNNEST(CAST(? AS TEXT[]))"] * len(kinds))
            self.connection.execute(f"INSERT INTO {table} SELECT {lists}", _columns(rows))
        else:
            marks = ", ".join("?" * len(kinds))
            self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    @staticmethod
    def _cell(value):
        if pd.isna(value):
            return None
        return str(value) if isinstance(value, pd.Timestamp) else value

    def run(self, query):
        """The names of the result's columns, and its rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


def _columns(rows):
    # As text, since DuckDB is slow to take Python's numbers one by one.
    return [
        [cell if cell is None else str(cell) for cell in cells] for cells in zip(*rows, strict=True)
    ]


@contextmanager
def opened(dialect):
    connect = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}.get(dialect)
    with connect(":memory:") if connect else _postgres() as connection:
        yield Database(dialect, connection)
    connection.close()


@contextmanager
def _postgres():
    """A throw-away server on a free loopback port."""
    psycopg = pytest.importorskip("psycopg")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    if not initdb:
        pytest.skip("PostgreSQL is not installed: no initdb on PATH or in /usr/lib/postgresql")
    # The server refuses to run as root.
    user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        options = f"-h 127.0.0.1 -p {port} -F -c unix_socket_directories="
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            place = {"host": "127.0.0.1", "port": port, "user": "tester", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def check(db, model, rows, stored=None, types=None, table="t", given="t"):
    """Score the rows, or their `stored` form, in the database. Returns the added names."""
    stored = rows if stored is None else stored
    db.store(stored.assign(position=range(len(rows))), table, types)
    own_names, own_rows = db.run(f"SELECT * FROM {table}")
    names, found = db.run(model.to_sql(given, db.dialect))
    width = len(own_names)
    assert names[:width] == own_names
    assert [row[:width] for row in found] == own_rows
    added = [row[width:] for row in sorted(found, key=lambda row: row[width - 1])]
    np.testing.assert_allclose([row[1:] for row in added], model.predict_proba(rows), 0, 1e-9)
    assert [row[0] for row in added] == model.predict(rows).tolist()
    return names[width:]


def score(db, query, classes):
    """The predictions, and rows by classes of probabilities, with NaN for NULL."""
    rows = db.run(query)[1]
    return [row[-classes - 1] for row in rows], np.array([row[-classes:] for row in rows], float)

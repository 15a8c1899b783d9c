"""Given MODEL and DATA, check that SQLite, DuckDB and onnxruntime give Python's probabilities."""

import sqlite3
import sys

import duckdb
import numpy as np
import onnxruntime

import tallybayes

model = tallybayes.load(sys.argv[1])
table = tallybayes.read_table(sys.argv[2], like=model)
wanted = model.predict_proba(table)

columns = ", ".join(f'"{name}" TEXT' for name in table.columns)
for dialect, library in {"sqlite": sqlite3, "duckdb": duckdb}.items():
    database = library.connect(":memory:")
    database.execute(f"CREATE TABLE t ({columns})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", table.rows())
    scored = database.execute(model.to_sql("t", dialect)).fetchall()
    np.testing.assert_allclose([row[table.width + 1 :] for row in scored], wanted, 0, 1e-9)

session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
inputs = {own.name: table.select(own.name).rows() for own in session.get_inputs()}
inputs = {name: list(map(list, rows)) for name, rows in inputs.items()}
np.testing.assert_allclose(session.run(None, inputs)[1], wanted, 0, 1e-9)

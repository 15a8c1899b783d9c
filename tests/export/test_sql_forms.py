"""A query gives what each form of evidence says, and stays small for large models."""

import numpy as np
import pytest
from databases import score
from hand_built import EXAMPLES, example, make_rows, plain_probabilities

from tallybayes.export.sql import write_query


@pytest.mark.parametrize("name", EXAMPLES)
def test_forms_against_their_plain_version(db, name):
    model, rows = example(name), make_rows(120)
    db.store(rows)
    _, probabilities = score(db, write_query(model, "t", db.dialect).text, len(model.classes))
    np.testing.assert_allclose(probabilities, plain_probabilities(model, rows), 0, 1e-9)


@pytest.mark.parametrize("side", [-np.inf, np.inf])
def test_numbers_one_bit_beside_the_edges(db, side):
    model, rows = example("tables"), make_rows(60)
    numbers = rows.select_dtypes(float)
    rows[numbers.columns] = np.nextafter(numbers, side)
    db.store(rows)
    _, probabilities = score(db, write_query(model, "t", db.dialect).text, len(model.classes))
    np.testing.assert_allclose(probabilities, plain_probabilities(model, rows), 0, 1e-9)


def test_empty_cells_that_are_averages_are_not_written():
    model = example("many splits")
    cells = sum(table.evidence.size for table in model.forms)
    assert len(write_query(model, "t", "duckdb").text) < 3 * cells


def test_postgres_does_not_compile_a_large_query(db):
    if db.dialect != "postgres":
        pytest.skip("only PostgreSQL has a compiler")
    db.store(make_rows(20))
    db.connection.execute("INSERT INTO t SELECT t.* FROM t, generate_series(1, 2000)")
    db.connection.execute("ANALYZE t")
    for name in ("tables", "many splits"):
        query = write_query(example(name), "t", "postgres").text
        assert ("JIT:",) not in db.run(f"EXPLAIN {query}")[1]

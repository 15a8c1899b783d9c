"""Large files, made small: chunks of a few hundred bytes, and types guessed from a sample."""

import csv
import io
import pickle
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tallybayes.data.schema import Retype
from tallybayes.errors import TallyError
from tallybayes.io import chunks
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import open_files

SEEDED = settings(
    derandomize=True, deadline=None, max_examples=60, suppress_health_check=[*HealthCheck]
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 500)
    monkeypatch.setattr(chunks, "SAMPLE_BYTES", 30)
    return tmp_path / "t.csv"


def write(path, cells):
    path.write_text("x,y\n" + "".join(f"{cell},a\n" for cell in cells), encoding="utf-8")


def outcome(path):
    try:
        typed = open_files(path).typed()
        return typed.collect()["x"].sort().to_list(), typed.columns
    except TallyError as error:
        return str(error).split(": ", 1)[1]


INTEGERS = [str(100 + index % 800) for index in range(1500)]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (INTEGERS, ["007"]),
        (INTEGERS, ["12345678901234567"]),
        (INTEGERS, ["2.5"]),
        (INTEGERS, ["007.1"]),
        (INTEGERS, ['"2,5"']),
        (INTEGERS, ['"1,250"']),
        (INTEGERS, ["NA"]),
        (INTEGERS, ["-"]),
        (INTEGERS, ["forty"]),
        (INTEGERS, ["unknown"] * 100),
        (["2", "4"] * 750, ["more"]),
        (["2", "4"] * 750, ["None"]),
        ([""] * 1500, ["1.5", "2.5"]),
        ([""] * 1500, ["2024-03-05"]),
        (["a", "b"] * 750, [" ? ", "A"]),
        (["01/02/2024"] * 1500, ["13/02/2024"]),
        (["2024-03-05"] * 1500, ["2024-03-05 10:30"]),
    ],
    ids=lambda cells: cells[-1],
)
def test_types_do_not_depend_on_where_odd_cells_stand(path, monkeypatch, usual, odd):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 16_000)
    found = []
    for position in (0, 777, len(usual)):
        write(path, usual[:position] + odd + usual[position:])
        found.append(outcome(path))
    monkeypatch.setattr(chunks, "SAMPLE_BYTES", 1 << 20)
    assert found == [outcome(path)] * 3


def test_a_late_surprise_asks_for_retyping_and_then_names_its_line(path):
    write(path, [*INTEGERS[:1450], "forty", *INTEGERS[1450:]])
    typed = open_files(path).typed()
    with pytest.raises(Retype) as raised:
        [part.read() for part in typed.parts]
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), Retype)
    typed.settle()
    with pytest.raises(TallyError, match="line 1452"):
        [part.read() for part in typed.parts]
    with pytest.raises(TallyError, match="line 1452"):
        [part.read() for part in open_files(path).typed(like=typed.columns).parts]


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson"])
def test_parts_travel_and_number_their_rows_apart(path, writer):
    table = pl.DataFrame({"n": range(1000), "word": ["a\nb", "c"] * 500})
    getattr(table, writer)(path)
    typed = open_files([path, path]).typed()
    parts = pickle.loads(pickle.dumps(typed.parts))
    frames = [part.read() for part in parts]
    assert len(parts) > 4
    assert_frame_equal(pl.concat(frames), pl.concat([table, table]))
    numbers = [p.start + row for p, f in zip(parts, frames, strict=True) for row in range(len(f))]
    assert numbers == sorted(set(numbers))
    assert typed.estimated_rows == pytest.approx(2000, rel=0.2)


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson", "write_json"])
def test_parts_can_be_held_to_a_number_of_rows(path, writer):
    table = pl.DataFrame({"n": range(300), "word": ["a\nb", "c", "d" * 50] * 100})
    getattr(table, writer)(path)
    frames = [part.read() for part in open_files(path).typed(max_rows=7).parts]
    assert max(frame.height for frame in frames) <= 7
    assert_frame_equal(pl.concat(frames), table)


CELLS = st.text('ab0,;\t "\n\r中', max_size=6)


@SEEDED
@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    inch_marks=st.booleans(),
    chunk=st.integers(1, 60),
)
def test_any_cut_keeps_every_cell(path, monkeypatch, rows, separator, line_end, inch_marks, chunk):
    def spelt(cell):
        special = f"{separator}\r\n" + '"' * (not inch_marks)
        plain = not any(mark in cell for mark in special) and not cell.startswith(('"', " "))
        return cell if plain else '"' + cell.replace('"', '""') + '"'

    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk)
    rows = [["1", "2", "3"], *rows]
    lines = [separator.join(map(spelt, row)) + line_end for row in [["a", "b", "c"], *rows]]
    path.write_bytes("".join(lines).encode())
    options = ReadOptions(separator=separator, header=True, skip_rows=0, skip_footer=0)
    parts = open_files(path, options).typed(only=[]).parts
    cells = pl.concat([part.read_with_cells()[0] for part in parts]).fill_null("")
    assert cells.rows() == [tuple(row) for row in rows if "".join(row).strip()]


FRAGMENTS = [
    *',,,,;\t| "\n\n\n\r\0-ab1?中，',
    "007",
    "2.5",
    "1,5",
    "Total",
    "1/2/2024",
    "2024-03-05 10:00",
]


@SEEDED
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.binary(max_size=2), st.booleans())
def test_any_text_gives_a_table_or_our_own_error(path, fragments, junk, skip):
    path.write_bytes("".join(fragments).encode() + junk)
    with suppress(TallyError):
        typed = open_files(path, ReadOptions(skip_rows=1 if skip else None)).typed()
        table = typed.collect()
        assert table.columns == [column.name for column in typed.columns]
        assert 0 < table.height == sum(part.read_with_cells()[0].height for part in typed.parts)


@SEEDED
@given(st.lists(st.sampled_from(["a", "1", ",", ",", '"', "\n", "x,y\n"]), max_size=16))
def test_what_is_accepted_is_what_the_csv_module_reads(path, fragments):
    content = "p,q\n" + "1,2\n" * 20 + "".join(fragments)
    path.write_bytes(content.encode())
    with suppress(TallyError, csv.Error):
        expected = list(csv.reader(io.StringIO(content), strict=True))
        (part,) = open_files(path, ReadOptions(quotes=True)).typed(only=[]).parts
        cells = part.read_with_cells()[0].fill_null("")
        assert cells.rows() == [tuple(row) for row in expected[1:] if "".join(row).strip()]

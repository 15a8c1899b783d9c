"""Labels that are not among a table's columns: in a second file, or in the files' names."""

import gzip
import random
from pathlib import Path

import polars as pl
import pytest

from tallybayes import TallyError, load, read_table
from tallybayes.io import chunks
from tallybayes.io.file_inputs import Roles, with_file_source
from tallybayes.io.reader import open_files

ROWS = [(100 + row, row * 0.5, "very good" if row % 3 else "bad") for row in range(300)]
SHUFFLED = random.Random(0).sample(ROWS, len(ROWS))
TABLE = "id,x\n" + "".join(f"{key},{x}\n" for key, x, _ in ROWS)
LABELS = [label for _, _, label in ROWS]


def lines(rows, form):
    return "".join(form.format(*row) + "\n" for row in rows)


@pytest.fixture
def joined(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(chunks, "SAMPLE_BYTES", 30)

    def files(labels, table=TABLE):
        (tmp_path / "x").write_text(table, "utf-8")
        (tmp_path / "y").write_text(labels, "utf-8")
        return open_files(tmp_path / "x", labels=tmp_path / "y")

    return files


@pytest.mark.parametrize(
    "labels",
    [
        "id,outcome\n" + lines(SHUFFLED, "{0},{2}"),
        "outcome;ID\n" + lines(SHUFFLED, "{2};{0}.0"),
        "customer,outcome\n" + lines(SHUFFLED, "{0},{2}"),
        lines(SHUFFLED, "{0}\t{2}"),
        "outcome\n" + lines(ROWS, "{2}"),
        "final outcome\n" + lines(ROWS, "{2}"),
        lines(ROWS, "{2}"),
        lines(SHUFFLED, '{{"id": {0}, "label": "{2}", "note": 1}}'),
    ],
    ids=["key", "other style", "other name", "no header", "position", "spaces", "bare", "json"],
)
def test_each_row_gets_its_label(joined, labels):
    files = joined(labels)
    for max_rows in (None, 7):
        table = pl.concat(part.read() for part in files.typed(max_rows=max_rows).parts)
        assert table[files.sources[0].target].to_list() == LABELS


def test_neither_the_key_nor_another_label_is_evidence(joined):
    files = joined("id,early,late\n" + lines(SHUFFLED, "{0},{2},{2}"))
    source = with_file_source(files, Roles("early"), lambda source: source)
    assert (source.target.name, [column.name for column in source.columns]) == ("early", ["x"])


def test_the_count_tells_a_rare_first_label_from_a_header(joined):
    labels = ["rare", *LABELS[3:], "odd", "scarce"]
    assert joined("\n".join(labels)).typed().collect()["label"].to_list() == labels


def test_sentences_are_read_whole(joined):
    texts = [f"parcel {key} was neat, and early" for key, _, _ in ROWS]
    table = joined(lines(ROWS, "{2}"), "\n".join(texts)).typed().collect()
    assert table.rows() == list(zip(texts, LABELS, strict=True))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("id,y\n" + lines(ROWS[1:], "{0},{2}"), 'x: the key "100" is not in'),
        ("id,y\n" + lines([*ROWS, (7, 0, "bad")], "{0},{2}"), 'y: the key "7" is not in'),
        ("id,y\n" + lines([*ROWS, ROWS[5]], "{0},{2}"), 'y: the key "105" stands in more'),
        (lines(ROWS[2:], "{2}"), "298 labels for 300 rows"),
        (lines(ROWS[1:], "{2}"), "299 labels for 300 rows"),
        (lines([*ROWS, ROWS[0]], "{2}"), "301 labels for 300 rows"),
        ("y\n" + lines(ROWS[1:], "{0}"), "299 labels for 300 rows"),
        ("y\n" + lines(ROWS[1:], "{2}"), "299 labels for 300 rows"),
        ("id\n" + lines(ROWS, "{0}"), "already has every column"),
    ],
    ids=range(9),
)
def test_labels_that_do_not_fit_are_refused(joined, labels, message):
    with pytest.raises(TallyError, match=message):
        joined(labels)


def test_the_commands_take_a_labels_file(cli, joined):
    joined("id,outcome\n" + lines(SHUFFLED, "{0},{2}"))
    assert "bad (100)" in cli("train", "x", "--labels", "y", "--classic", "-o", "m").out
    assert "accuracy" in cli("evaluate", "x", "--labels", "y", "--classic", "--json").out
    assert "accuracy" in cli("check", "m", "x", "--labels", "y", "--json").out
    assert cli("predict", "m", "x").out.startswith("id,x,prediction")


@pytest.mark.parametrize(
    "names",
    [
        ("pos.txt", "neg.txt"),
        ("rt.pos", "rt.neg"),
        ("pos/a.txt", "neg/a.txt"),
        ("pos.gz", "neg.txt"),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "it was {word}{more}",
        "第{row}次买，东西{word}",
        "Order {row} came, and it was {word}",
        "{word}",
    ],
)
def test_a_file_for_each_class(cli, names, form):
    for name, word in zip(names, ("fine", "broken"), strict=True):
        rows = (form.format(word=word, row=row, more=", really" * (row % 3)) for row in range(12))
        content = "\n".join(rows).encode()
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert "neg (12), pos (12)" in cli("train", *names, "--classic", "-o", "m").out
    assert load("m").predict(["broken"]).tolist() == ["neg"]
    assert '"accuracy": 1.0' in cli("check", "m", *names, "--json").out


@pytest.mark.parametrize(
    ("names", "content", "width"),
    [
        (("a.txt", "b.txt"), "{label}\tthe parcel came on day {row}", 2),
        (("a.txt", "b.txt"), "{label} the parcel came{more}", 2),
        (("a.csv", "b.csv"), "{label},the parcel came on day {row}", 2),
        (("a.txt", "b.txt"), "{label} red round", 3),
        (("a.txt", "b.txt"), "{row}", 1),
        (("train.txt", "test.txt"), "{label}", 1),
    ],
)
def test_the_parts_of_a_table_are_not_classes(cli, names, content, width):
    for start, name in enumerate(names):
        rows = range(start, start + 30)
        cells = ({"label": "ab"[row % 2], "row": row, "more": " late" * (row % 4)} for row in rows)
        Path(name).write_text("\n".join(content.format(**row) for row in cells))
    assert read_table(names).columns == [f"column_{number + 1}" for number in range(width)]

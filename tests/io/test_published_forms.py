"""One table, in other forms in which programs write it and people publish it."""

import bz2
import json
import lzma

import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, read_table

NAMES = ["size", "skin", "fruit"]
ROWS = [(row + 0.5, ["red", "green"][row % 2], ["pear", "plum"][row // 6]) for row in range(12)]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
ARFF = """@relation fruit
@attribute size real
@attribute skin {red, green}
@attribute fruit {pear, plum}
@data
"""
FORMS = {
    **{
        f"pandas {orient}": FRAME.to_json(orient=orient)
        for orient in ("columns", "index", "split", "records")
    },
    "wrapped objects": json.dumps({"version": 1, "rows": FRAME.to_dict("records")}, indent=2),
    "JSON columns": json.dumps(FRAME.to_dict("list")),
    "JSON arrays": json.dumps([NAMES, *ROWS], indent=1),
    "ARFF with tabs": ARFF + BODY.replace(",", "\t"),
    "ARFF with spare commas": ARFF + BODY.replace("\n", ", % checked\n"),
    "underlined": f"{HEADER}\n----,----,-----\n{BODY}",
    "one long rule": f"{HEADER}\n{'-' * 20}\n{BODY}",
    "three rules": f"=== === ===\n{HEADER}\n=== === ===\n{BODY}=== === ===\n".replace(",", " "),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
}
TEXTS = [f"call me when you get home{', and we can talk' * (row % 3)}" for row in range(300)]


@pytest.fixture
def read(tmp_path):
    def table(content):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table")

    return table


@pytest.mark.parametrize("form", FORMS)
def test_the_same_table(read, form):
    table = read(FORMS[form])
    assert (table.columns, table.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_object_is_one_row(tmp_path, indent):
    row = {"size": 1.5, "skin": "red", "history": [{"size": 9}, {"size": 8}]}
    (tmp_path / "row.json").write_text(json.dumps(row, indent=indent))
    table = read_table(tmp_path / "row.json", like=NaiveBayes().fit(FRAME, "fruit"))
    assert table["size"].to_list() == [1.5]


@pytest.mark.parametrize("index", [False, True])
def test_columns_that_pandas_numbered(read, index):
    table = read(pd.DataFrame(ROWS).to_csv(index=index))
    assert table.select("0", "1", "2").rows() == ROWS


@pytest.mark.parametrize("content", ["0,1,2\n1,1,0\n2,0,2\n", "0,1\n0.5,1\n0.7,0\n"])
def test_a_first_row_that_happens_to_count_from_zero(read, content):
    assert read(content).height == 3


@pytest.mark.parametrize(("separator", "header"), [(" ", ""), (",", ""), (",", "topic,text\n")])
def test_one_of_many_labels_and_then_text(read, separator, header):
    rows = [(f"topic{row % 52}", text) for row, text in enumerate(TEXTS)]
    assert read(header + "".join(separator.join(row) + "\n" for row in rows)).rows() == rows


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (CSV + FRAME[NAMES[::-1]].to_csv(index=False), "reordered-header"),
        ("label,text,day\n" + "".join(f"ham,{text}\n" for text in TEXTS), "wrong-width"),
        ("1,2 1:0.5 3:2\n2 1:0.7\n", "bad-libsvm"),
        ("pear 1:0.5 3:2\nplum 1:0.7\n", "bad-libsvm"),
        ("[[1, 2], [3]]", "wrong-width"),
        (bz2.compress(CSV.encode())[:-9], "cannot-unpack"),
    ],
    ids=["reordered", "third column", "several labels", "word label", "short array", "cut short"],
)
def test_what_would_be_misread_is_refused(read, content, kind):
    with pytest.raises(TallyError) as raised:
        read(content)
    assert raised.value.kind == kind


def test_a_document_in_no_proper_encoding_keeps_its_words(tmp_path):
    (tmp_path / "1.txt").write_bytes(b"caf\xe9 \x81\x8d\x90 win a prize")
    assert read_table(tmp_path)["text"][0].endswith(" win a prize")


def test_training_and_test_folders_are_not_classes(tmp_path):
    for part in ("train", "test"):
        (tmp_path / part / "spam").mkdir(parents=True)
        (tmp_path / part / "spam" / "1.txt").write_text("win a prize")
    with pytest.raises(TallyError, match="not classes"):
        read_table(tmp_path)


def test_json_of_any_shape_keeps_lists_and_constants_and_loses_no_number(tmp_path):
    path = tmp_path / "t.json"
    path.write_text('[{"v": [1.5, 2, 3], "n": NaN}, {"v": [0.5, 1, 2], "n": 2.50, "b": true}]')
    assert read_table(path).rows() == [([1.5, 2, 3], None, None), ([0.5, 1, 2], 2.5, "true")]
    path.write_text('[{"n": 1e400}, {"n": 1}]')
    with pytest.raises(TallyError, match="cannot be read"):
        read_table(path)


@pytest.mark.parametrize(
    "content",
    [
        "a,a,b\n1,2,x\n3,4,y\n",
        "|a|a|b|\n|--|--|--|\n|1|2|x|\n|3|4|y|\n",
        '[["a", "a", "b"], [1, 2, "x"], [3, 4, "y"]]',
        '{"columns": ["a", "a", "b"], "data": [[1, 2, "x"], [3, 4, "y"]]}',
    ],
)
def test_a_repeated_name_loses_no_column_in_any_format(read, content):
    assert read(content).to_dict(as_series=False) == {"a": [1, 3], "a_2": [2, 4], "b": ["x", "y"]}


def test_json_arrays_with_no_header_keep_their_empty_ends_and_rows(read):
    rows = [(None, 1.5, None), (None, None, None), (None, 2.5, None)]
    assert read(json.dumps(rows)).rows() == rows

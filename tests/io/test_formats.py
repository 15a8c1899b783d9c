"""The formats of the field, in the forms in which they are published."""

import datetime as dt
import gzip

import pytest

from tallybayes import TallyError, TallyWarning, load, read_table

SENTENCE = "call me when you get home tonight and we can talk about it then"
WORDS = SENTENCE.split()
MESSAGES = [" ".join(WORDS[index % 5 :] + WORDS[: index % 4]) for index in range(300)]
LABELS = ["spam" if index % 3 == 0 else "ham" for index in range(300)]

ARFF = """% A comment, with 'quotes'
@RELATION 'weather-weka.filters -R 1'

@ATTRIBUTE\t'wind speed'\tINTEGER
@attribute grade {1, 2, 'no grade'} % coded
@attribute day date "yyyy-MM-dd"
@attribute remark string
@attribute play {yes,no}
@DATA
1.5, 1, 2024-03-05, 'it\\'s cold, and wet', yes
% between rows
?, 'no grade', ?, "very warm today", no
"""
SPARSE_ARFF = """@relation words
@attribute @@class@@ {ham,spam}
@attribute free numeric
@attribute loud {no,yes}
@data
{1 2}
{0 spam, 2 yes}
"""


@pytest.fixture
def read(tmp_path):
    def table(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return table


def lines(*columns, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        (
            ARFF.replace("\n", "\r\n"),
            ["wind speed", "grade", "day", "remark", "play"],
            [
                (1.5, "1", dt.date(2024, 3, 5), "it's cold, and wet", "yes"),
                (None, "no grade", None, "very warm today", "no"),
            ],
        ),
        (SPARSE_ARFF, ["@@class@@", "free", "loud"], [("ham", 2, "no"), ("spam", 0, "yes")]),
        (
            "# made by hand\n+1 1:3.5 3:-1e2 # first\n-1 qid:4 2:7\n+1\n",
            ["label", "x1", "x2", "x3"],
            [(1, 3.5, 0, -100), (-1, 0, 7, 0), (1, 0, 0, 0)],
        ),
        ("2 0:1 1:2\n3 1:4\n", ["label", "x0", "x1"], [(2, 1, 2), (3, 0, 4)]),
        (
            '__label__a , "so, good"\n\n很 差\t__label__b\n',
            ["label", "text"],
            [("a", '"so, good"'), ("b", "很 差")],
        ),
        (
            "size\tage\tfruit\ndiscrete\tc\tpear plum\n\t\t\n1\t2\tpear\n2\t?\tplum\n",
            ["size", "age", "fruit"],
            [("1", 2, "pear"), ("2", None, "plum")],
        ),
        ("D#size,cD#fruit\n1,pear\n2,plum\n", ["size", "fruit"], [("1", "pear"), ("2", "plum")]),
        ("a | b\n--- | ---\nx \\| y | 1\nz | 2\n", ["a", "b"], [("x | y", 1), ("z", 2)]),
        ("+---+---+\n| a | b |\n+---+---+\n| x |   |\n+---+---+\n", ["a", "b"], [("x", None)]),
        ('[{"a": 1},\n {"b": "x\\ny", "a": NaN}]', ["a", "b"], [(1, None), (None, "x\ny")]),
        (
            '"w" "fruit"\n"Mazda RX4" 3.5 "pear"\n"Valiant" 2 "plum"\n'
            + '"a" 1 "p"\n"b" 1 "p"\n"c" 1 "p"\n',
            ["column_1", "w", "fruit"],
            [("Mazda RX4", 3.5, "pear"), ("Valiant", 2, "plum"), *((n, 1, "p") for n in "abc")],
        ),
        (
            "w,h\n3.5,1,pear\n2.5,2,plum\n",
            ["w", "h", "column_3"],
            [(3.5, 1, "pear"), (2.5, 2, "plum")],
        ),
        ("n,n_2,n\n1,2,3\n", ["n", "n_2", "n_3"], [(1, 2, 3)]),
    ],
    ids=[
        *("arff", "sparse arff", "libsvm", "libsvm from 0", "fasttext", "orange", "short orange"),
        *("markdown", "mysql", "json array", "r", "short header", "repeated name"),
    ],
)
def test_cells(read, content, columns, rows):
    table = read(content)
    assert (table.columns, table.rows()) == (columns, rows)


@pytest.mark.parametrize(
    "content",
    [
        "1 18:37\n0 11:44\n1 05:07\n",
        "x,y\nc,d\nc,m\nd,c\nc,c\n",
        "x|y\n-|-\na|b\n",
        'text,label\n"one, two",\n"three, four",\n',
        "x,y\n(3.50),(2.00)\n(1.00),(4.00)\n",
    ],
    ids=["libsvm", "orange", "markdown", "pasted strings", "pasted tuples"],
)
def test_plain_tables_that_resemble_a_format(read, content):
    table = read(content)
    assert table.shape == (content.count("\n") - (content[0] != "1"), 2)


@pytest.mark.parametrize(
    ("content", "kind", "place"),
    [
        (SPARSE_ARFF + "eggs,1,no\n", "bad-arff", "line 8"),
        ("1 2:1 1:1\n", "bad-libsvm", "table"),
        ("1 1:1 999999:1\n", "too-many-columns", "table"),
        ("__label__a x\n__label__a __label__b y\n", "several-labels", "line 2"),
        ("|a|b|\n|--|--|\n|1|2|3|\n", "wrong-width", "line 3"),
        ('[{"a": 1}, 2]', "not-json-object", "row 2"),
        ('[{"a": 1}, {"a"', "bad-json", "table"),
    ],
)
def test_faults_are_placed(read, content, kind, place):
    with pytest.raises(TallyError, match=f"{place}:") as raised:
        read(content)
    assert raised.value.kind == kind


@pytest.mark.parametrize(
    ("separator", "changes"),
    [
        ("\t", {3: '"open and never closed'}),
        ("\t", {250: '"opened here', 255: 'and closed here"'}),
        ("\t", {1: '"Well" she said', 7: '"open', 280: '"open again'}),
        (",", {70: '"opened here', 75: 'and closed here"'}),
    ],
)
def test_stray_quotes_swallow_no_rows(read, separator, changes):
    messages = [changes.get(index, message) for index, message in enumerate(MESSAGES)]
    with pytest.warns(TallyWarning, match="quotes read as ordinary text"):
        table = read(lines(messages, LABELS, separator=separator))
    assert table.rows() == list(zip(messages, LABELS, strict=True))


def test_tabs_with_real_quoting_keep_their_line_breaks(read):
    messages = [*MESSAGES[1:], '"two\nlines"']
    assert read(lines(LABELS, messages))["column_2"].to_list() == [*MESSAGES[1:], "two\nlines"]


def test_a_label_then_words(read):
    table = read(
        lines(
            LABELS, [f"{text}, ok"[: 30 + n % 40] for n, text in enumerate(MESSAGES)], separator=" "
        )
    )
    assert table["column_1"].to_list() == LABELS
    assert table["column_2"][0] == MESSAGES[0][:30].strip()


@pytest.mark.parametrize("row", [5, 290])
def test_text_that_spilt_into_unnamed_columns(cli, tmp_path, row):
    messages = [f"{message},,," for message in MESSAGES]
    messages[row] = "win å£100 now,and,more,"
    (tmp_path / "spam.csv").write_bytes(
        ("v1,v2,,,\r\n" + lines(LABELS, messages, separator=",")).encode("latin-1")
    )
    trained = cli("train", "spam.csv", "--target", "v1", "--classic", "-o", "m")
    assert "300 rows" in trained.out
    assert 'nearly empty "column_3", "column_4"' in trained.err
    assert list(load("m").kinds_) == ["v2"]
    assert "win å£100 now,and,more," in cli("predict", "m", "spam.csv").out


@pytest.mark.parametrize(
    ("content", "target", "used"),
    [
        (SPARSE_ARFF, "@@class@@", ["free", "loud"]),
        (gzip.compress(b"+1 1:3 2:1\n-1 1:2\n+1 1:5\n-1 2:2\n"), "label", ["x1", "x2"]),
        ("__label__a so good\n__label__b so bad\n", "label", ["text"]),
        ("who\tkind\tsize\ns\td\td\nmeta\tclass\t\nAnn\ta\t1\nBo\tb\t2\n", "kind", ["size"]),
    ],
    ids=["arff", "libsvm", "fasttext", "orange"],
)
def test_a_format_that_marks_its_label_needs_no_target(cli, tmp_path, content, target, used):
    (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
    cli("train", "data", "--classic", "-o", "m")
    schema = load("m").model_.schema
    assert (schema.target.name, schema.used) == (target, used)


def test_a_folder_for_each_class_with_mixed_encodings(cli, tmp_path):
    documents = {
        "ham/1.txt": ("SciFinance® is what we’re using", "cp1252"),
        "ham/inbox/2.txt": ("明天下午开会，请准时参加", "gbk"),
        "spam/1.txt": ("免费领取大奖", "utf-16"),
        "spam/2.txt": ("Win €100 now", "utf-8-sig"),
    }
    for name, (text, encoding) in {**documents, "spam/.DS_Store": ("\0", "ascii")}.items():
        (tmp_path / "mail" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mail" / name).write_text(text, encoding)
    rows = [(name.split("/")[0], text) for name, (text, _) in documents.items()]
    assert read_table("mail").rows() == read_table("mail/*").rows() == rows
    cli("train", "mail", "--classic", "-o", "m")
    header, first, _ = cli("predict", "m", "mail/spam").out.splitlines()
    assert header.startswith("file,text,prediction")
    assert first.replace("\\", "/").startswith("mail/spam/1.txt,免费领取大奖,spam")


def test_wildcards(cli, tmp_path):
    for name in ("b[1].csv", "a[1].csv"):
        (tmp_path / name).write_text(f"x,class\n{name[0]},yes\n{name[0]},no\n")
    assert read_table("?[1].csv")["x"].to_list() == list("aabb")
    assert "no such file" in cli("train", "*.tsv", "-o", "m", status=2).err
    cli("train", "*.csv", "--classic", "-o", "m")
    assert "overwrite the input" in cli("predict", "m", "*.csv", "-o", "a[1].csv", status=2).err
    assert "name them, as in" in cli("train", ".", "-o", "new", status=2).err


@pytest.mark.parametrize("label", [("是", "否"), ("好瓜", "坏瓜")])
def test_gbk_labels_among_many_numbers(read, label):
    rows = "".join(f"{index / 7},{index / 3},{label[index % 2]}\n" for index in range(300))
    assert set(read(f"a,b,c\n{rows}".encode("gbk"))["c"]) == set(label)


def test_only_usable_targets_are_suggested_best_first(cli, tmp_path):
    rows = (f"{n % 3},{n * 1.37},{'ab'[n % 2]},id{n},{n * 7}\n" for n in range(120))
    (tmp_path / "wine.data").write_text("".join(rows))
    assert (
        'It could be "column_1", "column_3".' in cli("train", "wine.data", "-o", "m", status=2).err
    )


def test_a_repeated_target_is_refused(cli, tmp_path):
    (tmp_path / "a.csv").write_text("y,x,y\na,1,b\nb,2,a\n")
    assert "is repeated" in cli("train", "a.csv", "--target", "y", "-o", "m", status=2).err

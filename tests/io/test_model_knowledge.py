"""When a model reads a file, what it knows of its input comes before any guess."""

import pytest

from tallybayes import TallyError, read_table
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Column
from tallybayes.io.file_inputs import Roles, files_like, with_file_source
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import open_files

MESSAGES = ["broken slow awful and cracked and late, nice", "returned it as poor and bad, fine"]
REVIEWS = [("bad", "it broke on the very first day"), ("good", "it works and I like it a lot")] * 4


@pytest.fixture
def read(tmp_path):
    """Read a file's text as a model that was trained on another would."""

    def rows(training, content, target="column_1", **options):
        (tmp_path / "train").write_text(training, "utf-8")
        (tmp_path / "new").write_text(content, "utf-8")
        files = open_files(tmp_path / "train", ReadOptions(**options))
        schema = with_file_source(files, Roles(target), lambda source: source.schema({}))
        return files_like(open_files(tmp_path / "new", like=schema), schema).collect().rows()

    return rows


def reviews(separator, header=""):
    return header + "".join(f"{label}{separator}{text}\n" for label, text in REVIEWS)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "messages",
    [
        MESSAGES,
        ["broken, slow and awful", "lovely and fast", "works fine for me so far"],
        ["so good", "so bad"],
        ["text me"],
        ['"well, no', "Total 5", "a; b"],
        ['"well no', 'a 5" nail'],
        ["so\tgood", "so bad", "not bad"],
    ],
)
def test_a_model_of_one_text_reads_each_line_whole(read, separator, messages):
    assert read(reviews(separator), "\n".join(messages)) == [(text,) for text in messages]


@pytest.mark.parametrize(
    "content",
    [
        reviews(","),
        reviews("\t"),
        reviews(";", "label;Text\n"),
        "text\n" + "".join(f"{text}\n" for _, text in REVIEWS),
    ],
)
def test_a_model_of_one_text_still_reads_tables(read, content):
    rows = read(reviews(",", "label,text\n"), content, "label")
    assert rows == [(text,) for _, text in REVIEWS]


def test_a_misnamed_text_column_is_not_read_as_lines(read):
    content = "id,message\n" + "".join(f"{n},{text}\n" for n, (_, text) in enumerate(REVIEWS))
    with pytest.raises(TallyError, match='no column "text"'):
        read(reviews(",", "label,text\n"), content, "label")


def test_known_classes_tell_a_label_from_a_first_word(tmp_path):
    text, label = Column("column_2", "text"), Column("column_1", "category")
    schema = InputSchema(
        columns=[text], target=label, named=True, header=[label.name, text.name], separator=" "
    )
    messages = [f"I {'really ' * count}like it" for count in range(8)]
    for content in (messages, [f"good {message}" for message in messages]):
        (tmp_path / "new").write_text("\n".join(content))
        files = open_files(tmp_path / "new", like=schema, classes=["bad", "good"])
        assert files_like(files, schema).collect()["column_2"].to_list() == messages


def test_a_category_with_a_space_is_not_split(read):
    training = "city,class\nNew York,a\nLos Angeles,b\n"
    assert read(training, "New York\nLos Angeles\n", "class") == [("New York",), ("Los Angeles",)]


@pytest.mark.parametrize("content", ["sun gale", "sun gale\nrain calm\nrain calm\nrain calm"])
def test_no_header_in_training_means_none_later(read, content):
    training = "sun calm yes\nrain gale no\nsun gale yes\nrain calm no\n"
    assert read(training, content, "column_3") == [(*row.split(),) for row in content.split("\n")]


def test_no_quotes_is_remembered(read):
    training = 'a,b,class\n"x,u,yes\n"y",v,no\n'
    assert read(training, 'a,b\n"y",v\n"x,u\n', "class", quotes=False) == [
        ('"y"', "v"),
        ('"x', "u"),
    ]


def test_a_libsvm_file_need_not_mention_every_feature(read):
    assert read("1 1:2 3:4\n0 2:1\n", "0 1:5\n", None) == [(5, 0, 0)]


def test_a_libsvm_feature_is_not_taken_for_a_time_of_day(read):
    assert read("1 1:2 2:4\n0 2:1\n", "0 1:15\n", None) == [(15, 0)]


@pytest.mark.parametrize(
    ("training", "content", "target", "rows"),
    [
        ("w,fruit\n1,3.5,pear\n2,4.5,plum\n", "w,fruit\n9,2.5,pear", "fruit", [(2.5,)]),
        ("a,b\nx,u,yes\nx,v,no\n", "a,b\nx,u,no\nz,v,no\n", "column_3", [("x", "u"), ("z", "v")]),
    ],
    ids=["row names", "unnamed label"],
)
def test_a_short_header_lacks_the_name_that_it_lacked_in_training(
    read, training, content, target, rows
):
    assert read(training, content, target) == rows


def test_read_table_takes_an_input_schema(tmp_path):
    schema = InputSchema(
        columns=[Column("note", "text")], target=Column("y", "category"), named=True
    )
    (tmp_path / "new").write_text("\n".join(MESSAGES))
    assert read_table(tmp_path / "new", like=schema).to_dict(as_series=False) == {"note": MESSAGES}

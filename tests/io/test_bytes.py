"""Compression, encodings and quotes: a file is read whole and as written, or refused."""

import bz2
import gzip
import lzma

import pytest

from tallybayes import TallyError, read_table
from tallybayes.errors import naming_flags
from tallybayes.io import chunks

PIECES = [b"x,y\n" + b"1,a\n" * 50, b"2,b\n" * 50, b"3,c\n" * 50]


@pytest.fixture
def read(tmp_path):
    def table(content, **options):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table", **options)

    return table


@pytest.mark.parametrize("method", [gzip, bz2, lzma], ids=lambda module: module.__name__)
def test_every_stream_is_read_and_any_damage_is_refused(read, method):
    first, second, third = map(method.compress, PIECES)
    assert read(first + second + b"\0" * 8 + third).height == 150
    for place in (0, 1, len(second) // 2, len(second) - 6):
        damaged = bytearray(second)
        damaged[place] ^= 0x55
        with pytest.raises(TallyError, match="damaged"):
            read(first + damaged + third)
    with pytest.raises(TallyError, match="damaged"):
        read(first + second[:-4])


def cities(names):
    return "city,n\n" + "".join(f"{names[row % len(names)]},{row / 7}\n" for row in range(60))


CITIES = {
    "cp949": ["인천", "대구", "서울"],
    "cp932": ["東京", "大阪", "さいたま"],
    "gbk": ["上海", "北京"],
    "big5": ["臺北", "高雄", "臺中"],
    "cp1250": ["Łódź", "Gdańsk", "Wrocław"],
    "cp1251": ["Москва", "Казань"],
    "cp1252": ["Besançon", "Genève", "La Coruña"],
}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *CITIES.items(),
        ("cp1252", ["£ zone", "Paris"]),
        ("cp1252", ["under £20k", "£5", "Paris"]),
        ("cp1252", ["Zoë"]),
        ("cp1252", ["à Paris", "§ 5"]),
        ("cp1250", ["Łukasz"]),
        ("gbk", ["等级1", "等级2", "等级3"]),
        ("gb18030", ["好吃😀", "太慢了"]),
    ],
)
def test_windows_code_pages_are_detected(read, encoding, names):
    assert set(read(cities(names).encode(encoding))["city"]) == set(names)


@pytest.mark.parametrize("names", [*CITIES.values(), ["München"]])
def test_one_bad_byte_is_named_and_changes_no_other_cell(read, names):
    with pytest.raises(TallyError, match="line 62: this is not UTF-8"):
        read(cities(names).encode() + b"caf\xe9,1\n")


def test_a_named_encoding_that_does_not_fit_names_the_line(read):
    with pytest.raises(TallyError, match="line 62: this is not gbk"):
        read(cities(CITIES["gbk"]).encode("gbk") + b"\xff,1\n", encoding="gbk")


def test_a_missing_column_points_to_the_encoding_if_that_was_guessed(cli, tmp_path):
    for encoding in ("gbk", "utf-8"):
        (tmp_path / "t.csv").write_text(cities(CITIES["gbk"]), encoding)
        with naming_flags():
            error = cli("train", "t.csv", "--target", "标签", "-o", "m", status=2).err
        assert ("--encoding" in error) == (encoding == "gbk")


@pytest.mark.parametrize("row", [0, 30, 290])
@pytest.mark.parametrize(
    ("separator", "written", "cell"),
    [
        (";", "'won; \"a surprise\" to all'", 'won; "a surprise" to all'),
        (",", "'won, at last'", "won, at last"),
        (",", "'it''s won'", "it's won"),
        (",", "'tis the dogs' day", "'tis the dogs' day"),
        (",", "'quoted'", "'quoted'"),
        (",", "\"say, 'a, b', twice\"", "say, 'a, b', twice"),
    ],
)
def test_single_quotes_where_a_cell_needs_them(read, row, separator, written, cell):
    cells = [f"day {index} was Ann's" for index in range(300)]
    lines = (
        f"{index % 2}{separator}{written if index == row else text}\n"
        for index, text in enumerate(cells)
    )
    cells[row] = cell
    assert read("".join(lines).encode())["column_2"].to_list() == cells


@pytest.mark.parametrize("late", ['"new": 1', '"a": {"new": 1}, "new": 1', '"n\\u0065w": 1'])
def test_a_key_on_the_last_line_of_large_json_lines_is_a_column(read, monkeypatch, late):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(chunks, "SAMPLE_BYTES", 30)
    content = '{"n": 1, "a": "x\\": \\"y"}\n' * 900 + f'{{"n": 2.5, {late}}}\n'
    table = read(content.encode())
    assert (table.columns, table["new"].count(), table["n"].sum()) == (["n", "a", "new"], 1, 902.5)
    with pytest.raises(TallyError, match="line 902"):
        read((content + '{"n": tru}\n' + content).encode())

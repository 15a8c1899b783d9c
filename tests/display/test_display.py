"""Blocks as terminal text, as HTML and as Markdown."""

from unicodedata import east_asian_width
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tallybayes.display import (
    Bar,
    Displayable,
    Formula,
    Heading,
    Paragraph,
    Screen,
    Table,
    as_html,
    as_markdown,
    as_text,
    safe,
)

HOSTILE = "<script>x</script>\x1b[2J\u202e\n&"


def width(line):
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


def test_chinese_cells_line_up():
    text = as_text([Table(["年龄", "是"], [["<=30", "2/9"], ["三十一到四十", "4/19"]])])
    assert text.splitlines() == ["年龄            是", "<=30           2/9", "三十一到四十  4/19"]


def test_users_text_stays_text():
    table = Table([HOSTILE], [[HOSTILE]], above=[HOSTILE], below=[HOSTILE])
    blocks = [Heading(HOSTILE), Paragraph(HOSTILE), table]
    spelled = r"<script>x</script>\x1b[2J\u202e\n&"
    assert set(as_text(blocks).splitlines()) == {spelled, ""}
    page = ElementTree.fromstring(as_html(blocks))
    assert "".join(page.itertext()).count(spelled) == 6
    assert page.find(".//script") is None


@pytest.mark.parametrize("room", [40, 60, 80])
def test_a_wide_table_is_split_and_loses_no_figure(room):
    figures = [f"0.{digit}23456789" for digit in range(10)]
    text = as_text([Table(["列", *"abcdefghij"], [["密度", *figures]])], Screen(room))
    assert max(map(width, text.splitlines())) <= room
    assert [word for word in text.split() if word.startswith("0.")] == figures


def test_bars_and_long_names_give_way_before_a_table_is_split():
    table = Table(["name", "", "odds"], [["n" * 60, Bar(1), "+1.20"], ["m", Bar(0.5), "+0.60"]])
    _, first, second = as_text([table], Screen(50)).splitlines()
    assert width(first) == 50
    assert (first.count("█"), second.count("█")) == (6, 3)
    assert first.endswith("+1.20")


def test_prose_breaks_between_words_on_a_terminal_only():
    blocks = [Paragraph("like snapshots of one subject", "同一对象的多次记录。")]
    lines = ["like snapshots of", "one subject", "同一对象的多次记", "录。"]
    assert as_text(blocks, Screen(18)).splitlines() == lines
    assert len(as_text(blocks).splitlines()) == 2


def test_the_narrow_form_is_used_only_where_needed():
    table = Table(["wide" * 10], [], narrow=Table(["narrow"], []))
    assert as_text([table], Screen(20)) == "narrow"
    assert as_text([table], Screen(40)) == as_text([table]) == "wide" * 10


def test_a_result_shows_the_same_blocks_everywhere():
    class Result(Displayable):
        def blocks(self):
            return [Paragraph("a < b")]

    assert str(Result()) == repr(Result()) == "a < b"
    assert "<p>a &lt; b</p>" in Result()._repr_html_()
    assert Result().to_markdown() == "a < b"


MARKUP = [*"\\`*_[]()<>|$~#&;!-+=:. a1\n瓜", "<b>", "&lt;", "1. ", "---", "```", "<a@b.c>", "    "]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join).filter(str.strip))
def test_a_markdown_parser_reads_users_text_back_as_text(text):
    blocks = [Heading(text), Paragraph(text, text), Table([text], [[text]], below=[text])]
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = ElementTree.fromstring(f"<div>{parser.render(as_markdown(blocks))}</div>")
    tags = "div h2 p br table thead tr th tbody tr td p"
    assert [element.tag for element in page.iter()] == tags.split()
    lines = filter(None, "".join(page.itertext()).split("\n"))
    assert list(lines) == [safe(text).strip()] * 6


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        (Formula("2/9 = 0.222"), r"$\frac{2}{9}$ = 0.222"),
        (Formula("(2+0.5)/(9+1.5)"), r"$\frac{2+0.5}{9+1.5}$"),
        (Formula("1.5e-05/3"), r"$\frac{1.5 \times 10^{-5}}{3}$"),
        ("2/9", "2/9"),
        ("$5 to $10", r"\$5 to \$10"),
        ("<=30 p_yes R&D", "<=30 p_yes R&D"),
    ],
)
def test_only_our_own_fractions_become_latex(cell, written):
    assert as_markdown([Paragraph(cell)]) == written

"""Tables copied from elsewhere: Markdown is read, and rows of a program's list are refused."""

import re

from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import open_grid
from tallybayes.io.storage import line_place

# A Markdown table, or one drawn alike by a database's console: pipes, and a rule of dashes

# A lone dash between pipes may be an empty cell, so a rule has a longer run or a colon.
_RULE = re.compile(r"(?=.*[|+])(?=.*(?:--|:-|-:))[-|+:\s]+")
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")


def open_markdown(file: TextFile) -> OpenFile | None:
    first = next((index for index, line in enumerate(file.sample) if _is_row(line)), None)
    if first is None or not _is_rule("".join(file.sample[first + 1 : first + 2])):
        return None
    header, *body = ((n, _cells(line)) for n, line in file.numbered_lines() if _is_row(line))
    rows = [header, *((number, row) for number, row in body if any(row))]
    table = open_grid(file.stored.label, rows, locate=line_place)
    table.findings.insert(0, Message("format", "a Markdown table"))
    return table


def _is_rule(line: str) -> bool:
    return _RULE.fullmatch(line.strip()) is not None or line.replace(" ", "").startswith("|-|-|")


def _is_row(line: str) -> bool:
    return "|" in line and not _is_rule(line)


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|")
    cells = _UNESCAPED_PIPE.split(inner)
    if line.lstrip().startswith("|") and not cells[-1]:
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]


# Rows copied out of a program, with its quotes and brackets

# Several values, enclosed as one item of a list: "a b c", or ['a', 'b'], or (1, 2),
_ITEM = re.compile(
    r"""(?x) (?:\w+\s*=\s*)? (?:[\w.]+\()? [\[{]? \s*
    (?: (?P<open>["']) [^"']+ [\s,] [^"']+ (?P=open) \s* (?=[,\]}])
      | \[ [^\[\]]+ [\s,] [^\[\]]+ \]
      | \( [^()]+ , [^()]+ \) \s* (?=[,\]])
      | \{ [^{}]+ , [^{}]+ \} )
    \s* [,\]});]* \s* (?:(?:\#|//).*)?"""
)
# The lines that open and close the list.
_FRAME = re.compile(r".*[\[{(]|[\]});,\s]+")
_LONGEST_ROW = 1000


def refuse_pasted_code(file: TextFile) -> None:
    lines = [line.strip() for line in file.sample]
    rows = [line for line in lines if not _FRAME.fullmatch(line)]
    # The last item of a list needs no comma, so only those before it have to match.
    items = rows[:-1] or rows
    if items and all(len(row) < _LONGEST_ROW and _ITEM.fullmatch(row) for row in items):
        raise TallyError(
            "pasted-code",
            "these rows were copied from a program, as in {row}\nRemove the quotes and brackets "
            "around each row and the comma after it, so that a line holds only its values.",
            row=items[0][:80],
        ).at(file.stored.label)

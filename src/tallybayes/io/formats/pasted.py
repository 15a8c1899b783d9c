"""Tables copied from elsewhere: Markdown is read, and rows of a program's list are refused."""

import re

from tallybayes.data.spelling import unused_names
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, check_width, memory_chunks, no_data_rows
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import numbered_names
from tallybayes.io.storage import line_place

# A Markdown table, or one drawn alike by a database's console: pipes, and a rule of dashes

# A lone dash between pipes may be an empty cell, so a rule has a longer run or a colon.
_RULE = re.compile(r"(?=.*[|+])(?=.*(?:--|:-|-:))[-|+:\s]+")
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")


def open_markdown(file: TextFile) -> OpenFile | None:
    first = next((index for index, line in enumerate(file.sample) if _is_row(line)), None)
    if first is None or not _is_rule("".join(file.sample[first + 1 : first + 2])):
        return None
    label = file.stored.label
    table = {number: _cells(line) for number, line in file.numbered_lines() if _is_row(line)}
    header = table.pop(min(table))
    check_width(len(header), label)
    table = {number: row for number, row in table.items() if any(row) and row != header}
    if not table:
        raise no_data_rows(label, header)
    for number, row in table.items():
        if len(row) != len(header):
            raise TallyError(
                "wrong-width",
                "this row has {found:cells}, but the Markdown table has {expected:columns}.\n"
                "Fix the row. A pipe within a cell is written \\|.",
                found=len(row),
                expected=len(header),
            ).at(line_place(label, number))

    numbered = numbered_names(len(header))
    names = unused_names((name or spare for name, spare in zip(header, numbered, strict=True)), ())
    return OpenFile(
        label,
        names,
        memory_chunks(label, names, table.items(), line_place),
        findings=[Message("format", "a Markdown table")],
        repeated=[name for name in set(header) if name and header.count(name) > 1],
    )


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

"""A Markdown table, or one drawn alike by a database's console: pipes, and a rule of dashes."""

import re

from tallybayes.data.names import unused_names
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import (
    MemoryChunk,
    OpenFile,
    check_width,
    no_data_rows,
    rows_per_chunk,
    text_frame,
)
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.header import numbered_names
from tallybayes.io.paths import line_place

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
    whole = MemoryChunk(label, text_frame(list(table.values()), names), list(table), line_place)
    return OpenFile(
        label,
        names,
        whole.split(rows_per_chunk(len(names))),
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

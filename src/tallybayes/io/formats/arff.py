"""Weka's ARFF, dense or sparse. Its attributes declare their types, and the last is the label."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from tallybayes.data.schema import ColumnType
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import MemoryChunk, OpenFile, check_width, no_data_rows, rows_per_chunk
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import TARGET_NAMES
from tallybayes.io.paths import line_place

_START = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s")
_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""")
# A quoted value, a comment, or a bare value. Weka takes any run of commas and spaces between them.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[^\s,]+""")
_NUMERIC = ("numeric", "real", "integer")
_LONGEST_PREAMBLE = 1 << 18


def open_arff(file: TextFile) -> OpenFile | None:
    if not _START.match(file.opening(_LONGEST_PREAMBLE)):
        return None
    import arff

    label, lines = file.stored.label, _Lines(file.numbered_lines())
    try:
        table = arff.load(lines, return_type=arff.DENSE_GEN)
        attributes = dict(table["attributes"])
        check_width(len(attributes), label)
        schema = {
            name: pl.Float64 if declared == "NUMERIC" else pl.String
            for name, declared in attributes.items()
        }
        numbered = ((lines.number, row) for row in table["data"])
        chunks = []
        while batch := list(islice(numbered, rows_per_chunk(len(schema)))):
            numbers, rows = zip(*batch, strict=True)
            frame = pl.DataFrame(rows, schema, orient="row")
            chunks.append(MemoryChunk(label, frame, numbers, line_place))
    except (arff.ArffException, ValueError) as error:
        if isinstance(error, TallyError):
            raise
        raise TallyError(
            "bad-arff",
            "this line does not follow ARFF, or the attributes declared above it: {line:q}.\n"
            "Check its number of values, its quotes, and that each category is declared.",
            line=lines.current,
        ).at(line_place(label, lines.number)) from error
    if not chunks:
        raise no_data_rows(label)

    names, first_rows = list(attributes), chunks[0].frame
    types = {name: _type(declared, first_rows[name]) for name, declared in attributes.items()}
    nominal = [name for name in names if isinstance(attributes[name], list)]
    named_label = [name for name in nominal if name.strip("@").casefold() in TARGET_NAMES]
    return OpenFile(
        label,
        names,
        chunks,
        decimal_hint=".",
        findings=[Message("format", "Weka's ARFF format")],
        types={name: column_type for name, column_type in types.items() if column_type},
        target=(named_label or nominal or names)[-1],
    )


class _Lines:
    """A file's lines as liac-arff can read them, which keeps count for messages."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self._lines = lines
        self.number, self.current = 0, ""

    def __iter__(self) -> Iterator[str]:
        width = 0
        for number, line in self._lines:
            self.number, self.current = number, line.strip()
            if self.current.startswith("@"):
                width += self.current.lower().startswith("@attribute")
                yield _plain_declaration(self.current)
            else:
                yield _plain_row(self.current, width)


def _plain_row(line: str, width: int) -> str:
    """liac-arff needs exactly one comma between values, and no comment after them."""
    values = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    is_sparse = line.startswith("{")
    return ",".join(values) if len(values) == width and not is_sparse else line


def _plain_declaration(line: str) -> str:
    """liac-arff knows no dates, and cuts the fractions off integers, which Weka does not."""
    if line.lower().startswith("@relation"):
        return "@relation table"
    if not (attribute := _ATTRIBUTE.fullmatch(line)):
        return line
    name, declared = attribute.groups()
    if declared.lower().startswith(_NUMERIC):
        declared = "numeric"
    elif declared.lower().startswith(("date", "string")):
        declared = "string"
    elif "}" in declared:  # a comment may follow
        declared = declared[: declared.rindex("}") + 1]
    return f"@attribute {name} {declared}"


def _type(declared: str | list[str], cells: pl.Series) -> ColumnType | None:
    """A string of words is text. Other strings may be dates or names, so their cells decide."""
    if isinstance(declared, list):
        return "category"
    if declared == "NUMERIC":
        return "number"
    has_words = cells.alias("").str.contains(r"\p{L}{2} \p{L}.*\D$")
    return "text" if has_words.sum() > cells.count() / 2 else None

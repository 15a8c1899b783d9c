"""Weka's ARFF, dense or sparse. Its attributes declare their types, and the last is the label."""

import datetime as dt
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import polars as pl

from tallybayes.data.schema import MISSING, ColumnType
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, check_width, memory_chunks, no_data_rows
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import TARGET_NAMES
from tallybayes.io.storage import line_place

_START = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s")
_LONGEST_PREAMBLE = 1 << 18
# A quoted value, a comment, a brace, or a bare value. Any run of commas and spaces parts them.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}]+""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)")
_TYPES: dict[str, ColumnType | None] = {
    **dict.fromkeys(("numeric", "real", "integer"), "number"),
    "{": "category",
    "date": "date",
    "string": None,
}
# The fields of Java's date patterns, as `strptime` writes them.
_DATE_FIELDS = {
    "y": "%Y",
    "yy": "%y",
    "yyyy": "%Y",
    "M": "%m",
    "MM": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "d": "%d",
    "D": "%j",
    "E": "%a",
    "EEEE": "%A",
    "a": "%p",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "Z": "%z",
    "X": "%z",
    "z": "%Z",
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    # None for strings.
    type: ColumnType | None
    # A nominal attribute's values, in order.
    values: dict[str, None]
    # A date's pattern, for `strptime`.
    pattern: str | None

    def cell(self, token: str) -> str | None:
        if token == "?":
            return None
        text = _unquoted(token)
        if self.values and text not in self.values:
            raise ValueError(text)
        return _plain_date(text, self.pattern) if self.pattern else text

    @property
    def default(self) -> str | None:
        """The cell that a sparse row leaves out."""
        return "0" if self.type == "number" else next(iter(self.values), None)


def open_arff(file: TextFile) -> OpenFile | None:
    if not _START.match(file.opening(_LONGEST_PREAMBLE)):
        return None
    label, attributes = file.stored.label, dict[str, _Attribute]()
    rows = _rows(file, attributes)
    if not (first := list(islice(rows, 1))):
        raise no_data_rows(label)
    check_width(len(attributes), label)
    names = list(attributes)
    chunks = memory_chunks(label, names, chain(first, rows), line_place)

    types, values = dict[str, ColumnType](), dict[str, Collection[str]]()
    for name, attribute in attributes.items():
        if attribute.type:
            types[name], values[name] = attribute.type, attribute.values
            continue
        cells = pl.concat([chunk.rows[name].alias("") for chunk in chunks])
        values[name] = set(cells.filter(cells.is_in(MISSING)))
        # A string of words is text. Other strings may be dates or names, so their cells decide.
        if cells.str.contains(r"\p{L}{2} \p{L}.*\D$").sum() > cells.count() / 2:
            types[name] = "text"
    nominal = [name for name in names if attributes[name].values]
    named_label = [name for name in nominal if name.strip("@").casefold() in TARGET_NAMES]
    return OpenFile(
        label,
        names,
        chunks,
        decimal_hint=".",
        findings=[Message("format", "Weka's ARFF format")],
        types=types,
        values=values,
        target=(named_label or nominal or names)[-1],
    )


def _rows(
    file: TextFile, attributes: dict[str, _Attribute]
) -> Iterator[tuple[int, list[str | None]]]:
    """Each row with its line's number. The attributes are filled in before the first."""
    declared: list[_Attribute] = []
    for number, line in file.numbered_lines():
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        try:
            if tokens and declared:
                yield number, _row(tokens, declared)
            elif tokens and tokens[0].lower() == "@data":
                declared = list(attributes.values())
            elif tokens and tokens[0].lower() != "@relation":
                attribute = _attribute(*tokens)
                if attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise ValueError(attribute.name)
        except (ValueError, LookupError, TypeError) as error:
            raise TallyError(
                "bad-arff",
                "this line does not follow ARFF, or the attributes declared above it: {line:q}.\n"
                "Check its number of values, its quotes, and that each category is declared.",
                line=line.strip(),
            ).at(line_place(file.stored.label, number)) from error


def _attribute(keyword: str, name: str, declared: str, *details: str) -> _Attribute:
    if keyword.lower() != "@attribute":
        raise ValueError(keyword)
    # A range may follow a number's type, as in real[0,1].
    column_type = _TYPES[declared.lower().partition("[")[0]]
    values = details[: details.index("}")] if column_type == "category" else ()
    pattern = None
    if column_type == "date" and details:
        java = _unquoted(details[0]) if details[0][0] in "'\"" else " ".join(details)
        pattern = re.sub(r"'[^']*'|([A-Za-z])\1*|%", _date_field, java)
        column_type = "date" if re.search("%[Yymbd]", pattern) else "time"
    return _Attribute(_unquoted(name), column_type, dict.fromkeys(map(_unquoted, values)), pattern)


def _row(tokens: list[str], attributes: list[_Attribute]) -> list[str | None]:
    if tokens[0] != "{":
        return [attribute.cell(token) for attribute, token in zip(attributes, tokens, strict=True)]
    if tokens.index("}") != len(tokens) - 1:
        raise ValueError(tokens)
    row = [attribute.default for attribute in attributes]
    for index, token in zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True):
        row[index] = attributes[index].cell(token)
    return row


def _unquoted(token: str) -> str:
    is_quoted = len(token) > 1 and token[0] == token[-1] and token[0] in "'\""
    if not is_quoted:
        return token
    # Java escapes an emoji as the two halves that it has in UTF-16.
    halves = _ESCAPE.sub(_unescaped, token[1:-1]).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    if len(code := escape[1]) > 1:
        return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code if code in "\\'\"%" else escape[0])


def _date_field(found: re.Match[str]) -> str:
    if not found[1]:  # literal text
        return found[0].strip("'").replace("%", "%%") or "'"
    return _DATE_FIELDS.get(found[0]) or _DATE_FIELDS[found[1]]


@lru_cache(maxsize=4096)
def _plain_date(text: str, pattern: str) -> str:
    """The date in a form that needs no pattern. A short year stays so, for the column to settle."""
    moment = dt.datetime.strptime(text, pattern)
    day = f"{moment:%d %b %y}" if "%y" in pattern else moment.date().isoformat()
    if not re.search("%[Yymbd]", pattern):
        return moment.time().isoformat()
    return f"{day} {moment.timetz().isoformat()}" if re.search("%[HI]", pattern) else day

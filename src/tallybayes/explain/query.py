"""The row that a user types after `explain`, or copies from a textbook.

A slip must never become an answer. What is plainly meant is accepted, such as ≤ for <=, a stray
comma, "age: 30, plan: basic" or "x = (2, S)". Anything else is refused, with the values that would
do.
"""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.parsing import read_cells
from tallybayes.data.schema import NUMERIC_TYPES, Column, marker_set
from tallybayes.data.series import Series
from tallybayes.data.spelling import Matcher, match_names
from tallybayes.data.values import Level
from tallybayes.errors import Message, TallyError, listed, not_found
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic

_SEPARATORS = ",，、;；"
# What clings to a value that was copied from a sentence or from a program.
_STRAY = _SEPARATORS + " \t\"'“”‘’[]。"
_COMPARISONS = str.maketrans({"≤": "<=", "⩽": "<=", "≦": "<=", "≥": ">=", "⩾": ">=", "≧": ">="})
_EQUALS = re.compile("[=＝]")
_EQUALS_OR_COLON = re.compile("[=＝:：]")
# A sample as a vector, perhaps named and transposed: x = (2, S)^T.
_VECTOR = re.compile(r"\s*(?:(\w+)\s*[=＝]\s*)?[(（](.*)[)）](?:\^?T|ᵀ)?[.。]?\s*", re.DOTALL)
_BEFORE_COMPARISON = re.compile("(?=[<>≤⩽≦≥⩾≧])")
_GAP = re.compile(rf"[\s{_SEPARATORS}]+")
# "age=30" starts with a name. "<=30" does not.
_STARTS_WITH_NAME = re.compile(r"\w[\w .-]*(?=[=＝])")
# In "中，信用：中" a second cell follows the value.
_NEXT_NAME = re.compile(rf"[{_SEPARATORS}]\s*([^\W\d][\w .-]*)[=＝:：]")
_VALUES_LISTED = 20


class Query(NamedTuple):
    row: Batch
    # The columns that it leaves out. To a classic model their empty cells say nothing already.
    unknown: set[str]
    notes: list[Message]


def read_query(model: Model, words: Sequence[str], allow_unseen: bool = False) -> Query:
    """Read cells of the form COL=VALUE or COL: VALUE, or else one value for each column in order.

    `words` are a command's arguments, or one string that holds the whole row.
    """
    schema, known = model.schema, _known_values(model)
    columns = {column.name: column for column in schema.file_columns}
    allow_unseen |= isinstance(model.settings, Classic) and model.settings.unseen == "count"
    inputs = [column.name for column in schema.columns]
    names = list(dict.fromkeys([*inputs, *schema.header, schema.target.name]))
    if not _is_one_text(schema):
        words = _without_brackets(words, names, known)
    cells = _cells_by_name(_without_stray_words(words, names), names, schema)
    typed: dict[str, Any] = dict.fromkeys(inputs)
    for name, column in columns.items():
        text = cells.get(name)
        if text is not None and name in known:
            text = _category(text, column, known[name], allow_unseen, inputs)
        elif text is not None and column.type != "text":
            text = text.strip(_STRAY) if text.strip(_STRAY) else text
        typed[name] = None if text is None else _value(text, column)
    row = schema.read([typed])
    unknown = set() if isinstance(model.settings, Classic) else set(inputs) - set(cells)
    return Query(row, unknown, _notes_on(cells, row, schema))


def _value(text: str, column: Column) -> Any:
    """The cell as a file would give it, so that it is shown as the model read it."""
    if text.strip() in marker_set(column, placeholders=column.type in NUMERIC_TYPES):
        return None
    if column.type == "vector":
        return Series(np.array([text], object)).vectors(column)[0]
    if column.type not in NUMERIC_TYPES:
        return text
    number = read_cells([text], column).item()
    if column.type == "number":
        return number
    moment = dt.datetime(1970, 1, 1) + dt.timedelta(number)
    return moment.time() if column.type == "time" else moment


def _known_values(model: Model) -> dict[str, list[Level]]:
    known: dict[str, dict[Level, None]] = {}
    for term in model.terms:
        for name, values in term.categories().items():
            known.setdefault(name, {}).update(dict.fromkeys(values))
    return {name: list(values) for name, values in known.items()}


def _is_one_text(schema: InputSchema) -> bool:
    return [column.type for column in schema.file_columns] == ["text"]


def _without_brackets(
    words: Sequence[str], names: list[str], known: dict[str, list[Level]]
) -> Sequence[str]:
    """What "(2, S)" holds. Brackets stay where they are a value's own, as in "(none)"."""
    vector = _VECTOR.fullmatch("\n".join(words).replace("\n=\n", "="))
    if not vector or (vector[1] and match_names([vector[1]], names)):
        return words
    bracketed = (str(value) for values in known.values() for value in values)
    starts = tuple(value for value in bracketed if value.startswith(("(", "（")))
    return words if " ".join(words).startswith(starts) else vector[2].strip().split("\n")


def _without_stray_words(words: Sequence[str], names: list[str]) -> list[str]:
    """Drops a comma that stands alone, and joins the words of `age = 30` and of `age: 30`."""
    kept: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        follows_name = previous.endswith((":", "：")) and match_names([previous[:-1]], names)
        if kept and (follows_name or any(map(_EQUALS_OR_COLON.fullmatch, (previous, word)))):
            kept[-1] += word
        elif word not in list(_SEPARATORS):
            kept.append(word)
    return kept


def _cells_by_name(words: list[str], names: list[str], schema: InputSchema) -> dict[str, str]:
    inputs = [column.name for column in schema.columns]
    # Texts are full of colons, so those name a column only if the query starts with one that does.
    first = _named_cell(words[0], inputs, _EQUALS_OR_COLON) if words else None
    has_text = any(column.type == "text" for column in schema.file_columns)
    has_colons = not has_text or (first and first != _named_cell(words[0], inputs, _EQUALS))
    signs = _EQUALS_OR_COLON if has_colons else _EQUALS
    pairs = [_named_cells(word, names, signs) for word in words]
    for word, found in zip(words, pairs, strict=True):
        if not found and (misspelt := _STARTS_WITH_NAME.match(word)):
            raise not_found("column", misspelt[0], inputs)
    if not any(pairs):
        return _cells_in_order(words, schema)
    cells: dict[str, str] = {}
    for word, found in zip(words, pairs, strict=True):
        if not found:
            raise TallyError(
                "not-a-cell",
                "{word:q} is not of the form COL=VALUE.\nName the column of every value, and put "
                'quotes around a cell with spaces, < or >, as in "age=<=30".',
                word=word,
            )
        for name, value in found:
            if name in cells:
                raise TallyError(
                    "repeated-cell", "the query gives {name:q} twice.\nKeep one value.", name=name
                )
            cells[name] = value
    if schema.target.name in cells.keys() - inputs:
        raise TallyError(
            "target-in-query",
            "{name:q} is the column that the model predicts.\nRemove it from the query.",
            name=schema.target.name,
        )
    return cells


def _named_cells(word: str, names: list[str], signs: re.Pattern[str]) -> list[tuple[str, str]]:
    """The cells in "age=30" or "age=30,plan=basic". There are none if it names no column."""
    cells = []
    cell = _named_cell(word, names, signs)
    while cell:
        name, value = cell
        gaps = (
            (gap, _named_cell(value[gap.end() :], names, signs)) for gap in _GAP.finditer(value)
        )
        gap, cell = next(((gap, following) for gap, following in gaps if following), (None, None))
        cells.append((name, value[: gap.start()] if gap else value))
    return cells


def _named_cell(text: str, names: list[str], signs: re.Pattern[str]) -> tuple[str, str] | None:
    # A name may itself hold such a sign, and so may a value. "age<=30" has the category "<=30".
    for sign in (*signs.finditer(text), *_BEFORE_COMPARISON.finditer(text)):
        typed = text[: sign.start()]
        for spelling in (typed, typed.strip(_STRAY)):
            if spelling and (name := match_names([spelling], names).get(spelling)):
                return name, text[sign.end() :]
    return None


def _cells_in_order(words: list[str], schema: InputSchema) -> dict[str, str]:
    """The values may be separate arguments, or one argument with commas or spaces between them."""
    if _is_one_text(schema):
        return {schema.used[0]: " ".join(words)}
    line = " ".join(words).strip(_STRAY)
    splits = [words, re.split(f"[\t{_SEPARATORS}]", line), _GAP.split(line)]
    unlabelled = [layout for layout in schema.layouts if schema.target.name not in layout]
    for values in splits:
        for layout in unlabelled:
            if len(values) == len(layout):
                return dict(zip(layout, values, strict=True))
    values = max(splits, key=len)
    if len(values) == len(schema.header or [*schema.used, schema.target.name]):
        position = schema.header.index(schema.target.name) if schema.header else -1
        raise TallyError(
            "label-in-query",
            "this row seems to hold its label, {label:q}, which is what the model predicts.\n"
            "Remove the label, and any quotes or commas that were copied with the row. "
            "Give values for {columns:list}.",
            label=values[position].strip(_STRAY),
            columns=schema.used,
        )
    raise TallyError(
        "wrong-number-of-values",
        "the query has {given:values}, but the model reads {wanted:columns}: {columns:list}.\n"
        "Give a value for each, in that order, or name some as COL=VALUE. Put quotes around a "
        'value with spaces, < or >, as in ">40".',
        given=len(values),
        wanted=len(schema.used),
        columns=schema.used,
    )


def _category(
    text: str, column: Column, known: list[Level], allow_unseen: bool, inputs: list[str]
) -> str:
    """The spelling of a typed category that the model knows."""
    bare = text.strip(_STRAY)
    spellings = [text, text.rstrip(_SEPARATORS), bare]
    matcher = Matcher(known, column.fold)
    for spelling in spellings:
        if (index := matcher.find([spelling])[0]) >= 0:
            return str(known[index]) if isinstance(known[index], str) else spelling.strip()
    if bare in column.missing_markers():
        return bare
    # The table may have ≤ where the user typed <=, as well as the other way round.
    plain_known = [str(value).translate(_COMPARISONS) for value in known]
    index = Matcher(plain_known, column.fold).find([bare.translate(_COMPARISONS)])[0]
    if index >= 0:
        return str(known[index])
    if misspelt := _NEXT_NAME.search(text):
        raise not_found("column", misspelt[1].strip(), inputs)
    if allow_unseen:
        return bare
    raise TallyError(
        "unseen-value",
        "training never saw {value:q} in column {column:q}.\n"
        "Use one of {known}, or add --allow-unseen to go on with this value.",
        value=text,
        column=column.name,
        known=listed(known, _VALUES_LISTED),
    )


def _notes_on(cells: dict[str, str], row: Batch, schema: InputSchema) -> list[Message]:
    notes = [
        Message(
            "empty-value",
            "{name:q} is taken as empty. If you typed a value that starts with >, the shell took "
            'it for the name of a file to write. Put quotes around the cell: "{name}=>40".',
            name=name,
        )
        for name, value in cells.items()
        if not value
    ]
    notes += [
        Message("empty-marker", "{value:q} in {name:q} is taken as empty.", value=value, name=name)
        for name, value in cells.items()
        if value and name in schema.used and not row.filled([name]).any()
    ]
    if unused := [name for name in cells if name not in schema.used]:
        notes.append(Message("unused-cells", "The model does not use {names:list}.", names=unused))
    return notes

"""Finding a cell among a column's known values in SQL, as `data.spelling.Matcher` does."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from tallybayes.data.schema import Column
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.export.spellings import code_of, meanings, stored_doubles, stored_spellings
from tallybayes.export.sql.characters import unless_marker
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.folding import has_stacked_accents, key_of, key_stages
from tallybayes.export.sql.nodes import (
    Node,
    all_of,
    case,
    first_not_null,
    groups,
    integer,
    is_null,
    negated,
    only_if,
)
from tallybayes.export.sql.numbers import numeric_markers, plain_number
from tallybayes.export.sql.selects import table_cell
from tallybayes.export.sql.steps import Steps

_TRUTH_OF_WORD = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTH_OF_WORD |= dict.fromkeys(("false", "f", "no", "n", "0"), False)


class KnownValues:
    """A column's categories, and what a database may hold for each. Values are their indexes."""

    def __init__(self, column: Column, values: list[Level]) -> None:
        self.column, self.values = column, values
        self.other, self.empty = len(values), len(values) + 1
        self.by_text = meanings(values, column.fold, stored_spellings)
        self.by_key = self._take_keys() if column.fold else {}
        self.by_number = self._numbers()
        self.by_boolean = self._booleans()

    def _take_keys(self) -> dict[str, int]:
        """Moves texts to their keys, but for those of different values that share a key."""
        texts_of_key = defaultdict(list)
        for text in self.by_text:
            texts_of_key[key_of(text)].append(text)
        by_key = {}
        for key, texts in texts_of_key.items():
            if len({self.by_text[text] for text in texts}) == 1:
                for text in texts:
                    by_key[key] = self.by_text.pop(text)
        return by_key

    def _numbers(self) -> dict[float, int]:
        markers = dict.fromkeys(numeric_markers(self.column), self.empty)
        return meanings(self.values, self.column.fold, stored_doubles) | markers

    def _booleans(self) -> dict[bool, int]:
        """A column of nothing but such words as yes and no may have been loaded as booleans."""
        truths = [_TRUTH_OF_WORD.get(str(value).lower()) for value in self.values]
        if None in truths or len(set(truths)) < len(truths):
            return {}
        return {bool(truth): index for index, truth in enumerate(truths)}

    def notes(self, engine: Engine) -> list[Message]:
        """The values that the query may miss although the model would find them."""
        notes = []
        found_as_numbers = set(self.by_number.values())
        codes = [
            value
            for index, value in enumerate(self.values)
            if code_of(value) is not None and index not in found_as_numbers
        ]
        if codes:
            notes.append(
                Message(
                    "sql-codes",
                    "Column {name:q}: {engine} cannot match {values:list} if they are stored as "
                    "doubles, which drop leading zeros and long codes' last digits. "
                    "Store the column as text.",
                    name=self.column.name,
                    engine=engine.title,
                    values=codes,
                )
            )
        if accented := [index for key, index in self.by_key.items() if has_stacked_accents(key)]:
            notes.append(
                Message(
                    "sql-accents",
                    "Column {name:q}: {engine} cannot match {values:list} if a letter's two "
                    "accents are stored in another order. Store the column in Unicode's NFC form.",
                    name=self.column.name,
                    engine=engine.title,
                    values=[self.values[index] for index in accented],
                )
            )
        return notes


class CategoryReader:
    """Writes the steps that find cells among known values."""

    def __init__(self, engine: Engine, steps: Steps) -> None:
        self._engine, self._define = engine, steps.define

    def read(self, columns: list[KnownValues]) -> dict[str, Node]:
        """By column, its cell counted from 1: a known value, any other value, or an empty one."""
        keys = self._keys([known for known in columns if known.by_key])
        return {
            known.column.name: self._place(known, keys.get(known.column.name)) for known in columns
        }

    def _keys(self, columns: list[KnownValues]) -> dict[str, Node]:
        engine, keys = self._engine, {}
        for group in groups(columns):
            texts = [engine.as_text(table_cell(known.column.name)) for known in group]
            stages = key_stages(engine, (key for known in group for key in known.by_key))
            mapped = self._define("keys", engine.map_texts(texts, stages))
            for index, known in enumerate(group):
                keys[known.column.name] = self._define("key", engine.item(mapped, index))
        return keys

    def _place(self, known: KnownValues, key: Node | None) -> Node:
        engine, column = self._engine, known.column
        cell = table_cell(column.name)
        text = engine.as_text(cell)
        if column.written:
            text = unless_marker(engine, text, column.missing_markers())
        text = self._define("text", text)

        is_nan = all_of([engine.holds_number(cell), self._engine.matches(text, "[nN]a[nN]")])
        branches = [(is_null(text), integer(known.empty + 1)), (is_nan, integer(known.empty + 1))]
        for truth, index in known.by_boolean.items():
            branches.append((engine.holds_boolean(cell, truth), integer(index + 1)))
        searches = []
        if known.by_number:
            number = self._number(known, cell, text if key is None else key)
            searches.append(self._search(number, known.by_number, engine.number))
        for subject, indexes in ((text, known.by_text), (key, known.by_key)):
            storable = {
                spelling: index
                for spelling, index in indexes.items()
                if engine.holds_nul or "\0" not in spelling
            }
            if storable:
                searches.append(self._search(subject, storable, engine.text))
        found = first_not_null(*searches, integer(known.other + 1))
        return self._define("level", case(branches, found))

    def _number(self, known: KnownValues, cell: Node, text: Node) -> Node:
        """The number that a code stands for, however it is stored."""
        engine = self._engine
        written = plain_number(engine, text)
        if all(isinstance(value, str) for value in known.values):
            # 7 may mean "007", which a spreadsheet has shortened; but "007" never means "7".
            written = only_if(negated(engine.matches(text, "0[0-9]*")), written)
        stored = engine.holds_number(cell), engine.stored_number(cell)
        return self._define("code", case([stored], written))

    def _search(
        self, subject: Node, indexes: Mapping[Any, int], literal: Callable[[Any], Node]
    ) -> Node:
        places = [index + 1 for index in indexes.values()]
        return self._engine.look_up(subject, list(map(literal, indexes)), places)

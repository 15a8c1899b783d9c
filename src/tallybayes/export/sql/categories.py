"""Finding a cell among a column's known values in SQL, as `data.spelling.Matcher` does.

Spellings of one value share a *key*. `data.spelling.folded` needs Unicode's tables, which SQLite
lacks and the other engines apply differently. So the query carries its own table, of just the
characters that can lead to a known value. Accents are kept apart from their letters, since a
character can then be folded alone.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise

from msgspec.structs import replace

from tallybayes.data.parsing import marked_values
from tallybayes.data.schema import Column
from tallybayes.data.spelling import folded
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.export.cells import code_of, meanings, stored_doubles, stored_spellings
from tallybayes.export.exportable import groups
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.numbers import plain_number
from tallybayes.export.sql.syntax import GROUP_SIZE, Sql, Stage, call, case, coalesce, table_cell

_TRUTH_OF_WORD = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTH_OF_WORD |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
# A full stop that follows anything but an ASCII digit, sign or space.
_CLOSING_STOP = "[^ -`{-~][.。]"
# Leaves one space of a run. The text is in lower case by then, so it holds no A or B.
_SINGLE_SPACES = {" ": "AB", "BA": "", "AB": " "}
# No character from here on folds to another.
_END_OF_FOLDED_PLANES = 0x30000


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
            texts_of_key[_key_of(text)].append(text)
        by_key = {}
        for key, texts in texts_of_key.items():
            if len({self.by_text[text] for text in texts}) == 1:
                for text in texts:
                    by_key[key] = self.by_text.pop(text)
        return by_key

    def _numbers(self) -> dict[float, int]:
        marked = marked_values(replace(self.column, type="number"))
        markers = dict.fromkeys(filter(math.isfinite, marked), self.empty)
        return meanings(self.values, self.column.fold, stored_doubles) | markers

    def _booleans(self) -> dict[bool, int]:
        """A column of nothing but such words as yes and no may have been loaded as booleans."""
        truths = [_TRUTH_OF_WORD.get(str(value).lower()) for value in self.values]
        if None in truths or len(set(truths)) < len(truths):
            return {}
        return {bool(truth): index for index, truth in enumerate(truths)}

    def notes(self, engine: Engine) -> Iterator[Message]:
        """The values that the query may miss although the model would find them."""
        about = {"name": self.column.name, "engine": engine.title}
        found = set(self.by_number.values())
        unfound = (value for index, value in enumerate(self.values) if index not in found)
        if codes := [value for value in unfound if code_of(value) is not None]:
            yield Message(
                "sql-codes",
                "Column {name:q}: {engine} cannot match {values:list} if they are stored as "
                "doubles, which drop leading zeros and long codes' last digits. "
                "Store the column as text.",
                values=codes,
                **about,
            )
        if accented := [index for key, index in self.by_key.items() if _has_stacked_accents(key)]:
            yield Message(
                "sql-accents",
                "Column {name:q}: {engine} cannot match {values:list} if a letter's two "
                "accents are stored in another order. Store the column in Unicode's NFC form.",
                values=[self.values[index] for index in accented],
                **about,
            )


def read_categories(engine: Engine, columns: list[KnownValues]) -> dict[str, Sql]:
    """By column, its cell counted from 1: a known value, any other value, or an empty one."""
    keys = {}
    for group in groups([known for known in columns if known.by_key], GROUP_SIZE):
        texts = [engine.as_text(table_cell(known.column.name)) for known in group]
        stages = _key_stages(engine, (key for known in group for key in known.by_key))
        mapped = engine.define("keys", engine.mapped(engine.listed(texts), "cell", *stages))
        for index, known in enumerate(group):
            keys[known] = engine.define("key", engine.item(mapped, index))
    return {known.column.name: _place(engine, known, keys.get(known)) for known in columns}


def _place(engine: Engine, known: KnownValues, key: Sql | None) -> Sql:
    cell = table_cell(known.column.name)
    text = engine.as_text(cell)
    if known.column.written:
        text = text.only_if(~engine.trimmed(text, known.column.missing_markers()).is_null())
    text = engine.define("text", text)

    is_nan = engine.holds_number(cell) & engine.matches(text, "[nN]a[nN]")
    branches = [(text.is_null() | is_nan, known.empty + 1)]
    for truth, index in known.by_boolean.items():
        branches.append((engine.holds_boolean(cell, truth), index + 1))
    searches = []
    if known.by_number:
        numbers = [(number, index + 1) for number, index in known.by_number.items()]
        searches.append(engine.look_up(_code(engine, known, cell, key or text), numbers))
    for subject, indexes in ((text, known.by_text), (key, known.by_key)):
        storable = [
            (engine.text(spelling), index + 1)
            for spelling, index in indexes.items()
            if engine.holds_nul or "\0" not in spelling
        ]
        if subject and storable:
            searches.append(engine.look_up(subject, storable))
    return engine.define("level", case(branches, coalesce(*searches, known.other + 1)))


def _code(engine: Engine, known: KnownValues, cell: Sql, text: Sql) -> Sql:
    """The number that a code stands for, however it is stored."""
    written = plain_number(engine, text)
    if all(isinstance(value, str) for value in known.values):
        # 7 may mean "007", which a spreadsheet has shortened; but "007" never means "7".
        written = written.only_if(~engine.matches(text, "0[0-9]*"))
    stored = engine.holds_number(cell), engine.stored_number(cell)
    return engine.define("code", case([stored], written))


def _key_of(text: str) -> str:
    """What `_key_stages` makes of a text.

    >>> _key_of(" ＢＡＳＩＣ  plan."), _key_of("Café") == _key_of("CAFE\\u0301")
    ('basic plan', True)
    """
    key = " ".join("".join(map(_folded_character, text)).split())
    return key[:-1] if re.search(_CLOSING_STOP + "$", key) else key


def _key_stages(engine: Engine, keys: Iterable[str]) -> list[Stage]:
    """From a cell's text to its key, if that is one of these keys."""
    # Digits and spaces can also lead to a known value without being in its key, as in "7.0 ".
    all_keys = "\n".join([*keys, " 0123456789.+-e。"])
    alphabet = set(all_keys)
    replacements = {
        old: new
        for old, new in _changed_characters().items()
        if alphabet.issuperset(new) and new in all_keys
    }

    def without_stop(text: Sql) -> Sql:
        return case([(engine.matches(text, "*" + _CLOSING_STOP), text.without_last())], text)

    return [
        lambda text: call("LOWER", engine.translated(text, replacements)),
        lambda text: call("TRIM", text.replaced(_SINGLE_SPACES)),
        without_stop,
    ]


def _has_stacked_accents(key: str) -> bool:
    """Whether a letter has two accents. Folding by character cannot put those in order."""
    return any(
        unicodedata.combining(first) and unicodedata.combining(second)
        for first, second in pairwise(key)
    )


@cache
def _folded_character(character: str) -> str:
    # Between two bars, a space is not trimmed away.
    return unicodedata.normalize("NFD", folded(f"|{character}|")[1:-1]).lower()


@cache
def _changed_characters() -> dict[str, str]:
    """Each character that folding changes, apart from ASCII letters, which LOWER sees to."""
    candidates = (
        character
        for character in map(chr, range(1, _END_OF_FOLDED_PLANES))
        if unicodedata.normalize("NFKD", character).casefold() != character
        or unicodedata.category(character) in ("Cc", "Cf", "Zs", "Zl", "Zp", "Pi", "Pf")
    )
    folds = {old: _folded_character(old) for old in candidates if not "A" <= old <= "Z"}
    return {old: new for old, new in folds.items() if new != old}

"""Which spellings are the same value, or the same column name.

Everything here works on distinct values, never per cell.
"""

import datetime as dt
import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count

import numpy as np

from tallybayes.data.schema import OTHERS, TYPE_OF_KIND, WHOLE_NUMBER, Kinds
from tallybayes.data.values import MICROSECONDS_A_DAY, PLAIN_NUMBER, days_of, duration_days
from tallybayes.errors import Message, Option, TallyError, not_found

_INVISIBLE = "\0\u200b\u200e\u200f\u2060\ufeff"
_PLAIN = str.maketrans("‘’“”", "''\"\"", _INVISIBLE)
_PADDED = re.compile(r"0[0-9](?!:)")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ISO_TIME = re.compile(r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?")
# A float32 that was widened to 64 bits is written with at least this many characters.
_WIDENED_LENGTH = 15
_AMBIGUOUS = -2


def trimmed(text: str) -> str:
    """The text without spaces or invisible characters at its ends."""
    return text.strip().strip(_INVISIBLE).strip()


def folded(text: str) -> str:
    """What is left of a spelling without spacing, case, width, curly quotes or a full stop."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text.translate(_PLAIN))
    text = " ".join(text.casefold().split())
    if text.endswith((".", "。")) and text[-2:-1].isalpha():
        return text[:-1]
    whole = "." in text and WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def canonical(value: object) -> str:
    """One text for all the ways in which a file or a frame may hold a category.

    >>> [canonical(value) for value in (True, "TRUE", 2.0, "2", "2.50", "007")]
    ['true', 'true', '2', '2', '2.5', '007']
    """
    text = folded(str(value))
    if text[:1].isalpha() or text.isdigit():
        return text
    meaning = _unpadded_meaning(value)
    if isinstance(meaning, Decimal):
        return folded(repr(float(meaning)))
    return repr(meaning) if isinstance(meaning, tuple) else text


def merged_spellings(values: Sequence[str], counts: Iterable[float]) -> dict[str, str]:
    """Map each variant to the commonest spelling of its value; the others are not listed.

    >>> merged_spellings(["basic", "BASIC ", "1", "1.0", "007", "7"], [5, 1, 3, 1, 1, 1])
    {'BASIC ': 'basic', '1.0': '1'}
    """
    keys = [folded(value) for value in values]
    shared = {key for key, spellings in Counter(keys).items() if spellings > 1}
    votes: dict[str, dict[str, float]] = {key: {} for key in shared}
    for value, key, rows in zip(values, keys, counts, strict=True):
        if key in shared:
            spelling = trimmed(value)
            votes[key][spelling] = votes[key].get(spelling, 0) + rows
    winners = {key: _commonest(spellings) for key, spellings in votes.items()}
    chosen = (winners.get(key) or trimmed(value) for value, key in zip(values, keys, strict=True))
    return {old: new for old, new in zip(values, chosen, strict=True) if old != new}


def _commonest(votes: dict[str, float]) -> str:
    """A tie goes to the plainest spelling: ordinary width, then short, then lower case."""
    return max(
        votes,
        key=lambda text: (votes[text], unicodedata.is_normalized("NFKC", text), -len(text), text),
    )


def spelling_notes(column_name: str, mapping: dict[str, str]) -> list[Message]:
    """Say which spellings were merged. Spaces at a cell's ends are not worth a note."""
    merges = [
        Message("spelling", "{old:q} as {new:q}", old=old, new=new)
        for old, new in sorted(mapping.items())
        if trimmed(old) != new
    ]
    note = Message(
        "merged-spellings",
        "Column {name:q}: read {merges:join} ({option} keeps spellings apart).",
        name=column_name,
        merges=merges,
        option=Option("--case-sensitive", "case_sensitive"),
    )
    return [note] if merges else []


class Matcher:
    """Finds values among known ones, however a file or a frame happened to store them.

    An exact match wins. Otherwise a value matches the one known value that it can mean.

    >>> Matcher(["007", "1", "Basic"], fold=True).places([7, 1.0, " basic", "pro"])
    [0, 1, 2, -1]
    """

    def __init__(self, known: Sequence[object], fold: bool) -> None:
        self._known = known
        self._exact = {value: index for index, value in enumerate(known)}
        # Ways to compare two values, from the strictest to the loosest.
        self._keys = (
            [_spelling, _unpadded_meaning, _folded_meaning]
            if fold
            else [_unpadded_meaning, _meaning]
        )
        self._indexes: dict[Callable[[object], Hashable], dict[Hashable, int]] = {}

    def find(self, values: Sequence[object]) -> np.ndarray:
        return np.array(self.places(values), np.int32)

    def places(self, values: Sequence[object]) -> list[int]:
        """Each value's index among the known values, or -1."""
        exact = self._exact
        return [exact[value] if value in exact else self._find_loosely(value) for value in values]

    def _find_loosely(self, value: object) -> int:
        # A column may have millions of unseen words, and only the first key can match a word.
        is_word = isinstance(value, str) and value[:1].isalpha()
        for key_of in self._keys[:1] if is_word else self._keys:
            key = key_of(value)
            index = -1 if key is None else self._index(key_of).get(key, -1)
            if index == _AMBIGUOUS:
                break
            if index >= 0 and not self._kept_apart(value, self._known[index]):
                return index
        return -1

    @staticmethod
    def _kept_apart(value: object, known: object) -> bool:
        """A spreadsheet drops the zeros of 007, so 7 may mean it; but 007 never means "7"."""
        if isinstance(known, numbers.Number) or not _is_padded(value):
            return False
        return folded(str(value)) != folded(str(known))

    def _index(self, key_of: Callable[[object], Hashable]) -> dict[Hashable, int]:
        if key_of not in self._indexes:
            index: dict[Hashable, int] = {}
            for position, key in enumerate(map(key_of, self._known)):
                index[key] = _AMBIGUOUS if key in index else position
            self._indexes[key_of] = index
        return self._indexes[key_of]


def _spelling(value: object) -> Hashable:
    return None if value is None else folded(str(value))


def _meaning(value: object) -> Hashable:
    """The number, boolean, moment or duration that a value spells; else its text."""
    if value is None:
        return None
    text = str(value)
    if PLAIN_NUMBER.fullmatch(text):
        return Decimal(_unwidened(text))
    if text.lower() in ("true", "false"):
        return text.lower()
    with suppress(ValueError):
        if _ISO_DATE.match(text):
            return "moment", days_of(dt.datetime.fromisoformat(text))
    days = duration_days(f"0 days {text}" if _ISO_TIME.fullmatch(text) else text)
    # In nanoseconds, which is how version 1 models hold the durations of a pandas frame.
    return text if days is None else Decimal(round(days * MICROSECONDS_A_DAY) * 1000)


def _unwidened(number: str) -> str:
    """0.1 in place of 0.10000000149011612, which is the float32 0.1 stored in 64 bits."""
    if len(number) < _WIDENED_LENGTH or "." not in number or abs(float(number)) > 2**24:
        return number
    narrow = np.float32(number)
    return str(narrow) if math.isclose(float(narrow), float(number), rel_tol=1e-14) else number


def _unpadded_meaning(value: object) -> Hashable:
    return None if _is_padded(value) else _meaning(value)


def _folded_meaning(value: object) -> Hashable:
    return _meaning(_spelling(value))


def _is_padded(value: object) -> bool:
    return isinstance(value, str) and _PADDED.match(value.lstrip()) is not None


# Column names: finding the one that a user means, and making one that is not taken


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Pair each wanted name with one of `names`, and leave out those that have no match.

    Exact matches are paired first. The rest may differ in spacing, letter case or width.
    No name is paired twice.

    >>> match_names(["Age", "age", "home town", "pay"], ["age", "Home  Town"])
    {'age': 'age', 'home town': 'Home  Town'}
    """
    present = set(names)
    pairs = {name: name for name in wanted if name in present}
    unpaired = [name for name in wanted if name not in pairs]
    if not unpaired:
        return pairs
    free = [name for name in names if name not in pairs]
    taken = set()
    for name, index in zip(unpaired, Matcher(free, fold=True).places(unpaired), strict=True):
        if index >= 0 and index not in taken:
            pairs[name] = free[index]
            taken.add(index)
    return pairs


def find_column(name: str, names: Sequence[str], place: object = "") -> str:
    """The one of `names` that `name` means. If there is none, the error suggests the nearest."""
    pairs = match_names([name], names)
    if name not in pairs:
        raise not_found("column", name, names, place)
    return pairs[name]


def kinds_by_column(kinds: Kinds, names: Sequence[str]) -> dict[str, str]:
    """One kind for all columns, or a mapping by name or position, as a mapping by name.

    >>> kinds_by_column({"*": "gaussian", "ZIP": "categorical", 2: "text"}, ["age", "zip", "note"])
    {'age': 'gaussian', 'zip': 'categorical', 'note': 'text'}
    """
    if kinds is None:
        return {}
    if not (isinstance(kinds, str) or hasattr(kinds, "items")):
        raise TallyError(
            "bad-kinds",
            "kinds cannot be {kinds:q}.\n"
            'Pass one kind, or a mapping from column to kind, such as {{"zip": "categorical"}}.',
            kinds=kinds,
        )
    given: dict[object, str] = {OTHERS: kinds} if isinstance(kinds, str) else dict(kinds.items())
    for kind in given.values():
        if not isinstance(kind, str) or kind not in TYPE_OF_KIND:
            raise not_found("kind", kind, TYPE_OF_KIND)
    resolved = dict.fromkeys(names, given.pop(OTHERS)) if OTHERS in given else {}
    pairs = match_names(list(map(str, given)), names) if given else {}
    for key, kind in given.items():
        if str(key) in pairs:
            resolved[pairs[str(key)]] = kind
        elif isinstance(key, numbers.Integral) and 0 <= int(key) < len(names):
            resolved[names[int(key)]] = kind
        else:
            raise not_found("column", key, names)
    return resolved


def unused_names(
    wanted: Iterable[str],
    taken: Iterable[str],
    *,
    key: Callable[[str], str] = str,
    join: Callable[[str, str], str] = str.__add__,
) -> list[str]:
    """The wanted names, numbered where they would clash with a taken name or with each other.

    Two names clash if their `key` is equal. `join` makes a name of a stem and a suffix, which
    may be empty; a database can use it to cut the stem to a length limit.

    >>> unused_names(["p", "q", "p"], taken=["p"])
    ['p_2', 'q', 'p_3']
    """
    taken_keys, names = set(map(key, taken)), []
    for stem in wanted:
        candidates = (join(stem, f"_{number}" if number > 1 else "") for number in count(1))
        name = next(candidate for candidate in candidates if key(candidate) not in taken_keys)
        taken_keys.add(key(name))
        names.append(name)
    return names


def unused_name(name: str, taken: Iterable[str]) -> str:
    """A name for a new column that overwrites none of the user's."""
    return unused_names([name], taken)[0]


def refuse_repeated_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name, times in Counter(names).items() if times > 1)
        raise TallyError(
            "repeated-column", "two columns are named {name:q}.\nRename or drop one.", name=repeated
        )

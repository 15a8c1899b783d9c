"""The key under which spellings of a category are one value, computed in SQL and in Python.

`data.spelling.folded` needs Unicode's tables, which SQLite lacks and the other engines apply
differently. So the query carries its own table, of just the characters that can lead to a known
value. Accents are kept apart from their letters, since a character can then be folded alone.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from tallybayes.data.spelling import folded
from tallybayes.export.sql.characters import translated
from tallybayes.export.sql.engine import Engine, Stage
from tallybayes.export.sql.nodes import Node, call, case, replaced, without_last

# A full stop that follows anything but an ASCII digit, sign or space.
_CLOSING_STOP = "[^ -`{-~][.。]"
# Leaves one space of a run. The text is in lower case by then, so it holds no A or B.
_SINGLE_SPACES = {" ": "AB", "BA": "", "AB": " "}
# No character from here on folds to another.
_END_OF_FOLDED_PLANES = 0x30000


def key_of(text: str) -> str:
    """What `key_stages` makes of a text.

    >>> key_of(" ＢＡＳＩＣ  plan."), key_of("Café") == key_of("CAFE\\u0301")
    ('basic plan', True)
    """
    key = " ".join("".join(map(_folded_character, text)).split())
    return key[:-1] if re.search(_CLOSING_STOP + "$", key) else key


def key_stages(engine: Engine, keys: Iterable[str]) -> list[Stage]:
    """From a cell's text to its key, if that is one of these keys."""
    # Digits and spaces can also lead to a known value without being in its key, as in "7.0 ".
    all_keys = "\n".join([*keys, " 0123456789.+-e。"])
    alphabet = set(all_keys)
    replacements = {
        old: new
        for old, new in _changed_characters().items()
        if alphabet.issuperset(new) and new in all_keys
    }

    def without_stop(text: Node) -> Node:
        return case([(engine.matches(text, "*" + _CLOSING_STOP), without_last(text))], text)

    return [
        lambda text: call("LOWER", translated(engine, text, replacements)),
        lambda text: call("TRIM", replaced(text, _SINGLE_SPACES)),
        without_stop,
    ]


def has_stacked_accents(key: str) -> bool:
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

"""What the tokenizer knows of each character: its folded form, and its class.

A character's entry in the table is one 32-bit number:

    bits 0 to 23    the code point after folding case and width
    bits 24 to 26   its class: SPACE, LETTER, IDEOGRAPH or MARK
    bit 27          ENDS_TOKEN: it ends a token even in text that the user has cut into words
    bit 28          it cannot be folded by itself, so its text is normalised as a whole

Saved models know a word by a hash of bits 0 to 26, so those must never change.
"""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from tallybayes.data.values import TOKEN_END

SPACE, LETTER, IDEOGRAPH, MARK = 1, 2, 3, 4
ENDS_TOKEN = 8
CLASS_SHIFT = 24
_NEEDS_CONTEXT = 1 << 28
_ASCII = 128

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")
_TOKEN_ENDINGS = frozenset(",;!?。、" + TOKEN_END)
# Korean vowels and final consonants, which join the letter before them into a syllable.
_JOINING_HANGUL = range(0x1160, 0x1200)


class CodePoints(NamedTuple):
    """Texts laid end to end. Text i ends before `points[ends[i]]`."""

    points: np.ndarray
    ends: np.ndarray


def code_points(texts: list[str], normalise: bool) -> CodePoints:
    """The texts' characters, each of which then has its entry in `character_table`.

    Most characters are folded by that table. With `normalise`, a text that holds one that cannot
    be, such as a combining accent or a ligature, is first normalised as a whole string.
    """
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    joined = "".join(texts)
    points = np.frombuffer(joined.encode("utf-32-le", "replace"), np.uint32)
    if joined.isascii():
        return CodePoints(points, ends)
    positions = np.flatnonzero(points >= _ASCII)
    positions = positions[_entries(points[positions]) >= _NEEDS_CONTEXT]
    if not (normalise and len(positions)):
        return CodePoints(points, ends)
    texts = list(texts)
    for row in set(ends.searchsorted(positions, "right").tolist()):
        texts[row] = _normalised(texts[row])
    return code_points(texts, normalise=False)


@cache
def character_table() -> np.ndarray:
    """The entry of every code point. Those beyond ASCII are 0 until they are first met."""
    table = np.zeros(sys.maxunicode + 1, np.uint32)
    table[:_ASCII] = [_entry(chr(point)) for point in range(_ASCII)]
    return table


def _entries(points: np.ndarray) -> np.ndarray:
    table = character_table()
    entries = table.take(points)
    if entries.all():
        return entries
    new = np.unique(points[entries == 0])
    table[new] = [_entry(chr(point)) for point in new]
    return table.take(points)


def _normalised(text: str) -> str:
    # Folding case can give a letter that joins its accent, so the text is composed once more.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _entry(character: str) -> int:
    plain = unicodedata.normalize("NFKC", character)
    folded = (plain if len(plain) == 1 else character).lower()[0]
    joins_previous = unicodedata.category(folded)[0] == "M" or ord(folded) in _JOINING_HANGUL
    needs_context = joins_previous or _normalised(character) != folded
    kind = _class_of(folded) | (ENDS_TOKEN if folded in _TOKEN_ENDINGS else 0)
    return ord(folded) | kind << CLASS_SHIFT | (_NEEDS_CONTEXT if needs_context else 0)


@cache
def _class_of(character: str) -> int:
    category = unicodedata.category(character)[0]
    if category in "ZC":
        return SPACE
    if category in "LNM" or character == "_":
        is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
        return IDEOGRAPH if is_unspaced else LETTER
    return MARK

"""Text into tokens: lower-cased words, and single characters in Chinese and Japanese."""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from tallybayes.terms.kernel import kernel

_UNKNOWN, _SPACE, _LETTER, _ALONE, _MARK = range(5)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")
_ROLE_SHIFT = 24
_CODE_MASK = (1 << _ROLE_SHIFT) - 1
# Unsigned, because the compiler assumes that signed products never overflow.
_MIXER, _HALF, _ONE = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(1)


class Tokens(NamedTuple):
    """Row i holds the tokens `ids[bounds[i]:bounds[i + 1]]`, in order, as positions in `words`."""

    bounds: np.ndarray
    ids: np.ndarray
    words: list[str]


def tokenize(texts: list[str], punctuation: bool = False) -> Tokens:
    """Split texts. With `punctuation`, each mark is a token too. Width and case are folded."""
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    characters = _classified("".join(texts))
    bounds, ids = np.zeros(len(texts) + 1, np.int64), np.empty(len(characters), np.int32)
    # Each distinct word, with a space after it.
    spelled = np.empty(2 * len(characters), np.uint32)
    slots = 1 << min(max(len(characters).bit_length(), 4), 16)
    last = _MARK if punctuation else _ALONE
    while (
        size := _scan(characters, ends, last, np.zeros(2 * slots, np.int64), bounds, ids, spelled)
    ) < 0:
        slots *= 8
    words = spelled[:size].tobytes().decode("utf-32-le").split(" ")[:-1]
    return Tokens(bounds, ids[: bounds[-1]], words)


@cache
def _character_table() -> np.ndarray:
    """Each character's folded form and role, filled in as characters are met."""
    return np.zeros(sys.maxunicode + 1, np.uint32)


def _classified(text: str) -> np.ndarray:
    table = _character_table()
    points = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    characters = table.take(points)
    if not characters.all():
        new = np.flatnonzero(np.bincount(points[characters == _UNKNOWN]))
        table[new] = [_classify(chr(point)) for point in new]
        characters = table.take(points)
    return characters


def _classify(character: str) -> int:
    plain = unicodedata.normalize("NFKC", character)
    folded = (plain if len(plain) == 1 else character).lower()[0]
    category = unicodedata.category(folded)
    if category[0] in "ZC":
        role = _SPACE
    elif category[0] in "LNM" or folded == "_":
        role = _ALONE if unicodedata.name(folded, "").startswith(_UNSPACED_SCRIPTS) else _LETTER
    else:
        role = _MARK
    return role << _ROLE_SHIFT | ord(folded)


@kernel
def _scan(
    characters: np.ndarray,
    ends: np.ndarray,
    last_role: int,
    table: np.ndarray,
    bounds: np.ndarray,
    ids: np.ndarray,
    spelled: np.ndarray,
) -> int:
    """Returns the length of `spelled`, or -1 if the table of hashes and ids is too small."""
    mask = len(table) // 2 - 1
    at = tokens = words = size = 0
    for row in range(len(ends)):
        end = ends[row]
        while at < end:
            start, role = at, characters[at] >> _ROLE_SHIFT
            digest = np.uint64(characters[at]) * _MIXER
            at += 1
            if role == _SPACE or role > last_role:
                continue
            while role == _LETTER and at < end and characters[at] >> _ROLE_SHIFT == _LETTER:
                digest = (digest ^ (digest >> _HALF) ^ np.uint64(characters[at])) * _MIXER
                at += 1
            key, slot = np.int64(digest | _ONE), np.int64(digest >> _HALF) & mask
            while table[2 * slot] != key and table[2 * slot] != 0:
                slot = (slot + 1) & mask
            if table[2 * slot] == 0:
                if 2 * words > mask:
                    return -1
                table[2 * slot], table[2 * slot + 1] = key, words
                words += 1
                for position in range(start, at):
                    spelled[size] = characters[position] & _CODE_MASK
                    size += 1
                spelled[size] = 32
                size += 1
            ids[tokens] = table[2 * slot + 1]
            tokens += 1
        bounds[row + 1] = tokens
    return size

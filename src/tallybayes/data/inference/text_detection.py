"""Whether strings are text to be split into words, rather than categories or identifiers."""

import re
from collections import Counter
from collections.abc import Sequence
from zlib import crc32

import numpy as np

# A column is judged on this many of its distinct values.
TEXT_SAMPLE = 1000
# Words are counted in the start of about this many of those.
_COUNTED_CELLS, _COUNTED_CHARACTERS = 200, 120
# The fewer words a cell has, the more the cells must vary to be text. Each line gives the mean
# number of words, and then the share of cells or the number of them that must be distinct.
_TEXT_LENGTHS = ((7.0, 0.1, 30), (4.0, 0.5, 100), (2.5, 0.8, TEXT_SAMPLE))
# Shorter cells still are text if they hardly ever repeat, although their words do.
_SHORT_SHARE, _SHORT_FEWEST, _SHORT_ENOUGH = 0.8, 20, 10_000
# A word in more than this share of the cells tells none of them apart: "Customer 17".
_CONSTANT_SHARE = 0.9

# Scripts written without spaces: Thai, Japanese kana and Chinese characters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(rf"[{_UNSPACED}]+|[^\s{_UNSPACED}]+")
# Three letters, so that units such as kg are not words.
_WORD = re.compile(rf"[{_UNSPACED}]{{2,}}|\W*[^\W\d_]{{3,}}\D*")


def text_sample(distinct: Sequence[str]) -> list[str]:
    """The distinct values with the lowest hashes, whatever their order or their container."""
    if len(distinct) <= TEXT_SAMPLE:
        return list(distinct)
    lowest = np.argpartition(_hashes(distinct), TEXT_SAMPLE)[:TEXT_SAMPLE]
    return [distinct[index] for index in lowest.tolist()]


def is_text(sample: Sequence[str], filled: int, is_alone: bool = False) -> bool:
    """Judge a column by its `text_sample` and its number of filled cells.

    A few sentences that recur are a form's answers, unless the table has no other evidence.

    >>> is_text(["the soup was cold", "we will come again"], filled=2)
    True
    >>> is_text(["Bank transfer (automatic)", "Mailed check"], filled=500)
    False
    """
    words = _mean_words(sample)
    if is_alone and words >= _TEXT_LENGTHS[0][0]:
        return True
    for fewest_words, share, enough in _TEXT_LENGTHS:
        if words >= fewest_words:
            return len(sample) >= min(share * filled, enough)
    needed = max(min(_SHORT_SHARE * filled, _SHORT_ENOUGH), _SHORT_FEWEST)
    return _distinct_values(sample) >= needed and _share_words(sample) and not _are_names(sample)


def _mean_words(sample: Sequence[str]) -> float:
    counted = sorted(sample)[:: len(sample) // _COUNTED_CELLS + 1]
    return sum(map(count_words, counted)) / max(len(counted), 1)


def count_words(cell: str) -> float:
    """Words in the start of a cell. Two Chinese characters count as one; numbers do not count."""
    spaced, characters = _UNSPACED_CHARACTER.subn(" ", cell[:_COUNTED_CHARACTERS])
    has_letters = (word.lower() != word.upper() or word.isalpha() for word in spaced.split())
    return characters / 2 + sum(has_letters)


def _share_words(sample: Sequence[str]) -> bool:
    """Whether most cells have several tokens, and among them a word that some other cells have.

    Lines of a bank statement do: "GROCO 84359", "FUELCO 59914", "GROCO 51604".
    """
    token_lists = (_TOKEN.findall(cell[:_COUNTED_CHARACTERS].lower()) for cell in sample)
    word_sets = [set(filter(_WORD.fullmatch, tokens)) for tokens in token_lists if len(tokens) > 1]
    cells_with = Counter(word for words in word_sets for word in words)
    most = _CONSTANT_SHARE * len(sample)
    shared = {word for word, cells in cells_with.items() if 1 < cells <= most}
    return sum(not shared.isdisjoint(words) for words in word_sets) > len(sample) / 2


def _are_names(sample: Sequence[str]) -> bool:
    """Whether most cells are only capitalised words. "Ann Lee" and "ANN COLE" identify people."""
    capitalised = (cell for cell in sample if cell.istitle() or cell.isupper())
    return sum(not any(map(str.isdigit, cell)) for cell in capitalised) > len(sample) / 2


def _distinct_values(sample: Sequence[str]) -> float:
    """An estimate for the whole column: the k lowest of n hashes reach about k / n."""
    return len(sample) if len(sample) < TEXT_SAMPLE else len(sample) / _hashes(sample).max()


def _hashes(cells: Sequence[str]) -> np.ndarray:
    """A fixed number from 0 to 1 for each cell, as if drawn at random."""
    checksums = [crc32(cell.encode(errors="replace")) for cell in cells]
    # Multiplying by the golden ratio scatters the checksums of cells that are much alike.
    return (np.array(checksums, np.uint32) * np.uint32(0x9E3779B1)) / 2**32

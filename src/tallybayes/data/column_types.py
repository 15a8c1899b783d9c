"""Whether strings are prose to be split into words, rather than labels or identifiers."""

import re
from collections.abc import Collection

from tallybayes.data.schema import ColumnType

# A column is judged on about this many of its cells.
TEXT_SAMPLE = 1000
# Scripts written without spaces: Thai, Japanese kana and Chinese characters.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


def string_type(strings: list[str]) -> ColumnType:
    """The type of a column, from a sample of its filled cells."""
    return "text" if is_text(set(strings), len(strings)) else "category"


def is_text(sample: Collection[str], filled: int) -> bool:
    """Judge a column by its text sample. The fewer the words, the more they must vary."""
    counted = sorted(sample)[:: len(sample) // 200 + 1]
    words = sum(map(count_words, counted)) / max(len(counted), 1)
    if words >= 7:
        return True
    if words >= 4:
        return len(sample) >= min(filled / 2, 100)
    return words >= 2.5 and len(sample) >= min(filled * 0.8, TEXT_SAMPLE)


def count_words(cell: str) -> float:
    """Words in the start of a cell. Two Chinese characters count as one; numbers do not count."""
    spaced, characters = _UNSPACED.subn(" ", cell[:120])
    return characters / 2 + sum(
        word.lower() != word.upper() or word.isalpha() for word in spaced.split()
    )

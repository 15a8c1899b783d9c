"""How one column's texts are split into tokens. A model stores this for each text column."""

import re
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from tallybayes.data.values import TOKEN_END
from tallybayes.text.characters import code_points
from tallybayes.text.tokens import Splitting, Tokens, split_tokens

_IDEOGRAPH = "[\u3040-\u30ff\u3400-\u9fff]"
_RUN = re.compile(f"{_IDEOGRAPH}+")
_SPACE_BETWEEN_RUNS = re.compile(rf"{_IDEOGRAPH}\s+(?={_IDEOGRAPH})")
_LATIN_WORD = re.compile("[A-Za-z]+")
# Nearly every Chinese word has at most this many characters, and most clauses have more.
_LONGEST_WORD = 4
# A column is judged on the start of about this many cells.
_JUDGED_CELLS, _JUDGED_LENGTH = 300, 200


class Tokenizer(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Splits texts into words, with case and width folded.

    >>> Tokenizer().split(["iPhone很好，５Ｇ"]).words()
    ['iphone', '很', '好', '5g']
    >>> Tokenizer(segmented=True).split(["非常 好吃"]).words()
    ['非常', '好吃']
    """

    # True if the user has cut the texts into words, with spaces or as lists. Those are then kept.
    segmented: bool = False
    # True if each punctuation mark is a token too.
    punctuation: bool = False
    stop_words: tuple[str, ...] = ()
    # False only for a model of format version 1, which folded each character by itself.
    normalise: bool = True

    @classmethod
    def suited_to(
        cls, texts: list[str], stop_words: tuple[str, ...], punctuation: bool = False
    ) -> Self:
        """The tokenizer for a column, from a sample of its cells."""
        return cls(_are_segmented(texts), punctuation, stop_words)

    def split(self, texts: list[str]) -> Tokens:
        # A stop word such as "don't" is found by its marks, so those are dropped only afterwards.
        tokens = self._split(texts, self.punctuation or bool(self.stop_words))
        if not self.stop_words:
            return tokens
        dropped = self._in_stop_word(tokens)
        if not (self.punctuation or self.segmented):
            dropped |= tokens.is_mark[tokens.ids]
        return tokens.where(~dropped)

    def count_uncut(self, texts: list[str], bounds: np.ndarray) -> int:
        """How many texts give no evidence because they were not cut as the training texts were.

        `bounds` are those of the known words in each text.
        """
        if not self.segmented:
            return 0
        unknown = (texts[row] for row in np.flatnonzero(np.diff(bounds) == 0))
        return sum(max(map(len, _RUN.findall(text)), default=0) > _LONGEST_WORD for text in unknown)

    def _split(self, texts: list[str], marks: bool) -> Tokens:
        splitting: Splitting = "words and marks" if marks else "words"
        points = code_points(texts, self.normalise)
        return split_tokens(points, "segmented" if self.segmented else splitting)

    @cached_property
    def _stop_hashes(self) -> dict[int, np.ndarray]:
        """The sorted hashes of the stop words that are 1, 2 or more tokens long."""
        tokens = self._split(list(self.stop_words), marks=True)
        starts, lengths = tokens.bounds[:-1], np.diff(tokens.bounds)
        return {
            length: np.sort(tokens.run_hashes(starts[lengths == length], length))
            for length in set(lengths.tolist()) - {0}
        }

    def _in_stop_word(self, tokens: Tokens) -> np.ndarray:
        """Marks each token that is a stop word, or is part of one, as 我 is of 我们."""
        stopped = np.zeros(len(tokens.ids), bool)
        positions = tokens.positions()
        for length, stop_hashes in self._stop_hashes.items():
            starts = np.flatnonzero(positions >= length - 1) - (length - 1)
            hashes = tokens.run_hashes(starts, length)
            nearest = stop_hashes.take(stop_hashes.searchsorted(hashes), mode="clip")
            stopped[starts[nearest == hashes, None] + np.arange(length)] = True
        return stopped


def _are_segmented(texts: list[str]) -> bool:
    """True for lists of tokens, and for mainly Chinese or Japanese with spaces between words."""
    # Neither the order of the rows nor copies of a row may change the verdict.
    filled = sorted(set(texts) - {""})
    filled = filled[:: len(filled) // _JUDGED_CELLS + 1]
    if any(text.endswith(TOKEN_END) for text in filled):
        return True
    sample = "|".join(text[:_JUDGED_LENGTH] for text in filled)
    runs = np.array([] if sample.isascii() else [len(run) for run in _RUN.findall(sample)])
    if not len(runs) or len(runs) < 2 * len(_LATIN_WORD.findall(sample)):
        return False
    spaces = len(_SPACE_BETWEEN_RUNS.findall(sample))
    # Some writers put spaces between clauses, so the runs must also be as short as words.
    is_spaced = spaces > len(runs) / 4
    return bool(is_spaced and runs[runs <= _LONGEST_WORD].sum() >= 0.75 * runs.sum())

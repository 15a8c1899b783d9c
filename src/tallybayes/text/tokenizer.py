"""How one column's texts are split into tokens. A model stores this for each text column."""

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from tallybayes.data.values import TOKEN_END
from tallybayes.text.tokens import Splitting, Tokens, split_tokens

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_RUN = re.compile(f"[{_IDEOGRAPHS}]+")
_SPACE_BETWEEN_RUNS = re.compile(rf"(?<=[{_IDEOGRAPHS}])\s+(?=[{_IDEOGRAPHS}])")
_SPACE_AFTER_RUN = re.compile(rf"[{_IDEOGRAPHS}]\s+\S")
# A word may end after any ideograph, but not within a Latin word or a number.
_UNCUTTABLE = re.compile(f"[{_IDEOGRAPHS}]|[^{_IDEOGRAPHS}]+")
_LATIN_WORD = re.compile("[A-Za-z]+")
# Nearly every Chinese word has at most this many characters, and most clauses have more.
_LONGEST_WORD = 4
_CLAUSE = re.compile(f"[{_IDEOGRAPHS}]{{{_LONGEST_WORD},}}")
# Spaces part words, or else clauses, if this share of the characters stand in runs of that length.
_MOST_CHARACTERS = 0.75
# Uncut text is searched for known words of up to this length, so many clauses at a time.
_LONGEST_SEARCHED, _CLAUSES_AT_ONCE = 7, 5000
# A column is judged on the start of about this many cells.
_JUDGED_CELLS, _JUDGED_LENGTH = 300, 200

# A model's vocabulary: for each distinct word of some tokens, its share of the training text.
Vocabulary = Callable[[Tokens], np.ndarray]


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

    def split_new(self, texts: list[str], vocabulary: Vocabulary) -> tuple[Tokens, int]:
        """The tokens of texts to score, and how many of the texts had to be cut first.

        A model of cut words would know nothing of an uncut text, so its own words cut that.
        """
        tokens = self.split(texts)
        if not self.segmented:
            return tokens, 0
        unknown = tokens.where((vocabulary(tokens) == 0)[tokens.ids])
        doubtful = np.flatnonzero(np.diff(unknown.bounds)).tolist()
        if not (uncut := [row for row in doubtful if _looks_uncut(texts[row])]):
            return tokens, 0
        words = np.array(tokens.words(), object)
        clauses = list({word for row in uncut for word in words[unknown.of_row(row)]})
        cuts: dict[str, str] = {}
        for start in range(0, len(clauses), _CLAUSES_AT_ONCE):
            cuts |= self._cuts(clauses[start : start + _CLAUSES_AT_ONCE], vocabulary)
        texts, changed = list(texts), 0
        for row in uncut:
            own = words[tokens.of_row(row)]
            texts[row] = " ".join(cuts.get(word, word) for word in own)
            changed += texts[row] != " ".join(own)
        return self.split(texts), changed

    def _cuts(self, clauses: list[str], vocabulary: Vocabulary) -> dict[str, str]:
        """Each clause with spaces between its words."""
        letters = [_UNCUTTABLE.findall(clause) for clause in clauses]
        runs = {"".join(own[i:j]) for own in letters for i, j in _spans(len(own))}
        candidates = self._split(list(runs), marks=True)
        shares = dict(zip(candidates.words(), vocabulary(candidates).tolist(), strict=True))
        # Stop words were never counted, but they are common words all the same.
        shares |= dict.fromkeys(self.stop_words, max(shares.values()))
        return dict(zip(clauses, (_likeliest_cut(own, shares) for own in letters), strict=True))

    def _split(self, texts: list[str], marks: bool) -> Tokens:
        splitting: Splitting = "words and marks" if marks else "words"
        return split_tokens(texts, "segmented" if self.segmented else splitting, self.normalise)

    @cached_property
    def _stop_hashes(self) -> dict[int, np.ndarray]:
        """The hashes of the stop words that are 1, 2 or more tokens long."""
        tokens = self._split(list(self.stop_words), marks=True)
        starts, lengths = tokens.bounds[:-1], np.diff(tokens.bounds)
        return {
            length: tokens.run_hashes(starts[lengths == length], length)
            for length in set(lengths.tolist()) - {0}
        }

    def _in_stop_word(self, tokens: Tokens) -> np.ndarray:
        """Marks each token that is a stop word, or is part of one, as 我 is of 我们."""
        stopped = np.zeros(len(tokens.ids), bool)
        positions = tokens.positions()
        for length, stop_hashes in self._stop_hashes.items():
            starts = np.flatnonzero(positions >= length - 1) - (length - 1)
            found = starts[np.isin(tokens.run_hashes(starts, length), stop_hashes)]
            stopped[found[:, None] + np.arange(length)] = True
        return stopped


def closed_up(text: str) -> str:
    """Without the spaces between Chinese or Japanese characters."""
    return text if text.isascii() else _SPACE_BETWEEN_RUNS.sub("", text)


def _looks_uncut(text: str) -> bool:
    """True for Chinese or Japanese that has no spaces, or has them only between clauses."""
    if text.endswith(TOKEN_END):
        return False
    if not _SPACE_AFTER_RUN.search(text):
        return bool(_RUN.search(text))
    in_clauses = len("".join(_CLAUSE.findall(text)))
    return in_clauses > 0 and in_clauses > _MOST_CHARACTERS * len("".join(_RUN.findall(text)))


def _spans(letters: int) -> list[tuple[int, int]]:
    """The start and the stop of every possible word, in the order of their stops."""
    stops = range(1, letters + 1)
    return [(i, j) for j in stops for i in range(max(j - _LONGEST_SEARCHED, 0), j)]


def _likeliest_cut(letters: list[str], shares: dict[str, float]) -> str:
    """The cut that leaves fewest letters unknown, and then has the largest product of shares."""
    # For each start of the clause, its best cut: unknown letters, -log of the product, and words.
    best = {0: (0, 0.0, "")}
    for start, stop in _spans(len(letters)):
        word = "".join(letters[start:stop])
        if (share := shares.get(word)) or stop == start + 1:
            unknown, cost, words = best[start]
            cut = unknown + (not share), cost - math.log(share or 1), f"{words} {word}"
            best[stop] = min(best.get(stop, cut), cut)
    return best[len(letters)][2].lstrip()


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
    return bool(is_spaced and runs[runs <= _LONGEST_WORD].sum() >= _MOST_CHARACTERS * runs.sum())

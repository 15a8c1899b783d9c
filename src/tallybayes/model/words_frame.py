"""The words of an explanation as a tidy polars frame."""

import numpy as np
import polars as pl

from tallybayes.model.explanation import Explanation
from tallybayes.terms.base import Words


def word_frame(explanation: Explanation) -> pl.DataFrame:
    """A line for each row, word and class."""
    labels = pl.Series(explanation.classes, strict=False)
    nothing = np.zeros(0, np.int64)
    found = explanation.words_by_column or {"": Words(nothing, nothing, np.zeros(0), list)}
    return pl.concat([_words_of_column(name, words, labels) for name, words in found.items()])


def _words_of_column(column: str, words: Words, labels: pl.Series) -> pl.DataFrame:
    # Each distinct word is spelled once.
    is_used = np.bincount(words.ids) > 0
    spelled = pl.Series(words.names(np.flatnonzero(is_used)), dtype=pl.String)
    places = (is_used.cumsum(dtype=np.uint32) - 1).take(words.ids)
    classes = np.tile(np.arange(len(labels), dtype=np.uint32), len(places))
    lines = pl.DataFrame(
        {
            "row": words.rows.repeat(len(labels)),
            "word": spelled[places.repeat(len(labels))],
            "class": labels[classes],
            "contribution": words.evidence.ravel(),
        }
    )
    # polars stores a literal once, however many lines there are.
    return lines.select_seq("row", pl.lit(column).alias("column"), "word", "class", "contribution")

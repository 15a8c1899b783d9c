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
    ids = words.ids.astype(np.intp)
    is_used = np.bincount(ids) > 0
    spelled = pl.Series(words.names(np.flatnonzero(is_used)), dtype=pl.String)
    places = (is_used.cumsum(dtype=np.uint32) - 1).take(ids)
    lines = pl.DataFrame(
        {
            "row": words.rows.repeat(len(labels)),
            "word": spelled[places.repeat(len(labels))],
            "class": _tiled(labels, len(ids)),
            "contribution": words.evidence.ravel(),
        }
    )
    # polars stores a literal once, however many lines there are.
    return lines.select_seq("row", pl.lit(column).alias("column"), "word", "class", "contribution")


def _tiled(labels: pl.Series, times: int) -> pl.Series:
    if labels.dtype == pl.Int64:  # These can be copied, which is faster than looking each one up.
        return pl.Series(np.tile(labels.to_numpy(), times))
    return labels[np.tile(np.arange(len(labels), dtype=np.uint32), times)]

"""An explanation as tidy polars frames."""

import numpy as np
import polars as pl

from tallybayes.model.explanation import Explanation
from tallybayes.model.reasons import shown_cell
from tallybayes.terms.base import Words


def contribution_frame(explanation: Explanation) -> pl.DataFrame:
    """A line for each row, part and class."""
    rows, parts, classes = explanation.contributions.shape
    cells = {
        name: list(map(shown_cell, explanation.batch.cells(name)))
        if explanation.batch.column(name).type != "counts"
        else [""] * rows
        for name in {name for part in explanation.parts for name in part}
    }
    values = [
        ", ".join(row)
        for part in explanation.parts
        for row in zip(*map(cells.get, part), strict=True)
    ]
    row, part, label = np.indices((rows, parts, classes)).reshape(3, -1)
    return pl.DataFrame(
        {
            "row": row,
            "part": pl.Series(explanation.names, dtype=pl.String)[part],
            "value": pl.Series(values, dtype=pl.String)[part * rows + row],
            "class": pl.Series(explanation.classes, strict=False)[label],
            "contribution": explanation.contributions.ravel(),
            "training_rows": explanation.training_rows[row, part],
        }
    )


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
    return pl.DataFrame(
        {
            "row": words.rows.repeat(len(labels)),
            "column": pl.Series([column]).new_from_index(0, len(classes)),
            "word": spelled[places.repeat(len(labels))],
            "class": labels[classes],
            "contribution": words.evidence.ravel(),
        }
    )

"""An explanation's contributions as a tidy polars frame."""

import numpy as np
import polars as pl

from tallybayes.model.explanation import Explanation
from tallybayes.model.reasons import shown_cell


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

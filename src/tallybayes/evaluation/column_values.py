"""A batch as a plain array for each column, so that its rows can be joined or edited."""

from collections.abc import Mapping, Sequence

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.frames import as_batch
from tallybayes.data.schema import NUMERIC_TYPES, Column

_MICROSECONDS_IN_DAY = 86_400e6


def column_values(batch: Batch, column: Column) -> np.ndarray:
    """Numbers, or days for dates, with NaN for empty; otherwise objects, with None for empty."""
    if column.type in NUMERIC_TYPES:
        return np.array(batch.numbers([column.name])[:, 0], float)
    return np.fromiter(batch.cells(column.name), object, batch.rows)


def batch_of(values: Mapping[str, np.ndarray], columns: Sequence[Column]) -> Batch:
    """A bound batch from the `column_values` of each column."""
    cells = {column.name: _as_cells(values[column.name], column) for column in columns}
    return as_batch(cells).bound(Binding(columns))


def _as_cells(values: np.ndarray, column: Column) -> np.ndarray:
    if column.type in ("date", "time"):
        return np.round(values * _MICROSECONDS_IN_DAY).astype("datetime64[us]")
    return values

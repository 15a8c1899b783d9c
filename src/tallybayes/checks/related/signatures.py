"""MinHash signatures, which let texts and sparse rows be compared like rows of categories.

A row is a set of items: the runs of five bytes in its text, or the features that it has. Each item
is hashed into one of a few slots, and a slot keeps its smallest hash. Two rows then agree in about
the share of slots that they share of their items.
"""

from collections.abc import Sequence

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.data.batch import Batch
from tallybayes.data.schema import Column
from tallybayes.kernels.compiler import kernel

_SLOTS = 16
_RUN_BYTES = 5
# The start of a long text is enough to know it by.
_MOST_CHARACTERS = 500
_EMPTY_SLOT = 2**32


def with_signatures(cells: Cells, batch: Batch, columns: Sequence[Column]) -> Cells:
    """The cells, with each text or sparse matrix spread into the slots of its signature."""
    spread = {column.name: column for column in columns if column.type in ("text", "counts")}
    if not spread:
        return cells
    kept = cells.select([name not in spread for name in cells.names])
    for name, whole in zip(cells.names, cells.values, strict=True):
        if name in spread:
            slots = _signatures(batch, spread[name]).T
            # Rows with no items match only if they are equal.
            kept.values += list(np.where(slots == _EMPTY_SLOT, whole, slots))
            kept.names += [name] * _SLOTS
            kept.is_ordered += [False] * _SLOTS
    return kept


def _signatures(batch: Batch, column: Column) -> np.ndarray:
    if column.type == "counts":
        matrix = batch.counts()
        items, bounds, run = matrix.indices, matrix.indptr, 1
    else:
        texts = [
            text[:_MOST_CHARACTERS].lower().encode(errors="replace")
            for text in batch.texts(column.name)
        ]
        items, run = np.frombuffer(b"".join(texts), np.uint8), _RUN_BYTES
        bounds = np.cumsum([0, *map(len, texts)])
    signatures = np.full((batch.rows, _SLOTS), _EMPTY_SLOT, np.int64)
    _min_hash(items.astype(np.int32), bounds.astype(np.int64), run, signatures)
    return signatures


@kernel
def _min_hash(items: np.ndarray, bounds: np.ndarray, run: int, signatures: np.ndarray) -> None:
    for row in range(len(signatures)):
        for start in range(bounds[row], bounds[row + 1] - run + 1):
            state = np.uint64(1)
            for place in range(start, start + run):
                state = (state + np.uint64(items[place])) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            value = np.int64(state >> np.uint64(32))
            slot = value % _SLOTS
            signatures[row, slot] = min(signatures[row, slot], value)
        # An empty slot borrows from the one before, so that short rows do not match by emptiness.
        for place in range(1, 2 * _SLOTS):
            if signatures[row, place % _SLOTS] == _EMPTY_SLOT:
                signatures[row, place % _SLOTS] = signatures[row, (place - 1) % _SLOTS]

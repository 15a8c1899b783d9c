"""MinHash signatures, which let texts and sparse rows be compared like rows of categories.

A row is a set of items: the runs of five bytes in its text, or the features that it has. Each item
is hashed into one of a few slots, and a slot keeps its smallest hash. Two rows then agree in about
the share of slots that they share of their items.
"""

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.compiler import kernel

SLOTS = 16
# Every value is below this, which is itself the value of a row with no items.
NO_ITEMS = 2**16
_RUN_BYTES = 5
# The start of a long text is enough to know it by.
_MOST_CHARACTERS = 500
_EMPTY_SLOT = 2**32


def signatures(batch: Batch, name: str) -> np.ndarray:
    """Slots by rows, for a text column or a sparse matrix. Saved models depend on these values."""
    if batch.column(name).type == "counts":
        matrix = batch.counts()
        items, bounds, run = matrix.indices, matrix.indptr, 1
    else:
        texts = [
            text[:_MOST_CHARACTERS].lower().encode(errors="replace") for text in batch.texts(name)
        ]
        texts = [text.ljust(_RUN_BYTES) if text else text for text in texts]
        items, run = np.frombuffer(b"".join(texts), np.uint8), _RUN_BYTES
        bounds = np.cumsum([0, *map(len, texts)])
    smallest = np.full((batch.rows, SLOTS), _EMPTY_SLOT, np.int64)
    _min_hash(items.astype(np.int32), bounds.astype(np.int64), run, smallest)
    return np.where(smallest == _EMPTY_SLOT, NO_ITEMS, smallest // SLOTS % NO_ITEMS).T


@kernel
def _min_hash(items: np.ndarray, bounds: np.ndarray, run: int, smallest: np.ndarray) -> None:
    for row in range(len(smallest)):
        for start in range(bounds[row], bounds[row + 1] - run + 1):
            state = np.uint64(1)
            for place in range(start, start + run):
                state = (state + np.uint64(items[place])) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            value = np.int64(state >> np.uint64(32))
            slot = value % SLOTS
            smallest[row, slot] = min(smallest[row, slot], value)
        # An empty slot borrows from the one before, so that short rows do not match by emptiness.
        for place in range(1, 2 * SLOTS):
            if smallest[row, place % SLOTS] == _EMPTY_SLOT:
                smallest[row, place % SLOTS] = smallest[row, (place - 1) % SLOTS]

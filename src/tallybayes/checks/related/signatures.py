from collections.abc import Sequence

from tallybayes.checks.cells import Cells
from tallybayes.data.batch import Batch
from tallybayes.data.schema import Column
from tallybayes.text.signatures import SLOTS, signatures


def with_signatures(cells: Cells, batch: Batch, columns: Sequence[Column]) -> Cells:
    """The cells, with each text or sparse matrix spread into the slots of its signature."""
    spread = sorted(column.name for column in columns if column.type in ("text", "counts"))
    kept = cells.select([name not in spread for name in cells.names])
    for name in spread:
        kept.values += list(signatures(batch, name) * 1.0)
        kept.names += [name] * SLOTS
        kept.is_ordered += [False] * SLOTS
    return kept

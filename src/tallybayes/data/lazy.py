"""A polars LazyFrame, read a batch of rows at a time."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

from tallybayes.data.containers import RowValues, is_name
from tallybayes.data.polars_guards import has_fixed_order, require_fixed_order, unpaired_labels

if TYPE_CHECKING:
    import polars as pl

_BATCH_CELLS = 2_000_000
_FEWEST_ROWS, _MOST_ROWS = 1000, 100_000


def batch_rows(columns: int) -> int:
    """How many rows of a lazy table are in hand at once. The first batch gives the types."""
    return min(max(_BATCH_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def lazy_frames(query: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
    """The rows to predict, which must come in an order that the user can get again."""
    require_fixed_order(query)
    return _frames(query)


def _frames(query: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
    return iter(query.collect_batches(chunk_size=batch_rows(len(query.collect_schema()))))


@dataclass
class LazyTable:
    """A query whose rows are the same in every pass, with their labels, weights and groups."""

    query: "pl.LazyFrame"
    given: RowValues
    rows: int
    # If the query as given had no fixed order: its result, in a file that goes when this does.
    saved: IO[bytes] | None = None

    @classmethod
    def of(cls, query: "pl.LazyFrame", given: RowValues) -> "LazyTable":
        import polars as pl

        saved = None
        if not has_fixed_order(query):
            if not all(values is None or is_name(values) for values in given):
                raise unpaired_labels()
            saved = tempfile.TemporaryFile()  # noqa: SIM115
            query.sink_ipc(saved, compression="lz4")
            saved.seek(0)
            query = pl.scan_ipc(saved)
        rows = query.select(pl.len()).collect().item()
        return cls(query, given.as_columns(query, rows), rows, saved)

    def head(self) -> tuple["pl.DataFrame", RowValues]:
        frame = self.query.head(batch_rows(len(self.query.collect_schema()))).collect()
        return frame, self.given.take(slice(frame.height))

    def batches(self) -> Iterator[tuple["pl.DataFrame", RowValues, int]]:
        """Each batch of rows, with what goes with them and the position of the first."""
        start = 0
        for frame in _frames(self.query):
            yield frame, self.given.take(slice(start, start + frame.height)), start
            start += frame.height

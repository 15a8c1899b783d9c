"""Keeping a table in memory, for the many passes that an evaluation makes over it."""

from dataclasses import dataclass, replace

from tallybayes.data.source import MemoryPart, Rows, Source
from tallybayes.learning.runners import Runner

# A table stays in memory if its typed cells, with what splitting keeps for each row, fit in this.
HELD_BYTES = 100_000_000
_BYTES_PER_CELL = 8
_BYTES_PER_ROW = 100


@dataclass
class HeldPart:
    """Rows that have been read, and stay in memory."""

    rows: Rows

    def read(self) -> Rows:
        return self.rows


def is_held(source: Source) -> bool:
    return isinstance(source.parts, list) and isinstance(source.parts[0], HeldPart)


def may_be_held(source: Source) -> bool:
    """Whether a table's shape lets it fit in memory. Long strings may still make it too large."""
    return source.rows * (_BYTES_PER_CELL * len(source.columns) + _BYTES_PER_ROW) <= HELD_BYTES


def held_if_small(source: Source, runner: Runner) -> Source:
    """The source with all its rows in memory, unless they are too many."""
    is_in_memory = isinstance(source.parts, list) and isinstance(source.parts[0], MemoryPart)
    if not (is_in_memory or may_be_held(source)):
        return source
    parts, held_bytes = [], 0
    for rows in runner.map(lambda part: part.read(), source.parts):
        parts.append(HeldPart(rows))
        if not is_in_memory:
            held_bytes += rows.batch.data.estimated_size() + rows.batch.rows * _BYTES_PER_ROW
            if held_bytes > HELD_BYTES:
                return source
    return replace(source, parts=parts, rows=sum(part.rows.batch.rows for part in parts))

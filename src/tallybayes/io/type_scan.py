"""A look through files for their columns' types: at a sample, and if need be at every row."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import polars as pl

from tallybayes.data.column_types import CellProfile, detect_type
from tallybayes.data.polars_cells import standard, type_of_series
from tallybayes.data.profiling import profile_columns
from tallybayes.data.schema import NUMERIC_TYPES, Column, ColumnType
from tallybayes.errors import TallyError
from tallybayes.io import chunks
from tallybayes.io.chunks import Chunk, OpenFile, Wanted
from tallybayes.io.options import ReadOptions


class MatchedFile(NamedTuple):
    """One file of a table, with its own name for each of the table's columns that it has."""

    file: OpenFile
    own_names: Mapping[str, str]


class TypeScan:
    """The profiles of those columns that are not known to hold categories or text."""

    def __init__(
        self,
        files: Sequence[MatchedFile],
        types: Mapping[str, ColumnType | None],
        options: ReadOptions,
    ) -> None:
        self._files, self._types, self._options = files, types, options
        self.profiles = {
            name: CellProfile()
            for name, known in types.items()
            if known not in ("category", "text")
        }
        # Of the columns that a typed format holds as something other than strings: the dtype,
        # the type that it gives, and the error if no model can use it.
        self.dtypes: dict[str, pl.DataType] = {}
        self.stored_types: dict[str, ColumnType] = {}
        self.unusable: dict[str, TallyError] = {}
        self.is_declared = all(matched.file.is_typed for matched in files)
        self.is_complete = True
        self.rows = self.estimated_rows = 0

    def type_of(self, name: str) -> ColumnType:
        stored = self.stored_types.get(name)
        if stored and (stored not in NUMERIC_TYPES or self.is_declared):
            return stored
        return detect_type(self.profiles[name], self.is_declared)

    def sampled(self) -> "TypeScan":
        """Scan a bounded sample, which for small files is everything."""
        step = math.ceil(len(self._files) / chunks.SAMPLES)
        self.is_complete = step == 1 and not any(matched.file.sample for matched in self._files)
        for index, (file, own_names) in enumerate(self._files):
            if index % step == 0:
                sample = [file.sample] if file.sample else file.chunks
                try:
                    rows_per_size = self._add(sample, own_names, {}) / _size(sample)
                except TallyError:
                    if not file.sample:
                        raise
                    # A sample's rows have no true line numbers, so find the fault in the file.
                    return self.completed()
            self.estimated_rows += round(_size(file.chunks) * rows_per_size)
        return self

    def completed(self) -> "TypeScan":
        """A new scan of every row, in bounded memory."""
        whole = TypeScan(self._files, self._types, self._options)
        # Where the sample shows decimal points beyond doubt, the parser can do the counting.
        floats = {
            name: pl.Float64()
            for name, profile in self.profiles.items()
            if profile.counts["plain"] > profile.counts[","]
            and not (profile.counts["other"] or profile.counts["dotted_code"])
        }
        for file, own_names in self._files:
            whole._add(file.chunks, own_names, {} if self._options.missing else floats)
        whole.estimated_rows = whole.rows
        return whole

    def _add(self, sample: Sequence[Chunk], own_names: Mapping[str, str], parsed_as: Wanted) -> int:
        """Add chunks to the profiles, and return their number of rows."""
        before = self.rows
        with ThreadPoolExecutor(2) as pool:
            mapper = pool.map if len(sample) > 1 else map
            for rows, profiles in mapper(partial(self._profile, own_names, parsed_as), sample):
                self.rows += rows
                for name, profile in profiles.items():
                    self.profiles[name].add(profile)
        return self.rows - before

    def _profile(
        self, own_names: Mapping[str, str], parsed_as: Wanted, chunk: Chunk
    ) -> tuple[int, dict[str, CellProfile]]:
        frame = chunk.cells({own_names[name]: parsed_as.get(name) for name in self._types})
        columns = {}
        for name in self._types:
            cells = frame.get_column(own_names[name])
            if cells.dtype != pl.String and name not in parsed_as:
                cells = self._noting_dtype(name, cells)
            if name in self.profiles:
                columns[name] = cells.alias("")
        return frame.height, profile_columns(columns, blank_column("", "date", self._options))

    def _noting_dtype(self, name: str, cells: pl.Series) -> pl.Series:
        """Record what a column's dtype says, and return its cells in a form to profile."""
        self.dtypes[name] = cells.dtype
        try:
            self.stored_types[name] = type_of_series(cells) or "category"
        except TallyError as error:
            self.stored_types[name], self.unusable[name] = "category", error
        if cells.dtype in (pl.Categorical, pl.Enum):
            return cells.cast(pl.String)
        return standard(cells, self.stored_types[name])


def blank_column(name: str, column_type: ColumnType, options: ReadOptions) -> Column:
    """A column with what the options say, before anything is known of its cells."""
    return Column(
        name,
        column_type,
        fold=column_type == "category" and not options.case_sensitive,
        date_order=options.date_order if column_type == "date" else None,
        missing=tuple(options.missing),
        not_missing=tuple(options.not_missing),
        written=True,
    )


def _size(sample: Sequence[Chunk]) -> int:
    return max(sum(chunk.size for chunk in sample), 1)

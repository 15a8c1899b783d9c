"""A look through files to profile their columns: first at a sample, and if need be at every row."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from tallybayes.data.schema import ColumnType
from tallybayes.errors import TallyError
from tallybayes.io import chunks as sizes
from tallybayes.io.chunks import Chunk, OpenFile, Wanted
from tallybayes.io.decide import blank_column
from tallybayes.io.options import ReadOptions
from tallybayes.io.profile import Profile, profile
from tallybayes.io.typed_chunk import readable

# A file, and its own name for each of the table's columns.
File = tuple[OpenFile, Mapping[str, str]]


class Survey:
    """The profiles of those columns that are not known to hold categories or text."""

    def __init__(
        self, files: Sequence[File], types: Mapping[str, ColumnType | None], options: ReadOptions
    ) -> None:
        self._files, self._types, self._options = files, types, options
        self.profiles = {n: Profile() for n, t in types.items() if t not in ("category", "text")}
        self.complete = True
        self.rows = self.estimated_rows = 0

    def sampled(self) -> "Survey":
        """Survey a bounded sample, which for small files is everything."""
        step = -(-len(self._files) // sizes.SAMPLES)
        self.complete = step == 1 and not any(opened.sample for opened, _ in self._files)
        for index, (opened, own_names) in enumerate(self._files):
            if index % step == 0:
                chunks = [opened.sample] if opened.sample else opened.chunks
                try:
                    density = self._add(chunks, own_names, {}) / _size(chunks)
                except TallyError:
                    if not opened.sample:
                        raise
                    # A sample's rows have no true line numbers, so find the fault in the file.
                    return self.completed()
            self.estimated_rows += round(_size(opened.chunks) * density)
        return self

    def completed(self) -> "Survey":
        """A new survey of every row, in bounded memory."""
        # Where the sample shows decimal points beyond doubt, the parser can do the counting.
        floats = {
            name: pl.Float64()
            for name, found in self.profiles.items()
            if found.counts["plain"] > found.counts[","] and not found.counts["other"]
        }
        whole = Survey(self._files, self._types, self._options)
        for opened, own_names in self._files:
            whole._add(opened.chunks, own_names, {} if self._options.missing else floats)
        whole.estimated_rows = whole.rows
        return whole

    def _add(self, chunks: Sequence[Chunk], own_names: Mapping[str, str], parsed_as: Wanted) -> int:
        """Add chunks to the profiles, and return their number of rows."""
        before = self.rows
        with ThreadPoolExecutor(2) as pool:
            each = pool.map if len(chunks) > 1 else map
            for rows, profiles in each(partial(self._profile, own_names, parsed_as), chunks):
                self.rows += rows
                for name, found in profiles.items():
                    self.profiles[name].add(found)
        return self.rows - before

    def _profile(
        self, own_names: Mapping[str, str], parsed_as: Wanted, chunk: Chunk
    ) -> tuple[int, dict[str, Profile]]:
        frame = chunk.cells({own_names[name]: parsed_as.get(name) for name in self.profiles})
        cells = {
            name: readable(frame.get_column(own_names[name]), self._types[name], chunk)
            for name in self.profiles
        }
        return frame.height, profile(cells, blank_column("", "date", self._options))


def _size(chunks: Sequence[Chunk]) -> int:
    return max(sum(chunk.size for chunk in chunks), 1)

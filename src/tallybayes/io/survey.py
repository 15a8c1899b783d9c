"""A look through files to profile their columns: first at a sample, and if need be at every row."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from tallybayes.data.schema import ColumnType
from tallybayes.errors import TallyError
from tallybayes.io import pieces as sizes
from tallybayes.io.decide import blank_column
from tallybayes.io.options import ReadOptions
from tallybayes.io.parts import readable
from tallybayes.io.pieces import OpenFile, Piece, Wanted
from tallybayes.io.profile import Profile, profile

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
                pieces = [opened.sample] if opened.sample else opened.pieces
                try:
                    density = self._add(pieces, own_names, {}) / _size(pieces)
                except TallyError:
                    if not opened.sample:
                        raise
                    # A sample's rows have no true line numbers, so find the fault in the file.
                    return self.completed()
            self.estimated_rows += round(_size(opened.pieces) * density)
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
            whole._add(opened.pieces, own_names, {} if self._options.missing else floats)
        whole.estimated_rows = whole.rows
        return whole

    def _add(self, pieces: Sequence[Piece], own_names: Mapping[str, str], parsed_as: Wanted) -> int:
        """Add pieces to the profiles, and return their number of rows."""
        before = self.rows
        with ThreadPoolExecutor(2) as pool:
            each = pool.map if len(pieces) > 1 else map
            for rows, profiles in each(partial(self._profile, own_names, parsed_as), pieces):
                self.rows += rows
                for name, found in profiles.items():
                    self.profiles[name].add(found)
        return self.rows - before

    def _profile(
        self, own_names: Mapping[str, str], parsed_as: Wanted, piece: Piece
    ) -> tuple[int, dict[str, Profile]]:
        frame = piece.cells({own_names[name]: parsed_as.get(name) for name in self.profiles})
        cells = {
            name: readable(frame.get_column(own_names[name]), self._types[name], piece)
            for name in self.profiles
        }
        return frame.height, profile(cells, blank_column("", "date", self._options))


def _size(pieces: Sequence[Piece]) -> int:
    return max(sum(piece.size for piece in pieces), 1)

"""What the terms that are fitted to residuals have in common."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.values import Level
from tallybayes.kernels.tallies import regroup, require, require_array
from tallybayes.terms.base import Term
from tallybayes.terms.category_finder import CategoryFinder
from tallybayes.terms.tuned.bins import BinFinder, Feature, NumberReader


class CorrectingTerm(Term):
    """Evidence learned from where the rest of the model was wrong. More rows do not change it."""

    # The numbers that it reads, and the values that it tells apart in each category column.
    features: list[Feature]
    values: dict[str, list[Level]]
    # Cells by classes, table after table: the evidence, and the rows that it was learned from.
    evidence: np.ndarray
    counts: np.ndarray

    def kind(self, name: str) -> str:
        return "categorical" if name in self.values else "numeric"

    def tally(self, rows: Rows) -> Self:
        return self

    def merged(self, other: Self) -> Self:
        return self

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        evidence, counts = (regroup(table, into, classes) for table in (self.evidence, self.counts))
        return replace(self, evidence=evidence, counts=counts)

    def _check_shared_fields(self, cells: int, classes: int, texts: Sequence[str] = ()) -> None:
        for feature in self.features:
            feature.check()
        read = {feature.column for feature in self.features} | {*self.values, *texts}
        require(read == set(self.columns), "a term's columns are wrong")
        require_array(self.evidence, (cells, classes), signed=True)
        require_array(self.counts, (cells, classes))

    @property
    def _empty_bin(self) -> int:
        """The bin that an empty number is given."""
        raise NotImplementedError

    @cached_property
    def _categories(self) -> CategoryFinder:
        return CategoryFinder(list(self.values), list(self.values.values()))

    @cached_property
    def _numbers(self) -> tuple[NumberReader, BinFinder]:
        reader = NumberReader(self.features, other_columns=len(self.values))
        return reader, BinFinder(self.features, self._empty_bin)

    def _tiles(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """A few rows at a time: their place, their bins by feature and their slots by column."""
        reader, finder = self._numbers
        found = self._categories.find(batch) if self.values else None
        for span, numbers in reader.tiles(batch):
            if found is None:
                slots = np.empty((0, numbers.shape[1]), np.int32)
            else:
                slots = found.slots.take(found.codes[span].T + found.offsets[:, None])
            yield span, finder.find(numbers), slots

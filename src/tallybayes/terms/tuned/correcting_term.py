"""What the terms that are fitted to residuals have in common."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.values import Level
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import regroup, require, require_array
from tallybayes.terms.base import Term
from tallybayes.terms.category_finder import CategoryFinder
from tallybayes.terms.tuned.bins import BinFinder, Feature, NumberReader


class Recoding(NamedTuple):
    """Reading r adds `table[starts[r] + x]` to code `targets[r]`, with x from input `inputs[r]`.

    The inputs are the features' bins, the category columns' slots, and any that a term adds.
    """

    inputs: np.ndarray
    targets: np.ndarray
    starts: np.ndarray
    table: np.ndarray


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

    def _recoding_of(self, readings: Sequence[tuple[int, int, np.ndarray]]) -> Recoding:
        """From each reading's input, its target, and what it adds for each bin or slot."""
        inputs, targets, tables = zip(*readings, strict=True)
        # Slots are numbered through all the columns, where bins start anew in each.
        firsts = dict(enumerate(self._categories.starts[:-1], len(self.features)))
        starts = np.cumsum([0, *map(len, tables[:-1])]) - [firsts.get(own, 0) for own in inputs]
        return Recoding(np.array(inputs), np.array(targets), starts, np.concatenate(tables))

    @cached_property
    def _category_inputs(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.values, len(self.features))}

    def _recoded(
        self, batch: Batch, recoding: Recoding, size: int, more_inputs: Sequence[np.ndarray] = ()
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time: their place, and `size` codes by those rows."""
        reader, finder = self._numbers
        found = self._categories.find(batch) if self.values else None
        for span, numbers in reader.tiles(batch):
            inputs = [finder.find(numbers)]
            if found is not None:
                inputs.append(found.slots.take(found.codes[span].T + found.offsets[:, None]))
            inputs += [own[:, span] for own in more_inputs]
            codes = np.zeros((size, numbers.shape[1]), recoding.table.dtype)
            _recode(np.ascontiguousarray(np.concatenate(inputs), np.int32), *recoding, codes)
            yield span, codes


@kernel
def _recode(
    values: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    codes: np.ndarray,
) -> None:
    for reading in range(len(inputs)):
        source, target = np.uint64(inputs[reading]), np.uint64(targets[reading])
        start = starts[reading]
        for row in range(values.shape[1]):
            codes[target, row] += table[np.uint64(start + values[source, row])]

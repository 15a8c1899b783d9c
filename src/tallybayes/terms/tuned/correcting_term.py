"""What the terms that are fitted to residuals have in common."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.values import Level
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import require, require_array
from tallybayes.terms.base import Term
from tallybayes.terms.classic.categorical import positions_in
from tallybayes.terms.lookup import CategoryFinder
from tallybayes.terms.tuned.bins import BinFinder, Feature, NumberReader, bins_per_feature
from tallybayes.text.signatures import SLOTS, signatures


class CorrectingTerm(Term):
    """Evidence learned from where the rest of the model was wrong. More rows do not change it."""

    # The numbers that it reads, and the values that it tells apart in each category column.
    features: list[Feature]
    values: dict[str, list[Level]]
    # Cells by classes, table after table: the evidence, and the rows that it was learned from.
    evidence: np.ndarray
    counts: np.ndarray

    by_class: ClassVar = ("evidence", "counts")

    def tally(self, rows: Rows) -> Self:
        return self

    def merged(self, other: Self) -> Self:
        return self

    def _check_shared_fields(self, cells: int, classes: int, texts: Sequence[str] = ()) -> None:
        for feature in self.features:
            feature.check()
        read = {feature.column for feature in self.features} | {*self.values, *texts}
        require(read == set(self.columns), "a term's columns are wrong")
        require_array(self.evidence, (cells, classes), signed=True)
        require_array(self.counts, (cells, classes))


class Recode(NamedTuple):
    """Adds `table[x]` to the code numbered `target`, where x is what a row has for the `source`."""

    # A feature's place, for its bin, of which the last is for an empty number. Or a category
    # column, for its slot. Or a text's column and a slot of its signature.
    source: int | str | tuple[str, int]
    target: int
    table: np.ndarray


class Coder:
    """Turns a term's columns into the codes that it works with."""

    def __init__(self, term: CorrectingTerm, recodes: Sequence[Recode]) -> None:
        sources, targets, tables = zip(*recodes, strict=True)
        self._reader = NumberReader(term.features, other_columns=len(term.values))
        self._bins = BinFinder(term.features, bins_per_feature(term.features) - 1)
        self._slots = CategoryFinder(list(term.values), list(term.values.values()))
        self._texts = sorted({source[0] for source in sources if isinstance(source, tuple)})
        inputs = *range(len(term.features)), *term.values, *product(self._texts, range(SLOTS))
        lines = positions_in(list(inputs), list(sources))
        # Slots are numbered through all the columns, where bins start anew in each.
        firsts = dict(zip(term.values, self._slots.starts, strict=False))
        starts = np.cumsum([0, *map(len, tables[:-1])]) - [firsts.get(own, 0) for own in sources]
        self._steps, self._table = np.column_stack([lines, targets, starts]), np.concatenate(tables)
        self._size = max(targets) + 1

    def tiles(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time: their place, and codes by those rows."""
        found = self._slots.find(batch) if self._slots.columns else None
        of_texts = [signatures(batch, name) for name in self._texts]
        for span, numbers in self._reader.tiles(batch):
            inputs = [self._bins.find(numbers)]
            if found is not None:
                inputs.append(found.slots.take(found.codes[span].T + found.offsets[:, None]))
            inputs += [own[:, span] for own in of_texts]
            codes = np.zeros((self._size, numbers.shape[1]), self._table.dtype)
            stacked = np.ascontiguousarray(np.concatenate(inputs), np.int32)
            _recode(stacked, self._steps, self._table, codes)
            yield span, codes


@kernel
def _recode(inputs: np.ndarray, steps: np.ndarray, table: np.ndarray, codes: np.ndarray) -> None:
    """A step is a `Recode`: its line of the inputs, its target, and where its table starts."""
    for step in range(len(steps)):
        source, target, start = np.uint64(steps[step, 0]), np.uint64(steps[step, 1]), steps[step, 2]
        for row in range(inputs.shape[1]):
            codes[target, row] += table[np.uint64(start + inputs[source, row])]

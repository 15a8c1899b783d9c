"""Semi-naive Bayes: categories that each depend on one parent column besides the class.

    P(value | parent's value, class) = (n_vpk + a) / (n_pk + S a)

In SPODE one column is the parent of all the others. In TAN the parents form a tree. The tree is
not stored: it follows from the counts of all pairs, so it is right after any update or merge.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.data.spelling import find_column
from tallybayes.data.values import Level
from tallybayes.errors import Message, Option, TallyError
from tallybayes.kernels.tallies import blank, count_cells, ratio, require_array, summed_rows
from tallybayes.terms.base import Columns
from tallybayes.terms.classic.base import Line
from tallybayes.terms.classic.categorical import (
    Categorical,
    Spellings,
    fractions,
    is_hash,
    log_frequencies,
    positions_in,
    respell,
)
from tallybayes.terms.forms import Form, LookupTable
from tallybayes.terms.lookup import CategoryFinder, LookupTerm

# The value of the setting `parents` that asks for TAN.
TREE = "tree"
# The last two cells on a column's axis, after those of its values.
_UNSEEN, _EMPTY = -2, -1
# A column with more values is in no pair: few of its pairs of values would have any rows.
MAX_PAIRED_VALUES = 300
# The most counts in a tally of pairs, at 8 bytes each.
MAX_PAIR_COUNTS = 25_000_000
# Weights that agree to this many decimals are a tie, so that rounding never picks the tree.
_DECIMALS = 10

_ColumnValue = tuple[str, Level]


class DependentCategories(LookupTerm, Categorical, tag="dependent"):
    """The naive counts serve a column that has no parent, and a row whose parent is unknown."""

    # SPODE's parent, or None for TAN.
    parent: str | None = None
    # The columns that had too many values to be in pairs.
    unpaired: list[str] = []  # noqa: RUF012
    # Parents' values by children's values by classes, as `_axes` lists them.
    pairs: np.ndarray = blank()

    by_class: ClassVar = ("counts", "pooled", "pairs")

    @cached_property
    def _paired(self) -> dict[str, list[Level]]:
        """The columns that are in pairs, with their values."""
        columns = self.categories().items()
        return {name: values for name, values in columns if values and name not in self.unpaired}

    def _axes(self, spellings: Spellings) -> tuple[list[_ColumnValue], list[_ColumnValue]]:
        """What each place on the first two axes of `pairs` stands for. In TAN they are the same."""
        children = [
            (name, value)
            for name, values in self._paired.items()
            for value in respell(values, spellings.get(name, {}))
        ]
        return [child for child in children if self.parent in (None, child[0])], children

    def _shape(self, classes: int) -> tuple[int, int, int]:
        """The shape of `pairs`, unless that is too large."""
        parents, children = map(len, self._axes({}))
        if (needed := parents * children * classes) > MAX_PAIR_COUNTS:
            raise TallyError(
                "too-many-pairs",
                "{option} needs {needed:,} counts for the pairs of values in this table, and the "
                "limit is {limit:,}.\nLeave out some columns, or name as the parent one column "
                "with few values.",
                option=Option("--parents", "parents"),
                needed=needed,
                limit=MAX_PAIR_COUNTS,
            )
        return parents, children, classes

    # Learning

    def _with_unpaired(self, earlier: list[str]) -> Self:
        unpaired = [
            name
            for name, values in self.categories().items()
            # A hash may yet turn out to be one of the other values.
            if name in earlier or len(values) - sum(map(is_hash, values)) > MAX_PAIRED_VALUES
        ]
        return replace(self, unpaired=unpaired)

    def _pairs_for(self, target: Self, spellings: Spellings) -> np.ndarray:
        """Our counts of pairs, on the target's axes, which may add, drop and reorder values."""
        pairs = self.pairs
        target._shape(pairs.shape[2])
        for ours, theirs in zip(self._axes(spellings), target._axes({}), strict=True):
            if ours != theirs:
                into = positions_in(theirs, ours)
                pairs = summed_rows(len(theirs), (pairs[into >= 0], into[into >= 0]))
            pairs = pairs.swapaxes(0, 1)
        return np.ascontiguousarray(pairs)

    def tally(self, rows: Rows) -> Self:
        term = super().tally(rows)._with_unpaired(self.unpaired)
        pairs, start = np.zeros(term._shape(rows.classes)), 0
        if not pairs.size:
            return replace(term, pairs=pairs)
        finder = CategoryFinder(list(term._paired), list(term._paired.values()))
        slots = np.ascontiguousarray(finder.find(rows.batch).slots_of_cells())
        size, offsets = len(finder.holds_value), np.zeros(slots.shape[1], np.int64)
        for column, (name, values) in enumerate(term._paired.items()):
            if self.parent in (None, name):
                # A parent's cell and the class together act as the class of a naive tally.
                cells = slots[:, column] - int(finder.starts[column])
                labels, width = cells * rows.classes + rows.labels, (len(values) + 2) * rows.classes
                counts = count_cells(slots, offsets, size, labels, rows.weights, width)
                counts = counts.reshape(size, -1, rows.classes)[finder.holds_value, :_UNSEEN]
                pairs[start : start + len(values)] = counts.swapaxes(0, 1)
                start += len(values)
        return replace(term, pairs=pairs)

    def merged(self, other: Self) -> Self:
        both = super().merged(other)._with_unpaired(self.unpaired + other.unpaired)
        return replace(both, pairs=self._pairs_for(both, {}) + other._pairs_for(both, {}))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        tidy, notes = super().tidied(folded)
        if self.unpaired:
            note = Message(
                "unpaired-columns",
                "A column with over {limit:,} values has no parent and is not one, so these stay "
                "naive: {columns:list}.",
                limit=MAX_PAIRED_VALUES,
                columns=self.unpaired,
            )
            notes.append(note)
        return tidy, notes

    def respelled(self, spellings: Spellings) -> Self:
        renamed = super().respelled(spellings)
        return replace(renamed, pairs=self._pairs_for(renamed, spellings))

    def select(self, names: list[str]) -> Self:
        chosen = super().select(names)._with_unpaired(self.unpaired)
        return replace(chosen, pairs=self._pairs_for(chosen, {}))

    def check(self, classes: int) -> None:
        super().check(classes)
        require_array(self.pairs, (*map(len, self._axes({})), classes))

    # Evidence

    @cached_property
    def _spans(self) -> dict[str, slice]:
        """Where each paired column's values stand on the children's axis."""
        bounds = pairwise([0, *accumulate(map(len, self._paired.values()))])
        return {name: slice(*span) for name, span in zip(self._paired, bounds, strict=True)}

    @cached_property
    def _parents(self) -> dict[str, str]:
        """Maps each column that depends on another, besides the class, to that column."""
        paired = list(self._paired)
        if not self.pairs.size:
            return {}
        if self.parent is not None:
            return {name: self.parent for name in paired if name != self.parent}
        information = conditional_mutual_information(self.pairs, list(self._spans.values()))
        tree = maximum_spanning_tree(information)
        return {paired[child]: paired[parent] for child, parent in tree.items()}

    def parts(self) -> list[Columns]:
        parents = self._parents
        return [(parents[name], name) if name in parents else (name,) for name in self.columns]

    @cached_property
    def _tables(self) -> dict[str, LookupTable]:
        naive = {name: self._table_of(column) for column, name in enumerate(self.columns)}
        return naive | {
            name: self._dependent_table(naive[parent], naive[name])
            for name, parent in self._parents.items()
        }

    def forms(self) -> list[Form]:
        return list(self._tables.values())

    def _dependent_table(self, parent: LookupTable, own: LookupTable) -> LookupTable:
        """The parent's cells by the column's cells by classes, from the naive table of each."""
        counts = np.zeros((len(parent.counts), *own.counts.shape))
        parent_span = self._spans[parent.columns[0]] if self.parent is None else slice(None)
        pairs = self.pairs[parent_span, self._spans[own.columns[0]]]
        counts[:_UNSEEN, :_UNSEEN] = pairs
        totals = counts.sum(1, keepdims=True)

        evidence = log_frequencies(counts, totals, self.alpha, pairs.shape[1])
        silent = [_UNSEEN, _EMPTY] if self.unseen == "skip" else [_EMPTY]
        evidence[:, silent] = 0
        evidence[silent] = own.evidence

        counts[_EMPTY] = np.maximum(own.counts - counts.sum(0), 0)
        counts[:_UNSEEN, _EMPTY] = np.maximum(parent.counts - totals[:, 0], 0)[:_UNSEEN]
        return LookupTable(parent.axes + own.axes, evidence, counts)

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables, classes = self._tables.values(), self.counts.shape[1]
        evidence = np.concatenate([table.evidence.reshape(-1, classes) for table in tables])
        counts = [table.counts.reshape(-1, classes) for table in tables]
        return evidence, np.concatenate(counts), np.cumsum([0, *map(len, counts[:-1])])

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        starts, place = self._finder.starts, {name: j for j, name in enumerate(self.columns)}
        cells = self._finder.find(batch).slots_of_cells() - starts[:-1]
        children = [place[name] for name in self._parents]
        parents = [place[name] for name in self._parents.values()]
        cells[:, children] += cells[:, parents] * np.diff(starts)[children]
        yield slice(None), cells

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        super().add(batch, scores)
        return self._finder.count_unseen(self._finder.find(batch))

    def parameters(self, name: str) -> list[Line]:
        if name not in self._parents:
            return super().parameters(name)
        parent, lines = self._parents[name], []
        for parent_cell, parent_value in enumerate(self._paired[parent]):
            for cell, value in enumerate(self._paired[name]):
                _, logs, formulas = self._factor(name, parent_cell, cell)
                lines.append(Line(f"{value} | {parent} = {parent_value}", np.exp(logs), formulas))
        return lines

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        factors = super().workings(row)
        slots = self._finder.find(row).slots_of_cells()[0]
        cells = dict(zip(self.columns, (slots - self._finder.starts[:-1]).tolist(), strict=True))
        for name, parent in self._parents.items():
            counted_cells = len(self._paired[parent]) + (self.unseen == "count")
            if name in factors and cells[parent] < counted_cells:
                line = self._factor(name, cells[parent], cells[name])
                factors[name] = [line._replace(name=f"| {parent} = {row.cells(parent)[0]}")]
        return factors

    def _factor(self, name: str, parent_cell: int, cell: int) -> Line:
        table = self._tables[name]
        counts = table.counts[parent_cell]
        values = counts[:_UNSEEN]
        formulas = fractions(counts[cell], values.sum(0), self.alpha, len(values))
        return Line("", table.evidence[parent_cell, cell], formulas)


def named_parent(wanted: str | int, columns: list[Column]) -> str | None:
    """The column that `parents` names, by its name or position. None stands for a tree."""
    if wanted == TREE:
        return None
    types = {column.name: column.type for column in columns}
    if isinstance(wanted, int) and str(wanted) not in types and 0 <= wanted < len(types):
        wanted = columns[wanted].name
    name = find_column(str(wanted), list(types), Option("--parents", "parents"))
    if types[name] != "category":
        raise TallyError(
            "parent-not-categories",
            "column {column:q} cannot be the parent, as it is not read as categories.\n"
            'Name another, or give it the kind "categorical" with {option}.',
            column=name,
            option=Option("--kind", "kinds"),
        )
    return name


# TAN's tree is the spanning tree with the most conditional mutual information.


def conditional_mutual_information(pair_counts: np.ndarray, spans: list[slice]) -> np.ndarray:
    """I(A; B | class) for each two columns, from the rows that have a value in both.

    `pair_counts` is values by values by classes, and each column's values have a span.
    With n the counts over the values a and b and the class k, and N the sum of them all:

        N I = sum n_abk log n_abk - sum n_ak log n_ak - sum n_bk log n_bk + sum n_k log n_k
    """
    starts = [span.start for span in spans]
    value_by_column = np.add.reduceat(pair_counts, starts, axis=1)
    column_by_column = np.add.reduceat(value_by_column, starts, axis=0)
    # One column at a time, to spare a second array the size of the tally.
    by_value = [_sum_n_log_n(pair_counts[span]).sum(0) for span in spans]
    joint = np.add.reduceat(by_value, starts, axis=1)
    single = np.add.reduceat(_sum_n_log_n(value_by_column), starts, axis=0)
    total = joint - single - single.T + _sum_n_log_n(column_by_column)
    return ratio(total, column_by_column.sum(2), 0)


def maximum_spanning_tree(weights: np.ndarray) -> dict[int, int]:
    """Maps each node but the root, 0, to its parent, by Prim's method.

    In a tie, the earlier node joins first, and keeps the parent that joined first.
    """
    weights = weights.round(_DECIMALS)
    is_outside = np.arange(len(weights)) > 0
    best_weight, best_parent = weights[0].copy(), np.zeros(len(weights), int)
    parents = {}
    while is_outside.any():
        node = int(np.where(is_outside, best_weight, -np.inf).argmax())
        parents[node], is_outside[node] = int(best_parent[node]), False
        is_better = weights[node] > best_weight
        best_weight[is_better], best_parent[is_better] = weights[node, is_better], node
    return parents


def _sum_n_log_n(counts: np.ndarray) -> np.ndarray:
    """The sum of n log n over the classes, where 0 log 0 is 0."""
    logs = np.log(counts, out=np.zeros_like(counts), where=counts > 0)
    return np.einsum("abk,abk->ab", counts, logs)

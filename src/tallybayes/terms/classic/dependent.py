"""Semi-naive Bayes: categories that each depend on one parent column besides the class.

    P(value | parent's value, class) = (n_vpk + a) / (n_pk + S a)

In SPODE one column is the parent of all the others. In TAN the parents form a tree. The tree is
not stored: it follows from the counts of all pairs, so it is right after any update or merge.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.names import find_column
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.errors import Message, Option, TallyError
from tallybayes.kernels.tallies import (
    add_cells,
    blank,
    count_cells,
    padded,
    ratio,
    regroup,
    require_array,
)
from tallybayes.terms.base import Columns
from tallybayes.terms.category_finder import FoundCategories
from tallybayes.terms.classic.base import Line, Setup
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


class PairLayout(NamedTuple):
    """Where each column's values stand in a tally of parent values by child values by classes."""

    parents: dict[str, slice]
    children: dict[str, slice]

    @classmethod
    def of(cls, sizes: dict[str, int], parent: str | None) -> "PairLayout":
        """For columns with these numbers of values. With no `parent`, each may be one."""
        candidates = {name: size for name, size in sizes.items() if parent in (None, name)}
        return cls(_end_to_end(candidates), _end_to_end(sizes))

    @property
    def shape(self) -> tuple[int, int]:
        return _length(self.parents), _length(self.children)

    def zeros(self, classes: int) -> np.ndarray:
        parent_values, child_values = self.shape
        if (needed := parent_values * child_values * classes) > MAX_PAIR_COUNTS:
            raise TallyError(
                "too-many-pairs",
                "{option} needs {needed:,} counts for the pairs of values in this table, and the "
                "limit is {limit:,}.\nLeave out some columns, or name as the parent one column "
                "with few values.",
                option=Option("--parents", "parents"),
                needed=needed,
                limit=MAX_PAIR_COUNTS,
            )
        return np.zeros((parent_values, child_values, classes))

    def tally(self, codes: np.ndarray, rows: Rows) -> np.ndarray:
        """The tally of some rows. `codes` has a column for each child, with -1 for no value."""
        pairs, size = self.zeros(rows.classes), self.shape[1]
        starts = np.array([span.start for span in self.children.values()], np.int64)
        # Empty cells are counted in one place more on each axis, which is then dropped.
        children = np.where(codes < 0, size - starts, codes).astype(np.int32, order="C")
        for column, name in enumerate(self.children):
            if span := self.parents.get(name):
                values = span.stop - span.start
                # A parent's value and the class together act as the class of a naive tally.
                parent = np.where(codes[:, column] < 0, values, codes[:, column])
                labels = (parent * rows.classes + rows.labels).astype(np.int32)
                width = (values + 1) * rows.classes
                counts = count_cells(children, starts, size + 1, labels, rows.weights, width)
                counts = counts.reshape(size + 1, values + 1, rows.classes)
                pairs[span] = counts[:-1, :-1].swapaxes(0, 1)
        return pairs

    def moved(
        self, tally: np.ndarray, target: "PairLayout", positions: dict[str, np.ndarray]
    ) -> np.ndarray:
        """A tally in the target's layout, which may add, drop and reorder columns and values.

        `positions` gives, for each column of both, the new position of each old value.
        """
        old_parents, new_parents = _places(self.parents, target.parents, positions)
        old_children, new_children = _places(self.children, target.children, positions)
        moved, places = target.zeros(tally.shape[2]), np.ix_(new_parents, new_children)
        kept = tally.take(old_parents, 0).take(old_children, 1)
        if len(set(new_children.tolist())) == len(new_children):
            moved[places] = kept
        else:
            np.add.at(moved, places, kept)
        return moved


def _end_to_end(sizes: dict[str, int]) -> dict[str, slice]:
    spans, start = {}, 0
    for name, size in sizes.items():
        spans[name] = slice(start, start + size)
        start += size
    return spans


def _length(spans: dict[str, slice]) -> int:
    return max((span.stop for span in spans.values()), default=0)


def _places(
    old: dict[str, slice], new: dict[str, slice], positions: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The places on one axis of the values that stay, before and after the move."""
    places = np.full(_length(old), -1)
    for name in old.keys() & new.keys():
        places[old[name]] = new[name].start + positions[name]
    staying = np.flatnonzero(places >= 0)
    return staying, places[staying]


class DependentCategories(Categorical, tag="dependent"):
    """The naive counts serve a column that has no parent, and a row whose parent is unknown."""

    # SPODE's parent, or None for TAN.
    parent: str | None = None
    # The columns that had too many values to be in pairs.
    unpaired: list[str] = []  # noqa: RUF012
    # Laid out as `_layout` says.
    pairs: np.ndarray = blank()

    @classmethod
    def serves(cls, column: Column, setup: Setup) -> bool:
        return column.type == "category" and setup.settings.parents is not None

    @classmethod
    def for_columns(cls, columns: list[Column], setup: Setup) -> list[Self]:
        return [
            replace(term, parent=_named_parent(setup))
            for term in super().for_columns(columns, setup)
        ]

    def optional_settings(self) -> set[str]:
        return {"parents"} if len(self.columns) > 1 else set()

    @cached_property
    def _layout(self) -> PairLayout:
        sizes = {
            name: len(values)
            for name, values in self.categories().items()
            if values and name not in self.unpaired
        }
        return PairLayout.of(sizes, self.parent)

    def _with_unpaired(self, earlier: list[str]) -> Self:
        unpaired = [
            name
            for name, values in self.categories().items()
            # A hash may yet turn out to be one of the other values.
            if name in earlier or len(values) - sum(map(is_hash, values)) > MAX_PAIRED_VALUES
        ]
        return replace(self, unpaired=unpaired)

    def _pairs_for(self, target: Self, spellings: Spellings) -> np.ndarray:
        """Our counts of pairs, laid out for the target's columns and values."""
        ours, theirs = self.categories(), target.categories()
        if self._layout == target._layout and ours == theirs:
            return self.pairs
        positions = {
            name: positions_in(theirs[name], respell(ours[name], spellings.get(name, {})))
            for name in self._layout.children.keys() & target._layout.children.keys()
        }
        return self._layout.moved(self.pairs, target._layout, positions)

    def tally(self, rows: Rows) -> Self:
        term = super().tally(rows)._with_unpaired(self.unpaired)
        paired = [term._index[name] for name in term._layout.children]
        codes = np.maximum(term._cells(term._finder.find(rows.batch))[:, paired], -1)
        return replace(term, pairs=term._layout.tally(codes, rows))

    def merged(self, other: Self) -> Self:
        both = super().merged(other)._with_unpaired(self.unpaired + other.unpaired)
        return replace(both, pairs=self._pairs_for(both, {}) + other._pairs_for(both, {}))

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(super().regrouped(into, classes), pairs=regroup(self.pairs, into, classes))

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

    def _respelled(self, spellings: Spellings) -> Self:
        renamed = super()._respelled(spellings)
        return replace(renamed, pairs=self._pairs_for(renamed, spellings))

    def select(self, names: list[str]) -> Self:
        chosen = super().select(names)._with_unpaired(self.unpaired)
        return replace(chosen, pairs=self._pairs_for(chosen, {}))

    def check(self, classes: int) -> None:
        super().check(classes)
        require_array(self.pairs, (*self._layout.shape, classes))

    def parents(self) -> dict[str, str]:
        return self._parents

    @cached_property
    def _parents(self) -> dict[str, str]:
        paired = list(self._layout.children)
        if not self._layout.parents:
            return {}
        if self.parent is not None:
            return {name: self.parent for name in paired if name != self.parent}
        starts = np.array([span.start for span in self._layout.children.values()])
        tree = maximum_spanning_tree(conditional_mutual_information(self.pairs, starts))
        return {paired[child]: paired[parent] for child, parent in tree.items()}

    def parts(self) -> list[Columns]:
        parents = self._parents
        return [(parents[name], name) if name in parents else (name,) for name in self.columns]

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.columns)}

    @cached_property
    def _tables(self) -> list[LookupTable]:
        return [
            self._dependent_table(name) if name in self._parents else self._naive_table(column)
            for column, name in enumerate(self.columns)
        ]

    def forms(self) -> list[Form]:
        return list(self._tables)

    def _dependent_table(self, name: str) -> LookupTable:
        """The parent's cells by the column's cells by classes."""
        parent_name = self._parents[name]
        parent, own = (self._naive_table(self._index[column]) for column in (parent_name, name))
        counts = np.zeros((len(parent.counts), *own.counts.shape))
        pairs = self.pairs[self._layout.parents[parent_name], self._layout.children[name]]
        counts[:_UNSEEN, :_UNSEEN] = pairs
        totals = counts.sum(1, keepdims=True)

        evidence = log_frequencies(counts, totals, self.alpha, pairs.shape[1])
        silent = [_UNSEEN, _EMPTY] if self.unseen == "skip" else [_EMPTY]
        evidence[:, silent] = 0
        evidence[silent] = own.evidence

        counts[_EMPTY] = np.maximum(own.counts - counts.sum(0), 0)
        counts[:_UNSEEN, _EMPTY] = np.maximum(parent.counts - totals[:, 0], 0)[:_UNSEEN]
        return LookupTable(parent.axes + own.axes, evidence, counts)

    def _cells(self, found: FoundCategories) -> np.ndarray:
        """Rows by columns: the position of each cell's value, or _UNSEEN or _EMPTY."""
        cells = self._positions(found)
        sizes = np.diff(self._finder.starts)
        return np.where(cells < sizes + _UNSEEN, cells, cells - sizes)

    def _positions(self, found: FoundCategories) -> np.ndarray:
        """Rows by columns: each cell's position on its column's axis."""
        return found.slots_of_cells() - self._finder.starts[:-1]

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The evidence and the counts of all tables, end to end, and where each table starts."""
        classes = self.counts.shape[1]
        evidence = [table.evidence.reshape(-1, classes) for table in self._tables]
        counts = np.concatenate([table.counts.sum(-1).ravel() for table in self._tables])
        return padded(np.concatenate(evidence)), counts, np.cumsum([0, *map(len, evidence[:-1])])

    def _table_cells(self, found: FoundCategories) -> np.ndarray:
        """Rows by columns: the cell that each row reads in each column's flattened table."""
        cells, sizes = self._positions(found), np.diff(self._finder.starts)
        children = [self._index[name] for name in self._parents]
        parents = [self._index[name] for name in self._parents.values()]
        cells[:, children] += cells[:, parents] * sizes[children]
        return cells

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        found = self._finder.find(batch)
        evidence, _, starts = self._stacked
        add_cells(self._table_cells(found), starts, evidence, scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        evidence, _, starts = self._stacked
        return evidence[
            self._table_cells(self._finder.find(batch)) + starts, : self.counts.shape[1]
        ]

    def support(self, batch: Batch) -> np.ndarray:
        _, counts, starts = self._stacked
        return counts[self._table_cells(self._finder.find(batch)) + starts]

    def parameters(self, name: str) -> list[Line]:
        if name not in self._parents:
            return super().parameters(name)
        parent, values = self._parents[name], self.levels[self._index[name]]
        lines = []
        for parent_cell, parent_value in enumerate(self.levels[self._index[parent]]):
            for cell, value in enumerate(values):
                _, logs, formulas = self._factor(name, parent_cell, cell)
                lines.append(Line(f"{value} | {parent} = {parent_value}", np.exp(logs), formulas))
        return lines

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        factors = super().workings(row)
        cells = dict(
            zip(self.columns, self._cells(self._finder.find(row))[0].tolist(), strict=True)
        )
        for name, parent in self._parents.items():
            is_counted = cells[parent] >= 0 or (cells[parent], self.unseen) == (_UNSEEN, "count")
            if name in factors and is_counted:
                line = self._factor(name, cells[parent], cells[name])
                factors[name] = [line._replace(name=f"| {parent} = {row.cells(parent)[0]}")]
        return factors

    def _factor(self, name: str, parent_cell: int, cell: int) -> Line:
        table = self._tables[self._index[name]]
        counts = table.counts[parent_cell]
        values = counts[:_UNSEEN]
        formulas = fractions(counts[cell], values.sum(0), self.alpha, len(values))
        return Line("", table.evidence[parent_cell, cell], formulas)


def _named_parent(setup: Setup) -> str | None:
    """The column that the setting names, by its name or position. None stands for a tree."""
    wanted, option = setup.settings.parents, Option("--parents", "parents")
    if wanted == TREE:
        return None
    types = {column.name: column.type for column in setup.columns}
    if isinstance(wanted, int) and str(wanted) not in types and 0 <= wanted < len(types):
        wanted = setup.columns[wanted].name
    name = find_column(str(wanted), list(types), option)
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


def conditional_mutual_information(pair_counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """I(A; B | class) for each two columns, from the rows that have a value in both.

    `pair_counts` is values by values by classes, and each column's values begin at its start.
    With n the counts over the values a and b and the class k, and N the sum of them all:

        N I = sum n_abk log n_abk - sum n_ak log n_ak - sum n_bk log n_bk + sum n_k log n_k
    """
    value_by_column = np.add.reduceat(pair_counts, starts, axis=1)
    column_by_column = np.add.reduceat(value_by_column, starts, axis=0)
    stops = [*starts[1:], len(pair_counts)]
    # One column at a time, to spare a second array the size of the tally.
    joint = np.array(
        [
            np.add.reduceat(_sum_n_log_n(pair_counts[start:stop]).sum(0), starts)
            for start, stop in zip(starts, stops, strict=True)
        ]
    )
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

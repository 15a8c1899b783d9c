"""The tuned model's evidence from columns taken together: many small symmetric decision trees.

A symmetric tree asks every row the same few yes-or-no questions, so it is a look-up table with a
cell for each combination of answers. Each input is first turned into a *code* below 256: a number's
bin, or what an `Encoding` gives a category. A question, or *split*, is whether low < code <= high,
and the answer to split s is bit s of the cell's number.

Where training had no value like the row's, such as an empty cell or a later date, the answer is
unknown. The row then gets the mean of both answers' evidence, weighted by how often each was given.
"""

import math
from collections.abc import Callable, Set
from functools import cached_property, partial
from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.kernels.tallies import ratio, require
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import Axis, Categories, Form, LookupTable
from tallybayes.terms.shapley import shapley_values
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.correcting_term import Coder, CorrectingTerm, Recode
from tallybayes.terms.tuned.trees import EMPTY, add_trees

MAX_DEPTH = 8


class Encoding(msgspec.Struct, forbid_unknown_fields=True):
    """The code of each of a column's values, then of any other value, then of an empty cell."""

    column: str
    codes: list[Annotated[int, msgspec.Meta(ge=0, le=EMPTY)]]


class Interactions(CorrectingTerm, tag="interactions"):
    """Its inputs are the `features`, and then the `encodings`."""

    encodings: list[Encoding]
    # For each input: whether training had enough EMPTY codes for the splits to place them.
    places_empty: list[bool]
    # Trees by depth by (input, low, high). A tree that is not as deep ends with inputs of -1.
    splits: np.ndarray

    def parts(self) -> list[Columns]:
        columns = self._input_columns
        return [
            tuple(dict.fromkeys(columns[index] for index in inputs if index >= 0))
            for inputs in self._splits[:, :, 0].tolist()
        ]

    def check(self, classes: int) -> None:
        require(self.splits.ndim == 3 and self.splits.shape[2] == 3, "a tree has the wrong shape")
        trees, depth, _ = self.splits.shape
        require(trees > 0 and 0 < depth <= MAX_DEPTH, "a tree has the wrong shape")
        self._check_shared_fields(trees << depth, classes)
        require(all(len(feature.edges) < EMPTY for feature in self.features), "too many bins")
        for encoding in self.encodings:
            require(encoding.column in self.values, "a tree reads an unknown column")
            require(
                len(encoding.codes) == len(self.values[encoding.column]) + 2, "a value has no code"
            )
        require(len(self.places_empty) == len(self._input_columns), "an input is absent")
        inputs, lows, highs = self.splits.transpose(2, 0, 1)
        is_used = inputs >= 0
        require(((inputs >= -1) & (inputs < len(self.places_empty))).all(), "an unknown input")
        require(is_used[:, 0].all(), "a tree has no split")
        require((is_used[:, 1:] <= is_used[:, :-1]).all(), "a gap in a tree")
        require(((lows >= -1) & (lows < highs) & (highs <= EMPTY))[is_used].all(), "a bad split")
        require(np.array_equal(self._splits, self.splits), "a bad split")

    @cached_property
    def _input_columns(self) -> list[str]:
        return [own.column for inputs in (self.features, self.encodings) for own in inputs]

    @cached_property
    def _splits(self) -> np.ndarray:
        """As whole numbers, which a model file's arrays are not."""
        return self.splits.astype(np.int32)

    def _by_tree(self, table: np.ndarray) -> np.ndarray:
        """Trees by cells by classes."""
        return table.reshape(len(self.splits), -1, table.shape[1])

    @cached_property
    def _yes_shares(self) -> np.ndarray:
        """Trees by depth: the share of the training rows whose answer was yes."""
        rows = self._rows_in_cells[:, 0]
        bits = (np.arange(rows.shape[1])[:, None] >> np.arange(self.splits.shape[1])) & 1
        return ratio(np.einsum("tc,cd->td", rows, bits * 1.0), rows.sum(1, keepdims=True), 0.5)

    def mean_evidence(self) -> np.ndarray:
        """Trees by classes: what a row gets if every answer is unknown."""
        chances = np.ones((len(self.splits), 1))
        for yes in self._yes_shares.T[:, :, None]:
            chances = np.hstack([chances * (1 - yes), chances * yes])
        return np.einsum("tc,tck->tk", chances, self._by_tree(self.evidence))

    @cached_property
    def _is_unknown(self) -> np.ndarray:
        """Inputs by codes: whether no split can answer for that code."""
        is_unknown = np.zeros((len(self.places_empty), EMPTY + 1), bool)
        is_unknown[:, EMPTY] = np.logical_not(self.places_empty)
        for own, feature in zip(is_unknown, self.features, strict=False):
            own[feature.unseen] = True
        return is_unknown

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The classes that get any evidence, and trees by those by cells of it."""
        classes = np.flatnonzero(self.evidence.any(0))
        return classes, self._by_tree(self.evidence)[:, :, classes].transpose(0, 2, 1).copy()

    @cached_property
    def _coder(self) -> Coder:
        own_bins = np.array([*range(bins_per_feature(self.features) - 1), EMPTY], np.uint8)
        recodes = [Recode(index, index, own_bins) for index in range(len(self.features))]
        for target, encoding in enumerate(self.encodings, len(self.features)):
            recodes.append(Recode(encoding.column, target, np.array(encoding.codes, np.uint8)))
        return Coder(self, recodes)

    def _by_part(
        self, steps: np.ndarray, lines: np.ndarray, parts: int, width: int, batch: Batch
    ) -> np.ndarray:
        """Rows by parts by `width`: sums of the steps, as `add_trees` makes them."""
        out = np.empty((batch.rows, parts * width))
        for span, codes in self._coder.tiles(batch):
            sums = np.zeros((parts * width, codes.shape[1]))
            add_trees(codes, self._splits, self._is_unknown, self._yes_shares, steps, lines, sums)
            out[span] = sums.T
        return out.reshape(batch.rows, parts, width)

    @cached_property
    def _class_lines(self) -> np.ndarray:
        """Every tree adds to the same line for a class."""
        return np.tile(self._steps[0], (len(self.splits), 1))

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        scores += self._by_part(self._steps[1], self._class_lines, 1, scores.shape[1], batch)[:, 0]
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        (classes, steps), width = self._steps, self.evidence.shape[1]
        lines = np.arange(len(steps))[:, None] * width + classes
        return self._by_part(steps, lines, len(steps), width, batch)

    @cached_property
    def _rows_in_cells(self) -> np.ndarray:
        """Trees by 1 by cells, the shape of steps."""
        return self._by_tree(self.counts).sum(2)[:, None].copy()

    def support(self, batch: Batch) -> np.ndarray:
        lines = np.arange(len(self.splits))[:, None]
        return self._by_part(self._rows_in_cells, lines, len(lines), 1, batch)[..., 0]

    def shares(self, independent: bool) -> Callable[[Batch], np.ndarray]:
        """Gives rows by `columns` by classes: each column's Shapley values, summed over the trees.

        They are worked out here for every cell, so a row only looks them up.
        """
        (classes, steps), (trees, depth, _) = self._steps, self.splits.shape
        place_of = {name: place for place, name in enumerate(self.columns)}
        values = np.zeros((trees, depth, *steps.shape[1:]))
        places = np.zeros((trees, depth), np.int64)
        for tree, inputs in enumerate(self._splits[:, :, 0].tolist()):
            # As an array of twos, a tree's cells have the last level first.
            names = [self._input_columns[index] for index in reversed(inputs) if index >= 0]
            shape, cells = [2] * len(names), 1 << len(names)
            evidence = steps[tree, :, :cells].T.reshape(*shape, len(classes))
            rows = self._rows_in_cells[tree, 0, :cells].reshape(shape)
            shares = shapley_values(evidence, rows, names, independent)
            count = len(shares)
            values[tree, :count, :, :cells] = shares.reshape(count, cells, -1).swapaxes(1, 2)
            places[tree, :count] = [place_of[name] for name in dict.fromkeys(names)]
        width = self.evidence.shape[1]
        lines = (places[:, :, None] * width + classes).reshape(trees, -1)
        values = values.reshape(trees, -1, 1 << depth)
        return partial(self._by_part, values, lines, len(self.columns), width)

    def without(self, unknown: Set[str]) -> Self:
        """The trees with their questions on some columns taken out.

        The answers to those are averaged by how often training gave them.
        """
        (count, depth, _), classes = self.splits.shape, self.evidence.shape[1]
        is_known = [name not in unknown for name in self._input_columns]
        # A level that a tree does not use has the input -1.
        is_kept = np.append(is_known, False)[self._splits[:, :, 0]]
        order = np.argsort(~is_kept, 1, kind="stable")[:, :, None]
        splits = np.take_along_axis(np.where(is_kept[:, :, None], self.splits, -1), order, 1)

        def cells_of(is_asked: np.ndarray) -> np.ndarray:
            """Each cell's new number, in trees that ask only these questions."""
            answers = np.arange(1 << depth)[:, None] >> np.arange(depth) & 1
            bits = is_asked * (1 << is_asked.cumsum(1) >> 1)
            return (bits @ answers.T + (np.arange(count)[:, None] << depth)).ravel()

        kept, dropped, rows = cells_of(is_kept), cells_of(~is_kept), self.counts.sum(1)
        totals = rows.reshape(count, -1).sum(1).repeat(1 << depth)
        chances = ratio(np.bincount(dropped, rows)[dropped], totals, 0)[:, None]
        evidence, counts = np.zeros((2, len(rows), classes))
        np.add.at(evidence, kept, chances * self.evidence)
        np.add.at(counts, kept, self.counts)
        asks = is_kept.any(1)
        cells = asks.repeat(1 << depth)
        return replace(self, splits=splits[asks], evidence=evidence[cells], counts=counts[cells])

    def forms(self) -> list[Form]:
        return [self._form(tree) for tree in range(len(self.splits))]

    def _form(self, tree: int) -> LookupTable:
        """Each split is an axis. The table starts with a yes and a no on each, and is widened."""
        splits = [split for split in self._splits[tree].tolist() if split[0] >= 0]
        cells, classes = 1 << len(splits), self.evidence.shape[1]
        evidence, counts = (
            self._by_tree(table)[tree, :cells] for table in (self.evidence, self.counts)
        )
        axes: list[Axis] = []
        for split, yes_share in zip(splits, self._yes_shares[tree], strict=False):
            axis, answers, holders = self._axis(*split)
            yes = np.where(np.isnan(answers), yes_share, answers)
            # The lowest bit is next to the classes. It becomes an axis after those made so far.
            shape = -1, 2, math.prod(known.size for known in axes), classes
            chances, is_holder = np.stack([1 - yes, yes], 1), np.eye(axis.size)[:, holders]
            evidence = np.einsum("rbdk,cb->rdck", evidence.reshape(shape), chances)
            counts = np.einsum("rbdk,cb->rdck", counts.reshape(shape), is_holder)
            axes.append(axis)
        sizes = [*(axis.size for axis in axes), classes]
        return LookupTable(axes, evidence.reshape(sizes), counts.reshape(sizes))

    def _axis(self, index: int, low: int, high: int) -> tuple[Axis, np.ndarray, list[int]]:
        """A split as an axis, its answer in each cell (NaN if unknown), and the cells that hold
        the training rows that answered no and yes."""

        def answers_to(codes: list[int]) -> np.ndarray:
            array = np.array(codes)
            return np.where(self._is_unknown[index, array], np.nan, (low < array) & (array <= high))

        axis: Axis
        if index < len(self.features):
            edges = self.features[index].edges
            by_bin = np.nan_to_num(answers_to(list(range(len(edges) + 1))), nan=2)
            cuts = np.flatnonzero(np.diff(by_bin)).tolist()
            axis = self.features[index].axis([edges[code] for code in cuts])
            answers = answers_to([*cuts, len(edges), EMPTY])
            is_reached = np.ones(axis.size, bool)
        else:
            encoding = self.encodings[index - len(self.features)]
            of_slots = answers_to(encoding.codes)
            cells = np.nan_to_num(of_slots[:-1], nan=2).astype(int)
            # An unknown answer shares the last cell, unless an empty cell has a known one.
            needs_own = (cells == 2).any() and not np.isnan(of_slots[-1])
            answers = np.array([0, 1, *[np.nan] * int(needs_own), of_slots[-1]])
            values = self.values[encoding.column]
            axis = Categories(encoding.column, values, cells[:-1], int(cells[-1]), len(answers))
            is_reached = np.bincount(np.append(cells, axis.size - 1)) > 0
        holders = [int(np.argmax(is_reached & (answers == answer))) for answer in (0, 1)]
        return axis, answers, holders

"""Look-up tables over the training rows, and the terms that hold them.

Most are tallies of what the rest of the model gets wrong. Among the rows with one key, class k was
observed O_k times, where the model so far expects E_k, the sum of its probabilities. Then

    evidence for k = log((O_k + a) / (E_k + a))

That is the histograms' formula, with the model in place of the prior. So nothing is counted twice,
and a key that training never met gives no evidence.
"""

import math
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.hashing import mixed
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.hash_table import factorize
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.weights import WeightFit, as_evidence, probabilities_of, score_count
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.correction_tables import (
    KEY_LIMIT,
    CategoryAxis,
    CorrectionTables,
    NumberAxis,
    SparseTables,
    TableAxis,
    strides,
)
from tallybayes.terms.tuned.trees import EMPTY


class CodedAxis(NamedTuple):
    """An axis of a table, with each training row's cell on it."""

    axis: TableAxis
    cells: np.ndarray
    # What a number's axis reads. The axis learns the feature's place when its term is made.
    feature: Feature | None = None

    @classmethod
    def of_bins(
        cls, feature: Feature, bins: np.ndarray, cuts: np.ndarray | None = None
    ) -> "CodedAxis":
        """A cell for each of a feature's bins, or only the edges at the places `cuts`."""
        if cuts is None:
            return cls(
                NumberAxis(0, feature.edges), np.minimum(bins, len(feature.edges) + 1), feature
            )
        cell_of_bin = np.append(np.searchsorted(cuts, np.arange(EMPTY)), len(cuts) + 1)
        axis = NumberAxis(0, [feature.edges[cut] for cut in cuts])
        return cls(axis, cell_of_bin.astype(np.uint8).take(bins), feature)

    @classmethod
    def of_input(cls, coded: CodedRows, index: int) -> "CodedAxis":
        """A cell for each bin or value of an input."""
        if (place := index - len(coded.features)) < 0:
            return cls.of_bins(coded.features[index], coded.bins[index])
        axis = CategoryAxis(coded.columns[index], list(range(coded.sizes[index])))
        return cls(axis, coded.slots[place])

    @property
    def column(self) -> str:
        return self.feature.column if self.feature else getattr(self.axis, "column", "")

    @property
    def unseen(self) -> list[int]:
        """The cells for values and dates that training never saw, which must give no evidence."""
        if isinstance(self.axis, CategoryAxis):
            return [self.axis.size - 2]
        return [0, self.axis.size - 2] if self.feature and self.feature.unseen else []


class Table(NamedTuple):
    axes: list[CodedAxis]
    # The keys that are listed, in rising order.
    keys: np.ndarray
    # Both are keys by classes. The counts are for displays.
    evidence: np.ndarray
    counts: np.ndarray

    @classmethod
    def plain(cls, axis: CodedAxis, evidence: np.ndarray, rows: TrainingRows) -> "Table":
        """One axis, with evidence for each of its cells."""
        counts = _class_counts(axis.cells, rows.labels, rows.table_weights, *evidence.shape)
        return cls([axis], np.arange(len(evidence)), evidence, counts)


def _factors_of(axes: list[CodedAxis]) -> list[int]:
    """Every combination of cells gets a key of its own if there is room, and else a hash."""
    sizes = [own.axis.size for own in axes]
    if math.prod(sizes) <= KEY_LIMIT:
        return strides(sizes)
    return (mixed(np.arange(len(sizes))) % (KEY_LIMIT // sum(sizes) - 1) + 1).tolist()


def keys_of(axes: list[CodedAxis]) -> np.ndarray:
    """Each training row's key."""
    parts = (
        own.cells * np.int64(factor) for own, factor in zip(axes, _factors_of(axes), strict=True)
    )
    return reduce(np.add, parts)


class ErrorTallies:
    """The observed and the expected class counts under each key of some axes."""

    def __init__(
        self,
        axes: list[CodedAxis],
        labels: np.ndarray,
        weights: np.ndarray,
        probabilities: np.ndarray,
    ) -> None:
        keys = keys_of(axes)
        for own in axes:
            for cell in own.unseen:
                weights = weights * (own.cells != cell)
        self.axes, self._labels, self._probabilities = axes, labels, probabilities
        self._weights, self._classes = weights.astype(np.float32), probabilities.shape[1]
        # For each row, the number of its key; and for each key, its first row.
        self.ids, self._firsts = factorize(keys)
        self.keys = keys[self._firsts]
        # Keys by (observed, expected) by classes.
        self._sums = np.zeros((len(self.keys), 2, self._classes))
        _tally(self.ids, labels, self._weights, probabilities, 0, len(keys), 1.0, self._sums)

    def views(self, rows: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Pseudo-counts by scores by these rows: their evidence from the rows of other sets.

        `sets` names each row's fold or subject, and the rows of one set must stand together.
        """
        bounds = np.flatnonzero(np.r_[True, sets[1:] != sets[:-1], True])
        return self._evidence(rows, self._weights.take(rows), bounds)

    def _evidence(self, rows: np.ndarray, left_out: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """`left_out` is the weight that each of the rows takes out of the sums with its set."""
        pseudo_counts, scores = np.array(constants.TALLY_PSEUDO_COUNTS), score_count(self._classes)
        ratios = np.empty((len(pseudo_counts), scores, len(rows)), np.float32)
        ids, labels = self.ids.take(rows), self._labels.take(rows)
        probabilities, sums = self._probabilities.take(rows, 0), self._sums.copy()
        _ratios_without_sets(
            ids, labels, left_out, probabilities, bounds, sums, pseudo_counts, ratios
        )
        return np.log(ratios, out=ratios)

    def table(self, view_weights: np.ndarray, shown_weights: np.ndarray, most_keys: int) -> Table:
        """The keys that have the most rows. Each row adds its `shown_weights` to the counts."""
        sizes, kept = np.bincount(self.ids, self._weights), np.argsort(self.keys)
        kept = kept[sizes[kept] > 0]
        if len(kept) > most_keys:
            kept = kept[np.sort(np.argsort(-sizes[kept], kind="stable")[:most_keys])]
        nothing, one_set = np.zeros(len(kept), np.float32), np.array([0, len(kept)])
        views = self._evidence(self._firsts[kept], nothing, one_set)
        evidence = as_evidence(np.einsum("v,vkn->nk", view_weights, views))
        counts = _class_counts(self.ids, self._labels, shown_weights, len(sizes), self._classes)
        return Table(self.axes, self.keys[kept], evidence, counts.take(kept, 0))


def _class_counts(
    cells: np.ndarray, labels: np.ndarray, weights: np.ndarray, size: int, classes: int
) -> np.ndarray:
    """Cells by classes."""
    counts = np.bincount(cells * np.int64(classes) + labels, weights, size * classes)
    return counts.reshape(size, classes)


@kernel
def _tally(
    ids: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    start: int,
    stop: int,
    sign: float,
    sums: np.ndarray,
) -> None:
    """Add some rows to their keys' sums, or with a `sign` of -1 take them away."""
    for row in range(np.uint64(start), np.uint64(stop)):
        key, weight = np.uint32(ids[row]), sign * weights[row]
        sums[key, 0, np.uint32(labels[row])] += weight
        for k in range(probabilities.shape[1]):
            sums[key, 1, k] += weight * probabilities[row, k]


@kernel
def _ratios_without_sets(
    ids: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
    pseudo_counts: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Fill `ratios` with (O + a) / (E + a), while each set in turn is taken out of the sums.

    Set i is the rows from `bounds[i]` up to `bounds[i + 1]`.
    """
    first_scored = sums.shape[2] - ratios.shape[1]
    for index in range(len(bounds) - 1):
        start, stop = bounds[index], bounds[index + 1]
        _tally(ids, labels, weights, probabilities, start, stop, -1.0, sums)
        for row in range(np.uint64(start), np.uint64(stop)):
            key = np.uint32(ids[row])
            for view in range(len(pseudo_counts)):
                a = pseudo_counts[view]
                # Of two classes, the second is scored against the first.
                top, bottom = (sums[key, 1, 0] + a, sums[key, 0, 0] + a) if first_scored else (1, 1)
                for score in range(ratios.shape[1]):
                    k = np.uint64(first_scored + score)
                    ratios[view, score, row] = (
                        top * (sums[key, 0, k] + a) / (bottom * (sums[key, 1, k] + a))
                    )
        _tally(ids, labels, weights, probabilities, start, stop, 1.0, sums)


def tally_special_codes(coded: CodedRows, scores: np.ndarray) -> tuple[list[Table], np.ndarray]:
    """Tables that give each special code its own rate, whatever weight its column's trend has."""
    rows, tables = coded.rows, []
    for index in (index for index, feature in enumerate(coded.features) if feature.special):
        axis = CodedAxis.of_input(coded, index)
        evidence = np.zeros((axis.axis.size, rows.classes))
        for cell in coded.features[index].special_bins:
            own = axis.cells == cell
            observed = np.bincount(rows.labels[own], rows.observations[own], rows.classes)
            expected = rows.observations[own] @ probabilities_of(scores[own])
            evidence[cell] = np.log((observed + 1) / (expected + 1))
        # One code may stand in many columns of the same rows, and must count only once.
        scores = scores + evidence[axis.cells]
        tables.append(Table.plain(axis, evidence, rows))
    return tables, scores


def tally_errors(
    coded: CodedRows, histograms: FoldHistograms, scores: np.ndarray, single_columns: bool
) -> tuple[list[Table], np.ndarray]:
    """Tables for passing dates and for pairs of many-valued columns, and the scores with them.

    Trees find those too slowly or not at all, since they can tell only a few values apart.
    """
    rows = coded.rows
    keys = [[axis] for index in coded.passing for axis in _days_and_periods(coded, index)]
    keys += [] if single_columns else _pairs(coded, histograms)
    keys = keys[: constants.MAX_VIEW_ENTRIES // scores.size]
    if not keys or rows.classes == 1:
        return [], scores
    probabilities = np.ascontiguousarray(probabilities_of(scores))
    every_row = np.arange(len(scores))
    fold_of_row = np.repeat(range(len(rows.folds)), [own.stop - own.start for own in rows.folds])
    tallies = [ErrorTallies(axes, rows.labels, rows.observations, probabilities) for axes in keys]
    views = np.concatenate([own.views(every_row, fold_of_row) for own in tallies])
    fit = WeightFit(rows.labels, rows.observations, rows.classes, offset=scores)
    chance = constants.CHANCE_NATS + constants.CHANCE_NATS_PER_VIEW * len(views)
    fit.add_stage(views, constants.VIEW_RIDGE, chance)
    weights = fit.weights[0].reshape(len(keys), -1)
    used = np.flatnonzero(weights.any(1))
    most_keys = constants.KEY_BUDGET // (max(len(used), 1) * rows.classes)
    tables = [tallies[index].table(weights[index], rows.table_weights, most_keys) for index in used]
    return tables, fit.scores


def _days_and_periods(coded: CodedRows, index: int) -> list[CodedAxis]:
    """A passing date in its own bins, and in ever longer periods."""
    feature, last = coded.features[index], len(coded.features[index].edges) - 1
    steps = [step for step in constants.PERIOD_BINS if step == 1 or step < last / 2]
    cuts = (np.append(np.arange(0, last, step), last) for step in steps)
    return [CodedAxis.of_bins(feature, coded.bins[index], own) for own in cuts]


def _pairs(coded: CodedRows, histograms: FoldHistograms) -> list[list[CodedAxis]]:
    """Pairs of the strongest categories and passing dates, where one has many values."""
    sizes = coded.sizes
    inputs = [
        index
        for index in histograms.usable[np.argsort(-histograms.significance[0, histograms.usable])]
        if (index >= len(coded.features) or index in coded.passing)
        and sizes[index] > constants.FEW_VALUES
        and index not in coded.monotone_codes
    ][: constants.PAIRED_COLUMNS]
    pairs = [
        pair for pair in combinations(inputs, 2) if sizes[list(pair)].max() > constants.MANY_VALUES
    ]
    axes = {index: CodedAxis.of_input(coded, index) for pair in pairs for index in pair}
    return [[axes[index] for index in pair] for pair in pairs]


def table_terms(tables: list[Table], coded: CodedRows) -> list[Term]:
    """A term for the tables of one axis each, and a sparse one for the others."""
    terms: list[Term] = []
    if plain := [table for table in tables if len(table.axes) == 1]:
        terms.append(CorrectionTables(**_fields(_with_every_cell(plain), coded)))
    if others := [table for table in tables if len(table.axes) > 1]:
        terms.append(sparse_term(SparseTables, others, coded))
    return terms


def sparse_term(kind: type[SparseTables], tables: list[Table], coded: CodedRows) -> Term:
    factors = [_factors_of(table.axes) for table in tables]
    keys = [table.keys.astype(float) for table in tables]
    return kind(**_fields(tables, coded), factors=factors, keys=keys)


def _with_every_cell(tables: list[Table]) -> list[Table]:
    """The same evidence with every cell listed, and one table for each distinct axis."""
    joined: dict[object, Table] = {}
    for (own,), keys, evidence, counts in tables:
        blank = np.zeros((2, own.axis.size, evidence.shape[1]))
        key = id(own.feature), repr(own.axis)
        table = joined.setdefault(key, Table([own], np.arange(own.axis.size), *blank))
        table.evidence[keys] += evidence
        table.counts[keys] = counts
    return list(joined.values())


def _fields(tables: list[Table], coded: CodedRows) -> dict[str, Any]:
    """The fields that all terms of tables start with."""
    axes = [own for table in tables for own in table.axes]
    features = {id(own.feature): own.feature for own in axes if own.feature}
    places = {key: place for place, key in enumerate(features)}
    known = coded.categories.categories() if coded.categories else {}

    def placed(own: CodedAxis) -> TableAxis:
        return replace(own.axis, feature=places[id(own.feature)]) if own.feature else own.axis

    return {
        "columns": list(dict.fromkeys(own.column for own in axes)),
        "features": list(features.values()),
        "values": {
            own.column: known[own.column] for own in axes if isinstance(own.axis, CategoryAxis)
        },
        "evidence": np.concatenate([table.evidence for table in tables], dtype=float),
        "counts": np.concatenate([table.counts for table in tables]),
        "tables": [list(map(placed, table.axes)) for table in tables],
    }

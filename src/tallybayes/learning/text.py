"""Learning from texts and sparse matrices: their leave-one-out views, and corrections to them."""

import dataclasses
import math
from functools import partial
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.learning.blending import FEW_ROWS
from tallybayes.learning.copies import Observations
from tallybayes.learning.passes import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.weights import Fit, as_scores
from tallybayes.tables.batch import Batch
from tallybayes.tables.schema import Column
from tallybayes.tables.rows import Rows, Source
from tallybayes.terms.entries import matrix_entries
from tallybayes.terms.kernel import kernel
from tallybayes.terms.keyed import Keyed, KeyedRows
from tallybayes.terms.phrases import MAX_CELLS, SHARP, SMOOTH, Phrases, Reading
from tallybayes.terms.readings import EMPTY, TEXT_WAYS, Matrix, Texts, Way

# Weights are learned on at most about this many bytes of text, or a sixth as many counts.
_SAMPLE_BYTES = 16_000_000
_BYTES_PER_COUNT = 6
_FEWEST_ROWS = 200
_RIDGE = 0.3
# Views get no weight unless they save this many nats, which chance seldom does.
_CHANCE = 3.0
# A few rows can prove nothing, so there an unproven column keeps this weight over its rows.
_BENEFIT_OF_DOUBT = 1.5
# A row corrects only its few largest residuals, and none below the least.
_RESIDUALS, _LEAST_RESIDUAL = 4, 0.02
# A correction is shrunk as if this many more rows held the feature and were wholly wrong.
_SHRINKAGE = 6.0
# The commonest words, and as many pairs, are kept by name.
_LISTED = 1500


class _Read(NamedTuple):
    """The sample as one reading of one term sees it."""

    term: int
    reading: Reading
    rows: KeyedRows
    # The names of its commonest features.
    listed: list[str]


class Drafts(NamedTuple):
    """Terms whose views are in a fit. Their weights are known once the fit is complete."""

    terms: list[Phrases]
    # For each reading: its term, and itself with corrections that have no weight yet.
    readings: list[tuple[int, Reading]]
    first_stage: int

    def notes(self) -> list[str]:
        return [note for term in self.terms for note in term.tidied(set())[1]]

    def weighted(self, fit: Fit) -> list[Phrases]:
        if not self.terms:
            return []
        first, second = fit.fitted[self.first_stage : self.first_stage + 2]
        of_views, of_corrections = np.split(second, [len(first)])
        weights = np.column_stack([(first + of_views).reshape(-1, 2), of_corrections]).tolist()
        kept: list[list[Reading]] = [[] for _ in self.terms]
        for (at, reading), (sharp, smooth, corrected) in zip(self.readings, weights, strict=True):
            table = reading.corrections
            corrections = Keyed(table.codes, corrected * table.values) if corrected else Keyed()
            kept[at].append(replace(reading, sharp=sharp, smooth=smooth, corrections=corrections))
        return list(map(_trimmed, self.terms, kept))


def _trimmed(term: Phrases, readings: list[Reading]) -> Phrases:
    """The term with the readings that have weight, and the first, which `profile` counts by."""
    used = [bool(it.sharp or it.smooth or len(it.corrections.codes)) for it in readings]
    first, *others = readings
    if not any(used) and term.independent_rows < FEW_ROWS:
        first = replace(first, sharp=_BENEFIT_OF_DOUBT / (term.independent_rows + 1))
    return replace(term, readings=[first, *compress(others, used[1:])])


def _sparse(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.type in ("text", "counts")]


def affordable_rows(source: Source, runner: Runner, rows: int) -> int:
    """As many rows for the sample, or fewer if the first part shows that its texts are long."""
    if not (columns := _sparse(source.columns)):
        return rows
    first = dataclasses.replace(source, parts=list(islice(source.parts, 1)))
    size = runner.reduce(partial(_bytes_per_row, columns), max, first, "Sampling")
    return min(rows, max(int(_SAMPLE_BYTES / max(size, 1)), _FEWEST_ROWS))


def _bytes_per_row(columns: list[Column], rows: Rows) -> float:
    batch = rows.batch
    if columns[0].type == "counts":
        return batch.counts().nnz * _BYTES_PER_COUNT / max(batch.rows, 1)
    batch = batch.take(np.arange(0, batch.rows, batch.rows // 500 + 1))
    text = "".join(text for column in columns for text in batch.texts(column.name))
    return len(text.encode("utf-8", "replace")) / max(batch.rows, 1)


def add_texts(
    table: Survey, seen: Observations, fit: Fit, source: Source, runner: Runner, copies: float
) -> Drafts:
    """Tally the text columns and add two stages to the fit: their views, and corrections.

    `seen` are the fit's rows. If they have copies outside the sample, `copies` is the weight of
    a row with all of them, and otherwise it is zero.
    """
    first_stage, batch = len(fit.fitted), table.sample.batch
    if not (columns := _sparse(table.columns)):
        return Drafts([], [], first_stage)
    if len(seen.rows) < batch.rows:
        batch = batch.take(seen.rows)
    terms, reads = [], []
    counts = np.bincount(fit.labels, seen.counts * seen.held, fit.classes)
    for at, column in enumerate(columns):
        term = _blank_term(column, batch, counts, seen.unit)
        ways = ["counts"] if term.features else list(TEXT_WAYS)
        found = list(runner.map(partial(_read, at, term.read(batch), seen, fit), ways))
        listed = list(dict.fromkeys(name for it in found for name in it.listed if name != EMPTY))
        terms.append(replace(term, readings=[it.reading for it in found], listed=listed))
        reads += found
    if not math.isclose(terms[0].rows.sum(), table.tally.class_counts.sum(), rel_tol=1e-12):
        terms = [_with_unit(term, copies or term.unit) for term in terms]
        terms = tally_source(source, terms, runner, table.tally.classes).terms or []
    readings = [reading for term in terms for reading in term.readings]
    if copies:
        # A copy that cannot be left out would vouch for its row, so the sample's tallies are used.
        rows = seen.counts.sum()
    else:
        rows = terms[0].independent_rows
        reads = [it._replace(reading=each) for it, each in zip(reads, readings, strict=True)]

    count_views = partial(_count_views, rows, seen.held, fit)
    views = np.concatenate(list(runner.map(count_views, reads)))
    fit.add(views, _RIDGE, _CHANCE)
    corrected = list(runner.map(partial(_correct, _largest_residuals(fit), seen), reads))
    # The first views come again, so that they can be weighed anew beside the corrections.
    fit.add(np.concatenate([views, *(view[None] for _, view in corrected)]), _RIDGE, _CHANCE)
    drafts = [
        (read.term, replace(reading, corrections=corrections))
        for read, reading, (corrections, _) in zip(reads, readings, corrected, strict=True)
    ]
    return Drafts(terms, drafts, first_stage)


def _blank_term(column: Column, batch: Batch, rows: np.ndarray, unit: float) -> Phrases:
    if column.type == "text":
        return Phrases([column.name], [], rows, unit)
    sizes = np.abs(matrix_entries(batch, batch.width, signed=True).values)
    sizes = sizes[sizes > 0]
    scale = float(np.median(sizes[:: len(sizes) // 10_000 + 1])) if len(sizes) else 1.0
    return Phrases([column.name], [], rows, unit, batch.width, scale)


def _with_unit(term: Phrases, unit: float) -> Phrases:
    readings = [replace(it, unit=it.unit * unit / term.unit) for it in term.readings]
    return replace(term, readings=readings, unit=unit)


def _read(term: int, read: Texts | Matrix, seen: Observations, fit: Fit, way: Way) -> _Read:
    stream = read.stream(way)
    rows, places = stream.gathered()
    length = np.average(np.diff(rows.entries.bounds), weights=seen.counts)
    blank = Reading(way, seen.unit / math.sqrt(1 + length), Keyed(), np.zeros(0))
    reading = blank.tally(rows, fit.labels, seen.counts * seen.held, fit.classes)
    if way not in ("words", "pairs"):
        return _Read(term, reading, rows, [])
    uses, where = np.bincount(rows.entries.ids), np.empty(len(rows.keys), np.int32)
    where[rows.entries.ids] = places
    common = np.flatnonzero(uses > (way == "pairs"))
    common = common[np.argsort(-uses[common], kind="stable")[:_LISTED]]
    return _Read(term, reading, rows, read.names(stream.tags[where[common]]))


def _count_views(rows: float, held: np.ndarray, fit: Fit, read: _Read) -> np.ndarray:
    """The sharp and the smooth view, as `Reading.evidence` would give them without each row."""
    reading, counts = read.reading, read.reading.counts
    views = np.zeros((len(held), fit.classes, 2))
    _count_without_row(
        *read.rows.entries,
        fit.labels.astype(np.int64),
        held,
        counts.spans(read.rows.keys),
        counts.classes,
        np.column_stack([reading.views(rows), counts.values, counts.cell_totals()]),
        *reading.pseudo_counts(rows),
        rows,
        reading.unit,
        views,
    )
    views -= views.mean(1, keepdims=True)
    return np.ascontiguousarray(as_scores(views.T, axis=1), np.float32)


def _largest_residuals(fit: Fit) -> np.ndarray:
    """Rows by scores, for one observation, with zero for those too small to learn from."""
    residuals = np.ascontiguousarray((fit.residuals() / fit.counts).T, np.float64)
    sizes, least = np.abs(residuals), np.full((len(residuals), 1), _LEAST_RESIDUAL)
    if fit.width > _RESIDUALS:
        least = np.maximum(least, np.partition(sizes, -_RESIDUALS - 1)[:, [-_RESIDUALS - 1]])
    return residuals * (sizes > least)


def _correct(residuals: np.ndarray, seen: Observations, read: _Read) -> tuple[Keyed, np.ndarray]:
    """One shrunken Newton step for each feature and class, and its view without each row."""
    at, scores = np.nonzero(residuals)
    pulls, (entries, keys) = residuals[at, scores], read.rows
    slopes = Keyed.totalled(read.rows, at, scores, pulls * seen.counts[at])
    squares = KeyedRows(entries._replace(values=entries.values**2), keys)
    curvatures = Keyed.totalled(squares, at, scores, pulls**2 * seen.counts[at])
    curvatures = curvatures.bounded(MAX_CELLS)[0]
    sums = np.column_stack([slopes.at(curvatures.codes), curvatures.values])
    typical = read.reading.unit / seen.unit
    shrinkage = _SHRINKAGE * typical**2
    view = np.zeros(residuals.shape)
    _correct_without_row(
        *entries, residuals, curvatures.spans(keys), curvatures.classes, sums, shrinkage, view
    )
    # With two classes the one score is the second class's.
    steps = typical * sums[:, 0] / (sums[:, 1] + shrinkage)
    corrections = Keyed(curvatures.codes + (len(read.reading.masses) == 2), steps)
    return corrections, (typical * view.T).astype(np.float32)


@kernel
def _count_without_row(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    held: np.ndarray,
    spans: np.ndarray,
    classes: np.ndarray,
    cells: np.ndarray,
    pseudo_counts: np.ndarray,
    rate: float,
    rows: float,
    unit: float,
    views: np.ndarray,
) -> None:
    """A line of `cells` is the sharp view, the smooth view, the count and the feature's total."""
    scale = 1 / math.log(rows + 2)
    for row in range(len(labels)):
        label, mass = labels[row], 0.0
        for at in range(bounds[row], bounds[row + 1]):
            mass += values[at]
        pseudo_count = max(pseudo_counts[label] - rate * held[row] * mass, rate * unit)
        for at in range(bounds[row], bounds[row + 1]):
            start, stop = spans[ids[at], 0], spans[ids[at], 1]
            value, own = values[at], values[at] * held[row]
            if start == stop or cells[start, 3] <= own:
                continue
            rare = value * scale * math.log(1 + rows * unit / (cells[start, 3] - own + unit))
            for cell in range(start, stop):
                k, sharp, smooth = classes[cell], cells[cell, 0], cells[cell, 1]
                if k == label:
                    ratio = max(cells[cell, 2] - own, 0) / pseudo_count
                    sharp, smooth = math.log(1 + ratio / SHARP), math.log(1 + ratio / SMOOTH)
                views[row, k, 0] += rare * sharp
                views[row, k, 1] += value * smooth


@kernel
def _correct_without_row(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
    spans: np.ndarray,
    classes: np.ndarray,
    sums: np.ndarray,
    shrinkage: float,
    view: np.ndarray,
) -> None:
    for row in range(len(residuals)):
        for at in range(bounds[row], bounds[row + 1]):
            value = values[at]
            for cell in range(spans[ids[at], 0], spans[ids[at], 1]):
                k = classes[cell]
                own = value * residuals[row, k]
                curvature = max(sums[cell, 1] - own * own, 0) + shrinkage
                view[row, k] += value * (sums[cell, 0] - own) / curvature

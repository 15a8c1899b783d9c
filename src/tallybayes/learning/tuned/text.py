"""Learning from texts and sparse matrices: their leave-one-out views, and corrections to them."""

import dataclasses
import math
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.kernels.compiler import kernel
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned.blending import FEW_ROWS
from tallybayes.learning.tuned.copies import Observations
from tallybayes.learning.tuned.weights import Fit, as_scores
from tallybayes.terms.tuned.text import MAX_CELLS, SHARP, SMOOTH, Reading, TunedText
from tallybayes.text.ngrams import EMPTY, MATRIX_WAYS, TEXT_WAYS, Matrix, Texts
from tallybayes.text.sparse_rows import matrix_rows
from tallybayes.text.sparse_table import Keyed, KeyedRows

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
    """The sample as one reading sees it."""

    rows: KeyedRows
    # With the tally of every row, and with the tally that the views are taken from.
    reading: Reading
    viewed: Reading
    # The names of its commonest features.
    listed: list[str]


class Drafts(NamedTuple):
    """Terms whose views are in a fit. Their weights are known once the fit is complete."""

    terms: list[TunedText]
    first_stage: int

    def notes(self) -> list[str]:
        return [note for term in self.terms for note in term.tidied(set())[1]]

    def weighted(self, fit: Fit) -> list[TunedText]:
        if not self.terms:
            return []
        first, second = fit.fitted[self.first_stage : self.first_stage + 2]
        of_views, of_corrections = np.split(second, [len(first)])
        lines = iter(np.column_stack([(first + of_views).reshape(-1, 2), of_corrections]).tolist())
        return [_weighted(term, list(islice(lines, len(term.readings)))) for term in self.terms]


def _weighted(term: TunedText, weights: list[list[float]]) -> TunedText:
    """The term with the readings that have weight, and the first, which `profile` counts by."""
    if not np.any(weights) and term.independent_rows < FEW_ROWS:
        weights[0][0] = _BENEFIT_OF_DOUBT / (term.independent_rows + 1)
    kept: list[Reading] = []
    for reading, (sharp, smooth, corrected) in zip(term.readings, weights, strict=True):
        if sharp or smooth or corrected or not kept:
            steps = reading.corrections
            steps = Keyed(steps.codes, corrected * steps.values) if corrected else Keyed()
            kept.append(replace(reading, sharp=sharp, smooth=smooth, corrections=steps))
    return replace(term, readings=kept)


def _sparse(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.type in ("text", "counts")]


def affordable_rows(source: Source, runner: Runner, rows: int) -> int:
    """As many rows for the sample, or fewer if the first part shows that its texts are long."""
    if not (columns := _sparse(source.columns)):
        return rows
    first = dataclasses.replace(source, parts=list(islice(source.parts, 1)))
    size = runner.reduce(partial(_bytes_per_row, columns), max, first, "Sampling")
    # A large table is streamed, and its parts need their share of memory.
    room = _SAMPLE_BYTES // (1 if size * source.rows < 4 * _SAMPLE_BYTES else 2)
    return min(rows, max(int(room / max(size, 1)), _FEWEST_ROWS))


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
        return Drafts([], first_stage)
    if len(seen.rows) < batch.rows:
        batch = batch.take(seen.rows)
    class_counts = table.tally.class_counts
    terms = [_blank_term(it, batch, class_counts, copies or seen.unit) for it in columns]
    whole = math.isclose((seen.counts * seen.held).sum(), class_counts.sum(), rel_tol=1e-12)
    if not whole:
        terms = tally_source(source, terms, runner, table.tally.classes).terms or []
    # A copy that cannot be left out would vouch for its row, so then the sample is viewed alone.
    alone = whole or copies > 0
    # The sample is on this machine, even where the table is on a cluster. Beside the tallies of
    # a much larger table, there is memory for only one reading at a time.
    threads = Runner(runner.jobs if source.rows < 10 * batch.rows else 1)
    by_term = [
        list(threads.map(partial(_read, it, it.read(batch), seen, fit, alone), it.readings))
        for it in terms
    ]
    reads = [read for found in by_term for read in found]

    rows = seen.counts.sum() if alone else terms[0].independent_rows
    views = np.concatenate(list(threads.map(partial(_count_views, rows, seen.held, fit), reads)))
    fit.add(views, _RIDGE, _CHANCE)
    corrected = list(threads.map(partial(_correct, _largest_residuals(fit), seen), reads))
    # The first views come again, so that they can be weighed anew beside the corrections.
    fit.add(np.concatenate([views, *(view[None] for _, view in corrected)]), _RIDGE, _CHANCE)

    steps = (corrections for corrections, _ in corrected)
    for at, found in enumerate(by_term):
        readings = [replace(it.reading, corrections=next(steps)) for it in found]
        listed = dict.fromkeys(name for it in found for name in it.listed if name != EMPTY)
        terms[at] = replace(terms[at], readings=readings, listed=list(listed))
    return Drafts(terms, first_stage)


def _blank_term(column: Column, batch: Batch, rows: np.ndarray, unit: float) -> TunedText:
    if column.type == "text":
        return TunedText([column.name], list(map(Reading, TEXT_WAYS)), rows, unit)
    sizes = np.abs(matrix_rows(batch, batch.width).check(signed=True).values)
    sizes = sizes[sizes > 0]
    scale = float(np.median(sizes[:: len(sizes) // 10_000 + 1])) if len(sizes) else 1.0
    return TunedText([column.name], list(map(Reading, MATRIX_WAYS)), rows, unit, batch.width, scale)


def _read(
    term: TunedText,
    read: Texts | Matrix,
    seen: Observations,
    fit: Fit,
    alone: bool,
    reading: Reading,
) -> _Read:
    gathered, listed = read.gathered(reading.way), []
    rows = gathered.rows
    if reading.way in ("words", "pairs"):
        uses, where = np.bincount(rows.entries.ids), np.empty(len(rows.keys), np.int32)
        where[rows.entries.ids] = np.arange(len(rows.entries.ids), dtype=np.int32)
        common = np.flatnonzero(uses > (reading.way == "pairs"))
        common = common[np.argsort(-uses[common], kind="stable")[:_LISTED]]
        listed = read.names(gathered.tags(where[common]))
    typical = 1 / math.sqrt(1 + np.average(np.diff(rows.entries.bounds), weights=seen.counts))
    viewed = replace(reading, unit=seen.unit * typical)
    if alone:
        viewed = viewed.tally(rows, fit.labels, seen.counts * seen.held, fit.classes)
    is_blank = not reading.masses.size
    return _Read(
        rows, replace(viewed if is_blank else reading, unit=term.unit * typical), viewed, listed
    )


def _count_views(rows: float, held: np.ndarray, fit: Fit, read: _Read) -> np.ndarray:
    """The sharp and the smooth view, as `Reading.evidence` would give them without each row."""
    reading, counts = read.viewed, read.viewed.counts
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
    typical = read.viewed.unit / seen.unit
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

"""The correcting stage of the fit: boosted trees, made into a term of the model."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.boosting import Forest, boost
from tallybayes.learning.tuned.folds import TrainingRows, pieces_of
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.search_inputs import SearchInputs, search_inputs
from tallybayes.learning.tuned.tables import CodedAxis, Table
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.correction_tables import CategoryAxis
from tallybayes.terms.tuned.interactions import Encoding, Interactions
from tallybayes.terms.tuned.trees import EMPTY, find_cells

_TREES_PER_TASK = 25


class Corrected(NamedTuple):
    """The trees' mean evidence moves to the `base`, so that an unknown value says nothing."""

    # The interactions; or, for trees that each read one input, a table for each input.
    terms: list[Term]
    tables: list[Table]
    base: np.ndarray
    # For the first rows, rows by classes: their scores from what did not learn from them.
    held_out: np.ndarray


def learn_corrections(
    coded: CodedRows,
    histograms: FoldHistograms,
    scores: np.ndarray,
    pairs: int | None,
    threads: Runner,
) -> Corrected:
    """Trees that correct the `scores` so far, which are rows by classes.

    The trees are worked on in `threads`, which pays even where `rows.threads` is a single thread.
    """
    rows = coded.rows
    can_learn = rows.classes > 1 and len(coded.usable) and len(rows.folds) > 1
    inputs = search_inputs(coded, histograms) if can_learn else None
    forest = inputs and boost(rows, inputs, scores, pairs, threads)
    if not (inputs and forest):
        return Corrected([], [], np.zeros(rows.classes), scores)
    held_out = scores[: len(forest.held_out)] + forest.held_out
    if pairs != 0:
        term, base = _interactions(forest, inputs, coded, threads)
        return Corrected([term], [], base, held_out)
    by_code, base = _evidence_by_code(forest, inputs, rows)
    tables = [_table(inputs, index, own, rows) for index, own in sorted(by_code.items())]
    return Corrected([], tables, base, held_out)


def _interactions(
    forest: Forest, inputs: SearchInputs, coded: CodedRows, threads: Runner
) -> tuple[Interactions, np.ndarray]:
    """With only the inputs that the trees use; and the mean that was taken out."""
    rows, codes, weights = coded.rows, inputs.coded.codes, coded.rows.table_weights
    trees, scores, cells = forest.steps.shape
    evidence, counts = np.zeros((2, trees, cells, rows.classes))
    evidence[:, :, -scores:] = forest.steps.transpose(0, 2, 1)

    def count(some: slice) -> None:
        _count_cells(codes, forest.splits[some], rows.labels, weights, counts[some])

    list(threads.map(count, pieces_of(slice(0, trees), _TREES_PER_TASK)))

    splits = forest.splits.copy()
    is_split = splits[:, :, 0] >= 0
    used, splits[is_split, 0] = np.unique(splits[is_split, 0], return_inverse=True)
    sources = [inputs.sources[index] for index in used]
    encodings = [source for source in sources if isinstance(source, Encoding)]
    values = coded.categories.categories() if coded.categories else {}
    term = Interactions(
        columns=list(dict.fromkeys(source.column for source in sources)),
        features=[source for source in sources if isinstance(source, Feature)],
        values={encoding.column: values[encoding.column] for encoding in encodings},
        evidence=evidence.reshape(-1, rows.classes),
        counts=counts.reshape(-1, rows.classes),
        encodings=encodings,
        places_empty=[_knows_empty(codes[index]) for index in used],
        splits=splits,
    )
    means = term.mean_evidence()
    centred = (evidence - means[:, None]).reshape(-1, rows.classes)
    return replace(term, evidence=centred), means.sum(0)


def _evidence_by_code(
    forest: Forest, inputs: SearchInputs, rows: TrainingRows
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """For trees of one input each: codes by classes for each input, and the mean taken out."""
    input_count, classes = forest.splits[:, :, 0].max() + 1, rows.classes
    every_code = np.tile(np.arange(EMPTY + 1, dtype=np.uint8), (input_count, 1))
    cells, sums = np.empty(EMPTY + 1, np.uint8), dict[int, np.ndarray]()
    for tree, steps in enumerate(forest.steps):
        find_cells(every_code, forest.splits, tree, cells)
        evidence = sums.setdefault(int(forest.splits[tree, 0, 0]), np.zeros((EMPTY + 1, classes)))
        evidence[:, -len(steps) :] += steps.T[cells]

    base = np.zeros(classes)
    for index, evidence in sums.items():
        codes = inputs.coded.codes[index]
        mean = np.average(evidence, 0, np.bincount(codes, rows.table_weights, len(evidence)))
        evidence -= mean
        base += mean
        if not _knows_empty(codes):
            evidence[EMPTY] = 0
        if isinstance(source := inputs.sources[index], Feature):
            evidence[source.unseen] = 0
    return sums, base


def _knows_empty(codes: np.ndarray) -> bool:
    """Whether enough rows were empty for the trees to have learned what that says."""
    return bool(np.count_nonzero(codes == EMPTY) >= constants.FEW_ROWS)


def _table(inputs: SearchInputs, index: int, evidence: np.ndarray, rows: TrainingRows) -> Table:
    """One input's evidence by code, as a table with a cell for each code that it can have."""
    source, codes = inputs.sources[index], inputs.coded.codes[index]
    if isinstance(source, Feature):
        axis = CodedAxis.of_bins(source, codes)
        code_of_cell = [*range(len(source.edges) + 1), EMPTY]
    else:
        *of_values, of_empty = source.codes
        distinct, cells = np.unique(of_values, return_inverse=True)
        code_of_cell = [*distinct.tolist(), of_empty]
        # An empty category may share its code with values, whose cell then holds its rows.
        of_rows = np.where(
            np.isin(codes, distinct), np.searchsorted(distinct, codes), len(distinct)
        )
        axis = CodedAxis(CategoryAxis(source.column, [*cells.tolist(), len(distinct)]), of_rows)
    return Table.plain(axis, evidence[code_of_cell], rows)


@kernel
def _count_cells(
    codes: np.ndarray,
    splits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add the rows' weights to `counts`, which is trees by cells by classes."""
    cells = np.empty(len(labels), np.uint8)
    for tree in range(len(splits)):
        find_cells(codes, splits, tree, cells)
        own = counts[tree]
        for row in range(len(cells)):
            own[cells[row], np.uint32(labels[row])] += weights[row]

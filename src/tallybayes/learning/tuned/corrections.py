"""The last stage of the fit: boosted trees, made into a term of the model."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.boosting import Forest, boost
from tallybayes.learning.tuned.column_evidence import ColumnEvidence, saving_by_luck
from tallybayes.learning.tuned.folds import TrainingRows, pieces_of
from tallybayes.learning.tuned.search_inputs import SearchInputs, search_inputs
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.correction_tables import CategoryAxis, CorrectionTables, NumberAxis
from tallybayes.terms.tuned.interactions import Encoding, Interactions
from tallybayes.terms.tuned.trees import EMPTY, find_cells

_TREES_AT_A_TIME = 25


class Corrected(NamedTuple):
    """One term or none. Its mean evidence moves to the base, so an unknown value says nothing."""

    terms: list[Term]
    base: np.ndarray


def learn_corrections(
    coded: CodedRows,
    columns: ColumnEvidence,
    scores: np.ndarray,
    table_weights: np.ndarray,
    pairs: int | None,
    threads: Runner,
) -> Corrected:
    """`scores` are rows by classes so far, and `table_weights` are the rows' weights in the table.

    The trees are worked on in `threads`, which pays even where `rows.threads` is a single thread.
    """
    rows = coded.rows
    nothing = Corrected([], np.zeros(rows.classes))
    if rows.classes == 1 or not len(coded.usable) or len(rows.folds) < 2:
        return nothing
    linear = columns.linear_tables()
    inputs = search_inputs(rows, coded, columns.histograms, also=list(linear))
    forest = boost(rows, inputs, scores, pairs, saving_by_luck(coded), threads)
    if pairs != 0:
        return _interactions(forest, inputs, coded, table_weights, threads) if forest else nothing

    # Without pairs, all that is said about one input adds up to one table.
    by_code: dict[int, np.ndarray] = {}
    base = nothing.base
    if forest:
        by_code, base = _evidence_by_code(forest, inputs, table_weights, rows.classes)
    place_of = {origin: place for place, origin in enumerate(inputs.origins.tolist())}
    for feature, table in linear.items():
        by_code[place_of[feature]] = by_code.get(place_of[feature], 0) + table
    if not by_code:
        return nothing
    return Corrected([_one_column_tables(by_code, inputs, rows, coded, table_weights)], base)


def _interactions(
    forest: Forest,
    inputs: SearchInputs,
    coded: CodedRows,
    table_weights: np.ndarray,
    threads: Runner,
) -> Corrected:
    """With only the inputs that the trees use."""
    rows = coded.rows
    trees, scores, cells = forest.steps.shape
    evidence, counts = np.zeros((2, trees, cells, rows.classes))
    evidence[:, :, -scores:] = forest.steps.transpose(0, 2, 1)

    def count(some: slice) -> None:
        _count_cells(
            inputs.coded.codes, forest.splits[some], rows.labels, table_weights, counts[some]
        )

    list(threads.map(count, pieces_of(slice(0, trees), _TREES_AT_A_TIME)))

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
        places_empty=[_places_empty(inputs.coded.codes[index]) for index in used],
        splits=splits,
    )
    means = term.mean_evidence()
    centred = (evidence - means[:, None]).reshape(-1, rows.classes)
    return Corrected([replace(term, evidence=centred)], means.sum(0))


def _evidence_by_code(
    forest: Forest, inputs: SearchInputs, table_weights: np.ndarray, classes: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """For trees of one input each: codes by classes for each input, and the mean taken out."""
    input_count = forest.splits[:, :, 0].max() + 1
    every_code = np.tile(np.arange(EMPTY + 1, dtype=np.uint8), (input_count, 1))
    cells, sums = np.empty(EMPTY + 1, np.uint8), dict[int, np.ndarray]()
    for tree, steps in enumerate(forest.steps):
        find_cells(every_code, forest.splits, tree, cells)
        evidence = sums.setdefault(int(forest.splits[tree, 0, 0]), np.zeros((EMPTY + 1, classes)))
        evidence[:, -len(steps) :] += steps.T[cells]

    base = np.zeros(classes)
    for index, evidence in sums.items():
        codes = inputs.coded.codes[index]
        mean = np.average(evidence, 0, np.bincount(codes, table_weights, len(evidence)))
        evidence -= mean
        base += mean
        if not _places_empty(codes):
            evidence[EMPTY] = 0
    return sums, base


def _places_empty(codes: np.ndarray) -> bool:
    """Whether enough rows were empty for the trees to have learned what that says."""
    return bool(np.count_nonzero(codes == EMPTY) >= constants.FEW_ROWS)


def _one_column_tables(
    by_code: dict[int, np.ndarray],
    inputs: SearchInputs,
    rows: TrainingRows,
    coded: CodedRows,
    table_weights: np.ndarray,
) -> CorrectionTables:
    """A table for each input, with a cell for each of its codes."""
    term = CorrectionTables([], [], {}, np.zeros(0), np.zeros(0), [])
    evidence, counts = [], []
    for index, own_evidence in sorted(by_code.items()):
        source, codes = inputs.sources[index], inputs.coded.codes[index]
        own_counts = np.bincount(
            codes * np.int64(rows.classes) + rows.labels, table_weights, own_evidence.size
        )
        own_counts = own_counts.reshape(own_evidence.shape)
        if isinstance(source, Feature):
            code_of_cell = [*range(len(source.edges) + 1), EMPTY]
            term.tables.append([NumberAxis(len(term.features), source.edges)])
            term.features.append(source)
        else:
            assert coded.categories
            *of_values, of_empty = source.codes
            distinct, cells = np.unique(of_values, return_inverse=True)
            code_of_cell = [*distinct.tolist(), of_empty]
            term.tables.append([CategoryAxis(source.column, [*cells.tolist(), len(distinct)])])
            term.values[source.column] = coded.categories.categories()[source.column]
        evidence.append(own_evidence[code_of_cell])
        counts.append(own_counts[code_of_cell])
        # An empty category may share its code with values, whose cell then holds its rows.
        if code_of_cell[-1] in code_of_cell[:-1]:
            counts[-1][-1] = 0
    term.columns = list(dict.fromkeys(inputs.sources[index].column for index in sorted(by_code)))
    term.evidence, term.counts = np.concatenate(evidence), np.concatenate(counts)
    return term


@kernel
def _count_cells(
    codes: np.ndarray,
    splits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    cells = np.empty(len(labels), np.uint8)
    for tree in range(len(splits)):
        find_cells(codes, splits, tree, cells)
        own = counts[tree]
        for row in range(len(cells)):
            own[cells[row], np.uint32(labels[row])] += weights[row]

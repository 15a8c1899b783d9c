"""Tallies are arrays whose last axis is the class: counting, reading and checking them.

Counts of very many values by many classes are a SciPy sparse array, which can be sliced and summed
like a full one. SciPy is slow to import, so only such a table does that.
"""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np

from tallybayes.kernels.compiler import kernel

if TYPE_CHECKING:
    ClassCounts = Any
else:
    ClassCounts = object  # With this type, msgspec leaves a field to the model file's own reader.

# A table is sparse if it has this many classes and cells. Fewer are quicker in full.
_MANY_CLASSES, _MANY_CELLS = 32, 4_000_000
# Classes that are added at a time, and rows whose products are summed at a time.
LANES, _CHUNK = 5, 512


def blank() -> Any:
    """The default of a tally that has seen nothing."""
    return msgspec.field(default_factory=lambda: np.zeros((0, 0)))


def regroup(tally: Any, into: np.ndarray, classes: int) -> Any:
    """An additive tally with class k added to class `into[k]`."""
    if isinstance(tally, msgspec.Struct):
        return tally.regrouped(into, classes)  # type: ignore[attr-defined]
    if is_sparse(tally):
        return tally @ sparse(np.eye(classes)[into])
    moved = np.zeros((*tally.shape[:-1], classes))
    for old, new in enumerate(into.tolist()):
        moved[..., new] += tally[..., old]
    return moved


def log_of(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    """`top / bottom`, and `otherwise` where there is nothing to divide by."""
    usable = bottom > 0
    return np.where(usable, top / np.where(usable, bottom, 1), otherwise)


# Full and sparse tables alike


def should_be_sparse(values: int, classes: int) -> bool:
    return classes >= _MANY_CLASSES and values * classes > _MANY_CELLS


def is_sparse(table: ClassCounts) -> bool:
    return not isinstance(table, np.ndarray)


def sparse(*arguments: Any) -> ClassCounts:
    """SciPy's `csr_array`, which sums the counts of a pair that is listed twice."""
    from scipy.sparse import csr_array

    return csr_array(*arguments)


def dense(table: ClassCounts) -> np.ndarray:
    return table.toarray() if is_sparse(table) else table


def stacked(tables: list[ClassCounts]) -> ClassCounts:
    """The tables end to end: sparse if any is, or if together they should be."""
    size = sum(table.shape[0] for table in tables)
    if not (should_be_sparse(size, tables[0].shape[1]) or any(map(is_sparse, tables))):
        return np.concatenate(tables)
    from scipy.sparse import vstack

    return vstack(list(map(sparse, tables)), "csr")


def summed_rows(size: int, *pieces: tuple[ClassCounts, np.ndarray]) -> ClassCounts:
    """A table of this many rows, sparse if any piece is. A piece is a table, and where its rows go.

    >>> summed_rows(2, (np.array([[1, 2], [3, 4]]), np.array([1, 1]))).tolist()
    [[0.0, 0.0], [4.0, 6.0]]
    """
    shape = size, *pieces[0][0].shape[1:]
    if any(is_sparse(table) for table, _ in pieces):
        listed = [(sparse(table).tocoo(), into) for table, into in pieces]
        entries = [(pairs.data, into[pairs.row], pairs.col) for pairs, into in listed]
        counts, rows, classes = map(np.concatenate, zip(*entries, strict=True))
        return sparse((counts, (rows, classes)), shape)
    total = np.zeros(shape)
    for table, into in pieces:
        if np.bincount(into).max(initial=0) < 2:
            total[into] += table
        else:
            np.add.at(total, into, table)
    return total


def two_largest(table: ClassCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: its largest count, its second largest, and the class of the largest."""
    if not is_sparse(table):
        ordered = np.sort(table, axis=1)
        second = ordered[:, -2] if table.shape[1] > 1 else np.zeros(len(table))
        return ordered[:, -1], second, table.argmax(1)
    pairs = table.tocoo()
    order = np.lexsort((-pairs.data, pairs.row))
    rows = pairs.row[order]
    ranks = np.arange(len(rows)) - table.indptr[rows]
    largest, best = np.zeros((2, table.shape[0])), np.zeros(table.shape[0], np.int64)
    largest[ranks[ranks < 2], rows[ranks < 2]] = pairs.data[order[ranks < 2]]
    best[rows[ranks == 0]] = pairs.col[order[ranks == 0]]
    return largest[0], largest[1], best


# Checks on what a model file holds, since kernels do not check their indexes. A field's type gives
# its range, which msgspec enforces as it reads. JSON has no infinity and no NaN.

Index = Annotated[int, msgspec.Meta(ge=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Within these limits, no score overflows.
Weight = Annotated[float, msgspec.Meta(ge=0, lt=1e6)]
Scale = Annotated[float, msgspec.Meta(gt=1e-100, lt=1e100)]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def require_array(array: ClassCounts, shape: tuple[int, ...], signed: bool = False) -> None:
    require(array.shape == shape, f"a table has the shape {array.shape}, not {shape}")
    numbers = array.data if is_sparse(array) else array
    least, most = numbers.min(initial=0), numbers.max(initial=0)
    require(-np.inf < least <= most < np.inf, "a table holds a number that is not finite")
    require(signed or least == 0, "a count is negative")


# Anything that is coded as cells of a table. All input columns share one table of cells by classes.
# `codes` is rows by input columns, and code c of column j is the cell `offsets[j] + c`. An offset
# may point past the column's first cell, so that -1 can stand for an empty value.


def count_cells(
    codes: np.ndarray,
    offsets: np.ndarray,
    cells: int,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
) -> np.ndarray:
    """The summed weight of each cell and class."""
    counts = np.zeros((cells, classes))
    _count(codes, offsets, labels, weights, counts)
    return counts


@kernel
def _count(
    codes: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(codes.shape[0]):
        label, weight = np.uint64(labels[row]), weights[row]
        for column in range(codes.shape[1]):
            counts[np.uint64(offsets[column] + codes[row, column]), label] += weight


@kernel
def add_cells(
    codes: np.ndarray, offsets: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Add each row's cells of a table of evidence to its scores."""
    last = scores.shape[1] - 1
    for row in range(codes.shape[0]):
        # A few classes at a time, so that the sums stay in registers across all the columns.
        for first in range(0, last + 1, LANES):
            a, b, c, d, e = lanes(first, last)
            sum0 = sum1 = sum2 = sum3 = sum4 = 0.0
            for column in range(codes.shape[1]):
                cell = np.uint64(offsets[column] + codes[row, column])
                sum0 += table[cell, a]
                sum1 += table[cell, b]
                if last > 1:
                    sum2 += table[cell, c]
                    sum3 += table[cell, d]
                    sum4 += table[cell, e]
            sums = sum0, sum1, sum2, sum3, sum4
            for k in range(first, min(first + LANES, last + 1)):
                scores[row, k] += sums[k - first]


@kernel
def lanes(first: int, last: int) -> tuple[np.uint64, ...]:
    """`LANES` classes from the first on. The last is repeated if there are too few."""
    a, b, c = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
    return a, b, c, np.uint64(min(first + 3, last)), np.uint64(min(first + 4, last))


# Sums of products, in a fixed order. BLAS is not used: its sums change with the thread count.


def summed_products(lines: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each run of columns between `bounds`, the run times its own transpose."""
    sums = np.zeros((len(bounds) - 1, len(lines), len(lines)))
    _sum_products(np.ascontiguousarray(lines, np.float64), bounds, sums)
    return sums


@kernel(reorder=True)
def _sum_products(lines: np.ndarray, bounds: np.ndarray, sums: np.ndarray) -> None:
    for run in range(len(bounds) - 1):
        for start in range(bounds[run], bounds[run + 1], _CHUNK):
            first, stop = np.uint64(start), np.uint64(min(start + _CHUNK, bounds[run + 1]))
            for p in range(lines.shape[0]):
                # Four sums at once share the loads of line p.
                for q in range(0, p + 1, 4):
                    r, s, t = min(q + 1, p), min(q + 2, p), min(q + 3, p)
                    a = b = c = d = 0.0
                    for i in range(first, stop):
                        x = lines[p, i]
                        a += x * lines[q, i]
                        b += x * lines[r, i]
                        c += x * lines[s, i]
                        d += x * lines[t, i]
                    four = a, b, c, d
                    for other in range(q, t + 1):
                        sums[run, p, other] += four[other - q]
                        sums[run, other, p] = sums[run, p, other]

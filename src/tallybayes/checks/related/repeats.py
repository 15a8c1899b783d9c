"""Equal rows: are they copies of one observation, or separate observations that happen to agree?

The 2,201 people on the Titanic fall into 24 kinds of row, and each is an observation. A rare class
that was oversampled also repeats its rows, but far more often than chance would. The same question
decides whether a row's weight counts observations, or only says how much the row matters.

A *pattern* is a row's values without its label. A *distinct row* is a pattern with a label, which
is one line of a frequency table, and its *size* is the number or the weight of the rows like it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.data.hashing import mixed

# Repeats are real if chance explains this share of them. It is not 1, because chance is worked
# out for independent columns, and columns that depend on each other repeat more.
_REAL_SHARE = 0.5
# In a small table, the repeats must also be this many standard errors too many.
_STANDARD_ERRORS = 3
# So many real counts are all even once in a thousand tables.
_DISTINCT_FOR_A_FACTOR = 10
# Under this share of the rows, repeats are taken for copies untested, as a mistake costs nothing.
_FEW_REPEATS = 0.02
# So few distinct rows may leave out most combinations by design, as an exclusive-or does.
_FEW_DISTINCT = 40
# In a column with more values than this, a value of only one distinct row is no sign of chance.
_MANY_VALUES = 20
# A common value has this many rows, and this many times the median size in its class.
_COMMON_ROWS, _COMMON_RATIO = 30, 5
_FEW_COMMON_DISTINCT = 4
# The share of patterns that may have a second label where a rule decides the label.
_RULE_EXCEPTIONS = 0.01


@dataclass
class DistinctRows:
    """The distinct pairs of pattern and label in a table."""

    cells: Cells
    # For each distinct row: one of its rows, the number of its pattern, its class and its size.
    examples: np.ndarray
    patterns: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    # The distinct row of each row of the table.
    of_row: np.ndarray

    @classmethod
    def of(
        cls, cells: Cells, keys: np.ndarray, labels: np.ndarray, sizes: np.ndarray
    ) -> "DistinctRows":
        _, of_row = np.unique(mixed(keys, labels), return_inverse=True)
        examples = np.empty(of_row.max() + 1, np.int64)
        examples[of_row] = np.arange(len(keys))
        _, patterns = np.unique(keys[examples], return_inverse=True)
        totals = np.bincount(of_row, sizes)
        return cls(cells, examples, patterns, labels[examples], totals, of_row)

    @property
    def repeats(self) -> np.ndarray:
        return np.maximum(self.sizes - 1, 0)

    def coded_columns(self) -> Iterator[tuple[np.ndarray, int]]:
        """Each column's codes, and its number of values. Varied columns come first."""
        head = np.sort(self.cells.take(self.examples[:64]).values, axis=1)
        variety = (head[:, 1:] != head[:, :-1]).sum(1)
        for index in np.argsort(-variety, kind="stable"):
            values, codes = np.unique(self.cells.values[index][self.examples], return_inverse=True)
            yield codes, len(values)

    def class_sums(self, values: np.ndarray) -> np.ndarray:
        """For each distinct row, the sum of `values` over the distinct rows of its class."""
        return np.bincount(self.labels, values)[self.labels]

    def pattern_sums(self, values: np.ndarray) -> np.ndarray:
        """For each distinct row, the sum of `values` over the distinct rows of its pattern."""
        return np.bincount(self.patterns, values)[self.patterns]


def repeats_are_copies(distinct: DistinctRows) -> np.ndarray:
    """For each distinct row, whether its class repeats more than chance explains."""
    if distinct.repeats.sum() < _FEW_REPEATS * len(distinct.of_row):
        return np.ones(len(distinct.sizes), bool)
    # A count of repeats varies by about its square root.
    margin = 1 / np.sqrt(np.maximum(distinct.class_sums(distinct.repeats), 1))
    return _explained_share(distinct) * (1 + _STANDARD_ERRORS * margin) < _REAL_SHARE


def common_factors(distinct: DistinctRows) -> np.ndarray:
    """For each distinct row, the number of times that all the rows of its class were loaded.

    Among real counts, many distinct rows of different sizes would share no factor.
    """
    sizes, classes = distinct.sizes.astype(np.int64), distinct.labels.max() + 1
    factors = np.zeros(classes, np.int64)
    np.gcd.at(factors, distinct.labels, sizes)
    # Distinct rows that are all of one size may be a design's replicates, so they do not count.
    larger = np.bincount(distinct.labels, sizes > factors[distinct.labels])
    is_shown = (np.bincount(distinct.labels) >= _DISTINCT_FOR_A_FACTOR) & (larger > 0)
    if is_shown.any() and (shared := np.gcd.reduce(sizes)) > 1:
        return np.where(is_shown, factors, shared)[distinct.labels]
    return np.where(is_shown, factors, 1)[distinct.labels]


def frequencies(distinct: DistinctRows, weights: np.ndarray) -> np.ndarray:
    """The observations that each row is: its weight if the table lists frequencies, else 1.

    The answer is weight ** belief. Each part of the belief rises smoothly from 0 to 1, so that a
    small change in the weights never changes the model much.
    """
    is_small = len(weights) <= _FEW_DISTINCT
    if len(distinct.sizes) < len(weights) and not is_small:
        # A frequency table lists each line once.
        return np.ones(len(weights))
    belief = _ramp(_explained_share(distinct) / _REAL_SHARE) * _ramp(weights.min())
    if not is_small:
        # Counts vary at least as much as Poisson's law says. Class weights do not vary at all.
        mean = distinct.class_sums(distinct.sizes) / distinct.class_sums(
            np.ones(len(distinct.sizes))
        )
        dispersion = distinct.class_sums((distinct.sizes - mean) ** 2) / distinct.class_sums(
            distinct.sizes
        )
        belief *= _ramp(4 * dispersion / np.maximum(1 - 1 / mean, 1e-9) ** 2)
    return np.maximum(weights, 1) ** belief[distinct.of_row]


def _ramp(value: np.ndarray) -> np.ndarray:
    """0 up to a half, 1 from one on, and a straight line between."""
    return np.clip(2 * value - 1, 0, 1)


def _explained_share(distinct: DistinctRows) -> np.ndarray:
    """For each distinct row, the share of its class's repeats that chance would give."""
    if fill_a_rule_table(distinct):
        return np.ones(len(distinct.sizes))
    share = _chance_share(distinct)
    # Copies share their label, so labels that differ within a pattern show real repeats.
    other_signs = 1.0 if len(distinct.sizes) <= _FEW_DISTINCT else label_mixing(distinct)
    if other_signs > _REAL_SHARE / 2:
        share = np.maximum(share, min(other_signs, _crowding(distinct)))
    return share


def fill_a_rule_table(distinct: DistinctRows) -> bool:
    """Whether the pattern decides the label, and the patterns are so few that they must repeat.

    Such a rule, like a parity, ties the columns together within a class, so here chance is worked
    out over all classes at once.
    """
    if len(distinct.sizes) > (1 + _RULE_EXCEPTIONS) * (distinct.patterns.max() + 1):
        return False
    total, repeats = distinct.sizes.sum(), max(distinct.repeats.sum(), 1e-9)
    expected = np.full(len(distinct.sizes), total)
    for codes, values in distinct.coded_columns():
        holders = np.bincount(codes, distinct.sizes)[codes]
        if values > _MANY_VALUES and values > len(codes) / 2:
            return False
        # Among one-hot columns, the one that is set decides the others.
        expected *= np.where((values == 2) & (holders > 0.6 * total), 1, holders / total)
        if expected.sum() < repeats * _REAL_SHARE:
            return False
    # A few rows that chance would make very common must not answer for all the others' repeats.
    explained = np.minimum(_expected_repeats(expected), np.maximum(distinct.repeats, 1))
    return bool(explained.sum() >= repeats * _REAL_SHARE)


def _chance_share(distinct: DistinctRows) -> np.ndarray:
    """The share that chance explains, if the columns are independent within a class."""
    class_sizes, classes = distinct.class_sums(distinct.sizes), distinct.labels.max() + 1
    repeats = np.maximum(distinct.class_sums(distinct.repeats), 1e-9)
    # The expected size is the class's size times the product of P(value | class).
    expected = class_sizes
    for codes, values in distinct.coded_columns():
        pairs = codes * classes + distinct.labels
        if values * classes > 10 * len(codes):
            _, pairs = np.unique(pairs, return_inverse=True)
        holders = np.bincount(pairs, distinct.sizes)[pairs]
        if values > _MANY_VALUES:
            holders -= distinct.sizes
        expected = expected * np.maximum(holders, 0) / class_sizes
        # More columns can only lower the share, and by now it is too low to matter.
        if (distinct.class_sums(expected) < repeats * _REAL_SHARE / 2)[repeats > 1e-9].all():
            break
    return distinct.class_sums(_expected_repeats(expected)) / repeats


def _crowding(distinct: DistinctRows) -> float:
    """The share of repeats that chance would explain if half the columns were redundant."""
    total, repeats = distinct.sizes.sum(), max(distinct.repeats.sum(), 1e-9)
    expected = np.full(len(distinct.sizes), total)
    for codes, _ in distinct.coded_columns():
        expected *= np.sqrt(np.bincount(codes, distinct.sizes)[codes] / total)
        if expected.sum() < repeats * _REAL_SHARE / 2:
            break
    return float(_expected_repeats(expected).sum() / repeats)


def _expected_repeats(mean: np.ndarray) -> np.ndarray:
    """E[count - 1 | count >= 1] for a Poisson count: mean / (1 - exp(-mean)) - 1."""
    mean = np.maximum(mean, 1e-12)
    return mean / -np.expm1(-mean) - 1


def label_mixing(distinct: DistinctRows) -> float:
    """How often two rows of one pattern differ in label, over how often any two rows do."""
    sizes = distinct.sizes
    in_pattern = distinct.pattern_sums(sizes)
    has_twin = in_pattern > 1
    if not has_twin.any():
        return 0.0
    twins_differ = (in_pattern - sizes)[has_twin] / np.maximum(in_pattern[has_twin] - 1, 1)
    others_differ = 1 - distinct.class_sums(sizes)[has_twin] / sizes.sum()
    return (sizes[has_twin] @ twins_differ) / max(sizes[has_twin] @ others_differ, 1e-9)


def common_values(distinct: DistinctRows) -> np.ndarray:
    """The distinct rows of patterns that are common values, such as "no record", and not copies.

    They stand far more often than is typical of their class, and either their labels differ or
    there are only a few of them.
    """
    is_large = distinct.sizes >= _COMMON_ROWS
    for label in np.unique(distinct.labels[is_large]):
        in_class = distinct.labels == label
        sizes = distinct.sizes[in_class]
        is_large[in_class] &= sizes > _COMMON_RATIO * np.median(sizes)
    if np.count_nonzero(is_large) > _FEW_COMMON_DISTINCT:
        is_large &= distinct.pattern_sums(distinct.sizes) > distinct.sizes + 1
    return distinct.pattern_sums(is_large) > 0

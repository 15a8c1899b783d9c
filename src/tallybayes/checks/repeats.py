"""Equal rows: are they copies of one observation, or separate observations that happen to agree?

The 2,201 people on the Titanic fall into 24 kinds of row, and each is an observation. A rare class
that was oversampled also repeats its rows, but far more often than chance would. The same question
decides whether a row's weight counts observations, or only says how much the row matters.

A *pattern* is a row's values without its label. A *line* is a pattern with a label, as in a table
of frequencies, and its *size* is the number or the weight of the rows like it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallybayes.data.hashing import Cells, mixed
from tallybayes.kernels.hash_table import factorize

# Repeats are real if chance explains this share of them. It is not 1, because chance is worked
# out for independent columns, and columns that depend on each other repeat more.
_REAL_SHARE = 0.5
# Up to this share of the rows, an exception proves nothing and a mistake costs nothing.
_NEGLIGIBLE = 0.02
# Under this many lines or values, a coincidence is no surprise.
_FEW = 20
# A count of repeats varies by about its square root, and so many such errors are allowed.
_ALLOWED_ERRORS = 3
# A line's isolation is its mean distance to its nearest few, among so many lines and columns.
_NEAREST, _COMPARED = 9, 400
# Repeated lines are the typical ones if they are this many standard deviations less isolated.
_TYPICAL_DEVIATIONS = 0.75
# In a one-hot column, a value that more than this share of the rows have is the "off" value.
_OFF_SHARE = 0.6


@dataclass
class Lines:
    """The distinct pairs of pattern and label in a table."""

    # For each line: one of its rows, the number of its pattern, its class and its size.
    examples: np.ndarray
    patterns: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    # The line of each row of the table.
    of_row: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> "Lines":
        _, of_row = np.unique(mixed(keys, labels), return_inverse=True)
        examples = np.empty(of_row.max() + 1, np.int64)
        examples[of_row] = np.arange(len(keys))
        _, patterns = np.unique(keys[examples], return_inverse=True)
        return cls(examples, patterns, labels[examples], np.bincount(of_row, weights) * 1.0, of_row)

    @property
    def repeats(self) -> np.ndarray:
        return np.maximum(self.sizes - 1, 0)

    def class_sums(self, values: np.ndarray) -> np.ndarray:
        """For each line, the sum of `values` over the lines of its class."""
        return np.bincount(self.labels, values)[self.labels]

    def pattern_sums(self, values: np.ndarray) -> np.ndarray:
        """For each line, the sum of `values` over the lines of its pattern."""
        return np.bincount(self.patterns, values)[self.patterns]

    def label_mixing(self) -> float:
        """How often two rows of one pattern differ in label, over how often any two rows do."""
        sizes, in_pattern = self.sizes, self.pattern_sums(self.sizes)
        twins_differ = (in_pattern - sizes) / np.maximum(in_pattern - 1, 1)
        others_differ = (1 - self.class_sums(sizes) / sizes.sum()) * (in_pattern > 1)
        # A long dot product would wake BLAS's threads, which then spin beside the boosters.
        return float((sizes * twins_differ).sum() / max((sizes * others_differ).sum(), 1e-9))


def are_copies(lines: Lines, cells: Cells) -> np.ndarray:
    """For each line, whether its class repeats more than chance explains."""
    if lines.repeats.sum() < _NEGLIGIBLE * len(lines.of_row):
        return np.ones(len(lines.sizes), bool)  # So few repeats cost nothing to hold together.
    margin = _ALLOWED_ERRORS / np.sqrt(np.maximum(lines.class_sums(lines.repeats), 1))
    exceed_chance = _explained_share(lines, cells) * (1 + margin) < _REAL_SHARE
    return exceed_chance & (exceed_chance.any() and not _typical_rows_repeat(lines, cells))


def _typical_rows_repeat(lines: Lines, cells: Cells) -> bool:
    """Whether the lines that repeat are those with the closest neighbours, like a bloc's votes.

    Columns that depend on each other crowd the rows around a few patterns, which then repeat by
    chance. Copying takes no heed of what a row holds. The lines are in a random order.
    """
    some = slice(_COMPARED)
    values, repeats = np.array(cells.take(lines.examples[some]).values), lines.repeats[some]
    if values.shape[1] < 2 * _FEW or max(len(np.unique(own)) for own in values) > _FEW:
        return False  # Only few-valued columns are so crowded.
    codes = (factorize(own).ids.astype(np.int8) for own in values[:_COMPARED])
    distances = sum(np.not_equal.outer(own, own).astype(np.int16) for own in codes)
    isolation = np.sort(distances, axis=1)[:, 1 : _NEAREST + 1].mean(1)
    closer_by = repeats @ (isolation.mean() - isolation)
    return bool(closer_by > _TYPICAL_DEVIATIONS * isolation.std() * repeats.sum())


def times_loaded(lines: Lines) -> int:
    """How often the whole table was loaded: real counts of many lines would share no factor."""
    sizes = lines.sizes.astype(np.int64)
    # Lines that are all of one size may be a designed experiment's replicates.
    return int(np.gcd.reduce(sizes)) if len(sizes) >= _FEW / 2 and np.ptp(sizes) else 1


def frequencies(lines: Lines, cells: Cells, weights: np.ndarray) -> np.ndarray:
    """The observations that each row is: its weight if the table lists frequencies, else 1.

    The answer is weight ** belief. Each part of the belief rises smoothly from 0 to 1, so that a
    small change in the weights never changes the model much.
    """
    # Counts are plausible if chance would repeat these lines as often as the weights say, or if the
    # patterns are listed once for each label. No count is under 1.
    has_several_labels = np.bincount(lines.patterns) > 1
    coverage = np.maximum(_explained_share(lines, cells), has_several_labels.mean())
    belief = _ramp(coverage / _REAL_SHARE) * _ramp(weights.min())

    # In a weighted sample, the times that a line is listed vary as a Poisson count does. Stacked
    # tables of frequencies list every common line equally often. The line that is listed most is
    # ignored, since it may be a slip.
    relisted = np.bincount(lines.of_row) - 1
    importance = lines.sizes * (np.arange(len(relisted)) != relisted.argmax()) + 1e-9
    mean = np.average(relisted, weights=importance)
    variance = np.average((relisted - mean) ** 2, weights=importance)
    belief *= _ramp(1.5 - 2.5 * variance / max(mean, 0.5))

    if len(lines.sizes) > 2 * _FEW:
        # Counts vary at least as much as Poisson's law says. Class weights do not vary at all.
        labels = lines.labels[lines.of_row]
        usual = (np.bincount(labels, weights) / np.maximum(np.bincount(labels), 1))[labels]
        dispersion = np.square(weights - usual).sum() / weights.sum()
        belief *= _ramp(4 * dispersion / max(1 - 1 / weights.mean(), 1e-9) ** 2)
    return np.maximum(weights, 1) ** belief[lines.of_row]


def _ramp(value: np.ndarray) -> np.ndarray:
    """0 up to a half, 1 from one on, and a straight line between."""
    return np.clip(2 * value - 1, 0, 1)


def _explained_share(lines: Lines, cells: Cells) -> np.ndarray:
    """For each line, the share of its class's repeats that chance would give."""
    within_class, one_class = _chance_share(lines, cells, lines.labels), 0 * lines.labels
    if len(lines.sizes) <= (1 + _NEGLIGIBLE / 2) * (lines.patterns.max() + 1):
        # Hardly any pattern has two labels, so a rule may decide them. A rule, such as a parity,
        # ties the columns together within a class but not overall.
        is_rule = _chance_share(lines, cells, one_class, one_hot=True) >= _REAL_SHARE
        return np.maximum(within_class, is_rule)
    # Copies share their label, so labels that differ within a pattern show real repeats.
    if (mixing := lines.label_mixing()) < _REAL_SHARE / 2:
        return within_class
    # Then half of each column may repeat the others.
    if_dependent = _chance_share(lines, cells, one_class, novelty=0.5)
    return np.maximum(within_class, if_dependent.clip(0, mixing))


def _chance_share(
    lines: Lines, cells: Cells, classes: np.ndarray, *, one_hot: bool = False, novelty: float = 1
) -> np.ndarray:
    """For each line, the share of the repeats in its class that independent columns would give.

    Two options allow for columns that are not independent. `one_hot` takes two-valued columns for
    the parts of a category, and `novelty` is the share of a column's information that is new.
    """

    def sums(values: np.ndarray, sets: np.ndarray = classes) -> np.ndarray:
        return np.bincount(sets, values)[sets]

    class_sizes, repeats = sums(lines.sizes), np.maximum(sums(lines.repeats), 1e-9)
    # A line's expected size is its class's size times the product of P(value | class).
    expected = class_sizes
    for codes, values in _coded_columns(lines, cells):
        pairs = factorize(codes * np.int64(classes.max() + 1) + classes).ids
        # Among many values, one that only this line holds is no sign of chance.
        shares = (sums(lines.sizes, pairs) - lines.sizes * (values > _FEW)) / class_sizes
        if one_hot and values == 2:
            shares[shares > _OFF_SHARE] = 1  # The column that is set decides the others.
        expected = expected * np.maximum(shares, 0) ** novelty
        # More columns can only lower the share, and by now it is too low to matter.
        if (sums(expected) < repeats * _REAL_SHARE / 4)[repeats > 1e-9].all():
            break
    # E[count - 1 | count >= 1] for a Poisson count.
    expected = np.maximum(expected, 1e-12)
    by_chance = expected / -np.expm1(-expected) - 1
    # A few lines that chance would make very common must not answer for all the others' repeats.
    return sums(np.minimum(by_chance, 2 * lines.sizes)) / repeats


def _coded_columns(lines: Lines, cells: Cells) -> Iterator[tuple[np.ndarray, int]]:
    """Each column's code in each line, and its number of values. Varied columns come first."""
    head = np.sort(cells.take(lines.examples[:64]).values, axis=1)
    for index in np.argsort(-(head[:, 1:] != head[:, :-1]).sum(1), kind="stable"):
        # Zero and minus zero get the same bits, and so do all empty cells.
        values = np.fmin(cells.values[index][lines.examples] + 0.0, np.inf, dtype=float)
        codes, firsts = factorize(values)
        yield codes, len(firsts)

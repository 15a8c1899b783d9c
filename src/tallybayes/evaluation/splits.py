"""Which rows train and which test. Every row falls into a fold, and a split tests one fold."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from tallybayes.data.source import Rows
from tallybayes.errors import Option, TallyError
from tallybayes.model.settings import checked_related

# The fold of a row that neither trains nor tests.
UNUSED = -1

TEST = Option("--test", "test")
_FOLDS = Option("--folds", "folds")
_FRACTION = Option("--train-fraction", "train_fraction")
_REPEATS = Option("--repeats", "repeats")
_GROUP = Option("--group", "group")
_TIME = Option("--time", "time")
_SEED = Option("--seed", "seed")
# At most one option of each of these sets may be given.
_RIVALS = ((_FOLDS, _FRACTION, TEST), (_GROUP, _TIME), (_REPEATS, _TIME, TEST))


@dataclass(frozen=True, kw_only=True)
class Splitting:
    """How the user asked for the rows to be split. The fields are `evaluate`'s parameters."""

    folds: int | None = None
    train_fraction: float | None = None
    repeats: int = 1
    # A name for the groups, whose keys come with the rows.
    group: str | None = None
    time: str | None = None
    seed: int = 0
    has_test: bool = False
    # "none" takes every row as independent. Otherwise related rows are held out together.
    related: str = "auto"

    def __post_init__(self) -> None:
        checked_related(self.related)
        if self.folds is not None:
            _check_whole(_FOLDS, self.folds, least=2)
        _check_whole(_REPEATS, self.repeats, least=1)
        _check_whole(_SEED, self.seed, least=0)
        if not isinstance(self.time, str | None):
            raise TallyError(
                "not-a-column-name",
                "{option} is not a name.\nPass the name of one of the columns.",
                option=_TIME,
            )
        share = self.train_fraction
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise TallyError(
                "bad-fraction",
                "{option} cannot be {value}.\nUse a share between 0 and 1, such as 0.3.",
                option=_FRACTION,
                value=share,
            )
        self._refuse_rivals()

    def _refuse_rivals(self) -> None:
        is_given = {
            _FOLDS: self.folds,
            _FRACTION: self.train_fraction,
            TEST: self.has_test,
            _GROUP: self.group,
            _TIME: self.time,
            _REPEATS: self.repeats > 1,
        }
        for rivals in _RIVALS:
            if len(given := [option for option in rivals if is_given[option]]) > 1:
                raise TallyError(
                    "rival-options",
                    "{first} and {second} do not go together.\nDrop one of them.",
                    first=given[0],
                    second=given[1],
                )


def _check_whole(option: Option, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and least <= int(value) < 2**32):
        raise TallyError(
            "not-a-whole-number",
            "{option} cannot be {value}.\nUse a whole number, {least} or more.",
            option=option,
            value=value,
            least=least,
        )


@dataclass
class Partition:
    """One assignment of the rows to folds. It makes splits among which no row is tested twice."""

    assign: Callable[[Rows], np.ndarray]
    # Each fold's share of the rows.
    shares: np.ndarray
    # True if a split trains on the folds before its own, and False if on all the others.
    forward: bool
    # True if the first fold only trains, as it does going forward.
    spares_first: bool = False

    @property
    def tested(self) -> range:
        return range(1 if self.forward or self.spares_first else 0, len(self.shares))

    def folds(self, rows: Rows) -> np.ndarray:
        """Each row's fold."""
        return np.where(rows.labels < 0, UNUSED, self.assign(rows))

    def trains(self, tested: int, folds: np.ndarray) -> np.ndarray:
        """Which of these folds train the model for the `tested` fold."""
        return (folds != UNUSED) & (folds < tested if self.forward else folds != tested)

    def training_folds(self, tested: int) -> np.ndarray:
        return np.flatnonzero(self.trains(tested, np.arange(len(self.shares))))


def stratified_folds(
    labels: np.ndarray, folds: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each item's fold, as scikit-learn's shuffled StratifiedKFold gives it for the same seed.

    Importing scikit-learn would take longer than the whole evaluation of a small table.
    """
    classes = np.split(_order_by_class(labels), np.bincount(labels).cumsum()[:-1])
    fold_of_item, assigned = np.empty(len(labels), np.int32), 0
    # Classes take their turns in order of first appearance, each going on where the last stopped.
    for members in sorted(filter(len, classes), key=lambda members: members[0]):
        their_folds = np.sort((assigned + np.arange(len(members))) % folds)
        generator.shuffle(their_folds)
        fold_of_item[members] = their_folds
        assigned += len(members)
    return fold_of_item


def stratified_holdout(
    labels: np.ndarray, fraction: float, generator: np.random.RandomState
) -> np.ndarray:
    """0 for the items that train and 1 for the rest. Every class trains, if there is room."""
    shuffled = generator.permutation(len(labels))
    order, sizes = shuffled[_order_by_class(labels[shuffled])], np.bincount(labels)
    place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Each item's quantile within its class, with 0 for the first. The lowest quantiles train.
    quantiles = (place_in_class > 0) * (place_in_class + 0.5) / np.repeat(sizes, sizes)
    wanted = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
    last = np.partition(quantiles, wanted - 1)[wanted - 1]
    trains, tied = quantiles < last, np.flatnonzero(quantiles == last)
    tied_at_random = tied[np.argsort(generator.random(len(order))[tied])]
    trains[tied_at_random[: wanted - np.count_nonzero(trains)]] = True
    fold_of_item = np.empty(len(labels), np.int32)
    fold_of_item[order] = ~trains
    return fold_of_item


def _order_by_class(labels: np.ndarray) -> np.ndarray:
    # NumPy sorts narrow integers in linear time.
    return np.argsort(labels.astype(np.int16), kind="stable")


def majority_labels(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, the label that most of its rows have."""
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(groups * classes + labels, return_counts=True)
    commonest_first = pairs[np.lexsort((-counts, pairs // classes))]
    starts_a_group = np.diff(commonest_first // classes, prepend=-1) > 0
    return commonest_first[starts_a_group] % classes


def cut_points(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Cut sorted, distinct values into folds of about these shares of the weight, none empty.

    Returns the last value of each fold but the last.
    """
    quantiles = (weights.cumsum() - weights / 2) / weights.sum()
    ends = np.searchsorted(quantiles, shares.cumsum()[:-1]) - 1
    # Fold k ends at k or later, after the fold before it, and leaves a value for each one after.
    earliest = np.arange(len(ends))
    spare = np.clip(np.maximum.accumulate(ends - earliest), 0, len(values) - len(shares))
    return values[earliest + spare]

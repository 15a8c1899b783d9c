"""Which rows train and which test. Every row falls into a fold, and a split tests one fold."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from tallybayes.data.source import Rows
from tallybayes.errors import Option, TallyError
from tallybayes.evaluation.dataset import label_codes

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

    def __post_init__(self) -> None:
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

    @property
    def tested(self) -> range:
        """The folds that are tested. Going forward, the first one only trains."""
        return range(1 if self.forward else 0, len(self.shares))

    def folds(self, rows: Rows) -> np.ndarray:
        """Each row's fold."""
        return np.where(label_codes(rows) < 0, UNUSED, self.assign(rows))

    def trains(self, tested: int, folds: np.ndarray) -> np.ndarray:
        """Which of these folds train the model for the `tested` fold."""
        return (folds != UNUSED) & (folds < tested if self.forward else folds != tested)

    def training_folds(self, tested: int) -> np.ndarray:
        return np.flatnonzero(self.trains(tested, np.arange(len(self.shares))))

"""Which rows train and which test. Rows fall into blocks, and a split tests one block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np

from tallybayes.data.hashing import EMPTY, cell_keys, first_equal, row_keys, shuffled_ranks
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.errors import TallyError, counted, quoted
from tallybayes.evaluation.duplicates import originals, with_labels
from tallybayes.evaluation.folds import commonest, cut_points, stratified_folds, stratified_holdout
from tallybayes.evaluation.table import Table

_DEFAULT_FOLDS = 5
# The block of a row that neither trains nor tests.
UNUSED = -1


@dataclass(frozen=True)
class Splitting:
    """How the user asked for the rows to be split."""

    folds: int | None = None
    train_fraction: float | None = None
    repeats: int = 1
    group: str | None = None
    time: str | None = None
    seed: int = 0
    has_test: bool = False

    def __post_init__(self) -> None:
        for name, least in (("folds", 2), ("repeats", 1), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and least <= int(value) < 2**32
            ):
                raise TallyError(
                    f"--{name} cannot be {value}.\nUse a whole number, {least} or more."
                )
        for name in ("group", "time"):
            if not isinstance(getattr(self, name), str | None):
                raise TallyError(f"{name} is not a name.\nPass the name of one of the columns.")
        share = self.train_fraction
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise TallyError(
                f"--train-fraction cannot be {share}.\nUse a share between 0 and 1, such as 0.3."
            )
        given = {
            "--folds": self.folds,
            "--train-fraction": share,
            "--test": self.has_test,
            "--group": self.group,
            "--time": self.time,
            "--repeats": self.repeats > 1,
        }
        for rivals in (
            ("--folds", "--train-fraction", "--test"),
            ("--group", "--time", "--test"),
            ("--repeats", "--time", "--test"),
        ):
            if len(both := [flag for flag in rivals if given[flag]]) > 1:
                raise TallyError(f"{both[0]} and {both[1]} do not go together.\nDrop one of them.")

    @property
    def aside(self) -> list[str]:
        """The column that splits the rows, if any."""
        return [name for name in (self.group, self.time) if name]


@dataclass
class Round:
    """Splits among which no row is tested twice."""

    place: Callable[[Rows], np.ndarray]
    # Each block's share of the rows.
    shares: np.ndarray
    # True if a split trains on the blocks before its own, and False if on all the others.
    forward: bool

    @property
    def tested(self) -> range:
        return range(self.forward, len(self.shares))

    def blocks(self, rows: Rows) -> np.ndarray:
        return np.where(_labels(rows) < 0, UNUSED, self.place(rows))

    def trains(self, tested: int, blocks: np.ndarray) -> np.ndarray:
        return (blocks != UNUSED) & (blocks < tested if self.forward else blocks != tested)

    def training_rows(self, tested: int, rows: Rows) -> np.ndarray:
        return self.trains(tested, self.blocks(rows))

    def training_share(self, tested: int) -> float:
        return float(self.shares[self.trains(tested, np.arange(len(self.shares)))].sum())


class Plan:
    """The splits of one table. `description` and `notes` say how they were made."""

    def __init__(self, table: Table, splitting: Splitting) -> None:
        self.table, self.splitting = table, splitting
        self.notes: list[str] = []
        self.folds = splitting.folds or _DEFAULT_FOLDS
        self._held = [part.read() for part in table.source.parts] if table.held else []
        if table.test:
            self._round, how = self._by_file(), "the test rows"
        elif splitting.time:
            self._round, how = self._by_time(table.column(splitting.time))
        else:
            self._round, how = self._at_random()
        repeats = f", {splitting.repeats:,} times" if splitting.repeats > 1 else ""
        seed = "" if table.test or splitting.time else f" (seed {splitting.seed})"
        self.description = how + repeats + seed

    def __iter__(self) -> Iterator[Round]:
        generator = np.random.RandomState(self.splitting.seed)
        return (self._round(repeat, generator) for repeat in range(self.splitting.repeats))

    @property
    def is_holdout(self) -> bool:
        """True if a round is one split into training and test rows."""
        return bool(self.table.test or self.splitting.train_fraction)

    @property
    def splits(self) -> int:
        return self.splitting.repeats * (1 if self.is_holdout else self.folds)

    def _by_file(self) -> "_Rounds":
        table, columns = self.table, self.table.survey.columns
        if self._held and columns and table.test and isinstance(table.test.parts, list):
            both = self._held + [part.read() for part in table.test.parts]
            labels = np.concatenate(list(map(_labels, both)))
            found = originals([rows.batch for rows in both], columns, labels)
            training = table.source.rows
            if found is not None and (seen := np.count_nonzero(found[training:] < training)):
                self.notes.append(
                    f"The test rows include copies of training rows ({seen:,} of "
                    f"{table.test.rows:,}), which flatter the figures. Remove them from one side."
                )
        return lambda *_: Round(_first_block, np.array([1.0, 0.0]), forward=True)

    def _by_time(self, column: Column) -> tuple["_Rounds", str]:
        name, survey = column.name, self.table.survey
        if column.type not in ("number", "date"):
            raise TallyError(
                f"column {quoted(name)} holds words, which give no order in time.\n"
                "Name a column of dates or numbers."
            )
        if self._held:
            times = np.concatenate([_times(name, rows)[_labels(rows) >= 0] for rows in self._held])
            weights = np.ones(len(times))
        else:
            times = survey.sample.batch.numbers([name])[:, 0]
            weights = survey.stands_for[survey.sample.labels]
        if not (known := ~np.isnan(times)).all():
            self.notes.append(f"Left out the rows that have no {quoted(name)}.")
        distinct, sets = np.unique(times[known], return_inverse=True)
        shares = self._shares(len(distinct), f"different value of {quoted(name)}", spare=1)
        cuts = cut_points(distinct, np.bincount(sets, weights[known]), shares)
        whole = Round(partial(_between, partial(_times, name), cuts), shares, forward=True)
        if fraction := self.splitting.train_fraction:
            return (
                lambda *_: whole,
                f"the rows after the first {_percent(fraction)} by {quoted(name)}",
            )
        how = f"{counted(self.folds, 'fold')} in order of {quoted(name)}, each trained on the past"
        return lambda *_: whole, how

    def _at_random(self) -> tuple["_Rounds", str]:
        group = self.table.column(self.splitting.group) if self.splitting.group else None
        noun = f"group of {quoted(group.name)}" if group else "distinct row with a label"
        rounds = self._dealt(group, noun) if self._held else self._hashed(group, noun)
        kept = f", each {noun} on one side" if group else ""
        if fraction := self.splitting.train_fraction:
            return rounds, f"{_percent(1 - fraction)} held out at random{kept}"
        stratified = "stratified " if self._held else ""
        return rounds, f"{self.folds:,} {stratified}folds{kept}"

    def _dealt(self, group: Column | None, noun: str) -> "_Rounds":
        """Exact, stratified splits of the units: rows, sets of copies, or groups."""
        ids = np.concatenate([rows.ids for rows in self._held])
        labels = np.concatenate(list(map(_labels, self._held)))
        usable, leaders = np.flatnonzero(labels >= 0), None
        if group:
            keys = np.concatenate([_group_keys(group, rows) for rows in self._held])
            leaders = first_equal(keys)
        elif self.table.origins is None and (columns := self.table.survey.columns):
            leaders = originals([rows.batch for rows in self._held], columns, labels)
            if leaders is not None:
                self._note_copies(counted(int((leaders != np.arange(len(ids))).sum()), "row"))
        units, classes = np.arange(len(usable)), labels[usable]
        if leaders is not None:
            _, units = np.unique(leaders[usable], return_inverse=True)
            classes = commonest(units, classes)
        shares = self._shares(len(classes), noun)
        fraction = self.splitting.train_fraction

        def dealt(_: int, generator: np.random.RandomState) -> Round:
            if fraction:
                places = stratified_holdout(classes, fraction, generator)
            else:
                places = stratified_folds(classes, self.folds, generator)
            blocks = np.full(len(ids), UNUSED, np.int32)
            blocks[usable] = places[units]
            return Round(partial(_looked_up, ids, blocks), shares, forward=bool(fraction))

        return dealt

    def _hashed(self, group: Column | None, noun: str) -> "_Rounds":
        """Splits that need no memory: a unit's hash decides its block."""
        survey = self.table.survey
        sample, columns = survey.sample, survey.columns
        keys: Callable[[Rows], np.ndarray] = _ids
        groups = np.zeros(0, np.uint64)
        if group:
            keys = partial(_group_keys, group)
            groups = np.unique(keys(Rows(sample.batch, np.arange(sample.batch.rows))))
        elif columns:
            share = sample.batch.rows / survey.tally.rows
            if originals([sample.batch], columns, sample.labels, share) is not None:
                self._note_copies("Rows")
                keys = partial(_copy_keys, columns)
        shares = self._shares(len(groups) if group else survey.tally.rows, noun)

        def hashed(repeat: int, _: np.random.RandomState) -> Round:
            # Never 0, which is the salt by which the tuned learner draws its sample.
            salt = (self.splitting.seed << 32) + repeat + 1
            cuts = shares.cumsum()[:-1]
            if group:
                # Groups may be few, so chance alone could leave a block with none.
                cuts = cut_points(
                    np.sort(shuffled_ranks(groups, salt)), np.ones(len(groups)), shares
                )
            place = partial(_between, partial(_ranks, keys, salt), cuts)
            return Round(place, shares, forward=bool(self.splitting.train_fraction))

        return hashed

    def _note_copies(self, rows: str) -> None:
        self.notes.append(
            f"{rows} repeat other rows, more than chance explains, so the copies of a row stay "
            "together on one side of every split."
        )

    def _shares(self, units: int, noun: str, spare: int = 0) -> np.ndarray:
        """Each block's share, with fewer folds if need be. `spare` blocks are never tested."""
        if units < 2:
            raise TallyError(
                f"the table has {'only one' if units else 'no'} {noun}, so it cannot be split.\n"
                "Add rows, or test on another file with --test."
            )
        if fraction := self.splitting.train_fraction:
            return np.array([fraction, 1 - fraction])
        if units < self.folds + spare:
            self.notes.append(f"There is room for only {counted(units - spare, 'fold')}.")
            self.folds = units - spare
        return np.full(self.folds + spare, 1 / (self.folds + spare))


_Rounds = Callable[[int, np.random.RandomState], Round]


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def _labels(rows: Rows) -> np.ndarray:
    assert rows.labels is not None
    return rows.labels.codes


def _ids(rows: Rows) -> np.ndarray:
    return rows.ids


def _times(name: str, rows: Rows) -> np.ndarray:
    return rows.batch.numbers([name])[:, 0]


def _group_keys(column: Column, rows: Rows) -> np.ndarray:
    """A row with an empty cell is a group of its own."""
    keys = cell_keys(rows.batch, column)
    return np.where(keys == EMPTY, rows.ids.astype(np.uint64), keys)


def _copy_keys(columns: list[Column], rows: Rows) -> np.ndarray:
    return with_labels(row_keys([rows.batch], columns), _labels(rows))


def _ranks(keys: Callable[[Rows], np.ndarray], salt: int, rows: Rows) -> np.ndarray:
    return shuffled_ranks(keys(rows), salt)


def _first_block(rows: Rows) -> np.ndarray:
    return np.zeros(len(rows.ids), np.int32)


def _looked_up(ids: np.ndarray, blocks: np.ndarray, rows: Rows) -> np.ndarray:
    """The ids rise through the table, so a part's rows stand side by side."""
    start = np.searchsorted(ids, rows.ids[0]) if len(rows.ids) else 0
    return blocks[start : start + len(rows.ids)]


def _between(values: Callable[[Rows], np.ndarray], cuts: np.ndarray, rows: Rows) -> np.ndarray:
    found = values(rows)
    return np.where(np.isnan(found), UNUSED, np.searchsorted(cuts, found))

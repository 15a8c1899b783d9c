"""Which rows train and which test: at random, in order of time, or against a test table.

Every row falls into a fold, and a split tests one fold.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from operator import attrgetter

import numpy as np

from tallybayes.checks.related_rows import find_related_rows
from tallybayes.data.hashing import first_equal, shuffled_ranks
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.decisions import whole_number
from tallybayes.errors import Message, Option, Plural, TallyError, translatable
from tallybayes.evaluation.dataset import Dataset
from tallybayes.model.settings import Tuned, checked_settings

# The fold of a row that neither trains nor tests.
UNUSED = -1

# At most one option of each of these sets may be given.
_RIVALS = (("folds", "train_fraction", "test"), ("group", "time"), ("repeats", "time", "test"))
_DEFAULT_FOLDS = 5
# Related rows below these shares of all rows and of each class move no figure much, and so the
# folds stay those of scikit-learn.
_FEW_RELATED, _FEW_RELATED_IN_CLASS = 0.01, 0.1
# From this many rows, one split is enough to measure the subjects that come back.
_MANY_ROWS = 10_000

# Gives a value for each row, such as its fold or its time.
_OfRows = Callable[[Rows], np.ndarray]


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
    # Only whether there is one matters here.
    test: object = None
    # "none" takes every row as independent. Otherwise related rows are held out together.
    related: str = "auto"

    def __post_init__(self) -> None:
        checked_settings(Tuned, related=self.related)
        if self.folds is not None:
            whole_number(self.folds, _option("folds"), least=2)
        whole_number(self.repeats, _option("repeats"), least=1)
        whole_number(self.seed, _option("seed"), least=0)
        if not isinstance(self.time, str | None):
            raise TallyError(
                "not-a-column-name",
                "{option} is not a name.\nPass the name of one of the columns.",
                option=_option("time"),
            )
        share = self.train_fraction
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise TallyError(
                "bad-fraction",
                "{option} cannot be {value}.\nUse a share between 0 and 1, such as 0.3.",
                option=_option("train_fraction"),
                value=share,
            )
        values = vars(self) | {"repeats": self.repeats > 1}
        for rivals in _RIVALS:
            if len(given := [_option(name) for name in rivals if values[name]]) > 1:
                raise TallyError(
                    "rival-options",
                    "{first} and {second} do not go together.\nDrop one of them.",
                    first=given[0],
                    second=given[1],
                )


def _option(name: str) -> Option:
    return Option("--" + name.replace("_", "-"), name)


@dataclass
class Partition:
    """One assignment of the rows to folds. It makes splits among which no row is tested twice."""

    assign: _OfRows
    # Each fold's share of the rows.
    shares: np.ndarray
    # True if a split trains on the folds before its own, and False if on all the others.
    forward: bool
    # The folds that are tested. Going forward, for one, the first only trains.
    tested: range

    def folds(self, rows: Rows) -> np.ndarray:
        """Each row's fold."""
        return np.where(rows.labels < 0, UNUSED, self.assign(rows))

    def trains(self, tested: int, folds: np.ndarray) -> np.ndarray:
        """Which of these folds train the model for the `tested` fold."""
        return (folds != UNUSED) & (folds < tested if self.forward else folds != tested)


class SplitPlan:
    """The splits of one table, as a partition for each repeat.

    `description` and `notes` say how they were made.
    """

    def __init__(self, dataset: Dataset, splitting: Splitting) -> None:
        if not (dataset.test or splitting.group or splitting.time):
            dataset = dataset.case_by_case()
        self.dataset, self.splitting, self.notes = dataset, splitting, list(dataset.notes)
        self.time = dataset.column(splitting.time) if splitting.time else None
        self.is_holdout = bool(dataset.test or splitting.train_fraction)
        self.forward = self.is_holdout or bool(self.time)
        # Whether rows are held out together.
        self.has_groups = False
        if dataset.test:
            # Every row of the table is in the first fold, and the test table is the second.
            self._shares = np.array([1.0, 0])
            self.notes += _overlap_notes(dataset) if splitting.related != "none" else []
        elif self.time:
            self._cut_in_time(self.time)
        elif dataset.source.is_held:
            self._group_rows()
        else:
            self._count_groups()
        self.tested = range(self.forward, len(self._shares))
        self.splits = splitting.repeats * len(self.tested)

    def __iter__(self) -> Iterator[Partition]:
        """They are the same each time, and are drawn as they are needed."""
        generator = np.random.RandomState(self.splitting.seed)
        for repeat in range(self.splitting.repeats):
            if self.dataset.test or self.time:
                assign = self._by_time if self.time else lambda rows: 0 * rows.labels
            elif self.dataset.source.is_held:
                assign = self._stratified(generator)
            else:
                assign = self._hashed(repeat)
            yield Partition(assign, self._shares, self.forward, self.tested)

    def returning(self) -> Partition:
        """A partition of single rows, which tests the subjects that training has met."""
        fraction, count = self.splitting.train_fraction, len(self.tested)
        if not fraction and self.dataset.source.rows >= _MANY_ROWS:
            fraction = 1 - 1 / count
        # The first fold only trains.
        shares = np.array([fraction, 1 - fraction] if fraction else [0, *[1 / count] * count])

        def assign(rows: Rows) -> np.ndarray:
            return np.searchsorted(shares.cumsum()[:-1], self._ranks(rows.ids, 0))

        partition = Partition(assign, shares, bool(fraction), range(1, len(shares)))
        if self.dataset.source.is_held:
            folds = self._of_every_row(assign)
            # A subject whose rows all fell into one fold would be a stranger there.
            group_folds = np.unique(self._groups * len(shares) + folds) // len(shares)
            groups, fold_counts = np.unique(group_folds, return_counts=True)
            folds[np.isin(self._groups, groups[fold_counts == 1])] = 0
            partition.assign = self._looking_up(folds)
        return partition

    def times(self, rows: Rows) -> np.ndarray:
        """Each row's time as a number, with NaN for an empty cell."""
        assert self.time
        return rows.batch.numbers([self.time.name])[:, 0]

    @property
    def description(self) -> Message:
        """What is tested, as a phrase that follows "tested on"."""
        how, fraction, folds = self.splitting, self.splitting.train_fraction, len(self.tested)
        if self.dataset.test:
            return Message("method", "the test rows")
        if self.time and fraction:
            facts = {"share": _percent(fraction), "time": self.time.name}
            return Message("method", "the rows after the first {share} by {time:q}", **facts)
        if self.time:
            template = translatable("{folds} in order of {time:q}, each trained on the past")
            return Message("method", template, folds=_folds(folds), time=self.time.name)
        if fraction:
            method = Message("method", "{share} held out at random", share=_percent(1 - fraction))
        elif self.dataset.source.is_held:
            method = Message("method", "{folds:,} stratified folds", folds=folds)
        else:
            method = Message("method", "{folds:,} folds", folds=folds)
        if how.group:
            template = translatable("{method}, each group of {group:q} on one side")
            method = Message("method", template, method=method, group=how.group)
        if (times := how.repeats) > 1:
            method = Message("method", "{method}, {repeats:,} times", method=method, repeats=times)
        return Message("method", "{method} (seed {seed})", method=method, seed=how.seed)

    # In order of time

    def _cut_in_time(self, time: Column) -> None:
        """Folds that follow each other. Rows of the same time stay together."""
        if time.type not in ("number", "date"):
            raise TallyError(
                "no-order-in-time",
                "column {name:q} holds words, which give no order in time.\n"
                "Name a column of dates or numbers.",
                name=time.name,
            )
        if self.dataset.source.is_held:
            values = self._of_every_row(lambda rows: self.times(rows)[rows.labels >= 0])
            weights = np.ones(len(values))
        else:
            survey = self.dataset.survey
            values, weights = self.times(survey.sample), survey.stands_for[survey.sample.labels]
        if not (is_known := ~np.isnan(values)).all():
            note = Message("no-time", "Left out the rows that have no {name:q}.", name=time.name)
            self.notes.append(note)
        distinct, places = np.unique(values[is_known], return_inverse=True)
        self._share_out(len(distinct), never_tested=1)
        self._cuts = cut_points(distinct, np.bincount(places, weights[is_known]), self._shares)

    def _by_time(self, rows: Rows) -> np.ndarray:
        times = self.times(rows)
        return np.where(np.isnan(times), UNUSED, np.searchsorted(self._cuts, times))

    # At random, for a table in memory: exact, stratified folds. What is shuffled is groups of rows.

    def _group_rows(self) -> None:
        """Number each row's group, with -1 for a row that has no label, and label each group."""
        survey, keys_of = self.dataset.survey, self._keys_of()
        labels = self._of_every_row(attrgetter("labels"))
        usable = np.flatnonzero(labels >= 0)
        self._groups, self._group_labels = np.full(len(labels), -1), labels[usable]
        self._groups[usable] = np.arange(len(usable))
        if keys_of and self.dataset.origins is None:
            keys = survey.related.groups if survey.is_whole else self._of_every_row(keys_of)[usable]
            leaders = first_equal(keys)
            if self.splitting.group or not _are_few(leaders, labels[usable]):
                self.notes += survey.related.notes
                self._groups[usable] = np.unique(leaders, return_inverse=True)[1]
                self._group_labels = _majority_labels(self._groups[usable], labels[usable])
        self.has_groups = len(self._group_labels) < len(usable)
        self._share_out(len(self._group_labels))

    def _stratified(self, generator: np.random.RandomState) -> _OfRows:
        if fraction := self.splitting.train_fraction:
            folds = stratified_holdout(self._group_labels, fraction, generator)
        else:
            folds = stratified_folds(self._group_labels, len(self._shares), generator)
        return self._looking_up(folds[self._groups])

    # At random, for a streamed table: the hash of a row's key decides its fold.

    def _count_groups(self) -> None:
        survey = self.dataset.survey
        named = survey.sample.groups
        self._known_groups = np.unique(survey.related.groups if named is None else named)
        self.notes += survey.related.notes
        self.has_groups = self._keys_of() is not None
        self._share_out(len(self._known_groups))

    def _hashed(self, repeat: int) -> _OfRows:
        cuts = self._shares.cumsum()[:-1]
        if self.splitting.group or self.dataset.survey.related.periods is not None:
            # Named groups and periods may be few, so chance alone could leave a fold with none.
            ranks = np.sort(self._ranks(self._known_groups, repeat))
            cuts = cut_points(ranks, np.ones(len(ranks)), self._shares)
        keys_of = self._keys_of() or attrgetter("ids")
        return lambda rows: np.searchsorted(cuts, self._ranks(keys_of(rows), repeat))

    def _ranks(self, keys: np.ndarray, repeat: int) -> np.ndarray:
        # The salt is never 0, by which the survey draws its sample.
        return shuffled_ranks(keys, (self.splitting.seed << 32) + repeat + 1)

    def _keys_of(self) -> _OfRows | None:
        """How to tell the group of any row, in the survey's sample or not. None for no groups."""
        if self.splitting.group:
            return attrgetter("groups")
        related = self.dataset.survey.related
        return (lambda rows: related.groups_of(rows.batch)) if related.key_columns else None

    def _of_every_row(self, values_of: _OfRows) -> np.ndarray:
        return np.concatenate([values_of(part.read()) for part in self.dataset.source.parts])

    def _looking_up(self, folds: np.ndarray) -> _OfRows:
        """From the fold of every row in memory, those of some rows."""
        ids = self._of_every_row(attrgetter("ids"))
        return lambda rows: folds[np.searchsorted(ids, rows.ids)]

    def _share_out(self, units: int, never_tested: int = 0) -> None:
        """Set each fold's share of so many rows, groups or times, with fewer folds if need be."""
        if units < 2:
            raise TallyError(
                "cannot-split",
                "the labelled rows have only one group, time or set of values, so they cannot be "
                "split.\nAdd rows, or give another table to test on with {test}.",
                test=_option("test"),
            )
        if fraction := self.splitting.train_fraction:
            self._shares = np.array([fraction, 1 - fraction])
            return
        folds = (self.splitting.folds or _DEFAULT_FOLDS) + never_tested
        if units < folds:
            folds, room = units, _folds(units - never_tested)
            self.notes.append(Message("fewer-folds", "There is room for only {folds}.", folds=room))
        self._shares = np.full(folds, 1 / folds)


def _overlap_notes(dataset: Dataset) -> list[Message]:
    """A note if the first part of the test table has copies of the sampled training rows."""
    assert dataset.test
    training, columns = dataset.survey.sample, dataset.survey.columns
    test = next(iter(dataset.test.parts)).read().counted()
    if not (columns and test.batch.rows):
        return []
    both = test.joined(training)
    groups = find_related_rows(replace(both, weights=np.ones(both.batch.rows)), columns).groups
    of_test, of_training = np.split(groups, [test.batch.rows])
    copies = int(np.isin(of_test, of_training).sum())
    if copies < max(_FEW_RELATED * len(of_test), 2):
        return []
    template = translatable(
        "The test rows include copies of training rows ({copies:,} of {rows:,}), exact or near, "
        "which flatter the figures. Remove them from one side."
    )
    return [Message("test-rows-overlap", template, copies=copies, rows=len(of_test))]


def _are_few(leaders: np.ndarray, labels: np.ndarray) -> bool:
    """Whether hardly any row is in the group of an earlier row. One such row is always few."""
    is_follower = leaders != np.arange(len(leaders))
    most_in_all = max(_FEW_RELATED * len(labels), 2)
    most_in_class = np.maximum(_FEW_RELATED_IN_CLASS * np.bincount(labels), 2)
    in_class = np.bincount(labels, is_follower)
    return bool(is_follower.sum() < most_in_all and (in_class < most_in_class).all())


def _folds(count: int) -> Plural:
    return Plural("{count} fold", "{count} folds", count)


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def stratified_folds(
    labels: np.ndarray, folds: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each item's fold, as scikit-learn's shuffled StratifiedKFold gives it for the same seed.

    Importing scikit-learn would take longer than the whole evaluation of a small table.
    """
    classes = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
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
    order, sizes = shuffled[labels[shuffled].argsort(kind="stable")], np.bincount(labels)
    place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Each item's quantile in its class, with 0 for the first. The lowest train, ties at random.
    quantiles = (place_in_class > 0) * (place_in_class + 0.5) / np.repeat(sizes, sizes)
    wanted = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
    fold_of_item = np.ones(len(labels), np.int32)
    fold_of_item[order[np.lexsort((generator.random(len(order)), quantiles))[:wanted]]] = 0
    return fold_of_item


def _majority_labels(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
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

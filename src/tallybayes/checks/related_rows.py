"""Which rows belong together, and how many independent observations they are.

A model that is tested on a copy of a training row looks better than it is, and a model that tunes
itself that way learns to remember rows. So related rows are held out together. There are four
signs of them: equal rows (`repeats.py`), nearly equal rows (`near_copies.py`), a column whose equal
values share their label, and labels that last in time (`periods.py`). A false link costs little,
because the tuned model recognises at prediction whatever was held out together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.checks.near_copies import MOST_OF_TABLE, find_near_copies
from tallybayes.checks.periods import find_periods
from tallybayes.checks.repeats import Lines, are_copies, frequencies, times_loaded
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import Cells, anonymous_cells, are_distinct, copy_numbers, mixed
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.errors import Message, Option, translatable
from tallybayes.kernels.compiler import kernel
from tallybayes.text.signatures import SLOTS, signatures

# A column names subjects if it has more values than the trees can tell apart (fewer are branches or
# regions), and if the labels of rows with equal values are this correlated.
_FEWEST_SUBJECTS, _LEAST_CORRELATION = 64, 0.3
# A column gets a first look on about this many rows, and steady columns are found on this many.
_FIRST_LOOK_ROWS, _STEADY_ROWS = 2048, 16_384
# So many equal rows may be copies even if they are much of a small table.
_FEW_COPIES = 8
# A row is at most this many observations. More would leave no less doubt, and the rounding in the
# fit's sums would outweigh its penalties. Any further weight only says how much the row matters.
_MOST_OBSERVATIONS = 1e9
# Related rows get a note if there are so many, and they are this share of the table or of a class.
_NOTED_ROWS, _NOTED_SHARE, _NOTED_CLASS_SHARE = 10, 0.1, 0.3

_COPIES = translatable(
    "{share:.0%} of the rows are copies of other rows, more than chance explains. A row and its "
    "copies count as one observation, and are held out together."
)
_NEAR_COPIES = translatable(
    "{share:.0%} of the rows are nearly equal to other rows, like snapshots of one subject. Such "
    "rows are held out together. If a column names the subjects, give it as {option}."
)
_SAME_VALUE = translatable(
    "Rows with the same {names:list} tend to have the same label, so each value is taken for one "
    "subject, whose rows are held out together."
)
_SAME_PERIOD = translatable(
    "Rows that are close in {names:list} tend to have the same label, as in a log, so whole "
    "periods are held out together."
)


class RelatedRows(NamedTuple):
    """What `find_related_rows` found. Each array has an entry for each row of the sample."""

    # A 64-bit key that depends on content and never on order. Rows with equal keys must stay on
    # one side of any split.
    groups: np.ndarray
    # How many independent observations each row is: 1 alone, 1/12 for each of 12 snapshots of a
    # subject, and 35 for a line of a frequency table with a weight of 35.
    observations: np.ndarray
    notes: list[Message]
    # A key of each row's own, by which the rows can be put in a random order that their order in
    # the table does not change.
    own_keys: np.ndarray
    # The columns on which related rows agree. None if no rows are related.
    key_columns: list[Column] | None = None
    # If rows that are not equal were linked, which is a guess: the result with only equal ones.
    without_guess: "RelatedRows | None" = None
    # If the groups are periods of the one key column: the dates between them.
    periods: np.ndarray | None = None

    def groups_of(self, batch: Batch) -> np.ndarray:
        """A key from each row's own cells, which carries the links to the rest of the table."""
        cells = Cells.of(batch, self.key_columns or [])
        if self.periods is None:
            return cells.rounded().row_keys()
        return mixed(np.searchsorted(self.periods, cells.values[0]))


class _Links(NamedTuple):
    """As in `RelatedRows`, but before any weight counts as a frequency."""

    groups: np.ndarray
    observations: np.ndarray


def find_related_rows(
    sample: Rows,
    columns: Sequence[Column],
    named_groups: np.ndarray | None = None,
    *,
    search: bool = True,
) -> RelatedRows:
    """`named_groups` holds each row's subject, if the user named them. They replace the search."""
    labels = sample.labels
    # These only order what is otherwise equal, so that a small change in weights changes no key.
    tie_breakers = [sample.weights] if named_groups is None else [sample.weights, named_groups]
    cells, row_keys = anonymous_cells(sample.batch, columns, labels, *tie_breakers)
    own_keys = _own_keys(row_keys, labels, tie_breakers)
    counts = np.ones(len(labels))
    if sample.weights.max() > 1:
        weights = np.minimum(sample.weights, _MOST_OBSERVATIONS)
        counts = frequencies(Lines.of(row_keys, labels, weights), cells, weights)
    if named_groups is not None:
        groups = mixed(named_groups)
        return RelatedRows(groups, counts * _observations_by_labels(groups, labels), [], own_keys)
    # In a table of frequencies, equal rows are separate observations.
    if not search or np.median(counts) > 1:
        return RelatedRows(own_keys, counts, [], own_keys)

    def result(links: _Links, agreeing: list[str], template: str) -> RelatedRows:
        """`agreeing` names the columns on which linked rows agree, or is empty for all."""
        groups, observations = links
        if are_distinct(groups):
            return RelatedRows(groups, counts, [], own_keys)
        share, option = _noteworthy_share(groups, labels), Option("--group", "groups")
        note = Message("related-rows", template, share=share, names=agreeing, option=option)
        key_columns = [column for column in columns if column.name in agreeing] or list(columns)
        notes = [note] if share else []
        return RelatedRows(groups, counts * observations, notes, own_keys, key_columns)

    links, is_common = _link_copies(cells, row_keys, own_keys, labels)
    found = copies = result(links, [], _COPIES)
    # Periods come first, since neighbours in a log also look like near copies, but only some do.
    for name in sorted(column.name for column in columns if column.type == "date"):
        days = cells.values[cells.names.index(name)]
        if (periods := find_periods(days, labels, own_keys)) is not None:
            links = _with_groups(links, mixed(np.searchsorted(periods, days)), labels)
            found = result(links, [name], _SAME_PERIOD)
            return found._replace(without_guess=copies, periods=periods)
    comparable = _with_signatures(cells, sample.batch, columns)
    if near := _link_near_copies(comparable, row_keys, labels, links, ~is_common):
        links = near
        found = result(near, _steady_columns(cells, near.groups, own_keys), _NEAR_COPIES)
    candidates = {column.name for column in columns if column.type in ("number", "category")}
    if named := _link_by_column(cells, candidates, own_keys, labels, links):
        links, name = named
        found = result(links, [name], _SAME_VALUE)
    return copies if found is copies else found._replace(without_guess=copies)


def _own_keys(
    row_keys: np.ndarray, labels: np.ndarray, tie_breakers: list[np.ndarray]
) -> np.ndarray:
    """A different key for every row. Rows that are equal in every way are counted off."""
    if are_distinct(row_keys):
        return row_keys
    keys = mixed(row_keys, labels)
    numbers = copy_numbers(keys, *tie_breakers)
    # A row that stands once keeps its key, whether or not other rows are repeated.
    _, patterns, sizes = np.unique(row_keys, return_inverse=True, return_counts=True)
    return np.where(sizes[patterns] > 1, mixed(keys, numbers), row_keys)


def _observations(groups: np.ndarray, correlation: float) -> np.ndarray:
    """Kish's design effect: each of m rows with a correlation of r is worth 1 / (1 + (m - 1) r)."""
    _, of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / (1 + (sizes[of_row] - 1) * correlation)


def _observations_by_labels(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Groups whose labels have little in common, like hospitals, leave each row an observation."""
    correlation = 1 - Lines.of(groups, labels).label_mixing()
    are_subjects = len(np.unique(groups)) >= _FEWEST_SUBJECTS and correlation >= _LEAST_CORRELATION
    return _observations(groups, correlation * are_subjects)


def _link_copies(
    cells: Cells, row_keys: np.ndarray, own_keys: np.ndarray, labels: np.ndarray
) -> tuple[_Links, np.ndarray]:
    """Links among equal rows; and which rows repeat by chance, and so come near by chance too."""
    if own_keys is row_keys:  # No two rows are equal.
        return _Links(row_keys, np.ones(len(labels))), np.zeros(len(labels), bool)
    lines = Lines.of(row_keys, labels)
    # A pattern that fills much of the table is a common value, such as "no record".
    is_common = lines.pattern_sums(lines.sizes) > max(MOST_OF_TABLE * len(labels), _FEW_COPIES)
    is_copied = are_copies(lines, cells) & ~is_common
    # A whole pattern is held out, since without one label's rows the others would mislead.
    stays_together = (lines.pattern_sums(is_copied & (lines.sizes > 1)) > 0)[lines.of_row]
    groups = np.where(stays_together, row_keys, own_keys)
    observations = 1 / np.where(is_copied, lines.sizes, 1)[lines.of_row]
    if is_copied.all() and (mixing := lines.label_mixing()) > _LEAST_CORRELATION:
        # Equal rows whose labels often differ each say something new.
        observations = _observations(groups, max(1 - mixing, 0))
    elif not is_copied.any() and (loads := times_loaded(lines)) > 1:
        # The repeats are real, but each came once with every load, and those stay together.
        keys = mixed(row_keys, labels)
        groups = mixed(keys, copy_numbers(keys, own_keys) // loads)
        observations /= loads
    # Where most rows equal others by chance, being nearly equal proves nothing.
    is_crowded = np.count_nonzero(~is_copied[lines.of_row]) > 2 * len(lines.sizes)
    return _Links(groups, observations), is_common[lines.of_row] | is_crowded


def _with_signatures(cells: Cells, batch: Batch, columns: Sequence[Column]) -> Cells:
    """The cells, with each text or sparse matrix spread into the slots of its signature."""
    spread = sorted(column.name for column in columns if column.type in ("text", "counts"))
    kept = cells.select([name not in spread for name in cells.names])
    for name in spread:
        kept.values += list(signatures(batch, name) * 1.0)
        kept.names += [name] * SLOTS
        kept.is_ordered += [False] * SLOTS
    return kept


def _link_near_copies(
    cells: Cells, row_keys: np.ndarray, labels: np.ndarray, exact: _Links, may_link: np.ndarray
) -> _Links | None:
    """The `exact` links, joined by those among the nearly equal rows that `may_link`.

    Each distinct row is searched once, with the lowest label that it has.
    """
    rows = np.flatnonzero(may_link)
    # One key for pattern and label sorts many times faster than lexsort.
    rows = rows[np.argsort(row_keys[rows] >> 16 << 16 | labels[rows].astype(np.uint64))]
    is_first = np.diff(row_keys[rows], prepend=np.uint64(0)) != 0
    patterns = rows[is_first]
    if (found := find_near_copies(cells, patterns, labels[patterns])) is None:
        return None
    firsts, correlation = found
    pattern_of_row = is_first.cumsum() - 1
    first_of_row = firsts[pattern_of_row]
    groups, observations = exact.groups.copy(), exact.observations.copy()
    is_linked = np.bincount(firsts)[first_of_row] > 1
    groups[rows[is_linked]] = row_keys[patterns[first_of_row[is_linked]]]
    observations[rows] *= _observations(firsts, correlation)[pattern_of_row]
    return _Links(groups, observations)


def _steady_columns(cells: Cells, groups: np.ndarray, own_keys: np.ndarray) -> list[str]:
    """The columns that hardly change within a group, if they alone tell most groups apart."""
    rows = np.lexsort((own_keys, groups))[:_STEADY_ROWS]
    compared, is_mate = cells.take(rows).rounded(), np.diff(groups[rows]) == 0
    # Some links are false, so a steady column may differ in a few.
    changes = [((values[1:] != values[:-1]) & is_mate).sum() for values in compared.values]
    steady = compared.select([count <= MOST_OF_TABLE * is_mate.sum() for count in changes])
    kinds_of_row = len(np.unique(steady.row_keys())) if steady.names else 0
    return steady.names if kinds_of_row >= np.count_nonzero(~is_mate) / 2 else []


def _link_by_column(
    cells: Cells, candidates: set[str], own_keys: np.ndarray, labels: np.ndarray, links: _Links
) -> tuple[_Links, str] | None:
    """The links with those of the column that best names subjects, if there is one."""
    # One row stands for each group so far, since a group's own rows prove nothing more.
    rows = np.argsort(own_keys)
    if not are_distinct(links.groups):
        rows = rows[np.sort(np.unique(links.groups[rows], return_index=True)[1])]
    if len(rows) < 2 * _FEWEST_SUBJECTS or not candidates:
        return None
    cells = cells.select([name in candidates for name in cells.names])
    if (chosen := _subject_column(cells, rows, labels[rows])) is None:
        return None
    values = cells.values[chosen]
    _, of_row, sizes = np.unique(values, return_inverse=True, return_counts=True)
    # A value that fills much of the table stands for no one subject, like "guest".
    is_subject = (sizes[of_row] <= MOST_OF_TABLE * len(values)) & ~np.isnan(values)
    by_value = cells.select([index == chosen for index in range(len(cells.names))]).row_keys()
    groups = np.where(is_subject, by_value, links.groups)
    return _with_groups(links, groups, labels), cells.names[chosen]


def _with_groups(links: _Links, groups: np.ndarray, labels: np.ndarray) -> _Links:
    """Larger groups, whose rows count for less the more their labels agree."""
    correlation = max(1 - Lines.of(groups, labels).label_mixing(), 0)
    return _Links(groups, np.minimum(links.observations, _observations(groups, correlation)))


def _subject_column(cells: Cells, rows: np.ndarray, labels: np.ndarray) -> int | None:
    """The column whose equal values share their label most, among rows in a random order."""
    heads = np.sort(cells.take(rows[: 4 * _FEWEST_SUBJECTS]).values, axis=1)
    has_many_values = (heads[:, 1:] != heads[:, :-1]).sum(1) >= _FEWEST_SUBJECTS / 2
    # The first look takes a range of values, from the lower quartile up, since a random sample of
    # rows would part the subjects.
    size = heads.shape[1]
    low, high = size // 4, min(size // 4 + size * _FIRST_LOOK_ROWS // len(rows), size - 1)
    best, chosen = _LEAST_CORRELATION, None
    for index in np.flatnonzero(has_many_values):
        values = cells.values[index][rows]
        some = np.flatnonzero((heads[index, low] <= values) & (values <= heads[index, high]))
        if _correlation_within_values(values[some], labels[some], 1) > best / 2:
            correlation = _correlation_within_values(values, labels, _FEWEST_SUBJECTS)
            if correlation > best:
                best, chosen = correlation, int(index)
    return chosen


def _correlation_within_values(values: np.ndarray, labels: np.ndarray, fewest: int) -> float:
    """How much more often a row's label is that of an equal value than that of the next value.

    It is a share of how often any two labels differ, and a value that stands once adds nothing.
    So a quantity with a smooth effect scores 0 or less, however strong that is. At least `fewest`
    values must repeat.
    """
    if are_distinct(values):
        return 0.0
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered, labels = values[order], labels[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    shares, most = np.bincount(labels) / len(order), max(MOST_OF_TABLE, 1 / fewest) * len(values)
    excess, repeating = _excess_agreement(starts, labels, shares, most)
    return excess / len(order) / max(1 - shares @ shares, 1e-9) if repeating >= fewest else 0.0


@kernel
def _excess_agreement(
    starts: np.ndarray, labels: np.ndarray, shares: np.ndarray, most: float
) -> tuple[float, int]:
    """A sum over the rows in runs of 2 to `most` equal values, and the number of such runs.

    A row adds (same - chance) - 2 (next - chance). Those are the shares that have its label: of the
    other rows in its run, of the rows in the next run, and of all rows. The next run counts twice,
    since an id has nothing in common with its neighbours. The last run has no next, and is skipped.
    """
    counts, excess, repeating = np.zeros(len(shares)), 0.0, 0
    for run in range(len(starts) - 2):
        start, middle, stop = starts[run], starts[run + 1], starts[run + 2]
        if 1 < middle - start <= most:
            repeating += 1
            for row in range(start, middle):
                counts[labels[row]] += 1
            for row in range(start, middle):
                excess += (counts[labels[row]] - 1) / (middle - start - 1) + shares[labels[row]]
            for row in range(middle, stop):
                excess -= 2 * counts[labels[row]] / (stop - middle)
            for row in range(start, middle):
                counts[labels[row]] = 0
    return excess, repeating


def _noteworthy_share(groups: np.ndarray, labels: np.ndarray) -> float:
    """The share of the rows that repeat another row of their class, or 0 if they are few."""
    lines = Lines.of(groups, labels)
    repeats, rows = np.bincount(lines.labels, lines.repeats), np.bincount(labels)
    share = repeats.sum() / len(labels)
    is_many = share >= _NOTED_SHARE or (repeats >= _NOTED_CLASS_SHARE * rows).any()
    return float(share) if is_many and repeats.sum() >= _NOTED_ROWS else 0.0

"""Which rows belong together, and how many independent observations they are.

A model that is tested on a copy of a training row looks better than it is, and a model that tunes
itself that way learns to remember rows. So related rows are held out together. Linking a few
unrelated rows by mistake costs only a little data. The parts of the check are in `related/`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells, copy_numbers
from tallybayes.checks.related.interpolated_rows import find_interpolated
from tallybayes.checks.related.linking import Links, link_copies, link_near_copies
from tallybayes.checks.related.repeats import DistinctRows, frequencies
from tallybayes.checks.related.signatures import with_signatures
from tallybayes.checks.related.subject_columns import link_by_column
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import are_distinct, mixed
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.errors import Message, Option
from tallybayes.locale.wording import translatable

# Copies get a note if they are this share of the table, or of a class, and at least this many.
_NOTED_SHARE, _NOTED_CLASS_SHARE, _NOTED_ROWS = 0.1, 0.3, 10
# Copies join named groups to each other only up to this share of the table.
_MOST_JOINED = 0.05
# The observations in a row that was made up: next to none.
_MADE_UP_ROW = 1e-4
# No float counts exactly past this.
_LARGEST_COUNT = 2.0**53


class RelatedRows(NamedTuple):
    """What `find_related_rows` found. Each array has an entry for each row of the sample."""

    # A 64-bit key that depends on content and never on order. Rows with equal keys must stay on
    # one side of any split.
    groups: np.ndarray
    # How many independent observations each row is: 1 alone, 1/12 for each of 12 snapshots of a
    # subject, and 35 for a line of a frequency table with a weight of 35.
    observations: np.ndarray
    notes: list[Message]
    # As `groups`, but without the groups that the user named.
    copies: np.ndarray
    # A key of each row's own, by which the rows can be put in a random order that their order in
    # the table does not change.
    own_keys: np.ndarray
    # The columns on which related rows agree, for `subject_keys`. None if no rows are related.
    key_columns: list[Column] | None


def find_related_rows(
    sample: Labelled,
    columns: Sequence[Column],
    named_groups: np.ndarray | None = None,
    id_columns: Sequence[Column] = (),
    *,
    search: bool = True,
) -> RelatedRows:
    """Find the copies, near copies and frequencies among some rows.

    `named_groups` holds the key of each row's subject, if the user named them. They keep rows
    together, but do not lower `observations`: ten hospitals are more than ten observations.
    One of the `id_columns` may turn out to name the subjects.
    """
    cells = Cells.of(sample.batch, columns)
    row_keys = cells.row_keys()
    own_keys = _own_keys(row_keys, sample, named_groups)
    if not search:
        groups = own_keys if named_groups is None else mixed(named_groups)
        return RelatedRows(groups, np.ones(len(groups)), [], own_keys, own_keys, None)
    links, is_common = link_copies(cells, row_keys, own_keys, sample.labels)
    comparable = with_signatures(cells, sample.batch, columns)
    links = link_near_copies(cells, comparable, row_keys, sample.labels, links, is_common) or links
    notes, key_columns = [], None
    if named_by := link_by_column(sample, cells, own_keys, id_columns):
        column, by_id = named_by
        links = Links(
            _joined(by_id.keys, links.keys),
            np.minimum(by_id.observations, links.observations),
        )
        key_columns, notes = [column], [_subject_note(column)]
    elif links.changing is not None or links.observations.min() < 1:
        key_columns = [column for column in columns if column.name not in (links.changing or ())]
        notes = _copy_notes(links, sample.labels)

    groups, observations, _ = links
    is_interpolated = find_interpolated(cells, own_keys, sample.labels)
    if is_interpolated.any():
        observations = np.where(is_interpolated, _MADE_UP_ROW, observations)
        notes.append(_interpolation_note(float(is_interpolated.mean())))
    if sample.weights.max() > 1:
        weights = np.minimum(sample.weights, _LARGEST_COUNT)
        distinct = DistinctRows.of(cells, row_keys, sample.labels, weights)
        observations = observations * frequencies(distinct, weights)
    if named_groups is not None:
        groups = _joined(mixed(named_groups), groups)
    return RelatedRows(groups, observations, notes, links.keys, own_keys, key_columns)


def subject_keys(batch: Batch, key_columns: Sequence[Column]) -> np.ndarray:
    """A key from each row's own cells, which carries a sample's links to the rest of its table."""
    return Cells.of(batch, key_columns).rounded().row_keys()


def _own_keys(
    row_keys: np.ndarray, sample: Labelled, named_groups: np.ndarray | None
) -> np.ndarray:
    """A different key for every row. Rows that are equal in every way are counted off."""
    if are_distinct(row_keys):
        return row_keys
    # Weights only order the count, so that a small change in them changes no key.
    tie_breakers = [sample.weights] if named_groups is None else [sample.weights, named_groups]
    keys = mixed(row_keys, sample.labels)
    return mixed(keys, copy_numbers(keys, *tie_breakers))


def _copy_notes(links: Links, labels: np.ndarray) -> list[Message]:
    """A note on the copies or near copies, if they are many."""
    rows = np.flatnonzero((links.observations < 1) | (links.changing is not None))
    _, firsts = np.unique(mixed(links.keys[rows], labels[rows]), return_index=True)
    in_class = np.bincount(labels)
    repeats = np.bincount(np.delete(labels[rows], firsts), minlength=len(in_class))
    fill_a_class = repeats >= np.maximum(_NOTED_CLASS_SHARE * in_class, _NOTED_ROWS)
    if repeats.sum() < max(_NOTED_SHARE * len(labels), _NOTED_ROWS) and not fill_a_class.any():
        return []
    if links.changing is None:
        template = translatable(
            "{share:.0%} of the rows are copies of other rows, more than chance explains. A row "
            "and its copies count as one observation, and are held out together."
        )
    elif links.changing:
        template = translatable(
            "{share:.0%} of the rows repeat other rows except in {names:list}, like snapshots of "
            "one subject. Such rows are held out together. If a column names the subjects, give it "
            "as {option}."
        )
    else:
        template = translatable(
            "{share:.0%} of the rows are nearly equal to other rows, like snapshots of one "
            "subject. Such rows are held out together. If a column names the subjects, give it as "
            "{option}."
        )
    share, option = float(repeats.sum() / len(labels)), Option("--group", "groups")
    return [Message("related-rows", template, share=share, names=links.changing, option=option)]


def _subject_note(column: Column) -> Message:
    return Message(
        "related-rows",
        "Rows with the same {name:q} mostly have the same label, so each value is taken for one "
        "subject, whose rows are held out together. If new rows will have the same values, give "
        "the column a kind with {option}.",
        name=column.name,
        option=Option("--kind", "kinds"),
    )


def _interpolation_note(share: float) -> Message:
    return Message(
        "interpolated-rows",
        "{share:.0%} of the rows lie on a straight line between two others, as SMOTE makes them. "
        "They are no new observations, and a test on them is too easy. Use the real rows, with "
        "{option} for the rare class.",
        share=share,
        option=Option("--weight", "sample_weight"),
    )


def _joined(named: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """The named groups, merged where copies link them, unless that would chain too many."""
    if are_distinct(linked):
        return named
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, name_of_row = np.unique(named, return_inverse=True)
    links, link_of_row = np.unique(linked, return_inverse=True)
    nodes = len(names) + len(links)
    edges = coo_array(
        (np.ones(len(named)), (name_of_row, len(names) + link_of_row)), (nodes, nodes)
    )
    components = connected_components(edges, directed=False)[1][: len(names)]
    _, firsts, components = np.unique(components, return_index=True, return_inverse=True)
    of_row = components[name_of_row]
    is_small = np.bincount(of_row)[of_row] <= _MOST_JOINED * len(named)
    return np.where(is_small, names[firsts[of_row]], named)

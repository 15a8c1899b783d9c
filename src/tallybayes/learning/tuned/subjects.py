"""Known subjects: whatever was held out together is recognised at prediction.

The other terms are judged on strangers, so they learn nothing about any one subject. These tables
tally the subjects' own labels (see `tables.py`), under keys made from the cells that stay the same
within a subject. A stranger's keys are in no tally, so it gets no evidence from them.

Where a subject's numbers move a little, a key reads them on a coarse grid. Any one grid parts some
of the subject's rows, so there are several keys, each with other columns and other cuts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.related_rows import RelatedRows
from tallybayes.checks.repeats import Lines
from tallybayes.data.hashing import mixed
from tallybayes.data.schema import Column
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import MOST_BINS, CodedRows, find_bins, with_bins
from tallybayes.learning.tuned.dates import CALENDAR_LENGTHS
from tallybayes.learning.tuned.tables import CodedAxis, Tallies, keys_of, terms_of
from tallybayes.learning.tuned.weights import WeightFit, probabilities_of
from tallybayes.model.model import Model
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.bins import BinFinder, Feature
from tallybayes.terms.tuned.correction_tables import (
    CategoryAxis,
    KnownSubjects,
    NumberAxis,
    SignatureAxis,
    SparseTables,
)
from tallybayes.terms.tuned.trees import EMPTY
from tallybayes.text.signatures import signatures

Key = list[CodedAxis]


class _Option(NamedTuple):
    """One way for a key to read a column. Options with the same `source` exclude each other."""

    source: int
    # The axis as it is, or for a grid the number's finest bins and the places of its cuts.
    axis: CodedAxis
    cuts: range | None = None

    def as_axis(self) -> CodedAxis:
        if self.cuts is None or not self.axis.feature:
            return self.axis
        return CodedAxis.of_bins(self.axis.feature, self.axis.cells, np.array(self.cuts))


def choose_keys(
    coded: CodedRows, columns: list[Column], related: RelatedRows, naive: bool
) -> list[Key]:
    """Keys that keep a subject's rows together, and that strangers hardly ever share.

    If `naive`, there is one key, and it reads one category column.
    """
    rows, random = coded.rows, np.random.default_rng(0)
    is_first = np.append(True, rows.groups[1:] != rows.groups[:-1])
    if np.count_nonzero(~is_first) < max(
        constants.FEWEST_RETURNING * len(is_first), constants.FEW_ROWS
    ):
        return []
    mates, subjects = (
        own[:: len(own) // constants.KEY_ROWS + 1]
        for own in (np.flatnonzero(~is_first), np.flatnonzero(is_first))
    )
    # A mate is compared with the first row of its subject, since any row may be the one to return.
    firsts = np.flatnonzero(is_first)[is_first.cumsum()[mates] - 1]
    looked_at, unmet = np.concatenate([mates, firsts, subjects]), np.ones(len(mates))
    # A stranger may meet one key for each subject, or for each row if their numbers move.
    needed, wanted = np.log([int(is_first.sum()), len(is_first)]) + constants.KEY_SURPRISE

    def best_key(options: list[_Option]) -> tuple[Key, float, np.ndarray]:
        """With its information, and the pairs of mates that it keeps together."""
        cells = _cells_of(options, looked_at)
        of_mates, of_firsts, of_subjects = np.split(cells, [len(mates), 2 * len(mates)], axis=1)
        agree = of_mates == of_firsts
        chosen, information = _choose_axes(agree, unmet, of_subjects, options, wanted, naive)
        return [options[i].as_axis() for i in chosen], information, agree[chosen].all(0)

    whole, numbers = _inputs(coded, columns, related.key_columns or [], naive)
    fine = _finest_bins(coded, numbers)
    keys: list[Key] = []
    first_information = 0.0
    while len(keys) < constants.MAX_KEYS and (options := [*whole, *_grids(fine, random)]):
        key, information, together = best_key(options)
        if (
            not keys
            and information < needed
            and numbers
            and coded.sizes[numbers[0]] > constants.FEW_VALUES
        ):
            # No grid is fine enough, as for a numeric id. Its exact values may be.
            exact = _exactly(coded.features[numbers[0]], coded.numbers[numbers[0]])
            key, information, together = best_key([*options, _Option(0, exact)])
        if not key:
            break
        # Equal rows are always held out together, so no fit would see strangers share their key.
        is_weak = information < needed - constants.KEY_SURPRISE / 2
        are_equal = not related.without_guess
        if is_weak and (naive or (are_equal and _strangers_meet(keys_of(key), rows.labels))):
            break
        # A later key that is weaker than the first would only serve rows that were linked falsely.
        first_information = first_information if keys else information
        if information < min(needed, first_information - 1):
            break
        if naive or together.mean() > constants.KEY_SUFFICES:
            return [key]
        keys.append(key)
        unmet[together] /= 2  # The next key is chosen mostly for the pairs that this one parts.
    return keys


def _inputs(
    coded: CodedRows, columns: list[Column], agreeing: list[Column], naive: bool
) -> tuple[list[_Option], list[int]]:
    """The options that read categories and texts, and the numbers. No monotone column is read."""
    names = {column.name for column in agreeing}
    inputs = [index for index in coded.usable if index not in coded.monotone_codes]
    inputs.sort(key=lambda index: (coded.columns[index] not in names, -coded.sizes[index]))
    inputs = inputs[: constants.KEY_COLUMNS]
    axes = [CodedAxis.of_input(coded, index) for index in inputs if index >= len(coded.features)]
    for column in columns:
        if column.type in ("text", "counts") and not naive:
            slots = signatures(coded.rows.sample, column.name)[:, coded.rows.order]
            axes += [CodedAxis(SignatureAxis(column.name, i), own) for i, own in enumerate(slots)]
    numbers = [
        index
        for index in inputs
        if index < len(coded.features) and coded.features[index].quantity not in CALENDAR_LENGTHS
    ]
    # One number alone cannot tell a subject from a stranger who has the same income.
    numbers = [] if naive else numbers
    return [_Option(-1 - place, axis) for place, axis in enumerate(axes)], numbers


def _finest_bins(coded: CodedRows, numbers: list[int]) -> list[CodedAxis]:
    if not numbers:
        return []
    rows, values = coded.rows, coded.numbers[numbers]
    features, some = [coded.features[index] for index in numbers], rows.some(constants.BIN_ROWS)
    features = with_bins(features, values[:, some], MOST_BINS, rows.threads)
    features = [replace(feature, special=[]) for feature in features]
    bins = find_bins(features, values, rows.threads)
    return [
        CodedAxis(NumberAxis(0, one.edges), own, one)
        for one, own in zip(features, bins, strict=True)
    ]


def _grids(fine: list[CodedAxis], random: np.random.Generator) -> Iterator[_Option]:
    """For each number, grids of several widths, each with a random offset."""
    for source, own in enumerate(fine):
        edges = own.axis.size - 2
        for step in constants.KEY_GRID_STEPS:
            if step <= edges:
                yield _Option(source, own, range(int(step * random.random()), edges, step))


def _cells_of(options: list[_Option], rows: np.ndarray) -> np.ndarray:
    """Options by rows: numbers that are equal where the rows' cells on the options' axes are."""
    cells = np.array([option.axis.cells.take(rows) for option in options], np.int32)
    grids = [index for index, option in enumerate(options) if option.cuts]
    cuts = [(own.start + 1, own.step.bit_length() - 1) for *_, own in options if own]
    firsts, halvings = np.array(cuts, np.int32).reshape(-1, 2).T[:, :, None]
    cells[grids] = np.where(cells[grids] == EMPTY, -2, cells[grids] - firsts >> halvings)
    return cells


def _exactly(feature: Feature, numbers: np.ndarray) -> CodedAxis:
    """A narrow cell around each value of a number, so that any other falls between them."""
    values = np.unique(numbers[~np.isnan(numbers)]).astype(float)
    # A copy may have passed through a float32.
    room = np.minimum(
        np.diff(values).min(initial=np.inf) / 2,
        0.5 if feature.whole else 1e-6 * abs(values) + 1e-30,
    )
    edges = np.unique([values - room, values + room]).tolist()
    exact = Feature(
        feature.column, feature.quantity, edges, feature.low, feature.high, feature.whole
    )
    cells = BinFinder([exact], len(edges) + 1).find(numbers[None].astype(float))[0]
    return CodedAxis(NumberAxis(0, edges), cells, exact)


def _choose_axes(
    agree: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    options: list[_Option],
    wanted: float,
    naive: bool,
) -> tuple[list[int], float]:
    """Greedily, the options that give the most information for the pairs of mates that they part.

    `agree` is options by pairs of mates, and `cells` is options by one row of each subject.
    Returns them, and their information in nats.
    """
    ordered, places = np.sort(cells, axis=1), np.arange(cells.shape[1], dtype=np.int32)
    run_starts = np.maximum.accumulate(places[1:] * (ordered[:, 1:] != ordered[:, :-1]), axis=1)
    # The chance that two subjects share a cell. It is zero for an id, which a stranger's is not.
    alone = 1 - run_starts.sum(1) / max(places.sum(), 1)
    # A stranger falls in some cell of a grid, however few subjects there are to collide in it.
    alone = np.maximum(
        alone, [0 if one.cuts is None else 1 / (len(one.cuts) + 1) for one in options]
    )
    sources = np.array([one.source for one in options])
    chosen, by_subject, agree = list[int](), cells.T.copy(), agree.astype(np.float32)
    chances, keys, information = alone, np.zeros(len(places), np.uint64), 0.0
    is_open, weights = np.ones(len(cells), bool), weights.astype(np.float32)
    # Once there is enough information, more is taken only where it parts no mates.
    ample = wanted + constants.KEY_SURPRISE
    while information < ample and is_open.any() and not (naive and chosen):
        has_enough = information >= wanted
        lacking = (ample if has_enough else wanted) - information + 1e-6
        gains = -np.log(np.maximum(chances, alone) + np.exp(-ample))
        kept = np.einsum("op,p->o", agree, weights) / weights.sum()
        is_open &= kept >= (constants.KEY_SPARE_KEPT if has_enough else constants.KEY_LEAST_KEPT)
        merits = is_open * np.minimum(gains, lacking) / (0.01 - np.log(kept + 1e-9))
        # Grids part few mates if they are coarse, but the columns must not run out too soon.
        is_fine = gains * len(set(sources[is_open])) >= wanted - information
        merits *= is_fine if (merits * is_fine).any() else 1
        if merits[best := int(np.argmax(merits))] <= 1e-3:
            break
        chosen.append(best)
        information += gains[best]
        is_open &= sources != sources[best]
        weights = weights * agree[best]
        # Columns may repeat each other, so each is judged among the subjects that still collide.
        keys = mixed(keys, cells[best])
        order = np.argsort(keys, kind="stable")
        collide = np.flatnonzero(np.diff(keys[order]) == 0)
        again = (by_subject[order[collide]] == by_subject[order[collide + 1]]).sum(0)
        chances = (again + alone) / (len(collide) + 1)
    return chosen, information


def _strangers_meet(keys: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows with one key and different labels are copies of strangers, alike by chance.

    Then both labels come about as often as any row does. One subject's odd label is much rarer.
    """
    lines = Lines.of(keys, labels)
    largest = np.zeros(lines.patterns.max() + 1)
    np.maximum.at(largest, lines.patterns, lines.sizes)
    is_shared = lines.pattern_sums(lines.sizes) > lines.sizes
    is_odd = is_shared & (lines.sizes < largest[lines.patterns])
    usual = lines.class_sums(lines.sizes) / lines.class_sums(np.ones(len(lines.sizes)))
    return (
        is_shared.mean() > 1 - constants.KEY_SUFFICES and 2 * lines.sizes @ is_odd >= usual @ is_odd
    )


def remember_subjects(
    keys: list[Key], coded: CodedRows, model: Model, places: np.ndarray, held_scores: np.ndarray
) -> tuple[list[Term], np.ndarray]:
    """The term to add to the model, if any, and the held-out scores of subjects who come back.

    `held_scores` are those of strangers, for the rows at these `places` in the sample. How far the
    tallies are believed is fitted on each such row twice: with only itself left out of them, and
    with its whole subject left out.
    """
    rows = coded.rows
    scores = np.empty((len(rows.labels), rows.classes))
    model.score(rows.batch, scores)
    # The tallies count rows, so the classes get the shares that they have of the rows.
    to_rows = np.log(np.bincount(rows.labels, minlength=rows.classes) / model.class_counts)
    ones, probabilities = (
        np.ones(len(scores)),
        np.ascontiguousarray(probabilities_of(scores + to_rows)),
    )
    position_of = np.empty(rows.sample.rows, np.int64)
    position_of[rows.order] = np.arange(len(rows.order))
    held, out_of_fold = position_of[places], probabilities.copy()
    out_of_fold[held] = probabilities_of(held_scores + to_rows)

    def views_of(key: Key) -> np.ndarray:
        tallies = Tallies(key, rows.labels, ones, out_of_fold)
        return np.concatenate([tallies.views(held, own) for own in (held, rows.groups[held])], 2)

    views = np.ascontiguousarray(sum(map(views_of, keys)) / np.float32(len(keys)))
    labels = np.tile(rows.labels[held], 2)
    fit = WeightFit(
        labels, np.ones(len(labels)), rows.classes, np.tile(held_scores + to_rows, (2, 1))
    )
    # A few stray copies are not worth a term, which every explanation and export would carry.
    chance = max(constants.CHANCE_NATS, constants.FEWEST_RETURNING * fit.loss / 4)
    fit.add_stage(views, constants.LIGHT_RIDGE, chance)
    if not fit.weights[0].any():
        return [], held_scores

    tables = []
    for key in keys:
        tallies = Tallies(key, rows.labels, ones, probabilities)
        most_keys = constants.KEY_BUDGET // (len(keys) * rows.classes)
        # By Good and Turing, a key that was seen once comes back with the chance 2 N2 / N1.
        _, once, twice, *_ = np.bincount(np.bincount(tallies.ids), minlength=3)
        if 2 * twice < constants.LEAST_RETURN * once:
            most_keys = min(most_keys, len(tallies.keys) - once)
        tables.append(tallies.table(fit.weights[0] / len(keys), ones, most_keys))
    tables = [table for table in tables if len(table.keys)]
    # A subject that one column names is simply that column's evidence.
    is_one_column = len(keys) == len(keys[0]) == 1 and isinstance(keys[0][0].axis, CategoryAxis)
    terms = terms_of(tables, coded, SparseTables if is_one_column else KnownSubjects)
    return terms, fit.scores[: len(held)] - to_rows

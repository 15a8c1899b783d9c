"""Known subjects: whatever was held out together is recognised at prediction.

The other terms are judged on strangers, so they learn nothing about any one subject. These tables
tally the subjects' own labels (see `tables.py`), under keys made from the cells that stay the same
within a subject. A stranger's keys are in no tally, so it gets no evidence from them.

Where a subject's numbers move a little, a key reads them on a coarse grid. Any one grid parts some
of the subject's rows, so there are several keys, each with other columns and other cuts.
"""

from collections.abc import Iterator
from itertools import islice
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
from tallybayes.learning.tuned.folds import TrainingRows, pieces_of, text_columns
from tallybayes.learning.tuned.tables import (
    CodedAxis,
    ErrorTallies,
    Table,
    keys_of,
    sparse_term,
    table_terms,
)
from tallybayes.learning.tuned.weights import WeightFit, probabilities_of
from tallybayes.model.model import Model
from tallybayes.terms.tuned.bins import BinFinder, Feature
from tallybayes.terms.tuned.correction_tables import (
    CategoryAxis,
    KnownSubjects,
    NumberAxis,
    SignatureAxis,
)
from tallybayes.terms.tuned.trees import EMPTY
from tallybayes.text.signatures import signatures

Key = list[CodedAxis]

_ROWS_PER_TASK = 20_000


class _Option(NamedTuple):
    """One way for a key to read an input. A key takes one option of each `source` at most."""

    source: int
    axis: CodedAxis
    # For a grid, `axis` has the number's finest bins, and these are the places of the edges kept.
    cuts: range | None = None

    def as_axis(self) -> CodedAxis:
        if self.cuts is None or not self.axis.feature:
            return self.axis
        return CodedAxis.of_bins(self.axis.feature, self.axis.cells, np.array(self.cuts))


class _Candidate(NamedTuple):
    key: Key
    # In nats: -log of the chance that two subjects share the key.
    information: float
    # For each sampled pair of mates, whether both rows have the same key.
    together: np.ndarray


def have_many_mates(rows: TrainingRows) -> bool:
    """Whether enough rows belong to a subject that came back to be worth any work."""
    mates = int(np.count_nonzero(rows.groups[1:] == rows.groups[:-1]))
    return mates >= max(constants.FEWEST_RETURNING * len(rows.groups), constants.FEW_ROWS)


def choose_keys(
    coded: CodedRows, columns: list[Column], related: RelatedRows, single_columns: bool
) -> list[Key]:
    """Keys that keep a subject's rows together, and that strangers hardly ever share.

    With `single_columns` there is one key at most, and it reads one category column.
    """
    if related.periods is not None and related.key_columns:
        return [] if single_columns else _stretches_of_time(coded, related.key_columns[0].name)
    rows = coded.rows
    is_first = np.append(True, rows.groups[1:] != rows.groups[:-1])
    if is_first.all():
        return []
    search = _KeySearch(coded, columns, related.key_columns or [], is_first, single_columns)

    def misleads_strangers(found: _Candidate) -> bool:
        if found.information >= search.enough_nats - constants.KEY_SURPRISE / 2:
            return False
        # Equal rows are always held out together, so no fit would see strangers share their key.
        only_equal_rows = related.without_guess is None
        return single_columns or (
            only_equal_rows and _strangers_meet(keys_of(found.key), rows.labels)
        )

    keys = []
    for found in islice(search.candidates(), constants.MAX_KEYS):
        if misleads_strangers(found):
            break
        if single_columns or found.together.mean() > constants.KEY_SUFFICES:
            return [found.key]
        keys.append(found.key)
    return keys


def _stretches_of_time(coded: CodedRows, column: str) -> list[Key]:
    """Keys that cut a date into stretches of a few lengths. One that had no rows is in no tally."""
    index = coded.columns.index(column)
    days = coded.numbers[index]
    dates = np.unique(days[~np.isnan(days)])
    if index in coded.monotone_codes or len(dates) < 2:
        return []
    step = np.median(np.diff(dates))
    # Half a step of room, so that no rounding of a date can move it over an edge.
    start = dates[0] - step / 2
    step *= len(dates) // (constants.KEY_STRETCHES[0] * constants.MOST_STRETCHES) + 1
    keys = []
    for length in step * np.array(constants.KEY_STRETCHES):
        stretches = (dates - start) // length
        edges = start + length * np.unique([stretches, stretches + 1])
        keys.append([_cut_at(coded.features[index], days, edges)])
    return keys


class _KeySearch:
    """Builds keys on a sample of pairs of mates, and on a sample of subjects."""

    def __init__(
        self,
        coded: CodedRows,
        columns: list[Column],
        steady_columns: list[Column],
        is_first: np.ndarray,
        single_columns: bool,
    ) -> None:
        """`is_first` marks each subject's first row."""
        self._coded, self._single_columns = coded, single_columns
        self._categories, self._numbers = _inputs(coded, columns, steady_columns, single_columns)
        firsts, mates = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        # A key tells the subjects apart, and if it can all the rows, in case their numbers move.
        sizes = np.array([len(firsts), len(is_first)])
        self.enough_nats, self._wanted_nats = np.log(sizes) + constants.KEY_SURPRISE
        self._subjects, self._mates = (
            own[:: len(own) // constants.KEY_ROWS + 1] for own in (firsts, mates)
        )
        # A mate is paired with its subject's first row, since any row may be the one to return.
        self._partners = firsts[is_first.cumsum()[self._mates] - 1]
        self._pair_weights = np.ones(len(self._mates))

    def candidates(self) -> Iterator[_Candidate]:
        """One key after another, each chosen mostly for the pairs that the earlier ones part."""
        fine, random = _finest_bins(self._coded, self._numbers), np.random.default_rng(0)
        options = [*self._categories, *_grids(fine, random)]
        found = self._best_key(options)
        if found.information < self.enough_nats and (exact := self._exact_values()):
            found = self._best_key([*options, exact])
        # A key that is weaker than the first would only serve rows that were linked falsely.
        least_nats = min(self.enough_nats, found.information - constants.KEY_SHORTFALL)
        while found.key and found.information >= least_nats:
            yield found
            self._pair_weights[found.together] /= 2
            found = self._best_key([*self._categories, *_grids(fine, random)])

    def _exact_values(self) -> _Option | None:
        """The first number as it is, since no grid is fine enough for a numeric id."""
        coded, numbers = self._coded, self._numbers
        if not numbers or coded.sizes[numbers[0]] <= constants.FEW_VALUES:
            return None
        return _Option(0, _exactly(coded.features[numbers[0]], coded.numbers[numbers[0]]))

    def _best_key(self, options: list[_Option]) -> _Candidate:
        pairs = len(self._mates)
        if not options:
            return _Candidate([], 0.0, np.ones(pairs, bool))
        cells = _cells_of(options, np.concatenate([self._mates, self._partners, self._subjects]))
        of_mates, of_partners, of_subjects = np.split(cells, [pairs, 2 * pairs], axis=1)
        agree = of_mates == of_partners
        chosen, information = self._choose(options, agree.astype(np.float32), of_subjects)
        return _Candidate([options[i].as_axis() for i in chosen], information, agree[chosen].all(0))

    def _choose(
        self, options: list[_Option], agree: np.ndarray, cells: np.ndarray
    ) -> tuple[list[int], float]:
        """Greedily, the options that give the most information for the pairs that they part.

        `agree` is options by pairs of mates, and `cells` is options by subjects. Returns the
        options' places, and their information.
        """
        sources, by_subject = np.array([one.source for one in options]), cells.T.copy()
        chances = chances_alone = _collision_chances(options, cells)
        weights, is_open = self._pair_weights.astype(np.float32), np.ones(len(options), bool)
        chosen, keys, information = list[int](), np.zeros(cells.shape[1], np.uint64), 0.0
        # Beyond what is wanted, more information is taken only where it parts hardly any pairs.
        wanted, ample = self._wanted_nats, self._wanted_nats + constants.KEY_SURPRISE
        while information < ample and is_open.any() and not (self._single_columns and chosen):
            if information < wanted:
                goal, least_kept = wanted, constants.KEY_LEAST_KEPT
            else:
                goal, least_kept = ample, constants.KEY_SPARE_KEPT
            gains = -np.log(np.maximum(chances, chances_alone) + np.exp(-ample))
            kept = np.einsum("op,p->o", agree, weights) / weights.sum()
            is_open &= kept >= least_kept
            costs = constants.KEY_COLUMN_COST - np.log(kept + 1e-9)
            merits = is_open * np.minimum(gains, goal - information + 1e-6) / costs
            # Coarse grids part few pairs, but with those alone the columns could run out too soon.
            is_fine = gains * len(set(sources[is_open])) >= wanted - information
            if (merits * is_fine).any():
                merits *= is_fine
            if merits[best := int(np.argmax(merits))] <= constants.KEY_LEAST_MERIT:
                break
            chosen.append(best)
            information += gains[best]
            is_open &= sources != sources[best]
            weights = weights * agree[best]
            # Columns may repeat each other, so each is judged among the subjects that collide.
            keys = mixed(keys, cells[best])
            order = np.argsort(keys, kind="stable")
            collide = np.flatnonzero(np.diff(keys[order]) == 0)
            again = (by_subject[order[collide]] == by_subject[order[collide + 1]]).sum(0)
            chances = (again + chances_alone) / (len(collide) + 1)
        return chosen, information


def _collision_chances(options: list[_Option], cells: np.ndarray) -> np.ndarray:
    """For each option, the chance that two subjects share a cell. It is zero for an id."""
    ordered, places = np.sort(cells, axis=1), np.arange(cells.shape[1], dtype=np.int32)
    # In sorted order, a subject differs from just those before the start of its run.
    run_starts = np.maximum.accumulate(places[1:] * (ordered[:, 1:] != ordered[:, :-1]), axis=1)
    observed = 1 - run_starts.sum(1) / max(places.sum(), 1)
    # A stranger falls in some cell of a grid, however few subjects there are to collide in it.
    least = [0 if option.cuts is None else 1 / (len(option.cuts) + 1) for option in options]
    return np.maximum(observed, least)


def _inputs(
    coded: CodedRows, columns: list[Column], steady_columns: list[Column], single_columns: bool
) -> tuple[list[_Option], list[int]]:
    """The options that read categories and texts, and the numbers. No monotone column is read.

    Those that stay the same within a subject come first, and then those with the most values.
    """
    steady = {column.name for column in steady_columns}
    inputs = [index for index in coded.usable if index not in coded.monotone_codes]
    inputs.sort(key=lambda index: (coded.columns[index] not in steady, -coded.sizes[index]))
    inputs = inputs[: constants.KEY_COLUMNS]
    axes = [CodedAxis.of_input(coded, index) for index in inputs if index >= len(coded.features)]
    numbers = []
    # One number alone cannot tell a subject from a stranger who has the same income.
    if not single_columns:
        features = [index for index in inputs if index < len(coded.features)]
        numbers = [i for i in features if coded.features[i].quantity not in CALENDAR_LENGTHS]
        for column in text_columns(columns):
            slots = signatures(coded.rows.sample, column.name)[:, coded.rows.order]
            axes += [CodedAxis(SignatureAxis(column.name, i), own) for i, own in enumerate(slots)]
    # The numbers' sources count up from 0, so these count down.
    return [_Option(-1 - place, axis) for place, axis in enumerate(axes)], numbers


def _finest_bins(coded: CodedRows, numbers: list[int]) -> list[CodedAxis]:
    if not numbers:
        return []
    rows, values = coded.rows, coded.numbers[numbers]
    features, some = [coded.features[index] for index in numbers], rows.draw(constants.BIN_ROWS)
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
    # A grid's step is a power of two, so a shift finds the cell.
    cuts = [(own.start + 1, own.step.bit_length() - 1) for *_, own in options if own]
    firsts, halvings = np.array(cuts, np.int32).reshape(-1, 2).T[:, :, None]
    cells[grids] = np.where(cells[grids] == EMPTY, -2, (cells[grids] - firsts) >> halvings)
    return cells


def _exactly(feature: Feature, numbers: np.ndarray) -> CodedAxis:
    """A narrow cell around each value of a number, so that any other falls between them."""
    values = np.unique(numbers[~np.isnan(numbers)]).astype(float)
    # A copy may have passed through a float32.
    room = np.minimum(
        np.diff(values).min(initial=np.inf) / 2,
        0.5 if feature.whole else 1e-6 * abs(values) + 1e-30,
    )
    return _cut_at(feature, numbers, np.unique([values - room, values + room]))


def _cut_at(feature: Feature, numbers: np.ndarray, edges: np.ndarray) -> CodedAxis:
    """A feature with any number of other edges."""
    feature = replace(feature, edges=edges.tolist(), special=[], unseen=[])
    cells = BinFinder([feature], len(edges) + 1).find(numbers[None].astype(float))[0]
    return CodedAxis(NumberAxis(0, feature.edges), cells, feature)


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
    are_many = is_shared.mean() > 1 - constants.KEY_SUFFICES
    return are_many and 2 * lines.sizes @ is_odd >= usual @ is_odd


def with_subjects(
    model: Model, keys: list[Key], coded: CodedRows, places: np.ndarray, held_scores: np.ndarray
) -> tuple[Model, np.ndarray]:
    """The model with tallies under these keys, and the held-out scores of subjects who come back.

    `held_scores` are those of strangers, for the rows at these `places` in the sample.
    """
    rows = coded.rows
    scores = np.empty((len(rows.labels), rows.classes))

    def score(some: slice) -> None:
        model.score(rows.sample.take(rows.order[some]), scores[some])

    list(rows.threads.map(score, pieces_of(slice(0, len(scores)), _ROWS_PER_TASK)))
    # The tallies count rows, so the classes get the shares that they have of the rows.
    prior_shift = np.log(np.bincount(rows.labels, minlength=rows.classes) / model.class_counts)
    probabilities = np.ascontiguousarray(probabilities_of(scores + prior_shift))
    position_of = np.empty(rows.sample.rows, np.int64)
    position_of[rows.order] = np.arange(len(rows.order))

    fit = _weigh_keys(keys, rows, probabilities, position_of[places], held_scores + prior_shift)
    if not fit.weights[0].any():
        return model, held_scores
    weights, most_keys = (
        fit.weights[0] / len(keys),
        constants.KEY_BUDGET // (len(keys) * rows.classes),
    )
    tables = [_table(key, rows, probabilities, weights, most_keys) for key in keys]
    tables = [table for table in tables if len(table.keys)]
    # A subject that one column names is simply that column's evidence.
    if not tables or (len(keys) == len(keys[0]) == 1 and isinstance(keys[0][0].axis, CategoryAxis)):
        terms = table_terms(tables, coded)
    else:
        terms = [sparse_term(KnownSubjects, tables, coded)]
    return replace(model, terms=[*model.terms, *terms]), fit.scores[: len(places)] - prior_shift


def _weigh_keys(
    keys: list[Key],
    rows: TrainingRows,
    probabilities: np.ndarray,
    held: np.ndarray,
    held_scores: np.ndarray,
) -> WeightFit:
    """How far to believe the tallies, which is fitted on each of the `held` rows twice.

    First only the row is left out of them, as for a subject that comes back. Then its whole subject
    is, as for a stranger.
    """
    expected = probabilities.copy()
    expected[held] = probabilities_of(held_scores)

    def views_of(key: Key) -> np.ndarray:
        tallies = ErrorTallies(key, rows.labels, np.ones(len(rows.labels)), expected)
        return np.concatenate([tallies.views(held, sets) for sets in (held, rows.groups[held])], 2)

    views = np.ascontiguousarray(sum(map(views_of, keys)) / np.float32(len(keys)))
    labels = np.tile(rows.labels[held], 2)
    fit = WeightFit(labels, np.ones(len(labels)), rows.classes, np.tile(held_scores, (2, 1)))
    chance = max(constants.CHANCE_NATS, constants.LEAST_SUBJECT_SAVING * fit.loss)
    fit.add_stage(views, constants.LIGHT_RIDGE, chance)
    return fit


def _table(
    key: Key, rows: TrainingRows, probabilities: np.ndarray, weights: np.ndarray, most_keys: int
) -> Table:
    """One key's tallies, without the values that were seen once if few of those will come back."""
    ones = np.ones(len(rows.labels))
    tallies = ErrorTallies(key, rows.labels, ones, probabilities)
    # By Good and Turing, a key that was seen once comes back with the chance 2 N2 / N1.
    _, once, twice, *_ = np.bincount(np.bincount(tallies.ids), minlength=3)
    if 2 * twice < constants.LEAST_RETURN * once:
        most_keys = min(most_keys, len(tallies.keys) - once)
    return tallies.table(weights, ones, most_keys)

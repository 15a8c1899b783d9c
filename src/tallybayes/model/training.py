"""What a model remembers of its training rows, besides its terms' tallies.

That is chiefly the profile. It serves importances, effects and their plots, drift checks, and the
notes at prediction. It plays no part in a prediction, and holds no category and no text.

Measuring it would slow every fit. So a fit only copies a small sample, which is turned into the
profile on first need. The sample stays in this process: saving or pickling a model keeps the
profile in its place.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace as replace_fields
from functools import reduce
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import Numberings
from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.sampling import Sample
from tallybayes.data.source import Rows
from tallybayes.data.values import QUANTITIES, read_quantity
from tallybayes.kernels.tallies import NonNegative, ratio, regroup, require, require_array
from tallybayes.model.attribution import SUBJECTS, Attribution, mean_size
from tallybayes.model.held_out import HeldOut
from tallybayes.terms.registry import AnyClassicTerm
from tallybayes.terms.tuned.histograms import NumberHistograms
from tallybayes.terms.tuned.interactions import Interactions
from tallybayes.terms.tuned.student_t import StudentT

# The sample has as many rows as hold this many cells, within the two limits.
_SAMPLE_CELLS = 250_000
_FEWEST_ROWS, _MOST_ROWS = 500, 4096
# A model of more rows than this is seldom wrong about an identifier, so its file has no `Withheld`.
_MOST_WITHHELD_ROWS = 1000
BINS = 20
# To merge two sketches, each bin is stood in for by this many points.
_POINTS_PER_BIN = 16
# With more classes than this, counts are rounded to whole rows, which a file holds in one byte.
_MANY_CLASSES = 100
# The most contributions that are held at once to measure the columns.
_MOST_CELLS = 5_000_000
# A column with no weight is profiled to this many digits, too few to give its values away.
_HARMLESS_DIGITS = 3

Positive = Annotated[float, msgspec.Meta(gt=0)]


class QuantileSketch(msgspec.Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """A column of numbers in bins with about equal shares of the rows.

    A frequent value has a bin to itself, and so has a special code such as -8888.
    """

    # For each bin: its lowest value, its mean and its highest value.
    lows: list[float]
    means: list[float]
    highs: list[float]
    # Bins by classes, with one more bin for empty cells. A count of 1 has the weight `unit`.
    counts: np.ndarray
    unit: Positive
    # True if all the values are whole numbers.
    whole: bool
    # Bins by classes: the column's mean share of the evidence that it gives jointly with other
    # numbers, as in a density. It depends on those numbers, so only rows can tell it.
    joint: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        classes: int,
        unit: float,
        codes: Sequence[float] = (),
        cuts: np.ndarray | None = None,
    ) -> Self:
        """With `cuts`, bins end only at some of those."""
        is_filled = ~np.isnan(values)
        distinct, places = np.unique(values[is_filled], return_inverse=True)
        masses = np.bincount(places, weights[is_filled], len(distinct))
        if cuts is None:
            bin_of_value = equal_share_groups(masses, BINS, np.isin(distinct, codes))
        else:
            _, spans = np.unique(np.searchsorted(cuts, distinct), return_inverse=True)
            bin_of_value = equal_share_groups(np.bincount(spans, masses), BINS)[spans]
        bins = int(bin_of_value.max(initial=-1)) + 1
        cells = np.full(len(values), bins)
        cells[is_filled] = bin_of_value[places]
        counts = np.bincount(cells * classes + labels, weights / unit, (bins + 1) * classes)
        lows = distinct[np.searchsorted(bin_of_value, np.arange(bins))]
        highs = distinct[np.searchsorted(bin_of_value, np.arange(bins), "right") - 1]
        shares_of_bin = masses / np.bincount(bin_of_value, masses)[bin_of_value]
        means = np.clip(np.bincount(bin_of_value, shares_of_bin * distinct), lows, highs)
        return cls(
            lows.tolist(),
            means.tolist(),
            highs.tolist(),
            counts.reshape(-1, classes).round(0 if classes > _MANY_CLASSES else 4),
            unit,
            bool((distinct % 1 == 0).all()),
        )

    @property
    def edges(self) -> list[float]:
        """Halfway between neighbouring bins, where rounding cannot move a frequent value across."""
        return [high / 2 + low / 2 for high, low in zip(self.highs, self.lows[1:], strict=False)]

    def with_joint(self, values: np.ndarray, weights: np.ndarray, evidence: np.ndarray) -> Self:
        """With the mean of some rows' evidence in each bin. An empty cell has none."""
        is_filled = ~np.isnan(values)
        bins = np.searchsorted(self.edges, values[is_filled])
        totals = np.zeros(self.counts[:-1].shape)
        np.add.at(totals, bins, (evidence * weights[:, None])[is_filled])
        means = ratio(totals, np.bincount(bins, weights[is_filled], len(totals))[:, None], 0)
        return replace(self, joint=(means - means.mean(1, keepdims=True)).round(4) + 0.0)

    def joint_at(self, numbers: np.ndarray) -> np.ndarray:
        """Numbers by classes of the `joint` evidence, along straight lines between the bins."""
        if self.joint is None or not self.means:
            return np.zeros((len(numbers), self.counts.shape[1]))
        lines = [np.interp(numbers, self.means, of_class) for of_class in self.joint.T]
        return np.where(np.isnan(numbers), 0, lines).T

    def merged(self, other: Self) -> Self:
        values, labels, weights = map(np.append, self._points(), other._points())
        # Where in a bin its rows lie is only a guess, so no bin is cut where neither sketch was.
        unit, cuts = min(self.unit, other.unit), np.union1d(self.highs, other.highs)
        both = self.of(values, labels, weights, self.counts.shape[1], unit, cuts=cuts)
        # More rows hardly change a density, so the larger sketch has the better measure of it.
        larger = max(self, other, key=lambda sketch: sketch.counts.sum() * sketch.unit)
        if larger.joint is not None:
            both.joint = larger.joint_at(np.array(both.means))
        return both

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        joint = None if self.joint is None else regroup(self.joint, into, classes)
        return replace(self, counts=regroup(self.counts, into, classes), joint=joint)

    def check(self, classes: int) -> None:
        require(len(self.lows) == len(self.means) == len(self.highs), "a sketch is uneven")
        in_order = np.array([self.lows, self.means, self.highs]).T.ravel()
        require((in_order[1:] >= in_order[:-1]).all(), "a sketch is out of order")
        require_array(self.counts, (len(self.lows) + 1, classes))
        if self.joint is not None:
            require_array(self.joint, (len(self.lows), classes), signed=True)

    def _points(self) -> Sequence[np.ndarray]:
        """Values, labels and weights that have about the same sketch."""
        lows, means, highs = np.array([self.lows, self.means, self.highs])[:, :, None]
        widths = highs - lows
        # For t even from 0 to 1, t^power has the mean 1 / (power + 1).
        mean_places = np.divide(means - lows, widths, out=np.ones_like(widths), where=widths > 0)
        powers = 1 / mean_places.clip(0.01, 0.99) - 1
        values = lows + widths * np.linspace(0, 1, _POINTS_PER_BIN) ** powers
        if self.whole:
            values = values.round()
        values = np.vstack([values, np.full(_POINTS_PER_BIN, np.nan)])
        cells, labels = np.nonzero(self.counts)
        weights = self.counts[cells, labels] * self.unit / _POINTS_PER_BIN
        return np.broadcast_arrays(values[cells], labels[:, None], weights[:, None])


def equal_share_groups(
    masses: np.ndarray, groups: int, apart: np.ndarray | bool = False
) -> np.ndarray:
    """Number neighbours from 0 into about this many groups of equal mass.

    One that fills a group by itself is kept apart from its neighbours, as are those marked `apart`.

    >>> equal_share_groups(np.array([1, 1, 8, 1, 1, 1, 1, 1, 1]), 4).tolist()
    [0, 0, 1, 2, 2, 3, 3, 3, 3]
    """
    if len(masses) <= groups:
        return np.arange(len(masses))
    shares = masses * groups / masses.sum()
    middles = np.minimum(np.floor(shares.cumsum() - shares / 2), groups - 1)
    is_alone = (shares >= 1) | apart
    starts = (np.diff(middles) > 0) | is_alone[1:] | is_alone[:-1]
    return np.append(0, starts.cumsum())


class Profile(msgspec.Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """What some training rows looked like. A column about which nothing is known is absent."""

    # The summed weight of the rows, and the size of an unweighted sample that would say as much.
    weight: Positive
    sample_size: NonNegative = 0.0
    # By column: the share of rows with a value, and the lowest and highest number.
    filled: dict[str, NonNegative] = {}
    ranges: dict[str, tuple[float, float]] = {}
    # By column of numbers, dates or texts. A text is measured by its length.
    sketches: dict[str, QuantileSketch] = {}
    # By such a column: the chance that two rows hold the same value, which snapshots raise.
    repeat_chances: dict[str, NonNegative] = {}
    # By column: its mean absolute centred contribution, in nats.
    strengths: dict[str, NonNegative] = {}
    # By class: a sketch of its predicted probability, with every row taken for a stranger.
    predictions: list[QuantileSketch] = []
    # True if the strengths and predictions are partly those of an earlier model.
    inherited: bool = False
    # The strength of the evidence from known subjects, which is no column's.
    subjects_strength: NonNegative = 0.0

    def merged(self, other: Self) -> "Profile":
        weight = self.weight + other.weight
        ours, theirs = self.weight / weight, other.weight / weight

        def in_both(first: dict, second: dict, combine: Callable[[Any, Any], Any]) -> dict:
            return {name: combine(first[name], second[name]) for name in first if name in second}

        def mean(first: float, second: float) -> float:
            return ours * first + theirs * second

        # A column that was always empty has no range, but a profile that lacks it knows none.
        filled = in_both(self.filled, other.filled, mean)
        ends = {name: self.ranges.get(name, ()) + other.ranges.get(name, ()) for name in filled}
        # The variance of a weighted mean of two samples, as the size of one sample.
        variance = ours**2 / max(self.sample_size, 1) + theirs**2 / max(other.sample_size, 1)
        return Profile(
            weight,
            1 / variance,
            filled,
            {name: (min(own), max(own)) for name, own in ends.items() if own},
            in_both(self.sketches, other.sketches, QuantileSketch.merged),
            in_both(self.repeat_chances, other.repeat_chances, mean),
            in_both(self.strengths, other.strengths, mean),
            list(map(QuantileSketch.merged, self.predictions, other.predictions)),
            inherited=True,
            subjects_strength=max(self.subjects_strength, other.subjects_strength),
        )

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        sketches = {name: sketch.regrouped(into, classes) for name, sketch in self.sketches.items()}
        # Probabilities of other classes say nothing of those that the model will now give.
        are_valid = self.predictions and sorted(into.tolist()) == list(range(classes))
        predictions = [self.predictions[old] for old in np.argsort(into)] if are_valid else []
        return replace(self, sketches=sketches, predictions=predictions)

    def check(self, classes: int) -> None:
        require(len(self.predictions) in (0, classes), "a class has no predictions")
        for sketch in self.sketches.values():
            sketch.check(classes)
        for sketch in self.predictions:
            sketch.check(1)


def sample_size(rows: Rows) -> int:
    """How many rows like these the profile is measured on."""
    size = _SAMPLE_CELLS * rows.batch.rows // max(rows.batch.stored_cells(), 1)
    return min(max(size, _FEWEST_ROWS), _MOST_ROWS)


class Withheld(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """A classic model's tallies of its identifiers. More rows may show that one is evidence."""

    # The terms that held an identifier, as they were before it was taken out.
    terms: list[AnyClassicTerm]
    numberings: Numberings


class Training(msgspec.Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """A profile of the rows that are gone, and a sample of the rest. Adds like a term's tally."""

    profile: Profile | None = None
    # A `Sample`. It has no type here, since no file may hold one.
    sample: Any = None
    # Independent observations for each row: 1/12 if every subject has twelve rows.
    independence: Positive = 1.0
    # How the fit did on rows that it had not seen. More rows make another model, and drop it.
    held_out: HeldOut | None = None
    # It is put back among the terms before any rows are added.
    withheld: Withheld | None = None

    def merged(self, other: Self) -> "Training":
        profiles = [profile for profile in (self.profile, other.profile) if profile]
        samples = [sample for sample in (self.sample, other.sample) if sample]
        return Training(
            reduce(Profile.merged, profiles) if profiles else None,
            reduce(Sample.merged, samples) if samples else None,
            min(self.independence, other.independence),
        )

    def regrouped(self, into: np.ndarray, classes: int) -> "Training":
        profile = self.profile and self.profile.regrouped(into, classes)
        held_out = self.held_out if sorted(into.tolist()) == list(range(classes)) else None
        return Training(profile, self.sample, self.independence, held_out)

    def profiled(self, measure: Callable[[list[Rows]], Profile], classes: Sequence[Any]) -> Profile:
        """The profile of all the rows: that of those that are gone, and the sample's."""
        pieces = []
        for piece in self.sample.compacted().pieces if self.sample else ():
            rows = piece.with_classes(classes, fold=True)
            rows = replace_fields(rows, weights=rows.weights / self.sample.rate, levels=classes)
            rows.labels[rows.labels >= len(classes)] = -1
            pieces.append(rows.counted())
        if not pieces:
            return self.profile or Profile(weight=1.0)
        return self.profile.merged(measure(pieces)) if self.profile else measure(pieces)

    def anonymised(self, profile: Profile, identifiers: Collection[str], rows: int) -> "Training":
        """As it may leave this process: with the whole `profile`, and no cell of any row."""
        withheld = None
        if self.withheld and rows <= _MOST_WITHHELD_ROWS:
            # Hashes stand in for the identifiers' values.
            withheld = Withheld(
                [term.anonymised(identifiers) for term in self.withheld.terms],
                {name: own.anonymised(name) for name, own in self.withheld.numberings.items()},
            )
        return Training(profile, None, self.independence, self.held_out, withheld)

    def check(self, classes: int) -> None:
        require(self.sample is None, "it holds rows")
        if self.profile:
            self.profile.check(classes)
        for term in self.withheld.terms if self.withheld else ():
            term.check(classes)


# Measuring the profile


def profiled_columns(schema: InputSchema) -> tuple[list[str], list[str]]:
    """The used columns of numbers, dates and times; and those of categories, texts and vectors."""
    types = {name: schema.binding.columns[name].type for name in schema.used}
    numeric = [name for name in types if types[name] in QUANTITIES]
    return numeric, [name for name in types if types[name] in ("category", "text", "vector")]


def read_profiled(
    batch: Batch, numeric: list[str], others: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, and rows by all these columns of whether a cell has a value."""
    numbers = batch.numbers(numeric) if numeric else np.zeros((batch.rows, 0))
    is_filled = ~np.isnan(numbers)
    return numbers, np.hstack([is_filled, batch.filled(others)]) if others else is_filled


def sketched_values(batch: Batch, name: str) -> np.ndarray:
    """What a column's sketch is made of: its numbers, or the lengths of its texts."""
    column_type = batch.column(name).type
    if column_type in QUANTITIES:
        values = batch.numbers([name])[:, 0].astype(np.float64)
        return read_quantity(values, QUANTITIES[column_type][0])
    return np.array([len(text) or np.nan for text in batch.texts(name)], np.float64)


def outline(sample: Sequence[Rows], schema: InputSchema) -> Profile:
    """The part of a profile that is quick to measure: which cells are filled, and the ranges."""
    numeric, others = profiled_columns(schema)
    weights = np.concatenate([rows.weights for rows in sample])
    blocks = [read_profiled(rows.batch, numeric, others) for rows in sample]
    numbers, is_filled = map(np.concatenate, zip(*blocks, strict=True))
    filled = np.einsum("n,nc->c", weights / weights.sum(), is_filled).round(6)
    lows, highs = np.fmin.reduce(numbers).tolist(), np.fmax.reduce(numbers).tolist()
    ends = zip(numeric, lows, highs, strict=True)
    return Profile(
        weight=float(weights.sum()),
        # Kish's effective sample size.
        sample_size=float(len(weights) / ((weights / weights.mean()) ** 2).mean()),
        filled=dict(zip(numeric + others, filled.tolist(), strict=True)),
        ranges={name: (low, high) for name, low, high in ends if -np.inf < low <= high < np.inf},
    )


def measure(
    sample: Sequence[Rows],
    schema: InputSchema,
    class_counts: np.ndarray,
    by_column: Attribution,
    posterior: Callable[[np.ndarray], np.ndarray],
) -> Profile:
    """The whole profile of a sample, whose weights stand for the table's.

    `by_column` divides the model's evidence, and `posterior` turns its sum into probabilities.
    """
    profile, classes = outline(sample, schema), len(class_counts)
    labels = np.concatenate([rows.labels for rows in sample])
    weights = np.concatenate([rows.weights for rows in sample])
    unit = float(weights.mean())

    # With very many columns and classes, the contributions of every `step`-th row have to do.
    step = -(-len(labels) * len(by_column.parts) * classes // _MOST_CELLS) or 1
    contributions, totals = _contributions(by_column, sample, step)
    joint = _joint_evidence(by_column, sample, step)
    # Rounded, so that the order of the rows leaves no trace in a saved model.
    sizes = np.nan_to_num(mean_size(contributions, weights[::step], class_counts)).round(12)
    of_part = {part: float(f"{sizes[place]:.8g}") for part, place in by_column.places.items()}
    profile.subjects_strength = of_part.pop(SUBJECTS, 0.0)
    profile.strengths = {name: size for (name,), size in of_part.items()}
    profile.predictions = [
        QuantileSketch.of(of_class, np.zeros_like(labels), weights, 1, unit)
        for of_class in posterior(totals).T
    ]

    binned = (term for term in by_column.terms if isinstance(term, NumberHistograms))
    codes = {one.column: one.special for term in binned for one in term.features if one.special}
    for name in schema.used:
        if schema.binding.columns[name].type not in (*QUANTITIES, "text"):
            continue
        values = np.concatenate([sketched_values(rows.batch, name) for rows in sample])
        profile.repeat_chances[name] = _repeat_chance(values[~np.isnan(values)])
        if name in profile.ranges and not profile.strengths.get(name):
            low, high = profile.ranges[name]
            profile.ranges[name] = float(_blurred(low, np.floor)), float(_blurred(high, np.ceil))
            values = _blurred(values, np.rint)
        sketch = QuantileSketch.of(values, labels, weights, classes, unit, codes.get(name, ()))
        if name in joint:
            sketch = sketch.with_joint(values[::step], weights[::step], joint[name])
        profile.sketches[name] = sketch
    return profile


def _contributions(
    attribution: Attribution, sample: Sequence[Rows], step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The contributions of every `step`-th row, and the sum of the columns' of every row."""
    kept, totals, done = [], [], 0
    # Each training row recognises itself, which says nothing of how new rows will be answered.
    columns = slice(attribution.places.get(SUBJECTS))
    for rows in sample:
        for piece in attribution.pieces(rows.batch):
            contributions = attribution.contributions(rows.batch.take(piece))
            kept.append(contributions[-done % step :: step].copy())
            totals.append(contributions[:, columns].sum(1))
            done += len(contributions)
    return np.concatenate(kept), np.concatenate(totals)


def _joint_evidence(by_column: Attribution, sample: Sequence[Rows], step: int) -> dict[str, Any]:
    """By column, for every `step`-th row: the part of its contribution that only rows can tell."""
    densities = [term for term in by_column.terms if isinstance(term, StudentT)]
    signed = [(1, replace_fields(by_column, terms=densities))]
    if not by_column.independent:
        # An effect takes a tree's columns as independent. This is what their ties add.
        trees = [term for term in by_column.interacting if isinstance(term, Interactions)]
        tied = replace_fields(by_column, terms=trees)
        signed += [(1, tied), (-1, replace_fields(tied, independent=True))]
    joint: dict[str, Any] = {}
    for sign, attribution in (own for own in signed if own[1].terms):
        contributions, _ = _contributions(attribution, sample, step)
        for (name,), place in attribution.places.items():
            joint[name] = joint.get(name, 0) + sign * contributions[:, place]
    return joint


def _repeat_chance(values: np.ndarray) -> float:
    _, counts = np.unique(values, return_counts=True)
    pairs = len(values) * (len(values) - 1)
    return float(f"{counts @ (counts - 1) / pairs:.3g}") if pairs else 1.0


def _blurred(values: np.ndarray | float, rounding: np.ufunc) -> np.ndarray:
    """With only the first few digits.

    >>> _blurred(np.array([13812345678, 42, 0, np.nan]), np.rint).tolist()
    [13800000000.0, 42.0, 0.0, nan]
    """
    with np.errstate(divide="ignore"):
        exponents = np.floor(np.log10(np.abs(values))).clip(-300) + 1 - _HARMLESS_DIGITS
    # A negative power of ten is not exact as a float, so it is never multiplied by.
    up, down = 10 ** np.maximum(exponents, 0), 10 ** np.maximum(-exponents, 0)
    return rounding(values * down / up) * up / down

"""What one column, or a pair, adds to the scores at each of its values, beside the rows there.

An effect is read from the same forms that explanations add up. Where a column acts together with
others, in an interaction or a joint density, its effect is the average over those others.
"""

from dataclasses import dataclass

import numpy as np

from tallybayes.data.quantities import Quantity
from tallybayes.decisions import positive_class
from tallybayes.errors import TallyError
from tallybayes.kernels.tallies import log_of, ratio
from tallybayes.model.cell_names import cell_names
from tallybayes.model.histograms import (
    Histogram,
    quantity_of,
    sketched_histogram,
    tallied_histogram,
)
from tallybayes.model.marginals import Marginal
from tallybayes.model.model import Model
from tallybayes.model.reasons import log_odds
from tallybayes.model.simulation import (
    correlated_shares,
    expected_histogram,
    mean_density_share,
    mean_shares,
    places_in,
)
from tallybayes.model.summary import centred_over_classes
from tallybayes.terms.forms import (
    Axis,
    Bins,
    Curve,
    Density,
    Form,
    LookupTable,
    WordWeights,
)
from tallybayes.terms.plain import curve_evidence, standardise

_CELLS_OF_PAIR = 12


@dataclass
class Effect:
    """Evidence and training rows in the cells of one or two axes. Cells with no rows are left out.

    `evidence` and `counts` have an axis for each list of `names`, and then the class.
    """

    columns: tuple[str, ...]
    # The ranges or values that the cells were made of. Words have none.
    axes: list[Axis]
    names: list[list[str]]
    evidence: np.ndarray
    counts: np.ndarray
    # For one column of numbers: a typical value in each cell, or NaN in the empty one.
    positions: np.ndarray | None = None
    # True if the counts are estimates, and not a count of all the training rows.
    expected: bool = False

    @property
    def is_words(self) -> bool:
        """True if a row holds many of the cells, and the counts are uses of words."""
        return not self.axes

    @property
    def rows(self) -> np.ndarray:
        return self.counts.sum(-1)

    @property
    def observed_rates(self) -> np.ndarray:
        """Each class's share of the training rows in each cell. Other columns play a part in it."""
        return ratio(self.counts, self.rows[..., None], 0)

    @property
    def strengths(self) -> np.ndarray:
        """For ranking cells: the rows in each, times the size of its evidence."""
        class_counts = self.counts.reshape(-1, self.counts.shape[-1]).sum(0)
        if not class_counts.any():
            return self.rows
        return self.rows * np.abs(centred_over_classes(self.evidence, class_counts)).mean(-1)


def effect_sizes(model: Model, evidence: np.ndarray) -> np.ndarray:
    """Evidence, with the classes on its last axis, as every table and chart gives it.

    Two classes have one figure: what is added to the log odds of the rarer. More classes have a
    figure each. Only differences between classes matter, so all are shifted by one amount, which
    makes zero mean that a class stays at its prior:

        size[k] = evidence[k] - log(sum over j of prior[j] exp(evidence[j]))
    """
    if (rarer := positive_class(model.class_counts)) is not None:
        return log_odds(evidence[..., [rarer]], evidence[..., [1 - rarer]])
    shift = np.logaddexp.reduce(log_of(model.prior) + evidence, axis=-1, keepdims=True)
    # No evidence moves a class that has no rows.
    return np.where(model.prior > 0, log_odds(evidence, shift), 0)


def column_effects(model: Model, name: str, most_cells: int = 24) -> list[Effect]:
    """One effect for each quantity that the model reads from a column; a date may have four.

    Numbers come in about `most_cells` ranges. A column that gives no evidence has no effect.
    """
    effects = [
        Effect((name,), [], [form.words], form.evidence, form.counts)
        for form in model.forms_by_column.get(name, ())
        if isinstance(form, WordWeights)
    ]
    for histogram in _finest_histograms(model, name):
        view = _View(histogram, most_cells)
        evidence = view.mean_of(_column_evidence(model, histogram)[view.members])
        is_sampled = histogram.sample_size < model.rows - 0.5
        effects.append(
            Effect(
                (name,),
                [view.axis],
                [view.names],
                evidence,
                view.counts,
                view.positions,
                is_sampled,
            )
        )
    return effects


def pair_effect(model: Model, first: str, second: str) -> Effect:
    """What two columns add together: the effect of each, and that of their interactions."""
    views = [_view_for_pair(model, name) for name in (first, second)]
    own = [view.mean_of(_column_evidence(model, view.fine)[view.members]) for view in views]
    forms = model.forms_by_column[first] if first != second else []
    histograms, axes = [view.fine for view in views], [view.axis for view in views]
    tables = (Marginal(form, histograms) for form in forms if isinstance(form, LookupTable))
    marginals = [marginal for marginal in tables if marginal.reads_all]
    densities = [
        form for form in forms if isinstance(form, Density) and len(places_in(form, axes)) == 2
    ]
    counts = _pair_counts(model, views, marginals, densities)
    evidence = own[0][:, None] + own[1]
    for marginal in marginals:
        evidence += _mean_of_pair(marginal.interaction([view.members for view in views]), views)
    for density in densities:
        evidence += _density_interaction(density, views, counts)
    return Effect(
        (first, second), axes, [view.names for view in views], evidence, counts, expected=True
    )


class _View:
    """The cells that are shown of a fine histogram: fewer ranges, and only cells with rows."""

    def __init__(self, fine: Histogram, most_ranges: int, most_values: int | None = None) -> None:
        is_numeric = isinstance(fine.axis, Bins)
        coarse, into = fine.coarsened(most_ranges) if is_numeric else (fine, None)
        rows = coarse.counts.sum(1)
        kept = np.flatnonzero(rows)
        if most_values and not is_numeric:
            kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most_values]])
        names = cell_names(coarse.axis)
        self.fine, self.axis, self.counts = fine, coarse.axis, coarse.counts[kept]
        self.names = [names[cell] for cell in kept]
        self.positions = None if coarse.positions is None else coarse.positions[kept]
        # The fine cells that count, the shown cell that each is in, and its share of that one.
        into = np.arange(len(rows)) if into is None else into
        fine_rows = fine.counts.sum(1)
        self.members = np.flatnonzero(np.isin(into, kept) & (fine_rows > 0))
        self._places = np.searchsorted(kept, into[self.members])
        self._shares = fine_rows[self.members] / rows[into[self.members]]

    @property
    def numbers(self) -> np.ndarray:
        """A typical number in each shown cell but the empty one, which is the last."""
        assert self.positions is not None
        return self.positions[~np.isnan(self.positions)]

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of the `members`, on the first axis, each shown cell's mean."""
        means = np.zeros((len(self.names), *values.shape[1:]))
        np.add.at(means, self._places, (values.T * self._shares).T)
        return means


def _mean_of_pair(values: np.ndarray, views: list[_View]) -> np.ndarray:
    first, second = views
    return second.mean_of(first.mean_of(values).swapaxes(0, 1)).swapaxes(0, 1)


def _pair_counts(
    model: Model, views: list[_View], marginals: list[Marginal], densities: list[Density]
) -> np.ndarray:
    """Within a class two columns are taken as independent, unless a form knows better."""
    first, second = views
    counts = first.counts[:, None] * ratio(second.counts, model.class_counts, 0)
    if densities:
        known = places_in(densities[-1], [first.axis, second.axis])
        filled = counts[: len(first.numbers), : len(second.numbers)]
        shares = correlated_shares(densities[-1], known, filled.sum(1), filled.sum(0))
        filled[:] = shares * filled.sum((0, 1))
    elif marginals:
        finest = max(marginals, key=lambda marginal: marginal.size)
        counts *= _mean_of_pair(finest.dependence([first.members, second.members]), views)
    return counts


def _density_interaction(density: Density, views: list[_View], counts: np.ndarray) -> np.ndarray:
    """What two numbers' shares of a density come to when both are known, beyond each alone."""
    known = places_in(density, [view.axis for view in views])
    z = [
        standardise(density.numbers[index], view.numbers)
        for index, view in zip(known, views, strict=True)
    ]
    filled = np.s_[: len(z[0]), : len(z[1])]
    points = np.stack(np.meshgrid(*z, indexing="ij"), axis=-1).reshape(-1, 2)
    together = mean_shares(density, known, points, counts[filled].reshape(len(points), -1))
    alone = [view.mean_of(mean_density_share(density, view.fine)[view.members]) for view in views]
    beyond = np.zeros(counts.shape)
    beyond[filled] = together.reshape(counts[filled].shape) - (alone[0][:, None] + alone[1])[filled]
    return beyond


def _view_for_pair(model: Model, name: str) -> _View:
    if not (histograms := _finest_histograms(model, name)):
        raise TallyError(
            "no-pair-effect",
            "column {name:q} is text or gives no evidence, so it cannot be shown in a pair.\n"
            "Name it alone, or name two columns of numbers, dates or categories.",
            name=name,
        )
    return _View(histograms[0], _CELLS_OF_PAIR, _CELLS_OF_PAIR)


def _finest_histograms(model: Model, name: str) -> list[Histogram]:
    """For each quantity of a column, the cells in which its evidence can best be told."""
    forms = model.forms_by_column.get(name, [])
    quantities = dict.fromkeys(quantity for form in forms for quantity in _quantities(form, name))
    histograms = []
    for quantity in quantities:
        histogram = tallied_histogram(model, name, quantity)
        # A table has its own cells. A curve or a density has none, and needs enough of them.
        is_smooth = not all(isinstance(form, LookupTable) for form in forms)
        if histogram is None or (is_smooth and histogram.axis.size < _CELLS_OF_PAIR):
            sketched = sketched_histogram(model, name)
            if sketched and quantity_of(sketched.axis) == quantity:
                is_finer = histogram is None or sketched.axis.size > histogram.axis.size
                histogram = sketched if is_finer else histogram
        if histogram is None and isinstance(forms[0], Curve):
            histogram = expected_histogram(forms[0])
        if histogram:
            histograms.append(histogram)
    return histograms


def _quantities(form: Form, name: str) -> list[Quantity | None]:
    """What a form reads from a column. None stands for its categories."""
    if isinstance(form, LookupTable):
        return [quantity_of(axis) for axis in form.axes if axis.column == name]
    if isinstance(form, Density):
        return [number.quantity for number in form.numbers if number.column == name]
    return [form.quantity] if isinstance(form, Curve) else []


def _column_evidence(model: Model, histogram: Histogram) -> np.ndarray:
    """Cells by classes: the sum over all the forms that read this quantity of the column."""
    name, evidence = histogram.axis.column, np.zeros(histogram.counts.shape)
    for form in model.forms_by_column[name]:
        if quantity_of(histogram.axis) not in _quantities(form, name):
            continue
        if isinstance(form, LookupTable):
            evidence += Marginal(form, [histogram]).main_effect()
        elif isinstance(form, Density):
            evidence += mean_density_share(form, histogram)
        elif isinstance(form, Curve) and histogram.positions is not None:
            evidence += curve_evidence(form, histogram.positions)
    return evidence

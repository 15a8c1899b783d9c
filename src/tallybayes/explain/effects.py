"""What a column, or a pair, adds to the scores at each of its values, and how much it matters.

An effect is read from the same forms that explanations add up. Where a column acts together with
others, in an interaction or a joint density, its effect is the average over those others.

A column's strength is its mean absolute contribution over the training rows.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from tallybayes.data.spelling import Matcher
from tallybayes.data.values import QUANTITIES
from tallybayes.decisions import positive_class
from tallybayes.errors import TallyError
from tallybayes.explain.cell_names import cell_names
from tallybayes.explain.reasons import log_odds
from tallybayes.kernels.tallies import log_of, ratio
from tallybayes.model.attribution import centred_over_classes, mean_size, without_infinities
from tallybayes.model.histograms import (
    Histogram,
    quantity_of,
    sketched_histogram,
    tallied_histogram,
)
from tallybayes.model.model import Model, once_per_model
from tallybayes.model.settings import Classic
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import (
    Axis,
    Bins,
    Categories,
    Curve,
    Density,
    Form,
    LookupTable,
    Reading,
    Signature,
    SparseTable,
    WordWeights,
)
from tallybayes.terms.plain import FormReader, curve_evidence

_CELLS_OF_PAIR = 12
# Strengths are read from effects in at most about this many ranges.
_FINE_RANGES = 256

# A column, and the quantity that is read from it. None stands for its categories.
_Input = tuple[str, Reading | None]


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
    # True if the counts are estimates, and not a count of all the training rows. Those of a pair
    # are right only in their sums along each side.
    expected: bool = False
    # True if a model from an older version cannot tell the column's share of a joint density.
    is_partial: bool = False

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
    """One effect for each quantity that the model reads from a column; a date has several.

    Numbers come in about `most_cells` ranges. A column that gives no evidence has no effect.
    """
    effects = [
        Effect((name,), [], [form.words], form.evidence, form.counts)
        for form in model.forms_by_column.get(name, ())
        if isinstance(form, WordWeights)
    ]
    is_joint = any(isinstance(form, Density) for form in model.forms_by_column.get(name, ()))
    sketch = model.profile.sketches.get(name)
    for histogram in _finest_histograms(model, name):
        view = _View(model, histogram, most_cells)
        evidence = view.mean(_own_evidence(model, view) + _joint_evidence(model, view))
        effect = Effect((name,), [view.axis], [view.names], evidence, view.counts, view.positions)
        effect.expected = histogram.sample_size < model.rows - 0.5
        effect.is_partial = is_joint and (sketch is None or sketch.joint is None)
        effects.append(effect)
    return effects


def pair_effect(model: Model, first: str, second: str) -> Effect:
    """What two columns add together: the effect of each, and that of their interactions.

    A density of both gives what it says when it is told these two numbers alone.
    """
    down, across = _view_for_pair(model, first), _view_for_pair(model, second)
    grid = _Grid(down, across)
    shared = list(filter(grid.is_read_by, model.forms_by_column[first])) if first != second else []
    has_density = any(isinstance(form, Density) for form in shared)
    of_down, of_across = (
        _own_evidence(model, view) + (0 if has_density else _joint_evidence(model, view))
        for view in (down, across)
    )
    evidence = of_down[:, None] + of_across + sum(map(grid.effect_of, shared))
    evidence = across.mean(down.mean(evidence).swapaxes(0, 1)).swapaxes(0, 1)
    counts = down.counts[:, None] * ratio(across.counts, model.class_counts, 0)
    axes, names = [down.axis, across.axis], [down.names, across.names]
    return Effect((first, second), axes, names, evidence, counts, expected=True)


class _View:
    """What is shown of a fine histogram: fewer ranges or values, and only those with rows."""

    def __init__(
        self, model: Model, fine: Histogram, most_ranges: int, most_values: int | None = None
    ) -> None:
        rows = fine.counts.sum(1)
        # The fine cells that are shown, each as a part of a coarse one.
        self.fine, self.cells = fine, np.flatnonzero(rows)
        if isinstance(fine.axis, Bins):
            coarse, into = fine.coarsened(most_ranges)
        else:
            coarse, into = fine, np.arange(len(rows))
            commonest = np.argsort(-rows[self.cells], kind="stable")[:most_values]
            self.cells = np.sort(self.cells[commonest])
        shown, self._starts = np.unique(into[self.cells], return_index=True)
        self._shares = rows[self.cells] / coarse.counts.sum(1)[into[self.cells]]
        self.axis, self.counts = _with_true_ends(model, coarse.axis), coarse.counts[shown]
        names = cell_names(self.axis)
        self.names = [names[cell] for cell in shown]
        self.positions = None if coarse.positions is None else coarse.positions[shown]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of `cells`, on the first axis, each coarse cell's mean."""
        return np.add.reduceat((values.T * self._shares).T, self._starts)


class _Grid(FormReader):
    """In place of rows, every combination of the fine cells of one view or two."""

    def __init__(self, *views: _View) -> None:
        cells = np.meshgrid(*(view.cells for view in views), indexing="ij")
        self._shape, self._size = cells[0].shape, cells[0].size
        self._inputs = {
            _input_of(view.axis): (view.fine, own.ravel())
            for view, own in zip(views, cells, strict=True)
        }

    def is_read_by(self, form: Form) -> bool:
        return self._inputs.keys() <= set(_inputs(form))

    def effect_of(self, form: Form) -> np.ndarray:
        """A form's evidence, with an axis for each view. Of a pair, a table gives only what it
        adds to the effects of both."""
        assert not isinstance(form, WordWeights)
        if isinstance(form, LookupTable):
            form = _averaged(form, list(self._inputs))
        evidence = self.evidence(form)
        return evidence.reshape(*self._shape, evidence.shape[1])

    def numbers(self, column: str, quantity: Reading) -> np.ndarray:
        """A typical value of each cell. Any other number is empty."""
        if (column, quantity) not in self._inputs:
            return np.full(self._size, np.nan)
        histogram, cells = self._inputs[column, quantity]
        assert histogram.positions is not None
        return histogram.positions[cells]

    def cells(self, axis: Axis | Signature) -> np.ndarray:
        """An axis of any other input has been averaged down to one cell."""
        if isinstance(axis, Signature) or _input_of(axis) not in self._inputs:
            return np.zeros(self._size, np.int64)
        histogram, cells = self._inputs[_input_of(axis)]
        if axis is histogram.axis:
            return cells
        if isinstance(axis, Bins):
            return super().cells(axis)
        own = histogram.axis
        assert isinstance(own, Categories)
        into, matches = np.full(own.size, axis.other), Matcher(axis.values, False).find(own.values)
        into[own.cells] = np.append(axis.cells, axis.other)[matches]
        into[own.other], into[-1] = axis.other, axis.size - 1
        return into[cells]


def _with_true_ends(model: Model, axis: Axis) -> Axis:
    """With outer ranges that hold all their rows. A term's own ends leave out wild outliers.

    A sample does not show where a column ends, unless many rows have that very value.
    """
    if not isinstance(axis, Bins) or axis.quantity not in ("number", "date"):
        return axis
    low, high = -np.inf, np.inf
    if (sketch := model.profile.sketches.get(axis.column)) and sketch.means:
        is_whole = model.profile.sample_size > model.rows - 0.5
        least, greatest = model.profile.ranges.get(axis.column, (low, high))
        if is_whole or sketch.highs[0] == least <= axis.low:
            low = least
        if is_whole or sketch.lows[-1] == greatest >= axis.high:
            high = greatest
    return replace(axis, low=low, high=high)


def _averaged(table: LookupTable, kept: list[_Input]) -> LookupTable:
    """A table's mean over its other inputs, less its mean over each `kept` one."""
    inputs = _inputs(table)
    if len(distinct := dict.fromkeys(inputs)) == 1:
        return table

    def mean(values: np.ndarray, over: _Input) -> np.ndarray:
        """Several axes may read one input, as when a tree cuts it twice. Those move together."""
        axes = tuple(place for place, own in enumerate(inputs) if own == over)
        rows = table.counts.sum(tuple(set(range(values.ndim)) - set(axes)), keepdims=True)
        return (values * ratio(rows, rows.sum(), 1 / rows.size)).sum(axes, keepdims=True)

    others = [own for own in distinct if own not in kept]
    values = reduce(mean, others, without_infinities(table.evidence))
    # A single input keeps its equal part of the table's overall mean.
    part = 1 / len(distinct) if len(kept) == 1 else 0
    for shown in kept:
        values = values - (1 - part) * mean(values, shown)
    return replace(table, evidence=values)


def _view_for_pair(model: Model, name: str) -> _View:
    if not (histograms := _finest_histograms(model, name)):
        raise TallyError(
            "no-pair-effect",
            "the model has no ranges or values of {name:q}, so it cannot be shown in a pair.\n"
            "Name it alone, or name two columns of numbers, dates or categories with evidence.",
            name=name,
        )
    return _View(model, histograms[0], _CELLS_OF_PAIR, _CELLS_OF_PAIR)


def _finest_histograms(model: Model, name: str) -> list[Histogram]:
    """For each quantity of a column, the cells in which its evidence can best be told."""
    forms = model.forms_by_column.get(name, [])
    inputs = dict.fromkeys(own for form in forms for own in _inputs(form) if own[0] == name)
    histograms = []
    # A vector's positions mean nothing one by one.
    for quantity in (quantity for _, quantity in inputs if not isinstance(quantity, int)):
        histogram = tallied_histogram(model, name, quantity)
        # A table has its own cells. A curve or a density has none, and needs enough of them.
        is_smooth = any(isinstance(form, Curve | Density) for form in forms)
        if histogram is None or (is_smooth and histogram.axis.size < _CELLS_OF_PAIR):
            sketched = sketched_histogram(model, name)
            if sketched and quantity_of(sketched.axis) == quantity:
                is_finer = histogram is None or sketched.axis.size > histogram.axis.size
                histogram = sketched if is_finer else histogram
        if histogram:
            histograms.append(histogram)
    return histograms


def _input_of(axis: Axis) -> _Input:
    return axis.column, quantity_of(axis)


def _inputs(form: Form) -> list[_Input]:
    if isinstance(form, LookupTable | SparseTable):
        return [_input_of(axis) for axis in form.axes if isinstance(axis, Axis)]
    if isinstance(form, Density):
        return [(number.column, number.quantity) for number in form.numbers]
    return [(form.column, form.quantity)] if isinstance(form, Curve) else []


def _own_evidence(model: Model, view: _View) -> np.ndarray:
    """Fine cells by classes: the sum of the tables and curves that read the view's input."""
    grid, forms = _Grid(view), model.forms_by_column[view.axis.column]
    own = filter(grid.is_read_by, (form for form in forms if isinstance(form, LookupTable | Curve)))
    return sum(map(grid.effect_of, own), np.zeros((len(view.cells), len(model.classes))))


def _joint_evidence(model: Model, view: _View) -> np.ndarray | float:
    """Fine cells by classes: what depends on other numbers, as the profile measured it."""
    name, quantity = _input_of(view.axis)
    sketch, positions = model.profile.sketches.get(name), view.fine.positions
    if sketch is None or positions is None:
        return 0.0
    is_sketched = quantity == QUANTITIES[model.schema.binding.columns[name].type][0]
    return sketch.joint_at(positions[view.cells]) if is_sketched else 0.0


# Importance


def column_importances(model: Model) -> dict[str, float]:
    """Each input column's share of the summed strengths, in input order."""
    strengths = column_strengths(model)
    if model.known_subjects and not any(strengths.values()):
        # Nothing else tells the rows apart, so the columns that recognise a subject matter.
        strengths = dict.fromkeys(model.known_subjects.columns, 1.0)
    total = sum(strengths.values()) or 1.0
    return {column.name: strengths.get(column.name, 0.0) / total for column in model.schema.columns}


def ranked_columns(model: Model) -> dict[str, float]:
    """Each column's importance, the greatest first."""
    return dict(sorted(column_importances(model).items(), key=lambda item: -item[1]))


def feature_importances(model: Model) -> np.ndarray:
    """As `column_importances`, but for each feature where the input is a sparse matrix."""
    if model.schema.columns[0].type != "counts":
        return np.array(list(column_importances(model).values()))
    effects = column_effects(model, model.schema.columns[0].name)
    strengths = effects[0].strengths if effects else np.zeros(model.width)
    return strengths / (strengths.sum() or 1.0)


@once_per_model
def column_strengths(model: Model) -> dict[str, float]:
    """Each used column's mean absolute centred contribution, in nats."""
    return {name: _column_strength(model, name) for name in model.schema.used}


@once_per_model
def ranked_interactions(model: Model) -> list[tuple[Columns, float]]:
    """Each set of columns that act together, strongest first, with its strength in nats."""
    squares: defaultdict[Columns, float] = defaultdict(float)
    for form in model.column_forms:
        if isinstance(form, LookupTable | SparseTable) and len(form.columns) > 1:
            strength = _mean_size(model, form.evidence, form.counts.sum(-1))
            # Tables of the same columns cut them differently, so they add about as noise does.
            squares[model.by_part.in_input_order(form.columns)] += strength**2
    ranked = sorted(squares, key=squares.__getitem__, reverse=True)
    return [(part, squares[part] ** 0.5) for part in ranked]


def _column_strength(model: Model, name: str) -> float:
    """From the profile, unless the tallies tell it better."""
    profile = model.profile
    if isinstance(model.settings, Classic) and len(forms := model.forms_by_column[name]) == 1:
        is_counted = isinstance(forms[0], LookupTable) and forms[0].columns == (name,)
        # More rows may have changed a curve since the profile measured it.
        if is_counted or (isinstance(forms[0], Curve) and profile.inherited):
            return _strength_from_tallies(model, name)
    if name in profile.strengths or (name,) not in model.by_column.places:
        return profile.strengths.get(name, 0.0)
    return _strength_from_tallies(model, name)


def _strength_from_tallies(model: Model, name: str) -> float:
    """The pieces of a column's evidence are known only apart, and are added as uncorrelated."""
    counts = model.class_counts
    pieces = [size / len(part) for part, size in ranked_interactions(model) if name in part]
    for effect in (effects := column_effects(model, name, _FINE_RANGES)):
        if effect.is_words:
            # A text's contribution is taken to be that of an average text of its class.
            of_classes = ratio(effect.counts, counts, 0).T @ without_infinities(effect.evidence)
            pieces.append(_mean_size(model, of_classes, counts))
        else:
            pieces.append(_mean_size(model, effect.evidence, effect.rows))
    for form in () if effects else model.forms_by_column[name]:
        if isinstance(form, Curve):
            # With no profile, a number's is likewise taken to be that of its class's mean.
            pieces.append(_mean_size(model, curve_evidence(form, form.means), form.counts))
    return float(np.linalg.norm(pieces))


def _mean_size(model: Model, evidence: np.ndarray, rows: np.ndarray) -> float:
    """Of evidence in cells of any shape, given the rows in each."""
    by_cell = evidence.reshape(rows.size, len(model.classes))
    return float(mean_size(by_cell, rows.ravel(), model.class_counts))

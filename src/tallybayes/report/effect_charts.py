"""One column's effect, beside the rate that training observed and the rows behind both.

The figures come from `model.effects`, as those that `show` prints do.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from tallybayes.data.quantities import Quantity
from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.model.cell_names import quantity_name
from tallybayes.model.description.effect_tables import axis_title
from tallybayes.model.effects import Effect, column_effects
from tallybayes.model.model import Model
from tallybayes.report import canvas
from tallybayes.report.canvas import TITLE_HEIGHT, Chart, ColumnLabels
from tallybayes.report.class_view import ClassView, mark_effects, sides
from tallybayes.report.style import AMOUNT, BLUE, FOR_OR_AGAINST, GREY, INK, ORANGE, PALE
from tallybayes.terms.forms import Bins

EFFECT_WIDTH = 5.2
NAME_WIDTH = 20
# A small table's numbers are cut into fewer ranges, or the observed rates would be mostly noise.
_ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES = 15, 12, 24
# With more ranges than this, a number's effect is a curve. With fewer, they are listed by name.
_MOST_RANGES_LISTED = 8
# If one gap between ranges would take more of the axis than this, they are spaced evenly.
_WIDEST_GAP = 0.3
_CLASSES_SHADED = 12
_SHADED_LINE_HEIGHT = 0.165
# Far from its own rows a class only sinks, and to follow it would flatten what matters.
_LOWEST_ON_CURVE = -np.log(10)


def drawable_effects(model: Model, name: str) -> list[Effect]:
    """A column's effects, but for any that has no rows."""
    ranges = int(np.clip(model.rows / _ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES))
    return [effect for effect in column_effects(model, name, ranges) if effect.rows.any()]


def effect_chart(view: ClassView, effects: Sequence[Effect]) -> Chart:
    """The effects of one column, one below another. Only a date has more than one."""
    key = view.key if view.positive is None else view.effect_key
    chart = Chart.blank(key if view.has_colours else (), EFFECT_WIDTH)
    for effect in effects:
        if not view.has_colours:
            _add_heat_maps(chart, view, effect)
        elif is_curve(effect):
            _add_curves(chart, view, effect)
        else:
            _add_list(chart, view, effect)
    return chart


def is_curve(effect: Effect) -> bool:
    if effect.positions is None or bins_of(effect).quantity in ("month", "weekday"):
        return False
    return int(np.isfinite(effect.positions).sum()) > _MOST_RANGES_LISTED


def bins_of(effect: Effect) -> Bins:
    (axis,) = effect.axes
    assert isinstance(axis, Bins)
    return axis


def point_name(value: float, bins: Bins) -> str:
    """A place on a curve, which has no need of six digits."""
    if bins.quantity == "number":
        value = round(value) if bins.whole or abs(value) >= 100 else float(f"{value:.3g}")
    return quantity_name(value, bins.quantity)


def ticks_between(low: float, high: float, quantity: Quantity, is_whole: bool) -> list[float]:
    """Round places on an axis, as many as their names leave room for."""
    most = _most_ticks(np.array([low, high]), quantity)
    if quantity == "date":
        return np.linspace(low, high, 2 * most + 1)[1::2].tolist()
    steps = [1, 2, 3, 6, 10] if quantity == "hour" else [1, 2, 5, 10]
    ticks = MaxNLocator(most, steps=steps, integer=is_whole).tick_values(low, high)
    return [tick for tick in ticks if low <= tick <= high]


def _most_ticks(values: np.ndarray, quantity: Quantity) -> int:
    has_long_names = quantity == "date" or np.abs(values).max() >= 1e6
    return 3 if has_long_names else 6


def names_shown(effect: Effect, cells: np.ndarray) -> list[str]:
    # A range of dates is wider than any other name, and would mean nothing if it were cut.
    width = NAME_WIDTH if effect.positions is None else 2 * NAME_WIDTH
    return [shortened(effect.names[0][cell], width) for cell in cells]


def _rate_title(effect: Effect) -> str:
    # A long column is summarised from a sample of its rows, and an old model has only its curves.
    return tr("estimated rate") if effect.expected else tr("observed rate")


def _rows_title(effect: Effect) -> str:
    return tr("uses") if effect.is_words else tr("rows")


def _add_list(chart: Chart, view: ClassView, effect: Effect) -> None:
    """A line for each value, across three panels."""
    cells = view.cells_to_show(effect)
    names, lines = names_shown(effect, cells), np.arange(len(cells))
    series, rates = view.series(effect.evidence[cells]), effect.observed_rates[cells]
    height = len(cells) * canvas.line_height_for(series.shape[1])
    title = shortened(axis_title(effect, 0), NAME_WIDTH + 4)
    left = canvas.room_for([title, *names])
    panels = chart.add_panels(height, (9, 7, 3), left=left, top=TITLE_HEIGHT)
    effect_axes, rate_axes, rows_axes = panels
    for axes in panels:
        canvas.list_down(axes, names, labelled=axes is effect_axes)

    if (positive := view.positive) is None:
        canvas.bars_by_series(effect_axes, series, view.colours)
        effect_axes.set_xlabel(tr("log score"))
        for shares, ends, colour in zip(rates.T, rates.cumsum(1).T, view.colours, strict=True):
            rate_axes.barh(lines, shares, 0.7, left=ends - shares, color=colour)
        rate_axes.set(xlim=(0, 1), xlabel=tr("by class"))
    else:
        effect_axes.barh(lines, series[:, 0], 0.7, color=np.where(series[:, 0] > 0, ORANGE, BLUE))
        label = view.label(positive, 10)
        effect_axes.set_xlabel(tr("log odds of {label}", label=label))
        rate_axes.barh(lines, rates[:, positive], 0.7, color=INK, alpha=0.7)
        rate_axes.axvline(view.shares[positive], color=GREY, linewidth=1, linestyle="--")
        rate_axes.set_xlabel(label)
    effect_axes.axvline(0, color=GREY, linewidth=0.8)
    effect_axes.set(xlim=mark_effects(effect_axes.xaxis, series), title=tr("effect"))
    canvas.mark_percentages(rate_axes.xaxis, 2)
    rate_axes.set_title(_rate_title(effect))
    _list_rows(rows_axes, effect.rows[cells], _rows_title(effect))
    # The column's name heads the list of its values.
    effect_axes.annotate(title, (0, 1), (-8, 4), "axes fraction", "offset points", ha="right")


def _list_rows(axes: Axes, rows: np.ndarray, title: str) -> None:
    axes.barh(range(len(rows)), rows, 0.7, color=PALE)
    for line, count in enumerate(rows):
        axes.text(0.05 * rows.max(), line, canvas.compact_count(count), va="center", fontsize=8.5)
    axes.set(xticks=[], title=title)
    axes.spines["bottom"].set_visible(False)


class _CurveAxis:
    """Where each cell stands along a curve. The empty cell, if it has rows, stands apart."""

    def __init__(self, effect: Effect) -> None:
        assert effect.positions is not None
        self._effect = effect
        self.is_range = ~np.isnan(effect.positions)
        self._values = values = effect.positions[self.is_range]
        gaps = np.diff(values)
        self.is_to_scale = bool(gaps.min() > 0 and gaps.max() <= _WIDEST_GAP * gaps.sum())
        places = values if self.is_to_scale else np.arange(len(values), dtype=float)
        middles = (places[1:] + places[:-1]) / 2
        # Each range reaches halfway to its neighbours.
        self.bounds = np.array([2 * places[0] - middles[0], *middles, 2 * places[-1] - middles[-1]])
        self.span = self.bounds[-1] - self.bounds[0]
        self.places = places
        self.empty_place = None if self.is_range.all() else self.bounds[-1] + 0.14 * self.span

    def plot(self, axes: Axes, values: np.ndarray, colour: str, marker: str = "") -> None:
        """Draw a value for each cell."""
        line = values[self.is_range]
        axes.plot(self.places, line, color=colour, linewidth=1.4, marker=marker, markersize=2.5)
        if self.empty_place is not None:
            axes.plot(self.empty_place, values[-1], color=colour, marker="o", markersize=4.5)

    def limits(self) -> tuple[float, float]:
        if self.empty_place is None:
            return self.bounds[0], self.bounds[-1]
        return self.bounds[0], self.empty_place + 0.05 * self.span

    def mark(self, axis: Axis) -> None:
        bins, (low, high) = bins_of(self._effect), self.bounds[[0, -1]]
        most = _most_ticks(self._values, bins.quantity)
        if self.is_to_scale:
            ticks = ticks_between(low, high, bins.quantity, bins.whole)
            names = [quantity_name(tick, bins.quantity) for tick in ticks]
        else:
            # The edges between ranges are marked, since evenly spaced ranges have no scale.
            edges = np.linspace(0, len(bins.edges) - 1, most).round().astype(int)
            ticks = self.bounds[edges + 1].tolist()
            names = [point_name(bins.edges[edge], bins) for edge in edges]
        if self.empty_place is None:
            axis.set_ticks(ticks, names)
        else:
            kept = int(np.searchsorted(ticks, self.empty_place - self.span / most))
            axis.set_ticks([*ticks[:kept], self.empty_place], [*names[:kept], tr("(empty)")])
        name = shortened(axis_title(self._effect, 0), 36)
        axis.set_label_text(name if self.is_to_scale else tr("{name} (not to scale)", name=name))


def _add_curves(chart: Chart, view: ClassView, effect: Effect) -> None:
    """Three panels, one above another, along the column's values."""
    along = _CurveAxis(effect)
    (effect_axes,) = chart.add_panels(1.25, top=TITLE_HEIGHT, bottom=0.03)
    (rate_axes,) = chart.add_panels(0.75, top=TITLE_HEIGHT, bottom=0.03)
    (rows_axes,) = chart.add_panels(0.35, top=TITLE_HEIGHT - 0.05)
    series, rates = view.series(effect.evidence), effect.observed_rates
    if (positive := view.positive) is None:
        for index, colour in enumerate(view.colours):
            along.plot(effect_axes, series[:, index], colour)
            along.plot(rate_axes, rates[:, index], colour, "o")
        series = series.clip(_LOWEST_ON_CURVE)
        effect_axes.set_title(tr("effect on each class's log score"))
        rate_axes.set_title(tr("{rate} of each class", rate=_rate_title(effect)))
    else:
        along.plot(effect_axes, series[:, 0], INK)
        curve = series[along.is_range, 0]
        for side, colour in ((curve >= 0, ORANGE), (curve <= 0, BLUE)):
            effect_axes.fill_between(
                along.places, curve, where=side, interpolate=True, color=colour, alpha=0.5, lw=0
            )
        along.plot(rate_axes, rates[:, positive], INK, "o")
        rate_axes.axhline(view.shares[positive], color=GREY, linewidth=1, linestyle="--")
        label = view.label(positive)
        effect_axes.set_title(tr("effect on the log odds of {label}", label=label))
        rate_axes.set_title(tr("{rate} of {label}", rate=_rate_title(effect), label=label))
    effect_axes.axhline(0, color=GREY, linewidth=0.8)
    effect_axes.set_ylim(mark_effects(effect_axes.yaxis, series))
    canvas.mark_percentages(rate_axes.yaxis, 3)
    rate_axes.set_ylim(bottom=min(rate_axes.get_ylim()[0], 0))
    rate_axes.grid(axis="y")
    _draw_rows_along(rows_axes, along, effect)
    for axes in (effect_axes, rate_axes, rows_axes):
        axes.set(xlim=along.limits(), xticks=[])
    along.mark(rows_axes.xaxis)


def _draw_rows_along(axes: Axes, along: _CurveAxis, effect: Effect) -> None:
    """A histogram: since ranges differ in width, it is a bar's area that stands for its rows."""
    rows = effect.rows
    axes.stairs(rows[along.is_range] / np.diff(along.bounds), along.bounds, fill=True, color=PALE)
    if along.empty_place is not None:
        width = 0.08 * along.span
        axes.bar(along.empty_place, rows[-1] / width, width, color=PALE)
    axes.set(yticks=[], title=tr("rows ({count} in all)", count=canvas.compact_count(rows.sum())))
    axes.spines["left"].set_visible(False)


def _add_heat_maps(chart: Chart, view: ClassView, effect: Effect) -> None:
    """For too many classes to colour: a line for each class, and a column for each value."""
    cells = view.cells_to_show(effect)
    classes = view.most_affected(effect, cells, _CLASSES_SHADED)
    labels = [view.label(index) for index in classes]
    left, height = canvas.room_for(labels), _SHADED_LINE_HEIGHT * len(classes)
    names = ColumnLabels(names_shown(effect, cells), EFFECT_WIDTH - left - canvas.RIGHT_MARGIN)
    (effect_axes,) = chart.add_panels(height, left=left, top=TITLE_HEIGHT, bottom=0)
    (rate_axes,) = chart.add_panels(height, left=left, top=TITLE_HEIGHT, bottom=0)
    (rows_axes,) = chart.add_panels(0.35, left=left, top=TITLE_HEIGHT, bottom=names.height + 0.25)

    shades, lowest, highest = sides(view.series(effect.evidence[cells]).T[classes])
    canvas.shade_cells(effect_axes, shades, FOR_OR_AGAINST, (-1, 1))
    effect_axes.set_title(
        tr("effect: {low:+.1f} (blue) to {high:+.1f} (orange)", low=lowest, high=highest)
    )
    rates = effect.observed_rates[cells].T[classes]
    canvas.shade_cells(rate_axes, rates, AMOUNT, (0, rates.max()))
    rate_axes.set_title(tr("{rate}: up to {most:.0%}", rate=_rate_title(effect), most=rates.max()))
    for axes in (effect_axes, rate_axes):
        axes.set_yticks(range(len(labels)), labels)
    draw_rows_across(rows_axes, effect.rows[cells])
    rows_axes.set(title=_rows_title(effect), xlabel=shortened(axis_title(effect, 0), 36))
    names.put_under(rows_axes)


def draw_rows_across(axes: Axes, rows: np.ndarray) -> None:
    """A bar of rows for each column of a heat map."""
    axes.bar(range(len(rows)), rows, 0.8, color=PALE)
    axes.set(xlim=(-0.5, len(rows) - 0.5), xticks=[])
    axes.set_yticks([rows.max()], [canvas.compact_count(rows.max())])
    axes.tick_params(length=0, labelsize=9)
    axes.spines["left"].set_visible(False)

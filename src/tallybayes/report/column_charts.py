"""The charts of one column or a pair: how the classes are spread, and what the model adds.

The figures come from `explain.effects`, as those that `show` prints do.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from tallybayes.decisions import positive_class
from tallybayes.display import shortened, text_width
from tallybayes.errors import tr, translatable
from tallybayes.explain.cell_names import quantity_name
from tallybayes.explain.description import axis_title
from tallybayes.explain.effects import Effect, column_effects, effect_sizes
from tallybayes.kernels.tallies import ratio
from tallybayes.model.model import Model
from tallybayes.report import canvas
from tallybayes.report.canvas import AMOUNT, BLUE, COLOURS, GREY, INK, ORANGE, PALE, Chart
from tallybayes.terms.forms import Bins, Curve
from tallybayes.terms.plain import cells_of_numbers

# Effects are drawn up to a factor of 1,000 either way. Unsmoothed evidence can be infinite.
_STRONGEST = np.log(1000)
# An axis of effects spans at least a factor of 2 either way, so that a weak effect looks weak.
_LEAST_REACH = np.log(2)
_VALUES_SHOWN, _WORDS_SHOWN = 12, 16
_EFFECT_WIDTH = 5.2
_NAME_WIDTH = 20
# A small table's numbers are cut into fewer ranges, or the observed rates would be mostly noise.
_ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES = 15, 12, 24
# With more ranges than this, a number's effect is a curve. With fewer, they are listed by name.
_MOST_RANGES_LISTED = 8
# A scale is refused if one gap between ranges would take more of the axis than this.
_WIDEST_GAP = {"linear": 0.3, "log": 0.5}
_SCALES = {"log": translatable("{name} (log scale)"), "even": translatable("{name} (not to scale)")}
_MOST_BARS, _CHARACTERS_ALONG = 30, 48
# A range is a sliver if it has less than this share of the rows of each of its neighbours.
_SLIVER = 0.2
# The rows in a tail fall off with at most this power of the distance to its end.
_STEEPEST_TAIL = 4
_FINEST_RANGES, _CURVE_POINTS = 64, 200
# The lines that the heat maps of one chart share.
_LINES_SHADED = 26
_SHADED_LINE_HEIGHT = 0.165
# Far from its own rows a class only sinks, and to follow it would flatten what matters.
_LOWEST_ON_CURVE = -np.log(10)
# A pair's heat map's share of the width, and that of the bars of rows beside it.
_SHARES, _GAP = (7, 1), 0.05


class ClassView:
    """Two classes share one series of log odds. More classes have a series each."""

    def __init__(self, model: Model) -> None:
        self.model, self.positive = model, positive_class(model.class_counts)
        self.shares = model.class_counts / model.class_counts.sum()
        # False if there are too many classes to tell apart by colour.
        self.has_colours = len(model.classes) <= len(COLOURS)
        self.colours = (ORANGE, BLUE) if self.positive == 0 else COLOURS[: len(model.classes)]
        # The legends of the classes, and of effects.
        self.key = [(self.label(index), colour) for index, colour in enumerate(self.colours)]
        self.effect_key = [(tr("favours {label}", label=name), own) for name, own in self.key]

    def label(self, index: int, width: int = 20) -> str:
        return shortened(self.model.classes[index], width)

    def series(self, evidence: np.ndarray) -> np.ndarray:
        """The effect sizes that `show` prints, cut off where they would leave the chart."""
        return np.clip(effect_sizes(self.model, evidence), -_STRONGEST, _STRONGEST)

    def cells_to_show(self, effect: Effect) -> np.ndarray:
        """Every range in its order, the commonest values, or each class's most telling words."""
        if effect.is_words:
            cells = self._telling_words(effect)
        elif isinstance(effect.axes[0], Bins):
            return np.arange(len(effect.rows))
        else:
            cells = np.argsort(-effect.rows, kind="stable")[:_VALUES_SHOWN]
        if self.positive is None:
            return cells
        return cells[np.argsort(-self.series(effect.evidence[cells])[:, 0], kind="stable")]

    def _telling_words(self, effect: Effect) -> np.ndarray:
        """The classes take turns, the commonest first, to name their best word that is left."""
        series = self.series(effect.evidence)
        if self.positive is not None:
            series = series * np.where(np.arange(2) == self.positive, 1, -1)
        by_class = np.argsort(-np.sqrt(effect.counts) * series, axis=0, kind="stable")
        in_turn = by_class[:_WORDS_SHOWN, np.argsort(-self.shares, kind="stable")].ravel()
        return np.array(list(dict.fromkeys(in_turn.tolist()))[:_WORDS_SHOWN], int)


def _shades(series: np.ndarray) -> tuple[np.ndarray, float, float]:
    """For a heat map: effects as colours, and the effects at the blue end and the orange end."""
    low, high = _ends(series)
    return canvas.FOR_OR_AGAINST(np.interp(series, [low, 0, high], [0, 0.5, 1])), low, high


def _ends(series: np.ndarray) -> tuple[float, float]:
    return series.min(initial=-_LEAST_REACH), series.max(initial=_LEAST_REACH)


def _mark_effects(axis: Axis, series: np.ndarray) -> tuple[float, float]:
    """Put ticks on an axis of effects, and return its limits."""
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda size, _: f"{size:+g}" if abs(size) > 1e-9 else "0")
    axis.grid(True)
    low, high = _ends(series)
    margin = 0.05 * (high - low)
    return low - margin, high + margin


# One column


def drawable_effects(model: Model, name: str) -> list[Effect]:
    """A column's effects, but for any that has no rows."""
    ranges = int(np.clip(model.rows / _ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES))
    return [effect for effect in column_effects(model, name, ranges) if effect.rows.any()]


def effect_chart(view: ClassView, effects: Sequence[Effect]) -> Chart:
    """The effects of one column, one below another. Only a date has more than one."""
    key = view.key if view.positive is None else view.effect_key
    chart = Chart.blank(key if view.has_colours else (), _EFFECT_WIDTH)
    for effect in effects:
        if not view.has_colours:
            shown = _shaded(view, effect, _LINES_SHADED // 2)
            shades, low, high = _shades(view.series(effect.evidence)[shown])
            title = tr("effect: {low:+.1f} (blue) to {high:+.1f} (orange)", low=low, high=high)
            rates = effect.observed_rates[shown]
            top = tr("{rate}: up to {most:.0%}", rate=_rate_title(effect), most=rates.max())
            maps = {title: shades, top: AMOUNT(rates / rates.max())}
            _add_heat_maps(chart, view, effect, shown, maps)
        elif is_curve(effect):
            _add_curves(chart, view, effect)
        else:
            _add_list(chart, view, effect)
    return chart


def is_curve(effect: Effect) -> bool:
    if effect.positions is None or _bins_of(effect).quantity in ("month", "weekday"):
        return False
    return int(are_ranges(effect).sum()) > _MOST_RANGES_LISTED


def are_ranges(effect: Effect) -> np.ndarray:
    """For each cell of a number: False if it is the empty one, or a special code."""
    assert effect.positions is not None
    is_code = np.isclose(effect.positions[:, None], _bins_of(effect).special, 1e-12, 0).any(1)
    return ~(np.isnan(effect.positions) | is_code)


def _bins_of(effect: Effect) -> Bins:
    (axis,) = effect.axes
    assert isinstance(axis, Bins)
    return axis


def point_name(value: float, effect: Effect) -> str:
    """A place on a curve, which has no need of six digits."""
    if (bins := _bins_of(effect)).quantity == "number":
        value = round(value) if bins.whole or abs(value) >= 100 else float(f"{value:.3g}")
    return quantity_name(value, bins.quantity)


def names_shown(effect: Effect, cells: np.ndarray) -> list[str]:
    # A range of dates is wider than any other name, and would mean nothing if it were cut.
    width = _NAME_WIDTH if effect.positions is None else 2 * _NAME_WIDTH
    return [shortened(effect.names[0][cell], width) for cell in cells]


def _rate_title(effect: Effect) -> str:
    # A long column is summarised from a sample of its rows.
    return tr("estimated rate") if effect.expected else tr("observed rate")


def _rows_title(effect: Effect) -> str:
    return tr("uses") if effect.is_words else tr("rows")


def _add_list(chart: Chart, view: ClassView, effect: Effect) -> None:
    """A line for each value, across three panels."""
    cells = view.cells_to_show(effect)
    names, lines = names_shown(effect, cells), np.arange(len(cells))
    series, rates = view.series(effect.evidence[cells]), effect.observed_rates[cells]
    height = len(cells) * canvas.line_height_for(series.shape[1])
    title = shortened(axis_title(effect, 0), _NAME_WIDTH + 4)
    left = canvas.room_for([title, *names])
    effect_axes, rate_axes, rows_axes = chart.add_panels(height, (9, 7, 3), down=names, left=left)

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
    effect_axes.set(xlim=_mark_effects(effect_axes.xaxis, series), title=tr("effect"))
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


class _NumberAxis:
    """Where the ranges of a number stand along a chart.

    Special codes and the empty cell stand apart, on the right. The scale is linear if it can be,
    logarithmic for a skewed column, and otherwise even.
    """

    def __init__(self, effect: Effect, must_be_linear: bool = False) -> None:
        assert effect.positions is not None
        self._effect, self._bins = effect, _bins_of(effect)
        self.is_range = are_ranges(effect)
        values = effect.positions[self.is_range]
        cells = cells_of_numbers(self._bins, values[:-1]).clip(max=len(self._bins.edges) - 1)
        self._edges = np.take(self._bins.edges, cells)
        ends = np.array([self._bins.low, *self._edges, self._bins.high])
        if self._bins.whole:
            ends = np.append(ends[0] - 0.5, np.floor(ends[1:]) + 0.5)
        # Below this size the logarithmic scale is linear, so that it can hold zero.
        self._knee = knee = np.quantile(np.abs(values[values != 0]), 0.1)
        if must_be_linear or _suits("linear", values):
            self.scale, self.places = "linear", values
        elif self._bins.quantity == "number" and _suits("log", np.arcsinh(values / knee)):
            self.scale, self.places = "log", np.arcsinh(values / knee)
            ends = np.arcsinh(ends / knee)
        else:
            self.scale, self.places = "even", np.arange(len(values), dtype=float)
            ends = np.arange(len(ends)) - 0.5
        # A tail that thins out evenly has its mean a third of the way along.
        first, last = np.clip(3 * self.places[[0, -1]] - 2 * ends[[1, -2]], ends[0], ends[-1])
        self._bounds, self.span = np.array([first, *ends[1:-1], last]), last - first
        self._apart = last + self.span * (0.16 + 0.3 * np.arange((~self.is_range).sum()))
        self.limits = first, max([last, *self._apart + 0.05 * self.span])

    def histogram(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heights and edges of bars of one width, with each range's rows spread over it."""
        bars = int(np.clip(self._effect.rows.sum() ** 0.5, _MOST_RANGES_LISTED, _MOST_BARS))
        first, last = self._bounds[[0, -1]]
        if self.scale == "even":
            edges = self._bounds
        elif self.scale == "linear" and self._bins.whole and self.span <= _MOST_BARS:
            edges = np.arange(np.floor(first + 0.5), last + 1) - 0.5
        else:
            edges = np.linspace(first, last, bars + 1)
        rows = counts[self.is_range]
        # Each edge's place counted in ranges, where 0.5 is halfway through the first one's rows.
        places = np.interp(edges, self._bounds, range(len(rows) + 1))
        # An outer range starts as dense as its neighbour and thins out. Each pass turns the axis.
        densities = ratio(rows, np.diff(self._bounds), 0)
        for power in ratio(densities[[1, -2]], densities[[0, -1]], 1).clip(1, _STEEPEST_TAIL):
            places = len(rows) - np.where(places < 1, places**power, places)
        below = np.interp(places, range(len(rows) + 1), [0, *rows.cumsum()])
        # A first range of one value has no width.
        below[0] = 0
        return np.diff(below), edges

    def line(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranges' places and values. Slivers between common values would make it a saw."""
        rows = np.pad(self._effect.rows[self.is_range], 1)
        is_drawn = rows[1:-1] >= _SLIVER * np.minimum(rows[:-2], rows[2:])
        return self.places[is_drawn], values[self.is_range][is_drawn]

    def plot(self, axes: Axes, values: np.ndarray, colour: str, marker: str = "") -> None:
        """Draw a value for each cell."""
        axes.plot(*self.line(values), color=colour, linewidth=1.4, marker=marker, markersize=2.5)
        if len(self._apart):
            axes.plot(self._apart, values[~self.is_range], "o", color=colour, markersize=4.5)

    def bars(self, axes: Axes, counts: np.ndarray, **style: Any) -> None:
        """Draw a count for each cell, as a histogram."""
        axes.stairs(*self.histogram(counts), **style)
        for place, count in zip(self._apart, counts[~self.is_range], strict=True):
            axes.stairs([count], place + np.array([-0.03, 0.03]) * self.span, **style)

    def mark(self, axis: Axis) -> None:
        """Put ticks from the right, each where its name is clear of the last one's."""
        low, high = self.limits
        character = (high - low) / _CHARACTERS_ALONG
        ticks, names, taken_from = [], [], np.inf
        apart = zip(self._apart, np.array(self._effect.names[0])[~self.is_range], strict=True)
        for place, name in reversed([*self._landmarks(), *apart]):
            half = (text_width(name) / 2 + 1) * character
            if place + half <= taken_from:
                ticks.append(place)
                names.append(name)
                taken_from = place - half
        axis.set_ticks(ticks[::-1], names[::-1])
        name = shortened(axis_title(self._effect, 0), 36)
        axis.set_label_text(name if self.scale == "linear" else tr(_SCALES[self.scale], name=name))

    def _landmarks(self) -> list[tuple[float, str]]:
        """Places that could be marked, with their names, from the left."""
        bins, (low, high) = self._bins, self._bounds[[0, -1]]
        if self.scale == "even":
            inner = zip(self._bounds[1:-1], self._edges, strict=True)
            return [(place, point_name(edge, self._effect)) for place, edge in inner]
        if self.scale == "log":
            sizes = np.outer(10 ** (np.floor(np.log10(self._knee)) + np.arange(15)), [1, 3]).ravel()
            values = np.array([*-sizes[::-1], 0, *sizes])
            places = np.arcsinh(values / self._knee)
        elif bins.quantity == "date":
            places = values = np.linspace(low, high, 7)[1::2]
        else:
            steps = [1, 2, 3, 6, 10] if bins.quantity == "hour" else [1, 2, 5, 10]
            locator = MaxNLocator(6, steps=steps, integer=bins.whole)
            places = values = np.array(locator.tick_values(low, high))
        return [
            (place, quantity_name(value, bins.quantity))
            for place, value in zip(places, values, strict=True)
            if low <= place <= high
        ]


def _suits(scale: str, places: np.ndarray) -> bool:
    gaps = np.diff(places)
    return bool(gaps.min() > 0 and gaps.max() <= _WIDEST_GAP[scale] * gaps.sum())


def _add_curves(chart: Chart, view: ClassView, effect: Effect) -> None:
    """Three panels, one above another, along the column's values."""
    along = _NumberAxis(effect)
    (effect_axes,) = chart.add_panels(1.25, bottom=0.03)
    (rate_axes,) = chart.add_panels(0.75, bottom=0.03)
    (rows_axes,) = chart.add_panels(0.35, top=0.25)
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
        places, curve = along.line(series[:, 0])
        for side, colour in ((curve >= 0, ORANGE), (curve <= 0, BLUE)):
            effect_axes.fill_between(
                places, curve, where=side, interpolate=True, color=colour, alpha=0.5, lw=0
            )
        along.plot(rate_axes, rates[:, positive], INK, "o")
        rate_axes.axhline(view.shares[positive], color=GREY, linewidth=1, linestyle="--")
        label = view.label(positive)
        effect_axes.set_title(tr("effect on the log odds of {label}", label=label))
        rate_axes.set_title(tr("{rate} of {label}", rate=_rate_title(effect), label=label))
    effect_axes.axhline(0, color=GREY, linewidth=0.8)
    effect_axes.set_ylim(_mark_effects(effect_axes.yaxis, series))
    canvas.mark_percentages(rate_axes.yaxis, 3)
    rate_axes.set_ylim(bottom=min(rate_axes.get_ylim()[0], 0))
    rate_axes.grid(axis="y")
    along.bars(rows_axes, effect.rows, fill=True, color=PALE)
    in_all = canvas.compact_count(effect.rows.sum())
    rows_axes.set(yticks=[], title=tr("rows ({count} in all)", count=in_all))
    rows_axes.spines["left"].set_visible(False)
    for axes in (effect_axes, rate_axes, rows_axes):
        axes.set(xlim=along.limits, xticks=[])
    along.mark(rows_axes.xaxis)


def _shaded(view: ClassView, effect: Effect, most_classes: int) -> tuple[np.ndarray, ...]:
    """An index of the cells to show, by the classes that those tell most about."""
    cells = view.cells_to_show(effect)
    told = (effect.counts[cells] * np.abs(view.series(effect.evidence[cells]))).sum(0)
    return np.ix_(cells, np.sort(np.argsort(-told, kind="stable")[:most_classes]))


def _add_heat_maps(
    chart: Chart, view: ClassView, effect: Effect, shown: tuple, maps: dict[str, np.ndarray]
) -> None:
    """For too many classes to colour. `maps` holds the colours of what is `shown`, by title."""
    cells, classes = map(np.ravel, shown)
    labels = [view.label(index) for index in classes]
    left, height = canvas.room_for([*labels, "9,999"]), _SHADED_LINE_HEIGHT * len(classes)
    for title, colours in maps.items():
        (axes,) = chart.add_panels(height, down=labels, left=left, bottom=0)
        canvas.shade_cells(axes, colours.swapaxes(0, 1))
        axes.set(title=title, xticks=[])
    (axes,) = chart.add_panels(0.35, across=names_shown(effect, cells), left=left)
    _draw_rows_across(axes, effect.rows[cells])
    axes.set(title=_rows_title(effect), xlabel=shortened(axis_title(effect, 0), 36))


def _draw_rows_across(axes: Axes, rows: np.ndarray) -> None:
    """A bar of rows for each column of a heat map."""
    axes.bar(range(len(rows)), rows, 0.8, color=PALE)
    axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.set_yticks([rows.max()], [canvas.compact_count(rows.max())])
    axes.tick_params(length=0, labelsize=9)
    axes.spines["left"].set_visible(False)


# How the classes are spread over one column


def distribution_chart(view: ClassView, effect: Effect) -> Chart:
    normal = _fitted_normal(view.model, effect)
    if view.has_colours and (normal or is_curve(effect)):
        return _histograms(view, effect, normal)
    shares = ratio(effect.counts, view.model.class_counts, 0)
    title = tr("uses in 100 rows of the class") if effect.is_words else tr("share of the class")
    if not view.has_colours:
        chart, shown = Chart.blank(), _shaded(view, effect, _LINES_SHADED)
        colours = AMOUNT(shares[shown] / shares[shown].max())
        _add_heat_maps(chart, view, effect, shown, {title: colours})
        return chart
    cells = view.cells_to_show(effect)
    chart, axes = canvas.bar_list(names_shown(effect, cells), shares[cells], view.key)
    if effect.is_words:
        axes.xaxis.set_major_formatter(lambda uses, _: f"{100 * uses:.4g}")
    axes.set(title=shortened(axis_title(effect, 0), 30), xlabel=title)
    return chart


def _fitted_normal(model: Model, effect: Effect) -> Curve | None:
    """The normal curves of a Gaussian column, if it has more than one value to draw them over."""
    if effect.positions is None or np.isfinite(effect.positions).sum() < 2:
        return None
    form = model.forms_by_column[effect.columns[0]][0]
    return form if isinstance(form, Curve) and form.shape == "gaussian" else None


def _histograms(view: ClassView, effect: Effect, normal: Curve | None) -> Chart:
    if normal:
        # A fit is judged by the shape of the bars, so they come from every range that is kept.
        (effect,) = column_effects(view.model, normal.column, _FINEST_RANGES)
    along = _NumberAxis(effect, must_be_linear=normal is not None)
    chart, axes = canvas.share_panel("", tr("share of the class"), view.key, 3.05)
    shares = ratio(effect.counts, effect.counts.sum(0), 0)
    for own, colour in zip(shares.T, view.colours, strict=True):
        along.bars(axes, own, fill=True, color=colour, alpha=0.18)
        along.bars(axes, own, color=colour, linewidth=0.6 if normal else 1.4)
    if normal:
        _, edges = along.histogram(effect.rows)
        points = np.linspace(edges[0], edges[-1], _CURVE_POINTS)
        densities = np.exp(normal.level - (normal.scale * (points[:, None] - normal.centre)) ** 2)
        # A bar's share of a class is the density, times its width, among the rows with a value.
        heights = densities * (edges[1] - edges[0]) * shares[along.is_range].sum(0)
        for own, colour in zip(heights.T, view.colours, strict=True):
            axes.plot(points, own, color=colour)
        # The curve of a class with one value is a needle.
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.05))
    axes.set_xlim(along.limits)
    along.mark(axes.xaxis)
    return chart


# A pair of columns


def pair_chart(view: ClassView, effect: Effect) -> Chart:
    """A heat map of the two columns' whole effect, with each column's rows along its side."""
    colours, key = _colours(view, effect)
    down, across = ([shortened(name, _NAME_WIDTH + 4) for name in names] for names in effect.names)
    left, height = canvas.room_for(down) + 0.25, max(1.7, 0.18 * len(down))
    chart = Chart.blank(key, _EFFECT_WIDTH)
    above, corner = chart.add_panels(0.35, _SHARES, left=left, top=0.1, bottom=0, gap=_GAP)
    grid, beside = chart.add_panels(
        height, _SHARES, down=down, across=across, left=left, top=_GAP, gap=_GAP
    )
    canvas.shade_cells(grid, colours)
    grid.set_ylabel(shortened(axis_title(effect, 0), 22))
    grid.set_xlabel(shortened(axis_title(effect, 1), 30))
    _draw_rows_across(above, effect.rows.sum(0))
    above.set_xticks([])
    beside.barh(range(len(down)), effect.rows.sum(1), 0.8, color=PALE)
    corner.text(0, 0, tr("rows"), va="bottom")
    for axes in (corner, beside):
        axes.set_axis_off()
    return chart


def _colours(view: ClassView, effect: Effect) -> tuple[np.ndarray, canvas.Key]:
    """Each cell's colour as RGBA, and the legend."""
    series = view.series(effect.evidence)
    if view.positive is not None:
        shades, *limits = _shades(series[..., 0])
        label = view.label(view.positive, 10)
        ends = [tr("log odds of {label} {size:+.1f}", label=label, size=end) for end in limits]
    elif view.has_colours:
        # The colour of the class that a cell favours most, and the stronger the darker.
        colours = to_rgba_array(view.colours)[series.argmax(-1)]
        darkness = (series.max(-1, keepdims=True) / series.max(initial=_LEAST_REACH)).clip(0, 1)
        return 1 - darkness * (1 - colours), view.effect_key
    else:
        most_affected = int((effect.counts * np.abs(series)).sum((0, 1)).argmax())
        shades, *limits = _shades(series[..., most_affected])
        label = view.label(most_affected)
        ends = [tr("log score of {label} {size:+.1f}", label=label, size=end) for end in limits]
    return shades, list(zip(ends, (BLUE, ORANGE), strict=True))

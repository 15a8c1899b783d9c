"""The charts of one column or a pair: how the classes are spread, and what the model adds.

The figures come from `explain.effects`, as those that `show` prints do.
"""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from tallybayes.decisions import positive_class
from tallybayes.display import shortened
from tallybayes.errors import tr, translatable
from tallybayes.explain.cell_names import is_amount, quantity_name
from tallybayes.explain.description import axis_title
from tallybayes.explain.effects import Effect, column_effects, effect_sizes
from tallybayes.kernels.tallies import ratio
from tallybayes.model.model import Model
from tallybayes.report import canvas
from tallybayes.report.canvas import AMOUNT, BLUE, COLOURS, GREY, GUESS, INK, ORANGE, PALE, Chart
from tallybayes.terms.forms import Bins, Curve
from tallybayes.terms.plain import cells_of_numbers, curve_evidence

# Effects are drawn up to a factor of 1,000 either way. Unsmoothed evidence can be infinite.
_STRONGEST = np.log(1000)
# An axis of effects spans at least a factor of 2 either way, so that a weak effect looks weak.
_LEAST_REACH = np.log(2)
_MOST_VALUES, _MOST_WORDS = 12, 16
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


class Shown:
    """What the charts show of one column's effect: some of its cells, in order, with their figures.

    They are every range of a number, the commonest values, or each class's most telling words.
    """

    def __init__(self, view: ClassView, effect: Effect) -> None:
        self.view, self.effect, self.title = view, effect, axis_title(effect, 0)
        series, cells = view.series(effect.evidence), np.arange(len(effect.rows))
        # For each cell of a number: False if it is the empty one, or a special code.
        self.is_range, self.is_curve = np.zeros(0, bool), False
        if effect.positions is not None:
            self.bins, self.positions = cast(Bins, effect.axes[0]), effect.positions
            is_code = np.isclose(self.positions[:, None], self.bins.special, 1e-12, 0).any(1)
            self.is_range = ~(np.isnan(self.positions) | is_code)
            is_cycle = self.bins.quantity in ("month", "weekday")
            self.is_curve = not is_cycle and bool(self.is_range.sum() > _MOST_RANGES_LISTED)
        else:
            cells = self._words(series) if effect.is_words else _greatest(effect.rows, _MOST_VALUES)
            if view.positive is not None:
                cells = cells[_greatest(series[cells, 0])]
        self.series, self.rates = series[cells], effect.observed_rates[cells]
        self.counts, self.rows = effect.counts[cells], effect.rows[cells]
        # A range of dates is wider than any other name, and would mean nothing if it were cut.
        width = _NAME_WIDTH if effect.positions is None else 2 * _NAME_WIDTH
        self.names = [shortened(effect.names[0][cell], width) for cell in cells]
        # A long column is summarised from a sample of its rows.
        self.rate_title = tr("estimated rate") if effect.expected else tr("observed rate")
        self.rows_title = tr("uses") if effect.is_words else tr("rows")

    def _words(self, series: np.ndarray) -> np.ndarray:
        """The classes take turns, the commonest first, to name their best word that is left."""
        if self.view.positive is not None:
            series = series * np.where(np.arange(2) == self.view.positive, 1, -1)
        by_class = _greatest(np.sqrt(self.effect.counts) * series, _MOST_WORDS)
        in_turn = by_class[:, _greatest(self.view.shares)].ravel()
        return np.array(list(dict.fromkeys(in_turn.tolist()))[:_MOST_WORDS], int)

    def point_name(self, value: float) -> str:
        """A place on a curve, which has no need of six digits."""
        if is_amount(self.bins.quantity):
            value = round(value) if self.bins.whole or abs(value) >= 100 else float(f"{value:.3g}")
        return quantity_name(value, self.bins.quantity)

    def classes_told_of(self, most: int) -> np.ndarray:
        """The classes that these cells tell most about."""
        return np.sort(_greatest((self.counts * np.abs(self.series)).sum(0), most))


def _greatest(values: np.ndarray, most: int | None = None) -> np.ndarray:
    return np.argsort(-values, axis=0, kind="stable")[:most]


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


def drawable_effects(view: ClassView, name: str) -> list[Shown]:
    """A column's effects, but for any that has no rows."""
    ranges = int(np.clip(view.model.rows / _ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES))
    return [Shown(view, own) for own in column_effects(view.model, name, ranges) if own.rows.any()]


def effect_chart(view: ClassView, effects: Sequence[Shown]) -> Chart:
    """The effects of one column, one below another. Only a date has more than one."""
    key = view.key if view.positive is None else view.effect_key
    chart = Chart.blank(key if view.has_colours else (), _EFFECT_WIDTH)
    for shown in effects:
        if view.has_colours:
            (_add_curves if shown.is_curve else _add_list)(chart, view, shown)
            continue
        classes = shown.classes_told_of(_LINES_SHADED // 2)
        (shades, low, high), rates = _shades(shown.series[:, classes]), shown.rates[:, classes]
        title = tr("effect: {low:+.1f} (blue) to {high:+.1f} (orange)", low=low, high=high)
        top = tr("{rate}: up to {most:.0%}", rate=shown.rate_title, most=rates.max())
        _add_heat_maps(chart, shown, classes, {title: shades, top: AMOUNT(rates / rates.max())})
    return chart


def _add_list(chart: Chart, view: ClassView, shown: Shown) -> None:
    """A line for each value, across three panels."""
    names, series, rates = shown.names, shown.series, shown.rates
    lines, title = np.arange(len(names)), shortened(shown.title, _NAME_WIDTH + 4)
    height, left = canvas.list_height(*series.shape), canvas.room_for([title, *names])
    effect_axes, rate_axes, rows_axes = chart.add_panels(height, (9, 7, 3), down=names, left=left)
    if (positive := view.positive) is None:
        canvas.bars_by_series(effect_axes, series, view.colours)
        effect_axes.set_xlabel(tr("log score"))
        for shares, ends, colour in zip(rates.T, rates.cumsum(1).T, view.colours, strict=True):
            rate_axes.barh(lines, shares, 0.7, left=ends - shares, color=colour)
        rate_axes.set(xlim=(0, 1), xlabel=tr("by class"))
    else:
        effect_axes.barh(lines, series[:, 0], 0.7, color=np.where(series[:, 0] > 0, ORANGE, BLUE))
        effect_axes.set_xlabel(tr("log odds of {label}", label=view.label(positive, 10)))
        rate_axes.barh(lines, rates[:, positive], 0.7, color=INK, alpha=0.7)
        rate_axes.axvline(view.shares[positive], **GUESS)
        rate_axes.set_xlabel(view.label(positive, 10))
    effect_axes.axvline(0, color=GREY, linewidth=0.8)
    effect_axes.set(xlim=_mark_effects(effect_axes.xaxis, series), title=tr("effect"))
    # The column's name heads the list of its values.
    effect_axes.annotate(title, (0, 1), (-8, 4), "axes fraction", "offset points", ha="right")
    canvas.mark_percentages(rate_axes.xaxis, 2)
    rate_axes.set_title(shown.rate_title)
    rows_axes.barh(lines, shown.rows, 0.7, color=PALE)
    for line, count in enumerate(map(canvas.compact_count, shown.rows)):
        rows_axes.text(0.05 * shown.rows.max(), line, count, va="center", fontsize=8.5)
    rows_axes.set(xticks=[], title=shown.rows_title)
    rows_axes.spines["bottom"].set_visible(False)


class _NumberAxis:
    """Where the ranges of a number stand along a chart.

    Special codes and the empty cell stand apart, on the right. The scale is linear if it can be,
    logarithmic for a skewed column, and otherwise even.
    """

    def __init__(self, shown: Shown, must_be_linear: bool = False) -> None:
        self._shown, self._is_range, bins = shown, shown.is_range, shown.bins
        values = shown.positions[shown.is_range]
        cells = cells_of_numbers(bins, values[:-1]).clip(max=len(bins.edges) - 1)
        self._edges = np.take(bins.edges, cells)
        ends = np.array([bins.low, *self._edges, bins.high])
        if bins.whole:
            ends = np.append(ends[0] - 0.5, np.floor(ends[1:]) + 0.5)
        # Below this size the logarithmic scale is linear, so that it can hold zero.
        self._knee = knee = np.quantile(np.abs(values[values != 0]), 0.1)
        if must_be_linear or _suits("linear", values):
            self.scale, self.places = "linear", values
        elif is_amount(bins.quantity) and _suits("log", np.arcsinh(values / knee)):
            self.scale, self.places = "log", np.arcsinh(values / knee)
            ends = np.arcsinh(ends / knee)
        else:
            self.scale, self.places = "even", np.arange(len(values), dtype=float)
            ends = np.arange(len(ends)) - 0.5
        # A tail that thins out evenly has its mean a third of the way along.
        first, last = np.clip(3 * self.places[[0, -1]] - 2 * ends[[1, -2]], ends[0], ends[-1])
        self._bounds, self.span = np.array([first, *ends[1:-1], last]), last - first
        self._apart = last + self.span * (0.16 + 0.3 * np.arange((~self._is_range).sum()))
        self.limits = first, max([last, *self._apart + 0.05 * self.span])

    def histogram(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heights and edges of bars of one width, with each range's rows spread over it."""
        bars = int(np.clip(self._shown.rows.sum() ** 0.5, _MOST_RANGES_LISTED, _MOST_BARS))
        first, last = self._bounds[[0, -1]]
        if self.scale == "even":
            edges = self._bounds
        elif self.scale == "linear" and self._shown.bins.whole and self.span <= _MOST_BARS:
            edges = np.arange(np.floor(first + 0.5), last + 1) - 0.5
        else:
            edges = np.linspace(first, last, bars + 1)
        rows = counts[self._is_range]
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
        rows = np.pad(self._shown.rows[self._is_range], 1)
        is_drawn = rows[1:-1] >= _SLIVER * np.minimum(rows[:-2], rows[2:])
        return self.places[is_drawn], values[self._is_range][is_drawn]

    def plot(self, axes: Axes, values: np.ndarray, colour: str, marker: str = "") -> None:
        """Draw a value for each cell."""
        axes.plot(*self.line(values), color=colour, linewidth=1.4, marker=marker, markersize=2.5)
        if len(self._apart):
            axes.plot(self._apart, values[~self._is_range], "o", color=colour, markersize=4.5)

    def bars(self, axes: Axes, counts: np.ndarray, **style: Any) -> None:
        """Draw a count for each cell, as a histogram."""
        axes.stairs(*self.histogram(counts), **style)
        for place, count in zip(self._apart, counts[~self._is_range], strict=True):
            axes.stairs([count], place + np.array([-0.03, 0.03]) * self.span, **style)

    def mark(self, axes: Axes) -> None:
        """Put ticks from the right, each where its name is clear of the last one's."""
        apart = zip(np.array(self._shown.names)[~self._is_range], self._apart, strict=True)
        character = np.ptp(self.limits) / _CHARACTERS_ALONG
        ticks = canvas.uncrowded(reversed([*self._landmarks(), *apart]), character, gap=2)
        axes.set_xticks(list(ticks.values())[::-1], list(ticks)[::-1])
        name = shortened(self._shown.title, 36)
        axes.set_xlabel(name if self.scale == "linear" else tr(_SCALES[self.scale], name=name))
        axes.set_xlim(self.limits)

    def _landmarks(self) -> Iterable[tuple[str, float]]:
        """Names that could be marked, with their places, from the left."""
        bins, (low, high) = self._shown.bins, self._bounds[[0, -1]]
        if self.scale == "even":
            return zip(map(self._shown.point_name, self._edges), self._bounds[1:-1], strict=True)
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
        marks = zip((quantity_name(value, bins.quantity) for value in values), places, strict=True)
        return [(name, place) for name, place in marks if low <= place <= high]


def _suits(scale: str, places: np.ndarray) -> bool:
    gaps = np.diff(places)
    return bool(gaps.min() > 0 and gaps.max() <= _WIDEST_GAP[scale] * gaps.sum())


def _add_curves(chart: Chart, view: ClassView, shown: Shown) -> None:
    """Three panels, one above another, along the column's values."""
    along, series, rates = _NumberAxis(shown), shown.series, shown.rates
    (effect_axes,) = chart.add_panels(1.25, bottom=0.03)
    (rate_axes,) = chart.add_panels(0.75, bottom=0.03)
    (rows_axes,) = chart.add_panels(0.35, top=0.25)
    if (positive := view.positive) is None:
        for index, colour in enumerate(view.colours):
            along.plot(effect_axes, series[:, index], colour)
            along.plot(rate_axes, rates[:, index], colour, "o")
        series = series.clip(_LOWEST_ON_CURVE)
        effect_axes.set_title(tr("effect on each class's log score"))
        rate_axes.set_title(tr("{rate} of each class", rate=shown.rate_title))
    else:
        along.plot(effect_axes, series[:, 0], INK)
        places, curve = along.line(series[:, 0])
        for side, colour in ((curve >= 0, ORANGE), (curve <= 0, BLUE)):
            effect_axes.fill_between(
                places, curve, where=side, interpolate=True, color=colour, alpha=0.5, lw=0
            )
        along.plot(rate_axes, rates[:, positive], INK, "o")
        rate_axes.axhline(view.shares[positive], **GUESS)
        label = view.label(positive)
        effect_axes.set_title(tr("effect on the log odds of {label}", label=label))
        rate_axes.set_title(tr("{rate} of {label}", rate=shown.rate_title, label=label))
    effect_axes.axhline(0, color=GREY, linewidth=0.8)
    effect_axes.set_ylim(_mark_effects(effect_axes.yaxis, series))
    canvas.mark_percentages(rate_axes.yaxis, 3)
    rate_axes.set_ylim(bottom=min(rate_axes.get_ylim()[0], 0))
    rate_axes.grid(axis="y")
    along.bars(rows_axes, shown.rows, fill=True, color=PALE)
    in_all = canvas.compact_count(shown.rows.sum())
    rows_axes.set(yticks=[], title=tr("rows ({count} in all)", count=in_all))
    rows_axes.spines["left"].set_visible(False)
    along.mark(rows_axes)
    for axes in (effect_axes, rate_axes):
        axes.set(xlim=along.limits, xticks=[])


def _add_heat_maps(chart: Chart, shown: Shown, classes: np.ndarray, maps: dict) -> None:
    """For too many classes to colour. `maps` holds the colours of cells by classes, by title."""
    labels = list(map(shown.view.label, classes))
    left, height = canvas.room_for([*labels, "9,999"]), _SHADED_LINE_HEIGHT * len(classes)
    for title, colours in maps.items():
        (axes,) = chart.add_panels(height, down=labels, left=left, bottom=0)
        canvas.shade_cells(axes, colours.swapaxes(0, 1))
        axes.set(title=title, xticks=[])
    (axes,) = chart.add_panels(0.35, across=shown.names, left=left)
    _draw_rows_across(axes, shown.rows)
    axes.set(title=shown.rows_title, xlabel=shortened(shown.title, 36))


def _draw_rows_across(axes: Axes, rows: np.ndarray) -> None:
    """A bar of rows for each column of a heat map."""
    axes.bar(range(len(rows)), rows, 0.8, color=PALE)
    axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.set_yticks([rows.max()], [canvas.compact_count(rows.max())])
    axes.tick_params(length=0, labelsize=9)
    axes.spines["left"].set_visible(False)


# How the classes are spread over one column


def distribution_chart(view: ClassView, shown: Shown) -> Chart:
    (name,), is_words = shown.effect.columns, shown.effect.is_words
    form = view.model.forms_by_column[name][0]
    # A normal curve needs more than one value to be drawn over.
    is_normal = isinstance(form, Curve) and form.shape == "gaussian" and shown.is_range.sum() > 1
    if view.has_colours and is_normal:
        # A fit is judged by the shape of the bars, so they come from every range that is kept.
        (finest,) = column_effects(view.model, name, _FINEST_RANGES)
        return _histograms(view, Shown(view, finest), cast(Curve, form))
    if view.has_colours and shown.is_curve:
        return _histograms(view, shown, None)
    shares = ratio(shown.counts, view.model.class_counts, 0)
    title = tr("uses in 100 rows of the class") if is_words else tr("share of the class")
    if not view.has_colours:
        chart, classes = Chart.blank(), shown.classes_told_of(_LINES_SHADED)
        shares = shares[:, classes]
        _add_heat_maps(chart, shown, classes, {title: AMOUNT(shares / shares.max())})
        return chart
    chart, axes = canvas.bar_list(shown.names, shares, view.key)
    if is_words:
        axes.xaxis.set_major_formatter(lambda uses, _: f"{100 * uses:.4g}")
    axes.set(title=shortened(shown.title, 30), xlabel=title)
    return chart


def _histograms(view: ClassView, shown: Shown, normal: Curve | None) -> Chart:
    along = _NumberAxis(shown, must_be_linear=normal is not None)
    chart, axes = canvas.share_panel("", tr("share of the class"), view.key, 3.05)
    shares = ratio(shown.counts, shown.counts.sum(0), 0)
    for own, colour in zip(shares.T, view.colours, strict=True):
        along.bars(axes, own, fill=True, color=colour, alpha=0.18)
        along.bars(axes, own, color=colour, linewidth=0.6 if normal else 1.4)
    if normal:
        _, edges = along.histogram(shown.rows)
        points = np.linspace(edges[0], edges[-1], _CURVE_POINTS)
        densities = np.exp(curve_evidence(normal, points))
        # A bar's share of a class is the density, times its width, among the rows with a value.
        heights = densities * (edges[1] - edges[0]) * shares[shown.is_range].sum(0)
        for own, colour in zip(heights.T, view.colours, strict=True):
            axes.plot(points, own, color=colour)
        # The curve of a class with one value is a needle.
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.05))
    along.mark(axes)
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

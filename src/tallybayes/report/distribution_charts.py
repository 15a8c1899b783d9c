"""How rows are spread over a column: by class in training, or before and after a drift."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from tallybayes.data.labelled import Labelled
from tallybayes.data.quantities import Quantity, read_quantity
from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.drift import Drift
from tallybayes.kernels.tallies import ratio
from tallybayes.model.cell_names import quantity_name
from tallybayes.model.description.effect_tables import axis_title
from tallybayes.model.effects import Effect
from tallybayes.report import canvas
from tallybayes.report.canvas import Chart, ColumnLabels
from tallybayes.report.class_view import ClassView
from tallybayes.report.effect_charts import bins_of, is_curve, names_shown, ticks_between
from tallybayes.report.style import AMOUNT, BLUE, GREY, ORANGE

_MOST_BINS, _FEWEST_BINS = 30, 8
# A column is drawn on a log scale if its median is this small a share of its largest values.
_SKEWED = 0.04
_CLASSES_SHADED = 26
_DRIFT_LINES = 22


def distribution_chart(view: ClassView, effect: Effect, sample: Labelled) -> Chart:
    """Each class's rows over the values of one column. `sample` has the model's classes."""
    if view.has_colours and is_curve(effect):
        return _histograms(view, effect, sample)
    cells = view.cells_to_show(effect)
    names, shares = names_shown(effect, cells), ratio(effect.counts, view.model.class_counts, 0)
    if not view.has_colours:
        return _heat_map(view, effect, cells, shares[cells])
    chart, axes = _paired_bars(names, shares[cells], view.key, top=canvas.TITLE_HEIGHT)
    if effect.is_words:
        axes.xaxis.set_major_formatter(lambda uses, _: f"{100 * uses:.4g}")
    axes.set(title=shortened(axis_title(effect, 0), 30), xlabel=_share_title(effect))
    return chart


def drift_chart(drift: Drift) -> Chart:
    """The share of rows in each cell, in training and now. Of many, those that changed most."""
    shares = np.column_stack([drift.training_shares, drift.shares])
    cells = np.flatnonzero(shares.any(1))
    changes = np.abs(drift.shares - drift.training_shares)[cells]
    cells = np.sort(cells[np.argsort(-changes, kind="stable")[:_DRIFT_LINES]])
    key = [(tr("in training"), GREY), (tr("now"), ORANGE if drift.drifted else BLUE)]
    names = [shortened(drift.cells[cell], 24) for cell in cells]
    chart, axes = _paired_bars(names, shares[cells], key, line_height=0.19)
    axes.set_xlabel(tr("share of the rows"))
    return chart


def _share_title(effect: Effect) -> str:
    return tr("uses in 100 rows of the class") if effect.is_words else tr("share of the class")


def _paired_bars(
    names: list[str], shares: np.ndarray, key: canvas.Key, top: float = 0.1, line_height: float = 0
) -> tuple[Chart, Axes]:
    chart = Chart.blank(key)
    height = len(names) * (line_height or canvas.line_height_for(len(key)))
    (axes,) = chart.add_panels(height, left=canvas.room_for(names), top=top)
    canvas.list_down(axes, names)
    canvas.bars_by_series(axes, shares, [colour for _, colour in key])
    canvas.mark_percentages(axes.xaxis, 4)
    return chart, axes


def _heat_map(view: ClassView, effect: Effect, cells: np.ndarray, shares: np.ndarray) -> Chart:
    classes = view.most_affected(effect, cells, _CLASSES_SHADED)
    labels, shares = [view.label(index) for index in classes], shares.T[classes]
    left = canvas.room_for(labels)
    names = ColumnLabels(names_shown(effect, cells), canvas.WIDTH - left - canvas.RIGHT_MARGIN)
    chart = Chart.blank()
    (axes,) = chart.add_panels(
        0.18 * len(labels), left=left, top=canvas.TITLE_HEIGHT, bottom=names.height + 0.25
    )
    canvas.shade_cells(axes, shares, AMOUNT, (0, shares.max()))
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=_share_title(effect), xlabel=shortened(axis_title(effect, 0), 30))
    names.put_under(axes)
    return chart


def _histograms(view: ClassView, effect: Effect, sample: Labelled) -> Chart:
    """Real rows, whatever curve the model fits to them."""
    (name,), quantity = effect.columns, bins_of(effect).quantity
    values = read_quantity(sample.batch.numbers([name])[:, 0].astype(float), quantity)
    is_filled = ~np.isnan(values)
    scale = _HistogramScale(values[is_filled], quantity)
    chart, axes = canvas.single_panel(3.05, view.key)
    for index, colour in enumerate(view.colours):
        in_class = sample.labels == index
        counted = in_class & is_filled
        counts, _ = np.histogram(values[counted], scale.edges, weights=sample.weights[counted])
        shares = ratio(counts, sample.weights[in_class].sum(), 0)
        axes.stairs(shares, scale.edges, fill=True, color=colour, alpha=0.18)
        axes.stairs(shares, scale.edges, color=colour, linewidth=1.4)
    canvas.mark_percentages(axes.yaxis, 4)
    axes.set_ylabel(_share_title(effect))
    scale.apply(axes, shortened(name, 32))
    return chart


class _HistogramScale:
    """Edges that suit a column: without its far outliers, and in logs if it is skewed."""

    def __init__(self, values: np.ndarray, quantity: Quantity) -> None:
        values = values if len(values) else np.zeros(1)
        low, high = np.quantile(values, [0.005, 0.995], method="nearest")
        low, high = (low, high) if low < high else (values.min(), values.max())
        bins = int(np.clip(len(values) ** 0.5, _FEWEST_BINS, _MOST_BINS))
        self._quantity = quantity
        self._is_whole = bool((values == values.round()).all())
        # On a log scale, the size below which it is linear, so that it can hold zero.
        self._knee = 0.0
        if self._is_whole and high - low <= _MOST_BINS:
            self.edges = low + np.arange(high - low + 2) - 0.5
        elif low == high:
            self.edges = low + np.array([-0.5, 0.5]) * (abs(low) or 1)
        elif quantity == "number" and low >= 0 and np.median(values) < _SKEWED * high:
            self._knee = 10 ** np.floor(np.log10(np.quantile(values[values > 0], 0.1)))
            steps = np.linspace(
                np.arcsinh(low / self._knee), np.arcsinh(high / self._knee), bins + 1
            )
            self.edges = np.concatenate([[low], np.sinh(steps[1:-1]) * self._knee, [high]])
        elif self._is_whole and high - low < 1e9:
            # Equal numbers of integers to a bin, or the bars would look like a comb.
            step = np.ceil((high - low + 1) / bins)
            self.edges = np.arange(low, high + step + 1, step) - 0.5
        else:
            self.edges = np.linspace(low, high, bins + 1)

    def apply(self, axes: Axes, name: str) -> None:
        low, high = self.edges[[0, -1]]
        if self._knee:
            axes.set_xscale("asinh", linear_width=self._knee)
            powers = 10.0 ** np.arange(round(np.log10(self._knee)), np.log10(high))
            axes.set_xticks([0, *powers[:: -(len(powers) // 5 + 1)]])
            axes.xaxis.set_minor_locator(NullLocator())
            name = tr("{name} (log scale)", name=name)
        else:
            axes.set_xticks(ticks_between(low, high, self._quantity, self._is_whole))
        axes.xaxis.set_major_formatter(lambda value, _: quantity_name(value, self._quantity))
        axes.set(xlim=(low, high), xlabel=name)

"""How rows are spread over a column: by class in training, or before and after a drift."""

import numpy as np
from matplotlib.axes import Axes

from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.drift import Drift
from tallybayes.explain.description import axis_title
from tallybayes.explain.effects import Effect, column_effects
from tallybayes.kernels.tallies import ratio
from tallybayes.model.model import Model
from tallybayes.report import canvas
from tallybayes.report.canvas import AMOUNT, BLUE, GREY, ORANGE, Chart, ColumnLabels
from tallybayes.report.effect_charts import ClassView, NumberAxis, is_curve, names_shown
from tallybayes.terms.forms import Curve

_FINEST_RANGES, _CURVE_POINTS = 64, 200
_CLASSES_SHADED = 26
_DRIFT_LINES = 22


def distribution_chart(view: ClassView, effect: Effect) -> Chart:
    """Each class's training rows over the values of one column."""
    normal = _fitted_normal(view.model, effect)
    if view.has_colours and (normal or is_curve(effect)):
        return _histograms(view, effect, normal)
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
    along = NumberAxis(effect, must_be_linear=normal is not None)
    chart, axes = canvas.single_panel(3.05, view.key)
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
    canvas.mark_percentages(axes.yaxis, 4)
    axes.set(xlim=along.limits(), ylabel=_share_title(effect))
    along.mark(axes.xaxis)
    return chart

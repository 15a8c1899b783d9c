"""A nomogram: the prediction between two classes, done with a ruler."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tallybayes.data.labelled import Labelled
from tallybayes.display import shortened, text_width
from tallybayes.errors import tr
from tallybayes.model.description.effect_tables import axis_title
from tallybayes.model.effects import Effect
from tallybayes.model.explanation import explain_in_pieces
from tallybayes.report import canvas
from tallybayes.report.canvas import Chart
from tallybayes.report.class_view import ClassView
from tallybayes.report.effect_charts import bins_of, is_curve, names_shown, point_name
from tallybayes.report.style import BLUE, GREY, ORANGE

POINTS_PER_NAT = 10
_AVERAGED_ROWS = 1000
_PROBABILITIES = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
_WIDTH = 2 * canvas.WIDTH
_RULER_HEIGHT = 0.52
_ABOVE, _BELOW = -1, 1


def nomogram(view: ClassView, effects: Sequence[Effect], sample: Labelled) -> Chart:
    """A ruler for each effect. Other columns are taken at their average over the sample."""
    assert view.positive is not None
    names = [shortened(axis_title(effect, 0), 28) for effect in effects]
    left = canvas.room_for(names)
    chart = Chart.blank(width=_WIDTH)
    (rulers,) = chart.add_panels(_RULER_HEIGHT * len(names), left=left)
    canvas.list_down(rulers, names)
    marks = [_marks(view, effect) for effect in effects]
    every_point = np.concatenate([[-1, 1], *(list(points.values()) for points in marks)])
    margin = 0.08 * np.ptp(every_point)
    rulers.set(xlim=(every_point.min() - margin, every_point.max() + margin), xlabel=tr("points"))
    rulers.grid(axis="x")
    for line, points in enumerate(marks):
        _draw_ruler(rulers, line, points)

    log_odds = np.log(_PROBABILITIES / (1 - _PROBABILITIES))
    totals = POINTS_PER_NAT * (log_odds - _log_odds_at_zero(view, effects, sample))
    (scale,) = chart.add_panels(0.01, left=left, top=0.55)
    scale.set(xlim=(totals[0] - 3, totals[-1] + 3), yticks=[])
    scale.set_xticks(totals, list(map(canvas.percent, _PROBABILITIES)))
    scale.set_xlabel(tr("probability of {label}", label=view.label(view.positive, 40)))
    above = scale.secondary_xaxis(0.0, xlabel=tr("total points"))
    above.xaxis.set(ticks_position="top", label_position="top", major_locator=MaxNLocator(10))
    return chart


def _log_odds_at_zero(view: ClassView, effects: Sequence[Effect], sample: Labelled) -> float:
    """The base, plus the mean contribution of the columns that have no ruler."""
    model, drawn = view.model, {effect.columns for effect in effects}
    rows = np.arange(0, len(sample.labels), len(sample.labels) // _AVERAGED_ROWS + 1)
    undrawn = []
    for _, explanation in explain_in_pieces(model, sample.batch.take(rows)):
        others = [part not in drawn for part in explanation.parts]
        undrawn.append(view.series(explanation.contributions[:, others]).sum((1, 2)))
    mean = np.average(np.concatenate(undrawn), weights=sample.weights[rows])
    return float(view.series(model.base)[0] + mean)


def _marks(view: ClassView, effect: Effect) -> dict[str, float]:
    """The points of each value, with the two ends first, since they most deserve a label."""
    cells = view.cells_to_show(effect)
    points = POINTS_PER_NAT * view.series(effect.evidence[cells])[:, 0]
    names = names_shown(effect, cells)
    if is_curve(effect):
        assert effect.positions is not None
        # The outer ranges may be wide, and keep their names. One value stands for each of the rest.
        for cell in np.flatnonzero(~np.isnan(effect.positions))[1:-1]:
            names[cell] = point_name(effect.positions[cell], bins_of(effect))
    order = [points.argmax(), points.argmin(), *range(len(points))]
    return {names[index]: points[index] for index in order}


def _draw_ruler(axes: Axes, line: int, marks: dict[str, float]) -> None:
    """Mark each value above the line or below it, as long as there is room."""
    low, high = axes.get_xlim()
    points_per_inch = (high - low) / (axes.get_position().width * _WIDTH)
    character = 0.85 * canvas.CHARACTER_WIDTH * points_per_inch
    axes.plot([min(marks.values()), max(marks.values())], [line, line], color=GREY, linewidth=1.2)
    # On each side, the middle and half the width of every label so far.
    taken: dict[int, list[tuple[float, float]]] = {_ABOVE: [], _BELOW: []}
    ticks = []
    for name, point in marks.items():
        half = (text_width(name) + 1.5) * character / 2
        middle = float(np.clip(point, low + half, high - half))
        for side, labels in taken.items():
            if all(abs(middle - other) > half + other_half for other, other_half in labels):
                labels.append((middle, half))
                ticks.append((point, side))
                axes.text(middle, line + 0.27 * side, name, ha="center", va="center", fontsize=8)
                break
    points, sides = np.array(ticks).T
    colours = np.where(points > 0, ORANGE, BLUE).tolist()
    axes.vlines(points, line, line + 0.13 * sides, colors=colours, linewidth=1.8, zorder=3)

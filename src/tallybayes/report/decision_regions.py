"""Which class a model answers at each value of one or two number columns."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from tallybayes.data.labelled import Labelled
from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.scoring import Scorer
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.report import canvas
from tallybayes.report.canvas import Chart
from tallybayes.report.class_view import ClassView
from tallybayes.report.style import COLOURS, INK

_GRID_STEPS = 240
_MOST_DOTS = 600
# With more classes than colours, a colour comes round again with another shape.
_MARKERS = "os^D"
_MOST_CLASSES = len(COLOURS) * len(_MARKERS)


def region_columns(model: Model) -> list[str]:
    """The model's one or two number columns, or none if regions cannot be drawn.

    It may have other columns only if it is classic, since an empty cell then gives no evidence.
    """
    types = {name: model.schema.binding.columns[name].type for name in model.schema.used}
    numbers = [name for name in types if types[name] == "number"]
    other_types = {"category"} if isinstance(model.settings, Classic) else set()
    is_drawable = set(types.values()) <= {"number", *other_types}
    has_regions = 2 <= len(model.classes) <= _MOST_CLASSES
    return numbers if is_drawable and has_regions and len(numbers) <= 2 else []


def regions_chart(view: ClassView, scorer: Scorer, sample: Labelled) -> Chart:
    """The answers as shaded regions, with some of the training rows marked."""
    model, names = view.model, region_columns(view.model)
    values = sample.batch.numbers(names).astype(float)
    steps = [_steps_across(column) for column in values.T]
    grid = {name: points.ravel() for name, points in zip(names, np.meshgrid(*steps), strict=True)}
    empty = [None] * _GRID_STEPS ** len(names)
    batch = model.schema.read({name: grid.get(name, empty) for name in model.schema.used})
    probabilities, _ = scorer.probabilities(batch)
    answers = scorer.rule.decide(probabilities)

    chart = Chart.blank(view.key if view.has_colours else ())
    (axes,) = chart.add_panels(3.3, left=0.85)
    shown = np.arange(0, len(values), len(values) // _MOST_DOTS + 1)
    for index, place in enumerate(scorer.places):
        region = _Region(
            index,
            is_answer=answers == place,
            probabilities=probabilities[:, place],
            rows=values[shown[sample.labels[shown] == index]],
        )
        draw = _draw_area if len(names) == 2 else _draw_interval
        draw(axes, view, steps, region)
    axes.set(xlim=steps[0][[0, -1]], xlabel=shortened(names[0], 36))
    if len(names) == 2:
        axes.set(ylim=steps[1][[0, -1]], ylabel=shortened(names[1], 32))
    else:
        canvas.mark_percentages(axes.yaxis)
        axes.set(ylim=(-0.17, 1.03), yticks=np.linspace(0, 1, 5), ylabel=tr("posterior"))
    return chart


class _Region(NamedTuple):
    """One class: its answers and probabilities at the points of the grid, and its rows."""

    class_index: int
    is_answer: np.ndarray
    probabilities: np.ndarray
    rows: np.ndarray


def _steps_across(values: np.ndarray) -> np.ndarray:
    """Even steps over a column's values, less its far outliers, with a margin on each side."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.002, 0.998], method="nearest") if len(known) else (0, 0)
    margin = 0.08 * (high - low) or 0.5 * abs(low) or 0.5
    # A column that is never negative may be counts, and a model of counts refuses less than zero.
    start = low - margin if low < 0 else max(low - margin, 0)
    return np.linspace(start, high + margin, _GRID_STEPS)


def _draw_area(axes: Axes, view: ClassView, steps: list[np.ndarray], region: _Region) -> None:
    """For two columns."""
    shape, shade = divmod(region.class_index, len(COLOURS))
    colour, marker = view.colours[shade], _MARKERS[shape]
    x, y = region.rows.T
    axes.scatter(x, y, s=26, color=colour, marker=marker, edgecolors="white", lw=0.4)
    is_inside = region.is_answer.reshape(_GRID_STEPS, _GRID_STEPS)
    if not is_inside.any():
        return
    axes.contourf(*steps, 1.0 * is_inside, [0.5, 1.5], colors=[colour], alpha=0.16, zorder=0)
    if not is_inside.all():
        axes.contour(*steps, 1.0 * is_inside, [0.5], colors=[INK], linewidths=0.5, alpha=0.5)
    if not view.has_colours:
        up, across = np.median(np.argwhere(is_inside), axis=0).astype(int)
        _name_region(axes, steps[0][across], steps[1][up], view.label(region.class_index, 10))


def _draw_interval(axes: Axes, view: ClassView, steps: list[np.ndarray], region: _Region) -> None:
    """For one column: the posterior as a curve, over a strip of the class's rows."""
    (along,), colour = steps, view.colours[region.class_index % len(COLOURS)]
    axes.fill_between(along, -1, 2, where=region.is_answer, color=colour, alpha=0.15, lw=0)
    axes.plot(along, region.probabilities, color=colour)
    strip = -0.04 - 0.12 * region.class_index / len(view.model.classes)
    axes.scatter(region.rows[:, 0], [strip] * len(region.rows), 24, colour, marker="|", lw=0.8)
    if region.is_answer.any() and not view.has_colours:
        peak = region.probabilities.argmax()
        label = view.label(region.class_index, 10)
        _name_region(axes, along[peak], region.probabilities[peak], label)


def _name_region(axes: Axes, x: float, y: float, label: str) -> None:
    backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5}
    axes.text(x, y, label, ha="center", va="center", bbox=backing)

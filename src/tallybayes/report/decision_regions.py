"""Which class a model answers at each value of one or two number columns."""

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
    """The answers as shaded regions, with some of the training rows as dots."""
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
        colour = view.colours[index % len(COLOURS)]
        is_answer, dots = answers == place, values[shown[sample.labels[shown] == index]]
        if len(names) == 2:
            _shade_area(axes, steps, is_answer, colour)
            marker = _MARKERS[index // len(COLOURS)]
            axes.scatter(*dots.T, 26, color=colour, marker=marker, edgecolors="white", lw=0.4)
            if is_answer.any() and not view.has_colours:
                middle = [float(np.median(points[is_answer])) for points in grid.values()]
                axes.text(middle[0], middle[1], view.label(index, 10), ha="center", zorder=4)
        else:
            axes.fill_between(steps[0], -1, 2, where=is_answer, color=colour, alpha=0.15, lw=0)
            axes.plot(steps[0], probabilities[:, place], color=colour)
            heights = np.full(len(dots), -0.04 - 0.12 * index / len(model.classes))
            axes.scatter(dots[:, 0], heights, 24, color=colour, marker="|", lw=0.8)
    axes.set(xlim=steps[0][[0, -1]], xlabel=shortened(names[0], 36))
    if len(names) == 2:
        axes.set(ylim=steps[1][[0, -1]], ylabel=shortened(names[1], 32))
    else:
        canvas.mark_percentages(axes.yaxis)
        axes.set(ylim=(-0.17, 1.03), yticks=np.linspace(0, 1, 5), ylabel=tr("posterior"))
    return chart


def _steps_across(values: np.ndarray) -> np.ndarray:
    """Even steps over a column's values, less its far outliers, with a margin on each side."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.002, 0.998], method="nearest") if len(known) else (0, 0)
    margin = 0.08 * (high - low) or 0.5 * abs(low) or 0.5
    return np.linspace(low - margin, high + margin, _GRID_STEPS)


def _shade_area(axes: Axes, steps: list[np.ndarray], is_inside: np.ndarray, colour: str) -> None:
    if not is_inside.any():
        return
    heights = is_inside.reshape(_GRID_STEPS, _GRID_STEPS).astype(float)
    axes.contourf(*steps, heights, [0.5, 1.5], colors=[colour], alpha=0.16)
    if not is_inside.all():
        axes.contour(*steps, heights, [0.5], colors=[INK], linewidths=0.5, alpha=0.5)

"""What a model learned: the choice of its leading columns, and the charts of it as a whole."""

from collections.abc import Iterable, Sequence
from itertools import chain, combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tallybayes.data.source import Rows
from tallybayes.display import shortened, text_width
from tallybayes.errors import tr
from tallybayes.evaluation.scoring import Scorer
from tallybayes.explain.cell_names import part_name
from tallybayes.explain.effects import (
    column_strengths,
    pair_effect,
    ranked_columns,
    ranked_interactions,
)
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.report import canvas, column_charts
from tallybayes.report.canvas import BLUE, COLOURS, GREY, INK, ORANGE, Chart
from tallybayes.report.column_charts import ClassView, Shown, drawable_effects

_RANKED_COLUMNS, _LEADING_COLUMNS, _LEADING_PAIRS = 15, 8, 4
# A column whose mean contribution is below this, in nats, is not worth a chart.
_NEGLIGIBLE = 1e-4
# A part of a date, such as its weekday, is drawn if it has this share of the strongest's effect.
_LEAST_SHARE = 0.25
_POINTS_PER_NAT = 10
_PROBABILITIES = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
_NOMOGRAM_WIDTH = 2 * canvas.WIDTH
_RULER_HEIGHT = 0.52
_ABOVE, _BELOW = -1, 1
_GRID_STEPS = 240
_MOST_DOTS = 600
# With more classes than colours, a colour comes round again with another shape.
_MARKERS = "os^D"
_MOST_CLASSES = len(COLOURS) * len(_MARKERS)


class ModelCharts:
    """The leading columns and pairs of the scorer's model, and their `figures` by name.

    `sample` is in the scorer's classes. Effects name their cells, so this is for one language.
    """

    def __init__(self, scorer: Scorer, sample: Rows) -> None:
        model, figures = scorer.model, {}
        self.view = view = ClassView(model)
        self.importances, strengths = ranked_columns(model), column_strengths(model)
        if telling := [name for name in self.importances if strengths.get(name, 0) > _NEGLIGIBLE]:
            figures["importance"] = _importance_chart(self.importances)
        self.leading: dict[str, list[Shown]] = {}
        # With many classes, each column's charts are twice as tall.
        for name in telling[: _LEADING_COLUMNS if view.has_colours else _LEADING_COLUMNS // 2]:
            if effects := _main_effects(view, name):
                self.leading[name], strongest = effects, effects[0]
                figures[f"distribution: {name}"] = column_charts.distribution_chart(view, strongest)
                figures[f"evidence: {name}"] = column_charts.effect_chart(view, effects)
        self.pairs = {part_name(pair): pair for pair in _strongest_pairs(model)}
        for name, pair in self.pairs.items():
            figures[f"pair: {name}"] = column_charts.pair_chart(view, pair_effect(model, *pair))
        # A text has too many words for a ruler.
        rulers = [own for own in chain(*self.leading.values()) if not own.effect.is_words]
        is_sum = all(len(form.columns) == 1 for form in model.forms)
        if rulers and view.positive is not None and is_sum:
            every = {name: drawable_effects(view, name) for name in model.schema.used}
            # A vector has no values to draw.
            if all(every[name] for name in telling):
                figures["nomogram"] = _nomogram(view, rulers, chain(*every.values()))
        self.region_columns = _region_columns(model)
        if self.region_columns:
            figures["decision_regions"] = _regions_chart(view, scorer, sample)
        self.figures = figures


def _main_effects(view: ClassView, name: str) -> list[Shown]:
    """Those of one column that matter, the strongest first."""
    strengths = {own: own.effect.strengths.sum() for own in drawable_effects(view, name)}
    ranked = sorted(strengths, key=strengths.__getitem__, reverse=True)
    return [own for own in ranked if strengths[own] >= _LEAST_SHARE * strengths[ranked[0]]]


def _strongest_pairs(model: Model) -> list[tuple[str, str]]:
    """An interaction of more than two columns is shared evenly among the pairs in it."""
    squares: dict[tuple[str, str], float] = {}
    for columns, strength in ranked_interactions(model):
        pairs = list(combinations(columns, 2))
        for pair in pairs:
            # A vector has no values to put along the side of a map.
            if all(model.schema.binding.columns[name].type != "vector" for name in pair):
                squares[pair] = squares.get(pair, 0) + strength**2 / len(pairs)
    return sorted(squares, key=squares.__getitem__, reverse=True)[:_LEADING_PAIRS]


def _importance_chart(importances: dict[str, float]) -> Chart:
    leaders = dict(list(importances.items())[:_RANKED_COLUMNS])
    names, shares = [shortened(name, 28) for name in leaders], list(leaders.values())
    chart, height = Chart.blank(width=5.2), canvas.list_height(len(names))
    (axes,) = chart.add_panels(height, down=names, top=0.1, bottom=0.3)
    bars = axes.barh(range(len(names)), shares, 0.7, color=BLUE)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=4)
    axes.set(xticks=[], xlim=(0, 1.12 * max(shares)), xlabel=tr("importance"))
    axes.spines["bottom"].set_visible(False)
    return chart


# A nomogram: the prediction between two classes, done with a ruler


def _nomogram(view: ClassView, effects: Sequence[Shown], every: Iterable[Shown]) -> Chart:
    """A ruler for each of `effects`. The rest of `every` effect are taken at their average."""
    assert view.positive is not None
    names = [shortened(shown.title, 28) for shown in effects]
    chart = Chart.blank(width=_NOMOGRAM_WIDTH)
    (rulers,) = chart.add_panels(_RULER_HEIGHT * len(names), down=names, top=0.1)
    marks = list(map(_marks, effects))
    every_point = np.concatenate([[-1, 1], *(list(points.values()) for points in marks)])
    margin = 0.08 * np.ptp(every_point)
    rulers.set(xlim=(every_point.min() - margin, every_point.max() + margin), xlabel=tr("points"))
    rulers.grid(axis="x")
    for line, points in enumerate(marks):
        _draw_ruler(rulers, line, points)

    log_odds = np.log(_PROBABILITIES / (1 - _PROBABILITIES))
    at_zero = view.series(view.model.base)[0] + _mean_sum(view, every) - _mean_sum(view, effects)
    totals = _POINTS_PER_NAT * (log_odds - at_zero)
    (scale,) = chart.add_panels(0.01, left=canvas.room_for(names), top=0.55)
    scale.set(xlim=(totals[0] - 3, totals[-1] + 3), yticks=[])
    scale.set_xticks(totals, list(map(canvas.percent, _PROBABILITIES)))
    scale.set_xlabel(tr("probability of {label}", label=view.label(view.positive, 40)))
    above = scale.secondary_xaxis(0.0, xlabel=tr("total points"))
    above.xaxis.set(ticks_position="top", label_position="top", major_locator=MaxNLocator(10))
    return chart


def _mean_sum(view: ClassView, effects: Iterable[Shown]) -> float:
    totals = (own.effect.rows @ view.series(own.effect.evidence)[:, 0] for own in effects)
    return sum(totals) / view.model.class_counts.sum()


def _marks(shown: Shown) -> dict[str, float]:
    """The points of each value, with the two ends first, since they most deserve a label."""
    points, names = _POINTS_PER_NAT * shown.series[:, 0], list(shown.names)
    if shown.is_curve:
        # The outer ranges may be wide, and keep their names. One value stands for each of the rest.
        for cell in np.flatnonzero(shown.is_range)[1:-1]:
            names[cell] = shown.point_name(shown.positions[cell])
    order = [points.argmax(), points.argmin(), *range(len(points))]
    return {names[index]: points[index] for index in order}


def _draw_ruler(axes: Axes, line: int, marks: dict[str, float]) -> None:
    """Mark each value above the line or below it, as long as there is room."""
    low, high = axes.get_xlim()
    points_per_inch = (high - low) / (axes.get_position().width * _NOMOGRAM_WIDTH)
    character = 0.85 * canvas.CHARACTER_WIDTH * points_per_inch
    axes.plot([min(marks.values()), max(marks.values())], [line, line], color=GREY, linewidth=1.2)
    halves = np.array([text_width(name) + 1.5 for name in marks]) * character / 2
    left = dict(zip(marks, np.clip(list(marks.values()), low + halves, high - halves), strict=True))
    for side in (_ABOVE, _BELOW):
        for name in canvas.uncrowded(left.items(), character, gap=1.5):
            axes.text(left.pop(name), line + 0.27 * side, name, ha="center", va="center", size=8)
            colour = ORANGE if marks[name] > 0 else BLUE
            axes.plot([marks[name]] * 2, [line, line + 0.13 * side], colour, solid_capstyle="butt")


# Decision regions: the answer at each value of one or two number columns


def _region_columns(model: Model) -> list[str]:
    """The model's one or two number columns, or none if regions cannot be drawn.

    It may have other columns only if it is classic, since an empty cell then gives no evidence.
    """
    types = {name: model.schema.binding.columns[name].type for name in model.schema.used}
    numbers = [name for name in types if types[name] == "number"]
    other_types = {"category"} if isinstance(model.settings, Classic) else set()
    is_drawable = set(types.values()) <= {"number", *other_types}
    has_regions = 2 <= len(model.classes) <= _MOST_CLASSES
    return numbers if is_drawable and has_regions and len(numbers) <= 2 else []


def _regions_chart(view: ClassView, scorer: Scorer, sample: Rows) -> Chart:
    """The answers as shaded regions, with some of the sample's rows marked."""
    model, names = view.model, _region_columns(view.model)
    values = sample.batch.numbers(names).astype(float)
    steps = [_steps_across(column) for column in values.T]
    grid = {name: points.ravel() for name, points in zip(names, np.meshgrid(*steps), strict=True)}
    empty = [None] * _GRID_STEPS ** len(names)
    batch = model.schema.read({name: grid.get(name, empty) for name in model.schema.used})
    probabilities, _ = scorer.probabilities(batch)
    answers = scorer.rule.decide(probabilities)

    chart = Chart.blank(view.key if view.has_colours else ())
    (axes,) = chart.add_panels(3.3, left=0.85, top=0.1)
    shown = np.arange(0, len(values), len(values) // _MOST_DOTS + 1)
    for index, place in enumerate(scorer.places):
        shape, shade = divmod(index, len(COLOURS))
        colour, is_answer = view.colours[shade], answers == place
        rows = values[shown[sample.labels[shown] == place]].T
        if len(names) == 2:
            x, y = rows
            axes.scatter(x, y, 26, color=colour, marker=_MARKERS[shape], ec="white", lw=0.4)
            middle = _draw_area(axes, steps, is_answer, colour)
        else:
            # The posterior as a curve, over a strip of the class's rows.
            along, posterior = steps[0], probabilities[:, place]
            axes.fill_between(along, -1, 2, where=is_answer, color=colour, alpha=0.15, lw=0)
            axes.plot(along, posterior, color=colour)
            strip = np.full(rows.size, -0.04 - 0.12 * index / len(model.classes))
            axes.scatter(rows[0], strip, 24, colour, marker="|", lw=0.8)
            middle = along[posterior.argmax()], posterior.max()
        if is_answer.any() and not view.has_colours:
            backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5}
            axes.text(*middle, view.label(index, 10), ha="center", va="center", bbox=backing)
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
    # A column that is never negative may be counts, and a model of counts refuses less than zero.
    start = low - margin if low < 0 else max(low - margin, 0)
    return np.linspace(start, high + margin, _GRID_STEPS)


def _draw_area(
    axes: Axes, steps: list[np.ndarray], is_answer: np.ndarray, colour: str
) -> tuple[float, float]:
    """Shade where a class is the answer over two columns. Returns the middle of that region."""
    if not (is_inside := is_answer.reshape(_GRID_STEPS, _GRID_STEPS)).any():
        return np.nan, np.nan
    axes.contourf(*steps, 1.0 * is_inside, [0.5, 1.5], colors=[colour], alpha=0.16, zorder=0)
    if not is_inside.all():
        axes.contour(*steps, 1.0 * is_inside, [0.5], colors=[INK], linewidths=0.5, alpha=0.5)
    up, across = np.median(np.argwhere(is_inside), axis=0).astype(int)
    return steps[0][across], steps[1][up]

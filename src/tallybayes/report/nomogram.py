"""A nomogram: the prediction between two classes, done with a ruler."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from tallybayes.data.batch import Batch
from tallybayes.model.explanation import explain
from tallybayes.model.importance import Ranked
from tallybayes.report import canvas
from tallybayes.report.canvas import BLUE, GREY, ORANGE, percent, rounded, short
from tallybayes.report.evidence import Lens

# Points for each nat of log odds.
POINTS = 10
_VALUES = 24
_AVERAGED_ROWS = 2000
_PROBABILITIES = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
_WIDTH = 2 * canvas.WIDTH
_LINE = 0.52


def nomogram(lens: Lens, columns: Sequence[Ranked], rows: Batch) -> Figure:
    """`rows` are typical ones: whatever is not drawn is taken at its average over them."""
    assert lens.focus is not None
    names = [short(it.part[0]) + " (a word)" * it.profile.repeated for it in columns]
    figure, axes = canvas.listing(names, _LINE, bottom=1.55, width=_WIDTH)
    scales = [_marks(lens, ranked, rows) for ranked in columns]
    every = np.concatenate([[-1, 1], *(points for _, points in scales)])
    ends = np.array([every.min(), every.max()]) + np.array([-0.08, 0.08]) * np.ptp(every)
    cell = 0.85 * canvas.CELL * np.ptp(ends) / (axes.get_position().width * _WIDTH)
    for line, (labels, points) in enumerate(scales):
        _ruler(axes, line, labels, points, cell, ends)
    axes.set(xlim=ends, xlabel="points")
    axes.grid(axis="x")

    totals = POINTS * (np.log(_PROBABILITIES / (1 - _PROBABILITIES)) - _start(lens, columns, rows))
    box, height = axes.get_position(), figure.get_figheight()
    scale = figure.add_axes((box.x0, 0.45 / height, box.width, 0.1 / height))
    scale.set(xlim=(totals[0] - 3, totals[-1] + 3), yticks=[])
    scale.set_xticks(totals, list(map(percent, _PROBABILITIES)))
    scale.set_xlabel(f"probability of {short(lens.model.classes[lens.focus], 40)}")
    scale.spines["left"].set_visible(False)
    above = scale.secondary_xaxis(0.0, xlabel="total points")
    above.xaxis.set(ticks_position="top", label_position="top", major_locator=MaxNLocator(10))
    return figure


def _start(lens: Lens, columns: Sequence[Ranked], rows: Batch) -> float:
    """The log odds at zero points."""
    some = rows.take(np.arange(0, rows.rows, rows.rows // _AVERAGED_ROWS + 1))
    explanation, drawn = explain(lens.model, some), {ranked.part for ranked in columns}
    others = [at for at, part in enumerate(explanation.parts) if part not in drawn]
    rest = lens.log_odds(explanation.contributions[:, others]).sum(1).mean()
    return float(lens.log_odds(lens.model.base) + rest)


def _marks(lens: Lens, ranked: Ranked, rows: Batch) -> tuple[list[str], np.ndarray]:
    """A column's values and their points, those that most deserve a label first."""
    (name,), profile = ranked.part, ranked.profile
    points = POINTS * lens.log_odds(profile.evidence)
    if profile.expected and profile.positions is not None:
        # A fitted curve runs on past the values that exist, so it is marked at round real ones.
        values = rows.numbers([name])[:, 0]
        values = values[~np.isnan(values)]
        low, high = np.quantile(values if len(values) else profile.positions, [0.01, 0.99])
        steps = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
        marks = np.clip(steps, *profile.positions[[0, -1]]).clip(low, high)
        labels = [rounded(mark, rows.column(name).type == "date") for mark in marks]
        points = np.interp(marks, profile.positions, points)
    else:
        cells = lens.leading_cells(profile, _VALUES)
        labels, points = [short(profile.axes[0][cell], 22) for cell in cells], points[cells]
    first = [points.argmax(), points.argmin(), *range(len(points))]
    kept = dict.fromkeys((labels[at], points[at]) for at in first)
    return [label for label, _ in kept], np.array([point for _, point in kept])


def _ruler(
    axes: Axes, line: int, labels: list[str], points: np.ndarray, cell: float, ends: np.ndarray
) -> None:
    """Mark each value above the line or below it, if there is room. `cell` is in points."""
    axes.plot([points.min(), points.max()], [line, line], color=GREY, linewidth=1.2)
    taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: []}
    marked = []
    for label, point in zip(labels, points, strict=True):
        half = (cell_len(label) + 1.5) * cell / 2
        middle = np.clip(point, ends[0] + half, ends[1] - half)
        for side, spans in taken.items():
            if all(abs(middle - other) > half + wide for other, wide in spans):
                spans.append((middle, half))
                marked.append((point, side))
                axes.text(middle, line + 0.27 * side, label, ha="center", va="center", fontsize=8)
                break
    at, sides = np.array(marked).T
    colours = [ORANGE if point > 0 else BLUE for point in at]
    axes.vlines(at, line, line + 0.13 * sides, colors=colours, linewidth=1.8, zorder=3)

"""What two columns say together, and which pairs are worth a chart."""

from collections import defaultdict
from itertools import combinations

import numpy as np
from matplotlib.colors import to_rgba_array

from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.model.description.effect_tables import axis_title
from tallybayes.model.effects import Effect
from tallybayes.model.importance import ranked_interactions
from tallybayes.model.model import Model
from tallybayes.report import canvas
from tallybayes.report.canvas import Chart, ColumnLabels
from tallybayes.report.class_view import LEAST_REACH, ClassView, sides
from tallybayes.report.effect_charts import EFFECT_WIDTH, NAME_WIDTH, draw_rows_across
from tallybayes.report.style import BLUE, FOR_OR_AGAINST, ORANGE, PALE

# The heat map's share of the width, and that of the bars of rows beside it.
_SHARES = (7, 1)
_GAP = 0.05


def strongest_pairs(model: Model, most: int) -> list[tuple[str, str]]:
    """An interaction of more than two columns is shared evenly among the pairs in it."""
    squares: defaultdict[tuple[str, str], float] = defaultdict(float)
    for columns, strength in ranked_interactions(model):
        pairs = list(combinations(columns, 2))
        for pair in pairs:
            squares[pair] += strength**2 / len(pairs)
    return sorted(squares, key=squares.__getitem__, reverse=True)[:most]


def pair_chart(view: ClassView, effect: Effect) -> Chart:
    """A heat map of the two columns' whole effect, with each column's rows along its side."""
    colours, key = _colours(view, effect)
    down, across = ([shortened(name, NAME_WIDTH + 4) for name in names] for names in effect.names)
    left = canvas.room_for(down) + 0.25
    room = (EFFECT_WIDTH - left - canvas.RIGHT_MARGIN) * _SHARES[0] / sum(_SHARES)
    names = ColumnLabels(across, room)
    chart = Chart.blank(key, EFFECT_WIDTH)
    above, corner = chart.add_panels(0.35, _SHARES, left=left, bottom=0, gap=_GAP)
    height = max(1.7, 0.18 * len(down))
    grid, beside = chart.add_panels(
        height, _SHARES, left=left, top=_GAP, bottom=names.height + 0.25, gap=_GAP
    )

    canvas.shade_cells(grid, colours)
    grid.set_yticks(range(len(down)), down)
    names.put_under(grid)
    grid.set_ylabel(shortened(axis_title(effect, 0), 22))
    grid.set_xlabel(shortened(axis_title(effect, 1), 30))
    draw_rows_across(above, effect.rows.sum(0))
    above.spines["bottom"].set_visible(False)
    beside.barh(range(len(down)), effect.rows.sum(1), 0.8, color=PALE)
    canvas.list_down(beside, down, labelled=False)
    corner.text(0, 0, tr("rows"), va="bottom")
    for axes in (corner, beside):
        axes.set_axis_off()
    return chart


def _colours(view: ClassView, effect: Effect) -> tuple[np.ndarray, canvas.Key]:
    """Each cell's colour as RGBA, and the legend."""
    series = view.series(effect.evidence)
    if view.positive is not None:
        reach = np.abs(series).max(initial=LEAST_REACH)
        shades, label = series[..., 0] / reach, view.label(view.positive, 10)
        ends = [
            tr("log odds of {label} {size:+.1f}", label=label, size=end) for end in (-reach, reach)
        ]
    elif view.has_colours:
        # The colour of the class that a cell favours most, and the stronger the darker.
        colours = to_rgba_array(view.colours)[series.argmax(-1)]
        darkness = (series.max(-1, keepdims=True) / series.max(initial=LEAST_REACH)).clip(0, 1)
        return 1 - darkness * (1 - colours), view.effect_key
    else:
        most_affected = int((effect.counts * np.abs(series)).sum((0, 1)).argmax())
        shades, *limits = sides(series[..., most_affected])
        label = view.label(most_affected)
        ends = [tr("log score of {label} {size:+.1f}", label=label, size=end) for end in limits]
    return FOR_OR_AGAINST((shades + 1) / 2), list(zip(ends, (BLUE, ORANGE), strict=True))

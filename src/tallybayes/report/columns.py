"""Charts of what a model learned: importance, and each column's and pair's evidence."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from tallybayes.data.labelled import Labelled
from tallybayes.data.values import spelled
from tallybayes.kernels.tallies import ratio
from tallybayes.model.importance import Ranked
from tallybayes.report import canvas
from tallybayes.report.canvas import BLUE, GREY, ORANGE, percent, rounded, short
from tallybayes.report.evidence import Lens, factor, mark_factors
from tallybayes.terms.base import Profile

_VALUES, _WORDS, _PAIR_VALUES, _CLASSES = 12, 16, 18, 26
_BINS = 30
# A column is drawn on a log scale if its typical gap from zero is this small a share of its range.
_SKEWED = 0.04


class ColumnCharts(NamedTuple):
    distribution: Figure
    evidence: Figure
    # What the charts leave out, in words.
    remark: str


def importance(shares: dict[str, float]) -> Figure:
    figure, axes = canvas.listing([short(name, 28) for name in shares], bottom=0.05, width=5.2)
    bars = axes.barh(range(len(shares)), list(shares.values()), 0.7, color=BLUE)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares.values()], padding=4)
    axes.set(xticks=[], xlim=(0, 1.12 * max(shares.values()) or 1))
    axes.spines["bottom"].set_visible(False)
    return figure


def column_charts(lens: Lens, ranked: Ranked, sample: Labelled) -> ColumnCharts:
    """`sample` has the model's classes."""
    (name,), profile = ranked.part, ranked.profile
    if profile.positions is None:
        return _values(lens, profile, profile.axes[0])
    points, is_date = profile.positions, sample.batch.column(name).type == "date"
    known = points[~np.isnan(points)]
    # A date's strongest evidence may be its month or weekday.
    if len(known) < 2 or (is_date and known.min() >= 1 and known.max() <= 12):
        return _values(lens, profile, profile.axes[0])
    if lens.has_colours:
        return _numbers(lens, name, profile, sample)
    return _values(lens, profile, [rounded(point, is_date) for point in points])


def _values(lens: Lens, profile: Profile, values: list[str]) -> ColumnCharts:
    """Categories, words or ranges, one by one."""
    evidence, remarks = lens.drawn(profile), []
    cells = np.arange(len(evidence))
    if profile.positions is None:
        cells = lens.leading_cells(profile, _WORDS if profile.repeated else _VALUES)
        if lens.focus is not None:
            cells = cells[np.argsort(-evidence[cells, 0], kind="stable")]
        if len(cells) < len(evidence):
            which = "most telling words" if profile.repeated else "commonest of {:,} values"
            remarks.append(f"The {len(cells)} {which.format(len(evidence))}.")
    names = [short(values[cell], 22) for cell in cells]
    shares, evidence = (profile.counts / lens.model.class_counts)[cells], evidence[cells]
    if lens.has_colours:
        figures = (
            _bars(lens, names, shares, profile.repeated),
            _evidence_bars(lens, names, evidence),
        )
    else:
        # The classes that the shown cells tell most about.
        told = (shares * np.abs(evidence)).sum(0)
        kept = np.sort(np.argsort(-told, kind="stable")[:_CLASSES])
        labels = [short(lens.model.classes[at], 20) for at in kept]
        ends = evidence.min(initial=-np.log(2)), evidence.max(initial=np.log(2))
        evidence = np.interp(evidence, [ends[0], 0, ends[1]], [-1, 0, 1])
        figures = (
            canvas.heatmap(shares.T[kept], labels, names, canvas.AMOUNT, (0, shares.max()))[0],
            canvas.heatmap(evidence.T[kept], labels, names, canvas.FOR_OR_AGAINST, (-1, 1))[0],
        )
        remarks.append(
            f"The darkest blue is {factor(ends[0])}, and the darkest orange {factor(ends[1])}."
        )
    if profile.expected and not profile.repeated:
        remarks.append("The distribution is the one that the model assumes.")
    return ColumnCharts(*figures, " ".join(remarks))


def _line(lens: Lens) -> float:
    return max(canvas.LINE, 0.07 * len(lens.shares) + 0.06)


def _grouped_bars(axes: Axes, lens: Lens, values: np.ndarray) -> None:
    thickness = 0.76 / values.shape[1]
    for at, (_, colour) in enumerate(lens.legend):
        lines = np.arange(len(values)) - 0.38 + (at + 0.5) * thickness
        axes.barh(lines, values[:, at], thickness, color=colour)


def _bars(lens: Lens, names: list[str], shares: np.ndarray, repeated: bool) -> Figure:
    figure, axes = canvas.listing(names, _line(lens), lens.legend)
    _grouped_bars(axes, lens, shares)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter((lambda it, _: f"{100 * it:.4g}") if repeated else percent)
    axes.set_xlabel("uses in 100 rows of the class" if repeated else "share of the class's rows")
    axes.grid(axis="x")
    return figure


def _sides(lens: Lens) -> list[tuple[str, str]]:
    if lens.focus is None:
        return lens.legend
    return [(f"favours {short(name, 16)}", colour) for name, colour in lens.legend]


def _evidence_bars(lens: Lens, names: list[str], evidence: np.ndarray) -> Figure:
    figure, axes = canvas.listing(names, _line(lens), _sides(lens))
    if lens.focus is None:
        _grouped_bars(axes, lens, evidence)
    else:
        colours = [ORANGE if value > 0 else BLUE for value in evidence[:, 0]]
        axes.barh(range(len(names)), evidence[:, 0], 0.7, color=colours)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set(xlim=mark_factors(axes.xaxis, evidence), xlabel=lens.title)
    return figure


def _numbers(lens: Lens, name: str, profile: Profile, sample: Labelled) -> ColumnCharts:
    """A histogram of real rows, whatever curve the model fits, beside the model's evidence."""
    assert profile.positions is not None
    values = sample.batch.numbers([name])[:, 0].astype(float)
    filled = ~np.isnan(values)
    scale = _Scale(values[filled], sample.batch.column(name).type == "date")
    distribution, axes = canvas.chart(1.7, left=0.75, legend=lens.legend)
    for at, (_, colour) in enumerate(lens.legend):
        own = sample.labels == at
        counts = np.histogram(
            values[own & filled], scale.edges, weights=sample.weights[own & filled]
        )
        shares = ratio(counts[0], sample.weights[own].sum(), 0)
        axes.stairs(shares, scale.edges, fill=True, color=colour, alpha=0.18)
        axes.stairs(shares, scale.edges, color=colour, linewidth=1.4)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(percent)
    axes.set_ylabel("share of the class")
    scale.apply(axes, name)

    evidence, known = lens.drawn(profile), ~np.isnan(profile.positions)
    x = np.unique(np.clip([*profile.positions[known], -np.inf, np.inf], *scale.edges[[0, -1]]))
    curves = np.array([np.interp(x, profile.positions[known], it) for it in evidence[known].T])
    figure, axes = canvas.chart(1.7, left=0.75, legend=_sides(lens))
    if lens.focus is None:
        for curve, (_, colour) in zip(curves, lens.legend, strict=True):
            axes.plot(x, curve, color=colour)
    else:
        for side, colour in ((curves[0] >= 0, ORANGE), (curves[0] <= 0, BLUE)):
            axes.fill_between(
                x, curves[0], where=side, interpolate=True, color=colour, alpha=0.5, lw=0
            )
        axes.plot(x, curves[0], color=canvas.INK, linewidth=1.3)
    axes.axhline(0, color=GREY, linewidth=0.8)
    # Far from its own rows a class only sinks, and to follow it would flatten what matters.
    floor = -np.log(10) if lens.focus is None else -np.inf
    axes.set_ylim(mark_factors(axes.yaxis, np.maximum(curves, floor)))
    axes.set_ylabel("effect on " + ("probability" if lens.focus is None else "the odds"))
    scale.apply(axes, name)
    return ColumnCharts(distribution, figure, _about_empty(lens, ~filled, evidence[~known]))


def _about_empty(lens: Lens, empty: np.ndarray, evidence: np.ndarray) -> str:
    if not empty.any():
        return ""
    effect = "gives no evidence"
    if np.abs(evidence).max(initial=0) > 0.05:
        favoured = evidence[0].argmax()
        if lens.focus is not None:
            favoured = lens.focus if evidence[0, 0] > 0 else 1 - lens.focus
        strength = factor(abs(evidence[0].max()))
        effect = f"favours {short(lens.model.classes[favoured])} ({strength})"
    return f"Empty in {100 * empty.mean():.2g}% of rows, which {effect}."


class _Scale:
    """Histogram edges that suit a column: without its far outliers, and in logs if it is skewed."""

    def __init__(self, values: np.ndarray, is_date: bool) -> None:
        values = values if len(values) else np.zeros(1)
        low, high = np.quantile(values, [0.005, 0.995], method="nearest")
        low, high = (low, high) if low < high else (values.min(), values.max())
        self.is_date, self.knee = is_date, 0.0
        self.is_whole = bool((values == values.round()).all())
        bins = int(np.clip(len(values) ** 0.5, 8, _BINS))
        above = values[values > 0]
        if self.is_whole and high - low <= _BINS:
            self.edges = low + np.arange(high - low + 2) - 0.5
        elif low == high:
            self.edges = low + np.array([-0.5, 0.5]) * (abs(low) or 1)
        elif low >= 0 and np.median(values) < _SKEWED * high and not is_date:
            self.knee = 10 ** np.floor(np.log10(np.quantile(above, 0.1)))
            steps = np.linspace(np.arcsinh(low / self.knee), np.arcsinh(high / self.knee), bins + 1)
            self.edges = np.concatenate([[low], np.sinh(steps[1:-1]) * self.knee, [high]])
        elif self.is_whole and high - low < 1e9:
            # Equal numbers of integers to a bin, or the bars would look like a comb.
            step = np.ceil((high - low + 1) / bins)
            self.edges = np.arange(low, high + step + 1, step) - 0.5
        else:
            self.edges = np.linspace(low, high, bins + 1)

    def apply(self, axes: Axes, name: str) -> None:
        low, high = self.edges[[0, -1]]
        if self.knee:
            axes.set_xscale("asinh", linear_width=self.knee)
            powers = 10.0 ** np.arange(round(np.log10(self.knee)), np.log10(high))
            axes.set_xticks([0, *powers[:: -(len(powers) // 5 + 1)]])
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            ticks = 3 if self.is_date or high >= 1e6 else 6
            locator = MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=self.is_whole)
            axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(lambda value, _: spelled(value, self.is_date))
        axes.set(xlim=(low, high), xlabel=short(name, 32) + " (log scale)" * bool(self.knee))


def pair_chart(lens: Lens, ranked: Ranked) -> tuple[Figure, str]:
    """What a pair adds beyond its two columns, and a sentence on how to read the colours."""
    profile, evidence = ranked.profile, lens.drawn(ranked.profile)
    rows = profile.counts.sum(1)
    series = int((rows[:, None] * np.abs(evidence)).sum(0).argmax())
    shape = [len(axis) for axis in profile.axes]
    cells, rows = (
        np.where(rows > 0, evidence[:, series], np.nan).reshape(shape),
        rows.reshape(shape),
    )
    kept = [np.sort(np.argsort(-rows.sum(it), kind="stable")[:_PAIR_VALUES]) for it in (1, 0)]
    down, across = (
        [short(axis[at], 18) for at in it] for axis, it in zip(profile.axes, kept, strict=True)
    )
    cells = cells[np.ix_(*kept)]
    reach = max(np.abs(np.nan_to_num(cells)).max(), 0.05)
    figure, axes = canvas.heatmap(
        cells,
        down,
        across,
        canvas.FOR_OR_AGAINST,
        (-reach, reach),
        line=max(1.7 / len(down), 0.18),
        titles=(short(ranked.part[0], 22), short(ranked.part[1], 30)),
    )
    axes.set_facecolor(canvas.FAINT)
    label = short(lens.model.classes[series if lens.focus is None else lens.focus])
    return figure, f"Orange favours {label} and blue counts against it, by up to {factor(reach)}."

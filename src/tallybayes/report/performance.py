"""Charts of held-out predictions."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tallybayes.evaluation.metrics import Ranking
from tallybayes.evaluation.result import Evaluation
from tallybayes.kernels.tallies import ratio
from tallybayes.report import canvas
from tallybayes.report.canvas import BLUE, COLOURS, GREY, percent, short

MATRIX_CLASSES = 30
_WEAKEST_NAMED = 3
_CURVE_POINTS = 200
_CUT_OFFS = (0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01)


def confusion(result: Evaluation) -> Figure:
    """Shaded by each true class's share. Of very many classes, those with the most errors."""
    matrix = result.confusion
    errors = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:MATRIX_CLASSES])
    shares = ratio(matrix, matrix.sum(1, keepdims=True), 0)[np.ix_(kept, kept)]
    counts, is_small = matrix[np.ix_(kept, kept)], len(kept) <= len(COLOURS)
    labels = [short(result.classes[at], 14 if is_small else 26) for at in kept]
    figure, axes = canvas.heatmap(
        # The root keeps a few errors visible beside a full diagonal.
        np.sqrt(shares),
        labels,
        labels,
        canvas.AMOUNT,
        (0, 1),
        line=max(2.2 / len(kept), canvas.LINE),
        width=canvas.WIDTH if is_small else 2 * canvas.WIDTH,
        titles=("actual", "predicted"),
    )
    for row, column in np.argwhere((counts > 0) | is_small):
        axes.text(
            column,
            row,
            _count(counts[row, column], 1e6 if is_small else 1e4),
            color="white" if shares[row, column] > 0.45 else canvas.INK,
            fontsize=10.5 if is_small else 7.5,
            ha="center",
            va="center",
        )
    return figure


def _count(rows: float, limit: float) -> str:
    if rows >= limit:
        return f"{rows / 1e6:.3g}M" if rows >= 999_500 else f"{rows / 1e3:.0f}k"
    return f"{rows:,.0f}" if rows >= 10 else f"{rows:.2g}"


def roc(result: Evaluation, focus: int | None) -> Figure:
    figure, axes = _curves(result, focus, Ranking.roc)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    axes.set(xlabel="other rows wrongly flagged", ylabel="rows of the class found")
    return figure


def precision_recall(result: Evaluation, focus: int | None) -> Figure:
    figure, axes = _curves(result, focus, Ranking.precision_recall)
    if focus is not None:
        share = result.confusion[focus].sum() / result.confusion.sum()
        axes.axhline(share, color=GREY, linewidth=1, linestyle="--")
    axes.set(xlabel="recall: rows of the class found", ylabel="precision: flags that are right")
    return figure


def _curves(
    result: Evaluation, focus: int | None, points: Callable[[Ranking], tuple[np.ndarray, ...]]
) -> tuple[Figure, Axes]:
    """A curve for the class in focus, or for each. Of many, only the weakest are named."""
    aucs = {at: it.auc() for at, it in enumerate(result.rankings) if it.is_defined}
    if focus is not None:
        aucs, colours = {focus: aucs[focus]}, {focus: canvas.ORANGE}
    elif len(result.classes) <= len(COLOURS):
        colours = {at: COLOURS[at] for at in aucs}
    else:
        weakest = sorted(aucs, key=aucs.__getitem__)[:_WEAKEST_NAMED]
        colours = dict(zip(weakest, COLOURS, strict=False))
    names = [
        (short(result.classes[at], 20) + f" (AUC {aucs[at]:.3f})" * (points is Ranking.roc), colour)
        for at, colour in colours.items()
    ]
    figure, axes = _unit_square(names)
    for at in aucs:
        x, y = points(result.rankings[at])
        travelled = np.cumsum(np.abs(np.diff(x, prepend=0)) + np.abs(np.diff(y, prepend=y[0])))
        _, kept = np.unique((travelled / travelled[-1] * _CURVE_POINTS).round(), return_index=True)
        kept = np.append(kept, -1)
        if at in colours:
            axes.plot(x[kept], y[kept], color=colours[at], zorder=3)
        else:
            axes.plot(x[kept], y[kept], color=GREY, linewidth=0.6, alpha=0.5)
    return figure, axes


def _unit_square(legend: list[tuple[str, str]]) -> tuple[Figure, Axes]:
    figure, axes = canvas.chart(2.6, left=0.8, legend=legend)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(percent)
    axes.yaxis.set_major_formatter(percent)
    axes.grid()
    return figure, axes


def calibration_of(result: Evaluation, focus: int | None) -> tuple[np.ndarray, ...]:
    """Claimed probabilities, how often they held, and their weights."""
    return (
        Ranking.joined(result.rankings) if focus is None else result.rankings[focus]
    ).calibration()


def calibration(result: Evaluation, focus: int | None) -> Figure:
    claimed, held, weights = calibration_of(result, focus)
    figure, axes = _unit_square([])
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    # Wilson's 95% interval, so that a dot of two rows does not look like a fault.
    rows = weights * result.scores.rows / result.confusion.sum() / result.repeats
    middle = (held * rows + 2) / (rows + 4)
    reach = 2 * np.sqrt(np.abs(held * (1 - held)) * rows + 1) / (rows + 4)
    axes.vlines(claimed, middle - reach, middle + reach, color=BLUE, alpha=0.3, linewidth=2.5)
    sizes = 10 + 110 * np.sqrt(weights / weights.max())
    axes.scatter(claimed, held, sizes, color=BLUE, edgecolors="white", zorder=3, clip_on=False)
    what = "a class" if focus is None else short(result.classes[focus], 20)
    axes.set(xlabel=f"probability given to {what}", ylabel="how often it was so")
    return figure


def thresholds(ranking: Ranking) -> list[tuple[float, float, float, float]]:
    """For some cut-offs: the cut-off, the share of rows flagged, precision and recall."""
    lines, rows = [], ranking.own + ranking.others
    for cut in _CUT_OFFS:
        found, flagged = (it[ranking.probabilities >= cut].sum() for it in (ranking.own, rows))
        if flagged:
            lines.append((cut, flagged / rows.sum(), found / flagged, found / ranking.own.sum()))
    return lines


def smoothing(results: Mapping[float, Evaluation], chosen: float) -> Figure:
    alphas = sorted(results)
    accuracy, spread = np.array([(results[it].accuracy, results[it].spread) for it in alphas]).T
    figure, axes = canvas.chart(2.6, left=0.85)
    steps, ours = np.arange(len(alphas)), alphas.index(chosen)
    band = np.clip([accuracy - spread, accuracy + spread], 0, 1)
    axes.fill_between(steps, *band, color=BLUE, alpha=0.12, linewidth=0)
    axes.plot(steps, accuracy, color=BLUE, marker="o", markersize=4)
    axes.plot(ours, accuracy[ours], color=canvas.ORANGE, marker="D", markersize=7)
    axes.set_xticks(steps, [f"{alpha:g}" for alpha in alphas])
    axes.set(xlabel="alpha, added to every count", ylabel="accuracy")
    axes.yaxis.set_major_formatter(percent)
    axes.grid(axis="y")
    return figure

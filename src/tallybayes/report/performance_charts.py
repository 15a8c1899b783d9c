"""Charts of rows that the model had not seen: how it predicted them, and how they drifted."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.drift import Drift
from tallybayes.evaluation.result import Evaluation
from tallybayes.kernels.tallies import ratio
from tallybayes.ranking import Ranking
from tallybayes.report import canvas
from tallybayes.report.canvas import (
    AMOUNT,
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Chart,
    ColumnLabels,
    Key,
)
from tallybayes.report.summary import shows_gains

MATRIX_CLASSES = 30
_WEAKEST_NAMED = 3
_CURVE_POINTS = 200
_HEIGHT = 2.6
_DRIFT_LINES = 22

_Curve = tuple[np.ndarray, np.ndarray]


def of_evaluation(result: Evaluation) -> dict[str, Chart]:
    """Those that serve, by name."""
    charts = {"confusion": _confusion(result)}
    # There is no ranking if only one class was tested.
    if not np.isnan(result.auc):
        charts |= {"roc": _roc(result), "precision_recall": _precision_recall(result)}
    charts["calibration"] = _calibration(result)
    if shows_gains(result):
        charts["gains"] = _gains(result)
    if result.shows_coverage and len(result.coverage) > 1:
        charts["coverage"] = _coverage(result)
    if len(result.periods) > 1:
        charts["periods"] = _periods(result)
    return charts


def _confusion(result: Evaluation) -> Chart:
    """Shaded by each true class's share. Of very many classes, those with the most errors."""
    matrix = result.confusion
    errors = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:MATRIX_CLASSES])
    counts = matrix[np.ix_(kept, kept)]
    shares = ratio(counts, matrix[kept].sum(1, keepdims=True), 0)
    is_small = len(kept) <= len(COLOURS)
    labels = [shortened(result.classes[index], 14 if is_small else 26) for index in kept]
    width, left = canvas.WIDTH * (1 if is_small else 2), canvas.room_for(labels) + 0.25
    names = ColumnLabels(labels, width - left - canvas.RIGHT_MARGIN)
    chart = Chart.blank(width=width)
    height = max(2.2, canvas.LINE_HEIGHT * len(kept))
    (axes,) = chart.add_panels(height, left=left, bottom=names.height + 0.25)
    # The root keeps a few errors visible beside a full diagonal.
    canvas.shade_cells(axes, AMOUNT(np.sqrt(shares)), labels)
    names.put_under(axes)
    axes.set(ylabel=tr("actual"), xlabel=tr("predicted"))
    for actual, predicted in np.argwhere((counts > 0) | is_small):
        axes.text(
            predicted,
            actual,
            canvas.compact_count(counts[actual, predicted], 1e6 if is_small else 1e4),
            color="white" if shares[actual, predicted] > 0.45 else INK,
            fontsize=10.5 if is_small else 7.5,
            ha="center",
            va="center",
        )
    return chart


def _roc(result: Evaluation) -> Chart:
    chart, axes = _class_curves(result, Ranking.roc, with_aucs=True)
    _draw_guess(axes, [0, 1], [0, 1])
    axes.set(xlabel=tr("false positive rate"), ylabel=tr("true positive rate"))
    return chart


def _precision_recall(result: Evaluation) -> Chart:
    chart, axes = _class_curves(result, Ranking.precision_recall)
    if result.positive is not None:
        _draw_guess(axes, [0, 1], [result.positive_share] * 2)
    axes.set(xlabel=tr("recall"), ylabel=tr("precision"))
    return chart


def _label(result: Evaluation, index: int) -> str:
    return shortened(result.classes[index], 20)


def _curve_colours(result: Evaluation) -> dict[int, str]:
    """The classes whose curves are named: the rarer of two, each of a few, or the weakest."""
    if result.positive is not None:
        return {result.positive: ORANGE}
    tested = np.flatnonzero(~np.isnan(result.class_aucs)).tolist()
    if len(result.classes) <= len(COLOURS):
        return {index: COLOURS[index] for index in tested}
    weakest = sorted(tested, key=lambda index: result.class_aucs[index])[:_WEAKEST_NAMED]
    return dict(zip(weakest, COLOURS, strict=False))


def _class_curves(
    result: Evaluation, curve_of: Callable[[Ranking], _Curve], with_aucs: bool = False
) -> tuple[Chart, Axes]:
    colours, key = _curve_colours(result), []
    for index, colour in colours.items():
        auc = f" (AUC {result.class_aucs[index]:.3f})" if with_aucs else ""
        key.append((_label(result, index) + auc, colour))
    chart, axes = _unit_square(key)
    for index, ranking in enumerate(result.rankings):
        if index in colours:
            axes.plot(*_thinned(*curve_of(ranking)), color=colours[index], zorder=3)
        elif ranking.is_defined and result.positive is None:
            axes.plot(*_thinned(*curve_of(ranking)), color=GREY, linewidth=0.6, alpha=0.5)
    return chart, axes


def _thinned(x: np.ndarray, y: np.ndarray) -> _Curve:
    """Points at about even steps along a curve, which keep the page small."""
    travelled = np.cumsum(np.abs(np.diff(x, prepend=0)) + np.abs(np.diff(y, prepend=y[0])))
    _, kept = np.unique((travelled / travelled[-1] * _CURVE_POINTS).round(), return_index=True)
    kept = np.append(kept, -1)
    return x[kept], y[kept]


def _unit_square(key: Key = ()) -> tuple[Chart, Axes]:
    chart, axes = canvas.single_panel(_HEIGHT, key)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.mark_percentages(axes.xaxis, 6)
    canvas.mark_percentages(axes.yaxis, 6)
    axes.grid()
    return chart, axes


def _draw_guess(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    axes.plot(x, y, color=GREY, linewidth=1, linestyle="--")


def _calibration(result: Evaluation) -> Chart:
    predicted, observed, weights = result.calibration
    chart, axes = _unit_square()
    _draw_guess(axes, [0, 1], [0, 1])
    # Wilson's interval at two standard errors, so that a dot of two rows does not look a fault.
    rows = weights / result.confusion.sum() * result.observations
    middle = (observed * rows + 2) / (rows + 4)
    reach = 2 * np.sqrt(np.abs(observed * (1 - observed)) * rows + 1) / (rows + 4)
    axes.vlines(predicted, middle - reach, middle + reach, color=BLUE, alpha=0.3, linewidth=2.5)
    sizes = 20 + 100 * np.sqrt(weights / weights.max())
    axes.scatter(predicted, observed, sizes, BLUE, edgecolors="white", zorder=3, clip_on=False)
    if result.positive is None:
        axes.set_xlabel(tr("predicted probability"))
    else:
        axes.set_xlabel(tr("probability of {label}", label=_label(result, result.positive)))
    axes.set_ylabel(tr("observed rate"))
    return chart


def _gains(result: Evaluation) -> Chart:
    chart, axes = _unit_square()
    flagged = np.linspace(0, 1, len(result.gains) + 1)
    found = [0, *(gain.captured for gain in result.gains)]
    axes.plot(flagged, found, color=ORANGE, marker="o", markersize=4, zorder=3)
    _draw_guess(axes, [0, 1], [0, 1])
    label = shortened(result.positive_label, 14)
    axes.set_xlabel(tr("rows flagged, the likeliest first"))
    axes.set_ylabel(tr("share of {label} found", label=label))
    return chart


def _coverage(result: Evaluation) -> Chart:
    chart, axes = _accuracy_panel()
    _, answered, accuracy = np.array(result.coverage).T
    axes.plot(answered, accuracy, color=BLUE, marker="o", markersize=4)
    canvas.mark_percentages(axes.xaxis)
    axes.set_xlabel(tr("rows answered"))
    return chart


def _periods(result: Evaluation) -> Chart:
    """AUC is drawn too, since accuracy moves with the class shares of a period."""
    key = [(tr("accuracy"), BLUE), (tr("baseline"), GREY), (tr("AUC"), ORANGE)]
    chart = Chart.blank(key)
    names = ColumnLabels([period.first for period in result.periods], canvas.WIDTH - 1.1)
    (axes,) = chart.add_panels(_HEIGHT - 0.5, left=0.8, bottom=names.height + 0.25)
    figures = np.array(
        [
            (split.accuracy, split.totals.baseline_right / split.totals.weight, split.auc)
            for split in result.splits
        ]
    )
    for values, (_, colour) in zip(figures.T, key, strict=True):
        axes.plot(values, color=colour, marker="o", markersize=4)
    names.put_under(axes)
    axes.set_xlabel(tr("start of the period"))
    axes.grid(axis="y")
    return chart


def drift(change: Drift) -> Chart:
    """The share of rows in each cell, in training and now. Of many, those that changed most."""
    shares = np.column_stack([change.training_shares, change.shares])
    cells = np.flatnonzero(shares.any(1))
    changes = np.abs(change.shares - change.training_shares)[cells]
    cells = np.sort(cells[np.argsort(-changes, kind="stable")[:_DRIFT_LINES]])
    key = [(tr("in training"), GREY), (tr("now"), ORANGE if change.drifted else BLUE)]
    names = [shortened(change.cells[cell], 24) for cell in cells]
    chart, axes = canvas.bar_list(names, shares[cells], key)
    axes.set_xlabel(tr("share of the rows"))
    return chart


def smoothing(by_alpha: Mapping[float, Evaluation], chosen: float) -> Chart:
    alphas = sorted(by_alpha)
    chart, axes = _accuracy_panel()
    _draw_accuracies(axes, range(len(alphas)), [by_alpha[alpha] for alpha in alphas])
    ours = alphas.index(chosen), by_alpha[chosen].accuracy
    axes.plot(*ours, color=ORANGE, marker="D", markersize=7)
    axes.set_xticks(range(len(alphas)), [f"{alpha:g}" for alpha in alphas])
    axes.set_xlabel(tr("alpha, added to every count"))
    return chart


def learning_curve(by_size: Mapping[int, Evaluation]) -> Chart:
    chart, axes = _accuracy_panel()
    _draw_accuracies(axes, list(by_size), list(by_size.values()))
    axes.xaxis.set_major_formatter(lambda rows, _: canvas.compact_count(rows))
    axes.locator_params(axis="x", integer=True, nbins=6)
    axes.set(xlim=(0, None), xlabel=tr("training rows"))
    return chart


def _accuracy_panel() -> tuple[Chart, Axes]:
    chart, axes = canvas.single_panel(_HEIGHT, left=0.9)
    canvas.mark_percentages(axes.yaxis)
    axes.set_ylabel(tr("accuracy"))
    axes.grid(axis="y")
    return chart, axes


def _draw_accuracies(axes: Axes, places: Sequence[float], results: list[Evaluation]) -> None:
    accuracy, spread = np.array([(result.accuracy, result.spread) for result in results]).T
    band = np.clip([accuracy - spread, accuracy + spread], 0, 1)
    axes.fill_between(places, *band, color=BLUE, alpha=0.12, linewidth=0)
    axes.plot(places, accuracy, color=BLUE, marker="o", markersize=4)

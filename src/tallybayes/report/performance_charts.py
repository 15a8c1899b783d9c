"""Charts of rows that the model had not seen: how it predicted them, and how they drifted."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.drift import Drift
from tallybayes.evaluation.result import Evaluation
from tallybayes.kernels.tallies import ratio
from tallybayes.report import canvas
from tallybayes.report.canvas import AMOUNT, BLUE, COLOURS, GREY, GUESS, INK, ORANGE, Chart
from tallybayes.report.summary import shows_gains

MATRIX_CLASSES = 30
_WEAKEST_NAMED = 3
_DRIFT_LINES = 22
_UNNAMED: dict = {"color": GREY, "linewidth": 0.6, "alpha": 0.5}


def of_evaluation(result: Evaluation) -> dict[str, Chart]:
    """Those that serve, by name."""
    charts = {"confusion": _confusion(result)}
    # There is no ranking if only one class was tested.
    if not np.isnan(result.auc):
        charts |= _rankings(result)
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
    chart = Chart.blank(width=canvas.WIDTH * (1 if is_small else 2))
    height, left = max(2.2, canvas.list_height(len(kept))), canvas.room_for(labels) + 0.25
    (axes,) = chart.add_panels(height, down=labels, across=labels, left=left, top=0.1)
    # The root keeps a few errors visible beside a full diagonal.
    canvas.shade_cells(axes, AMOUNT(np.sqrt(shares)))
    axes.set(ylabel=tr("actual"), xlabel=tr("predicted"))
    for actual, predicted in np.argwhere((counts > 0) | is_small):
        axes.text(
            predicted,
            actual,
            canvas.compact_count(counts[actual, predicted], 1e6 if is_small else 1e4),
            color="white" if shares[actual, predicted] > 0.36 else INK,
            fontsize=10.5 if is_small else 7.5,
            ha="center",
            va="center",
        )
    return chart


def _unit_square(across: str, up: str, key: canvas.Key = ()) -> tuple[Chart, Axes]:
    chart, axes = canvas.share_panel(across, up, key)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.mark_percentages(axes.xaxis)
    axes.grid(True)
    return chart, axes


def _rankings(result: Evaluation) -> dict[str, Chart]:
    """The curves in colour are those of the rarer of two classes, of a few, or of the weakest."""
    aucs, tested = result.class_aucs, np.flatnonzero(~np.isnan(result.class_aucs)).tolist()
    if result.positive is not None:
        colours, tested = {result.positive: ORANGE}, [result.positive]
    elif len(result.classes) <= len(COLOURS):
        colours = {index: COLOURS[index] for index in tested}
    else:
        weakest = sorted(tested, key=aucs.__getitem__)[:_WEAKEST_NAMED]
        colours = dict(zip(weakest, COLOURS, strict=False))
    labels = {index: shortened(result.classes[index], 20) for index in colours}
    key = [(labels[index], colours[index]) for index in colours]
    with_aucs = [(f"{labels[index]} (AUC {aucs[index]:.3f})", colours[index]) for index in colours]
    roc, roc_axes = _unit_square(tr("false positive rate"), tr("true positive rate"), with_aucs)
    precision, precision_axes = _unit_square(tr("recall"), tr("precision"), key)
    for index in tested:
        style = {"color": colours[index], "zorder": 3} if index in colours else _UNNAMED
        roc_axes.plot(*result.rankings[index].roc(), **style)
        precision_axes.plot(*result.rankings[index].precision_recall(), **style)
    roc_axes.plot([0, 1], **GUESS)
    if result.positive is not None:
        precision_axes.plot([result.positive_share] * 2, **GUESS)
    return {"roc": roc, "precision_recall": precision}


def _calibration(result: Evaluation) -> Chart:
    predicted, observed, weights = result.calibration
    chart, axes = _unit_square(tr("predicted probability"), tr("observed rate"))
    if result.positive is not None:
        axes.set_xlabel(tr("probability of {label}", label=shortened(result.positive_label, 20)))
    axes.plot([0, 1], **GUESS)
    # Wilson's interval at two standard errors, so that a dot of two rows does not look a fault.
    rows = weights / result.confusion.sum() * result.observations
    middle = (observed * rows + 2) / (rows + 4)
    reach = 2 * np.sqrt(np.abs(observed * (1 - observed)) * rows + 1) / (rows + 4)
    axes.vlines(predicted, middle - reach, middle + reach, color=BLUE, alpha=0.3, linewidth=2.5)
    sizes = 20 + 100 * np.sqrt(weights / weights.max())
    axes.scatter(predicted, observed, sizes, BLUE, edgecolors="white", zorder=3, clip_on=False)
    return chart


def _gains(result: Evaluation) -> Chart:
    up = tr("share of {label} found", label=shortened(result.positive_label, 14))
    chart, axes = _unit_square(tr("rows flagged, the likeliest first"), up)
    found = [0, *(gain.captured for gain in result.gains)]
    axes.plot(np.linspace(0, 1, len(found)), found, "o-", color=ORANGE, zorder=3)
    axes.plot([0, 1], **GUESS)
    return chart


def _coverage(result: Evaluation) -> Chart:
    chart, axes = canvas.share_panel(tr("rows answered"), tr("accuracy"))
    _, answered, accuracy = np.array(result.coverage).T
    axes.plot(answered, accuracy, "o-", color=BLUE)
    canvas.mark_percentages(axes.xaxis, 5)
    return chart


def _periods(result: Evaluation) -> Chart:
    """AUC is drawn too, since accuracy moves with the class shares of a period."""
    key = [(tr("accuracy"), BLUE), (tr("baseline"), GREY), (tr("AUC"), ORANGE)]
    starts = [period.first for period in result.periods]
    chart, axes = canvas.share_panel(tr("start of the period"), "", key, 2.1, starts)
    axes.set_prop_cycle(color=[colour for _, colour in key])
    axes.plot([(own.accuracy, own.baseline_accuracy, own.auc) for own in result.splits], "o-")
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
    places, results = range(len(alphas)), [by_alpha[alpha] for alpha in alphas]
    chart, axes = _accuracies(tr("alpha, added to every count"), places, results)
    axes.plot(alphas.index(chosen), by_alpha[chosen].accuracy, "D", color=ORANGE, markersize=7)
    axes.set_xticks(places, [f"{alpha:g}" for alpha in alphas])
    return chart


def learning_curve(by_size: Mapping[int, Evaluation]) -> Chart:
    chart, axes = _accuracies(tr("training rows"), list(by_size), list(by_size.values()))
    axes.xaxis.set_major_formatter(lambda rows, _: canvas.compact_count(rows))
    axes.locator_params(axis="x", integer=True, nbins=6)
    axes.set_xlim(left=0)
    return chart


def _accuracies(
    title: str, places: Sequence[float], results: list[Evaluation]
) -> tuple[Chart, Axes]:
    chart, axes = canvas.share_panel(title, tr("accuracy"))
    accuracy, spread = np.array([(result.accuracy, result.spread) for result in results]).T
    band = np.clip([accuracy - spread, accuracy + spread], 0, 1)
    axes.fill_between(places, *band, color=BLUE, alpha=0.12, linewidth=0)
    axes.plot(places, accuracy, "o-", color=BLUE)
    return chart, axes

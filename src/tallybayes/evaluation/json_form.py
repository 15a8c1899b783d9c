"""An evaluation as plain values, for JSON. The keys are the same in every language."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tallybayes.evaluation.result import Evaluation


def evaluation_dict(result: "Evaluation") -> dict[str, Any]:
    baseline = {"accuracy": result.baseline_accuracy, "log_loss": result.baseline_log_loss}
    figures: dict[str, Any] = {
        "name": result.name,
        "accuracy": result.accuracy,
        "accuracy_spread": result.spread,
        "log_loss": result.log_loss,
        "auc": result.auc,
    }
    if result.has_costs:
        figures["cost"], baseline["cost"] = result.cost, result.baseline_cost
    if result.positive is not None:
        figures["positive_label"] = result.positive_label
        figures["average_precision"] = result.average_precision
        figures["ks"] = result.ks
        figures["gains"] = [gain._asdict() for gain in result.gains]
    if len(result.classes) > 2:
        figures["top_k_accuracy"] = {str(k): share for k, share in result.top_k_accuracy.items()}
        figures["coverage"] = [line._asdict() for line in result.coverage]
    if result.periods:
        figures["periods"] = [
            period._asdict()
            | {"rows": round(split.totals.rows), "accuracy": split.accuracy}
            | {"log_loss": split.log_loss, "auc": split.auc}
            for period, split in zip(result.periods, result.splits, strict=True)
        ]
    warnings = [*result.findings, *filter(None, [result.calibration_warning])]
    return figures | {
        "baseline": baseline,
        "method": result.method,
        "split_accuracies": result.accuracies.tolist(),
        "test_rows": result.test_rows,
        "undecided_rows": result.record.remarks.undecided,
        "classes": result.classes,
        "per_class": {str(label): own for label, own in result.per_class.items()},
        "confusion": result.confusion.tolist(),
        "notes": result.notes + list(map(str, warnings)),
    }

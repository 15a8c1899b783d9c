"""Evaluation and the report from Python, for tables in memory and polars LazyFrames."""

import warnings
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from tallybayes.errors import TallyError, TallyWarning, not_found
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import Trial
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.splits import Splitting
from tallybayes.evaluation.table import Table, frame_table
from tallybayes.learning.runners import Runner
from tallybayes.model.settings import Settings, Tuned

if TYPE_CHECKING:
    from tallybayes.estimators import NaiveBayes, TunedNaiveBayes
    from tallybayes.report.report import Report


def evaluate(
    X: Any,
    y: Any,
    model: "NaiveBayes | TunedNaiveBayes | None" = None,
    *,
    costs: Mapping[Any, float] | None = None,
    **how: Any,
) -> Evaluation:
    """Measure how well a model predicts rows that it has not seen.

    >>> rows, labels = [[1.0], [1.5], [2.5], [7.0], [8.5], [9.0]], list("aaabbb")
    >>> evaluate(rows, labels, folds=3).accuracy
    1.0

    Args:
        X, y: The table and its labels, as `fit` takes them.
        model: An estimator whose settings to use; it is not changed. By default, the tuned one.
        costs: Maps a label to the cost of missing it; the default is 1.
        how: `sample_weight`, and how to split the rows: `folds`, `train_fraction`, `repeats`,
            `seed`, `group` or `time` (the name of a column), or `test`, a pair of rows and labels.
    """
    table, splitting, settings, runner = _prepared(X, y, model, **how)
    (result,) = Trial(table, splitting, [Candidate.of(settings)], runner, costs).run()
    _warn(result.notes + result.findings)
    return result


def make_report(
    X: Any,
    y: Any,
    model: "NaiveBayes | TunedNaiveBayes | None" = None,
    *,
    costs: Mapping[Any, float] | None = None,
    title: str = "",
    **how: Any,
) -> "Report":
    """The report as a page to `save`, and as Matplotlib `figures`. Arguments are `evaluate`'s."""
    from tallybayes.report.report import report_on

    report = report_on(*_prepared(X, y, model, **how), costs, title=title)
    _warn(report.notes)
    return report


def _prepared(
    X: Any, y: Any, model: Any, sample_weight: Any = None, test: Any = None, **how: Any
) -> tuple[Table, Splitting, Settings, Runner]:
    if model is not None and not hasattr(model, "_settings"):
        raise TallyError(
            f"the model cannot be {model!r}.\nPass NaiveBayes(...) or TunedNaiveBayes(...)."
        )
    if test is not None and not (isinstance(test, tuple | list) and len(test) in (2, 3)):
        raise TallyError("test needs both rows and labels.\nPass test=(X_test, y_test).")
    known = [it.name for it in fields(Splitting) if it.name != "has_test"]
    for name in how.keys() - known:
        raise not_found("option", name, known)
    splitting = Splitting(**how, has_test=test is not None)
    kinds, runner = getattr(model, "kinds", None), Runner(getattr(model, "n_jobs", None))
    table = frame_table((X, y, sample_weight), kinds, splitting.aside, runner, test)
    return table, splitting, Tuned() if model is None else model._settings(), runner


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, TallyWarning, stacklevel=3)

"""Evaluation and the report from Python, for tables in memory and polars LazyFrames."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tallybayes.decisions import Costs, decision_rule
from tallybayes.errors import Message, TallyError, TallyWarning
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import CrossValidation
from tallybayes.evaluation.dataset import Dataset, UserTable, frame_dataset
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.splits import Splitting
from tallybayes.learning.runners import Runner
from tallybayes.model.settings import Settings, Tuned

if TYPE_CHECKING:
    from tallybayes.estimators import NaiveBayes, TunedNaiveBayes
    from tallybayes.report.report import Report

_ALREADY_FITTED = Message(
    "trains-anew",
    "The model is already fitted, but only its settings are used: new models are trained on these "
    "rows. To test the fitted model itself, call model.check(X, y).",
)


def evaluate(
    X: Any,
    y: Any,
    model: "NaiveBayes | TunedNaiveBayes | None" = None,
    *,
    folds: int | None = None,
    train_fraction: float | None = None,
    repeats: int = 1,
    seed: int = 0,
    group: str | None = None,
    groups: Any = None,
    time: str | None = None,
    test: Sequence[Any] | None = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
) -> Evaluation:
    """Measure how well a model predicts rows that it has not seen.

    It trains new models on some of the rows and tests them on the others. To test a model that is
    already fitted, use its `check` method.

    Parameters
    ----------
    X, y
        The table and its labels, as `fit` takes them.
    model : NaiveBayes or TunedNaiveBayes, optional
        An estimator whose settings to use; it is not changed. By default, the tuned one.
    folds : int, default 5
        Cross-validate on this many stratified folds.
    train_fraction : float, optional
        In place of folds, train on this share of the rows and test on the rest.
    repeats : int, default 1
        Split this many times, each at random.
    seed : int, default 0
        The seed of the shuffle.
    group : str, optional
        The column that says whose each row is. A group's rows stay on one side of every split.
    groups : array-like, optional
        The same as a value for each row, as `fit` takes it.
    time : str, optional
        A column of dates or numbers. Earlier rows train, and later ones are tested.
    test : tuple, optional
        `(X_test, y_test)`, and their weights if they have any. Every row of `X` then trains.
    sample_weight : array-like or str, optional
        Each row's weight, in training and in the figures.
    costs : mapping, optional
        `{label: the cost of missing it}`, or a loss matrix `{true label: {decision: loss}}`.
    threshold : mapping, optional
        `{label: p}` predicts that label wherever its probability is at least `p`.

    Returns
    -------
    Evaluation
        The figures. Printed, or shown in a notebook, it is what the command line shows.

    Examples
    --------
    >>> rows, labels = [[1.0], [1.5], [2.5], [7.0], [8.5], [9.0]], list("aaabbb")
    >>> evaluate(rows, labels, folds=3).accuracy
    1.0
    """
    how = {"folds": folds, "train_fraction": train_fraction, "repeats": repeats, "seed": seed}
    dataset, splitting, settings, runner = _prepare(
        UserTable(X, y, sample_weight, groups), model, test, group=group, time=time, **how
    )
    rule = decision_rule(dataset.classes, costs, threshold=threshold)
    (result,) = CrossValidation(dataset, splitting, [Candidate.of(settings)], runner, rule).run()
    _warn([*result.messages, *result.findings, *filter(None, [result.calibration_warning])])
    return result


def make_report(
    X: Any,
    y: Any,
    model: "NaiveBayes | TunedNaiveBayes | None" = None,
    *,
    title: str = "",
    folds: int | None = None,
    train_fraction: float | None = None,
    repeats: int = 1,
    seed: int = 0,
    group: str | None = None,
    groups: Any = None,
    time: str | None = None,
    test: Sequence[Any] | None = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
) -> "Report":
    """Evaluate a model, train it on every row, and put the two on one page.

    Parameters
    ----------
    X, y, model
        The table, its labels, and an estimator whose settings to use, as `evaluate` takes them.
    title : str, optional
        A name for the table, shown at the top of the page.
    folds, train_fraction, repeats, seed, group, groups, time, test
        How to split the rows. See `evaluate`.
    sample_weight, costs, threshold
        How to weigh the rows and choose the answers. See `evaluate`.

    Returns
    -------
    Report
        A page to `save` or show in a notebook, with its charts as Matplotlib `figures`.

    Examples
    --------
    >>> rows, labels = [[1.0], [1.5], [2.5], [7.0], [8.5], [9.0]], list("aaabbb")
    >>> make_report(rows, labels, folds=3).evaluation.accuracy
    1.0
    """
    from tallybayes.report.report import report_on

    how = {"folds": folds, "train_fraction": train_fraction, "repeats": repeats, "seed": seed}
    dataset, splitting, settings, runner = _prepare(
        UserTable(X, y, sample_weight, groups), model, test, group=group, time=time, **how
    )
    rule = decision_rule(dataset.classes, costs, threshold=threshold)
    report = report_on(dataset, splitting, settings, runner, rule, title=title)
    _warn(report.notes)
    return report


class _Prepared(NamedTuple):
    dataset: Dataset
    splitting: Splitting
    settings: Settings
    runner: Runner


def _with_names(X: Any) -> Any:
    """An array's columns under the names that they go by, x0, x1 and so on."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return {f"x{index}": column for index, column in enumerate(X.T)}
    return X


def _prepare(
    table: UserTable, model: Any, test: Any, *, group: str | None, **how: Any
) -> _Prepared:
    """Check the arguments, and survey the table. `how` is the rest of a `Splitting`."""
    if model is not None and not hasattr(model, "_settings"):
        raise TallyError(
            "not-an-estimator",
            "the model cannot be {model!r}.\nPass NaiveBayes(...) or TunedNaiveBayes(...).",
            model=model,
        )
    if test is not None and not (isinstance(test, tuple | list) and len(test) in (2, 3)):
        raise TallyError(
            "bad-test", "test needs both rows and labels.\nPass test=(X_test, y_test)."
        )
    if group is not None:
        if table.groups is not None:
            raise TallyError("group-twice", "group and groups say the same.\nKeep one of them.")
        table = table._replace(X=_with_names(table.X), groups=group)
    if table.groups is not None:
        # Groups that come as values have no name of their own.
        group = table.groups if isinstance(table.groups, str) else "groups"
    splitting = Splitting(**how, group=group, has_test=test is not None)
    settings = Tuned() if model is None else model._settings()
    kinds, runner = getattr(model, "kinds", None), Runner(getattr(model, "n_jobs", None))
    test = None if test is None else UserTable(*test)
    dataset = frame_dataset(table, runner, kinds=kinds, time=splitting.time, test=test)
    if hasattr(model, "model_"):
        dataset.notes = [_ALREADY_FITTED, *dataset.notes]
    return _Prepared(dataset, splitting, settings, runner)


def _warn(notes: Iterable[object]) -> None:
    for note in notes:
        warnings.warn(str(note), TallyWarning, stacklevel=3)

"""Evaluation, checks and the report from Python, for tables in memory and polars LazyFrames."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from tallybayes.data.containers import as_batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Source
from tallybayes.decisions import Costs, decision_rule
from tallybayes.errors import Message, TallyError, TallyWarning
from tallybayes.evaluation.check import check_source
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.comparison import Rival, Segments
from tallybayes.evaluation.cross_validation import CrossValidation
from tallybayes.evaluation.dataset import Dataset, UserTable, frame_dataset
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Reader
from tallybayes.evaluation.splits import Splitting
from tallybayes.evaluation.training import Candidate
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model
from tallybayes.model.settings import Related, Settings, Tuned

if TYPE_CHECKING:
    from tallybayes.report.page import Report

_ALREADY_FITTED = Message(
    "trains-anew",
    "The model is already fitted, but only its settings are used: new models are trained on these "
    "rows. To test the fitted model itself, call model.check(X, y).",
)


def evaluate(
    X: Any,
    y: Any,
    model: Any = None,
    *,
    folds: int | None = None,
    train_fraction: float | None = None,
    repeats: int = 1,
    seed: int = 0,
    group: str | None = None,
    groups: Any = None,
    related: Related = "auto",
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
    related : {"auto", "new", "none"}, default "auto"
        Rows of one subject are found and held out together, unless this is "none". "auto" leaves
        the choice to a tuned model's own setting, and the others replace that.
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
        UserTable(X, y, sample_weight, groups), model, test, group, related, time=time, **how
    )
    rule = decision_rule(dataset.classes, costs, threshold=threshold)
    (result,) = CrossValidation(dataset, splitting, [Candidate.of(settings)], runner, rule).run()
    _warn([*result.messages, *result.warnings])
    return result


def make_report(
    X: Any,
    y: Any,
    model: Any = None,
    *,
    title: str = "",
    explain: str | None = None,
    folds: int | None = None,
    train_fraction: float | None = None,
    repeats: int = 1,
    seed: int = 0,
    group: str | None = None,
    groups: Any = None,
    related: Related = "auto",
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
    explain : str, optional
        A row to work out step by step, such as "age=30, plan=basic".
    folds, train_fraction, repeats, seed, group, groups, related, time, test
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
        UserTable(X, y, sample_weight, groups), model, test, group, related, time=time, **how
    )
    rule = decision_rule(dataset.classes, costs, threshold=threshold)
    rows = [explain] if explain else []
    report = report_on(dataset, splitting, settings, runner, rule, title=title, typed_rows=rows)
    _warn(report.notes)
    return report


def check_model(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    against: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
    n_jobs: int | None = None,
) -> Check:
    """An estimator's `check`. Its notes are also given as warnings."""
    source = frame_source(X, y, sample_weight, like=model.schema)
    columns, rival, segments = _FrameColumns(source), None, None
    if hasattr(against, "_settings"):
        other = against.model_
        rival = Rival(type(against).__name__, columns.reader_like(other.schema), other)
    elif isinstance(against, str):
        rival = Rival.of_columns(against, columns, model.classes)
    elif against is not None:
        # Rows by classes, as `predict_proba` gives them, or one class's probability.
        labels = model.classes if np.shape(against)[1:] == (len(model.classes),) else None
        rival = Rival("against", columns.reader_of(against, "against", labels), labels=labels)
    if isinstance(by, str):
        segments = Segments.of_column(by, columns)
    elif by is not None:
        segments = Segments(str(getattr(by, "name", None) or "by"), columns.reader_of(by, "by"))
    asked: Any = {"costs": costs, "threshold": threshold, "rival": rival, "by": segments}
    check = check_source(model, source, Runner(n_jobs), has_labels=y is not None, **asked)
    _warn(check.notes, stacklevel=4)
    return check


class _FrameColumns:
    """The columns of a checked frame. Its batches hold them all, whichever the model uses."""

    fold = False

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def names(self) -> list[str]:
        return next(iter(self._source.parts)).read().batch.names or []

    def reader(self, names: list[str], column_type: ColumnType) -> Reader:
        return lambda rows: rows.batch.select(list(map(rows.batch.position_of, names)))

    def reader_like(self, schema: InputSchema) -> Reader:
        return lambda rows: schema.bind(rows.batch.select(list(range(rows.batch.width))))

    def reader_of(self, values: Any, name: str, labels: list[Any] | None = None) -> Reader:
        """Values that come beside the table: one for each row, or one for each row and label."""
        shape = (self._source.rows, *([len(labels)] if labels else []))
        if np.shape(values) != shape:
            raise TallyError(
                "wrong-shape",
                "{name} has the shape {shape}, but there are {rows:rows}.\n"
                "Pass a value for each row, or the name of a column.",
                name=name,
                shape=np.shape(values),
                rows=self._source.rows,
            )
        batch = as_batch(np.asarray(values, float) if labels else {name: values})
        return lambda rows: batch.take(rows.ids)


def _with_names(X: Any) -> Any:
    """An array's columns under the names that they go by, x0, x1 and so on."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return {f"x{index}": column for index, column in enumerate(X.T)}
    return X


def _prepare(
    table: UserTable, model: Any, test: Any, group: str | None, related: Related, **how: Any
) -> tuple[Dataset, Splitting, Settings, Runner]:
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
    settings = Tuned() if model is None else model._settings()
    if isinstance(settings, Tuned):
        related = settings.related if related == "auto" else related
        settings = structs.replace(settings, related=related)
    splitting = Splitting(**how, group=group, has_test=test is not None, related=related)
    kinds, runner = getattr(model, "kinds", None), Runner(getattr(model, "n_jobs", None))
    test = None if test is None else UserTable(*test)
    dataset = frame_dataset(
        table, runner, time=splitting.time, related=related, kinds=kinds, test=test
    )
    if hasattr(model, "model_"):
        dataset.notes = [_ALREADY_FITTED, *dataset.notes]
    return dataset, splitting, settings, runner


def _warn(notes: Iterable[object], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(str(note), TallyWarning, stacklevel=stacklevel)

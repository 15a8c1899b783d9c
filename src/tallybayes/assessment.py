"""Evaluation, checks and the report from Python, for tables in memory and polars LazyFrames."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from tallybayes.data.containers import as_batch
from tallybayes.data.inputs import frame_source
from tallybayes.data.source import Source
from tallybayes.data.spelling import find_column
from tallybayes.decisions import Costs, decision_rule
from tallybayes.errors import Message, TallyError, TallyWarning
from tallybayes.evaluation.check import Check
from tallybayes.evaluation.comparison import Beside
from tallybayes.evaluation.cross_validation import Candidate, Experiment
from tallybayes.evaluation.dataset import Dataset, kinds_sparing
from tallybayes.evaluation.result import Evaluation, named
from tallybayes.evaluation.splits import Splitting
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
    experiment, settings = _prepare(SimpleNamespace(**locals()))
    result = experiment.evaluate(Candidate.of(settings))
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

    experiment, settings = _prepare(SimpleNamespace(**locals()))
    report = report_on(
        experiment,
        settings,
        title=title,
        typed_rows=[explain] if explain else [],
    )
    _warn(report.notes)
    return report


def _prepare(given: SimpleNamespace) -> tuple[Experiment, Settings]:
    """Check the arguments that were `given` to `evaluate`, and survey the table."""
    X, model, groups, test, related = given.X, given.model, given.groups, given.test, given.related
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
    if given.group is not None:
        if groups is not None:
            raise TallyError("group-twice", "group and groups say the same.\nKeep one of them.")
        groups = given.group
        if isinstance(X, np.ndarray) and X.ndim == 2:
            X = {f"x{index}": column for index, column in enumerate(X.T)}
    settings = Tuned() if model is None else model._settings()
    if isinstance(settings, Tuned):
        related = settings.related if related == "auto" else related
        settings = structs.replace(settings, related=related)
    how = named(given, ["folds", "train_fraction", "repeats", "seed", "time", "test"])
    # Groups that come as values have no name of their own.
    group = groups if isinstance(groups, str | None) else "groups"
    splitting = Splitting(**how, group=group, related=related)

    kinds, runner = getattr(model, "kinds", None), Runner(getattr(model, "n_jobs", None))
    read = partial(frame_source, X, given.y, given.sample_weight, groups=groups, each=runner.map)
    if time := splitting.time:
        names = [column.name for column in read().columns]
        time = find_column(time, names)
        kinds = kinds_sparing(kinds, names, time)
    dataset = Dataset.of(read(kinds=kinds), runner, time, related)
    if test is not None:
        X_test, y_test, weights = [*test, None][:3]
        rows = frame_source(X_test, y_test, weights, like=dataset.schema())
        dataset = dataset.with_test(rows, runner)
    if hasattr(model, "model_"):
        dataset.notes = [_ALREADY_FITTED, *dataset.notes]
    rule = decision_rule(dataset.classes, given.costs, threshold=given.threshold)
    return Experiment(dataset, splitting, runner, rule), settings


def check_model(
    model: Model,
    X: Any,
    y: Any,
    *,
    against: Any,
    by: Any,
    sample_weight: Any,
    n_jobs: int | None,
    **cut_off: Any,
) -> Check:
    """An estimator's `check`. Its notes are also given as warnings."""
    source = frame_source(X, y, sample_weight, like=model.schema)
    against = _beside(against, "against", source, model.classes)
    by = _beside(by, str(getattr(by, "name", None) or "by"), source, [])
    asked = {"has_labels": y is not None, "against": against, "by": by}
    check = Check(model, source, Runner(n_jobs), **asked, **cut_off)
    _warn(check.notes, stacklevel=4)
    return check


def _beside(given: Any, name: str, source: Source, classes: list[Any]) -> Beside | None:
    """From a fitted model, a column's name, or values: one for each row, or rows by `classes`."""
    if given is None:
        return None
    if isinstance(given, str):
        return Beside(given, next(iter(source.parts)).read().batch.names or [])
    if hasattr(given, "_settings"):
        return Beside(type(given).__name__, [], given.model_)
    columns = {name: given}
    if np.shape(given) == (source.rows, len(classes)):
        columns = {f"{name}{label}": np.asarray(given)[:, k] for k, label in enumerate(classes)}
    elif np.shape(given) != (source.rows,):
        raise TallyError(
            "wrong-shape",
            "{name} has the shape {shape}, but there are {rows:rows}.\n"
            "Pass a value for each row, or the name of a column.",
            name=name,
            shape=np.shape(given),
            rows=source.rows,
        )
    return Beside(name, list(columns), values=as_batch(columns))


def _warn(notes: Iterable[object], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(str(note), TallyWarning, stacklevel=stacklevel)

"""The scikit-learn front of both learners."""

import html
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from tallybayes.data.batch import Batch
from tallybayes.data.frames import as_batch, is_instance
from tallybayes.data.inputs import frame_source, lazy_frames
from tallybayes.data.kinds import Kinds
from tallybayes.data.source import Source
from tallybayes.errors import TallyError, TallyWarning
from tallybayes.learning import update as growing
from tallybayes.learning.classic import Learned, count_classic, without_identifiers
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.model.explanation import Explanation, explain
from tallybayes.model.file import load_model, save_model
from tallybayes.model.importance import column_importances, feature_importances
from tallybayes.model.model import Model, Remarks
from tallybayes.model.settings import Classic, Settings, Tuned, classic_settings, tuned_settings
from tallybayes.prediction import class_costs, decide, fill_rows

_COLUMNS_DISPLAYED = 20


class _Estimator(ClassifierMixin, BaseEstimator):
    """What the two estimators share: everything but their settings."""

    kinds: Kinds
    n_jobs: int | None
    model_: Model

    def _settings(self) -> Settings:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table and its labels. `y` and the weights may be names of its columns."""
        source, runner = self._source(X, y, sample_weight)
        return self._adopt(learn(source, self._settings(), runner), y)

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to a fitted model. They may bring new classes and categories."""
        source, runner = self._source(X, y, sample_weight, self._model)
        model, settings = self._model, self._settings()
        if isinstance(settings, Classic):
            model = growing.with_settings(model, settings)
        return self._adopt(growing.update(model, source, runner), self.classes_)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Rows by classes: the log score before normalising."""
        return self._run(Model.score, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes, in the order of `classes_`."""
        return self._run(Model.probabilities, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._run(Model.log_probabilities, X)

    def predict(self, X: Any, costs: Mapping[Any, float] | None = None) -> np.ndarray:
        """Each row's label. `costs` maps a label to the cost of missing it; the default is 1."""
        weights = class_costs(self._model.classes, costs)
        if _is_dask(X):
            return _map_partitions(partial(copy(self).predict, costs=costs), X, self.classes_)
        return self.classes_[decide(self._run(Model.probabilities, X), weights)]

    def explain(self, X: Any) -> Explanation:
        """What each column and pair adds to each class's score, for every row."""
        rows = X.collect() if is_instance(X, "polars", "LazyFrame") else X
        return explain(self._model, self._bind(rows, self._model))

    def to_sql(self, table: str, dialect: str = "sqlite") -> str:
        """A query that adds the prediction and probabilities to every row of a database table."""
        from tallybayes.export.sql import to_sql

        return to_sql(self._model, table, dialect)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that `load` and the command line read."""
        save_model(self._model, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the evidence. They sum to 1."""
        return feature_importances(self._model)

    @property
    def kinds_(self) -> dict[str, str]:
        """How each column that is used was treated."""
        return self._model.column_kinds

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that were left out, each with the reason."""
        return self._model.schema.left_out

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit.") from None

    def _source(
        self, X: Any, y: Any, weights: Any, like: Model | None = None
    ) -> tuple[Source, Runner]:
        if y is None:
            raise TallyError(
                f"{type(self).__name__} requires y to be passed, but the target y is None.\n"
                "Pass the labels, or the name of their column."
            )
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        if _is_dask(X):
            from tallybayes.learning.dask_runner import DaskRunner, dask_source

            return dask_source(
                X, y, weights, self.kinds, like.schema if like else None
            ), DaskRunner()
        if like:
            self._check_width(X)
        return frame_source(X, y, weights, self.kinds, like.schema if like else None), Runner(
            self.n_jobs
        )

    def _adopt(self, learned: Learned, labels: Any = None) -> Self:
        self.model_, self.notes_ = model, notes = learned
        self.classes_ = _label_array(model.classes, getattr(labels, "dtype", None))
        self.n_features_in_ = model.width
        self.__dict__.pop("_with_identifiers", None)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(
                [column.name for column in model.schema.columns], object
            )
        _warn(notes)
        return self

    def _check_width(self, X: Any) -> None:
        """Say it in scikit-learn's words where an array has the wrong width."""
        shape: Any = getattr(X, "shape", ()) if not hasattr(X, "columns") else ()
        if len(shape) == 2 and shape[1] != self.n_features_in_:
            raise TallyError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input.\nPass the columns of training, in order."
            )

    def _bind(self, X: Any, model: Model) -> Batch:
        self._check_width(X)
        return model.schema.bind(as_batch(X))

    def _run(self, method: Callable[[Model, Batch, np.ndarray], Remarks], X: Any) -> np.ndarray:
        model = self._model
        classes, fill = len(model.classes), partial(method, model)
        if _is_dask(X):
            return _map_partitions(partial(copy(self)._run, method), X, np.empty((0, classes)))
        if is_instance(X, "polars", "LazyFrame"):
            batches = (self._bind(frame, model) for frame in lazy_frames(X))
            results = [fill_rows(fill, batch, classes, self.n_jobs) for batch in batches]
            out = np.concatenate([np.empty((0, classes)), *(scores for scores, _ in results)])
            remarks = sum((remarks for _, remarks in results), Remarks())
        else:
            out, remarks = fill_rows(fill, self._bind(X, model), classes, self.n_jobs)
        _warn(remarks.notes())
        return out

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _repr_html_inner(self) -> str:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        return _summary_html(repr(self), self.model_)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}


class NaiveBayes(_Estimator):
    """The textbook classifier, exact, for tables of numbers, categories, dates and text.

    >>> rows = [["sunny"], ["sunny"], ["rain"], ["rain"]]
    >>> model = NaiveBayes().fit(rows, ["out", "out", "out", "home"])
    >>> model.predict_proba([["rain"]]).round(3)
    array([[0.455, 0.545]])

    Args:
        alpha: Added to every count. 0 is maximum likelihood, and 1 is Laplace smoothing.
        prior: "smoothed", "empirical", "uniform", or a mapping from label to probability.
        unseen: A category that training never saw gives no evidence ("skip"), or has a count
            of zero ("count").
        ddof: Variances divide by n - ddof.
        kinds: One kind for every column, or a mapping from column to kind: "categorical",
            "gaussian", "poisson", "bernoulli", "multinomial" or "complement".
        n_jobs: The number of threads. None uses every core.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        prior: str | Mapping[Any, float] | Sequence[float] = "smoothed",
        unseen: str = "skip",
        ddof: int = 1,
        kinds: Kinds = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.prior = prior
        self.unseen = unseen
        self.ddof = ddof
        self.kinds = kinds
        self.n_jobs = n_jobs

    def _settings(self) -> Classic:
        return classic_settings(self.alpha, self.prior, self.unseen, self.ddof)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. `classes` is optional: any batch may bring new ones."""
        before: Model | None = vars(self).get("_with_identifiers") or vars(self).get("model_")
        source, runner = self._source(X, y, sample_weight, before)
        if before:
            before = growing.with_settings(before, self._settings())
            whole, notes = growing.add_rows(before, source, runner)
        else:
            whole, notes = count_classic(source, self._settings(), runner)
        if classes is not None:
            whole = growing.with_classes(whole, list(classes))
        learned = without_identifiers(Learned(whole, notes))
        if before and learned.model.schema.left_out == self.left_out_:
            learned = Learned(learned.model, notes)
        self._adopt(learned, y)
        # A later batch may show that a column is no identifier after all.
        self._with_identifiers = whole
        return self

    def merge(self, *others: "NaiveBayes") -> "NaiveBayes":
        """A new model, equal to one trained on the rows of this one and the others."""
        if not all(isinstance(other, _Estimator) for other in others):
            raise TallyError("merge takes fitted models.\nPass each one apart: merge(b, c).")
        models = [estimator._model for estimator in (self, *others)]
        names = [f"model {number}" for number in range(1, len(models) + 1)]
        return type(self)(**self.get_params())._adopt(growing.merge(models, names), self.classes_)


class TunedNaiveBayes(_Estimator):
    """Naive Bayes with learned weights and a few pairs: accurate, with nothing to set.

    Args:
        pairs: The most pairs of columns to add. 0 is strictly naive.
        kinds: One kind for every column, or a mapping from column to kind: "categorical",
            "numeric", "date" or "text".
        n_jobs: The number of threads. None uses every core.
    """

    def __init__(
        self, pairs: int | str = "auto", kinds: Kinds = None, n_jobs: int | None = None
    ) -> None:
        self.pairs = pairs
        self.kinds = kinds
        self.n_jobs = n_jobs

    def _settings(self) -> Tuned:
        return tuned_settings(self.pairs)


def load(path: str | PathLike[str]) -> NaiveBayes | TunedNaiveBayes:
    """A fitted estimator from a model file."""
    model = load_model(path)
    settings, kinds = model.settings, model.schema.kinds or None
    if model.schema.columns[0].type == "counts":
        kinds = model.schema.kinds.get(model.schema.columns[0].name)  # type: ignore[assignment]
    if isinstance(settings, Tuned):
        pairs = "auto" if settings.pairs is None else settings.pairs
        return TunedNaiveBayes(pairs, kinds)._adopt(Learned(model, []))
    prior: Any = settings.prior
    if not isinstance(prior, str):
        prior = [share for _, share in prior] if prior[0][0] is None else dict(prior)
    estimator = NaiveBayes(settings.alpha, prior, settings.unseen, settings.ddof, kinds)
    return estimator._adopt(Learned(model, []))


def _is_dask(table: Any) -> bool:
    return is_instance(table, "dask.dataframe", "DataFrame")


def _map_partitions(work: Callable[[Any], np.ndarray], frame: Any, like: np.ndarray) -> Any:
    from tallybayes.learning.dask_runner import map_partitions

    return map_partitions(work, frame, like)


def _label_array(classes: list[Any], dtype: Any) -> np.ndarray:
    """The classes in the labels' own dtype, where that holds them all unchanged."""
    types = set(map(type, classes))
    if isinstance(dtype, np.dtype) and dtype.kind == "M":
        return np.array(classes, dtype)
    if (
        len(types) > 1
        or not types <= {str, int, float, bool}
        or (getattr(dtype, "kind", "") == "O" and str in types)
    ):
        return np.fromiter(classes, object, len(classes))
    labels = np.array(classes, object if types == {int} and max(classes) >= 2**63 else None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and types <= {int, float}:
        with suppress(OverflowError):
            return cast if (cast := labels.astype(dtype)).tolist() == classes else labels
    return labels


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, TallyWarning, stacklevel=4)


def _summary_html(title: str, model: Model) -> str:
    ranked = sorted(column_importances(model).items(), key=lambda item: -item[1])
    rows = "".join(
        f"<tr><td>{html.escape(name)}</td>"
        f"<td>{html.escape(model.column_kinds.get(name, 'left out'))}</td>"
        f"<td>{share:.1%}</td></tr>"
        for name, share in ranked[:_COLUMNS_DISPLAYED]
    )
    # These classes keep MathJax from reading dollar signs in names as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{html.escape(title)}</code>'
        f"<p>{model.rows:,} rows, {len(model.classes):,} classes, {len(ranked):,} columns</p>"
        f"<table><tr><th>column</th><th>kind</th><th>importance</th></tr>{rows}</table></div>"
    )

"""What the two estimators share: learning, predicting and saving."""

import warnings
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from os import PathLike
from threading import RLock
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from tallybayes.data.batch import Batch
from tallybayes.data.frames import is_instance
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source
from tallybayes.data.kinds import Kinds
from tallybayes.data.lazy import lazy_frames
from tallybayes.data.source import Source
from tallybayes.decisions import Costs, DecisionRule, decision_rule
from tallybayes.errors import Message, TallyError, TallyWarning, tr
from tallybayes.estimators.labels import label_array
from tallybayes.learning.classic import Learned
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.learning.update import update, with_settings
from tallybayes.model.explanation import Explanation, explain
from tallybayes.model.file import save_model
from tallybayes.model.importance import feature_importances
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.model.settings import Classic, Settings
from tallybayes.prediction import Scoring, accuracy, decide_rows, score_rows

# A table, labels or weights, in any of the containers that the manual lists.
Rows = Any
Values = Any

# A lock cannot be pickled or cloned, so each estimator's is kept beside it.
_LOCKS: WeakKeyDictionary["Estimator", Any] = WeakKeyDictionary()


class _Fitted(NamedTuple):
    """Replaced as a whole, so that a thread that predicts during an update sees one model."""

    model: Model
    labels: np.ndarray
    notes: list[Message]


class Estimator(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier around a `Model`. A subclass supplies the settings."""

    kinds: Kinds
    n_jobs: int | None

    def _settings(self) -> Settings:
        raise NotImplementedError

    def fit(
        self, X: Rows, y: Values, sample_weight: Values = None, *, groups: Values = None
    ) -> Self:
        """Learn from a table and its labels.

        Parameters
        ----------
        X : table
            A pandas, polars, Arrow or Dask table, a mapping of columns, a list of rows, a NumPy
            array, a sparse matrix, or a list of texts. Cells may be empty.
        y : array-like or column name
            Each row's label. A row with no label is left out.
        sample_weight : array-like or column name, optional
            How much each row counts.
        groups : array-like or column name, optional
            Each row's subject, where several rows describe one customer, patient or device.

        Returns
        -------
        self

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> table = {"sky": ["sun", "sun", "rain"], "plan": ["out", "out", "home"]}
        >>> NaiveBayes().fit(table, "plan").classes_.tolist()
        ['home', 'out']
        """
        source, runner = self._source(X, y, sample_weight, groups=groups)
        return self._adopt(learn(source, self._settings(), runner), y)

    def update(self, X: Rows, y: Values, sample_weight: Values = None) -> Self:
        """Add rows to a fitted model. They may bring new classes and categories.

        Calls from several threads take turns, so that no rows are lost.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"])
        >>> model.update([["snow"]], ["ski"]).classes_.tolist()
        ['home', 'out', 'ski']
        """
        with self._lock:
            model, settings = self.model_, self._settings()
            source, runner = self._source(X, y, sample_weight, model)
            if isinstance(settings, Classic):
                model = with_settings(model, settings)
            return self._adopt(update(model, source, runner), self.classes_)

    def predict(self, X: Rows, costs: Costs | None = None) -> np.ndarray:
        """Each row's label: the likeliest, or with `costs` the one of least expected loss.

        Parameters
        ----------
        X : table
            Rows with the columns of training. A mapping may be one row, and a string one text.
        costs : mapping, optional
            `{label: the cost of missing it}`, or a loss matrix `{true label: {decision: loss}}`.
            A wrong answer that is not listed costs 1, and a right one 0.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["a"], ["a"], ["a"], ["b"]], ["fine", "fine", "bad", "bad"])
        >>> model.predict([["a"]]).tolist(), model.predict([["a"]], costs={"bad": 5}).tolist()
        (['fine'], ['bad'])
        """
        model, labels, _ = self._fitted_state()
        rule = decision_rule(model.classes, costs)
        if _is_dask(X):
            return _map_partitions(partial(copy(self).predict, costs=costs), X, labels)
        return labels[self._for_rows(partial(decide_rows, model, rule), X, model)]

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Each class's probability.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"]).predict_proba([["sun"]]).round(2)
        array([[0.33, 0.67]])
        """
        return self._scores(Model.probabilities, X)

    def predict_log_proba(self, X: Rows) -> np.ndarray:
        """The log of `predict_proba`, which stays exact for the tiniest probabilities.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"])
        >>> model.predict_log_proba([["sun"]]).round(2)
        array([[-1.1 , -0.41]])
        """
        return self._scores(Model.log_probabilities, X)

    def predict_joint_log_proba(self, X: Rows) -> np.ndarray:
        """The log score before normalising: for the classic model, log P(class) P(row | class).

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"])
        >>> np.exp(model.predict_joint_log_proba([["sun"]])).round(3)
        array([[0.167, 0.333]])
        """
        return self._scores(Model.score, X)

    def score(self, X: Rows, y: Values, sample_weight: Values = None) -> float:
        """The share of the labelled rows that are predicted correctly.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> table = {"sky": ["sun", "sun", "rain", "sun"], "plan": ["out", "out", "home", "home"]}
        >>> NaiveBayes().fit(table, "plan").score(table, "plan")
        0.75
        """
        model = self.model_
        share, remarks = accuracy(model, *self._source(X, y, sample_weight, model))
        warn(remarks.notes(), depth=1)
        return share

    def explain(self, X: Rows) -> Explanation:
        """What each column and interaction adds to each class's score, for every row.

        Parameters
        ----------
        X : table
            As for `predict`, but not a Dask DataFrame.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> model.explain({"sky": "rain"}).reasons(1)[0][0].text
        'sky = rain'
        """
        model = self.model_
        batch = self._read(X, model)
        # An explanation works out only what is asked of it, so it needs rows that cannot change.
        # Bad cells are refused now all the same. Texts have none, and are slow to read twice.
        if not all(column.type in ("text", "counts") for column in model.schema.columns):
            decide_rows(model, DecisionRule(), batch, self.n_jobs)
        if is_instance(batch.data, "polars", "DataFrame"):
            # polars never writes to memory that it shares.
            return explain(model, batch.take(slice(0, batch.rows)))
        return explain(model, batch.copied(np.arange(batch.rows)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the JSON file that `load` and the command line read.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        See `load`.
        """
        save_model(self.model_, path)

    @property
    def model_(self) -> Model:
        """The fitted model, which holds the tallies."""
        return self._fitted_state().model

    @property
    def input_schema_(self) -> InputSchema:
        """How the model finds its columns in a table, and reads their cells."""
        return self.model_.schema

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self._fitted_state().labels

    @property
    def notes_(self) -> list[str]:
        """What the last training had to say."""
        return list(map(str, self._fitted_state().notes))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the evidence. They sum to 1."""
        return feature_importances(self.model_)

    @property
    def kinds_(self) -> dict[str, str]:
        """How each column that is used was treated."""
        return dict(self.model_.column_kinds)

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that were left out, each with the reason."""
        return {name: tr(reason) for name, reason in self.model_.schema.left_out.items()}

    def _fitted_state(self) -> _Fitted:
        if not self.__sklearn_is_fitted__():
            message = tr("This {estimator} is not fitted. Call fit.", estimator=type(self).__name__)
            raise NotFittedError(message)
        return self._fitted

    @property
    def _lock(self) -> Any:
        return _LOCKS.setdefault(self, RLock())

    def _source(
        self, X: Rows, y: Values, weights: Values, like: Model | None = None, groups: Values = None
    ) -> tuple[Source, Runner]:
        """The rows to learn from, and what runs a pass over them."""
        if y is None:
            raise TallyError(
                "no-labels",
                "{estimator} requires y to be passed, but the target y is None.\n"
                "Pass the labels, or the name of their column.",
                estimator=type(self).__name__,
            )
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        schema = like.schema if like else None
        if _is_dask(X):
            from tallybayes.learning.dask_runner import DaskRunner, dask_source

            return dask_source(X, y, weights, self.kinds, schema, groups=groups), DaskRunner()
        if like:
            self._check_width(X)
        runner = Runner(self.n_jobs)
        source = frame_source(X, y, weights, self.kinds, schema, groups=groups, each=runner.map)
        return source, runner

    def _adopt(self, learned: Learned, labels: Values = None) -> Self:
        """Take on a model. Predictions will have the dtype of `labels`, where that can be."""
        model, notes = learned
        self.n_features_in_ = model.width
        if model.schema.named:
            names = [column.name for column in model.schema.columns]
            self.feature_names_in_ = np.array(names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("_with_identifiers", None)
        self._fitted = _Fitted(
            model, label_array(model.classes, getattr(labels, "dtype", None)), notes
        )
        warn(notes, depth=2)
        return self

    def _check_width(self, X: Rows) -> None:
        """Say it in scikit-learn's words where an array has the wrong width."""
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.n_features_in_ and not hasattr(X, "columns"):
            raise TallyError(
                "wrong-width",
                "X has {found} features, but {estimator} is expecting {wanted} features as input.\n"
                "Pass the columns of training, in order.",
                found=shape[1],
                estimator=type(self).__name__,
                wanted=self.n_features_in_,
            )

    def _read(self, X: Rows, model: Model) -> Batch:
        self._check_width(X)
        return model.schema.read(X)

    def _scores(self, scoring: Scoring, X: Rows) -> np.ndarray:
        model = self.model_
        if _is_dask(X):
            no_rows = np.empty((0, len(model.classes)))
            return _map_partitions(partial(copy(self)._scores, scoring), X, no_rows)
        return self._for_rows(partial(score_rows, model, scoring), X, model, depth=3)

    def _for_rows(
        self,
        work: Callable[[Batch, int | None], tuple[np.ndarray, Remarks]],
        X: Rows,
        model: Model,
        depth: int = 2,
    ) -> np.ndarray:
        """The result of `work` for all the rows of a table, which may be a lazy query."""
        if is_instance(X, "polars", "LazyFrame"):
            results = [work(self._read(frame, model), self.n_jobs) for frame in lazy_frames(X)]
            results = results or [work(self._read(X.clear(), model), self.n_jobs)]
            out = np.concatenate([values for values, _ in results])
            remarks = sum((remarks for _, remarks in results), Remarks())
        else:
            out, remarks = work(self._read(X, model), self.n_jobs)
        warn(remarks.notes(), depth)
        return out

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def warn(notes: Iterable[Message], depth: int) -> None:
    """Issue notes as warnings at the user's line, which is `depth` calls above the caller."""
    for note in notes:
        warnings.warn(str(note), TallyWarning, stacklevel=depth + 2)


def _is_dask(table: Rows) -> bool:
    return is_instance(table, "dask.dataframe", "DataFrame")


def _map_partitions(work: Callable[[Rows], np.ndarray], frame: Rows, like: np.ndarray) -> Any:
    from tallybayes.learning.dask_runner import map_partitions

    return map_partitions(work, frame, like)

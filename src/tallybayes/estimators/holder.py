"""An estimator's fitted state, and the door through which its tables come in."""

import warnings
from collections.abc import Iterable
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
from tallybayes.data.source import Source
from tallybayes.errors import Message, TallyError, TallyWarning, tr
from tallybayes.estimators.labels import label_array
from tallybayes.learning.classic import Learned
from tallybayes.learning.runners import Runner
from tallybayes.model.importance import feature_importances
from tallybayes.model.model import Model
from tallybayes.model.settings import Settings

# A table, labels or weights, in any of the containers that the manual lists.
TableLike = Any
ColumnLike = Any

# A lock cannot be pickled or cloned, so each estimator's is kept beside it.
_LOCKS: WeakKeyDictionary["ModelHolder", Any] = WeakKeyDictionary()


class _Fitted(NamedTuple):
    """Replaced as a whole, so that a thread that predicts during an update sees one model."""

    model: Model
    labels: np.ndarray
    notes: list[Message]
    # The model that `partial_fit` adds to. It still counts any columns left out as identifiers.
    counted: Model


class ModelHolder(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that holds a `Model`. A subclass supplies the settings."""

    kinds: Kinds
    n_jobs: int | None

    def _settings(self) -> Settings:
        raise NotImplementedError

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
        self,
        X: TableLike,
        y: ColumnLike,
        weights: ColumnLike,
        like: Model | None = None,
        groups: ColumnLike = None,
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
        if is_dask(X):
            from tallybayes.learning.dask_runner import DaskRunner, dask_source

            return dask_source(X, y, weights, self.kinds, schema, groups=groups), DaskRunner()
        if like:
            self._check_width(X)
        runner = Runner(self.n_jobs)
        source = frame_source(X, y, weights, self.kinds, schema, groups=groups, each=runner.map)
        return source, runner

    def _adopt(
        self, learned: Learned, labels: ColumnLike = None, counted: Model | None = None
    ) -> Self:
        """Take on a model. Predictions will have the dtype of `labels`, where that can be."""
        model, notes = learned
        self.n_features_in_ = model.width
        if model.schema.named:
            names = [column.name for column in model.schema.columns]
            self.feature_names_in_ = np.array(names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        classes = label_array(model.classes, getattr(labels, "dtype", None))
        self._fitted = _Fitted(model, classes, notes, counted or model)
        warn(notes, depth=2)
        return self

    def _check_width(self, X: TableLike) -> None:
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

    def _read(self, X: TableLike, model: Model) -> Batch:
        self._check_width(X)
        return model.schema.read(X)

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


def is_dask(table: TableLike) -> bool:
    return is_instance(table, "dask.dataframe", "DataFrame")

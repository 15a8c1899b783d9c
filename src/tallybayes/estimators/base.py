"""What the two estimators share: every method but `partial_fit` and `merge`.

Each reads the user's table and calls the library. Those that a service does not need import their
part of it on first use, so that loading a model and scoring a row starts quickly.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import chain
from os import PathLike
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from tallybayes.data.batch import Batch
from tallybayes.data.containers import is_instance
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source
from tallybayes.data.lazy import lazy_frames
from tallybayes.data.schema import Kinds
from tallybayes.data.series import SMALL_BATCH_ROWS
from tallybayes.data.source import Source
from tallybayes.decisions import Costs, DecisionRule, decision_rule
from tallybayes.display import Paragraph, as_html
from tallybayes.errors import Message, TallyError, TallyWarning, tr
from tallybayes.explain.effects import feature_importances
from tallybayes.explain.explanation import Explanation
from tallybayes.kernels.compiler import uncompiled_if_few
from tallybayes.learning.classic import Learned
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.learning.update import update, with_settings
from tallybayes.model.file import save_model
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.model.settings import Classic, Settings, checked_settings
from tallybayes.prediction import accuracy, decide_rows, score_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from onnx import ModelProto

    from tallybayes.evaluation.check import Check
    from tallybayes.explain.description import Description
    from tallybayes.export.scorecard import Scorecard

# A table, labels or weights, in any of the containers that the manual lists.
TableLike = Any
ColumnLike = Any
_Work = Callable[[Model, Any, Batch, int | None], tuple[np.ndarray, Remarks]]

# A lock cannot be pickled or cloned, so each estimator's is kept beside it.
_LOCKS: WeakKeyDictionary["Estimator", Any] = WeakKeyDictionary()
_COLUMNS_DISPLAYED = 20


class _Fitted(NamedTuple):
    """Replaced as a whole, so that a thread that predicts during an update sees one model."""

    model: Model
    labels: np.ndarray
    notes: list[Message]


class Estimator(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that holds a `Model`. A subclass names its learner's settings."""

    _learner: ClassVar[type[Settings]]
    kinds: Kinds
    n_jobs: int | None
    # With metadata routing, groups go to the splitter alone unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _settings(self) -> Any:
        given = {name: getattr(self, name) for name in self._learner.__struct_fields__}
        return checked_settings(self._learner, **given)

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

    # Learning

    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        groups: ColumnLike = None,
    ) -> Self:
        """Learn from a table and its labels, and return the estimator.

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
        """
        source = self._source(X, y, sample_weight, groups=groups)
        return self._adopt(learn(source, self._settings(), self._runner(X)), y)

    def update(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Add rows, given as to `fit`, to a fitted model. They may bring new classes and values.

        Calls from several threads take turns, so that no rows are lost.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"])
        >>> model.update([["snow"]], ["ski"]).classes_.tolist()
        ['home', 'out', 'ski']
        """
        with self._lock:
            return self._adopt(self._updated(X, y, sample_weight), self.classes_)

    # Predicting

    def predict(
        self, X: TableLike, costs: Costs | None = None, threshold: Mapping[Any, float] | None = None
    ) -> np.ndarray:
        """Each row's label: the likeliest, or with `costs` the one of least expected loss.

        Parameters
        ----------
        X : table
            Rows with the columns of training. A mapping may be one row, and a string one text.
        costs : mapping, optional
            `{label: the cost of missing it}`, or a loss matrix `{true label: {decision: loss}}`.
            A wrong answer that is not listed costs 1, and a right one 0. A loss matrix may have
            decisions that are no label, such as "review".
        threshold : mapping, optional
            `{label: p}` predicts that label wherever its probability is at least p.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["a"], ["a"], ["a"], ["b"]], ["fine", "fine", "bad", "bad"])
        >>> model.predict([["a"]]).tolist(), model.predict([["a"]], costs={"bad": 5}).tolist()
        (['fine'], ['bad'])
        """
        model, labels, _ = self._fitted_state()
        rule = decision_rule(model.classes, costs, threshold=threshold)
        rule = rule.without_empty_classes(model.class_counts)
        if rule.other_decisions:
            labels = np.array(rule.decisions(labels.tolist()), object)
        return self._answers(decide_rows, rule, X, model, labels)

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Each class's probability, as rows by `classes_`. `X` is as for `predict`."""
        return self._answers(score_rows, Model.probabilities, X, self.model_)

    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """The log of `predict_proba`, which stays exact for the tiniest probabilities."""
        return self._answers(score_rows, Model.log_probabilities, X, self.model_)

    def predict_joint_log_proba(self, X: TableLike) -> np.ndarray:
        """The log score before normalising: for the classic model, log P(class) P(row | class)."""
        return self._answers(score_rows, Model.score, X, self.model_)

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> float:
        """The share of the labelled rows, given as to `fit`, that are predicted correctly."""
        model = self.model_
        source = self._source(X, y, sample_weight, model.schema)
        share, remarks = accuracy(model, source, self._runner(X))
        _warn(remarks.notes(), depth=1)
        return share

    # Explaining and checking

    def explain(self, X: TableLike) -> Explanation:
        """What each column and interaction adds to each class's score, for every row.

        `X` is as for `predict`, but not a Dask DataFrame.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> model.explain({"sky": "rain"}).reasons(1)[0][0].text
        'sky = rain'
        """
        model = self.model_
        # An explanation works out only what is asked of it, so it needs rows that cannot change.
        explanation = Explanation(model, self._read(X, model).snapshot())
        # Bad cells are refused now all the same. For a few rows that costs least with the work
        # that reasons need. Texts have no bad cells, and are slow to read twice.
        if explanation.batch.rows <= SMALL_BATCH_ROWS:
            _ = explanation.by_column().contributions
        elif not all(column.type in ("text", "counts") for column in model.schema.columns):
            decide_rows(model, DecisionRule(), explanation.batch, self.n_jobs)
        return explanation

    def describe(self, *columns: str) -> "Description":
        """What the model has learned, as `tallybayes show` prints it.

        Name no column for an overview, one for its table or curve, or two for their joint effect.
        The result displays itself as text and in a notebook, and holds its tables as frames.
        """
        from tallybayes.explain.description import describe

        return describe(self.model_, *columns)

    def plot(self, *columns: str) -> "Figure":
        """Draw the effect of one column, or of a pair, with the amount of data beside it.

        The matplotlib figure displays itself in a notebook, and `savefig` writes it to a file.
        """
        from tallybayes.report.plots import plot_effect

        return plot_effect(self.model_, *columns)

    def check(
        self,
        X: TableLike,
        y: ColumnLike = None,
        against: "Estimator | ColumnLike" = None,
        by: ColumnLike = None,
        *,
        sample_weight: ColumnLike = None,
        costs: Costs | None = None,
        threshold: Mapping[Any, float] | None = None,
    ) -> "Check":
        """Is this very model still good on these rows? Nothing is trained.

        Parameters
        ----------
        X : table
            New rows. Each column, and the predictions, are compared with training.
        y : array-like or column name, optional
            Their labels. With them, ranking, calibration and the labels' shares are judged too.
        against : estimator, array-like or column name, optional
            Another fitted model, or its probabilities, to compare with on the same rows.
        by : array-like or column name, optional
            Each row's segment. The main figures are given for each.
        sample_weight : array-like or column name, optional
        costs, threshold : mapping, optional
            As for `predict`.

        Returns
        -------
        Check
            It displays itself. `failed` lists what failed, and `drifted` the columns that changed.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"] * 100}, ["out", "home"] * 100)
        >>> model.check({"sky": ["rain"] * 200}).drifted
        ['sky']
        """
        from tallybayes.assessment import check_model

        return check_model(
            self.model_,
            X,
            y,
            against=against,
            by=by,
            sample_weight=sample_weight,
            costs=costs,
            threshold=threshold,
            n_jobs=self.n_jobs,
        )

    # Saving and exporting

    def save(self, path: str | PathLike[str]) -> None:
        """Write the JSON file that `load` and the command line read."""
        save_model(self.model_, path)

    def to_sql(
        self,
        table: str,
        dialect: str = "sqlite",
        *,
        costs: Costs | None = None,
        threshold: Mapping[Any, float] | None = None,
    ) -> str:
        """A query that adds the prediction and probabilities to every row of a database table.

        `dialect` is "sqlite", "duckdb" or "postgres". `costs` and `threshold` are as for `predict`.

        >>> import sqlite3
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE days AS SELECT 'rain' AS sky")
        >>> database.execute(model.to_sql("days")).fetchone()[:2]
        ('rain', 'home')
        >>> database.close()
        """
        from tallybayes.export.sql import write_query

        query = write_query(self.model_, table, dialect, costs=costs, threshold=threshold)
        _warn(query.notes, depth=1)
        return query.text

    def to_onnx(self, *, matrix: bool = False) -> "ModelProto":
        """The model as an ONNX graph, which onnxruntime alone can score. Needs the extra `onnx`.

        It has an input of shape [rows, 1] for each used column, and the outputs `label` and
        `probabilities`. With `matrix`, all numbers are one input `numbers` and all categories one
        input `categories`, each [rows, columns]. One row is then scored faster.
        """
        from tallybayes.export.onnx import to_onnx

        return to_onnx(self.model_, matrix=matrix)

    def scorecard(
        self,
        *,
        label: Any = None,
        base_score: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        max_bins: int = 12,
    ) -> "Scorecard":
        """A table of points for each range of each column, whose sum gives the model's odds.

        The model must have two classes, and read each column alone and in bins. The score
        `base_score` stands for `base_odds` in favour of `label`, and `points_to_double` more points
        double them. Neighbouring ranges are merged until a column has no more than `max_bins`.

        The result displays itself, and has `table`, `score(X)` and `save(path)`.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"debt": ["low", "low", "high"]}, ["good", "good", "bad"])
        >>> low, high = model.scorecard(label="good").score({"debt": ["low", "high"]})
        >>> bool(low > high)
        True
        """
        from tallybayes.export.scorecard import Scorecard

        return Scorecard(
            self.model_,
            label=label,
            base_score=base_score,
            base_odds=base_odds,
            points_to_double=points_to_double,
            max_bins=max_bins,
        )

    # The fitted state, and the door through which tables come in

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
        like: InputSchema | None = None,
        groups: ColumnLike = None,
    ) -> Source:
        """The labelled rows, read `like` those of training if there was any."""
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
        if _is_dask(X):
            from tallybayes.learning.dask_runner import dask_source

            return dask_source(X, y, weights, self.kinds, like, groups=groups)
        if like:
            self._check_width(X)
        each = Runner(self.n_jobs).map
        return frame_source(X, y, weights, self.kinds, like, groups=groups, each=each)

    def _runner(self, X: TableLike) -> Runner:
        if not _is_dask(X):
            return Runner(self.n_jobs)
        from tallybayes.learning.dask_runner import DaskRunner

        return DaskRunner()

    def _updated(self, X: TableLike, y: ColumnLike, weights: ColumnLike) -> Learned:
        model, settings, runner = self.model_, self._settings(), self._runner(X)
        if isinstance(settings, Classic):
            model = with_settings(model, settings)
        return update(model, lambda work, like: work(self._source(X, y, weights, like)), runner)

    def _adopt(self, learned: Learned, labels: ColumnLike = None) -> Self:
        """Take on a model. Predictions will have the dtype of `labels`, where that can be."""
        model, notes = learned
        self.n_features_in_ = model.width
        if model.schema.named:
            names = [column.name for column in model.schema.columns]
            self.feature_names_in_ = np.array(names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        classes = _label_array(model.classes, getattr(labels, "dtype", None))
        self._fitted = _Fitted(model, classes, notes)
        _warn(notes, depth=2)
        return self

    def _check_width(self, X: TableLike) -> None:
        """Say it in scikit-learn's words where an array has the wrong width."""
        shape: tuple[int, ...] = () if hasattr(type(X), "columns") else getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.n_features_in_:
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

    def _answers(
        self, work: _Work, how: Any, X: TableLike, model: Model, labels: np.ndarray | None = None
    ) -> Any:
        """What `score_rows` or `decide_rows` gives for any table. `labels` name the decisions."""
        if _is_dask(X):
            from tallybayes.learning.dask_runner import map_partitions

            of_partition = partial(copy(self)._answers, work, how, model=model, labels=labels)
            like = np.empty((0, len(model.classes))) if labels is None else labels
            return map_partitions(of_partition, X, like)
        if is_instance(X, "polars", "LazyFrame"):
            # A query with no rows has no frames, so an empty one gives the answers their shape.
            frames = chain(lazy_frames(X), [X.clear()])
            results = [work(model, how, self._read(own, model), self.n_jobs) for own in frames]
            answers = np.concatenate([own for own, _ in results])
            remarks = sum((own for _, own in results), Remarks())
        else:
            batch = self._read(X, model)
            with uncompiled_if_few(batch.rows):
                answers, remarks = work(model, how, batch, self.n_jobs)
        _warn(remarks.notes(), depth=2)
        return answers if labels is None else labels[answers]

    # What scikit-learn and notebooks ask for

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _repr_html_inner(self) -> str:
        """In a notebook, a fitted estimator shows its leading columns."""
        from tallybayes.explain.description import headline, importance_table

        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        table = importance_table(self.model_)
        table.rows = table.rows[:_COLUMNS_DISPLAYED]
        return as_html([Paragraph(repr(self), *headline(self.model_)), table])

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}


def _warn(notes: Iterable[Message], depth: int) -> None:
    """Issue notes as warnings at the user's line, which is `depth` calls above the caller."""
    for note in notes:
        warnings.warn(str(note), TallyWarning, stacklevel=depth + 2)


def _is_dask(table: TableLike) -> bool:
    return is_instance(table, "dask.dataframe", "DataFrame")


def _label_array(classes: list[Any], dtype: object) -> np.ndarray:
    """The classes in the labels' own dtype, where that holds them all unchanged."""
    types, kind = set(map(type, classes)), getattr(dtype, "kind", None)
    if isinstance(dtype, np.dtype) and kind == "M":
        return np.array(classes, dtype)
    is_one_plain_type = len(types) == 1 and types <= {str, int, float, bool}
    were_string_objects = kind == "O" and str in types
    overflows = types == {int} and max(classes) >= 2**63
    if not is_one_plain_type or were_string_objects:
        return np.fromiter(classes, object, len(classes))
    labels = np.array(classes, object if overflows else None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and types <= {int, float}:
        with suppress(OverflowError):
            narrowed = labels.astype(dtype)
            return narrowed if narrowed.tolist() == classes else labels
    return labels

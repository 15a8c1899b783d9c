"""What the two estimators share: learning, predicting and saving."""

from collections.abc import Callable
from copy import copy
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.frames import is_instance
from tallybayes.data.lazy import lazy_frames
from tallybayes.decisions import Costs, DecisionRule, decision_rule
from tallybayes.estimators.holder import ColumnLike, ModelHolder, TableLike, is_dask, warn
from tallybayes.learning.learners import learn
from tallybayes.learning.update import update, with_settings
from tallybayes.model.explanation import Explanation, explain
from tallybayes.model.file import save_model
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.model.settings import Classic
from tallybayes.prediction import Scoring, accuracy, decide_rows, score_rows


class Estimator(ModelHolder):
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        groups: ColumnLike = None,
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

    def update(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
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

    def predict(self, X: TableLike, costs: Costs | None = None) -> np.ndarray:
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
        model, labels, *_ = self._fitted_state()
        rule = decision_rule(model.classes, costs).without_empty_classes(model.class_counts)
        if is_dask(X):
            return _map_partitions(partial(copy(self).predict, costs=costs), X, labels)
        return labels[self._for_rows(partial(decide_rows, model, rule), X, model)]

    def predict_proba(self, X: TableLike) -> np.ndarray:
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

    def predict_log_proba(self, X: TableLike) -> np.ndarray:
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

    def predict_joint_log_proba(self, X: TableLike) -> np.ndarray:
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

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> float:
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

    def explain(self, X: TableLike) -> Explanation:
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
        >>> from tempfile import TemporaryDirectory
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"])
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/plans.json")
        """
        save_model(self.model_, path)

    def _scores(self, scoring: Scoring, X: TableLike) -> np.ndarray:
        model = self.model_
        if is_dask(X):
            no_rows = np.empty((0, len(model.classes)))
            return _map_partitions(partial(copy(self)._scores, scoring), X, no_rows)
        return self._for_rows(partial(score_rows, model, scoring), X, model, depth=3)

    def _for_rows(
        self,
        work: Callable[[Batch, int | None], tuple[np.ndarray, Remarks]],
        X: TableLike,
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


def _map_partitions(
    work: Callable[[TableLike], np.ndarray], frame: TableLike, like: np.ndarray
) -> Any:
    from tallybayes.learning.dask_runner import map_partitions

    return map_partitions(work, frame, like)

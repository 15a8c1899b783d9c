"""A fitted estimator's ways to describe, check and export itself. Each imports on first use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tallybayes.decisions import Costs
from tallybayes.display import Paragraph, Table, as_html
from tallybayes.errors import tr
from tallybayes.estimators.base import Estimator
from tallybayes.estimators.holder import ColumnLike, TableLike, warn
from tallybayes.model.importance import column_importances

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from onnx import ModelProto

    from tallybayes.evaluation.monitoring.check import Check
    from tallybayes.export.scorecard import Scorecard
    from tallybayes.model.description import Description

_COLUMNS_DISPLAYED = 20


class PresentedEstimator(Estimator):
    """An estimator that can also show, check and export its model."""

    def describe(self, *columns: str) -> "Description":
        """What the model has learned, as `tallybayes show` prints it.

        Parameters
        ----------
        *columns : str
            None for an overview, one for its table or curve, or two for their joint effect.

        Returns
        -------
        Description
            It displays itself as text and in a notebook, and holds its tables as frames.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["out", "out", "home"])
        >>> "(2+1)/(2+2)" in repr(model.describe("sky"))
        True
        """
        from tallybayes.model.description import describe

        return describe(self.model_, *columns)

    def plot(self, *columns: str) -> "Figure":
        """Draw the effect of one column, or of a pair, with the amount of data beside it.

        Parameters
        ----------
        *columns : str
            One or two names.

        Returns
        -------
        matplotlib.figure.Figure
            It displays itself in a notebook, and `savefig` writes it to a file.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["out", "out", "home"])
        >>> from io import BytesIO
        >>> model.plot("sky").savefig(BytesIO(), format="png")
        """
        from tallybayes.report.plots import plot_effect

        return plot_effect(self.model_, *columns)

    def check(
        self,
        X: TableLike,
        y: ColumnLike = None,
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
            Their labels. With them, the model's accuracy is measured too.
        sample_weight : array-like or column name, optional
        costs : mapping, optional
            As for `predict`.
        threshold : mapping, optional
            As for `to_sql`.

        Returns
        -------
        Check
            It displays itself, and `drifted` names the columns that have changed beyond chance.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"] * 100}, ["out", "home"] * 100)
        >>> model.check({"sky": ["rain"] * 200}).drifted
        ['sky']
        """
        from tallybayes.evaluation.monitoring.check import check_model

        return check_model(
            self.model_,
            X,
            y,
            sample_weight=sample_weight,
            costs=costs,
            threshold=threshold,
            n_jobs=self.n_jobs,
        )

    def to_sql(
        self,
        table: str,
        dialect: str = "sqlite",
        *,
        costs: Costs | None = None,
        threshold: Mapping[Any, float] | None = None,
    ) -> str:
        """A query that adds the prediction and probabilities to every row of a database table.

        Parameters
        ----------
        table : str
            The name of the table in the database.
        dialect : {"sqlite", "duckdb", "postgres"}, default="sqlite"
        costs : mapping, optional
            As for `predict`.
        threshold : mapping, optional
            `{label: p}` predicts that label wherever its probability is at least p.

        Returns
        -------
        str

        Examples
        --------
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
        warn(query.notes, depth=1)
        return query.text

    def to_onnx(self) -> "ModelProto":
        """The model as an ONNX graph, which onnxruntime alone can score. Needs the extra `onnx`.

        Returns
        -------
        onnx.ModelProto
            With an input of shape [rows, 1] for each used column, and the outputs `label` and
            `probabilities`.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> [output.name for output in model.to_onnx().graph.output]
        ['label', 'probabilities']
        """
        from tallybayes.export.onnx import to_onnx

        return to_onnx(self.model_)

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

        The model must have two classes, and read each column alone and in bins.

        Parameters
        ----------
        label : optional
            The label that points count for.
        base_score, base_odds : float, default=600 and 50
            This score stands for these odds of the label.
        points_to_double : float, default=20
            The points that double the odds.
        max_bins : int, default=12
            Neighbouring ranges are merged until a column has no more than this.

        Returns
        -------
        Scorecard
            It displays itself, and has `table`, `score(X)` and `save(path)`.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"debt": ["low", "low", "high"]}, ["good", "good", "bad"])
        >>> low, high = model.scorecard(label="good").score({"debt": ["low", "high"]})
        >>> bool(low > high)
        True
        """
        from tallybayes.export.scorecard import make_scorecard

        return make_scorecard(
            self.model_,
            label=label,
            base_score=base_score,
            base_odds=base_odds,
            points_to_double=points_to_double,
            max_bins=max_bins,
        )

    def _repr_html_inner(self) -> str:
        """In a notebook, a fitted estimator shows its leading columns."""
        from tallybayes.model.description.overview import kind_name

        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        model = self.model_
        ranked = sorted(column_importances(model).items(), key=lambda pair: -pair[1])
        size = tr(
            "{rows:rows}, {classes:classes}, {columns:columns}",
            rows=model.rows,
            classes=len(model.classes),
            columns=len(ranked),
        )
        kinds = {name: kind_name(kind) for name, kind in model.column_kinds.items()}
        rows = [
            [name, kinds.get(name) or tr("left out"), f"{share:.1%}"]
            for name, share in ranked[:_COLUMNS_DISPLAYED]
        ]
        table = Table([tr("column"), tr("kind"), tr("importance")], rows, left=(0, 1))
        return as_html([Paragraph(repr(self), size), table])

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}

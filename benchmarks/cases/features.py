"""Monitoring, exports and special models, each beside what a user would otherwise run."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import generated
import numpy as np
import pandas as pd
from contenders import CLASSIC, GAUSSIAN, LIGHTGBM, TUNED, Classic, Contender, LightGBM, Tuned
from labelled import Split, score
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from stopwatch import Stopwatch

from cases.case import Case, Comparison, Setup

_COLUMNS, _CLASSES = 20, 2
_ERRORS_ONLY = 3
# For one row, and for many.
_ONNX_TARGETS = {"classic": (0.5, 0.5), "tuned": (0.3, 1)}
_SMALL_ROWS, _TRAINING_ROWS, _LARGE_ROWS = 500, 10_000, 50_000


def cases(setup: Setup) -> Iterator[Case]:
    for matrix in (False, True):
        yield _onnx(setup, CLASSIC, GAUSSIAN, "GaussianNB by skl2onnx", _sklearn_to_onnx, matrix)
        yield _onnx(setup, TUNED, LIGHTGBM, "LightGBM by onnxmltools", _lightgbm_to_onnx, matrix)
    for make in (_check, _sql, _scorecard, _monotone, _tan, _update, _report):
        yield make(setup)


def _split(setup: Setup, make: generated.Maker, rows: int) -> Split:
    return generated.split(make, setup.rows(rows), _COLUMNS, _CLASSES)


def _sizes(setup: Setup, step: str, large: int = _LARGE_ROWS) -> dict[str, int]:
    """A small and a large number of rows, by the name of their step."""
    return {f"{step} {rows:,} rows": rows for rows in map(setup.rows, (_SMALL_ROWS, large))}


def _fitted(stopwatch: Stopwatch, contender: Contender, split: Split) -> Any:
    """A model whose fitting is not timed. Its log loss is recorded."""
    model = contender.build().fit(contender.prepare(split.X), split.y)
    stopwatch.log_loss = score(model, contender.prepare(split.test_X), split.test_y).log_loss
    return model


def _fresh_rows(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    y = generated.labels(rows, _CLASSES, seed=2)
    return generated.mixed_pandas(y, _COLUMNS, seed=2), y


def _sklearn_to_onnx(model: Any) -> Any:
    from skl2onnx import to_onnx

    return to_onnx(model, np.zeros((1, _COLUMNS), np.float32), options={"zipmap": False})


def _lightgbm_to_onnx(model: Any) -> Any:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, _COLUMNS]))]
    return convert_lightgbm(model, initial_types=inputs, zipmap=False)


def _onnx(
    setup: Setup,
    ours: Contender,
    peer: Contender,
    beside: str,
    convert: Callable[[Any], Any],
    matrix: bool,
) -> Case:
    """The peers take one matrix. We take that, or else an input for each column."""
    batches = {"score one row": 1, f"score {setup.rows(10_000):,} rows": setup.rows(10_000)}
    steps = batches if matrix else ("export", "load in onnxruntime", *batches)
    targets = dict(zip(batches, _ONNX_TARGETS[ours.name], strict=True))

    def side(contender: Contender, export: Callable[[Any], Any], stopwatch: Stopwatch) -> None:
        from onnxruntime import InferenceSession, set_default_logger_severity

        set_default_logger_severity(_ERRORS_ONLY)
        split = _split(setup, generated.number_frame, _TRAINING_ROWS)
        model = _fitted(stopwatch, contender, split)
        stopwatch.call("export", lambda: export(model).SerializeToString())
        graph = export(model).SerializeToString()
        stopwatch.call("load in onnxruntime", lambda: InferenceSession(graph))
        session = InferenceSession(graph)
        names = [graph_input.name for graph_input in session.get_inputs()]
        for step, rows in batches.items():
            X = split.test_X[:rows]
            if contender is ours and not matrix:
                inputs = {name: X[[name]].to_numpy() for name in names}
            else:
                dtype = np.float64 if contender is ours else np.float32
                inputs = {names[0]: np.ascontiguousarray(X, dtype)}
            stopwatch.call(step, partial(session.run, None, inputs))

    return Case(
        f"onnx-{ours.name}" + "-matrix" * matrix,
        "onnx",
        f"{ours.name}, {_COLUMNS} numbers" + " as one matrix" * matrix,
        partial(side, ours, lambda model: model.to_onnx(matrix=matrix)),
        partial(side, peer, convert),
        [Comparison(step, beside, targets.get(step)) for step in steps],
    )


def _check_by_hand(model: Any, training: pd.DataFrame, X: pd.DataFrame, y: np.ndarray) -> Any:
    """A test of drift for each column, and the usual figures of the predictions."""
    drift = []
    for name in X:
        if X[name].dtype == "category":
            counts = pd.concat([training[name].value_counts(), X[name].value_counts()], axis=1)
            drift.append(stats.chi2_contingency(counts.fillna(0)))
        else:
            drift.append(stats.ks_2samp(training[name], X[name], method="asymp"))
    positive = model.predict_proba(X)[:, 1]
    figures = metrics.classification_report(y, positive > 0.5)
    return drift, figures, metrics.log_loss(y, positive), metrics.roc_auc_score(y, positive)


def _check(setup: Setup) -> Case:
    sizes = _sizes(setup, "check")

    def side(contender: Contender, stopwatch: Stopwatch) -> None:
        split = _split(setup, generated.mixed_pandas, _TRAINING_ROWS)
        model, training = _fitted(stopwatch, contender, split), contender.prepare(split.X)
        check = model.check if contender is TUNED else partial(_check_by_hand, model, training)
        for step, rows in sizes.items():
            X, y = _fresh_rows(rows)
            stopwatch.call(step, partial(check, contender.prepare(X), y))

    comparisons = [Comparison(step, "LightGBM, SciPy's tests and metrics") for step in sizes]
    sides = partial(side, TUNED), partial(side, LIGHTGBM)
    return Case("check", "features", "tuned, drift and accuracy", *sides, comparisons)


def _sql(setup: Setup) -> Case:
    sizes = _sizes(setup, "export and score", large=20_000)

    def by_query(model: Any, database: Any) -> None:
        database.execute(model.to_sql("customers", dialect="duckdb")).df()

    def by_fetching(model: Any, database: Any) -> None:
        model.predict_proba(LIGHTGBM.prepare(database.execute("FROM customers").df()))

    def side(contender: Contender, predict: Callable[..., None], stopwatch: Stopwatch) -> None:
        import duckdb

        model = _fitted(stopwatch, contender, _split(setup, generated.mixed_pandas, _TRAINING_ROWS))
        for step, rows in sizes.items():
            with duckdb.connect() as database:
                database.from_df(_fresh_rows(rows)[0]).create("customers")
                stopwatch.call(step, partial(predict, model, database))

    comparisons = [Comparison(step, "fetching the rows for LightGBM") for step in sizes]
    sides = partial(side, TUNED, by_query), partial(side, LIGHTGBM, by_fetching)
    return Case("sql", "features", "tuned, SQL in DuckDB", *sides, comparisons)


def _fitting_case(
    setup: Setup,
    name: str,
    about: str,
    make: generated.Maker,
    ours: Callable[[Any, np.ndarray], Any],
    peer: Callable[[Any, np.ndarray], Any],
    beside: str,
    *,
    large: int = _LARGE_ROWS,
    scored: bool = True,
) -> Case:
    """Time two functions of X and y. If `scored`, each returns a model, whose log loss is kept."""
    sizes = _sizes(setup, "on", large)

    def side(fit: Callable[[Any, np.ndarray], Any], stopwatch: Stopwatch) -> None:
        for step, rows in sizes.items():
            X, y, test_X, test_y = _split(setup, make, rows)
            model = stopwatch.call(step, partial(fit, X, y))
            if scored:
                stopwatch.timings[step]["log_loss"] = score(model, test_X, test_y).log_loss

    comparisons = [Comparison(step, beside) for step in sizes]
    return Case(name, "features", about, partial(side, ours), partial(side, peer), comparisons)


def _scorecard(setup: Setup) -> Case:
    def ours(X: pd.DataFrame, y: np.ndarray) -> Any:
        model = Tuned("tuned", {"pairs": 0}).build().fit(X, y)
        model.scorecard()
        return model

    def peer(X: pd.DataFrame, y: np.ndarray) -> Any:
        return make_pipeline(KBinsDiscretizer(10), LogisticRegression()).fit(X, y)

    about, beside = "fit and make a scorecard", "KBinsDiscretizer + logistic regression"
    return _fitting_case(setup, "scorecard", about, generated.number_frame, ours, peer, beside)


def _monotone(setup: Setup) -> Case:
    def ours(X: pd.DataFrame, y: np.ndarray) -> Any:
        return Tuned("tuned", {"monotone": dict.fromkeys(X.columns[:4], 1)}).build().fit(X, y)

    def peer(X: pd.DataFrame, y: np.ndarray) -> Any:
        constraints = [1] * 4 + [0] * (_COLUMNS - 4)
        return LightGBM("LightGBM", {"monotone_constraints": constraints}).build().fit(X, y)

    about = "tuned fit with 4 monotone columns"
    return _fitting_case(setup, "monotone", about, generated.number_frame, ours, peer, "LightGBM")


def _tan(setup: Setup) -> Case:
    def ours(X: pd.DataFrame, y: np.ndarray) -> Any:
        return Classic("TAN", {"kinds": "categorical", "parents": "tree"}).build().fit(X, y)

    def peer(X: pd.DataFrame, y: np.ndarray) -> Any:
        from pgmpy.estimators import TreeSearch
        from pgmpy.models import DiscreteBayesianNetwork

        table = X.assign(label=y)
        search = TreeSearch(table, root_node=X.columns[0], n_jobs=1)
        tree = search.estimate("tan", class_node="label", show_progress=False)
        return DiscreteBayesianNetwork(tree.edges()).fit(table)

    about, make = "fit TAN to 20 columns of categories", generated.code_frame
    return _fitting_case(setup, "tan", about, make, ours, peer, "pgmpy", large=20_000, scored=False)


def _update(setup: Setup) -> Case:
    def in_batches(contender: Contender, X: np.ndarray, y: np.ndarray) -> None:
        model = contender.build()
        for batch, labels in zip(np.array_split(X, 10), np.array_split(y, 10), strict=True):
            model.partial_fit(batch, labels, classes=np.arange(_CLASSES))

    sides = partial(in_batches, CLASSIC), partial(in_batches, GAUSSIAN)
    about, make = "classic partial_fit in 10 batches", generated.numbers
    return _fitting_case(
        setup, "partial-fit", about, make, *sides, GAUSSIAN.name, large=500_000, scored=False
    )


def _report(setup: Setup) -> Case:
    def ours(X: pd.DataFrame, y: np.ndarray) -> None:
        from tallybayes import make_report

        make_report(X, y, CLASSIC.build(), folds=5).html()

    def peer(X: pd.DataFrame, y: np.ndarray) -> None:
        """Three charts of the predictions, and a histogram of each column by class."""
        from matplotlib.figure import Figure
        from sklearn.calibration import CalibrationDisplay

        positive = cross_val_predict(GAUSSIAN.build(), X, y, cv=5, method="predict_proba")[:, 1]
        figure = Figure(figsize=(5, 60))
        roc, calibration, confusion, *others = figure.subplots(3 + X.shape[1])
        metrics.RocCurveDisplay.from_predictions(y, positive, ax=roc)
        CalibrationDisplay.from_predictions(y, positive, ax=calibration)
        metrics.ConfusionMatrixDisplay.from_predictions(y, positive > 0.5, ax=confusion)
        for axes, name in zip(others, X, strict=True):
            axes.hist([X[name][y == label] for label in range(_CLASSES)])
        figure.savefig(io.StringIO(), format="svg")

    about, beside = "classic report", "GaussianNB and Matplotlib"
    make = generated.number_frame
    return _fitting_case(setup, "report", about, make, ours, peer, beside, scored=False)

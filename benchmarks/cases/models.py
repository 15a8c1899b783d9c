"""Both learners from Python, on each kind of input, beside scikit-learn and LightGBM."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import contenders
import generated
from contenders import CLASSIC, LIGHTGBM, TUNED, Classic, Contender, LightGBM, Tuned
from labelled import Split, one_split, read_labelled, score
from stopwatch import Stopwatch

from cases.case import Case, Comparison, Setup

FIT, PREDICT, ONE_ROW, EXPLAIN = "fit", "predict_proba", "predict_proba, one row", "explain"
_EVERY_STEP = (FIT, PREDICT, ONE_ROW, EXPLAIN, "evaluate", "save", "load")
_WARM_UP_ROWS = 500
# LightGBM takes about a millisecond to explain a row.
_EXPLAINED_ROWS = {"classic": 20_000, "tuned": 1000}

# Each step to time, and its target if it has one.
Targets = dict[str, float | None]


class Shape(NamedTuple):
    """A kind of input, with the peers that take it."""

    words: str
    make: generated.Maker
    width: int
    classic_peer: Contender
    tuned_peer: Contender = LIGHTGBM


# Without the number of levels, it fails on a code that training lacked.
_CATEGORICAL = contenders.Categorical("CategoricalNB", {"min_categories": generated.LEVELS})
_SHAPES = {
    "array": Shape("50 numbers, NumPy", generated.numbers, 50, contenders.GAUSSIAN),
    "float32": Shape(
        "50 numbers, float32 in Fortran order", generated.fortran_float32, 50, contenders.GAUSSIAN
    ),
    "codes": Shape("50 category codes, NumPy", generated.codes, 50, _CATEGORICAL),
    "yes-or-no": Shape("1,600 yes-or-no columns", generated.yes_or_no, 1600, contenders.GAUSSIAN),
    "pandas": Shape("20 mixed columns, pandas", generated.mixed_pandas, 20, contenders.MIXED),
    "narrow": Shape("6 mixed columns, pandas", generated.mixed_pandas, 6, contenders.MIXED),
    "pairs": Shape(
        "2 categories of 50,000 values",
        generated.many_valued,
        2,
        contenders.MIXED,
        Classic("the classic model"),
    ),
    "polars": Shape("20 mixed columns, polars", generated.mixed_polars, 20, contenders.MIXED),
    "sparse": Shape("40 sparse counts", generated.counts, 40, contenders.MULTINOMIAL),
    "text": Shape(
        "30 words of text",
        generated.texts,
        30,
        contenders.TEXT_MULTINOMIAL,
        contenders.TEXT_LIGHTGBM,
    ),
}


def cases(setup: Setup) -> Iterator[Case]:
    yield from _large_inputs(setup)
    yield from _every_step(setup)
    yield from _rule_tables(setup)
    yield from _real_tables(setup)


def _large_inputs(setup: Setup) -> Iterator[Case]:
    categorical = Classic("classic", {"kinds": "categorical"})
    table: list[tuple[Contender, str, int, int, Targets]] = [
        # The learner, the shape, rows, classes, and the steps with their targets.
        (CLASSIC, "array", 1_000_000, 5, {FIT: 15, PREDICT: 10}),
        (CLASSIC, "float32", 200_000, 50, {FIT: None, PREDICT: None}),
        (categorical, "codes", 1_000_000, 5, {FIT: 30, PREDICT: 10}),
        (CLASSIC, "pandas", 1_000_000, 5, {FIT: 10, PREDICT: 10}),
        (CLASSIC, "polars", 300_000, 5, {FIT: 10, PREDICT: 10}),
        (CLASSIC, "sparse", 1_000_000, 5, {FIT: 4, PREDICT: 4, EXPLAIN: 1}),
        (CLASSIC, "text", 200_000, 5, {FIT: 4, PREDICT: 4, EXPLAIN: 1}),
        (TUNED, "array", 50_000, 5, {FIT: 1, PREDICT: 5}),
        (TUNED, "yes-or-no", 4000, 2, {FIT: 1, PREDICT: None}),
        (TUNED, "pandas", 200_000, 2, {FIT: 1, PREDICT: 5, ONE_ROW: 10, EXPLAIN: None}),
        (TUNED, "narrow", 45_000, 2, {FIT: 1, PREDICT: 5}),
        (TUNED, "pairs", 200_000, 1000, {FIT: None}),
        (TUNED, "polars", 100_000, 2, {FIT: 1, PREDICT: 5}),
        (TUNED, "sparse", 30_000, 2, {FIT: 1, PREDICT: None, EXPLAIN: 1}),
        (TUNED, "text", 30_000, 2, {FIT: 1, PREDICT: None, EXPLAIN: 1}),
    ]
    for ours, shape, rows, classes, targets in table:
        yield _generated_case(setup, ours.name, ours, shape, rows, classes, targets)


def _every_step(setup: Setup) -> Iterator[Case]:
    for ours in (CLASSIC, TUNED):
        for shape in ("array", "pandas", "sparse", "text"):
            targets: Targets = dict.fromkeys(_EVERY_STEP)
            if shape in ("sparse", "text"):
                targets[EXPLAIN] = 1
            if ours is TUNED:
                targets[FIT] = 1
            if ours is TUNED and shape == "pandas":
                targets[ONE_ROW] = 10
            yield _generated_case(setup, "small", ours, shape, 500, 2, targets)
        rows = 50_000 if ours is CLASSIC else 10_000
        yield _generated_case(setup, "medium", ours, "pandas", rows, 2, dict.fromkeys(_EVERY_STEP))


def _generated_case(
    setup: Setup,
    section: str,
    ours: Contender,
    shape_name: str,
    rows: int,
    classes: int,
    targets: Targets,
) -> Case:
    shape, rows = _SHAPES[shape_name], setup.rows(rows)
    classes = min(classes, rows // 4)
    peer = shape.tuned_peer if isinstance(ours, Tuned) else shape.classic_peer
    name = f"{ours.name}-{shape_name}"
    about = f"{rows:,} rows of {shape.words}, {classes:,} classes"
    if section != ours.name:
        name, about = f"{section}-{name}", f"{ours.name}, {about}"
    load = partial(generated.split, shape.make, rows, shape.width, classes)
    return _case(setup, name, section, about, load, ours, peer, targets)


def _rule_tables(setup: Setup) -> Iterator[Case]:
    peer = LightGBM("LightGBM, 400 trees", {"n_estimators": 400})
    for name, rows, target in (("rules-100k", 100_000, None), ("rules-1m", 1_000_000, 5)):
        load = partial(generated.rule_table, setup.rows(rows))
        ours, theirs = (partial(_time_steps, setup, load, side, [FIT]) for side in (TUNED, peer))
        comparison = Comparison(FIT, peer.name, target, match_loss=target is not None)
        about = f"{setup.rows(rows):,} rows of the rule table"
        yield Case(name, "tuned", about, ours, theirs, [comparison])
    rows = setup.rows(200_000)
    load = partial(generated.rule_table, rows)
    two, one = (partial(_time_steps, setup, load, TUNED, [FIT], threads=count) for count in (2, 1))
    about, comparison = f"{rows:,} rows of the rule table", Comparison(FIT, "one thread", 1.6)
    yield Case("second-core", "tuned", about, two, one, [comparison])


def _real_tables(setup: Setup) -> Iterator[Case]:
    for name, path in setup.tables.items():
        load = partial(_real_split, setup, path)
        targets: Targets = {FIT: 1, PREDICT: None}
        yield _case(setup, f"real-{name}", "real", name, load, TUNED, LIGHTGBM, targets)


def _real_split(setup: Setup, path: Path) -> Split:
    X, y = read_labelled(path)
    step = len(y) // setup.rows(len(y))
    return one_split(X.iloc[::step], y[::step])[0]


def _case(
    setup: Setup,
    name: str,
    section: str,
    about: str,
    load: Callable[[], Split],
    ours: Contender,
    peer: Contender,
    targets: Targets,
) -> Case:
    explained = _EXPLAINED_ROWS[ours.name]
    our_side, peer_side = (
        partial(_time_steps, setup, load, side, list(targets), explained_rows=explained)
        for side in (ours, peer)
    )
    comparisons = [Comparison(step, peer.name, target) for step, target in targets.items()]
    return Case(name, section, about, our_side, peer_side, comparisons)


def _time_steps(
    setup: Setup,
    load: Callable[[], Split],
    contender: Contender,
    steps: Sequence[str],
    stopwatch: Stopwatch,
    *,
    threads: int | None = None,
    explained_rows: int = 1,
) -> None:
    X, y, test_X, test_y = load()
    X, model, saved = contender.prepare(X), contender.build(threads), setup.scratch / "model"
    one_row, explained = X[:1], X[:explained_rows]
    # A long step runs only once, so the libraries and kernels are loaded beforehand.
    if (stride := len(y) // max(_WARM_UP_ROWS, 5 * len(set(y[:10_000].tolist())))) > 1:
        model.fit(X[::stride], y[::stride]).predict_proba(X[::stride])
    works = {
        FIT: lambda: model.fit(X, y),
        PREDICT: lambda: model.predict_proba(X),
        ONE_ROW: lambda: model.predict_proba(one_row),
        EXPLAIN: lambda: contender.explain(model, explained),
        "evaluate": lambda: contender.evaluate(X, y),
        "save": lambda: contender.save(model, saved),
        "load": lambda: contender.load(saved),
    }
    for step in steps:
        stopwatch.call(step, works[step])
    stopwatch.log_loss = score(model, contender.prepare(test_X), test_y).log_loss
    saved.unlink(missing_ok=True)

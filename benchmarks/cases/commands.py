"""Whole commands, from start-up to a 2 GB file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import generated
import usual
from contenders import TUNED, Contender
from labelled import score
from stopwatch import Stopwatch

from cases.case import Case, Comparison, Setup

_WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
_TALLYBAYES = ("-m", "tallybayes")
_FLAGS = {"classic": ["--classic"], "tuned": []}
_START_UP_RUNS = 3
_BYTES_PER_ROW = 156

_SCAN, _REWRITE = "polars scans the file", "polars reads it and writes the same columns"
_SCAN_SCRIPT = """
import sys, polars as pl
pl.scan_csv(sys.argv[1]).select(pl.all().max()).collect(engine="streaming")
"""
# The added columns stand for a prediction and five probabilities with all their digits.
_REWRITE_SCRIPT = """
import sys, polars as pl
added = {f"p_{label}": 1 / (pl.col(f"n{label}").abs() + 1.1) for label in range(5)}
pl.scan_csv(sys.argv[1]).with_columns(prediction=pl.col("class"), **added).sink_csv(sys.argv[2])
"""


def cases(setup: Setup) -> Iterator[Case]:
    yield _beside_script(setup, "classic", 500, ["train", "predict", "evaluate"])
    yield _beside_script(setup, "tuned", 10_000, ["train", "predict"])
    yield from _start_up(setup)
    # The smaller file comes first and runs twice, so that compiling is not timed.
    yield _large_file(setup, "file-200mb", 1_300_000, is_largest=False)
    yield _large_file(setup, "file-2gb", 13_000_000, is_largest=True)


def _csv_file(setup: Setup, rows: int) -> Path:
    return setup.file(f"rows-{rows}.csv", partial(generated.write_csv, rows=rows))


def _beside_script(setup: Setup, learner: str, rows: int, commands: list[str]) -> Case:
    rows, peer = setup.rows(rows), usual.PEERS[learner]
    our_model, peer_model = (setup.scratch / f"{learner}.{kind}" for kind in ("json", "joblib"))

    def log_loss(contender: Contender, saved: Path) -> float:
        fresh = generated.labelled_frame(10_000, seed=1).to_pandas()
        y = fresh.pop("class").to_numpy()
        return score(contender.load(saved), contender.prepare(fresh), y).log_loss

    def ours(stopwatch: Stopwatch) -> None:
        data = _csv_file(setup, rows)
        arguments = {
            "train": [data, *_FLAGS[learner], "-o", our_model],
            "predict": [our_model, data, "-o", setup.scratch / f"{learner}-scored.csv"],
            "evaluate": [data, *_FLAGS[learner], "--folds", 5],
        }
        for command in commands:
            stopwatch.program(command, *_TALLYBAYES, command, *arguments[command], runs=2)
        stopwatch.log_loss = log_loss(TUNED, our_model)

    def theirs(stopwatch: Stopwatch) -> None:
        data = _csv_file(setup, rows)
        for command in commands:
            stopwatch.program(command, usual.__file__, learner, command, data, peer_model)
        stopwatch.log_loss = log_loss(peer, peer_model)

    about = f"{learner}, {rows:,} rows of 20 mixed columns"
    comparisons = [Comparison(command, f"pandas + {peer.name}") for command in commands]
    return Case(f"command-{learner}", "commands", about, ours, theirs, comparisons)


def _short_commands(model: Path) -> dict[str, list[object]]:
    return {
        "--help": ["--help"],
        "train --classic": ["train", _WINE, "--classic", "-o", model],
        "train": ["train", _WINE, "-o", model],
        "predict": ["predict", model, _WINE],
    }


def _start_up(setup: Setup) -> Iterator[Case]:
    names = list(_short_commands(Path()))
    in_chinese = {f"{name} --lang zh": name for name in names}

    def time_commands(stopwatch: Stopwatch, model: str, *flags: str, **environment: str) -> None:
        for name, arguments in _short_commands(setup.scratch / model).items():
            step, command = " ".join([name, *flags]), [*_TALLYBAYES, *arguments, *flags]
            stopwatch.program(step, *command, runs=_START_UP_RUNS, **environment)

    def ours(stopwatch: Stopwatch) -> None:
        time_commands(stopwatch, "wine.json")
        time_commands(stopwatch, "wine.json", "--lang", "zh")

    def earlier(stopwatch: Stopwatch) -> None:
        if setup.earlier:
            time_commands(stopwatch, "wine-earlier.json", PYTHONPATH=str(setup.earlier))

    if setup.earlier:
        steps = {name: name for name in names} | in_chinese
        comparisons = [Comparison(step, "the earlier version", 1, steps[step]) for step in steps]
    else:
        comparisons = [Comparison(step, "English", None, in_chinese[step]) for step in in_chinese]
    yield Case("start-up", "start-up", "wine.csv", ours, earlier, comparisons)

    def train_on_wine(stopwatch: Stopwatch) -> None:
        for name in ("train --classic", "train"):
            arguments = _short_commands(setup.scratch / "wine.json")[name]
            cache = str(setup.scratch / f"kernels of {name}")
            stopwatch.program(name, *_TALLYBAYES, *arguments, NUMBA_CACHE_DIR=cache)

    def first_run(stopwatch: Stopwatch) -> None:
        stopwatch.repeat = False
        train_on_wine(stopwatch)

    comparisons = [Comparison(name, "a later run") for name in ("train --classic", "train")]
    about = "wine.csv, the first run after installing"
    yield Case("first-run", "start-up", about, first_run, train_on_wine, comparisons)


def _large_file(setup: Setup, name: str, rows: int, is_largest: bool) -> Case:
    rows, model, scored = setup.rows(rows), setup.scratch / "large.json", setup.scratch / "out.csv"

    def commands(data: Path) -> dict[str, list[object]]:
        return {
            "train --classic": ["train", data, "--classic", "-o", model],
            "predict, classic": ["predict", model, data, "-o", scored],
            "evaluate --classic": ["evaluate", data, "--classic", "--folds", 5],
            "train": ["train", data, "-o", model],
            "predict, tuned": ["predict", model, data, "-o", scored],
        }

    def ours(stopwatch: Stopwatch) -> None:
        for step, arguments in commands(_csv_file(setup, rows)).items():
            stopwatch.program(step, *_TALLYBAYES, *arguments, runs=1 if is_largest else 2)
            scored.unlink(missing_ok=True)

    def theirs(stopwatch: Stopwatch) -> None:
        data = _csv_file(setup, rows)
        stopwatch.program(_SCAN, "-c", _SCAN_SCRIPT, data)
        stopwatch.program(_REWRITE, "-c", _REWRITE_SCRIPT, data, scored)
        scored.unlink()
        if not is_largest:
            saved = setup.scratch / "large.joblib"
            stopwatch.program("script", usual.__file__, "classic", "train", data, saved)

    # pandas needs 14 GB for the larger file, so it reads only the smaller.
    script = Comparison("train --classic", "pandas + scikit-learn", against="script")
    predict_target, evaluate_target = (1 / 1.5, 1 / 3) if is_largest else (None, None)
    comparisons = [
        Comparison("train --classic", _SCAN, against=_SCAN) if is_largest else script,
        Comparison("train", _SCAN, against=_SCAN, most_megabytes=500 if is_largest else None),
        Comparison("predict, classic", _REWRITE, predict_target, _REWRITE),
        Comparison("predict, tuned", _REWRITE, predict_target, _REWRITE),
        Comparison("evaluate --classic", "train --classic", evaluate_target, "train --classic"),
    ]
    about = f"{rows:,} rows, {rows * _BYTES_PER_ROW / 1e9:.1f} GB"
    return Case(name, "large", about, ours, theirs, comparisons)

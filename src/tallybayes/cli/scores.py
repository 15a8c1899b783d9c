"""An evaluation's figures on a terminal."""

import shlex
from collections.abc import Iterator
from math import isnan

import numpy as np
import polars as pl
from msgspec.structs import asdict
from rich.cells import cell_len

from tallybayes.cli.console import print_table, say, shortened, terminal
from tallybayes.errors import counted, quoted
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import Predicted, Trial
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.rows import outcomes

_PREVIEW_ROWS = 10
_CONFUSIONS_SHOWN = 10
_MATRIX_CLASSES = 100
_LABEL_WIDTH = 30


def print_heading(trial: Trial, chosen_by_name: bool) -> None:
    table, first = trial.table, trial.results[0]
    why = ", chosen by its name (--target names another)" if chosen_by_name else ""
    say(f"Target: {quoted(table.source.target.name)}{why}")
    subject = "Four models" if trial.results[1:] else f"{first.name.capitalize()} model"
    size = f"{counted(table.survey.tally.rows, 'row')}, {counted(len(table.classes), 'class')}"
    say(f"{size}. {subject}, tested on {first.method}.")
    say()


def print_evaluation(result: Evaluation) -> None:
    splits = len(result.accuracies)
    spread = f"standard deviation over {splits:,} splits" if splits > 1 else "standard error"
    figures = [
        ["accuracy", f"{result.accuracy:.1%}", f"{result.baseline_accuracy:.1%}"],
        ["log loss", f"{result.log_loss:.3f}", f"{result.baseline_log_loss:.3f}", ""],
        ["AUC", _figure(result.auc, ".3f"), "0.500", ""],
    ]
    figures[0].append(f"±{result.spread:.1%} ({spread})")
    if result.has_costs:
        figures.append(["cost per row", f"{result.cost:.3f}", f"{result.baseline_cost:.3f}", ""])
    print_table(["", "model", "baseline", ""], figures, left=(0, 3))
    cheapest = " (for cost, the cheapest)" * result.has_costs
    say(f"The baseline always guesses the commonest class{cheapest}.")
    for finding in result.findings:
        say(finding)
    say()
    print_table(
        ["class", "precision", "recall", "F1", "rows"],
        (
            [shortened(label, _LABEL_WIDTH)]
            + [_figure(scores[name], ".1%") for name in ("precision", "recall", "f1")]
            + [_rows(scores["rows"])]
            for label, scores in result.per_class.items()
        ),
    )
    say()
    _print_confusion(result)


def _print_confusion(result: Evaluation) -> None:
    """The matrix where it fits the screen, and else its largest cells."""
    labels = [shortened(label, _LABEL_WIDTH) for label in result.classes]
    if len(labels) <= _MATRIX_CLASSES:
        lines = [["actual \\ predicted", *labels]]
        lines += [
            [name, *map(_rows, it)] for name, it in zip(labels, result.confusion, strict=True)
        ]
        width = sum(max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)) - 2
        if width <= terminal().width:
            print_table(lines[0], lines[1:])
            return
    if worst := result.confusions(_CONFUSIONS_SHOWN):
        say("The commonest confusions (--json has the whole matrix):")
        shown = ([labels[actual], labels[guess], _rows(rows)] for actual, guess, rows in worst)
        print_table(["actual", "predicted", "rows"], shown, left=(0, 1))


def print_comparison(trial: Trial) -> None:
    first = trial.results[0]
    guessing = f"{first.baseline_log_loss:.3f}", "0.500", f"{first.baseline_cost:.3f}"
    lines = [["baseline: the commonest class", f"{first.baseline_accuracy:.1%}", "", *guessing]]
    for step, it in enumerate(trial.results, 1):
        others = (_figure(value, ".3f") for value in (it.log_loss, it.auc, it.cost))
        lines.append([f"{step}. {it.name}", f"{it.accuracy:.1%}", f"±{it.spread:.1%}", *others])
    header = ["model", "accuracy", "spread", "log loss", "AUC"] + ["cost"] * first.has_costs
    print_table(header, [line[: len(header)] for line in lines])
    say()
    steps: dict[str, list[str]] = {}
    for step, result in enumerate(trial.results, 1):
        for finding in result.findings:
            steps.setdefault(finding, []).append(str(step))
    for finding, numbers in steps.items():
        say(f"{'Steps' if numbers[1:] else 'Step'} {', '.join(numbers)}: {finding}")
    say("To run a step alone, put its flags in place of --compare:")
    for step, candidate in enumerate(trial.candidates, 1):
        say(f"  {step}. {flags(candidate) or '(none: it is the default)'}")


def flags(candidate: Candidate) -> str:
    settings = candidate.settings
    default = type(settings)()
    words = ["--classic"] * hasattr(settings, "alpha")
    words += ["--kind", "categorical"] * candidate.as_categories
    for name, value in asdict(settings).items():
        if value != getattr(default, name):
            if isinstance(value, list):
                value = ",".join(f"{label}={share:g}" for label, share in value)
            words += [f"--{name}", f"{value:g}" if isinstance(value, float) else str(value)]
    return shlex.join(words)


class Preview:
    """The first rows of a single split. If those all train, the first rows that are tested."""

    def __init__(self, trial: Trial, wanted: bool) -> None:
        self.trial, self.wanted = trial, wanted
        self.rows: pl.DataFrame | None = None

    def watching(self, predictions: Iterator[Predicted]) -> Iterator[Predicted]:
        for predicted in predictions:
            if self.wanted and self.rows is None and (predicted.blocks > 0).any():
                first = int(np.argmax(predicted.blocks > 0))
                frame = pl.DataFrame(outcomes(self.trial, predicted))
                places = self.trial.table.as_opened(np.arange(frame.height))
                frame.insert_column(0, pl.Series("row", predicted.start + places + 1))
                self.rows = frame.slice(first if first >= _PREVIEW_ROWS else 0, _PREVIEW_ROWS)
            yield predicted

    def print(self) -> None:
        if self.rows is None:
            return
        say()
        say("The first rows (-o writes them all):")
        print_table(
            [name.removeprefix("prediction_") for name in self.rows.columns],
            (
                [
                    f"{cell:.4f}" if name == "probability" else shortened(cell, _LABEL_WIDTH)
                    for name, cell in row.items()
                ]
                for row in self.rows.with_columns(
                    pl.col("actual").cast(pl.String).fill_null("")
                ).iter_rows(named=True)
            ),
            left=range(1, self.rows.width),
        )


def _figure(value: float, form: str) -> str:
    return "-" if isnan(value) else format(value, form)


def _rows(weight: float) -> str:
    return f"{round(weight, 1):,.12g}"

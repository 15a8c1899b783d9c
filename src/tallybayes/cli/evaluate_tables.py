"""What only the evaluate command gives: four models side by side, and each row's prediction."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
from msgspec.structs import asdict

from tallybayes.data.names import unused_name
from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import Message, Plural, tr
from tallybayes.evaluation.cross_validation import MOST_CLASSES_LISTED, CrossValidation, Predictions
from tallybayes.evaluation.result import LABEL_WIDTH, Evaluation, comparison_table, introduction
from tallybayes.evaluation.splits import SplitPlan
from tallybayes.evaluation.training import Candidate
from tallybayes.io.file_inputs import FilePart
from tallybayes.model.settings import Classic

_PREVIEW_ROWS = 10


def comparison_blocks(
    validation: CrossValidation, chosen_by_name: bool, stop_words: Path | None
) -> list[Block]:
    results = validation.results
    subject = tr("Four models, tested on {method}.", method=results[0].description)
    commands = [
        f"  {step}. {_flags(candidate, stop_words) or tr('(none: it is the default)')}"
        for step, candidate in enumerate(validation.candidates, 1)
    ]
    return [
        introduction(results[0], subject, chosen_by_name),
        comparison_table(results),
        Paragraph(
            *_findings_by_step(results),
            tr("To run a step alone, put its flags in place of --compare:"),
            *commands,
        ),
    ]


def _findings_by_step(results: list[Evaluation]) -> list[str]:
    """Each finding once, after the steps that it is about."""
    steps: dict[Message, list[int]] = {}
    for step, result in enumerate(results, 1):
        for finding in result.findings:
            steps.setdefault(finding, []).append(step)
    return [
        tr(
            "{noun} {steps:join}: {finding}",
            noun=Plural("Step", "Steps", len(numbers)),
            steps=numbers,
            finding=finding,
        )
        for finding, numbers in steps.items()
    ]


def _flags(candidate: Candidate, stop_words: Path | None) -> str:
    """The options that train a candidate. Its settings hold stop words, but not their file."""
    settings = candidate.settings
    words = ["--classic"] if isinstance(settings, Classic) else []
    if candidate.as_categories:
        words += ["--kind", "categorical"]
    defaults = asdict(type(settings)())
    for name, value in asdict(settings).items():
        if value != defaults[name]:
            for text in _as_arguments(stop_words if name == "stop_words" else value):
                words += [f"--{name.replace('_', '-')}", text]
    # Double quotes are the only ones that every shell takes.
    return " ".join(word if re.fullmatch(r"[\w./=,:+-]+", word) else f'"{word}"' for word in words)


def _as_arguments(setting: object) -> list[str]:
    """A setting as it is typed, once for each time that its flag is given."""
    if isinstance(setting, dict):
        return [f"{column}={label}" for column, label in setting.items()]
    if isinstance(setting, list):
        return [",".join(f"{label}={share:g}" for label, share in setting)]
    return [f"{setting:g}" if isinstance(setting, float) else str(setting)]


class Preview:
    """The first rows of a single split. If those all train, the first rows that are tested."""

    def __init__(self, validation: CrossValidation) -> None:
        self._validation = validation
        self._rows: pl.DataFrame | None = None

    def watching(self, parts: Iterator[Predictions]) -> Iterator[Predictions]:
        """The same parts. The first one that has a test row gives the preview."""
        for predictions in parts:
            if self._rows is None and (is_tested := predictions.folds > 0).any():
                first = int(is_tested.argmax())
                frame = pl.DataFrame(_answer_columns(self._validation, predictions))
                positions = self._validation.dataset.as_opened(np.arange(frame.height))
                frame.insert_column(0, pl.Series("row", predictions.start + positions + 1))
                self._rows = frame.slice(first if first >= _PREVIEW_ROWS else 0, _PREVIEW_ROWS)
            yield predictions

    def blocks(self) -> list[Block]:
        if self._rows is None:
            return []
        header = [name.removeprefix("prediction_") for name in self._rows.columns]
        lines = [list(map(_shown, header, row)) for row in self._rows.iter_rows()]
        above = [tr("The first rows (-o writes them all):")]
        return [Table(header, lines, left=range(1, len(header)), above=above)]


def _shown(column: str, cell: object) -> str:
    if cell is None:
        return ""
    return f"{cell:.4f}" if column == "probability" else shortened(cell, LABEL_WIDTH)


def _answer_columns(validation: CrossValidation, predictions: Predictions) -> dict[str, pl.Series]:
    """A part's split, true label and predictions, as named columns."""
    classes = pl.Series(validation.dataset.classes, strict=False)
    decisions = pl.Series(validation.rule.decisions(validation.dataset.classes), strict=False)
    columns = {}
    if validation.plan.splitting.repeats > 1:
        columns["repeat"] = pl.Series(np.full(len(predictions.labels), predictions.repeat + 1))
    # A row that takes no part has the fold and the label -1, which pick the last item.
    columns["split"] = pl.Series([*_fold_names(validation.plan), "left out"])[predictions.folds]
    columns["actual"] = classes.clone().extend_constant(None, 1).gather(predictions.labels)
    if len(validation.candidates) == 1:
        columns["prediction"] = decisions.gather(predictions.chosen[0])
        columns["probability"] = pl.Series(predictions.confidence, nan_to_null=True)
    else:
        for candidate, chosen in zip(validation.candidates, predictions.chosen, strict=True):
            columns[f"prediction_{candidate.key}"] = decisions.gather(chosen)
    return columns


def rows_with_predictions(
    validation: CrossValidation, parts: Iterator[Predictions]
) -> Iterator[pl.DataFrame]:
    """The rows of the dataset's files, repeat after repeat, with their outcomes added."""
    dataset = validation.dataset
    chunks = [cast(FilePart, part).chunk for opened in dataset.opened for part in opened]
    # A test file may have other columns than the training file.
    names = list(dict.fromkeys(name for chunk in chunks for name in chunk.names))
    for number, predictions in enumerate(parts):
        # A file of one chunk is read once, however many repeats there are.
        if number == 0 or len(chunks) > 1:
            cells = chunks[number % len(chunks)].read_with_cells()[0]
            cells = cells if dataset.origins is None else cells[dataset.origins]
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        columns = {name: cells.get_column(name, default=empty) for name in names}
        answers = _answer_columns(validation, predictions).items()
        for name, values in (*answers, *_probability_columns(validation, predictions)):
            columns[unused_name(name, columns)] = values
        yield pl.DataFrame(columns)


def _fold_names(plan: SplitPlan) -> list[str]:
    if plan.is_holdout:
        return ["train", "test"]
    tested = [f"fold {number}" for number in range(1, plan.folds + 1)]
    return ["train", *tested] if plan.time else tested


def _probability_columns(
    validation: CrossValidation, predictions: Predictions
) -> list[tuple[str, pl.Series]]:
    """Each class's probability or, with many classes, the true label's. None in a comparison."""
    classes = validation.dataset.classes
    if len(validation.candidates) > 1:
        return []
    labels = classes if len(classes) <= MOST_CLASSES_LISTED else ["actual"]
    return [
        (f"p_{label}", pl.Series(values, nan_to_null=True))
        for label, values in zip(labels, predictions.probabilities.T, strict=True)
    ]

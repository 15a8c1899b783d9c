"""What only the evaluate command shows: the four models side by side, and the first rows."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import asdict

from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import Message, Plural, tr
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import CrossValidation, Predictions
from tallybayes.evaluation.output_rows import answer_columns
from tallybayes.evaluation.presentation import LABEL_WIDTH, comparison_table, introduction
from tallybayes.evaluation.result import Evaluation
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
    return shlex.join(words)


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
                frame = pl.DataFrame(answer_columns(self._validation, predictions))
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

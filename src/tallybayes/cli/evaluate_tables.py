"""What only the evaluate command gives: four models side by side, and each row's prediction."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec.structs import asdict

from tallybayes.data.spelling import unused_name
from tallybayes.decisions import chosen_probabilities
from tallybayes.display import Block, Paragraph
from tallybayes.errors import Message, Plural, tr
from tallybayes.evaluation.cross_validation import Candidate, CrossValidation, Predictions
from tallybayes.evaluation.result import Evaluation, comparison_table, introduction, table
from tallybayes.io.file_inputs import FilePart
from tallybayes.model.settings import Classic

_PREVIEW_ROWS = 10
# With more classes, a row gets the probability of its true label alone.
_MOST_CLASSES_LISTED = 10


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


def preview(validation: CrossValidation) -> list[Block]:
    """The first rows of a single split. If those all train, the first rows that are tested."""
    if not (predictions := validation.first_tested):
        return []
    first = int((predictions.folds > 0).argmax())
    columns = {"row": predictions.lot.numbers + 1} | _answer_columns(validation, predictions)
    frame = pl.DataFrame(columns).drop(pl.selectors.starts_with("p_"))
    frame = frame.slice(first if first >= _PREVIEW_ROWS else 0, _PREVIEW_ROWS)
    header = [name.removeprefix("prediction_") for name in frame.columns]
    forms = [".4f" if name == "probability" else "label" for name in header]
    above = [tr("The first rows (-o writes them all):")]
    return [table(header, forms, frame.iter_rows(), left=range(1, len(header)), above=above)]


def _answer_columns(validation: CrossValidation, predictions: Predictions) -> dict[str, Any]:
    """A lot's split, true label and predictions, as named columns."""
    plan, classes, labels = validation.plan, validation.dataset.classes, predictions.lot.rows.labels
    decisions = pl.Series(validation.rule.decisions(classes), strict=False)
    columns: dict[str, Any] = {}
    if plan.splitting.repeats > 1:
        columns["repeat"] = np.full(len(labels), predictions.repeat + 1)
    folds = ["test"] if plan.is_holdout else [f"fold {k + 1}" for k in range(len(plan.tested))]
    folds = ["train", *folds] if plan.forward else folds
    # A row that takes no part has the fold and the label -1, which pick the last item.
    columns["split"] = pl.Series([*folds, "left out"]).gather(predictions.folds)
    columns["actual"] = pl.Series([*classes, None], strict=False).gather(labels)
    if len(validation.candidates) > 1:
        for index, candidate in enumerate(validation.candidates):
            columns[f"prediction_{candidate.key}"] = decisions.gather(predictions.of(index).chosen)
        return columns
    said = predictions.of(0)
    columns["prediction"] = decisions.gather(said.chosen)
    numbers = {"probability": chosen_probabilities(said.probabilities, said.chosen)}
    if len(classes) > _MOST_CLASSES_LISTED:
        numbers["p_actual"] = np.where(labels < 0, np.nan, said.of_truth)
    else:
        numbers |= {f"p_{label}": said.probabilities[:, k] for k, label in enumerate(classes)}
    return columns | {name: pl.Series(own, nan_to_null=True) for name, own in numbers.items()}


def rows_with_predictions(
    validation: CrossValidation, lots: Iterator[Predictions]
) -> Iterator[pl.DataFrame]:
    """The rows of the dataset's files, repeat after repeat, with their outcomes added."""
    dataset = validation.dataset
    chunks = [cast(FilePart, part).chunk for opened in dataset.opened for part in opened]
    # A test file may have other columns than the training file.
    names = list(dict.fromkeys(name for chunk in chunks for name in chunk.names))

    # A file of one chunk is read once, however many repeats there are.
    @lru_cache(maxsize=1)
    def read(number: int) -> pl.DataFrame:
        cells = chunks[number].read_with_cells()[0]
        return cells if dataset.origins is None else cells[dataset.origins]

    frames, ahead = map(read, cycle(range(len(chunks)))), pl.DataFrame()
    for predictions in lots:
        while not ahead.height:
            ahead = next(frames)
        cells, ahead = ahead[: len(predictions.folds)], ahead[len(predictions.folds) :]
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        columns = {name: cells.get_column(name, default=empty) for name in names}
        for name, values in _answer_columns(validation, predictions).items():
            columns[unused_name(name, columns)] = values
        yield pl.DataFrame(columns)

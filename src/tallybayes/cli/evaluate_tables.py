"""What only the evaluate command gives: four models side by side, and each row's prediction."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import cycle
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec.structs import asdict

from tallybayes.cli.options import ModelOptions
from tallybayes.data.spelling import unused_name
from tallybayes.decisions import chosen_probabilities
from tallybayes.display import Block, Paragraph
from tallybayes.errors import Message, Plural, tr
from tallybayes.evaluation.cross_validation import Candidate, Experiment, Predictions
from tallybayes.evaluation.result import Evaluation, comparison_table, introduction, table
from tallybayes.io.file_inputs import FilePart
from tallybayes.model.settings import Classic

_PREVIEW_ROWS = 10
# With more classes, a row gets the probability of its true label alone.
_MOST_CLASSES_LISTED = 10


def comparison_blocks(
    results: list[Evaluation], steps: list[Candidate], chosen_by_name: bool, typed: ModelOptions
) -> list[Block]:
    subject = tr("Four models, tested on {method}.", method=results[0].description)
    commands = [
        f"  {step}. {_flags(candidate, typed) or tr('(none: it is the default)')}"
        for step, candidate in enumerate(steps, 1)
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


def _flags(candidate: Candidate, typed: ModelOptions) -> str:
    """The options that train a candidate."""
    settings = candidate.settings
    words = ["--classic"] if isinstance(settings, Classic) else []
    if candidate.as_categories:
        words += ["--kind", "categorical"]
    defaults = asdict(type(settings)())
    for name, value in asdict(settings).items():
        if value == defaults[name]:
            continue
        # A prior, a rule or a file of stop words is given as the user typed it.
        given = value if isinstance(value, str | int | float) else getattr(typed, name)
        for own in given if isinstance(given, list) else [given]:
            words += [f"--{name.replace('_', '-')}", f"{own:g}" if type(own) is float else str(own)]
    # Double quotes are the only ones that every shell takes.
    return " ".join(word if re.fullmatch(r"[\w./=,:+-]+", word) else f'"{word}"' for word in words)


class Answers:
    """The candidates' answers, row by row. `results` and `preview` are whole once `lots` ends."""

    def __init__(
        self, experiment: Experiment, candidates: list[Candidate], writes: bool, previews: bool
    ) -> None:
        self._plan, self._rule, self._candidates = experiment.plan, experiment.rule, candidates
        self.results = list(map(experiment.blank_result, candidates))
        self.preview: list[Block] = []
        previews &= experiment.plan.splits == 1
        predictions = partial(experiment.predictions, every_row=writes or previews)
        lots = zip(*map(predictions, candidates, self.results), strict=True)
        self.lots = map(self._previewed, lots) if previews else lots

    def _previewed(self, said: Sequence[Predictions]) -> Sequence[Predictions]:
        """The first rows of a single split. If those all train, the first rows that are tested."""
        if not self.preview and (is_tested := said[0].folds > 0).any():
            first = int(is_tested.argmax())
            frame = pl.DataFrame({"row": said[0].lot.numbers + 1} | self._columns(said))
            frame = frame.slice(first if first >= _PREVIEW_ROWS else 0, _PREVIEW_ROWS)
            lines = frame.drop(pl.selectors.starts_with("p_"))
            header = [name.removeprefix("prediction_") for name in lines.columns]
            forms = [".4f" if name == "probability" else "label" for name in header]
            above, left = [tr("The first rows (-o writes them all):")], range(1, len(header))
            self.preview = [table(header, forms, lines.rows(), left=left, above=above)]
        return said

    def _columns(self, said: Sequence[Predictions]) -> dict[str, Any]:
        """A lot's split, true label and predictions, by name."""
        plan, classes, labels = self._plan, self._plan.dataset.classes, said[0].lot.rows.labels
        decisions = pl.Series(self._rule.decisions(classes), strict=False)
        columns: dict[str, Any] = {}
        if plan.splitting.repeats > 1:
            columns["repeat"] = np.full(len(labels), said[0].repeat + 1)
        folds = ["test"] if plan.is_holdout else [f"fold {k + 1}" for k in range(len(plan.tested))]
        # A row that takes no part has the fold and the label -1, which pick the last item.
        splits = pl.Series(["train"] * plan.forward + [*folds, "left out"])
        columns["split"] = splits.gather(said[0].folds)
        columns["actual"] = pl.Series([*classes, None], strict=False).gather(labels)
        if len(said) > 1:
            for candidate, own in zip(self._candidates, said, strict=True):
                columns[f"prediction_{candidate.key}"] = decisions.gather(own.in_order().chosen)
            return columns
        outcomes = said[0].in_order()
        columns["prediction"] = decisions.gather(outcomes.chosen)
        numbers = {"probability": chosen_probabilities(outcomes.probabilities, outcomes.chosen)}
        if len(classes) > _MOST_CLASSES_LISTED:
            numbers["p_actual"] = np.where(labels < 0, np.nan, outcomes.of_truth)
        else:
            numbers |= {f"p_{own}": outcomes.probabilities[:, k] for k, own in enumerate(classes)}
        return columns | {name: pl.Series(own, nan_to_null=True) for name, own in numbers.items()}

    def rows(self) -> Iterator[pl.DataFrame]:
        """The rows of the dataset's files, repeat after repeat, with their answers added."""
        dataset = self._plan.dataset
        chunks = [cast(FilePart, part).chunk for opened in dataset.opened for part in opened]
        # A test file may have other columns than the training file.
        names = list(dict.fromkeys(name for chunk in chunks for name in chunk.names))
        # A file of one chunk is read once, however many repeats there are.
        read = lru_cache(maxsize=1)(lambda number: chunks[number].read_with_cells()[0])
        frames, ahead = map(read, cycle(range(len(chunks)))), pl.DataFrame()
        for said in self.lots:
            while not ahead.height:
                ahead = next(frames) if dataset.origins is None else next(frames)[dataset.origins]
            cells, ahead = ahead[: len(said[0].folds)], ahead[len(said[0].folds) :]
            empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
            columns = {name: cells.get_column(name, default=empty) for name in names}
            for name, values in self._columns(said).items():
                columns[unused_name(name, columns)] = values
            yield pl.DataFrame(columns)

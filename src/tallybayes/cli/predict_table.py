"""The table that `predict` draws on a terminal."""

from collections.abc import Iterable

import polars as pl

from tallybayes.cli.console import note, print_blocks, screen
from tallybayes.data.spelling import match_names, unused_name
from tallybayes.decisions import DecisionRule, chosen_probabilities
from tallybayes.display import COLUMN_GAP, Table, shortened, text_width
from tallybayes.errors import Plural, tr
from tallybayes.model.model import Model

_ROWS_SHOWN = 1000
_INPUT_WIDTH, _RESULT_WIDTH = 30, 40
# With more classes, the screen shows only the probability of each row's prediction.
_CLASSES_SHOWN = 4


def first_rows(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The rows to show. Every frame is read, so that the notes are about the whole table."""
    kept, rows = [], 0
    for frame in frames:
        if rows < _ROWS_SHOWN:
            kept.append(frame.head(_ROWS_SHOWN - rows))
        rows += frame.height
    return pl.concat(kept, how="vertical_relaxed")


def print_scored_rows(
    frame: pl.DataFrame, all_rows: int, input_count: int, model: Model, rule: DecisionRule
) -> None:
    """Print the columns that fit. The first `input_count` of the frame's are the user's own."""
    all_columns, inputs = frame.width, frame.columns[:input_count]
    if len(model.classes) > _CLASSES_SHOWN and not rule.top:
        frame = _with_one_probability(frame, input_count, len(model.classes), rule)
    prediction, *other_results = frame.columns[input_count:]
    labels = list(match_names([model.schema.target.name], inputs).values())
    # The prediction and the true label matter most, then the other results, then the inputs.
    wanted = dict.fromkeys([prediction, *labels, *other_results, *inputs])
    room = (screen().width or 0) + COLUMN_GAP
    kept: dict[str, list[str]] = {}
    for name in wanted:
        cells = _cells(frame[name], is_result=name not in inputs)
        room -= max(map(text_width, cells)) + COLUMN_GAP
        if room < 0 and name not in (prediction, *labels):
            break
        kept[name] = cells
    header, *rows = zip(*(kept[name] for name in frame.columns if name in kept), strict=True)
    print_blocks([Table(header, rows, left=range(len(header)))])
    if hidden := all_columns - len(kept):
        note(
            Plural(
                "{count} more column did not fit the screen; -o or a pipe gets all.",
                "{count} more columns did not fit the screen; -o or a pipe gets all.",
                hidden,
            )
        )
    if all_rows > frame.height:
        note(
            tr(
                "These are the first {shown:,} of {rows:rows}; -o or a pipe gets all.",
                shown=frame.height,
                rows=all_rows,
            )
        )


def _with_one_probability(
    frame: pl.DataFrame, input_count: int, class_count: int, rule: DecisionRule
) -> pl.DataFrame:
    """The probability of the class that the rule picks, in place of a column for each class."""
    start = input_count + 1
    names = frame.columns[start : start + class_count]
    others = frame.drop(pl.selectors.by_name(names))
    probabilities = frame[:, start : start + class_count].to_numpy()
    chosen = chosen_probabilities(probabilities, rule.decide(probabilities))
    return others.insert_column(
        start, pl.Series(unused_name("probability", others.columns), chosen, nan_to_null=True)
    )


def _cells(column: pl.Series, is_result: bool) -> list[str]:
    """A column as text, from its name down."""
    width = _RESULT_WIDTH if is_result else _INPUT_WIDTH

    def as_text(cell: object) -> str:
        if cell is None:
            return ""
        return f"{cell:.4f}" if is_result and isinstance(cell, float) else shortened(cell, width)

    return [shortened(column.name, _INPUT_WIDTH), *map(as_text, column)]

"""What a column, or a pair of columns, adds to the scores, beside what training observed.

The two are different things. An observed rate is a plain count, in which every other column plays
a part. An effect is what the model adds for this column, given that it also has the others.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.decisions import positive_class
from tallybayes.display import Bar, Block, Paragraph, Table, shortened
from tallybayes.errors import tr
from tallybayes.locale.wording import joined, translatable
from tallybayes.model.description.parameters import LABEL_WIDTH, more_lines
from tallybayes.model.effects import Effect, effect_sizes
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Bins, Density

LINES_SHOWN = 200
_CLASSES_SIDE_BY_SIDE = 4
_LEADING_CLASSES = 2
_BAR_WIDTH = 10
_PARTS_OF_DATE = {
    "month": translatable("{column}: month"),
    "weekday": translatable("{column}: day of the week"),
    "hour": translatable("{column}: time of day"),
}


class _Section(NamedTuple):
    """The part of a column's table that follows each value's name and rows."""

    header: list[str]
    rows: list[list[object]]
    left: tuple[int, ...] = ()


def column_effect_blocks(model: Model, effects: list[Effect]) -> list[Block]:
    """A table for each of one column's effects, and then what the figures mean."""
    return [*(_column_table(model, effect) for effect in effects), _legend(model, effects[0])]


def _column_table(model: Model, effect: Effect) -> Table:
    cells = _cells_to_show(effect)
    if (rarer := positive_class(model.class_counts)) is not None:
        section = _two_classes(model, effect, cells, rarer)
    elif len(model.classes) <= _CLASSES_SIDE_BY_SIDE:
        section = _each_class(model, effect, cells)
    else:
        section = _leading_classes(model, effect, cells)
    rows = [
        [shortened(effect.names[0][cell]), f"{effect.rows[cell]:,.0f}", *own]
        for cell, own in zip(cells, section.rows, strict=True)
    ]
    header = [axis_title(effect, 0), tr("uses") if effect.is_words else tr("rows"), *section.header]
    left = [0, *(position + 2 for position in section.left)]
    return Table(header, rows, left=left, below=more_lines(len(effect.rows) - len(cells)))


def _cells_to_show(effect: Effect) -> np.ndarray:
    """Ranges in their order, words from the most telling, and categories from the commonest."""
    if not effect.is_words and isinstance(effect.axes[0], Bins):
        return np.arange(len(effect.rows))
    strongest = np.argsort(-effect.strengths, kind="stable")[:LINES_SHOWN]
    if effect.is_words:
        return strongest
    return strongest[np.argsort(-effect.rows[strongest], kind="stable")]


def axis_title(effect: Effect, position: int) -> str:
    """The column of one axis of an effect, with the part of a date that it reads."""
    column = shortened(effect.columns[position])
    axis = effect.axes[position] if effect.axes else None
    if isinstance(axis, Bins) and axis.quantity in _PARTS_OF_DATE:
        return tr(_PARTS_OF_DATE[axis.quantity], column=column)
    return column


def _signed(effect: float) -> str:
    return f"{effect:+z.2f}"


def _two_classes(model: Model, effect: Effect, cells: np.ndarray, rarer: int) -> _Section:
    odds = effect_sizes(model, effect.evidence[cells])[:, 0]
    longest = np.abs(odds[np.isfinite(odds)]).max(initial=0) or 1
    header = [tr("estimated rate") if effect.expected else tr("observed rate"), tr("effect")]
    for side in (1 - rarer, rarer):
        header.append(tr("for {label}", label=shortened(model.classes[side], _BAR_WIDTH)))
    rows: list[list[object]] = [
        [
            f"{rate:.1%}",
            _signed(size),
            Bar(max(-size, 0) / longest, _BAR_WIDTH, against=True),
            Bar(max(size, 0) / longest, _BAR_WIDTH),
        ]
        for rate, size in zip(effect.observed_rates[cells, rarer], odds, strict=True)
    ]
    return _Section(header, rows, left=(3,))


def _each_class(model: Model, effect: Effect, cells: np.ndarray) -> _Section:
    labels = [shortened(label, LABEL_WIDTH) for label in model.classes]
    header = [tr("rate of {label}", label=label) for label in labels]
    header += [tr("effect on {label}", label=label) for label in labels]
    rates, sizes = effect.observed_rates, effect_sizes(model, effect.evidence)
    return _Section(
        header,
        [[*(f"{rate:.1%}" for rate in rates[cell]), *map(_signed, sizes[cell])] for cell in cells],
    )


def _leading_classes(model: Model, effect: Effect, cells: np.ndarray) -> _Section:
    rates, sizes = effect.observed_rates, effect_sizes(model, effect.evidence)
    rows: list[list[object]] = [
        [_leaders(model, rates[cell], ".0%"), _leaders(model, sizes[cell], "+z.2f")]
        for cell in cells
    ]
    return _Section([tr("highest rates"), tr("greatest effects")], rows, left=(0, 1))


def _leaders(model: Model, figures: np.ndarray, style: str, count: int = _LEADING_CLASSES) -> str:
    best = np.argsort(-figures, kind="stable")[:count]
    return joined(f"{shortened(model.classes[k], LABEL_WIDTH)} {figures[k]:{style}}" for k in best)


def _legend(model: Model, effect: Effect) -> Paragraph:
    lines = [_meaning_of_rate(model)]
    if effect.expected:
        lines.append(
            tr("The model keeps no count of these ranges, so rows and rates are estimates.")
        )
    lines.append(_meaning_of_effect(model))
    if not isinstance(model.settings, Classic):
        lines.append(
            tr("An effect allows for the other columns, so it may disagree with the rate.")
        )
    if _acts_with_others(model, effect.columns[0]):
        lines.append(tr("This column also acts together with others, so its effect is an average."))
    return Paragraph(*lines)


def _meaning_of_rate(model: Model) -> str:
    if (rarer := positive_class(model.class_counts)) is None:
        return tr("Rate: the share of those training rows that were observed in a class.")
    return tr(
        "Rate: the share of {label:q} in those training rows. Overall it is {share:.1%}.",
        label=model.classes[rarer],
        share=model.class_counts[rarer] / model.class_counts.sum(),
    )


def _meaning_of_effect(model: Model) -> str:
    if (rarer := positive_class(model.class_counts)) is not None:
        label = model.classes[rarer]
        return tr("Effect: what the model adds to the log odds of {label:q}.", label=label)
    return tr("Effect: what the model adds to a class's log score. At 0 it keeps its prior.")


def _acts_with_others(model: Model, name: str) -> bool:
    return any(
        isinstance(form, Density) or len(form.columns) > 1 for form in model.forms_by_column[name]
    )


def pair_effect_table(model: Model, effect: Effect) -> Table:
    """A grid of the effect, with the first column's values down the side."""
    sizes = effect_sizes(model, effect.evidence)
    if len(model.classes) == 2:
        grid = [list(map(_signed, line)) for line in sizes[..., 0]]
        legend = [_meaning_of_effect(model)]
    else:
        grid = [[_leaders(model, cell, "+z.2f", 1) for cell in line] for line in sizes]
        legend = [tr("Each cell names the class that it favours most."), _meaning_of_effect(model)]
    down, across = ([shortened(name, LABEL_WIDTH) for name in names] for names in effect.names)
    title = tr(
        "The effect of {first} (down) and {second} (across) together:",
        first=axis_title(effect, 0),
        second=axis_title(effect, 1),
    )
    rows = [[name, *line] for name, line in zip(down, grid, strict=True)]
    return Table(["", *across], rows, above=[title], below=legend)

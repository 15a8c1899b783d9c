"""Categories whose words say more than their values do: company names, paths, lists of tags.

Their cells alone look like any names or codes, and a value that is rare gives little evidence. The
labels can tell them apart: values that share a word then share the errors of the fit.
"""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from tallybayes.data.batch import Binding
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, Option
from tallybayes.kernels.tallies import summed_rows
from tallybayes.learning.sample import Survey
from tallybayes.learning.tuned import constants
from tallybayes.text.tokenizer import Tokenizer


def columns_with_telling_words(
    source: Source, sample: Rows, held: np.ndarray, probabilities: np.ndarray
) -> list[str]:
    """Of the categories that have no kind and no order. `held` is the rows of `probabilities`."""
    truth = sample.labels[held, None] == np.arange(sample.classes)
    sums = np.stack([truth - probabilities, probabilities * (1 - probabilities)], 1)
    least_saving = -constants.LEAST_WORD_SAVING * np.log(probabilities[truth]).sum()
    telling, batch = [], sample.batch
    for name in (column.name for column in source.columns if column.type == "category"):
        cells = batch.select([batch.binding.positions[name]])
        if source.kinds.get(name) or cells.series_at(0).order():
            continue
        codes, values = cells.take(held).coded_at(0)
        if len(values) > constants.MANY_VALUES:
            by_value = summed_rows(len(values), (sums[codes >= 0], codes[codes >= 0]))
            saving, error = _saving_by_words(list(map(str, values)), by_value)
            if saving > max(least_saving, constants.WORD_ERRORS * error):
                telling.append(name)
    return telling


def identifiers_with_words(table: Survey) -> list[str]:
    """The identifiers that a fit may read as text, since their words say more than the prior."""
    if not table.left_out:
        return []
    left_out = [column for column in table.source.columns if column.name in table.left_out]
    some = np.argsort(table.related.own_keys)[: judged_rows(table.sample.classes)]
    prior = np.tile(table.tally.class_counts / table.tally.class_counts.sum(), (len(some), 1))
    source = replace(table.source, columns=left_out)
    return columns_with_telling_words(source, table.sample, some, prior)


def judged_rows(classes: int) -> int:
    return max(constants.WORD_SCORES // classes, constants.FEWEST_TEXTS)


def _saving_by_words(values: list[str], sums: np.ndarray) -> tuple[float, float]:
    """About the nats that a weight for each word would save, and the standard error of that.

    `sums` is values by (G, H) by classes, as in `splitting.py`. A word saves G^2 / (H + ridge) / 2,
    less what each value adds to G^2 alone, so that chance saves nothing on average.
    """
    tokens = Tokenizer().split(values)
    # Digits number things, and in a table that is sorted by class they would give the label away.
    is_word = np.array([word.isalpha() for word in tokens.words()], bool)
    entries = tokens.where(is_word[tokens.ids]).counts().present(len(is_word))
    errors, curvatures = sums[entries.rows()].transpose(1, 0, 2)
    total, squares, fourths, curvature = (
        summed_rows(len(is_word), (own, entries.ids))
        for own in (errors, errors**2, errors**4, curvatures)
    )
    # Of two classes, each tells the whole story, so the sum over the classes counts it twice.
    scale = (1 - 1 / sums.shape[2]) / 2 / (curvature + constants.WORD_RIDGE)
    variances = 2 * (squares**2 - fourths) * scale**2
    return ((total**2 - squares) * scale).sum(), np.sqrt(2 * max(variances.sum(), 0))


def read_as_text(source: Source, names: list[str]) -> Source:
    """The source with these columns as texts, and a note that says so."""
    note = Message(
        "telling-words",
        "Read {names:list} as text, because the words in it predict the target. To prevent that, "
        'as an export needs, give it the kind "categorical" with {option}, or leave it out.',
        names=names,
        option=Option("--kind", "kinds"),
    )
    columns, notes = _as_texts(source.columns, names), [*source.notes, note]
    return replace(source.mapped(partial(_with_texts, names)), columns=columns, notes=notes)


def _with_texts(names: list[str], rows: Rows) -> Rows:
    columns, positions = rows.batch.binding.columns, rows.batch.binding.positions
    binding = Binding(_as_texts(list(columns.values()), names), list(positions.values()))
    return replace(rows, batch=rows.batch.take(slice(None)).bound(binding))


def _as_texts(columns: list[Column], names: list[str]) -> list[Column]:
    retyped = partial(msgspec.structs.replace, type="text")
    return [retyped(column) if column.name in names else column for column in columns]

"""A model's parameters as polars frames. Their column names are the same in every language."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tallybayes.data.names import unused_names
from tallybayes.model.description.overview import ranked_columns
from tallybayes.model.model import Model
from tallybayes.model.workings import classic_terms
from tallybayes.terms.forms import Axis, Bins, Curve, Form, LookupTable, WordWeights

if TYPE_CHECKING:
    import polars as pl


class _Frequency(NamedTuple):
    """How often each class had one value, and the probability that is estimated from that."""

    # The column and the value, and under a parent also that column and its value.
    key: tuple[str, ...]
    counts: np.ndarray
    probabilities: np.ndarray


def priors(model: Model) -> "pl.DataFrame":
    import polars as pl

    labels = pl.Series(model.classes, strict=False)
    return pl.DataFrame({"class": labels, "rows": model.class_counts, "prior": model.prior})


def importances(model: Model) -> "pl.DataFrame":
    import polars as pl

    ranking = ranked_columns(model)
    rows = [(name, model.column_kinds.get(name), share) for name, share in ranking.items()]
    schema = {"column": pl.String, "kind": pl.String, "importance": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def counts(model: Model, columns: Sequence[str]) -> "pl.DataFrame":
    rows = [(entry.key, entry.counts) for entry in _frequencies(model, columns)]
    return _by_class(model, _frequency_keys(rows), rows)


def probabilities(model: Model, columns: Sequence[str]) -> "pl.DataFrame":
    rows = [(entry.key, entry.probabilities) for entry in _frequencies(model, columns)]
    return _by_class(model, _frequency_keys(rows), rows)


def means(model: Model, columns: Sequence[str]) -> "pl.DataFrame":
    rows = [(curve.columns, curve.centre) for curve in _gaussians(model, columns)]
    return _by_class(model, ["column"], rows)


def variances(model: Model, columns: Sequence[str]) -> "pl.DataFrame":
    # A Gaussian's log density falls by (scale (x - mean))^2, so variance = 1 / (2 scale^2).
    rows = [(curve.columns, 0.5 / curve.scale**2) for curve in _gaussians(model, columns)]
    return _by_class(model, ["column"], rows)


_Rows = list[tuple[tuple[str, ...], np.ndarray]]


def _frequency_keys(rows: _Rows) -> list[str]:
    has_parents = any(len(key) > 2 for key, _ in rows)
    return ["column", "value", "parent", "parent_value"] if has_parents else ["column", "value"]


def _by_class(model: Model, key_names: list[str], rows: _Rows) -> "pl.DataFrame":
    """A frame of the keys, and then a column for each class. A short key is filled with nulls."""
    import polars as pl

    class_names = unused_names(map(str, model.classes), key_names)
    schema = dict.fromkeys(key_names, pl.String) | dict.fromkeys(class_names, pl.Float64)
    cells = [(*key, *[None] * (len(key_names) - len(key)), *own.tolist()) for key, own in rows]
    return pl.DataFrame(cells, schema, orient="row")


def _own_forms(model: Model, columns: Sequence[str]) -> Iterator[Form]:
    """The form of each classic column. A table may read a parent first, and its own column last."""
    classic = classic_terms(model)
    for name in columns:
        if name in classic:
            yield from (form for form in model.forms_by_column[name] if form.columns[-1] == name)


def _gaussians(model: Model, columns: Sequence[str]) -> list[Curve]:
    curves = (form for form in _own_forms(model, columns) if isinstance(form, Curve))
    # A column that never varied has no curve to speak of.
    return [curve for curve in curves if curve.shape == "gaussian" and curve.scale.all()]


def _frequencies(model: Model, columns: Sequence[str]) -> Iterator[_Frequency]:
    terms = classic_terms(model)
    for form in _own_forms(model, columns):
        name = form.columns[-1]
        if isinstance(form, LookupTable):
            yield from _table_frequencies(form)
        elif isinstance(form, WordWeights):
            estimates = {line.name: line.values for line in terms[name].parameters(name)}
            for word, uses in zip(form.words, form.counts, strict=True):
                yield _Frequency((name, word), uses, estimates[word])


def _table_frequencies(table: LookupTable) -> Iterator[_Frequency]:
    """A classic table's evidence is log P(value | class), given the parent's value if any."""
    values = list(map(_value_names, table.axes))
    for cell in np.ndindex(*map(len, values)):
        key: tuple[str, ...] = ()
        for axis, names, position in zip(table.axes, values, cell, strict=True):
            key = (axis.column, names[position], *key)
        yield _Frequency(key, table.counts[cell], np.exp(table.evidence[cell]))


def _value_names(axis: Axis) -> list[str]:
    """The names of an axis' first cells, which are those of the values seen in training."""
    if isinstance(axis, Bins):
        # Only a Bernoulli column has bins: it is absent or present.
        return ["0", "1"]
    return list(map(str, axis.values))

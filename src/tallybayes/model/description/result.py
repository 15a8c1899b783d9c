"""The description of a model, or of one or two of its columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from tallybayes.data.names import find_column
from tallybayes.display import Block, Displayable, Paragraph
from tallybayes.errors import TallyError, tr
from tallybayes.locale import ENGLISH
from tallybayes.locale.choice import using_language
from tallybayes.model.description import frames
from tallybayes.model.description.effect_tables import (
    LINES_SHOWN,
    column_effect_blocks,
    pair_effect_table,
)
from tallybayes.model.description.overview import overview_blocks, ranked_columns, why_left_out
from tallybayes.model.description.parameters import parameter_tables
from tallybayes.model.effects import Effect, column_effects, pair_effect
from tallybayes.model.importance import ranked_interactions
from tallybayes.model.model import Model
from tallybayes.model.workings import classic_terms

if TYPE_CHECKING:
    import polars as pl


@dataclass(repr=False, eq=False)
class Description(Displayable):
    """What a model has learned. It prints, and appears in a notebook, as `show` prints it.

    Attributes
    ----------
    priors : polars.DataFrame
        `class`, `rows` and `prior`.
    importances : polars.DataFrame
        `column`, `kind` and `importance`, the most important first.
    counts, probabilities : polars.DataFrame
        For a classic model's categories and words: `column` and `value`, then a column for each
        class with the training count, or with P(value | class). Under TAN or SPODE they also
        have `parent` and `parent_value`.
    means, variances : polars.DataFrame
        For a classic model's Gaussian columns: `column`, then a column for each class.

    A frame that does not apply to the model has no rows.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> days = {"sky": ["sun", "sun", "rain", "sun"], "play": ["yes", "yes", "no", "no"]}
    >>> model = NaiveBayes(alpha=0).fit(days, "play")
    >>> model.describe("sky")
    sky          no      yes
    rain  1/2 = 0.5  0/2 = 0
    sun   1/2 = 0.5  2/2 = 1
    >>> model.describe().probabilities.rows()
    [('sky', 'rain', 0.5, 0.0), ('sky', 'sun', 0.5, 1.0)]
    """

    model: Model
    # The one or two columns that are described, or none for the whole model.
    columns: tuple[str, ...] = ()
    # What two columns say together.
    pair: Effect | None = None

    @property
    def priors(self) -> "pl.DataFrame":
        return frames.priors(self.model)

    @property
    def importances(self) -> "pl.DataFrame":
        return frames.importances(self.model)

    @property
    def counts(self) -> "pl.DataFrame":
        return frames.counts(self.model, self._names)

    @property
    def probabilities(self) -> "pl.DataFrame":
        return frames.probabilities(self.model, self._names)

    @property
    def means(self) -> "pl.DataFrame":
        return frames.means(self.model, self._names)

    @property
    def variances(self) -> "pl.DataFrame":
        return frames.variances(self.model, self._names)

    @property
    def _names(self) -> list[str]:
        return list(self.columns) or self.model.schema.used

    def blocks(self) -> list[Block]:
        if self.pair:
            return [pair_effect_table(self.model, self.pair)]
        if self.columns:
            return _column_blocks(self.model, *self.columns)
        return overview_blocks(self.model)

    def as_dict(self) -> dict[str, Any]:
        """The description as plain values, which are the same in every language.

        Returns
        -------
        dict
            What `show --json` prints, with minus infinity where that has null.
        """
        with using_language(ENGLISH):
            if len(self.columns) == 2:
                return _pair_dict(self.model, *self.columns)
            if self.columns:
                return _column_dict(self.model, *self.columns)
            return _model_dict(self.model)


def describe(model: Model, *columns: object) -> Description:
    """Describe the whole model, one column, or what two columns say together."""
    known = [column.name for column in model.schema.columns]
    names = tuple(dict.fromkeys(find_column(str(column), known) for column in columns))
    if len(names) > 2:
        raise TallyError(
            "too-many-columns",
            "{count:columns} cannot be described together.\nName one column, or two.",
            count=len(names),
        )
    return Description(model, names, pair_effect(model, *names) if len(names) == 2 else None)


def _column_blocks(model: Model, name: str) -> list[Block]:
    if name in model.schema.left_out:
        return [Paragraph(why_left_out(model, name))]
    blocks: list[Block] = [*parameter_tables(model, [name], LINES_SHOWN)]
    effects = column_effects(model, name)
    # A table of fractions says all that there is to say, but a curve needs its effect drawn.
    if effects and (not blocks or effects[0].positions is not None):
        blocks += column_effect_blocks(model, effects)
    return blocks or [Paragraph(tr("{name:q} gives no evidence.", name=name))]


def _model_dict(model: Model) -> dict[str, Any]:
    return {
        "target": model.schema.target.name,
        "settings": msgspec.to_builtins(model.settings),
        "rows": model.rows,
        "class_counts": model.by_label(model.class_counts),
        "prior": model.by_label(model.prior),
        "columns": [
            _treatment(model, name) | {"importance": share}
            for name, share in ranked_columns(model).items()
        ],
        "pairs": [{"columns": part, "effect": size} for part, size in ranked_interactions(model)],
    }


def _treatment(model: Model, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "kind": model.column_kinds.get(name),
        "left_out": model.schema.left_out.get(name),
    }


def _column_dict(model: Model, name: str) -> dict[str, Any]:
    result = _treatment(model, name)
    if term := classic_terms(model).get(name):
        result["table"] = {line.name: model.by_label(line.values) for line in term.parameters(name)}
    result["values"] = [
        {
            "value": value,
            "rows": model.by_label(counts),
            "observed_rates": model.by_label(rates),
            "evidence": model.by_label(evidence),
        }
        for effect in column_effects(model, name)
        for value, counts, rates, evidence in zip(
            effect.names[0], effect.counts, effect.observed_rates, effect.evidence, strict=True
        )
    ]
    return result


def _pair_dict(model: Model, first: str, second: str) -> dict[str, Any]:
    effect = pair_effect(model, first, second)
    down, across = effect.names
    return {
        "columns": [first, second],
        "values": [
            {"value": [down[i], across[j]], "evidence": model.by_label(effect.evidence[i, j])}
            for i, j in np.ndindex(len(down), len(across))
        ],
    }

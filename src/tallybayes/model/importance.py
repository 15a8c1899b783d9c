"""How much each column matters: its mean absolute contribution over the training rows.

Contributions are those of `Explanation.by_column`, centred over the classes and over the rows,
since evidence that is the same for every class, or for every row, tells nothing apart.
"""

import numpy as np

from tallybayes.kernels.tallies import ratio
from tallybayes.model.effects import Effect, column_effects
from tallybayes.model.explanation import shared_tables
from tallybayes.model.model import Model, once_per_model
from tallybayes.model.settings import Classic
from tallybayes.model.shapley import SharedTable
from tallybayes.model.summary import centred_over_classes, training_summary, without_infinities
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import Curve, LookupTable

# Strengths are read from effects in at most about this many ranges.
_RANGES = 256


def column_importances(model: Model) -> dict[str, float]:
    """Each input column's share of the summed strengths, in input order."""
    strengths = column_strengths(model)
    total = sum(strengths.values()) or 1.0
    return {column.name: strengths.get(column.name, 0.0) / total for column in model.schema.columns}


def feature_importances(model: Model) -> np.ndarray:
    """As `column_importances`, but for each feature where the input is a sparse matrix."""
    if model.schema.columns[0].type != "counts":
        return np.array(list(column_importances(model).values()))
    effects = column_effects(model, model.schema.columns[0].name)
    strengths = effects[0].strengths if effects else np.zeros(model.width)
    return strengths / (strengths.sum() or 1.0)


@once_per_model
def column_strengths(model: Model) -> dict[str, float]:
    """Each used column's mean absolute centred contribution, in nats."""
    return {name: _column_strength(model, name) for name in model.schema.used}


def ranked_interactions(model: Model) -> list[tuple[Columns, float]]:
    """Each set of columns that act together, strongest first, with its strength in nats."""
    squares: dict[Columns, float] = {}
    for shared in _interactions(model):
        table, part = shared.table, model.in_input_order(shared.columns)
        strength = _mean_size(model, table.evidence, table.counts.sum(-1))
        # Tables of the same columns cut them differently, so they add about as noise does.
        squares[part] = squares.get(part, 0.0) + strength**2
    return sorted(
        ((part, square**0.5) for part, square in squares.items()), key=lambda pair: -pair[1]
    )


def _interactions(model: Model) -> list[SharedTable]:
    return [shared for shared in shared_tables(model) if len(shared.columns) > 1]


def _column_strength(model: Model, name: str) -> float:
    """From the summary of the training rows, unless the tallies tell it better."""
    summary, forms = training_summary(model), model.forms_by_column[name]
    is_naive = (
        isinstance(model.settings, Classic) and len(forms) == 1 and forms[0].columns == (name,)
    )
    is_counted = is_naive and isinstance(forms[0], LookupTable)
    # More rows may have changed a curve since the summary measured it.
    is_outdated = is_naive and isinstance(forms[0], Curve) and summary.inherited
    if name in summary.strengths and not (is_counted or is_outdated):
        return summary.strengths[name]
    # The pieces are known only apart, and are added as if they were uncorrelated.
    pieces = [_effect_strength(model, effect) for effect in column_effects(model, name, _RANGES)]
    return float(np.linalg.norm(pieces + _interaction_strengths(model).get(name, [])))


def _effect_strength(model: Model, effect: Effect) -> float:
    if not effect.is_words:
        return _mean_size(model, effect.evidence, effect.rows)
    # A text's contribution is taken to be that of an average text of its class.
    uses = ratio(effect.counts, model.class_counts, 0)
    return _mean_size(model, uses.T @ without_infinities(effect.evidence), model.class_counts)


@once_per_model
def _interaction_strengths(model: Model) -> dict[str, list[float]]:
    """For each column, the size of its share of each interaction."""
    strengths: dict[str, list[float]] = {}
    for shared in _interactions(model):
        cells = list(np.nonzero(rows := shared.table.counts.sum(-1)))
        for name, shares in zip(shared.columns, shared.shares(cells), strict=True):
            strengths.setdefault(name, []).append(_mean_size(model, shares, rows[tuple(cells)]))
    return strengths


def _mean_size(model: Model, evidence: np.ndarray, rows: np.ndarray) -> float:
    """The mean absolute centred evidence, given the rows in each cell."""
    if not rows.any():
        return 0.0
    centred = centred_over_classes(evidence.reshape(rows.size, -1), model.class_counts)
    centred -= np.average(centred, 0, rows.ravel())
    return float(np.average(np.abs(centred).mean(1), weights=rows.ravel()))

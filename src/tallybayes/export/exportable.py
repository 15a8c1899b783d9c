"""What every export starts from: the model's evidence as plain forms."""

from collections.abc import Iterable

import numpy as np

from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError
from tallybayes.model.model import Model
from tallybayes.terms.forms import Categories, Curve, Density, Form, LookupTable

# Tables of more axes than this hold most of an export's numbers, so they are written shorter.
_MOST_EXACT_AXES = 2
# Rounding a thousand tables to this many decimals moves a score by less than 1e-9.
_DECIMALS = 12
# The cells of an axis that is one yes-or-no split: its two sides, and the empty cell.
SPLIT_CELLS = 3


class ExportableForms:
    """The forms of a model that has no text, sorted by their kind.

    A form that says the same of every class is left out, as it cannot change a probability.
    """

    def __init__(self, forms: Iterable[Form]) -> None:
        self.tables: list[LookupTable] = []
        self.curves: list[Curve] = []
        self.densities: list[Density] = []
        for form in forms:
            if isinstance(form, LookupTable) and form.evidence.any():
                self.tables.append(form)
            elif isinstance(form, Curve) and (form.shape != "gaussian" or form.scale.all()):
                self.curves.append(form)
            elif isinstance(form, Density) and form.weight:
                self.densities.append(form)

    def known_values(self) -> dict[str, list[Level]]:
        """For each column of categories, every value that any of the tables lists."""
        known: dict[str, dict[Level, None]] = {}
        for table in self.tables:
            for axis in table.axes:
                if isinstance(axis, Categories):
                    known.setdefault(axis.column, {}).update(dict.fromkeys(axis.values))
        return {column: list(values) for column, values in known.items()}

    def count_columns(self) -> set[str]:
        """The columns that are read as counts, in which the model refuses a negative number."""
        return {curve.column for curve in self.curves if curve.shape != "gaussian"}

    def density_families(self) -> list[list[Density]]:
        """The densities, grouped with those that fill in empty numbers in the same way."""
        families: dict[object, list[Density]] = {}
        for density in self.densities:
            arrays = density.means, density.partners, density.pulls, density.regression
            key = repr(density.numbers), density.refinement, *(each.tobytes() for each in arrays)
            families.setdefault(key, []).append(density)
        return list(families.values())


def exportable_forms(model: Model) -> ExportableForms:
    """The model's forms. A model of text or of a sparse matrix is refused."""
    columns = [model.schema.binding.columns[name] for name in model.schema.used]
    if any(column.type == "counts" for column in columns):
        raise TallyError(
            "export-matrix",
            "a model of a sparse matrix cannot be exported.\n"
            "Train on a table with a column for each number.",
        )
    if texts := [column.name for column in columns if column.type == "text"]:
        raise TallyError(
            "export-text",
            "an export cannot split text into words, and this model reads {names:list} as text.\n"
            "Train without it, or give it the kind categorical with {option}.",
            names=texts,
            option=Option("--kind", "kinds"),
        )
    return ExportableForms(model.forms)


def cells_of_values(axis: Categories, known: list[Level]) -> np.ndarray:
    """The axis's cell for each known value, then for any other value, then for an empty one."""
    cell_of = dict(zip(axis.values, axis.cells.tolist(), strict=True))
    cells = [cell_of.get(value, axis.other) for value in known]
    return np.array([*cells, axis.other, axis.size - 1])


def strides(table: LookupTable) -> list[int]:
    """For each axis, how far one of its cells moves along the flattened table."""
    sizes = [axis.size for axis in table.axes]
    return [int(np.prod(sizes[index + 1 :])) for index in range(len(sizes))]


def shortened_evidence(table: LookupTable) -> np.ndarray:
    """The table's evidence, or an equivalent that takes less room to write.

    Adding one number to every class changes no probability, so a large table is given relative
    to its first class, which then need not be written. A small table stays exact, so that the
    ties of a textbook example fall as they do in Python.
    """
    evidence = table.evidence
    if len(table.axes) <= _MOST_EXACT_AXES or not np.isfinite(evidence).all():
        return evidence
    return np.round(evidence - evidence[..., :1], _DECIMALS)


def typed_labels(classes: list[Level]) -> list[Level]:
    """The labels, all of one type as a column needs. Mixed labels become text."""
    types = set(map(type, classes))
    if len(types) == 1:
        return classes
    return [float(label) if types <= {int, float} else str(label) for label in classes]


def empty_shares(table: LookupTable) -> np.ndarray | None:
    """For a table of yes-or-no splits, the share of each axis's second cell in its empty cell.

    A boosted interaction gives an empty value a fixed average of the two sides of a split:

        evidence[empty] = evidence[0] + share * (evidence[1] - evidence[0])

    Six such axes have 729 cells, of which an export need hold only 64. The result is None for
    any other table, and for one too small to gain from this.
    """
    evidence = table.evidence
    is_splits = all(axis.size == SPLIT_CELLS for axis in table.axes)
    if not (is_splits and len(table.axes) > _MOST_EXACT_AXES and np.isfinite(evidence).all()):
        return None
    shares = []
    for axis in range(len(table.axes)):
        first, second, empty = np.moveaxis(evidence, axis, 0)
        rise, empty_rise = second - first, empty - first
        share = (rise * empty_rise).sum() / ((rise * rise).sum() or 1)
        if np.abs(empty_rise - share * rise).max() > 10.0**-_DECIMALS:
            return None
        shares.append(share)
    return np.array(shares)


def filled_cells(table: LookupTable) -> np.ndarray:
    """`shortened_evidence` without the empty cell of any axis."""
    return shortened_evidence(table)[(slice(-1),) * len(table.axes)]

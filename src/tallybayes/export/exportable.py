"""What every export starts from: the model's evidence as plain forms."""

from collections.abc import Iterable

import numpy as np

from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError
from tallybayes.model.model import Model
from tallybayes.terms.forms import Categories, Curve, Density, Form, LookupTable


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
            arrays = density.means, density.partners, density.pulls
            key = repr(density.numbers), density.refinement, *(array.tobytes() for array in arrays)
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


def typed_labels(classes: list[Level]) -> list[Level]:
    """The labels, all of one type as a column needs. Mixed labels become text."""
    types = set(map(type, classes))
    if len(types) == 1:
        return classes
    return [float(label) if types <= {int, float} else str(label) for label in classes]

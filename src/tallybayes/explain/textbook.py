"""A classic model as a textbook lays it out: its parameters, and the arithmetic for one row."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import unused_names
from tallybayes.display import Formula, Table, shortened
from tallybayes.errors import Option, tr
from tallybayes.explain.cell_names import quantity_name, shown_cell
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.classic.base import ClassicTerm, Line, fraction
from tallybayes.terms.forms import Axis, Bins, Curve, Form, LookupTable, WordWeights

if TYPE_CHECKING:
    import polars as pl

LABEL_WIDTH = 20
_CLASSES_SIDE_BY_SIDE = 6
_FEWEST_LINES = 4
# A product is also given as an exact fraction where that is short enough to check by hand.
_LARGEST_DENOMINATOR = 10**4


def prior_line(model: Model) -> Line:
    """Each class's prior, with the fraction that gives it."""
    settings, counts = model.settings, model.class_counts
    # A class that was declared but has no rows has a prior of zero, and takes no share.
    classes = int((counts > 0).sum())
    formulas = [""] * len(counts)
    if isinstance(settings, Classic) and settings.prior == "uniform":
        formulas = [f"1/{classes}" if count else "" for count in counts]
    elif isinstance(settings, Classic) and isinstance(settings.prior, str):
        alpha = settings.alpha if settings.prior == "smoothed" else 0
        formulas = [
            fraction(count, counts.sum(), alpha, classes) if count else "" for count in counts
        ]
    return Line(tr("prior"), model.prior, formulas)


def classic_terms(model: Model) -> dict[str, ClassicTerm]:
    """Each column's term, in the order of the columns."""
    terms = {
        name: term
        for term in model.scoring_terms
        if isinstance(term, ClassicTerm)
        for name in term.columns
    }
    return {name: terms[name] for name in model.schema.used if name in terms}


# The parameters, as tables


def prior_table(model: Model) -> Table:
    return _table(model, "", [prior_line(model)], 1)


def parameter_tables(model: Model, columns: Sequence[str], most_lines: int) -> list[Table]:
    """A table for each of these columns that has a classic term."""
    terms = classic_terms(model)
    return [
        _table(model, name, terms[name].parameters(name), most_lines)
        for name in columns
        if name in terms
    ]


def more_lines(hidden: int) -> list[str]:
    """What to say below a table that was cut short."""
    if not hidden:
        return []
    source = Option("`show MODEL COL --json`", "describe(column).as_dict()")
    return [tr("... and {hidden:,} more; {source} has all.", hidden=hidden, source=source)]


def _table(model: Model, title: str, lines: list[Line], most_lines: int) -> Table:
    """The classes stand side by side if they are few, and otherwise one below another."""
    labels = [shortened(label, LABEL_WIDTH) for label in model.classes]
    if len(labels) <= _CLASSES_SIDE_BY_SIDE:
        shown = lines[:most_lines]
        rows = [[shortened(line.name), *_equations(line)] for line in shown]
        return Table([shortened(title), *labels], rows, below=more_lines(len(lines) - len(shown)))
    shown = lines[: max(most_lines * _CLASSES_SIDE_BY_SIDE // len(labels), _FEWEST_LINES)]
    rows = [
        [shortened(line.name), label, equation]
        for line in shown
        for label, equation in zip(labels, _equations(line), strict=True)
    ]
    header = [shortened(title), tr("class"), ""]
    return Table(header, rows, left=(0, 1), below=more_lines(len(lines) - len(shown)))


def _equations(line: Line) -> list[str]:
    return [
        _equation(formula, f"{value:.6g}")
        for formula, value in zip(line.formulas, line.values, strict=True)
    ]


def _equation(formula: str, value: str) -> str:
    return Formula(f"{formula} = {value}" if formula else value)


# One row's arithmetic


def arithmetic(
    model: Model, row: Batch, scores: np.ndarray, probabilities: np.ndarray, shown: list[int]
) -> Table:
    """For the `shown` classes: the prior, each factor, their product, and the posterior."""
    factors = workings(model, row)
    curves = {_title(curve.column, row): curve for curve in _gaussians(model, model.schema.used)}
    header = ["", *(shortened(model.classes[k]) for k in shown)]
    products = (_equation(exact_product(factors, k), number_from_log(scores[k])) for k in shown)
    totals = [
        [tr("product"), *products],
        [tr("posterior"), *(f"{probabilities[k]:.6f}" for k in shown)],
    ]
    equations, figures, sources, steps = [], [], [], []
    for name, logs, formulas in factors:
        title, values = shortened(name, 60), [number_from_log(logs[k]) for k in shown]
        figures.append([title, *values])
        if curve := curves.get(name):
            own = [_normal_step(curve, row, k, model.classes[k], logs[k]) for k in shown]
            steps += [title, *(f"  {step}" for step in own)]
        else:
            own = [_equation(formulas[k], value) for k, value in zip(shown, values, strict=True)]
            sources.append([title, *(Formula(formulas[k]) for k in shown)])
        equations.append([title, *own])
    # On a narrow screen the classes stay side by side, and the formulas follow apart.
    narrow = [
        Table(header, figures + totals),
        Table(header, sources, above=[tr("Where those factors come from:")], below=steps),
    ]
    return Table(header, equations + totals, narrow=narrow)


def workings(model: Model, row: Batch) -> list[Line]:
    """The factors whose product is the first row's joint score. Their values are logs."""
    factors: dict[str, list[Line]] = {}
    for term in dict.fromkeys(classic_terms(model).values()):
        factors |= term.workings(row)
    lines = [prior_line(model)._replace(values=model.base)]
    for column in model.schema.used:
        lines += [
            line._replace(name=_title(column, row, line.name)) for line in factors.get(column, ())
        ]
    return lines


def _title(column: str, row: Batch, factor: str = "") -> str:
    """A factor is of one word of a text, or of a cell, perhaps given its parent's cell."""
    if factor and not factor.startswith("| "):
        return f"{column}: {factor}"
    return f"{column} = {shown_cell(row.cells(column)[0])} {factor}".rstrip()


def _normal_step(curve: Curve, row: Batch, k: int, label: object, log: float) -> str:
    """Such as p(0.697 | yes) = 1.959 (μ = 0.574, σ = 0.129), for class k."""
    mean, quantity = curve.centre[k], curve.quantity
    return tr(
        "p({value} | {label}) = {density} (μ = {mean}, σ = {deviation})",
        value=shown_cell(row.cells(curve.column)[0]),
        label=shortened(label, LABEL_WIDTH),
        density=_few_digits(math.exp(log)) if log > -9 else number_from_log(log),
        mean=_few_digits(mean) if quantity == "number" else quantity_name(mean, quantity),
        deviation=_few_digits(variances(curve)[k] ** 0.5),
    )


def _few_digits(number: float) -> str:
    """Three decimals, as textbooks have them, or three digits of a smaller number.

    >>> [_few_digits(number) for number in (1.959012, 0.57375, 0.06622)]
    ['1.959', '0.574', '0.0662']
    """
    return f"{number:.3f}" if 0.1 <= abs(number) < 1e9 else f"{number:.3g}"


def exact_product(factors: list[Line], class_index: int) -> str:
    """One class's product as a fraction in its lowest terms, or "" if it is not a short one."""
    product = Fraction(1)
    for line in factors:
        if "/" not in line.formulas[class_index] or line.values[class_index] > 1:
            return ""
        value = math.exp(line.values[class_index])
        factor = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
        if not math.isclose(factor, value, rel_tol=1e-14):
            return ""
        product *= factor
    return str(product) if 1 < product.denominator < _LARGEST_DENOMINATOR**2 else ""


def number_from_log(log: float) -> str:
    """The number with this log, even where it is too small for a float.

    >>> number_from_log(math.log(0.25)), number_from_log(-1000)
    ('0.250000', '5.07596e-435')
    """
    if log == -math.inf:
        return "0"
    if math.log(1e-3) <= log < math.log(1e6):
        return f"{math.exp(log):.6f}"
    exponent = math.floor(log / math.log(10))
    # Rounding may carry the digits up to 10, and so into the exponent.
    digits, carry = f"{math.exp(log - exponent * math.log(10)):.5e}".split("e")
    return f"{digits}e{exponent + int(carry):+03}"


# The parameters, as polars frames whose column names are the same in every language


def frequency_frame(model: Model, columns: Sequence[str], counted: bool) -> "pl.DataFrame":
    """For each category and word: its training count, or else its probability."""
    rows: list[tuple[tuple[str, ...], np.ndarray]] = []
    for form in _own_forms(model, columns):
        if isinstance(form, LookupTable):
            # The evidence is log P(value | class), given the parent's value if there is one.
            figures = form.counts if counted else np.exp(form.evidence)
            for cell in product(*map(_named_cells, form.axes)):
                places, keys = zip(*cell, strict=True)
                rows.append((sum(reversed(keys), ()), figures[places]))
        elif isinstance(form, WordWeights):
            lines = classic_terms(model)[form.column].parameters(form.column)
            estimates = {line.name: line.values for line in lines}
            for word, uses in zip(form.words, form.counts, strict=True):
                rows.append(((form.column, word), uses if counted else estimates[word]))
    parents = ["parent", "parent_value"] if any(len(key) > 2 for key, _ in rows) else []
    return _by_class(model, ["column", "value", *parents], rows)


def _named_cells(axis: Axis) -> list[tuple[int, tuple[str, str]]]:
    """The cells of the values seen in training. Only a Bernoulli column has bins: 0 and 1."""
    values = (0, 1) if isinstance(axis, Bins) else axis.values
    return [(cell, (axis.column, str(value))) for cell, value in enumerate(values)]


def gaussian_frame(
    model: Model, columns: Sequence[str], parameter: Callable[[Curve], np.ndarray]
) -> "pl.DataFrame":
    rows = [(curve.columns, parameter(curve)) for curve in _gaussians(model, columns)]
    return _by_class(model, ["column"], rows)


def variances(curve: Curve) -> np.ndarray:
    """A Gaussian's log density falls by (scale (x - mean))^2, so variance = 1 / (2 scale^2)."""
    return 0.5 / curve.scale**2


def _by_class(
    model: Model, key_names: list[str], rows: list[tuple[tuple[str, ...], np.ndarray]]
) -> "pl.DataFrame":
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
    normal = [name for name in columns if model.column_kinds.get(name) == "gaussian"]
    curves = (form for form in _own_forms(model, normal) if isinstance(form, Curve))
    # A column that never varied has no curve to speak of.
    return [curve for curve in curves if curve.scale.all()]

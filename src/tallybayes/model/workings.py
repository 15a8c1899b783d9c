"""A classic model's arithmetic, as a textbook lays it out."""

import math
from fractions import Fraction

from tallybayes.data.batch import Batch
from tallybayes.errors import tr
from tallybayes.model.model import Model
from tallybayes.model.reasons import shown_cell
from tallybayes.model.settings import Classic
from tallybayes.terms.classic.base import ClassicTerm, Line, fraction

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


def workings(model: Model, row: Batch) -> list[Line]:
    """The factors whose product is the first row's joint score. Their values are logs."""
    factors: dict[str, list[Line]] = {}
    for term in dict.fromkeys(classic_terms(model).values()):
        factors |= term.workings(row)
    lines = [prior_line(model)._replace(values=model.base)]
    for column in model.schema.used:
        lines += [line._replace(name=_title(column, line, row)) for line in factors.get(column, ())]
    return lines


def _title(column: str, factor: Line, row: Batch) -> str:
    """A factor is of one word of a text, or of a cell, perhaps given its parent's cell."""
    if factor.name and not factor.name.startswith("| "):
        return f"{column}: {factor.name}"
    return f"{column} = {shown_cell(row.cells(column)[0])} {factor.name}".rstrip()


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

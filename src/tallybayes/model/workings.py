"""A classic model's arithmetic, as a textbook lays it out."""

from tallybayes.data.batch import Batch
from tallybayes.model.explanation import shown_cell
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.base import ClassicTerm, Line, fraction


def prior_line(model: Model) -> Line:
    settings, counts = model.settings, model.class_counts
    formulas = [""] * len(counts)
    if isinstance(settings, Classic) and settings.prior == "uniform":
        formulas = [f"1/{len(counts)}"] * len(counts)
    elif isinstance(settings, Classic) and isinstance(settings.prior, str):
        alpha = settings.alpha if settings.prior == "smoothed" else 0
        formulas = [fraction(count, counts.sum(), alpha, len(counts)) for count in counts]
    return Line("prior", model.prior, formulas)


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
    lines = [prior_line(model)._replace(values=model.base)]
    factors: dict[str, list[Line]] = {}
    for term in dict.fromkeys(classic_terms(model).values()):
        factors |= term.workings(row)
    for name in model.schema.used:
        for line in factors.get(name, ()):
            title = (
                f"{name}: {line.name}"
                if line.name
                else f"{name} = {shown_cell(row.cells(name)[0])}"
            )
            lines.append(line._replace(name=title))
    return lines

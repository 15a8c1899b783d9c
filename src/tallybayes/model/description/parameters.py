"""A classic model's parameters: the priors, the conditional probabilities, and the curves."""

from collections.abc import Sequence

from tallybayes.display import Table, shortened
from tallybayes.errors import Option, tr
from tallybayes.model.model import Model
from tallybayes.model.workings import classic_terms, prior_line
from tallybayes.terms.classic.base import Line

CLASSES_SIDE_BY_SIDE = 6
LABEL_WIDTH = 20
_FEWEST_LINES = 4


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
    if len(labels) <= CLASSES_SIDE_BY_SIDE:
        shown = lines[:most_lines]
        rows = [[shortened(line.name), *_equations(line)] for line in shown]
        return Table([shortened(title), *labels], rows, below=more_lines(len(lines) - len(shown)))
    shown = lines[: max(most_lines * CLASSES_SIDE_BY_SIDE // len(labels), _FEWEST_LINES)]
    rows = [
        [shortened(line.name), label, equation]
        for line in shown
        for label, equation in zip(labels, _equations(line), strict=True)
    ]
    header = [shortened(title), tr("class"), ""]
    return Table(header, rows, left=(0, 1), below=more_lines(len(lines) - len(shown)))


def _equations(line: Line) -> list[str]:
    return [
        f"{formula} = {value:.6g}" if formula else f"{value:.6g}"
        for formula, value in zip(line.formulas, line.values, strict=True)
    ]

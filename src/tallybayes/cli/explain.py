"""The explain command: the evidence as bars and, for a classic model, the textbook's arithmetic."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from tallybayes.cli.console import bar, note, print_json, print_table, say, shortened
from tallybayes.cli.options import DETECT, FileOptions, Json, ModelFile
from tallybayes.cli.reading import open_data, open_model
from tallybayes.errors import TallyError, counted, not_found, quoted

if TYPE_CHECKING:
    from tallybayes.data.batch import Batch
    from tallybayes.model.explanation import Explanation
    from tallybayes.model.model import Model
    from tallybayes.terms.base import Line

_REASONS_SHOWN = 12
_CLASSES_SHOWN = 4
_BAR_WIDTH = 12
# A product is also given as an exact fraction where that is short enough to check by hand.
_LARGEST_DENOMINATOR = 10**4


def explain(
    model: ModelFile,
    /,
    *query: Annotated[
        str, Parameter(metavar="COL=VALUE", help="A cell. A column left out gives no evidence.")
    ],
    data: Annotated[str | None, Parameter(metavar="FILE", help="Take the row from here.")] = None,
    row: Annotated[
        int | None,
        Parameter(help="Which row of the data, from 1.", validator=validators.Number(gte=1)),
    ] = None,
    as_json: Json = False,
    files: FileOptions = DETECT,
) -> None:
    """Show why one row gets its answer.

    For example:

        tallybayes explain buys.json '年龄=<=30' 收入=中 是否学生=是 信誉=中
        tallybayes explain churn.json --data new.csv --row 12
    """
    if bool(query) == (data is not None) or (data is None) != (row is None):
        raise TallyError(
            "explain needs one row.\nWrite its cells as COL=VALUE, or give --data FILE --row N."
        )
    fitted = open_model(model)
    import numpy as np

    from tallybayes.model import explanation as explaining
    from tallybayes.model.settings import Classic

    if data is not None and row is not None:
        batch, unknown = _row_of_file(fitted, data, row, files), set[str]()
    else:
        batch, unknown = _row_of_query(fitted, query)
    found = explaining.explain(fitted, batch, unknown)
    remarks = fitted.score(batch, np.empty_like(found.scores))
    remarks.undecided = int(np.isneginf(found.scores).all())
    note(*remarks.notes())
    if as_json:
        print_json(_as_json(found))
        return
    best = np.argsort(-found.probabilities[0], kind="stable")[:_CLASSES_SHOWN].tolist()
    if isinstance(fitted.settings, Classic):
        _print_arithmetic(found, sorted(best))
        say()
    shares = (f"P({shortened(found.classes[k])}) = {found.probabilities[0, k]:.6f}" for k in best)
    say(f"Prediction: {found.classes[best[0]]}")
    say(", ".join(shares) + (", ..." if len(found.classes) > len(best) else ""))
    if len(best) > 1 and not remarks.undecided:
        say()
        _print_bars(found)


def _row_of_query(model: "Model", query: Sequence[str]) -> tuple["Batch", set[str]]:
    """The row, and the columns that it leaves out."""
    import polars as pl

    from tallybayes.data.cells import read_cells
    from tallybayes.data.frames import as_batch
    from tallybayes.data.spelling import Matcher

    rules, names, cells = (
        model.schema.file_columns,
        [column.name for column in model.schema.columns],
        {},
    )
    matcher = Matcher(names, fold=True)
    for text in query:
        # A name may itself hold an equals sign, and so may a value.
        cuts = [at for at, character in enumerate(text) if character in "=＝"]
        if not cuts:
            raise TallyError(
                f"{quoted(text)} is not of the form COL=VALUE.\n"
                "Put quotes around a cell with spaces, < or >, as in 'age=<=30'."
            )
        places = matcher.find([text[:cut] for cut in cuts])
        if (places < 0).all():
            raise not_found("column", text[: cuts[0]], names)
        first = int((places >= 0).argmax())
        if (name := names[places[first]]) in cells:
            raise TallyError(f"the query gives {quoted(name)} twice.\nKeep one value.")
        cells[name] = text[cuts[first] + 1 :]
    typed = {
        column.name: read_cells(pl.Series([cells.get(column.name)], dtype=pl.String), column)
        for column in rules
    }
    frame = pl.DataFrame({name: typed.get(name, pl.Series([None])) for name in names})
    return model.schema.bind(as_batch(frame)), set(names) - set(cells)


def _row_of_file(model: "Model", path: str, row: int, options: FileOptions) -> "Batch":
    from tallybayes.data.frames import as_batch
    from tallybayes.io.file_inputs import files_like

    typed, before = files_like(open_data([path], options), model.schema), 0
    note(*typed.notes)
    for part in typed.parts:
        frame = part.read()
        if row <= before + frame.height:
            return model.schema.bind(as_batch(frame.slice(row - before - 1, 1)))
        before += frame.height
    raise TallyError(
        f"{path} has {counted(before, 'row')}, so there is no row {row:,}.\n"
        "Count from 1, below the header."
    )


def _as_json(found: "Explanation") -> dict[str, Any]:
    by_label = found.model.by_label
    parts = zip(found.parts, found.contributions[0], found.training_rows[0], strict=True)
    return {
        "prediction": str(found.classes[found.probabilities[0].argmax()]),
        "probabilities": by_label(found.probabilities[0]),
        "log_joint": by_label(found.scores[0]),
        "base": by_label(found.base),
        "contributions": [
            {"columns": part, "evidence": by_label(evidence), "training_rows": rows}
            for part, evidence, rows in parts
        ],
        "reasons": [reason._asdict() for reason in found.reasons(_REASONS_SHOWN, against=True)[0]],
    }


def _print_arithmetic(found: "Explanation", shown: list[int]) -> None:
    from tallybayes.model.workings import workings

    lines = workings(found.model, found.batch)
    rows = [
        [shortened(line.name), *(_equation(line.formulas[k], line.values[k]) for k in shown)]
        for line in lines
    ]
    rows.append(["product", *(_equation(_exact(lines, k), found.scores[0, k]) for k in shown)])
    rows.append(["posterior", *(f"{found.probabilities[0, k]:.6f}" for k in shown)])
    print_table(["", *(shortened(found.classes[k]) for k in shown)], rows)


def _equation(formula: str, log: float) -> str:
    if log == -math.inf:
        number = "0"
    elif math.log(1e-3) <= log < math.log(1e6):
        number = f"{math.exp(log):.6f}"
    else:
        # From the log, since a product of many factors is too small for a float.
        exponent = math.floor(log / math.log(10))
        number = f"{math.exp(log - exponent * math.log(10)):.5f}e{exponent:+03}"
    return f"{formula} = {number}" if formula else number


def _exact(lines: list["Line"], k: int) -> str:
    product = Fraction(1)
    for line in lines:
        value = math.exp(min(line.values[k], 1))
        factor = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
        if "/" not in line.formulas[k] or abs(factor - value) > 1e-14 * value:
            return ""
        product *= factor
    return str(product) if 1 < product.denominator < _LARGEST_DENOMINATOR**2 else ""


def _print_bars(found: "Explanation") -> None:
    answer, rival = (int(side[0]) for side in found.rivals())
    reasons = found.reasons(len(found.parts), against=True)[0]
    entries = [("base", found.base[answer] - found.base[rival], float(found.model.rows))]
    entries += sorted(reasons[:_REASONS_SHOWN], key=lambda reason: -reason.strength)
    if rest := reasons[_REASONS_SHOWN:]:
        entries.append((f"{len(rest):,} weaker", sum(reason.strength for reason in rest), 0))
    longest = max((abs(size) for _, size, _ in entries if math.isfinite(size)), default=0) or 1
    names = (shortened(found.classes[k], _BAR_WIDTH) for k in (rival, answer))
    print_table(
        ["evidence", *(f"for {name}" for name in names), "log odds", "training rows"],
        (
            [
                shortened(text, 60),
                bar(max(-size, 0) / longest, _BAR_WIDTH, "dark_orange"),
                bar(max(size, 0) / longest, _BAR_WIDTH),
                f"{size:+.2f}",
                f"{rows:,.0f}" if rows else "",
            ]
            for text, size, rows in entries
        ),
        left=(0, 2),
    )

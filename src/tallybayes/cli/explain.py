"""The explain command."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import (
    AS_TEXT,
    DETECT,
    LIKELIEST,
    WHOLE,
    DecisionOptions,
    FileOptions,
    ModelFile,
    PrintOptions,
    between,
)
from tallybayes.cli.reading import open_data, open_model
from tallybayes.errors import TallyError, tr

if TYPE_CHECKING:
    from tallybayes.data.batch import Batch
    from tallybayes.model.model import Model


def explain(
    model: ModelFile,
    /,
    *query: Annotated[
        str,
        Parameter(
            metavar="[COL=]VALUE",
            help="The row's cells, by name or in the columns' order. "
            "A column left out gives no evidence.",
        ),
    ],
    data: Annotated[str | None, Parameter(metavar="FILE", help="Take the row from here.")] = None,
    row: Annotated[
        int | None, WHOLE, Parameter(help="Which row of the data, from 1.", validator=between(1))
    ] = None,
    allow_unseen: Annotated[
        bool, Parameter(help="Accept a category that training never saw.")
    ] = False,
    printing: PrintOptions = AS_TEXT,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
) -> None:
    """Show why one row gets its answer.

    For example:

        tallybayes explain buys.json "年龄=<=30" 收入=中 是否学生=是 信誉=中
        tallybayes explain buys.json "年龄：<=30，收入：中，是否学生：是，信誉：中"
        tallybayes explain buys.json "(<=30, 中, 是, 中)" --loss losses.csv
        tallybayes explain churn.json --data new.csv --row 12
    """
    if bool(query) == (data is not None) or (data is None) != (row is None):
        raise TallyError(
            "no-row",
            "explain needs one row.\nWrite its cells as COL=VALUE, or give --data FILE --row N.",
        )
    fitted = open_model(model)
    from tallybayes.explain.explanation import Answer, Explanation
    from tallybayes.explain.query import read_query
    from tallybayes.kernels.compiler import uncompiled_if_few

    rule = decision.rule(fitted.classes).without_empty_classes(fitted.class_counts)
    if data is not None and row is not None:
        batch, unknown = _row_of_file(fitted, data, row, files), set[str]()
    else:
        batch, unknown, notes = read_query(fitted, query, allow_unseen)
        note(*notes)
    explanation = Explanation(fitted, batch, unknown)
    # One row is done sooner without the compiler.
    with uncompiled_if_few(1):
        remarks = fitted.probabilities(batch, explanation.scores.copy())
        remarks.cells = fitted.coverage.inspect(batch)
        note(*remarks.notes())
        if not explanation.contributions.any():
            note(tr("The model knows nothing about this row's values, so the base alone decides."))
        answer = Answer(explanation, rule)
        printing.show(answer.blocks, answer.as_dict)


def _row_of_file(model: "Model", path: str, row: int, options: FileOptions) -> "Batch":
    from tallybayes.io.file_inputs import files_like

    files = open_data([path], options, like=model.schema, classes=model.classes)
    typed = files_like(files, model.schema)
    note(*typed.notes)
    rows_before = 0
    for part in typed.parts:
        frame = part.read()
        if row <= rows_before + frame.height:
            return model.schema.read(frame.slice(row - rows_before - 1, 1))
        rows_before += frame.height
    raise TallyError(
        "no-such-row",
        "{path} has {rows:rows}, so there is no row {row:,}.\nCount from 1, below the header.",
        path=path,
        rows=rows_before,
        row=row,
    )

"""The explain command."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, print_blocks, print_json
from tallybayes.cli.options import (
    DETECT,
    LIKELIEST,
    WHOLE,
    DecisionOptions,
    FileOptions,
    Json,
    ModelFile,
    between,
)
from tallybayes.cli.reading import open_data, open_model
from tallybayes.errors import TallyError, tr

if TYPE_CHECKING:
    from tallybayes.data.batch import Batch
    from tallybayes.decisions import DecisionRule
    from tallybayes.model.explanation import Explanation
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
    as_json: Json = False,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
) -> None:
    """Show why one row gets its answer.

    For example:

        tallybayes explain buys.json '年龄=<=30' 收入=中 是否学生=是 信誉=中
        tallybayes explain buys.json '<=30' 中 是 中 --loss losses.csv
        tallybayes explain churn.json --data new.csv --row 12
    """
    if bool(query) == (data is not None) or (data is None) != (row is None):
        raise TallyError(
            "no-row",
            "explain needs one row.\nWrite its cells as COL=VALUE, or give --data FILE --row N.",
        )
    fitted = open_model(model)
    import numpy as np

    from tallybayes.model.coverage import far_value_notes
    from tallybayes.model.explanation import explain as explain_rows
    from tallybayes.model.explanation_display import row_blocks
    from tallybayes.model.settings import Classic

    rule = decision.rule(fitted.classes).without_empty_classes(fitted.class_counts)
    if data is not None and row is not None:
        batch, unknown = _row_of_file(fitted, data, row, files), set[str]()
    else:
        from tallybayes.cli.query import read_query

        counts_unseen = isinstance(fitted.settings, Classic) and fitted.settings.unseen == "count"
        batch, unknown, notes = read_query(fitted, query, allow_unseen or counts_unseen)
        note(*notes)
    explanation = explain_rows(fitted, batch, unknown)
    remarks = fitted.score(batch, np.empty_like(explanation.scores))
    remarks.undecided = int(np.isneginf(explanation.scores).all())
    note(*remarks.notes(), *far_value_notes(fitted, batch))
    if not explanation.contributions.any():
        note(tr("The model knows nothing about this row's values, so the base alone decides."))
    if as_json:
        print_json(_as_json(explanation, rule))
    else:
        print_blocks(row_blocks(explanation, rule))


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


def _as_json(explanation: "Explanation", rule: "DecisionRule") -> dict[str, object]:
    from tallybayes.model.explanation_display import REASONS_SHOWN

    by_label = explanation.model.by_label
    chosen = rule.decide(explanation.probabilities)
    parts = zip(
        explanation.parts, explanation.contributions[0], explanation.training_rows[0], strict=True
    )
    reasons = explanation.reasons(REASONS_SHOWN, chosen, against=True)[0]
    result: dict[str, object] = {
        "prediction": str(explanation.classes[chosen[0]]),
        "probabilities": by_label(explanation.probabilities[0]),
        "log_joint": by_label(explanation.scores[0]),
        "base": by_label(explanation.base),
        "contributions": [
            {"columns": columns, "evidence": by_label(evidence), "training_rows": rows}
            for columns, evidence, rows in parts
        ],
        "reasons": [reason._asdict() for reason in reasons],
    }
    if rule.losses is not None:
        result["risks"] = by_label(rule.risks(explanation.probabilities)[0])
    return result

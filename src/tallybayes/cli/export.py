"""The export command."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from tallybayes.cli.console import note, print_blocks
from tallybayes.cli.options import LIKELIEST, WHOLE, DecisionOptions, ModelFile
from tallybayes.cli.reading import check_output_file, open_model
from tallybayes.display import safe
from tallybayes.errors import TallyError, tr

if TYPE_CHECKING:
    from tallybayes.model.model import Model


@Parameter(name="*", group=Group("Scorecard"))
@dataclass(frozen=True, kw_only=True)
class ScorecardOptions:
    label: Annotated[
        str | None, Parameter(name="--points-for", metavar="LABEL", allow_leading_hyphen=True)
    ] = None
    """The label whose odds rise with the score. By default, the commoner one."""
    base_score: Annotated[float, Parameter(metavar="POINTS")] = 600
    """The score that stands for the base odds."""
    base_odds: Annotated[float, Parameter(metavar="ODDS")] = 50
    """The odds, to 1, at the base score."""
    points_to_double: Annotated[float, Parameter(metavar="POINTS")] = 20
    """The points that double the odds."""
    max_bins: Annotated[int, WHOLE, Parameter(metavar="N")] = 12
    """The most lines for one column."""


_USUAL_SCALE = ScorecardOptions()


def export(
    model: ModelFile,
    /,
    *,
    sql: Annotated[
        str | None, Parameter(metavar="DIALECT", help="Write a query: sqlite, duckdb or postgres.")
    ] = None,
    table: Annotated[
        str | None, Parameter(metavar="NAME", help="The table that the query scores.")
    ] = None,
    onnx: Annotated[bool, Parameter(help="Write an ONNX model.")] = False,
    matrix: Annotated[
        bool,
        Parameter(
            help="Give the ONNX model one input for all numbers, and one for all categories."
        ),
    ] = False,
    scorecard: Annotated[bool, Parameter(help="Write a table of points, as CSV or Excel.")] = False,
    markdown: Annotated[bool, Parameter(help="Print the scorecard as Markdown.")] = False,
    output: Annotated[
        Path | None,
        Parameter(
            alias="-o", help="The file to write. Without it, a query or scorecard is printed."
        ),
    ] = None,
    decision: DecisionOptions = LIKELIEST,
    card: ScorecardOptions = _USUAL_SCALE,
) -> None:
    """Write a model as an SQL query, an ONNX model or a scorecard.

    For example:

        tallybayes export churn.json --sql postgres --table customers > score.sql
        tallybayes export churn.json --onnx -o churn.onnx
        tallybayes export credit.json --scorecard -o card.xlsx
    """
    if (sql is not None) + onnx + scorecard != 1:
        raise TallyError(
            "export-format",
            "export writes one format.\nChoose --sql DIALECT, --onnx or --scorecard.",
        )
    if sql is None and (table is not None or decision != LIKELIEST):
        raise _stray_options("--sql", ["--table", "--cost", "--loss", "--threshold"])
    if matrix and not onnx:
        raise _stray_options("--onnx", ["--matrix"])
    if not scorecard and (markdown or card != _USUAL_SCALE):
        flags = ["--points-for", "--base-score", "--base-odds", "--points-to-double", "--max-bins"]
        raise _stray_options("--scorecard", [*flags, "--markdown"])

    if sql is not None:
        if table is None:
            raise TallyError(
                "export-no-table", "a query needs a table to score.\nAdd --table NAME."
            )
        check_output_file(output, "sql")
        _export_query(open_model(model), table, sql, decision, output)
    elif onnx:
        if output is None:
            raise TallyError("export-no-output", "an ONNX model needs a file.\nAdd -o model.onnx.")
        check_output_file(output, "onnx")
        _export_onnx(open_model(model), matrix, output)
    else:
        check_output_file(output, "table")
        _export_scorecard(open_model(model), card, markdown, output)
    if output is not None:
        note(tr("Saved {path}", path=output))


def _stray_options(export_flag: str, flags: list[str]) -> TallyError:
    return TallyError(
        "export-stray-option",
        "only {export_flag} takes {flags:join}.\nLeave that out, or export with {export_flag}.",
        flags=flags,
        export_flag=export_flag,
    )


def _export_query(
    model: "Model", table: str, dialect: str, decision: DecisionOptions, output: Path | None
) -> None:
    from tallybayes.export.sql import write_query

    query = write_query(
        model, table, dialect, costs=decision.costs(), threshold=decision.thresholds()
    )
    if output is not None:
        _write(f"{query.text}\n".encode(), output)
    elif sys.stdout.isatty() and any(safe(line) != line for line in query.text.split("\n")):
        # A value is written with CHR, but SQL has no such spelling for a name.
        raise TallyError(
            "export-control-characters",
            "a column or label has a control character in its name, "
            "so the query cannot be shown on a terminal.\nWrite it to a file with -o.",
        )
    else:
        print(query.text)
    note(*query.notes)


def _export_onnx(model: "Model", matrix: bool, output: Path) -> None:
    from tallybayes.export.onnx import to_onnx

    _write(to_onnx(model, matrix=matrix).SerializeToString(), output)


def _export_scorecard(
    model: "Model", options: ScorecardOptions, markdown: bool, output: Path | None
) -> None:
    from tallybayes.export.scorecard import make_scorecard

    card = make_scorecard(model, **asdict(options))
    if output is not None:
        card.save(output)
    if markdown:
        print(card.to_markdown())
    else:
        print_blocks(card.blocks() if output is None else [card.summary()])


def _write(content: bytes, output: Path) -> None:
    from tallybayes.io.destinations import atomic_write

    with atomic_write(output) as temporary:
        temporary.write_bytes(content)

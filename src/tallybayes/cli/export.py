"""The export command."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from tallybayes.cli.console import note, print_blocks
from tallybayes.cli.options import LIKELIEST, WHOLE, DecisionOptions, ModelFile
from tallybayes.cli.reading import check_output_file, open_model
from tallybayes.display import safe
from tallybayes.errors import TallyError, tr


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

    if sql is not None and table is None:
        raise TallyError("export-no-table", "a query needs a table to score.\nAdd --table NAME.")
    if onnx and output is None:
        raise TallyError("export-no-output", "an ONNX model needs a file.\nAdd -o model.onnx.")
    check_output_file(output, "onnx" if onnx else "table" if scorecard else "sql")

    if sql is not None and table is not None:
        from tallybayes.export.sql import write_query

        costs, threshold = decision.costs(), decision.thresholds()
        query = write_query(open_model(model), table, sql, costs=costs, threshold=threshold)
        if output:
            _write(f"{query.text}\n".encode(), output)
        else:
            _print_query(query.text)
        note(*query.notes)
    elif onnx and output:
        from tallybayes.export.onnx import to_onnx

        _write(to_onnx(open_model(model), matrix=matrix).SerializeToString(), output)
    else:
        from tallybayes.export.scorecard import Scorecard

        points = Scorecard(open_model(model), **asdict(card))
        if output:
            points.save(output)
        if markdown:
            print(points.to_markdown())
        else:
            print_blocks([points.summary()] if output else points.blocks())
    if output:
        note(tr("Saved {path}", path=output))


def _stray_options(export_flag: str, flags: list[str]) -> TallyError:
    return TallyError(
        "export-stray-option",
        "only {export_flag} takes {flags:join}.\nLeave that out, or export with {export_flag}.",
        flags=flags,
        export_flag=export_flag,
    )


def _print_query(text: str) -> None:
    # A value is written with CHR, but SQL has no such spelling for a name.
    if sys.stdout.isatty() and any(safe(line) != line for line in text.split("\n")):
        raise TallyError(
            "export-control-characters",
            "a column or label has a control character in its name, "
            "so the query cannot be shown on a terminal.\nWrite it to a file with -o.",
        )
    print(text)


def _write(content: bytes, output: Path) -> None:
    from tallybayes.io.destinations import atomic_write

    with atomic_write(output) as temporary:
        temporary.write_bytes(content)

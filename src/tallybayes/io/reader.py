"""The one reader: files of any format become one table.

paths -> `formats` -> chunks of cells -> `TableFiles` -> `TypedFiles` -> parts, or one frame
"""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.parsing import refuse_forked_polars
from tallybayes.data.schema import DateOrder, DecimalMark
from tallybayes.data.spelling import trimmed
from tallybayes.errors import TallyError, TallyWarning
from tallybayes.io.formats import open_each
from tallybayes.io.labels_file import with_labels
from tallybayes.io.options import ReadOptions
from tallybayes.io.storage import StrPath, expand_wildcards
from tallybayes.io.table_files import TableFiles

_DETECT = ReadOptions()


def read_table(
    paths: StrPath | Sequence[StrPath],
    *,
    like: object = None,
    encoding: str | None = None,
    separator: str | None = None,
    quotes: bool | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    sheet: str | int | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    missing: Sequence[str] = (),
    not_missing: Sequence[str] = (),
    case_sensitive: bool = False,
) -> pl.DataFrame:
    """Read files into a typed table, as the command line reads them.

    The format is told from the content: CSV and its kin, Excel, Parquet, JSON, ARFF, libsvm,
    fastText, Orange, a Markdown table, or a folder of text files for each class. A keyword that
    is None is detected, and what was detected is reported as a `TallyWarning`.

    Parameters
    ----------
    paths : path or list of paths
        Files or folders, which may have the wildcards * and ?. Their columns are matched by name.
        "-" is standard input.
    like : fitted model or InputSchema, optional
        Find the model's columns, and read them as they were read in training.
    encoding : str, optional
        Such as "gbk" or "shift_jis".
    separator : str, optional
        One character, or "comma", "semicolon", "tab", "pipe", "space" or "none".
    quotes : bool, optional
        Whether quotes enclose cells. If False, they are ordinary text.
    header : bool, optional
        Whether the first row names the columns. If not, they are column_1, column_2 and so on.
    skip_rows : int, optional
        The number of lines above the table.
    skip_footer : int, optional
        The number of rows below the table, such as totals. Blank rows do not count.
    sheet : str or int, optional
        An Excel sheet, by name or by number from 1.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"ymd", "dmy", "mdy"}, optional
        How to read a date such as 03/04/05.
    missing : list of str, default=()
        More cells that mean "missing", such as "-999".
    not_missing : list of str, default=()
        Usual markers that are real values here, such as "NA".
    case_sensitive : bool, default=False
        Keep apart spellings that differ only in case, spacing or width.

    Returns
    -------
    polars.DataFrame
        Numbers, dates and times are parsed, and missing cells are null.

    Raises
    ------
    TallyError
        If a file is broken or ambiguous. The message names the line and the remedy.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from tallybayes import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "fruit.csv")
    ...     _ = path.write_text("price;fruit\\n1,5;pear\\n-999;plum\\n")
    ...     read_table(path, separator=";", decimal=",", missing=["-999"]).rows()
    [(1.5, 'pear'), (None, 'plum')]
    """
    options = ReadOptions(
        encoding=encoding,
        separator=separator,
        quotes=quotes,
        header=header,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        sheet=sheet,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
        not_missing=not_missing,
        case_sensitive=case_sensitive,
    )
    schema = getattr(like, "input_schema_", like)
    if not isinstance(schema, InputSchema | None):
        raise TallyError(
            "like-not-fitted", "like must be a fitted model.\nPass what `fit` or `load` returned."
        )
    files = open_files(paths, options, schema, list(getattr(like, "classes_", ())))
    known, layouts = (schema.file_columns, schema.layouts) if schema else ([], [])
    try:
        typed = files.typed(like=known, layouts=layouts)
        table = typed.collect()
    except TallyError:
        if not known:
            raise
        # A column that the model does not use must not stand in the way.
        typed = files.typed(dict.fromkeys(files.names, "text"), like=known, layouts=layouts)
        table = typed.collect()
    typed.refuse_unreadable(files.find_like(known, layouts) if schema else files.names)
    for note in typed.notes:
        warnings.warn(str(note), TallyWarning, stacklevel=2)
    return table


def open_files(
    paths: StrPath | Sequence[StrPath],
    options: ReadOptions = _DETECT,
    like: InputSchema | None = None,
    classes: Sequence[object] = (),
    labels: StrPath | None = None,
    needs_labels: bool = False,
) -> TableFiles:
    """Open files as one table, with their labels in another file if `labels` names one.

    If a model is to read them, its input schema and its classes settle what would be a guess.
    `needs_labels` says that no column was named for them, so that a file may be one class's.
    """
    refuse_forked_polars()
    expanded = expand_wildcards([paths] if isinstance(paths, str | os.PathLike) else paths)
    if not expanded:
        raise TallyError("no-table", "no table was given.\nName a file, or - for standard input.")
    if labels is None:
        files = open_each(expanded, options, like, classes, "needed" if needs_labels else None)
    else:
        files = with_labels(
            open_each(expanded, options, like, classes, "elsewhere"), labels, options
        )
    return TableFiles(files, options)


# A corner cell such as "decision \ truth" names the rows first, and then the columns.
_DECISIONS_FIRST = re.compile(r"(?i)(decision|pred|决策|预测|判).*(tru|actual|真实|实际)")


def read_loss_matrix(path: StrPath) -> dict[str, dict[str, float]]:
    """A table with a row for each true label and a column for each decision, as a mapping.

    It is read the other way round if its corner cell says so.
    """
    options = ReadOptions(header=True, skip_rows=0, skip_footer=0)
    file = open_files(path, options).sources[0]
    if len(file.names) == 1:  # so few rows do not prove that spaces separate, but here they must
        file = open_files(path, replace(options, separator=" ")).sources[0]
    headings = file.names[1:]
    losses: dict[str, dict[str, float]] = {}
    for chunk in file.chunks:
        for index, (label, *cells) in enumerate(chunk.cells().iter_rows()):
            label = trimmed("" if label is None else str(label))
            try:
                numbers = [
                    float(str(cell).replace(file.decimal_hint or ".", ".")) for cell in cells
                ]
            except ValueError:
                numbers = []
            if not numbers or label in losses:
                raise TallyError(
                    "bad-loss-row",
                    "a row of a loss matrix holds a true label, and a number for each decision.\n"
                    "Name the decisions in the header, and give each label one full row.",
                ).at(chunk.place(index))
            losses[label] = dict(zip(headings, numbers, strict=True))
    if _DECISIONS_FIRST.search(file.names[0]):
        return {truth: {row: losses[row][truth] for row in losses} for truth in headings}
    return losses

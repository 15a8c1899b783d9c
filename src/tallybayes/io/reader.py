"""The one reader: files of any format become one table."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import polars as pl

from tallybayes.data.inference import Given
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.polars_series import refuse_forked_polars
from tallybayes.data.schema import TYPE_OF_KIND, Column, ColumnType, DateOrder, DecimalMark
from tallybayes.data.spelling import match_names, trimmed
from tallybayes.errors import Message, TallyError, TallyWarning, not_found
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats import open_each
from tallybayes.io.labels_file import with_labels
from tallybayes.io.layout import BARE_TABLE
from tallybayes.io.options import HEADER, NO_HEADER, ReadOptions
from tallybayes.io.storage import StrPath, expand_wildcards
from tallybayes.io.typed_files import TypedFiles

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
    given = locals()
    options = ReadOptions(**{field.name: given[field.name] for field in fields(ReadOptions)})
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
) -> "TableFiles":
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
        return TableFiles(files, options)
    files = open_each(expanded, options, like, classes, "elsewhere")
    return TableFiles(with_labels(files, labels, options), options)


class TableFiles:
    """Opened files as one table, whose columns have names but no types yet.

    The files' columns are matched by name, or by position in a file with no header.
    """

    def __init__(self, sources: Sequence[OpenFile], options: ReadOptions) -> None:
        self.sources, self.options = sources, options
        self.names = list(sources[0].names)
        for file in sources:
            is_by_position = not file.has_header and len(file.names) == len(sources[0].names)
            pairs = zip(sources[0].names, file.names, strict=False)
            file.own_names = dict(pairs) if is_by_position else match_names(self.names, file.names)
            matched = set(file.own_names.values())
            new = {name: name for name in file.names if name not in matched}
            file.own_names |= new
            self.names += new
        self._add_implied_zeros(self.names)

    def _add_implied_zeros(self, wanted: Sequence[str]) -> None:
        """A sparse file has every feature, even one that none of its rows mentions."""
        for file in self.sources:
            if file.implied_zeros:
                implied = [name for name in wanted if re.fullmatch(file.implied_zeros, name)]
                file.own_names |= {name: name for name in implied}
                self.names = list(dict.fromkeys([*self.names, *implied]))

    def typed(
        self,
        types: Mapping[str, ColumnType] | None = None,
        like: Sequence[Column] = (),
        only: Sequence[str] | None = None,
        layouts: Sequence[Sequence[str]] = (),
        max_rows: int | None = None,
        kinds: Mapping[str, str] | None = None,
    ) -> TypedFiles:
        """Decide how to read each column.

        `types` forces types. `like` reads columns by a model's rules, and under its names.
        `only` limits which other columns are read. A model's columns never raise `Retype`.
        If there is no header, they stand as in the first of the `layouts` that is as wide.
        No part has more than `max_rows` rows. `kinds` are the user's, by the table's names.
        """
        self._add_implied_zeros([column.name for column in like])
        wanted = self.names if only is None else self.find(only)
        types, kinds, declared = types or {}, kinds or {}, self.sources[0].types
        given: dict[str, Given] = {
            name: None if TYPE_OF_KIND.get(kinds.get(name, "")) else declared.get(name)
            for name in wanted
        }
        given |= dict(zip(self.find(list(types)), types.values(), strict=True))
        given |= dict(zip(self.find_like(like, layouts), like, strict=True))
        given = {name: given[name] for name in self.names if name in given}

        files = []
        for file in self.sources:
            if lacking := [name for name in given if name not in file.own_names]:
                raise not_found("column", lacking[0], file.names, file.label)
            if max_rows:
                smaller = [part for chunk in file.chunks for part in chunk.split(max_rows)]
                file = replace(file, chunks=smaller)
            files.append(file)
        return TypedFiles(
            files, self.names, given, kinds, self.options, is_alone=len(only or ()) == 1
        )

    def find(self, wanted: Sequence[str]) -> list[str]:
        """The table's name for each wanted column."""
        found = match_names(wanted, self.names)
        if lacking := [name for name in wanted if name not in found]:
            raise self._no_such_column(lacking[0])
        return [found[name] for name in wanted]

    def _no_such_column(self, name: str) -> TallyError:
        """A wrong guess about the file may have hidden the name, so the guesses are told."""
        first = self.sources[0]
        error = not_found("column", name, self.names, first.label)
        guesses = [finding for finding in first.findings if "option" in finding.fields]
        if first.has_header and re.fullmatch(r"column_[0-9]+", name):
            guesses.append(Message("header", "the first row as names ({option})", option=NO_HEADER))
        if not guesses:
            return error
        parts = error.fields | {"error": error.message, "guesses": guesses}
        return TallyError(error.kind, "{error} How the file was read: {guesses:join}.", **parts)

    def find_like(self, like: Sequence[Column], layouts: Sequence[Sequence[str]]) -> list[str]:
        """The table's name for each of a model's columns."""
        wanted, first = [column.name for column in like], self.sources[0]
        if first.has_header or not (wanted and any(layouts)):
            return self.find(wanted)
        # Numbered names are no guide: without the label's column, all the later ones move up.
        for layout in layouts:
            if len(layout) == len(self.names) and set(wanted) <= set(layout):
                numbered = dict(zip(layout, self.names, strict=True))
                return [numbered[name] for name in wanted]
        if not layouts[0]:  # trained in Python, perhaps on numbered names from such a file
            return self.find(wanted)
        longest = max(layouts, key=len)
        raise TallyError(
            "unfit-columns",
            "the file has no header and {found:columns}, which does not fit the model.\nGive it a "
            "header ({option} if it has one), or these {expected:columns} in order: {names:list}.",
            found=len(self.names),
            option=HEADER,
            expected=len(longest),
            names=longest,
        ).at(first.label)


# A corner cell such as "decision \ truth" names the rows first, and then the columns.
_DECISIONS_FIRST = re.compile(r"(?i)(decision|pred|决策|预测|判).*(tru|actual|真实|实际)")


def read_loss_matrix(path: StrPath) -> dict[str, dict[str, float]]:
    """A table with a row for each true label and a column for each decision, as a mapping.

    It is read the other way round if its corner cell says so.
    """
    file = open_files(path, BARE_TABLE).sources[0]
    if len(file.names) == 1:  # so few rows do not prove that spaces separate, but here they must
        file = open_files(path, replace(BARE_TABLE, separator=" ")).sources[0]
    headings, mark = file.names[1:], file.decimal_hint or "."
    losses: dict[str, dict[str, float]] = {}
    for chunk in file.chunks:
        for index, (label, *cells) in enumerate(chunk.cells().iter_rows()):
            label = trimmed("" if label is None else str(label))
            try:
                numbers = [float(str(cell).replace(mark, ".")) for cell in cells]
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

"""The one reader: files of any format become one table, typed and cut into parts."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import polars as pl

from tallybayes.data.forks import refuse_forked_polars
from tallybayes.data.schema import Column, ColumnType, Retype
from tallybayes.data.spelling import Matcher, merged_spellings, spelling_note
from tallybayes.errors import TallyError, TallyWarning, counted, listed, not_found
from tallybayes.io import decide
from tallybayes.io.chunks import OpenFile
from tallybayes.io.delimited import open_delimited
from tallybayes.io.options import ReadOptions
from tallybayes.io.records import open_json_lines, open_parquet
from tallybayes.io.storage import as_utf8, store
from tallybayes.io.survey import Survey
from tallybayes.io.typed_chunk import Distinct, TypedChunk

StrPath = str | os.PathLike[str]
# What is known of a column beforehand: a model's rule, a type, or nothing.
Given = Column | ColumnType | None
_DETECT = ReadOptions()


def read_table(
    paths: StrPath | Sequence[StrPath], *, like: Any = None, **options: Any
) -> pl.DataFrame:
    """Read CSV and its kin, Excel, Parquet or JSON Lines into a typed polars DataFrame.

    With `like`, a fitted estimator, its columns are read as they were in training. The options
    are the fields of `ReadOptions`. Whatever had to be detected is reported as a `TallyWarning`.
    """
    files = open_files(paths, ReadOptions(**options))
    if like is not None and not hasattr(like, "model_"):
        raise TallyError("like must be a fitted model.\nPass what `fit` or `load` returned.")
    known, layouts = (
        (like.model_.schema.file_columns, like.model_.schema.layouts)
        if like is not None
        else ([], [])
    )
    try:
        typed = files.typed(like=known, layouts=layouts)
        table = typed.collect()
    except TallyError:
        if not known:
            raise
        # A column that the model does not use must not stand in the way.
        typed = files.typed(dict.fromkeys(files.names, "text"), like=known, layouts=layouts)
        table = typed.collect()
    for note in typed.notes:
        warnings.warn(note, TallyWarning, stacklevel=2)
    return table


def open_files(paths: StrPath | Sequence[StrPath], options: ReadOptions = _DETECT) -> "TableFiles":
    """Open files as one table, matching their columns by name. "-" is standard input."""
    refuse_forked_polars()
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not paths:
        raise TallyError("No file was given.\nName at least one.")
    return TableFiles([_open(path, options) for path in paths], options)


def _open(path: StrPath, options: ReadOptions) -> OpenFile:
    stored = store(path)
    magic = stored.read(0, 4)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from tallybayes.io.workbook import open_workbook

        return open_workbook(stored, options)
    if magic == b"PAR1" and not stored.read(4, 8).decode("latin-1").isprintable():
        return open_parquet(stored)
    stored, findings = as_utf8(stored, options.encoding)
    is_json = re.match(rb'\s*\[?\s*\{\s*"', stored.read(stored.text_start, 256))
    opened = open_json_lines(stored) if is_json else open_delimited(stored, options)
    return replace(opened, findings=findings + opened.findings)


class TableFiles:
    """Opened files, whose columns have names but no types yet."""

    def __init__(self, sources: Sequence[OpenFile], options: ReadOptions) -> None:
        self.sources, self.options = sources, options
        self.names = list(sources[0].names)
        # For each file, its own name for each of the table's columns that it has.
        self.own_names = [self._add_names(opened) for opened in sources]

    def _add_names(self, opened: OpenFile) -> dict[str, str]:
        first = self.sources[0]
        if not opened.has_header and len(opened.names) == len(first.names):
            return dict(zip(first.names, opened.names, strict=True))
        own_names = _match(self.names, opened.names)
        matched = set(own_names.values())
        new = [name for name in opened.names if name not in matched]
        self.names += new
        return own_names | {name: name for name in new}

    def typed(
        self,
        types: Mapping[str, ColumnType] | None = None,
        like: Sequence[Column] = (),
        only: Sequence[str] | None = None,
        layouts: Sequence[Sequence[str]] = (),
    ) -> "TypedFiles":
        """Decide how to read each column.

        `types` forces types. `like` reads columns by a model's rules, and under its names.
        `only` limits which other columns are read. A model's columns never raise `Retype`.
        If there is no header, they stand as in the first of the `layouts` that is as wide.
        """
        given: dict[str, Given] = dict.fromkeys(self.names if only is None else self._find(only))
        types = types or {}
        given |= dict(zip(self._find(list(types)), types.values(), strict=True))
        given |= dict(zip(self._find_like(like, layouts), like, strict=True))
        given = {name: given[name] for name in self.names if name in given}
        for opened, own_names in zip(self.sources, self.own_names, strict=True):
            for name in given.keys() - own_names.keys():
                raise not_found("column", name, opened.names, opened.label)
        kinds = {name: k.type if isinstance(k, Column) else k for name, k in given.items()}
        files = list(zip(self.sources, self.own_names, strict=True))
        return TypedFiles(self, given, Survey(files, kinds, self.options).sampled())

    def _find(self, wanted: Sequence[str]) -> list[str]:
        found = _match(wanted, self.names)
        for name in wanted:
            if name not in found:
                first = self.sources[0]
                error = not_found("column", name, self.names, first.label)
                if not first.has_header:
                    hint = " The first row was read as data; --header makes it the names."
                elif re.fullmatch(r"column_[0-9]+", name):
                    hint = " If the first row is data, pass --no-header."
                else:
                    raise error
                raise TallyError(f"{error}{hint}")
        return [found[name] for name in wanted]

    def _find_like(self, like: Sequence[Column], layouts: Sequence[Sequence[str]]) -> list[str]:
        wanted, first = [column.name for column in like], self.sources[0]
        if first.has_header or not (wanted and any(layouts)):
            return self._find(wanted)
        # Numbered names are no guide: without the label's column, all the later ones move up.
        for layout in layouts:
            if len(layout) == len(self.names) and set(wanted) <= set(layout):
                return list(map(dict(zip(layout, self.names, strict=True)).__getitem__, wanted))
        if not layouts[0]:  # trained in Python, perhaps on numbered names from such a file
            return self._find(wanted)
        raise TallyError(
            f"{first.label}: the file has no header and {counted(len(self.names), 'column')}, "
            "which does not fit the model.\nGive it a header (--header if it has one), or these "
            f"{len(longest := max(layouts, key=len)):,} columns in order: {listed(longest)}."
        )


def _match(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Pair wanted names with a file's names: exact ones first, and none of the file's twice."""
    present = set(names)
    pairs = {name: name for name in wanted if name in present}
    loose = [name for name in wanted if name not in pairs]
    free = [name for name in names if name not in pairs]
    taken = {-1}
    for name, index in zip(loose, Matcher(free, fold=True).find(loose).tolist(), strict=True):
        if index not in taken:
            pairs[name] = free[index]
            taken.add(index)
    return pairs


class TypedFiles:
    """Files with a rule for each column, cut into parts.

    The rules of a large file are guessed from a sample. If a part then raises `Retype`, start
    again with `settled()`.
    """

    def __init__(self, files: TableFiles, given: Mapping[str, Given], survey: Survey) -> None:
        self._files, self._given, self._survey = files, given, survey
        rules = self._rules(survey)
        unknown = [name for name, known in given.items() if not isinstance(known, Column)]
        if not survey.complete and any(rules[name].has_faults for name in unknown):
            survey = self._survey = survey.completed()
            rules = self._rules(survey)
        label = files.sources[0].label
        decide.refuse_unclear_decimals(rules, survey.profiles, label)
        guessed = frozenset(() if survey.complete else unknown)

        self.columns = [rule.column for rule in rules.values()]
        self.estimated_rows = survey.estimated_rows
        self.parts = list(self._parts(rules, guessed))
        detected = {name for name, known in given.items() if known is None}
        self.notes = self._notes(decide.findings(rules, survey.profiles, detected, files.options))

    def settled(self) -> "TypedFiles":
        """The same files, typed from all of their rows. Its parts never raise `Retype`."""
        if self._survey.complete:
            return self
        return TypedFiles(self._files, self._given, self._survey.completed())

    def collect(self) -> pl.DataFrame:
        """The whole table, with spellings merged. `columns` and `notes` then describe it."""
        try:
            frames, distinct = self._read_all()
        except Retype:
            vars(self).update(vars(self.settled()))
            frames, distinct = self._read_all()
        table = pl.concat(frames, how="vertical_relaxed")
        for index, column in enumerate(self.columns):
            if column.fold and column.type == "category":
                cells = table.to_series(index).alias("")
                if _may_vary(cells, [seen[column.name] for seen in distinct]):
                    table.replace_column(index, self._merged(cells, column.name).alias(column.name))
        return table

    def _read_all(self) -> tuple[list[pl.DataFrame], list[Distinct]]:
        # Two at a time, so that one is parsed while the other is fetched and checked.
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(TypedChunk.read_with_distinct, self.parts))
        return [frame for frame, _ in results], [distinct for _, distinct in results]

    def _merged(self, cells: pl.Series, name: str) -> pl.Series:
        values, counts = cells.drop_nulls().value_counts().get_columns()
        if not (mapping := merged_spellings(values.to_list(), counts.to_list())):
            return cells
        if (note := spelling_note(name, mapping)) not in self.notes:
            self.notes.append(note)
        return cells.replace(mapping)

    def _rules(self, survey: Survey) -> dict[str, decide.Rule]:
        hints = {opened.decimal_hint for opened in self._files.sources}
        hint, options = hints.pop() if len(hints) == 1 else None, self._files.options
        return decide.make_rules(survey.profiles, self._given, options, hint, survey.rows)

    def _parts(
        self, rules: Mapping[str, decide.Rule], guessed: frozenset[str]
    ) -> Iterator[TypedChunk]:
        start = 0
        for opened, own_names in zip(self._files.sources, self._files.own_names, strict=True):
            names = {name: own_names.get(name) for name in self._files.names}
            for chunk in opened.chunks:
                yield TypedChunk(chunk, start, rules, names, guessed)
                start += chunk.size

    def _notes(self, about_cells: list[str]) -> list[str]:
        """One note for each way in which files were saved."""
        labels: dict[tuple[str, ...], list[str]] = {}
        for opened in self._files.sources:
            labels.setdefault((*opened.findings, *about_cells), []).append(opened.label)
        return [
            f"{first}{f' and {len(more):,} more' if more else ''}: {'; '.join(phrases)}."
            for phrases, (first, *more) in labels.items()
            if phrases
        ]


def _may_vary(cells: pl.Series, seen: Sequence[list[str] | None]) -> bool:
    """A quick test that spares most columns from counting their spellings."""
    if None not in seen:
        values = list({value for part in seen for value in part or ()})
        return bool(merged_spellings(values, [1] * len(values)))
    # Identifiers in one case, with no spaces or full stops, have only one spelling each.
    return all(cells.str.contains(f"[^-_0-9{case}]").any() for case in ("A-Z", "a-z"))

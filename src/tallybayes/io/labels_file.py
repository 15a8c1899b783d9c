"""Labels that stand in a file of their own, joined to the rows by a key or else by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from tallybayes.data.spelling import find_column, match_names, unused_names
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import Chunk, OpenFile, Wanted
from tallybayes.io.formats import open_each
from tallybayes.io.layout import HEAD_ROWS, TARGET_NAMES, VALUE
from tallybayes.io.options import NO_SEPARATOR, ReadOptions
from tallybayes.io.storage import Place, StrPath


@dataclass(frozen=True)
class LabelledChunk:
    """A chunk, with the labels file's columns beside its own."""

    chunk: Chunk
    labels: pl.DataFrame

    @property
    def size(self) -> int:
        return self.chunk.size

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        own = {name: dtype for name, dtype in (wanted or {}).items() if name not in self.labels}
        cells = self.chunk.cells(own or None)
        # A sample is only for types, and is given no labels.
        return cells.hstack(self.labels if self.labels.height else self.labels.clear(cells.height))

    def place(self, row: int) -> Place:
        return self.chunk.place(row)

    def split(self, max_rows: int) -> list["LabelledChunk"]:
        parts = self.chunk.split(max_rows)
        return _dealt(self.labels, parts, [part.cells().height for part in parts])


def with_labels(files: Sequence[OpenFile], path: StrPath, options: ReadOptions) -> list[OpenFile]:
    """The files with the labels as their target. No column of the labels file is evidence."""
    # The other options describe the table, which may have been saved quite differently.
    plain = ReadOptions(encoding=options.encoding)
    (source,) = open_each([str(path)], plain)
    keys = _shared_names(files[0], source)
    if not keys and source.separator == " ":  # Labels may have several words.
        plain = replace(plain, separator=NO_SEPARATOR)
        (source,) = open_each([str(path)], plain)

    chunks = [chunk for file in files for chunk in file.chunks]
    own_keys = [
        _keys(chunk.cells(dict.fromkeys(names)), names)
        for file in files
        for names in [_key_names(file, list(keys.values()))]
        for chunk in file.chunks
    ]
    rows, labels = pl.concat(own_keys), _all_cells(source)
    if not keys and labels.height != len(rows):
        is_one_off = labels.height + (1 if source.has_header else -1) == len(rows)
        if not (is_one_off and _header_is_in_doubt(source, labels)):
            raise _unequal_counts(len(rows), labels.height).at(source.label)
        (source,) = open_each([str(path)], replace(plain, header=not source.has_header))
        labels = _all_cells(source)
    if not keys and labels.width > 1:
        # A key may go by another name, or by none, if it comes first in both.
        first = _keys(labels, labels.columns[:1])
        if first.is_unique().all() and first.sort().equals(rows.sort()):
            keys = {labels.columns[0]: files[0].names[0]}
    if keys:
        labels = labels[_places(rows, _keys(labels, list(keys)), files[0].label, source.label)]
        labels = labels.drop(pl.selectors.by_name(list(keys)))

    is_unnamed = labels.width == 1 and not source.has_header
    taken = [name for file in files for name in file.names]
    labels.columns = unused_names(["label"] if is_unnamed else labels.columns, taken)
    named = [name for name in labels.columns if name.casefold() in TARGET_NAMES]
    if keys:
        how = Message("labels-by-key", "labels joined by {names:list}", names=list(keys.values()))
    else:
        how = Message("labels-by-position", "labels joined by position")
    dealt = iter(_dealt(labels, chunks, list(map(len, own_keys))))
    return [
        replace(
            file,
            names=[*file.names, *labels.columns],
            chunks=[next(dealt) for _ in file.chunks],
            sample=[LabelledChunk(chunk, labels.clear()) for chunk in file.sample],
            findings=[*file.findings, how],
            types=file.types | dict.fromkeys(labels.columns, "category"),
            target=(named or labels.columns)[-1],
            remarks=[*file.remarks, *keys.values(), *labels.columns],
        )
        for file in files
    ]


def _shared_names(file: OpenFile, source: OpenFile) -> dict[str, str]:
    """The table's name for each column of the labels file that it has too."""
    if not (file.has_header and source.has_header):
        return {}
    shared = match_names(source.names, file.names)
    if len(shared) == len(source.names):
        raise TallyError(
            "no-new-labels",
            "the table already has every column of this file: {names:list}.\n"
            "Name the labels with --target alone, or remove them from the table.",
            names=source.names,
        ).at(source.label)
    return shared


def _header_is_in_doubt(source: OpenFile, labels: pl.DataFrame) -> bool:
    """Whether the first line could be a name as well as a label: a word among others as rare."""
    cells = labels.to_series(-1).alias("").cast(pl.String)
    first = source.names[-1] if source.has_header else cells[0]
    has_numbers = any(VALUE.fullmatch(cell or "") for cell in cells.head(HEAD_ROWS))
    if first is None or has_numbers or first.casefold() in TARGET_NAMES:
        return False
    return cells.is_unique().sum() > 1 if source.has_header else cells.is_unique()[0]


def _key_names(file: OpenFile, keys: list[str]) -> list[str]:
    """A file's own names for the keys. With none, its first column serves to count the rows."""
    return [find_column(key, file.names, file.label) for key in keys] or file.names[:1]


def _all_cells(file: OpenFile) -> pl.DataFrame:
    return pl.concat([chunk.cells() for chunk in file.chunks])


def _keys(cells: pl.DataFrame, names: list[str]) -> pl.Series:
    """Each row's key as text, which is the same whether it was saved as 7, 7.0 or "7"."""
    texts = (cells[name].alias("").cast(pl.String).fill_null("") for name in names)
    bare = [text.str.strip_chars().str.strip_suffix(".0") for text in texts]
    return pl.select(pl.concat_str(bare, separator=", ")).to_series()


def _places(rows: pl.Series, labels: pl.Series, table: Place, source: Place) -> pl.Series:
    """For each row's key, where it stands among the labels' keys."""
    for keys, place, other_keys, other in (
        (rows, table, labels, source),
        (labels, source, rows, table),
    ):
        if len(repeated := keys.filter(keys.is_duplicated())):
            raise TallyError(
                "repeated-key",
                "the key {key:q} stands in more than one row, so labels cannot be joined by it.\n"
                "Keep one row for each key, or rename the column to join by position.",
                key=repeated[0],
            ).at(place)
        if len(unmatched := keys.filter(~keys.is_in(other_keys.implode()))):
            raise TallyError(
                "unmatched-key",
                "the key {key:q} is not in {other}, which lacks {count:,} in all.\n"
                "Give both files the same keys.",
                key=unmatched[0],
                other=other,
                count=len(unmatched),
            ).at(place)
    return rows.replace_strict(labels, pl.int_range(len(labels), eager=True))


def _dealt(labels: pl.DataFrame, chunks: Sequence[Chunk], rows: list[int]) -> list[LabelledChunk]:
    spans = zip(chunks, accumulate([0, *rows]), rows, strict=False)
    return [LabelledChunk(chunk, labels.slice(start, count)) for chunk, start, count in spans]


def _unequal_counts(rows: int, labels: int) -> TallyError:
    return TallyError(
        "unequal-labels",
        "there are {labels:,} labels for {rows:rows}, and no key column to join them by.\n"
        "Give one label for each row, or a column of the same name to both files. Blank lines are "
        "not rows.",
        labels=labels,
        rows=rows,
    )

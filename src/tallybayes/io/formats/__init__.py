"""One module for each file format. A file's format is told from its content."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tallybayes.data.input_schema import InputSchema
from tallybayes.errors import Message
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats import (
    arff,
    delimited,
    documents,
    excel,
    json_records,
    libsvm,
    orange,
    parquet,
    pasted,
)
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.options import ENCODING, ReadOptions
from tallybayes.io.storage import store

# Each returns None for a file that is not of its format. The surest come first.
_MARKED_FORMATS = (
    json_records.open_json,
    arff.open_arff,
    documents.open_fasttext,
    libsvm.open_libsvm,
    pasted.open_markdown,
    orange.open_orange,
)


def open_each(
    paths: list[str],
    options: ReadOptions,
    like: InputSchema | None = None,
    classes: Sequence[object] = (),
    labels: Literal["needed", "elsewhere"] | None = None,
) -> list[OpenFile]:
    """Open files or folders. `like` and `classes` are those of a model that will read them.

    `labels` says that no column was named for the labels, or that they are in another file.
    """
    files = [_open_marked(path, options, like, classes) for path in paths]
    plain = [file for file in files if isinstance(file, TextFile)]
    if len(plain) == len(files) > 1 and labels != "elsewhere":
        opened = documents.open_class_files(paths, plain, needs_labels=labels == "needed")
        if opened:
            return list(map(_with_encoding, opened, plain))
    return [
        _open_plain(file, labels == "elsewhere") if isinstance(file, TextFile) else file
        for file in files
    ]


def _open_marked(
    path: str, options: ReadOptions, like: InputSchema | None, classes: Sequence[object]
) -> OpenFile | TextFile:
    """The file in the format whose marks it has, or else as text."""
    if path and Path(path).is_dir():
        return documents.open_folder(Path(path), options, like)
    stored = store(path)
    if excel.is_workbook(stored):
        return excel.open_workbook(stored, options, like)
    if parquet.is_parquet(stored):
        return parquet.open_parquet(stored)
    file = TextFile.of(stored, options, like, classes)
    # A user who names the separator says that this is delimited text.
    formats = (json_records.open_json, orange.open_orange) if options.separator else _MARKED_FORMATS
    opened = next(filter(None, (open_as(file) for open_as in formats)), None)
    return _with_encoding(opened, file) if opened else file


def _open_plain(file: TextFile, may_be_texts: bool) -> OpenFile:
    opened = None
    if not file.options.separator and not (opened := documents.open_one_column(file)):
        pasted.refuse_pasted_code(file)
    if may_be_texts:
        opened = opened or documents.open_texts(file)
    return _with_encoding(opened or delimited.open_delimited(file), file)


def _with_encoding(opened: OpenFile, file: TextFile) -> OpenFile:
    if file.encoding == "utf-8" or file.options.encoding:
        return opened
    finding = Message("encoding", "{name} encoding ({option})", name=file.encoding, option=ENCODING)
    return replace(opened, findings=[finding, *opened.findings])

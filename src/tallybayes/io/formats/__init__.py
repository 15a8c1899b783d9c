"""One module for each file format. A file's format is told from its content."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tallybayes.data.input_schema import InputSchema
from tallybayes.io.chunks import OpenFile
from tallybayes.io.encoding import as_utf8
from tallybayes.io.formats import (
    arff,
    delimited,
    excel,
    fasttext,
    folder,
    json_records,
    libsvm,
    markdown,
    one_column,
    orange,
    parquet,
    pasted_code,
)
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.options import ReadOptions
from tallybayes.io.storage import store

# Each returns None for a file that is not of its format. The surest come first.
_TEXT_FORMATS = (
    json_records.open_json,
    arff.open_arff,
    fasttext.open_fasttext,
    libsvm.open_libsvm,
    markdown.open_markdown,
    orange.open_orange,
    one_column.open_one_column,
    pasted_code.refuse_pasted_code,
)


def open_file(
    path: str, options: ReadOptions, like: InputSchema | None, classes: Sequence[object]
) -> OpenFile:
    """Open a file or a folder. `like` and `classes` are those of a model that will read it."""
    if path and Path(path).is_dir():
        return folder.open_folder(Path(path), options, like)
    stored = store(path)
    if excel.is_workbook(stored):
        return excel.open_workbook(stored, options, like)
    if parquet.is_parquet(stored):
        return parquet.open_parquet(stored)

    stored, findings = as_utf8(stored, options.encoding)
    file = TextFile.of(stored, options, like, classes)
    # A user who names the separator says that this is delimited text.
    formats = (json_records.open_json, orange.open_orange) if options.separator else _TEXT_FORMATS
    recognised = (opened for open_as in formats if (opened := open_as(file)))
    opened = next(recognised, None) or delimited.open_delimited(file)
    return replace(opened, findings=findings + opened.findings)

"""Texts as rows: a folder of documents, plain files with a text on each line, or fastText's."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.spelling import Matcher, match_names
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import OpenFile, RowChunk, cell_too_long, text_frame
from tallybayes.io.formats.delimited import find_dialect, open_delimited, open_rows
from tallybayes.io.formats.dialect import LINES, Dialect, is_prose
from tallybayes.io.formats.text_file import SAMPLE_LINES, TextChunk, TextFile
from tallybayes.io.layout import GAPS, TARGET_NAMES, Layout, Row, is_surely_header
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR, ReadOptions
from tallybayes.io.storage import Place, list_documents, printable, read_text, store

# A folder of documents: a row for each file, labelled by the folder that holds it

_FILES_PER_CHUNK = 500
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl", ".arff")


def open_folder(folder: Path, options: ReadOptions, like: InputSchema | None) -> OpenFile:
    classes, loose = list_documents(folder)
    if {"train", "test"} <= {label.lower() for label in classes.values()}:
        raise TallyError(
            "split-folder",
            "this holds a training and a test folder, which are not classes.\n"
            "Name one of them, as in {example:q}.",
            example=folder / "train",
        ).at(folder)
    if not classes or any(path.suffix.lower() in _TABLE_SUFFIXES for path in classes):
        raise TallyError(
            "not-a-document-folder",
            "a folder must hold a text file for each row, in a folder for each class.\n"
            "To read the tables in a folder, name them, as in {example:q}.",
            example=folder / "*.csv",
        ).at(folder)

    # The name of each column. A model of one text has its own, and is told which file is which.
    names = {"label": "label", "text": "text"}
    if like and len(like.used) == 1 and "file" not in (*like.used, like.target.name):
        label = {"label": like.target.name} if any(classes.values()) else {}
        names = {"file": "file", **label, "text": like.used[0]}
    own_name = printable(folder.resolve().name)
    documents = [(path, label or own_name) for path, label in classes.items()]
    read = partial(_read_documents, names, options.encoding, Path.cwd())
    chunks = RowChunk(documents, list(classes), "", _own_path, read).split(_FILES_PER_CHUNK)
    findings = [Message("format", "a row for each file")]
    if skipped := [path.name for path in loose]:
        template = translatable("{names:list} skipped, in no class's folder")
        findings.append(Message("loose-files", template, names=skipped))
    return OpenFile(
        str(folder),
        list(names.values()),
        chunks,
        sample=chunks[:1] if chunks[1:] else [],
        findings=findings,
        types={name: "text" if column == "text" else "category" for column, name in names.items()},
        values={names["label"]: {label for _, label in documents}} if "label" in names else {},
        target=names.get("label"),
    )


def _read_documents(
    names: dict[str, str], encoding: str | None, base: Path, documents: list[Any], _: object
) -> pl.DataFrame:
    """Each file is decoded on its own, as they may differ. Relative paths start at `base`."""
    rows = []
    for path, label in documents:
        stored = replace(store(base / path), label=str(path))
        if stored.size > MAX_CELL_LENGTH:
            raise cell_too_long().at(stored.label)
        text = read_text(stored, encoding).strip()
        cells = {"file": printable(path), "label": label, "text": text}
        rows.append([cells[column] for column in names])
    return text_frame(rows, list(names.values()))


def _own_path(_: Place, path: Path) -> str:
    return str(path)


# A file of texts, one on each line: all of one class, or with their labels in another file

_PACKED_SUFFIX = re.compile(r"(?i)\.(gz|bz2|xz)$")
# Files of such names are parts of one table.
_SPLIT_NAME = re.compile(r"(?i)(?<![a-z])(train(ing)?|test(ing)?|dev|valid(ation)?)(?![a-z])")
_FEWEST_WORDS = 3


def open_class_files(paths: list[str], files: list[TextFile], needs_labels: bool) -> list[OpenFile]:
    """Files such as pos.txt and neg.txt, each labelled by its name; none if they are not such."""
    like, classes, labels = files[0].like, files[0].classes, _class_names(paths)
    if like and not (len(like.used) == 1 and like.file_columns[0].type == "text"):
        return []
    if classes and (Matcher(classes, fold=True).find(labels) < 0).any():
        return []
    # A header that they share, or a name for the labels in one, shows that they are tables.
    first_lines = {"".join(file.sample[:1]).strip().casefold() for file in files}
    cells = {cell.strip('" ') for line in first_lines for cell in re.split("[,;|\t，]", line)}
    if not labels or len(first_lines) == 1 or not cells.isdisjoint(TARGET_NAMES):
        return []
    are_expected = needs_labels or bool(classes)
    if not are_expected and any(path.lower().endswith(_TABLE_SUFFIXES) for path in paths):
        return []
    if not all(_holds_texts(file, are_expected) for file in files):
        return []
    label_name, text_name = (like.target.name, like.used[0]) if like else ("label", "text")
    finding = Message("class-files", "a row for each line, labelled by its file's name")
    return [
        _open_lines(file, text_name, {label_name: label}, finding)
        for file, label in zip(files, labels, strict=True)
    ]


def open_texts(file: TextFile) -> OpenFile | None:
    """Sentences with no header, whose labels stand in another file."""
    words = list(map(count_words, file.sample))
    if file.like or not words or words[0] < 2 or sum(words) < _FEWEST_WORDS * len(words):
        return None
    finding = Message("lines", "each line read whole, as one text ({option})", option=SEPARATOR)
    return _open_lines(file, "text", {}, finding) if _holds_texts(file, is_expected=True) else None


def _holds_texts(file: TextFile, is_expected: bool) -> bool:
    if file.options.header or file.options.separator:
        return file.options.separator == NO_SEPARATOR and not file.options.header
    return bool(file.sample) and is_prose(file.sample, find_dialect(file)[0], is_expected)


def _open_lines(file: TextFile, name: str, labels: dict[str, str], finding: Message) -> OpenFile:
    """`labels` holds the label's column and value, if the file is one class's."""
    return file.open_lines(
        [*labels, name],
        partial(_parse_texts, name, labels),
        findings=[finding],
        types={name: "text", **dict.fromkeys(labels, "category")},
        values={column: [label] for column, label in labels.items()},
        target=next(iter(labels), None),
    )


def _parse_texts(name: str, labels: dict[str, str], chunk: TextChunk, _: object) -> pl.DataFrame:
    rows = [[*labels.values(), line.strip()] for _, line in chunk.rows()]
    return text_frame(rows, [*labels, name])


def _class_names(paths: list[str]) -> list[str]:
    """The part of each path in which they differ: pos.txt, reviews.pos or pos/all.txt."""
    plain = [Path(_PACKED_SUFFIX.sub("", printable(path))).absolute() for path in paths]
    pieces = [(path.stem, path.suffix[1:], path.parent.name) for path in plain]
    for names in zip(*pieces, strict=True):
        if len(set(names)) > 1 and all(names):
            are_parts = len({_SPLIT_NAME.sub("", name) for name in names}) < len(set(names))
            return [] if are_parts else list(names)
    return []


# One message on each line, for a model that reads one column. Commas in it are only text.

# A cell of this many words is a sentence, and no column's name.
_SENTENCE_WORDS = 5
# Labels have at most this many words, and at most this share of them are distinct.
_MOST_LABEL_WORDS, _MOST_DISTINCT_LABELS = 3, 0.7


def open_one_column(file: TextFile) -> OpenFile | None:
    like, options = file.like, file.options
    if like is None or len(like.used) != 1 or not file.sample:
        return None
    name = like.used[0]
    is_header = bool(match_names([name], [file.sample[0].strip().strip('"')]))
    has_header = is_header and options.header is not False
    if not has_header and (options.header or _is_table(file, find_dialect(file)[0], like)):
        return None
    if (has_quotes := options.quotes) is None:
        is_quoted = has_header or any(line.startswith('"') for line in file.sample)
        has_quotes = is_quoted and _could_be_csv(file.sample)
    if has_header:
        how = replace(options, separator=NO_SEPARATOR, quotes=has_quotes, header=True, skip_rows=0)
        return open_delimited(replace(file, options=how))
    template = translatable("each line read whole, as the model's column {name:q} ({option})")
    finding = Message("one-column", template, name=name, option=SEPARATOR)
    layout = Layout([name], header=[name], findings=[finding])
    whole = replace(file, options=replace(options, skip_footer=options.skip_footer or 0))
    return open_rows(whole, Dialect(NO_SEPARATOR) if has_quotes else LINES, layout, file.start)


def _is_table(file: TextFile, dialect: Dialect, like: InputSchema) -> bool:
    """Whether the separator that was found really divides columns, and not clauses or words."""
    rows = list(dialect.reader(file.sample))
    if any(_is_header_for(like, row, dialect) for row in rows):
        return True
    if dialect.separator == "\t":  # prose seldom holds a tab
        return sum(len(row) > 1 for row in rows) > len(rows) / 2
    is_trained_separator = like.separator in (None, dialect.separator)
    if dialect.separator == NO_SEPARATOR or (dialect.separator == " " and not is_trained_separator):
        return False
    if like.file_columns[0].type != "text":
        return True
    if len(set(map(len, rows))) > 1:
        return False
    if is_surely_header(rows[0], rows[1:]):
        return True
    layout = next((layout for layout in like.layouts if len(layout) == len(rows[0])), None)
    if layout and like.target.name in layout:
        return _are_labels([row[layout.index(like.target.name)] for row in rows], file.classes)
    return layout is not None and is_trained_separator


def _is_header_for(like: InputSchema, row: Row, dialect: Dialect) -> bool:
    # Split at its spaces, any message may hold the word "text".
    if dialect.separator == " " and len(match_names(like.header, row)) < len(row):
        return False
    return bool(match_names(like.used, row)) and all(
        count_words(cell) < _SENTENCE_WORDS for cell in row
    )


def _are_labels(cells: Sequence[str], classes: Sequence[object]) -> bool:
    """Whether most are known classes. If none are known: whether they are short, and recur."""
    if classes:
        filled = [cell for cell in cells if cell.strip() not in GAPS]
        return 2 * (Matcher(classes, fold=True).find(filled) >= 0).sum() >= len(filled)
    are_short = all(count_words(cell) <= _MOST_LABEL_WORDS for cell in cells)
    return are_short and len(set(cells)) <= _MOST_DISTINCT_LABELS * len(cells)


def _could_be_csv(lines: Sequence[str]) -> bool:
    """Whether a program may have written this column: commas are in quotes, and quotes pair up."""
    try:
        return all(len(row) == 1 for row in Dialect(",").reader(lines, strict=True))
    except csv.Error as error:  # A full sample may end inside a quoted cell.
        return len(lines) == SAMPLE_LINES and "end of data" in str(error)


# fastText: a word such as __label__spam marks the label, and the rest of the line is the text

_MARK = "__label__"
# A label runs up to the next space. fastText's own scripts leave a comma after it.
_LABEL = rf"(?:^|\s){_MARK}(\S*[^\s,])(?:\s*,)?"
_LABEL_BYTES = rf"{_MARK}(\S*[^\s,])".encode()


def open_fasttext(file: TextFile) -> OpenFile | None:
    marked = [any(word.startswith(_MARK) for word in line.split()) for line in file.sample]
    if not marked or not marked[0] or sum(marked) <= len(marked) / 2:
        return None
    parts = file.lines().in_parts()
    labels = {label for part in parts for label in re.findall(_LABEL_BYTES, part.data())}
    return file.open_lines(
        ["label", "text"],
        _parse_fasttext,
        findings=[Message("format", "fastText's format")],
        types={"label": "category", "text": "text"},
        values={"label": {label.decode(errors="replace") for label in labels}},
        target="label",
    )


def _parse_fasttext(chunk: TextChunk, _: object) -> pl.DataFrame:
    lines = pl.Series([line for _, line in chunk.rows()], dtype=pl.String)
    if len(several := (lines.str.count_matches(_LABEL) > 1).arg_true()):
        raise TallyError(
            "several-labels",
            "this line has several labels, but a row can have only one.\n"
            "Keep one, or train a model for each label.",
        ).at(chunk.place(several[0]))
    text = lines.str.replace(_LABEL, " ").str.strip_chars()
    return pl.DataFrame({"label": lines.str.extract(_LABEL), "text": text.replace("", None)})

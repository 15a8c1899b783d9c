"""Texts as rows: a folder for each class, a file for each class, or fastText's lines."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.spelling import Matcher
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, RowChunk, cell_too_long, text_frame
from tallybayes.io.formats.delimited import find_dialect
from tallybayes.io.formats.dialect import is_prose
from tallybayes.io.formats.text_file import TextChunk, TextFile
from tallybayes.io.layout import TARGET_NAMES
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR, ReadOptions
from tallybayes.io.storage import Place, list_documents, printable, read_text, store

# A folder of documents: a row for each file, labelled by the folder that holds it

_FILES_PER_CHUNK = 500
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl", ".arff")


def open_folder(folder: Path, options: ReadOptions, like: InputSchema | None) -> OpenFile:
    classes, loose = list_documents(folder)
    has_classes = any(classes.values())
    documents = [
        (path, label or printable(folder.resolve().name)) for path, label in classes.items()
    ]
    if {"train", "test"} <= {label.lower() for _, label in documents}:
        raise TallyError(
            "split-folder",
            "this holds a training and a test folder, which are not classes.\n"
            "Name one of them, as in {example:q}.",
            example=folder / "train",
        ).at(folder)
    if not documents or any(path.suffix.lower() in _TABLE_SUFFIXES for path, _ in documents):
        raise TallyError(
            "not-a-document-folder",
            "a folder must hold a text file for each row, in a folder for each class.\n"
            "To read the tables in a folder, name them, as in {example:q}.",
            example=folder / "*.csv",
        ).at(folder)

    names = _column_names(like, has_classes)
    read = partial(_read_documents, names, options.encoding, Path.cwd())
    paths = [str(path) for path, _ in documents]
    chunks = RowChunk(documents, paths, str(folder), _own_path, read).split(_FILES_PER_CHUNK)
    findings = [Message("format", "a row for each file")]
    if loose:
        skipped = [path.name for path in loose]
        findings.append(
            Message("loose-files", "{names:list} skipped, in no class's folder", names=skipped)
        )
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
            raise cell_too_long(stored.label)
        text = read_text(stored, encoding).strip()
        cells = {"file": printable(path), "label": label, "text": text}
        rows.append([cells[column] for column in names])
    return text_frame(rows, list(names.values()))


def _own_path(_: Place, path: str) -> str:
    return path


def _column_names(like: InputSchema | None, has_classes: bool) -> dict[str, str]:
    """A model of one text reads the documents under its own names, and says which file is which."""
    if like is None or len(like.used) != 1 or "file" in (*like.used, like.target.name):
        return {"label": "label", "text": "text"}
    label = {"label": like.target.name} if has_classes else {}
    return {"file": "file", **label, "text": like.used[0]}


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
    texts = pl.Series([line.strip() for _, line in chunk.rows()], dtype=pl.String)
    constant = {
        column: pl.repeat(label, len(texts), eager=True) for column, label in labels.items()
    }
    return pl.DataFrame({**constant, name: texts})


def _class_names(paths: list[str]) -> list[str]:
    """The part of each path in which they differ: pos.txt, reviews.pos or pos/all.txt."""
    plain = [Path(_PACKED_SUFFIX.sub("", printable(path))).absolute() for path in paths]
    for names in zip(
        *((path.stem, path.suffix[1:], path.parent.name) for path in plain), strict=True
    ):
        if len(set(names)) > 1 and all(names):
            are_parts = len({_SPLIT_NAME.sub("", name) for name in names}) < len(set(names))
            return [] if are_parts else list(names)
    return []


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

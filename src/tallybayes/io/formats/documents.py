"""Rows texts: a folder for each class, a file for each class, or fastText's lines."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.spelling import Matcher
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, Wanted, cell_too_long, row_slices, text_frame
from tallybayes.io.formats.delimited import find_dialect
from tallybayes.io.formats.dialect import LINES, is_prose
from tallybayes.io.formats.text_file import TextChunk, TextFile
from tallybayes.io.layout import TARGET_NAMES
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR, ReadOptions
from tallybayes.io.storage import Place, list_documents, printable, read_text, store

# A folder of documents: a row for each file, labelled by the folder that holds it

_FILES_PER_CHUNK = 500
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl", ".arff")


@dataclass(frozen=True)
class DocumentChunk:
    """Files, each with its label. Each is decoded on its own, as they may differ in encoding."""

    documents: list[tuple[Path, str]]
    # What the columns "file", "label" and "text" are called, for those that the table has.
    names: dict[str, str]
    encoding: str | None
    # Relative paths start here, whatever the working folder is when they are read.
    base: Path

    @property
    def size(self) -> int:
        return len(self.documents)

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        rows = []
        for path, label in self.documents:
            cells = {"file": printable(path), "label": label, "text": self._text(path)}
            rows.append([cells[column] for column in self.names])
        return text_frame(rows, list(self.names.values()))

    def _text(self, path: Path) -> str:
        stored = replace(store(self.base / path), label=str(path))
        if stored.size > MAX_CELL_LENGTH:
            raise cell_too_long(stored.label)
        return read_text(stored, self.encoding).strip()

    def place(self, row: int) -> Place:
        return str(self.documents[row][0])

    def split(self, max_rows: int) -> list["DocumentChunk"]:
        slices = row_slices(self.size, max_rows)
        return [replace(self, documents=self.documents[rows]) for rows in slices]


def open_folder(folder: Path, options: ReadOptions, like: InputSchema | None) -> OpenFile:
    documents, has_classes, loose = list_documents(folder)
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
    whole = DocumentChunk(documents, names, options.encoding, Path.cwd())
    chunks = whole.split(_FILES_PER_CHUNK)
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
        sample=chunks[0] if len(chunks) > 1 else None,
        findings=findings,
        types={name: "text" if column == "text" else "category" for column, name in names.items()},
        values={names["label"]: {label for _, label in documents}} if "label" in names else {},
        target=names.get("label"),
    )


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


@dataclass(frozen=True)
class LinesChunk(TextChunk):
    text_name: str
    # The label's column and value, if the file is one class's.
    labels: tuple[tuple[str, str], ...]

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        texts = pl.Series([line.strip() for _, line in self.lines()], dtype=pl.String)
        labels = {name: pl.repeat(label, len(texts), eager=True) for name, label in self.labels}
        return pl.DataFrame({**labels, self.text_name: texts})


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
        replace(
            _open_lines(file, text_name, {label_name: label}, finding),
            values={label_name: [label]},
            target=label_name,
        )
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
    whole = LinesChunk(file.stored, LINES, file.start, file.stored.size, name, (*labels.items(),))
    parts = whole.in_parts(narrowness=4)
    return OpenFile(
        file.stored.label,
        [*labels, name],
        parts,
        whole.sample(parts),
        findings=[finding],
        types={name: "text", **dict.fromkeys(labels, "category")},
    )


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


@dataclass(frozen=True)
class FastTextChunk(TextChunk):
    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        lines = pl.Series([line for _, line in self.lines()], dtype=pl.String)
        several = lines.str.count_matches(_LABEL) > 1
        if several.any():
            raise TallyError(
                "several-labels",
                "this line has several labels, but a row can have only one.\n"
                "Keep one, or train a model for each label.",
            ).at(self.place(several.arg_true()[0]))
        text = lines.str.replace(_LABEL, " ").str.strip_chars()
        return pl.DataFrame({"label": lines.str.extract(_LABEL), "text": text.replace("", None)})


def open_fasttext(file: TextFile) -> OpenFile | None:
    marked = [any(word.startswith(_MARK) for word in line.split()) for line in file.sample]
    if not marked or not marked[0] or sum(marked) <= len(marked) / 2:
        return None
    stored = file.stored
    whole = FastTextChunk(stored, LINES, file.start, stored.size)
    parts = whole.in_parts(narrowness=4)
    labels = {label for part in parts for label in re.findall(_LABEL_BYTES, part.data())}
    return OpenFile(
        stored.label,
        ["label", "text"],
        parts,
        whole.sample(parts),
        findings=[Message("format", "fastText's format")],
        types={"label": "category", "text": "text"},
        values={"label": {label.decode(errors="replace") for label in labels}},
        target="label",
    )

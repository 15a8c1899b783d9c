"""A folder of documents, one row for each file, labelled by the folder that holds it."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, Wanted, cell_too_long, row_slices, text_frame
from tallybayes.io.encoding import read_text
from tallybayes.io.options import ReadOptions
from tallybayes.io.paths import Place
from tallybayes.io.storage import store, unreadable

_FILES_PER_CHUNK = 500
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl", ".arff")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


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
            cells = {"file": _printable(path), "label": label, "text": self._text(path)}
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
    try:
        entries = _visible(folder)
        loose = [path for path in entries if path.is_file()]
        documents = [
            (path, _printable(subfolder.name))
            for subfolder in entries
            if subfolder.is_dir()
            for path in _files_within(subfolder)
        ]
    except OSError as error:
        raise unreadable(error.filename or str(folder), error) from error
    if {"train", "test"} <= {label.lower() for _, label in documents}:
        raise TallyError(
            "split-folder",
            "this holds a training and a test folder, which are not classes.\n"
            "Name one of them, as in {example:q}.",
            example=folder / "train",
        ).at(folder)
    # A few loose files are notes, such as a README. If they are most, this is one class's folder.
    has_classes = len(documents) > len(loose)
    if not has_classes:
        paths = loose + [path for path, _ in documents]
        documents = [(path, _printable(folder.resolve().name)) for path in paths]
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
    if has_classes and loose:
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
        target=names.get("label"),
    )


def _column_names(like: InputSchema | None, has_classes: bool) -> dict[str, str]:
    """A model of one text reads the documents under its own names, and says which file is which."""
    if like is None or len(like.used) != 1 or "file" in (*like.used, like.target.name):
        return {"label": "label", "text": "text"}
    label = {"label": like.target.name} if has_classes else {}
    return {"file": "file", **label, "text": like.used[0]}


def _visible(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES
    )


def _files_within(folder: Path) -> list[Path]:
    files = []
    for path in _visible(folder):
        if path.is_file():
            files.append(path)
        elif path.is_dir() and not path.is_symlink():  # a link could lead in a circle
            files += _files_within(path)
    return files


def _printable(name: Path | str) -> str:
    """A name whose bytes are not UTF-8, as from a zip made elsewhere, with those spelled out."""
    return str(name).encode(errors="backslashreplace").decode()

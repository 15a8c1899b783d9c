"""No output destroys anything: not an input, a file of another kind, or its own older version."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from tallybayes.errors import Message, TallyError, system_reason, translatable
from tallybayes.io.storage import STANDARD_INPUT, StrPath, expand_wildcards, list_documents
from tallybayes.io.temporary import TemporaryFolder

OutputKind = Literal["model", "page", "table", "sql", "onnx", "picture"]

# For each kind: what it is called, the extensions that it may have if not any, and how it starts.
_KINDS: dict[OutputKind, tuple[str, tuple[str, ...], bytes]] = {
    "model": (translatable("a model"), (), rb'\s*\{\s*"format"\s*:\s*"tallybayes"'),
    "page": (translatable("a web page"), (".html", ".htm"), rb"(?i)\s*<(!doctype )?html"),
    "sql": (translatable("an SQL query"), (), rb"(WITH|SELECT)\s|-- |/\*"),
    # Protocol Buffers: field 1, the version of the format, is a small integer.
    "onnx": (translatable("an ONNX model"), (), rb"\x08[\x01-\x1f]"),
    "picture": (
        translatable("a picture"),
        (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
        rb"(?s)\x89PNG|\xff\xd8\xff|%PDF|(<\?xml.*)?<svg",
    ),
    # A table is whatever is none of the others.
    "table": (translatable("a table"), (".csv", ".tsv", ".txt", ".xlsx", ".parquet"), b""),
}
_HEAD_BYTES = 1024
_PART_DIGITS = 5


def check_destination(path: Path, kind: OutputKind) -> None:
    """Refuse, before any work, a path that is unwritable, or is named as or holds another kind.

    With its name forgotten, `train -o *.csv` would otherwise write a model over the first table.
    """
    if is_stream(path):
        return
    with _reporting_failure(path), _folder_beside(path):
        holds_other_kind = path.is_file() and path.stat().st_size and kind_of(path) != kind
    noun, extensions, _ = _KINDS[kind]
    if extensions and path.suffix.lower() not in extensions:
        raise TallyError(
            "wrong-extension",
            "{noun} cannot be written under this extension.\nEnd the name in one of {known:list}.",
            noun=Message("noun", noun),
            known=extensions,
        ).at(path)
    if holds_other_kind:
        raise TallyError(
            "other-kind-of-file",
            "this file is not {noun}, and writing here would destroy it.\n"
            "Choose another name for the output, or delete the file first.",
            noun=Message("noun", noun),
        ).at(path)


def kind_of(path: Path) -> OutputKind:
    """What an existing file holds, going by its start."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return next(kind for kind, (_, _, start) in _KINDS.items() if re.match(start, head))


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path beside the target, which replaces it if the block succeeds."""
    with _reporting_failure(path := Path(path)):
        if is_stream(path):
            yield path
            return
        with _folder_beside(path) as folder:
            target = path.resolve()  # so that a link keeps pointing at the new file
            yield (temporary := folder / target.name)
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)


def _folder_beside(path: Path) -> TemporaryFolder:
    """The folder in which an output is written first. To make it shows that the path will do."""
    if not path.parent.is_dir():
        raise TallyError(
            "no-such-folder", "there is no folder {folder}.\nCreate it first.", folder=path.parent
        ).at(path)
    if path.is_dir():
        fault = TallyError(
            "output-is-folder", "this is a folder.\nGive the name of a file to write."
        )
        raise fault.at(path)
    if path.exists():
        path.open("rb+").close()  # The system refuses a file that is read-only.
    return TemporaryFolder(path.resolve().parent)


@contextmanager
def _reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            "cannot-write",
            "cannot write the file: {reason}.\nAny older file is unchanged. Check the name, free "
            "space and permissions, and that no other program has the file open.",
            reason=system_reason(error),
        ).at(path) from error


def is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, which can be written to but must not be replaced."""
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    with suppress(OSError):
        return path.is_char_device() or path.is_fifo()
    return False


def refuse_overwrite(output: Path, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is one of the inputs, or a document in one of them, under any name."""
    numbered = glob.escape(output.name).replace("[*]", "[0-9]" * _PART_DIGITS)
    targets = output.parent.glob(numbered) if "*" in output.name else [output]
    for target in () if is_stream(output) else filter(os.path.isfile, targets):
        for path in _files_read(inputs):
            with suppress(OSError):  # an absent input is reported when it is opened
                source = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
                if os.path.samestat(source, target.stat()):
                    raise TallyError(
                        "output-is-input",
                        "writing here would overwrite the input {path}.\n"
                        "Choose another name for the output.",
                        path=path,
                    ).at(target)


def _files_read(inputs: Iterable[StrPath]) -> Iterator[StrPath]:
    for path in expand_wildcards(inputs):
        is_folder = path != STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112
        yield from list_documents(Path(path))[0] if is_folder else [path]


def numbered_paths(pattern: Path, start: int = 0) -> Iterator[Path]:
    """For "scored-*.csv": scored-00000.csv and on, without end."""
    for number in count(start):
        yield pattern.absolute().with_name(pattern.name.replace("*", f"{number:0{_PART_DIGITS}}"))


def remove_stale_parts(pattern: Path, written: int) -> None:
    """Delete what an earlier, longer run wrote after the files of this one."""
    # Only an unbroken run of numbers is ours: scored-20240.csv may be a file of the user's.
    for path in reversed(list(takewhile(Path.is_file, numbered_paths(pattern, written)))):
        path.unlink()

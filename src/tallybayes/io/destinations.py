"""No output destroys anything: not an input, a file of another kind, or its own older version."""

import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tallybayes.errors import Message, TallyError, system_reason
from tallybayes.io.storage import STANDARD_INPUT, StrPath, expand_wildcards, list_documents
from tallybayes.io.temporary import temporary_file

# An output replaces only a file of its own kind. With its name forgotten, `train -o *.csv` would
# otherwise write a model over the first table.

OutputKind = Literal["model", "page", "table", "sql", "onnx", "picture"]

_HEAD_BYTES = 1024
_PART_DIGITS = 5


@dataclass(frozen=True)
class _Kind:
    noun: Message
    # The extensions that its name may have. Empty if any will do.
    extensions: tuple[str, ...]
    # Matches the start of such a file. A table has no signature: it is none of the others.
    signature: bytes | None


_KINDS: dict[OutputKind, _Kind] = {
    "model": _Kind(Message("noun", "a model"), (), rb'\s*\{\s*"format"\s*:\s*"tallybayes"'),
    "page": _Kind(Message("noun", "a web page"), (".html", ".htm"), rb"(?i)\s*<(!doctype )?html"),
    "table": _Kind(Message("noun", "a table"), (".csv", ".tsv", ".txt", ".xlsx", ".parquet"), None),
    "sql": _Kind(Message("noun", "an SQL query"), (), rb"(WITH|SELECT)\s|-- |/\*"),
    # Protocol Buffers: field 1, the version of the format, is a small integer.
    "onnx": _Kind(Message("noun", "an ONNX model"), (), rb"\x08[\x01-\x1f]"),
    "picture": _Kind(
        Message("noun", "a picture"),
        (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
        rb"(?s)\x89PNG|\xff\xd8\xff|%PDF|(<\?xml.*)?<svg",
    ),
}


def check_destination(path: Path, kind: OutputKind) -> None:
    """Refuse a path that is unwritable, is named as another format, or holds another kind."""
    if is_stream(path):
        return
    _check_writable(path)
    wanted = _KINDS[kind]
    if wanted.extensions and path.suffix.lower() not in wanted.extensions:
        raise TallyError(
            "wrong-extension",
            "{noun} cannot be written under this extension.\nEnd the name in one of {known:list}.",
            noun=wanted.noun,
            known=wanted.extensions,
        ).at(path)
    if path.is_file() and path.stat().st_size and kind_of(path) != kind:
        raise TallyError(
            "other-kind-of-file",
            "this file is not {noun}, and writing here would destroy it.\n"
            "Choose another name for the output, or delete the file first.",
            noun=wanted.noun,
        ).at(path)


def kind_of(path: Path) -> OutputKind:
    """What an existing file holds, going by its start."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for name, kind in _KINDS.items():
        if kind.signature and re.match(kind.signature, head):
            return name
    return "table"


# A file is written whole or not at all.


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path beside the target, which replaces it if the block succeeds."""
    try:
        if is_stream(Path(path)):
            yield Path(path)
            return
        _check_writable(path)
        target = Path(path).resolve()  # so that a link keeps pointing at the new file
        with temporary_file(target.parent) as temporary:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            "cannot-write",
            "cannot write the file: {reason}.\nAny older file is unchanged. Check free space and "
            "permissions, and that no other program has the file open.",
            reason=system_reason(error),
        ).at(path) from error


def is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, which can be written to but must not be replaced."""
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    with suppress(OSError):
        return path.is_char_device() or path.is_fifo()
    return False


def _check_writable(path: StrPath) -> None:
    """Refuse a path that cannot take a file, so that no work is done in vain."""
    target = Path(path)
    try:
        if target.is_dir():
            raise TallyError(
                "output-is-folder", "this is a folder.\nGive the name of a file to write."
            ).at(path)
        if not target.parent.is_dir():
            raise TallyError(
                "no-such-folder",
                "there is no folder {folder}.\nCreate it first.",
                folder=target.parent,
            ).at(path)
        needed = [target.resolve().parent, target] if target.exists() else [target.resolve().parent]
    except OSError as error:
        raise TallyError(
            "bad-output-path", "{reason}.\nChoose another output path.", reason=system_reason(error)
        ).at(path) from error
    if not all(os.access(place, os.W_OK) for place in needed):
        raise TallyError(
            "no-permission", "no permission to write here.\nChoose another output path."
        ).at(path)


def refuse_overwrite(output: Path, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is one of the inputs, or a document in one of them, under any name."""
    if is_stream(output):
        return
    numbered = glob.escape(output.name).replace("[*]", "[0-9]" * _PART_DIGITS)
    for target in output.parent.glob(numbered) if "*" in output.name else [output]:
        if not os.path.isfile(target):  # noqa: PTH113  Path's own would raise for a long name.
            continue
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
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112
            yield from (document for document, _ in list_documents(Path(path)).labelled)
        else:
            yield path


# A table as several files, such as scored-00000.csv and on for "scored-*.csv"


def numbered_paths(pattern: Path, count: int) -> list[Path]:
    return [_numbered(pattern, number) for number in range(count)]


def remove_stale_parts(pattern: Path, count: int) -> None:
    """Delete what an earlier, longer run wrote after the first `count` files."""
    # Only an unbroken run of numbers is ours: scored-20240.csv may be a file of the user's.
    later = (_numbered(pattern, number) for number in itertools.count(count))
    for path in reversed(list(itertools.takewhile(Path.is_file, later))):
        path.unlink()


def _numbered(pattern: Path, number: int) -> Path:
    return pattern.absolute().with_name(pattern.name.replace("*", f"{number:0{_PART_DIGITS}}"))

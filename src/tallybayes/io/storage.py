"""Any input becomes a file that can be read at any offset, from any thread or process."""

import codecs
import os
import platform
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from tallybayes.data.limits import MAX_ROW_BYTES, MAX_UNPACK_RATIO
from tallybayes.errors import Message, TallyError
from tallybayes.io.paths import STANDARD_INPUT, Place, StrPath, line_place
from tallybayes.io.temporary import Temporary, temporary_folder
from tallybayes.locale.system_errors import system_reason

BLOCK_BYTES = 1 << 20
# A compressed file may unpack to this much, however small it is.
FREE_UNPACKED_BYTES = 100_000_000
# The standard library's module for each kind of compressed file, and how such a file starts.
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "lzma": rb"\xfd7zXZ\0"}

# Copies share a folder, and so one lock, for as long as any is in use. By process, for forks.
_copy_folders: weakref.WeakValueDictionary[int, Temporary] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class StoredFile:
    """The bytes of one input."""

    path: Path
    # Its name in messages.
    label: Place
    size: int
    # To notice a change between passes: the file's inode and time, as this machine gave them.
    machine: str
    version: tuple[int, int]
    # For a copy: the folder that it is in, which this reference keeps from being deleted.
    folder: Temporary | None = None

    @classmethod
    def at(cls, path: Path, label: Place, folder: Temporary | None = None) -> "StoredFile":
        status = path.stat()
        return cls(path, label, status.st_size, platform.node(), _version(status), folder)

    @property
    def text_start(self) -> int:
        """The offset after a byte-order mark."""
        return len(codecs.BOM_UTF8) if self.read(0, 3) == codecs.BOM_UTF8 else 0

    def read(self, start: int, stop: int) -> bytes:
        length = max(min(stop, self.size) - start, 0)
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                data = file.read(length)
                status = os.fstat(file.fileno())
        except OSError as error:
            raise unreadable(self.label, error) from error
        is_rewritten = platform.node() == self.machine and _version(status) != self.version
        if len(data) < length or is_rewritten:
            raise TallyError(
                "file-changed",
                "the file changed while it was being read.\nRun again when nothing writes to it.",
            ).at(self.label)
        return data

    def check_unchanged(self) -> None:
        """For readers that open the path themselves."""
        self.read(0, 0)

    def blocks(self, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for start in range(0, stop, BLOCK_BYTES):
            yield self.read(start, min(start + BLOCK_BYTES, stop))

    def place(self, offset: int, lines_later: int = 0) -> Message:
        """The line that holds this byte, or a later one. It reads the file, so it is for errors."""
        return line_place(self.label, self.line_at(offset) + lines_later)

    def line_at(self, offset: int) -> int:
        line, last_byte = 1, b""
        for block in self.blocks(offset):
            line += block.count(b"\n") - (last_byte + block[:1] == b"\r\n")
            if b"\r" in block:
                line += block.count(b"\r") - block.count(b"\r\n")
            last_byte = block[-1:]
        return line


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_mtime_ns


def store(path: StrPath) -> StoredFile:
    """Open a file, a pipe or standard input, and unpack it if it is compressed."""
    label: Place = os.fspath(path)
    try:
        if label == STANDARD_INPUT:
            label = Message("standard-input", "standard input")
            if sys.stdin is None or sys.stdin.isatty():
                fault = TallyError("nothing-piped", "nothing is piped in.\nGive a file's name.")
                raise fault.at(label)
            stored = store_copy(_blocks(sys.stdin.buffer), label)
        elif Path(path).is_file():
            stored = StoredFile.at(Path(path).resolve(), label)
        else:
            with Path(path).open("rb") as pipe:
                stored = store_copy(_blocks(pipe), label)
    except OSError as error:
        raise unreadable(label, error) from error
    opening = stored.read(0, 10)
    for module, signature in _COMPRESSIONS.items():
        if re.match(signature, opening):
            return store_copy(_unpacked_blocks(stored, module), label)
    return stored


def store_copy(blocks: Iterable[bytes], label: Place) -> StoredFile:
    """Write the blocks to a temporary file, which lasts as long as the result is in use."""
    try:
        folder = _copy_folders.get(os.getpid()) or temporary_folder()
        _copy_folders[os.getpid()] = folder
        path = folder.path / os.urandom(8).hex()
        with path.open("wb") as file:
            file.writelines(_with_line_ends(blocks, label))
        return StoredFile.at(path, label, folder)
    except OSError as error:
        raise TallyError(
            "cannot-copy",
            "cannot copy it to the temporary folder: {reason}.\n"
            "Free some space there, or name another folder in TMPDIR.",
            reason=system_reason(error),
        ).at(label) from error


def _with_line_ends(blocks: Iterable[bytes], label: Place) -> Iterator[bytes]:
    """The blocks, unless they are an endless line that would fill the disk."""
    unbroken = 0
    for block in blocks:
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if unbroken > MAX_ROW_BYTES:
            raise row_too_long(label)
        yield block


def _unpacked_blocks(stored: StoredFile, module: str) -> Iterator[bytes]:
    import lzma
    import zlib

    try:
        with stored.path.open("rb") as packed, import_module(module).open(packed) as file:
            for block in _blocks(file):
                check_unpacked_size(file.tell(), packed.tell(), stored.label)
                yield block
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise TallyError(
            "cannot-unpack",
            "the compressed file is damaged or cut short.\nCopy or download it again.",
        ).at(stored.label) from error


def check_unpacked_size(unpacked: int, packed: int, label: Place) -> None:
    """Real tables pack to a tenth or so. Far less is the mark of a file that only repeats."""
    if unpacked > max(FREE_UNPACKED_BYTES, MAX_UNPACK_RATIO * packed):
        raise TallyError(
            "unpacks-too-far",
            "the file unpacks to more than {free:,} bytes, and to more than the limit of {ratio} "
            "times its size.\nIf it really is a table, save it as plain CSV first.",
            free=FREE_UNPACKED_BYTES,
            ratio=MAX_UNPACK_RATIO,
        ).at(label)


def _blocks(file: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")


def row_too_long(place: Place) -> TallyError:
    return TallyError(
        "row-too-long",
        "a row is longer than the limit of {limit:,} bytes.\n"
        "Check that this is a table, and that every quote in it is closed.",
        limit=MAX_ROW_BYTES,
    ).at(place)


def unreadable(label: Place, error: OSError) -> TallyError:
    if isinstance(error, FileNotFoundError):
        fault = TallyError("no-such-file", "there is no such file.\nCheck its name and folder.")
    else:
        fault = TallyError(
            "cannot-read",
            "cannot read the file: {reason}.\nCheck its name and its permissions.",
            reason=system_reason(error),
        )
    return fault.at(label)

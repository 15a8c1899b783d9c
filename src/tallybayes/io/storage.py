"""Any input becomes a file that can be read at any offset, from any thread or process.

Pipes, compressed files and text that is not UTF-8 are copied to a temporary file.
"""

import codecs
import glob
import os
import platform
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import IO, Any

from tallybayes.data.limits import MAX_ROW_BYTES, MAX_UNPACK_RATIO
from tallybayes.errors import Message, TallyError, system_reason
from tallybayes.io.options import ENCODING
from tallybayes.io.temporary import TemporaryFolder

# Paths as users type them, and places as messages name them

StrPath = str | os.PathLike[str]
# A file's name, or a phrase such as "sales.csv, line 812".
Place = str | Message
STANDARD_INPUT = "-"


def expand_wildcards(paths: Iterable[StrPath]) -> list[str]:
    """Replace each pattern with * or ? by its matches in order, as Windows shells do not.

    A file that has such a name is itself. So is a pattern with no match, to be reported as absent.
    """
    expanded = []
    for given in paths:
        path = os.fspath(given)
        is_pattern = ("*" in path or "?" in path) and not os.path.lexists(path)
        # Square brackets are common in the names of downloads, so they stand for themselves.
        matches = glob.glob(path.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [path]
    return expanded


def line_place(file: Place, line: int) -> Message:
    return Message("line", "{file}, line {line}", file=file, line=line)


def row_place(file: Place, row: int) -> Message:
    return Message("row", "{file}, row {row}", file=file, row=row)


# Folders of documents

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def list_documents(folder: Path) -> tuple[dict[Path, str], list[Path]]:
    """A folder's files, each with its class's folder, and the files that lie beside those folders.

    If the folder is itself one class's, every file's class is "".
    """
    try:
        files = list(_files_within(folder))
    except OSError as error:
        raise unreadable(error.filename or str(folder), error) from error
    depth = len(folder.parts)
    loose = [path for path in files if len(path.parts) == depth + 1]
    classed = {path: printable(path.parts[depth]) for path in files if len(path.parts) > depth + 1}
    # A few loose files are notes, such as a README. If they are most, this is one class's folder.
    if len(classed) > len(loose):
        return classed, loose
    return dict.fromkeys([*loose, *classed], ""), []


def _files_within(folder: Path, follows_links: bool = True) -> Iterator[Path]:
    """A class's folder may be a link. Further down, a link could lead in a circle."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and (follows_links or not path.is_symlink()):
            yield from _files_within(path, follows_links=False)


def printable(name: Path | str) -> str:
    """A name whose bytes are not UTF-8, as from a zip made elsewhere, with those spelled out."""
    return str(name).encode(errors="backslashreplace").decode()


# Bytes

BLOCK_BYTES = 1 << 20
_PACKED_BYTES = 1 << 16
# A compressed file may unpack to this much, however small it is.
FREE_UNPACKED_BYTES = 100_000_000
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9]1AY&SY)|(?P<xz>\xfd7zXZ\0)")

# Copies share a folder, and so one lock, for as long as any is in use. By process, for forks.
_copy_folders: weakref.WeakValueDictionary[int, TemporaryFolder] = weakref.WeakValueDictionary()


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
    folder: TemporaryFolder | None = None

    @classmethod
    def at(cls, path: Path, label: Place, folder: TemporaryFolder | None = None) -> "StoredFile":
        status = path.stat()
        return cls(path, label, status.st_size, platform.node(), _version(status), folder)

    def read(self, start: int, stop: int) -> bytes:
        """These bytes, or an error if the file is no longer the one that was opened."""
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

    def blocks(self, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for start in range(0, stop, BLOCK_BYTES):
            yield self.read(start, min(start + BLOCK_BYTES, stop))

    def place(self, offset: int) -> Message:
        """The line that holds this byte. It reads the file, so it is for errors."""
        return line_place(self.label, self.line_at(offset))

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
            stored = _store_copy(blocks_of(sys.stdin.buffer), label)
        elif Path(path).is_file():
            stored = StoredFile.at(Path(path).resolve(), label)
        else:
            with Path(path).open("rb") as pipe:
                stored = _store_copy(blocks_of(pipe), label)
    except OSError as error:
        raise unreadable(label, error) from error
    packed = _COMPRESSED.match(stored.read(0, 10))
    return _store_copy(_unpacked_blocks(stored, packed.lastgroup), label) if packed else stored


def _store_copy(blocks: Iterable[bytes], label: Place) -> StoredFile:
    """Write the blocks to a temporary file, which lasts as long as the result is in use."""
    try:
        folder = _copy_folders.get(os.getpid()) or TemporaryFolder()
        _copy_folders[os.getpid()] = folder
        path = folder.path / os.urandom(8).hex()
        with path.open("wb") as file:
            unbroken = 0
            for block in blocks:
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if unbroken > MAX_ROW_BYTES:  # An endless line would fill the disk.
                    raise row_too_long(label)
                file.write(block)
        return StoredFile.at(path, label, folder)
    except OSError as error:
        raise TallyError(
            "cannot-copy",
            "cannot copy it to the temporary folder: {reason}.\n"
            "Free some space there, or name another folder in TMPDIR.",
            reason=system_reason(error),
        ).at(label) from error


def _unpacked_blocks(stored: StoredFile, method: str | None) -> Iterator[bytes]:
    import bz2
    import gzip
    import lzma
    import zlib

    try:
        with stored.path.open("rb") as packed:
            new = bz2.BZ2Decompressor if method == "bzip2" else lzma.LZMADecompressor
            blocks = blocks_of(gzip.open(packed)) if method == "gzip" else _streams(packed, new)  # noqa: SIM115
            unpacked = 0
            for block in blocks:
                unpacked += len(block)
                check_unpacked_size(unpacked, packed.tell(), stored.label)
                yield block
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise TallyError(
            "cannot-unpack",
            "the compressed file is damaged or cut short.\nCopy or download it again.",
        ).at(stored.label) from error


def _streams(packed: IO[bytes], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Every stream of a bzip2 or xz file.

    `bz2.open` and `lzma.open` take a later stream that is damaged for trailing data, and stop.
    """
    data = b""
    while data := data or packed.read(_PACKED_BYTES):
        if not (data := data.lstrip(b"\0")):  # Zeros may pad a stream.
            continue
        stream = new_decompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or packed.read(_PACKED_BYTES)):
                raise EOFError
            yield stream.decompress(data, BLOCK_BYTES)
            data = b""
        data = stream.unused_data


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


def blocks_of(file: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK_BYTES), b"")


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


# Text

# Unicode, and the code pages in which Windows saves text. Rarer ones only add wrong guesses.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs", "cp932", "cp949"),
    *("cp874", *(f"cp{page}" for page in range(1250, 1257))),
)
_SEARCHED_BYTES, _SEARCHED_LINES = 8 << 20, 2000
_CELL_END = re.compile(rb"[\n\t,;\x1a]")
# Part of a word that is not ASCII. A byte that stands alone, as a pound sign does, has no language.
_FOREIGN = re.compile(rb"[\x80-\xff][@-\xff]|[A-Za-z][\x80-\xff]")


def guess_encoding(data: bytes) -> str:
    """UTF-8, or else what chardet says. Where that does not fit, reading it names the line."""
    if b"\0" not in data[:1024]:  # which UTF-16 has
        if data.isascii():
            return "utf-8"
        # Only the distinct foreign cells count, since a table's numbers would drown them out.
        foreign = (line for line in data.splitlines() if not line.isascii())
        lines = b"\n".join(islice(foreign, _SEARCHED_LINES))
        text = lines.decode(errors="replace")
        if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
            return "utf-8"  # perhaps with a few bad bytes
        cells = dict.fromkeys(_CELL_END.split(lines.translate(None, delete=b"0123456789")))
        data = b"".join(cell + b"\n" for cell in cells if _FOREIGN.search(cell))
    import chardet

    found = chardet.detect_all(
        data,
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        empty_input_encoding="cp1252",
        no_match_encoding="utf-8",
        compat_names=False,
    )
    # A few accents fit many code pages nearly as well, so the commonest counts double.
    best = max(found, key=lambda each: each["confidence"] * (1 + (each["encoding"] == "cp1252")))
    return best["encoding"] or "utf-8"


def as_utf8(stored: StoredFile, encoding: str | None) -> tuple[StoredFile, str]:
    """The text in UTF-8, and the encoding that it was read in."""
    name = codecs.lookup(encoding or guess_encoding(stored.read(0, _SEARCHED_BYTES))).name
    if name in ("utf-8", "utf-8-sig"):
        return stored, "utf-8"

    def converted() -> Iterator[bytes]:
        line = 1
        try:
            for text in codecs.iterdecode(stored.blocks(), name):
                line += text.count("\n")
                yield text.encode()
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise undecodable(line_place(stored.label, line + before.count(b"\n")), name) from error

    return _store_copy(converted(), stored.label), name


def read_text(stored: StoredFile, encoding: str | None = None) -> str:
    """The whole of a file that is small enough to hold."""
    data = stored.read(0, stored.size)
    try:
        # Collections of mail hold a few files in no proper encoding, whose other words still count.
        text = data.decode(encoding) if encoding else data.decode(guess_encoding(data), "replace")
    except UnicodeError as error:
        raise undecodable(stored.label, str(encoding)) from error
    return text.removeprefix("\ufeff")


def read_words(path: StrPath) -> list[str]:
    """The words of a text file, one to a line or with spaces between them."""
    return read_text(store(path)).split()


def undecodable(place: Place, encoding: str = "UTF-8") -> TallyError:
    return TallyError(
        "undecodable",
        "this is not {encoding} text.\n"
        "Name the file's encoding with {option}, or save it as CSV in UTF-8.",
        encoding=encoding,
        option=ENCODING,
    ).at(place)

"""Any input becomes a file that can be read at any offset, and text in it becomes UTF-8."""

import codecs
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from tallybayes.data.limits import MAX_ROW_BYTES
from tallybayes.errors import TallyError

_BLOCK = 1 << 20
_ENCODING_SAMPLE = 1 << 16
_ENCODING_REACH = 8 << 20
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_TOO_ODD = 0.2


@dataclass(frozen=True)
class Stored:
    """The bytes of one input. The label is its name in messages."""

    path: Path
    label: str
    size: int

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
        except OSError as error:
            raise _unreadable(self.label, error) from error
        if len(data) < length:
            raise TallyError(f"{self.label}: the file shrank while it was read.\nTry again.")
        return data

    def blocks(self, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for start in range(0, stop, _BLOCK):
            yield self.read(start, min(start + _BLOCK, stop))

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte. It reads the file, so it is for errors."""
        line, last = 1, b""
        for block in self.blocks(offset):
            line += block.count(b"\n") - (last + block[:1] == b"\r\n")
            if b"\r" in block:
                line += block.count(b"\r") - block.count(b"\r\n")
            last = block[-1:]
        return line


def store(path: str | os.PathLike[str]) -> Stored:
    """Open a file, a pipe or standard input ("-"), and unpack gzip."""
    label = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    try:
        if os.fspath(path) == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise TallyError("standard input: nothing is piped in.\nGive a file's name.")
            stored = _spool(_blocks(sys.stdin.buffer), label)
        elif Path(path).is_file():
            stored = Stored(Path(path).resolve(), label, Path(path).stat().st_size)
        else:
            with Path(path).open("rb") as pipe:
                stored = _spool(_blocks(pipe), label)
        return _unpacked(stored) if stored.read(0, 2) == b"\x1f\x8b" else stored
    except OSError as error:
        raise _unreadable(label, error) from error


def as_utf8(stored: Stored, encoding: str | None) -> tuple[Stored, list[str]]:
    """The text in UTF-8, and the finding to report if its encoding had to be detected."""
    name = codecs.lookup(encoding or _detect_encoding(stored)).name
    if name in ("utf-8", "utf-8-sig"):
        return stored, []
    try:
        text = codecs.iterdecode(stored.blocks(), name)
        converted = _spool((block.encode() for block in text), stored.label)
    except UnicodeError as error:
        raise undecodable(stored.label, name) from error
    except OSError as error:
        raise _unreadable(stored.label, error) from error
    return converted, [] if encoding else [f"{name} encoding (--encoding)"]


def undecodable(place: str, encoding: str) -> TallyError:
    return TallyError(
        f"{place}: this is not {encoding} text.\n"
        "Name the file's encoding with --encoding, or save it as CSV in UTF-8."
    )


def row_too_long(place: str) -> TallyError:
    return TallyError(
        f"{place}: a row is longer than the limit of {MAX_ROW_BYTES:,} bytes.\n"
        "Check that this is a table, and that every quote in it is closed."
    )


def _detect_encoding(stored: Stored) -> str:
    from charset_normalizer import from_bytes

    # Plain ASCII says nothing, so the sample is the first stretch that holds anything else.
    starts = range(0, min(stored.size, _ENCODING_REACH), _ENCODING_SAMPLE)
    stretches = (stored.read(start, start + _ENCODING_SAMPLE + 4096) for start in starts)
    sample = next((stretch for stretch in stretches if not stretch.isascii()), b"")
    if len(sample) > _ENCODING_SAMPLE:
        # In all four encodings, a character ends at an even offset after a byte below "0".
        ends = (end for end in range(len(sample) & ~1, 0, -2) if sample[end - 1] < 0x30)
        sample = sample[: next(ends, None)]
    # The library scores how odd each reading looks. Text that is valid UTF-8 is never anything
    # else, however odd, so no reading is discarded for its score before that one is seen.
    readings = from_bytes(
        sample, threshold=inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    best = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if best is None or (best.encoding != "utf_8" and best.chaos >= _TOO_ODD):
        raise undecodable(stored.label, "UTF-8, UTF-16, GBK or Windows-1252")
    return best.encoding


def _unpacked(stored: Stored) -> Stored:
    import gzip
    import zlib

    try:
        with gzip.open(stored.path) as file:
            return _spool(_blocks(file), stored.label)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TallyError(
            f"{stored.label}: the gzip file is damaged or cut short.\nCopy or download it again."
        ) from error


def _blocks(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK), b"")


def _spool(blocks: Iterable[bytes], label: str) -> Stored:
    """Copy to a temporary file, which lasts as long as the result is in use."""
    import tempfile

    handle, name = tempfile.mkstemp(prefix="tallybayes-")
    path = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            unbroken = 0
            for block in blocks:
                # An endless or enormous stream of one byte must not fill the disk.
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if unbroken > MAX_ROW_BYTES:
                    raise row_too_long(label)
                file.write(block)
    except BaseException:
        path.unlink()
        raise
    stored = Stored(path, label, path.stat().st_size)
    weakref.finalize(stored, _remove, path, os.getpid())
    return stored


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child, while the parent still reads it
        path.unlink(missing_ok=True)


def _unreadable(label: str, error: OSError) -> TallyError:
    if isinstance(error, FileNotFoundError):
        return TallyError(f"{label}: there is no such file.\nCheck its name and folder.")
    if isinstance(error, IsADirectoryError):
        return TallyError(f"{label}: this is a folder.\nName the files in it.")
    return TallyError(
        f"{label}: cannot read the file: {error.strerror or error}.\n"
        "Check its permissions, and the free space in the temporary folder."
    )

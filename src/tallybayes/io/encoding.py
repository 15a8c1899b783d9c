"""Bytes become text. chardet names the encoding, unless the user did."""

import codecs
import re

from tallybayes.errors import Message, TallyError
from tallybayes.io.options import ENCODING
from tallybayes.io.paths import Place
from tallybayes.io.storage import StoredFile, store_copy

# With every encoding to choose from, a file with one or two accents is often misjudged.
_CANDIDATES = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("gb18030", "big5hkscs", "cp1252"),
)
_SAMPLE_BYTES = 1 << 16
_SEARCHED_BYTES = 8 << 20
# Line ends, separators and numbers. A digit after a high byte may be part of a GB18030 character.
_BETWEEN_CELLS = re.compile(rb"[\r\n\t,;\x1a]+|(?<![\x80-\xff])[0-9]+")


def as_utf8(stored: StoredFile, encoding: str | None) -> tuple[StoredFile, list[Message]]:
    """The text in UTF-8, and the finding to report if it was detected to be anything else."""
    name = codecs.lookup(encoding or _detect(_telling_sample(stored))).name
    if name in ("utf-8", "utf-8-sig"):
        return stored, []
    try:
        text = codecs.iterdecode(stored.blocks(), name)
        converted = store_copy((block.encode() for block in text), stored.label)
    except UnicodeError as error:
        raise undecodable(stored.label, name) from error
    finding = Message("encoding", "{name} encoding ({option})", name=name, option=ENCODING)
    return converted, [] if encoding else [finding]


def read_text(stored: StoredFile, encoding: str | None = None) -> str:
    """The whole of a file that is small enough to hold."""
    data = stored.read(0, stored.size)
    # Collections of mail hold a few files in no proper encoding. Latin-1 keeps their ASCII words.
    name = encoding or _detect(data, last_resort="latin-1")
    try:
        return data.decode(name).removeprefix("\ufeff")
    except UnicodeError as error:
        raise undecodable(stored.label, name) from error


def _telling_sample(stored: StoredFile) -> bytes:
    """The first stretch that is not plain ASCII, which reads the same in all the encodings."""
    for start in range(0, min(stored.size, _SEARCHED_BYTES), _SAMPLE_BYTES):
        if not _is_plain(stored.read(start, start + _SAMPLE_BYTES)):
            stop = start + 2 * _SAMPLE_BYTES
            stretch = stored.read(start, stop)
            # Cut at a line's end, so as not to split a character.
            return stretch if stop >= stored.size else stretch.rpartition(b"\n")[0] or stretch
    return b""


def _is_plain(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


def _detect(sample: bytes, last_resort: str = "utf-8") -> str:
    """If no candidate fits, reading as UTF-8 gives an error that can name the line."""
    if _is_plain(sample):
        return "utf-8"
    import chardet

    found = chardet.detect(
        sample if b"\0" in sample else _telling_cells(sample),
        include_encodings={*_CANDIDATES, last_resort},
        no_match_encoding=last_resort,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


def _telling_cells(sample: bytes) -> bytes:
    """The distinct cells that are not ASCII, which a table's numbers would drown out."""
    cells = dict.fromkeys(_BETWEEN_CELLS.split(sample))
    return b"".join(cell + b"\n" for cell in cells if not cell.isascii())


def undecodable(place: Place, encoding: str = "UTF-8") -> TallyError:
    return TallyError(
        "undecodable",
        "this is not {encoding} text.\n"
        "Name the file's encoding with {option}, or save it as CSV in UTF-8.",
        encoding=encoding,
        option=ENCODING,
    ).at(place)

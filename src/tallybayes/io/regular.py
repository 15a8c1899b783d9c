"""The quick way through delimited text: polars, wherever it agrees with the csv module.

polars pads short rows, overlooks lone carriage returns and drops misplaced quotes, all silently.
A few scans of the bytes rule these out.
"""

import codecs
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from tallybayes.io.dialect import Dialect
from tallybayes.io.layout import Layout, without_blank_rows

# polars takes data that starts with these for a compressed file, or drops them.
_MAGIC = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5/\xfd", codecs.BOM_UTF8)
_BLOCK = 1 << 17  # scanned at once, so that NumPy's temporaries stay in the cache
_NOWHERE = np.empty(0, np.intp)


def parse_regular(
    data: bytes, dialect: Dialect, layout: Layout, numbers: Mapping[str, pl.DataType]
) -> pl.DataFrame | None:
    """The cells, or None if the text is irregular in any way.

    The columns in `numbers` come parsed, if that loses nothing.
    """
    if layout.width < layout.fewest_fields or not dialect.separator.isascii():
        return None
    if not data.endswith((b"\n", b"\r")):  # or polars overlooks one last separator
        data += b"\n"
    quotes = _offsets(data, '"') if dialect.quotes else _NOWHERE
    if not _are_well_placed(quotes, data, dialect.separator):
        return None
    if b"\r" in data and _has_lone_return(data, quotes):
        if len(quotes) or b"\n" in data:
            return None
        data = data.replace(b"\r", b"\n")
    spaced = dialect.separator == " "
    if data.startswith(_MAGIC) or (spaced and any(s.encode() in data for s in "\t\xa0\u3000")):
        return None

    if pl.Int64() in numbers.values() and _has_leading_zero(data, dialect.separator):
        numbers = {name: dtype for name, dtype in numbers.items() if dtype != pl.Int64}
    fields = layout.fields[: layout.width]
    types = [numbers.get(name or "", pl.String()) for name in fields]
    frame = _read(data, dialect.separator, bool(len(quotes)), types)
    if frame is None and numbers:
        frame = _read(data, dialect.separator, bool(len(quotes)), [pl.String()] * len(types))
    if frame is None or (spaced and any(frame.null_count().row(0))):
        return None
    # A padded row has a null in the last column.
    if frame.to_series(-1).has_nulls():
        separators = _count_outside(quotes, data, dialect.separator)
        if separators != frame.height * (layout.width - 1):
            return None
    if dialect.padded and not spaced:
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
    if dropped := [str(position) for position, name in enumerate(fields) if name is None]:
        if any(frame[key].count() for key in dropped):
            return None
        frame = frame.drop(dropped)
    frame = without_blank_rows(frame)
    frame.columns = layout.names
    return frame


def _read(
    data: bytes, separator: str, quoted: bool, types: list[pl.DataType]
) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            schema={str(position): dtype for position, dtype in enumerate(types)},
        )
    except pl.exceptions.PolarsError:
        return None


def _blocks(data: bytes, overlap: int = 0) -> Iterator[tuple[int, np.ndarray]]:
    octets = np.frombuffer(data, np.uint8)
    return ((at, octets[at : at + _BLOCK + overlap]) for at in range(0, len(octets), _BLOCK))


def _offsets(data: bytes, character: str) -> np.ndarray:
    if character.encode() not in data:
        return _NOWHERE
    return np.concatenate([np.flatnonzero(b == ord(character)) + at for at, b in _blocks(data)])


def _are_well_placed(quotes: np.ndarray, data: bytes, separator: str) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    if len(quotes) % 2:
        return False
    octets = np.frombuffer(data, np.uint8)
    # Clipped at the ends of the data, a quote is its own neighbour, which passes.
    before = octets.take(quotes[::2] - 1, mode="clip")
    after = octets.take(quotes[1::2] + 1, mode="clip")
    return not (before.tobytes() + after.tobytes()).translate(None, f'"\r\n{separator}'.encode())


def _has_lone_return(data: bytes, quotes: np.ndarray) -> bool:
    for at, block in _blocks(data, overlap=1):
        lone = (block[:-1] == ord("\r")) & (block[1:] != ord("\n"))
        if lone.any() and (np.searchsorted(quotes, np.flatnonzero(lone) + at) % 2 == 0).any():
            return True
    return data.endswith(b"\r")


def _has_leading_zero(data: bytes, separator: str) -> bool:
    """Whether any field or word starts with a zero and another digit."""
    for _, block in _blocks(data, overlap=2):
        before, after = block[:-2], block[2:]
        found = (block[1:-1] == ord("0")) & (after - ord("0") < 10)
        found &= (before <= ord('"')) | (before == ord(separator))
        if found.any():
            return True
    return data[:1] == b"0" and data[1:2].isdigit()


def _count_outside(quotes: np.ndarray, data: bytes, character: str) -> int:
    if not len(quotes):
        return sum(int(np.count_nonzero(block == ord(character))) for _, block in _blocks(data))
    offsets = _offsets(data, character)
    before = np.searchsorted(offsets, quotes)
    return len(offsets) - int((before[1::2] - before[::2]).sum())

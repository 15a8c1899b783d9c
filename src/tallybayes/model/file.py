"""The model file: versioned JSON that holds data only, and is checked in full when read."""

import datetime as dt
import math
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data import limits
from tallybayes.errors import TallyError, quoted
from tallybayes.io.atomic import atomic_write
from tallybayes.kernels.validation import require, require_array
from tallybayes.model.migrations import from_version_1
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, classic_settings
from tallybayes.terms.base import ClassicTerm

FORMAT = "tallybayes"
VERSION = 2
# Larger arrays are packed, since nobody reads them and printing floats is slow.
_READABLE_NUMBERS = 4096

LabelType = Literal["plain", "date", "datetime"]
_LABEL_READERS: dict[str, Callable[[Any], Any]] = {
    "plain": lambda label: label,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
}


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _File(_Header, kw_only=True, forbid_unknown_fields=True):
    label_type: LabelType
    model: Model


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    shape: list[int]
    # In row order: as numbers, or as base64 of the little-endian `type`.
    values: list[float] | str
    type: Literal["u1", "u2", "u4", "f8"] = "f8"


def save_model(model: Model, path: str | PathLike[str]) -> None:
    file = _File(FORMAT, VERSION, label_type=_label_type(model.classes), model=model)
    data = msgspec.json.encode(file, enc_hook=_encode)
    _check_size(len(data), path)
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(data)


def load_model(path: str | PathLike[str]) -> Model:
    try:
        _check_size(Path(path).stat().st_size, path)
        data = Path(path).read_bytes()
    except OSError as error:
        raise TallyError(f"{path}: {error.strerror}.\nCheck the name of the model file.") from None
    try:
        return _decode(data)
    except (
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        raise TallyError(f"{path}: {_fault(data, error)}") from None


def _decode(data: bytes) -> Model:
    if msgspec.json.decode(data, type=_Header).version == 1:
        data = msgspec.json.encode(from_version_1(msgspec.json.decode(data)))
    file = msgspec.json.decode(data, type=_File, dec_hook=_decode_array)
    require((file.format, file.version) == (FORMAT, VERSION), "its version is unknown")
    classes = list(map(_LABEL_READERS[file.label_type], file.model.classes))
    model = replace(file.model, classes=classes)
    _check(model)
    return model.with_settled_schema()


def _fault(data: bytes, error: Exception) -> str:
    try:
        header = msgspec.json.decode(data, type=_Header)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        header = _Header(FORMAT if FORMAT.encode() in data[:100] else "")
    if header.format != FORMAT:
        return "this is not a tallybayes model.\nPass the file that `tallybayes train -o` wrote."
    if header.version > VERSION:
        return (
            f"this model has format version {header.version}, and this release reads up to "
            f"{VERSION}.\nUpgrade tallybayes to open it."
        )
    reason = str(error).splitlines()[0][:200]
    return f"this model file is damaged: {reason}.\nRestore it from a copy, or train it again."


def _check(model: Model) -> None:
    classes, names = len(model.classes), {column.name for column in model.schema.columns}
    require(0 < classes <= limits.MAX_CLASSES, "the number of classes is out of range")
    _label_type(model.classes)
    require(len(set(model.classes)) == classes, "a label stands twice")
    require(0 < len(names) == len(model.schema.columns), "a column stands twice, or there is none")
    require(
        model.schema.left_out.keys() | model.schema.kinds.keys() <= names,
        "it names an unknown column",
    )
    require(
        not model.schema.header or names <= set(model.schema.header), "its header lacks a column"
    )
    require_array(model.class_counts, (classes,))
    require_array(model.intercept, (classes,), signed=True)
    require(model.class_counts.sum() > 0, "it has seen no rows")
    if isinstance(settings := model.settings, Classic):
        shares = (
            settings.prior if isinstance(settings.prior, str) else [p for _, p in settings.prior]
        )
        classic_settings(settings.alpha, shares, settings.unseen, settings.ddof)
        require(all(isinstance(term, ClassicTerm) for term in model.terms), "a term is not classic")
    require(np.isfinite(model.base.max()), "its prior is not a probability")
    used = set(model.schema.used)
    for term in model.terms:
        require(0 < len(set(term.columns)) == len(term.columns), "a term's columns are wrong")
        require(used.issuperset(term.columns), "a term reads an unknown column")
        term.check(classes)


def _check_size(size: int, path: str | PathLike[str]) -> None:
    if size > limits.MAX_MODEL_BYTES:
        raise TallyError(
            f"{path}: {size:,} bytes is more than a model may have ({limits.MAX_MODEL_BYTES:,}).\n"
            "Train with fewer text or many-valued columns (--ignore)."
        )


def _label_type(classes: list[Any]) -> LabelType:
    for name, kind in (("datetime", dt.datetime), ("date", dt.date)):
        if all(isinstance(label, kind) for label in classes):
            return name  # type: ignore[return-value]
    for label in classes:
        if not isinstance(label, str | int | float):
            raise TallyError(
                f"a model file cannot hold the label {quoted(label)}, a {type(label).__name__}.\n"
                "Use strings, numbers, booleans or dates as labels."
            )
    return "plain"


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, str):
        return str(value)
    if value.size <= _READABLE_NUMBERS:
        return {"shape": value.shape, "values": value.ravel().tolist()}
    packed = _narrowest(value)
    # msgspec writes a buffer as base64.
    return {"shape": value.shape, "type": packed.dtype.str[1:], "values": packed.data.cast("B")}


def _narrowest(array: np.ndarray) -> np.ndarray:
    """Most tallies are small whole numbers, which fit in an eighth of the room."""
    if 0 <= array.min() <= (most := array.max()) < 2**32:
        whole = np.ascontiguousarray(array, np.min_scalar_type(int(most)).newbyteorder("<"))
        if np.array_equal(whole, array):
            return whole
    return np.ascontiguousarray(array, "<f8")


def _decode_array(kind: type, value: Any) -> np.ndarray:
    array = msgspec.convert(value, _Array)
    if isinstance(array.values, str):
        packed = np.frombuffer(msgspec.convert(array.values, bytearray), f"<{array.type}")
        numbers = packed.astype(np.float64, copy=False)
    else:
        numbers = np.array(array.values, np.float64)
    fits = min(array.shape, default=0) >= 0 and math.prod(array.shape) == numbers.size
    require(fits, "a table does not fit its shape")
    return numbers.reshape(array.shape)

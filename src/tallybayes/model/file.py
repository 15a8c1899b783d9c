"""The model file: versioned JSON that holds data only, and is checked in full when read."""

import datetime as dt
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from tallybayes.data import limits
from tallybayes.errors import Option, TallyError, system_reason
from tallybayes.io.destinations import atomic_write
from tallybayes.kernels.tallies import require, require_array
from tallybayes.model.arrays import decode_array, encode_array
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.classic.base import ClassicTerm
from tallybayes.terms.forms import Gap
from tallybayes.terms.tuned.correcting_term import CorrectingTerm
from tallybayes.terms.tuned.histograms import NumberHistograms

FORMAT = "tallybayes"
VERSION = 3

LabelType = Literal["plain", "date", "datetime"]
_DATE_TYPES: dict[LabelType, type[dt.date]] = {"datetime": dt.datetime, "date": dt.date}
# What decoding, migrating or checking raises on a file that was cut short or edited.
_SIGNS_OF_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    msgspec.MsgspecError,
)


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _ModelFile(_Header, kw_only=True, forbid_unknown_fields=True):
    label_type: LabelType
    model: Model


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Write the model atomically."""
    label_type = _label_type(model.classes)
    file = _ModelFile(FORMAT, VERSION, label_type=label_type, model=model.without_rows())
    data = msgspec.json.encode(file, enc_hook=_encode)
    _check_size(len(data), path)
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(data)


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file of any version up to this release's."""
    try:
        _check_size(Path(path).stat().st_size, path)
        data = Path(path).read_bytes()
    except OSError as error:
        raise TallyError(
            "unreadable-model",
            "{reason}.\nCheck the name of the model file.",
            reason=system_reason(error),
        ).at(path) from None
    try:
        return _decode(data)
    except _SIGNS_OF_DAMAGE as error:
        raise _refusal(data, error).at(path) from None


def _decode(data: bytes) -> Model:
    if 0 < msgspec.json.decode(data, type=_Header).version < VERSION:
        from tallybayes.model.migrations import migrated

        data = msgspec.json.encode(migrated(msgspec.json.decode(data)), enc_hook=_encode)
    file = msgspec.json.decode(data, type=_ModelFile, dec_hook=lambda _, value: decode_array(value))
    require((file.format, file.version) == (FORMAT, VERSION), "its version is unknown")
    model = file.model
    if date_type := _DATE_TYPES.get(file.label_type):
        model.classes = list(map(date_type.fromisoformat, model.classes))
    _check(model)
    return model.with_settled_schema()


def _refusal(data: bytes, error: Exception) -> TallyError:
    """Why a file could not be decoded: it is something else, too new, or damaged."""
    try:
        header = msgspec.json.decode(data, type=_Header)
    except _SIGNS_OF_DAMAGE:
        header = _Header(FORMAT if FORMAT.encode() in data[:100] else "")
    if header.format != FORMAT:
        return TallyError(
            "not-a-model",
            "this is not a tallybayes model.\nPass the file that {writer} wrote.",
            writer=Option("`tallybayes train -o`", "`save`"),
        )
    if header.version > VERSION:
        return TallyError(
            "newer-model",
            "this model has format version {version}, and this release reads up to {newest}.\n"
            "Upgrade tallybayes to open it.",
            version=header.version,
            newest=VERSION,
        )
    return TallyError(
        "damaged-model",
        "this model file is damaged: {reason}.\nRestore it from a copy, or train it again.",
        reason=str(error).partition("\n")[0][:200],
    )


def _check(model: Model) -> None:
    """Raise ValueError unless the model is safe to score with."""
    classes, schema = len(model.classes), model.schema
    require(0 < classes <= limits.MAX_CLASSES, "the number of classes is out of range")
    _label_type(model.classes)
    require(len(set(model.classes)) == classes, "a label stands twice")
    names, used = {column.name for column in schema.columns}, set(schema.used)
    require(0 < len(names) == len(schema.columns), "a column stands twice, or there is none")
    require(names >= {*schema.left_out, *schema.kinds, *model.numberings}, "a column is unknown")
    require(not schema.header or names <= set(schema.header), "its header lacks a column")
    require_array(model.class_counts, (classes,))
    require_array(model.intercept, (classes,), signed=True)
    require(model.class_counts.sum() > 0, "it has seen no rows")
    require(np.isfinite(model.base.max()), "its prior is not a probability")
    if isinstance(model.settings, Classic):
        require(all(isinstance(term, ClassicTerm) for term in model.terms), "a term is not classic")
    for term in model.terms:
        require(0 < len(set(term.columns)) == len(term.columns), "a term's columns are wrong")
        require(used.issuperset(term.columns), "a term reads an unknown column")
        term.check(classes)
        for feature in term.features if isinstance(term, NumberHistograms | CorrectingTerm) else ():
            if isinstance(feature.quantity, Gap):
                require(feature.quantity.to in used, "a term reads an unknown column")
    model.training.check(classes)
    if withheld := model.training.withheld:
        held = {name for term in withheld.terms for name in term.columns}
        require(names >= held >= set(withheld.numberings), "an identifier has no tally")


def _check_size(size: int, path: str | PathLike[str]) -> None:
    if size > limits.MAX_MODEL_BYTES:
        raise TallyError(
            "model-too-large",
            "{size:,} bytes is more than a model may have ({limit:,}).\n"
            "Train with fewer text or many-valued columns.",
            size=size,
            limit=limits.MAX_MODEL_BYTES,
        ).at(path)


def _label_type(classes: list[Any]) -> LabelType:
    for name, date_type in _DATE_TYPES.items():
        if all(isinstance(label, date_type) for label in classes):
            return name
    for label in classes:
        if not isinstance(label, str | int | float):
            raise TallyError(
                "unsavable-label",
                "a model file cannot hold the label {label:q}, a {type}.\n"
                "Use strings, numbers, booleans or dates as labels.",
                label=label,
                type=type(label).__name__,
            )
    return "plain"


def _encode(value: Any) -> Any:
    """The values that msgspec does not know: arrays, and subclasses of plain types."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, str):
        return str(value)
    return encode_array(value)

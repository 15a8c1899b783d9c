"""Columns that only Parquet can hold, as the text that stands for them in CSV or Excel."""

import json
import re
import uuid
from contextlib import suppress

import polars as pl

_UUID_BYTES = 16
_OFFSET = re.compile(r"[-+][0-9]{2}:[0-9]{2}")


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with only numbers, dates, booleans and strings."""
    texts = [
        _as_text(frame.to_series(position).alias("")).alias(name)
        for position, (name, dtype) in enumerate(frame.schema.items())
        if not _is_flat(dtype)
    ]
    return frame.with_columns(texts) if texts else frame


def _is_flat(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Datetime):
        return not _OFFSET.fullmatch(dtype.time_zone or "")
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date)


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return cells.cast(pl.String)
    values = cells.to_list()
    if isinstance(cells.dtype, pl.BaseExtension) and cells.dtype.ext_name().startswith("pandas."):
        # Only pandas knows that the stored 648 is the period 2024-01.
        with suppress(ImportError):
            values = _pandas_values(cells)
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _pandas_values(cells: pl.Series) -> list[object]:
    import pandas.core.arrays.arrow.extension_types  # noqa: F401 (tells pyarrow of them)

    values = cells.alias("cells").to_frame().to_arrow().to_pandas()["cells"]
    return values.astype(object).where(values.notna(), None).tolist()


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_text)
    if isinstance(value, bytes):
        # polars does not say which binary columns were UUIDs.
        return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
    return str(value)

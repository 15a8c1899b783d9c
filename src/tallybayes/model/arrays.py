"""NumPy arrays as the JSON values that a model file holds."""

import math
from typing import Any, Literal

import msgspec
import numpy as np

from tallybayes.kernels.tallies import ClassCounts, is_sparse, require, sparse

# Larger arrays are packed, since nobody reads them and printing floats is slow.
_READABLE_NUMBERS = 4096


class _StoredArray(msgspec.Struct, forbid_unknown_fields=True):
    shape: list[int]
    # In row order: as numbers, or as base64 of the little-endian `type`.
    values: list[float] | str
    type: Literal["u1", "u2", "u4", "f8"] = "f8"


def encode_array(array: ClassCounts) -> dict[str, Any]:
    """The array as a value that msgspec can write. A sparse one lists only its filled cells."""
    if is_sparse(array):
        pairs = array.tocoo()
        cells = np.ravel_multi_index(pairs.coords, array.shape)
        return {"shape": array.shape, "cells": cells, "counts": pairs.data}
    if array.size <= _READABLE_NUMBERS:
        return {"shape": array.shape, "values": array.ravel().tolist()}
    packed = _narrowest(array)
    # msgspec writes a buffer as base64.
    return {"shape": array.shape, "type": packed.dtype.str[1:], "values": packed.data.cast("B")}


def decode_array(value: Any) -> Any:
    """An array of floats from its JSON value, or a tally that lists only its filled cells."""
    if isinstance(value, dict) and "cells" in value:
        shape, cells = tuple(value["shape"]), decode_array(value["cells"]).astype(np.int64)
        require(shape[0] <= len(cells), "a value has no count")
        return sparse((decode_array(value["counts"]), np.unravel_index(cells, shape)), shape)
    stored = msgspec.convert(value, _StoredArray)
    if isinstance(stored.values, str):
        packed = np.frombuffer(msgspec.convert(stored.values, bytearray), f"<{stored.type}")
        numbers = packed.astype(np.float64, copy=False)
    else:
        numbers = np.array(stored.values, np.float64)
    fits = min(stored.shape, default=0) >= 0 and math.prod(stored.shape) == numbers.size
    require(fits, "a table does not fit its shape")
    return numbers.reshape(stored.shape)


def _narrowest(array: np.ndarray) -> np.ndarray:
    """Most tallies are small whole numbers, which fit in an eighth of the room."""
    if 0 <= array.min() <= (largest := array.max()) < 2**32:
        whole = np.ascontiguousarray(array, np.min_scalar_type(int(largest)).newbyteorder("<"))
        if np.array_equal(whole, array):
            return whole
    return np.ascontiguousarray(array, "<f8")

"""A model's classes as an array of the type that the labels came in."""

from contextlib import suppress
from typing import Any

import numpy as np


def label_array(classes: list[Any], dtype: object) -> np.ndarray:
    """The classes in the labels' own dtype, where that holds them all unchanged."""
    types, kind = set(map(type, classes)), getattr(dtype, "kind", None)
    if isinstance(dtype, np.dtype) and kind == "M":
        return np.array(classes, dtype)
    is_one_plain_type = len(types) == 1 and types <= {str, int, float, bool}
    were_string_objects = kind == "O" and str in types
    overflows = types == {int} and max(classes) >= 2**63
    if not is_one_plain_type or were_string_objects:
        return np.fromiter(classes, object, len(classes))
    labels = np.array(classes, object if overflows else None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and types <= {int, float}:
        with suppress(OverflowError):
            narrowed = labels.astype(dtype)
            return narrowed if narrowed.tolist() == classes else labels
    return labels

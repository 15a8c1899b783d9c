"""Errors for numbers that no model can use."""

import numpy as np

from tallybayes.errors import TallyError


def refuse_bad_numbers(block: np.ndarray, names: list[str], counts: bool = False) -> None:
    """Name the first column that holds infinity, or a negative number where counts belong."""
    is_bad = np.isinf(block) | (block < 0) if counts else np.isinf(block)
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise bad_number(names[column], block[row, column])


def bad_number(name: str, value: float) -> TallyError:
    if np.isinf(value):
        return TallyError(
            "infinite-cell",
            "column {name:q} holds infinity.\nUse a finite number, or an empty cell.",
            name=name,
        )
    return TallyError(
        "negative-count",
        "Negative values in data: column {name:q} is read as counts, but holds {value:g}.\n"
        "Fix the cell, or give the column the kind gaussian.",
        name=name,
        value=float(value),
    )

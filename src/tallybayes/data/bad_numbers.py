"""Errors for numbers that no model can use."""

import numpy as np

from tallybayes.errors import TallyError, quoted


def refuse_bad_numbers(block: np.ndarray, names: list[str], counts: bool = False) -> None:
    """Name the first column that holds infinity, or a negative number where counts belong."""
    bad = np.isinf(block) | (block < 0) if counts else np.isinf(block)
    if bad.any():
        row, at = np.argwhere(bad)[0]
        raise bad_number(names[at], block[row, at])


def bad_number(name: str, value: float) -> TallyError:
    if np.isinf(value):
        return TallyError(
            f"column {quoted(name)} holds infinity.\nUse a finite number, or an empty cell."
        )
    return TallyError(
        f"Negative values in data: column {quoted(name)} is read as counts, but holds {value:g}."
        "\nFix the cell, or give the column the kind gaussian."
    )

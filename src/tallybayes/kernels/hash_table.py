"""Numbers the distinct values among 64-bit keys, with an open-addressing hash table."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel

# 2^64 over the golden ratio. Unsigned, as the compiler assumes that signed products never overflow.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Distinct(NamedTuple):
    # For each key, the number of its value. Values are numbered as they first appear.
    ids: np.ndarray
    # For each distinct value, the position of its first appearance.
    firsts: np.ndarray


def factorize(keys: np.ndarray) -> Distinct:
    """Number the distinct values of an array of 64-bit integers.

    >>> distinct = factorize(np.array([70, 5, 70, 9]))
    >>> distinct.ids.tolist(), distinct.firsts.tolist()
    ([0, 1, 0, 2], [0, 1, 3])
    """
    ids, firsts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
    # At most half of the slots are filled, which keeps each search short.
    table, values = np.zeros(2 << len(keys).bit_length(), np.int32), np.empty(len(keys), np.uint64)
    count = _insert_all(keys.view(np.uint64), table, values, firsts, ids)
    return Distinct(ids, firsts[:count])


@kernel
def _insert_all(
    keys: np.ndarray, table: np.ndarray, values: np.ndarray, firsts: np.ndarray, ids: np.ndarray
) -> int:
    """Returns the number of values. A slot holds a value's number plus one, or 0 if it is free."""
    mask = np.uint64(len(table) - 1)
    count = 0
    for position, key in enumerate(keys):
        slot = ((key * _MIXER) >> _HALF) & mask
        while table[slot] and values[np.uint64(table[slot] - 1)] != key:
            slot = (slot + np.uint64(1)) & mask
        if not table[slot]:
            values[count], firsts[count] = key, position
            count += 1
            table[slot] = count
        ids[position] = table[slot] - 1
    return count

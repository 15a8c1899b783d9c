"""Checks on arrays from a model file, since kernels do not check their indexes."""

import numpy as np


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def require_array(array: np.ndarray, shape: tuple[int, ...], signed: bool = False) -> None:
    require(array.shape == shape, f"a table has the shape {array.shape}, not {shape}")
    least, most = array.min(initial=0), array.max(initial=0)
    require(-np.inf < least <= most < np.inf, "a table holds a number that is not finite")
    require(signed or least == 0, "a count is negative")

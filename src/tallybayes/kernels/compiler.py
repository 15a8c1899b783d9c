"""How every hot loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a loop that releases the GIL, and keep the result on disk where possible.

    `reorder` lets sums be vectorised. Full fast-math is never used: it deletes NaN tests.
    Indexing in a kernel is unchecked, so its caller answers for every code and shape.
    """
    if function is None:
        return lambda function: kernel(function, reorder=reorder)
    flags = {"contract", "reassoc", "nsz"} if reorder else False
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": flags, "no_cfunc_wrapper": True}
    compiled = numba.njit(function, nogil=True, **options)
    # Where no folder is writable, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled

"""How every hot loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys


def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a loop that releases the GIL, and keep the result on disk where possible.

    `reorder` lets sums be vectorised. Full fast-math is never used: it deletes NaN tests.
    Indexing in a kernel is unchecked, so its caller answers for every code and shape.
    """
    if function is None:
        return lambda function: kernel(function, reorder=reorder)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _interpreted(function)
    flags = {"contract", "reassoc", "nsz"} if reorder else False
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": flags, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, nogil=True, **options)
    # This is what `cache=True` does. Where no folder is writable, each process compiles anew.
    with suppress(RuntimeError, OSError):
        compiled._cache = _ForgivingCache(function)
    return compiled


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """For NUMBA_DISABLE_JIT=1. Like compiled code, it overflows and divides by zero quietly."""
    return np.errstate(all="ignore")(function)


class _ForgivingCache(FunctionCache):
    """The cache only saves time, so one that is damaged or cannot be written stops nothing."""

    def load_overload(self, sig: object, target_context: object) -> object:
        # Numba's own method first loads all that it needs to compile, SciPy's linear algebra
        # included, which slows every short command. A cached kernel needs only the runtime.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def _index_key(self, sig: object, codegen: object) -> object:
        # Numba watches only a kernel's own file, but those that it imports are compiled into it.
        in_scope = list(self._py_func.__globals__.values())
        files = {one.__code__.co_filename for one in in_scope if isinstance(one, Dispatcher)}
        checksums = sorted(crc32(Path(file).read_bytes()) for file in files)
        return super()._index_key(sig, codegen), *checksums

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):  # saving reads the index first, which may be the damaged file
            super().save_overload(sig, data)

"""How every hot loop is compiled. Numba is imported only when the first one is called."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any
from zlib import crc32

import numpy as np

# Python gets through this many rows, or arrays of this size, sooner than Numba loads.
_FEW_ROWS, _FEW_CELLS = 16, 10_000
# A process that scores rows more often than this is a service, and needs the compiled code.
_calls_left_uncompiled = 3
_has_compiled = False
_most_uncompiled_cells = ContextVar[float]("most_uncompiled_cells", default=0)
# Called before a kernel is compiled, and not when it is loaded from the cache.
before_compiling: Callable[[], None] = lambda: None  # noqa: E731


def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a loop that releases the GIL, and keep the result on disk where possible.

    `reorder` lets sums be vectorised. Full fast-math is never used: it deletes NaN tests.
    Indexing in a kernel is unchecked, so its caller answers for every code and shape.
    """
    if function is None:
        return lambda function: kernel(function, reorder=reorder)
    return update_wrapper(_Kernel(function, reorder), function)


def uncompiled_if_few(rows: int) -> AbstractContextManager[None]:
    """In a process that has compiled nothing, the first few rows run kernels as plain Python."""
    global _calls_left_uncompiled
    if _has_compiled or rows > _FEW_ROWS or _calls_left_uncompiled <= 0:
        return nullcontext()
    _calls_left_uncompiled -= 1
    # A model's tables may be large, but a row reads little of them.
    return uncompiled_if_small(math.inf)


@contextmanager
def uncompiled_if_small(most_cells: float = _FEW_CELLS) -> Iterator[None]:
    """Likewise for any kernel whose arrays are small, such as those that prepare a loaded model."""
    token = _most_uncompiled_cells.set(0 if _has_compiled else most_cells)
    try:
        yield
    finally:
        _most_uncompiled_cells.reset(token)


class _Kernel:
    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        self._function, self._reorder = function, reorder
        # Like compiled code, this overflows and divides by zero quietly.
        self._uncompiled = np.errstate(all="ignore")(function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        most = _most_uncompiled_cells.get()
        if most and all(getattr(argument, "size", 0) <= most for argument in arguments):
            return self._uncompiled(*arguments, **named)
        return self.compiled(*arguments, **named)

    @cached_property
    def compiled(self) -> Any:
        """Numba's dispatcher, which compiles or loads the code for each signature on first use."""
        global _has_compiled
        import numba

        _has_compiled = True
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return self._uncompiled
        # Numba calls only its own dispatchers, so it gets a copy of the function that has those.
        original = self._function
        scope = original.__globals__ | {name: one.compiled for name, one in self._callees().items()}
        function = FunctionType(original.__code__, scope, None, original.__defaults__)
        flags = {"contract", "reassoc", "nsz"} if self._reorder else False
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": flags}
        # All that follows uses Numba's private names. If one has moved, or no folder is writable,
        # each process compiles anew.
        with suppress(Exception):
            from numba.core.cpu import CPUTargetOptions

            if hasattr(CPUTargetOptions, "no_cfunc_wrapper"):
                options["no_cfunc_wrapper"] = True
        dispatcher: Any = numba.njit(function, **options)
        with suppress(Exception):
            checksums = sorted(crc32(Path(file).read_bytes()) for file in self._files())
            dispatcher._cache = _checked_cache(function, (numba.__version__, *checksums))
        return dispatcher

    def _callees(self) -> dict[str, "_Kernel"]:
        scope, names = self._function.__globals__, self._function.__code__.co_names
        return {name: scope[name] for name in names if isinstance(scope.get(name), _Kernel)}

    def _files(self) -> set[str]:
        """Numba watches only a kernel's own file, but those that it calls are compiled into it."""
        called = (callee._files() for callee in self._callees().values())
        return {self._function.__code__.co_filename}.union(*called)


def _checked_cache(function: Callable[..., Any], version: tuple[object, ...]) -> object:
    """What `cache=True` makes, but a cache that is stale, damaged or full only costs time."""
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class CheckedCache(FunctionCache):
        # Numba writes its index before the code, so after a failed write the index points at
        # whatever code had that number before. Each file therefore says what it holds.

        def save_overload(self, sig: object, data: Any) -> None:
            with suppress(Exception):
                if self._impl.check_cachable(data):
                    key = self._index_key(sig, data.codegen)
                    self._impl.locator.ensure_cache_path()
                    self._cache_file.save(key, (key, version, self._impl.reduce(data)))

        def load_overload(self, sig: object, target_context: Any) -> object:
            try:
                # Numba's own method first loads all that it needs to compile, SciPy's linear
                # algebra included, which slows every command. Cached code needs only the runtime.
                rtsys.initialize(target_context)
                key = self._index_key(sig, target_context.codegen())
                stored = self._cache_file.load(key)
                if stored and stored[:2] == (key, version):
                    return self._impl.rebuild(target_context, stored[2])
            except Exception:  # Unpickling a damaged file can raise anything.
                with suppress(Exception):
                    self.flush()
            before_compiling()
            return None

    return CheckedCache(function)

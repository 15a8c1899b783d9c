"""Starting Numba quickly, and saying so when it has to compile."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from tallybayes.cli.console import note

_BLAS = "scipy.linalg.cython_blas"


@cache
def start_kernels() -> None:
    from numba.core import event

    class FirstRun(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                note(
                    "Compiling for this machine. Only the first run of each kind of work needs it."
                )

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", FirstRun())
    _skip_blas_check()


def _skip_blas_check() -> None:
    """Numba imports SciPy to see if np.correlate may use BLAS: a seventh of a short command."""
    if _BLAS in sys.modules:
        return
    sys.modules[_BLAS] = None  # type: ignore[assignment]
    try:
        with suppress(ImportError):
            import_module("numba.np.arraymath")
    finally:
        del sys.modules[_BLAS]

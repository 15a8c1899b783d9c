"""Starting Numba quickly, and saying so when it has to compile."""

from functools import cache
from typing import Any

from tallybayes.cli.console import note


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

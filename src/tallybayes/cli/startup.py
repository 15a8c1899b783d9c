"""Saying so when Numba has to compile, since that makes a first run slow."""

from functools import cache

from tallybayes.cli.console import note
from tallybayes.errors import Message


@cache
def announce_compiling() -> None:
    """Print one note if anything is compiled from now on."""
    from numba.core import event

    class FirstCompilation(event.Listener):
        has_told = False

        def on_start(self, _: event.Event) -> None:
            if not self.has_told:
                self.has_told = True
                note(
                    Message(
                        "compiling",
                        "Compiling for this machine. Only the first run of each kind of work "
                        "needs it.",
                    )
                )

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", FirstCompilation())

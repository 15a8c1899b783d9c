"""Printing. Users' text passes through `safe`, and is never read as markup."""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from tallybayes.display import Block, as_text, text_width
from tallybayes.display.characters import CONTROL_CHARACTERS
from tallybayes.display.text import Screen
from tallybayes.errors import tr, translatable
from tallybayes.locale import catalogue

if TYPE_CHECKING:
    from rich.progress import Progress as RichProgress

    from tallybayes.learning.runners import Progress

_SECONDS_BEFORE_BAR = 0.5


def screen() -> Screen:
    """What standard output can show. In a pipe, no table is squeezed or split."""
    bar_character = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    if not sys.stdout.isatty():
        return Screen(bar_character=bar_character)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb"
    return Screen(shutil.get_terminal_size().columns, colour, bar_character)


def print_blocks(blocks: Iterable[Block]) -> None:
    print(as_text(blocks, screen()))


def note(*notes: object) -> None:
    """Print each note, which may be a `Message`, to standard error."""
    for message in notes:
        _tell(translatable("note: {message}"), [message])


def error(message: object) -> None:
    _tell(translatable("error: {message}"), str(message).split("\n"))


def _tell(template: str, lines: Iterable[object]) -> None:
    """Print to standard error, with the later lines indented past the template's first word."""
    indent = text_width(tr(template, message=""))
    width = shutil.get_terminal_size().columns - indent if sys.stderr.isatty() else None
    text = ("\n" + " " * indent).join(Screen(width).prose(lines))
    print(tr(template, message=text), file=sys.stderr)


def print_json(value: object) -> None:
    """Infinity and NaN become null."""
    import msgspec

    encoded = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    # JSON itself escapes only the ASCII control characters.
    for line in msgspec.json.format(encoded).decode().split("\n"):
        print(CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


@cache
def announce_compiling() -> None:
    """Print one note if Numba compiles anything from now on, since that makes a first run slow."""
    from numba.core import event

    class FirstCompilation(event.Listener):
        has_told = False

        def on_start(self, _: event.Event) -> None:
            if not self.has_told:
                self.has_told = True
                note(
                    tr(
                        "Compiling for this machine. Only the first run of each kind of work "
                        "needs it."
                    )
                )

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", FirstCompilation())


@contextmanager
def progress_bar() -> Iterator["Progress | None"]:
    """A progress callback that draws on a terminal, once the work has taken a moment."""
    with ExitStack() as cleanup:
        yield _ProgressBar(cleanup).advance if sys.stderr.isatty() else None


class _ProgressBar:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._bar: RichProgress | None = None
        self._stage = ""
        self._began = self._stage_began = self._last_call = time.monotonic()

    def advance(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._stage_began = stage, self._last_call
        self._last_call = now
        if self._bar is None:
            if now - self._began <= _SECONDS_BEFORE_BAR or done >= total:
                return
            self._bar = self._cleanup.enter_context(_new_bar())
        speed = done / max(now - self._stage_began, 1e-9)
        minutes, seconds = divmod(round((total - done) / max(speed, 1e-9)), 60)
        self._bar.update(
            self._bar.task_ids[0],
            description=catalogue().gettext(stage),
            completed=done,
            total=total,
            pace=tr(
                "{speed:,.0f} rows/s, {time} left", speed=speed, time=f"{minutes}:{seconds:02}"
            ),
        )


def _new_bar() -> "RichProgress":
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn
    from rich.progress import Progress as RichProgress

    bar = RichProgress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[pace]}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", pace="")
    return bar

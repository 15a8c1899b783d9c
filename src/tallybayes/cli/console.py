"""Printing. Users' text passes through `safe`, and is never read as markup."""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from tallybayes.display import CONTROL_CHARACTERS, Block, Screen, as_text, text_width
from tallybayes.errors import tr, translatable

if TYPE_CHECKING:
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


def announce_compiling() -> None:
    """Print one note if Numba compiles anything from now on, since that makes a first run slow."""
    from tallybayes.kernels import compiler

    compiler.before_compiling = _say_compiling


@cache
def _say_compiling() -> None:
    note(tr("Compiling for this machine. Only the first run of each kind of work needs it."))


@contextmanager
def progress_bar() -> Iterator["Progress | None"]:
    """A progress callback that draws on a terminal, once the work has taken a moment."""
    began = last_call = stage_began = time.monotonic()
    last_stage, bar = "", None

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal bar, last_call, last_stage, stage_began
        if stage != last_stage:
            last_stage, stage_began = stage, last_call
        last_call = time.monotonic()
        if bar is None and last_call - began > _SECONDS_BEFORE_BAR and done < total:
            bar = cleanup.enter_context(_new_bar())
        if bar is not None:
            speed = done / max(last_call - stage_began, 1e-9)
            left = "{}:{:02}".format(*divmod(round((total - done) / max(speed, 1e-9)), 60))
            pace = tr("{speed:,.0f} rows/s, {time} left", speed=speed, time=left)
            bar.update(0, description=tr(stage), completed=done, total=total, pace=pace)

    with ExitStack() as cleanup:
        yield advance if sys.stderr.isatty() else None


def _new_bar() -> Any:
    from rich import console, progress

    share = progress.BarColumn(), progress.TaskProgressColumn()
    columns = "{task.description}", *share, "{task.fields[pace]}"
    on_stderr = console.Console(stderr=True)
    bar = progress.Progress(*columns, console=on_stderr, transient=True, redirect_stdout=False)
    bar.add_task("", pace="")
    return bar

"""Printing. Users' text passes through `safe`, and is never read as markup."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from tallybayes.learning.runners import Progress

# Control characters, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000
_SECONDS_BEFORE_BAR = 0.5


def safe(value: object) -> str:
    """Text that does nothing to a terminal: control characters are spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def say(line: str = "") -> None:
    print(safe(line))


def note(*notes: str) -> None:
    for text in notes:
        print(f"note: {safe(text)}", file=sys.stderr)


def error(message: str) -> None:
    print("error: " + "\n       ".join(map(safe, message.split("\n"))), file=sys.stderr)


def print_json(value: Any) -> None:
    """Infinity and NaN become null."""
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=lambda it: it.tolist())).decode()
    # JSON itself escapes only the ASCII controls.
    print(_UNSAFE.sub(lambda it: it[0] if it[0] == "\n" else f"\\u{ord(it[0]):04x}", text))


def terminal() -> "Console":
    """Standard output. In a pipe, no line is wrapped or cut."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(width=width, markup=False, highlight=False, emoji=False)


def print_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], left: Iterable[int] = (0,)
) -> None:
    """Columns are set to the right, but for those in `left`. A cell may be a Rich `Text`."""
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return value if isinstance(value, Text) else Text(safe(value))

    table, left = Table(box=None, pad_edge=False, header_style="bold"), set(left)
    for at, name in enumerate(header):
        table.add_column(cell(name), justify="left" if at in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console = terminal()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def bar(share: float, width: int, style: str = "blue") -> "Text":
    """A bar of `share` of the width, which shows at least a sliver of anything above zero."""
    from rich.text import Text

    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    return Text(block * max(round(min(share, 1) * width), int(share > 0.005)), style=style)


def shortened(text: object, width: int = 40) -> str:
    text = str(text)
    return text if len(text) <= width else text[: width - 3] + "..."


@contextmanager
def progress_bar() -> Iterator["Progress | None"]:
    """A progress callback that draws on a terminal, once the work has taken a moment."""
    if not sys.stderr.isatty():
        yield None
        return
    began, display, current = time.monotonic(), None, ""
    stage_began, last = began, began

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal display, current, stage_began, last
        now = time.monotonic()
        if stage != current:
            current, stage_began = stage, last
        last = now
        if display is None and now - began > _SECONDS_BEFORE_BAR and done < total:
            display = stack.enter_context(_display())
            display.add_task("", speed="")
        if display is not None:
            speed = done / max(now - stage_began, 1e-9)
            minutes, seconds = divmod(round((total - done) / max(speed, 1e-9)), 60)
            text = f"{speed:,.0f} rows/s, {minutes}:{seconds:02} left"
            task = display.task_ids[0]
            display.update(task, description=stage, completed=done, total=total, speed=text)

    with ExitStack() as stack:
        yield advance


def _display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    return Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[speed]}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

"""The command line: parse, call the library, print."""

import errno
import gc
import io
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from tallybayes.cli.console import error
from tallybayes.errors import Message, TallyError, naming_flags, system_reason, tr
from tallybayes.locale import LANGUAGE_VARIABLE, catalogue
from tallybayes.locale.choice import known_language, using_language
from tallybayes.version import __version__

_BAD_INPUT = 2
_INTERRUPTED = 130
_NO_MEMORY = Message(
    "no-memory", "there is not enough memory.\nUse fewer threads (--jobs 1), or --ignore columns."
)
# A command that is given one of these writes its result to a file, and only reports on the screen.
_OUTPUT_FLAGS = ("-o", "--output", "--plot")


def main() -> None:
    """The program. It runs one command and ends, so it may set up the whole process."""
    arguments = sys.argv[1:]
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii():
        # The locale cannot spell the arguments, so start again in Python's UTF-8 mode.
        os.execv(sys.executable, [sys.executable, "-Xutf8", "-m", "tallybayes", *arguments])
    # Start-up makes many objects and little garbage; collecting as usual costs 0.2 s.
    gc.set_threshold(1_000_000)
    # Ending by an exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _prepare_streams(writes_file=any(word.startswith(_OUTPUT_FLAGS) for word in arguments))
    status = run(arguments)
    gc.freeze()
    sys.exit(status)


def _prepare_streams(writes_file: bool) -> None:
    """Pipes get UTF-8. Notes and reports for a stream that was closed are dropped."""
    if sys.stdout is None and writes_file:
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    with naming_flags(), ExitStack() as in_language:
        try:
            language, arguments = _take_language(arguments)
            in_language.enter_context(using_language(language))
            return _dispatch(arguments)
        except TallyError as fault:
            error(fault)
        except MemoryError:
            error(_NO_MEMORY)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except OSError as fault:
            if _is_closed_pipe(fault):
                # The reader has seen enough.
                _discard_output()
                return 0
            place, reason = fault.filename or tr("standard output"), system_reason(fault)
            error(tr("{place}: {reason}.\nCheck it, and run again.", place=place, reason=reason))
    return _BAD_INPUT


def _take_language(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """The language that was asked for, if any, and the other arguments.

    `--lang` is read first, wherever it stands, because help and the parser's errors depend on it.
    """
    place, name = LANGUAGE_VARIABLE, os.environ.get(LANGUAGE_VARIABLE) or None
    others: list[str] = []
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == "--lang" and "--" not in others:
            place, name = flag, value if equals else next(words, "")
        else:
            others.append(word)
    try:
        return None if name is None else known_language(name), others
    except TallyError as fault:
        raise fault.at(place) from None


def _is_closed_pipe(fault: OSError) -> bool:
    """Windows calls it an invalid argument. A file's bad name is one too, but names the file."""
    return isinstance(fault, BrokenPipeError) or (
        fault.errno == errno.EINVAL and not fault.filename
    )


def _dispatch(arguments: Sequence[str]) -> int:
    from tallybayes.cli.app import COMMANDS, run_command
    from tallybayes.cli.help import help_page

    if sys.stdout is None:
        raise TallyError(
            "closed-output",
            "standard output is closed, so the result has nowhere to go.\n"
            "Send it to a file or a pipe.",
        )
    status = 0
    if not arguments or "--help" in arguments or "-h" in arguments:
        command = next((word for word in arguments if word in COMMANDS), None)
        print(help_page(command, shutil.get_terminal_size().columns, catalogue().gettext))
    elif "--version" in arguments:
        print(__version__)
    else:
        status = run_command(arguments[0], arguments[1:])
    sys.stdout.flush()
    return status


def _discard_output() -> None:
    """Python must not complain when it flushes standard output at exit."""
    with suppress(io.UnsupportedOperation):  # a stream in memory has no descriptor
        output = sys.stdout.fileno()
        os.dup2(os.open(os.devnull, os.O_WRONLY), output)

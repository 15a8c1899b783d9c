"""The command line: parse, call the library, print."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from tallybayes.errors import TallyError

_BAD_INPUT = 2
_INTERRUPTED = 130


def main() -> None:
    """The program. It runs one command and ends, so it may set up the whole process."""
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii():
        # The locale cannot spell the arguments, so start again in Python's UTF-8 mode.
        os.execv(sys.executable, [sys.executable, "-Xutf8", "-m", "tallybayes", *sys.argv[1:]])
    # Start-up makes many objects and little garbage; collecting as usual costs 0.2 s.
    gc.set_threshold(1_000_000)
    # Ending by an exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    from cyclopts import CycloptsError

    from tallybayes.cli.app import app
    from tallybayes.cli.console import error

    try:
        app(list(arguments))
        sys.stdout.flush()
    except CycloptsError as fault:
        command = " ".join(["tallybayes", *(fault.command_chain or ())])
        error(f"{fault}\nSee `{command} --help`.")
        return _BAD_INPUT
    except TallyError as fault:
        error(str(fault))
        return _BAD_INPUT
    except MemoryError:
        error("there is not enough memory.\nUse fewer threads (--jobs 1), or --ignore columns.")
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has seen enough. Python must not complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as fault:
        error(f"{fault.filename or 'standard output'}: {fault.strerror}.\nCheck it, and run again.")
        return _BAD_INPUT
    return 0

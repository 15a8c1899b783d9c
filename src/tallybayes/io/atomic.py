"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallybayes.errors import TallyError
from tallybayes.io.paths import STANDARD_INPUT, StrPath, expand_wildcards
from tallybayes.io.temporary import temporary_file
from tallybayes.locale.system_errors import system_reason


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path beside the target, which replaces it if the block succeeds."""
    try:
        if is_stream(Path(path)):
            yield Path(path)
        else:
            check_writable(path)
            # Resolved, so that a link keeps pointing at the new file.
            yield from _replacing(Path(path).resolve())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            "cannot-write",
            "cannot write the file: {reason}.\nAny older file is unchanged. Check free space and "
            "permissions, and that no other program has the file open.",
            reason=system_reason(error),
        ).at(path) from error


def _replacing(target: Path) -> Iterator[Path]:
    temporary = temporary_file(target.parent)
    try:
        if target.exists():
            shutil.copymode(target, temporary.path)
        yield temporary.path
        with temporary.path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.path.replace(target)
    finally:
        temporary.remove()


def is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, which can be written to but must not be replaced."""
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    with suppress(OSError):
        return path.is_char_device() or path.is_fifo()
    return False


def check_writable(path: StrPath) -> None:
    """Refuse a path that cannot take a file, so that no work is done in vain."""
    target = Path(path)
    if is_stream(target):
        return
    try:
        if target.is_dir():
            raise TallyError(
                "output-is-folder", "this is a folder.\nGive the name of a file to write."
            ).at(path)
        if not target.parent.is_dir():
            raise TallyError(
                "no-such-folder",
                "there is no folder {folder}.\nCreate it first.",
                folder=target.parent,
            ).at(path)
        needed = [target.resolve().parent, target] if target.exists() else [target.resolve().parent]
    except OSError as error:
        raise TallyError(
            "bad-output-path", "{reason}.\nChoose another output path.", reason=system_reason(error)
        ).at(path) from error
    if not all(os.access(place, os.W_OK) for place in needed):
        raise TallyError(
            "no-permission", "no permission to write here.\nChoose another output path."
        ).at(path)


def refuse_overwrite(output: StrPath | None, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    if output is None or is_stream(Path(output)):
        return
    for path in expand_wildcards(inputs):
        with suppress(OSError):  # a file that is absent cannot be overwritten
            source = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
            if os.path.samestat(source, Path(output).stat()):
                raise TallyError(
                    "output-is-input",
                    "writing here would overwrite the input {path}.\n"
                    "Choose another name for the output.",
                    path=path,
                ).at(output)

"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallybayes.errors import TallyError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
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
            f"{path}: cannot write the file: {error.strerror or error}.\n"
            "Any older file is unchanged. Check free space and permissions, "
            "and that no other program has the file open."
        ) from error


def _replacing(target: Path) -> Iterator[Path]:
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, which can be written to but must not be replaced."""
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    with suppress(OSError):
        return path.is_char_device() or path.is_fifo()
    return False


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot take a file, so that no work is done in vain."""
    target = Path(path)
    if is_stream(target):
        return
    try:
        if target.is_dir():
            raise TallyError(f"{path}: this is a folder.\nGive the name of a file to write.")
        if not target.parent.is_dir():
            raise TallyError(f"{path}: there is no folder {target.parent}.\nCreate it first.")
        needed = [target.resolve().parent, *([target] if target.exists() else [])]
    except OSError as error:
        raise TallyError(f"{path}: {error.strerror}.\nChoose another output path.") from error
    if not all(os.access(place, os.W_OK) for place in needed):
        raise TallyError(f"{path}: no permission to write here.\nChoose another output path.")


def refuse_overwrite(
    output: str | os.PathLike[str] | None, inputs: Iterable[str | os.PathLike[str]]
) -> None:
    """Refuse an output that is one of the inputs, under any name. "-" is standard input."""
    if output is None or is_stream(Path(output)):
        return
    for path in inputs:
        with suppress(OSError):  # a file that is absent cannot be overwritten
            source = os.fstat(0) if str(path) == "-" else Path(path).stat()
            if os.path.samestat(source, Path(output).stat()):
                raise TallyError(
                    f"{output}: writing here would overwrite the input {path}.\n"
                    "Choose another name for the output."
                )

"""Temporary files that outlive no run, not even one that is killed.

A process holds a lock on each temporary file or folder that it uses. The system drops the lock
when the process dies, so whatever is unlocked was abandoned, and the next run deletes it.
"""

import os
import shutil
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PREFIX = ".tallybayes-"
_SUFFIX = ".tmp"
# Where there are no locks, what is this old counts as abandoned.
_SECONDS_A_DAY = 86_400


class Temporary:
    """A new file or folder, deleted at the end of a `with` block or when nothing refers to it."""

    def __init__(self, folder: Path, create: Callable[[Path], object]) -> None:
        _remove_abandoned(folder)
        while True:
            self.path = folder / f"{_PREFIX}{os.urandom(8).hex()}{_SUFFIX}"
            create(self.path)
            lock = _lock(self.path, wait=True)
            # Another run may have taken it for abandoned just before it was locked.
            if self.path.exists():
                break
        self.remove = weakref.finalize(self, _release, self.path, lock, os.getpid())

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[type[Path], tuple[Path]]:
        """Another process gets only the path: deleting is for the process that made it."""
        return Path, (self.path,)


def temporary_file(folder: Path) -> Temporary:
    return Temporary(folder, lambda path: path.touch(exist_ok=False))


def temporary_folder() -> Temporary:
    """A private folder within the system's temporary folder."""
    import tempfile

    return Temporary(Path(tempfile.gettempdir()), lambda path: path.mkdir(mode=0o700))


def _lock(path: Path, wait: bool) -> int | None:
    """A descriptor that holds the path's lock, or None if the lock cannot be had."""
    if sys.platform == "win32":
        return None
    descriptor = None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        if descriptor is not None:
            os.close(descriptor)
        return None
    return descriptor


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):  # it may be another user's, or have just gone
            is_old = sys.platform == "win32" and time.time() - path.stat().st_mtime > _SECONDS_A_DAY
            lock = _lock(path, wait=False)
            if lock is not None or is_old:
                _release(path, lock, os.getpid())


def _release(path: Path, lock: int | None, owner: int) -> None:
    if os.getpid() != owner:  # a forked child, while the parent still reads it
        return
    try:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    finally:
        if lock is not None:
            os.close(lock)

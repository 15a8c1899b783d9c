"""Temporary folders that outlive no run, not even one that is killed.

A process holds a lock on each folder that it uses. The system drops the lock when the process
dies, so whatever is unlocked was abandoned, and the next run deletes it.
"""

import os
import shutil
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

# Windows has no such locks, so there what is this old counts as abandoned.
_SECONDS_A_DAY = 86_400


class TemporaryFolder:
    """A new folder, deleted at the end of a `with` block or when nothing refers to it."""

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        for old in parent.glob(".tallybayes-*.tmp"):
            with suppress(OSError):  # it may be another user's, or have just gone
                is_old = time.time() - old.stat().st_mtime > _SECONDS_A_DAY
                if (lock := _lock(old)) is not None or (is_old and sys.platform == "win32"):
                    _release(old, lock, os.getpid())
        new = parent / f".tallybayes-{os.urandom(8).hex()}"
        # On Windows a file would stay private after it was moved out of a private folder.
        new.mkdir(0o777 if sys.platform == "win32" else 0o700)
        # It is locked before it gets the name that other runs look for.
        lock, self.path = _lock(new), new.rename(f"{new}.tmp")
        self.remove = weakref.finalize(self, _release, self.path, lock, os.getpid())

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[type[Path], tuple[Path]]:
        """Another process gets only the path: deleting is for the process that made it."""
        return Path, (self.path,)


def _lock(path: Path) -> int | None:
    """A descriptor that holds the folder's lock, or None if the lock cannot be had."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _release(path: Path, lock: int | None, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child, while the parent still reads it
        shutil.rmtree(path, ignore_errors=True)
        if lock is not None:
            os.close(lock)

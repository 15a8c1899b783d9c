"""Words for the system's common errors, which Python gives only in English."""

import errno

from tallybayes.locale.wording import tr, translatable

_REASONS = {
    errno.EACCES: translatable("Permission denied"),
    errno.EISDIR: translatable("Is a directory"),
    errno.EEXIST: translatable("File exists"),
    errno.ENAMETOOLONG: translatable("File name too long"),
    errno.ENOENT: translatable("No such file or directory"),
    errno.ENOSPC: translatable("No space left on device"),
    errno.ENOTDIR: translatable("Not a directory"),
    errno.EPERM: translatable("Operation not permitted"),
    errno.EROFS: translatable("Read-only file system"),
}


def system_reason(error: OSError) -> str:
    """Why the system refused, in the current language if the reason is a common one.

    >>> system_reason(OSError(errno.ENOSPC, "disk full"))
    'No space left on device'
    """
    if error.errno in _REASONS:
        return tr(_REASONS[error.errno])
    return error.strerror or str(error)

"""polars waits forever in a process that was forked after its threads had started."""

import os

from tallybayes.errors import TallyError

_users: set[int] = set()


def refuse_forked_polars() -> None:
    """Call before using polars for a user who may not know of it."""
    _users.add(os.getpid())
    if len(_users) > 1:
        raise TallyError(
            "files, and numbers or dates written as strings, are read with polars, which cannot "
            'work after a fork.\nStart processes with multiprocessing.get_context("spawn").'
        )

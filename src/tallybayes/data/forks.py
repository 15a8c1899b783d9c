"""polars waits forever in a process that was forked after its threads had started."""

import os

from tallybayes.errors import TallyError

# The processes in which this library has used polars. A forked child inherits its parent's.
_process_ids: set[int] = set()


def refuse_forked_polars() -> None:
    """Call before using polars for a user who may not know of it."""
    _process_ids.add(os.getpid())
    if len(_process_ids) > 1:
        raise TallyError(
            "forked-polars",
            "files, and numbers or dates written as strings, are read with polars, which cannot "
            'work after a fork.\nStart processes with multiprocessing.get_context("spawn").',
        )

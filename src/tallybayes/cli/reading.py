"""From a command's arguments to opened files, and to something that runs passes over them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tallybayes.cli.console import progress_bar
from tallybayes.cli.options import FileOptions
from tallybayes.cli.startup import announce_compiling

if TYPE_CHECKING:
    from tallybayes.data.input_schema import InputSchema
    from tallybayes.io.output_kinds import OutputKind
    from tallybayes.io.table_files import TableFiles
    from tallybayes.learning.runners import Runner
    from tallybayes.model.model import Model


def open_data(
    paths: Sequence[str],
    options: FileOptions,
    like: "InputSchema | None" = None,
    classes: Sequence[object] = (),
) -> "TableFiles":
    """Open the files as one table. `like` and `classes` are those of a model that will read it."""
    from tallybayes.io.options import ReadOptions
    from tallybayes.io.reader import open_files

    return open_files(paths, ReadOptions(**asdict(options)), like, classes)


def open_model(path: Path) -> "Model":
    announce_compiling()
    from tallybayes.model.file import load_model

    return load_model(path)


def check_output_file(
    output: Path | None, kind: "OutputKind", inputs: Sequence[str | Path] = ()
) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    from tallybayes.io.atomic import refuse_overwrite
    from tallybayes.io.output_kinds import check_destination

    if output is not None:
        refuse_overwrite(output, inputs)
        check_destination(output, kind)


@contextmanager
def running(jobs: int | None, scheduler: str | None = None) -> Iterator["Runner"]:
    """Threads, or the cluster at `scheduler`, with a progress bar on a terminal."""
    announce_compiling()
    from tallybayes.learning.runners import Runner, thread_count

    thread_count(jobs)
    with progress_bar() as progress:
        if scheduler is None:
            yield Runner(jobs, progress)
        else:
            from tallybayes.learning.dask_runner import connect

            with connect(scheduler, progress) as runner:
                yield runner

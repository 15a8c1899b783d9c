"""From a command's arguments to opened files, and to something that runs passes over them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tallybayes.cli.console import progress_bar
from tallybayes.cli.options import FileOptions
from tallybayes.cli.startup import start_kernels
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from tallybayes.io.output_kinds import OutputKind
    from tallybayes.io.reader import TableFiles
    from tallybayes.learning.runners import Runner
    from tallybayes.model.model import Model

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".xlsx", ".xls", ".parquet", ".jsonl", ".gz")


def open_data(paths: Sequence[str], options: FileOptions) -> "TableFiles":
    from tallybayes.io.options import ReadOptions
    from tallybayes.io.reader import open_files

    if not paths:
        raise TallyError("no table was given.\nName a file, or - for standard input.")
    return open_files(paths, ReadOptions(**asdict(options)))


def open_model(path: Path) -> "Model":
    start_kernels()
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


def check_target(output: Path | None, inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    from tallybayes.io.atomic import check_writable, refuse_overwrite

    if output is not None:
        refuse_overwrite(output, inputs)
        check_writable(output)


def check_not_table(output: Path, inputs: Sequence[str | Path]) -> None:
    """For a model or a page. With its name forgotten, `-o *.csv` would destroy the first table."""
    check_target(output, inputs)
    if output.suffix.lower() in _TABLE_SUFFIXES and output.is_file():
        raise TallyError(
            f"{output}: this seems to be a table, and writing here would destroy it.\n"
            "Name the file to write after -o: a model ends in .json, and a page in .html."
        )


@contextmanager
def running(jobs: int | None, scheduler: str | None = None) -> Iterator["Runner"]:
    """Threads, or the cluster at `scheduler`, with a progress bar on a terminal."""
    start_kernels()
    from tallybayes.learning.runners import Runner, thread_count

    thread_count(jobs)
    with progress_bar() as progress:
        if scheduler is None:
            yield Runner(jobs, progress)
        else:
            from tallybayes.learning.dask_runner import connect

            with connect(scheduler, progress) as runner:
                yield runner

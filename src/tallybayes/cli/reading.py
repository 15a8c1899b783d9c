"""From a command's arguments to opened files, and to something that runs passes over them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallybayes.cli.console import announce_compiling, progress_bar
from tallybayes.cli.options import FileOptions

if TYPE_CHECKING:
    from tallybayes.data.input_schema import InputSchema
    from tallybayes.io.destinations import OutputKind
    from tallybayes.io.reader import TableFiles
    from tallybayes.learning.runners import Runner
    from tallybayes.model.model import Model

# Every `Path` that a command takes is an input, but for these.
_OUTPUTS = ("output", "plot", "figures")
# These inputs are strings, since they may also be a pattern, a column or - for a pipe.
_NAMED_INPUTS = ("data", "test", "labels", "against", "training", "answers")
# A model with more rows may take the place of the model that it grew from.
_REPLACEABLE = (("update", "model"), ("merge", "models"))


def open_data(
    paths: Sequence[str],
    options: FileOptions,
    like: "InputSchema | None" = None,
    classes: Sequence[object] = (),
    *,
    labels: str | None = None,
    needs_labels: bool = False,
) -> "TableFiles":
    """Open the files as one table. `like` and `classes` are those of a model that will read it."""
    from tallybayes.io.options import ReadOptions
    from tallybayes.io.reader import open_files

    return open_files(paths, ReadOptions(**asdict(options)), like, classes, labels, needs_labels)


def open_model(path: Path) -> "Model":
    announce_compiling()
    from tallybayes.model.file import load_model

    return load_model(path)


def refuse_replacing_inputs(command: str, arguments: Mapping[str, Any]) -> None:
    """Refuse an output that would replace any of a command's inputs."""
    values = list(_flattened(arguments))
    inputs = [
        value
        for name, value in values
        if (isinstance(value, Path) or (isinstance(value, str) and name in _NAMED_INPUTS))
        and name not in _OUTPUTS
        and (command, name) not in _REPLACEABLE
    ]
    for output in (value for name, value in values if name in _OUTPUTS and value):
        from tallybayes.io.destinations import refuse_overwrite

        refuse_overwrite(output, inputs)


def _flattened(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value with its parameter's name, out of groups of options and out of lists."""
    for name, value in arguments.items():
        if is_dataclass(value):
            yield from _flattened(vars(value))
        elif isinstance(value, list | tuple):
            yield from ((name, item) for item in value)
        else:
            yield name, value


def check_output_file(output: Path | None, kind: "OutputKind") -> None:
    """Refuse, before any work, an output that cannot be written or is a file of another kind."""
    from tallybayes.io.destinations import check_destination

    if output is not None:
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

"""A table written as several files, such as scored-00000.csv and on for "scored-*.csv"."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from tallybayes.io.atomic import refuse_overwrite


def numbered_paths(pattern: Path, count: int, inputs: Sequence[str | Path]) -> list[Path]:
    """The files to write. Refuses to replace an input, or to count one as a stale part."""
    paths = [_numbered(pattern, number) for number in range(count)]
    for path in (*paths, *_stale_parts(pattern, count)):
        refuse_overwrite(path, inputs)
    return paths


def remove_stale_parts(pattern: Path, count: int) -> None:
    """Delete what an earlier, longer run wrote after the first `count` files."""
    for path in reversed(_stale_parts(pattern, count)):
        path.unlink()


def _stale_parts(pattern: Path, count: int) -> list[Path]:
    # Only an unbroken run of numbers is ours: scored-20240.csv may be a file of the user's.
    later = (_numbered(pattern, number) for number in itertools.count(count))
    return list(itertools.takewhile(Path.is_file, later))


def _numbered(pattern: Path, number: int) -> Path:
    return pattern.absolute().with_name(pattern.name.replace("*", f"{number:05}"))

"""What a speed case is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stopwatch import Stopwatch

_QUICK_ROWS = 200

# One side of a case: it makes its input, and times its steps.
Side = Callable[[Stopwatch], None]


@dataclass(frozen=True)
class Setup:
    """What the person who runs the benchmarks has chosen."""

    scratch: Path
    quick: bool = False
    # Real tables by name.
    tables: dict[str, Path] = field(default_factory=dict)
    # The `src` folder of an earlier version.
    earlier: Path | None = None

    def rows(self, wanted: int) -> int:
        return min(wanted, _QUICK_ROWS) if self.quick else wanted

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """A file that is written by the first side to ask for it."""
        path = self.scratch / name
        if not path.exists():
            write(path)
        return path


@dataclass(frozen=True)
class Comparison:
    """One line of the results."""

    step: str
    # The name of the peer.
    beside: str
    # The least speed-up that is aimed for. A half means at most twice the peer's time.
    target: float | None = None
    # The peer's step, if it has another name. It may also be another of our own steps.
    against: str | None = None
    # Whether the log loss must also be as low as the peer's.
    match_loss: bool = False
    # The most memory that is aimed for.
    most_megabytes: int | None = None


@dataclass(frozen=True)
class Case:
    name: str
    # The table of the docs in which it stands.
    section: str
    # The input, in words.
    about: str
    ours: Side
    peer: Side
    comparisons: Sequence[Comparison]

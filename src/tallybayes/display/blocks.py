"""The blocks that a result is built from. Their text is already in the user's language."""

from collections.abc import Container, Sequence
from dataclasses import KW_ONLY, dataclass

# A bar is drawn for any share above this, however short it should be.
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Heading:
    """The title of the blocks that follow."""

    text: str


class Paragraph:
    """Lines that stand together. Each is shown with `str`, so it may be a `Message`."""

    def __init__(self, *lines: object) -> None:
        self.lines = lines


@dataclass(frozen=True)
class Bar:
    """A cell drawn as a bar that fills `share` of `width` characters.

    A bar of evidence `against` something has the second colour.
    """

    share: float
    width: int = 20
    against: bool = False

    def length(self, full_length: int) -> int:
        """Its characters, where a share of 1 has `full_length`."""
        return max(round(min(self.share, 1) * full_length), 1) if self.share > _LEAST_SHARE else 0


class Formula(str):
    """A cell or line of our own arithmetic, such as (2+1)/(9+3) = 0.25.

    Markdown typesets its fractions. A user's value, such as the category 1/2, is never one.
    """


@dataclass
class Table:
    """Rows of cells under a header. A cell is a `Bar`, or anything else, shown with `str`."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    # The positions of the columns that are set to the left. The others are set to the right.
    left: Container[int] = (0,)
    # Lines directly above and below the table.
    above: Sequence[object] = ()
    below: Sequence[object] = ()
    # What a screen that is too narrow for the table shows in its place.
    narrow: "Table | list[Table] | None" = None


Block = Heading | Paragraph | Table

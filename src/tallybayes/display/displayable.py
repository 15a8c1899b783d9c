"""The base of every result that shows itself."""

from tallybayes.display.blocks import Block
from tallybayes.display.html import as_html
from tallybayes.display.text import as_text


class Displayable:
    """A result that prints, and appears in a notebook, as the command line shows it.

    A dataclass that inherits from this needs `repr=False`.
    """

    def blocks(self) -> list[Block]:
        """What to show, in the current language."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())

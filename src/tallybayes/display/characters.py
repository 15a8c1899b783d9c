"""Users' text on a screen: making it harmless, measuring it, and cutting it short."""

import re

from rich.cells import cell_len, set_cell_size

# Control characters, line breaks, the marks that reorder a line, and lone surrogates.
CONTROL_CHARACTERS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ELLIPSIS = "..."
# A word or one Chinese character, with the space before it and any closing punctuation after it.
_UNBREAKABLE = re.compile(r"\s*[（“]*(?:[^\s\u2e80-\uffef]+|\S)[，。；：、？！）”]*")


def safe(value: object) -> str:
    r"""A value as one line of text that does nothing to a terminal, a page or a chart.

    >>> print(safe("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def text_width(text: str) -> int:
    """The columns that safe text takes in a terminal, where a Chinese character takes two."""
    return cell_len(text)


def shortened(value: object, width: int = 40) -> str:
    """A value as safe text, cut to at most `width` columns of a terminal.

    >>> shortened("青绿色的西瓜", 9)
    '青绿色...'
    """
    text = safe(value)
    if text_width(text) <= width:
        return text
    return set_cell_size(text, max(width - len(_ELLIPSIS), 0)).rstrip() + _ELLIPSIS


def wrapped(text: str, width: int) -> list[str]:
    """Safe text broken into lines: at spaces, or between Chinese characters.

    >>> wrapped("先验概率，即 prior probability", 8)
    ['先验概', '率，即', 'prior', 'probability']
    """
    lines = [""]
    for piece in _UNBREAKABLE.findall(text):
        if lines[-1] and text_width(lines[-1] + piece) > width:
            lines.append(piece.lstrip())
        else:
            lines[-1] += piece
    return lines

"""Rows copied out of a program, with its quotes and brackets. These are refused, with a remedy."""

import re

from tallybayes.errors import TallyError
from tallybayes.io.formats.text_file import TextFile

# Several values, enclosed as one item of a list: "a b c", or ['a', 'b'], or (1, 2),
_ITEM = re.compile(
    r"""(?x) (?:\w+\s*=\s*)? (?:[\w.]+\()? [\[{]? \s*
    (?: (?P<open>["']) [^"']+ [\s,] [^"']+ (?P=open) \s* (?=[,\]}])
      | \[ [^\[\]]+ [\s,] [^\[\]]+ \]
      | \( [^()]+ , [^()]+ \) \s* (?=[,\]])
      | \{ [^{}]+ , [^{}]+ \} )
    \s* [,\]});]* \s* (?:(?:\#|//).*)?"""
)
# The lines that open and close the list.
_FRAME = re.compile(r".*[\[{(]|[\]});,\s]+")
_LONGEST_ROW = 1000


def refuse_pasted_code(file: TextFile) -> None:
    lines = [line.strip() for line in file.sample]
    rows = [line for line in lines if not _FRAME.fullmatch(line)]
    # The last item of a list needs no comma, so only those before it have to match.
    items = rows[:-1] or rows
    if items and all(len(row) < _LONGEST_ROW and _ITEM.fullmatch(row) for row in items):
        raise TallyError(
            "pasted-code",
            "these rows were copied from a program, as in {row}\nRemove the quotes and brackets "
            "around each row and the comma after it, so that a line holds only its values.",
            row=items[0][:80],
        ).at(file.stored.label)

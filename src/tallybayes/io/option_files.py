"""The small files that options name: a list of stop words, and a loss matrix."""

import re
from dataclasses import replace

from tallybayes.data.spelling import trimmed
from tallybayes.errors import TallyError
from tallybayes.io.encoding import read_text
from tallybayes.io.options import ReadOptions
from tallybayes.io.paths import StrPath
from tallybayes.io.storage import store

# A corner cell such as "decision \ truth" names the rows first, and then the columns.
_DECISIONS_FIRST = re.compile(r"(?i)(decision|pred|决策|预测|判).*(tru|actual|真实|实际)")


def read_words(path: StrPath) -> list[str]:
    """The words of a text file, one to a line or with spaces between them."""
    return read_text(store(path)).split()


def read_loss_matrix(path: StrPath) -> dict[str, dict[str, float]]:
    """A table with a row for each true label and a column for each decision, as a mapping.

    It is read the other way round if its corner cell says so.
    """
    from tallybayes.io.reader import open_files  # polars, which a list of words does not need

    options = ReadOptions(header=True, skip_rows=0, skip_footer=0)
    file = open_files(path, options).sources[0]
    if len(file.names) == 1:  # so few rows do not prove that spaces separate, but here they must
        file = open_files(path, replace(options, separator=" ")).sources[0]
    headings = file.names[1:]
    losses: dict[str, dict[str, float]] = {}
    for chunk in file.chunks:
        for index, (label, *cells) in enumerate(chunk.cells().iter_rows()):
            label = trimmed("" if label is None else str(label))
            try:
                numbers = [
                    float(str(cell).replace(file.decimal_hint or ".", ".")) for cell in cells
                ]
            except ValueError:
                numbers = []
            if not numbers or label in losses:
                raise TallyError(
                    "bad-loss-row",
                    "a row of a loss matrix holds a true label, and a number for each decision.\n"
                    "Name the decisions in the header, and give each label one full row.",
                ).at(chunk.place(index))
            losses[label] = dict(zip(headings, numbers, strict=True))
    if _DECISIONS_FIRST.search(file.names[0]):
        return {truth: {row: losses[row][truth] for row in losses} for truth in headings}
    return losses

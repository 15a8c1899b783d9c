"""The small files that options name: a list of stop words, and a loss matrix."""

from tallybayes.data.spelling import trimmed
from tallybayes.errors import TallyError
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import StrPath, open_files
from tallybayes.io.storage import as_utf8, store


def read_words(path: StrPath) -> list[str]:
    """The words of a text file, one to a line or with spaces between them."""
    stored, _ = as_utf8(store(path), None)
    return stored.read(stored.text_start, stored.size).decode().split()


def read_loss_matrix(path: StrPath) -> dict[str, dict[str, float]]:
    """A table with a row for each true label and a column for each decision, as a mapping."""
    (opened,) = open_files(path, ReadOptions(header=True, skip_rows=0, skip_footer=0)).sources
    decisions = opened.names[1:]
    losses: dict[str, dict[str, float]] = {}
    for chunk in opened.chunks:
        for index, (label, *cells) in enumerate(chunk.cells().iter_rows()):
            label = trimmed("" if label is None else str(label))
            try:
                row = dict(zip(decisions, map(float, cells), strict=True))
            except (TypeError, ValueError):
                row = {}
            if not row or label in losses:
                raise TallyError(
                    "bad-loss-row",
                    "a row of a loss matrix holds a true label, and a number for each decision.\n"
                    "Name the decisions in the header, and give each label one full row.",
                ).at(chunk.place(index))
            losses[label] = row
    return losses

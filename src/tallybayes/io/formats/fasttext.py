"""fastText's lines: a word such as __label__spam marks the label, and the rest is the text."""

from dataclasses import dataclass

import polars as pl

from tallybayes.errors import Message, TallyError
from tallybayes.io import chunks
from tallybayes.io.chunks import OpenFile, Wanted
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.plain_text.dialect import LINES
from tallybayes.io.plain_text.text_chunks import TextChunk

_MARK = "__label__"
# fastText's own scripts leave a comma after the label.
_LABEL = rf"(?:^|\s){_MARK}([^\s,]+)(?:\s*,)?"


@dataclass(frozen=True)
class FastTextChunk(TextChunk):
    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        lines = pl.Series([line for _, line in self.lines()], dtype=pl.String)
        several = lines.str.count_matches(_LABEL) > 1
        if several.any():
            raise TallyError(
                "several-labels",
                "this line has several labels, but a row can have only one.\n"
                "Keep one, or train a model for each label.",
            ).at(self.place(several.arg_true()[0]))
        text = lines.str.replace(_LABEL, " ").str.strip_chars()
        return pl.DataFrame({"label": lines.str.extract(_LABEL), "text": text.replace("", None)})


def open_fasttext(file: TextFile) -> OpenFile | None:
    marked = [any(word.startswith(_MARK) for word in line.split()) for line in file.sample]
    if not marked or not marked[0] or sum(marked) <= len(marked) / 2:
        return None
    stored = file.stored
    whole = FastTextChunk(stored, LINES, file.start, stored.size)
    parts = whole.cut_at(LINES.cuts(stored, file.start, chunks.CHUNK_BYTES // 4))
    return OpenFile(
        stored.label,
        ["label", "text"],
        parts,
        sample=parts[0] if len(parts) > 1 else None,
        findings=[Message("format", "fastText's format")],
        types={"label": "category", "text": "text"},
        target="label",
    )

"""libsvm's lines, such as `+1 1:3.6 7:2`: a label, then each feature that is not zero."""

import io
import re
from functools import partial
from typing import Any

import polars as pl

from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import OpenFile, RowChunk, Wanted, check_width
from tallybayes.io.formats.text_file import TextFile

_NUMBER = r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
# Any label is recognised here, so that a word or several labels get an error and are not misread.
_LABEL = r"(?:[-+.\w]+|[0-9,]+)"
_LINE = re.compile(rf"\s*{_LABEL}(?:\s+qid:[0-9]+)?((?:\s+[0-9]+:{_NUMBER})*+)\s*")
_TIMES_OF_DAY = re.compile(r"(?:\s+[012]?[0-9]:[0-5][0-9])*")
# Feature 7 is the column x7.
_FEATURE_NAME = "x[0-9]+"
# The zeros are written out chunk by chunk, which takes time if not memory.
MAX_CELLS = 500_000_000


def open_libsvm(file: TextFile) -> OpenFile | None:
    lines = [content for line in file.sample if (content := line.partition("#")[0]).strip()]
    matches = [match for line in lines if (match := _LINE.fullmatch(line))]
    if len(matches) <= len(lines) / 2 or not _are_features([match[1] for match in matches], file):
        return None
    from scipy.sparse import hstack
    from sklearn.datasets import load_svmlight_file

    stored = file.stored
    try:
        data = io.BytesIO(stored.read(file.start, stored.size))
        features, labels = load_svmlight_file(data, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise TallyError(
            "bad-libsvm",
            "this libsvm file cannot be read ({reason}).\n"
            "Write each line as a label, and then INDEX:VALUE in rising order of index.",
            reason=str(error),
        ).at(stored.label) from error
    rows, width = features.shape
    check_width(width - 1, stored.label)
    if rows * width > MAX_CELLS:
        raise TallyError(
            "too-many-cells",
            "with its zeros this table has more cells than the limit of {limit:,}.\nIn Python, "
            "read it with scikit-learn's load_svmlight_file, and pass the sparse matrix to fit.",
            limit=MAX_CELLS,
        ).at(stored.label)

    first = 0 if (features.indices == 0).any() else 1
    names = [f"x{index}" for index in range(first, width)]
    matrix = hstack([labels[:, None], features[:, first:]], format="csr")
    whole = RowChunk(matrix, range(1, rows + 1), stored.label, read=partial(_dense, names))
    parts = whole.in_parts(width)
    return OpenFile(
        stored.label,
        ["label", *names],
        parts,
        sample=parts[:1] if parts[1:] else [],
        decimal_hint=".",
        findings=[Message("format", "libsvm's format")],
        types=dict.fromkeys(names, "number"),
        target="label",
        implied_zeros=_FEATURE_NAME,
    )


def _dense(names: list[str], matrix: Any, wanted: Wanted | None) -> pl.DataFrame:
    """The labels and the features, with zeros for any that only another file or a model has."""
    frame = pl.DataFrame(matrix.toarray(order="F"), ["label", *names], orient="row")
    zeros = (pl.lit(0.0).alias(name) for name in set(wanted or ()) - set(frame.columns))
    return frame.with_columns(pl.col("label").cast(pl.String).str.strip_suffix(".0"), *zeros)


def _are_features(pairs_by_line: list[str], file: TextFile) -> bool:
    """1:10 could also be a time of day, unless it is for a model of numbered features."""
    if file.like and all(re.fullmatch(_FEATURE_NAME, name) for name in file.like.used):
        return any(pairs_by_line)
    return not all(map(_TIMES_OF_DAY.fullmatch, pairs_by_line))

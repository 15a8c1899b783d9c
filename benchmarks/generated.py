"""Seeded inputs of any shape. A third of the columns say something about the class."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

_LEVELS = 12
_VOCABULARY = 30_000


def labels(rows: int, classes: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).permutation(rows) % classes


def numbers(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng([1, seed])
    X = rng.standard_normal((len(y), columns))
    centres = np.random.default_rng(1).normal(0, 0.4, (y.max() + 1, len(range(0, columns, 3))))
    X[:, ::3] += centres[y]
    X[:, 0] += (y % 2) * X[:, -1]
    return X


def codes(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    return (numbers(y, columns, seed) * 2 + _LEVELS / 2).clip(0, _LEVELS - 1).astype(np.int64)


def mixed(y: np.ndarray, columns: int, seed: int = 0) -> pl.DataFrame:
    """Numbers in one half of the columns, and strings in the other."""
    names = pl.Series([f"level {code}" for code in range(_LEVELS)])
    half = columns // 2
    measured = {f"n{at}": x.round(4) for at, x in enumerate(numbers(y, columns - half, seed).T)}
    named = {f"c{at}": names.gather(x) for at, x in enumerate(codes(y, half, seed + 1000).T)}
    return pl.DataFrame(measured | named)


def _word_ids(y: np.ndarray, words: int, vocabulary: int) -> np.ndarray:
    """Zipf's law, with a tenth of the words drawn from the class's own order."""
    rng = np.random.default_rng(2)
    ids = (vocabulary ** rng.random((len(y), words), np.float32)).astype(np.int32) - 1
    ids[:, ::10] += y[:, None] * 37
    return ids % vocabulary


def counts(y: np.ndarray, words: int, vocabulary: int) -> Any:
    ids = _word_ids(y, words, vocabulary).ravel()
    bounds = np.arange(0, len(ids) + 1, words, dtype=np.int32)
    matrix = sparse.csr_matrix((np.ones(len(ids)), ids, bounds), (len(y), vocabulary))
    matrix.sum_duplicates()
    return matrix


def texts(y: np.ndarray, words: int) -> list[str]:
    rng = np.random.default_rng(3)
    letters = rng.integers(97, 123, (_VOCABULARY, 9), np.uint8)
    vocabulary = pl.Series([bytes(row[: 3 + at % 7]).decode() for at, row in enumerate(letters)])
    columns = [vocabulary.gather(ids) for ids in _word_ids(y, words, _VOCABULARY).T]
    return pl.select(pl.concat_str(columns, separator=" ")).to_series().to_list()


def write_csv(path: Path, rows: int, columns: int, classes: int) -> None:
    step = 500_000
    with path.open("wb") as file:
        for start in range(0, rows, step):
            y = labels(min(step, rows - start), classes, start)
            frame = mixed(y, columns, start).with_columns(pl.Series("class", y))
            frame.write_csv(file, include_header=start == 0)

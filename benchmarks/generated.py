"""Seeded inputs of any shape. Unless stated, a third of the columns depend on the class."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from labelled import Split
from scipy import sparse

LEVELS = 12
_VOCABULARY = 30_000
_ROWS_PER_WRITE = 500_000
_MOST_TEST_ROWS = 20_000

# Makes a table from its labels, its width and a seed.
Maker = Callable[[np.ndarray, int, int], Any]


def labels(rows: int, classes: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).permutation(rows) % classes


def numbers(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    """Normal columns. In every other class, the first is correlated with the last."""
    X = np.random.default_rng([1, seed]).standard_normal((len(y), columns))
    informative = X[:, ::3]
    centres = np.random.default_rng(1).normal(0, 0.4, (y.max() + 1, informative.shape[1]))
    informative += centres[y]
    X[:, 0] += (y % 2) * X[:, -1]
    return X


def fortran_float32(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    return np.asarray(numbers(y, columns, seed), np.float32, order="F")


def codes(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    return (numbers(y, columns, seed) * 2 + LEVELS / 2).clip(0, LEVELS - 1).astype(np.int64)


def yes_or_no(y: np.ndarray, columns: int, seed: int = 0) -> np.ndarray:
    """Zeros and ones, of which about one in twenty is a one."""
    return (numbers(y, columns, seed) > 1.7).astype(np.int64)


def number_frame(y: np.ndarray, columns: int, seed: int = 0) -> pd.DataFrame:
    return pd.DataFrame(numbers(y, columns, seed)).add_prefix("n")


def code_frame(y: np.ndarray, columns: int, seed: int = 0) -> pd.DataFrame:
    return pd.DataFrame(codes(y, columns, seed)).add_prefix("c")


def mixed_polars(y: np.ndarray, columns: int, seed: int = 0) -> pl.DataFrame:
    """Numbers in one half of the columns, and strings in the other."""
    levels = pl.Series([f"level {code}" for code in range(LEVELS)])
    half = columns // 2
    measured = numbers(y, columns - half, seed).round(4).T
    coded = codes(y, half, seed + 1000).T
    return pl.DataFrame(
        {f"n{index}": values for index, values in enumerate(measured)}
        | {f"c{index}": levels.gather(values) for index, values in enumerate(coded)}
    )


def mixed_pandas(y: np.ndarray, columns: int, seed: int = 0) -> pd.DataFrame:
    return mixed_polars(y, columns, seed).to_pandas()


def many_valued(y: np.ndarray, columns: int, seed: int = 0) -> pd.DataFrame:
    """Categories of up to 50,000 values. Half of the cells hold one of their class's own 50."""
    draw, shape = np.random.default_rng([4, seed]), (len(y), columns)
    owners = np.where(draw.random(shape) < 0.5, y[:, None], draw.integers(1000, size=shape))
    values = 50 * owners + draw.integers(50, size=shape)
    return "v" + pd.DataFrame(values).add_prefix("c").astype(str)


def _word_ids(y: np.ndarray, words: int, seed: int) -> np.ndarray:
    """Zipf's law, with a tenth of the words drawn from the class's own order."""
    uniform = np.random.default_rng([2, seed]).random((len(y), words), np.float32)
    ids = (_VOCABULARY**uniform).astype(np.int32) - 1
    ids[:, ::10] += y[:, None] * 37
    return ids % _VOCABULARY


def counts(y: np.ndarray, words: int, seed: int = 0) -> sparse.csr_matrix:
    ids = _word_ids(y, words, seed).ravel()
    row_starts = np.arange(0, len(ids) + 1, words, dtype=np.int32)
    matrix = sparse.csr_matrix((np.ones(len(ids)), ids, row_starts), (len(y), _VOCABULARY))
    matrix.sum_duplicates()
    return matrix


def texts(y: np.ndarray, words: int, seed: int = 0) -> list[str]:
    letters = np.random.default_rng(3).integers(ord("a"), ord("z") + 1, (_VOCABULARY, 9), np.uint8)
    spellings = [bytes(row[: 3 + index % 7]).decode() for index, row in enumerate(letters)]
    vocabulary = pl.Series(spellings)
    columns = [vocabulary.gather(ids) for ids in _word_ids(y, words, seed).T]
    return pl.select(pl.concat_str(columns, separator=" ")).to_series().to_list()


def split(make: Maker, rows: int, width: int, classes: int) -> Split:
    """Training rows, and fresh rows from the same distribution."""
    y, test_y = labels(rows, classes), labels(min(10 * rows, _MOST_TEST_ROWS), classes, seed=1)
    return Split(make(y, width, 0), y, make(test_y, width, 1), test_y)


def rule_table(rows: int) -> Split:
    """20 normal columns. The log odds are a sum of 60 rules, each of one to three thresholds."""
    draw = np.random.default_rng(0)

    def sample(size: int) -> tuple[np.ndarray, np.ndarray]:
        X = draw.normal(size=(size, 20)).astype(np.float32)
        log_odds, rules = np.zeros(size), np.random.default_rng(1)
        for _ in range(60):
            columns = rules.choice(20, rules.integers(1, 4), replace=False)
            effect = 1.2 * rules.normal()
            thresholds = 0.6 * rules.normal(size=len(columns))
            log_odds += effect * (X[:, columns] > thresholds).all(axis=1)
        probability = 1 / (1 + np.exp(np.median(log_odds) - log_odds))
        return X, draw.random(size) < probability

    test_X, test_y = sample(min(2 * rows, 200_000))
    return Split(*sample(rows), test_X, test_y)


def labelled_frame(rows: int, columns: int = 20, classes: int = 5, seed: int = 0) -> pl.DataFrame:
    y = labels(rows, classes, seed)
    return mixed_polars(y, columns, seed).with_columns(pl.Series("class", y))


def write_csv(path: Path, rows: int) -> None:
    """A `labelled_frame` of any length, in bounded memory."""
    with path.open("wb") as file:
        for start in range(0, rows, _ROWS_PER_WRITE):
            part = labelled_frame(min(_ROWS_PER_WRITE, rows - start), seed=start)
            part.write_csv(file, include_header=start == 0)

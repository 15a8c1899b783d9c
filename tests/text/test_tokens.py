import math
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tallybayes.data.frames import as_batch
from tallybayes.text.ngrams import Matrix, Texts
from tallybayes.text.sparse_rows import SparseRows
from tallybayes.text.sparse_table import Keyed, KeyedRows
from tallybayes.text.tokenizer import Tokenizer

TEXTS = st.lists(st.text("abcAB1_ ,!\n好吃", max_size=200), max_size=6)


def split(texts, punctuation=True):
    tokens = Tokenizer(punctuation=punctuation).split(texts)
    words = np.array(tokens.words(), object)[tokens.ids].tolist()
    return [words[a:b] for a, b in zip(tokens.bounds, tokens.bounds[1:], strict=False)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't WAIT!", ["don", "'", "t", "wait", "!"]),
        ("iPhone很好，５Ｇ", ["iphone", "很", "好", ",", "5g"]),
        ("すし Café Привет 안녕", ["す", "し", "café", "привет", "안녕"]),
        ("ok👍\x00\t", ["ok", "👍"]),
        ("", []),
    ],
)
def test_tokens(text, expected):
    assert split([text]) == [expected]


@given(TEXTS, st.booleans())
def test_tokens_match_a_regular_expression(texts, punctuation):
    pattern = r"[好吃]|[a-c1_]+" + "|[,!]" * punctuation
    assert split(texts, punctuation) == [re.findall(pattern, text.lower()) for text in texts]


def test_a_vocabulary_outgrows_the_first_hash_table():
    words = [f"w{number}" for number in range(150_000)]
    assert split([" ".join(words), "w7"]) == [words, ["w7"]]


def test_keys_stay_as_saved_models_know_them():
    texts = Texts.of(["Waiting 好"])
    keys = [texts.stream(way).keys.tolist() for way in ("words", "stems", "pairs")]
    assert keys == [
        [5168445725715, 6284315345500],
        [8627894238638, 6284315345500],
        [4806854813736, 4748981519781, 3203598362951],
    ]


@given(TEXTS, st.sampled_from(["words", "stems", "opening", "pairs"]))
def test_readings_match_a_plain_version(texts, way):
    expected = []
    for words in split(texts):
        amounts = Counter()
        if way == "pairs":
            amounts.update(zip(["", *words], [*words, ""], strict=True))
        elif way == "opening":
            for place, word in enumerate(words[:60]):
                amounts[word] += 1 / (1 + place / 10)
        else:
            amounts.update(word[:4] if way == "stems" else word for word in words)
        root = math.sqrt(1 + len(amounts))
        expected += [(feature, math.log2(1 + it) / root) for feature, it in amounts.items()]
    entries, keys = Texts.of(texts).gathered(way).rows
    assert entries.values == pytest.approx([value for _, value in expected])
    # Features and keys go one to one.
    links = {(feature, key) for (feature, _), key in zip(expected, keys[entries.ids], strict=True)}
    assert len(links) == len(keys) == len({feature for feature, _ in expected})


@pytest.mark.parametrize("spacing", [1, 2**20], ids=["small keys", "hashed keys"])
@given(seed=st.integers(0, 1000))
def test_a_matrix_is_read_as_a_plain_version_reads_it(spacing, seed):
    rng, width = np.random.default_rng(seed), 9 * spacing
    cells = rng.integers(-3, 4, (8, 9)) * (rng.random((8, 9)) < 0.5)
    rows, columns = cells.nonzero()
    values = cells[rows, columns]
    matrix = csr_array((values, (rows, columns * spacing)), (8, width))
    entries, keys = Matrix.of(as_batch(matrix), width, 2.0).gathered("counts").rows
    roots = np.sqrt(1 + np.count_nonzero(cells, axis=1))[rows]
    assert entries.rows().tolist() == rows.tolist()
    assert keys[entries.ids].tolist() == (2 * columns * spacing + (values < 0)).tolist()
    assert len(keys) == len(set(keys))
    assert entries.values == pytest.approx(np.log2(1 + abs(values) / 2) / roots)


@given(st.integers(0, 1000))
def test_a_keyed_table_behaves_as_a_full_one(seed):
    rng = np.random.default_rng(seed)
    keys, labels = np.array([0, 5, 6, 2**43 - 1]), rng.integers(3, size=6)
    matrix = rng.integers(4, size=(6, 4)) * (rng.random((6, 4)) < 0.4) * 1.0
    rows, ids = matrix.nonzero()
    entries = SparseRows(rows.searchsorted(np.arange(7)), ids.astype(np.int32), matrix[rows, ids])
    table = Keyed.totalled(KeyedRows(entries, keys), np.arange(6), labels, np.full(6, 2.0))
    full = 2 * matrix.T @ np.eye(3)[labels]
    assert np.array_equal(table.lines(keys, 3), full)
    assert not table.lines(np.array([1, 7]), 3).any()
    assert np.array_equal(table.joined(table).lines(keys, 3), 2 * full)
    into = np.array([1, 0, 1])
    assert np.array_equal(table.regrouped(into).lines(keys, 2), full @ np.eye(2)[into])
    small, rest = table.bounded(4)
    assert len(small.codes) <= 4
    assert small.values.sum() + rest == full.sum()

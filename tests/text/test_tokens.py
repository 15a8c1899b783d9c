import math
import re
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tallybayes.data.containers import as_batch
from tallybayes.kernels.hash_table import factorize
from tallybayes.text.keyed_table import KeyedRows, KeyedTable
from tallybayes.text.ngrams import TEXT_FAMILIES, Matrix, Opening, Texts
from tallybayes.text.sparse_rows import SparseRows
from tallybayes.text.tokenizer import Tokenizer

TEXTS = st.lists(st.text("abcAB1_ ,!\n好吃", max_size=200), max_size=6)


def split(texts, punctuation=True, **options):
    tokens = Tokenizer(punctuation=punctuation, **options).split(texts)
    words = np.array(tokens.words(), object)[tokens.ids].tolist()
    return [words[start:stop] for start, stop in pairwise(tokens.bounds)]


def read(texts):
    tokenizer = Tokenizer(punctuation=True)
    return Texts(tokenizer, Opening(60, 10), tokenizer.split(texts))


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


@given(st.lists(st.text("aÉßﬁｶﾞﾊﾟカe\u0301\u0323\u1112\u1161\u11ab…㈱ ", max_size=12), max_size=4))
def test_a_text_splits_as_its_normal_form_does(texts):
    assert split(texts) == split([unicodedata.normalize("NFKC", text).casefold() for text in texts])


def test_version_1_folds_each_character_by_itself():
    assert split(["cafe\u0301 Straße"], normalise=False) == [["cafe\u0301", "straße"]]


@pytest.mark.parametrize(
    ("text", "punctuation", "expected"),
    [
        ("The don don't, the end", False, ["don", "end"]),
        ("我们的我，们", False, ["我", "们"]),
        ("the end!", True, ["end", "!"]),
    ],
)
def test_a_stop_word_is_dropped_only_where_it_stands_whole(text, punctuation, expected):
    stop_words = ("THE", "don't", "我们", "的")
    found = split([text, "我", "们"], punctuation, stop_words=stop_words)
    assert found == [expected, ["我"], ["们"]]


@pytest.mark.parametrize(
    ("texts", "is_segmented"),
    [
        (["送餐 非常 快 ， 味道 不错", "iPhone 很 好用"], True),
        (["new york\x1fpizza\x1f"], True),
        (["送餐非常快，味道不错", "好吃"], False),
        (["送餐速度非常快 味道也还不错 下次还会再来"], False),
        (["We ate at 海底 捞 with two friends."], False),
        (["plain words", ""], False),
        ([], False),
    ],
)
def test_text_that_is_cut_into_words_is_recognised(texts, is_segmented):
    assert Tokenizer.suited_to(texts, ()).segmented == is_segmented


@given(st.lists(st.integers(0, 40)))
def test_keys_are_numbered_as_a_dictionary_numbers_them(numbers):
    ids, firsts = factorize(np.array(numbers, np.int64) << 57)
    distinct = list(dict.fromkeys(numbers))
    assert ids.tolist() == list(map(distinct.index, numbers))
    assert firsts.tolist() == list(map(numbers.index, distinct))


def test_a_vocabulary_outgrows_the_first_hash_table():
    words = [f"w{number}" for number in range(150_000)]
    assert split([" ".join(words), "w7"]) == [words, ["w7"]]


def test_keys_stay_as_saved_models_know_them():
    found = map(read(["Waiting 好"]).occurrences, ("words", "stems", "pairs"))
    assert [keys[entries.ids].tolist() for entries, keys in found] == [
        [5168445725715, 6284315345500],
        [8627894238638, 6284315345500],
        [4806854813736, 4748981519781, 3203598362951],
    ]


@given(TEXTS, st.sampled_from(TEXT_FAMILIES))
def test_features_match_a_plain_version(texts, family):
    expected = []
    for words in split(texts):
        amounts = Counter()
        if family == "pairs":
            amounts.update(zip(["", *words], [*words, ""], strict=True))
        elif family == "triples":
            amounts.update(zip(["", *words], words, [*words[1:], ""], strict=False))
        elif family == "opening":
            for place, word in enumerate(words[:60]):
                amounts[word] += 1 / (1 + place / 10)
        else:
            amounts.update(word[:4] if family == "stems" else word for word in words)
        root = math.sqrt(1 + len(amounts))
        for feature, count in amounts.items():
            value = count if family == "repeats" else math.log2(1 + count)
            expected.append((feature, value / root))
    entries, keys = read(texts).features(family).rows
    assert entries.values == pytest.approx([value for _, value in expected])
    # Features and keys go one to one.
    links = {(feature, key) for (feature, _), key in zip(expected, keys[entries.ids], strict=True)}
    assert len(links) == len(set(entries.ids)) == len({feature for feature, _ in expected})


@pytest.mark.parametrize("spacing", [1, 2**20], ids=["small keys", "hashed keys"])
@given(seed=st.integers(0, 1000))
def test_a_matrix_is_read_as_a_plain_version_reads_it(spacing, seed):
    rng, width = np.random.default_rng(seed), 9 * spacing
    cells = rng.integers(-3, 4, (8, 9)) * (rng.random((8, 9)) < 0.5)
    rows, columns = cells.nonzero()
    values = cells[rows, columns]
    matrix = csr_array((values, (rows, columns * spacing)), (8, width))
    entries, keys = Matrix.of(as_batch(matrix), width, 2.0).features("counts").rows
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
    table = KeyedTable.of_rows(KeyedRows(entries, keys), labels, np.full(6, 2.0))
    full = 2 * matrix.T @ np.eye(3)[labels]
    assert np.array_equal(table.as_array(keys, 3), full)
    assert not table.as_array(np.array([1, 7]), 3).any()
    assert np.array_equal(table.joined(table).as_array(keys, 3), 2 * full)
    into = np.array([1, 0, 1])
    assert np.array_equal(table.regrouped(into, 2).as_array(keys, 2), full @ np.eye(2)[into])
    small, rest = table.bounded(4)
    assert len(small.codes) <= 4
    assert small.values.sum() + rest == full.sum()

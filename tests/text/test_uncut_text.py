"""Uncut Chinese, given to a model that was trained on cut words."""

import warnings
from itertools import product

import numpy as np
import pytest

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load
from tallybayes.text.tokenizer import Tokenizer

GOOD = ["好吃 ， 下次 再 点", "味道 不错 ， 送餐 很 快 ， 满意", "iphone 很 好用 ， 太 好 了"]
BAD = ["难吃 死 了", "再也 不 点 了", "太 失望 了", "送餐 太 慢 了 难 吃"]


@pytest.fixture(scope="module", params=[NaiveBayes, TunedNaiveBayes])
def model(request, tmp_path_factory):
    """It has been saved and loaded."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    texts = [" ".join(rng.choice([BAD, GOOD][k], 2)) + f" {rng.integers(999)}" for k in labels]
    path = tmp_path_factory.mktemp("model") / "model.json"
    request.param(kinds="text").fit(texts, np.array(["差评", "好评"])[labels]).save(path)
    return load(path)


@pytest.mark.parametrize(
    ("uncut", "cut"),
    [
        ("难吃死了，再也不点了，太失望了", "难吃 死 了 ， 再也 不 点 了 ， 太 失望 了"),
        ("太慢了", "太 慢 了"),
        ("味道不错 送餐很快", "味道 不错 送餐 很 快"),
        ("ＩPhone很好用, 真的满意", "iphone 很 好用 , 满意"),
    ],
)
def test_uncut_text_is_scored_and_explained_as_cut_text(model, uncut, cut):
    with pytest.warns(TallyWarning, match="In 1 row"):
        found = model.predict_proba([uncut, cut])
    np.testing.assert_allclose(found, model.predict_proba([cut, cut]))
    with warnings.catch_warnings(action="ignore"):
        assert model.explain([uncut]).words().equals(model.explain([cut]).words())


@pytest.mark.parametrize(
    "text", ["送餐 太难吃", ["送餐", "难吃死了太失望了"], "送餐 ， 不好吃", "送餐"]
)
def test_an_unknown_word_of_a_cut_text_stays_unknown(model, text):
    known = "送餐 ，" if "，" in text else "送餐"
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(model.predict_proba([text]), model.predict_proba([known]))


def cut(text, shares, **options):
    def vocabulary(tokens):
        return np.array([shares.get(word, 0.0) for word in tokens.words()])

    tokens, _ = Tokenizer(segmented=True, **options).split_new([text], vocabulary)
    return [tokens.words()[word] for word in tokens.ids]


def test_a_stop_word_is_cut_out_whole():
    assert cut("我们很好", {"我": 0.3, "很": 0.3, "好": 0.4}, stop_words=("我们",)) == ["很", "好"]


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_is_the_likeliest_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(letters) for size in (1, 2, 3) for letters in product("甲乙丙", repeat=size)]
    shares = {word: rng.random() ** 4 for word in words if len(word) == 1 or rng.random() < 0.5}
    text = "".join(rng.choice(list("甲乙丙"), 9))

    def chance(words):
        return np.prod([shares.get(word, 0) for word in words])

    gaps = product(["", " "], repeat=len(text))
    best = max(chance("".join(map(str.__add__, text, own)).split()) for own in gaps)
    assert "".join(cut(text, shares)) == text
    assert chance(cut(text, shares)) == pytest.approx(best)

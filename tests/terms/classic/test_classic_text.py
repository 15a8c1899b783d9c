"""The classic model on words: the user's own, stop words, presence and thresholds."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline

from tallybayes import NaiveBayes, TallyError, TallyWarning, load

WORDS = np.array(["非常", "好吃", "的", "送餐", "不", "难吃", "，", "t恤", "怎么", "慢", "3.5"])


def reviews(rows, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows)
    positions = (2 * label + rng.binomial(8, 0.5, rng.integers(3, 12)) for label in labels)
    return [WORDS[chosen].tolist() for chosen in positions], labels


def spaced(token_lists):
    return [" ".join(tokens) for tokens in token_lists]


def peer(**options):
    words = CountVectorizer(tokenizer=str.split, token_pattern=None, **options)
    return make_pipeline(words, MultinomialNB())


FORMS = {
    "spaces": spaced,
    "lists": list,
    "pandas": lambda lists: pd.DataFrame({"text": lists}),
    "polars": lambda lists: pl.DataFrame({"text": lists}),
}


@pytest.mark.parametrize("scored", FORMS)
@pytest.mark.parametrize("trained", FORMS)
def test_the_users_words_are_kept(trained, scored):
    (lists, labels), (new, _) = reviews(200), reviews(30, 1)
    model = NaiveBayes(prior="empirical").fit(FORMS[trained](lists), labels)
    expected = peer().fit(spaced(lists), labels).predict_proba(spaced(new))
    np.testing.assert_allclose(model.predict_proba(FORMS[scored](new)), expected)


def test_a_listed_token_is_never_split():
    model = NaiveBayes().fit([["New York", "don't"], ["a,b"]], [0, 1])
    assert model.model_.terms[0].vocabulary == ["a,b", "don't", "new york"]


def test_uncut_text_for_a_model_of_cut_text_gets_a_note():
    lists, labels = reviews(100)
    with pytest.warns(TallyWarning, match="its own vocabulary"):
        NaiveBayes().fit(spaced(lists), labels).predict(["送餐非常慢"])


def test_models_of_cut_and_uncut_text_do_not_merge():
    lists, labels = reviews(100)
    uncut = NaiveBayes(kinds="text").fit(list(map("".join, lists)), labels)
    with pytest.raises(TallyError, match="cut in the same way"):
        uncut.merge(NaiveBayes(kinds="text").fit(spaced(lists), labels))


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_stop_words_from_a_list_or_a_file(encoding, tmp_path):
    (lists, labels), stop_words = reviews(200), ["的", "怎么", "，"]
    texts, path = spaced(lists), tmp_path / "stop.txt"
    path.write_text("\r\n".join(stop_words), encoding or "utf-8")
    model = NaiveBayes(prior="empirical", stop_words=path if encoding else stop_words)
    model.fit(texts[:100], labels[:100]).save(tmp_path / "model.json")
    path.unlink()
    model = load(tmp_path / "model.json").update(texts[100:], labels[100:])
    expected = peer(stop_words=stop_words).fit(texts, labels).predict_proba(texts)
    np.testing.assert_allclose(model.predict_proba(texts), expected)


def test_a_stop_word_file_that_is_absent_is_named():
    with pytest.raises(TallyError, match=r'"english".*\n.*an existing file'):
        NaiveBayes(stop_words="english").fit(["a b", "c d"], [0, 1])


def test_the_set_of_words_model_counts_a_word_once():
    lists, labels = reviews(200)
    texts = spaced(lists)
    expected = peer(binary=True).fit(texts, labels).predict_proba(texts)
    counts = peer()[0].fit_transform(texts)
    for table in (texts, counts, counts.toarray()):
        model = NaiveBayes(prior="empirical", kinds="set-of-words").fit(table, labels)
        np.testing.assert_allclose(model.predict_proba(table), expected)


@pytest.mark.parametrize(
    ("layout", "threshold"), [(np.array, 3), (np.array, -1), (sparse.csr_array, 3), (np.array, 0)]
)
def test_binarize_equals_scikit_learn(layout, threshold):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.integers(-3, 6, (300, 5)) + y[:, None]
    model = NaiveBayes(prior="empirical", kinds="bernoulli", binarize=threshold).fit(layout(X), y)
    expected = BernoulliNB(binarize=threshold + 9).fit(X + 9, y).predict_proba(X + 9)
    np.testing.assert_allclose(model.predict_proba(layout(X)), expected)


@pytest.mark.parametrize("setting", [{"binarize": 2}, {"stop_words": ["a"]}, {"parents": "tree"}])
def test_a_setting_that_changes_nothing_gets_a_note(setting):
    with pytest.warns(TallyWarning, match=f"{next(iter(setting))} changed nothing"):
        NaiveBayes(**setting).fit([[0.5], [1.5]], [0, 1])


def test_text_is_normalised_as_a_whole_string():
    model = NaiveBayes(kinds="text").fit(["ガス café", "water tea"], [0, 1])
    other = model.predict_proba(["ｶﾞｽ " + unicodedata.normalize("NFD", "CAFÉ")])
    np.testing.assert_allclose(other, model.predict_proba(["ガス café"]))


@pytest.mark.parametrize("kind", ["multinomial", "set-of-words", "complement", "bernoulli"])
def test_unseen_words_move_nothing(kind):
    model = NaiveBayes(kinds=kind).fit(["good good film", "bad film", "good"], [1, 0, 1])
    plain, padded = model.predict_proba(["good film", "zzz good qqq film yyy"])
    np.testing.assert_allclose(plain, padded)


def test_copies_of_a_text_do_not_decide_whether_it_is_cut():
    texts, labels = ["非常 好吃 的", "送餐 非常 慢", "送餐实在是太慢了"], np.array([1, 0, 0])
    copies = [1, 1, 20]
    weighted = NaiveBayes(kinds="text").fit(texts, labels, copies)
    copied = NaiveBayes(kinds="text").fit(np.repeat(texts, copies).tolist(), labels.repeat(copies))
    np.testing.assert_allclose(weighted.predict_proba(texts), copied.predict_proba(texts))


@pytest.mark.parametrize("stored", [0.0, np.nan])
@pytest.mark.parametrize("kind", ["multinomial", "set-of-words", "bernoulli"])
def test_a_stored_zero_or_nan_is_an_absent_word(kind, stored):
    counts, labels = np.array([[2.0, 0, 1], [0, 1, 1], [1, 0, 0]]), [0, 1, 0]
    padded = sparse.csr_array(np.ones_like(counts))
    padded.data = np.where(counts > 0, counts, stored).ravel()
    # With no smoothing, zero times a log of zero would be NaN.
    plain, found = (
        NaiveBayes(kinds=kind, alpha=0).fit(matrix, labels).predict_proba(matrix)
        for matrix in (sparse.csr_array(counts), padded)
    )
    np.testing.assert_allclose(found, plain)


def test_reasons_take_a_label_by_position():
    why = NaiveBayes().fit(["good food", "slow food"], ["happy", "angry"]).explain(["good slow"])
    assert why.reasons(3, "happy") == why.reasons(3, label="happy") != why.reasons(3, "angry")

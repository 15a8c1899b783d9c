"""Text and sparse counts in the tuned model."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB

from tallybayes import NaiveBayes, TallyError, TallyWarning, TunedNaiveBayes, load
from tallybayes.learning.tuned import constants
from tallybayes.terms.tuned.text import TunedText
from tallybayes.text import ngrams


def reviews(rows, seed=0, classes=2, signal=0.15):
    """Texts of common and rare words, a few of them typical of the class."""
    rng = np.random.default_rng(seed)
    labels, texts = rng.integers(classes, size=rows), []
    for label in labels:
        size = rng.integers(5, 40)
        topics = np.where(rng.random(size) < 0.7, label, rng.integers(classes, size=size))
        typical = [f"{a}t{b}" for a, b in zip(rng.zipf(1.5, size), topics, strict=True)]
        filler = [f"{number}f" for number in rng.zipf(1.2, size)]
        texts.append(" ".join(np.where(rng.random(size) < signal, typical, filler)))
    return texts, labels


def negations(rows, seed, words):
    """No word tells the class, but each pair does."""
    rng = np.random.default_rng(seed)
    negated, good = rng.integers(2, size=(2, rows))
    texts = [f"{rng.integers(10**6)} {words[a]}{words[2 + b]}" for a, b in np.c_[negated, good]]
    return texts, negated ^ good


def loss(model, rows, labels):
    return log_loss(labels, model.predict_proba(rows), labels=model.classes_)


def term_of(model):
    return next(term for term in model.model_.terms if isinstance(term, TunedText))


@pytest.fixture(scope="module")
def fitted():
    texts, labels = negations(300, 0, ["very ", "not ", "bad", "good"])
    more, kinds = reviews(600)
    return TunedNaiveBayes().fit([*texts, *more, "", "好吃"], np.r_[labels, kinds + 1, 0, 0])


@pytest.mark.parametrize("classes", [2, 12])
def test_it_beats_multinomial_naive_bayes(classes):
    (train, labels), (test, truth) = reviews(1500, 0, classes), reviews(1500, 1, classes)
    words = CountVectorizer().fit(train)
    peer = MultinomialNB().fit(words.transform(train), labels)
    ours = TunedNaiveBayes().fit(train, labels)
    assert loss(ours, test, truth) < 0.95 * loss(peer, words.transform(test), truth)


@pytest.mark.parametrize("words", [["very ", "not ", "bad", "good"], ["很", "不", "差", "好"]])
def test_word_order_counts(words):
    model = TunedNaiveBayes().fit(*negations(300, 0, words))
    assert model.score(*negations(200, 1, words)) == 1


def test_a_handful_of_texts_give_a_cautious_answer():
    model = TunedNaiveBayes().fit(["win money", "win big", "lunch today", "see you"], [1, 1, 0, 0])
    spam, ham = model.predict_proba(["money", "lunch"])[:, 1]
    assert 0.1 < ham < 0.5 < spam < 0.9


@pytest.mark.parametrize("texts", [[""] * 30, [" "] * 30, ["same"] * 30])
def test_texts_that_say_nothing_give_the_prior(texts):
    model = TunedNaiveBayes().fit(texts, [0, 0, 1] * 10)
    assert model.predict_proba(["", "same", "new"])[:, 1] == pytest.approx([1 / 3] * 3, abs=0.04)


def test_one_class():
    model = TunedNaiveBayes().fit(reviews(40)[0], ["only"] * 40)
    assert model.predict_proba(["1f 2f"]).tolist() == [[1]]


def test_text_works_beside_other_columns_and_an_empty_text_counts():
    def table(seed):
        rng, (first, labels) = np.random.default_rng(seed), reviews(1200, seed, signal=0.08)
        second = np.where(rng.random(1200) < 0.2 + 0.5 * labels, None, reviews(1200, seed + 9)[0])
        return pd.DataFrame({"a": first, "b": second, "x": rng.normal(labels)}), labels

    (train, labels), (test, truth) = table(0), table(1)
    losses = [
        loss(TunedNaiveBayes().fit(train[list(names)], labels), test[list(names)], truth)
        for names in ("abx", "ab", "ax", "bx")
    ]
    assert losses[0] < min(losses[1:]) - 0.03


def test_three_characters_can_say_what_no_two_do():
    def table(seed):
        bits = np.random.default_rng(seed).integers(2, size=(400, 3))
        return ["很不"[a] + "好难"[b] + "吃喝"[c] for a, b, c in bits], bits.sum(1) % 2

    assert TunedNaiveBayes(kinds="text").fit(*table(0)).score(*table(1)) == 1


def test_unseen_words_move_nothing(fitted):
    texts = ["not good 1t1 2f", "zzz not notable good 1t1 qqq 2f goodish"]
    np.testing.assert_allclose(*fitted.predict_proba(texts))
    assert not fitted.explain(["zzz qqq"]).contributions.any()


def test_unseen_columns_of_a_matrix_move_nothing():
    texts, labels = reviews(300)
    counts = CountVectorizer().fit_transform(texts)
    zeros, ones = (sparse.hstack([counts, np.full((300, 2), fill)]).tocsr() for fill in (0, 1))
    model = TunedNaiveBayes().fit(zeros, labels)
    np.testing.assert_allclose(model.predict_proba(ones), model.predict_proba(zeros))


def test_the_users_words_and_stop_words_are_kept():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    words = [["非常", "的", ["难吃", "好吃"][label], f"店{rng.integers(50)}"] for label in labels]
    for texts in (words, list(map(" ".join, words))):
        model = TunedNaiveBayes(stop_words=["的"], kinds="text").fit({"review": texts}, labels)
        listed = term_of(model).forms()[0].words
        assert {"非常", "好吃", "非常 好吃"} <= set(listed)
        assert not {"常", "的"} & set(listed)


@pytest.mark.parametrize(
    ("rows", "classes", "cells"), [(60, 2, 9999), (600, 8, 9999), (600, 2, 600)]
)
def test_shuffled_labels_give_the_prior(rows, classes, cells, monkeypatch):
    monkeypatch.setattr(constants, "TEXT_CELLS", cells)
    test, truth = reviews(500, 99, classes, signal=0)
    ratios = []
    for seed in range(20 if rows < 100 else 4):
        texts, labels = reviews(rows, seed, classes, signal=0)
        prior = (np.bincount(labels) + 1) / (rows + classes)
        model = TunedNaiveBayes().fit(texts, labels)
        ratios.append(loss(model, test, truth) / -np.log(prior[truth]).mean())
    assert np.mean(ratios) < 1.02


@pytest.mark.parametrize("form", ["five", "weights", "uneven", "beyond the sample"])
def test_copies_do_not_vouch_for_each_other(form, monkeypatch):
    (texts, labels), test = reviews(800), reviews(1000, 1)
    plain = loss(TunedNaiveBayes().fit(texts, labels), *test)
    if form == "beyond the sample":
        monkeypatch.setattr(constants, "SAMPLE_TEXT_BYTES", 200_000)
    times = np.random.default_rng(0).integers(2, 6, 800) if form == "uneven" else np.full(800, 5)
    if form == "weights":
        model = TunedNaiveBayes().fit(texts, labels, times)
    else:
        model = TunedNaiveBayes().fit(np.repeat(texts, times).tolist(), np.repeat(labels, times))
    # Uneven weights waste some of the rows. A leak would nearly double the loss.
    assert loss(model, *test) < (1.15 if form == "uneven" else 1.06) * plain


def test_a_sample_and_pieces_still_tally_every_row(monkeypatch):
    (texts, labels), test = reviews(3000), reviews(1000, 1)
    whole = TunedNaiveBayes().fit(texts, labels)
    expected = whole.predict_proba(test[0])
    monkeypatch.setattr(constants, "SAMPLE_TEXT_BYTES", 100_000)
    monkeypatch.setattr(ngrams, "PIECE_CHARACTERS", 20_000)
    sampled = TunedNaiveBayes().fit(texts, labels)
    ours, theirs = (term_of(each).families[0].counts for each in (sampled, whole))
    assert np.array_equal(ours.codes, theirs.codes)
    assert np.allclose(ours.values, theirs.values)
    assert loss(sampled, *test) < 1.05 * loss(whole, *test)
    assert np.allclose(whole.predict_proba(test[0]), expected, rtol=1e-12)


def test_an_endless_vocabulary_is_bounded_with_a_note(monkeypatch):
    (texts, labels), test = reviews(1500), reviews(1000, 1)
    unbounded = loss(TunedNaiveBayes().fit(texts, labels), *test)
    monkeypatch.setattr(constants, "TEXT_CELLS", 2000)
    with pytest.warns(TallyWarning, match="rarest words .* were pooled"):
        model = TunedNaiveBayes().fit(texts, labels)
    model.update(*reviews(500, 2))
    assert max(len(family.counts.codes) for family in term_of(model).families) <= 2000
    assert loss(model, *test) < 1.05 * unbounded


def test_update_adds_words_and_classes():
    texts, labels = reviews(1500, classes=3)
    texts, old = np.array(texts), labels > 0
    model = TunedNaiveBayes().fit(texts[old].tolist(), labels[old])
    model.update(texts[~old].tolist(), labels[~old])
    whole = TunedNaiveBayes().fit(texts.tolist(), labels)
    ours, theirs = (term_of(each).families[0].counts for each in (model, whole))
    assert np.array_equal(ours.codes, theirs.codes)
    assert np.allclose(ours.values, theirs.values)
    test = reviews(1000, 1, classes=3)
    assert model.score(*test) > whole.score(*test) - 0.05


@pytest.mark.parametrize("sample_bytes", [60_000, 10**7])
def test_the_order_of_the_rows_changes_nothing(sample_bytes, monkeypatch):
    """Not even if the table outgrows the sample, and its features outgrow the tallies."""
    monkeypatch.setattr(constants, "SAMPLE_TEXT_BYTES", sample_bytes)
    monkeypatch.setattr(constants, "TEXT_CELLS", 3000)
    monkeypatch.setattr(ngrams, "PIECE_CHARACTERS", 20_000)
    (texts, labels), (test, _) = reviews(2000), reviews(300, 1)
    texts = np.array(texts)
    first, second = (
        TunedNaiveBayes().fit(texts[order].tolist(), labels[order]).predict_proba(test)
        for order in (np.argsort(np.char.str_len(texts)), np.argsort(labels))
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_every_row_is_tallied_where_few_can_be_scored(monkeypatch):
    """There is room to score one row of each class."""
    labels = np.arange(600) % 60
    texts = [f"{text} about{k}" for text, k in zip(reviews(600, signal=0)[0], labels, strict=True)]
    train, test = (texts[:480], labels[:480]), (texts[480:], labels[480:])
    with_room = TunedNaiveBayes().fit(*train).score(*test)
    monkeypatch.setattr(constants, "MAX_TEXT_SCORES", 60 * 60)
    accuracy = TunedNaiveBayes().fit(*train).score(*test)
    assert accuracy > max(0.9 * with_room, NaiveBayes().fit(*train).score(*test))


@pytest.mark.parametrize("as_matrix", [False, True])
def test_long_documents_are_told_apart_by_how_often_they_say_common_words(as_matrix):
    rng, labels = np.random.default_rng(0), np.arange(160) % 2
    words = [np.r_[rng.zipf(1.3, 3000) % 5000, 20 * k + rng.integers(20, 40, 80)] for k in labels]
    X = [" ".join(map("w{}".format, own)) for own in words]
    X = CountVectorizer().fit_transform(X) if as_matrix else X
    assert loss(TunedNaiveBayes().fit(X[:80], labels[:80]), X[80:], labels[80:]) < 0.1


def test_three_dozen_texts_are_about_as_good_as_in_the_classic_model():
    ours, classic = [], []
    for seed in range(10):
        train, test = reviews(36, seed, signal=0.3), reviews(300, 99, signal=0.3)
        ours.append(loss(TunedNaiveBayes().fit(*train), *test))
        classic.append(loss(NaiveBayes().fit(*train), *test))
    assert np.mean(ours) < 1.05 * np.mean(classic)


def test_threads_change_nothing():
    texts, labels = reviews(400)
    one, two = (TunedNaiveBayes(n_jobs=jobs).fit(texts, labels) for jobs in (1, 2))
    assert np.array_equal(one.predict_proba(texts), two.predict_proba(texts))


def test_words_add_up_to_the_column(fitted):
    texts = ["7 not good", "", "never met", "好吃 好吃", "good", *reviews(20, 5)[0]]
    explanation = fitted.explain(texts)
    words = explanation.words().to_pandas()
    sums = np.zeros((len(texts), 3))
    np.add.at(sums, (words["row"], words["class"]), words["contribution"])
    assert np.allclose(sums, explanation.contributions[:, 0], atol=1e-9)
    assert np.allclose(explanation.scores, fitted.predict_joint_log_proba(texts), atol=1e-9)
    assert {"not good", "好吃", "(empty)"} <= set(words["word"])
    assert not words.duplicated(["row", "word", "class"]).any()
    assert explanation.reasons(1)[0][0].text == "text: not good"
    assert fitted.explain([]).words().is_empty()


def test_the_form_names_words_and_pairs(fitted):
    (form,) = term_of(fitted).forms()
    says = dict(zip(form.words, form.evidence.argmax(1), strict=True))
    assert [says[word] for word in ("not good", "very good", "1t1")] == [0, 1, 2]


@pytest.mark.parametrize("vectorizer", [CountVectorizer, TfidfVectorizer])
def test_sparse_matrices(vectorizer):
    (train, labels), (test, truth) = reviews(1500), reviews(1000, 1)
    words = vectorizer().fit(train)
    model = TunedNaiveBayes().fit(words.transform(train), labels)
    from_text = loss(TunedNaiveBayes().fit(train, labels), test, truth)
    assert loss(model, words.transform(test), truth) < 1.2 * from_text
    best = words.get_feature_names_out()[np.argsort(-model.feature_importances_)[:2]]
    assert set(best) == {"1t0", "1t1"}


def test_the_units_and_signs_of_a_matrix_do_not_matter():
    texts, labels = reviews(500)
    counts = CountVectorizer().fit_transform(texts)
    plain, odd = (
        TunedNaiveBayes().fit(X, labels).predict_proba(X) for X in (counts, counts * -1e-6)
    )
    # The rows are dealt into other folds, which moves the weights a little.
    assert np.abs(plain - odd).mean() < 0.02


def test_a_vast_matrix_is_never_made_dense_and_a_sign_is_evidence():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    ids = np.c_[np.zeros(400, int), rng.integers(1, 10**7, 400)].ravel()
    values = np.c_[2.0 * labels - 1, np.ones(400)].ravel()
    matrix = sparse.csr_array((values, ids, np.arange(0, 801, 2)), (400, 10**7))
    model = TunedNaiveBayes().fit(matrix[:300], labels[:300])
    assert model.score(matrix[300:], labels[300:]) == 1
    with pytest.raises(TallyError, match='"x0" holds infinity'):
        model.predict(matrix * np.inf)


def test_a_saved_model_scores_alike(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    texts = reviews(50, 3)[0]
    again = load(tmp_path / "model.json")
    assert np.array_equal(again.predict_proba(texts), fitted.predict_proba(texts))


def cells(codes, values):
    return {
        "codes": {"shape": [len(codes)], "values": codes},
        "values": {"shape": [len(values)], "values": values},
    }


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("counts", cells([3], [1])),
        ("corrections", cells([1023], [1])),
        ("counts", cells([-1024], [1])),
        ("counts", cells([1e300], [1])),
        ("counts", cells([1024, 0], [1, 1])),
        ("counts", cells([0, 1024], [1])),
        ("counts", cells([0], [-1])),
        ("masses", {"shape": [1], "values": [1]}),
        ("family", "counts"),
        ("smoothing", [0, 1]),
        ("unit", 0),
    ],
)
def test_a_damaged_file_is_refused(fitted, tmp_path, field, value):
    path = tmp_path / "model.json"
    fitted.save(path)
    file = json.loads(path.read_bytes())
    file["model"]["terms"][0]["families"][0][field] = value
    path.write_text(json.dumps(file))
    with pytest.raises(TallyError, match="damaged"):
        load(path)

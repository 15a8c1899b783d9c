"""Explanations add up to the score, and say what counted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load

LEARNERS = [
    NaiveBayes(),
    NaiveBayes(alpha=0, unseen="count", kinds={"visits": "poisson", "review": "bernoulli"}),
    NaiveBayes(kinds={"visits": "complement", "member": "bernoulli"}),
    TunedNaiveBayes(),
]


@pytest.mark.parametrize("learner", LEARNERS)
@given(seed=st.integers(0, 10**6), rows=st.sampled_from([5, 40, 400]))
def test_the_base_and_the_contributions_make_the_score(customers, learner, seed, rows):
    model, (fresh, _) = learner.fit(*customers(rows, seed)), customers(20, seed + 1)
    fresh.loc[0, ["plan", "spend", "review"]] = "unseen", 1e6, "unknown words"
    why = model.explain(fresh)
    total = why.base + why.contributions.sum(1)
    np.testing.assert_allclose(total, model.predict_joint_log_proba(fresh), rtol=1e-9, atol=1e-9)
    assert len(set(why.parts)) == len(why.parts)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_the_tidy_frame_and_the_words(customers, learner):
    X, y = customers()
    why = learner().fit(X, y).explain(X[:5])
    frame = why.to_frame()
    line = frame.filter(row=3, part="spend", **{"class": "stay"}).row(0, named=True)
    assert line["value"] == f"{X.spend[3]:,}"
    assert line["contribution"] == why.contributions[3, why.names.index("spend"), 1]
    assert frame.height == why.contributions.size
    words = why.words().filter(row=1, **{"class": "stay"})
    review = why.contributions[1, why.names.index("review"), 1]
    assert words["contribution"].sum() == pytest.approx(review)
    assert set(words["word"]) & set(X.review[1].split())


def test_reasons_compare_the_answer_with_the_runner_up():
    X = pd.DataFrame({"plan": list("aaabbb"), "city": list("xxyxyy"), "size": list("slllss")})
    model = NaiveBayes(alpha=1).fit(X, [0, 0, 0, 1, 1, 1])
    (reasons,) = model.explain({"plan": "a", "city": "x", "size": "s"}).reasons(3)
    assert [reason.text for reason in reasons] == ["plan = a", "city = x"]
    assert [reason.strength for reason in reasons] == pytest.approx(np.log([4 / 1, 3 / 2]))
    assert [reason.training_rows for reason in reasons] == [3, 3]


def test_reasons_for_a_chosen_label_have_sign_and_size():
    X = pd.DataFrame({"plan": list("aaabbb"), "city": list("xxyxyy")})
    why = NaiveBayes().fit(X, [0, 0, 0, 1, 1, 1]).explain({"plan": "a", "city": "y"})
    assert why.reasons(3, label="1") == [[("city = y", pytest.approx(np.log(3 / 2)), 3)]]
    (both_sides,) = why.reasons(3, label=1, against=True)
    assert [reason.strength for reason in both_sides] == pytest.approx(np.log([1 / 4, 3 / 2]))
    with pytest.raises(TallyError, match="no label"):
        why.reasons(3, label="bad")


@pytest.mark.parametrize(
    "learner", [NaiveBayes(), NaiveBayes(kinds="bernoulli"), TunedNaiveBayes()]
)
def test_words_are_reasons_of_their_own_and_add_up(learner):
    texts = ["good food", "good price", "slow service", "slow and cold"] * 10
    why = learner.fit(texts, [1, 1, 0, 0] * 10).explain(["good food but slow", "nothing known"])
    reasons = why.reasons(100, label=1, against=True)
    strengths = {reason.text: reason.strength for reason in reasons[0]}
    assert strengths["text: good"] > 0 > strengths["text: slow"]
    totals = [sum(reason.strength for reason in row) for row in reasons]
    assert totals == pytest.approx(np.diff(why.contributions).ravel(), abs=1e-8)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_an_explanation_does_not_follow_later_changes_to_the_rows(container):
    model = NaiveBayes().fit([[0.0], [1.0], [5.0], [6.0]], [0, 0, 1, 1])
    rows = container(np.zeros((2, 1)))
    why = model.explain(rows)
    getattr(rows, "iloc", rows)[0, 0] = 6.0
    assert why.probabilities.argmax(1).tolist() == [0, 0]


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_the_notebook_summary_keeps_names_as_text(learner):
    model = learner().fit(pd.DataFrame({"<script>": [1.0, 2, 3, 4]}), [0, 0, 1, 1])
    for page in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page


@pytest.mark.parametrize("against", [False, True])
@pytest.mark.parametrize("learner", [NaiveBayes(alpha=0), TunedNaiveBayes()])
def test_reasons_are_the_columns_sorted_by_their_log_odds(customers, learner, against):
    X, y = customers(900)
    X = X.drop(columns="review")
    why = learner.fit(X, y).explain(X[:40]).by_column()
    for row, reasons in enumerate(why.reasons(3, against=against)):
        best, second = np.argsort(-why.scores[row])[:2]
        odds = pd.Series(why.contributions[row, :, best] - why.contributions[row, :, second])
        sizes = odds.abs() if against else odds
        wanted = sizes[sizes > 1e-9].nlargest(3).index
        assert [reason.text.split(" = ")[0] for reason in reasons] == [why.names[i] for i in wanted]
        assert [reason.strength for reason in reasons] == pytest.approx(odds[wanted].tolist())
        assert [reasons] == why.of_row(row).reasons(3, against=against)


def reviews(rows=2000):
    """Bad reviews have somewhat more commas and "of", and each class has a few words of its own."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    texts = []
    for is_bad in y:
        words = [f"w{number}" for number in rng.integers(3000, size=10)]
        chances = {",": (0.3, 0.7), "of": (0.3, 0.7), "dull": (0.006, 0.016), "fine": (0.3, 0.01)}
        words += [word for word, chance in chances.items() if rng.random() < chance[is_bad]]
        texts.append(" ".join(rng.permutation(words)))
    return texts, y


@pytest.mark.parametrize("learner", [NaiveBayes(), TunedNaiveBayes()])
def test_a_mark_or_a_function_word_gives_way_to_a_real_word(learner):
    texts, y = reviews()
    why, overtaken = learner.fit(texts, y).explain(texts), 0
    for every, top in zip(why.reasons(100, label=1), why.reasons(1, label=1), strict=True):
        fillers = [reason for reason in every if set(reason.text.split()[1:]) <= {"of", ","}]
        filler = max((reason.strength for reason in fillers), default=0)
        word = max((reason.strength for reason in every if reason not in fillers), default=0)
        assert [reason.strength for reason in top] == [word if word > filler / 2 else filler][
            : len(every)
        ]
        overtaken += filler > word > filler / 2
    assert overtaken > 5


def test_a_much_stronger_common_word_is_still_the_reason():
    why = NaiveBayes().fit(*reviews()).explain(["of of of of of of dull", "fine of w1 w2"])
    assert why.reasons(1, label=1)[0][0].text == "text: of"
    assert why.reasons(1, label=0)[1][0].text == "text: fine"


def test_a_known_subject_is_one_reason(tmp_path):
    """Twelve snapshots of each customer, whose label no column explains."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 5)).round(3).repeat(12, 0), columns=list("abcde"))
    X["month"] = np.tile(np.arange(12), 300)
    y = rng.choice(["bad", "good"], 300).repeat(12)
    TunedNaiveBayes().fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    rows = pd.concat([X[:1], X[:1] + 0.5])
    why = model.explain(rows)
    known, stranger = why.reasons(5)
    assert (known[0].text, known[0].training_rows) == (f"like 12 training rows, all {y[0]}", 12)
    assert not any(reason.text.startswith("like") for reason in known[1:] + stranger)
    assert (why.by_column().names[-1], why.by_column().parts[-1]) == ("(known subjects)", ())
    np.testing.assert_allclose(why.by_column().probabilities, model.predict_proba(rows))
    assert why.to_frame().height == why.contributions.size
    assert "Known subjects: counts of the training rows" in repr(model.describe())
    assert model.describe().as_dict()["known_subjects"]["share"] > 0.8
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_vector_is_one_reason_and_has_one_importance():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = pd.DataFrame(
        {"age": rng.normal(0.5 * y), "embedding": list(rng.normal(0.3 * y[:, None], 1, (600, 80)))}
    )
    model = TunedNaiveBayes().fit(X, y)
    why = model.explain(X[:30])
    assert {reason.text.split(" = ")[0] for row in why.reasons(9) for reason in row} == set(X)
    assert "(80 numbers)" in why.to_frame()["value"].to_list()
    assert model.feature_importances_[1] > 0.7
    assert "no ranges or values to show" in repr(model.describe("embedding"))
    assert "observed rate" in repr(model.describe("age"))


def test_a_pair_of_many_valued_columns_is_shared_evenly():
    rng = np.random.default_rng(0)
    user, item = rng.integers(70, size=(2, 20_000))
    y = rng.random(20_000) < rng.choice([0, 0.6], (70, 70))[user, item] + (user + item) / 350
    X = pd.DataFrame({"user": [f"u{one}" for one in user], "item": [f"i{one}" for one in item]})
    model = TunedNaiveBayes(related="none").fit(X, y)
    assert "Pairs of many-valued columns (1)" in repr(model.describe())
    why = model.explain(X[:20]).by_column()
    np.testing.assert_allclose(why.scores, model.predict_joint_log_proba(X[:20]))
    assert model.feature_importances_ == pytest.approx([0.5, 0.5], abs=0.05)
    pair = pd.DataFrame(model.describe("item", "user").as_dict()["values"])
    rows = pd.DataFrame(pair.value.tolist(), columns=["item", "user"])
    shown = [evidence["True"] - evidence["False"] for evidence in pair.evidence]
    assert np.corrcoef(shown, np.diff(model.predict_joint_log_proba(rows))[:, 0])[0, 1] > 0.98

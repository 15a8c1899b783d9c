"""A category is read as text where its words tell something new, and only there."""

import numpy as np
import pandas as pd
import pytest

from tallybayes import TunedNaiveBayes, evaluate, load

pytestmark = pytest.mark.filterwarnings("ignore::tallybayes.TallyWarning")

TRADES = np.array([["Bakery", "Grill", "Cafe"], ["Motors", "Tyres", "Garage"]])


def companies(seed, rows=2000, separator=" "):
    """The last word of a name tells the trade in nine cases of ten."""
    rng = np.random.default_rng(seed)
    trades = rng.integers(2, size=rows)
    words = TRADES[trades ^ (rng.random(rows) < 0.1), rng.integers(3, size=rows)]
    owners = ["".join(own).title() for own in rng.choice(list("abcdefghik"), (rows, 9))]
    names = [f"{owner}{separator}{word}" for owner, word in zip(owners, words, strict=True)]
    return pd.DataFrame({"company": names, "staff": rng.poisson(5 + trades)}), trades


def type_of_company(model):
    return model.model_.schema.columns[0].type


@pytest.mark.parametrize("separator", [" ", "/", "@"])
def test_the_words_of_names_are_evidence(separator, tmp_path):
    X, y = companies(0, separator=separator)
    model = TunedNaiveBayes().fit(X, y)
    (note,) = model.notes_
    assert note.startswith('Read "company" as text')
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(*companies(1, separator=separator)) > 0.88
    saved = (tmp_path / "model.json").read_text("utf-8").lower()
    assert not any(name[:9].lower() in saved for name in X.company)


def test_evaluate_measures_the_model_that_training_makes():
    result = evaluate(*companies(0), TunedNaiveBayes())
    assert result.accuracy == pytest.approx(0.9, abs=0.02)
    assert [note.kind for note in result.messages] == ["telling-words"]


@pytest.mark.parametrize("seed", range(5))
def test_words_that_tell_nothing_new_leave_an_identifier(seed):
    X, y = companies(seed)
    unrelated = np.random.default_rng(seed).permutation(X.company)
    repeated = X.assign(sign=X.company.str.split().str[1])
    for table in X.assign(company=unrelated), repeated:
        assert "company" in TunedNaiveBayes().fit(table, y).model_.schema.left_out


def test_the_digits_of_sorted_ids_are_no_words():
    X, y = companies(0)
    ids = [f"No-{row // 100}-{row % 100}" for row in range(len(y))]
    assert (
        "company" in TunedNaiveBayes().fit(X.assign(company=ids), np.sort(y)).model_.schema.left_out
    )


def test_a_value_that_repeats_does_not_vouch_for_its_own_words():
    rng = np.random.default_rng(0)
    X, _ = companies(0, 400)
    rows = rng.integers(400, size=3000)
    model = TunedNaiveBayes().fit(X.iloc[rows], rng.integers(2, size=400)[rows])
    assert type_of_company(model) == "category"


@pytest.mark.parametrize("settings", [{"kinds": {"company": "categorical"}}, {"pairs": 0}])
def test_the_user_can_keep_it_a_category(settings):
    assert type_of_company(TunedNaiveBayes(**settings).fit(*companies(0))) == "category"

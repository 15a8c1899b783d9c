"""The tuned model is right for whatever rows come next. Each guess is tested both ways."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import entropy, zscore
from sklearn.linear_model import LogisticRegression
from tuned_tables import loss, noisy_table

from tallybayes import TallyError, TunedNaiveBayes, load
from tallybayes.learning.tuned import fit as tuned_fit
from tallybayes.learning.tuned.density_evidence import _principal_components
from tallybayes.terms.forms import Gap, SparseTable
from tallybayes.terms.tuned.correction_tables import KnownSubjects


def coin(rng, log_odds):
    return (rng.logistic(size=len(log_odds)) < np.asarray(log_odds)).astype(int)


def people(rng, count):
    X = pd.DataFrame(rng.normal(size=(count, 8))).add_prefix("x")
    return X, coin(rng, 0.6 * X.iloc[:, :4].sum(axis=1))


def snapshots(rng, X, y, times):
    rows = np.arange(len(y)).repeat(times)
    return X.iloc[rows].assign(x7=rng.normal(size=len(rows))), y[rows]


def knows_subjects(model):
    return any(isinstance(term, KnownSubjects) for term in model.model_.terms)


@pytest.fixture(scope="module")
def customers_seen():
    rng = np.random.default_rng(0)
    X, y = people(rng, 500)
    return snapshots(rng, X, y, 8), snapshots(rng, X, y, 1), people(rng, 4000)


def test_known_subjects_are_recognised_and_strangers_get_nothing(customers_seen, tmp_path):
    training, again, strangers = customers_seen
    auto, new = (TunedNaiveBayes(related=related).fit(*training) for related in ("auto", "new"))
    assert loss(auto, *again) < 0.02 < 0.5 < loss(new, *again)
    moved = abs(auto.predict_proba(strangers[0]) - new.predict_proba(strangers[0])).max(1) > 1e-9
    assert moved.mean() < 0.002
    assert "like 8 training rows" in auto.explain(again[0][:1]).reasons(1)[0][0].text
    auto.save(tmp_path / "model.json")
    assert np.array_equal(
        load(tmp_path / "model.json").predict_proba(again[0]), auto.predict_proba(again[0])
    )


def test_what_the_user_says_replaces_the_search(customers_seen):
    training, *_ = customers_seen
    named = TunedNaiveBayes().fit(*training, groups=np.arange(500).repeat(8))
    independent = TunedNaiveBayes(related="none").fit(*training)
    for model in named, independent:
        assert not knows_subjects(model)
        assert not model.notes_
    assert not knows_subjects(TunedNaiveBayes().fit(*people(np.random.default_rng(1), 3000)))
    with pytest.raises(TallyError, match='"auto", "new" or "none"'):
        TunedNaiveBayes(related="all").fit(*training)


def test_known_subjects_keep_to_monotone_rules_and_to_single_columns(customers_seen):
    training, (again, _), _ = customers_seen
    model = TunedNaiveBayes(monotone={"x0": 1}).fit(*training)
    assert knows_subjects(model)
    by_value = [model.predict_proba(again.assign(x0=again.x0 + step))[:, 1] for step in (-1, 0, 1)]
    assert (np.diff(by_value, axis=0) >= -1e-12).all()
    forms = TunedNaiveBayes(pairs=0).fit(*training).model_.forms
    assert {len(form.columns) for form in forms} == {1}


@pytest.mark.parametrize("pairs", [0, "auto"])
@pytest.mark.parametrize("decimals", [1, 3])
def test_a_stranger_who_shares_a_rounded_number_is_still_a_stranger(pairs, decimals):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        (X, y), (new, truth) = people(rng, 300), people(rng, 3000)
        training = snapshots(rng, X.iloc[:, :5].round(decimals), y, 6)
        new = new.iloc[:, :5].round(decimals).assign(x7=new.x7)
        auto, wary = (TunedNaiveBayes(pairs, related=own).fit(*training) for own in ("auto", "new"))
        assert loss(auto, new, truth) < 1.02 * loss(wary, new, truth)


def test_a_few_equal_numbers_in_a_small_table_are_no_subjects():
    x = np.random.default_rng(0).normal(size=55).round(3)
    x, y = np.append(x, x[:5]), np.arange(60) % 55 % 2
    assert not knows_subjects(TunedNaiveBayes().fit(x[:, None], y))


def test_one_named_group_is_tuned_on_its_own_rows():
    X, y, _ = noisy_table(2000)
    named, plain = (TunedNaiveBayes().fit(X, y, groups=own) for own in (np.zeros(2000), None))
    assert loss(named, X, y) == pytest.approx(loss(plain, X, y), rel=0.03)


def test_a_column_that_was_always_empty_can_be_described():
    X, y, _ = noisy_table(300)
    model = TunedNaiveBayes().fit(X.assign(when=pd.NaT), y)
    assert "when" in str(model.describe("when"))


def test_a_link_that_would_hide_an_interaction_is_given_up():
    rng = np.random.default_rng(0)
    level, slope = rng.normal(0, [[4], [3]], (2, 70))

    def draw(rows):
        store, x = rng.integers(70, size=rows), rng.normal(size=rows)
        X = pd.DataFrame({"store": [f"s{one}" for one in store], "x": x})
        return X, coin(rng, level[store] + slope[store] * x)

    training, new = draw(15_000), draw(5000)
    auto, wary, none = (
        TunedNaiveBayes(related=own).fit(*training) for own in ("auto", "new", "none")
    )
    assert "Rows with the same" in wary.notes_[0]
    assert loss(auto, *new) == pytest.approx(loss(none, *new))


@pytest.mark.parametrize("noise", [0, 0.08])
def test_canned_texts_are_trusted_as_far_as_their_labels_agree(noise):
    rng = np.random.default_rng(0)
    signature = " ".join(f"s{index}" for index in range(25))

    def draw(rows):
        y = rng.integers(4, size=rows)
        lines = 4 * rng.integers(6, size=rows) + y
        canned = [" ".join(f"c{line}x{place}" for place in range(5)) for line in lines]
        words = np.c_[rng.integers(900, size=(rows, 8)), 900 + 20 * y + rng.integers(20, size=rows)]
        typed = [" ".join(f"w{word}" for word in own) + f" {signature}" for own in words]
        texts = np.where(np.arange(rows) % 2, canned, typed)
        return pd.DataFrame({"text": texts}), np.where(rng.random(rows) < noise, (y + 1) % 4, y)

    model, (X, y) = TunedNaiveBayes().fit(*draw(1200)), draw(2000)
    assert loss(model, X[1::2], y[1::2]) < entropy([noise, 1 - noise]) + 0.15
    # Where the labels agree, nothing is lost by holding the copies out together.
    assert noise or "copies" in model.notes_[0]


def test_a_few_copies_in_a_noisy_table_cost_no_second_fit(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 20))
    y, rows = coin(rng, 0.1 * X.sum(1) - 2), np.r_[:8000, :60]
    fits, fit = [], tuned_fit._fit
    monkeypatch.setattr(tuned_fit, "_fit", lambda *given: fits.append(given) or fit(*given))
    TunedNaiveBayes().fit(X[rows], y[rows])
    assert len(fits) == 1


def test_a_column_that_says_nothing_leaves_none_of_its_values(tmp_path):
    X, y, _ = noisy_table(6000)
    X["email"] = [f"p{n}@example.org" for n in np.random.default_rng(1).integers(400, size=6000)]
    TunedNaiveBayes().fit(X, y).save(tmp_path / "model.json")
    assert "@" not in json.dumps(json.loads((tmp_path / "model.json").read_text("utf-8")))


def dated(rng, days, log_odds):
    X = pd.DataFrame({"day": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")})
    return X, coin(rng, log_odds)


def test_a_passing_spell_is_evidence_about_its_own_days_alone():
    rng = np.random.default_rng(0)
    luck, days = rng.normal(size=240), rng.integers(240, size=20_000)
    luck[-10:] = -2.5
    X, y = dated(rng, days, luck[days])
    model = TunedNaiveBayes().fit(X, y)
    spell, later = (dated(rng, own, own)[0] for own in (np.arange(230, 240), np.arange(245, 330)))
    assert model.predict_proba(spell)[:, 1].mean() < 0.15
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.parametrize("span", [240, 365, 1100])
def test_a_trend_goes_on(span):
    rng = np.random.default_rng(0)
    days = rng.integers(span, size=10_000)
    model = TunedNaiveBayes().fit(*dated(rng, days, 4 * days / span - 2))
    later, _ = dated(rng, span + np.arange(60), np.zeros(60))
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(expit(2), abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_trend_goes_on_beside_an_unrelated_date(seed):
    def with_birthdays(X):
        return X.assign(born=pd.to_datetime(rng.integers(10_000, size=len(X)), unit="D"))

    rng = np.random.default_rng(seed)
    days = rng.integers(500, size=10_000)
    X, y = dated(rng, days, 4 * days / 500 - 2)
    model = TunedNaiveBayes().fit(with_birthdays(X), y)
    later = with_birthdays(dated(rng, 500 + np.arange(60), np.zeros(60))[0])
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(expit(2), abs=0.06)


@pytest.mark.parametrize("span", [600, 700, 729])
@pytest.mark.parametrize("seed", range(4))
def test_a_trend_of_nearly_two_years_is_no_season(span, seed):
    rng = np.random.default_rng(seed)
    days = rng.integers(span, size=6000)
    model = TunedNaiveBayes().fit(*dated(rng, days, 2 * days / span - 0.5))
    later, _ = dated(rng, span + np.arange(60), np.zeros(60))
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(expit(1.5), abs=0.08)


@pytest.mark.parametrize("years", [1, 1.6, 3])
def test_a_season_comes_again(years):
    rng = np.random.default_rng(0)
    span = round(365 * years)
    days, later = rng.integers(span, size=12_000), span + np.arange(1, 365)
    model = TunedNaiveBayes().fit(*dated(rng, days, 2 * np.cos(2 * np.pi * days / 365)))
    found = model.predict_proba(dated(rng, later, later)[0])[:, 1]
    assert abs(found - expit(2 * np.cos(2 * np.pi * later / 365))).mean() < 0.06


@pytest.mark.parametrize("is_lasting", [True, False])
def test_a_change_in_what_a_column_means_goes_on_unless_it_comes_and_goes(is_lasting):
    rng = np.random.default_rng(0)
    days, x = np.sort(rng.integers(600, size=12_000)), rng.normal(size=12_000)
    signs = np.sign(np.arange(600) - 299.5) if is_lasting else rng.choice([-1, 1], 60).repeat(10)
    X, y = dated(rng, days, 2 * x * signs[days])
    X, known = X.assign(x=x), days < 500
    later = loss(TunedNaiveBayes().fit(X[known], y[known]), X[~known], y[~known])
    # Knowing the sign gives 0.46, and knowing nothing 0.69.
    assert later < (0.5 if is_lasting else 0.72)


def logins(rng, first_day, last_day, rows=5000):
    """Customers leave if they have not been seen for long."""
    days, absence = rng.integers(first_day, last_day, rows), rng.exponential(25, rows).round()
    X, y = dated(rng, days, absence / 15 - 2)
    return X.assign(last_login=X.day - pd.to_timedelta(absence, "D")), y, expit(absence / 15 - 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_between_two_dates_holds_for_later_rows(seed, tmp_path):
    rng = np.random.default_rng(seed)
    (X, y, _), (later, truth, chances) = logins(rng, 0, 500), logins(rng, 600, 700)
    TunedNaiveBayes().fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert abs(model.predict_proba(later)[:, 1] - chances).mean() < 0.04
    assert "last_login: gap to day" in str(model.describe("last_login"))
    assert "first column: last_login to day." in str(model.describe())
    row = {"day": "2025-01-01", "last_login": "2024-10-01"}
    assert model.explain(row).reasons(1)[0][0].text == "last_login = 2024-10-01 (gap to day: 92)"
    # A sum of single columns cannot know the gap, and must not bet on one half of it.
    assert loss(TunedNaiveBayes(pairs=0).fit(X, y), later, truth) < 1.1 * entropy(np.bincount(y))


def test_only_numbers_that_move_together_have_a_gap():
    def gaps(table, **settings):
        forms = TunedNaiveBayes(**settings).fit(table, y).model_.forms
        axes = (axis for form in forms for axis in getattr(form, "axes", ()))
        return {(axis.column, axis.quantity) for axis in axes if axis.quantity != "number"}

    rng = np.random.default_rng(0)
    before, used, other = rng.uniform(0, [1000, 50, 1000], (2000, 3)).T
    X = pd.DataFrame({"after": before + used, "other": other, "before": before})
    y = coin(rng, used / 10 - 2.5)
    assert gaps(X) == {("before", Gap("after"))}
    assert not gaps(X.assign(after=before + 20 * used))
    assert not gaps(X, pairs=0)
    assert not gaps(X, monotone={"after": 1})


def test_a_total_may_shift_but_a_small_difference_is_still_evidence():
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.normal(size=(8000, 3))).add_prefix("x")
    X, y = parts.assign(total=parts.sum(axis=1)), coin(rng, 2 * parts.x0 * parts.x1 + parts.x2)
    model = TunedNaiveBayes().fit(X[:4000], y[:4000])
    shifted = X[4000:].assign(total=X.total + 0.2)
    assert loss(model, shifted, y[4000:]) < 1.03 * loss(model, X[4000:], y[4000:])

    X["total"] += 0.03 * (2 * y - 1) + rng.normal(0, 0.02, 8000)
    assert loss(TunedNaiveBayes().fit(X[:4000], y[:4000]), X[4000:], y[4000:]) < 0.2


@pytest.mark.parametrize("code", [-8888, -1, 99])
@pytest.mark.parametrize("pairs", [0, "auto"])
def test_a_special_code_has_its_own_rate(code, pairs):
    rng = np.random.default_rng(0)
    months = np.where(np.arange(5000) < 200, code, rng.integers(60, size=5000))
    y = coin(rng, np.where(months == code, -3, (months - 30) / 40))
    found = TunedNaiveBayes(pairs=pairs).fit(months[:, None], y).predict_proba([[code]])[0, 1]
    assert found == pytest.approx(y[:200].mean(), abs=0.025)


@pytest.mark.parametrize("is_alarm", [True, False])
def test_rare_limits_in_the_tails_are_learned_only_if_they_are_there(is_alarm):
    rng = np.random.default_rng(0)

    def draw(rows):
        X = rng.normal(size=(rows, 6))
        return X, (abs(X if is_alarm else rng.normal(size=X.shape)) > 2.9).any(1) * 1

    model, (X, y) = TunedNaiveBayes().fit(*draw(6000)), draw(10_000)
    assert loss(model, X, y) < entropy(np.bincount(y)) * (0.35 if is_alarm else 1.01)


def test_the_ends_of_a_steep_trend_are_no_codes():
    rng = np.random.default_rng(0)
    counts = rng.binomial(14, 0.5, 20_000)
    (form, *_) = TunedNaiveBayes().fit(counts[:, None], coin(rng, counts - 7)).model_.forms
    assert not form.axes[0].special


def test_pairs_of_many_valued_columns_are_tallied_only_if_they_matter():
    rng = np.random.default_rng(0)
    user, item = rng.integers(80, size=(2, 30_000))
    X = pd.DataFrame({"user": user, "item": item}, dtype="category")
    apart = rng.normal(size=80)[user] + rng.normal(size=80)[item]
    for together, has_pair in (3 * rng.normal(size=(80, 80))[user, item], True), (0, False):
        forms = TunedNaiveBayes(related="none").fit(X, coin(rng, apart + together)).model_.forms
        assert any(isinstance(form, SparseTable) for form in forms) == has_pair


@pytest.mark.parametrize("as_vector", [False, True])
def test_many_weak_numbers_are_level_with_logistic_regression(as_vector):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 150)) + rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 150))
    y = coin(rng, X @ rng.normal(0, 0.15, 150))
    best = min(
        loss(LogisticRegression(C=C).fit(X[:1500], y[:1500]), X[1500:], y[1500:])
        for C in (0.003, 0.02, 0.1)
    )
    table = pd.DataFrame({"embedding": list(X)}) if as_vector else X
    assert loss(TunedNaiveBayes().fit(table[:1500], y[:1500]), table[1500:], y[1500:]) < 1.04 * best


@pytest.mark.parametrize("rows", [200, 3000])
def test_only_related_numbers_have_principal_components(rows):
    rng = np.random.default_rng(0)
    unrelated = rng.normal(size=(150, rows))
    related = unrelated + rng.normal(size=(150, 4)) @ rng.normal(size=(4, rows))
    assert _principal_components(zscore(unrelated, axis=1), 40) is None
    assert _principal_components(zscore(related, axis=1), 40).shape == (40, 150)


def test_renaming_categories_changes_nothing():
    X, y, _ = noisy_table(3000)
    X = X[["plan", "city"]].assign(high=(X.a > 0).map({True: "yes", False: "no"}), b=X.b.round())
    y = y ^ ((X.high == "yes") & (X.plan == "basic")).to_numpy()
    renamed = X.assign(**{name: "k" + X[name].str[::-1] for name in ("plan", "city", "high")})
    first, second = (TunedNaiveBayes().fit(own, y).predict_proba(own) for own in (X, renamed))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_monotone_rule_against_the_rows_gets_a_note_with_its_cost():
    X, y, _ = noisy_table(3000)
    assert not TunedNaiveBayes(monotone={"a": 1}).fit(X, y).notes_
    (note,) = TunedNaiveBayes(monotone={"a": 0}).fit(X, y).notes_
    assert 'run against the monotone rule for "a"' in note


def test_an_ordered_categorical_can_be_monotone():
    rng = np.random.default_rng(0)
    grades, places = ["low", "fair", "good", "high"], rng.integers(4, size=4000)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(places, grades, ordered=True)})
    y = coin(rng, np.array([-2, 0.5, -0.5, 2])[places])
    ruled, free = (
        np.diff(TunedNaiveBayes(monotone=rule).fit(X, y).predict_proba({"grade": grades})[:, 1])
        for rule in ({"grade": 1}, None)
    )
    assert ruled.min() >= -1e-12 > free.min()
    with pytest.raises(TallyError, match="ordered categorical"):
        TunedNaiveBayes(monotone={"grade": 1}).fit(X.astype(str), y)

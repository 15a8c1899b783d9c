"""The tuned learner stays honest, and finds what there is to find."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from tallybayes import TallyError, TallyWarning, TunedNaiveBayes, load
from tallybayes.learning.tuned import fit as tuned


def noisy_table(rows, seed=0):
    """Numbers and categories that say something about the class, and its true probability."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["plan"] = rng.choice(["basic", "pro", "企业"], rows)
    X["city"] = rng.integers(40, size=rows).astype(str)
    truth = expit(X.a + np.abs(X.b) - 1 + (X.plan == "pro"))
    return X, (rng.random(rows) < truth).to_numpy().astype(int), truth.to_numpy()


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def noise(kind, rows, columns, rng):
    if kind == "categories":
        return pd.DataFrame(rng.integers(5, size=(rows, columns))).astype("category")
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    if kind == "id":
        X["id"] = [f"row {at}" for at in range(rows)]
    if kind == "rare":
        X["shop"] = pd.Categorical(rng.integers(10_000, size=rows))
    return X


UNEQUAL = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "The checks shuffle the rows and want seven digits, but weights are fitted in float32 and "
    "only to a tolerance. test_weights_and_repeats_give_nearly_the_same_model stands in for them.",
)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_weights_and_repeats_give_nearly_the_same_model(form):
    rng = np.random.default_rng(0)
    y, weights = np.arange(200) % 3, rng.integers(5, size=200)
    X = rng.poisson(2 + (np.arange(30) % 3 == y[:, None])).astype(float)
    weighted = TunedNaiveBayes().fit(form(X), y, sample_weight=weights)
    rows = rng.permutation(np.repeat(np.arange(200), weights))
    repeated = TunedNaiveBayes().fit(form(X[rows]), y[rows])
    assert weighted.predict_proba(form(X)) == pytest.approx(
        repeated.predict_proba(form(X)), abs=0.02
    )


@parametrize_with_checks([TunedNaiveBayes()], expected_failed_checks=lambda _: UNEQUAL)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "classes", "shuffles"),
    [
        ("numbers", 20, 200, 2, 20),
        ("numbers", 40, 10, 2, 20),
        ("numbers", 60, 300, 2, 10),
        ("numbers", 100, 50, 3, 10),
        ("categories", 60, 60, 2, 10),
        ("id", 500, 5, 2, 5),
        ("rare", 30_000, 2, 2, 3),
    ],
)
def test_shuffled_labels_give_the_prior(kind, rows, columns, classes, shuffles):
    rng = np.random.default_rng(0)
    X, losses = noise(kind, rows + 500, columns, rng), []
    for _ in range(shuffles):
        y, new = (rng.permutation(np.arange(size) % classes) for size in (rows, 500))
        model = TunedNaiveBayes(kinds={"id": "categorical"} if kind == "id" else None)
        losses.append(loss(model.fit(X[:rows], y), X[rows:], new))
    assert np.mean(losses) < 1.02 * np.log(classes)


def test_a_row_number_that_was_copied_with_its_row_is_left_out():
    X, y, *_ = noisy_table(300)
    rng, order = np.random.default_rng(0), np.argsort(y, kind="stable")
    drawn = np.append(np.arange(300), rng.integers(100, size=400))
    copied = X.iloc[order].assign(n=range(300)).iloc[drawn]
    assert list(TunedNaiveBayes().fit(copied, y[order][drawn]).left_out_) == ["n"]
    # The same integers are a measurement where they repeat in different rows.
    measured = copied.assign(n=rng.permutation(drawn))
    assert not TunedNaiveBayes().fit(measured, y[order][drawn]).left_out_


def test_a_row_number_in_a_sorted_table_is_left_out():
    X, y, _ = noisy_table(600)
    order = np.argsort(y)
    with pytest.warns(TallyWarning, match='"row"'):
        model = TunedNaiveBayes().fit(X.iloc[order].assign(row=range(600)), y[order])
    first, last = (model.predict_proba(X.assign(row=row)) for row in (0, 599))
    assert np.array_equal(first, last)


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_probabilities_are_near_the_true_ones(pairs):
    X, y, truth = noisy_table(8000)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:6000], y[:6000])
    assert np.abs(model.predict_proba(X[6000:])[:, 1] - truth[6000:]).mean() < 0.04


@pytest.mark.parametrize(("name", "jitter"), [("a", 0), ("plan", 0), ("a", 0.01)])
def test_ten_copies_of_a_column_hardly_move_the_probabilities(name, jitter):
    X, y, _ = noisy_table(2000)
    wider, rng = X.copy(), np.random.default_rng(1)
    for copy in range(10):
        wider[f"copy {copy}"] = X[name] + rng.normal(0, jitter, len(X)) if jitter else X[name]
    plain, copied = (
        TunedNaiveBayes().fit(it[:1500], y[:1500]).predict_proba(it[1500:]) for it in (X, wider)
    )
    assert np.abs(plain - copied).mean() < (0.025 if jitter else 1e-6)


@pytest.mark.parametrize("columns", [list("abcde"), ["a", "plan", "city"], ["plan", "city"]])
def test_five_copies_of_every_row_or_a_weight_of_five_change_nothing(columns):
    X, y, _ = noisy_table(1000)
    X, new, y = X[columns][:500], X[columns][500:], y[:500]
    once = TunedNaiveBayes().fit(X, y).predict_proba(new)
    rows = np.tile(np.arange(500), 5)
    copied = TunedNaiveBayes().fit(X.iloc[rows], y[rows])
    weighted = TunedNaiveBayes().fit(X, y, sample_weight=np.full(500, 5))
    assert np.abs(copied.predict_proba(new) - once).max() < 0.03
    assert np.abs(weighted.predict_proba(new) - once).max() < 0.03


def test_copies_outside_the_sample_do_not_vouch_for_a_row(monkeypatch):
    monkeypatch.setattr(tuned, "_SAMPLE_ROWS", (4000, 4000))
    X, y, _ = noisy_table(5000)
    X["shop"] = pd.Categorical(np.random.default_rng(1).integers(2000, size=len(X)))
    rows = np.tile(np.arange(3000), 5)
    once, copied = (TunedNaiveBayes().fit(X.iloc[it], y[it]) for it in (rows[:3000], rows))
    assert loss(copied, X[3000:], y[3000:]) < loss(once, X[3000:], y[3000:]) + 0.02


@pytest.mark.parametrize("kind", ["number", "text"])
def test_uneven_copies_of_a_single_column_do_not_vouch_for_each_other(kind):
    rng = np.random.default_rng(0)
    words = [" ".join(f"w{it}" for it in row) for row in rng.integers(3000, size=(1000, 12))]
    X = pd.DataFrame({"x": rng.normal(size=1000) if kind == "number" else words})
    y, rows = np.arange(1000) % 2, np.repeat(np.arange(500), rng.integers(1, 20, 500))
    assert loss(TunedNaiveBayes().fit(X.iloc[rows], y[rows]), X[500:], y[500:]) < 1.02 * np.log(2)


def test_an_oversampled_class_moves_only_the_prior():
    X, y, _ = noisy_table(2000)
    rows = np.r_[0:1000, np.repeat(np.flatnonzero(y[:1000]), 3)]
    once, copied = (TunedNaiveBayes().fit(X.iloc[it], y[it]) for it in (rows[:1000], rows))
    shift = np.diff(copied.predict_log_proba(X[1000:]) - once.predict_log_proba(X[1000:]))
    assert shift.mean() == pytest.approx(np.log(4), abs=0.1)
    assert shift.std() < 0.15


def test_weights_count_rows_in_a_table_of_counts():
    X = pd.DataFrame({"deck": list("aabbaabb"), "adult": [True] * 4 + [False] * 4})
    y, counts = np.tile([0, 1], 4), np.array([901, 100, 500, 500, 200, 800, 700, 300])
    weighted = TunedNaiveBayes().fit(X, y, sample_weight=counts)
    rows = np.repeat(np.arange(8), counts)
    written_out = TunedNaiveBayes().fit(X.iloc[rows], y[rows])
    assert weighted.predict_proba(X[::2])[:, 1] == pytest.approx([0.1, 0.5, 0.8, 0.3], abs=0.025)
    assert weighted.predict_proba(X) == pytest.approx(written_out.predict_proba(X))


@pytest.mark.parametrize("kind", ["numbers", "categories"])
def test_an_exclusive_or_among_noise_is_found(kind):
    rng = np.random.default_rng(0)
    signs = rng.normal(size=(2000, 22))
    X = pd.DataFrame(signs if kind == "numbers" else signs > 0).add_prefix("x")
    y = (signs[:, 7] > 0) ^ (signs[:, 15] > 0)
    model = TunedNaiveBayes().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.95
    assert ("x7", "x15") in model.explain(X[:1]).parts
    assert TunedNaiveBayes(pairs=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) < 0.6


def test_a_rule_over_three_columns_is_found():
    X = np.random.default_rng(0).random((4000, 8))
    y = (X[:, 0] > 0.3) & (X[:, 1] < 0.6) ^ (X[:, 2] > 0.8)
    assert TunedNaiveBayes().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.97


@pytest.mark.parametrize("pairs", [1, 3])
def test_pairs_is_a_limit(pairs):
    X = np.random.default_rng(0).integers(2, size=(3000, 12))
    y = (X[:, ::2] ^ X[:, 1::2]).sum(1) > 3
    parts = TunedNaiveBayes(pairs=pairs).fit(X, y).explain(X[:1]).parts
    assert 0 < sum(len(part) > 1 for part in parts) <= pairs


def test_without_pairs_each_column_speaks_alone():
    X, y = load_wine(return_X_y=True)
    model = TunedNaiveBayes(pairs=0).fit(X, y)
    changed = X.copy()
    changed[:, 0] = X[::-1, 0]
    before, after = (model.explain(it).contributions for it in (X, changed))
    assert before.shape[1] == X.shape[1]
    assert np.array_equal(before[:, 1:], after[:, 1:])


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_a_wide_table_is_scored_from_the_columns_that_count(pairs):
    X, y, _ = noisy_table(3000)
    X = pd.concat([noise("numbers", 3000, 300, np.random.default_rng(1)), X], axis=1)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:2000], y[:2000])
    plain = TunedNaiveBayes(pairs=pairs).fit(X.iloc[:2000, 300:], y[:2000])
    assert loss(model, X[2000:], y[2000:]) < loss(plain, X[2000:], y[2000:]) + 0.02
    assert model.predict_joint_log_proba(X[:50]) == pytest.approx(model.explain(X[:50]).scores)


def test_wine_from_three_rows_in_ten():
    splits = StratifiedShuffleSplit(50, train_size=0.3, random_state=0)
    assert cross_val_score(TunedNaiveBayes(), *load_wine(return_X_y=True), cv=splits).mean() >= 0.97


@pytest.mark.parametrize("name", ["c", "city"])
def test_an_empty_cell_that_predicts_the_class_is_used(name):
    X, y, _ = noisy_table(1000)
    X[name] = X[name].mask((y == 1) & (np.arange(1000) % 2 == 0))
    model = TunedNaiveBayes().fit(X[:700], y[:700])
    assert model.predict_proba(X[700:][X[name][700:].isna()])[:, 1].mean() > 0.95


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_empty_cells_that_training_never_had_give_no_evidence(pairs):
    X, y = load_iris(return_X_y=True)
    model = TunedNaiveBayes(pairs=pairs).fit(X, y)
    X[:, 2] = np.nan
    assert model.explain(X).contributions[:, 2] == pytest.approx(0, abs=1e-12)
    assert model.score(X, y) > 0.8
    assert model.predict_proba(np.full((1, 4), np.nan)).max() < 0.5


def test_a_few_empty_cells_cost_little_among_correlated_numbers():
    X, new, y, labels = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = TunedNaiveBayes().fit(X, y)
    holed = np.where(np.random.default_rng(0).random(new.shape) < 0.15, np.nan, new)
    assert loss(model, holed, labels) < loss(model, new, labels) + 0.05


def test_unseen_categories_and_far_numbers():
    X, y, _ = noisy_table(1000)
    model = TunedNaiveBayes().fit(X, y)
    with pytest.warns(TallyWarning, match="1,000 values"):
        unseen = model.predict_proba(X.assign(plan="new"))
    assert np.array_equal(unseen, model.predict_proba(X.assign(plan=None)))
    for far, near in ((1e300, X.a.max()), (-1e300, X.a.min())):
        assert np.array_equal(*(model.predict_proba(X.assign(a=it)) for it in (far, near)))
    for call in (lambda rows: model.predict(rows), lambda rows: TunedNaiveBayes().fit(rows, y)):
        with pytest.raises(TallyError, match='"b" holds infinity'):
            call(X.assign(b=np.inf))


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e300])
def test_units_and_one_wild_number_do_not_matter(scale):
    X, y, _ = noisy_table(2000)
    X = X[list("abcde")]
    odd = X * scale
    odd.loc[0, "a"] = 1e306
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        plain, scaled = (
            loss(TunedNaiveBayes().fit(it[:1000], y[:1000]), it[1000:], y[1000:]) for it in (X, odd)
        )
    assert scaled < plain + 0.02


def test_month_and_weekday_are_read_from_a_date():
    days = pd.Series(pd.date_range("2015-01-01", periods=3300))
    y = (days.dt.day_of_week >= 5) | (days.dt.month == 12)
    model = TunedNaiveBayes().fit(days[:2500].to_frame("day"), y[:2500])
    assert model.score(days[2500:].to_frame("day"), y[2500:]) == 1


def test_fourteen_rows_give_modest_probabilities():
    X = pd.DataFrame(
        {
            "outlook": list("SSORRROSSRSOOR"),
            "temperature": list("HHHMCCCMCMMMHM"),
            "humidity": list("HHHHNNNHNNNHNH"),
            "wind": list("WSWWWSSWWWSSWS"),
        }
    )
    y = np.array(list("NNYYYNYNYYYYYN"))
    with pytest.warns(TallyWarning, match="little to tune on"):
        yes = TunedNaiveBayes().fit(X, y).predict_proba(X)[:, 1]
    assert 0.1 < yes.min() < yes.max() < 0.95
    assert yes[y == "Y"].mean() > yes[y == "N"].mean() + 0.1


def test_a_class_with_one_row_stays_rare():
    X, y, _ = noisy_table(1000)
    model = TunedNaiveBayes().fit(X[:500], np.r_[2, y[1:500]])
    rare = model.predict_proba(X[500:])[:, 2]
    assert 0.0005 < rare.mean() < 0.01
    assert rare.max() < 0.3


@pytest.mark.parametrize(("rows", "gap"), [(1000, 0), (20_000, 0), (20_000, 3)])
def test_one_positive_in_a_thousand(rows, gap):
    y = np.arange(rows + 20_000) % 1000 == 0
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    X[y, 0] += gap
    found = TunedNaiveBayes().fit(X[:rows], y[:rows]).predict_proba(X[rows:])[:, 1]
    assert 0.0005 < found.mean() < 0.0025
    assert found[y[rows:]].mean() > 0.1 if gap else found.max() < 0.02


@pytest.mark.parametrize("pairs", ["auto", 0])
@pytest.mark.parametrize("y", [[7] * 30, [0, 1] * 15, range(30)], ids=["one", "two", "all"])
def test_columns_that_say_nothing(pairs, y, tmp_path):
    X = pd.DataFrame({"same": [1.5] * 30, "empty": np.nan, "word": "w", "none": None})
    y = np.minimum(y, 9)
    TunedNaiveBayes(pairs=pairs).fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    counts = np.unique_counts(y).counts + 1
    assert model.predict_proba(X)[0] == pytest.approx(counts / counts.sum())
    assert not model.explain(X).contributions.any()


@pytest.mark.parametrize("leak", [lambda y, X: y + X.c / 100, lambda y, X: np.array(["n", "y"])[y]])
def test_a_column_that_gives_the_answer_away_is_named(leak):
    X, y, _ = noisy_table(400)
    with pytest.warns(TallyWarning, match='"outcome" alone .* leak'):
        TunedNaiveBayes().fit(X.assign(outcome=leak(y, X)), y)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TallyWarning)
        TunedNaiveBayes().fit(X, y)


def test_the_model_is_the_same_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "_SAMPLE_ROWS", (5000, 5000))
    X = np.random.default_rng(0).normal(size=(70_000, 64))
    y = (X[:, 0] * X[:, 1] > 0).astype(int) + (X[:, 2:].sum(1) > 0)
    for threads in (1, 3):
        with threadpool_limits(threads):
            TunedNaiveBayes(n_jobs=threads).fit(X, y).save(tmp_path / f"{threads}.json")
    assert (tmp_path / "1.json").read_bytes() == (tmp_path / "3.json").read_bytes()


def test_a_sample_of_a_sorted_table_is_as_good_as_all_of_it(monkeypatch):
    X, y, _ = noisy_table(45_000)
    rows = np.flatnonzero((y == 0) | (np.arange(len(y)) % 20 == 0))
    train, test = rows[:15_000], rows[15_000:]
    train = train[np.argsort(y[train])]
    whole = TunedNaiveBayes().fit(X.iloc[train], y[train])
    monkeypatch.setattr(tuned, "_SAMPLE_ROWS", (3000, 3000))
    monkeypatch.setattr(tuned, "_FIT_ENTRIES", 3000)
    sampled = TunedNaiveBayes().fit(X.iloc[train], y[train])
    assert loss(sampled, X.iloc[test], y[test]) < 1.02 * loss(whole, X.iloc[test], y[test])


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_an_update_sharpens_the_tallies_and_learns_a_new_class(pairs):
    X, y, _ = noisy_table(6000)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:300], y[:300])
    before = loss(model, X[4000:], y[4000:])
    assert loss(model.update(X[300:4000], y[300:4000]), X[4000:], y[4000:]) < before
    others = X[:1500].assign(a=X.a[:1500] + 6, plan="trial")
    assert model.update(others, [-1] * 1500).score(others, [-1] * 1500) > 0.95


@pytest.mark.parametrize("columns", [["a", "b"], ["plan", "city"]])
def test_a_new_class_can_join_a_model_of_one_kind_of_column(columns, tmp_path):
    X, y, _ = noisy_table(1000)
    others = X[:300].assign(a=X.a[:300] + 6, plan="trial")[columns]
    TunedNaiveBayes().fit(X[columns], y).update(others, [2] * 300).save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(others, [2] * 300) > 0.9

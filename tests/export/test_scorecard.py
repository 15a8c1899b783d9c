"""A scorecard's points add up to the model's odds, within the errors that it states."""

import operator
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hand_built import make_rows, model_of, plain_probabilities
from sklearn.metrics import log_loss

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes
from tallybayes.export.scorecard import Scorecard, best_runs
from tallybayes.terms.forms import Bins, LookupTable


def applicants(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(8, 0.5, rows).round(2),
            "debts": rng.poisson(2, rows),
            "town": rng.integers(30, size=rows),
            "home": rng.choice(["own", "rent", "=other, unknown"], rows),
        }
    )
    log_odds = 1.5 + 2 * (np.log(frame["income"]) - 8) - 0.4 * (frame["debts"] - 2)
    log_odds += np.sin(frame["town"]) + (frame["home"] == "own")
    labels = pd.Series(np.where(rng.logistic(size=rows) < log_odds, "good", "bad"), name="class")
    frame["town"] = "town " + frame["town"].astype(str)
    return frame.mask(rng.random(frame.shape) < 0.05), labels


@pytest.fixture(scope="module")
def model():
    return TunedNaiveBayes(pairs=0).fit(*applicants())


def model_scores(model, rows):
    bad, good = model.predict_proba(rows).T
    return 600 + 20 * np.log2(good / bad / 50)


def holds(name, value):
    """Whether a line of the card is for this value, as a person would read it."""
    if pd.isna(value):
        return name == "(empty)"
    if isinstance(value, str):
        return value in [part.strip('"') for part in re.findall(r'"[^"]*"|[^, ][^,]*', name)]
    tests = re.findall(r"([<>≤≥]) ([^,]+)", name)
    signs = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}
    return bool(tests) and all(signs[sign](value, float(end)) for sign, end in tests)


def by_hand(table, row):
    base, *lines = table.itertuples(index=False)
    score = base.points
    for column in dict.fromkeys(line.column for line in lines):
        own = [line for line in lines if line.column == column]
        found = [line for line in own if holds(line.range, row[column])]
        (line,) = found or [line for line in own if line.range == "(any other)"]
        score += line.points
    return score


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.xlsx", pd.read_excel)])
def test_a_saved_card_applied_by_hand(model, cli, name, read):
    model.save("m.json")
    printed = cli("export", "m.json", "--scorecard", "-o", name).out
    table = read(name, engine="calamine") if name.endswith("xlsx") else read(name)
    assert list(table) == ["column", "range", "rows", "observed_rate", "points", "woe", "iv"]
    assert 'a higher score means that "class" is more likely to be "good"' in table["range"][0]
    rows = applicants(100, seed=1)[0]
    rows.loc[:5, "town"] = "new town"
    scores = [by_hand(table, row) for _, row in rows.iterrows()]
    assert scores == model.scorecard().score(rows).tolist()
    stated = sum(map(float, re.findall(r"at most ([0-9.]+)\.", printed)))
    assert np.abs(scores - model_scores(model, rows)).max() <= stated


def test_without_merging_only_rounding_is_left():
    frame, labels = applicants()
    model = NaiveBayes().fit(frame[["home"]], labels)
    card = model.scorecard(points_to_double=2000)
    assert card.rounding_error <= 1 and card.merging_cost.most_points < 1e-9
    wanted = model.predict_proba(frame[["home"]])[:, 1]
    np.testing.assert_allclose(card.probability(card.score(frame)), wanted, atol=1e-3)
    assert card.table["rows"][-1] == frame["home"].isna().sum()


def test_rows_rates_and_weights_of_evidence_are_those_of_training(model):
    frame, labels = applicants()
    table = model.scorecard().table.to_pandas()
    assert table["column"].value_counts().max() <= 12
    for line in table[1:].itertuples():
        is_inside = frame[line.column].map(lambda value, name=line.range: holds(name, value))
        assert line.rows == is_inside.sum()
        if line.rows:
            assert line.observed_rate == pytest.approx(
                np.mean(labels[is_inside] == "bad"), abs=1e-4
            )
            good, bad = (is_inside[labels == label].mean() for label in ("good", "bad"))
            assert line.woe == pytest.approx(np.log(good / bad), abs=1e-6)
            assert line.iv == pytest.approx((good - bad) * np.log(good / bad), abs=1e-6)


def test_lines_are_large_and_their_cut_points_round(model):
    table = model.scorecard().table.to_pandas()
    assert table.query("range not in ['(empty)', '(any other)']")["rows"].min() >= 0.02 * 4000
    ranges = table.query("column == 'income'")["range"]
    cuts = [float(cut) for name in ranges for cut in re.findall(r"≤ ([0-9.]+)", name)]
    assert len(cuts) > 4 and cuts == [float(f"{cut:.3g}") for cut in cuts]


def test_a_sharp_step_keeps_the_digits_that_it_needs():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": rng.integers(2001, 2020, 2000)})
    labels = (frame["year"] > 2013) ^ (rng.random(2000) < 0.1)
    ranges = TunedNaiveBayes(pairs=0).fit(frame, labels).scorecard().table["range"]
    assert any(name.endswith("≤ 2013") for name in ranges)


def test_rare_categories_share_a_line():
    frame = pd.DataFrame({"job": ["a"] * 100 + ["b"] * 97 + ["c"] * 3})
    labels = ["x"] * 90 + ["y"] * 100 + ["x"] * 7 + ["y"] * 3
    card = NaiveBayes().fit(frame, labels).scorecard()
    assert set(card.table["range"][1:]) == {"a", "b, c", "(any other)", "(empty)"}


def test_a_printed_card_lists_every_category(model):
    card = model.scorecard(max_bins=4)
    for shown in (repr(card), card.to_markdown()):
        assert sorted(map(int, re.findall(r"town (\d+)", shown))) == list(range(30))


def test_a_worthless_column_is_left_off_and_a_weak_one_is_not():
    rows = pd.MultiIndex.from_product([list("ab")] * 3 + [["bad", "good"]]).to_frame(index=False)
    rows.columns = ["strong", "weak", "worthless", "class"]
    is_good = rows["class"] == "good"
    counts = 1000 * np.prod(
        [
            1 + gain * ((rows[name] == "a") == is_good)
            for name, gain in zip(rows, [2, 0.15, 0.02], strict=False)
        ],
        0,
    )
    frame = rows.loc[rows.index.repeat(counts.round())]
    X, y = frame.drop(columns="class"), frame["class"]
    model = NaiveBayes().fit(X, y)
    card = model.scorecard(points_to_double=2000)
    assert card.left_off == ["worthless"]
    assert set(card.table["column"]) == {"(base)", "strong", "weak"}
    assert "in log loss: worthless." in repr(card) and "worthless" in card.table["range"][0]
    p = card.probability(card.score(X))
    rise = log_loss(y == card.label, p) - log_loss(y, model.predict_proba(X))
    assert card.merging_cost.log_loss == pytest.approx(rise, rel=0.4)


@pytest.mark.parametrize("monotone", [None, {"months": "good"}], ids=["free", "monotone"])
def test_a_special_code_and_empty_cells_keep_their_lines(monotone):
    rng = np.random.default_rng(0)
    months = rng.integers(1, 100, 10_000).astype(float)
    months[:150], months[150:250], months[250:400] = -8888, np.nan, 9999
    risk = np.where(months > 0, 0.5 - months / 250, 0.04)
    risk[months == 9999] = 0.7
    labels = np.where(rng.random(len(months)) < risk, "bad", "good")
    card = TunedNaiveBayes(pairs=0, monotone=monotone).fit({"months": months}, labels).scorecard()
    base, low, first, *_, last, high, empty = card.table.to_pandas().itertuples()
    lines = [(line.range, line.rows) for line in (low, high, empty)]
    assert lines == [("≤ -8888", 150), ("≥ 9999", 150), ("(empty)", 100)]
    assert first.range.startswith("> -8888, ") and last.range.endswith(", < 9999")
    assert min(low.points, empty.points) > first.points + 40 and high.points < last.points - 40
    scores = card.score({"months": [-8888, -5000, 9998, 9999]}) - base.points
    assert scores.tolist() == [line.points for line in (low, first, last, high)]


def test_the_stated_cost_of_merging_is_near_the_measured_one(model):
    frame, labels = applicants()
    card = model.scorecard(max_bins=4)
    scores, cost = card.score(frame), card.merging_cost
    shifts = scores - model_scores(model, frame)
    assert cost.typical_points == pytest.approx(np.sqrt(np.mean(shifts**2)), rel=0.1)
    rise = log_loss(labels, card.probability(scores)) - log_loss(labels, model.predict_proba(frame))
    assert cost.log_loss == pytest.approx(rise, rel=0.5)


def test_the_scale_and_the_label_can_be_chosen(model):
    rows = applicants(50)[0]
    card = model.scorecard(label="bad", base_score=0, base_odds=1, points_to_double=100)
    bad, good = model.predict_proba(rows).T
    gaps = card.score(rows) - 100 * np.log2(bad / good)
    assert np.abs(gaps).max() <= card.rounding_error + card.merging_cost.most_points


def test_tables_with_different_edges_are_summed():
    rows, rng = make_rows(300), np.random.default_rng(0)
    tables = []
    for edges in ([-1, 0, 1], [-0.5, 0, 0.7]):
        cells = np.where(rows["a"].isna(), 4, np.searchsorted(edges, rows["a"]))
        counts = np.bincount(cells)[:, None] * [1.0, 2.0]
        tables.append(LookupTable([Bins("a", "number", edges)], rng.normal(size=(5, 2)), counts))
    model = model_of(tables, 2)
    model.class_counts = np.array([300.0, 600.0])
    card = Scorecard(model, points_to_double=2000)
    cells = np.where(rows["a"].isna(), 6, np.searchsorted([-1, -0.5, 0, 0.7, 1], rows["a"]))
    assert card.table["rows"][1:].to_list() == (3 * np.bincount(cells)).tolist()
    wanted = plain_probabilities(model, rows)[:, 1]
    np.testing.assert_allclose(card.probability(card.score(rows)), wanted, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_best_runs_against_trying_every_way_to_cut(seed):
    rng = np.random.default_rng(seed)
    points, shares, prices = rng.normal(size=9), rng.dirichlet([0.5] * 9), rng.random(8) / 50

    def cost(cuts):
        runs = np.split(np.arange(9), np.add(cuts, 1).astype(int))
        if min(shares[run].sum() for run in runs) < 0.02:
            return np.inf
        gaps = [points[run] - np.average(points[run], weights=shares[run]) for run in runs]
        return shares @ np.concatenate(gaps) ** 2 + prices[list(cuts)].sum()

    best = min((cuts for size in range(4) for cuts in combinations(range(8), size)), key=cost)
    assert tuple(np.flatnonzero(np.diff(best_runs(points, shares, prices, 4)))) == best


def test_a_monotone_model_gives_a_monotone_card():
    model = TunedNaiveBayes(pairs=0, monotone={"income": "good"}).fit(*applicants(1500))
    table = model.scorecard().table.to_pandas()
    points = table.query("column == 'income' and range != '(empty)'")["points"]
    assert len(points) > 3 and points.is_monotonic_increasing


def test_a_date_gives_points_for_each_of_its_readings():
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(20_000, size=3000), "h")
    log_odds = 2 * (moments.day_of_week > 4) + 2 * (moments.hour > 11) - 2
    frame = pd.DataFrame({"called": moments})
    labels = np.where(rng.logistic(size=3000) < log_odds, "bad", "good")
    model = TunedNaiveBayes(pairs=0).fit(frame, labels)
    card = model.scorecard()
    assert {"called (weekday)", "called (hour)"} <= set(card.table["column"])
    gaps = card.score(frame) - model_scores(model, frame)
    assert np.abs(gaps).max() <= card.rounding_error + card.merging_cost.most_points


def test_moments_are_cut_at_round_times_that_part_the_rows_as_stated():
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(10**8, size=4000), "s")
    log_odds = 2 * (moments > "2023-06-01") + 2 * (moments.hour >= 9) - 2
    labels = np.where(rng.logistic(size=4000) < log_odds, "bad", "good")
    table = TunedNaiveBayes(pairs=0).fit(pd.DataFrame({"at": moments}), labels).scorecard().table
    for column, form in {"at": "%Y-%m-%d", "at (hour)": "%H:%M"}.items():
        cells = moments.strftime(form)
        *lines, _ = table.filter(column=column)["range", "rows"].rows()
        assert len(lines) > 1
        for name, rows in lines:
            start, end = re.fullmatch(r"(?:≥ ([\d:-]+))?(?:, )?(?:< ([\d:-]+))?", name).groups()
            assert rows == ((cells >= (start or "")) & (cells < (end or "A"))).sum()


def test_it_shows_itself(model, cli):
    model.save("m.json")
    card = model.scorecard()
    assert cli("export", "m.json", "--scorecard").out.strip() == repr(card)
    assert repr(card).startswith("Scorecard: a higher score means")
    assert (
        cli("export", "m.json", "--scorecard", "--markdown").out.strip()
        == card.to_markdown().strip()
    )
    assert "rate of bad" in repr(card)
    assert "&gt; " in card._repr_html_()


@pytest.mark.parametrize(
    ("learner", "columns", "remedy"),
    [
        (NaiveBayes(), ["x"], r"Train the tuned model with TunedNaiveBayes\(pairs=0\)"),
        (TunedNaiveBayes(), ["a", "b"], r"Train the tuned model with TunedNaiveBayes\(pairs=0\)"),
        (NaiveBayes(alpha=0), ["same"], "alpha above 0"),
    ],
)
def test_another_model_is_told_how_to_train_one_that_fits(learner, columns, remedy):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 600)) < 0.5
    frame = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=600), "same": a ^ b})
    with pytest.raises(TallyError, match=remedy):
        Scorecard(learner.fit(frame[columns], a ^ b).model_)

"""A scorecard's points add up to the model's odds, within the errors that it states."""

import re

import numpy as np
import pandas as pd
import pytest
from hand_built import make_rows, model_of, plain_probabilities
from sklearn.metrics import log_loss

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes
from tallybayes.export.scorecard import make_scorecard
from tallybayes.export.scorecard.bins import merge_neighbours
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
    labels = np.where(rng.logistic(size=rows) < log_odds, "good", "bad")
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
    tests = re.findall(r"([>≤]) ([^,]+)", name)
    return bool(tests) and all((value > float(end)) == (sign == ">") for sign, end in tests)


def by_hand(table, row):
    (*_, score), *lines = table.itertuples(index=False)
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
    assert list(table) == ["column", "range", "rows", "observed_rate", "points"]
    rows = applicants(100, seed=1)[0]
    rows.loc[:5, "town"] = "new town"
    scores = [by_hand(table, row) for _, row in rows.iterrows()]
    assert scores == model.scorecard().score(rows).tolist()
    stated = sum(map(float, re.findall(r"at most ([0-9.]+)\.", printed)))
    assert np.abs(scores - model_scores(model, rows)).max() <= stated


def test_without_merging_only_rounding_is_left(model):
    rows = applicants(500, seed=1)[0]
    card = model.scorecard(points_to_double=2000, max_bins=1000)
    assert card.rounding_error <= 2.5
    wanted = model.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(card.probability(card.score(rows)), wanted, atol=1e-3)


def test_rows_and_observed_rates_are_those_of_training(model):
    frame, labels = applicants()
    table = model.scorecard().table.to_pandas()
    assert table["column"].value_counts().max() == 12
    for line in table[1:].itertuples():
        is_inside = frame[line.column].map(lambda value, name=line.range: holds(name, value))
        assert line.rows == is_inside.sum()
        if line.rows:
            assert line.observed_rate == pytest.approx(
                np.mean(labels[is_inside] == "bad"), abs=1e-4
            )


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
    card = make_scorecard(model, points_to_double=2000)
    cells = np.where(rows["a"].isna(), 6, np.searchsorted([-1, -0.5, 0, 0.7, 1], rows["a"]))
    assert card.table["rows"][1:].to_list() == (3 * np.bincount(cells)).tolist()
    wanted = plain_probabilities(model, rows)[:, 1]
    np.testing.assert_allclose(card.probability(card.score(rows)), wanted, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_merging_keeps_a_monotone_effect_monotone(seed):
    rng = np.random.default_rng(seed)
    points = rng.exponential(2, 60).cumsum() * rng.choice([-1, 1])
    lines, merged = merge_neighbours(points, rng.integers(4, size=60) ** 3, 11)
    assert len(merged) == lines[-1] + 1 <= 11
    assert (np.diff(merged.round()) * points[-1] > 0).all()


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


def test_it_shows_itself(model, cli):
    model.save("m.json")
    card = model.scorecard()
    assert cli("export", "m.json", "--scorecard").out.strip() == repr(card)
    assert "rate of bad" in repr(card)
    assert "&gt; " in card._repr_html_()


@pytest.mark.parametrize(
    ("learner", "columns", "remedy"),
    [
        (NaiveBayes(), ["x"], r"in place of the classic one, with TunedNaiveBayes\(pairs=0\)"),
        (TunedNaiveBayes(), ["a", "b"], r"again with TunedNaiveBayes\(pairs=0\)"),
        (NaiveBayes(alpha=0), ["same"], "alpha above 0"),
    ],
)
def test_another_model_is_told_how_to_train_one_that_fits(learner, columns, remedy):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 600)) < 0.5
    frame = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=600), "same": a ^ b})
    with pytest.raises(TallyError, match=remedy):
        make_scorecard(learner.fit(frame[columns], a ^ b).model_)

"""`model.plot` and `show --plot`: what they draw is what `explain` adds up."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, TallyWarning, TunedNaiveBayes, load
from tallybayes.report import canvas

LEARNERS = pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])


@pytest.fixture(scope="module")
def loans():
    """Risk falls with the years in a job, and is higher on the plan that the young choose."""
    rng = np.random.default_rng(0)
    years = rng.integers(20, size=4000)
    plan = np.where(rng.random(4000) < 0.8 - 0.03 * years, "short", "long")
    is_bad = rng.logistic(size=4000) < -0.12 * years + 0.8 * (plan == "short")
    return pd.DataFrame({"years": years, "plan": plan, "class": np.where(is_bad, "bad", "good")})


def png_of(figure):
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=50)
    return picture.getvalue()


@LEARNERS
def test_a_plot_is_the_mean_contribution_beside_the_observed_rate(learner, loans):
    model = learner().fit(loans, "class")
    why = model.explain(loans).by_column()
    log_odds = pd.DataFrame(why.contributions @ [1, -1], columns=why.names)
    is_bad = loans["class"] == "bad"

    effect, rate, rows = model.plot("plan").axes
    plans = [label.get_text() for label in effect.get_yticklabels()]
    drawn = [[bar.get_width() for bar in axes.patches] for axes in (effect, rate, rows)]
    expected = log_odds["plan"].groupby(loans["plan"]).mean()[plans].tolist()
    assert drawn[0] == pytest.approx(expected, abs=0.05)
    assert drawn[1] == pytest.approx(is_bad.groupby(loans["plan"]).mean()[plans].tolist())
    assert drawn[2] == pytest.approx(loans["plan"].value_counts()[plans].tolist())
    assert (effect.get_title("left"), rate.get_title("left")) == ("effect", "observed rate")

    years, curve = model.plot("years").axes[0].lines[0].get_data()
    by_year = log_odds["years"].groupby(loans["years"]).mean()
    assert curve == pytest.approx(np.interp(years, by_year.index, by_year), abs=0.1)


@LEARNERS
def test_a_loaded_model_draws_every_kind_of_column_and_pair(learner, customers, tmp_path):
    X, y = customers(600)
    model = learner().fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    for columns in (["spend"], ["joined"], ["review"], ["spend", "plan"]):
        assert png_of(loaded.plot(*columns)) == png_of(model.plot(*columns))


def test_a_spike_does_not_flatten_the_panel_of_rows():
    rng = np.random.default_rng(0)
    share = rng.choice([0.9999998, 0.9999999, 1.0, np.nan], 5000, p=[0.06, 0.06, 0.06, 0.82])
    share = np.where(np.isnan(share), 1.2 * rng.random(5000), share)
    model = TunedNaiveBayes().fit({"share": share}, rng.random(5000) < share / 2)
    heights = model.plot("share").axes[2].patches[0].get_data().values
    assert heights.sum() == pytest.approx(5000)
    assert np.median(heights) > 0.1 * heights.max()


def test_a_plot_shows_in_a_notebook_and_pickles(loans):
    figure = NaiveBayes().fit(loans, "class").plot("years", "plan")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert png_of(pickle.loads(pickle.dumps(figure))) == png_of(figure)


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ((), "nothing-to-plot"),
        (("years", "plan", "years"), "nothing-to-plot"),
        (("yeers",), "no-such-column"),
        (("id",), "no-effect"),
        (("id", "plan"), "no-pair-effect"),
    ],
)
def test_what_cannot_be_drawn_is_refused(columns, kind, loans):
    model = NaiveBayes().fit(loans.assign(id=range(len(loans))), "class")
    with pytest.raises(TallyError) as refusal:
        model.plot(*columns)
    assert refusal.value.kind == kind


def chinese_model(value):
    return NaiveBayes().fit({"x": [value, value, "b"]}, ["p", "p", "q"])


@pytest.mark.skipif(len(canvas.font_families()) < 2, reason="no Chinese font is installed")
def test_chinese_is_drawn_in_a_picture():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Two characters that no font had would be the same box.
        assert png_of(chinese_model("好").plot("x")) != png_of(chinese_model("坏").plot("x"))


def test_a_missing_font_is_noted_for_pictures_but_not_for_svg(cli, monkeypatch):
    monkeypatch.setattr(canvas, "font_families", lambda: ["DejaVu Sans"])
    model = chinese_model("好")
    with pytest.warns(TallyWarning, match='"好".*Noto Sans CJK'):
        png_of(model.plot("x"))
    model.save("model.json")
    assert "Noto Sans CJK" in cli("show", "model.json", "x", "--plot", "x.png").err
    assert "Noto Sans CJK" not in cli("show", "model.json", "x", "--plot", "x.svg").err


def test_a_special_code_stands_apart_from_the_curve():
    rng = np.random.default_rng(0)
    days = rng.integers(400, size=3000).astype(float)
    days[:200], days[200:300] = -8888, np.nan
    y = rng.random(3000) < np.where(days == -8888, 0.7, np.nan_to_num(days) / 900 + 0.05)
    _, rate, rows = TunedNaiveBayes().fit({"days": days}, y).plot("days").axes
    assert [label.get_text() for label in rows.get_xticklabels()][-2:] == ["-8,888", "(empty)"]
    assert rate.lines[1].get_ydata() == pytest.approx([y[:200].mean(), y[200:300].mean()])
    assert rows.patches[0].get_data().values.sum() == pytest.approx(2700)


@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_the_tails_of_a_histogram_follow_the_rows(shape):
    rng = np.random.default_rng(0)
    x = getattr(rng, shape)(size=5000)
    model = TunedNaiveBayes().fit({"x": x}, rng.logistic(size=5000) < x)
    heights, edges, _ = model.plot("x").axes[2].patches[0].get_data()
    tails = [0, 1, 2, -3, -2, -1]
    counted = np.histogram(x, edges)[0][tails]
    # A count varies by about its root, which no summary of the rows can follow.
    assert (np.abs(heights[tails] - counted) < 3 * np.sqrt(counted + 1)).all()

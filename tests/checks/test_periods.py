"""Labels that last in time, and the tables that only look like that."""

import numpy as np
import pandas as pd
import pytest
from made_up_tables import related
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tallybayes import TunedNaiveBayes, evaluate
from tallybayes.evaluation import dataset

pytestmark = pytest.mark.filterwarnings("ignore::tallybayes.TallyWarning")

ROWS = 4000


def moments(hours):
    return pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")


def sensor_log(seed, rows=2 * ROWS):
    """A fault lasts for about 40 rows. The current tells of it, and the weather only drifts."""
    rng = np.random.default_rng(seed)
    faults = rng.integers(2, size=rows)[np.cumsum(rng.random(rows) < 1 / 40)]
    log = pd.DataFrame({"at": moments(np.arange(rows) / 60), "current": rng.normal(faults)})
    for name in ("warmth", "damp"):
        log[name] = np.convolve(rng.normal(size=rows + 199), np.ones(200), "valid")
    return log, faults


@pytest.mark.parametrize("seed", range(3))
def test_one_model_serves_later_rows_and_rows_in_between(seed):
    log, faults = sensor_log(seed)
    is_earlier = np.arange(len(log)) < ROWS
    is_between = is_earlier & (np.random.default_rng(0).random(len(log)) < 0.2)
    known = is_earlier & ~is_between
    model = TunedNaiveBayes().fit(log[known], faults[known])
    assert '"at"' in model.notes_[0]

    current = log[["current"]]
    best = LogisticRegression().fit(current[known], faults[known]).predict_proba(current[ROWS:])
    later = model.predict_proba(log[ROWS:])
    assert log_loss(faults[ROWS:], later) < 1.1 * log_loss(faults[ROWS:], best)
    assert log_loss(faults[is_between], model.predict_proba(log[is_between])) < 0.12


def test_the_periods_do_not_depend_on_the_order_of_the_rows():
    log, faults = sensor_log(0, ROWS)
    log.loc[::100, "at"] = pd.NaT
    order = np.random.default_rng(0).permutation(ROWS)
    found, shuffled = related(log, faults), related(log.iloc[order], faults[order])
    assert len(set(found.groups)) == 32
    assert np.array_equal(found.groups[order], shuffled.groups)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_evaluate_gives_the_figure_for_other_periods(is_streamed, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(dataset, "_held_if_small", lambda source, runner: source)
    result = evaluate(*sensor_log(1, ROWS), TunedNaiveBayes())
    # The current alone is right in 69% of the rows.
    assert result.accuracy == pytest.approx(0.69, abs=0.05)
    assert result.log_loss < np.log(2)
    assert result.returning.accuracy > 0.9


HOURS, CUSTOMERS = np.arange(ROWS) / 10, np.arange(ROWS) // 10


@pytest.mark.parametrize(
    ("hours", "labels"),
    [
        pytest.param(HOURS, np.random.default_rng(0).integers(2, size=ROWS), id="independent"),
        pytest.param(HOURS, HOURS > 250, id="a change for good"),
        pytest.param(1000 * HOURS, np.searchsorted([70, 200, 330], HOURS), id="ages"),
        pytest.param(HOURS, HOURS % 24 < 8, id="night"),
        pytest.param(10 * HOURS, 10 * HOURS % 168 < 48, id="weekend"),
        pytest.param(240 * HOURS, 10 * HOURS % 365.25 < 90, id="winter"),
        pytest.param(CUSTOMERS, np.random.default_rng(0).random(400)[CUSTOMERS] < 0.5, id="joined"),
    ],
)
def test_other_uses_of_a_date_make_no_periods(hours, labels):
    amounts = np.random.default_rng(1).normal(size=ROWS)
    found = related(pd.DataFrame({"at": moments(hours), "amount": amounts}), labels * 1)
    assert found.periods is None

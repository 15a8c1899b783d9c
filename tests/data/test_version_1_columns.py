"""A version 1 model reads awkward columns as it did, although they would now get other types."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd

from tallybayes import load

# The model was trained on `awkward_table` by the first release, which also gave the scores.
SAVED = Path(__file__).parents[1] / "fixtures" / "files"
LABELS = [0, 0, 1, 0, 0, 1, 1, 0, 1, 1]


def awkward_table():
    digits = np.array([1, 2, 3, 1, 2, 7, 8, 9, 8, 9])
    written = {
        "clock": "1{}:30",
        "written date": "2024-03-1{}",
        "money": "${},200",
        "dotted code": "00{}.1",
        "narrow kana": "ｶﾞｽ cafe\u0301 one two three four five w{}",
    }
    return pd.DataFrame(
        {
            **{name: list(map(form.format, digits)) for name, form in written.items()},
            "time": list(map(dt.time, digits)),
            "duration": pd.to_timedelta(digits, "h"),
            "float32 category": pd.Categorical((digits / 10).astype("float32")),
            "zoned": pd.to_datetime(digits, unit="D").tz_localize("Asia/Kolkata"),
            "month": pd.PeriodIndex([f"2024-0{digit}" for digit in digits], freq="M"),
            "interval": pd.cut(digits, [0, 2, 9]),
        }
    )


def test_it_gives_the_scores_that_it_gave_and_keeps_its_kinds():
    model, table = load(SAVED / "v1-awkward.json"), awkward_table()
    wanted = json.loads((SAVED / "v1-awkward-scores.json").read_text())
    np.testing.assert_allclose(model.predict_joint_log_proba(table), wanted, rtol=1e-9)
    kinds = model.kinds_
    assert kinds["clock"] == kinds["money"] == "categorical"
    assert model.update(table, LABELS).kinds_ == kinds

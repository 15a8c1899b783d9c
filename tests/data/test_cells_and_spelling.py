"""Single cells and spellings."""

import datetime as dt
from itertools import permutations

import numpy as np
import pytest

from tallybayes.data.parsing import read_cells
from tallybayes.data.schema import Column
from tallybayes.data.spelling import Matcher, merged_spellings
from tallybayes.data.values import days_of, read_quantity
from tallybayes.errors import TallyError


def test_spellings_merge_into_the_commonest():
    counts = {"pro": 3, "Pro": 2, "Pro ": 2, "ｐｒｏ": 1, " solo": 1, "1.0": 1, "1": 1}
    counts |= dict.fromkeys(["007", "7", "1.1", "1.10", "+", "-"], 1)
    expected = {"pro": "Pro", "Pro ": "Pro", "ｐｒｏ": "Pro", " solo": "solo", "1.0": "1"}
    assert merged_spellings(list(counts), counts.values()) == expected


def test_a_tie_does_not_depend_on_order():
    for values in permutations(["yes", "YES", "ｙｅｓ"]):
        assert merged_spellings(values, [1, 1, 1]) == {"YES": "yes", "ｙｅｓ": "yes"}


@pytest.mark.parametrize(
    ("known", "fold", "values", "expected"),
    [
        (["1", "2.50"], False, [1, 1.0, "1.0", np.int64(1), 2.5, 3], [0, 0, 0, 0, 1, -1]),
        ([1, 2], False, ["2", "2.0", "two", None], [1, 1, -1, -1]),
        (["TRUE", "FALSE"], False, [False, np.True_], [1, 0]),
        (["007", "120"], True, [7, 7.0, "7", " 007", "07"], [0, 0, 0, 0, -1]),
        (["007", "07"], True, [7, "07"], [-1, 1]),
        (["007", "7"], True, [7, 7.0, "007"], [1, 1, 0]),
        (["7"], True, ["007"], [-1]),
        (["Basic plan"], True, [" basic  PLAN", "Ｂasic plan"], [0, 0]),
        (["o'neil"], True, ["O’Neil"], [0]),
        (["Basic"], False, ["basic", "Basic "], [-1, -1]),
        (["a", "A"], True, ["A", "a "], [1, -1]),
        ([0.10000000149011612, 0.7], False, [0.1, "0.1", 0.699999988079071, 0.11], [0, 0, 1, -1]),
        (["2024-03-05 10:00:00"], True, ["2024-03-05T15:30:00+05:30", "2024-03-05"], [0, -1]),
        (["P1DT2H", "02:00:00"], True, ["1 day, 2:00:00", "0 days 02:00:00", "2:00:00"], [0, 1, 1]),
        ([3_600_000_000_000], False, ["1:00:00", "2:00:00"], [0, -1]),
        (["12345678901234567"], False, [12345678901234567, 12345678901234568], [0, -1]),
    ],
)
def test_matcher(known, fold, values, expected):
    assert Matcher(known, fold).find(values).tolist() == expected


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (Column("x", "number"), ["1,250", "?", "-", " "], [1250, None, None, None]),
        (Column("x", "number", decimal=","), ["1,250", "1.250"], [1.25, 1250]),
        (Column("x", "number", decimal=","), ["2.5"], [2.5]),
        (Column("x", "number"), ["$1,050\n", "($2.50)", "$ -", "7 %"], [1050, -2.5, 0, 0.07]),
        (Column("x", "date", date_order="mdy"), ["3/4/2024"], [dt.date(2024, 3, 4)]),
        (Column("x", "date"), ["13/4/2024", "20240413", "45395"], [dt.date(2024, 4, 13)] * 3),
        (Column("x", "number"), ["TRUE", "false", "1 days 12:00:00", "2"], [1, 0, 1.5, 2]),
        (Column("x", "time"), ["12:05 AM", "０:05", "00:05:00", "-"], [dt.time(0, 5)] * 3 + [None]),
    ],
)
def test_read_cells(column, cells, expected):
    wanted = [days_of(each) if isinstance(each, dt.date | dt.time) else each for each in expected]
    np.testing.assert_array_equal(read_cells(cells, column), np.array(wanted, float))


@pytest.mark.parametrize(
    ("type", "cell", "message"),
    [
        ("number", "forty", '"x" holds numbers.*"forty"'),
        ("number", "12,34.250", "holds numbers"),
        ("number", "1\n2", "holds numbers"),
        ("date", "3/4/2024", "day and month"),
        ("time", "25:00", "times of day"),
    ],
)
def test_unreadable_cell_is_named(type, cell, message):
    with pytest.raises(TallyError, match=message):
        read_cells(["", cell], Column("x", type))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (Column("x", "number", missing=("-9",)), ["1", "-2.5e3", ".5", "7.", "+3", "-9", " ", "-"]),
        (Column("x", "date"), ["1969-12-31", "2024-02-29T23:59", "2024-03-05 10:00:07", "NaT"]),
        (Column("x", "time"), ["00:00", "23:59:59", "13:07", "?"]),
    ],
)
def test_plain_strings_are_read_alike_in_bulk_and_one_by_one(column, cells):
    padded = [f" {cell}" for cell in cells]
    np.testing.assert_array_equal(read_cells(cells, column), read_cells(padded, column))


def test_quantities_agree_with_the_calendar():
    seconds = np.random.default_rng(0).integers(-(2**31), 2**32, size=500)
    moments = [dt.datetime(1970, 1, 1) + dt.timedelta(seconds=each) for each in seconds.tolist()]
    wanted = {
        "month": [moment.month for moment in moments],
        "weekday": [moment.isoweekday() for moment in moments],
        "hour": (seconds % 86_400 / 3600).tolist(),
    }
    assert {name: read_quantity(seconds / 86_400, name).tolist() for name in wanted} == wanted

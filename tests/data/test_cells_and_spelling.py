"""Single cells and spellings."""

import datetime as dt
from itertools import permutations

import numpy as np
import polars as pl
import pytest

from tallybayes.data.cells import read_cells
from tallybayes.data.schema import Column
from tallybayes.data.spelling import Matcher, merged_spellings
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
        (["12345678901234567"], False, [12345678901234567, 12345678901234568], [0, -1]),
    ],
)
def test_matcher(known, fold, values, expected):
    assert Matcher(known, fold).find(values).tolist() == expected


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (Column("x", "number"), ["1,250", "?", "-", None], [1250, None, None, None]),
        (Column("x", "number", decimal=","), ["1,250", "1.250"], [1.25, 1250]),
        (Column("x", "number", decimal=","), ["2.5"], [2.5]),
        (Column("x", "date", date_order="mdy"), ["3/4/2024"], [dt.date(2024, 3, 4)]),
        (Column("x", "date"), ["13/4/2024", "20240413", "45395"], [dt.date(2024, 4, 13)] * 3),
        (Column("x", "category"), ["-", "NA", "007"], ["-", None, "007"]),
    ],
)
def test_read_cells(column, cells, expected):
    assert read_cells(pl.Series(cells), column).to_list() == expected


@pytest.mark.parametrize(
    ("type", "cell", "message"),
    [("number", "forty", '"x" holds numbers.*"forty"'), ("date", "3/4/2024", "day and month")],
)
def test_unreadable_cell_is_named(type, cell, message):
    with pytest.raises(TallyError, match=message):
        read_cells(pl.Series([None, cell]), Column("x", type))

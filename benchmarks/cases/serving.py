"""One row at a time, from a tuned model that has hundreds of interactions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import generated
import pandas as pd
from contenders import LIGHTGBM, TUNED, Contender
from stopwatch import Stopwatch

from cases.case import Case, Comparison, Setup

_ONE_ROW, _REASONS = "score one pandas row", "one row's top reasons"
_NEW_PROCESS = "a new process, with no compile cache, loads the model and scores one row"
_OUR_SCRIPT = """
import sys, tallybayes
tallybayes.load(sys.argv[1]).predict_proba({f"n{index}": 0.5 for index in range(20)})
"""
_PEER_SCRIPT = """
import sys, lightgbm
lightgbm.Booster(model_file=sys.argv[1]).predict([[0.5] * 20])
"""


def cases(setup: Setup) -> Iterator[Case]:
    rows = setup.rows(100_000)

    def fitted(contender: Contender, stopwatch: Stopwatch) -> tuple[Any, pd.DataFrame]:
        numbers, y, _, _ = generated.rule_table(rows)
        X = contender.prepare(pd.DataFrame(numbers).add_prefix("n"))
        model, row = contender.build().fit(X, y), X[:1]
        stopwatch.call(_ONE_ROW, partial(model.predict_proba, row))
        return model, row

    def ours(stopwatch: Stopwatch) -> None:
        model, row = fitted(TUNED, stopwatch)
        stopwatch.call(_REASONS, lambda: model.explain(row).reasons(3))
        model.save(saved := setup.scratch / "served.json")
        # A second run would find whatever the first had compiled.
        stopwatch.repeat = False
        cache = str(setup.scratch / "no kernels")
        stopwatch.program(_NEW_PROCESS, "-c", _OUR_SCRIPT, saved, NUMBA_CACHE_DIR=cache)

    def peer(stopwatch: Stopwatch) -> None:
        model, row = fitted(LIGHTGBM, stopwatch)
        stopwatch.call(_REASONS, lambda: LIGHTGBM.explain(model, row))
        model.booster_.save_model(saved := setup.scratch / "served.txt")
        stopwatch.repeat = False
        stopwatch.program(_NEW_PROCESS, "-c", _PEER_SCRIPT, saved)

    targets = {_ONE_ROW: 10, _REASONS: 2, _NEW_PROCESS: 0.8}
    comparisons = [Comparison(step, LIGHTGBM.name, target) for step, target in targets.items()]
    yield Case(
        "serving", "serving", f"trained on {rows:,} rows of the rule table", ours, peer, comparisons
    )

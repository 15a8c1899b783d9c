"""The page of `check`: what drifted and, with labels, how the saved model did."""

from typing import Any

from tallybayes.display import Block
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.drift import Drift
from tallybayes.report import summary
from tallybayes.report.canvas import Chart
from tallybayes.report.distribution_charts import drift_chart
from tallybayes.report.page import Page
from tallybayes.report.performance_charts import decision_charts, performance_charts

_COLUMNS_DRAWN = 7


class CheckPage(Page):
    template = "check.html"

    def __init__(self, check: Check, title: str) -> None:
        super().__init__(title)
        self._check = check

    def blocks(self) -> list[Block]:
        return self._check.blocks()

    def _drifts(self) -> dict[str, Drift]:
        """By their charts' names: the columns that drifted most, and the predictions."""
        check = self._check
        drifts = {f"drift: {name}": check.columns[name] for name in check.drifted[:_COLUMNS_DRAWN]}
        return drifts | ({"predictions": check.predictions} if check.predictions else {})

    def _draw(self) -> dict[str, Chart]:
        charts = {name: drift_chart(drift) for name, drift in self._drifts().items()}
        if result := self._check.evaluation:
            charts |= performance_charts(result) | decision_charts(result)
        return charts

    def _contents(self) -> dict[str, Any]:
        check, result = self._check, self._check.evaluation
        return {
            "check": check,
            "model": check.model,
            "result": result,
            "concerns": list(summary.prediction_concerns(result, check.model)) if result else [],
            "notes": list(dict.fromkeys(check.messages + (result.messages if result else []))),
            "drift_tables": check.drift_blocks(),
            "drifts": self._drifts(),
        }


def check_page(check: Check, title: str = "") -> CheckPage:
    return CheckPage(check, title)

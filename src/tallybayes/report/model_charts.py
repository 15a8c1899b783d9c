"""Choosing and drawing the charts of what a model learned."""

from functools import cached_property
from typing import NamedTuple

from tallybayes.data.labelled import Labelled
from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.evaluation.scoring import Scorer
from tallybayes.model.description.overview import kind_name, ranked_columns
from tallybayes.model.effects import Effect, pair_effect
from tallybayes.model.explanation import part_name
from tallybayes.model.importance import column_strengths
from tallybayes.report import canvas
from tallybayes.report.canvas import Chart
from tallybayes.report.class_view import ClassView
from tallybayes.report.decision_regions import region_columns, regions_chart
from tallybayes.report.distribution_charts import distribution_chart
from tallybayes.report.effect_charts import drawable_effects, effect_chart
from tallybayes.report.nomogram import nomogram
from tallybayes.report.pair_charts import pair_chart, strongest_pairs
from tallybayes.report.style import BLUE

_RANKED_COLUMNS, _LEADING_COLUMNS, _LEADING_PAIRS = 15, 8, 4
# A column whose mean contribution is below this, in nats, is not worth a chart.
_NEGLIGIBLE = 1e-4
# A part of a date, such as its weekday, is drawn if it has this share of the strongest's effect.
_LEAST_SHARE = 0.25


class ColumnCaption(NamedTuple):
    name: str
    kind: str
    importance: float
    # What its charts leave out.
    remark: str


class ModelCharts:
    """The leading columns and pairs of the scorer's model. `sample` is of its training rows."""

    def __init__(self, scorer: Scorer, sample: Labelled) -> None:
        self._scorer, self._sample, self._model = scorer, sample, scorer.model
        self.view = ClassView(scorer.model)
        self._importances = ranked_columns(scorer.model)
        self.region_columns = region_columns(scorer.model)

    @cached_property
    def _telling_columns(self) -> list[str]:
        strengths = column_strengths(self._model)
        return [name for name in self._importances if strengths.get(name, 0) > _NEGLIGIBLE]

    @cached_property
    def pairs(self) -> dict[str, tuple[str, str]]:
        return {part_name(pair): pair for pair in strongest_pairs(self._model, _LEADING_PAIRS)}

    def _leading_effects(self) -> dict[str, list[Effect]]:
        """By column. They are made anew for each language, since they name their cells."""
        # With many classes, each column's charts are twice as tall.
        most = _LEADING_COLUMNS if self.view.has_colours else _LEADING_COLUMNS // 2
        by_column = {
            name: _main_effects(drawable_effects(self._model, name))
            for name in self._telling_columns[:most]
        }
        return {name: effects for name, effects in by_column.items() if effects}

    def captions(self) -> list[ColumnCaption]:
        return [
            ColumnCaption(
                name,
                kind_name(self._model.column_kinds[name]),
                self._importances[name],
                self._remark(effects[0]),
            )
            for name, effects in self._leading_effects().items()
        ]

    def _remark(self, effect: Effect) -> str:
        shown, cells = len(self.view.cells_to_show(effect)), len(effect.rows)
        if shown == cells:
            return ""
        if effect.is_words:
            return tr("These are the {count} most telling words.", count=shown)
        return tr("These are the {count} commonest of {all:values}.", count=shown, all=cells)

    def draw(self) -> dict[str, Chart]:
        view, charts = self.view, {}
        leading = self._leading_effects()
        if self._telling_columns:
            charts["importance"] = self._importance_chart()
        for name, effects in leading.items():
            charts[f"distribution: {name}"] = distribution_chart(view, effects[0], self._sample)
            charts[f"evidence: {name}"] = effect_chart(view, effects)
        for name, pair in self.pairs.items():
            charts[f"pair: {name}"] = pair_chart(view, pair_effect(self._model, *pair))
        # A text has too many words for a ruler.
        rulers = [effect for own in leading.values() for effect in own if not effect.is_words]
        if rulers and view.positive is not None:
            charts["nomogram"] = nomogram(view, rulers, self._sample)
        if self.region_columns:
            charts["decision_regions"] = regions_chart(view, self._scorer, self._sample)
        return charts

    def _importance_chart(self) -> Chart:
        leaders = dict(list(self._importances.items())[:_RANKED_COLUMNS])
        names, shares = [shortened(name, 28) for name in leaders], list(leaders.values())
        chart = Chart.blank(width=5.2)
        height = canvas.LINE_HEIGHT * len(names)
        (axes,) = chart.add_panels(height, left=canvas.room_for(names), bottom=0.3)
        canvas.list_down(axes, names)
        bars = axes.barh(range(len(names)), shares, 0.7, color=BLUE)
        axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=4)
        axes.set(xticks=[], xlim=(0, 1.12 * max(shares)), xlabel=tr("importance"))
        axes.spines["bottom"].set_visible(False)
        return chart


def _main_effects(effects: list[Effect]) -> list[Effect]:
    """Those of one column that matter, the strongest first."""
    ranked = sorted(effects, key=lambda effect: -effect.strengths.sum())
    return [
        effect
        for effect in ranked
        if effect.strengths.sum() >= _LEAST_SHARE * ranked[0].strengths.sum()
    ]

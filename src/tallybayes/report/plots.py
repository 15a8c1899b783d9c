"""One column or pair of a fitted or loaded model as a picture, for `plot` and `show --plot`."""

from pathlib import Path

from tallybayes.errors import Message, TallyError
from tallybayes.io.atomic import atomic_write
from tallybayes.model.description import describe
from tallybayes.model.model import Model
from tallybayes.report.canvas import Chart
from tallybayes.report.class_view import ClassView
from tallybayes.report.effect_charts import drawable_effects, effect_chart
from tallybayes.report.pair_charts import pair_chart
from tallybayes.report.style import styled


def plot_effect(model: Model, *columns: object) -> Chart:
    """Draw the effect of one column or of two, with the training rows beside it."""
    if not 1 <= len(columns) <= 2:
        raise TallyError(
            "nothing-to-plot",
            "a plot draws one column or a pair.\nName one or two of {names:list}.",
            names=model.schema.used,
        )
    description, view = describe(model, *columns), ClassView(model)
    if description.pair:
        with styled():
            return pair_chart(view, description.pair)
    (name,) = description.columns
    if not (effects := drawable_effects(model, name)):
        raise TallyError(
            "no-effect",
            "the model draws no evidence from column {name:q}, so there is nothing to plot.\n"
            "Name another column.",
            name=name,
        )
    with styled():
        return effect_chart(view, effects)


def save_figure(chart: Chart, path: Path) -> list[Message]:
    """Write a picture in the format that its name ends in. Returns a note if a font is missing."""
    with atomic_write(path) as temporary:
        return chart.write(temporary, format=path.suffix[1:].lower() or "png")

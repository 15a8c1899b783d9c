"""Charts as pictures: one column or pair of a model, and all of a page's charts in a folder."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from tallybayes.data.spelling import unused_names
from tallybayes.errors import Message, TallyError, system_reason
from tallybayes.explain.description import describe
from tallybayes.io.destinations import atomic_write, check_destination
from tallybayes.model.model import Model
from tallybayes.report.canvas import Chart, styled
from tallybayes.report.column_charts import ClassView, drawable_effects, effect_chart, pair_chart

# A file's name may have 255 bytes, and a character takes up to four.
_LONGEST_STEM = 60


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
    if not (effects := drawable_effects(view, name)):
        raise TallyError(
            "no-effect",
            "the model has no effect to draw for the values of column {name:q}.\n"
            "Name another column.",
            name=name,
        )
    with styled():
        return effect_chart(view, effects)


def save_figure(chart: Chart, path: Path) -> list[Message]:
    """Write a picture in the format that its name ends in. Returns a note if a font is missing."""
    with atomic_write(path) as temporary:
        return chart.write(temporary, format=path.suffix[1:].lower() or "png")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TallyError(
            "cannot-make-folder",
            "cannot make a folder here: {reason}.\nName another folder for the figures.",
            reason=system_reason(error),
        ).at(folder) from error


def save_figures(charts: Mapping[str, Chart], folder: str | PathLike[str]) -> list[Message]:
    """Returns a note if a font is missing."""
    make_folder(Path(folder))
    # A chart is named after a user's column, which may hold any character, in any case.
    stems = (re.sub(r"\W+", "-", name)[:_LONGEST_STEM].strip("-") for name in charts)
    paths = [Path(folder, f"{stem}.png") for stem in unused_names(stems, [], key=str.casefold)]
    for path in paths:
        check_destination(path, "picture")
    notes = []
    for chart, path in zip(charts.values(), paths, strict=True):
        notes += save_figure(chart, path)
    # Every chart would give the same advice.
    return notes[:1]

"""Saving a page's charts as PNG files in one folder."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from tallybayes.data.names import unused_names
from tallybayes.errors import Message, TallyError, system_reason
from tallybayes.io.output_kinds import check_destination
from tallybayes.report.canvas import Chart
from tallybayes.report.plots import save_figure

# A file's name may have 255 bytes, and a character takes up to four.
_LONGEST_STEM = 60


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

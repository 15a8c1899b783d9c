"""What every chart is drawn on: one style, and a figure that is laid out from the top down.

The style is ours, whatever the user's own Matplotlib settings. Margins are given in inches by the
caller, because a layout engine would double the time to draw.
"""

import io
import math
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from tallybayes.display import safe, text_width
from tallybayes.errors import Message, TallyWarning

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = BLUE, ORANGE, *_ = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
INK, GREY, PALE, FAINT = "#1d2733", "#8994a1", "#c3cad3", "#e4e8ed"
# The line of what a guess gets.
GUESS: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--"}
AMOUNT = LinearSegmentedColormap.from_list("amount", ["#ffffff", "#7dbbe0", "#004a75"])
FOR_OR_AGAINST = LinearSegmentedColormap.from_list("sides", [BLUE, "#f7f7f7", ORANGE])

# Matplotlib's own font has no Chinese. The first of these that is installed supplies it.
CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "Noto Sans CJK JP",
    "Heiti TC",
    "Arial Unicode MS",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimSun",
    "Droid Sans Fallback",
)
_CHARACTERS_QUOTED = 8
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.RLock()

# A name and its colour, for each entry of a legend.
Key = Sequence[tuple[str, ColorType]]

# In inches. A chart of this width reads on a phone, and two stand side by side on a laptop.
WIDTH = 4.6
# Labels are measured in characters, since the browser's font is not known here.
CHARACTER_WIDTH = 0.078
_RIGHT_MARGIN = 0.3
_TITLE_HEIGHT = 0.3
_KEY_LINE_HEIGHT = 0.22
_NOTEBOOK_DPI = 120


@cache
def font_families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1]]


_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    # A user's "$5 to $10" is not mathematics.
    "text.parse_math": False,
    # Text stays text in an SVG, so that it can be searched and the viewer's fonts draw it.
    "svg.fonttype": "none",
    "savefig.dpi": 200,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titlepad": 4,
    "axes.titley": 1,
    "grid.color": FAINT,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    # A curve of many points is thinned to what can be seen, which keeps a page small.
    "path.simplify_threshold": 0.5,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


@contextmanager
def styled() -> Iterator[None]:
    """Within this block, charts are made and saved in our style."""
    ours: list[Any] = ["default", _STYLE, {"font.family": font_families()}]
    with _DRAWING, style.context(ours), warnings.catch_warnings():
        # Matplotlib warns once for every character. `Chart.write` says it once, with the remedy.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _missing_characters(chart: Figure) -> str:
    """Those of a chart's texts that none of its fonts has."""
    fonts = [get_font(findfont(family)) for family in font_families()]
    characters = dict.fromkeys("".join(text.get_text() for text in chart.findobj(Text)))
    return "".join(
        character
        for character in filter(str.isprintable, characters)
        if not any(font.get_char_index(ord(character)) for font in fonts)
    )


class Chart(Figure):
    """A figure that keeps its style when it is saved, and shows itself in a notebook."""

    @classmethod
    def blank(cls, key: Key = (), width: float = WIDTH) -> "Chart":
        """A chart that holds only its legend, until panels are added."""
        names = [name for name, _ in key]
        across = max(min(int(width / (room_for(names) + 0.15)), len(names)), 1)
        chart = cls(figsize=(width, 0.02 + _KEY_LINE_HEIGHT * math.ceil(len(names) / across)))
        if key:
            marks = [Line2D([], [], color=colour, linestyle="", marker="s") for _, colour in key]
            gaps = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.6, "borderpad": 0.2}
            chart.legend(marks, names, loc="upper center", ncols=across, **gaps)
        return chart

    def add_panels(
        self,
        height: float,
        shares: Sequence[float] = (1,),
        *,
        down: Sequence[str] = (),
        across: Sequence[str] = (),
        left: float | None = None,
        top: float = _TITLE_HEIGHT,
        bottom: float = 0.55,
        gap: float = 0.25,
    ) -> list[Axes]:
        """Grow downwards by a row of axes, which divide the width between them by `shares`.

        They have a line for each name of `down`, and the first has a column for each of `across`.
        """
        width, old_height = self.get_size_inches()
        left = left or (room_for(down) if down else 0.8)
        room = width - left - _RIGHT_MARGIN - gap * (len(shares) - 1)
        widths = room * np.divide(shares, sum(shares))
        # The names of columns are turned upright if they are too wide, and thinned if too many.
        each = widths[0] / max(len(across), 1)
        is_upright, step = room_for(across) - 0.16 > each, int(0.14 / each) + 1
        if is_upright:
            bottom = room_for(across) + 0.25

        added = top + height + bottom
        new_height = old_height + added
        for axes in self.axes:
            x, y, wide, tall = axes.get_position().bounds
            y, tall = (y * old_height + added) / new_height, tall * old_height / new_height
            axes.set_position((x, y, wide, tall))
        self.set_size_inches(width, new_height)
        panels = [
            self.add_axes((x / width, bottom / new_height, wide / width, height / new_height))
            for x, wide in zip(left + np.cumsum([0, *widths[:-1] + gap]), widths, strict=True)
        ]
        if down:
            for axes in panels:
                axes.set(ylim=(len(down) - 0.5, -0.5), yticks=[])
                axes.spines["left"].set_visible(False)
            panels[0].set_yticks(range(len(down)), down)
            panels[0].tick_params(axis="y", length=0)
        if across:
            places = range(0, len(across), step)
            panels[0].set_xticks(places, across[::step], rotation=90 * is_upright)
        return panels

    def savefig(self, fname: Any, **options: Any) -> None:
        """As Matplotlib's, with one clear warning if no font has some of the characters."""
        for note in self.write(fname, **options):
            warnings.warn(str(note), TallyWarning, stacklevel=2)

    def write(self, file: Any, **options: Any) -> list[Message]:
        """Save the chart, and return a note if no font has some of its characters."""
        with styled():
            super().savefig(file, **options)
        is_svg = (options.get("format") or Path(str(file)).suffix[1:]).lower() == "svg"
        if is_svg or not (missing := _missing_characters(self)):
            return []
        note = Message(
            "no-font",
            "No font was found for characters such as {characters:q}, so the picture has boxes in "
            "their place. Pages and SVG files are not affected. For Chinese, install Noto Sans "
            "CJK, then delete the folder {cache}, so that Matplotlib looks for fonts again.",
            characters=missing[:_CHARACTERS_QUOTED],
            cache=mpl.get_cachedir(),
        )
        return [note]

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=_NOTEBOOK_DPI)
        return picture.getvalue()

    def svg_element(self, name: str) -> str:
        """The chart as an element of a page. Its ids are made from `name`; its text is escaped."""
        file = io.StringIO()
        no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        with styled():
            mpl.rcParams["svg.hashsalt"] = safe(name)
            super().savefig(file, format="svg", metadata=no_metadata)
        drawing = file.getvalue()
        drawing = drawing[drawing.index("<svg") :]
        # Every chart names its groups alike, and one page may not repeat an id.
        drawing = re.sub('<g id="[^"]*"', "<g", drawing)
        # Matplotlib's style sheet would apply to the whole of a notebook.
        return re.sub("<style.*?</style>", "", drawing, count=1)


def room_for(labels: Iterable[str]) -> float:
    """The inches that the widest of some labels needs beside an axis."""
    return max(map(text_width, labels), default=0) * CHARACTER_WIDTH + 0.2


def share_panel(
    across: str, up: str, key: Key = (), height: float = 2.6, names: Sequence[str] = ()
) -> tuple[Chart, Axes]:
    """A chart of one panel, with percentages up its side, and the titles of its two axes."""
    chart = Chart.blank(key)
    (axes,) = chart.add_panels(height, across=names, left=0.9, top=0.1)
    axes.set(xlabel=across, ylabel=up)
    axes.grid(axis="y")
    mark_percentages(axes.yaxis)
    return chart, axes


def list_height(lines: int, series: int = 1) -> float:
    return lines * max(0.24, 0.07 * series + 0.06)


def bars_by_series(axes: Axes, values: np.ndarray, colours: Sequence[Any]) -> None:
    """On each line of a list, a bar for each series. `values` is lines by series."""
    thickness = 0.76 / len(colours)
    for series, colour in enumerate(colours):
        lines = np.arange(len(values)) - 0.38 + (series + 0.5) * thickness
        axes.barh(lines, values[:, series], thickness, color=colour)
    axes.grid(axis="x")


def bar_list(names: Sequence[str], shares: np.ndarray, key: Key) -> tuple[Chart, Axes]:
    """A line for each name, with a bar for each entry of the key."""
    chart = Chart.blank(key)
    (axes,) = chart.add_panels(list_height(len(names), len(key)), down=names)
    bars_by_series(axes, shares, [colour for _, colour in key])
    mark_percentages(axes.xaxis, 4)
    return chart, axes


def uncrowded(
    labels: Iterable[tuple[str, float]], character: float, gap: float
) -> dict[str, float]:
    """Of names at places along a line, each that is `gap` characters clear of the earlier ones."""
    kept: dict[str, float] = {}
    for name, place in labels:
        gaps = (abs(place - kept[other]) / character - text_width(other) / 2 for other in kept)
        if min(gaps, default=math.inf) >= text_width(name) / 2 + gap:
            kept[name] = place
    return kept


def shade_cells(axes: Axes, colours: np.ndarray) -> None:
    """A heat map of RGBA colours, by line and column."""
    lines, columns = colours.shape[:2]
    axes.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(lines + 1) - 0.5, colours)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set(visible=True, color=FAINT)


def percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def mark_percentages(axis: Axis, most_steps: int = 6) -> None:
    axis.set_major_locator(MaxNLocator(most_steps, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda share, _: percent(share))


def compact_count(rows: float, exact_below: float = 1e4) -> str:
    """A number of rows in a few characters.

    >>> [compact_count(rows) for rows in (0.5, 1234, 56_789, 2_500_000)]
    ['0.5', '1,234', '57k', '2.5M']
    """
    if rows >= exact_below:
        return f"{rows / 1e6:.3g}M" if rows >= 999_500 else f"{rows / 1e3:.0f}k"
    return f"{rows:,.0f}" if rows >= 9.95 else f"{round(rows, 1):g}"

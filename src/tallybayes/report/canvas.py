"""What all the charts share: size, colours, labels that stay text, and SVG for the page."""

import io
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from rich.cells import cell_len, set_cell_size

from tallybayes.data.values import spelled

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = BLUE, ORANGE, *_ = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
INK, GREY, FAINT = "#1d2733", "#8994a1", "#e4e8ed"
AMOUNT = LinearSegmentedColormap.from_list("amount", ["#ffffff", "#7dbbe0", "#004a75"])
FOR_OR_AGAINST = LinearSegmentedColormap.from_list("sides", [BLUE, "#f7f7f7", ORANGE])

# In inches. A chart of this width reads on a phone, and two stand side by side on a laptop.
WIDTH = 4.6
LINE = 0.24
# Labels are measured in terminal cells, since the browser's font is not known here.
CELL = 0.078
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Micro Hei",
)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.RLock()


@cache
def _style() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *[name for name in _CJK_FONTS if name in installed][:1]],
        "font.size": 9.5,
        "text.parse_math": False,
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.edgecolor": GREY,
        "grid.color": FAINT,
        "lines.linewidth": 1.8,
        "legend.frameon": False,
        **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
        **dict.fromkeys(
            ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK
        ),
    }


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own Matplotlib settings."""
    with _DRAWING, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_style())
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def printable(value: object) -> str:
    """Text with its control characters spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def short(value: object, cells: int = 24) -> str:
    text = printable(value)
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1).rstrip() + "…"


def room_for(labels: Iterable[str]) -> float:
    return max(map(cell_len, labels), default=0) * CELL + 0.2


def chart(
    height: float = 2.3,
    left: float = 0.7,
    bottom: float = 0.55,
    width: float = WIDTH,
    legend: Sequence[tuple[str, str]] = (),
) -> tuple[Figure, Axes]:
    """Axes of a height, in inches, under a legend of names and colours.

    The margins are given, because a layout engine would double the time to draw.
    """
    names = [name for name, _ in legend]
    across = max(min(int(width / (room_for(names) + 0.15)), len(names)), 1)
    whole = bottom + height + 0.12 + 0.22 * -(-len(names) // across)
    figure = Figure(figsize=(width, whole))
    axes = figure.add_axes((left / width, bottom / whole, 1 - (left + 0.3) / width, height / whole))
    if legend:
        keys = [Line2D([], [], color=colour, linestyle="", marker="s") for _, colour in legend]
        spacing = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.6, "borderpad": 0.2}
        figure.legend(keys, names, loc="upper center", ncols=across, **spacing)
    return figure, axes


def listing(
    names: Sequence[str], line: float = LINE, legend: Sequence[tuple[str, str]] = (), **size: float
) -> tuple[Figure, Axes]:
    """Axes with a line for each name, from the top down."""
    figure, axes = chart(line * len(names), room_for(names), legend=legend, **size)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure, axes


def heatmap(
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    colours: Colormap,
    limits: tuple[float, float],
    line: float = 0.18,
    width: float = WIDTH,
    titles: tuple[str, str] = ("", ""),
) -> tuple[Figure, Axes]:
    """A cell for each row and column; NaN is left blank. `titles` name the rows and the columns."""
    left = room_for(rows) + 0.2 * bool(titles[0])
    across = (width - left - 0.3) / len(columns)
    is_upright = room_for(columns) - 0.16 > across
    bottom = (room_for(columns) if is_upright else 0.3) + 0.22 * bool(titles[1])
    figure, axes = chart(line * len(rows), left, bottom, width)
    edges = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
    axes.pcolormesh(*edges, values, cmap=colours, vmin=limits[0], vmax=limits[1])
    step = int(0.14 / across) + 1
    axes.set_xticks(range(0, len(columns), step), columns[::step], rotation=90 * is_upright)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylim=(len(rows) - 0.5, -0.5), ylabel=titles[0], xlabel=titles[1])
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set(visible=True, color=FAINT)
    return figure, axes


def percent(share: float, _: object = None) -> str:
    return f"{round(100 * share, 2):g}%"


def rounded(point: float, is_date: bool = False) -> str:
    """A point on a curve, which has no need of six digits."""
    if np.isnan(point):
        return "(empty)"
    return spelled(round(point) if is_date or abs(point) >= 100 else float(f"{point:.3g}"), is_date)


def svg(figure: Figure, name: str) -> str:
    """The figure as an element of a page. Its ids come from `name`; its text is escaped."""
    text = io.StringIO()
    with styled():
        mpl.rcParams["svg.hashsalt"] = printable(name)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    drawing = text.getvalue()
    # Every figure names its groups alike, and one page may not repeat an id.
    return re.sub('<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])

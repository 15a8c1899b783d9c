"""The colours and fonts of every chart, whatever the user's own Matplotlib settings."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import findfont, fontManager, get_font

from tallybayes.errors import Message

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = BLUE, ORANGE, *_ = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
INK, GREY, PALE, FAINT = "#1d2733", "#8994a1", "#c3cad3", "#e4e8ed"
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


@cache
def font_families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1]]


def _settings() -> dict[Any, Any]:
    text_colours = ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"]
    return {
        "font.family": font_families(),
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
        "legend.frameon": False,
        "xtick.color": GREY,
        "ytick.color": GREY,
        **dict.fromkeys(text_colours, INK),
    }


@contextmanager
def styled() -> Iterator[None]:
    """Within this block, charts are made and saved in our style."""
    with _DRAWING, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_settings())
        # Matplotlib warns once for every character. `font_notes` says it once, with the remedy.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def font_notes(texts: Iterable[str]) -> list[Message]:
    """A note if some characters of these texts are in none of the charts' fonts."""
    fonts = [get_font(findfont(family)) for family in font_families()]
    missing = [
        character
        for character in dict.fromkeys("".join(texts))
        if character.isprintable()
        and not any(font.get_char_index(ord(character)) for font in fonts)
    ]
    if not missing:
        return []
    return [
        Message(
            "no-font",
            "No font was found for characters such as {characters:q}, so the picture has boxes in "
            "their place. Pages and SVG files are not affected. For Chinese, install Noto Sans "
            "CJK, then delete the folder {cache}, so that Matplotlib looks for fonts again.",
            characters="".join(missing[:_CHARACTERS_QUOTED]),
            cache=mpl.get_cachedir(),
        )
    ]

"""How a model's classes, and its evidence about them, appear in charts."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from tallybayes.decisions import positive_class
from tallybayes.display import shortened
from tallybayes.errors import tr
from tallybayes.model.effects import Effect, effect_sizes
from tallybayes.model.model import Model
from tallybayes.report.style import BLUE, COLOURS, ORANGE
from tallybayes.terms.forms import Bins

# Effects are drawn up to a factor of 1,000 either way. Unsmoothed evidence can be infinite.
STRONGEST = np.log(1000)
# An axis of effects spans at least a factor of 2 either way, so that a weak effect looks weak.
LEAST_REACH = np.log(2)
_VALUES_SHOWN, _WORDS_SHOWN = 12, 16


@dataclass
class ClassView:
    """Two classes share one series of log odds. More classes have a series each."""

    model: Model

    @property
    def shares(self) -> np.ndarray:
        return self.model.class_counts / self.model.class_counts.sum()

    @property
    def positive(self) -> int | None:
        return positive_class(self.model.class_counts)

    @property
    def has_colours(self) -> bool:
        """False if there are too many classes to tell apart by colour."""
        return len(self.model.classes) <= len(COLOURS)

    @property
    def colours(self) -> tuple[str, ...]:
        return (ORANGE, BLUE) if self.positive == 0 else COLOURS[: len(self.model.classes)]

    def label(self, index: int, width: int = 20) -> str:
        return shortened(self.model.classes[index], width)

    @property
    def key(self) -> list[tuple[str, str]]:
        """The legend of the classes."""
        return [(self.label(index), colour) for index, colour in enumerate(self.colours)]

    @property
    def effect_key(self) -> list[tuple[str, str]]:
        return [(tr("favours {label}", label=name), colour) for name, colour in self.key]

    def series(self, evidence: np.ndarray) -> np.ndarray:
        """The effect sizes that `show` prints, cut off where they would leave the chart."""
        return np.clip(effect_sizes(self.model, evidence), -STRONGEST, STRONGEST)

    def cells_to_show(self, effect: Effect) -> np.ndarray:
        """Every range in its order, the commonest values, or each class's most telling words."""
        if effect.is_words:
            cells = self._telling_words(effect)
        elif isinstance(effect.axes[0], Bins):
            return np.arange(len(effect.rows))
        else:
            cells = np.argsort(-effect.rows, kind="stable")[:_VALUES_SHOWN]
        if self.positive is None:
            return cells
        return cells[np.argsort(-self.series(effect.evidence[cells])[:, 0], kind="stable")]

    def _telling_words(self, effect: Effect) -> np.ndarray:
        """The classes take turns, the commonest first, to name their best word that is left."""
        series = self.series(effect.evidence)
        if self.positive is not None:
            series = series * np.where(np.arange(2) == self.positive, 1, -1)
        by_class = np.argsort(-np.sqrt(effect.counts) * series, axis=0, kind="stable")
        in_turn = by_class[:_WORDS_SHOWN, np.argsort(-self.shares, kind="stable")].ravel()
        return np.array(list(dict.fromkeys(in_turn.tolist()))[:_WORDS_SHOWN], int)

    def most_affected(self, effect: Effect, cells: np.ndarray, most: int) -> np.ndarray:
        """The classes that these cells tell most about, in their own order."""
        told = (effect.counts[cells] * np.abs(self.series(effect.evidence[cells]))).sum(0)
        return np.sort(np.argsort(-told, kind="stable")[:most])


def sides(series: np.ndarray) -> tuple[np.ndarray, float, float]:
    """For a heat map: effects scaled to -1 below zero and to 1 above it, and those two ends."""
    low, high = _ends(series)
    return np.interp(series, [low, 0, high], [-1, 0, 1]), low, high


def _ends(series: np.ndarray) -> tuple[float, float]:
    return series.min(initial=-LEAST_REACH), series.max(initial=LEAST_REACH)


def mark_effects(axis: Axis, series: np.ndarray) -> tuple[float, float]:
    """Put ticks on an axis of effects, and return its limits."""
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda size, _: f"{size:+g}" if abs(size) > 1e-9 else "0")
    axis.grid(True)
    low, high = _ends(series)
    margin = 0.05 * (high - low)
    return low - margin, high + margin

"""A profile's evidence, centred so that it can be drawn: zero changes nothing."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis

from tallybayes.kernels.tallies import log_of
from tallybayes.model.model import Model
from tallybayes.report.canvas import BLUE, COLOURS, ORANGE, short
from tallybayes.terms.base import Profile

# Evidence is drawn up to this factor either way. Unsmoothed evidence can be infinite.
STRONGEST = np.log(1000)
_FACTORS = ((2, 4), (2, 5), (10 / 3, 10), (10, 100), (100 / 3, 1000))


@dataclass
class Lens:
    """How one model's classes are shown."""

    model: Model

    @property
    def shares(self) -> np.ndarray:
        return self.model.class_counts / self.model.class_counts.sum()

    @property
    def focus(self) -> int | None:
        """Of two classes, the rarer, which is usually the one that is looked for."""
        return int(self.shares[1] <= self.shares[0]) if len(self.shares) == 2 else None

    @property
    def has_colours(self) -> bool:
        """False if there are too many classes to tell apart by colour."""
        return len(self.shares) <= len(COLOURS)

    @property
    def legend(self) -> list[tuple[str, str]]:
        colours = (ORANGE, BLUE) if self.focus == 0 else COLOURS
        return list(zip(map(short, self.model.classes), colours, strict=False))

    def lifts(self, profile: Profile) -> np.ndarray:
        """Cells by classes: the log of what the evidence multiplies a class's share by."""
        moved = np.ascontiguousarray(log_of(self.shares) + profile.evidence)
        self.model.normalise(moved)
        return np.clip(log_of(moved / self.shares), -STRONGEST, STRONGEST)

    def log_odds(self, evidence: np.ndarray) -> np.ndarray:
        """For two classes on the last axis: the evidence for the one in focus over the other."""
        assert self.focus is not None
        ours, theirs = evidence[..., self.focus], evidence[..., 1 - self.focus]
        gap = np.subtract(ours, theirs, out=np.zeros(ours.shape), where=ours != theirs)
        return np.clip(gap, -STRONGEST, STRONGEST)

    def drawn(self, profile: Profile) -> np.ndarray:
        """Cells by series: one series of log odds for two classes, else a lift for each class."""
        if self.focus is None:
            return self.lifts(profile)
        return self.log_odds(profile.evidence)[:, None]

    @property
    def title(self) -> str:
        if self.focus is None:
            return "effect on a class's probability"
        return f"effect on the odds of {short(self.model.classes[self.focus], 14)}"

    def leading_cells(self, profile: Profile, most: int) -> np.ndarray:
        """The cells worth showing: the commonest values, or each class's most telling words."""
        if not profile.repeated:
            return np.argsort(-profile.counts.sum(1), kind="stable")[:most]
        telling = np.sqrt(profile.counts) * self.lifts(profile)
        by_class = np.argsort(-telling, axis=0, kind="stable")[:most]
        in_turn = by_class[:, np.argsort(-self.shares, kind="stable")].ravel().tolist()
        return np.array(list(dict.fromkeys(in_turn))[:most], int)


def factor(log: float) -> str:
    """A log as what it multiplies by: ×3, ×0.33."""
    return f"×{float(f'{np.exp(log):.2g}'):g}"


def mark_factors(axis: Axis, values: np.ndarray) -> tuple[float, float]:
    """Label an axis of logs with factors. Returns limits, in which weak evidence looks weak."""
    reach = max(np.abs(values).max(initial=0), np.log(2))
    logs = next((it for it in np.log(_FACTORS) if it[1] >= 0.8 * reach), np.log(_FACTORS[-1]))
    ticks = [*-logs[::-1], 0, *logs]
    axis.set_ticks(ticks, list(map(factor, ticks)))
    axis.grid(True)
    low, high = values.min(initial=-logs[0]), values.max(initial=logs[0])
    return low - 0.07 * reach, high + 0.07 * reach

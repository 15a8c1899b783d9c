"""Numbers and dates: a normal curve for each class."""

from functools import cached_property, reduce
from typing import Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.data.values import spelled
from tallybayes.kernels.tallies import blank, ratio
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.base import ClassicTerm, Line, Profile
from tallybayes.terms.classic.curves import BELL, Curves
from tallybayes.terms.classic.moments import Moments, moments_of
from tallybayes.terms.forms import (
    Curve,
    Form,
)

# Where a profile samples each class's curve, in standard deviations.
_PROFILE_STEPS = np.linspace(-3, 3, 25)
_PROFILE_POINTS = 50


class Gaussian(ClassicTerm, tag="gaussian"):
    ddof: int = 1
    counts: np.ndarray = blank()
    means: np.ndarray = blank()
    # Summed squared distances from the mean.
    squares: np.ndarray = blank()
    # The first and last day of each date column. Later dates would drown all other evidence.
    spans: dict[str, tuple[float, float]] = {}  # noqa: RUF012

    def kind(self, name: str) -> str:
        return "gaussian"

    def unfilled(self) -> list[str]:
        return [self.columns[at] for at in np.flatnonzero(~self.counts.any(1))]

    @property
    def moments(self) -> Moments:
        return Moments(self.counts, self.means, self.squares)

    def _holding(self, moments: Moments, spans: dict[str, tuple[float, float]]) -> Self:
        return replace(self, **moments._asdict(), spans=spans)

    def tally(self, rows: Labelled) -> Self:
        batch = rows.batch
        blocks = (
            moments_of(block, self.columns, rows.labels[at], rows.weights[at], rows.classes)
            for at, block in batch.number_blocks(self.columns)
        )
        spans = {}
        for name in self.columns:
            if batch.column(name).type == "date":
                days = batch.numbers([name])
                if (days := days[days == days]).size:
                    spans[name] = float(days.min()), float(days.max())
        return self._holding(reduce(Moments.merged, blocks), spans)

    def merged(self, other: Self) -> Self:
        spans = self.spans | other.spans
        for name in self.spans.keys() & other.spans.keys():
            ends = self.spans[name] + other.spans[name]
            spans[name] = min(ends), max(ends)
        return self._holding(self.moments.merged(other.moments), spans)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return self._holding(self.moments.regrouped(into, classes), self.spans)

    def select(self, names: list[str]) -> Self:
        spans = {name: self.spans[name] for name in names if name in self.spans}
        moments = Moments(*(self._lines_of(names, tally) for tally in self.moments))
        return replace(self._holding(moments, spans), columns=names)

    def check(self, classes: int) -> None:
        shape = len(self.columns), classes
        require_array(self.counts, shape)
        require_array(self.means, shape, signed=True)
        require_array(self.squares, shape)
        require(self.ddof >= 0, "ddof is negative")
        require(self.spans.keys() <= set(self.columns), "a range of dates has no column")

    @cached_property
    def _normals(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances. A column with no spread at all has variance zero."""
        overall = self.moments.overall()
        freedom = np.maximum(self.counts - self.ddof, 0)
        squares = np.where(freedom > 0, self.squares, 0)
        pooled = ratio(squares.sum(1, keepdims=True), freedom.sum(1, keepdims=True), 0)
        # Where no class has any spread, the gaps between classes give the column its scale.
        pooled = np.where(pooled > 0, pooled, ratio(overall.squares, overall.counts**2, 0))
        variances = np.where(squares > 0, ratio(squares, freedom, 0), pooled)
        absent = self.counts == 0
        whole = np.maximum(ratio(overall.squares, overall.counts, 0), pooled)
        return np.where(absent, overall.means, self.means), np.where(absent, whole, variances)

    @cached_property
    def curves(self) -> Curves:
        means, variances = self._normals
        spread = variances > 0
        level = np.where(spread, -0.5 * np.log(2 * np.pi * np.where(spread, variances, 1)), 0)
        scale = ratio(np.sqrt(0.5), np.sqrt(variances), 0)
        return Curves(BELL, *map(np.ascontiguousarray, (level, scale, means)))

    @cached_property
    def _limits(self) -> np.ndarray:
        return np.array([self.spans.get(name, (-np.inf, np.inf)) for name in self.columns]).T

    def _held(self, block: np.ndarray) -> np.ndarray:
        return np.clip(block, *self._limits) if self.spans else block

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for rows, block in batch.number_blocks(self.columns):
            self.curves.add(self._held(block), self.columns, scores[rows])
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        return self.curves.split(self._held(batch.numbers(self.columns)), self.columns)

    def support(self, batch: Batch) -> np.ndarray:
        return ~np.isnan(batch.numbers(self.columns)) * self.counts.sum(1)

    def forms(self) -> list[Form]:
        _, levels, scales, centres = self.curves
        return [
            Curve(
                name,
                "gaussian",
                levels[index],
                scales[index],
                centres[index],
                self.counts[index],
                centres[index],
                "date" if name in self.spans else "number",
                self.spans.get(name, (-np.inf, np.inf)),
            )
            for index, name in enumerate(self.columns)
        ]

    def profile(self, part: int) -> Profile:
        name = self.columns[part]
        means, variances = (values[part] for values in self._normals)
        points = np.unique(means + np.outer(_PROFILE_STEPS, np.sqrt(variances)))
        points = np.quantile(points, np.linspace(0, 1, _PROFILE_POINTS))
        points = np.unique(np.clip(points, *self._limits[:, part]))
        curve = Curves(BELL, *(table[part : part + 1] for table in self.curves[1:]))
        evidence = curve.split(points[:, None], [name])[:, 0]
        widths = np.gradient(points) if len(points) > 1 else np.ones(1)
        shares = np.exp(evidence - evidence.max(0)) * widths[:, None]
        names = [spelled(point, name in self.spans) for point in points]
        counts = shares / shares.sum(0) * self.counts[part]
        return Profile([names], counts, evidence, points, expected=True)

    def parameters(self, name: str) -> list[Line]:
        at = self.columns.index(name)
        means, variances = (values[at] for values in self._normals)
        plain = [""] * len(means)
        days = [spelled(mean, True) for mean in means] if name in self.spans else plain
        freedom = self.counts[at] - self.ddof
        formulas = [
            f"{squares:.6g}/{rows:.10g}" if squares > 0 and rows > 0 else "pooled"
            for squares, rows in zip(self.squares[at], freedom, strict=True)
        ]
        return [
            Line("rows", self.counts[at], plain),
            Line("mean", means, days),
            Line("variance", variances, formulas),
            Line("standard deviation", np.sqrt(variances), plain),
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        logs, known = self.split(row)[0], ~np.isnan(row.numbers(self.columns)[0])
        return {
            self.columns[at]: [Line("", logs[at], self._densities(at))]
            for at in np.flatnonzero(known & self._normals[1].any(1)).tolist()
        }

    def _densities(self, at: int) -> list[str]:
        means, variances = (values[at].tolist() for values in self._normals)
        return [
            f"N(mean {spelled(mean, self.columns[at] in self.spans)}, sd {variance**0.5:.4g})"
            for mean, variance in zip(means, variances, strict=True)
        ]

"""The leading numbers taken together: for each class, a bell that knows how they co-vary.

A bell is a Student-t density. Its covariance is factored so that each number is judged against
what the numbers before it predict, which splits the evidence exactly into columns.
"""

from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.products import summed_products
from tallybayes.kernels.tallies import blank, ratio, regroup
from tallybayes.kernels.validation import require, require_array

# Degrees of freedom. Heavy tails keep one odd number from deciding a row.
FREEDOM = 5.0
MAX_NUMBERS = 64
# Pseudo-rows: at the overall mean, and, for each number, of the next simpler covariance.
CENTRE_ROWS = 0.01
_POOLED_ROWS = 0.4
_DIAGONAL_ROWS = 0.3
_MIN_VARIANCE = 1e-4
_TILE = 128


class Scale(msgspec.Struct, forbid_unknown_fields=True):
    """How a feature x becomes z = (f(x held in the feature's range) - centre) / spread."""

    feature: int
    centre: float
    spread: float
    # f(x) = log(x - low + shift) if this is above zero; otherwise f(x) = x.
    shift: float = 0.0
    # Where z is empty, it is taken to be `pull` times as far from the mean as this other z.
    partner: int = 0
    pull: float = 0.0


class Bell(NamedTuple):
    """With u = z - means[k] and e = whiten[k] u, the evidence for class k is

        sum(log(whiten[k, j, j])) - (FREEDOM + p) / 2 * log(1 + sum(e[j]^2) / FREEDOM)

    where the sums are over the p numbers that are not empty. An empty u[j] is
    pulls[j] * u[partners[j]], or zero if that is empty too.
    """

    means: np.ndarray
    # Lower triangular.
    whiten: np.ndarray
    partners: np.ndarray
    pulls: np.ndarray

    def squares(self, z: np.ndarray, apart: bool = False) -> np.ndarray:
        """Classes by numbers by rows of e^2. Unless `apart`, the numbers are summed to one."""
        out = np.zeros((len(self.means), len(z) if apart else 1, z.shape[1]))
        # Starting on a cache line makes the kernel half as fast again.
        room = np.zeros((len(z) + 5) * _TILE)
        work = room[-room.ctypes.data % 64 // 8 :][: len(room) - _TILE].reshape(-1, _TILE)
        _square(z, *self, int(apart), work, out)
        return out

    def heights(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
        """The evidence at the mean, as classes by rows, and p."""
        known = z == z
        if known.all():
            return self._logs.sum(1, keepdims=True), len(z)
        return np.einsum("kj,jn->kn", self._logs, known.astype(np.float64)), known.sum(0)

    def evidence(self, z: np.ndarray) -> np.ndarray:
        """Classes by rows."""
        heights, known = self.heights(z)
        return heights - fall(self.squares(z)[:, 0], known)

    def split(self, z: np.ndarray) -> np.ndarray:
        """The evidence as classes by numbers by rows.

        The fall is shared by how far each number's square stands from its mean over the classes,
        so a number that is as odd for one class as for another favours none.
        """
        known, squares = z == z, self.squares(z, apart=True)
        usual, count = squares.mean(0), known.sum(0)
        total = usual.sum(0)
        gaps = (squares.sum(1) - total) / (FREEDOM + total)
        slopes = np.divide(np.log1p(gaps), gaps, out=np.ones_like(gaps), where=gaps != 0)
        slopes *= (FREEDOM + count) / 2 / (FREEDOM + total)
        common = usual * ratio(fall(total, count), total, 0)
        return self._logs[:, :, None] * known - slopes[:, None] * (squares - usual) - common

    @property
    def _logs(self) -> np.ndarray:
        return np.log(np.diagonal(self.whiten, axis1=1, axis2=2))


def fall(squares: np.ndarray, numbers: np.ndarray | int) -> np.ndarray:
    """How far a bell's log density has fallen at a squared distance from its mean."""
    return (FREEDOM + numbers) / 2 * np.log(1 + squares / FREEDOM)


class Joint(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    scales: list[Scale]
    # If true, a number is read as the middle of its bin, so that slopes can be looked up.
    binned: bool = False
    # The sums of products of (1, z), by class, counted in independent rows.
    products: np.ndarray = blank()

    @cached_property
    def _settings(self) -> tuple[np.ndarray, ...]:
        """An array for each field of the scales."""
        fields = zip(*map(msgspec.structs.astuple, self.scales), strict=True)
        kinds = np.int64, np.float64, np.float64, np.float64, np.int64, np.float64
        return tuple(np.array(field, kind) for field, kind in zip(fields, kinds, strict=True))

    @property
    def features(self) -> np.ndarray:
        return self._settings[0]

    def standardised(self, numbers: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """z, from all features by rows and each feature's low and high."""
        features, centres, spreads, shifts = self._settings[:4]
        lows, highs = ranges[features].T[:, :, None]
        z = numbers[features]
        np.minimum(np.maximum(z, lows, out=z), highs, out=z)
        if (skewed := shifts > 0).any():
            z[skewed] = np.log(z[skewed] - lows[skewed] + shifts[skewed, None])
        z -= centres[:, None]
        z *= 1 / spreads[:, None]
        return z

    def sum_products(
        self, z: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> np.ndarray:
        if (empty := z != z).any():
            partners, pulls = self._settings[4:]
            z = np.where(empty, 0, z)
            z += empty * z[partners] * pulls[:, None]
        order = np.argsort(labels.astype(np.int16), kind="stable")
        lines = np.ones((len(z) + 1, len(order)))
        z.take(order, 1, out=lines[1:], mode="clip")
        lines *= np.sqrt(weights[order])
        bounds = np.searchsorted(labels[order], np.arange(classes + 1))
        return summed_products(lines, bounds).transpose(1, 2, 0)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(self, products=regroup(self.products, into, classes))

    def check(self, features: int, classes: int) -> None:
        size = len(self.scales)
        require(0 < size <= MAX_NUMBERS, "a bell has too few or too many numbers")
        for scale in self.scales:
            require(0 <= scale.feature < features and 0 <= scale.partner < size, "no such number")
            require(scale.spread > 0 and scale.shift >= 0, "a scale is not positive")
        require(np.isfinite(self._settings).all(), "a scale is not finite")
        require_array(self.products, (size + 1, size + 1, classes), signed=True)
        require((self.products[0, 0] >= 0).all(), "a count is negative")
        # Factoring raises a ValueError unless these are sums of products.
        require(all(np.isfinite(self.bell(own).whiten).all() for own in (False, True)), "bad bell")

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By class: rows, means, and summed products of the distances from the means."""
        products = self.products.transpose(2, 0, 1)
        rows, sums = products[:, 0, 0], products[:, 0, 1:]
        means = np.ascontiguousarray(sums / (rows[:, None] + CENTRE_ROWS))
        return rows, means, products[:, 1:, 1:] - sums[:, :, None] * means[:, None]

    @property
    def rows(self) -> np.ndarray:
        return self._moments[0]

    def freedom(self, own: bool) -> np.ndarray:
        """By class, the number of rows that its covariance is a mean of."""
        spare = np.maximum(self.rows - 1, 0)
        if own:
            return spare + _POOLED_ROWS * len(self.scales)
        return np.full(len(spare), spare.sum() + _DIAGONAL_ROWS * len(self.scales))

    @property
    def borrowed(self) -> float:
        """How much every row counts in a class's own covariance, through the shared one."""
        return _POOLED_ROWS * len(self.scales) / self.freedom(own=False)[0]

    def bell(self, own: bool) -> Bell:
        """Bells with a covariance for each class (`own`), or one shared by all classes."""
        if own not in self._bells:
            _, means, scatter = self._moments
            size, pooled = len(self.scales), scatter.sum(0)
            freedom = self.freedom(False)[0]
            variances = np.diag(pooled) / freedom + _MIN_VARIANCE
            covariance = (pooled + np.diag(_DIAGONAL_ROWS * size * variances)) / freedom
            covariance += np.eye(size) * _MIN_VARIANCE / 100
            if own:
                covariance = scatter + _POOLED_ROWS * size * covariance
                covariance /= self.freedom(True)[:, None, None]
            whiten = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
            whiten = np.broadcast_to(whiten, scatter.shape).copy()
            self._bells[own] = Bell(means, whiten, *self._settings[4:])
        return self._bells[own]

    @cached_property
    def _bells(self) -> dict[bool, Bell]:
        return {}

    def typical(self, number: int, z: np.ndarray) -> np.ndarray:
        """Rows in which one number is z, and the others are what it leads one to expect."""
        products = self.products.sum(2)[1:, 1:]
        return np.outer(ratio(products[number], products[number, number], 0), z)

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Numbers by classes of a and b, where sum(a z + b) is the log of shared normal bells."""
        means, whiten = self.bell(own=False)[:2]
        slopes = np.einsum("ij,ik->jk", whiten[0], np.einsum("ij,kj->ik", whiten[0], means))
        return slopes, -slopes * means.T / 2


@kernel(reorder=True)
def _square(
    z: np.ndarray,
    means: np.ndarray,
    whiten: np.ndarray,
    partners: np.ndarray,
    pulls: np.ndarray,
    apart: int,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Works on a tile of rows at a time, so that the inner loops run as vectors."""
    size = z.shape[0]
    e = work[size + 3]
    for start in range(0, z.shape[1], _TILE):
        first, rows = np.uint64(start), np.uint64(min(_TILE, z.shape[1] - start))
        for k in range(means.shape[0]):
            for j in range(size):
                partner = partners[j]
                mean, other, pull = means[k, j], means[k, partner], pulls[j]
                for i in range(rows):
                    u, guess = z[j, first + i] - mean, pull * (z[partner, first + i] - other)
                    work[j, i] = u if u == u else guess if guess == guess else 0.0
                    e[i] = 0.0
                for q in range(0, j + 1, 4):
                    a = whiten[k, j, q]
                    b = whiten[k, j, q + 1] if q + 1 <= j else 0.0
                    c = whiten[k, j, q + 2] if q + 2 <= j else 0.0
                    d = whiten[k, j, q + 3] if q + 3 <= j else 0.0
                    for i in range(rows):
                        e[i] += (
                            a * work[q, i]
                            + b * work[q + 1, i]
                            + c * work[q + 2, i]
                            + d * work[q + 3, i]
                        )
                for i in range(rows):
                    x = z[j, first + i]
                    out[k, j * apart, first + i] += e[i] * e[i] if x == x else 0.0

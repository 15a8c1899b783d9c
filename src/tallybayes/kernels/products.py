"""Sums of products, in a fixed order. BLAS is not used: its sums change with the thread count."""

import numpy as np

from tallybayes.kernels.compiler import kernel

_CHUNK = 512


def summed_products(lines: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each run of columns between `bounds`, the run times its own transpose."""
    size = len(lines)
    sums = np.zeros((len(bounds) - 1, size, size + 3))
    _sum_products(np.ascontiguousarray(lines, np.float64), bounds, sums)
    lower = sums[:, :, :size]
    return np.where(np.tri(size, dtype=bool), lower, lower.transpose(0, 2, 1))


@kernel(reorder=True)
def _sum_products(lines: np.ndarray, bounds: np.ndarray, sums: np.ndarray) -> None:
    for run in range(len(bounds) - 1):
        for start in range(bounds[run], bounds[run + 1], _CHUNK):
            first, stop = np.uint64(start), np.uint64(min(start + _CHUNK, bounds[run + 1]))
            for p in range(lines.shape[0]):
                # Four sums at once share the loads of line p.
                for q in range(0, p + 1, 4):
                    r, s, t = min(q + 1, p), min(q + 2, p), min(q + 3, p)
                    a = b = c = d = 0.0
                    for i in range(first, stop):
                        x = lines[p, i]
                        a += x * lines[q, i]
                        b += x * lines[r, i]
                        c += x * lines[s, i]
                        d += x * lines[t, i]
                    sums[run, p, q] += a
                    sums[run, p, q + 1] += b
                    sums[run, p, q + 2] += c
                    sums[run, p, q + 3] += d

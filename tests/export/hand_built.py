"""Models of forms built by hand, and a plain version of what each form says."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import softmax

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Column
from tallybayes.terms.forms import (
    Bins,
    Categories,
    Curve,
    Density,
    LookupTable,
    SparseTable,
    Standardised,
)

NUMBERS = list("abcde")
SHOPS = [f"shop {number}" for number in range(70)]
EPOCH = pd.Timestamp("1970-01-01")
# The readings of the column "day", each with the range that its edges are drawn from.
CALENDAR = {"date": (-30_000, 50_000), "month": (1, 12), "weekday": (1, 7), "hour": (0, 24)}


def make_rows(count, empty_share=0.25):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(count, len(NUMBERS))).round(1), columns=NUMBERS)
    frame["shop"] = rng.choice([*SHOPS, *["unseen"] * 10], count)
    minutes = rng.integers(*CALENDAR["date"], count) * 1440 + 15 * rng.integers(96, size=count)
    frame["day"] = EPOCH + pd.to_timedelta(minutes, "min")
    frame = frame.mask(rng.random(frame.shape) < empty_share)
    frame.iloc[0] = None
    return frame


def model_of(forms, classes):
    """As much of a model as an export reads."""
    columns = [Column(name, "number") for name in NUMBERS]
    columns += [Column("shop", "category"), Column("day", "date")]
    return SimpleNamespace(
        schema=InputSchema(columns, Column("class", "category"), named=True),
        classes=list(range(classes)),
        class_counts=np.ones(classes),
        base=np.linspace(0, -1, classes),
        forms=forms,
        rows=classes,
        settings=None,
    )


def random_axis(rng, cuts):
    """Edges are round numbers, so that rows fall exactly on them."""
    column = str(rng.choice([*NUMBERS, "shop", "day", "day"]))
    if column == "shop":
        values = rng.choice(SHOPS, 60, replace=False).tolist()
        return Categories(column, values, rng.integers(cuts + 1, size=60), cuts // 2, cuts + 2)
    if column == "day":
        quantity = str(rng.choice(list(CALENDAR)))
        edges = rng.integers(*CALENDAR[quantity], cuts)
        return Bins(column, quantity, np.unique(edges).astype(float).tolist())
    return Bins(column, "number", np.unique(rng.normal(size=cuts).round(1)).tolist())


def random_table(rng, axes, classes):
    evidence = rng.normal(0, 0.3, (*(axis.size for axis in axes), classes))
    return LookupTable(axes, evidence, np.ones_like(evidence))


def split_table(rng, depth, classes):
    """Yes-or-no splits, whose empty cells are one side or a fixed average of the two.

    An axis of two cuts asks whether a value lies between them.
    """
    axes = [random_axis(rng, rng.choice([1, 1, 1, 2])) for _ in range(depth)]
    evidence = rng.normal(0, 0.1, (2,) * depth + (classes,))
    for dimension, axis in enumerate(axes):
        share = rng.choice([0, 1, *rng.random(10)])
        empty = np.average(evidence, dimension, [1 - share, share], keepdims=True)
        sides = evidence.take(np.arange(axis.size - 1) % 2, dimension)
        evidence = np.concatenate([sides, empty], dimension)
    return LookupTable(axes, evidence, evidence)


def random_density(rng, classes, refinement):
    numbers = [Standardised(name, "number", -2, 2, 0.1, 1.3, 0) for name in NUMBERS[:-1]]
    numbers.append(Standardised(NUMBERS[-1], "number", -1.5, 2, 0.3, 0.7, shift=0.5))
    numbers.append(Standardised("day", "date", -1e4, 4e4, 1e4, 2e4, 0))
    size = len(numbers)
    return Density(
        numbers,
        weight=0.6,
        freedom=4.0,
        means=rng.normal(0, 0.5, (classes, size)),
        whiten=np.tril(rng.normal(0, 0.3, (classes, size, size)), -1)
        + rng.uniform(0.5, 2, (classes, 1, size)) * np.eye(size),
        partners=np.roll(np.arange(size), 1),
        pulls=rng.uniform(-1, 1, size),
        regression=rng.normal(0, 0.4, (classes, size, size)) * (1 - np.eye(size)),
        refinement=refinement,
    )


def _tables(rng):
    cuts = [[0], [1], [3], [4], [40], [2, 9], [30, 30], [1, 2, 1, 2], [1] * 6] * 7
    return [random_table(rng, [random_axis(rng, each) for each in own], 3) for own in cuts], 3


def _impossible_cells(rng):
    tables = [random_table(rng, [random_axis(rng, 5), random_axis(rng, 2)], 2) for _ in range(3)]
    for table in tables:
        table.evidence[rng.random(table.evidence.shape) < 0.2] = -np.inf
    return tables, 2


def _densities(rng):
    refined, plain = random_density(rng, 4, refinement=1.0), random_density(rng, 4, refinement=0.0)
    return [refined, plain, Density(**vars(refined) | {"whiten": plain.whiten, "freedom": 9.0})], 4


def _projected_densities(rng):
    density = random_density(rng, 3, refinement=1.0)
    numbers = [*density.numbers, Standardised("day", "month", 1, 12, 6, 3, 0)]
    projection = rng.normal(0, 0.4, (len(density.numbers), len(numbers)))
    return [replace(density, numbers=numbers, projection=projection), density], 3


def _sparse_tables(rng):
    """They list half the keys of the test rows. The last one's keys are nearly 2^53."""
    tables, rows = [], make_rows(120)
    for cuts, unit in ([5], 1), ([40, 40], 1), ([3, 2, 30, 9], 1), ([1, 1], 2**53 // 9 - 2):
        axes = [random_axis(rng, each) for each in cuts]
        factors = np.cumprod([unit, *(axis.size for axis in axes[:-1])]).tolist()
        keys = np.dot(factors, [_cells(axis, rows) for axis in axes])
        keys = np.unique([*np.unique(keys)[::2], *rng.integers(keys.max(), size=40 * cuts[0])])
        evidence = rng.normal(0, 0.3, (len(keys), 3))
        tables.append(SparseTable(axes, factors, keys, evidence, evidence))
    return tables, 3


def _curves(rng):
    level, scale, centre = rng.uniform(0.1, 0.5, (3, 3))
    by_hour = Curve("day", "gaussian", level, scale / 5, 30 * centre, level, level, "hour", (2, 20))
    return [by_hour, Curve("a", "gaussian", level, scale, centre, level, level)], 3


EXAMPLES = {
    "tables": _tables,
    "impossible cells": _impossible_cells,
    "densities": _densities,
    "projected densities": _projected_densities,
    "sparse tables": _sparse_tables,
    "curves": _curves,
    "few splits": lambda rng: ([split_table(rng, depth, 2) for depth in (1, 2, 3, 6, 6)], 2),
    "many splits": lambda rng: ([split_table(rng, 3 + n % 4, 24) for n in range(70)], 24),
}


def example(name):
    return model_of(*EXAMPLES[name](np.random.default_rng(0)))


def plain_probabilities(model, rows):
    scores = np.tile(model.base, (len(rows), 1))
    for form in model.forms:
        by_form = {LookupTable: _table, SparseTable: _sparse, Curve: _gaussian, Density: _density}
        scores += by_form[type(form)](form, rows)
    scores[np.isneginf(scores).all(1)] = model.base
    return softmax(scores, axis=1)


def _read(rows, reader):
    cells = rows[reader.column]
    if reader.quantity == "number":
        return cells.to_numpy(float)
    readings = {
        "date": (cells - EPOCH) / pd.Timedelta(days=1),
        "month": cells.dt.month,
        "weekday": cells.dt.day_of_week + 1,
        "hour": cells.dt.hour + cells.dt.minute / 60,
    }
    return readings[reader.quantity].to_numpy(float)


def _cells(axis, rows):
    if isinstance(axis, Bins):
        found = (_read(rows, axis)[:, None] > np.array(axis.edges)).sum(1)
    else:
        cell_of = dict(zip(axis.values, axis.cells, strict=True))
        found = [cell_of.get(value, axis.other) for value in rows[axis.column]]
    return np.where(rows[axis.column].isna(), axis.size - 1, found)


def _table(table, rows):
    return table.evidence[tuple(_cells(axis, rows) for axis in table.axes)]


def _sparse(table, rows):
    listed = dict(zip(table.keys.tolist(), table.evidence, strict=True))
    keys = np.dot(table.factors, [_cells(axis, rows) for axis in table.axes])
    return np.array([listed.get(key, 0 * table.evidence[0]) for key in keys.tolist()])


def _gaussian(curve, rows):
    x = _read(rows, curve).clip(*curve.limits)[:, None]
    return np.nan_to_num(curve.level - (curve.scale * (x - curve.centre)) ** 2)


def _density(density, rows):
    columns = []
    for number in density.numbers:
        x = _read(rows, number).clip(number.low, number.high)
        x = np.log(x - number.low + number.shift) if number.shift else x
        columns.append((x - number.centre) / number.spread)
    evidence = np.empty((len(rows), len(density.means)))
    for row, z in enumerate(np.transpose(columns)):
        if density.projection is not None:
            z = density.projection @ (z if np.isnan(z).all() else np.nan_to_num(z))
        known = ~np.isnan(z)
        step = density.refinement / max((~known).sum(), 1)
        for index, (means, whiten) in enumerate(zip(density.means, density.whiten, strict=True)):
            u = z - means
            g = np.where(known, u, np.nan_to_num(density.pulls * u[density.partners]))
            e = whiten @ np.where(known, u, g + step * (density.regression[index] @ g - g))
            distance = (e[known] ** 2).sum() + step * (e[~known] ** 2).sum()
            fall = (density.freedom + known.sum()) / 2 * np.log1p(distance / density.freedom)
            evidence[row, index] = np.log(whiten.diagonal()[known]).sum() - fall
            corrections = np.log(whiten.diagonal() / np.linalg.norm(whiten, axis=0))
            evidence[row, index] += step * known.any() * corrections[~known].sum()
    return density.weight * evidence

"""Empty cells, weights, and tables that are tiny, lopsided or wide."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    Situation,
    coin,
    named,
    normals,
    twice,
)


def special_code(rng):
    def draw(rows):
        months, chance = rng.integers(60, size=rows), rng.random(rows)
        months = np.select([chance < 0.04, chance < 0.08], [-9999, -8888], months)
        odds = np.select([months == -9999, months == -8888], [1.5, -3], -months / 20)
        return pd.DataFrame({"months": months}), coin(rng, odds)

    X, y = draw(40_000)
    return Situation(draw(5000), (X[X.months < 0], y[X.months < 0]))


def a_few_dozen_rows(rng):
    def draw(rows):
        X = pd.DataFrame(rng.choice(["yes", "no"], (rows, 3))).add_prefix("q")
        return X, coin(rng, 2 * ((X == "yes").sum(axis=1) - 1.5))

    return twice(draw, rng.integers(28, 45))


def two_months_of_frequencies(rng):
    effect = 1.5 * rng.normal(size=(5, 4, 6))

    def draw(rows):
        a, b, c = (rng.integers(size, size=rows) for size in effect.shape)
        return pd.DataFrame({"a": named("a", a), "b": named("b", b), "c": named("c", c)}), coin(
            rng, effect[a, b, c]
        )

    lines = pd.concat(
        X.assign(y=y).value_counts().reset_index() for X, y in (draw(50_000), draw(50_000))
    )
    return Situation(
        (lines[["a", "b", "c"]], lines.y.to_numpy(), lines["count"].to_numpy()), draw(10_000)
    )


def small_survey(rng):
    def draw(rows):
        return pd.DataFrame(rng.choice(list("abc"), (rows, 6))).add_prefix("q"), rng.integers(
            2, size=rows
        )

    return Situation((*draw(40), rng.uniform(500, 4000, 40)), draw(3000))


def negatives_sampled_and_weighted_back(rng):
    def draw(rows):
        X = normals(rng, rows, 4).assign(site=named("s", rng.integers(10, size=rows)))
        return X, coin(rng, 1.2 * X.x0 + X.x1 * X.x2 - 3.5)

    X, y = draw(40_000)
    kept = (y == 1) | (rng.random(len(y)) < 0.05)
    return Situation((X[kept], y[kept], np.where(y[kept], 1.0, 20.0)), draw(10_000))


def older_rows_fade(rng):
    """Weights that decay with age and sum to one."""

    def draw(rows):
        X = normals(rng, rows, 3).assign(plan=rng.choice(["basic", "plus", "pro"], rows))
        return X, coin(rng, 1.5 * X.x0 - X.x1 + (X.plan == "pro"))

    weights = 0.999 ** np.arange(3000)[::-1]
    return Situation((*draw(3000), weights / weights.sum()), draw(3000))


def a_published_cross_table(rng):
    """A dozen lines of counts, as a yearbook prints them."""
    effect = rng.normal(size=(3, 2)) + np.array([[-2], [0], [2]])

    def draw(rows):
        age, smokes = rng.integers(3, size=rows), rng.integers(2, size=rows)
        X = pd.DataFrame(
            {
                "age": np.array(["young", "middle", "old"])[age],
                "smokes": np.array(["no", "yes"])[smokes],
            }
        )
        return X, coin(rng, effect[age, smokes])

    X, y = draw(20_000)
    lines = X.assign(y=y).value_counts().reset_index()
    return Situation(
        (lines[["age", "smokes"]], lines.y.to_numpy(), lines["count"].to_numpy()), draw(3000)
    )


def five_specimens_of_each_species(rng):
    centres = 2.5 * rng.normal(size=(6, 4))

    def draw(rows):
        y = np.arange(rows) * 6 // rows
        return (normals(rng, rows, 4) + centres[y]).round(1), y

    return twice(draw, 30)


def many_assays_on_few_patients(rng):
    def draw(rows):
        y, X = np.arange(rows) % 2, normals(rng, rows, 200)
        X.iloc[:, :12] += 1.1 * y[:, None]
        return X, y

    return twice(draw, 60, 1000)


def two_dozen_frauds(rng):
    def draw(rows):
        y = (rng.random(rows) < 0.02).astype(int)
        X = normals(rng, rows, 5).assign(
            abroad=np.where(rng.random(rows) < 0.03 + 0.7 * y, "yes", "no")
        )
        return X.assign(x0=X.x0 + 2.5 * y), y

    return twice(draw, 1200, 10_000)


def a_field_added_late(rng):
    """The best column is filled in the last sixth of training, and in all that follows."""

    def draw(rows, filled):
        X = normals(rng, rows, 4)
        y = coin(rng, 2.5 * X.x0 + 0.7 * X.x1)
        return X.assign(x0=X.x0.mask(np.arange(rows) < rows * (1 - filled)), notes=np.nan), y

    return Situation(draw(4000, 1 / 6), draw(3000, 1))


def tests_ordered_when_worried(rng):
    def draw(rows):
        y = (rng.random(rows) < 0.2).astype(int)
        X = normals(rng, rows, 25) + 0.8 * y[:, None] * (np.arange(25) < 6)
        return X.mask(rng.random(X.shape) > 0.1 + 0.12 * y[:, None]).round(2), y

    return twice(draw, 2500)


def questionnaire_with_branches(rng):
    def draw(rows):
        owns, mood = rng.random(rows) < 0.4, rng.normal(size=rows)
        X = pd.DataFrame(
            (3 + mood[:, None] + rng.normal(size=(rows, 12))).round().clip(1, 5)
        ).add_prefix("q")
        X = X.mask(rng.random(X.shape) < 0.05, 99)
        X.loc[~owns, X.columns[6:]] = np.nan
        return X.assign(owns=np.where(owns, "yes", "no")), coin(rng, 1.5 * mood + owns - 0.5)

    return twice(draw, 350)


def negatives_sampled_down(rng):
    """One non-click in fifty is kept, with a weight of 50."""
    site = 0.8 * rng.normal(size=40)

    def draw(rows):
        code, X = rng.integers(40, size=rows), normals(rng, rows, 3)
        return X.assign(site=named("s", code)), coin(rng, 1.5 * X.x0 + site[code] - 4)

    X, y = draw(60_000)
    keep = (y == 1) | (rng.random(len(y)) < 0.02)
    return Situation(
        (X[keep].reset_index(drop=True), y[keep], np.where(y[keep], 1.0, 50.0)), draw(15_000)
    )


def weighted_by_exposure(rng):
    """Weights from 0.001 to 1, unrelated to the label, on few distinct profiles."""
    effect = rng.normal(size=(3, 6))

    def draw(rows):
        codes = rng.integers(6, size=(3, rows))
        X = pd.DataFrame(
            {
                name: named(name[0], c)
                for name, c in zip(("region", "vehicle", "band"), codes, strict=True)
            }
        )
        return X, coin(rng, sum(e[c] for e, c in zip(effect, codes, strict=True)) - 1.5)

    return Situation((*draw(3000), rng.beta(0.6, 1.2, 3000).clip(0.001)), draw(4000))


def five_specimens_a_species(rng):
    centres = 2 * rng.normal(size=(8, 5))

    def draw(rows):
        y = np.arange(rows) % 8
        return (normals(rng, rows, 5) + centres[y] + 20).round(1), y

    return twice(draw, 40, 2000)


def failure_modes_with_a_few_cases(rng):
    """One common class, and rare ones of 3 to 60 rows, each with a plain signature."""
    sizes, centres = np.array([1500, 60, 25, 12, 6, 3]), np.r_[np.zeros((1, 6)), 5 * np.eye(6)[:5]]

    def draw(times):
        y = rng.permutation(np.arange(6).repeat(sizes * times))
        return normals(rng, len(y), 6) + centres[y], y

    return twice(draw, 1, 4)


def gene_panel(rng):
    """Ninety samples and 1,500 genes, of which 25 differ."""

    def draw(rows):
        y = np.arange(rows) % 2
        return normals(rng, rows, 1500) + 1.0 * y[:, None] * (np.arange(1500) < 25), y

    return twice(draw, 90, 500)


def one_hot_baskets(rng):
    """Three hundred 0/1 columns, with a few items a row, so that many rows are equal by chance."""
    popular = 0.6 / np.arange(2, 302)
    rates = (popular * rng.lognormal(0, 1, (3, 300))).clip(max=0.8)

    def draw(rows):
        y = rng.integers(3, size=rows)
        return pd.DataFrame((rng.random((rows, 300)) < rates[y]) * 1).add_prefix("item"), y

    return twice(draw, 2500, 2000)

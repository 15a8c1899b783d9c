"""Empty cells, weights, redundant columns, and tables that are tiny, lopsided or wide."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    Situation,
    choose,
    coin,
    later,
    named,
    noisy,
    normals,
    twice,
    words,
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


def code_name_and_group_of_a_product(rng):
    effect, names = rng.normal(size=60), words(rng, 60)

    def draw(rows):
        product, X = rng.integers(60, size=rows), normals(rng, rows, 2)
        X = X.assign(sku=4000 + 7 * product, product=names[product], aisle=named("a", product // 6))
        return X, coin(rng, effect[product] + X.x0)

    return twice(draw, 3000)


def weather_in_two_systems_of_units(rng):
    def draw(rows):
        celsius, wind = rng.normal(12, 8, rows).round(1), rng.gamma(3, 5, rows).round(1)
        X = pd.DataFrame(
            {"celsius": celsius, "fahrenheit": (1.8 * celsius + 32).round(), "kmh": wind}
        )
        X = X.assign(mph=(wind / 1.609).round(1), knots=(wind / 1.852).round())
        return X, coin(rng, (wind - 15) / 6 - (celsius - 12) / 6)

    return twice(draw, 500)


def dummies_with_the_first_level_dropped(rng):
    sizes = {"job": 25, "region": 12, "plan": 4}
    effects = {name: rng.normal(size=size) for name, size in sizes.items()}

    def draw(rows):
        codes = {name: rng.integers(size, size=rows) for name, size in sizes.items()}
        X = pd.DataFrame(
            {f"{n}_{level}": (codes[n] == level) * 1 for n in sizes for level in range(1, sizes[n])}
        )
        return X, coin(rng, sum(effects[name][codes[name]] for name in sizes))

    return twice(draw, 2500)


def shares_that_sum_to_a_hundred(rng):
    """The texture of a soil follows from its sand, silt and clay."""

    def draw(rows):
        sand, _, clay = (100 * rng.dirichlet([2, 2, 2], rows)).round().T
        texture = np.select([clay > 40, sand > 65, sand + clay < 45, clay > 25], [0, 1, 2, 3], 4)
        return pd.DataFrame({"sand": sand, "silt": 100 - sand - clay, "clay": clay}), noisy(
            rng, texture, 5, 0.03
        )

    return twice(draw, 1000)


def rating_items_beside_their_total(rng):
    def draw(rows):
        mood = rng.normal(size=rows)
        X = (3 + mood[:, None] + 0.8 * normals(rng, rows, 20)).round().clip(1, 5).astype(int)
        return X.assign(total=X.sum(axis=1), band=named("b", X.sum(axis=1) // 20)), coin(
            rng, 1.5 * mood
        )

    return twice(draw, 300)


def balanced_weights_on_three_classes(rng):
    """The weights make the classes equally common, as they are in the next rows."""
    centres = rng.normal(size=(3, 4))

    def draw(rows, shares):
        y = rng.choice(3, rows, p=shares)
        return normals(rng, rows, 4) + centres[y], y

    X, y = draw(4000, [0.9, 0.08, 0.02])
    return Situation((X, y, (4000 / 3 / np.bincount(y))[y]), draw(3000, None))


def invoices_weighted_by_their_amount(rng):
    def draw(rows):
        X = normals(rng, rows, 5)
        return X, coin(rng, X.x0 + 0.7 * X.x1 - 1)

    return Situation((*draw(3000), rng.lognormal(6, 1.5, 3000).round(2)), draw(3000))


def deaths_and_survivors_by_age(rng):
    """A life table: two lines for each age and sex, with counts in the thousands."""

    def draw(rows):
        X = pd.DataFrame({"age": rng.integers(40, 100, rows), "sex": rng.choice(["F", "M"], rows)})
        return X, coin(rng, (X.age - 95) / 9 + 0.5 * (X.sex == "M"))

    X, y = draw(300_000)
    lines = X.assign(y=y).value_counts().sort_index().reset_index()
    return Situation(
        (lines[["age", "sex"]], lines.y.to_numpy(), lines["count"].to_numpy()), draw(10_000)
    )


def sixteen_runs_of_a_factorial(rng):
    levels = pd.DataFrame(
        [[(run >> bit & 1) * 2 - 1 for bit in range(4)] for run in range(16)]
    ).add_prefix("factor")
    again = pd.concat([levels] * 100, ignore_index=True)
    return Situation(
        (levels, (levels.factor0 > 0).to_numpy() * 1), (again, coin(rng, 4 * again.factor0))
    )


def spectra_of_a_hundred_oils(rng):
    """Two hundred neighbouring wavelengths, ruled by a baseline that says nothing."""
    peaks = np.exp(-(((np.arange(200) - rng.uniform(20, 180, (5, 1))) / 12) ** 2))

    def draw(rows):
        y, amounts = np.arange(rows) % 2, rng.normal(size=(rows, 5))
        amounts[:, 0] += 2.5 * y
        return 0.05 * normals(rng, rows, 200) + amounts @ peaks + 3 * rng.normal(size=(rows, 1)), y

    return twice(draw, 120, 2000)


def genotypes_of_small_effect(rng):
    frequency, effect = rng.uniform(0.05, 0.5, 300), 0.2 * rng.normal(size=300)

    def draw(rows):
        X = pd.DataFrame(rng.binomial(2, frequency, (rows, 300))).add_prefix("rs")
        return X, coin(rng, (X.to_numpy() - 2 * frequency) @ effect)

    return twice(draw, 1500)


def best_column_is_empty_for_new_applicants(rng):
    """Training always has the bureau's score, and a third of the next rows lack it."""

    def draw(rows, ahead):
        X = normals(rng, rows, 4)
        y = coin(rng, 1.5 * X.x0 + 0.7 * X.x1 - 1)
        return X.assign(x0=X.x0.mask(rng.random(rows) < ahead / 3)), y

    return later(draw)


def readings_below_the_limit_of_detection(rng):
    """Most readings stand at half the limit, and 999 means that the sample was spoilt."""

    def draw(rows):
        true = np.exp(normals(rng, rows, 4))
        X = true.round(2).mask(true < 1.5, 0.75).mask(rng.random((rows, 4)) < 0.03, 999)
        return X, coin(rng, 1.5 * np.log(true.x0) + np.log(true.x1) - 1)

    return twice(draw, 2000)


def wind_from_the_north(rng):
    """The direction wraps round at 360, and matters only when the wind is strong."""

    def draw(rows):
        X = pd.DataFrame(
            {"direction": rng.integers(360, size=rows), "speed": rng.gamma(2, 3, rows).round(1)}
        )
        return X, coin(rng, X.speed / 2.5 * np.cos(np.radians(X.direction)) - 1)

    return twice(draw, 2500)


def twenty_ordered_grades(rng):
    def draw(rows):
        X = normals(rng, rows, 5)
        merit = (X.x0 + X.x1 + 0.5 * X.x2 + 0.3 * rng.normal(size=rows)).to_numpy()
        return X, merit.argsort().argsort() * 20 // rows

    return twice(draw, 2000)


def next_stop_of_a_parcel(rng):
    """Sixty depots, each of which sends to three others."""
    routes = (np.arange(60)[:, None] + [1, 7, 23]) % 60

    def draw(rows):
        depot, X = rng.integers(60, size=rows), normals(rng, rows, 2)
        road = choose(rng, 2 * np.c_[X.x0, -X.x0, np.zeros(rows)])
        return X.assign(depot=named("D", depot)), routes[depot, road]

    return twice(draw, 5000)


def rare_alarm_set_off_by_any_limit(rng):
    """One batch in forty is held, whenever any of eight readings is out of bounds."""

    def draw(rows):
        X = normals(rng, rows, 8).round(2)
        return X, (X.abs() > 2.95).any(axis=1).to_numpy() * 1

    return twice(draw, 6000, 8000)

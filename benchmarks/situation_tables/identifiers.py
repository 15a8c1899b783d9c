"""Quantities and codes that look like identifiers, and one identifier."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    Situation,
    coin,
    later,
    named,
    noisy,
    normals,
    popular,
    twice,
)


def sorted_by_a_quantity(rng):
    name = rng.choice(["mileage", "sqft", "fico", "工资"])

    def draw(rows):
        value = np.sort(rng.integers(500, 200_000, rows))
        return normals(rng, rows, 1).assign(**{name: value}), coin(rng, (value - 100_000) / 25_000)

    return twice(draw, 2000)


def count_with_an_unlucky_name(rng):
    name = rng.choice(["cases", "lines", "records", "votes_no", "NO"])

    def draw(rows):
        value = rng.integers(5000, size=rows)
        return normals(rng, rows, 1).assign(**{name: value}), coin(rng, (value - 2500) / 600)

    return twice(draw, 1000)


def designed_grid(rng):
    X = pd.DataFrame(
        [(angle, speed) for angle in range(180) for speed in range(10, 30, 2)],
        columns=["angle", "v"],
    )
    return twice(lambda _: (X, coin(rng, 3 - abs(X.angle - 60) / 10 + (X.v - 20) / 5)), None)


def row_number_of_a_file_sorted_by_class(rng):
    """This one is an identifier, and the next file numbers its rows afresh."""
    centres, y, truth = rng.normal(size=(4, 5)), np.arange(400) // 100, rng.integers(4, size=3000)
    X, new = (normals(rng, len(labels), 5) + centres[labels] for labels in (y, truth))
    numbered = X.assign(n=np.arange(400) * 3), y
    return Situation(numbered, (new.assign(n=np.arange(3000) % 1200), truth), peer_ignores=("n",))


def account_number_tells_its_age(rng):
    """Accounts are numbered as they are opened, and come back; old ones leave less."""
    numbers = np.sort(rng.choice(900_000, 1500, replace=False)) + 100_000

    def draw(rows):
        number = rng.choice(numbers, rows)
        return normals(rng, rows, 2).assign(account=number), coin(rng, (number - 550_000) / 150_000)

    return twice(draw, 5000)


def exported_by_falling_revenue(rng):
    def draw(rows):
        revenue, X = np.sort(rng.lognormal(13, 1.2, rows).astype(int))[::-1], normals(rng, rows, 2)
        return X.assign(revenue=revenue), coin(rng, 2.5 * (np.log(revenue) - 14) + X.x0)

    return twice(draw, 600)


def one_row_for_each_dose(rng):
    """The dose rises in equal steps down the file, and the next batch uses the same range."""

    def draw(rows):
        dose = 5 * np.arange(1, 301) if rows == 300 else 5 * rng.integers(1, 301, rows)
        return normals(rng, rows, 1).assign(dose_mg=dose), coin(rng, (dose - 700) / 250)

    return twice(draw, 300)


def names_that_end_in_id(rng):
    def draw(rows):
        paid, acid, bid = (
            rng.integers(10**6, size=rows),
            rng.normal(5, 1, rows).round(4),
            rng.integers(10**5, size=rows),
        )
        X = pd.DataFrame(
            {
                "amount_paid": paid,
                "uric_acid": acid,
                "BID": bid,
                "number_of_views": rng.integers(10**6, size=rows),
            }
        )
        return X, coin(
            rng, (paid + X.number_of_views - 10**6) / 250_000 + acid - 5 + (bid - 50_000) / 25_000
        )

    return twice(draw, 1500)


def serial_numbers_of_a_bad_batch(rng):
    """Warranty claims: units of one stretch of production fail, and later claims are of the same
    production.
    """

    def draw(rows):
        serial, months = (
            rng.choice(200_000, rows, replace=False) + 7_000_000,
            rng.integers(1, 36, rows),
        )
        return pd.DataFrame({"serial": serial, "months": months}), coin(
            rng, 4 * (abs(serial - 7_080_000) < 20_000) - 3 + months / 24
        )

    return twice(draw, 3000)


def depth_log(rng):
    """One reading for each centimetre of a core. The next core crosses the same beds."""
    edges = np.sort(rng.integers(100, 1900, 7))

    def draw(_):
        depth = np.arange(1, 2001)
        bed = np.searchsorted(edges, depth + rng.integers(-10, 10)) % 3
        return pd.DataFrame(
            {"depth_cm": depth, "gamma": rng.normal(60 + 10 * bed, 15).round(1)}
        ), noisy(rng, bed, 3, 0.05)

    return twice(draw, None)


def one_row_a_dose(rng):
    """A titration, listed in rising order, with a threshold."""

    def draw(rows):
        dose = np.arange(1, rows + 1) * 5
        return pd.DataFrame({"dose": dose}), coin(rng, (dose - 300) / 30)

    frames, labels = zip(*(draw(120) for _ in range(20)), strict=True)
    return Situation(draw(120), (pd.concat(frames), np.concatenate(labels)))


def industry_codes_as_integers(rng):
    sector = rng.integers(10, 99, 400)
    code, risk = (
        sector * 100 + rng.integers(100, size=400),
        rng.normal(size=100)[sector] + rng.normal(size=400),
    )

    def draw(rows):
        kind, staff = popular(rng, 400, rows, 0.8), rng.zipf(1.7, rows).clip(max=5000)
        return pd.DataFrame({"sic": code[kind], "employees": staff}), coin(
            rng, risk[kind] - 0.4 * np.log(staff)
        )

    return twice(draw, 8000)


def diagnosis_codes_with_a_long_tail(rng):
    risk = 1.3 * rng.normal(size=3000)

    def draw(rows):
        codes = [popular(rng, 3000, rows, 1) for _ in range(3)]
        X = pd.DataFrame({f"dx{i}": named("I", c) for i, c in enumerate(codes)})
        X["dx2"] = X.dx2.mask(rng.random(rows) < 0.6)
        return X.assign(age=rng.integers(20, 95, rows)), coin(
            rng, risk[codes[0]] + risk[codes[1]] / 2 - 1
        )

    return twice(draw, 8000)


def ports_and_round_amounts(rng):
    """A few exact values matter in a column whose other values are all different."""

    def draw(rows):
        port = np.where(
            rng.random(rows) < 0.5,
            rng.choice([22, 23, 80, 443, 445, 3389, 8080], rows),
            rng.integers(1024, 65536, rows),
        )
        is_round = rng.random(rows) < 0.12
        amount = np.where(
            is_round, rng.choice([50, 100, 200, 500], rows), rng.lognormal(4.5, 1, rows).round(2)
        )
        return pd.DataFrame({"port": port, "amount": amount}), coin(
            rng, 4 * np.isin(port, [23, 445, 3389]) + 3 * is_round - 3
        )

    return twice(draw, 6000)


def timestamps_in_seconds_beside_a_duration(rng):
    def draw(rows, ahead):
        start = 1_700_000_000 + 10**7 * ahead + np.sort(rng.integers(10**7, size=rows))
        seconds, X = rng.lognormal(5, 1, rows).astype(int), normals(rng, rows, 2)
        return X.assign(started=start, ended=start + seconds, seconds=seconds), coin(
            rng, np.log1p(seconds) - 5 + X.x0
        )

    return later(draw)


def class_rank_of_applicants(rng):
    """A rank holds each number from 1 to n once, like a row number, and is what decides."""

    def draw(rows):
        rank = rng.permutation(rows) + 1
        return normals(rng, rows, 2).assign(rank=rank), coin(rng, (600 - rank) / 150)

    return twice(draw, 1500, 1500)


def kilometre_posts_along_a_pipeline(rng):
    """One row for each post, in order, and the same posts are inspected again."""
    corrosion = np.convolve(rng.normal(size=3000), np.ones(200) / 8, "same")

    def draw(rows):
        X = normals(rng, rows, 2).assign(km=np.arange(rows) / 10)
        return X, coin(rng, corrosion + 0.5 * X.x0)

    return twice(draw, 3000)

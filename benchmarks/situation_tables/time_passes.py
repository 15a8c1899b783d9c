"""Rows that come later than the training rows."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    Situation,
    coin,
    dates,
    later,
    named,
    normals,
)


def days_with_their_own_luck(rng):
    """Each day has its weather, and training ends in a calm spell."""
    luck = np.convolve(rng.normal(size=400), np.ones(5) / 2.2, "same")
    luck[262:270] = -2

    def draw(first, last, rows):
        day, X = np.sort(rng.integers(first, last, rows)), normals(rng, rows, 3)
        date = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, unit="D")
        return X.assign(date=date), coin(rng, X.x0 + luck[day] - 1)

    return Situation(draw(0, 270, 20_000), draw(270, 400, 8000), peer_ignores=("date",))


def age_and_birth_year(rng):
    def draw(rows, years_on):
        age, X = rng.integers(18, 80, rows), normals(rng, rows, 2)
        return X.assign(age=age, birth_year=2025 + years_on - age), coin(
            rng, (age - 45) / 15 + X.x0 * X.x1 + X.x0
        )

    return later(draw)


def total_with_a_fee_that_rises(rng):
    def draw(rows, rises):
        X = (100 + 20 * normals(rng, rows, 3)).round(2)
        odds = (X.x0 - X.x1) / 10 + (X.x2 - 100) * (X.x0 - 100) / 400
        return X.assign(total=X.sum(axis=1) + 5 + 5 * rises), coin(rng, odds)

    return later(draw)


def ordered_and_due(rng):
    def draw(rows, next_quarter):
        day = 365 + rng.integers(90, size=rows) if next_quarter else rng.integers(365, size=rows)
        lead, X = rng.integers(1, 30, rows), normals(rng, rows, 2)
        ordered = pd.Timestamp("2023-01-01") + pd.to_timedelta(day, unit="D")
        X = X.assign(ordered=ordered, due=ordered + pd.to_timedelta(lead, unit="D"), lead=lead)
        return X, coin(rng, (lead - 15) / 5 + 2 * X.x0 * X.x1)

    return later(draw)


def steady_growth(rng):
    def draw(first, last, rows):
        day, X = np.sort(rng.integers(first, last, rows)), normals(rng, rows, 2)
        return X.assign(date=dates(day)), coin(rng, X.x0 + (day - 365) / 180)

    return Situation(draw(0, 730, 6000), draw(730, 820, 3000))


def weekends_and_evenings(rng):
    """The classic model and the peer see only the instant, so this asks for no harm from it."""

    def draw(first, last, rows):
        day, X = np.sort(rng.uniform(first, last, rows)), normals(rng, rows, 2)
        when = dates(day).floor("s")
        return X.assign(created_at=when), coin(
            rng, X.x0 + 1.5 * (when.dayofweek > 4) + (when.hour > 17) - 1
        )

    return Situation(draw(0, 120, 6000), draw(120, 180, 3000), peer_ignores=("created_at",))


def birth_dates_and_a_new_year(rng):
    """The date of birth counts, and so does a year held as a number, which goes on to a new
    value.
    """

    def draw(rows, next_year):
        born, X = rng.integers(-25_000, -7000, rows), normals(rng, rows, 2)
        year = np.full(rows, 2025) if next_year else np.sort(rng.integers(2019, 2025, rows))
        return X.assign(born=dates(born), year=year), coin(rng, (born + 16_000) / 4000 + X.x0 - 1)

    return later(draw)


def prices_inflate(rng):
    def draw(rows, next_year):
        income = rng.lognormal(10.5, 0.5, rows)
        share, rise = rng.beta(3, 6, rows), 1 + 0.08 * next_year
        X = pd.DataFrame(
            {
                "income": income * rise,
                "rent": income * share * rise,
                "left": income * (1 - share) * rise,
            }
        )
        return X.round(), coin(rng, 12 * (share - 0.4))

    return later(draw)


def new_app_versions(rng):
    """A category that follows the calendar: every later row has a value that training never saw."""
    luck = 0.5 * rng.normal(size=16)

    def draw(rows, afterwards):
        version, X = (
            np.sort(rng.integers(12, 16, rows) if afterwards else rng.integers(12, size=rows)),
            normals(rng, rows, 3),
        )
        return X.assign(version=named("v3.", version)), coin(
            rng, X.x0 + X.x1 * X.x2 + luck[version]
        )

    return later(draw)


def a_column_added_halfway(rng):
    """The best column is empty in the older rows, and filled from then on."""

    def draw(rows, afterwards):
        X = normals(rng, rows, 3)
        y = coin(rng, 2.5 * X.x0 + X.x1)
        return X.assign(x0=X.x0.where((np.arange(rows) > 0.8 * rows) | bool(afterwards))), y

    return later(draw)


def a_supplier_stops_sending_a_score(rng):
    def draw(rows, stopped):
        X = normals(rng, rows, 4)
        risk = X.x0 + X.x1 - X.x2
        return X.assign(
            score=np.nan if stopped else (600 + 40 * risk + rng.normal(0, 8, rows)).round()
        ), coin(rng, 1.3 * risk)

    situation = later(draw)
    situation.peer_ignores = ("score",)
    return situation


def loans_and_incomes_rise(rng):
    """Only the ratio of loan to income matters, and both rise by a quarter."""

    def draw(rows, years_on):
        income = rng.lognormal(10.5, 0.5, rows) * 1.25**years_on
        ratio = rng.lognormal(1, 0.3, rows)
        return pd.DataFrame({"income": income.round(-2), "loan": (income * ratio).round(-3)}), coin(
            rng, 2 * (ratio - 3.3)
        )

    return later(draw)


def three_seasons_of_bookings(rng):
    def draw(first, last, rows):
        day, lead = np.sort(rng.integers(first, last, rows)), rng.integers(200, size=rows)
        date = dates(day, "2021-01-01")
        odds = (
            1.5 * np.sin(2 * np.pi * day / 365.25) + 1.0 * (date.dayofweek >= 5) + lead / 100 - 1.5
        )
        return pd.DataFrame(
            {"arrival": date, "lead": lead, "month": date.month, "weekday": date.dayofweek}
        ), coin(rng, odds)

    return Situation(draw(0, 1095, 7000), draw(1095, 1460, 3000), peer_ignores=("arrival",))


def a_policy_changed(rng):
    """Approval became stricter for good, two thirds of the way through."""

    def draw(first, last, rows):
        day, X = np.sort(rng.integers(first, last, rows)), normals(rng, rows, 3)
        return X.assign(applied=dates(day, "2023-01-01")), coin(
            rng, 1.5 * X.x0 + 1.5 - 3 * (day > 400)
        )

    return Situation(draw(0, 600, 6000), draw(600, 700, 3000))


def unripe_labels(rng):
    """The newest loans have had no time to default, and `months_on_book` says so."""

    def draw(rows, today):
        day, X = rng.integers(today - 900, today, rows), normals(rng, rows, 3)
        months = (today - day) // 30
        return X.assign(opened=dates(day, "2021-01-01"), months_on_book=months), coin(
            rng, X.x0 + np.minimum(months, 12) / 3 - 5
        )

    return Situation(draw(6000, 900), draw(4000, 1265), peer_ignores=("opened",))


def app_versions_roll_on(rng):
    """Next month has versions that training never saw, and an epoch timestamp."""
    bug = 0.4 * rng.normal(size=40)

    def draw(first, last, rows):
        day, X = np.sort(rng.uniform(first, last, rows)), normals(rng, rows, 3)
        version = (day // 14 - rng.integers(2, size=rows)).clip(0).astype(int)
        X = X.assign(version=named("v4.", version), ts=(1_700_000_000 + day * 86400).astype(int))
        return X, coin(rng, X.x0 - X.x1 + bug[version] - 1)

    return Situation(draw(0, 200, 6000), draw(215, 260, 3000), peer_ignores=("ts", "version"))


def machine_with_lasting_faults(rng):
    """Minute readings. The state lasts for hours, and ambient values wander without meaning."""

    def draw(first, rows):
        y = (rng.random(rows // 60) < 0.35).astype(int).repeat(60)
        X = pd.DataFrame({"vibration": rng.normal(1.2 * y, 1), "current": rng.normal(0.6 * y, 1)})
        for name in ("ambient", "humidity"):
            X[name] = np.convolve(rng.normal(size=rows + 299), np.ones(300) / 17, "valid").round(3)
        return X.assign(
            at=pd.Timestamp("2024-03-01") + pd.to_timedelta(first + np.arange(rows), unit="min")
        ), y

    return Situation(draw(0, 6000), draw(6000, 6000), peer_ignores=("at", "ambient", "humidity"))


def one_year_of_frost_then_the_next(rng):
    def draw(rows, years_on):
        day, X = np.sort(rng.integers(365, size=rows)), normals(rng, rows, 2)
        X = X.assign(date=dates(day + 365 * years_on, "2022-01-01"), month=day // 31 + 1)
        return X, coin(rng, 2 * np.cos(2 * np.pi * day / 365) + X.x0 - 1)

    return Situation(draw(5000, 0), draw(4000, 1), peer_ignores=("date",))


def year_and_quarter_as_a_label(rng):
    """Every next row has a quarter that training never saw."""
    mood = 0.4 * rng.normal(size=12)

    def draw(rows, ahead):
        quarter, X = (
            np.sort(rng.integers(*((8, 12) if ahead else (0, 8)), rows)),
            normals(rng, rows, 3),
        )
        X = X.assign(
            period=[f"{2021 + q // 4}Q{q % 4 + 1}" for q in quarter],
            yyyyq=20211 + quarter // 4 * 10 + quarter % 4,
        )
        return X, coin(rng, X.x0 - X.x1 + mood[quarter])

    return later(draw)


def running_hours_of_one_compressor(rng):
    """The meter only rises, and what matters is the time since the last service."""

    def draw(rows, ahead):
        hours, X = (
            3 * (np.arange(rows) + 5000 * ahead) + rng.integers(3, size=rows),
            normals(rng, rows, 2),
        )
        return X.assign(meter=hours, since_service=hours % 2000), coin(
            rng, hours % 2000 / 500 - 3 + X.x0
        )

    return later(draw)


def a_promotion_in_the_last_fortnight(rng):
    """A flag marks the promotions, and the latest ends with the training rows."""

    def draw(rows, ahead):
        day, X = (
            np.sort(rng.integers(*((300, 400) if ahead else (0, 300)), rows)),
            normals(rng, rows, 2),
        )
        promotion = (day % 150 >= 136) * 1
        return X.assign(date=dates(day, "2023-02-01"), promotion=promotion), coin(
            rng, X.x0 + 2.5 * promotion - 1.5
        )

    return Situation(draw(6000, 0), draw(4000, 1), peer_ignores=("date",))


def lagged_readings_of_a_river(rng):
    """Each row repeats most of the row before, moved along by one column."""
    level = np.convolve(rng.normal(size=7100), 0.9 ** np.arange(60), "valid")
    X = pd.DataFrame({f"lag{lag}": level[12 - lag : 7012 - lag] for lag in range(1, 13)}).round(2)
    y = (level[14:7014] > 2) * 1
    return Situation((X[:3000], y[:3000]), (X[3000:].reset_index(drop=True), y[3000:]))

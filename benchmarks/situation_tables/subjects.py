"""Subjects that come back, and strangers."""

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
    popular,
    subjects,
    twice,
    visits,
)


def postcode_decides_zone(rng):
    zones = rng.integers(4, size=rng.integers(50, 600))

    def draw(rows):
        code = rng.integers(len(zones), size=rows)
        return pd.DataFrame({"zip": named("z", code)}), zones[code]

    return twice(draw, 6000)


def payee_decides_category(rng):
    payees = rng.integers(200, 600)
    category, city, usual = (
        rng.integers(8, size=payees),
        rng.integers(40, size=payees),
        rng.lognormal(3, 1, payees),
    )
    popularity = 1 / np.arange(1, payees + 1) ** 0.7

    def draw(rows):
        payee = rng.choice(payees, rows, p=popularity / popularity.sum())
        amount = (usual[payee] * rng.lognormal(0, 0.3, rows)).round(2)
        X = pd.DataFrame(
            {"payee": named("p", payee), "city": named("c", city[payee]), "amount": amount}
        )
        return X, noisy(rng, category[payee], 8, 0.05)

    return twice(draw, 6000)


def recurring_id(rng):
    name, rates = rng.choice(["product_id", "store_id", "customer_id"]), rng.beta(0.2, 0.2, 300)

    def draw(rows):
        code = rng.integers(300, size=rows)
        return normals(rng, rows, 1).assign(**{name: named("P", code)}), (
            rng.random(rows) < rates[code]
        ) * 1

    return twice(draw, 10_000)


def store_by_season(rng):
    """The subject matters only together with another column."""
    level, slope = 2 * rng.normal(size=(2, 60))

    def draw(rows):
        store, X = rng.integers(60, size=rows), normals(rng, rows, 2)
        return X.assign(store_id=named("S", store)), coin(rng, level[store] + slope[store] * X.x0)

    return twice(draw, 20_000)


def exact_copies(rng):
    return subjects(rng, 400, rng.integers(5, 15), lambda X: X)


def monthly_snapshots(rng):
    return subjects(rng, 800, rng.integers(3, 13), lambda X: X.assign(x7=rng.normal(size=len(X))))


def long_snapshots_half_changing(rng):
    def observe(X):
        return pd.concat([X.iloc[:, :4], normals(rng, len(X), 8).iloc[:, 4:]], axis=1)

    return subjects(rng, 200, 40, observe)


def repeated_measurements(rng):
    error = rng.uniform(0.01, 0.06)
    return subjects(rng, 400, 8, lambda X: X + error * rng.normal(size=X.shape))


def patients_with_uneven_visits(rng):
    """Most come once or twice, a few come dozens of times, and each has a risk of their own."""

    def people(count):
        age, height = rng.integers(20, 90, count), rng.normal(170, 9, count).round(1)
        return pd.DataFrame(
            {
                "age": age,
                "height": height,
                "weight": rng.normal(78, 14, count).round(1),
                "sex": rng.choice(["f", "m"], count),
                "own": 2.5 * rng.normal(size=count),
            }
        )

    def observe(X):
        pulse = rng.normal(75, 10, len(X)).round()
        return X.drop(columns="own").assign(pulse=pulse), coin(
            rng, (X.age - 55) / 15 + (pulse - 75) / 10 + X.own
        )

    return visits(people, observe, 900, np.minimum(rng.zipf(1.7, 900), 50))


def orders_of_several_lines(rng):
    """An order is returned whole, and its lines share the customer's details."""

    def people(count):
        total, days = rng.lognormal(4, 0.8, count).round(2), rng.integers(1, 15, count)
        return pd.DataFrame(
            {
                "order_no": named("SO-", rng.choice(10**7, count, replace=False)),
                "total": total,
                "days": days,
                "channel": rng.choice(["web", "app", "shop"], count),
                "returned": coin(rng, np.log(total) - 4.5 + (days - 7) / 4),
            }
        )

    def observe(X):
        return X.drop(columns="returned").assign(
            item=named("i", rng.integers(30, size=len(X)))
        ), X.returned.to_numpy()

    return visits(people, observe, 1200, rng.integers(1, 7, 1200))


def machines_with_sensor_offsets(rng):
    """Few subjects of many rows: a reading matters, and so does the machine."""
    offset, wear = rng.normal(size=(25, 4)), 1.5 * rng.normal(size=25)

    def draw(rows):
        machine, X = rng.integers(25, size=rows), normals(rng, rows, 4)
        return X + 3 * offset[machine], coin(rng, 1.5 * X.x0 + wear[machine])

    return twice(draw, 5000)


def integer_store_numbers(rng):
    """The codes are numbers, and their order means nothing."""
    codes = rng.choice(np.arange(1000, 9999), 120, replace=False)
    level = 2 * rng.normal(size=120)

    def draw(rows):
        store, X = rng.integers(120, size=rows), normals(rng, rows, 2)
        return X.assign(store_no=codes[store]), coin(rng, level[store] + X.x0)

    return twice(draw, 8000)


def users_and_items(rng):
    taste, appeal = 1.5 * rng.normal(size=500), 1.5 * rng.normal(size=200)

    def draw(rows):
        user, item = popular(rng, 500, rows, 0.6), popular(rng, 200, rows)
        return pd.DataFrame({"user_id": named("u", user), "item_id": named("i", item)}), coin(
            rng, taste[user] + appeal[item]
        )

    return twice(draw, 10_000)


def price_list(rng):
    """The price gives the product away, and the product decides the department."""
    price, department = rng.lognormal(3, 1, 150).round(2), rng.integers(5, size=150)

    def draw(rows):
        product = popular(rng, 150, rows, 0.5)
        return pd.DataFrame({"price": price[product], "units": rng.integers(1, 6, rows)}), noisy(
            rng, department[product], 5, 0.03
        )

    return twice(draw, 5000)


def addresses_with_coordinates(rng):
    """Deliveries go to the same buildings again, and some buildings are hard to get into."""

    def people(count):
        north, east = rng.uniform(size=(2, count))
        return pd.DataFrame(
            {
                "lat": (31 + north).round(5),
                "lon": (121 + east).round(5),
                "own": 4 * (north - 0.5) + 2.5 * rng.normal(size=count),
            }
        )

    def observe(X):
        hour = rng.integers(8, 21, len(X))
        return X.drop(columns="own").assign(hour=hour), coin(rng, X.own + (hour - 14) / 4)

    return visits(people, observe, 500, rng.integers(6, 14))


def routes_between_cities(rng):
    """Neither end says much; the pair does."""
    delay = 2 * rng.normal(size=(18, 18))

    def draw(rows):
        start, end = rng.integers(18, size=(2, rows))
        return normals(rng, rows, 1).assign(origin=named("A", start), dest=named("A", end)), coin(
            rng, delay[start, end]
        )

    return twice(draw, 10_000)


def senders_mostly_seen_once(rng):
    """Half of the mail comes from addresses that never write again."""
    spammer = rng.integers(2, size=150)

    def draw(rows):
        regular, sender = rng.random(rows) < 0.5, popular(rng, 150, rows, 0.5)
        y = np.where(regular, noisy(rng, spammer[sender], 2, 0.04), rng.integers(2, size=rows))
        address = [
            f"user{code}@example.com"
            for code in np.where(regular, sender, rng.integers(1000, 10**9, rows))
        ]
        return pd.DataFrame({"email": address, "links": rng.poisson(1 + y)}), y

    return twice(draw, 5000)


def clinic_no_shows(rng):
    """Most patients come once and a few come often.

    Each has a habit, and each visit its own label.
    """

    def people(count):
        ids = named("MRN", rng.choice(10**7, count, replace=False))
        return pd.DataFrame(
            {
                "patient": ids,
                "age": rng.integers(18, 90, count),
                "habit": 1.5 * rng.normal(size=count),
            }
        )

    def visit(who):
        wait = rng.integers(60, size=len(who))
        return who[["patient", "age"]].assign(wait=wait), coin(
            rng, who.habit - who.age / 40 + wait / 30
        )

    return visits(people, visit, 1200, np.minimum(rng.zipf(1.6, 1200), 40))


def pupils_with_numeric_ids(rng):
    """The id is a six-digit integer, whose size means nothing."""
    ids, ability, hardness = (
        rng.choice(900_000, 150, replace=False) + 100_000,
        1.5 * rng.normal(size=150),
        rng.normal(size=80),
    )

    def draw(rows):
        pupil, item = rng.integers(150, size=rows), rng.integers(80, size=rows)
        return pd.DataFrame({"student_id": ids[pupil], "item_id": item + 1}), coin(
            rng, ability[pupil] - hardness[item]
        )

    return twice(draw, 9000)


def herd_with_growing_calves(rng):
    """No id. Birth weight, breed and dam's yield are fixed; age and weight grow."""

    def people(count):
        who = pd.DataFrame(
            {
                "birth_kg": rng.normal(40, 5, count).round(1),
                "dam_yield": rng.integers(5000, 12000, count),
                "breed": named("b", rng.integers(4, size=count)),
            }
        )
        return who.assign(y=coin(rng, (who.birth_kg - 40) / 5 + (who.breed == "b0")))

    def visit(who):
        age = rng.integers(10, 300, len(who))
        return who.drop(columns="y").assign(
            age=age, kg=(who.birth_kg + 0.8 * age + rng.normal(0, 8, len(who))).round()
        ), who.y.to_numpy()

    return visits(people, visit, 300, 10)


def voice_recordings(rng):
    """Sixty speakers, twenty noisy takes each, and one diagnosis a speaker."""

    def people(count):
        y = np.arange(count) % 2
        who = normals(rng, count, 16)
        who.iloc[:, :4] += 0.8 * y[:, None]
        return who.assign(y=y)

    def visit(who):
        return who.drop(columns="y") + 0.3 * rng.normal(size=(len(who), 16)), who.y.to_numpy()

    return visits(people, visit, 60, 20)


def order_lines(rng):
    """An order's lines share its fields and its label. Every order that comes next is new."""

    def orders(count):
        who = pd.DataFrame(
            {
                "order_total": rng.lognormal(4, 1, count).round(2),
                "hour": rng.integers(24, size=count),
                "channel": named("c", rng.integers(3, size=count)),
            }
        )
        return who, coin(rng, np.log(who.order_total) - 5 + (who.channel == "c1"))

    def lines(count, first):
        who, y = orders(count)
        index = np.arange(count).repeat(rng.integers(1, 9, count))
        X = who.iloc[index].reset_index(drop=True)
        return X.assign(order_no=first + index, sku=named("K", popular(rng, 300, len(X), 1))), y[
            index
        ]

    return Situation(
        lines(1200, 50_000), lines(900, 51_200), peer_ignores=("order_no", "order_total")
    )


def football_fixtures(rng):
    strength = rng.normal(size=24)

    def draw(rows):
        home = rng.integers(24, size=rows)
        away = (home + rng.integers(1, 24, rows)) % 24
        gap = strength[home] - strength[away] + 0.3
        return pd.DataFrame({"home": named("T", home), "away": named("T", away)}), choose(
            rng, np.c_[gap, 0 * gap, -gap]
        )

    return twice(draw, 1100)


def sellers_come_and_go(rng):
    """A third of next month's listings are by new sellers."""
    risk, city = 2 * rng.normal(size=900) - 1, rng.integers(50, size=900)

    def draw(rows, next_month):
        seller, X = rng.integers(600, size=rows) + 200 * next_month, normals(rng, rows, 3)
        return X.assign(seller_id=named("S", seller), city=named("c", city[seller])), coin(
            rng, risk[seller] + X.x0
        )

    return later(draw)


def wells_on_a_map(rng):
    """Fixed coordinates, sampled again and again, over a smooth plume."""

    def people(count):
        return pd.DataFrame(
            {
                "lat": rng.uniform(51, 52, count).round(4),
                "lon": rng.uniform(4, 5, count).round(4),
                "own": rng.normal(size=count),
            }
        )

    def visit(who):
        plume = 5 * np.exp(-((who.lat - 51.4) ** 2 + (who.lon - 4.6) ** 2) / 0.08) - 2
        return who[["lat", "lon"]].assign(rain=rng.gamma(2, 10, len(who)).round(1)), coin(
            rng, plume + who.own
        )

    return visits(people, visit, 400, 12)


def households_answer_alike(rng):
    """Members share their home's facts and its broadband contract, and differ in age."""

    def homes(count):
        X = normals(rng, count, 4).round(3).assign(rooms=rng.integers(1, 8, count))
        return X, coin(rng, 0.7 * X.x0 + 0.5 * X.x1 + (X.rooms - 4) / 4)

    def members(X, y, sizes):
        X = X.loc[X.index.repeat(sizes)].reset_index(drop=True)
        return X.assign(age=rng.integers(1, 90, len(X))), y.repeat(sizes)

    X, y = homes(900)
    return Situation(
        members(X, y, rng.integers(1, 7, 900)),
        members(X, y, 2),
        members(*homes(4000), 1),
        members(X, y, 1),
    )


def firms_with_yearly_accounts(rng):
    """Ratios wander slowly, and every year of a firm carries its one eventual fate."""

    def firms(count):
        X = normals(rng, count, 6)
        return X, coin(rng, 0.8 * X.x0 - 0.6 * X.x1 - 0.5)

    def accounts(X, y, years):
        walk = 0.05 * rng.normal(size=(len(X), years, 6)).cumsum(axis=1)
        values = (X.to_numpy()[:, None] + walk).reshape(-1, 6)
        return pd.DataFrame(values, columns=X.columns), y.repeat(years)

    X, y = firms(500)
    return Situation(
        accounts(X, y, 7), accounts(X, y, 2), accounts(*firms(4000), 1), accounts(X, y, 1)
    )


def adjusters_with_their_own_strictness(rng):
    """Half of next year's claims go to adjusters who have just been hired."""
    strictness = rng.normal(size=120)

    def draw(rows, next_year):
        adjuster, X = rng.integers(80, size=rows) + 40 * next_year, normals(rng, rows, 3)
        return X.assign(adjuster=named("A", adjuster)), coin(rng, X.x0 + strictness[adjuster])

    return later(draw)


def cars_of_catalogue_models(rng):
    """Four specifications repeat with the model of car, while each car has its own fate."""
    specifications, weakness = normals(rng, 150, 4).round(2), rng.normal(size=150)

    def draw(rows):
        model, age = rng.integers(150, size=rows), rng.integers(1, 20, rows)
        X = specifications.iloc[model].reset_index(drop=True)
        return X.assign(age=age), coin(rng, weakness[model] + (age - 10) / 5)

    return twice(draw, 7000)


def matched_cases_and_controls(rng):
    """Each case is paired with a control of the same age, height and clinic."""

    def draw(rows):
        pairs, y = rows // 2, np.arange(rows) % 2
        shared = {
            "age": rng.uniform(30, 80, pairs).round(1),
            "height": rng.normal(170, 9, pairs).round(1),
        }
        shared["clinic"] = named("c", rng.integers(30, size=pairs))
        X = pd.DataFrame({name: np.repeat(values, 2) for name, values in shared.items()})
        return X.assign(exposure=rng.normal(0.8 * y), smoker=coin(rng, y - 1.0)), y

    return twice(draw, 1200)

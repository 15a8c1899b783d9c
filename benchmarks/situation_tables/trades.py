"""Everyday tables from many trades."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    Situation,
    choose,
    coin,
    dates,
    named,
    noisy,
    normals,
    twice,
    words,
)


def delivered_after_the_promised_day(rng):
    def draw(rows, a, b):
        promised, late = rng.integers(a, b, rows), rng.integers(-4, 5, rows)
        return normals(rng, rows, 2).assign(
            promised=dates(promised), delivered=dates(promised + late)
        ), coin(rng, 3.0 * (late > 0) - 2)

    return Situation(draw(5000, 0, 500), draw(3000, 500, 600))


def payday_at_the_end_of_the_month(rng):
    def draw(rows, a, b):
        X = normals(rng, rows, 3).assign(debit=dates(rng.integers(a, b, rows)))
        return X, coin(rng, X.x0 + 2.5 * X.debit.dt.day.between(18, 24) - 2)

    return Situation(draw(5000, 0, 540), draw(3000, 540, 630))


def last_complaint_mostly_empty(rng):
    def draw(rows):
        ago, has = rng.integers(0, 700, rows), rng.random(rows) < 0.15
        X = normals(rng, rows, 3).assign(complained=pd.Series(dates(700 - ago)).where(has))
        return X, coin(rng, X.x0 - 2 + has * 5 * np.exp(-ago / 200))

    return twice(draw, 5000)


def open_contracts_end_in_2099(rng):
    def draw(rows):
        ends, endless = rng.integers(0, 700, rows), rng.random(rows) < 0.3
        X = normals(rng, rows, 2).assign(ends=dates(np.where(endless, 28123, ends)))
        return X, coin(rng, X.x0 + np.where(endless, 0.5, 2 - ends / 120))

    return twice(draw, 4000)


def two_campaign_waves_then_a_third(rng):
    def draw(rows, days):
        X = normals(rng, rows, 4).assign(sent=dates(rng.choice(days, rows)))
        return X, coin(rng, X.x0 + X.x1 - 1 + 1.0 * (X.sent == dates([10])[0]))

    return Situation(draw(4000, [10, 100]), draw(3000, [190]))


def billing_and_shipping_country_differ(rng):
    def draw(rows):
        billing = rng.integers(40, size=rows)
        shipping = noisy(rng, billing, 40, 0.15)
        X = normals(rng, rows, 2).assign(billing=named("c", billing), shipping=named("c", shipping))
        return X, coin(rng, 0.5 * X.x0 - 3 + 4 * (billing != shipping))

    return twice(draw, 5000)


def invoice_paid_in_full(rng):
    def draw(rows):
        due, short = rng.lognormal(5, 1, rows).round(2), rng.random(rows) < 0.25
        paid = np.where(short, due * rng.uniform(0.7, 0.99, rows), due).round(2)
        return pd.DataFrame(
            {"due": due, "paid": paid, "tenure": rng.integers(60, size=rows)}
        ), coin(rng, 4.0 * short - 3)

    return twice(draw, 5000)


def transfers_that_empty_the_account(rng):
    def draw(rows):
        y, before = (rng.random(rows) < 0.04) * 1, rng.lognormal(8, 1.5, rows).round(2)
        amount = np.where(
            (y == 1) & (rng.random(rows) < 0.9), before, before * rng.beta(1, 4, rows)
        ).round(2)
        return pd.DataFrame(
            {
                "before": before,
                "amount": amount,
                "after": before - amount,
                "type": named("t", rng.integers(4, size=rows)),
            }
        ), y

    return twice(draw, 6000)


def spend_by_department_mostly_zero(rng):
    effect = rng.normal(size=80) * (rng.random(80) < 0.3)

    def draw(rows):
        bought = rng.random((rows, 80)) < 0.08
        return pd.DataFrame((bought * rng.lognormal(3, 1.2, (rows, 80))).round(2)).add_prefix(
            "d"
        ), coin(rng, 2 * bought @ effect)

    return twice(draw, 3000)


def factory_sensors_dead_and_patchy(rng):
    def draw(rows):
        X = normals(rng, rows, 120)
        y = coin(rng, 1.5 * (X.x0.abs() > 1.5) + X.x1 + X.x2 * (X.x3 > 0) - 2.5)
        X.iloc[:, 100:] = 5.0
        X.iloc[:, 60:100] = X.iloc[:, 60:100].where(rng.random((rows, 40)) < 0.1)
        return X, y

    return twice(draw, 1500)


def height_in_metres_or_centimetres(rng):
    def draw(rows):
        height, weight = rng.normal(1.7, 0.1, rows), rng.normal(78, 14, rows)
        return pd.DataFrame(
            {"height": (height * rng.choice([1, 100], rows)).round(2), "weight": weight.round()}
        ), coin(rng, (weight / height**2 - 28) / 2)

    return twice(draw, 3000)


def a_slipped_decimal_point_now_and_then(rng):
    mix = rng.normal(size=(3, 10))

    def draw(rows, share):
        hidden = rng.normal(size=(rows, 3))
        X = 20 + hidden @ mix + 0.5 * rng.normal(size=(rows, 10))
        return pd.DataFrame(X * np.where(rng.random(X.shape) < share, 10, 1)).add_prefix("x"), coin(
            rng, 3 * hidden[:, 0] - 2 * hidden[:, 1]
        )

    return Situation(draw(2000, 0), draw(3000, 0.02))


def gaps_filled_with_the_mean(rng):
    def draw(rows):
        y = rng.integers(3, size=rows)
        X = (
            normals(rng, rows, 12)
            + 0.5 * (np.arange(12) % 3 == y[:, None])
            + rng.normal(size=(rows, 1))
        )
        return X.where(rng.random(X.shape) > 0.25, 0.167), y

    return twice(draw, 3000)


def straight_liners_in_a_survey(rng):
    def draw(rows):
        mood, lazy = rng.normal(size=rows), rng.random(rows) < 0.2
        X = np.clip((3 + mood[:, None] + rng.normal(size=(rows, 15))).round(), 1, 5)
        X[lazy] = rng.choice([3, 4, 5], lazy.sum())[:, None]
        return pd.DataFrame(X.astype(int)).add_prefix("q"), coin(rng, 2 * mood)

    return twice(draw, 2500)


def dormant_accounts_are_all_zero(rng):
    def draw(rows):
        active = rng.random(rows) < 0.45
        X = np.exp(normals(rng, rows, 7)).round(1).mul(active, axis=0)
        return X, coin(rng, np.where(active, -1 - np.log1p(X.x0) + np.log1p(X.x1), 1.0))

    return twice(draw, 5000)


def one_robot_makes_a_third_of_the_rows(rng):
    def draw(rows):
        X, robot = normals(rng, rows, 5).round(2), rng.random(rows) < 0.33
        y = coin(rng, X.x0 + X.x1)
        X.loc[robot] = 0.5
        return X, np.where(robot, 0, y)

    return twice(draw, 4000)


def person_months_until_leaving(rng):
    def people(count):
        X = normals(rng, count, 5)
        stay = rng.geometric(1 / (1 + np.exp(3 - X.x0 - 0.7 * X.x1)))
        X = X.loc[X.index.repeat(np.minimum(stay, 18))]
        month = X.groupby(level=0).cumcount().to_numpy() + 1
        return X.assign(month=month).reset_index(drop=True), (month == stay[X.index]) * 1

    return Situation(people(500), people(600))


def survivors_in_their_next_months(rng):
    X = normals(rng, 900, 5)
    stay = rng.geometric(1 / (1 + np.exp(2.7 - X.x0 - 0.7 * X.x1)))
    X = X.loc[X.index.repeat(np.minimum(stay, 14))]
    month = X.groupby(level=0).cumcount().to_numpy() + 1
    y, X = (
        (month == stay[X.index]) * 1,
        X.assign(usage=rng.normal(size=len(X))).reset_index(drop=True),
    )
    return Situation((X[month <= 8], y[month <= 8]), (X[month > 8], y[month > 8]))


def customers_whose_status_moves_on(rng):
    people, state, parts = normals(rng, 500, 6), rng.normal(size=500), []
    for _ in range(16):
        state = 0.85 * state + 0.53 * rng.normal(size=500)
        parts.append(
            (
                people.assign(usage=state + rng.normal(size=500)),
                (state + 0.5 * people.x0 > 0.5).to_numpy() * 1,
            )
        )

    def stack(parts):
        return pd.concat([X for X, _ in parts], ignore_index=True), np.concatenate(
            [y for _, y in parts]
        )

    return Situation(stack(parts[:10]), stack(parts[10:]))


def one_winner_in_each_race(rng):
    def draw(races):
        X = normals(rng, races * 8, 3)
        winner = choose(rng, (1.2 * X.x0 + 0.5 * X.x1).to_numpy().reshape(-1, 8))
        race = (
            pd.concat([normals(rng, races, 5).add_prefix("race_")])
            .loc[np.arange(races).repeat(8)]
            .reset_index(drop=True)
        )
        return X.join(race), np.eye(8, dtype=int)[winner].ravel()

    return Situation(draw(600), draw(400))


def offers_at_several_prices(rng):
    def draw(people):
        X = normals(rng, people, 5)
        limit = 50 + 12 * X.x0 + 10 * rng.normal(size=people)
        X = (
            X.loc[X.index.repeat(7)]
            .reset_index(drop=True)
            .assign(price=np.tile(np.arange(20, 90, 10), people))
        )
        return X, (X.price.to_numpy() < limit.to_numpy().repeat(7)) * 1

    return Situation(draw(400), draw(500))


def three_raters_for_each_item(rng):
    def draw(items):
        X = normals(rng, items, 6)
        truth = choose(rng, 1.5 * X.iloc[:, :4].to_numpy())
        X = (
            X.loc[X.index.repeat(3)]
            .reset_index(drop=True)
            .assign(rater=named("r", rng.integers(9, size=3 * items)))
        )
        return X, noisy(rng, truth.repeat(3), 4, 0.25)

    return Situation(draw(1200), draw(1000))


def diagnoses_in_any_of_five_slots(rng):
    effect = rng.normal(size=120) * 1.2

    def draw(rows):
        codes, used = (
            rng.integers(120, size=(rows, 5)),
            np.arange(5) < rng.integers(1, 6, (rows, 1)),
        )
        X = pd.DataFrame(
            {f"dx{i}": pd.Series(named("D", codes[:, i])).where(used[:, i]) for i in range(5)}
        )
        return X, coin(rng, (effect[codes] * used).sum(axis=1))

    return twice(draw, 5000)


def shipping_tariff_by_rules(rng):
    table = rng.integers(6, size=(5, 4, 2))

    def draw(rows):
        zone, kg, express = (
            rng.integers(5, size=rows),
            rng.lognormal(1, 1, rows).round(1),
            rng.integers(2, size=rows),
        )
        return normals(rng, rows, 3).assign(zone=named("z", zone), kg=kg, express=express), table[
            zone, np.digitize(kg, [1, 3, 10]), express
        ]

    return twice(draw, 3000)


def next_plan_is_usually_the_present_one(rng):
    def draw(rows):
        plan, X = rng.integers(25, size=rows), normals(rng, rows, 3)
        return X.assign(plan=named("p", plan)), noisy(
            rng, np.minimum(plan + (X.x0.to_numpy() > 1), 24), 25, 0.05
        )

    return twice(draw, 3000)


def negation_in_short_reviews(rng):
    good, bad, filler = words(rng, 15), words(rng, 15), words(rng, 400)

    def draw(rows):
        y, flip = rng.integers(2, size=(2, rows))
        texts = [
            " ".join(
                [
                    *rng.choice(filler, 4),
                    "not" if f else "very",
                    rng.choice(good if a != f else bad),
                    *rng.choice(filler, 3),
                ]
            )
            for a, f in zip(y, flip, strict=True)
        ]
        return pd.DataFrame({"text": texts}), noisy(rng, y, 2, 0.1)

    return twice(draw, 3000)


def job_titles_of_two_or_three_words(rng):
    role, rank, field, family = (
        words(rng, 80),
        words(rng, 6),
        words(rng, 60),
        rng.integers(7, size=80),
    )

    def draw(rows):
        which = rng.integers(80, size=rows)
        texts = [
            " ".join([*rng.choice(rank, rng.integers(2)), rng.choice(field), role[i]])
            for i in which
        ]
        return pd.DataFrame({"text": texts}), noisy(rng, family[which], 7, 0.05)

    return twice(draw, 2500)


def dates_written_as_eight_digits(rng):
    def draw(rows, a, b):
        when, X = dates(np.sort(rng.integers(a, b, rows))), normals(rng, rows, 3)
        return X.assign(booked=when.strftime("%Y%m%d").astype(int)), coin(
            rng, X.x0 + 1.5 * (when.dayofweek > 4) - 1
        )

    return Situation(draw(5000, 0, 364), draw(3000, 364, 450))


def only_approved_loans_have_labels(rng):
    def draw(rows, bar):
        X = normals(rng, rows, 6)
        X = X.assign(score=(650 + 50 * X.x0 + 20 * X.x5).round()).drop(columns="x0")
        y = coin(rng, -2 - (X.score - 650) / 50 + X.x1)
        return X[X.score > bar], y[X.score > bar]

    return Situation(draw(8000, 640), draw(4000, 600))


def a_branch_opens_after_training(rng):
    level = rng.normal(size=14) * 0.7

    def draw(rows, branches):
        branch, X = rng.integers(branches, size=rows), normals(rng, rows, 4)
        y = coin(rng, level[branch] + X.x0 - X.x1)
        return X.assign(
            branch=named("b", branch),
            staff=10 + branch * 7 % 15,
            rent=900.0 + branch * 11 % 17 * 50,
        ), y

    return Situation(draw(4000, 10), draw(3000, 14))

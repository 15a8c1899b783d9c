"""Texts: very many classes, very long or very few texts, and texts that repeat."""

import numpy as np
import pandas as pd

from situation_tables.parts import (
    coin,
    named,
    noisy,
    popular,
    twice,
    words,
)


def bank_descriptions(rng):
    payees = [" ".join(words(rng, 3)) for _ in range(rng.integers(100, 400))]
    category = rng.integers(8, size=len(payees))

    def draw(rows):
        payee = rng.integers(len(payees), size=rows)
        texts = [f"CARD PAYMENT TO {payees[index]} REF {rng.integers(10**6)}" for index in payee]
        return pd.DataFrame({"text": texts}), category[payee]

    return twice(draw, 5000)


def nine_hundred_topics(rng):
    filler = words(rng, 3000)

    def draw(rows):
        y = np.arange(rows) % 900
        return pd.DataFrame(
            {"text": [f"help with topic{c} now " + " ".join(rng.choice(filler, 4)) for c in y]}
        ), y

    return twice(draw, 900 * 18, 1800)


def long_documents(rng):
    vocabulary = np.array(named("w", range(50_000)))

    def draw(rows):
        y = rng.integers(2, size=rows)
        codes = (
            np.r_[rng.zipf(1.2, 30_000) % 50_000, 500 + 200 * c + rng.integers(200, size=300)]
            for c in y
        )
        return pd.DataFrame({"text": [" ".join(vocabulary[one]) for one in codes]}), y

    return twice(draw, 400, 100)


def log_templates(rng):
    vocabulary = words(rng, 120)
    templates = [" ".join(rng.choice(vocabulary, 7)) for _ in range(40)]
    severity = np.arange(40) % 3

    def draw(rows):
        template = rng.integers(40, size=rows)
        texts = [
            f"{templates[index]} pid {rng.integers(30_000)} after {rng.integers(900)} ms"
            for index in template
        ]
        return pd.DataFrame({"text": texts}), severity[template]

    return twice(draw, 4000)


def three_dozen_reviews(rng):
    filler, telling = words(rng, 150), words(rng, 24).reshape(2, 12)

    def draw(rows):
        y = np.arange(rows) % 2
        texts = [
            " ".join(rng.permutation([*rng.choice(filler, 9), *rng.choice(telling[c], 2)]))
            for c in y
        ]
        return pd.DataFrame({"text": texts}), y

    return twice(draw, 36, 1000)


def tickets_with_a_long_signature(rng):
    """One line says what is wrong; the rest is one of a few mail footers, which says nothing."""
    filler, telling = words(rng, 400), words(rng, 60).reshape(4, 15)
    footers = [" ".join(words(rng, 60)) for _ in range(8)]

    def draw(rows):
        y = rng.integers(4, size=rows)
        texts = [
            " ".join([*rng.choice(filler, 5), *rng.choice(telling[c], 2), rng.choice(footers)])
            for c in y
        ]
        return pd.DataFrame({"text": texts}), noisy(rng, y, 4, 0.1)

    return twice(draw, 1500, 1500)


def comments_that_are_mostly_blank(rng):
    """Ratings beside an optional comment, which is often one of a few stock phrases."""
    filler, telling = words(rng, 300), words(rng, 20).reshape(2, 10)

    def comment(label):
        chance = rng.random()
        if chance < 0.8:
            return "" if chance < 0.6 else rng.choice(["ok", "no comment", "nothing to add"])
        return " ".join([*rng.choice(filler, 8), *rng.choice(telling[label], 2)])

    def draw(rows):
        rating = rng.integers(1, 6, rows)
        y = coin(rng, 0.8 * (rating - 3))
        return pd.DataFrame({"rating": rating, "text": [comment(label) for label in y]}), y

    return twice(draw, 2500)


def tickets_with_canned_texts(rng):
    """Half the tickets are one of 30 canned lines.

    The rest are typed, under a long shared signature.
    """
    vocabulary, signature = words(rng, 1200), " ".join(words(rng, 25))
    canned = [" ".join(words(rng, 5)) for _ in range(30)]

    def draw(rows):
        y = rng.integers(6, size=rows)

        def text(label):
            if rng.random() < 0.5:
                return canned[label + 6 * rng.integers(5)]
            own = vocabulary[600 + 100 * label + popular(rng, 100, 2, 1)]
            return " ".join([*vocabulary[popular(rng, 1200, 8, 1)], *own, signature])

        return pd.DataFrame({"text": [text(label) for label in y]}), noisy(rng, y, 6, 0.08)

    return twice(draw, 1500, 1500)

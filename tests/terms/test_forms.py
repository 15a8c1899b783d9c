"""Every registered term's kernels give what its forms describe."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from conftest import make_customers

from tallybayes import NaiveBayes, TunedNaiveBayes, load
from tallybayes.terms.forms import Density, WordWeights
from tallybayes.terms.plain import FormReader, standardise
from tallybayes.terms.registry import AnyTerm

SAVED = Path(__file__).parents[1] / "fixtures" / "models"
COUNTS = {"visits": "poisson", "member": "bernoulli", "spend": "multinomial"}
LEARNERS = {
    "classic": NaiveBayes(),
    "unsmoothed": NaiveBayes(alpha=0, unseen="count", kinds={"visits": "complement"}),
    "counts": NaiveBayes(kinds=COUNTS),
    "threshold": NaiveBayes(kinds={"visits": "bernoulli"}, binarize=1.5),
    "tree": NaiveBayes(parents="tree", kinds={"visits": "categorical"}),
    "tuned": TunedNaiveBayes(),
    "naive": TunedNaiveBayes(pairs=0),
}
NAMES = [
    *LEARNERS,
    "snapshots",
    "pairs",
    "days",
    "wide",
    *(path.name for path in sorted(SAVED.glob("v1-tuned*.json"))),
]
NAMES.remove("v1-tuned-sparse.json")


def interacting_customers(rows, seed):
    """Correlated numbers and an exclusive-or, which call for every kind of tuned term."""
    X, y = make_customers(rows, seed)
    X["age"] = (X.age + X.spend.fillna(1100) / 10).mask(np.arange(rows) % 9 == 0)
    X["member"] = (X.plan == "pro") ^ (y == "stay") ^ (np.arange(rows) % 7 == 0)
    return X, y


def snapshots(rows, seed):
    """The same customers in every draw, with numbers that move a little."""
    rng = np.random.default_rng(0)
    people, y = rng.normal(size=(250, 7)), rng.integers(2, size=250)
    rng = np.random.default_rng(seed + 1)
    who = rng.integers(250, size=rows)
    return pd.DataFrame(people[who] + rng.normal(0, 0.04, (rows, 7))).add_prefix("x"), y[who]


def pairs(rows, seed):
    rates, rng = np.random.default_rng(0).beta(0.2, 0.2, (70, 12)), np.random.default_rng(seed + 1)
    shop, item = rng.integers(70, size=3 * rows), rng.integers(12, size=3 * rows)
    X = pd.DataFrame({"shop": shop.astype(str), "item": item.astype(str)}, dtype="category")
    return X, rng.random(3 * rows) < rates[shop, item]


def days(rows, seed):
    """Each day has its own luck, and a column's effect comes and goes. Other seeds add days."""
    luck, rng = np.random.default_rng(0).normal(size=200), np.random.default_rng(seed + 1)
    day, x = (
        rng.integers(60 * seed, 60 + 80 * seed, 3 * rows) - 30 * seed,
        rng.normal(size=3 * rows),
    )
    X = pd.DataFrame({"day": pd.Timestamp("2024-03-01") + pd.to_timedelta(day, "D"), "x": x})
    return X, rng.logistic(size=3 * rows) < 2 * luck[day] + 2 * x * (day // 15 % 2)


def wide(rows, seed):
    loadings, rng = np.random.default_rng(0).normal(size=(5, 80)), np.random.default_rng(seed + 1)
    causes = rng.normal(size=(rows, 5))
    X = pd.DataFrame(causes @ loadings + rng.normal(size=(rows, 80))).add_prefix("x")
    X.iloc[-1], X.iloc[-2, :3] = np.nan, np.nan
    return X, causes[:, 0] * causes[:, 1] + causes[:, 2] > 0


TABLES = {table.__name__: table for table in (snapshots, pairs, days, wide)}


@cache
def model_named(name):
    if name in TABLES:
        return TunedNaiveBayes().fit(*TABLES[name](1500, 0)).model_
    if name not in LEARNERS:
        return load(SAVED / name).model_
    return LEARNERS[name].fit(*interacting_customers(1500, 0)).model_


def awkward_rows(model, name):
    if name in TABLES:
        return model.schema.read(TABLES[name](300, 1)[0])
    rows, _ = interacting_customers(300, 1)
    rows.loc[0, ["plan", "spend", "visits"]] = "unseen", 1e5, 99
    rows.loc[1, ["plan", "spend", "age", "joined"]] = None
    return model.schema.read(rows)


def density_shares(density, z):
    """The evidence of rows with no empty number, as rows by numbers by classes.

    Each number keeps its own log(whiten[k, j, j]). The fall with distance is shared by how far each
    number's square stands from its mean over the classes, so a number that is as odd for one class
    as for another favours none. A component's share goes to the numbers, by their squares in it.
    """
    if density.projection is not None:
        shares = density_shares(replace(density, projection=None), z @ density.projection.T)
        squares = (z[:, None] ** 2 + 1e-12) * density.projection**2
        return np.einsum("nck,ncj->njk", shares, squares / squares.sum(2, keepdims=True))
    whitened = (z - density.means[:, None]) @ density.whiten.transpose(0, 2, 1)
    squares = whitened.transpose(1, 2, 0) ** 2
    usual = squares.mean(2, keepdims=True)
    usual_distance = usual.sum(1, keepdims=True)
    power, room = (density.freedom + z.shape[1]) / 2, density.freedom + usual_distance
    usual_fall = power * np.log(room / density.freedom)
    # The slope of the fall between the usual distance and the class's own.
    gaps = (squares.sum(1, keepdims=True) - usual_distance) / room
    slopes = power / room * np.divide(np.log1p(gaps), gaps, out=np.ones_like(gaps), where=gaps != 0)
    common = usual_fall * usual / np.maximum(usual_distance, np.finfo(float).tiny)
    heights = np.log(np.diagonal(density.whiten, axis1=1, axis2=2)).T
    return density.weight * (heights - slopes * (squares - usual) - common)


def evidence_by_part(term, model, batch):
    """From the forms alone. A density's share of a row with an empty number is not defined."""
    reader, by_part = FormReader(batch), defaultdict(float)
    for form in term.forms():
        if isinstance(form, Density):
            z = [standardise(n, reader.numbers(n.column, n.quantity)) for n in form.numbers]
            shares = density_shares(form, np.stack(z, axis=1))
            for number, share in zip(form.numbers, shares.transpose(1, 0, 2), strict=True):
                by_part[number.column,] += share
        elif getattr(form, "of_subjects", False):
            by_part[model.by_part.in_input_order(tuple(term.columns))] += reader.evidence(form)
        else:
            by_part[model.by_part.in_input_order(form.columns)] += reader.evidence(form)
    return by_part


@pytest.mark.parametrize("name", NAMES)
def test_add_and_split_are_the_sum_of_the_forms(name):
    model = model_named(name)
    batch, reader = awkward_rows(model, name), FormReader(awkward_rows(model, name))
    for term in model.scoring_terms:
        parts = list(map(model.by_part.in_input_order, term.parts()))
        added, split = np.zeros((batch.rows, len(model.classes))), term.split(batch)
        term.add(batch, added)
        np.testing.assert_allclose(split.sum(1), added, rtol=1e-9, atol=1e-9)
        assert term.support(batch).shape == split.shape[:2]
        if isinstance(term.forms()[0], WordWeights):
            continue
        described = sum(map(reader.evidence, term.forms()))
        np.testing.assert_allclose(added, described, rtol=1e-9, atol=1e-9)
        by_part = evidence_by_part(term, model, batch)
        for part in set(parts):
            ours = split[:, [own == part for own in parts]].sum(1)
            wanted = np.broadcast_to(by_part[part], ours.shape)
            is_defined = ~np.isnan(wanted)
            assert is_defined.mean() > 0.5
            np.testing.assert_allclose(ours[is_defined], wanted[is_defined], rtol=1e-8, atol=1e-8)


def test_a_bag_of_words_adds_up_its_word_weights():
    model = model_named("classic")
    (form,) = model.forms_by_column["review"]
    batch = model.schema.read(interacting_customers(1, 0)[0].assign(review="good slow good"))
    (term,) = (term for term in model.terms if term.columns == ["review"])
    good, slow = (form.evidence[form.words.index(word)] for word in ("good", "slow"))
    np.testing.assert_allclose(term.split(batch)[0, 0], 2 * good + slow)


def test_every_registered_term_is_among_those_tested():
    tested = {type(term) for name in NAMES for term in model_named(name).scoring_terms}
    assert tested == set(get_args(AnyTerm))

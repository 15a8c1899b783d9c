"""A repeated id, where a subject's rows share nothing else but their label."""

import numpy as np
import pytest
from made_up_tables import numbers, related, share_kept_together

from tallybayes.checks.related_rows import _excess_agreement

CUSTOMERS = np.random.default_rng(0).integers(300, size=1500)
ORDERS, NOISY_LABELS = numbers(1500)
LABELS = CUSTOMERS % 2


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customer_id", 7919 * CUSTOMERS % 10_007),
        ("x9", 7919 * CUSTOMERS % 10_007),
        ("Patient", np.char.add("P", CUSTOMERS.astype(str))),
    ],
)
def test_the_rows_of_one_id_are_one_subject(name, values):
    found = related(ORDERS.assign(**{name: values}), LABELS)
    assert share_kept_together(found.groups, CUSTOMERS) == 1
    assert found.observations.sum() == pytest.approx(len(set(CUSTOMERS)))
    assert [note.fields["names"] for note in found.notes] == [[name]]


def test_a_quantity_with_a_sharp_effect_names_no_subjects():
    assert not related(ORDERS.assign(customer_id=CUSTOMERS), CUSTOMERS // 50 % 2).notes


def test_rows_with_no_id_or_a_stand_in_stay_apart():
    ids = np.where(CUSTOMERS < 30, np.nan, np.where(CUSTOMERS < 60, 0, CUSTOMERS))
    found = related(ORDERS.assign(customer_id=ids), LABELS)
    assert ((found.observations == 1) >= (CUSTOMERS < 60)).all()
    assert share_kept_together(found.groups[CUSTOMERS >= 60], CUSTOMERS[CUSTOMERS >= 60]) == 1


@pytest.mark.parametrize(("ids", "labels"), [(CUSTOMERS, NOISY_LABELS), (CUSTOMERS % 10, LABELS)])
def test_an_id_with_mixed_labels_or_few_values_stays_evidence(ids, labels):
    assert len(set(related(ORDERS.assign(store_id=ids), labels).groups)) == len(labels)


def test_the_agreement_of_equal_values_is_that_of_the_rows_one_by_one():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 7, size=40)
    runs, labels = np.arange(40).repeat(sizes), rng.integers(3, size=sizes.sum())
    shares, expected = np.bincount(labels) / len(labels), 0
    is_counted = (sizes >= 2) & (sizes <= 5) & (np.arange(40) < 39)
    for row in np.flatnonzero(is_counted[runs]):
        agrees, chance = labels == labels[row], shares[labels[row]]
        same = agrees[(runs == runs[row]) & (np.arange(len(runs)) != row)].mean()
        expected += (same - chance) - 2 * (agrees[runs == runs[row] + 1].mean() - chance)
    found = _excess_agreement(np.append(0, sizes.cumsum()), labels, shares, 5.0)
    assert found == pytest.approx((expected, is_counted.sum()))

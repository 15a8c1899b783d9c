"""Decisions against conditional risks worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from tallybayes import TallyError
from tallybayes.decisions import decision_rule

CLASSES = ["ill", "unsure", "well"]
PROBABILITIES = np.array([[0.1, 0.2, 0.7], [0.4, 0.35, 0.25], [0.02, 0.08, 0.9]])
LOSSES = {"ill": {"unsure": 2, "well": 20}, "well": {"ill": 5, "unsure": 0.8}}


def test_the_least_conditional_risk_is_chosen():
    rule = decision_rule(CLASSES, LOSSES)
    by_hand = [0.2 * 1 + 0.7 * 5, 0.1 * 2 + 0.7 * 0.8, 0.1 * 20 + 0.2 * 1]
    assert rule.risks(PROBABILITIES)[0] == pytest.approx(by_hand)
    assert rule.decide(PROBABILITIES).tolist() == [1, 1, 2]


def test_a_frame_of_losses_has_a_row_for_each_true_label():
    matrix = decision_rule(CLASSES, LOSSES).losses
    frame = pd.DataFrame(matrix, CLASSES, CLASSES)
    assert (decision_rule(CLASSES, frame).losses == matrix).all()


def test_the_cost_of_a_miss_is_a_row_of_the_loss_matrix():
    probabilities = np.random.default_rng(0).dirichlet([1, 1, 1], 500)
    short = decision_rule(CLASSES, {"ill": 4})
    full = decision_rule(CLASSES, {"ill": {"unsure": 4, "well": 4}})
    assert (short.losses == full.losses).all()
    assert (short.decide(probabilities) == full.decide(probabilities)).all()


def test_a_threshold_falls_back_on_the_likeliest_other_class():
    assert decision_rule(CLASSES, threshold={"ill": 0.1}).decide(PROBABILITIES).tolist() == [
        0,
        0,
        2,
    ]
    assert decision_rule(CLASSES, threshold={"ill": 0.5}).decide(PROBABILITIES).tolist() == [
        2,
        1,
        2,
    ]


def test_abstaining_and_listing():
    rule = decision_rule(CLASSES, abstain=0.7, top=2)
    assert rule.answers(PROBABILITIES, rule.decide(PROBABILITIES)).tolist() == [True, False, True]
    assert rule.likeliest(PROBABILITIES).tolist() == [[2, 1], [0, 1], [2, 1]]
    assert decision_rule(CLASSES, top=9).top == 3


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"costs": [1, 2, 3]}, "labels-not-named"),
        ({"costs": {"il": 2}}, "no-such-label"),
        ({"costs": {"ill": -1}}, "bad-cost"),
        ({"costs": {"ill": {"wel": 2}}}, "no-such-label"),
        ({"costs": {"ill": {"well": np.nan}}}, "bad-loss"),
        ({"costs": {"ill": 2}, "threshold": {"ill": 0.2}}, "costs-and-threshold"),
        ({"threshold": {"ill": 0.2, "well": 0.3}}, "several-thresholds"),
        ({"threshold": {"ill": 20}}, "bad-probability"),
        ({"abstain": -0.1}, "bad-probability"),
        ({"top": 0}, "bad-top"),
    ],
)
def test_bad_options_are_refused(options, kind):
    with pytest.raises(TallyError) as refusal:
        decision_rule(CLASSES, **options)
    assert refusal.value.kind == kind

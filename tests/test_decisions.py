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
    assert PROBABILITIES[0] @ rule.losses == pytest.approx(by_hand)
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
        ({"top": 0}, "not-a-whole-number"),
    ],
)
def test_bad_options_are_refused(options, kind):
    with pytest.raises(TallyError) as refusal:
        decision_rule(CLASSES, **options)
    assert refusal.value.kind == kind


def test_a_decision_may_be_no_label():
    losses = {0: {0: 0, 1: 2, "review": 0.4}, 1: {0: 5, 1: 0, "review": 0.4}}
    rule = decision_rule([0, 1], losses, abstain=0.9).without_empty_classes(np.array([5, 5]))
    probabilities = np.array([[0.95, 0.05], [0.6, 0.4], [0.15, 0.85]])
    chosen = rule.decide(probabilities)
    assert [rule.decisions([0, 1])[index] for index in chosen] == [0, "review", 1]
    assert rule.answers(probabilities, chosen).tolist() == [True, True, False]


def test_a_matrix_of_actions_never_answers_with_a_label():
    losses = {"bad": {"lend": 50, "decline": 3}, "good": {"lend": 2, "decline": 10}}
    rule = decision_rule(["bad", "good"], losses)
    chosen = rule.decide(np.array([[0.9, 0.1], [0.01, 0.99]]))
    assert [rule.decisions(["bad", "good"])[index] for index in chosen] == ["decline", "lend"]


@pytest.mark.parametrize(
    "losses",
    [{"bad": {"godo": 5}}, {"bad": {"bad": 0, "godo": 5}, "good": {"bad": 1, "godo": 0}}],
)
def test_a_misspelt_label_is_no_new_decision(losses):
    with pytest.raises(TallyError, match='Did you mean "good"'):
        decision_rule(["bad", "good"], losses)


def test_a_label_that_a_matrix_of_actions_lacks_is_named():
    losses = {"bad": {"lend": 50, "decline": 3}, "good": {"lend": 2, "decline": 10}}
    with pytest.raises(TallyError, match='no losses for the true label "godo"'):
        decision_rule(["bad", "godo", "good"], losses)

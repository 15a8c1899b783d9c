"""The quick situations of the benchmarks hold, with no need of LightGBM."""

import pytest

QUICK = [
    "postcode_decides_zone",
    "payee_decides_category",
    "exact_copies",
    "repeated_measurements",
    "sorted_by_a_quantity",
    "count_with_an_unlucky_name",
    "row_number_of_a_file_sorted_by_class",
    "age_and_birth_year",
    "days_with_their_own_luck",
    "a_supplier_stops_sending_a_score",
    "special_code",
    "a_few_dozen_rows",
    "small_survey",
    "a_published_cross_table",
    "bank_descriptions",
    "log_templates",
    "whole_survey_weights",
    "twelve_snapshots_of_each_customer",
    "sorted_id_with_random_gaps",
    "rare_value_with_no_positive_row",
]


@pytest.mark.parametrize("name", QUICK)
def test_the_situation_holds(script, name):
    verdicts = script("situations").judge(name, seed=0, boosted=False)
    assert verdicts
    assert [verdict for verdict in verdicts if not verdict.holds] == []


def test_a_model_that_learns_nothing_fails(script, monkeypatch):
    from sklearn.dummy import DummyClassifier

    situations = script("situations")
    monkeypatch.setattr(situations, "TunedNaiveBayes", DummyClassifier)
    for name in ("postcode_decides_zone", "sorted_id_with_random_gaps"):
        (verdict,) = situations.judge(name, seed=0, boosted=False)
        assert not verdict.holds

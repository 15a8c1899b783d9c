"""`diagnose` on the answers of a program that shares no code with the library."""

import csv
import json
import math
import random
import statistics
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from sklearn.naive_bayes import GaussianNB

EXAMPLES = Path(__file__).parents[1] / "examples"
PRIOR_SLIPS = {"unsmoothed-prior", "forgotten-prior"}


def student(train, rows, target, bugs=(), alpha=1, denominator=lambda n, s, total: n + 1):
    """Each row's product for each label, by a plain program that has these bugs."""
    alpha = 0 if "no-smoothing" in bugs else alpha
    sizes = Counter(row[target] for row in train)
    columns = [
        name for name in train[0] if name != target and (name != "id" or "id-column" in bugs)
    ]

    def prior(label):
        a = 0 if "unsmoothed-prior" in bugs else alpha
        return (
            1 if "forgotten-prior" in bugs else (sizes[label] + a) / (len(train) + a * len(sizes))
        )

    def likelihood(name, value, label):
        own = [row[name] for row in train if row[target] == label]
        if isinstance(value, str) or "numbers-as-categories" in bugs:
            values = len({row[name] for row in train})
            below = len(own) + alpha * values
            if "wrong-denominator" in bugs:
                below = denominator(len(own), values, len(train))
            return (own.count(value) + alpha) / below
        spread = (statistics.pstdev if "variance-divisor" in bugs else statistics.stdev)(own)
        spread **= 2 if "variance-for-sd" in bugs else 0.5 if "sd-for-variance" in bugs else 1
        return statistics.NormalDist(statistics.fmean(own), spread).pdf(value)

    labels = sorted(sizes)
    if "missed-column" in bugs:
        columns.pop()
    names = labels[::-1] if "swapped-labels" in bugs else labels
    return [
        {
            name: prior(label) * math.prod(likelihood(c, row[c], label) for c in columns)
            for name, label in zip(names, labels, strict=True)
        }
        for row in rows
    ]


def shares(products):
    total = sum(products.values())
    return {label: value / total if total else math.nan for label, value in products.items()}


def written(number_format, values=shares):
    return lambda scores: {f"p_{k}": format(v, number_format) for k, v in values(scores).items()}


def labels_only(scores):
    return {"prediction": max(scores, key=scores.get)}


FORMS = {
    "posteriors": written(""),
    "four decimals": written(".4f"),
    "percentages": written(".2f", lambda scores: {k: 100 * v for k, v in shares(scores).items()}),
    "products": written("", dict),
    "products to four figures": written(".3e", dict),
    "logs": written(".4f", lambda scores: {k: math.log(v) for k, v in scores.items()}),
    "a multiple": written("", lambda scores: {k: 37 * v for k, v in scores.items()}),
    "one class": lambda scores: {f"p_{max(scores)}": shares(scores)[max(scores)]},
    "numbers and labels": lambda scores: written(".6f")(scores) | labels_only(scores),
}


def made_up(count=75, tested=15):
    """Numbers, categories and an id, with three classes of different sizes."""
    rng = random.Random(1)
    rows = [
        {
            "id": number + 1,
            "length": round(rng.gauss(5 + k, 1.5 + k / 2), 1),
            "colour": "rgbyw"[(k + rng.choice([0, 0, 1, 2, 3, 4])) % 5],
            "mass": round(rng.gauss(9 - k, 2)),
            "shape": "uvwx"[(k + rng.choice([0, 0, 1, 2, 3])) % 4],
            "kind": "abc"[k],
        }
        for number, k in enumerate(rng.choices(range(3), [5, 3, 2], k=count))
    ]
    return rows[:-tested], rows[-tested:], "kind"


def example(name, target, numbers=(), step=1):
    lines = (EXAMPLES / name).read_text("utf-8").replace(" ", ",").splitlines()
    rows = [
        {
            k: float(v) if k != target and (numbers is all or k in numbers) else v
            for k, v in row.items()
        }
        for row in csv.DictReader(lines)
    ]
    return rows[::step], rows[1 :: step**2], target


MIXED = made_up()
BUYS = example("buys_computer_zh.txt", "购买电脑")
MELONS = example("watermelon.csv", "好瓜", ("密度", "含糖率"))
WINE = example("wine.csv", "class", all, step=3)
SLIPS = [
    "no-smoothing",
    "wrong-denominator",
    "unsmoothed-prior",
    "forgotten-prior",
    "variance-divisor",
    "variance-for-sd",
    "numbers-as-categories",
    "id-column",
    "swapped-labels",
]


def save(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def hand_in(cli):
    def run(table, scores, form=FORMS["posteriors"], flags=("--json",)):
        train, rows, target = table
        save("train.csv", train)
        save("answers.csv", [row | form(one) for row, one in zip(rows, scores, strict=True)])
        out = cli("diagnose", "train.csv", "answers.csv", "--target", target, *flags).out
        return json.loads(out) if "--json" in flags else out

    return run


@pytest.mark.parametrize("form", [*FORMS.values(), labels_only], ids=[*FORMS, "labels"])
@pytest.mark.parametrize("table", [MIXED, BUYS, MELONS, WINE], ids=lambda table: table[2])
def test_right_answers_match(hand_in, table, form):
    result = hand_in(table, student(*table), form)
    assert (result["matches"], result["causes"]) == (True, [])


@pytest.mark.parametrize("form", ["posteriors", "four decimals", "products to four figures"])
@pytest.mark.parametrize("slip", [*SLIPS, "sd-for-variance", "missed-column"])
def test_each_slip_is_named(hand_in, slip, form):
    result = hand_in(MIXED, student(*MIXED, [slip]), FORMS[form])
    assert (result["matches"], result["causes"]) == (False, [slip])


def both_show(pair):
    """Some slips leave another with nothing to act on."""
    hidden = [PRIOR_SLIPS, {"no-smoothing", "unsmoothed-prior"}]
    hidden += [{"numbers-as-categories", slip} for slip in SLIPS if slip.startswith("variance")]
    return set(pair) not in hidden


@pytest.mark.parametrize("pair", [*filter(both_show, combinations(SLIPS, 2))], ids="+".join)
def test_pairs_of_slips_are_named(hand_in, pair):
    result = hand_in(MIXED, student(*MIXED, pair), FORMS["products"])
    assert set(pair) in map(set, result["explanations"])


@pytest.mark.parametrize(
    ("table", "slips"),
    [
        (BUYS, ["no-smoothing"]),
        (BUYS, ["forgotten-prior", "swapped-labels"]),
        (MELONS, ["unsmoothed-prior", "variance-divisor"]),
        (MELONS, ["variance-for-sd"]),
        (WINE, ["unsmoothed-prior"]),
        (WINE, ["numbers-as-categories"]),
        (WINE, ["no-smoothing", "numbers-as-categories"]),
    ],
)
@pytest.mark.parametrize("form", ["posteriors", "products"])
def test_slips_on_the_textbooks_tables(hand_in, table, slips, form):
    assert sorted(hand_in(table, student(*table, slips), FORMS[form])["causes"]) == slips


@pytest.mark.parametrize(
    ("formula", "denominator"),
    [
        ("n", lambda n, s, total: n),
        ("n + K a", lambda n, s, total: n + 3),
        ("N + S a", lambda n, s, total: total + s),
        ("n + T a", lambda n, s, total: n + 15),
    ],
)
def test_the_wrong_denominator_is_spelled_out(hand_in, formula, denominator):
    scores = student(*MIXED, ["wrong-denominator"], denominator=denominator)
    assert f"divide by {formula}, not" in hand_in(MIXED, scores, FORMS["products"], flags=())


@pytest.mark.parametrize("slip", ["swapped-labels", "forgotten-prior", "variance-for-sd"])
def test_labels_alone_can_show_a_slip(hand_in, slip):
    table = made_up(200, 140)
    result = hand_in(table, student(*table, [slip]), labels_only)
    assert not result["matches"]
    assert slip in result["causes"]


def test_the_stated_settings_decide_what_is_right(hand_in):
    flags = ["--json", "--classic", "--alpha", "0", "--ddof", "0"]
    plain = student(*MELONS, ["variance-divisor"], alpha=0)
    assert hand_in(MELONS, plain, flags=flags)["matches"]
    causes = hand_in(MELONS, student(*MELONS), flags=flags)["causes"]
    assert causes == ["laplace-smoothing", "variance-divisor"]


def test_the_model_is_classic_whatever_the_flag_says(hand_in):
    scores = student(*BUYS, ["no-smoothing"])
    assert hand_in(BUYS, scores, flags=["--json", "--classic=false"])["causes"] == ["no-smoothing"]


def test_codes_that_were_read_as_numbers(hand_in):
    table = example("lihang.csv", "y", ["x1"])
    result = hand_in(table, student(*table), flags=["--json", "--kind", "categorical"])
    assert result["causes"] == ["categories-as-numbers"]


def test_unseen_values_that_were_counted(hand_in):
    train, rows, target = BUYS
    table = train, [rows[0] | {"收入": "极高"}, *rows], target
    assert hand_in(table, student(*table))["causes"] == ["unseen-values"]
    assert hand_in(table, student(*table), flags=["--json", "--unseen", "count"])["matches"]


def test_an_unknown_slip_has_its_first_row_worked(hand_in):
    scores = student(*BUYS)
    scores[2]["是"] *= 1.01
    result = hand_in(BUYS, scores)
    assert (result["matches"], result["causes"], result["differing_rows"]) == (False, [], [3])
    shown = hand_in(BUYS, scores, flags=())
    assert "Row 3, the first that differs" in shown
    assert "(3+1)/(9+3)" in shown


@pytest.mark.parametrize("form", [FORMS["posteriors"], labels_only], ids=["numbers", "labels"])
def test_random_answers_get_no_cause(hand_in, form):
    rng = random.Random(0)
    result = hand_in(WINE, [{k: rng.random() for k in "123"} for _ in WINE[1]], form)
    assert (result["matches"], result["causes"]) == (False, [])


def test_right_numbers_do_not_excuse_wrong_labels(hand_in):
    def least_likely(scores):
        return FORMS["posteriors"](scores) | {"prediction": min(scores, key=scores.get)}

    assert hand_in(BUYS, student(*BUYS), least_likely)["causes"] == ["swapped-labels"]


def test_numbers_rounded_to_nothing_do_not_match(hand_in):
    shown = hand_in(BUYS, student(*BUYS), written(".0f", dict), flags=())
    assert "differ on 13 of 13" in shown
    assert "All your numbers are 0" in shown


def test_a_file_without_answers_is_told_where_they_go(cli):
    save("train.csv", BUYS[0])
    save("rows.csv", [{k: v for k, v in row.items() if k != "购买电脑"} for row in BUYS[1]])
    error = cli("diagnose", "train.csv", "rows.csv", "--target", "购买电脑", status=2).err
    assert '"p_否", "p_是"' in error


@pytest.mark.parametrize(
    "flags", [[], ["--alpha", "0"], ["--parents", "tree"], ["--prior", "是=0.3,否=0.7"]], ids=str
)
def test_what_predict_writes_matches_its_own_settings_only(cli, flags):
    train, rows, target = MELONS
    save("train.csv", [train[0] | {"色泽": ""}, *train[1:]])
    save("rows.csv", [rows[0] | {"密度": "", "纹理": ""}, *rows])
    cli("train", "train.csv", "--target", target, "--classic", *flags, "-o", "model.json")
    cli("predict", "model.json", "rows.csv", "-o", "answers.xlsx")
    command = ["diagnose", "train.csv", "answers.xlsx", "--target", target, *flags, "--json"]
    assert json.loads(cli(*command).out)["matches"]
    assert json.loads(cli(*command, "--ddof", "0").out)["causes"] == ["variance-divisor"]


def test_the_log_of_a_zero_product(hand_in):
    logs = written(".3f", lambda row: {k: math.log(v) if v else -math.inf for k, v in row.items()})
    assert hand_in(BUYS, student(*BUYS, alpha=0), logs)["causes"] == ["no-smoothing"]


def test_an_id_of_letters_that_was_counted(hand_in):
    rows = [{"id": f"S{number:03}"} | row for number, row in enumerate(BUYS[0])]
    table = rows, rows, BUYS[2]
    result = hand_in(table, student(*table, ["id-column"]), flags=["--json", "--ignore", "id"])
    assert result["causes"] == ["id-column"]


def test_certainty_is_not_taken_for_coarse_rounding(hand_in):
    scores = [{k: float(v == max(row.values())) for k, v in row.items()} for row in student(*BUYS)]
    assert not hand_in(BUYS, scores)["matches"]


def test_columns_named_by_position_are_refused(cli):
    save("train.csv", WINE[0])
    save("answers.csv", [row | {"p_0": 0.2, "p_1": 0.3, "p_2": 0.5} for row in WINE[1]])
    assert 'no label "0"' in cli("diagnose", "train.csv", "answers.csv", status=2).err


def test_scikit_learns_answers_differ_by_its_conventions(hand_in):
    table = train, rows, target = example("iris.csv", "类别", all, step=4)
    X, new = ([list(row.values())[:-1] for row in part] for part in (train, rows))
    model = GaussianNB().fit(X, [row[target] for row in train])
    scores = [dict(zip(model.classes_, p, strict=True)) for p in model.predict_proba(new).tolist()]
    assert hand_in(table, scores)["causes"] == ["unsmoothed-prior", "variance-divisor"]


def many_classes():
    """Forty classes in a line, so long that the farthest classes' products underflow."""
    rng = random.Random(0)
    rows = [{"x": rng.gauss(k % 40, 0.6), "y": f"k{k % 40:02}"} for k in range(400)]
    return rows[:320], rows[320:], "y"


@pytest.mark.parametrize("form", ["posteriors", "products"])
def test_right_answers_match_where_they_underflow(hand_in, form):
    table = many_classes()
    assert hand_in(table, student(*table), FORMS[form])["matches"]


@pytest.mark.parametrize(
    ("form", "slips"),
    [(labels_only, []), (FORMS["posteriors"], []), (FORMS["posteriors"], ["variance-for-sd"])],
)
def test_two_swapped_labels_are_found_among_many(hand_in, form, slips):
    table = many_classes()
    scores = [own | {"k17": own["k31"], "k31": own["k17"]} for own in student(*table, slips)]
    found = hand_in(table, scores, form)["explanations"]
    assert {"swapped-labels", *slips} in map(set, found)

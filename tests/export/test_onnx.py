"""onnxruntime alone gives the model's own probabilities."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hand_built import EPOCH, EXAMPLES, example, make_rows, model_of, plain_probabilities

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load
from tallybayes.export.onnx import to_onnx
from tallybayes.terms.forms import Bins, LookupTable


def run(graph, rows):
    """The outputs for a frame, fed as the docs say."""
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    listed = session.get_modelmeta().custom_metadata_map
    feed = {}
    for own in session.get_inputs():
        names = json.loads(listed[own.name]) if "numbers" in listed else [own.name]
        feed[own.name] = np.column_stack([_fed(rows[name], own.type) for name in names])
    return session.run(None, feed)


def _fed(cells, kind):
    if kind == "tensor(string)":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
    if cells.dtype.kind == "M":
        return ((cells - EPOCH) / pd.Timedelta(days=1)).to_numpy(float)
    return cells.to_numpy(float)


def check(model, rows):
    labels, probabilities = run(model.to_onnx(), rows)
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), 0, 1e-9)
    assert labels.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize("matrix", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_forms_against_their_plain_version(name, matrix):
    """Rows with no empty number take a shorter way through the graph."""
    model = example(name)
    graph = to_onnx(model, matrix=matrix)
    for rows in (make_rows(120), make_rows(120, empty_share=0)[1:]):
        np.testing.assert_allclose(run(graph, rows)[1], plain_probabilities(model, rows), 0, 1e-9)
    assert run(graph, rows[:0])[1].shape == (0, len(model.classes))


def test_the_month_of_every_day_in_four_centuries():
    months = Bins("day", "month", list(range(1, 12)))
    model = model_of([LookupTable([months], np.eye(13, 12) * 9, np.ones((13, 12)))], 12)
    days = pd.date_range("1800-01-01", "2201-01-01")
    rows = make_rows(1).iloc[np.zeros(len(days), int)].assign(day=days)
    assert np.array_equal(run(to_onnx(model), rows)[0], days.month - 1)


def test_empty_cells_that_are_averages_are_not_stored():
    model = example("many splits")
    assert to_onnx(model).ByteSize() < sum(table.evidence.nbytes for table in model.forms) / 5


@pytest.mark.parametrize(
    "model",
    [
        NaiveBayes(),
        NaiveBayes(alpha=0, prior="empirical"),
        NaiveBayes(unseen="count", kinds={"visits": "poisson", "member": "bernoulli"}),
        NaiveBayes(kinds={"visits": "categorical"}, prior={"leave": 0, "stay": 0.4, "升级": 0.6}),
        NaiveBayes(parents="tree", alpha=0),
        NaiveBayes(parents="member", unseen="count"),
        NaiveBayes(kinds={"age": "bernoulli"}, binarize=40),
        TunedNaiveBayes(),
        TunedNaiveBayes(pairs=0),
    ],
    ids=repr,
)
def test_a_mixed_table_with_empty_and_unseen_values(customers, model):
    frame, labels = customers()
    model.fit(frame.drop(columns="review"), labels)
    rows = customers(80, seed=1)[0].drop(columns="review").astype({"visits": float})
    rows.loc[:5, "plan"] = "never seen"
    rows.loc[4:6, "visits"] = np.nan
    rows.loc[6:7, "joined"] = pd.to_datetime(["1950-06-01", "2200-01-01"])
    check(model, rows)
    check(model, rows.dropna().head(1))


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("kind", ["poisson", "bernoulli", "multinomial", "complement"])
def test_counts(kind, alpha):
    counts = pd.DataFrame(
        {"a": [3, 1, 0, 0, 2, 0], "b": [0, 0, 2, 1, 0, 0], "c": [1, 0, 1, 4, 0, 2]}
    )
    model = NaiveBayes(alpha=alpha, kinds=kind).fit(counts, list("xxyyzz"))
    odd = [[1, 1, 1], [0, 0, 0], [None, 2.5, 0], [5000, 0, 1]]
    check(model, pd.concat([counts, pd.DataFrame(odd, columns=counts.columns, dtype=float)]))


def test_a_row_that_the_model_refuses_gets_nan():
    frame = pd.DataFrame({"x": [1.0, 2, 4, 7], "n": [0, 1, 2, 5]})
    model = NaiveBayes(kinds={"n": "poisson"}).fit(frame, list("aabb"))
    rows = pd.DataFrame({"x": [-1, np.inf, 1, 1e200], "n": [1, 1, -1, 1]})
    probabilities = run(model.to_onnx(), rows)[1]
    assert np.isnan(probabilities).all(1).tolist() == [False, True, True, False]
    check(model, rows.iloc[[0, 3]])


@pytest.mark.parametrize("labels", [[-1, 10**12], [False, True], [1.0, 2.0], ["only"] * 2], ids=str)
def test_labels_keep_their_type_and_a_tie_goes_to_the_first(labels):
    model = NaiveBayes().fit(pd.DataFrame({"a": ["p", "q"]}), labels)
    check(model, pd.DataFrame({"a": ["p", "q", None]}))


def test_any_column_name_is_an_input():
    frame = pd.DataFrame({name: [1.0, 2, 4, 7] for name in ["label", "_0", "年 龄/x"]})
    model = NaiveBayes().fit(frame, list("aabb"))
    assert [each.name for each in model.to_onnx().graph.output] == [
        "label_2",
        "probabilities",
    ]
    check(model, frame)


def test_the_command_writes_a_model_that_knows_the_files_spellings(cli, tmp_path):
    lines = ["Basic,1,x", "Été,2,y", "?,1,y", "Basic,2,x", "Été,,x"] * 3
    (tmp_path / "a.csv").write_text("\n".join(["plan,code,class", *lines]), "utf-8")
    cli("train", "a.csv", "--classic", "--kind", "categorical", "--unseen", "count", "-o", "m.json")
    cli("export", "m.json", "--onnx", "-o", "m.onnx")
    rows = pd.DataFrame(
        {"plan": ["BASIC", "e\u0301te\u0301", "NA", "new"], "code": [1, 2, None, 3]}
    )
    graph = onnx.load("m.onnx")
    np.testing.assert_allclose(run(graph, rows)[1], load("m.json").predict_proba(rows), 0, 1e-9)
    assert json.loads(graph.metadata_props[0].value) == ["x", "y"]


def test_a_matrix_of_numbers_and_one_of_categories(customers, cli):
    frame, labels = customers()
    model = NaiveBayes().fit(frame.drop(columns="review"), labels)
    model.save("m.json")
    cli("export", "m.json", "--onnx", "--matrix", "-o", "m.onnx")
    graph = onnx.load("m.onnx")
    assert graph == model.to_onnx(matrix=True)
    assert [own.name for own in graph.graph.input] == ["numbers", "categories"]
    np.testing.assert_allclose(run(graph, frame)[1], model.predict_proba(frame), 0, 1e-9)


def test_text_is_refused(customers):
    with pytest.raises(TallyError, match='"review" as text'):
        to_onnx(NaiveBayes().fit(*customers()).model_)

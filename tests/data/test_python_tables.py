"""Check data frames, dicts of columns and datasets in `train`, `predict` and `evaluate`."""

import datasets
import pandas
import polars
import pytest

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs
from seqloom.data.tagged import read_tagged

CONTAINERS = {
    "dict": dict,
    "records": lambda columns: pandas.DataFrame(columns).to_dict("records"),
    "pandas": pandas.DataFrame,
    "polars": polars.DataFrame,
    "lazy polars": polars.LazyFrame,
    "dataset": datasets.Dataset.from_dict,
    "iterable dataset": lambda columns: datasets.Dataset.from_dict(columns).to_iterable_dataset(),
}


@pytest.fixture(params=CONTAINERS)
def create_table(request):
    return CONTAINERS[request.param]


def test_predict_and_evaluate_read_columns_by_role(model, create_table):
    table = create_table({"id": [7, 3], "target": ["C B A", "wrong"], "source": ["abc", "cab"]})
    assert model.predict(table) == ["C B A", "B A C"]
    assert model.evaluate(table)["exact"] == 50


def test_a_missing_value_is_blank(model, create_table):
    assert model.predict(create_table({"source": ["abc", None]})) == ["C B A", ""]
    table = create_table({"source": ["a", "b", "NA"], "target": ["x", None, "null"]})
    with pytest.warns(SeqloomWarning, match="row 2"):
        assert read_pairs(table, TableOptions()).targets == ["x", "null"]


def test_a_classifier_trains_on_a_table(create_table, tmp_path):
    texts = [f"{word} {number}" for word in ("good", "bad") for number in range(30)]
    table = create_table({"label": [1] * 30 + [0] * 30, "text": texts})
    options = {"architecture": "mean", "epochs": 20, "learning_rate": 0.05, "threads": 1}
    classifier = seqloom.train("classify", table, out=tmp_path, quiet=True, **options)
    assert classifier.predict(table) == ["1"] * 30 + ["0"] * 30


def test_tokens_and_tags_may_be_lists(create_table):
    table = create_table({"id": [0], "tokens": [["Ada", "left"]], "ner_tags": [["B-PER", "O"]]})
    pairs = read_tagged(table, TableOptions())
    assert (pairs.sources, pairs.targets) == (["Ada left"], ["B-PER O"])


def test_class_labels_are_read_by_name():
    dataset = datasets.Dataset.from_dict({"tokens": [["Ada", "left"]], "ner_tags": [[1, 0]]})
    dataset = dataset.cast_column(
        "ner_tags", datasets.List(datasets.ClassLabel(names=["O", "B-PER"]))
    )
    assert read_tagged(dataset, TableOptions()).targets == ["B-PER O"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"source": ["a"], "target": ["b", "c"]}, "differ in length"),
        ({"chat": "cat"}, "items"),
        (datasets.DatasetDict(train=datasets.Dataset.from_dict({"a": ["b"]})), "one split.*train"),
    ],
)
def test_other_mappings_are_rejected(data, message):
    with pytest.raises(SeqloomError, match=message):
        read_pairs(data, TableOptions())

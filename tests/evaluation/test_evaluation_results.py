from collections import Counter

import numpy as np
import pytest

import seqloom
from seqloom.evaluation.results import Evaluation


@pytest.mark.parametrize("label_count", [1_000, 1_001])
def test_large_confusion_matrix_is_serialized_sparsely(label_count):
    labels = list(map(str, range(label_count)))
    confusion = Counter({(label, label): 2 for label in labels}) + Counter([("7", "3")])
    matrix = Evaluation([], [], None, confusion=confusion).to_dict()["confusion_matrix"]
    expected = 2 * np.eye(label_count, dtype=int)
    expected[7, 3] = 1
    if label_count <= 1_000:
        assert matrix == {"labels": labels, "counts": expected.tolist()}
    else:
        entries = [[row, column, expected[row, column]] for row, column in np.argwhere(expected)]
        assert matrix == {"labels": labels, "entries": entries}


def test_cases_keep_only_top_label_probabilities(tmp_path):
    rows = [(f"text {index % 150} {index}", f"label{index % 150}") for index in range(450)]
    options = {"epochs": 1, "width": 8, "networks": 1, "threads": 1, "quiet": True}
    model = seqloom.train("classify", rows, valid=rows, out=tmp_path, **options)
    texts, cases = [text for text, _ in rows], model.evaluate(rows).cases
    assert [case.output.text for case in cases] == model.predict(texts)
    for case, complete in zip(cases, model.classify(texts), strict=True):
        ranking = sorted(complete.probabilities.items(), key=lambda item: -item[1])
        assert (len(ranking), list(case.output.probabilities.items())) == (150, ranking[:100])

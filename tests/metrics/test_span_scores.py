"""Check span scores against those that tests/programs/seqeval_scores.py recorded."""

import json
from pathlib import Path

import pytest

from seqloom.data.spans import convert_to_bio, find_spans
from seqloom.metrics.labels import SpanF1, score_span_types

SEQEVAL = json.loads((Path(__file__).parents[1] / "fixtures/seqeval.json").read_text())


@pytest.mark.parametrize("roles", ["BI", "BIES"])
def test_span_scores_match_seqeval(roles):
    expected = SEQEVAL[roles]
    outputs, references = expected["outputs"], expected["references"]
    assert all(
        find_spans(convert_to_bio(row)) == find_spans(row) for row in map(str.split, references)
    )
    score = SpanF1().score(outputs, references)
    assert score.score == pytest.approx(100 * expected["f1"], abs=1e-9)
    assert score.details["recall"] == pytest.approx(100 * expected["recall"])
    f1_by_type = [type_score.f1 / 100 for type_score in score_span_types(outputs, references)]
    assert f1_by_type == pytest.approx(expected["f1_by_type"])

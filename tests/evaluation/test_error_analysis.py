from dataclasses import replace

import pytest

from seqloom import Prediction
from seqloom.evaluation import analysis
from seqloom.evaluation.results import Case
from seqloom.metrics import ExactMatch


def create_case(output, reference, source="x"):
    return Case(1, source, Prediction(output), [reference])


def test_confusions_merge_adjacent_edits():
    cases = [
        create_case("a road.", "a street."),
        create_case("the road is", "the street is"),
        create_case("a", "a b"),
    ]
    confusions = analysis.count_confusions(cases, "words")
    assert [(item.reference, item.output, item.count) for item in confusions] == [
        ("street", "road", 2),
        ("b", "", 1),
    ]
    (confusion,) = analysis.count_confusions([create_case("bato", "bateau")], "characters")
    assert (confusion.reference, confusion.output) == ("eau", "o")


@pytest.mark.parametrize(
    ("output", "reference", "units", "repeats"),
    [
        ("a man in a hat in a hat", "a man in a hat", "words", True),
        ("the cat and the dog", "a cat and a dog", "words", False),
        ("ha ha ha ha!", "ha ha ha ha", "words", False),
        ("bananananana", "banana", "characters", True),
        ("bookkeeper", "bokeper", "characters", False),
    ],
)
def test_repetition_is_measured_relative_to_reference(output, reference, units, repeats):
    assert analysis.has_repetition(create_case(output, reference), units) == repeats


def test_length_buckets_partition_inputs():
    correct_case = create_case("y", "y")
    cases = [
        replace(correct_case if n < 7 else create_case("n", "y"), input="x" * n)
        for n in range(1, 13)
    ]
    buckets = analysis.score_by_length(cases, ExactMatch())
    assert [(bucket.label, bucket.input_count, bucket.score) for bucket in buckets[2:4]] == [
        ("5-6", 2, 100),
        ("7-8", 2, 0),
    ]
    assert sum(bucket.input_count for bucket in buckets) == 12

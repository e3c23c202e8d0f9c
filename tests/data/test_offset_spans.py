"""Check entity spans given by character offset."""

import json

import hypothesis
import pytest
from hypothesis import settings
from hypothesis import strategies as st

from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.options import TableOptions
from seqloom.data.spans import find_spans
from seqloom.data.tagged import read_tagged


def format_label_studio(text, spans):
    def count_utf16_units(offset):
        return len(text[:offset].encode("utf-16-le")) // 2

    values = [
        {
            "start": count_utf16_units(a),
            "end": count_utf16_units(b),
            "text": text[a:b],
            "labels": [c],
        }
        for a, b, c in spans
    ]
    return {
        "id": 1,
        "annotations": [{"result": [{"value": v} for v in values]}],
        "data": {"text": text},
    }


FORMATS = {
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": spans},
    "doccano relations": lambda text, spans: {
        "text": text,
        "entities": [{"start_offset": a, "end_offset": b, "label": c} for a, b, c in spans],
    },
    "prodigy": lambda text, spans: {
        "text": text,
        "tokens": [{"text": text, "start": 0, "end": len(text)}],
        "spans": [{"start": a, "end": b, "label": c} for a, b, c in spans],
        "answer": "accept",
    },
    "label studio": format_label_studio,
    "spacy": lambda text, spans: [text, {"entities": spans}],
}


@pytest.fixture(scope="module")
def read_records(write_file):
    def read_json(records):
        pairs = read_tagged(write_file("a.json", json.dumps(records, indent=1)), TableOptions())
        return list(zip(pairs.sources, pairs.targets, strict=True))

    return read_json


@pytest.mark.parametrize("name", FORMATS)
def test_spans_become_tags_on_whole_words(read_records, name):
    records = [
        FORMATS[name]("😀 Ida  Roth's (Ulm).", [[2, 11, "PER"], [15, 18, "LOC"]]),
        FORMATS[name]("No one left.", []),
        FORMATS[name]("Ulm/Bonn 在北京", [[4, 9, "LOC"], [10, 12, "LOC"]]),
    ]
    assert read_records(records) == [
        ("😀 Ida Roth's (Ulm).", "O B-PER I-PER B-LOC"),
        ("No one left.", "O O O"),
        ("Ulm/ Bonn 在 北 京", "O B-LOC O B-LOC I-LOC"),
    ]


SEGMENTS = st.tuples(st.text("ab é犬😀-", min_size=1, max_size=6), st.sampled_from(["", "X", "Y"]))


@settings(max_examples=150, derandomize=True, deadline=None)
@hypothesis.given(segments=st.lists(SEGMENTS, max_size=6), name=st.sampled_from(list(FORMATS)))
def test_any_spans_cover_the_same_characters(read_records, segments, name):
    text, spans = "", []
    for segment, label in [("Ada ", "X"), *segments]:
        if label and segment.strip():
            spans.append([len(text), len(text + segment), label])
        text += segment
    ((source, target),) = read_records([FORMATS[name](text, spans)])
    tokens = source.split(" ")
    assert "".join(tokens) == text.replace(" ", "")
    assert [("".join(tokens[a:b]), label) for label, a, b in find_spans(target.split(" "))] == [
        (text[a:b].replace(" ", ""), label) for a, b, label in spans
    ]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("prodigy", {"answer": "reject"}, "rejected"),
        ("label studio", {"annotations": []}, "not annotated"),
        ("doccano", {"label": [[0, 3, "PER"], [0, 8, "ORG"]]}, "overlapping"),
    ],
)
def test_unusable_records_are_skipped(read_records, name, change, message):
    record = FORMATS[name]("Ada left", [[0, 3, "PER"]])
    with pytest.warns(SeqloomWarning, match=f"Skipped 1 sentence .*{message}"):
        assert read_records([record, record | change]) == [("Ada left", "B-PER O")]


@pytest.mark.parametrize(
    "span", [[5, 30, "PER"], {"start": 0, "end": 3, "label": "PER", "text": "Bob"}]
)
def test_mismatched_offsets_are_rejected(read_records, span):
    with pytest.raises(SeqloomError, match="line 2, has an invalid span: offsets"):
        read_records([{"text": "Ada left", "spans": [span]}])


def test_shifted_offsets_are_rejected(read_records):
    with pytest.raises(SeqloomError, match="Most spans"):
        read_records(8 * [{"text": "Ada left", "label": [[0, 2, "PER"]]}])

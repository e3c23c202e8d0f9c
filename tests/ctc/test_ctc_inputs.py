"""Check the validation of score matrices and decoder options."""

import math
from dataclasses import fields

import numpy as np
import pytest
from ctc_samples import ARPA, LETTERS, encode_path, generate_log_probs

from seqloom import SeqloomError
from seqloom.ctc import Decoder, SearchOptions, scores
from seqloom.ctc.options import SearchKeywords
from seqloom.errors import UnsupportedOptionError


def test_text_is_independent_of_input_scale_dtype_and_blank_index():
    log_probs = generate_log_probs(0, 40, 28)
    expected = Decoder(LETTERS).decode(log_probs)
    logits = log_probs + np.arange(40)[:, None] * 10
    batches = log_probs[None], log_probs[:, None]
    for variant in (logits, np.exp(log_probs), *batches, np.asfortranarray(log_probs, ">f4")):
        transcript = Decoder(LETTERS).decode(variant)
        assert (transcript.text, transcript.log_prob) == (
            expected.text,
            pytest.approx(expected.log_prob),
        )
    for labels, blank in (([*LETTERS[1:], ""], None), ([*LETTERS[1:], "-"], -1)):
        assert Decoder(labels, blank=blank).decode(np.roll(logits, -1, 1)).text == expected.text


def test_probabilities_are_detected_when_a_row_sums_below_1():
    probs = np.exp(encode_path("a cat"))
    probs[2] *= 0.9
    assert Decoder(LETTERS).decode(probs).log_prob == pytest.approx(0, abs=1e-3)


def test_exponentiate_block_matches_numpy():
    values = np.append(-np.geomspace(1e-6, 200, 999), [0, -1e30, -np.inf]).astype(np.float32)[None]
    expected = np.exp(values.astype(float))
    scores.exponentiate_block(values)
    assert values == pytest.approx(expected, rel=1e-5, abs=1e-37)
    assert values[0, -3] == 1


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((5, 4)), "4 columns, but there are 3 labels. The labels must include the blank"),
        (np.zeros((3, 9)), "Transpose"),
        (np.zeros((2, 5, 3)), r"shape \(2, 5, 3\)"),
        ([[0, 0, 0], [0, 0]], "not a matrix"),
        ([["a", "b", "c"]], "must hold numbers"),
        ([[0, 0, 0], [0, -np.nan, 1]], "frame 1"),
        ([[0, np.inf, 0]], "frame 0"),
        ([[-np.inf] * 3], "frame 0"),
        ([[0.5, 0.5, 0], [0, 0, 0]], "frame 1"),
    ],
)
def test_invalid_scores_are_rejected(matrix, message):
    with pytest.raises(SeqloomError, match=message):
        Decoder(["", "a", "b"]).decode(matrix)


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (["a", "b"], {}, "--blank"),
        (["a", "b"], {"blank": 2}, "between -2 and 1"),
        (["<pad>", "a"], {"blank": -1}, "label 0, '<pad>', is named as the blank"),
        (["", 1], {}, "a text for each column"),
        ({"": 0, "a": 2}, {}, "counted from 0"),
        (["", "a"], {"beam": 0}, "beam must be"),
        (["", "a"], {"lm_weight": math.nan}, "lm_weight must be"),
        (["", "a"], {"lm": "missing.arpa"}, "Cannot read missing.arpa"),
    ],
)
def test_invalid_options_are_rejected(labels, settings, message):
    with pytest.raises(SeqloomError, match=message):
        Decoder(labels, **settings)


@pytest.mark.parametrize("name", ["lm_weight", "word_bonus", "spelling_cost", "hotword_weight"])
def test_weight_without_its_model_is_rejected(name):
    with pytest.raises(
        UnsupportedOptionError, match="not supported by a decoder without"
    ) as raised:
        Decoder(LETTERS, **{name: 2})
    assert raised.value.option_names == [name]
    with pytest.raises(UnsupportedOptionError, match="not supported by a decoder without"):
        Decoder(LETTERS).using(**{name: 2})
    assert getattr(Decoder(LETTERS, lm=ARPA, hotwords=[], **{name: 2}).options, name) == 2


def test_typed_keywords_match_the_search_options():
    assert SearchKeywords.__annotations__ == {
        field.name: field.type for field in fields(SearchOptions)
    }

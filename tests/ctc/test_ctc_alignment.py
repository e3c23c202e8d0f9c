"""Check forced alignment and the probability of a given text."""

import math
import random
from itertools import groupby

import numpy as np
import pytest
import torch
from ctc_samples import ALPHABETS, LETTERS, encode_path, enumerate_paths, generate_log_probs

from seqloom import SeqloomError
from seqloom.ctc import Decoder, alignment


@pytest.mark.parametrize(
    ("text", "frames", "paths"), [("ab", 3, 5), ("aa", 3, 1), ("hello", 7, 11), ("hello", 5, 0)]
)
def test_log_prob_matches_known_alignment_counts(text, frames, paths):
    log_prob = Decoder(["", *"abehlo"]).log_prob(np.zeros((frames, 7)), text)
    assert math.exp(log_prob) * 7**frames == pytest.approx(paths)


@pytest.mark.parametrize("seed", range(10))
def test_log_prob_matches_torch_ctc_loss(seed):
    rng = random.Random(seed)
    log_probs, blank = generate_log_probs(seed, rng.randint(1, 60), 5), rng.choice([0, 4])
    target = rng.choices([label for label in range(5) if label != blank], k=seed * 3)
    loss = torch.nn.functional.ctc_loss(
        torch.tensor(log_probs),
        torch.tensor(target, dtype=torch.long),
        (len(log_probs),),
        (len(target),),
        blank,
        "sum",
    )
    decoder = Decoder(list("abcde"), blank=blank)
    for text in (target, "".join("abcde"[label] for label in target)):
        assert decoder.log_prob(log_probs, text) == pytest.approx(-loss.item(), rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_align_returns_the_most_probable_path(seed):
    log_probs, decoder = generate_log_probs(seed, 6, 3), Decoder(ALPHABETS["letters"][0])
    for text, paths in enumerate_paths(log_probs, "letters").items():
        runs = groupby(enumerate(max(paths)[1]), key=lambda step: step[1])
        spans = [[frame for frame, _ in run] for label, run in runs if label]
        words = decoder.align(log_probs, text).words
        assert [(word.start, word.end) for word in words] == [(s[0], s[-1] + 1) for s in spans]


def test_words_have_frames_and_confidences():
    frames, decoder = encode_path("__hh[iy]_  _y_oo_"), Decoder(LETTERS)
    for transcript in (decoder.decode(frames), decoder.align(frames, " Hi\tYO ")):
        words = [(w.text, w.start, w.end, round(w.confidence, 3)) for w in transcript.words]
        assert words == [("hi", 2, 5, 0.6), ("yo", 9, 13, 1.0)]


def test_banded_alignment_matches_exact_alignment(monkeypatch):
    path = " ".join(random.Random(0).choices(["[ao]_n", "[de]o_g", "c_a_t"], k=200))
    frames, decoder = encode_path(path), Decoder(LETTERS)
    text = decoder.decode(frames).text
    exact = decoder.align(frames, text)
    monkeypatch.setattr(alignment, "_MAX_EXACT_CELLS", 0)
    monkeypatch.setattr(alignment, "_MIN_BAND_WIDTH", 40)
    banded = decoder.align(frames, text)
    assert banded.words == exact.words
    assert banded.log_prob == pytest.approx(exact.log_prob)
    with pytest.raises(SeqloomError, match="frames end before"):
        decoder.align(frames, text + " cat" * 30)

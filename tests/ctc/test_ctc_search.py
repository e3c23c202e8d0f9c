"""Check prefix beam search, with language models, hotwords, streaming and tuning."""

import json
import math
import os
import random
import re
import tracemalloc
from collections import defaultdict
from itertools import groupby

import numpy as np
import pytest
from ctc_samples import ALPHABETS, ARPA, LETTERS, encode_path, enumerate_paths, generate_log_probs

from seqloom import SeqloomWarning
from seqloom.ctc import Decoder, LanguageModel

UNPRUNED = {"beam": 1000, "label_margin": math.inf, "beam_margin": math.inf}


def sum_path_probs(paths):
    return np.logaddexp.reduce([log_prob for log_prob, _ in paths])


@pytest.mark.parametrize(
    ("path", "text"),
    [("hh_e_ll_lo", "hello"), ("h_e_l_o", "helo"), ("ttt_h_eee___ ___qqq__", "the q"), ("", "")],
)
@pytest.mark.parametrize("beam", [1, 10])
def test_decode_merges_repeats_and_drops_blanks(path, text, beam):
    assert Decoder(LETTERS, beam=beam).decode(encode_path(path)).text == text


def test_beam_search_finds_a_better_text_than_the_best_path():
    frames, decoder = np.log([[0.6, 0.4]] * 2), Decoder(["", "a"])
    transcripts = [decoder.using(beam=1).decode(frames), decoder.decode(frames)]
    assert [
        (transcript.text, round(math.exp(transcript.log_prob), 5)) for transcript in transcripts
    ] == [
        ("", 0.36),
        ("a", 0.64),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_beam_1_is_the_best_path_even_among_many_labels(seed):
    labels = ["", *map(chr, range(0x4E00, 0x4E00 + 500))]
    log_probs = generate_log_probs(seed, 600, len(labels))
    transcript = Decoder(labels, beam=1).decode(log_probs)
    assert transcript.text == "".join(labels[label] for label, _ in groupby(log_probs.argmax(1)))
    assert transcript.log_prob == pytest.approx(log_probs.max(1).sum())
    assert Decoder(labels, beam=5).decode(log_probs).log_prob >= transcript.log_prob - 1e-3


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("seed", range(4))
def test_search_and_scoring_equal_enumeration(alphabet, seed):
    labels = ALPHABETS[alphabet][0]
    log_probs, decoder = generate_log_probs(seed, 5, len(labels)), Decoder(labels, **UNPRUNED)
    if seed % 2:  # some frames allow only one label
        log_probs[1::2] = np.where(log_probs == log_probs.max(1)[:, None], 0, -np.inf)[1::2]
    exact = {
        text: sum_path_probs(paths) for text, paths in enumerate_paths(log_probs, alphabet).items()
    }
    possible = {text: log_prob for text, log_prob in exact.items() if log_prob > -np.inf}
    transcripts = decoder.search(log_probs, nbest=1000)
    assert len(transcripts) == len(possible)
    assert {transcript.text: transcript.log_prob for transcript in transcripts} == pytest.approx(
        possible, abs=1e-4
    )
    assert transcripts == sorted(transcripts, key=lambda transcript: -transcript.score)
    assert {t: decoder.log_prob(log_probs, t) for t in exact} == pytest.approx(exact, abs=1e-4)
    assert all(
        " ".join(w.text for w in transcript.words) == transcript.text
        for transcript in transcripts
        if " " in transcript.text
    )


@pytest.mark.parametrize("seed", range(10))
def test_narrow_beam_matches_reference_implementation(seed):
    log_probs, beam = generate_log_probs(seed, 14, 4), {(): (1.0, 0.0)}
    for row in np.exp(log_probs):
        candidates = defaultdict(lambda: np.zeros(2))
        for prefix, (blank_prob, label_prob) in beam.items():
            candidates[prefix] += (
                (blank_prob + label_prob) * row[0],
                label_prob * row[(0, *prefix)[-1]],
            )
            for label in (1, 2, 3):
                source_prob = blank_prob if prefix[-1:] == (label,) else blank_prob + label_prob
                candidates[*prefix, label][1] += source_prob * row[label]
        beam = dict(sorted(candidates.items(), key=lambda item: -item[1].sum())[:4])
    transcripts = Decoder(["", *"abc"], **UNPRUNED | {"beam": 4}).search(log_probs, nbest=4)
    assert [transcript.text for transcript in transcripts] == [
        "".join("_abc"[i] for i in p) for p in beam
    ]
    assert [math.exp(transcript.log_prob) for transcript in transcripts] == pytest.approx(
        [probs.sum() for probs in beam.values()], rel=1e-4
    )


@pytest.mark.parametrize("alphabet", ["spaces", "sentencepiece", "wordpiece"])
def test_score_matches_the_documented_formula(alphabet):
    labels, lm = ALPHABETS[alphabet][0], LanguageModel(ARPA)
    hotwords = ["an", "a a", "a an", "ann"]
    weights = {"lm_weight": 0.7, "word_bonus": 0.3, "spelling_cost": 1.5, "hotword_weight": 0.9}
    decoder = Decoder(labels, lm=lm, hotwords=hotwords, **weights, **UNPRUNED)
    log_probs, expected = generate_log_probs(0, 5, len(labels)), {}
    unigrams = re.findall(r"(\S+)\t(\S+)", ARPA.read_text("utf-8"))[:9]
    unk, _, _, *ordinary = (float(log_prob) * math.log(10) for log_prob, _ in unigrams)
    unknown_offset = np.quantile(ordinary, 0.1) - unk
    for text, paths in enumerate_paths(log_probs, alphabet).items():
        unknown = sum(
            unknown_offset - 1.5 * len(word) for word in text.split() if word not in ("a", "an")
        )
        hotword_length = sum(
            len(word) * len(re.findall(f"(?= {word} )", f" {text} ")) for word in hotwords
        )
        bonus = 0.7 * (lm.log_prob(text) + unknown) + 0.3 * len(text.split()) + 0.9 * hotword_length
        expected[text] = sum_path_probs(paths) + bonus
    transcripts = decoder.search(log_probs, nbest=1000)
    assert {transcript.text: transcript.score for transcript in transcripts} == pytest.approx(
        expected, abs=1e-4
    )
    assert transcripts[0].log_prob == pytest.approx(
        decoder.log_prob(log_probs, transcripts[0].text), abs=1e-4
    )


def test_composed_and_decomposed_accents_match():
    for labels, path in ((["", " ", "n", "é"], "né"), (["", " ", "n", "e", "\u0301"], "ne\u0301")):
        frames, decoder = (
            encode_path(path, labels),
            Decoder(labels, lm=ARPA, word_bonus=0, lm_weight=1),
        )
        transcript = decoder.decode(frames)
        assert (
            transcript.text
            == transcript.words[0].text
            == decoder.align(frames, "NE\u0301").text
            == "né"
        )
        assert transcript.score - transcript.log_prob == pytest.approx(
            LanguageModel(ARPA).log_prob("né")
        )


def test_language_model_corrects_spelling_in_either_case_and_allows_unknown_words():
    frames = encode_path("d[ae]n zebra")
    assert Decoder(LETTERS).decode(frames).text == "dan zebra"
    assert Decoder(LETTERS, lm=ARPA).decode(frames).text == "den zebra"
    assert Decoder([label.upper() for label in LETTERS], lm=ARPA).decode(frames).text == "DEN ZEBRA"


def test_hotwords_boost_only_whole_words():
    with pytest.warns(SeqloomWarning, match="1 hotword .* r2d2"):
        decoder = Decoder(LETTERS, hotwords=["Kat", "", "r2d2"])
    assert decoder.decode(encode_path("[ck]at [ck]ats s[ck]at")).text == "kat cats scat"


def test_partial_match_of_a_long_hotword_leaves_the_text_unchanged():
    frames = encode_path("international trade")
    frames[13, 0] = np.log(0.05)  # a blank for the space would keep the pending reward
    decoder = Decoder(LETTERS, hotwords=["internationalisation"])
    assert decoder.decode(frames).text == "international trade"


def test_language_model_loads_from_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, ARPA.read_bytes())
    os.close(writer)
    assert LanguageModel(f"/dev/fd/{reader}").log_prob("a") == LanguageModel(ARPA).log_prob("a")
    os.close(reader)


def test_each_label_is_a_word_without_a_space_label():
    labels, lm = ["", "a", "n", "x"], LanguageModel(ARPA)
    decoder = Decoder(labels, lm=lm, hotwords=["ax"], lm_weight=1, word_bonus=0, hotword_weight=9)
    transcript = decoder.decode(encode_path("a_a", labels))
    assert [word.text for word in transcript.words] == ["a", "a"]
    assert transcript.score - transcript.log_prob == pytest.approx(lm.log_prob("a a"))
    assert decoder.decode(encode_path("na[nx]n", labels)).text == "naxn"


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_streaming_matches_offline_decoding(alphabet):
    labels, rng = ALPHABETS[alphabet][0], random.Random(0)
    frames, decoder = (
        generate_log_probs(1, 1500, len(labels)) * 2,
        Decoder(labels, lm=ARPA, beam=30),
    )
    stream, words, start = decoder.stream(), [], 0
    while start < len(frames):
        words += stream.feed(frames[start : (start := start + rng.choice([0, 1, 7, 90]))])
        stream.rest()
    assert len(words) > 5 * len(stream.rest())
    assert words + stream.rest() == decoder.decode(frames).words


def test_long_stream_has_bounded_memory_and_stays_accurate():
    chunk = encode_path("[ao]_x__ d[ae]n_ " * 50)
    stream, memory_sizes = Decoder(LETTERS, lm=ARPA, beam=8).stream(), []
    stream.feed(chunk)
    tracemalloc.start()
    for _ in range(180_000 // len(chunk) + 1):
        assert {word.text for word in stream.feed(chunk)} == {"ax", "den"}
        memory_sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert memory_sizes[-1] - memory_sizes[10] < 100_000
    assert stream.rest()[-1].end == (len(memory_sizes) + 1) * len(chunk) - 2


def test_results_are_independent_of_thread_count():
    decoder, inputs = (
        Decoder(LETTERS, beam=5),
        [generate_log_probs(i, i % 40, 28) for i in range(150)],
    )
    expected = [Decoder(LETTERS, beam=5).decode(frames) for frames in inputs]
    assert decoder.decode_many(inputs, threads=2) == expected


def test_tune_adopts_weights_that_lower_the_error_rate():
    decoder = Decoder(LETTERS, lm=ARPA, lm_weight=0, word_bonus=0)
    tuning = decoder.tune([encode_path("d[ae]n"), encode_path("a[mn]d")], ["DEN", "and"])
    assert (tuning.initial_error_rate, tuning.error_rate) == (100, 0)
    assert decoder.options.lm_weight == tuning.weights["lm_weight"] > 0
    assert decoder.decode(encode_path("d[ae]n")).text == "den"


def test_extreme_weights_do_not_underflow():
    weights = {"lm_weight": 20, "word_bonus": -50, "spelling_cost": 50, "hotword_weight": 50}
    decoder = Decoder(LETTERS, lm=ARPA, hotwords=["z" * 40], **weights)
    transcript = decoder.decode(encode_path("z_" * 39 + "q quiz" * 30))
    assert transcript.text.endswith("quiz")
    assert transcript.log_prob == pytest.approx(0, abs=0.01)


def test_real_network_scores_decode_to_known_texts(real_data):
    directory = real_data.parent / "audio/ctc_logits"
    labels = json.loads((directory / "labels.json").read_text())
    texts = dict(
        line.split("\t") for line in (directory / "references.tsv").read_text().splitlines()
    )
    speech = json.loads((directory / "libri_logits.json").read_text())
    assert Decoder(labels["libri_logits.json"]).decode(speech).text == texts["libri_logits.json"]
    line = np.loadtxt(directory / "iam_line.csv", delimiter=";", usecols=range(80))
    decoder = Decoder(labels["iam_line.csv"], beam=1)
    assert decoder.decode(line).text == "the fak friend of the fomly hae tC"
    target = [labels["iam_line.csv"].index(letter) for letter in texts["iam_line.csv"]]
    assert decoder.log_prob(line, target) == pytest.approx(-28.090721774903226)

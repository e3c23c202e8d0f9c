"""Run a peer's CTC decoder on one thread, and print its outputs and timings as JSON."""

import json
import logging
import math
import sys
import time
from pathlib import Path

import numpy as np

job = json.loads(Path(sys.argv[1]).read_text())
matrices = [np.load(path) for path in job.get("scores", [])]
# The blank is first. The other special labels get letters that no word has.
_RENAMED = {"<pad>": "", "|": " ", "<s>": "<", "</s>": ">", "<unk>": "?"}
labels = [_RENAMED.get(label, label.lower()) for label in job["labels"]]


def read_vocabulary():
    """Return the language model's words that contain only the labels' characters."""
    section = Path(job["lm"]).read_text().split("\\1-grams:")[1].split("\\2-grams:")[0]
    words = [line.split()[1] for line in section.strip().splitlines()]
    return [word for word in words if set(word) <= set(labels) - set("<>?")]


def load_fast_ctc_decode():
    from fast_ctc_decode import beam_search

    matrices[:] = map(np.exp, matrices)  # it needs probabilities; this is not timed

    def build_decoder(beam):
        return lambda matrix: beam_search(matrix, ["_", *labels[1:]], beam, math.exp(-5))[0]

    return build_decoder


def load_pyctcdecode():
    logging.disable(logging.WARNING)
    from pyctcdecode import build_ctcdecoder

    # Its own ARPA parser omits the unigrams that have no back-off weight.
    decoder = build_ctcdecoder(labels, job["lm"], read_vocabulary())

    def build_decoder(beam, weights):
        alpha, beta, unknown = map(float, weights)
        decoder.reset_params(alpha=alpha, beta=beta, unk_score_offset=unknown)
        return lambda matrix: decoder.decode(matrix, beam_width=beam)

    return build_decoder


def load_flashlight():
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    columns, space = {label: i for i, label in enumerate(labels)}, labels.index(" ")
    words = read_vocabulary()
    dictionary = Dictionary([*words, "<unk>"])
    lm, trie = KenLM(job["lm"], dictionary), fl.Trie(len(labels), space)
    start = lm.start(False)
    for index, word in enumerate(words):
        trie.insert([*map(columns.get, word), space], index, lm.score(start, index)[1])
    trie.smear(fl.SmearingMode.MAX)
    words.append("<unk>")

    def build_decoder(beam, weights, tokens, threshold):
        options = fl.LexiconDecoderOptions(
            beam, tokens, threshold, *weights, 0, False, fl.CriterionType.CTC
        )
        decoder = fl.LexiconDecoder(options, trie, lm, space, 0, len(words) - 1, [], False)

        def decode_matrix(matrix):
            decoder.decode_begin()
            decoder.decode_step(matrix.ctypes.data, *matrix.shape)
            decoder.decode_end()
            hypotheses = decoder.get_all_final_hypothesis()
            best = (
                max(hypotheses, key=lambda hypothesis: hypothesis.score).words if hypotheses else []
            )
            return " ".join(words[index] for index in best if index >= 0)

        return decode_matrix

    return build_decoder


def time_runs(build_decoder):
    for settings in job["runs"]:
        decode = build_decoder(**settings)
        start_time = time.perf_counter()
        texts = list(map(decode, matrices))
        seconds = time.perf_counter() - start_time
        yield {"seconds": seconds, "texts": [" ".join(text.upper().split()) for text in texts]}


if job["peer"] == "kenlm":
    from kenlm import Model

    results = map(Model(job["lm"]).score, job["texts"])
else:
    loaders = {
        "fast-ctc-decode": load_fast_ctc_decode,
        "pyctcdecode": load_pyctcdecode,
        "flashlight": load_flashlight,
    }
    results = time_runs(loaders[job["peer"]]())
print(json.dumps(list(results)))

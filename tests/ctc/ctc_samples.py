"""Provide the sample labels and scores that the CTC tests share, and a brute-force oracle."""

import re
from collections import defaultdict
from itertools import groupby, product
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

ARPA = Path(__file__).parents[1] / "fixtures/kenlm/invented.arpa"
LETTERS = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]
# The labels, and a function that converts a collapsed path of them to text.
ALPHABETS = {
    "letters": (["", "a", "b"], "".join),
    "spaces": (["a", "n", " ", ""], "".join),
    "wav2vec2": (["<pad>", "<s>", "|", "a"], lambda p: "".join(p).replace("|", " ")),
    "sentencepiece": (["▁a", "n", "▁an", "▁", ""], lambda p: "".join(p).replace("▁", " ")),
    "wordpiece": (["[PAD]", "a", "##n", "an"], lambda p: " ".join(p).replace(" ##", "")),
}


def generate_log_probs(seed, frames, labels):
    return log_softmax(np.random.default_rng(seed).normal(0, 2, (frames, labels)), axis=1)


def encode_path(path, labels=LETTERS):
    """Return scores for `path`, where _ is the blank and [ab] a frame with P(a)=0.6, P(b)=0.4."""
    frames = re.findall(r"\[..\]|.", path)
    probs = np.full((len(frames), len(labels)), 1e-7)
    for row, frame in zip(probs, frames, strict=True):
        columns = [labels.index(label.strip("_")) for label in frame.strip("[]")]
        row[columns] = [0.6, 0.4] if len(columns) > 1 else 1
    return np.log(probs)


def enumerate_paths(log_probs, alphabet):
    """Return the paths of each text, as pairs of a log-probability and labels."""
    (labels, join_labels), paths = ALPHABETS[alphabet], defaultdict(list)
    for path in product(range(len(labels)), repeat=len(log_probs)):
        names = [labels[label] for label, _ in groupby(path)]
        text = join_labels([name for name in names if name not in ("", "<pad>", "<s>", "[PAD]")])
        log_prob = sum(row[label] for row, label in zip(log_probs, path, strict=True))
        paths[" ".join(text.replace("##", "").split())].append((log_prob, path))
    return paths

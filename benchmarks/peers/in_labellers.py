"""Tune a peer classifier or tagger on validation data, then label the test inputs.

The argument is a JSON job. The output is JSON with the labels, the selected settings and the speed.
"""

import json
import sys
import time
from itertools import product
from pathlib import Path

import fasttext
import sklearn_crfsuite
from seqeval.metrics import f1_score
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

job = json.loads(Path(sys.argv[1]).read_text("utf-8"))
texts, labels = job["train"]


def train_tfidf_candidates():
    for max_order in (1, 2):
        words = TfidfVectorizer(ngram_range=(1, max_order), token_pattern=r"\S+", sublinear_tf=True)
        features = words.fit_transform(texts)
        for inverse_penalty in (1, 4, 16):
            model = LogisticRegression(C=inverse_penalty, max_iter=300).fit(features, labels)
            yield (
                f"n-grams to {max_order}, C {inverse_penalty}",
                lambda inputs, w=words, m=model: m.predict(w.transform(inputs)).tolist(),
            )


def train_fasttext_candidates(**pretrained):
    path = Path(sys.argv[1]).with_suffix(".txt")
    path.write_text("".join(f"__label__{b} {a}\n" for a, b in zip(texts, labels, strict=True)))
    scale = 1 if len(texts) > 2_000 else 8  # it needs as many updates on a small set
    for max_order, epochs in product(
        (1, 2), (5 * scale,) if pretrained else (5 * scale, 15 * scale)
    ):
        options = {"wordNgrams": max_order, "epoch": epochs, "bucket": 100_000} | pretrained
        model = fasttext.train_supervised(str(path), thread=1, verbose=0, lr=0.2, **options)
        yield (
            f"n-grams to {max_order}, {epochs} epochs",
            lambda inputs, m=model: [best[len("__label__") :] for (best,) in m.predict(inputs)[0]],
        )


def extract_word_features(word):
    shape = "".join(
        "X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else c for c in word
    )
    return {
        "word": word.lower(),
        "shape": "".join(
            c for c, previous in zip(shape, f"\0{shape}", strict=False) if c != previous
        ),
        "title": word.istitle(),
        "upper": word.isupper(),
        "digit": word.isdigit(),
    }


def extract_sentence_features(sentence):
    words = sentence.split(" ")
    features = [{"edge": True}, *map(extract_word_features, words), {"edge": True}]
    return [
        {"bias": 1, "-1": features[index], "0": features[index + 1], "+1": features[index + 2]}
        | {f"start{n}": word[:n].lower() for n in (2, 3)}
        | {f"end{n}": word[-n:].lower() for n in (2, 3)}
        for index, word in enumerate(words)
    ]


def train_crf_candidates():
    features, tags = list(map(extract_sentence_features, texts)), [row.split(" ") for row in labels]
    for l1, l2 in [(0.1, 0.1), (0.1, 0.01), (0.5, 0.01)]:
        model = sklearn_crfsuite.CRF(c1=l1, c2=l2, max_iterations=80, all_possible_transitions=True)
        model.fit(features, tags)
        yield (
            f"c1 {l1}, c2 {l2}",
            lambda inputs, m=model: [
                " ".join(m.predict_single(extract_sentence_features(s))) for s in inputs
            ],
        )


def score_candidate(candidate):
    inputs, references = job["valid"]
    outputs = candidate[1](inputs)
    if job["peer"] == "crf":
        return f1_score(*([row.split(" ") for row in side] for side in (references, outputs)))
    return accuracy_score(references, outputs)


peers = {
    "tfidf": train_tfidf_candidates,
    "fasttext": train_fasttext_candidates,
    "fasttext-vectors": lambda: train_fasttext_candidates(
        pretrainedVectors=job["vectors"], dim=300
    ),
    "crf": train_crf_candidates,
}
settings, predict = max(peers[job["peer"]](), key=score_candidate)
start_time = time.perf_counter()
outputs = predict(job["test"])
rate = len(outputs) / (time.perf_counter() - start_time)
print(json.dumps({"outputs": outputs, "settings": settings, "rate": rate}))

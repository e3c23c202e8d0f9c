"""Language models, and embeddings that are initialised from word vectors."""

import json
import math
from collections import Counter

import numpy as np
import pytest

import seqloom
from seqloom import SeqloomError, SeqloomWarning

LINES = ["ab"] * 6 + ["ac"] * 2 + ["b a"] * 2
FAST_OPTIONS = {"width": 16, "networks": 1, "dropout": 0.0, "threads": 1, "quiet": True}


@pytest.fixture(scope="module", params=["lstm", "transformer"])
def lm_directory(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("lm")
    options = {
        "architecture": request.param,
        "decoder_layers": 1,
        "learning_rate": 0.02,
    } | FAST_OPTIONS
    seqloom.train("lm", LINES, valid=LINES, out=out, epochs=120, batch_tokens=500, **options)
    return out


def test_language_model_learns_the_true_probabilities(lm_directory):
    model = seqloom.load(lm_directory)
    assert np.exp(model.predict(["ab", "ac", "b a"])) == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    nats = -(6 * math.log(0.6) + 4 * math.log(0.2))
    result = model.evaluate(LINES)
    assert result["perplexity"] == pytest.approx(math.exp(nats / 32), abs=0.02)
    assert result["bits_per_character"] == pytest.approx(math.log2(result["perplexity"]))


def test_samples_continue_their_prefix(lm_directory):
    model = seqloom.load(lm_directory, lm_directory)
    samples = model.sample(["a", "b "] * 400, seed=1)
    assert Counter(sample.text for sample in samples[::2])["ab"] / 400 == pytest.approx(
        0.75, abs=0.07
    )
    assert Counter(sample.text for sample in samples[1::2])["b a"] > 390
    first = next(sample for sample in samples if sample.text == "ab")
    assert first.token_log_probs[1:] == pytest.approx(
        model.score(["ab"])[0].token_log_probs[1:], abs=1e-5
    )
    assert {sample.text for sample in model.sample([""] * 50, temperature=0.05)} == {"ab"}


def test_an_unknown_character_gets_a_warning_and_a_low_score(lm_directory):
    model = seqloom.load(lm_directory)
    with pytest.warns(SeqloomWarning, match="U\\+0436"):
        assert -math.inf < model.predict("aжb") < model.predict("ac")
    with pytest.warns(SeqloomWarning, match="U\\+0436"):
        assert model.sample(["жaя"])[0].text.startswith("жaя")


def test_predict_and_evaluate_score_and_sample_lines(lm_directory, command, tmp_path):
    first, blank, last = command("predict", lm_directory, stdin=b"ab\n\nac\n")[1].splitlines()
    assert (float(first) > float(last), blank) == (True, "")
    flags = ["--prefix", "b", "--samples", 2, "--temperature", 0.1]
    assert command("predict", lm_directory, *flags)[1] == "b a\nb a\n"
    status, _, message = command("evaluate", lm_directory, "one.txt", "two.txt")
    assert (status, "one file of text" in message) == (2, True)
    (test := tmp_path / "test.csv").write_text("id,text,kind\n1,ab,usual\n2,ca,odd\n")
    flags = ["--columns", "text", "--by", "kind", "--json", "--report", tmp_path / "page.html"]
    groups = json.loads(command("evaluate", lm_directory, test, *flags)[1])["groups"]
    assert groups["odd"]["perplexity"] > 2 * groups["usual"]["perplexity"]


@pytest.mark.parametrize("task", ["lm", "translate"])
def test_vectors_initialize_the_embeddings(task, tmp_path):
    words = "north south east west upward downward".split()
    vectors = seqloom.Vectors(words, np.repeat(np.eye(3), 2, axis=0))
    texts = [f"{a} {b}" for a in words for b in words]
    data = (
        texts
        if task == "lm"
        else [(text, text.replace("t", "ж").replace("w", "ж")) for text in texts]
    )
    units = {"target_units": "symbols"} | ({} if task == "lm" else {"source_units": "symbols"})
    options = {"vectors": vectors, "epochs": 1, "learning_rate": 1e-6} | units | FAST_OPTIONS
    seqloom.train(task, data, out=tmp_path, **options)
    side, name = ("target", "0.embedding") if task == "lm" else ("source", "0.encoder.embedding")
    symbols = json.loads((tmp_path / f"{side}.json").read_text("utf-8"))["symbols"]
    weights = seqloom.load(tmp_path).context.directory.read_weights()[f"{name}.weight"][4:, :2]
    north, south, east = (weights[symbols.index(word)] for word in words[:3])
    assert math.dist(north, south) < 1e-3 < 0.1 < math.dist(north, east)


def test_vectors_that_match_nothing_are_rejected(tmp_path):
    vectors = seqloom.Vectors(["north"], [[1.0]])
    with pytest.raises(SeqloomError, match="No unit"):
        seqloom.train(
            "lm", ["ab", "ba", "aa"], out=tmp_path, vectors=vectors, epochs=1, **FAST_OPTIONS
        )

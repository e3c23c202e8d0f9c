"""Every Python name that the README and docs of commit ef30dc5 show, used as they show it.

Keywords are passed in real calls, since a signature with `**options` would accept any name.
"""

import importlib
import json
import random
import re
import shutil
import sys
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import seqloom
from seqloom import Vectors

FIXTURES, DOCS = Path(__file__).parent.parent / "fixtures", Path(__file__).parents[2] / "docs"
MODELS, EXAMPLES = FIXTURES / "format-1-tasks", FIXTURES / "released/examples"
DATES = [("March 31st, 2009", "2009-03-30", "x"), ("June 6th, 2047", "2047-06-06", "y")]
TABLE_KEYWORDS = dict.fromkeys(["header", "delimiter", "quoted"]) | {"encoding": "utf-8"}

IMPORTS = {
    "seqloom": "Captioner Classifier Detector Diagnosis Evaluation LanguageModel Prediction "
    "Recognizer SeqloomError SeqloomWarning Tagger Translator TriggerModel Vectors bleu cer chrf "
    "cider_d compare exact_match export load onnx_inputs rouge_l sentence_bleu train "
    "train_vectors wer write_report __version__",
    "seqloom.ctc": "Decoder LanguageModel",
    "seqloom.data.dates": "generate_dates",
    "seqloom.data.mel": "MelStream MelStream.feed",
    "seqloom.data.relations": "generate_sentences",
    "seqloom.data.reviews": "generate_reviews",
    "seqloom.data.shapes": "draw_scenes",
    "seqloom.data.tunes": "RATE TUNE other_tune performance",
    "seqloom.metrics": "Bleu Cer ChrF CiderD ExactMatch RougeL Wer",
    "seqloom.report.attention": "save_heat_map",
    "seqloom.report.bias": "write_report",
    "seqloom.report.pictures": "save_figure",
    "seqloom.report.vectors": "plot_words",
    "seqloom.server.app": "create_app",
}
PAGES = (
    "bias captioning classifying ctc deployment language-models python scoring speech tagging "
    "tour trigger-words vector-training vectors"
).split()


def assert_attributes(value, names):
    for name in names.split():
        attrgetter(name)(value)  # raises AttributeError


def read_current_examples(page):
    if (notebook := DOCS / f"{page}.ipynb").exists():
        cells = json.loads(notebook.read_bytes())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    text = path.read_text("utf-8") if (path := DOCS / f"{page}.md").exists() else ""
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_released_examples_run(page, monkeypatch):
    code = (EXAMPLES / f"{page}.txt").read_text("utf-8")
    if code in read_current_examples(page):
        pytest.skip("the current docs hold the same code, and their tests run it")
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(Image=Image.open))
    exec(code, {})


@pytest.mark.parametrize("module", IMPORTS)
def test_import_paths(module):
    assert_attributes(importlib.import_module(module), IMPORTS[module])


def test_exception_types():
    assert issubclass(seqloom.SeqloomError, ValueError)
    assert issubclass(seqloom.SeqloomWarning, Warning)


def test_train_keywords():
    from seqloom.data.dates import generate_dates
    from seqloom.data.reviews import generate_reviews

    rows = [(*pair, str(index % 10)) for index, pair in enumerate(generate_dates(40, seed=0))]
    common = {"epochs": 1, "minutes": None, "device": "cpu", "threads": 1, "quiet": True}
    common |= {"columns": "1,2", **TABLE_KEYWORDS}
    settings = json.loads((FIXTURES / "format-1/transformer/config.json").read_bytes())["settings"]
    model = seqloom.train("translate", rows, out="first", group="3", **settings | common)
    assert isinstance(model, seqloom.Translator)
    options = {"valid": rows[:4], "config": "first/settings.toml", **common}
    seqloom.train("translate", rows, out="second", init="first", overwrite=True, **options)
    seqloom.train("translate", rows, out="second", resume=True, **options)

    reviews = generate_reviews(40, random.Random(0), unseen=False)
    settings = json.loads((MODELS / "classify/config.json").read_bytes())["settings"]
    vectors = MODELS / "classify/words.slv"
    model = seqloom.train("classify", reviews, out="third", vectors=vectors, **settings | common)
    assert isinstance(model, seqloom.Classifier)


@pytest.mark.parametrize("task", ["lm", "speech", "trigger", "caption"])
def test_train_keywords_of_other_tasks(task):
    keywords = json.loads((MODELS / task / "config.json").read_bytes())["settings"]
    if task == "trigger":
        keywords |= dict.fromkeys(["negatives", "noise"], MODELS / "tune.flac")
        keywords |= {"phrase": "hey loom", "voices": ["espeak"], "language": "en-us"}
    shutil.copytree(MODELS / task, "model")
    with pytest.raises(seqloom.SeqloomError, match="overwrite"):
        seqloom.train(task, MODELS / "lines.txt", out="model", **keywords)


def test_translator():
    from seqloom.report.attention import save_heat_map

    directory, inputs = shutil.copytree(FIXTURES / "format-1/lstm", "model"), [DATES[0][0]]
    ensemble = seqloom.load(directory, directory, device="cpu", threads=1, int8=False, prefix=None)
    assert ensemble.predict(inputs, beam=2, alpha=0.5) == ["2009-03-31"]
    model = seqloom.load(directory)
    best = model.search(inputs, beam=2, alpha=0.5, nbest=2, attention=True)[0][0]
    assert isinstance(best, seqloom.Prediction)
    assert_attributes(best, "text score log_prob tokens token_log_probs cut_off source_tokens")
    assert best.attention.ndim == 2
    save_heat_map(best, "attention.png")
    assert_attributes(model.sample(inputs, temperature=0.5, seed=1)[0], "text")
    assert model.score(inputs, [best], alpha=0.5)[0].score == pytest.approx(best.score, abs=1e-4)

    options = {"beam": 2, "alpha": 0.5, "attention": True, "columns": "1,2", **TABLE_KEYWORDS}
    evaluation = model.evaluate(DATES, by="3", **options)
    assert isinstance(evaluation, seqloom.Evaluation)
    assert evaluation["exact"] == evaluation.to_dict()["exact"] == 50
    assert (len(evaluation.cases), evaluation.groups["y"]["exact"]) == (2, 100)
    diagnosis = model.diagnose(DATES, sweep=False, exact=True, nodes=20, sample=2, **options)
    assert isinstance(diagnosis, seqloom.Diagnosis)
    assert_attributes(diagnosis, "verdicts mistakes sweep exact advice to_dict")
    seqloom.write_report(diagnosis, "diagnosis.html")

    model.save_search(beam=2, alpha=0.5)
    seqloom.export(directory, "model.onnx", overwrite=True)
    assert seqloom.onnx_inputs(directory, inputs, ["2009"]).keys() == {"source", "target"}


def test_classifier_and_tagger():
    classifier, tagger = seqloom.load(MODELS / "classify"), seqloom.load(MODELS / "tag")
    assert isinstance(tagger, seqloom.Tagger)
    assert classifier.predict("good") in classifier.classify(["good"])[0].probabilities
    assert classifier.evaluate([("good", "positive"), ("good", "negative")])["accuracy"] == 50
    assert tagger.predict("Ada left Bonn") == ["B-PER", "O", "B-LOC"]
    span = tagger.tag(["Ada left Bonn"])[0].spans[0]
    assert_attributes(span, "label text start end probability")
    assert tagger.evaluate([(["Ada", "left", "Bonn"], ["B-PER", "O", "B-LOC"])])["span_f1"] == 100


def test_language_model():
    model = seqloom.load(MODELS / "lm")
    assert isinstance(model, seqloom.LanguageModel)
    assert model.predict(["dead"]) == pytest.approx([-9.3532], abs=1e-3)
    assert model.sample(["de"], temperature=0.8, seed=1)[0].text.startswith("de")
    assert model.evaluate(["dead", "cab"])["perplexity"] > 1


def test_recognizer_and_captioner():
    recognizer, captioner = seqloom.load(MODELS / "speech"), seqloom.load(MODELS / "caption")
    recording, image = MODELS / "tune.flac", MODELS / "shapes.png"
    assert isinstance(recognizer, seqloom.Recognizer)
    assert recognizer.predict(recording) == "do so mi"
    assert_attributes(recognizer.transcribe([recording])[0].words[0], "text start end confidence")
    assert recognizer.evaluate([(str(recording), "do so mi")])["wer"] == 0
    assert isinstance(captioner, seqloom.Captioner)
    assert captioner.predict(image) == "a blue circle"
    assert captioner.evaluate([(str(image), "a blue circle")])["rouge-l"] == pytest.approx(100)


def test_trigger_model_and_detector():
    import soundfile

    model, recording = seqloom.load(MODELS / "trigger"), MODELS / "tune.flac"
    assert isinstance(model, seqloom.TriggerModel)
    assert model.predict([recording]) == [model.predict(recording)]
    noise = shutil.copy(FIXTURES / "released/checkpoints/speech/clips/0.flac", "noise.flac")
    assert model.evaluate([recording], negatives=noise, noise=noise, snr=[10]).to_dict()
    samples, rate = soundfile.read(recording)
    detector = seqloom.Detector(MODELS / "trigger/detector.onnx", rate=rate, threshold=0.2)
    (detection,) = detector.feed(samples)
    assert_attributes(detection, "time probability")
    detector.reset()
    assert detector.feed(samples) == [detection]


def test_metrics():
    from seqloom import metrics

    outputs, references = ["the cat sat on it", "it rains"], ["the cat sat on a mat", "it rains"]
    options = {"lowercase": True, "tokenize": "13a", "normalize": True, "threads": 1}
    result = seqloom.bleu(outputs, references, order=2, smooth="floor", smooth_value=0.2, **options)
    assert_attributes(result, "score signature details sentences")
    assert seqloom.chrf(outputs, references, word_order=2).score > 0
    assert seqloom.sentence_bleu(outputs[0], references[0], order=2).score > 0
    nested = [[reference] for reference in references]
    for name in "bleu chrf wer cer exact_match rouge_l cider_d".split():
        assert getattr(seqloom, name)(outputs, references_per_output=nested).score > 0
    for name in IMPORTS["seqloom.metrics"].split():
        metric = getattr(metrics, name)()
        assert metric.formula(metric.counts(outputs, nested).sum(axis=0)) > 0
    options |= {"metrics": ["bleu"], "test": "randomization", "resamples": 40, "seed": 1}
    _, result = seqloom.compare({"old": outputs, "new": references}, references, **options)
    assert_attributes(result, "system metric interval p_value")


def test_ctc_decoder():
    from seqloom.ctc import Decoder, LanguageModel

    arpa = "\\data\\\nngram 1=3\n\\1-grams:\n-1 a\n-1 cat\n-1 </s>\n\\end\\\n"
    Path("tiny.arpa").write_text(arpa)
    language_model = LanguageModel("tiny.arpa")
    assert language_model.log_prob("a") == pytest.approx(sum(language_model.word_log_probs("a")))
    weights = dict.fromkeys(["lm_weight", "word_bonus", "spelling_cost", "hotword_weight"], 0.5)
    options = {"blank": 0, "lm": language_model, "hotwords": ["cat"], **weights}
    decoder = Decoder(["", " ", "a", "c", "t"], beam=9, label_margin=9, beam_margin=9, **options)
    scores = np.log(np.eye(5)[[2, 1, 3, 2, 0, 4]] + 0.01)
    assert decoder.using(beam=20).decode(scores).text == "a cat"
    assert_attributes(decoder.search(scores, nbest=2)[0], "text log_prob words")
    assert_attributes(decoder.align(scores, "a cat").words[0], "text start end confidence")
    assert decoder.log_prob(scores, "a cat") < 0
    assert decoder.decode_many([scores], threads=1)[0].text == "a cat"
    ((best, _),) = decoder.search_many([scores], nbest=2, threads=1)
    assert best.text == "a cat"
    assert decoder.align_many([scores], ["a cat"], threads=1)[0].text == "a cat"
    assert_attributes(decoder.tune([scores], ["a cat"]), "weights error_rate")
    stream = decoder.stream()
    assert [word.text for word in stream.feed(scores) + stream.rest()] == ["a", "cat"]


def test_vectors():
    from seqloom.report.bias import write_report
    from seqloom.report.pictures import save_figure
    from seqloom.report.vectors import plot_words

    words = "he she man woman".split() + [f"word{index}" for index in range(30)]
    Vectors(words, np.random.default_rng(0).normal(size=(34, 6))).save("words.slv")
    vectors = Vectors.load("words.slv", limit=30, encoding="utf-8", verify=True)
    assert (vectors["he"].shape, "pear" in vectors) == ((6,), False)
    assert (list(vectors.rows(["she", "pear"])), vectors.suggest("womn")[0]) == ([1, -1], "woman")
    assert vectors.similar("he", top=2)[0].word == vectors.similar_batch(["he"])[0][0].word
    options = {"method": "mul", "allow_question_words": True}
    (answers,) = vectors.analogy_batch([words[:3]], **options)
    assert vectors.analogy(*words[:3], top=2, **options)[0].word == answers[0].word
    result = vectors.evaluate([words[:4]], top_words=30, match_case=True, **options)
    assert_attributes(result, "accuracy")

    pairs = [words[:2], words[2:4]]
    lists = {"pairs": pairs, "equalise": pairs, "specific": ["word0"], "words": words[5:30]}
    lists |= {"weat": None, "components": 1, "direction": "mean", "classify": False}
    lists |= {"match_case": True, "top": 2, "seed": 1}
    assert "word9" in vectors.bias(**lists).leanings
    result = vectors.debias(evaluate=[[words[:4]]], **lists)
    assert_attributes(result, "before.direct_bias after.direct_bias vectors.save")
    write_report(result, "bias.html")
    save_figure(plot_words(vectors, ["word0"], arrows=pairs), "words.png")


def test_train_vectors_keywords():
    from seqloom.data.relations import generate_sentences

    sentences = generate_sentences(300, seed=0)
    options = {"min_count": 1, "max_words": 500, "lowercase": True, "punctuation": "keep"}
    options |= {"phrases": 1, "phrase_threshold": 0.9, "method": "cbow", "loss": "negative"}
    options |= {"dim": 4, "window": 2, "negative": 2, "sample": 0, "epochs": 1, "seed": 2}
    options |= {"learning_rate": 0.01, "smoothing": 0.5, "memory": 64, "encoding": "utf-8"}
    options |= {"device": "cpu", "threads": 1, "quiet": True}
    options |= dict.fromkeys(["x_max", "shift", "hidden"])
    seqloom.train_vectors(sentences, "words.slv", **options)
    vectors = seqloom.train_vectors(
        ["emperor"] * 9 + sentences, "more.slv", init="words.slv", overwrite=True, **options
    )
    assert "emperor" in vectors

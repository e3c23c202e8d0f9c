"""Check the training, prediction and commands of classifiers and taggers."""

import json
import random
import shutil
from itertools import product

import numpy as np
import pytest

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.tasks.tag.decoding import decode_tags

GOOD, BAD = "good fine nice superb".split(), "bad poor dull awful".split()
PEOPLE, CITIES = "ana ben cy zoë".split(), "oslo rome lima quito".split()
FAST_OPTIONS = {
    "epochs": 8,
    "learning_rate": 0.02,
    "width": 16,
    "networks": 1,
    "threads": 1,
    "quiet": True,
    "dropout": 0.1,
}


@pytest.fixture(scope="module")
def vectors():
    """Return vectors that cluster by category. Each category's last word is never trained on."""
    rng = np.random.default_rng(0)
    categories = [GOOD, BAD, PEOPLE, CITIES]
    rows = np.repeat(np.eye(4, 8), 4, axis=0) + 0.05 * rng.normal(size=(16, 8))
    return seqloom.Vectors([word for category in categories for word in category], rows)


@pytest.fixture(scope="module")
def reviews():
    return [
        (
            f"the {thing} {verb} {'not ' if negated else ''}{word}",
            "yes" if (word in GOOD) != negated else "no",
        )
        for thing, verb, negated, word in product(
            ["film", "meal", "show", "book", "room", "play"],
            ["is", "was", "seems", "felt"],
            [False, True],
            GOOD[:3] + BAD[:3],
        )
    ]


@pytest.fixture(scope="module")
def classifier(reviews, vectors, tmp_path_factory):
    directory = tmp_path_factory.mktemp("classify")
    vectors.save(path := directory / "vectors.bin")
    (table := directory / "train.tsv").write_text("".join(f"{b}\t{a}\n" for a, b in reviews))
    options = (
        {"columns": "2,1", "vectors": path, "spelling_width": 0} | FAST_OPTIONS | {"epochs": 25}
    )
    seqloom.train("classify", table, out=directory / "model", **options)
    path.unlink()
    return shutil.move(directory / "model", directory / "moved")


@pytest.fixture(scope="module")
def tagger(vectors, tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("tag"), random.Random(0)
    sentences = []
    for _ in range(300):
        name = [f"{word.title()} I-PER" for word in rng.sample(PEOPLE[:3], rng.randint(1, 2))]
        city = [f"{rng.choice(CITIES[:3]).title()} B-LOC"]
        first, second = rng.sample([name, city], 2)
        verb, end = rng.choice(["saw", "met", "left", "likes"]), rng.choice(".!")
        sentences.append("\n".join([*first, f"{verb} O", *second, f"{end} O\n"]))
    (path := directory / "train.conll").write_text("\n".join(sentences), "utf-8")
    seqloom.train(
        "tag", path, out=directory / "model", vectors=vectors, spelling_width=0, **FAST_OPTIONS
    )
    return directory / "model"


def test_unseen_words_use_the_vectors_in_the_model_directory(classifier):
    texts = ["The film was SUPERB!", "the meal is awful.", "", "The show was not “awful”"]
    assert seqloom.load(classifier).predict(texts) == ["yes", "no", "", "yes"]


def test_a_mean_of_vectors_cannot_learn_negation(reviews, vectors, tmp_path):
    options = {"architecture": "mean", "vectors": vectors} | FAST_OPTIONS
    model = seqloom.train("classify", reviews, out=tmp_path, **options)
    texts = [f"the film is {words}" for words in ("good", "bad", "not good", "not bad")]
    assert model.predict(texts) != ["yes", "no", "no", "yes"]


def test_results_do_not_depend_on_the_batch(classifier, tagger):
    model, texts = seqloom.load(classifier), ["not bad", "the " * 30 + "x" * 50]
    assert model.classify(texts)[0].probabilities == pytest.approx(
        model.classify(texts[:1])[0].probabilities, abs=1e-6
    )
    model = seqloom.load(tagger)
    single, batched = (model.tag(["Ana left", *others])[0].spans[0] for others in ([], texts))
    assert single.probability == pytest.approx(batched.probability, abs=1e-6)


def test_predict_and_evaluate_print_labels_and_scores(classifier, command, tmp_path):
    _, output, _ = command("predict", classifier, "--json", stdin=b"the film is good\n\n")
    record, blank = map(json.loads, output.splitlines())
    assert (record["output"], list(record["probabilities"])) == ("yes", ["yes", "no"])
    assert (sum(record["probabilities"].values()), blank["output"]) == (pytest.approx(1), "")

    # The training columns are recalled, and a repeated input counts each time.
    rows = ["yes\tthe film is good\ta", "no\tthe film is good\tb", "no\tthe film is bad\tb"]
    (test := tmp_path / "test.tsv").write_text("\n".join(rows))
    scores = json.loads(command("evaluate", classifier, test, "--by", 3, "--json")[1])
    assert scores["accuracy"] == scores["macro_f1"] == pytest.approx(200 / 3)
    assert scores["confusion_matrix"] == {"labels": ["no", "yes"], "counts": [[1, 1], [0, 1]]}
    assert [group["accuracy"] for group in scores["groups"].values()] == [100, 50]
    assert "Confusion matrix" in command("evaluate", classifier, test)[1]
    status, _, message = command("diagnose", classifier, test)
    assert (status, "no search to diagnose" in message) == (2, True)
    status, _, message = command("predict", classifier, "--beam", 2)
    assert (status, "--beam is not supported by classify models" in message) == (2, True)


def test_resumed_and_replayed_runs_give_identical_weights(reviews, vectors, tmp_path, monkeypatch):
    options = FAST_OPTIONS | {"epochs": 2, "networks": 2, "spelling_width": 4}
    seqloom.train("classify", reviews, out=tmp_path / "whole", vectors=vectors, **options)
    with monkeypatch.context() as patch:

        def interrupt_training(self, schedule, record):
            raise KeyboardInterrupt

        patch.setattr(
            "seqloom.training.trainer.ProgressReporter.log_validation", interrupt_training
        )
        with pytest.raises(KeyboardInterrupt):
            seqloom.train("classify", reviews, out=tmp_path / "part", vectors=vectors, **options)
    seqloom.train("classify", reviews, out=tmp_path / "part", resume=True, **options)
    config = tmp_path / "whole/settings.toml"
    replay = {"vectors": vectors, "threads": 1, "quiet": True}
    seqloom.train("classify", reviews, out=tmp_path / "again", config=config, **replay)
    assert len({path.read_bytes() for path in tmp_path.glob("*/weights.safetensors")}) == 1


def test_fine_tuning_adds_labels(classifier, reviews, tmp_path):
    rows = (
        reviews + [(f"{word} good question", "other") for word in "abcdefghijklmnopqrstuvwxyz"] * 3
    )
    options = {"init": classifier, "epochs": 6, "learning_rate": 0.02, "threads": 1, "quiet": True}
    model = seqloom.train("classify", rows, out=tmp_path, **options)
    assert model.predict(["a good question", "the film is superb"]) == ["other", "yes"]


@pytest.mark.parametrize(
    ("transform_rows", "options", "message"),
    [
        (lambda rows: [row[::-1] for row in rows], {}, "--columns 2,1"),
        (lambda rows: [(text, "x") for text, _ in rows], {}, "1 distinct label"),
        (
            lambda rows: [(f"id{n}", row[0]) for n, row in enumerate(rows)],
            {},
            "look like the texts",
        ),
        (list, {"tune_vectors": True}, "needs --vectors"),
        (list, {"copy": True}, "--copy is not supported by classify models"),
        (list, {"architecture": "transformer"}, "'lstm', 'gru' or 'mean'"),
    ],
)
def test_invalid_data_and_settings_are_rejected(
    reviews, tmp_path, transform_rows, options, message
):
    with pytest.raises(SeqloomError, match=message):
        seqloom.train("classify", transform_rows(reviews), out=tmp_path, **FAST_OPTIONS | options)


def test_offsets_let_a_rare_label_be_predicted(tmp_path):
    """Use data in which "hmm" raises the probability of the rare label from 0.01 to 0.4."""
    rows = [(f"hmm {n}", "rare" if n % 5 < 2 else "usual") for n in range(1_000, 1_100)]
    rows += [(f"well {n}", "usual" if n % 100 else "rare") for n in range(1_100, 2_000)]
    rows += [(f"odd {n}", f"lone {n}") for n in range(10)]
    model = seqloom.train("classify", rows, out=tmp_path, spelling_width=0, **FAST_OPTIONS)
    assert len(model.labels) == 12
    ambiguous, unambiguous = model.classify(["hmm 5", "well 5"])
    assert (ambiguous.text, unambiguous.text) == ("rare", "usual")
    assert sum(ambiguous.probabilities.values()) == pytest.approx(1)


def test_overwrite_removes_only_the_previous_model_files(classifier, tmp_path):
    directory = shutil.copytree(classifier, tmp_path / "model")
    (directory / "source.json").write_text("the user's own")
    seqloom.train(
        "lm", ["ab", "ba", "aa"], out=directory, overwrite=True, **FAST_OPTIONS | {"epochs": 1}
    )
    names = {path.stem for path in directory.glob("[!.]*")}
    assert names == {"config", "settings", "source", "target", "training", "weights"}


def test_an_unknown_header_is_not_a_label(reviews, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "".join(f"{a},{b}\n" for a, b in [("Satz", "Urteil"), *reviews])
    )
    with pytest.raises(SeqloomError, match="--header"):
        seqloom.train("classify", path, out=tmp_path / "model", **FAST_OPTIONS)


def test_unknown_labels_are_named(classifier):
    with pytest.warns(SeqloomWarning, match="'maybe'"):
        result = seqloom.load(classifier).evaluate([("bad", "no"), ("x", "maybe")], columns="1,2")
    assert result.labels[0].recall == 0


def test_span_offsets_index_the_unnormalized_input(tagger, command):
    line = "  Ana  Zoe\u0308\xa0left Quito."
    _, output, _ = command("predict", tagger, "--json", stdin=f"{line}\r\n\n".encode())
    record, blank = map(json.loads, output.splitlines())
    assert (record["tags"], blank["tags"]) == (["B-PER", "I-PER", "O", "B-LOC"], [])
    spans = [(span["label"], line[span["start"] : span["end"]]) for span in record["spans"]]
    assert spans == [("PER", "Ana  Zoe\u0308"), ("LOC", "Quito")]
    assert command("predict", tagger, stdin=b"Ben met Rome !\n")[1] == "B-PER O B-LOC O\n"


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_reports_show_references_as_text(browser, command, classifier, tagger, tmp_path, task):
    text = {
        "classify": "<b>\tthe film is good\nno\tis bad\n\nno\tbad\n",
        "tag": "Ana B-LOC\nsaw O\nOslo B-LOC",
    }
    (test := tmp_path / "test.tsv").write_text(text[task])
    model, page = classifier if task == "classify" else tagger, tmp_path / "page.html"
    assert command("evaluate", model, test, "--report", page)[0] == 0
    browser.get(page.as_uri())
    shown = browser.execute_script("return document.querySelector('#rows .reference').textContent")
    assert shown.strip() == {"classify": "<b>", "tag": "Ana/B-LOC saw Oslo/B-LOC"}[task]
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("seed", range(4))
def test_tags_are_the_best_valid_sequence(seed):
    labels, rng = ["B-a", "B-b", "I-a", "I-b", "O"], np.random.default_rng(seed)
    distributions = [
        rng.dirichlet([0.5] * 5, length).astype(np.float32) for length in (4, 0, 1, 3, 4, 0)
    ]
    offsets = np.float32([0, 0, 0, 0, -1])

    def is_valid(tag_ids):
        tags = ["O", *(labels[index] for index in tag_ids)]
        return all(
            tag[0] != "I" or tags[index][2:] == tag[2:] for index, tag in enumerate(tags[1:])
        )

    for probabilities, best in zip(
        distributions, decode_tags(labels, distributions, offsets), strict=True
    ):
        scores = np.log(probabilities) + offsets
        valid = filter(is_valid, product(range(5), repeat=len(probabilities)))
        assert tuple(best) == max(
            valid, key=lambda tags: sum(map(np.take, scores, tags, strict=True))
        )


def format_conllu(*rows):
    return "# text = Ana left\n" + "".join("\t".join(row) + "\n" for row in rows) + "\n"


def test_predict_writes_span_tags_into_conllu(tagger, command):
    rows = [
        ["1-2", "Analeft", *"________"],
        ["1", "Ana", *"________"],
        ["2", "left", *"_______", "a=b"],
    ]
    status, output, _ = command("predict", tagger, stdin=2 * format_conllu(*rows).encode())
    rows[1][-1], rows[2][-1] = "NER=B-PER", "a=b|NER=O"
    assert (status, output) == (0, 2 * format_conllu(*rows))


def test_predict_writes_parts_of_speech_into_conllu(command, tmp_path):
    def format_sentence(name, name_tag, verb_tag):
        return format_conllu(
            ["1", name, "_", name_tag, *"______"], ["2", "left", "_", verb_tag, *"______"]
        )

    training_path, input_path = tmp_path / "train.conllu", tmp_path / "input.conllu"
    training_path.write_text("".join(format_sentence(f"N{n}", "PROPN", "VERB") for n in range(40)))
    input_path.write_text(format_sentence("N7", "_", "_"))
    seqloom.train("tag", training_path, out=tmp_path / "model", **FAST_OPTIONS | {"epochs": 30})
    assert command("predict", tmp_path / "model", input_path)[1] == format_sentence(
        "N7", "PROPN", "VERB"
    )


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.conll", "Ana\nleft\n\nAna\n", "Ana\tB-PER\nleft\tO\n\nAna\tB-PER\n"),
        ("a.txt", "Ana O\nleft O\n", "Ana O B-PER\nleft O O\n"),
    ],
)
def test_predict_adds_a_column_to_token_lines(tagger, command, tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    assert command("predict", tagger, tmp_path / name)[1] == expected


def test_case_variants_do_not_leak_into_validation(tmp_path):
    """Use random labels, so that only a leak could make validation accuracy high."""
    rng = random.Random(0)
    rows = [("".join(rng.choices("abcdefgh", k=8)), rng.choice("xy")) for _ in range(300)]
    rows = [(recase(text), label) for text, label in rows for recase in (str, str.upper, str.title)]
    seqloom.train(
        "classify", rows, out=tmp_path, architecture="mean", spelling_width=0, **FAST_OPTIONS
    )
    history = json.loads((tmp_path / "training.json").read_text())["position"]["history"]
    assert max(record["validation_score"] for record in history) < 75

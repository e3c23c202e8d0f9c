"""Test vector training through `train_vectors` and the command line."""

import _thread
import bz2
import gzip
import logging
import lzma
import random
import re
import subprocess
import sys
import threading
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from seqloom import SeqloomError, SeqloomWarning, Vectors, train_vectors
from seqloom.data.text import normalize_text
from seqloom.errors import UnsupportedOptionError
from seqloom.vectors.training import corpus_source, word2vec
from seqloom.vectors.training.config import VectorConfig

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "vector-training.md"
LOSSES = ["negative", "hierarchical", "softmax"]
ITERATIVE_METHODS = [
    *({"method": method, "loss": loss} for method in ("skipgram", "cbow") for loss in LOSSES),
    {"method": "glove"},
    {"method": "nnlm"},
]
PPMI = {"method": "ppmi"}


def format_test_id(options):
    return "-".join(map(str, options.values()))


def generate_topic_lines(letters, count=600):
    """Return lines of one topic each. Every word starts with the letter of its topic."""
    rng = random.Random(0)
    return [
        " ".join(f"{letter}{rng.randrange(6)}" for _ in range(8))
        for letter in rng.choices(letters, k=count)
    ]


def train_small_vectors(corpus, out=None, **options):
    return train_vectors(corpus, out, **{"dim": 10, "threads": 1, "quiet": True} | options)


def train_one_epoch(corpus, **options):
    return train_small_vectors(corpus, **{"epochs": 1, "min_count": 1, "sample": 0} | options)


def add_epochs(options):
    return options | {"epochs": 40 if options["method"] == "glove" else 2}


def get_counts(vectors):
    return dict(zip(vectors.words, vectors.counts.tolist(), strict=True))


def has_topic_neighbours(vectors):
    nearest = vectors.similar_batch(vectors.words, 3)
    pairs = zip(vectors.words, nearest, strict=True)
    return all(other[0] == word[0] for word, others in pairs for other, _ in others)


@pytest.mark.parametrize("options", ITERATIVE_METHODS, ids=format_test_id)
def test_each_method_converges_deterministically_and_continues(options, tmp_path):
    options = add_epochs(options)
    first = train_small_vectors(generate_topic_lines("abc"), tmp_path / "first.slv", **options)
    losses = first.metadata["losses"]
    assert has_topic_neighbours(first)
    assert len(losses) == options["epochs"]
    assert losses[-1] < losses[0]
    assert np.array_equal(
        first.matrix, train_small_vectors(generate_topic_lines("abc"), **options).matrix
    )

    continued = train_small_vectors(
        generate_topic_lines("abc"), init=first, epochs=1, learning_rate=1e-7
    )
    np.testing.assert_allclose(continued.matrix, first.matrix, atol=1e-3)
    assert continued.metadata["losses"][0] < 1.2 * losses[-1]

    extended = train_small_vectors(
        generate_topic_lines("bcd"),
        init=tmp_path / "first.slv",
        epochs=options["epochs"],
        threads=2,
    )
    assert extended.words[:18] == first.words
    assert extended.metadata["settings"]["method"] == options["method"]
    assert get_counts(extended) == Counter(
        " ".join(generate_topic_lines("abc") + generate_topic_lines("bcd")).split()
    )
    assert {word[0] for word, _ in extended.similar("d0", 3)} == {"d"}


def test_ppmi_separates_topics_and_rejects_init():
    vectors = train_small_vectors(generate_topic_lines("abc"), **PPMI)
    assert has_topic_neighbours(vectors)
    with pytest.raises(SeqloomError, match="ppmi cannot continue"):
        train_small_vectors(generate_topic_lines("abc"), init=vectors)


def test_seed_changes_vectors():
    assert not np.allclose(
        train_one_epoch(generate_topic_lines("ab")).matrix,
        train_one_epoch(generate_topic_lines("ab"), seed=2).matrix,
    )


def test_init_accepts_vectors_without_training_state():
    initial_vectors = Vectors(["unseen", "a0"], np.ones((2, 10)))
    with pytest.warns(SeqloomWarning, match="only its word vectors"):
        vectors = train_small_vectors(generate_topic_lines("ab"), init=initial_vectors, epochs=2)
    assert (len(vectors), vectors["unseen"].tolist()) == (13, [1] * 10)
    with pytest.raises(SeqloomError, match="have 10 dimensions, not 20"):
        train_small_vectors(generate_topic_lines("ab"), init=initial_vectors, dim=20)


def test_equivalent_corpus_inputs_give_identical_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_source, "_BLOCK_BYTES", 101)
    lines = generate_topic_lines("aéж", 60)
    text = "\n".join(lines)
    files = {
        "plain.txt": text.encode(),
        "windows.txt": ("\n" + text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
        "old-mac.txt": text.replace("\n", "\r").encode(),
        "decomposed.txt": unicodedata.normalize("NFD", text).replace(" ", "\xa0").encode(),
        "spaced.txt": text.replace(" ", " \t\f").encode(),
        "text.gz": gzip.compress(text.encode()),
        "text.bz2": bz2.compress(text.encode()),
        "text.xz": lzma.compress(text.encode()),
        "parts/1.txt": "\n".join(lines[:20]).encode(),
        "parts/deeper/2.txt.gz": gzip.compress("\n".join(lines[20:]).encode()),
        "parts/.hidden/3.txt": b"\xff",
        "wide.txt": text.encode("utf-16"),
    }
    for file, content in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes(content)
    paths = [tmp_path / file for file in files]
    corpora = [*paths[:8], tmp_path / "parts", [str(paths[8]), paths[9]], map(str.split, lines)]
    corpora.append(iter(paths[8:10]))
    expected = train_one_epoch(lines)
    for vectors in [*map(train_one_epoch, corpora), train_one_epoch(paths[-1], encoding="utf-16")]:
        assert get_counts(vectors) == get_counts(expected)
        assert np.array_equal(vectors.matrix, expected.matrix)


def test_tokenization_matches_normalize(monkeypatch):
    monkeypatch.setattr(
        corpus_source, "_BLOCK_BYTES", 50
    )  # the table of tokens has to grow many times
    rng = random.Random(1)
    pieces = [*"abcdeﬁＡ語\u0301\x01 \t\x1c\x85\xa0\u2028\ufeff", "x\u202fy", "nan", "<unk>"]
    lines = ["".join(rng.choices(pieces, k=30)) for _ in range(400)]
    expected = Counter(word for line in lines for word in normalize_text(line).split(" "))
    assert get_counts(train_one_epoch(lines, punctuation="keep")) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "« Don't » , said Zoë — 1,000.5 e-mail snake_case . हिन्दी ।"),
        (
            {"punctuation": "drop", "lowercase": True},
            "don't said zoë 1,000.5 e-mail snake_case हिन्दी",
        ),
        ({"punctuation": "keep"}, "«Don't», said Zoë—1,000.5 e-mail snake_case. हिन्दी।"),
    ],
)
def test_punctuation_and_lowercase_options_control_tokenization(options, words):
    text = ["«Don't», said Zoë—1,000.5 e-mail snake_case. हिन्दी।"]
    assert train_one_epoch(text, **options).words == words.split()


def test_pretokenized_input_is_not_split(tmp_path):
    assert {"u.s.", "c#", "@x"} < set(
        train_one_epoch([*generate_topic_lines("a"), "u.s. c# @x ."]).words
    )
    sentences = [["new york", "mr.", "", "line\nbreak"]]
    assert train_one_epoch(sentences).words == ["new york", "mr.", "line break"]
    with pytest.raises(SeqloomError, match="cannot store words with spaces"):
        train_one_epoch(sentences, out=tmp_path / "words.vec")


def test_unsegmented_text_raises_warning(recwarn):
    train_one_epoch(
        ["今天 的 天气 非常 好 ， 我们 一起 去 公园 散步 。", "오늘은 날씨가 아주 좋습니다"]
    )
    assert not recwarn
    with pytest.warns(SeqloomWarning, match="must be segmented"):
        train_one_epoch(["今天的天气非常好，我们一起去公园散步。"])


def test_phrases_are_detected_and_inherited():
    lines = [
        f"{line[:11]} new york city {line[12:]} ! ?" for line in generate_topic_lines("abcd", 100)
    ]
    vectors = train_one_epoch(lines, phrases=2, phrase_threshold=0.8)
    assert [word for word in vectors.words if "_" in word] == ["new_york_city"]
    assert get_counts(train_one_epoch(["in new york city"], init=vectors))["new_york_city"] == 101


def test_min_count_and_max_words_limit_vocabulary():
    text = ["c c c b b a d d d d"]
    assert get_counts(train_one_epoch(text, min_count=2)) == {"d": 4, "c": 3, "b": 2}
    assert train_one_epoch(text, max_words=2).words == ["d", "c"]
    with pytest.warns(SeqloomWarning, match="Most of the tokens"):
        train_one_epoch(["a b a b c d e f g h"], min_count=2)


@pytest.mark.parametrize("options", [*ITERATIVE_METHODS, PPMI], ids=format_test_id)
def test_tiny_corpus_with_large_dim_gives_finite_vectors(options):
    vectors = train_small_vectors(["a b", "c"], dim=1_000, threads=2, **options)
    assert vectors.matrix.shape == (3, 1_000)


@pytest.mark.parametrize(
    "options", ITERATIVE_METHODS[:2] + ITERATIVE_METHODS[3:5], ids=format_test_id
)
def test_divergence_is_an_error_and_writes_nothing(options, tmp_path):
    with pytest.raises(SeqloomError, match="diverged"):
        train_small_vectors(
            generate_topic_lines("abc"),
            tmp_path / "words.slv",
            learning_rate=100,
            threads=2,
            **options,
        )
    assert not list(tmp_path.iterdir())


def test_divergence_lowers_default_learning_rate():
    rng = random.Random(0)
    runs = [f"w{rng.randrange(30)} " * rng.randrange(1, 60) for _ in range(600)]
    options = {"window": 20, "epochs": 15, "dim": 16}
    with pytest.raises(SeqloomError, match="diverged"):
        train_small_vectors(["".join(runs)], learning_rate=0.025, **options)
    vectors = train_small_vectors(["".join(runs)], **options)
    assert vectors.metadata["settings"]["learning_rate"] < 0.025
    assert vectors.metadata["losses"][-1] < 4  # guessing gives 6 log 2


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ([], {}, "no words"),
        (["one", "word", "a", "line"], {}, "No line of the corpus has two words"),
        (["a a a"], {}, "only one distinct word"),
        (["a b"], {"min_count": 5}, "Lower --min-count"),
        (["a b", float("nan")], {}, "Sentence 2 is not text"),
        ([[1, 2]], {}, "Sentence 1 is not text"),
        ([{"text": "a b", "id": "1"}], {}, "Sentence 1 is not text"),
        ([__file__, "mistyped.txt"], {}, "Cannot read mistyped.txt"),
        ([__file__, "my mistyped text.txt"], {}, "Cannot read my mistyped text.txt"),
        (7, {}, "corpus must be a path"),
        ("no such file.txt", {}, "Cannot read no such file.txt"),
        (["a b"], {"size": 3}, "no setting 'size'"),
        (["a b"], {"method": "bert"}, "method must be 'skipgram'"),
        (["a b"], {"dim": 0}, "dim must be greater than or equal to 1"),
        (["a b"], {"sample": 1e-30}, "left no training examples"),
        (["a b"], {"sample": 1e-30, "method": "glove"}, "left no training examples"),
        (["a b"], {"device": "cuda"}, "only on the CPU"),
        (["a b"], {"encoding": "klingon"}, "not a known text encoding"),
    ],
)
def test_invalid_input_raises_descriptive_error(corpus, options, message):
    with pytest.raises(SeqloomError, match=message):
        train_small_vectors(corpus, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "glove", "negative": 3}, "--negative is not supported by glove"),
        ({"method": "ppmi", "epochs": 2, "hidden": 4}, "--epochs and --hidden are not supported"),
        ({"loss": "hierarchical", "smoothing": 1}, "by skipgram with --loss hierarchical"),
        ({"phrase_threshold": 0.9}, "by training without --phrases"),
        ({"device": "cuda"}, "--device is not supported by skipgram"),
    ],
)
def test_ignored_option_is_rejected(options, message):
    with pytest.raises(UnsupportedOptionError, match=message):
        train_small_vectors(["a b"], **options)


def test_progress_goes_through_logging_and_restores_logger(caplog, capsys):
    logger = logging.getLogger("seqloom")
    with caplog.at_level(logging.INFO, "seqloom"):
        train_one_epoch(["a b"])
    assert "epoch 1 of 1: loss" in caplog.text
    assert capsys.readouterr() == ("", "")
    state = logger.level, logger.propagate, list(logger.handlers)
    train_one_epoch(["a b"], quiet=False)
    assert "epoch 1 of 1: loss" in capsys.readouterr().err
    assert (logger.level, logger.propagate, logger.handlers) == state


@pytest.mark.parametrize("invalid_byte", [b"\xe9", b"\0"])
def test_decoding_error_reports_line_number(invalid_byte, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_source, "_BLOCK_BYTES", 64)
    (tmp_path / "text.txt").write_bytes(b"a b c\n" * 99 + b"caf" + invalid_byte + b" x\n")
    with pytest.raises(SeqloomError, match=r"text.txt, line 100, .*--encoding"):
        train_small_vectors(tmp_path / "text.txt")


def test_ctrl_c_stops_every_thread(monkeypatch):
    calls, train_windows = [], word2vec.train_windows

    def interrupt_training(*arguments):
        calls.append(None)
        if len(calls) == 5:
            _thread.interrupt_main()
        return train_windows(*arguments)

    monkeypatch.setattr(word2vec, "train_windows", interrupt_training)
    others = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        train_small_vectors(generate_topic_lines("abc", 5_000), threads=2, epochs=1_000, dim=500)
    for thread in set(threading.enumerate()) - others:
        thread.join()
    assert len(calls) < 200  # the batches of one epoch


def test_command_trains_and_requires_overwrite(command, tmp_path):
    text, out = tmp_path / "text.txt", tmp_path / "words.bin"
    text.write_text("\n".join(generate_topic_lines("abc")))
    status, output, messages = command("vectors", "train", text, "--out", out, "--epochs", 3)
    assert (status, output) == (0, "")
    assert "4,800 tokens; 18 words kept" in messages
    assert "epoch 3 of 3: loss" in messages
    assert has_topic_neighbours(Vectors.load(out))

    for flags, message in [
        ([out], "--overwrite"),
        ([text, "--overwrite"], "would replace the input"),
        ([tmp_path / "words.csv"], "does not save vectors as .csv"),
    ]:
        status, _, messages = command("vectors", "train", text, "--out", *flags)
        assert (status, message in messages) == (2, True)
    flags = ["--out", out, "--overwrite", "--quiet", "--lowercase"]
    assert command("vectors", "train", "-", *flags, stdin=b"X y Z") == (0, "", "")
    assert Vectors.load(out).words == ["x", "y", "z"]


def test_kernel_methods_do_not_import_torch():
    program = (
        "import sys, seqloom\n"
        "for method in 'skipgram', 'glove', 'ppmi': seqloom.train_vectors(['a b'], method=method)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_demo_shows_lower_accuracy_for_narrow_window(command, tmp_path):
    status, output, _ = command("demo", "vectors", "--out", tmp_path)
    rows = {
        line[:26].strip(): list(map(float, line[26:].split()))
        for line in output.splitlines()
        if re.search(r"\d\.\d\d$", line)
    }
    assert status == 0
    assert rows["Skip-gram"][0] > 95
    assert rows["window 2"][2] < rows["Skip-gram"][2] - 20  # on capitals
    assert rows["Random vectors"][0] < 2
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_manual_lists_every_setting_and_its_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = MANUAL_PATH.read_text("utf-8")
    flags = [f"`--{name.replace('_', '-')}" for name in VectorConfig.get_names()]
    assert [flag for flag in flags if flag not in page] == []
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out.splitlines() == ["queen", "True"]

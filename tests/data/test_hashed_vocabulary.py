"""Check that a classifier's or tagger's directory holds no readable training word."""

import hashlib
import json
import random
from pathlib import Path

import numpy as np
import pytest

import seqloom
from seqloom.data.hashed_vocabulary import HashedVocabulary
from seqloom.data.tokenizer import UNKNOWN

FIXTURES = Path(__file__).parents[1] / "fixtures"
SECRETS = ["hunter2zebra", "4111111111111111", "пароль", "xylophone"]
OPTIONS = {"epochs": 1, "width": 8, "networks": 1, "threads": 1, "quiet": True}


def create_rows(task):
    rng, rows = random.Random(0), []
    for index in range(30):
        words = [*SECRETS, rng.choice(["good", "bad"]), f"item{index}"]
        labels = ["O"] * 4 + ["B-X", "O"]
        rows.append((words, labels) if task == "tag" else (" ".join(words), f"is {index % 2}"))
    return rows


def read_vocabulary(directory):
    return json.loads((directory / "words.json").read_bytes())


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_no_file_holds_a_training_word(task, tmp_path):
    vectors, directory = seqloom.Vectors(["good", "bad"], np.eye(2)), tmp_path / "model"
    options = {"vectors": vectors, "tune_vectors": True, **OPTIONS}
    seqloom.train(task, create_rows(task), out=directory, **options)
    seqloom.export(directory, directory / "model.onnx")
    for path in directory.iterdir():
        for secret in SECRETS:
            assert secret.encode() not in path.read_bytes(), path
            assert json.dumps(secret)[1:-1].encode() not in path.read_bytes(), path
    hashes = read_vocabulary(directory)["hashes"]
    letters = json.loads((directory / "letters.json").read_bytes())["symbols"]
    assert (hashes, letters) == (sorted(hashes), sorted(letters))

    # The formula in docs/models.md gives the id that the exported graph takes.
    salt = bytes.fromhex(read_vocabulary(directory)["salt"])
    digest = hashlib.blake2b(b"xylophone", digest_size=8, salt=salt).hexdigest()
    inputs = seqloom.onnx_inputs(directory, ["Xylophone unseen"])
    assert inputs["ids"][inputs["places"][0, :2]].tolist() == [4 + hashes.index(digest), UNKNOWN]


def test_training_is_deterministic_and_other_data_give_another_salt(tmp_path):
    rows = create_rows("classify")
    for name, data in [("first", rows), ("same", rows), ("other", rows[1:])]:
        seqloom.train("classify", data, out=tmp_path / name, **OPTIONS)
    for name in ("words.json", "weights.safetensors"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "same" / name).read_bytes()
    first, other = (read_vocabulary(tmp_path / name)["hashes"] for name in ("first", "other"))
    assert set(first).isdisjoint(other)


@pytest.mark.parametrize(
    "source", ["released/checkpoints/classify/unfinished", "format-2-tasks/classify"]
)
def test_init_keeps_each_words_embedding_and_ensembles_with_its_source(source, tmp_path):
    source, directory = FIXTURES / source, tmp_path / "model"
    rows = [("xylophone was superb", "positive"), ("xylophone was dire", "negative")]
    options = {"epochs": 1, "learning_rate": 1e-7, "quiet": True}
    seqloom.train("classify", rows, valid=rows, init=source, out=directory, **options)
    texts = ["The film was superb", "This hotel is really dreadful", "I found the book tedious"]
    expected, *others = (
        [result.probabilities["positive"] for result in seqloom.load(*paths).classify(texts)]
        for paths in ([source], [directory], [source, directory])
    )
    assert others == [pytest.approx(expected, abs=1e-5)] * 2
    assert b"superb" not in (directory / "words.json").read_bytes()
    inherited_hashes = read_vocabulary(directory)["hashes"][:20]
    assert inherited_hashes == sorted(inherited_hashes)


@pytest.mark.parametrize("seed", range(5))
def test_stored_form_is_independent_of_word_order(seed):
    rng = random.Random(seed)
    words = sorted({"".join(rng.choices("abé語\ud800", k=rng.randint(1, 6))) for _ in range(200)})
    empty = HashedVocabulary.create_empty(b"data")
    content = empty.add_words(words).to_json()
    assert empty.add_words(rng.sample(words, len(words))).to_json() == content
    ids = HashedVocabulary.from_json(content).encode([*words, "unseen"])
    assert sorted(ids) == [UNKNOWN, *range(4, 4 + len(words))]

"""Write tests/fixtures/gensim. Run it with SEQLOOM_DATA set, where gensim 4.4.0 is installed.

python tests/programs/gensim_answers.py .venv/bin/seqloom

gensim has no build for Python 3.14, so the tests compare with these recorded answers.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import smart_open
from gensim.models import KeyedVectors

DIRECTORY = Path(__file__).parent.parent / "fixtures/gensim"
DATA = Path(os.environ["SEQLOOM_DATA"]) / "text"
WORDS = ["the", "naïve", "猫", "no\xa0break", "NaN", "1999", "</s>", '"', "a\u2028b"]
SUFFIXES = ["vec", "bin", "txt", "vec.gz", "bin.bz2", "txt.xz"]
REAL_FILES = [
    "EN.1-10.cbow.txt",
    "crime-and-punishment.vec",
    "euclidean_vectors.bin",
    "lee_fasttext.vec",
    "test_glove.txt",
]
STEM_COUNT = 30


def create_vectors(words, matrix):
    vectors = KeyedVectors(matrix.shape[1])
    vectors.add_vectors(words, matrix)
    return vectors


def hash_vectors(vectors):
    content = "\n".join(vectors.index_to_key).encode() + vectors.vectors.tobytes()
    return hashlib.sha256(content).hexdigest()


def record_exchange(seqloom_command):
    """Write each format, and return the SHA-256 of each seqloom file that gensim reads exactly."""
    vectors = create_vectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 7)))
    np.save(DIRECTORY / "words.npy", vectors.vectors)
    digests = {}
    for suffix in SUFFIXES:
        is_binary, has_header = "bin" in suffix, "txt" not in suffix
        source = DIRECTORY / f"words.{suffix}"
        vectors.save_word2vec_format(str(source), binary=is_binary, write_header=has_header)
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/words.{suffix}"
            command = [*seqloom_command, "vectors", "convert", source, "--out", path]
            subprocess.run(command, check=True)
            loaded = KeyedVectors.load_word2vec_format(
                path, binary=is_binary, no_header=not has_header
            )
            assert hash_vectors(loaded) == hash_vectors(vectors)
            with smart_open.open(path, "rb") as file:  # compressed bytes vary with the library
                digests[suffix] = hashlib.sha256(file.read()).hexdigest()
    return digests


def record_phrases():
    words = [f"{row}{' new york 猫 a'[: row % 14]}".strip() for row in range(400)]
    vectors = create_vectors(words, np.random.default_rng(3).normal(size=(len(words), 50)))
    vectors.save_word2vec_format(str(DIRECTORY / "phrases-text.xz"))
    vectors.save_word2vec_format(str(DIRECTORY / "phrases-binary.xz"), binary=True)
    return hash_vectors(vectors)


def create_query_vectors():
    """Return a0, b0, a1, b1, ... with a noisy offset from a to b, then upper-case variants."""
    rng = np.random.default_rng(0)
    stems = rng.normal(size=(STEM_COUNT, 1, 12))
    rows = stems + [[0], [1]] * rng.normal(size=12) + 0.6 * rng.normal(size=(STEM_COUNT, 2, 12))
    rows = rows.reshape(-1, 12)
    words = [f"{side}{stem}" for stem in range(STEM_COUNT) for side in "ab"]
    upper_rows = rows[:20] + 0.3 * rng.normal(size=(20, 12))
    words += [word.upper() for word in words[:20]]
    vectors = create_vectors(words, np.vstack([rows, upper_rows]))
    vectors.save_word2vec_format(str(DIRECTORY / "queries.bin"), binary=True)
    return vectors


def pack_ranking(neighbors):
    words, scores = zip(*neighbors, strict=True)
    return {"words": " ".join(words), "scores": [round(score, 5) for score in scores]}


def record_queries(vectors):
    """Return complete rankings, whose prefixes are the answers for any smaller `topn`."""
    triples = [(f"a{i}", f"b{i}", f"a{i + 1}") for i in range(10)]
    methods = {"add": vectors.most_similar, "mul": vectors.most_similar_cosmul}
    return {
        "similar": {
            w: pack_ranking(vectors.most_similar(w, topn=500)) for w in vectors.key_to_index
        },
        "by_vector": {"a3": pack_ranking(vectors.similar_by_vector(vectors["a3"], 500))},
        **{
            name: {f"{a} {b} {c}": pack_ranking(rank([b, c], [a], topn=500)) for a, b, c in triples}
            for name, rank in methods.items()
        },
    }


def record_analogies(vectors):
    lines = []
    for name, stems in [("early", range(12)), ("late", range(20, STEM_COUNT + 1))]:
        lines += [f": {name}", *(f"a{i} B{i} a{j} b{j}" for i in stems for j in stems if i != j)]
    (path := DIRECTORY / "questions.txt").write_text("\n".join(lines))
    records = []
    for top_words, match_case in [(300, False), (50, False), (300, True)]:
        accuracy, sections = vectors.evaluate_word_analogies(str(path), top_words, not match_case)
        records.append(
            {
                "options": {"top_words": top_words, "match_case": match_case},
                "accuracy": accuracy,
                "sections": [[len(s["correct"]), len(s["incorrect"])] for s in sections],
            }
        )
    return records


def record_word_similarity(vectors):
    rng = np.random.default_rng(1)
    rows = [(f"a{i}", f"B{i // 2}", float(rng.integers(5)) + 0.5) for i in range(STEM_COUNT + 3)]
    text = "# a comment\n" + "".join(f"{a}\t{b}\t{rating}\n" for a, b, rating in rows)
    (path := DIRECTORY / "rated.tsv").write_text(text)
    pearson, spearman, _ = vectors.evaluate_word_pairs(str(path))
    return {"rows": rows, "pearson": float(pearson[0]), "spearman": float(spearman[0])}


def record_real_files():
    return {
        name: hash_vectors(
            KeyedVectors.load_word2vec_format(
                str(DATA / "vectors/formats" / name),
                binary=name.endswith(".bin"),
                no_header="glove" in name,
            )
        )
        for name in REAL_FILES
    }


def record_real_accuracy():
    path = DATA / "vectors/w2v_gnews_small.bin.gz"
    vectors = KeyedVectors.load_word2vec_format(str(path), binary=True, limit=4_000)
    return vectors.evaluate_word_analogies(str(DATA / "wordeval/questions-words.txt"))[0]


query_vectors = create_query_vectors()
answers = {
    "readable_files": record_exchange(sys.argv[1:]),
    "phrases": record_phrases(),
    "queries": record_queries(query_vectors),
    "analogies": record_analogies(query_vectors),
    "word_similarity": record_word_similarity(query_vectors),
    "real_files": record_real_files(),
    "real_accuracy": record_real_accuracy(),
}
(DIRECTORY / "answers.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")

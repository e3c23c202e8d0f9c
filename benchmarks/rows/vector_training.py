"""Compare word-vector training with gensim, from input file to output file.

seqloom reads the compressed corpus. gensim's `corpus_file` mode cannot, so it gets a plain copy.
Every fifth analogy question was used to choose seqloom's defaults; the other four are scored here.
Both use the same initial learning rate. It decays from step 0 in gensim and mid-run in seqloom,
and seqloom shares negative samples within a window.
"""

import json
import re
from functools import cache

from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    SEQLOOM,
    THREADS,
    WORK_DIRECTORY,
    format_range,
    format_ratios,
    get_data_path,
    read_lines,
    report_result,
    run_command,
    write_lines,
)
from benchmarks.peers.environments import install_peer
from seqloom import Vectors

_DIRECTORY = WORK_DIRECTORY / "runs" / "vector-training"
TOP_WORDS = 30_000

_COMMON = {"window": 5, "sample": 1e-4, "min_count": 5}
_SETTINGS_BY_NAME = {
    "skipgram": {"method": "skipgram", "loss": "negative", "epochs": 5, "learning_rate": 0.025},
    "cbow": {"method": "cbow", "loss": "negative", "epochs": 2, "learning_rate": 0.05},
    "tree": {"method": "skipgram", "loss": "hierarchical", "epochs": 1, "learning_rate": 0.025},
}
# This subset has two million tokens and a vocabulary small enough for a full softmax.
_SMALL_LINES, _SMALL_WORDS = 26_000, 4_000


def compare_with_gensim(name: str, dim: int, repeats: int) -> None:
    settings = _build_settings(name, dim)
    report_result("settings", ", ".join(f"{key} {value}" for key, value in settings.items()))
    seconds, peer_seconds = [], []
    for _ in range(repeats):
        result, vectors = _train_seqloom(_get_corpus_path(), settings)
        report_result("seqloom", _format_result(result, vectors))
        seconds.append(result.seconds)
        result, vectors = _train_gensim(settings)
        report_result("gensim", _format_result(result, vectors))
        peer_seconds.append(result.seconds)
    report_result("times as fast as gensim", format_ratios(peer_seconds, seconds))


def measure_glove(dim: int, repeats: int) -> None:
    """Time GloVe with its defaults, which subsample frequent words as skip-gram does."""
    iterations = []
    for repeat in range(repeats):
        result, vectors = _train_with_defaults("glove", None, dim, repeat)
        report_result("seqloom GloVe, default settings", _format_result(result, vectors))
        start_seconds = float(re.search(r"([\d.]+) s  [\d,]+ pairs", result.log)[1])
        end_seconds, epochs = re.findall(r"([\d.]+) s  epoch (\d+)", result.log)[-1]
        iterations.append((float(end_seconds) - start_seconds) / int(epochs))
    report_result("seconds to read, count and shuffle", f"{start_seconds:.1f}")
    report_result(f"seconds an iteration, of {epochs}", format_range(iterations, 2))
    epoch = _train_gensim(_build_settings("skipgram", dim) | {"epochs": 1})[0].parse_last_json()[
        "epoch_seconds"
    ]
    report_result("gensim skip-gram epoch", f"{epoch:.1f} s")
    report_result(
        "an iteration, in gensim epochs", format_range((s / epoch for s in iterations), 3)
    )


def measure_methods(repeats: int) -> None:
    """Report each method's seconds, analogy accuracy and WordSim-353 correlation with defaults."""
    _warm_up()
    subset_path = write_lines(
        _DIRECTORY / "small.txt", read_lines(_get_corpus_path())[:_SMALL_LINES]
    )
    heading = f"its first {_SMALL_LINES:,} lines, {_SMALL_WORDS:,} words"
    report_result("seconds, analogies, WordSim-353", f"{'whole corpus':<26}{heading}")
    losses = ("negative", "hierarchical", "softmax")
    word2vec = [(method, loss) for loss in losses for method in ("skipgram", "cbow")]
    for method, loss in [*word2vec, ("glove", None), ("ppmi", None), ("nnlm", None)]:
        is_slow = loss == "softmax" or method == "nnlm"
        corpus_cells = (
            "not run" if is_slow else _format_cells(*_train_with_defaults(method, loss, 100, 0))
        )
        settings = {"method": method, "loss": loss, "max_words": _SMALL_WORDS}
        subset_cells = _format_cells(*_train_seqloom(subset_path, settings))
        report_result(f"{method} {loss or ''}", f"{corpus_cells:<26}{subset_cells}")


def _get_corpus_path():
    return get_data_path("corpus/english.txt.gz")


def _build_settings(name: str, dim: int) -> dict:
    negatives = {"negative": 5} if _SETTINGS_BY_NAME[name]["loss"] == "negative" else {}
    return _SETTINGS_BY_NAME[name] | _COMMON | negatives | {"dim": dim}


@cache
def _warm_up() -> None:
    """Compile the kernels, as a user's first run does once, and unpack the corpus for gensim."""
    _DIRECTORY.mkdir(parents=True, exist_ok=True)
    text = read_lines(_get_corpus_path())
    write_lines(_DIRECTORY / "plain.txt", text)
    warm_up_path = write_lines(_DIRECTORY / "tiny.txt", text[:20])
    for settings in ({}, {"loss": "hierarchical"}, {"method": "glove"}):
        _run_training(warm_up_path, settings)


def _run_training(corpus, settings: dict):
    overrides = {name: value for name, value in settings.items() if value is not None}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in overrides.items()]
    out = _DIRECTORY / "seqloom.bin"
    command = [*SEQLOOM, "vectors", "train", corpus, "--out", out, "--overwrite"]
    return run_command(*command, "--threads", THREADS, *flags), Vectors.load(out)


def _train_seqloom(corpus, settings: dict):
    _warm_up()
    return _run_training(corpus, settings)


@cache
def _train_with_defaults(method: str, loss: str | None, dim: int, repeat: int):
    return _train_seqloom(
        _get_corpus_path(), {"method": method, "loss": loss, "dim": dim, "seed": 1 + repeat}
    )


def _train_gensim(settings: dict):
    _warm_up()
    program, out = (
        BENCHMARK_DIRECTORY / "peers" / "in_gensim_word2vec.py",
        _DIRECTORY / "gensim.bin",
    )
    overrides = json.dumps(settings | {"threads": THREADS})
    python = install_peer("gensim") / "python"
    return run_command(python, program, _DIRECTORY / "plain.txt", out, overrides), Vectors.load(out)


def _evaluate_analogies(vectors: Vectors):
    rows = [
        line.split()
        for line in read_lines(get_data_path("wordeval/questions-words.txt"))
        if line[0] != ":"
    ]
    held_out = [row for index, row in enumerate(rows) if index % 5]
    return vectors.evaluate(held_out, top_words=TOP_WORDS)


def _format_result(result, vectors: Vectors) -> str:
    score = _evaluate_analogies(vectors)
    return f"{result.seconds:.1f} s, analogies {score.accuracy:.1f}% of {score.covered:,}"


def _format_cells(result, vectors: Vectors) -> str:
    spearman = vectors.evaluate(get_data_path("wordeval/wordsim353.tsv")).spearman
    return f"{result.seconds:6.1f} {_evaluate_analogies(vectors).accuracy:6.1f} {spearman:6.2f}"

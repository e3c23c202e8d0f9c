"""Train skip-gram on template sentences, compare analogy accuracies, and plot the offsets."""

import shlex
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import seqloom
from seqloom.data.relations import RELATIONS, generate_analogy_questions, generate_sentences
from seqloom.demos import DemoContext
from seqloom.report.pictures import save_figure
from seqloom.report.vectors import plot_words
from seqloom.vectors import Vectors
from seqloom.vectors.evaluation import AnalogyScore

_SENTENCE_COUNT, _DIM = 60_000, 50
# One thread makes the results deterministic.
_COMMON_OPTIONS: dict[str, Any] = {"dim": _DIM, "window": 4, "threads": 1, "quiet": True}
_SKIPGRAM_OPTIONS: dict[str, Any] = {"epochs": 3}
_VARIANTS: dict[str, dict[str, Any]] = {
    "  window 2": _SKIPGRAM_OPTIONS | {"window": 2},
    "  1 negative": _SKIPGRAM_OPTIONS | {"negative": 1},
    "GloVe": {"method": "glove"},
    "PPMI and SVD": {"method": "ppmi"},
}


def run_demo(context: DemoContext) -> None:
    context.output_directory.mkdir(parents=True, exist_ok=True)
    sentences, path = (
        generate_sentences(_SENTENCE_COUNT, seed=1),
        context.output_directory / "words.slv",
    )
    print(f"Learning word vectors from {_SENTENCE_COUNT:,} template sentences, such as:")
    print(*(f"  {sentence}" for sentence in sentences[:3]), sep="\n", flush=True)
    vectors = seqloom.train_vectors(sentences, path, **_COMMON_OPTIONS | _SKIPGRAM_OPTIONS)
    print(f"\nSkip-gram: {len(vectors)} words, {_DIM} dimensions, window 4, 5 negatives, 3 epochs")
    for relation in RELATIONS.values():
        (a, b), (c, _) = relation.pairs[:2]
        print(f"  {a} is to {b} as {c} is to {vectors.analogy(a, b, c)[0].word}")

    print(f"\n{'Analogies right, in %':<26}{'all':>6}", *RELATIONS, "parallelism", sep="  ")
    _print_row("Skip-gram", vectors)
    _print_row("  question words allowed", vectors, allow_question_words=True)
    for name, options in _VARIANTS.items():
        _print_row(name, seqloom.train_vectors(sentences, **_COMMON_OPTIONS | options))
    noise = np.random.default_rng(1).normal(size=vectors.matrix.shape)
    _print_row("Random vectors", Vectors(vectors.words, noise))
    print("Parallelism is the mean cosine between the offsets of one relation's pairs.")
    print("What ties a capital to its country is three or four words away, so a window of 2")
    print("sees it only when subsampling drops the words between. One negative learns more")
    print("slowly than five, and catches up with more epochs.")

    print("\nPictures:")
    for name, figure in _plot_figures(vectors).items():
        save_figure(figure, context.output_directory / name)
        print(f"  {context.output_directory / name}")
    print(f"\nNext, try:\n  seqloom vectors analogy {shlex.quote(str(path))} man woman king")
    print("  seqloom vectors train YOUR_TEXT.txt --out my-words.slv")


def _print_row(name: str, vectors: Vectors, allow_question_words: bool = False) -> None:
    score = vectors.evaluate(
        generate_analogy_questions(), allow_question_words=allow_question_words
    )
    assert isinstance(score, AnalogyScore)
    cells = [f"{section.accuracy:{len(heading)}.1f}" for heading, section in score.sections.items()]
    print(f"{name:<26}{score.accuracy:6.1f}", *cells, f"{score.parallelism:11.2f}", sep="  ")


def _plot_figures(vectors: Vectors) -> dict[str, Figure]:
    groups = {
        name: [word for pair in relation.pairs[:8] for word in pair]
        for name, relation in RELATIONS.items()
    }
    return {
        "offsets.png": plot_words(
            vectors, arrows=RELATIONS["gender"].pairs[:10], title="PCA keeps offsets parallel"
        ),
        "neighbourhoods.png": plot_words(
            vectors, groups, method="tsne", title="t-SNE keeps only neighbourhoods"
        ),
    }

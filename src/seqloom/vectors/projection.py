"""Project word vectors to two dimensions, and export them for TensorBoard's projector."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from seqloom.data.escaping import escape_formula
from seqloom.errors import SeqloomError, check_choice, check_range
from seqloom.files import StrPath, commit_files
from seqloom.progress import escape_controls
from seqloom.vectors.matrices import Array, normalize_rows
from seqloom.vectors.search import validate_count
from seqloom.vectors.table import VectorTable
from seqloom.vectors.word_lists import ListSource, find_words, read_word_pairs, read_words

ProjectionMethod = Literal["pca", "tsne"]

_MIN_WORDS_FOR_THREADS = 1_000
_TSV_SEPARATOR = re.compile("[\t\n\r]")
_PROJECTOR_CONFIG = b"""embeddings {
  tensor_name: "words"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""


@dataclass(frozen=True)
class Projection:
    points: Array  # [N, 2]
    axis_labels: tuple[str, str]


def select_words(
    vectors: VectorTable,
    words: Sequence[str],
    word_source: ListSource | None,
    pair_source: ListSource | None,
    top: int | None,
) -> tuple[list[str], list[list[str]]]:
    """Return the requested words and pairs. Drop a list's out-of-vocabulary words and warn."""
    selected_words, pairs = list(words), []
    if top is not None:
        validate_count("top", top)
        selected_words += vectors.words[:top]
    if word_source is not None:
        items = [[word] for word in read_words(word_source)]
        selected_words += [word for (word,) in _drop_unknown_items(vectors, items, "Words")]
    if pair_source is not None:
        pairs = _drop_unknown_items(vectors, read_word_pairs(pair_source), "Arrows")
    return list(dict.fromkeys(selected_words + [word for pair in pairs for word in pair])), pairs


def project_words(
    vectors: VectorTable,
    words: Sequence[str],
    method: ProjectionMethod = "pca",
    axes: Sequence[Sequence[str]] | None = None,
    seed: int = 0,
) -> Projection:
    """Project the unit vectors of `words` by `method`, or onto the offsets of the `axes` pairs."""
    check_choice("method", method, get_args(ProjectionMethod))
    check_range("seed", seed, 0, 2**32 - 1)
    rows = normalize_rows(vectors[words].astype(np.float64))
    if axes is not None:
        if method != "pca" or len(axes) != 2 or any(len(pair) != 2 for pair in axes):
            raise SeqloomError("axes must be two word pairs, and cannot be combined with method.")
        offsets = [np.diff(normalize_rows(vectors[pair]), axis=0)[0] for pair in axes]
        directions = normalize_rows(np.array(offsets))
        if not directions.any(axis=1).all():
            raise SeqloomError("The two words of an axis must have different vectors.")
        x_label, y_label = (format_axis_label(*pair) for pair in axes)
        return Projection(rows @ directions.T, (x_label, y_label))
    if min(rows.shape) < 2 or not np.ptp(rows, axis=0).any():
        raise SeqloomError("A plot needs two or more distinct words, and two or more dimensions.")
    if method == "tsne":
        from sklearn.manifold import TSNE  # slow to import

        model = TSNE(perplexity=min(30, max(1, (len(rows) - 1) / 3)), random_state=seed)
        with threadpool_limits(1 if len(rows) < _MIN_WORDS_FOR_THREADS else None):
            points = model.fit_transform(rows)
        return Projection(points, ("t-SNE: only neighbourhoods are preserved", ""))
    return project_with_pca(rows)


def project_with_pca(rows: Array) -> Projection:
    with threadpool_limits(1):  # a threaded SVD stalls when another process occupies a core
        left, singular_values, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    ratios = singular_values**2 / np.sum(singular_values**2)
    x_label, y_label = (
        f"Principal component {index + 1} ({ratios[index]:.0%} of the variance)" for index in (0, 1)
    )
    return Projection(left[:, :2] * singular_values[:2], (x_label, y_label))


def format_axis_label(negative_word: str, positive_word: str) -> str:
    return f"{negative_word}  ←  cosine  →  {positive_word}"


def export_projector(vectors: VectorTable, directory: StrPath, words: Sequence[str]) -> None:
    """Write the files that `tensorboard --logdir DIRECTORY` and projector.tensorflow.org read."""
    np.savetxt(buffer := io.BytesIO(), vectors[words], "%.7g", "\t")
    # The second column prevents a blank word from being skipped, which would shift the labels.
    rows = zip(words, vectors.rows(words), strict=True)
    labels = (f"{_escape_word(word)}\t{row}\n" for word, row in rows)
    files = {
        "vectors.tsv": buffer.getvalue(),
        "metadata.tsv": "".join(["word\trow\n", *labels]).encode("utf-8", "backslashreplace"),
        "projector_config.pbtxt": _PROJECTOR_CONFIG,
    }
    if Path(directory).is_file():
        raise SeqloomError(f"{directory} is a file. Specify a new directory.")
    if existing := [name for name in files if Path(directory, name).exists()]:
        raise SeqloomError(f"{directory} already contains {existing[0]}. Specify a new directory.")
    commit_files(Path(directory), files)


def _escape_word(word: str) -> str:
    return escape_formula(escape_controls(_TSV_SEPARATOR.sub(" ", word)))


def _drop_unknown_items(
    vectors: VectorTable, items: Sequence[Sequence[str]], name: str
) -> list[list[str]]:
    words = [word for item in items for word in item]
    rows, coverage = find_words(vectors, words, name, match_case=False)
    covered_items = [
        list(map(vectors.get_word, item_rows))
        for item_rows in rows.reshape(len(items), -1)
        if item_rows.min() >= 0
    ]
    if not covered_items:
        raise SeqloomError(f"There is nothing to plot. {coverage.format_summary()}")
    coverage.warn_about_inexact_matches()
    return covered_items

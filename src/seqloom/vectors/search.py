"""Find the top-k rows of a matrix for many queries, without copying the matrix."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from seqloom.errors import SeqloomError
from seqloom.vectors.matrices import FloatArray, IndexArray

AnalogyMethod = Literal["add", "mul"]
Scorer = Callable[..., FloatArray]
"""A scorer maps the cosines [V] of each query term to a new array of scores [V]."""
_TopRows = tuple[IndexArray, FloatArray]  # row indices and their scores, in descending score order

_ROWS_PER_BLOCK = 1 << 15  # the scores of one query fit in the CPU cache
_TERMS_PER_BATCH = 1 << 10
_THRESHOLD_SAMPLE_SIZE = 1 << 10


def score_cosine(term: FloatArray) -> FloatArray:
    return term.copy()


def score_cos_add(a: FloatArray, b: FloatArray, c: FloatArray) -> FloatArray:
    scores = b - a
    scores += c
    return scores


def score_cos_mul(a: FloatArray, b: FloatArray, c: FloatArray) -> FloatArray:
    """Compute 3CosMul on cosines shifted to [0, 1], with gensim's epsilon."""
    return (1 + b) * (1 + c) / (2 * (1 + a) + np.float32(4e-6))


ANALOGY_SCORERS: dict[str, Scorer] = {"add": score_cos_add, "mul": score_cos_mul}


def validate_count(name: str, value: int) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise SeqloomError(f"{name} must be a positive integer, not {value!r}.")


def find_top_rows(
    matrix: FloatArray,
    norms: FloatArray,
    terms: FloatArray,
    queries: IndexArray,
    scorer: Scorer,
    excluded_rows: Sequence[Sequence[int]],
    top_k: int,
) -> list[_TopRows]:
    """Return the `top_k` rows and scores of each query. The lower row index wins a tie.

    `queries` [Q, K] index the unit vectors `terms` [T, D]. Analogy questions use few distinct
    words, so computing the cosines once for each term avoids nearly all of the multiplication.
    """
    results = [(np.empty(0, np.int64), np.empty(0, np.float32))] * len(queries)
    batch_size = max(
        1, len(queries) if len(terms) <= _TERMS_PER_BATCH else _TERMS_PER_BATCH // len(queries.T)
    )
    for batch_start in range(0, len(queries), batch_size):
        batch = queries[batch_start : batch_start + batch_size]
        batch_terms, inverse = np.unique(batch, return_inverse=True)
        term_indices_by_query: Any = inverse.reshape(batch.shape).tolist()
        for start in range(0, len(matrix), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            cosines = terms[batch_terms] @ matrix[block].T  # [T, V]
            cosines /= np.where(norms[block] > 0, norms[block], 1)
            for query, term_indices in enumerate(term_indices_by_query, batch_start):
                scores = scorer(*[cosines[index] for index in term_indices])
                for row in excluded_rows[query]:
                    if start <= row < block.stop:
                        scores[row - start] = -np.inf
                results[query] = _merge_block(results[query], scores, start, top_k)
    return results


def _merge_block(top: _TopRows, scores: FloatArray, first_row: int, top_k: int) -> _TopRows:
    """Merge the `scores` of the block that starts at `first_row` into the running `top` rows."""
    top_rows, top_scores = top
    if len(top_rows) == top_k:
        threshold = top_scores[-1]
    elif top_k == 1:
        threshold = scores.max()
    else:  # the k-th score of a sample is a lower bound on the k-th score of the block
        sample = np.sort(scores[: max(_THRESHOLD_SAMPLE_SIZE, 16 * top_k)])
        threshold = sample[-min(top_k, len(sample))]
    candidates = (scores >= threshold if threshold > -np.inf else scores > threshold).nonzero()[0]
    if not len(candidates):
        return top
    merged_rows = np.concatenate([top_rows, first_row + candidates])
    merged_scores = np.concatenate([top_scores, scores[candidates]])
    order = (-merged_scores).argsort(kind="stable")[:top_k]
    return merged_rows[order], merged_scores[order]

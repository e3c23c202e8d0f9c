"""Factorise positive pointwise mutual information with a truncated SVD (Levy et al. 2015).

The SVD is the randomised one of Halko et al. (2011). It needs only products with the matrix, which
are computed shard by shard, so the matrix need not fit in memory.
"""

import numpy as np
from scipy.linalg import lu, qr, svd
from scipy.sparse import csr_array

from seqloom.errors import SeqloomError
from seqloom.vectors.matrices import FloatArray
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.cooccurrence import CooccurrenceMatrix, SparseStore, WeightArray
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.parameters import Parameters, TrainingResult
from seqloom.vectors.training.session import NO_EXAMPLES_MESSAGE, TrainingSession

_OVERSAMPLING, _POWER_ITERATIONS = 20, 4


class _PpmiMatrix:
    """An instance holds the PPMI matrix and its transpose, both sharded by row."""

    def __init__(self, corpus: Corpus, config: VectorConfig, session: TrainingSession) -> None:
        distance_weights = 1 - np.arange(config.window) / config.window  # matches word2vec
        counts = CooccurrenceMatrix(corpus, distance_weights, distance_weights, config, session)
        self._session, self._shard_indices = session, range(counts.shard_count)
        self._store = SparseStore(len(corpus.words), config.memory_bytes // 3)
        sums = np.empty(len(corpus.words))
        for shard_index in self._shard_indices:
            sums[shard_index :: counts.shard_count] = counts.read_shard(shard_index).sum(
                1, np.float64
            )
        if not sums.any():
            raise SeqloomError(NO_EXAMPLES_MESSAGE)
        smoothed = np.power(sums, config.smoothing, where=sums > 0, out=np.zeros_like(sums))
        expected = config.shift * smoothed / smoothed.sum()  # per occurrence of a word

        def convert_shard(shard_index: int) -> list[SparseStore.Handle]:
            shard = counts.read_shard(shard_index)
            rows = slice(shard_index, None, counts.shard_count)
            # The counts are symmetric, so the transpose only swaps the row and column divisors.
            divisor_pairs = (sums[rows], expected), (expected[rows], sums)
            return [
                self._store.write_matrix(_compute_ppmi(shard, *divisors))
                for divisors in divisor_pairs
            ]

        self._handles = session.map_items("weighing pairs", convert_shard, self._shard_indices)

    def multiply_block(
        self, block: FloatArray, description: str, *, transposed: bool = False
    ) -> FloatArray:
        block, product = np.ascontiguousarray(block), np.empty(block.shape, np.float32)

        def multiply_shard(shard_index: int) -> None:
            shard = self._store.read_matrix(self._handles[shard_index][1 if transposed else 0])
            product[shard_index :: len(self._shard_indices)] = shard @ block

        self._session.map_items(description, multiply_shard, self._shard_indices)
        return product


def train_ppmi(
    corpus: Corpus, config: VectorConfig, initial_parameters: Parameters, session: TrainingSession
) -> TrainingResult:
    matrix, word_count = _PpmiMatrix(corpus, config, session), len(corpus.words)
    shape = word_count, min(word_count, config.dim + _OVERSAMPLING)
    basis = np.random.default_rng(config.seed).standard_normal(shape, np.float32)
    for step in range(1, _POWER_ITERATIONS + 1):
        description = f"SVD, step {step} of {_POWER_ITERATIONS}"
        basis = lu(matrix.multiply_block(basis, description), permute_l=True)[0]
        basis = matrix.multiply_block(basis, description, transposed=True)
        basis = (
            lu(basis, permute_l=True)[0]
            if step < _POWER_ITERATIONS
            else qr(basis, mode="economic")[0]
        )
    left, singular_values, _ = svd(
        matrix.multiply_block(basis, "SVD, last step"), full_matrices=False
    )
    if not singular_values.any():
        raise SeqloomError("No word pair has a PMI above the logarithm of --shift.")
    words = np.zeros(
        (word_count, config.dim), np.float32
    )  # a tiny vocabulary leaves columns of zeros
    words[:, : len(singular_values)] = (left * np.sqrt(singular_values))[:, : config.dim]
    return TrainingResult({"words": words}, [])


def _compute_ppmi(
    counts: csr_array, row_divisors: WeightArray, column_divisors: WeightArray
) -> csr_array:
    divisors = np.repeat(row_divisors, np.diff(counts.indptr)) * column_divisors[counts.indices]
    logs = np.log(np.maximum(1, counts.data / divisors), dtype=np.float32)
    matrix = csr_array((logs, counts.indices, counts.indptr), counts.shape, copy=True)
    matrix.eliminate_zeros()
    return matrix

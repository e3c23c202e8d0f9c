"""Train GloVe (Pennington et al. 2014).

A global shuffle of the pairs would miss the cache at every step. The matrix is instead split into
tiles whose rows and columns fit the cache. Words are assigned to tiles round-robin, so each tile is
an unbiased sample. Pairs are shuffled within a tile once, and the tiles in every epoch.
"""

import math
from itertools import chain, pairwise

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import FloatArray, IdArray
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.cooccurrence import PAIRS_PER_TILE, CooccurrenceMatrix
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.parameters import (
    Parameters,
    TrainingResult,
    initialize_embedding,
    restore_parameters,
)
from seqloom.vectors.training.session import TrainingSession, TrainingStep
from seqloom.vectors.training.simd import (
    SIMD_WIDTH,
    add_vector,
    allocate_padded_matrix,
    broadcast_scalar,
    compute_sqrt,
    extract_element,
    load_vector,
    prefetch_item,
    store_vector,
    sum_vectors,
)
from seqloom.vectors.training.spillable_array import Span, SpillableArray

_PAIR = np.dtype([("rows", np.int32, 2), ("count", np.float32)])
_EXPONENT = 0.75
_INITIAL_ACCUMULATOR = 1.0  # for AdaGrad, as in the reference implementation


def train_glove(
    corpus: Corpus, config: VectorConfig, initial_parameters: Parameters, session: TrainingSession
) -> TrainingResult:
    word_count, dim = len(corpus.words), config.dim
    pairs, tiles = _build_tiles(corpus, config, session)
    session.log_message(f"{len(pairs):,} pairs of words occur together")
    # The rows from `word_count` on are the context vectors.
    vectors = initialize_embedding(2 * word_count, dim, np.random.default_rng(config.seed))
    accumulators = allocate_padded_matrix(2 * word_count, dim)
    biases = np.zeros((2 * word_count, 2), np.float32)
    accumulators[:] = biases[:, 1] = _INITIAL_ACCUMULATOR
    words, context = vectors[:word_count, :dim], vectors[word_count:, :dim]
    parameters = {"words": words, "context": context}
    parameters |= {"bias": biases[:word_count, 0], "context_bias": biases[word_count:, 0]}
    restore_parameters(
        {"context": context}, {"context": initial_parameters["words"]} if initial_parameters else {}
    )
    restore_parameters(parameters, initial_parameters)
    initial_count = len(initial_parameters.get("words", ()))
    words[:initial_count] = (
        2 * words[:initial_count] - context[:initial_count]
    )  # their mean was saved

    def train_tile(step: TrainingStep) -> tuple[float, int]:
        tile = pairs.read_items(*tiles[step.batch_index])
        rows, counts = tile["rows"].copy(), tile["count"].copy()
        weights = np.minimum(1, counts / config.x_max) ** _EXPONENT
        learning_rate = float(config.learning_rate)
        return train_pairs(
            vectors, accumulators, biases, rows, np.log(counts), weights, learning_rate
        ), len(tile)

    losses = session.run_epochs(train_tile, len(tiles), config.epochs, config.seed)
    return TrainingResult(parameters | {"words": (words + context) / 2}, losses)


def _build_tiles(
    corpus: Corpus, config: VectorConfig, session: TrainingSession
) -> tuple[SpillableArray, list[Span]]:
    distance_weights = 1 / np.arange(1, config.window + 1)
    counts = CooccurrenceMatrix(corpus, distance_weights, distance_weights, config, session)
    pair_store = SpillableArray(_PAIR, config.memory_bytes // 3)

    def split_shard(shard_index: int) -> list[Span]:
        shard = counts.read_shard(shard_index).tocoo()
        tile_count = min(1 << 16, 1 + shard.nnz // PAIRS_PER_TILE)
        tile_indices = (shard.col % tile_count).astype(np.uint16)
        order = np.argsort(tile_indices, kind="stable")
        bounds = [0, *np.cumsum(np.bincount(tile_indices)).tolist()]
        rng = np.random.default_rng([config.seed, shard_index])
        for start, stop in pairwise(bounds):
            rng.shuffle(order[start:stop])
        pairs = np.empty(shard.nnz, _PAIR)
        pairs["rows"][:, 0] = shard.row * counts.shard_count + shard_index
        pairs["rows"][:, 1], pairs["count"] = shard.col + len(corpus.words), shard.data
        offset, _ = pair_store.append_items(pairs.take(order))
        return [(offset + start, offset + stop) for start, stop in pairwise(bounds)]

    spans = session.map_items("shuffling pairs", split_shard, range(counts.shard_count))
    return pair_store, list(chain.from_iterable(spans))


@compile_kernel()
def train_pairs(
    vectors: FloatArray,
    accumulators: FloatArray,
    biases: FloatArray,  # [rows, 2]: each bias, and its sum of squares
    pairs: IdArray,  # [pairs, 2]
    log_counts: FloatArray,
    weights: FloatArray,
    learning_rate: float,
) -> float:
    """Apply one AdaGrad step per pair. Return the sum of the losses, each before its step."""
    loss, negative_rate = 0.0, broadcast_scalar(-learning_rate)
    for pair in range(len(pairs)):
        word, context = pairs[pair, 0], pairs[pair, 1]
        prefetch_pair = min(pair + 2, len(pairs) - 1)
        product = broadcast_scalar(0)
        for column in range(0, vectors.shape[1], SIMD_WIDTH):
            product += load_vector(vectors, word, column) * load_vector(vectors, context, column)
        error = extract_element(sum_vectors((product,)), 0) + (
            biases[word, 0] + biases[context, 0] - log_counts[pair]
        )
        weighted_error = weights[pair] * error  # half the gradient; AdaGrad normalises the scale
        loss += weighted_error * error
        for column in range(0, vectors.shape[1], SIMD_WIDTH):
            word_vector = load_vector(vectors, word, column)
            context_vector = load_vector(vectors, context, column)
            for side in range(2):
                row = pairs[pair, side]
                gradient = broadcast_scalar(weighted_error) * (
                    word_vector if side else context_vector
                )
                total = load_vector(accumulators, row, column) + gradient * gradient
                store_vector(accumulators, row, column, total)
                add_vector(vectors, row, column, negative_rate * gradient / compute_sqrt(total))
                prefetch_item(vectors, pairs[prefetch_pair, side], column)
                prefetch_item(accumulators, pairs[prefetch_pair, side], column)
        for row in (word, context):
            biases[row, 1] += weighted_error * weighted_error
            biases[row, 0] -= np.float32(learning_rate) * weighted_error / math.sqrt(biases[row, 1])
    return loss

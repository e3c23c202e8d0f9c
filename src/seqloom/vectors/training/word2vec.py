"""Train skip-gram or CBOW, with negative sampling or the hierarchical softmax."""

import math

import numpy as np

from seqloom.errors import SeqloomError
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.huffman import HuffmanTree, is_valid_tree
from seqloom.vectors.training.parameters import (
    Parameters,
    TrainingResult,
    initialize_embedding,
    restore_parameters,
)
from seqloom.vectors.training.sampling import GROUP_SIZE, NegativeSampler, Subsampler
from seqloom.vectors.training.session import TrainingSession, TrainingStep
from seqloom.vectors.training.simd import allocate_padded_matrix
from seqloom.vectors.training.word2vec_kernel import train_windows

_MIN_BATCH_COUNT, _MIN_BATCH_TOKENS, _MAX_BATCH_TOKENS = 200, 100, 8_000
_MAX_BATCH_OPERATIONS = 200_000_000  # a kernel call cannot be interrupted by Ctrl-C
_MAX_DECISION_LOSS = 5 * math.log(2)  # five times the loss of a random binary decision


def train_word2vec(
    corpus: Corpus, config: VectorConfig, initial_parameters: Parameters, session: TrainingSession
) -> TrainingResult:
    word_count, dim = len(corpus.words), config.dim
    inputs = initialize_embedding(word_count, dim, np.random.default_rng(config.seed))
    outputs = allocate_padded_matrix(word_count, dim)
    parameters: Parameters = {"words": inputs[:, :dim], "context": outputs[:, :dim]}
    restore_parameters(parameters, initial_parameters)
    target_source: NegativeSampler | HuffmanTree
    if config.loss == "hierarchical":
        if (links := initial_parameters.get("tree")) is not None and not (
            is_valid_tree(links) and len(links) == len(initial_parameters["words"])
        ):
            raise SeqloomError("The 'tree' array of --init is not a valid tree of its words.")
        target_source = HuffmanTree(corpus.counts, links)
        parameters = {**parameters, "tree": target_source.links}
        decision_count = int(target_source.depths.max())
    else:
        target_source = NegativeSampler(corpus.counts, config.smoothing, config.negative)
        decision_count = 1 + config.negative
    subsampler = Subsampler(corpus, config.sample, config.window)
    batch_tokens = _compute_batch_tokens(len(corpus.ids), config)
    is_cbow = config.method == "cbow"

    def train_batch(step: TrainingStep) -> tuple[float, int]:
        start = step.batch_index * batch_tokens
        windows = subsampler.sample_windows(start, batch_tokens, config.window, step.seed)
        targets = target_source.create_targets(windows.centres, step.seed)
        learning_rate = config.learning_rate * step.rate_scale
        loss = train_windows(inputs, outputs, windows, targets, learning_rate, is_cbow)
        return loss, len(windows.centres if is_cbow else windows.contexts)

    batch_count, max_loss = -(-len(corpus.ids) // batch_tokens), _MAX_DECISION_LOSS * decision_count
    losses = session.run_epochs(
        train_batch, batch_count, config.epochs, config.seed, max_loss=max_loss
    )
    return TrainingResult(parameters, losses)


def _compute_batch_tokens(token_count: int, config: VectorConfig) -> int:
    batch_tokens = min(_MAX_BATCH_TOKENS, max(_MIN_BATCH_TOKENS, token_count // _MIN_BATCH_COUNT))
    operations_per_token = config.dim * config.window * (config.negative + GROUP_SIZE)
    return min(batch_tokens, 1 + _MAX_BATCH_OPERATIONS // operations_per_token)

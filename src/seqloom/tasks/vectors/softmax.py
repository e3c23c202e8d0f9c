"""Train the methods that have a full softmax in torch, since large matrix products dominate."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqloom.backends.torch import WorkerPool
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_SOFTMAX_WORDS
from seqloom.training.optimizer import Gradients, Optimizer
from seqloom.vectors.matrices import Array
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.parameters import Parameters, TrainingResult, restore_parameters
from seqloom.vectors.training.sampling import Segment, Subsampler, Windows
from seqloom.vectors.training.session import DivergenceError, TrainingSession, TrainingStep
from seqloom.vectors.training.token_table import LINE_BREAK

_SEGMENTS_PER_BATCH = 8
_MIN_SEGMENT_TOKENS, _MAX_SEGMENT_TOKENS, _MIN_BATCH_COUNT = 8, 96, 100
_WEIGHT_DECAY = 0.01


class SoftmaxNetwork(nn.Module):
    """A network holds word vectors, a softmax layer and, for nnlm, a hidden layer.

    Each loss method returns the sum over its examples, and their count.
    """

    def __init__(
        self, corpus: Corpus, config: VectorConfig, initial_parameters: Parameters
    ) -> None:
        super().__init__()
        rng, word_count = np.random.default_rng(config.seed), len(corpus.words)
        parameters = {"words": rng.normal(0, 0.1 / math.sqrt(config.dim), (word_count, config.dim))}
        if config.method == "nnlm":
            input_width, hidden = config.window * config.dim, config.hidden
            parameters["hidden"] = rng.normal(0, 1 / math.sqrt(input_width), (hidden, input_width))
            parameters["hidden_bias"] = np.zeros(hidden)
            parameters["context"] = np.zeros((word_count, hidden))
            parameters["bias"] = np.log(corpus.counts / corpus.counts.sum())
        else:
            parameters["context"] = np.zeros((word_count, config.dim))
        restore_parameters(parameters, initial_parameters)
        self.weights = nn.ParameterDict(
            {name: torch.tensor(array, dtype=torch.float32) for name, array in parameters.items()}
        )

    def compute_skipgram_loss(self, windows: Windows) -> tuple[Tensor, int]:
        """Predict all context words of each centre word from one softmax."""
        centres, contexts, bounds = (self._to_tensor(part) for part in windows)
        logits = functional.embedding(centres, self.weights["words"]) @ self.weights["context"].T
        rows = torch.repeat_interleave(bounds.diff())
        return -logits.log_softmax(1)[rows, contexts].sum(), len(contexts)

    def compute_cbow_loss(self, windows: Windows) -> tuple[Tensor, int]:
        centres, contexts, bounds = (self._to_tensor(part) for part in windows)
        means = functional.embedding_bag(contexts, self.weights["words"], bounds[:-1])
        logits = means @ self.weights["context"].T
        return functional.cross_entropy(logits, centres, reduction="sum"), len(centres)

    def compute_nnlm_loss(self, ngrams: Array) -> tuple[Tensor, int]:
        """Predict the last word of `ngrams` [N, window + 1]. LINE_BREAK embeds as a zero vector."""
        history, targets = self._to_tensor(ngrams[:, :-1]), self._to_tensor(ngrams[:, -1])
        weights = self.weights
        vectors = functional.embedding(history.clamp(min=0), weights["words"])  # [N, window, D]
        inputs = vectors.masked_fill((history == LINE_BREAK)[:, :, None], 0).flatten(1)
        states = functional.linear(inputs, weights["hidden"], weights["hidden_bias"]).tanh()
        logits = functional.linear(states, weights["context"], weights["bias"])
        return functional.cross_entropy(logits, targets, reduction="sum"), len(targets)

    def _to_tensor(self, ids: Array) -> Tensor:
        return torch.tensor(ids, dtype=torch.int64, device=self.weights["words"].device)


def train_softmax(
    corpus: Corpus,
    config: VectorConfig,
    initial_parameters: Parameters,
    session: TrainingSession,
    device: torch.device,
) -> TrainingResult:
    if len(corpus.words) > MAX_SOFTMAX_WORDS:
        raise SeqloomError(
            f"A full softmax supports at most {MAX_SOFTMAX_WORDS:,} words. Lower --max-words."
        )
    network, window = SoftmaxNetwork(corpus, config, initial_parameters).to(device), config.window
    subsampler, token_count = Subsampler(corpus, config.sample, window), len(corpus.ids)
    segment_tokens = token_count // (_SEGMENTS_PER_BATCH * _MIN_BATCH_COUNT)
    segment_tokens = min(_MAX_SEGMENT_TOKENS, max(_MIN_SEGMENT_TOKENS, segment_tokens))
    batch_count = -(-token_count // (segment_tokens * _SEGMENTS_PER_BATCH))

    def compute_gradients(seed: int, starts: range) -> tuple[float, int, Gradients]:
        if config.method == "nnlm":
            ngrams = [
                extract_ngrams(subsampler.read_segment(start, segment_tokens, seed), window)
                for start in starts
            ]
            loss, example_count = network.compute_nnlm_loss(np.concatenate(ngrams))
        else:
            parts = [
                subsampler.sample_windows(start, segment_tokens, window, seed + 4 * start)
                for start in starts
            ]
            is_cbow = config.method == "cbow"
            compute_loss = network.compute_cbow_loss if is_cbow else network.compute_skipgram_loss
            loss, example_count = compute_loss(_concatenate_windows(parts))
        return loss.item(), example_count, torch.autograd.grad(loss, list(network.parameters()))

    with WorkerPool(session.threads, device, max_workers=2) as pool:
        optimizer = Optimizer(network, _WEIGHT_DECAY, pool)

        def train_batch(step: TrainingStep) -> tuple[float, int]:
            starts = range(
                step.batch_index * segment_tokens, token_count, batch_count * segment_tokens
            )
            shards = [
                starts[worker :: pool.worker_count]
                for worker in range(min(pool.worker_count, len(starts)))
            ]
            results = pool.map(partial(compute_gradients, step.seed), shards)
            losses, example_counts, gradients = zip(*results, strict=True)
            learning_rate = config.learning_rate * step.rate_scale
            if sum(example_counts) and not optimizer.step(
                gradients, sum(example_counts), learning_rate
            ):
                raise DivergenceError
            return sum(losses), sum(example_counts)

        losses = session.run_epochs(train_batch, batch_count, config.epochs, config.seed, threads=1)
    return TrainingResult(
        {name: weight.detach().cpu().numpy() for name, weight in network.weights.items()}, losses
    )


def extract_ngrams(segment: Segment, window: int) -> Array:
    """Return each word with its `window` predecessors, using LINE_BREAK before its line's start."""
    padded = np.concatenate([np.full(window, LINE_BREAK), segment.ids])
    ngrams = padded[
        np.arange(segment.start_index, segment.stop_index)[:, None] + np.arange(window + 1)
    ]
    is_before_line = np.logical_or.accumulate(ngrams[:, ::-1] == LINE_BREAK, axis=1)[:, ::-1]
    return np.asarray(np.where(is_before_line, LINE_BREAK, ngrams)[ngrams[:, -1] != LINE_BREAK])


def _concatenate_windows(parts: list[Windows]) -> Windows:
    centres, contexts, bounds = zip(*parts, strict=True)
    sizes = np.concatenate([[0], *map(np.diff, bounds)])
    return Windows(np.concatenate(centres), np.concatenate(contexts), np.cumsum(sizes))

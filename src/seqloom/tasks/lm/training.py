"""Defines the training module of the language modelling task."""

import logging
import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from seqloom.data.batching import IndexArray, PackedSequences, create_shuffled_batches
from seqloom.data.tokenizer import Tokenizer
from seqloom.errors import format_count
from seqloom.limits import MAX_LINE_CHARACTERS
from seqloom.nn.decoder import EncoderOutput, NeuralDecoder
from seqloom.tasks.generation.embeddings import EmbeddingInitializer, create_embedding_initializers
from seqloom.tasks.generation.training import (
    CorpusStatistics,
    choose_config,
    choose_tokenization,
    collate_tokens,
    compute_decoder_loss,
    describe_units,
    encode_texts,
    initialize_output_bias,
    limit_validation,
)
from seqloom.tasks.lm.backend import LanguageModelBackend
from seqloom.tasks.lm.spec import LanguageModelConfig, LanguageModelSpec
from seqloom.tasks.spec import LoadedModel
from seqloom.tasks.training.job import (
    TaskTrainingModule,
    TrainingJob,
    describe_networks,
    describe_plan,
)
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline, PerplexityBaseline

logger = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class LanguageModelTrainingModule(TaskTrainingModule[LanguageModelSpec, NeuralDecoder, Tensor]):
    """Trains decoders without a source. A batch is its token ids [N, T]."""

    targets: PackedSequences
    validation: list[str]
    embedding_initializers: dict[str, EmbeddingInitializer]

    def initialize_weights(self) -> None:
        for network in self.members:
            initialize_output_bias(network, self.targets, len(self.spec.target))
            if initializer := self.embedding_initializers.get("output"):
                initializer.initialize_embedding(network)

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        lengths = self.targets.lengths
        return create_shuffled_batches(lengths, lengths, self.spec.config.batch_tokens, rng)

    def count_loss_terms(self, indices: IndexArray) -> int:
        return int(self.targets.lengths[indices].sum())

    def collate_batch(self, indices: IndexArray, device: torch.device) -> Tensor:
        return collate_tokens(self.targets, indices, device)

    def compute_loss(self, network: NeuralDecoder, batch: Tensor) -> Tensor:
        memory = EncoderOutput.create_empty(len(batch), batch.device)
        return compute_decoder_loss(network, memory, batch, self.spec.config.label_smoothing)

    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        backend = LanguageModelBackend([LoadedModel(self.spec, self.networks)], device)
        scored_texts = backend.score_texts(self.validation, threads)
        loss = -fmean(log_prob for text in scored_texts for log_prob in text.token_log_probs)
        return ValidationResult(math.exp(loss), loss, by_loss=True)

    def score_baseline(self) -> Baseline:
        """Score a unigram model that gives unseen symbols the same probability as the network."""
        tokenizer = self.spec.target
        validation = PackedSequences.from_lists(
            map(tokenizer.encode, map(tokenizer.split, self.validation))
        )
        counts = np.bincount(self.targets.ids, minlength=len(tokenizer))[validation.ids]
        log_probs = np.log(counts.clip(1) / len(self.targets.ids))
        log_probs[counts == 0] = self.spec.unknown_log_prob
        return PerplexityBaseline("a unigram model", math.exp(-log_probs.mean()), len(validation))


def create_training_module(
    job: TrainingJob[LanguageModelConfig, LanguageModelSpec],
) -> LanguageModelTrainingModule:
    training, validation, fingerprint = job.read_split()
    fixed = job.collect_fixed_settings()
    if job.initial_spec:
        target = job.initial_spec.target
    else:
        fixed = choose_tokenization(training, job.vectors is not None) | fixed
        fixed.pop("source_units")
        text_config = job.create_config({}, fixed)
        target = Tokenizer.from_texts(
            training.targets, [text_config.target_units], text_config.subwords
        )
    targets = encode_texts(training.targets, target, job)
    if job.initial_spec is None:
        target.sort_by_frequency(targets.ids)

    vectors = None if job.initial_spec else job.load_vectors()
    token_counts = np.bincount(targets.ids, minlength=len(target))
    corpus = CorpusStatistics(None, targets, token_counts, 0.0)
    max_length = min(math.ceil(1.5 * targets.lengths.max()), MAX_LINE_CHARACTERS)
    # Label smoothing would raise the perplexity, which is this task's metric.
    fixed = {"label_smoothing": 0.0, "length_slack": max_length} | fixed
    config = choose_config(corpus, job, fixed)
    logger.info(f"Text:   {describe_units(target, training.targets[0])}")
    texts = {"output": (target, targets)}
    initializers = create_embedding_initializers(vectors, texts, config.network) if vectors else {}
    logger.info(describe_networks(config, format_count(config.decoder_layers, "layer")))
    logger.info(describe_plan(config))
    return LanguageModelTrainingModule(
        spec=LanguageModelSpec(config, job.table.columns, target, -math.log(len(targets.ids) + 1)),
        fingerprint=fingerprint,
        metric_name="perplexity",
        initial_weights=job.initial_weights,
        targets=targets,
        validation=limit_validation(validation).targets,
        embedding_initializers=initializers,
    )

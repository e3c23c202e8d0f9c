"""Defines the training module of the translation task."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqloom.data.batching import IndexArray, PackedSequences, create_shuffled_batches
from seqloom.data.pairs import Pairs
from seqloom.data.text import FIELD_SEPARATOR
from seqloom.data.tokenizer import Tokenizer
from seqloom.errors import SeqloomError, format_count
from seqloom.inference.generator import Generator
from seqloom.metrics import Metric
from seqloom.nn.seq2seq import Seq2Seq
from seqloom.tasks.generation.embeddings import EmbeddingInitializer, create_embedding_initializers
from seqloom.tasks.generation.training import (
    CorpusStatistics,
    choose_config,
    choose_tokenization,
    collate_tokens,
    compute_decoder_loss,
    create_constant_rule,
    describe_attention,
    describe_units,
    encode_texts,
    initialize_output_bias,
    limit_validation,
    measure_copied_fraction,
    score_best_rule,
    validate_generator,
)
from seqloom.tasks.predictor import choose_metric
from seqloom.tasks.training.job import (
    TaskTrainingModule,
    TrainingJob,
    describe_networks,
    describe_plan,
)
from seqloom.tasks.translate.predictor import EnsembleMember, TranslationBackend
from seqloom.tasks.translate.spec import TranslationConfig, TranslationSpec
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

logger = logging.getLogger(__name__)

type TranslationJob = TrainingJob[TranslationConfig, TranslationSpec]


class TranslationBatch(NamedTuple):
    sources: Tensor  # [N, S]
    targets: Tensor  # [N, T]


@dataclass(kw_only=True, eq=False)
class TranslationTrainingModule(TaskTrainingModule[TranslationSpec, Seq2Seq, TranslationBatch]):
    """Trains encoder-decoder networks on pairs of token sequences."""

    sources: PackedSequences
    targets: PackedSequences
    validation: Pairs
    metric: Metric
    embedding_initializers: dict[str, EmbeddingInitializer] = field(default_factory=dict)

    def initialize_weights(self) -> None:
        for network in self.members:
            initialize_output_bias(network.decoder, self.targets, len(self.spec.target))
            if initializer := self.embedding_initializers.get("input"):
                initializer.initialize_embedding(network.encoder)
            if initializer := self.embedding_initializers.get("output"):
                initializer.initialize_embedding(network.decoder)

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        batch_tokens = self.spec.config.batch_tokens
        return create_shuffled_batches(
            self.sources.lengths, self.targets.lengths, batch_tokens, rng
        )

    def count_loss_terms(self, indices: IndexArray) -> int:
        return int(self.targets.lengths[indices].sum())

    def collate_batch(self, indices: IndexArray, device: torch.device) -> TranslationBatch:
        return TranslationBatch(
            collate_tokens(self.sources, indices, device),
            collate_tokens(self.targets, indices, device),
        )

    def compute_loss(self, network: Seq2Seq, batch: TranslationBatch) -> Tensor:
        memory, smoothing = network.encode(batch.sources), self.spec.config.label_smoothing
        return compute_decoder_loss(network.decoder, memory, batch.targets, smoothing)

    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        members = [EnsembleMember(self.spec, network) for network in self.members]
        generator = Generator(TranslationBackend(members, device), threads, quiet=True)
        return validate_generator(generator, self.validation, self.spec.config.search, self.metric)

    def score_baseline(self) -> Baseline:
        rules = {
            **create_constant_rule(self.targets, self.spec.target),
            # Of a joined input, the first field is the text and the others are its tags.
            "copying the input": lambda source: source.partition(FIELD_SEPARATOR)[0],
        }
        return score_best_rule(rules, self.validation, self.metric)


def create_training_module(job: TranslationJob) -> TranslationTrainingModule:
    training, validation, fingerprint = job.read_split()
    fixed = job.collect_fixed_settings()
    if job.initial_spec is None:
        fixed = choose_tokenization(training, job.vectors is not None) | fixed
    text_config = job.create_config({}, fixed)
    source, target = _create_tokenizers(training, text_config, job)
    sources = encode_texts(training.sources, source, job)
    targets = encode_texts(training.targets, target, job)
    if job.initial_spec is None:
        source.sort_by_frequency(sources.ids)
        target.sort_by_frequency(targets.ids)

    max_length = text_config.max_length
    reason = f"longer than --max-length {max_length} units"
    is_too_long = np.maximum(sources.lengths, targets.lengths) > max_length + 1
    training = training.skip_rows(is_too_long.tolist(), reason)
    selected_indices = np.flatnonzero(~is_too_long)
    sources, targets = sources.select_rows(selected_indices), targets.select_rows(selected_indices)
    validation = limit_validation(validation)
    sides = map(source.split, validation.sources), map(target.split, validation.targets)
    lengths = (max(map(len, pair)) for pair in zip(*sides, strict=True))
    validation = validation.skip_rows([length > max_length for length in lengths], reason)

    token_counts = np.bincount(targets.ids, minlength=len(target))
    copied_fraction = measure_copied_fraction(training, source, target)
    corpus = CorpusStatistics(sources, targets, token_counts, copied_fraction)
    vectors = None if job.initial_spec else job.load_vectors()
    config = choose_config(corpus, job, fixed)
    logger.info(f"Input:  {describe_units(source, training.sources[0])}")
    logger.info(f"Output: {describe_units(target, training.targets[0])}")
    texts = {"input": (source, sources), "output": (target, targets)}
    initializers = create_embedding_initializers(vectors, texts, config.network) if vectors else {}
    logger.info(_describe_model(config))
    logger.info(describe_plan(config))
    metric = choose_metric(validation.targets, config.target_units)
    column_names = () if job.table.columns else training.column_names
    return TranslationTrainingModule(
        spec=TranslationSpec(config, job.table.columns, source, target, column_names=column_names),
        fingerprint=fingerprint,
        metric_name=metric.name,
        initial_weights=job.initial_weights,
        sources=sources,
        targets=targets,
        validation=validation,
        metric=metric,
        embedding_initializers=initializers,
    )


def _create_tokenizers(
    training: Pairs, config: TranslationConfig, job: TranslationJob
) -> tuple[Tokenizer, ...]:
    """Return the source and target tokenizers, from `job.initial_model` if it is set."""
    units: list[list[str]] = [config.source_units.split("+"), [config.target_units]]
    column_count = training.sources[0].count(FIELD_SEPARATOR) + 1
    if len(units[0]) != column_count:
        raise SeqloomError(
            f"The input has {format_count(column_count, 'column')}, but its units are "
            f"{config.source_units}."
        )
    if job.initial_spec:
        return job.initial_spec.source, job.initial_spec.target
    with ThreadPoolExecutor(min(2, job.threads)) as pool:
        texts = [training.sources, training.targets]
        return tuple(pool.map(Tokenizer.from_texts, texts, units, [config.subwords] * 2))


def _describe_model(config: TranslationConfig) -> str:
    layers = f"{config.encoder_layers}+{config.decoder_layers} layers"
    details = [layers, describe_attention(config.network)]
    if config.copy:
        details.append("copying")
    if config.reverse_source:
        details.append("source reversed")
    return describe_networks(config, *details)

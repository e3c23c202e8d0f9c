"""Defines the training module of the captioning task."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqloom.data.batching import IndexArray, PackedSequences, create_shuffled_batches
from seqloom.data.captions import VALIDATION_SPLITS, read_captions
from seqloom.data.manifests import IMAGES, drop_errors, filter_usable_pairs
from seqloom.data.pairs import Pairs
from seqloom.data.tokenizer import Tokenizer
from seqloom.inference.generator import Generator
from seqloom.metrics import Metric
from seqloom.nn.caption import CaptionNetwork
from seqloom.tasks.caption.backbone import DEFAULT_BACKBONE, Backbone
from seqloom.tasks.caption.backend import CaptionBackend
from seqloom.tasks.caption.features import FeatureCache
from seqloom.tasks.caption.scores import create_summary_metric
from seqloom.tasks.caption.spec import CaptionConfig, CaptionSpec
from seqloom.tasks.generation.training import (
    choose_common_token_count,
    choose_target_tokenization,
    collate_tokens,
    compute_decoder_loss,
    create_constant_rule,
    describe_attention,
    describe_units,
    encode_texts,
    initialize_output_bias,
    limit_validation,
    score_best_rule,
    validate_generator,
)
from seqloom.tasks.training.job import (
    TaskTrainingModule,
    TrainingJob,
    describe_networks,
    describe_plan,
)
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

logger = logging.getLogger(__name__)

_MAX_NORMALIZATION_IMAGES = 300
_MAX_CAPTION_CHARACTERS = 1_000
_DEFAULT_EPOCHS, _MIN_STEPS, _MAX_NETWORKS = 10, 600, 2
_FLOPS_UTILIZATION = 0.35  # the fraction of the peak rate that training achieves
_UNBUDGETED_SECONDS = 600

type CaptionJob = TrainingJob[CaptionConfig, CaptionSpec]


class CaptionBatch(NamedTuple):
    features: Tensor  # [N, 1 + cells, C]
    targets: Tensor  # [N, T]


@dataclass(kw_only=True, eq=False)
class CaptionTrainingModule(TaskTrainingModule[CaptionSpec, CaptionNetwork, CaptionBatch]):
    """Trains decoders on the cached features of a frozen image backbone."""

    features: FeatureCache
    image_paths: list[str]  # one for each caption
    targets: PackedSequences
    validation: Pairs
    metric: Metric

    def initialize_weights(self) -> None:
        stride = 1 + len(self.image_paths) // _MAX_NORMALIZATION_IMAGES
        sample = self.features[self.image_paths[::stride]].float()
        for region in slice(1), slice(1, None):  # the whole image, and its cells
            mean = sample[:, region].mean((0, 1))
            std = (sample[:, region] - mean).std().clamp(min=1e-3)
            for network in self.members:
                network.encoder.mean[region] = mean
                network.encoder.std[region] = std
        for network in self.members:
            initialize_output_bias(network.decoder, self.targets, len(self.spec.target))

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        lengths = self.targets.lengths
        return create_shuffled_batches(
            np.zeros_like(lengths), lengths, self.spec.config.batch_tokens, rng
        )

    def count_loss_terms(self, indices: IndexArray) -> int:
        return int(self.targets.lengths[indices].sum())

    def collate_batch(self, indices: IndexArray, device: torch.device) -> CaptionBatch:
        features = self.features[[self.image_paths[index] for index in indices]]
        return CaptionBatch(features.to(device), collate_tokens(self.targets, indices, device))

    def compute_loss(self, network: CaptionNetwork, batch: CaptionBatch) -> Tensor:
        config, memory = self.spec.config, network.encoder(batch.features)
        return compute_decoder_loss(
            network.decoder, memory, batch.targets, config.label_smoothing, config.attention_penalty
        )

    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        backend = CaptionBackend(self.spec, self.members, self.features, device)
        generator = Generator(backend, threads)
        return validate_generator(generator, self.validation, self.spec.config.search, self.metric)

    def score_baseline(self) -> Baseline:
        rules = create_constant_rule(self.targets, self.spec.target)
        return score_best_rule(rules, self.validation, self.metric)


def create_training_module(job: CaptionJob) -> CaptionTrainingModule:
    training, validation, fingerprint = job.read_split(
        _MAX_CAPTION_CHARACTERS, read_validation=partial(read_captions, splits=VALIDATION_SPLITS)
    )
    validation = limit_validation(validation)
    fixed = job.collect_fixed_settings()
    if job.initial_spec:
        backbone, target = job.initial_spec.backbone, job.initial_spec.target
    else:
        tokenization = choose_target_tokenization(training.targets)
        fixed = {"backbone": DEFAULT_BACKBONE} | tokenization | fixed
        backbone = Backbone.from_name(fixed["backbone"], job.device)
        target = Tokenizer.from_texts(training.targets, [fixed["target_units"]], fixed["subwords"])
    features, paths = FeatureCache(backbone, persistent=True), training.sources + validation.sources
    results = features.compute_missing(paths, job.device, job.threads, job.check_deadline)
    usable = drop_errors(results, IMAGES)
    training, validation = (
        filter_usable_pairs(training, usable),
        filter_usable_pairs(validation, usable),
    )
    targets = encode_texts(training.targets, target, job)
    if job.initial_spec is None:
        target.sort_by_frequency(targets.ids)

    token_counts = np.bincount(targets.ids, minlength=len(target))
    fixed = {"common_tokens": choose_common_token_count(token_counts)} | fixed
    config = _choose_config(targets, backbone, job, fixed)
    grid = f"{backbone.grid} x {backbone.grid} cells of {backbone.channels:,} features"
    logger.info(f"Input:  {len(set(training.sources)):,} images, as {grid}")
    logger.info(f"Output: {describe_units(target, training.targets[0])}")
    logger.info(describe_networks(config, describe_attention(config.network)))
    logger.info(describe_plan(config))
    metric = create_summary_metric()
    return CaptionTrainingModule(
        spec=CaptionSpec(config, job.table.columns, backbone, target),
        fingerprint=fingerprint,
        metric_name=metric.name,
        initial_weights=job.initial_weights,
        features=features,
        image_paths=training.sources,
        targets=targets,
        validation=validation,
        metric=metric,
    )


def _choose_config(
    targets: PackedSequences, backbone: Backbone, job: CaptionJob, fixed: Mapping[str, Any]
) -> CaptionConfig:
    """Complete the `fixed` settings. A decoder overfits early, so extra budget adds networks."""
    budget, tokens = job.measure_budget(), int(targets.lengths.sum())
    width = fixed.get("width", 128 if tokens < 30_000 else 256 if tokens < 3_000_000 else 512)
    batch_tokens = round(2.5 * math.sqrt(budget.process_count * tokens), -1)
    batch_tokens = int(np.clip(batch_tokens, 100, 4_000))
    epochs = max(_DEFAULT_EPOCHS, math.ceil(_MIN_STEPS * batch_tokens / tokens))
    epochs = fixed.get("most_epochs", epochs)
    cells = 1 if fixed.get("attention") == "none" else backbone.shape[0]
    epoch_macs = width * (17 * width * tokens + cells * (backbone.channels + width) * len(targets))
    flops = (budget.seconds or _UNBUDGETED_SECONDS) * _FLOPS_UTILIZATION * budget.flops
    network_count = _MAX_NETWORKS if "epochs" in fixed else int(flops / (6 * epoch_macs * epochs))
    settings = {
        "width": width,
        "networks": max(1, min(network_count, _MAX_NETWORKS)),
        "most_epochs": epochs,
        "batch_tokens": batch_tokens,
        "learning_rate": round(0.003 * math.sqrt(256 / width), 5),
        "dropout": 0.35 if tokens < 3_000_000 else 0.15,
        "attention_penalty": 0.05,
        "length_slack": int(1.5 * np.quantile(targets.lengths, 0.999)),
    }
    return job.create_config(settings, fixed)

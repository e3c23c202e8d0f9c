"""Defines the training module of the wake word task. Its streams are mixed on demand."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from seqloom.data.batching import IndexArray, create_shuffled_batches
from seqloom.data.mel import FRAMES_PER_SECOND
from seqloom.detect.events import estimate_threshold
from seqloom.errors import UnsupportedOptionError, check_extra, warn
from seqloom.files import Content
from seqloom.model_directory import DETECTOR_GRAPH
from seqloom.nn.keyword_spotting import KeywordSpottingNetwork, compute_receptive_field
from seqloom.nn.layers import create_step_rng
from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob, describe_plan
from seqloom.tasks.trigger.augmentation import render_streams
from seqloom.tasks.trigger.corpus import TriggerCorpus, read_corpus
from seqloom.tasks.trigger.graph import export_detector_graph
from seqloom.tasks.trigger.mixing import (
    NEGATIVE,
    POSITIVE,
    POSITIVE_STEPS,
    MixingPlan,
    MixingPlanner,
)
from seqloom.tasks.trigger.spec import TriggerConfig, TriggerSpec
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

logger = logging.getLogger(__name__)

_STREAM_FRAMES = 4 * FRAMES_PER_SECOND
_POSITIVE_PROBABILITY = 0.2  # of each event in a stream
_POSITIVE_RUN_WEIGHT, _NEGATIVE_WEIGHT = 0.3, 0.15
_HARD_NEGATIVE_WEIGHT, _HARD_NEGATIVE_FRACTION = 1.0, 0.25
_FEW_SPEAKERS_WARP_SCALE = 1.8
_MIN_STREAMS_PER_EPOCH, _STREAMS_PER_BATCH = 500, 32
_MIN_VALIDATION_STREAMS, _STREAMS_PER_VALIDATION_BATCH = 1_500, 100
_VALIDATION_SNRS, _MAX_VALIDATION_UTTERANCES = (60.0, 13.0, 13.0, 8.0), 150
_TOLERATED_MISS_RATE = 0.02
_WEIGHT_COUNT, _MIN_LAYERS = 105_000, 6  # the weights and the graph then fit in 1 MB
_MIN_EXPECTED_ALARMS = 3  # if none occurs where so many are expected, the rate is confirmed


class TriggerBatch(NamedTuple):
    frames: Tensor  # [N, T, BANDS]
    labels: Tensor  # [N, steps]


@dataclass(kw_only=True, eq=False)
class TriggerTrainingModule(TaskTrainingModule[TriggerSpec, KeywordSpottingNetwork, TriggerBatch]):
    """Trains one keyword spotting network, and sets its threshold at each validation."""

    corpus: TriggerCorpus

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        stream_count = len(self.corpus.training.frames) // _STREAM_FRAMES
        lengths = np.full(max(_MIN_STREAMS_PER_EPOCH, stream_count), _STREAM_FRAMES)
        return create_shuffled_batches(lengths, lengths, self.spec.config.batch_tokens, rng)

    def count_loss_terms(self, indices: IndexArray) -> int:
        return len(indices)

    def collate_batch(self, indices: IndexArray, device: torch.device) -> TriggerBatch:
        rng, pool = create_step_rng(), self.corpus.training
        has_few_speakers = self.corpus.has_few_speakers
        planner = MixingPlanner(pool, random.Random(rng.random()), crossover=has_few_speakers)
        plans = [
            planner.plan_training_stream(_STREAM_FRAMES, _POSITIVE_PROBABILITY) for _ in indices
        ]
        warp_scale = _FEW_SPEAKERS_WARP_SCALE if has_few_speakers else 1
        frames = render_streams(pool, plans, rng, warp_scale=warp_scale)
        labels = torch.as_tensor(np.stack([plan.labels for plan in plans]), device=device)
        return TriggerBatch(frames.to(device), labels)

    def compute_loss(self, network: KeywordSpottingNetwork, batch: TriggerBatch) -> Tensor:
        logits = _compute_logits(network, batch.frames)
        runs = logits[batch.labels == POSITIVE].view(-1, POSITIVE_STEPS)
        # One step over the threshold is enough for a hit, and for a false alarm.
        miss_loss = softplus(-runs.amax(1)).sum()
        miss_loss = miss_loss + _POSITIVE_RUN_WEIGHT * softplus(-runs).mean(1).sum()
        alarm_losses = softplus(logits) * (batch.labels == NEGATIVE)
        hard_count = max(1, round(_HARD_NEGATIVE_FRACTION * len(logits)))
        hard_losses = alarm_losses.amax(1).topk(hard_count).values
        return (
            miss_loss
            + _NEGATIVE_WEIGHT * alarm_losses.sum()
            + _HARD_NEGATIVE_WEIGHT * hard_losses.sum()
        )

    @torch.no_grad()
    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        """Set the threshold from held-out negatives, and score held-out utterances with it."""
        (network,), pool = self.members, self.corpus.validation
        planner, rng = MixingPlanner(pool, random.Random(0)), np.random.default_rng(0)

        def score_streams(plans: Sequence[MixingPlan], snr: float | None) -> Tensor:
            batches = batched(plans, _STREAMS_PER_VALIDATION_BATCH, strict=False)
            streams = (render_streams(pool, batch, rng, snr).to(device) for batch in batches)
            return torch.cat([_compute_logits(network, frames) for frames in streams]).cpu()

        def score_utterances(snr: float) -> Tensor:
            utterances = self._validation_utterances
            plans = [planner.plan_positive_stream(span, _STREAM_FRAMES) for span in utterances]
            return score_streams(plans, snr).amax(1)

        stream_count = max(_MIN_VALIDATION_STREAMS, len(pool.speech[0]) // _STREAM_FRAMES)
        negatives = score_streams(planner.plan_negative_streams(_STREAM_FRAMES, stream_count), None)
        false_alarms = self.spec.config.false_alarms
        threshold = max(0.0, estimate_threshold(negatives.flatten().numpy(), false_alarms))
        peaks = torch.cat(list(map(score_utterances, _VALIDATION_SNRS)))
        loss = softplus(threshold - peaks).mean().item()
        if self.corpus.can_measure_misses:
            # The threshold is extrapolated, so it is raised as far as that causes few misses.
            threshold = max(threshold, peaks.quantile(_TOLERATED_MISS_RATE).item())
        network.threshold.fill_(threshold)
        hit_rate = 100 * (peaks >= threshold).float().mean().item()
        return ValidationResult(hit_rate, loss, by_loss=True)

    def score_baseline(self) -> Baseline:
        return Baseline("a detector that never fires", 0.0, len(self._validation_utterances))

    def serialize_derived_files(self) -> dict[str, Content]:
        return {DETECTOR_GRAPH: export_detector_graph(self.members[0])}

    @property
    def _validation_utterances(self) -> list[range]:
        return self.corpus.validation.positives[0][:_MAX_VALIDATION_UTTERANCES]


def create_training_module(job: TrainingJob[TriggerConfig, TriggerSpec]) -> TriggerTrainingModule:
    check_extra("audio", "A trigger word", "av", "soundfile", "soxr", "onnx", "onnxruntime")
    if job.group:
        raise UnsupportedOptionError(["group"], "trigger models")
    corpus = read_corpus(job)
    config = _choose_config(corpus.utterance_frame_counts, job)
    _report_threshold_reliability(corpus.validation_negative_frames, config.false_alarms)
    layers = config.encoder_layers
    context = f"hearing the last {compute_receptive_field(layers) / FRAMES_PER_SECOND:.1f} s"
    logger.info(f"Model:  {layers} causal convolutions, width {config.width}, {context}")
    logger.info(describe_plan(config, "frames"))
    return TriggerTrainingModule(
        spec=TriggerSpec(config, None),
        fingerprint=corpus.fingerprint,
        metric_name="hit_rate",
        initial_weights=job.initial_weights,
        corpus=corpus,
    )


def _compute_logits(network: KeywordSpottingNetwork, frames: Tensor) -> Tensor:
    """Return the logits [N, steps] of streams [N, T, BANDS] that start from an empty state."""
    logits: Tensor = network(frames, network.create_initial_state(len(frames)))[0]
    return logits


def _choose_config(frame_counts: Sequence[int], job: TrainingJob[TriggerConfig]) -> TriggerConfig:
    """Choose a receptive field that spans utterances of `frame_counts`, at a fixed model size."""
    fixed = job.collect_fixed_settings()
    min_receptive_field = 1.3 * np.quantile(frame_counts, 0.9)
    layers = fixed.get("encoder_layers") or next(
        layers
        for layers in count(_MIN_LAYERS)
        if compute_receptive_field(layers) > min_receptive_field
    )
    defaults = {
        "encoder_layers": layers,
        "width": int(np.sqrt(_WEIGHT_COUNT / (3 * layers + 2))) // 8 * 8,
        "dropout": 0.05,
        "batch_tokens": _STREAMS_PER_BATCH * _STREAM_FRAMES,
        "learning_rate": 0.003,
        "weight_decay": 0.05,
    }
    return job.create_config(defaults, fixed)


def _report_threshold_reliability(negative_frames: int, false_alarms: float) -> None:
    hours, min_hours = (
        negative_frames / FRAMES_PER_SECOND / 3_600,
        _MIN_EXPECTED_ALARMS / false_alarms,
    )
    if not negative_frames:
        warn(
            "With no --negatives, the threshold is set on synthetic speech alone, and real speech "
            "may cause far more false alarms. Measure them with seqloom evaluate."
        )
    elif hours < min_hours:
        logger.info(
            f"The {60 * hours:.0f} min of negatives kept for validation are too few to measure "
            f"{false_alarms:g} false alarms an hour, which takes {min_hours:g} hours. The "
            "threshold will be extrapolated."
        )
